import json

import numpy as np
import pytest

from spkcore.corpus.duplicates import (
    DUPLICATE_SPEAKERS,
    find_coincident_speakers,
    find_similar_speakers,
    report_duplicate_speakers,
)
from spkcore.io.embeddings import write_vectors
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

SPEAKER_INDICES = np.repeat(np.arange(30), 6)
SPEAKER_NAMES = [f"s{index}" for index in range(30)]


def test_inspect_reports_one_person_under_two_labels(tmp_path, cli):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(30, 60))
    labels = build_label_table({"id": np.arange(180), "speaker": SPEAKER_INDICES})
    assert find_similar_speakers(VectorSet(centers[SPEAKER_INDICES] + rng.normal(size=(180, 60)), labels)).empty

    centers[7] = centers[3]
    vectors = centers[SPEAKER_INDICES] + rng.normal(size=(180, 60))
    vectors[42] = vectors[18]
    write_vectors(tmp_path / "v.npz", VectorSet(vectors, labels))
    _, output, _ = cli("inspect", tmp_path / "v.npz", "--json")
    report = json.loads(output)
    assert [(pair["speaker"], pair["other"]) for pair in report["probable_duplicate_speakers"]] == [("3", "7")]
    assert "'18' of '3' and '42' of '7'" in report["warnings"][0]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e6)])
def test_find_coincident_speakers_is_invariant_to_scale_and_offset(scale, offset):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(30, 20))[SPEAKER_INDICES] + rng.normal(size=(180, 20))) * scale + offset
    assert report_duplicate_speakers(find_coincident_speakers(vectors, SPEAKER_INDICES, SPEAKER_NAMES)) == ()

    vectors[SPEAKER_INDICES == 7] = vectors[SPEAKER_INDICES == 3]
    (notice,) = report_duplicate_speakers(find_coincident_speakers(vectors, SPEAKER_INDICES, SPEAKER_NAMES))
    assert notice.code == DUPLICATE_SPEAKERS
    assert notice == "These speakers may be one person: 's3 and s7'."

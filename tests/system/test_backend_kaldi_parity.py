"""LDA and PLDA against Kaldi's, on the i-vectors of Kaldi's own recipe."""

import pandas as pd
import pytest

from spkcore.config import BackendConfig
from spkcore.corpus.trials import build_trials
from spkcore.io.embeddings import read_vectors
from spkcore.metrics.detection import compute_eer
from spkcore.system.backend_fit import fit_backend
from spkcore.system.kaldi import read_backend
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet


def test_lda_and_plda_match_kaldi_eer(shared):
    ivectors = read_vectors(shared / "kaldi" / "ivectors.ark")
    manifest = pd.read_csv(shared / "speech" / "manifest.tsv", sep="\t", dtype=str)
    labels = pd.concat(
        manifest.assign(id=manifest["id"] + f"-{channel}", source=manifest["id"], channel=channel)
        for channel in ("mic", "tel")
    )
    rows = pd.Index(ivectors.labels["id"]).get_indexer(labels["id"])
    vector_set = VectorSet(ivectors.vectors[rows], build_label_table(labels))
    test = vector_set.select_split("eval")
    trials = build_trials(test.labels, "mic", "mic")

    def compute_backend_eer(backend):
        scores = backend.pairs(test.vectors, test.vectors, trials.enroll_indices, trials.test_indices)
        return compute_eer(scores, trials.is_target)

    kaldi_eer = compute_backend_eer(read_backend(shared / "kaldi"))
    actual_eer = compute_backend_eer(fit_backend(BackendConfig(dimension=100), vector_set.select_split("train")))
    assert len(trials.is_target) == 223_783
    assert kaldi_eer == pytest.approx(0.076, abs=0.001)
    assert actual_eer == pytest.approx(kaldi_eer, abs=0.002)

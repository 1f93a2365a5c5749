import numpy as np
import pytest

from spkcore.io.embeddings import read_vectors
from spkcore.metrics.detection import compute_metrics
from spkcore.system.held_out import SESSIONS_FROM_IDS, SESSIONS_IGNORED, relax_trial_constraints
from spkcore.system.recipes import RECIPES
from spkcore.system.training import train
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet


@pytest.mark.parametrize(
    ("id_template", "has_sessions"),
    [
        ("{speaker}-{session}-{row}", True),
        ("{speaker}/{session}/{row}.wav", True),
        ("{speaker}-{row}", False),
        ("{speaker}-mic-{row}", False),
        ("utt-{session}-{row}", False),
    ],
)
def test_sessions_are_inferred_only_from_ids_that_name_several(id_template, has_sessions):
    speakers = [f"s-{row // 4}" for row in range(48)]
    ids = [id_template.format(speaker=speaker, session=row % 2, row=row) for row, speaker in enumerate(speakers)]
    labels, notices = relax_trial_constraints(build_label_table({"id": ids, "speaker": speakers}))
    assert labels["session"].tolist() == (["0", "1"] if has_sessions else ["", ""]) * 24
    assert notices == (SESSIONS_FROM_IDS if has_sessions else SESSIONS_IGNORED,)


def test_llrs_of_three_recordings_are_calibrated_on_kaldi_ivectors(shared):
    ivectors = read_vectors(shared / "kaldi/ivectors.ark")  # The utt2spk beside it lists the training vectors.
    labels = ivectors.labels
    is_training = (labels["speaker"] != "").to_numpy()
    training_set = VectorSet(
        ivectors.vectors[is_training], build_label_table(labels.loc[is_training, ["id", "speaker"]])
    )
    system = train(training_set, RECIPES["default"]).system

    speakers = labels["id"][~is_training & labels["id"].str.endswith("-mic")].str.partition("-")[0]
    enrollment_rows = speakers.groupby(speakers).head(3)
    tests = speakers.drop(enrollment_rows.index)
    rows_by_speaker = enrollment_rows.groupby(enrollment_rows).groups
    enrollments = [ivectors.vectors[rows] for rows in rows_by_speaker.values()]
    enrollment_indices, test_indices = np.indices((len(enrollments), len(tests))).reshape(2, -1)
    llrs = system.score_trials(enrollments, ivectors.vectors[tests.index], enrollment_indices, test_indices)
    metrics = compute_metrics(llrs, np.equal.outer(np.array(list(rows_by_speaker), object), tests.to_numpy()).ravel())
    assert metrics.cllr < metrics.min_cllr + 0.1  # The gap is 0.31 if the calibration has same-session targets.

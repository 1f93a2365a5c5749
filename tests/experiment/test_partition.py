import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.corpus.copies import CopyIndex
from spkcore.experiment.closed_set import split_enrollment_and_test
from spkcore.experiment.compare import compare
from spkcore.experiment.study import Study
from spkcore.experiment.systems import contenders
from spkcore.system.backend_fit import fit_backend
from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet

LDA = BackendConfig(projection="lda", dimension=6)


def append_eval_copies(vector_set, dtype, **suffixes):
    """Append the eval rows again, rounded to `dtype`, with new ids and a suffix on some other labels."""
    copies = vector_set.select_split("eval")
    suffixes |= {"id": "x", "source": "x"}
    labels = copies.labels.assign(**{name: copies.labels[name] + suffix for name, suffix in suffixes.items()})
    if "speaker" in suffixes:
        labels["split"] = "train"
    vectors = np.vstack([vector_set.vectors, copies.vectors.astype(dtype)])
    return VectorSet(vectors, pd.concat([vector_set.labels, labels], ignore_index=True))


@pytest.mark.parametrize("dtype", [np.float64, np.float16])
@pytest.mark.parametrize(
    ("column", "code"), [("speaker", "test_copies_excluded"), ("session", "repeated_vectors_excluded")]
)
def test_copies_of_test_vectors_change_no_score_and_are_counted(vector_set, study, dtype, column, code):
    padded_study = Study(append_eval_copies(vector_set, dtype, **{column: "x"}))
    assert padded_study.scores(LDA, "mic-tel") == pytest.approx(study.scores(LDA, "mic-tel"))
    (note,) = padded_study.notes
    assert (note.code, note[:16]) == (code, "Left out 240 of ")


def test_length_normalized_copies_are_found(vector_set):
    test_set = vector_set.select_split("eval")
    unit_vectors = vector_set.vectors / np.linalg.norm(vector_set.vectors, axis=1, keepdims=True)
    assert CopyIndex(test_set).find_copies(unit_vectors).tolist() == (vector_set.labels["split"] == "eval").tolist()


def test_identification_leaves_out_repeats_under_another_session(vector_set):
    _, expected_tests, _ = split_enrollment_and_test(vector_set)
    _, tests, notes = split_enrollment_and_test(append_eval_copies(vector_set, np.float32, session="x"))
    assert tests.labels["id"].tolist() == expected_tests.labels["id"].tolist()
    assert notes[0].startswith("Left out 240 of ")


@pytest.mark.parametrize("dimension", [1, 2, 5, 100])
def test_distinct_vectors_are_not_copies(dimension):
    rng = np.random.default_rng(0)
    speakers = np.arange(1000) // 50
    vectors = 1000 * rng.normal(size=(20, dimension))[speakers] + rng.normal(size=(1000, dimension))
    index = CopyIndex(VectorSet(vectors, build_label_table({"id": np.arange(1000), "speaker": speakers})))
    assert index.find_originals().tolist() == list(range(1000))
    assert index.find_copies(np.vstack([vectors[:3], vectors[3:] + 3])).tolist() == [True] * 3 + [False] * 997


@pytest.mark.parametrize("score_norm", ["none", "s-norm"])
def test_folds_score_every_speaker_with_a_back_end_that_has_not_seen_them(vector_set, score_norm):
    config = replace(LDA, score_norm=score_norm)
    study = Study(vector_set, folds=3)
    trials = study.get_trials("mic-tel")
    scores = study.scores(config, "mic-tel")
    speakers = study.eval.labels["speaker"].to_numpy()
    assert len(set(speakers[trials.test_indices[trials.is_target]])) == 60
    checked_count = 0
    for _, in_fold in study.iterate_fold_backends(config):
        assert not set(speakers[in_fold]) & set(speakers[~in_fold])
        matrix = fit_backend(config, study.eval.select_rows(~in_fold)).matrix(study.eval.vectors, study.eval.vectors)
        is_checked = in_fold[trials.enroll_indices] & in_fold[trials.test_indices]
        assert scores[is_checked] == pytest.approx(matrix[trials.enroll_indices, trials.test_indices][is_checked])
        checked_count += is_checked.sum()
    assert checked_count == len(scores)
    assert not set(study.unseen.labels["speaker"]) & set(study.train.labels["speaker"])


def test_calibration_of_folds_leaves_the_eer_unchanged(vector_set):
    study = Study(vector_set, folds=3)
    (result,) = compare({"": study}, contenders([LDA]), conditions=["mic-mic"]).results
    assert result.metrics["eer"] == study.compute_roc(LDA, "mic-mic").eer
    assert result.metrics["min_cllr"] < result.metrics["cllr"] < result.metrics["min_cllr"] + 0.08

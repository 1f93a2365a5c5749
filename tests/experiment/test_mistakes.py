import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.experiment.mistakes import breakdown, build_zoo_table, compute_confusions, worst_trials
from spkcore.experiment.study import Study


def test_error_analysis_locates_speaker_with_inverted_scores(study):
    trials = study.get_trials("mic-mic")
    row_mask = (study.eval.labels["speaker"] == "s4").to_numpy()
    is_inverted = row_mask[trials.enroll_indices] | row_mask[trials.test_indices]
    scores = np.random.default_rng(0).normal(size=len(is_inverted)) + np.where(trials.is_target ^ is_inverted, 9, -9)
    worst = worst_trials(study, "mic-mic", scores, 5)
    assert (worst[["enrol_speaker", "test_speaker"]] == "s4").any(axis=1).tolist() == [True] * 10
    assert build_zoo_table(study, "mic-mic", scores).set_index("speaker")["animal"]["s4"] == "worm"
    groups = breakdown(study, "mic-mic", scores).set_index("group")
    assert groups["eer"]["male"] == 0 < groups["eer"]["female"]
    assert groups["targets"][3:].sum() == groups["targets"]["all"]


def test_breakdown_groups_trials_by_any_label(vector_set):
    styles = np.where(vector_set.labels["session"] < "3", "calm", "sad")
    study = Study(replace(vector_set, labels=vector_set.labels.assign(style=styles)))
    trials = study.get_trials("mic-mic")
    is_sad = (study.eval.labels["style"] == "sad").to_numpy()
    is_mixed = is_sad[trials.enroll_indices] != is_sad[trials.test_indices]
    scores = np.where(trials.is_target & ~is_mixed, 1.0, 0.0)
    groups = breakdown(study, "mic-mic", scores, by="Style").set_index("group")
    assert groups["eer"][1:].to_dict() == {"calm:sad": 0.5, "calm": 0, "sad": 0}
    assert groups["targets"].to_dict() == {"all": 300, "calm:sad": 180, "calm": 60, "sad": 60}


def test_confusions_use_both_sides_of_the_condition(vector_set):
    is_tel = (vector_set.labels["channel"] == "tel").to_numpy()
    speakers, _ = pd.factorize(vector_set.labels["speaker"])
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(120, 16))[speakers + 60 * is_tel] + 0.1 * rng.normal(size=(720, 16))
    study = Study(replace(vector_set, vectors=vectors))
    config = BackendConfig(projection="none", scorer="cosine")
    assert compute_confusions(study, config, "tel-tel").accuracy == 1
    assert compute_confusions(study, config, "mic-tel").accuracy < 0.3


def test_confusions_find_duplicate_speaker(vector_set):
    true_speakers, _ = pd.factorize(vector_set.labels["speaker"].replace("s5", "s4"))
    vectors = 0.1 * np.random.default_rng(0).normal(size=vector_set.vectors.shape)
    vectors += np.random.default_rng(1).normal(size=(60, 16))[true_speakers]
    study = Study(replace(vector_set, vectors=vectors))
    hits, confusions = compute_confusions(study, BackendConfig(projection="lda", dimension=16), "mic-mic")
    accuracy = hits.mean()
    assert set(confusions["speaker"]) | set(confusions["predicted_speaker"]) == {"s4", "s5"}
    assert accuracy == pytest.approx(1 - confusions["tests"].sum() / 20)

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from spkcore.corpus.splits import (
    assign_speaker_folds,
    ensure_train_eval_split,
    split_for_identification,
    summarize_speakers,
)
from spkcore.corpus.trials import NO_SESSIONS_NOTICE, build_enrollment_groups, build_trials, exclude_enrolled_sessions
from spkcore.types.labels import build_label_table
from spkcore.utils.errors import InputError


@pytest.fixture(scope="module")
def manifest(shared):
    return build_label_table(pd.read_csv(shared / "speech" / "manifest.tsv", sep="\t", dtype=str))


def build_labels(speaker_count, rows_per_speaker, **columns):
    rows = np.arange(speaker_count * rows_per_speaker)
    return build_label_table({"id": rows, "speaker": rows // rows_per_speaker, **columns})


@pytest.mark.parametrize(("enrollment_channel", "test_channel"), [("mic", "mic"), ("mic", "tel"), ("tel", "mic")])
def test_trials_match_published_protocol(manifest, enrollment_channel, test_channel):
    mic_labels = manifest[manifest["split"] == "eval"]
    tel_labels = mic_labels.assign(id=mic_labels["id"] + "-tel", channel="tel")
    labels = pd.concat([mic_labels, tel_labels], ignore_index=True)
    trials = build_trials(labels, enrollment_channel, test_channel)
    assert (trials.is_target.sum(), (~trials.is_target).sum(), trials.notes) == (4903, 218_880, ())
    assert (trials.enroll_indices % 960 < trials.test_indices % 960).all()
    assert set(labels["channel"][trials.enroll_indices]) == {enrollment_channel}
    assert set(labels["channel"][trials.test_indices]) == {test_channel}


def test_trials_match_reference_loop():
    rng = np.random.default_rng(0)
    sexes = np.repeat(rng.choice(["m", "f", ""], 8), 6)
    labels = build_labels(8, 6, sex=sexes, session=rng.choice(["1", "2", ""], 48), source=np.arange(48) // 2)
    expected = [
        (first.Index, second.Index, first.speaker == second.speaker)
        for first, second in combinations(labels.itertuples(), 2)
        if first.source != second.source
        and {first.sex, second.sex} != {"m", "f"}
        and not (first.speaker == second.speaker and first.session == second.session != "")
    ]
    trials = build_trials(labels)
    assert list(zip(trials.enroll_indices, trials.test_indices, trials.is_target, strict=True)) == expected


def test_independent_channels_are_paired_in_both_orders():
    labels = build_labels(3, 2, channel=["desk", "car"] * 3)
    assert len(build_trials(labels, "desk", "car").is_target) == 9
    assert len(build_trials(labels, "car", "desk").is_target) == 9
    assert build_trials(labels).notes == (NO_SESSIONS_NOTICE,)
    assert len(build_trials(labels, "desk", "absent").is_target) == 0


def test_partly_named_sessions_are_reported():
    (note,) = build_trials(build_labels(3, 2, session=["1"] + [""] * 5)).notes
    assert (note.code, note[:22]) == (NO_SESSIONS_NOTICE.code, "5 of the 6 test record")
    assert build_trials(build_labels(3, 2, session=["1", "2"] * 3)).notes == ()
    _, test_mask, notes = split_for_identification(build_labels(3, 4, session=["1", "1", "2", "2"] + [""] * 8))
    assert np.flatnonzero(test_mask).tolist() == [2, 3, 7, 11]
    assert "for 2 of its speakers" in notes[0]


def test_grouped_enrollments_share_no_session_with_their_target_tests():
    labels = build_labels(3, 6, session=list("112233") * 3)
    groups = build_enrollment_groups(labels, 3)
    assert [groups[row].tolist() for row in (0, 5, 6)] == [[0, 1, 2], [5, 0, 1], [6, 7, 8]]
    trials = exclude_enrolled_sessions(build_trials(labels), labels, groups)
    targets = trials.select_trials(trials.is_target & (trials.test_indices < 6))
    assert list(zip(targets.enroll_indices, targets.test_indices, strict=True)) == [(0, 4), (0, 5), (1, 4), (1, 5)]


def test_large_trial_list_is_sampled_deterministically():
    labels = build_labels(300, 100)
    trials = build_trials(labels, max_trials=5000)
    assert trials.is_target.sum() == (~trials.is_target).sum() == 5000
    assert len(set(zip(trials.enroll_indices, trials.test_indices, strict=True))) == 10_000
    assert np.array_equal(trials.test_indices, build_trials(labels, max_trials=5000).test_indices)
    assert len(set(trials.enroll_indices[trials.is_target] // 100)) == 300
    assert "sample" in trials.notes[-1]


def test_folds_are_speaker_disjoint_and_balanced(manifest):
    train_labels = manifest[manifest["split"] == "train"]
    folds = pd.Series(assign_speaker_folds(train_labels, 5), train_labels.index).groupby(train_labels["speaker"])
    speakers = summarize_speakers(train_labels)
    assert (folds.nunique() == 1).all()
    assert speakers["has_target_trials"].sum() == 83
    counts = pd.crosstab(folds.first(), [speakers["has_target_trials"], speakers["sex"]])
    assert (counts.max() - counts.min() <= 1).all()


def test_missing_split_is_created_and_overlapping_split_is_rejected():
    labels, notes = ensure_train_eval_split(build_labels(20, 3))
    assert labels.groupby("split")["speaker"].nunique().to_dict() == {"eval": 5, "train": 15}
    assert "5 of its 20" in notes[0]
    with pytest.raises(InputError, match="both the train and the eval"):
        ensure_train_eval_split(build_labels(4, 2, split=["train", "eval"] * 4))
    with pytest.raises(InputError, match="repeat recordings"):
        ensure_train_eval_split(build_labels(5, 1))


def test_identification_split_matches_published_protocol(manifest):
    enrollment_mask, test_mask, _ = split_for_identification(manifest)
    assert (enrollment_mask.sum(), test_mask.sum(), manifest["speaker"][test_mask].nunique()) == (1705, 1603, 112)


def test_identification_split_without_sessions_tests_last_quarter():
    enrollment_mask, test_mask, notes = split_for_identification(build_labels(2, 8))
    assert np.flatnonzero(test_mask).tolist() == [6, 7, 14, 15]
    assert enrollment_mask.sum() == 12
    assert "optimistic" in notes[0]

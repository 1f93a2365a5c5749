"""The trial builder for evaluation, cross-validation, calibration and users' corpora."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.types.labels import encode_labels
from spkcore.types.trials import Trials
from spkcore.utils.notices import Notice

MAX_TRIALS = 500_000
# The rules retain about a quarter of the candidates: one of two orders, and one of two sexes.
CANDIDATES_PER_TRIAL = 5

NO_SESSIONS = "no_sessions"
NO_SESSIONS_NOTICE = Notice(
    NO_SESSIONS,
    "The corpus names no sessions, so recordings made together may be compared with each other "
    "and the error rates are optimistic.",
)


class _CandidatePairs(NamedTuple):
    enroll_rows: np.ndarray
    test_rows: np.ndarray
    is_sampled: bool


def select_rows_by_label(labels: pd.DataFrame, column: str, value: str | None) -> np.ndarray:
    """Return a mask of the rows that have `value` in `column`. None selects every row."""
    if value is None:
        return np.ones(len(labels), bool)
    return (labels[column] == value).to_numpy()


def _report_unknown_sessions(sessions: np.ndarray, enroll: np.ndarray, test: np.ndarray) -> list[Notice]:
    """Report the target trials, given as rows, whose two recordings may come from one session."""
    if (sessions < 0).all():
        return [NO_SESSIONS_NOTICE]
    if not (np.minimum(sessions[enroll], sessions[test]) < 0).any():
        return []
    text = (
        f"{np.count_nonzero(sessions < 0):,} of the {len(sessions):,} test recordings name no session, so recordings "
        "made together may be compared with each other and the error rates are optimistic."
    )
    return [Notice(NO_SESSIONS, text)]


def _list_candidate_pairs(
    groups: np.ndarray, enroll_rows: np.ndarray, test_rows: np.ndarray, max_pairs: int, rng: np.random.Generator
) -> _CandidatePairs:
    """List every (enrollment, test) pair of rows within a group, or a uniform sample if there are over `max_pairs`.

    The pairs are numbered consecutively by enrollment row, so a sample of numbers is decoded without listing the rest.
    """
    test_rows = test_rows[np.argsort(groups[test_rows], kind="stable")]
    group_starts = np.searchsorted(groups[test_rows], groups[enroll_rows], "left")
    group_ends = np.searchsorted(groups[test_rows], groups[enroll_rows], "right")
    pair_counts = group_ends - group_starts
    pair_ends = np.cumsum(pair_counts)
    total_count = int(pair_counts.sum())
    is_sampled = total_count > max_pairs
    if is_sampled:
        pair_numbers = np.sort(rng.integers(total_count, size=max_pairs))
        is_first_occurrence = np.r_[True, pair_numbers[1:] != pair_numbers[:-1]]
        pair_numbers = pair_numbers[is_first_occurrence]
        pair_counts = np.diff(np.searchsorted(pair_numbers, pair_ends), prepend=0)
    else:
        pair_numbers = np.arange(total_count)
    test_indices = pair_numbers + np.repeat(group_ends - pair_ends, pair_counts)
    return _CandidatePairs(np.repeat(enroll_rows, pair_counts), test_rows[test_indices], is_sampled)


def build_trials(
    labels: pd.DataFrame,
    enrollment_value: str | None = None,
    test_value: str | None = None,
    *,
    column: str = "channel",
    fold_indices: np.ndarray | None = None,
    max_trials: int = MAX_TRIALS,
    seed: int = 0,
) -> Trials:
    """Pair all labeled rows of the same sex (where known), except rows of one source or of one speaker's session.

    The two sides have the given values of `column`, where None selects every row. With `fold_indices`, only rows of
    one fold are paired. If two sources could be paired in either order, the earlier one in the table is the
    enrollment. Target and non-target trials are each sampled down to about `max_trials`, so time and memory are linear
    in the table. The result is sorted by enrollment and then by test, and may be empty.
    """
    speakers = encode_labels(labels["speaker"])
    sessions = encode_labels(labels["session"])
    sexes = encode_labels(labels["sex"])
    sources = encode_labels(labels["source"])
    enrollable_rows = np.flatnonzero((speakers >= 0) & select_rows_by_label(labels, column, enrollment_value))
    testable_rows = np.flatnonzero((speakers >= 0) & select_rows_by_label(labels, column, test_value))
    source_is_enrollable = np.isin(sources, sources[enrollable_rows])
    source_is_testable = np.isin(sources, sources[testable_rows])

    if fold_indices is None:
        fold_indices = np.zeros_like(speakers)
    rng = np.random.default_rng(seed)
    trial_keys = []
    is_sampled = False
    for is_target in (True, False):
        groups = speakers if is_target else fold_indices
        enroll, test, candidates_are_sampled = _list_candidate_pairs(
            groups, enrollable_rows, testable_rows, CANDIDATES_PER_TRIAL * max_trials, rng
        )
        source_order = sources[enroll] - sources[test]
        is_reversible = source_is_testable[enroll] & source_is_enrollable[test]
        is_canonical = (source_order < 0) | ((source_order > 0) & ~is_reversible)
        enroll = enroll[is_canonical]
        test = test[is_canonical]
        if is_target:
            is_valid = (sessions[enroll] != sessions[test]) | (sessions[enroll] < 0)
        else:
            enroll_sexes, test_sexes = sexes[enroll], sexes[test]
            is_same_sex = (enroll_sexes == test_sexes) | (enroll_sexes < 0) | (test_sexes < 0)
            is_valid = (speakers[enroll] != speakers[test]) & is_same_sex
        keys = enroll[is_valid] * len(labels) + test[is_valid]
        is_sampled |= candidates_are_sampled or len(keys) > max_trials
        if len(keys) > max_trials:
            keys = rng.choice(keys, max_trials, replace=False)
        trial_keys.append(keys)
    enroll, test = np.divmod(np.sort(np.concatenate(trial_keys)), max(len(labels), 1))

    has_one_speaker = speakers[enroll] == speakers[test]
    notes = _report_unknown_sessions(sessions, enroll[has_one_speaker], test[has_one_speaker])
    if unlabeled_count := np.count_nonzero(speakers < 0):
        message = f"{unlabeled_count:,} recordings have no speaker and are in no trial."
        notes.append(Notice("unlabeled_recordings_excluded", message))
    if is_sampled:
        message = f"The trials are a seeded sample of all pairs, with at most {max_trials:,} of each kind."
        notes.append(Notice("trials_sampled", message))
    return Trials(enroll, test, has_one_speaker, tuple(notes))


def build_enrollment_groups(labels: pd.DataFrame, size: int) -> list[np.ndarray]:
    """Extend each row to an enrollment of up to `size` rows of its speaker and channel, in order of session.

    A speaker's enrollment leaves at least one row to test.
    """
    groups = [np.empty(0, int)] * len(labels)
    sorted_labels = labels.sort_values("session", kind="stable")
    for positions in sorted_labels.groupby(["speaker", "channel"]).indices.values():
        rows = sorted_labels.index.to_numpy()[positions]
        offsets = np.arange(max(1, min(size, len(rows) - 1)))
        for position, row in enumerate(rows):
            groups[row] = rows.take(position + offsets, mode="wrap")
    return groups


def exclude_enrolled_sessions(trials: Trials, labels: pd.DataFrame, enrollment_rows: list[np.ndarray]) -> Trials:
    """Drop the target trials whose test has the source or the session of any row in its enrollment."""
    size = max(map(len, enrollment_rows))
    padded_rows = np.array([np.resize(rows, size) for rows in enrollment_rows])
    is_enrolled = np.zeros(len(trials.is_target), bool)
    for column in ("source", "session"):
        codes = encode_labels(labels[column])
        test_codes = codes[trials.test_indices]
        for rows in padded_rows.T:
            is_enrolled |= (codes[rows[trials.enroll_indices]] == test_codes) & (test_codes >= 0)
    return trials.select_trials(~(is_enrolled & trials.is_target))

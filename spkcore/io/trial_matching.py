"""Joining trial lists to score files and to recordings, by id and never by line number."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.io.ids import format_id_examples, locate_ids, match_ids
from spkcore.io.staging import spool_pipe
from spkcore.io.trials import ID_COLUMNS, read_scores, read_trials
from spkcore.utils.arrays import split_rows
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

MAX_LISTED_TRIALS = 3


class KeyedScores(NamedTuple):
    """The score, the label and the `key` row of each scored trial, and the number of trials without a score."""

    scores: np.ndarray
    is_target: np.ndarray
    missing_count: int
    notes: tuple[Notice, ...]
    key: pd.DataFrame


class ResolvedTrials(NamedTuple):
    """A trial list as indices into the known recordings.

    Trial k enrols `enrollment_rows[enroll_codes[k]]`, and tests `test_rows[test_codes[k]]`. The codes have the
    narrowest integer type that holds them.
    """

    enrollment_recordings: np.ndarray  # of all the enrolments, one after another
    enrollment_counts: np.ndarray
    enroll_codes: np.ndarray
    test_rows: np.ndarray
    test_codes: np.ndarray

    @property
    def enrollment_rows(self) -> list[np.ndarray]:
        return split_rows(self.enrollment_recordings, self.enrollment_counts)

    @property
    def enroll_indices(self) -> np.ndarray:
        return self.enroll_codes.astype(np.int64)

    @property
    def test_indices(self) -> np.ndarray:
        return self.test_rows[self.test_codes]


def _format_trials(trials: pd.DataFrame, rows: np.ndarray) -> str:
    listed_pairs = trials[list(ID_COLUMNS)].iloc[rows[:MAX_LISTED_TRIALS]].to_numpy()
    text = format_truncated_list([f"{enroll_id} {test_id}" for enroll_id, test_id in listed_pairs])
    if len(rows) > MAX_LISTED_TRIALS:
        text += f" and {len(rows) - MAX_LISTED_TRIALS:,} more"
    return text


def _match_categories(ids: pd.Series, known_ids: pd.Series) -> np.ndarray:
    """Return the category code in `known_ids` of each of `ids`, or -1. Only distinct ids are compared as text."""
    return match_ids(ids.cat.categories, known_ids.cat.categories)[ids.cat.codes]


def _encode_pairs(enroll_codes: np.ndarray | pd.Series, test_codes: np.ndarray | pd.Series, base: int) -> np.ndarray:
    """Combine two category codes into one integer. `base` must exceed every test code."""
    return np.asarray(enroll_codes, np.int64) * base + np.asarray(test_codes)


class _TrialIndex:
    """The rows of a trial table, searchable by pair of ids. A pair may occur twice only with one `value_column`."""

    def __init__(self, trials: pd.DataFrame, value_column: str, source_name: str) -> None:
        self._trials = trials
        self._test_id_count = len(trials["test"].cat.categories)
        keys = _encode_pairs(trials["enrol"].cat.codes, trials["test"].cat.codes, self._test_id_count)
        self._rows = np.argsort(keys)
        self._keys = keys[self._rows]

        values = trials[value_column].to_numpy()[self._rows]
        is_repeated = self._keys[1:] == self._keys[:-1]
        conflicting_rows = self._rows[1:][is_repeated & (values[1:] != values[:-1])]
        if len(conflicting_rows):
            raise InputError(
                f"{source_name} gives the trial {_format_trials(trials, conflicting_rows)} twice, "
                "with different values."
            )
        self.repeated_count = int(np.count_nonzero(is_repeated))

    def find_rows(self, enroll_ids: pd.Series, test_ids: pd.Series) -> np.ndarray:
        """Return the row of each pair of categorical ids, or -1."""
        enroll_codes = _match_categories(enroll_ids, self._trials["enrol"])
        test_codes = _match_categories(test_ids, self._trials["test"])
        queries = _encode_pairs(enroll_codes, test_codes, self._test_id_count)
        queries[(enroll_codes < 0) | (test_codes < 0)] = -1
        query_order = np.argsort(queries)  # searching in sorted order avoids cache misses
        indices = np.empty(len(queries), np.int64)
        indices[query_order] = np.searchsorted(self._keys, queries[query_order]).clip(max=len(self._keys) - 1)
        return np.where(self._keys[indices] == queries, self._rows[indices], -1)


def _describe_missing_scores(scores: pd.DataFrame, trials: pd.DataFrame, rows: np.ndarray, source_name: str) -> str:
    unknown_ids: list[str] = []
    for column in ID_COLUMNS:
        ids = trials[column].iloc[rows].cat.remove_unused_categories().cat.categories
        unknown_ids.extend(ids[match_ids(ids, scores[column].cat.categories) < 0])
    message = f"{source_name} has no score for {len(rows):,} of {len(trials):,} trials: {_format_trials(trials, rows)}"
    if unknown_ids:
        message += f"; it never names {format_truncated_list(dict.fromkeys(unknown_ids), 3)}"
        message += f", and has ids such as {format_id_examples(scores['test'].cat.categories)}"
    return f"{message}."


def align_scores(
    scores: pd.DataFrame, enroll_ids: Iterable[str], test_ids: Iterable[str], source_name: str = "The score file"
) -> np.ndarray:
    """Return the external score of each trial. The trials are unordered pairs, so either order matches."""
    scores = scores.astype(dict.fromkeys(ID_COLUMNS, "category"))
    trials = pd.DataFrame({"enrol": pd.Categorical(enroll_ids), "test": pd.Categorical(test_ids)})
    score_index = _TrialIndex(scores, "score", source_name)
    rows = score_index.find_rows(trials["enrol"], trials["test"])
    if (rows < 0).any():
        rows = np.where(rows < 0, score_index.find_rows(trials["test"], trials["enrol"]), rows)
    if (rows < 0).any():
        raise InputError(_describe_missing_scores(scores, trials, np.flatnonzero(rows < 0), source_name))
    return scores["score"].to_numpy()[rows]


def read_keyed_scores(scores_path: Path, key_path: Path, allow_missing: bool = False) -> KeyedScores:
    """Join a score file to a key. A trial without a score is an error, unless `allow_missing` is set."""
    with spool_pipe(scores_path) as regular_path:  # one pipe may hold both the scores and the labels
        scores = read_scores(regular_path)
        key = read_trials(regular_path if key_path == scores_path else key_path, "target")
    return join_scores_to_key(scores, key, scores_path.name, key_path.name, allow_missing)


def join_scores_to_key(
    scores: pd.DataFrame, key: pd.DataFrame, scores_name: str, key_name: str, allow_missing: bool = False
) -> KeyedScores:
    """Like `read_keyed_scores`, for tables from `read_scores` and `read_trials`."""
    notes = []
    if repeated_count := _TrialIndex(key, "target", key_name).repeated_count:
        message = f"{key_name} repeats {repeated_count:,} trials, and each line counts."
        notes.append(Notice("repeated_trials", message))

    rows = _TrialIndex(scores, "score", scores_name).find_rows(key["enrol"], key["test"])
    has_score = rows >= 0
    if not has_score.all():
        message = _describe_missing_scores(scores, key, np.flatnonzero(~has_score), scores_name)
        if not allow_missing or not has_score.any():
            raise InputError(message)
        notes.append(Notice("missing_scores", f"{message} The metrics exclude them."))
    used_rows = rows[has_score]
    if unused_count := len(scores) - np.count_nonzero(np.bincount(used_rows)):
        message = f"{unused_count:,} lines of {scores_name} are not in the key or repeat a trial, and were not used."
        notes.append(Notice("unused_scores", message))

    values = scores["score"].to_numpy()[used_rows]
    is_target = key["target"].to_numpy()[has_score]
    if np.array_equal(values, is_target):
        notes.append(Notice("scores_equal_labels", f"The scores equal the labels: {scores_name} may be a key."))
    return KeyedScores(values, is_target, int(np.count_nonzero(~has_score)), tuple(notes), key[has_score])


def list_enrollment_ids(trials: pd.DataFrame, enrollments: dict[str, list[str]] | None = None) -> list[list[str]]:
    """List the recording ids of each category of `trials["enrol"]`. Without `enrollments`, each is one recording."""
    model_ids = trials["enrol"].cat.categories
    if enrollments is None:
        return [[model_id] for model_id in model_ids]
    recording_ids = list(enrollments.values())
    return [recording_ids[index] for index in locate_ids(model_ids, list(enrollments), "The enrolment list")]


def resolve_trials(
    trials: pd.DataFrame, known_ids: Iterable[str], source_name: str, enrollments: dict[str, list[str]] | None = None
) -> ResolvedTrials:
    """Convert the ids of a trial list to indices into `known_ids`."""
    enrollment_ids = trials["enrol"].cat.categories
    counts = np.ones(len(enrollment_ids), int)
    if enrollments is not None:
        groups = list_enrollment_ids(trials, enrollments)
        enrollment_ids = pd.Index(chain.from_iterable(groups), dtype="str")
        counts = np.array([len(recording_ids) for recording_ids in groups])
    rows = locate_ids(enrollment_ids.append(trials["test"].cat.categories), known_ids, source_name)
    enrollment_recordings, test_rows = np.split(rows, [len(enrollment_ids)])
    enroll_codes, test_codes = (trials[column].array.codes for column in ID_COLUMNS)
    return ResolvedTrials(enrollment_recordings, counts, enroll_codes, test_rows, test_codes)

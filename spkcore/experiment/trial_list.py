"""A given trial list, and its ids as rows of a test set."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from spkcore.experiment.key_speakers import infer_key_speakers
from spkcore.io.trial_matching import list_enrollment_ids, resolve_trials
from spkcore.io.trials import ID_COLUMNS, read_enrollments, read_trials
from spkcore.types.trials import Trials
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list


class TrialList(Struct, frozen=True, eq=False):
    """The trials on which a `Study` scores, in place of those that it would build.

    Attributes
    ----------
    key : DataFrame
        The categorical ids `enrol` and `test`, the Boolean `target`, and any further columns.
    enrollments : dict of str to list of str, optional
        The recording ids of each `enrol` id. Without it, an `enrol` id is that of one recording.
    name : str
        The key's name in messages.
    notes : tuple of Notice
    """

    key: pd.DataFrame
    enrollments: dict[str, list[str]] | None = None
    name: str = "The key"
    notes: tuple[Notice, ...] = ()

    def list_recording_ids(self) -> list[str]:
        """List the id of each recording in a trial, once."""
        enrollment_ids = list_enrollment_ids(self.key, self.enrollments)
        ids = [recording_id for recording_ids in enrollment_ids for recording_id in recording_ids]
        return list(dict.fromkeys([*ids, *self.key["test"].cat.categories]))

    def exclude_recordings(self, recording_ids: Iterable[str]) -> Self:
        """Leave unusable recordings out of the enrolments, and drop the trials that then lack a side, with a note."""
        excluded_ids = dict.fromkeys(recording_ids)
        if not excluded_ids:
            return self
        model_ids = self.key["enrol"].cat.categories
        remaining_ids = {
            model_id: [recording_id for recording_id in ids if recording_id not in excluded_ids]
            for model_id, ids in zip(model_ids, list_enrollment_ids(self.key, self.enrollments), strict=True)
        }
        enrollments = {model_id: ids for model_id, ids in remaining_ids.items() if ids}
        key = self.key[self.key["enrol"].isin(list(enrollments)) & ~self.key["test"].isin(list(excluded_ids))]
        if key.empty:
            raise InputError(f"No trial of {self.name} has usable speech on both sides.")
        key = key.assign(**{column: key[column].cat.remove_unused_categories() for column in ID_COLUMNS})
        text = (
            f"Left out {len(self.key) - len(key):,} of the {len(self.key):,} trials of {self.name}, because "
            f"{len(excluded_ids):,} recordings have no usable speech: {format_truncated_list(excluded_ids, 3)}."
        )
        notes = (*self.notes, Notice("unusable_trials_excluded", text))
        return replace(self, key=key, enrollments=self.enrollments and enrollments, notes=notes)


def read_trial_list(key_path: str | Path, enrollments_path: str | Path | None = None) -> TrialList:
    """Read a key, and optionally each enrolment's recordings from a spk2utt file or NIST's table."""
    enrollments = read_enrollments(enrollments_path) if enrollments_path else None
    return TrialList(read_trials(key_path, "target"), enrollments, Path(key_path).name)


class ResolvedTrialList(NamedTuple):
    """A trial list on `test_set`, which has only the rows in some trial, each with a speaker."""

    test_set: VectorSet
    source_rows: np.ndarray  # of each row of `test_set`, in the set that it was selected from
    trials: Trials
    key_columns: pd.DataFrame  # the key's further columns, with a row for each trial
    enrollment_ids: pd.Index
    enrollment_rows: list[np.ndarray] | None  # None if `trials.enroll_indices` are rows of `test_set`


def _label_speakers(
    labels: pd.DataFrame, trials: Trials, enrollment_rows: list[np.ndarray]
) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """Give every row a speaker, by `infer_key_speakers`. An enrolment links its rows, as target trials would."""
    member_rows = np.concatenate(enrollment_rows)
    first_rows = np.array([rows[0] for rows in enrollment_rows])
    enrolled_rows = np.r_[first_rows[trials.enroll_indices], np.repeat(first_rows, list(map(len, enrollment_rows)))]
    tested_rows = np.r_[trials.test_indices, member_rows]
    key = {
        "enrol": pd.Categorical.from_codes(enrolled_rows, labels["id"]),
        "test": pd.Categorical.from_codes(tested_rows, labels["id"]),
        "target": np.r_[trials.is_target, np.ones(len(member_rows), bool)],
    }
    speakers = infer_key_speakers(pd.DataFrame(key), labels)
    row_speakers = np.empty(len(labels), int)
    row_speakers[tested_rows] = speakers.test
    return labels.assign(speaker=speakers.names[row_speakers], split="eval"), speakers.notes


def resolve_trial_list(trial_list: TrialList, vector_set: VectorSet) -> ResolvedTrialList:
    """Look the ids up in `vector_set`."""
    key = trial_list.key.reset_index(drop=True)
    resolved = resolve_trials(key, vector_set.labels["id"], "The test set", trial_list.enrollments)
    is_used = np.zeros(len(vector_set.labels), bool)
    is_used[resolved.test_indices] = True
    is_used[np.concatenate(resolved.enrollment_rows)] = True
    index_by_row = np.cumsum(is_used) - 1
    test_set = vector_set.select_rows(is_used)
    enrollment_rows = [index_by_row[rows] for rows in resolved.enrollment_rows]
    trials = Trials(resolved.enroll_indices, index_by_row[resolved.test_indices], key["target"].to_numpy(bool))
    labels, speaker_notes = _label_speakers(test_set.labels, trials, enrollment_rows)
    has_enrollments = trial_list.enrollments is not None
    if not has_enrollments:
        trials = replace(trials, enroll_indices=np.concatenate(enrollment_rows)[trials.enroll_indices])
    return ResolvedTrialList(
        test_set=replace(test_set, labels=labels),
        source_rows=np.flatnonzero(is_used),
        trials=replace(trials, notes=(*trial_list.notes, *speaker_notes)),
        key_columns=key.drop(columns=[*ID_COLUMNS, "target", "score"], errors="ignore"),
        enrollment_ids=key["enrol"].cat.categories,
        enrollment_rows=enrollment_rows if has_enrollments else None,
    )

"""A study's conditions: their names, and their trials, either built from labels or selected from a given list."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.corpus.copies import REPEATED_VECTORS
from spkcore.corpus.trials import build_enrollment_groups, build_trials, exclude_enrolled_sessions
from spkcore.experiment.trial_list import ResolvedTrialList
from spkcore.io.headers import normalize_keyword
from spkcore.io.labels import LABEL_COLUMN_ALIASES
from spkcore.types.labels import list_further_labels
from spkcore.types.trials import Trials
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

POOLED_CONDITION = "all"
CHANNEL_COLUMN = "channel"
MAX_CHANNELS = 6
MAX_LISTED_VALUES = 12
MAX_PAIRED_VALUES = 60
BUILT_IN_CHANNELS = ("mic", "tel", "room")
STANDARD_CONDITION_COLUMNS = ("session", "sex", "channel")


class Condition(NamedTuple):
    """The label values of a condition's two sides. None matches any value."""

    enrollment_value: str | None = None
    test_value: str | None = None


def _list_varying_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    return [name for name in names if len(list_values(table[name])) > 1]


def list_label_columns(labels: pd.DataFrame) -> list[str]:
    """List the columns that can define conditions: those that describe a recording and have several values."""
    return _list_varying_columns(labels, [*STANDARD_CONDITION_COLUMNS, *list_further_labels(labels)])


def find_column(name: str, column_names: Collection[str]) -> str:
    """Resolve a column's name, as a user typed it or as the file's header spelled it."""
    keyword = normalize_keyword(name)
    for column_name in sorted(column_names, key=lambda column_name: column_name != name):
        if keyword in (normalize_keyword(column_name), *LABEL_COLUMN_ALIASES.get(column_name, "").split()):
            return column_name
    choices = f"choose from {', '.join(column_names)}" if column_names else "the corpus has none"
    raise InputError(f"There is no label column {name!r} with two or more values: {choices}.")


def convert_to_text(column: pd.Series) -> pd.Series:
    """Convert a label column to text, with "" for a missing value."""
    return column.astype("str").fillna("")


def list_values(column: pd.Series) -> list[str]:
    """List the known values of a label column, most frequent first."""
    counts = column.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    return [str(value) for value in counts.index[counts > 0] if value != ""]


def list_channel_conditions(channels: pd.Series) -> dict[str, Condition]:
    """List the default conditions of the `channel` column, by name.

    The first two channels are paired in every order, and the others only with themselves. User-defined channels are
    also pooled as "all", so that every recording is in some condition.
    """
    present = list_values(channels)
    built_in = [name for name in BUILT_IN_CHANNELS if name in present]
    user_defined = [name for name in present if name not in built_in]
    names = (built_in + user_defined)[:MAX_CHANNELS]
    crossed = [name for name in names[:2] if name != "room"]
    conditions = {}
    if user_defined and len(present) > 1:
        conditions[POOLED_CONDITION] = Condition()
    for enrollment_channel, test_channel in [*product(crossed, repeat=2), *((name, name) for name in names)]:
        conditions[f"{enrollment_channel}-{test_channel}"] = Condition(enrollment_channel, test_channel)
    return conditions


class Conditions:
    """The conditions that the values of one label column define. A subclass supplies the trials.

    Attributes
    ----------
    column : str
        The column, or "" if there is only the pooled condition.
    values : list of str
        Its values, most frequent first.
    enrollment_labels : DataFrame
        The rows that `Trials.enroll_indices` index.
    enrollment_rows : list of ndarray, or None
        The test set's rows in each of those enrolments. None if each is the test set's row of the same index.
    """

    averages_conditions = False  # Whether the overall figure is the mean of the conditions, and not the pooled one.

    def __init__(self, labels: pd.DataFrame, column: str, values: list[str]) -> None:
        self.labels = labels
        self.column = column
        self.values = values
        self.key_columns = pd.DataFrame()
        self.enrollment_labels = labels
        self.enrollment_rows: list[np.ndarray] | None = None

    def build_trials(self, condition: Condition) -> Trials:
        """Build a condition's trials, which may be none."""
        raise NotImplementedError

    def get_side_values(self, condition: Condition) -> Condition:
        """Return the values of `column` to which scoring can restrict each side. None keeps every row."""
        return Condition()

    def format_name(self, condition: Condition) -> str:
        """Format "A:B", or "A-B" for channels."""
        if condition == Condition():
            return POOLED_CONDITION
        separator = "-" if self.column == CHANNEL_COLUMN else ":"
        return f"{condition.enrollment_value}{separator}{condition.test_value}"

    def parse_name(self, name: str) -> Condition | None:
        """Parse "all", "A:B", "A-B", or "A" for "A:A", in any letter case. None if it has an unknown value."""
        if name.strip().casefold() == POOLED_CONDITION:
            return Condition()
        values = {value.casefold(): value for value in self.values} | {value: value for value in self.values}

        def find_value(text: str) -> str | None:
            return values.get(text.strip()) or values.get(text.strip().casefold())

        candidates = [(name[:index], name[index + 1 :]) for index, letter in enumerate(name) if letter in ":-"]
        for sides in [*candidates, (name.removeprefix(f"{self.column}="),) * 2]:
            condition = Condition(*map(find_value, sides))
            if None not in condition:
                return condition
        return None

    def list_defaults(self) -> list[Condition]:
        """List the pooled condition, each frequent value against itself, and the first of them against the others."""
        values = self.values[:MAX_LISTED_VALUES]
        matched = [Condition(value, value) for value in values]
        return [Condition(), *matched, *(Condition(values[0], value) for value in values[1:])]

    def list_pairs(self) -> list[Condition]:
        """List all pairs of frequent values. A column of the key describes both sides, so it has no mixed pair."""
        pairs = product(self.values[:MAX_PAIRED_VALUES], repeat=2)
        return [
            Condition(first, second)
            for first, second in pairs
            if first == second or self.column not in self.key_columns
        ]

    def is_symmetric(self, condition: Condition) -> bool:
        """Return whether swapping the two values gives the same pairs of recordings."""
        return False

    def select_distinct(self, conditions: Sequence[Condition]) -> list[Condition]:
        """Select the conditions of the overall figure, such that none repeats the trials of another."""
        if Condition() in conditions and not self.averages_conditions:
            return [Condition()]
        distinct: list[Condition] = []
        for condition in conditions:
            is_mirrored = Condition(*reversed(condition)) in distinct and self.is_symmetric(condition)
            if not is_mirrored and (condition != Condition() or len(conditions) == 1):
                distinct.append(condition)
        return distinct


class PairedConditions(Conditions):
    """Conditions whose trials are all pairs of rows within a fold, as `build_trials` defines them."""

    def __init__(
        self, labels: pd.DataFrame, by: str, fold_indices: np.ndarray, max_trials: int, enrollment_size: int
    ) -> None:
        column = find_column(by, list_label_columns(labels)) if by else CHANNEL_COLUMN
        super().__init__(
            labels.assign(**{column: convert_to_text(labels[column])}), column, list_values(labels[column])
        )
        self.averages_conditions = column == CHANNEL_COLUMN
        self._fold_indices = fold_indices
        self._max_trials = max_trials
        if enrollment_size > 1:
            self.enrollment_rows = build_enrollment_groups(labels, enrollment_size)

    def build_trials(self, condition: Condition) -> Trials:
        trials = build_trials(
            self.labels, *condition, column=self.column, fold_indices=self._fold_indices, max_trials=self._max_trials
        )
        return exclude_enrolled_sessions(trials, self.labels, self.enrollment_rows) if self.enrollment_rows else trials

    def get_side_values(self, condition: Condition) -> Condition:
        return condition

    def list_defaults(self) -> list[Condition]:
        if self.column == CHANNEL_COLUMN:
            return list(list_channel_conditions(self.labels[CHANNEL_COLUMN]).values())
        return super().list_defaults()

    def is_symmetric(self, condition: Condition) -> bool:
        # Where the two sides are copies of the same sources, each order pairs different copies.
        sources = [self.labels["source"][self.labels[self.column] == value] for value in condition]
        return not sources[0].isin(sources[1]).any()


def _build_enrollment_labels(labels: pd.DataFrame, rows: Sequence[np.ndarray], ids: Iterable[str]) -> pd.DataFrame:
    """Build a row for each enrolment, with the labels that its recordings share and their total duration."""
    grouped = labels.iloc[np.concatenate(rows)].groupby(np.repeat(np.arange(len(rows)), list(map(len, rows))))
    first_labels = labels.iloc[[enrollment[0] for enrollment in rows]].reset_index(drop=True)
    shared_labels = {
        name: convert_to_text(first_labels[name]).where(grouped[name].nunique() == 1, "")
        for name in list_label_columns(labels)
    }
    return first_labels.assign(**shared_labels, id=list(ids), seconds=grouped["seconds"].sum(min_count=1))


class ListedConditions(Conditions):
    """Conditions that select from a given trial list, by a column of the key or by a label of the recordings.

    `original_rows` is that of `CopyIndex.find_originals`. A trial that tests an enrolled vector is left out.
    """

    def __init__(self, resolved: ResolvedTrialList, by: str, original_rows: np.ndarray) -> None:
        labels = resolved.test_set.labels
        key_columns = resolved.key_columns[_list_varying_columns(resolved.key_columns, resolved.key_columns)]
        column = find_column(by, dict.fromkeys([*key_columns, *list_label_columns(labels)])) if by else ""
        self._is_key_column = column in key_columns
        values = list_values((key_columns if self._is_key_column else labels)[column]) if by else []
        super().__init__(labels, column, values)
        self.key_columns = key_columns
        if resolved.enrollment_rows is not None:
            self.enrollment_rows = resolved.enrollment_rows
            self.enrollment_labels = _build_enrollment_labels(labels, resolved.enrollment_rows, resolved.enrollment_ids)

        self._trials = resolved.trials
        is_enrolled = self._find_enrolled_tests(original_rows)
        if is_enrolled.any():
            text = (
                f"Left out {is_enrolled.sum():,} of the {len(is_enrolled):,} trials, "
                "whose test vector is also in the enrolment."
            )
            trials = self._trials.select_trials(~is_enrolled)
            self._trials = replace(trials, notes=(*trials.notes, Notice(REPEATED_VECTORS, text)))
            self.key_columns = self.key_columns[~is_enrolled]

    def _find_enrolled_tests(self, original_rows: np.ndarray) -> np.ndarray:
        trials = self._trials
        tested_rows = original_rows[trials.test_indices]
        if self.enrollment_rows is None:
            return original_rows[trials.enroll_indices] == tested_rows
        row_count = len(original_rows)
        enrolled_keys = [index * row_count + original_rows[rows] for index, rows in enumerate(self.enrollment_rows)]
        return np.isin(trials.enroll_indices * row_count + tested_rows, np.concatenate(enrolled_keys))

    def build_trials(self, condition: Condition) -> Trials:
        trials = self._trials
        if condition == Condition():
            return trials
        if self._is_key_column:
            is_selected = (convert_to_text(self.key_columns[self.column]) == condition.test_value).to_numpy()
            return trials.select_trials(is_selected & (condition.enrollment_value == condition.test_value))
        is_enrollment = (convert_to_text(self.enrollment_labels[self.column]) == condition.enrollment_value).to_numpy()
        is_test = (convert_to_text(self.labels[self.column]) == condition.test_value).to_numpy()
        return trials.select_trials(is_enrollment[trials.enroll_indices] & is_test[trials.test_indices])

    def format_name(self, condition: Condition) -> str:
        if self._is_key_column and condition != Condition():
            return f"{self.column}={condition.test_value}"
        return super().format_name(condition)

    def list_defaults(self) -> list[Condition]:
        if self._is_key_column:
            return [Condition(), *(Condition(value, value) for value in self.values[:MAX_LISTED_VALUES])]
        # A given list is not symmetric, so every pair of values that it has is a condition.
        if len(self.values) ** 2 <= 2 * MAX_LISTED_VALUES:
            return [Condition(), *(Condition(*values) for values in product(self.values, repeat=2))]
        return super().list_defaults()

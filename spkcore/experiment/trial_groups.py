"""Groups of a key's trials, by a column of the key, of a table of recordings or of a table of speakers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.experiment.key_speakers import KeySpeakers, iterate_id_prefixes
from spkcore.io.ids import match_ids
from spkcore.io.trials import list_further_columns
from spkcore.types.labels import LOCATION_COLUMNS, MEASURED_COLUMNS
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

MAX_GROUPS = 500
MAX_NUMERIC_GROUPS = 12  # A numeric column with more values, such as an age or a duration, is split at its quartiles.
UNKNOWN_VALUE = "unknown"
EMBED_COLUMNS = (*LOCATION_COLUMNS, *MEASURED_COLUMNS, "source", "frontend")  # in a table that `spkcore embed` wrote

ColumnLoader = Callable[[], pd.Categorical]
"""Returns a column's value for each trial. Loading on demand keeps unused columns of a long key out of memory."""


class TrialGroups(NamedTuple):
    """The trial indices of each group, by the name "COLUMN=VALUE". Every group has both kinds of trial."""

    indices: dict[str, np.ndarray]
    notes: list[Notice]


def _encode_values(values: pd.Series, rows: np.ndarray) -> pd.Categorical:
    """Return `values[rows]` with sorted categories. The row -1 and the empty text are `UNKNOWN_VALUE`."""
    texts = values.astype("str").replace("", None).reset_index(drop=True)
    numbers = pd.to_numeric(texts.dropna(), errors="coerce")
    if np.isfinite(numbers).all() and numbers.nunique() > MAX_NUMERIC_GROUPS:
        used_numbers = numbers.reindex(rows).dropna()
        edges = np.unique(used_numbers.quantile([0.25, 0.5, 0.75], interpolation="higher"))
        names = [f"under {edges[0]:g}", *map("{:g} to under {:g}".format, edges, edges[1:]), f"{edges[-1]:g} and over"]
        column = pd.Categorical(
            pd.cut(numbers, [-np.inf, *edges, np.inf], right=False, labels=names).reindex(texts.index)
        )
    else:  # Values that differ only in letter case take the first spelling.
        column = pd.Categorical(texts.groupby(texts.str.casefold()).transform("first").astype("str"))
    if UNKNOWN_VALUE not in column.categories:
        column = column.add_categories(UNKNOWN_VALUE)
    return column.take(rows, allow_fill=True).fillna(UNKNOWN_VALUE)


def _load_key_column(column: pd.Series) -> pd.Categorical:
    return _encode_values(pd.Series(column.cat.categories), column.cat.codes.to_numpy(np.intp))


def _load_recording_column(key: pd.DataFrame, labels: pd.DataFrame, name: str) -> pd.Categorical:
    """Return "A:B" for an enrolment with the value A and a test with B. A speaker's attribute gives A alone."""
    side_rows = [match_ids(key[side].cat.categories, labels["id"])[key[side].cat.codes] for side in ("enrol", "test")]
    values = _encode_values(labels[name], np.concatenate(side_rows))
    enrollment_values = values[: len(key)]
    test_values = values[len(key) :]
    if (side_rows[0] < 0).all():  # The enrolments are models, which the table does not list.
        return test_values
    is_target = key["target"].to_numpy()
    if (side_rows[1] < 0).all() or (enrollment_values == test_values)[is_target].all():
        return enrollment_values
    names = values.categories
    pair_keys = enrollment_values.codes.astype(np.int64) * len(names) + test_values.codes
    used_keys, codes = np.unique(pair_keys, return_inverse=True)
    return pd.Categorical(names[used_keys // len(names)] + ":" + names[used_keys % len(names)])[codes]


def _find_speaker_rows(key: pd.DataFrame, speakers: KeySpeakers, speaker_names: pd.Index) -> np.ndarray:
    """Return the row of each trial's enrolment speaker, by label, by id or by the start of the id, or -1."""
    ids = key["enrol"].cat.categories
    codes = key["enrol"].cat.codes.to_numpy()
    id_speakers = np.zeros(len(ids), int)
    id_speakers[codes] = speakers.enrollment
    rows = np.full(len(ids), -1)
    prefixes = (prefix.str.replace(r".*[/\\]", "", regex=True) for prefix in iterate_id_prefixes(ids))
    for names in chain([speakers.names[id_speakers], ids], prefixes):
        rows = np.where(rows < 0, speaker_names.get_indexer(names), rows)
        if (rows >= 0).all():
            break
    return rows[codes]


def collect_trial_columns(
    key: pd.DataFrame, speakers: KeySpeakers, labels: pd.DataFrame | None, speaker_table: pd.DataFrame | None
) -> dict[str, ColumnLoader]:
    """List the columns that can group the trials. Of two with one name, the key's precedes the speaker table's.

    A trial takes its enrolment speaker's values from `speaker_table`, which is indexed by speaker.
    """
    loaders: dict[str, ColumnLoader] = {
        name: partial(_load_key_column, key[name]) for name in list_further_columns(key)
    }
    if speaker_table is not None:
        rows = _find_speaker_rows(key, speakers, speaker_table.index)
        if (rows < 0).all():
            raise InputError(
                f"The table of speakers has names such as {format_truncated_list(speaker_table.index[:2])}, and none "
                f"starts an enrolment id such as {key['enrol'].iloc[0]!r}: give each id's speaker in a label file."
            )
        for name, values in speaker_table.items():
            loaders.setdefault(name, partial(_encode_values, values, rows))
    if labels is not None:
        internal_columns = EMBED_COLUMNS if "frontend" in labels else ()
        for name in labels.columns.drop(["id", "path", "speaker", *internal_columns], errors="ignore"):
            loaders.setdefault(name, partial(_load_recording_column, key, labels, name))
    loaders.setdefault("speaker", lambda: pd.Categorical(speakers.names)[speakers.enrollment])
    return loaders


def resolve_column_name(text: str, columns: Sequence[str]) -> str:
    """Return the column that `text` names in any letter case. "gender" and "sex" stand for each other."""
    name_by_keyword = {name.casefold(): name for name in columns}
    keyword = text.strip().casefold()
    for candidate in (keyword, {"gender": "sex", "sex": "gender"}.get(keyword)):
        if candidate in name_by_keyword:
            return name_by_keyword[candidate]
    raise InputError(f"There is no column {text!r} to group by: choose from {format_truncated_list(columns, 20)}.")


def group_trials(column_name: str, values: pd.Categorical, is_target: np.ndarray) -> TrialGroups:
    """Group trials by value. A group that lacks target or non-target trials has no error rate, and is left out.

    If that holds for every group, the column describes one kind of trial, such as the type of impostor. Each group is
    then evaluated against all trials of the other kind.
    """
    group_rows = pd.Series(is_target).groupby(values, observed=True).indices
    if len(group_rows) > MAX_GROUPS:
        raise InputError(f"The column {column_name!r} has {len(group_rows):,} values, and the limit is {MAX_GROUPS}.")
    groups = {f"{column_name}={value}": group_rows[value] for value in values.categories if value in group_rows}
    complete_groups = {name: rows for name, rows in groups.items() if 0 < is_target[rows].sum() < len(rows)}
    if not complete_groups:
        rows_by_label = {label: np.flatnonzero(is_target == label) for label in (False, True)}
        complete_groups = {name: np.r_[rows, rows_by_label[not is_target[rows[0]]]] for name, rows in groups.items()}
        text = f"Each value of {column_name} has one kind of trial, so it is evaluated against all of the other kind."
        return TrialGroups(complete_groups, [Notice("groups_share_trials", text)])
    notes = []
    if omitted_names := [name for name in groups if name not in complete_groups]:
        text = (
            f"These groups lack target or non-target trials, and are left out: {format_truncated_list(omitted_names)}."
        )
        notes.append(Notice("groups_omitted", text))
    return TrialGroups(complete_groups, notes)

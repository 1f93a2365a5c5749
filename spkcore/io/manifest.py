"""Tables of recordings, and the validation that every reader of recordings shares."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore.io.files import resolve_path
from spkcore.io.labels import normalize_labels, parse_label_columns, rename_reserved_columns
from spkcore.io.segments import parse_segment_times, parse_sides
from spkcore.io.tables import Table
from spkcore.types.corpus import Corpus
from spkcore.types.labels import MEASURED_COLUMNS
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

COMMON_VOICE_DIRECTORY = "clips"
RESERVED_COLUMNS = (*MEASURED_COLUMNS, "notice_codes", "frontend", "vector", "vectors")
SEGMENT_DEFAULTS = {"start": 0.0, "end": np.nan, "side": -1}
MAX_TIME_SECONDS = 1e9


def build_corpus(name: str, columns: pd.DataFrame | dict, notes: Iterable[Notice] = ()) -> Corpus:
    """Build a validated corpus from columns that include `id` and `path`."""
    all_notes = list(notes)
    labels = rename_reserved_columns(pd.DataFrame(columns), RESERVED_COLUMNS, name, all_notes)
    labels = normalize_labels(labels, name, all_notes)
    if "resample_rate" in labels and not labels["resample_rate"].any():
        labels = labels.drop(columns="resample_rate")
    labels = labels.assign(**{column: value for column, value in SEGMENT_DEFAULTS.items() if column not in labels})
    start = labels["start"].fillna(0.0)
    end = labels["end"].replace(-1, np.nan)
    is_invalid = (start < 0) | (end <= start) | (start > MAX_TIME_SECONDS) | (end > MAX_TIME_SECONDS)
    if is_invalid.any():
        invalid_ids = format_truncated_list(labels["id"][is_invalid])
        raise InputError(f"In {name}, the start and end of {invalid_ids} are not a valid time interval in seconds.")
    listed_seconds = labels["seconds"].where(labels["seconds"].between(0, MAX_TIME_SECONDS))
    seconds = (end - start).fillna(listed_seconds)
    return Corpus(name, labels.assign(start=start, end=end, seconds=seconds), tuple(all_notes))


def infer_sessions(recording_ids: pd.Series) -> pd.Series | str:
    """Give the segments of one recording the same session. If no recording has two, sessions are unknown."""
    return "" if recording_ids.is_unique else recording_ids


def read_manifest(table: Table, base_directories: Sequence[Path], allowed_root: Path | None) -> Corpus:
    """Read a table with a column of paths relative to one of `base_directories`. The row order is preserved."""
    notes = list(table.notes)
    columns = parse_label_columns(table)
    listed_paths = columns["path"]
    if (listed_paths == "").any():
        raise table.make_row_error((listed_paths == "").argmax() + 1, "there is no path")
    clips_directory = base_directories[0] / COMMON_VOICE_DIRECTORY
    if clips_directory.is_dir():
        base_directories = [*base_directories, clips_directory]
    columns["path"] = [resolve_path(path, base_directories, allowed_root) for path in listed_paths]
    columns = parse_segment_times(table, columns, notes)
    side_names = columns.get("side")
    columns = parse_sides(table, columns)
    if "resample_rate" in columns:
        rates = table.drop_header().parse_numbers([table.first_row.index("resample_rate")], empty_as_nan=True)
        columns["resample_rate"] = np.nan_to_num(rates[:, 0]).clip(0, np.iinfo(np.int32).max).astype(int)
    if "id" not in columns:
        columns["id"] = listed_paths
        if side_names is None and "side" in columns:
            side_names = columns["side"] + 1
        for qualifier in (side_names, columns.get("start")):
            if qualifier is not None and not columns["id"].is_unique:
                columns["id"] += ":" + qualifier.map(str)
    return build_corpus(table.name, columns, notes)

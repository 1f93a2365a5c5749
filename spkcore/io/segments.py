"""The columns of a manifest that say which part of a file is meant: its times and its channel."""

import re
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.audio.readers import SampleBlock, read_blocks
from spkcore.io.headers import normalize_keyword
from spkcore.io.tables import Table, is_number
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

TIME_COLUMN_PATTERN = re.compile(
    r"""
    (?: seg(?:ment)? | utt(?:erance)? | clip | speech | audio | time | t | (?P<samples_prefix> sample ) )?
    (?: (?P<start> start | begin | beg | onset | offset | from | tmin | t0 )
      | (?P<end> end | stop | finish | to | until | tmax | t1 )
      | (?P<duration> duration | dur | length | seconds )
    )
    (?: time(?:stamp)? | pos(?:ition)? | point )? (?:in)?
    (?: (?P<seconds> s | secs? | seconds? )
      | (?P<milliseconds> ms | msecs? | millis | milliseconds? )
      | (?P<minutes> mins? | minutes? )
      | (?P<samples> samples? )
      | (?P<frames> frames? | idx | index )
    )?
    """,
    re.VERBOSE,
)
SECONDS_PER_UNIT = {"": 1, "seconds": 1, "milliseconds": 0.001, "minutes": 60}
AMBIGUOUS_TIME_NAMES = ("from", "to", "until", "length", "t0", "t1")  # time columns only if they hold numbers
LETTER_SIDES = {"": -1, "a": 0, "left": 0, "l": 0, "b": 1, "right": 1, "r": 1}
SIDE_ALIASES = LETTER_SIDES | {str(side + 1): side for side in range(32)}
CHANNEL_COLUMN_PATTERN = re.compile(r"(audio)?(channel|chan|ch|track)(id|idx|index|no|num|number|selector)?")
PROBED_ROW_COUNT = 5
MIN_OVERSHOOT = 10  # an end time this many times the file's duration is not in seconds


class _TimeColumn(NamedTuple):
    header_index: int
    name: str
    unit: str  # a group of TIME_COLUMN_PATTERN, or "" if the name has none


def _probe_audio(path: str, start: float = 0) -> SampleBlock | None:
    """Return a file's first block after `start` seconds, or None if there is none or the file is unreadable."""
    try:
        with closing(read_blocks(path, path, start, start + 0.1, 0, [])) as blocks:  # type: ignore[type-var]
            return next(blocks, None)
    except InputError:
        return None


def _find_time_columns(table: Table) -> dict[str, _TimeColumn]:
    """Find the columns with the roles "start", "end" and "duration". Of several, the one in seconds is used."""
    keywords = [normalize_keyword(name) for name in table.first_row]
    columns_by_role: dict[str, list[_TimeColumn]] = {}
    for index, keyword in enumerate(keywords):
        match = TIME_COLUMN_PATTERN.fullmatch(keyword)
        if not match or (keyword in AMBIGUOUS_TIME_NAMES and not is_number(table.sample_column(index)).any()):
            continue
        if keyword in ("t0", "t1") and not {"t0", "t1"} <= set(keywords):
            continue
        role = next(role for role in ("start", "end", "duration") if match[role])
        if match["start"] == "offset" and any("onset" in other for other in keywords):
            role = "end"
        units = ("seconds", "milliseconds", "minutes", "samples", "frames")
        unit = "samples" if match["samples_prefix"] else next((unit for unit in units if match[unit]), "")
        columns_by_role.setdefault(role, []).append(_TimeColumn(index, table.first_row[index], unit))
    if "end" in columns_by_role or "start" not in columns_by_role:
        columns_by_role.pop("duration", None)  # then it only describes the file

    selected_columns = {}
    for role, columns in columns_by_role.items():
        first, *others = sorted(columns, key=lambda column: SECONDS_PER_UNIT.get(column.unit) != 1)
        if others and SECONDS_PER_UNIT.get(others[0].unit) == SECONDS_PER_UNIT.get(first.unit):
            raise InputError(f"In {table.name}, both {first.name!r} and {others[0].name!r} give the {role}: keep one.")
        selected_columns[role] = first
    return selected_columns


def _convert_to_seconds(values: np.ndarray, column: _TimeColumn, paths: pd.Series, source_name: str) -> np.ndarray:
    if column.unit == "frames":
        raise InputError(f"In {source_name}, the unit of {column.name!r} is unknown: give times in seconds.")
    if column.unit != "samples":
        return values * SECONDS_PER_UNIT[column.unit]
    # An unreadable file is reported when it is decoded, so its rate does not matter.
    rates = {path: block.sample_rate if (block := _probe_audio(path)) else 16_000 for path in paths.unique()}
    return values / paths.map(rates).to_numpy(float)


def _exceed_their_files(ends: np.ndarray, paths: pd.Series) -> bool:
    """Test whether the end times are integers, and the latest ones all lie far beyond the ends of their files."""
    rows = np.flatnonzero(ends > 0)
    if (ends[rows] % 1).any():
        return False
    latest_rows = rows[np.argsort(-ends[rows])[:PROBED_ROW_COUNT]]
    probed_rows = [row for row in latest_rows if _probe_audio(paths[row])]
    return bool(probed_rows) and not any(_probe_audio(paths[row], ends[row] / MIN_OVERSHOOT) for row in probed_rows)


def parse_segment_times(table: Table, labels: pd.DataFrame, notes: list[Notice]) -> pd.DataFrame:
    """Replace the time columns of `labels`, which was parsed from `table`, by `start` and `end` in seconds."""
    columns = _find_time_columns(table)
    if not columns:
        return labels
    body = table.drop_header()
    values = {
        role: body.parse_numbers([column.header_index], empty_as_nan=True)[:, 0] for role, column in columns.items()
    }
    end_role = "end" if "end" in columns else "duration"
    if end_role in columns and not columns[end_role].unit and _exceed_their_files(values[end_role], labels["path"]):
        end_name = columns[end_role].name
        if normalize_keyword(end_name) != "stop" or "duration" not in map(normalize_keyword, table.first_row):
            raise InputError(
                f"In {table.name}, the times in {end_name!r} lie far beyond the ends of the files, so they are not "
                "seconds: add _ms or _samples to the names of the time columns."
            )
        columns = {role: column._replace(unit="samples") for role, column in columns.items()}
        notes.append(Notice("times_in_samples", f"The times of {table.name} are read as samples, as in SpeechBrain."))

    seconds = {role: _convert_to_seconds(values[role], columns[role], labels["path"], table.name) for role in columns}
    if "end" in values:
        seconds["end"][values["end"] == -1] = np.nan
    if "duration" in seconds:
        seconds["end"] = np.nan_to_num(seconds["start"]) + seconds.pop("duration")
    return labels.drop(columns=[column.name for column in columns.values()], errors="ignore").assign(**seconds)


def _find_channel_column(labels: pd.DataFrame) -> str | None:
    """Find a column such as `channel` that holds letters or numbers, for files with several channels."""
    for name in labels:
        if not CHANNEL_COLUMN_PATTERN.fullmatch(normalize_keyword(name)):
            continue
        is_filled = labels[name] != ""
        if set(map(normalize_keyword, labels[name].unique())) <= {"0", *SIDE_ALIASES}:
            blocks = filter(None, map(_probe_audio, labels["path"][is_filled][:PROBED_ROW_COUNT]))
            if any(block.samples.shape[1] + block.next_channel_count > 1 for block in blocks):
                return name
    return None


def parse_sides(table: Table, labels: pd.DataFrame) -> pd.DataFrame:
    """Replace the column of `labels` that selects a channel of each file by `side`, counted from 0."""
    name = "side" if "side" in labels else _find_channel_column(labels)
    if name is None:
        return labels
    keywords = labels[name].map(normalize_keyword)
    if name != "side" and not keywords.isin(LETTER_SIDES).all():
        raise InputError(
            f"In {table.name}, the numbers in {name!r} may select a channel of each file: name that column side, and "
            "count from 1, or give it another name."
        )
    sides = keywords.map(SIDE_ALIASES)
    if sides.isna().any():
        raise table.make_row_error(sides.isna().argmax() + 1, "the side must be A, B or a channel counted from 1")
    return labels.drop(columns=name).assign(side=sides.astype(int))

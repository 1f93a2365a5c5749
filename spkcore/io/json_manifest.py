"""Manifests with one flat JSON object on each line, as NeMo and WeSpeaker write them."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from spkcore.io.headers import find_columns
from spkcore.io.labels import LABEL_COLUMN_ALIASES
from spkcore.io.tables import Table
from spkcore.io.text import read_lines
from spkcore.utils import limits
from spkcore.utils.errors import InputError

T = TypeVar("T")
JSON_SUFFIXES = (".json", ".jsonl")
SEGMENT_LIST_KEYS = ("vad", "segments", "channel_selector")  # as lists, these select parts of the audio


def read_json_lines(path: Path, record_type: type[T], description: str) -> Iterator[tuple[int, T]]:
    """Yield the number and the record of each line. An error says that the line is not `description`."""
    decoder = msgspec.json.Decoder(record_type)
    for line_number, line in read_lines(path):
        try:
            yield line_number, decoder.decode(line)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise InputError(f"{path.name}, line {line_number}: not {description} ({error}).") from None


def _read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    return read_json_lines(path, dict, "one JSON object, as in a NeMo or lhotse manifest")


def is_flat_manifest(path: Path) -> bool:
    """Test whether the first object names an audio file itself, which none of lhotse's does."""
    with closing(_read_objects(path)) as records:  # type: ignore[type-var]
        _, first_record = next(records, (0, {}))
    return "path" in find_columns(list(first_record), LABEL_COLUMN_ALIASES, path.name)


def read_flat_manifest(path: Path) -> Table:
    """Convert to a table with a header. Nested values are dropped."""
    line_numbers, records = zip(*_read_objects(path), strict=True)
    header: dict[str, None] = {}
    for line_number, record in zip(line_numbers, records, strict=True):
        for key, value in record.items():
            if not isinstance(value, list | dict):
                header[key] = None
            elif value and key in (*SEGMENT_LIST_KEYS, "audio_filepath"):
                raise InputError(f"{path.name}, line {line_number}: {key!r} is a list, so give each part its own line.")
    limits.check_limit(len(header), limits.MAX_LABEL_COLUMNS, path.name, "keys")
    if "audio_filepath" in header and "duration" in header:
        header["offset"] = None  # NeMo reads only `duration` seconds, with or without an offset
    cells = ["" if (value := record.get(key)) is None else str(value) for record in records for key in header]
    return Table(path.name, [pa.array([*header, *cells], pa.string())], len(header), np.array([0, *line_numbers]))

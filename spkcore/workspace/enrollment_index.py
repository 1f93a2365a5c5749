"""A cache of every enrolled speaker's name and embeddings in one file, so that identification opens only that.

Each speaker is stored with the modification time of their directory, which any change to its files updates.
"""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import field

from spkcore.storage.archive import load_record, save_record
from spkcore.storage.record import Record
from spkcore.utils.arrays import split_rows
from spkcore.utils.errors import InputError

TIMESTAMP_RESOLUTION_NS = 2 * 10**9  # that of the coarsest file system
UNSETTLED = -1  # replaces a modification time so recent that a further change might not update it


class IndexedSpeaker(NamedTuple):
    name: str
    modified_ns: int
    embeddings: np.ndarray  # (recordings, D)


class EnrollmentIndex(Record):
    """Speaker k has `recording_counts[k]` consecutive rows of `embeddings`."""

    KIND: ClassVar[str] = "EnrollmentIndex"

    ids: list[str] = field(name="ids")
    names: list[str] = field(name="names")
    modified_ns: list[int] = field(name="modified_ns")
    recording_counts: list[int] = field(name="recording_counts")
    embeddings: np.ndarray = field(name="embeddings")


def scan_modification_times(repository_directory: Path) -> dict[str, int]:
    """Return the modification time of each entry's directory, or `UNSETTLED`, by entry id."""
    latest_settled_ns = time.time_ns() - TIMESTAMP_RESOLUTION_NS
    times = {}
    for child in os.scandir(repository_directory) if repository_directory.is_dir() else ():
        if not child.name.startswith(".") and child.is_dir():
            with suppress(FileNotFoundError):  # a concurrent deletion
                modified_ns = child.stat().st_mtime_ns
                times[child.name] = modified_ns if modified_ns < latest_settled_ns else UNSETTLED
    return times


def load_index(path: Path) -> dict[str, IndexedSpeaker]:
    """Return the speakers by entry id. A missing or damaged file gives none."""
    try:
        index = load_record(path, EnrollmentIndex)
    except InputError:
        return {}
    embeddings = split_rows(index.embeddings, index.recording_counts)
    return dict(zip(index.ids, map(IndexedSpeaker, index.names, index.modified_ns, embeddings), strict=True))


def save_index(path: Path, speakers: Mapping[str, IndexedSpeaker]) -> None:
    """Write `speakers`, which must not be empty."""
    names, times, embeddings = zip(*speakers.values(), strict=True)
    counts = [len(rows) for rows in embeddings]
    save_record(path, EnrollmentIndex(list(speakers), list(names), list(times), counts, np.concatenate(embeddings)))

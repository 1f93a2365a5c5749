"""The notices about the recordings of a batch: those left out, damaged, repeated or with several voices."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from spkcore.audio.decode import CLIPPED
from spkcore.audio.readers import TRUNCATED
from spkcore.audio.voices import MAIN_VOICE
from spkcore.types.labels import find_duplicate_recordings
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

# Notice codes.
RECORDING_SKIPPED = "recording_skipped"
SKIPPED_COUNT = "skipped_count"
DUPLICATE_RECORDINGS = "duplicate_recordings"

MAX_SKIPPED_NOTICES = 20
MAX_LISTED_IDS = 200
NOTICE_PREFIXES = {
    MAIN_VOICE: "Several voices, of which the main one was used, are in",
    TRUNCATED: "The audio is cut short or damaged, and the part that can be read was used, in",
    CLIPPED: "The audio is clipped in",
}


class SkippedRecording(NamedTuple):
    """A recording that cannot be used. `cause` is a sentence for the user."""

    id: str
    path: str
    cause: str


class NoUsableRecordingError(InputError):
    """Every recording of a corpus is among `skipped_recordings`."""

    skipped_recordings: tuple[SkippedRecording, ...]


def format_recordings(ids: Sequence[str], recording_count: int) -> str:
    """Count and name some of a batch's recordings, as in "2 of the 9 recordings: 'a', 'b'"."""
    return f"{len(ids):,} of the {recording_count:,} recordings: {format_truncated_list(ids, MAX_LISTED_IDS)}"


def report_skipped(recordings: Sequence[SkippedRecording], recording_count: int) -> tuple[Notice, ...]:
    """Give the causes of the first few recordings, and then count and name them all."""
    if not recordings:
        return ()
    texts = [f"Left out {recording.id}: {recording.cause}" for recording in recordings[:MAX_SKIPPED_NOTICES]]
    summary = format_recordings([recording.id for recording in recordings], recording_count)
    return *(Notice(RECORDING_SKIPPED, text) for text in texts), Notice(SKIPPED_COUNT, f"Left out {summary}.")


def report_warnings(originals: pd.DataFrame, recording_count: int) -> tuple[Notice, ...]:
    """Return a notice for each code in the column `notice_codes`."""
    notices = []
    for code, prefix in NOTICE_PREFIXES.items():
        if ids := originals["id"][originals["notice_codes"].str.contains(code)].tolist():
            notices.append(Notice(code, f"{prefix} {format_recordings(ids, recording_count)}."))
    return tuple(notices)


def report_duplicates(originals: pd.DataFrame) -> tuple[Notice, ...]:
    duplicates = find_duplicate_recordings(originals, originals["fingerprint"])
    if duplicates.empty:
        return ()
    example = f"{duplicates['id'].iloc[0]!r} is the same as {duplicates['same_as'].iloc[0]!r}"
    return (Notice(DUPLICATE_RECORDINGS, f"{len(duplicates):,} of the recordings are duplicates: {example}."),)

"""lhotse's JSON Lines manifests: cuts, or recordings with their supervisions."""

import re
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from spkcore.io.decoder_commands import AudioSource, parse_decoder_command
from spkcore.io.files import list_recipe_directories, resolve_path
from spkcore.io.json_manifest import read_json_lines
from spkcore.io.labels import classify_split
from spkcore.io.manifest import build_corpus, infer_sessions
from spkcore.types.corpus import Corpus
from spkcore.utils import limits
from spkcore.utils.errors import InputError

MANIFEST_NAME_PATTERN = re.compile(
    r"(?P<prefix>.*)(?P<kind>cuts|recordings|supervisions)(?P<suffix>.*\.jsonl(?:\.gz)?)"
)
DURATION_TOLERANCE_SECONDS = 0.01


# The field names of these structs are lhotse's. Its other fields are ignored.
class _Source(Struct):
    type: str
    source: str
    channels: list[int]


class _Transform(Struct):
    name: str
    kwargs: dict[str, Any] = {}


class _Recording(Struct):
    id: str
    sources: list[_Source]
    transforms: list[_Transform] | None = None


class _Supervision(Struct):
    id: str
    recording_id: str
    start: float
    duration: float
    channel: int | list[int] = 0
    speaker: str | int | None = None
    gender: str | None = None
    language: str | None = None
    custom: dict[str, Any] | None = None


class _Cut(Struct):
    id: str
    start: float
    duration: float
    recording: _Recording
    channel: int | list[int] = 0
    supervisions: list[_Supervision] = []


def _list_channels(channel: int | list[int]) -> list[int]:
    return [channel] if isinstance(channel, int) else channel


def _clip_supervision(supervision: _Supervision, cut: _Cut) -> _Supervision:
    """Return the part of a supervision within its cut's times and channels, timed from the start of the recording."""
    start = max(supervision.start, 0)
    end = min(supervision.start + supervision.duration, cut.duration)
    cut_channels = _list_channels(cut.channel)
    channels = [channel for channel in _list_channels(supervision.channel) if channel in cut_channels]
    return replace(supervision, start=cut.start + start, duration=end - start, channel=channels or cut_channels)


def _read_cut_supervisions(path: Path) -> Iterator[tuple[_Supervision, _Recording]]:
    """Yield each supervision once. One that no cut holds whole, as with fixed windows, is yielded in parts.

    `trim_to_supervisions` gives each supervision a cut, and lists in it those that overlap. They are not its speech.
    """
    entries: list[tuple[tuple[str, str] | None, _Supervision, _Recording]] = []
    whole_keys = set()
    for _, cut in read_json_lines(path, _Cut, "a lhotse cut"):
        own_supervisions = [supervision for supervision in cut.supervisions if supervision.id == cut.id]
        unlabeled_supervision = _Supervision(cut.id, cut.recording.id, 0, cut.duration, cut.channel)
        supervisions = own_supervisions or cut.supervisions or [unlabeled_supervision]
        parts = [_clip_supervision(supervision, cut) for supervision in supervisions]
        are_whole = [
            part.duration >= supervision.duration - DURATION_TOLERANCE_SECONDS
            for part, supervision in zip(parts, supervisions, strict=True)
        ]
        is_trimmed = any(
            part.duration >= cut.duration - DURATION_TOLERANCE_SECONDS for part in compress(parts, are_whole)
        )
        for part, is_whole in zip(parts, are_whole, strict=True):
            key = (part.id, cut.recording.id)
            if is_whole and key not in whole_keys:
                whole_keys.add(key)
                entries.append((None, part, cut.recording))
            elif not is_whole and not is_trimmed and part.duration > 0:
                entries.append((key, replace(part, id=f"{cut.id}-{part.id}"), cut.recording))
    return ((part, recording) for part_key, part, recording in entries if part_key not in whole_keys)


def _read_supervisions(path: Path) -> Iterator[tuple[_Supervision, _Recording]]:
    """Yield each supervision, timed from the start of its recording, with that recording."""
    match = MANIFEST_NAME_PATTERN.fullmatch(path.name)
    if not match or match["kind"] == "cuts":
        yield from _read_cut_supervisions(path)
        return
    recordings_path = path.with_name(f"{match['prefix']}recordings{match['suffix']}")
    supervisions_path = path.with_name(f"{match['prefix']}supervisions{match['suffix']}")
    recordings = {
        recording.id: recording for _, recording in read_json_lines(recordings_path, _Recording, "a lhotse recording")
    }
    for _, supervision in read_json_lines(supervisions_path, _Supervision, "a lhotse supervision"):
        if supervision.recording_id not in recordings:
            raise InputError(f"{recordings_path.name} lacks the recording {supervision.recording_id!r}.")
        yield supervision, recordings[supervision.recording_id]


def _find_audio_source(recording: _Recording, channels: list[int], source_name: str) -> AudioSource:
    """Find the file and the side that hold one channel of a recording, or the file that holds exactly `channels`."""
    sources = [source for source in recording.sources if not set(channels).isdisjoint(source.channels)]
    if not sources or sources[0].type not in ("file", "command"):
        raise InputError(f"In {source_name}, {recording.id!r} has no local file for the channels {channels}.")
    source = sources[0]
    if len(channels) > 1 and set(channels) != set(source.channels):
        raise InputError(
            f"In {source_name}, {recording.id!r} is used with the channels {channels}, which are not those of one "
            "file: select one channel, as `to_mono` does."
        )
    is_command = source.type == "command"
    audio_source = parse_decoder_command(source.source, source_name) if is_command else AudioSource(source.source)
    if len(channels) == 1 and len(source.channels) > 1:
        audio_source = audio_source._replace(side=source.channels.index(channels[0]))
    for transform in recording.transforms or []:
        sample_rate = transform.kwargs.get("target_sampling_rate")
        if transform.name != "Resample" or not isinstance(sample_rate, int):
            raise InputError(
                f"In {source_name}, {recording.id!r} needs the transform {transform.name!r}: save its audio first."
            )
        audio_source = audio_source.add_resampling(sample_rate)
    return audio_source


def _get_further_labels(supervision: _Supervision) -> dict[str, str]:
    values = (supervision.custom or {}) | {"language": supervision.language}
    return {name: str(value) for name, value in values.items() if isinstance(value, str | int | float)}


def find_lhotse_manifests(directory: Path) -> list[Path]:
    """List the supervision manifests of a directory or, if it has none, its cut manifests."""
    paths_by_kind: dict[str, list[Path]] = {}
    for path in sorted(directory.glob("[!.]*.jsonl*")):
        if match := MANIFEST_NAME_PATTERN.fullmatch(path.name):
            paths_by_kind.setdefault(match["kind"], []).append(path)
    return paths_by_kind.get("supervisions") or paths_by_kind.get("cuts", [])


def read_lhotse(paths: list[Path], allowed_root: Path | None) -> Corpus:
    """Read one row for each supervision. Among several manifests, a name such as `cuts_test.jsonl` gives the split."""
    rows = []
    for path in paths:
        name_tokens = re.split(r"[-_.]", path.name) if len(paths) > 1 else []
        split = next(filter(classify_split, name_tokens), "train")
        base_directories = list_recipe_directories(path)
        for supervision, recording in _read_supervisions(path):
            audio_source = _find_audio_source(recording, _list_channels(supervision.channel), path.name)
            row = {
                "id": supervision.id,
                "speaker": "" if supervision.speaker is None else str(supervision.speaker),
                "sex": supervision.gender or "",
                "split": split,
                "session": recording.id,
                **audio_source._replace(path=resolve_path(audio_source.path, base_directories, allowed_root))._asdict(),
                "start": supervision.start,
                "end": supervision.start + supervision.duration,
                "seconds": supervision.duration,
            }
            rows.append(row | _get_further_labels(supervision) | row)
    if not rows:
        raise InputError(f"{paths[0].name} lists no recordings.")
    limits.check_limit(len(set().union(*rows)), limits.MAX_LABEL_COLUMNS, paths[0].name, "labels")
    columns = pd.DataFrame(rows)
    name = paths[0].name if len(paths) == 1 else paths[0].parent.name
    return build_corpus(name, columns.assign(session=infer_sessions(columns["session"])))

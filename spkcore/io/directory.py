"""Corpora labeled by their directory tree: SPEAKER/file or SPEAKER/SESSION/file."""

import os
import re
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

import pandas as pd

from spkcore.io.ids import AUDIO_SUFFIX_PATTERN, locate_ids
from spkcore.io.manifest import build_corpus
from spkcore.io.speaker_level import (
    GROUPING_PATTERN,
    DirectoryTree,
    assign_mixed_splits,
    check_speaker_level,
    skip_upper_levels,
)
from spkcore.io.text import open_text
from spkcore.types.corpus import Corpus
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

LABELS_FROM_DIRECTORIES = "labels_from_directories"

SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")  # how Python represents undecodable bytes in a file name


def is_visible(name: str) -> bool:
    """Test whether a file name is neither hidden nor macOS archive metadata."""
    return not name.startswith((".", "__MACOSX"))


def _raise_walk_error(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.")


def list_audio_files(root: Path) -> list[str]:
    """List the recordings under `root` as sorted relative paths. Symbolic links are followed, except in cycles."""
    relative_paths: list[str] = []
    visited_directories = set()
    for directory, subdirectories, file_names in os.walk(root, onerror=_raise_walk_error, followlinks=True):
        real_directory = os.path.realpath(directory)
        if real_directory in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_directory)
        subdirectories[:] = sorted(filter(is_visible, subdirectories))
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        relative_paths += [
            prefix + name for name in file_names if is_visible(name) and re.search(AUDIO_SUFFIX_PATTERN, name)
        ]
        limits.check_limit(len(relative_paths), limits.MAX_RECORDINGS, root.name, "recordings or more")
    if undecodable := [path for path in relative_paths if SURROGATE_PATTERN.search(path)]:
        raise InputError(f"In {root.name}, the name of {format_truncated_list(undecodable)} is not UTF-8: rename it.")
    return sorted(relative_paths)


def _read_librispeech_sexes(root: Path) -> dict[str, str] | None:
    """Read the sex of each speaker from LibriSpeech's SPEAKERS.TXT, if there is one in or next to `root`."""
    for directory in (root, root / "LibriSpeech", root.parent):
        path = directory / "SPEAKERS.TXT"
        if path.is_file():
            with open_text(path) as file:
                return dict(re.findall(r"(?m)^(\d+) *\| *([MF]) *\|", file.read()))
    return None


def read_directory_tree(
    root: Path, relative_paths: list[str], name: str, speaker_level: int | None = None, has_speakers: bool = True
) -> Corpus:
    """Label recordings by their directories. The directories below a speaker's are sessions.

    `speaker_level` counts from 1. Without it, an ambiguous tree raises SpeakerChoiceError. Without `has_speakers`,
    only splits and sexes are read.
    """
    tree = DirectoryTree(relative_paths)
    if speaker_level and speaker_level > tree.depth:
        raise InputError(f"The speaker level must be at most {tree.depth} for {name}, got {speaker_level}.")
    index, columns = skip_upper_levels(tree, speaker_level - 1 if speaker_level else tree.depth)
    if not has_speakers or (speaker_level and speaker_level - 1 > index):
        columns = assign_mixed_splits(tree, index) | columns
    if speaker_level:
        index = speaker_level - 1
    elif has_speakers:
        check_speaker_level(tree, index, name)
    short_ids = [path.split("/", index)[-1] for path in relative_paths] if index < tree.depth else relative_paths
    columns["id"] = short_ids if len(set(short_ids)) == len(short_ids) else relative_paths
    columns["path"] = [str(root / path) for path in relative_paths]
    if not has_speakers:
        return build_corpus(name, columns)

    columns["speaker"] = tree.get_row_names(index)
    columns["session"] = [
        "/".join(filterfalse(GROUPING_PATTERN.fullmatch, parts[index + 1 :])) for parts in tree.directories
    ]
    if "sex" not in columns and (sexes := _read_librispeech_sexes(root)) is not None:
        columns["sex"] = [sexes.get(speaker, "") for speaker in columns["speaker"]]
    notes = []
    if index == tree.depth:
        message = (
            f"No directory of {name} names a speaker. If file names do, give a path pattern such as {{speaker}}-*."
        )
        notes.append(Notice(LABELS_FROM_DIRECTORIES, message))
    elif index > 0 or tree.depth > 2:
        row = [len(parts) for parts in tree.directories].index(tree.depth)
        message = (
            f"The labels were taken from directory names: {relative_paths[row]!r} is read as speaker "
            f"{columns['speaker'][row]!r}."
        )
        notes.append(Notice(LABELS_FROM_DIRECTORIES, message))
    return build_corpus(name, columns, notes)


def read_listed_recordings(root: Path, ids: Iterable[str]) -> Corpus:
    """Find the recordings of a trial list, named as paths under `root` or in Kaldi's spelling. One row for each id."""
    columns = pd.DataFrame({"id": list(dict.fromkeys(ids))})
    columns["path"] = [str(root / recording_id) for recording_id in columns["id"]]
    is_missing = ~columns["path"].map(os.path.isfile)
    if is_missing.any():
        relative_paths = list_audio_files(root)
        indices = locate_ids(columns["id"][is_missing], relative_paths, str(root))
        columns.loc[is_missing, "path"] = [str(root / relative_paths[index]) for index in indices]
    # The notes are dropped: they would only report that the recordings have no speaker.
    return Corpus(root.name, build_corpus(root.name, columns).labels)

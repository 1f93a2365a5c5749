"""The entry point for reading a corpus or a vector set in any layout."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from spkcore.io.directory import is_visible, list_audio_files, read_directory_tree
from spkcore.io.embeddings import VECTOR_SUFFIXES, is_text_table, read_vectors
from spkcore.io.files import list_recipe_directories, strip_quotes
from spkcore.io.json_manifest import JSON_SUFFIXES, is_flat_manifest, read_flat_manifest
from spkcore.io.kaldi_data import read_kaldi_directory
from spkcore.io.labels import LABEL_COLUMN_ALIASES
from spkcore.io.lhotse import find_lhotse_manifests, read_lhotse
from spkcore.io.manifest import read_manifest
from spkcore.io.path_pattern import apply_path_pattern, build_level_pattern, match_path_pattern
from spkcore.io.staging import WORKBOOK_SUFFIX, get_format_suffix, is_pipe, spool_pipe
from spkcore.io.tables import TABLE_SUFFIXES, read_table
from spkcore.io.vector_table import is_manifest
from spkcore.io.zip_archive import extract_zip
from spkcore.storage.file_kinds import is_generated_table
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.paths import get_cache_directory
from spkcore.utils.text import format_truncated_list

# validated.tsv is Common Voice's.
MANIFEST_NAMES = ("manifest.tsv", "manifest.csv", "manifest.xlsx", "wav.scp", "validated.tsv")
MAX_SEARCH_DEPTH = 4


class _ReadOptions(NamedTuple):
    name: str
    label_path: str | Path | None
    allowed_root: Path | None
    speaker_level: int | None
    has_speaker_pattern: bool


def read_corpus(
    path: str | Path,
    *,
    labels: str | Path | None = None,
    unpack_to: Path | None = None,
    confine: Path | None = None,
    speaker_level: int | None = None,
    path_pattern: str | None = None,
) -> Corpus | VectorSet:
    """Read a corpus of recordings or of vectors. No audio is decoded yet.

    Parameters
    ----------
    path : str or Path
        A directory tree of recordings, a Kaldi data directory, a manifest (a table, or NeMo's or lhotse's JSON
        Lines), a file of vectors, or a zip archive of any of these.
    labels : str or Path, optional
        For vectors: an utt2spk file, a table with a header, or a list of ids or speakers.
    unpack_to : Path, optional
        The directory under which an archive is extracted. The default is in the workspace's cache.
    confine : Path, optional
        The directory outside which a manifest may not name files. Pass it for uploads. An archive is always
        confined to its own content.
    speaker_level : int, optional
        The depth of the speakers' directories, counted from 1. By default it is inferred.
    path_pattern : str, optional
        Takes labels from the end of each path or id, as ``"{speaker}-{session}/wav/*"`` does. ``*`` matches within
        a name and ``**`` across directories. A regular expression with named groups is accepted too.

    Returns
    -------
    Corpus or VectorSet
        Its `labels` has one row for each recording, and its `notes` say what the reader assumed.

    Raises
    ------
    InputError
        If the input cannot be read, is ambiguous or exceeds a limit. For a tree whose speakers are ambiguous it is a
        `SpeakerChoiceError`, whose `candidates` give values of `speaker_level` and `path_pattern`.
    """
    if speaker_level is not None and not (isinstance(speaker_level, int) and speaker_level >= 1):
        raise InputError(f"speaker_level must be an integer of at least 1, got {speaker_level!r}.")
    path = Path(strip_quotes(os.fspath(path))).expanduser()
    if not is_pipe(path):
        path = path.absolute()
    has_speaker_pattern = bool(path_pattern and "speaker" in match_path_pattern(path_pattern, []))
    options = _ReadOptions(path.name, labels, confine, speaker_level, has_speaker_pattern)
    if path.suffix.lower() == ".zip" and not path.is_dir():
        path = extract_zip(path, unpack_to or get_cache_directory() / "archives")
        options = options._replace(allowed_root=path)
    try:
        corpus = _read_directory(path, options) if path.is_dir() else _read_file(path, options)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if path_pattern:
        corpus = apply_path_pattern(corpus, path_pattern, path if path.is_dir() else path.parent, options.name)
    if isinstance(corpus, VectorSet):
        return corpus
    if labels:
        raise InputError(f"{options.name} holds recordings, which carry their own labels: a label file is for vectors.")
    return replace(corpus, name=options.name)


def read_recordings(path: str | Path, *, speaker_level: int | None = None, path_pattern: str | None = None) -> Corpus:
    """Like `read_corpus`, but reject vectors."""
    corpus = read_corpus(path, speaker_level=speaker_level, path_pattern=path_pattern)
    if isinstance(corpus, VectorSet):
        raise InputError(f"{Path(path).name} holds vectors, where recordings are needed.")
    return corpus


def _filter_by_suffix(paths: list[Path], *suffixes: str) -> list[Path]:
    return [path for path in paths if get_format_suffix(path) in suffixes]


def _add_note(corpus: Corpus, code: str, message: str) -> Corpus:
    return replace(corpus, notes=(*corpus.notes, Notice(code, message)))


def _report_unlisted_recordings(corpus: Corpus | VectorSet, directory: Path) -> Corpus | VectorSet:
    """Add a note that names the recordings under `directory` that its manifest omits."""
    if isinstance(corpus, VectorSet):
        return corpus
    listed_paths = set(map(os.path.normpath, corpus.labels["path"]))
    unlisted_paths = []
    with suppress(InputError):  # a subdirectory that the manifest does not need may be unreadable
        unlisted_paths = [
            path for path in list_audio_files(directory) if os.path.normpath(directory / path) not in listed_paths
        ]
    if not unlisted_paths:
        return corpus
    message = (
        f"The manifest omits {len(unlisted_paths):,} of the recordings that came with it, and they are not used: "
        f"{format_truncated_list(unlisted_paths, 3)}."
    )
    return _add_note(corpus, "unlisted_recordings", message)


def _read_directory(directory: Path, options: _ReadOptions) -> Corpus | VectorSet:
    """Read the first of these that the directory has: a manifest, recordings, or one file of vectors."""
    current_directory = directory
    for _ in range(MAX_SEARCH_DEPTH):  # an archive often has a single top directory
        entries_by_name = {
            path.name.lower(): path for path in sorted(current_directory.iterdir()) if is_visible(path.name)
        }
        for manifest_name in filter(entries_by_name.__contains__, MANIFEST_NAMES):
            return _report_unlisted_recordings(_read_file(entries_by_name[manifest_name], options), directory)
        if lhotse_paths := find_lhotse_manifests(current_directory):
            corpus = _apply_speaker_level(read_lhotse(lhotse_paths, options.allowed_root), current_directory, options)
            return _report_unlisted_recordings(corpus, directory)
        entries = list(entries_by_name.values())
        if len(entries) != 1 or not entries[0].is_dir():
            break
        current_directory = entries[0]

    if audio_files := list_audio_files(directory):
        has_speakers = not options.has_speaker_pattern
        corpus = read_directory_tree(directory, audio_files, options.name, options.speaker_level, has_speakers)
        tables = _filter_by_suffix(entries, *TABLE_SUFFIXES, *JSON_SUFFIXES)
        if table_names := [path.name for path in tables if not is_generated_table(path)]:
            message = (
                f"{format_truncated_list(table_names)} was not read: give a manifest's own path, or call it "
                "manifest.csv or manifest.tsv."
            )
            return _add_note(corpus, "table_ignored", message)
        return corpus

    for suffix in (*VECTOR_SUFFIXES, WORKBOOK_SUFFIX, *JSON_SUFFIXES):
        vector_paths = _filter_by_suffix(entries, suffix)
        if len(vector_paths) == 1:
            return _read_file(vector_paths[0], options)
        if vector_paths:
            file_names = format_truncated_list([path.name for path in vector_paths])
            raise InputError(f"{options.name} holds several files of vectors ({file_names}): pick one.")
    raise InputError(f"{options.name} holds no recordings, manifest or vectors.")


def _apply_speaker_level(corpus: Corpus | VectorSet, root: Path, options: _ReadOptions) -> Corpus | VectorSet:
    """Take the speakers of a manifest or of vectors from the directories in their paths, if a level was chosen."""
    if options.speaker_level is None:
        return corpus
    return apply_path_pattern(corpus, build_level_pattern(options.speaker_level), root, options.name)


def _read_file(path: Path, options: _ReadOptions) -> Corpus | VectorSet:
    with spool_pipe(path) as regular_path:
        base_directory = path.parent if regular_path == path else Path.cwd()
        corpus = _parse_file(regular_path, base_directory, options)
    return _apply_speaker_level(corpus, base_directory, options)


def _parse_file(path: Path, base_directory: Path, options: _ReadOptions) -> Corpus | VectorSet:
    allowed_root = options.allowed_root
    if path.name == "wav.scp":
        return read_kaldi_directory(path.parent, allowed_root)
    if get_format_suffix(path) in JSON_SUFFIXES:
        if is_flat_manifest(path):
            return read_manifest(read_flat_manifest(path), list_recipe_directories(path), allowed_root)
        return read_lhotse([path], allowed_root)
    table = read_table(path, aliases=LABEL_COLUMN_ALIASES) if is_text_table(path) else None
    if table and is_manifest(table):
        return read_manifest(table, [base_directory], allowed_root)
    return read_vectors(path, options.label_path, allowed_root, table)

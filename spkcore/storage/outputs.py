"""The rule for every file that is written for a user: it replaces neither an input nor a file of another kind."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from spkcore.storage.atomic import (
    is_stream,
    resolve_links,
    translate_write_errors,
    write_atomically,
    write_group_atomically,
)
from spkcore.storage.file_kinds import FileKind
from spkcore.utils.errors import InputError

CHECKSUM_FILE = ".spkcore.sha256"

# Device and inode numbers, which identify a file under any name or link.
_input_file_ids: ContextVar[set[tuple[int, int]] | None] = ContextVar("input_file_ids", default=None)


@contextmanager
def protect_inputs() -> Iterator[None]:
    """Inside this block, refuse an output that has been passed to `register_input`."""
    token = _input_file_ids.set(set())
    try:
        yield
    finally:
        _input_file_ids.reset(token)


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def register_input(path: Path) -> None:
    """Record that the current `protect_inputs` block reads `path`, if there is such a block and such a file."""
    file_ids = _input_file_ids.get()
    if file_ids is not None:
        with suppress(OSError, ValueError):
            file_ids.add(_get_file_id(path))


def check_output(path: Path | None, kind: FileKind) -> None:
    """Raise InputError unless a file of `kind` may be written to `path`. None stands for a disabled output.

    The writers in this module call it. A command also calls it before its work, to fail early.
    """
    if path is None:
        return
    with translate_write_errors(path):
        if _check_destination(path) and not kind.matches_file(path):
            raise InputError(
                f"Cannot write {path}: it exists and is not {kind.description}. Choose another name, or delete it."
            )


def _check_destination(path: Path) -> bool:
    """Raise InputError if `path` is an input or is not writable. Return whether it has content that would be lost."""
    if is_stream(path):
        return False
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory.")
    existing_parent = next(parent for parent in resolve_links(path).parents if parent.exists())
    if not (existing_parent.is_dir() and os.access(existing_parent, os.W_OK)):
        raise InputError(f"Cannot write {path}: {existing_parent} is not a writable directory.")
    try:
        file_id = _get_file_id(path)
    except FileNotFoundError:
        return False
    if file_id in (_input_file_ids.get() or ()):
        raise InputError(f"Cannot write {path}: it is an input of this command. Choose another name.")
    if not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is not a writable file.")
    return path.stat().st_size > 0


@contextmanager
def write_output(path: str | Path, kind: FileKind) -> Iterator[Path]:
    """Apply `check_output`, and yield the temporary path of an atomic write."""
    check_output(Path(path), kind)
    with write_atomically(path) as temporary_path:
        yield temporary_path


def write_bytes_output(path: str | Path, content: bytes, kind: FileKind) -> None:
    """Apply `check_output`, and write `content` atomically."""
    with write_output(path, kind) as temporary_path:
        temporary_path.write_bytes(content)


def list_sidecar_paths(path: Path, suffix: str = ".tsv") -> list[Path]:
    """List the paths that a file accompanying `path` may have: beside `path` and, for a link, beside its target."""
    main_paths = [path, resolve_links(path)] if path.is_symlink() and not is_stream(path) else [path]
    return [Path(f"{main_path}{suffix}") for main_path in main_paths]


def write_checksummed_files(directory: Path, contents: Mapping[str, bytes]) -> None:
    """Write all or none of the files in `contents`, for formats whose content does not show which program wrote them.

    An existing file is replaced only if it is unchanged by this call, or is listed in the directory's `CHECKSUM_FILE`.
    """
    checksum_path = directory / CHECKSUM_FILE
    checksum_lines = "".join(_format_checksum(name, content) for name, content in contents.items())
    with translate_write_errors(directory):
        known_lines = checksum_lines + (checksum_path.read_text(errors="replace") if checksum_path.is_file() else "")
        for name in contents:
            path = directory / name
            if _check_destination(path) and _format_checksum(name, path.read_bytes()) not in known_lines:
                raise InputError(
                    f"Cannot write {path}: it exists and spkcore did not write it. "
                    "Choose another directory, or delete it."
                )
    all_contents = {**contents, CHECKSUM_FILE: checksum_lines.encode()}
    with write_group_atomically([directory / name for name in all_contents]) as temporary_paths:
        for temporary_path, content in zip(temporary_paths, all_contents.values(), strict=True):
            temporary_path.write_bytes(content)


def _format_checksum(file_name: str, content: bytes) -> str:
    """Format one line as `sha256sum` does."""
    return f"{hashlib.sha256(content).hexdigest()}  {file_name}\n"

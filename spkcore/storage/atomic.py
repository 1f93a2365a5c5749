"""Atomic file writes, which follow symbolic links, keep permissions, and write into pipes and devices."""

import os
import shutil
import stat
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from spkcore.utils.errors import InputError

RENAME_TIMEOUT_SECONDS = 2
RENAME_POLL_SECONDS = 0.02
STDOUT_DESCRIPTOR = 1
WRITEBACK_BYTES = 1 << 24


def rename_path(source: Path, target: Path) -> Path:
    """Rename a file or a directory, replacing a file at `target`, and return `target`.

    Windows refuses while another process has either open, so a refusal is retried for `RENAME_TIMEOUT_SECONDS`.
    """
    deadline = time.monotonic() + RENAME_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return source.replace(target)
        time.sleep(RENAME_POLL_SECONDS)
    return source.replace(target)


def resolve_links(path: Path) -> Path:
    """Return the absolute path with no symbolic links. Unlike `Path.resolve`, a loop of links raises nothing."""
    return Path(os.path.realpath(path))


def is_standard_output(path: Path) -> bool:
    """Return whether `path` is the file, pipe or terminal that standard output is connected to."""
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(STDOUT_DESCRIPTOR))
    return False


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a character device or standard output, which a rename must not replace."""
    return path.is_fifo() or path.is_char_device() or is_standard_output(path)


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError into an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


@contextmanager
def write_atomically(path: str | Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path, whose content becomes that of `path` if the block exits without an exception.

    Without `durable`, nothing waits for the disk, so a power failure can leave the file damaged.
    """
    with write_group_atomically([Path(path)], durable=durable) as [temporary_path]:
        yield temporary_path


@contextmanager
def write_group_atomically(paths: Sequence[Path], *, durable: bool = True) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, and publish all or none of them.

    A file may depend on those after it in `paths`. Even if the process is killed, it never exists beside another
    version of them.
    """
    with translate_write_errors(paths[0]), ExitStack() as cleanup:
        temporary_paths = {path: cleanup.enter_context(_create_temporary_file(path)) for path in paths}
        yield list(temporary_paths.values())
        replacements = {resolve_links(path): temporary_paths[path] for path in paths if not is_stream(path)}
        for path, temporary_path in replacements.items():
            if durable:
                with temporary_path.open("r+b") as file:
                    os.fsync(file.fileno())
            _copy_permissions(path, temporary_path)
        for path in filter(is_stream, paths):
            _copy_to_stream(temporary_paths[path], path)
        _replace_files(replacements)


def write_blocks(path: Path, blocks: Iterable[Any]) -> None:
    """Write bytes-like blocks to the temporary `path` of an atomic write.

    The disk is asked to take each `WRITEBACK_BYTES` while the next are computed. So the final `fsync` has little left
    to wait for, and a long file does not fill the page cache.
    """
    with path.open("wb") as file:
        advised_bytes = 0
        for block in blocks:
            file.write(block)
            if file.tell() - advised_bytes >= WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                advised_bytes = file.tell()


def _generate_hidden_path(directory: Path, suffix: str) -> Path:
    return directory / f".{uuid.uuid4().hex}.tmp{suffix}"


@contextmanager
def _create_temporary_file(path: Path) -> Iterator[Path]:
    """Yield an empty file on the file system of `path`. It is private if it may replace a private file."""
    directory = Path(tempfile.gettempdir()) if is_stream(path) else resolve_links(path).parent
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = _generate_hidden_path(directory, path.suffix)
    try:
        temporary_path.touch(0o600 if path.exists() else 0o666)
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the owner, the group and the mode of `source`, as far as the user and the file system may."""
    with suppress(OSError):
        status = source.stat()
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(target, -1, status.st_gid)
                os.chown(target, status.st_uid, -1)
        target.chmod(stat.S_IMODE(status.st_mode))


def _copy_to_stream(source: Path, stream_path: Path) -> None:
    # Reopening standard output by its name would truncate a file that the shell appends to.
    destination = os.dup(STDOUT_DESCRIPTOR) if is_standard_output(stream_path) else stream_path
    with open(destination, "wb") as stream, source.open("rb") as file:  # noqa: PTH123
        shutil.copyfileobj(file, stream)


def _replace_files(replacements: dict[Path, Path]) -> None:
    """Move each value to its key. Old files leave first to last, and new ones arrive last to first."""
    renames = [(temporary_path, path) for path, temporary_path in reversed(replacements.items())]
    if len(renames) == 1:
        rename_path(*renames[0])
        return
    backups = {path: _generate_hidden_path(path.parent, path.suffix) for path in replacements if path.exists()}
    with ExitStack() as rollback:
        for source, target in [*backups.items(), *renames]:
            rollback.callback(_undo_rename, source, target)  # first, because an interrupt can follow the rename
            rename_path(source, target)
        rollback.pop_all()
    for backup_path in backups.values():
        backup_path.unlink()


def _undo_rename(source: Path, target: Path) -> None:
    if not source.exists():
        rename_path(target, source)


@contextmanager
def detect_replacement(path: Path) -> Iterator[None]:
    """Raise InputError if `path`, the first file of a group, is replaced while the block reads the group."""

    def get_version() -> tuple[int, int] | None:
        with suppress(OSError):
            status = path.stat()
            return (status.st_ino, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
        return None

    initial_version = get_version()
    yield
    if get_version() != initial_version:
        raise InputError(f"{path} was replaced while it was being read: try again.")

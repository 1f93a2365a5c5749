"""A disk cache of features, statistics and finished training stages. A missing or damaged entry is recomputed."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct

from spkcore.storage.archive import NPY_PARSER_LOCK, compute_digest, load_record, save_record
from spkcore.storage.atomic import write_atomically
from spkcore.utils.errors import InputError
from spkcore.utils.paths import get_cache_directory

RecordT = TypeVar("RecordT", bound=Struct)
CACHE_VERSION = 4  # increment it when a code change alters the value that a key stands for
DEFAULT_CACHE_GB = 20
# What reading a missing or damaged .npy file can raise.
NPY_READ_ERRORS = (OSError, ValueError, IndexError, EOFError, SyntaxError, TypeError, TokenError)
FEATURES_DIRECTORY = "features"

_scope: ContextVar[str] = ContextVar("cache_scope", default="")


@contextmanager
def scope_cache(scope: str) -> Iterator[None]:
    """Inside this block, the workspace's cache uses only entries of `scope`, which can later be deleted together."""
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def delete_cache_scope(cache_directory: Path, scope: str) -> None:
    """Delete the entries of `scope`, or with "" those that were written outside any `scope_cache` block."""
    for path in (cache_directory / FEATURES_DIRECTORY).glob("[!.]*"):
        if path.suffix.removeprefix(".") == scope:
            with suppress(OSError):
                path.unlink()


def _compute_row_checksums(values: np.ndarray) -> list[int]:
    layout_checksum = zlib.crc32(f"{values.dtype.str} {values.shape[1:]}".encode())
    return [zlib.crc32(row, layout_checksum) for row in values]


class DiskCache(Struct, frozen=True):
    """Records by key, in `directory`. Beyond `max_bytes`, the least recently used entries are deleted."""

    directory: str
    max_bytes: float
    scope: str = ""  # the suffix of the entries' file names

    @classmethod
    def from_workspace(cls) -> "DiskCache":
        with suppress(ValueError):
            max_gb = float(os.environ.get("SPKCORE_CACHE_GB", DEFAULT_CACHE_GB))
            if max_gb >= 0:
                return cls(str(get_cache_directory() / FEATURES_DIRECTORY), 1e9 * max_gb, _scope.get())
        raise InputError(f"SPKCORE_CACHE_GB must be a number of at least 0, got {os.environ['SPKCORE_CACHE_GB']!r}.")

    def load_entry(self, key: Any, record_type: type[RecordT]) -> RecordT | None:
        """Return the cached record, or None if it is missing or damaged."""
        path = self._get_entry_path(key)
        try:
            os.utime(path)  # the modification time records the last use
            return load_record(path, record_type)
        except (OSError, InputError):
            return None

    def save_entry(self, key: Any, record: Struct) -> None:
        self._write_entry(key, lambda path: save_record(path, record, durable=False))

    def get_or_compute(self, key: Any, record_type: type[RecordT], compute: Callable[[], RecordT]) -> RecordT:
        record = self.load_entry(key, record_type)
        if record is None:
            record = compute()
            self.save_entry(key, record)
        return record

    def get_or_compute_rows(self, key: Any, compute: Callable[[], np.ndarray], rows: np.ndarray | slice) -> np.ndarray:
        """Return `compute()[rows]`. Each row is stored with its own checksum, so only the selected rows are read."""
        entry_key = ["rows", key]
        entry_path = self._get_entry_path(entry_key)
        with suppress(*NPY_READ_ERRORS):
            os.utime(entry_path)
            with NPY_PARSER_LOCK:
                stored = np.load(entry_path, mmap_mode="r")
            # A mask already gives a copy, whereas a slice gives a view of the memory map.
            selected = np.array(stored["values"][rows], copy=True if isinstance(rows, slice) else None)
            if _compute_row_checksums(selected) == stored["checksum"][rows].tolist():
                return selected
        values = np.ascontiguousarray(compute())
        table = np.empty(len(values), [("checksum", np.uint32), ("values", values.dtype, values.shape[1:])])
        table["checksum"] = _compute_row_checksums(values)
        table["values"] = values

        def save_table(path: Path) -> None:
            with write_atomically(path, durable=False) as temporary_path, temporary_path.open("wb") as file:
                np.save(file, table)

        self._write_entry(entry_key, save_table)
        return values[rows]

    def _get_entry_path(self, key: Any) -> Path:
        digest = compute_digest([CACHE_VERSION, key])
        return Path(self.directory, f"{digest}.{self.scope}" if self.scope else digest)

    def _write_entry(self, key: Any, write_file: Callable[[Path], None]) -> None:
        path = self._get_entry_path(key)
        with suppress(OSError, InputError):  # with a full disk the job is slower, but it does not fail
            write_file(path)
            # Listing the directory is slow, so evict about once per 1% of max_bytes written.
            eviction_probability = 100 * path.stat().st_size / max(self.max_bytes, 1)
            uniform_sample = int(path.name[:8], 16) / 16**8  # the file name is a digest
            if uniform_sample < eviction_probability:
                self._evict_entries()

    def _evict_entries(self) -> None:
        statuses = {entry.path: entry.stat() for entry in os.scandir(self.directory) if not entry.name.startswith(".")}
        total_bytes = 0
        for path in sorted(statuses, key=lambda path: statuses[path].st_mtime, reverse=True):
            total_bytes += statuses[path].st_size
            if total_bytes > self.max_bytes:
                Path(path).unlink(missing_ok=True)

"""Collections of named entries on disk, with atomic creation and deletion, safe across threads and processes.

Each entry is a directory named by a random id, so a user's name is never part of a path. An entry is built in a hidden
staging directory and published by a rename; deletion renames it to a hidden name first. Hidden directories that a
killed process leaves behind are removed by the next listing.
"""

import re
import shutil
import time
import unicodedata
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from filelock import FileLock, Timeout
from msgspec import field

from spkcore.storage.archive import load_record, save_record
from spkcore.storage.atomic import rename_path
from spkcore.storage.record import Record
from spkcore.utils.errors import InputError
from spkcore.utils.limits import check_limit

METADATA_FILE = "card.spk"
STAGING_LOCK_SUFFIX = ".claim"
MAX_NAME_LENGTH = 200

Metadata = TypeVar("Metadata", bound=Record)


class EmptyMetadata(Record):
    """The metadata of an entry that has only a name and a creation time."""


class EntryRecord(Record, Generic[Metadata]):
    """The content of an entry's `METADATA_FILE`."""

    KIND: ClassVar[str] = "Card"

    name: str = field(name="name")
    created: float = field(name="created")
    metadata: Metadata = field(name="facts")


@dataclass
class Entry(Generic[Metadata]):
    """One item of a repository. `metadata` is what a listing shows without loading the item.

    If the metadata file cannot be read, `error` gives the cause and `metadata` has its default values.
    """

    id: str
    name: str
    created: float
    metadata: Metadata
    directory: Path
    error: str = ""

    @property
    def created_label(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(self.created))


def normalize_name(name: str) -> str:
    """Collapse whitespace and apply Unicode NFC. Any non-empty text up to `MAX_NAME_LENGTH` is a valid name."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if not name:
        raise InputError("Give it a name first.")
    check_limit(len(name), MAX_NAME_LENGTH, "This name", "characters")
    return name


def make_unique_name(name: str, existing_names: Collection[str]) -> str:
    """Return `name`, with the suffix " (2)", " (3)" and so on if it is in `existing_names`."""
    candidate = name
    number = 1
    while candidate in existing_names:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


class Repository(Generic[Metadata]):
    """The entries of one kind, with unique names. A subclass sets `metadata_type`, whose fields all have defaults."""

    metadata_type: type[Metadata]

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._lock = FileLock(directory / "lock")

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other threads and processes from modifying the repository. The lock is reentrant."""
        with self._translate_os_errors():
            # Voices are personal data, so other users of the machine get no access.
            self.directory.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.directory.mkdir(0o700, exist_ok=True)
            with self._lock:
                yield

    def list_entries(self) -> list[Entry[Metadata]]:
        """Return all entries, newest first. An unreadable entry is included, so that it can be deleted."""
        self._remove_stale_directories()
        entries = [self._read_entry(directory) for directory in self.directory.glob("[!.]*/")]
        existing_entries = [entry for entry in entries if entry.directory.exists()]  # omit concurrent deletions
        return sorted(existing_entries, key=lambda entry: -entry.created)

    def find_entry(self, entry_id: str) -> Entry[Metadata] | None:
        """Return the entry with the id `entry_id`, or None. The id may be any text from a URL."""
        if not re.fullmatch(r"[\w-]{1,64}", entry_id, re.ASCII):
            return None
        entry = self._read_entry(self.directory / entry_id)
        return entry if entry.directory.is_dir() else None

    def list_ids_by_name(self) -> dict[str, str]:
        """Return each entry's id by its name."""
        return {entry.name: entry.id for entry in reversed(self.list_entries())}

    def find_entry_by_name(self, name: str) -> Entry[Metadata] | None:
        entry_id = self.list_ids_by_name().get(name)
        return None if entry_id is None else self._read_entry(self.directory / entry_id)

    def get_entry(self, entry_id: str) -> Entry[Metadata]:
        """Return the entry with the id `entry_id`, or raise InputError."""
        if entry := self.find_entry(entry_id):
            return entry
        raise InputError(f"That is no longer among the {self.directory.name}: it has been deleted.")

    @contextmanager
    def create_entry(self, name: str, entry_id: str | None = None) -> Iterator[Entry[Metadata]]:
        """Yield a staged entry whose directory and metadata the caller fills, and publish it if no exception occurs."""
        staging_directory = self.directory / f".{uuid.uuid4().hex}"
        entry = Entry(
            id=entry_id or uuid.uuid4().hex,
            name=normalize_name(name),
            created=time.time(),
            metadata=self.metadata_type(),
            directory=staging_directory,
        )
        try:
            with self._translate_os_errors(), ExitStack() as staging_lock:
                with self.acquire_lock():
                    staging_lock.enter_context(FileLock(staging_directory.with_suffix(STAGING_LOCK_SUFFIX)))
                    staging_directory.mkdir()
                yield entry
                with self.acquire_lock():
                    entry.name = make_unique_name(entry.name, self.list_ids_by_name())
                    self._write_metadata(entry)
                    entry.directory = rename_path(staging_directory, self.directory / entry.id)
        finally:
            self._remove_stale_directories()

    @contextmanager
    def edit_entry(self, entry: Entry) -> Iterator[Entry[Metadata]]:
        """Yield the current state of `entry`, and hold the lock until the block exits."""
        with self.acquire_lock():
            yield self.get_entry(entry.id)

    def rename_entry(self, entry: Entry, name: str) -> None:
        with self.edit_entry(entry) as current:
            if current.error:  # writing would replace the unread metadata with defaults
                raise InputError(current.error)
            current.name = normalize_name(name)
            other = self.find_entry_by_name(current.name)
            if other and other.id != current.id:
                raise InputError(f"The name {current.name!r} is taken.")
            self._write_metadata(current)

    def delete_entry(self, entry: Entry) -> None:
        """Remove the entry and all its files. Symbolic links are removed, not followed."""
        with self.acquire_lock(), suppress(FileNotFoundError):
            hidden_directory = rename_path(entry.directory, self.directory / f".{entry.id}")
            shutil.rmtree(hidden_directory)

    @contextmanager
    def _translate_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot write in {self.directory}: {error.strerror or error}.") from None

    def _read_entry(self, directory: Path) -> Entry[Metadata]:
        entry_id = directory.name
        record_type = EntryRecord[self.metadata_type]  # type: ignore[name-defined]
        try:
            record = load_record(directory / METADATA_FILE, record_type)
        except InputError as error:
            return Entry(entry_id, f"Unreadable {entry_id[:8]}", 0, self.metadata_type(), directory, str(error))
        return Entry(entry_id, record.name, record.created, record.metadata, directory)

    def _write_metadata(self, entry: Entry[Metadata]) -> None:
        save_record(entry.directory / METADATA_FILE, EntryRecord(entry.name, entry.created, entry.metadata))

    def _remove_stale_directories(self) -> None:
        """Remove each hidden directory whose staging lock no running process holds."""
        if not any(self.directory.glob(".*")):
            return
        with suppress(InputError), self.acquire_lock():
            for hidden_directory in {self.directory / path.stem for path in self.directory.glob(".*")}:
                lock_path = hidden_directory.with_suffix(STAGING_LOCK_SUFFIX)
                with suppress(Timeout):
                    with FileLock(lock_path, timeout=0):
                        shutil.rmtree(hidden_directory, ignore_errors=True)
                    lock_path.unlink(missing_ok=True)

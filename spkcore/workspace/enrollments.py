"""Enrolled speakers. Their audio is stored, so that any model can identify them, and its embeddings are cached."""

import glob
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import field

from spkcore.audio.utterance import Utterance
from spkcore.storage.archive import compute_digest, load_record, save_record
from spkcore.storage.record import ArrayRecord, Record
from spkcore.system.identification import find_outlier_recordings
from spkcore.system.model import System
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress, track_progress
from spkcore.workspace.enrollment_index import (
    UNSETTLED,
    IndexedSpeaker,
    load_index,
    save_index,
    scan_modification_times,
)
from spkcore.workspace.repository import EmptyMetadata, Entry, Repository, normalize_name

RECORDING_SUFFIX = ".voice"
UNNAMED_RECORDING = "Unnamed recording"


class EnrolledRecording(Record, omit_defaults=True):
    """The decoded samples of one recording, at 16 kHz, and the base name of its file."""

    KIND: ClassVar[str] = "Recording"

    samples: np.ndarray = field(name="samples")
    name: str = field(name="name", default=UNNAMED_RECORDING)


class EnrollmentResult(NamedTuple):
    """What `enroll_speaker` stored. `recording_count` is the speaker's total."""

    entry: Entry[EmptyMetadata]
    added_count: int
    recording_count: int
    warnings: tuple[Notice, ...]

    @property
    def summary(self) -> str:
        added = "1 recording" if self.added_count == 1 else f"{self.added_count:,} recordings"
        if self.added_count == self.recording_count:
            return f"Enrolled {self.entry.name} with {added}."
        return f"Added {added} to {self.entry.name}, who has {self.recording_count:,} in all."


class EnrollmentRepository(Repository[EmptyMetadata]):
    """One entry for each speaker, with one file for each recording, named by the digest of its samples."""

    metadata_type = EmptyMetadata

    def enroll_speaker(self, name: str, utterances: Sequence[Utterance]) -> EnrollmentResult:
        """Enrol a new speaker, or add recordings to the speaker called `name`. A duplicate is stored once."""
        name = normalize_name(name)
        if not utterances:
            raise InputError("Enrolment needs at least one recording.")
        with self.acquire_lock():
            if entry := self.find_entry_by_name(name):
                return self._save_recordings(entry, utterances)
            with self.create_entry(name) as entry:
                return self._save_recordings(entry, utterances)

    def list_recordings(self, entry: Entry) -> list[Path]:
        return sorted(entry.directory.glob(f"[!.]*{RECORDING_SUFFIX}"))

    def load_recording(self, recording_path: Path) -> EnrolledRecording:
        return load_record(recording_path, EnrolledRecording)

    def remove_recording(self, entry: Entry, recording_path: Path) -> None:
        """Delete one recording and its embeddings. Removing a speaker's last recording deletes the speaker."""
        with self.acquire_lock():
            if self.list_recordings(entry) == [recording_path]:
                self.delete_entry(entry)
                return
            self._delete_indices()
            for path in sorted(entry.directory.glob(f"{recording_path.stem}.*")):  # the audio sorts last
                path.unlink()

    def delete_entry(self, entry: Entry) -> None:
        with self.acquire_lock():
            self._delete_indices()
            super().delete_entry(entry)

    def load_embeddings(self, entry: Entry, system: System) -> np.ndarray:
        """Return one speaker's embeddings under `system`, one row for each of `list_recordings`."""
        embeddings = [self._load_embedding(entry, path, system) for path in self.list_recordings(entry)]
        return np.array(embeddings, np.float32).reshape(-1, system.embedding_dimension)

    def check_recordings(self, entry: Entry, system: System) -> dict[Path, Notice]:
        """Return a warning for each of the speaker's recordings that does not sound like their others."""
        with self.acquire_lock():
            paths = self.list_recordings(entry)
            outlier_paths = [paths[row] for row in find_outlier_recordings(system, self.load_embeddings(entry, system))]
            names = [self.load_recording(path).name for path in outlier_paths]
        question = f"does not sound like the rest of {entry.name}'s recordings. Is it the same person?"
        return {
            path: Notice("outlier_recording", f"{name} {question}")
            for path, name in zip(outlier_paths, names, strict=True)
        }

    def load_enrollments(self, system: System, progress: ProgressCallback = ignore_progress) -> dict[str, np.ndarray]:
        """Return every speaker's embeddings by name, as `System.identify_embeddings` takes them."""
        load_embeddings = partial(self.load_embeddings, system=system)
        speakers = self._refresh_index(_compute_system_digest(system), load_embeddings, progress)
        return {speaker.name: speaker.embeddings for speaker in speakers.values() if len(speaker.embeddings)}

    def list_ids_by_name(self) -> dict[str, str]:
        """Read the names from an index without embeddings, since opening every speaker's metadata takes seconds."""
        speakers = self._refresh_index("names", lambda entry: np.empty((0, 0)), ignore_progress)
        return {speaker.name: entry_id for entry_id, speaker in speakers.items()}

    def _refresh_index(
        self, index_name: str, load_embeddings: Callable[[Entry], np.ndarray], progress: ProgressCallback
    ) -> dict[str, IndexedSpeaker]:
        """Return every speaker by entry id. Those who changed since the index was saved are read again."""
        index_path = self._index_directory / f"{index_name}.spk"
        indexed_speakers = load_index(index_path)
        times = scan_modification_times(self.directory)
        speakers = {
            entry_id: speaker
            for entry_id, speaker in indexed_speakers.items()
            if speaker.modified_ns == times.get(entry_id)
        }
        if changed_ids := sorted(times.keys() - speakers.keys()):
            for entry_id in track_progress(changed_ids, len(changed_ids), "Reading enrolled people", progress):
                entry = self._read_entry(self.directory / entry_id)
                speakers[entry_id] = IndexedSpeaker(entry.name, times[entry_id], load_embeddings(entry))
            if any(times[entry_id] != UNSETTLED for entry_id in changed_ids):
                self._save_index(index_path, speakers)
        return speakers

    @property
    def _index_directory(self) -> Path:
        return self.directory.parent / "cache" / "people"

    def _save_index(self, path: Path, speakers: dict[str, IndexedSpeaker]) -> None:
        """Index the speakers who have not changed since they were read, so that no deleted voice is written."""
        with suppress(InputError), self.acquire_lock():  # on a full or read-only disk, nothing is cached
            times = scan_modification_times(self.directory)
            current_speakers = {
                entry_id: speaker
                for entry_id, speaker in speakers.items()
                if speaker.modified_ns == times.get(entry_id) != UNSETTLED
            }
            if current_speakers:
                self._index_directory.mkdir(0o700, parents=True, exist_ok=True)
                save_index(path, current_speakers)

    def _delete_indices(self) -> None:
        shutil.rmtree(self._index_directory, ignore_errors=True)

    def _save_recordings(self, entry: Entry, utterances: Sequence[Utterance]) -> EnrollmentResult:
        previous_count = len(self.list_recordings(entry))
        warnings = []
        for utterance in utterances:
            recording = EnrolledRecording(utterance.samples, Path(utterance.name).name)
            file_name = compute_digest(EnrolledRecording(recording.samples)) + RECORDING_SUFFIX
            for match in glob.glob(f"*/{file_name}", root_dir=self.directory):  # noqa: PTH207 (Path.glob is slower)
                owner = self._read_entry((self.directory / match).parent)
                text = f"{recording.name} was already enrolled as {owner.name}."
                warnings.append(Notice("already_enrolled", text))
            if not (entry.directory / file_name).exists():
                save_record(entry.directory / file_name, recording)
        recording_count = len(self.list_recordings(entry))
        return EnrollmentResult(entry, recording_count - previous_count, recording_count, tuple(warnings))

    def _load_embedding(self, entry: Entry, recording_path: Path, system: System) -> np.ndarray:
        """Read one recording's cached embedding, or extract and cache it."""
        cache_path = recording_path.with_suffix(f".{_compute_system_digest(system)}")
        with suppress(InputError):
            return load_record(cache_path, ArrayRecord).values
        try:
            recording = self.load_recording(recording_path)
            embedding = system.embed_utterance(Utterance(recording.samples, recording.name))
        except InputError as error:
            raise InputError(f"Remove a recording of {entry.name!r} on the Verify page: {error}") from None
        with suppress(InputError), self.acquire_lock():  # if the disk is full, the embedding is not cached
            if recording_path.exists():
                save_record(cache_path, ArrayRecord(embedding))
        return embedding


def _compute_system_digest(system: System) -> str:
    return compute_digest([system.fingerprint, system.embedding_dimension])

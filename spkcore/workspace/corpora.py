"""Stored corpora of recordings or embeddings, validated and split by speaker."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import field
from msgspec.structs import replace

from spkcore.corpus.demo import DEMO_NAME, write_demo
from spkcore.corpus.download import download_librispeech
from spkcore.corpus.read import read_corpus
from spkcore.frontend.cache import delete_cache_scope
from spkcore.io.files import strip_quotes
from spkcore.io.staging import is_pipe
from spkcore.storage.archive import load_record, save_record
from spkcore.storage.record import Record
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.progress import ProgressCallback, ignore_progress
from spkcore.workspace.jobs import JobRepository
from spkcore.workspace.models import ModelRepository
from spkcore.workspace.repository import Entry, Repository
from spkcore.workspace.uploads import Upload, read_uploads, suggest_corpus_name
from spkcore.workspace.validation import CorpusReport, validate_corpus

CORPUS_FILE = "corpus.spk"
REPORT_FILE = "report.spk"
RECORDINGS_DIRECTORY = "files"


class CorpusMetadata(Record):
    """A corpus `owns_recordings` if they are inside the workspace, and `has_split` if it had one when it was added.

    `validation_error` says why it cannot be used for training, or is "".
    """

    has_audio: bool = field(name="audio", default=False)
    owns_recordings: bool = field(name="own", default=False)
    speaker_count: int = field(name="speakers", default=0)
    recording_count: int = field(name="recordings", default=0)
    validation_error: str = field(name="obstacle", default="")
    has_split: bool = field(name="split", default=False)
    has_cache_scope: bool = field(name="cache_scope", default=False)  # False before format 4: features may be unscoped


CorpusEntry = Entry[CorpusMetadata]


class CorpusRepository(Repository[CorpusMetadata]):
    metadata_type = CorpusMetadata

    def __init__(self, directory: Path, models: ModelRepository, jobs: JobRepository) -> None:
        super().__init__(directory)
        self._models = models
        self._jobs = jobs

    def add_path(
        self,
        path: str,
        labels_path: str = "",
        name: str = "",
        progress: ProgressCallback = ignore_progress,
        *,
        speaker_level: int | None = None,
        path_pattern: str | None = None,
    ) -> CorpusEntry:
        """Add a local directory, manifest, archive or embedding file. A directory's recordings are not copied."""
        if not path or "\0" in path + labels_path:
            raise InputError("Type the path of a folder or a file first.")
        # Unlike Path.expanduser, os.path.expanduser does not raise for an unknown user.
        path = os.path.expanduser(strip_quotes(path))  # noqa: PTH111
        labels_path = os.path.expanduser(strip_quotes(labels_path))  # noqa: PTH111
        if is_pipe(Path(path)) or is_pipe(Path(labels_path)):  # the server would wait for its own input
            raise InputError("A pipe cannot be added to the workspace: save its content as a file.")

        def read_source(output_directory: Path) -> Corpus | VectorSet:
            return read_corpus(
                path,
                labels=labels_path or None,
                unpack_to=output_directory,
                speaker_level=speaker_level,
                path_pattern=path_pattern,
            )

        return self._add_corpus(name or Path(path).absolute().name, read_source, progress)

    def add_uploads(
        self,
        uploads: Sequence[Upload],
        labels: Upload | None = None,
        name: str = "",
        progress: ProgressCallback = ignore_progress,
        *,
        speaker_level: int | None = None,
        path_pattern: str | None = None,
    ) -> CorpusEntry:
        """Add one zip archive, or files with relative names. The last two arguments are those of `read_corpus`."""
        if not uploads:
            raise InputError("Choose the files to upload first.")

        def read_source(output_directory: Path) -> Corpus | VectorSet:
            return read_uploads(uploads, labels, output_directory, speaker_level, path_pattern)

        return self._add_corpus(name or suggest_corpus_name(uploads), read_source, progress)

    def add_demo(self, progress: ProgressCallback = ignore_progress) -> CorpusEntry:
        """Return the synthetic demo corpus, generating it if it is not in the workspace."""
        return self.find_entry_by_name(DEMO_NAME) or self._add_corpus(
            DEMO_NAME, write_demo, progress, checks_labels=False
        )

    def add_librispeech(
        self,
        subset: str,
        progress: ProgressCallback = ignore_progress,
        entry_id: str | None = None,
    ) -> CorpusEntry:
        """Download a subset of LibriSpeech into the workspace."""

        def read_source(output_directory: Path) -> Corpus | VectorSet:
            return read_corpus(download_librispeech(subset, output_directory, progress))

        return self._add_corpus(f"LibriSpeech {subset}", read_source, progress, entry_id, checks_labels=False)

    def load_corpus(self, entry: CorpusEntry) -> Corpus | VectorSet:
        if not entry.metadata.has_audio:
            return load_record(entry.directory / CORPUS_FILE, VectorSet)
        corpus = load_record(entry.directory / CORPUS_FILE, Corpus)
        absolute_paths = [str(entry.directory / path) for path in corpus.labels["path"]]
        return replace(corpus, name=entry.name, labels=corpus.labels.assign(path=absolute_paths))

    def load_report(self, entry: Entry) -> CorpusReport:
        return load_record(entry.directory / REPORT_FILE, CorpusReport)

    def is_explorable(self, entry: CorpusEntry) -> bool:
        """Return whether the corpus is a vector set that back ends can be trained on."""
        return not (entry.error or entry.metadata.has_audio or entry.metadata.validation_error)

    def delete_entry(self, entry: CorpusEntry) -> None:
        """Delete the corpus with its jobs, cached features and embeddings. Files outside the workspace are kept."""
        for job in self._jobs.list_entries():
            if job.metadata.corpus_id == entry.id:
                self._jobs.delete_entry(job)
        self._models.delete_corpus_vectors(entry.id)
        cache_directory = self.directory.parent / "cache"
        delete_cache_scope(cache_directory, entry.id)
        if entry.metadata.has_audio and not entry.metadata.has_cache_scope:
            delete_cache_scope(cache_directory, "")
        super().delete_entry(entry)

    def _add_corpus(
        self,
        name: str,
        read_source: Callable[[Path], Corpus | VectorSet],
        progress: ProgressCallback,
        entry_id: str | None = None,
        checks_labels: bool = True,
    ) -> CorpusEntry:
        """Validate and store the corpus that `read_source` returns, given a directory that it may write files in."""
        with self.create_entry(name, entry_id) as entry:
            recordings_directory = entry.directory / RECORDINGS_DIRECTORY
            recordings_directory.mkdir()
            source = read_source(recordings_directory)
            corpus, report, validation_error = validate_corpus(source, progress, checks_labels)
            if isinstance(corpus, Corpus):
                # Paths inside the entry are stored as relative paths, because its directory is about to be renamed.
                paths = corpus.labels["path"].str.removeprefix(f"{entry.directory}{os.sep}")
                corpus = replace(corpus, labels=corpus.labels.assign(path=paths))
            else:
                shutil.rmtree(recordings_directory)
            save_record(entry.directory / CORPUS_FILE, corpus)
            save_record(entry.directory / REPORT_FILE, report)
            entry.metadata = CorpusMetadata(
                has_audio=isinstance(corpus, Corpus),
                owns_recordings=any(recordings_directory.glob("*")),
                speaker_count=int(report.summary["speakers"].sum()),
                recording_count=int(report.summary["recordings"].sum()),
                validation_error=validation_error,
                has_split=source.labels["split"].nunique() > 1,
                has_cache_scope=True,
            )
        return entry

"""The vector corpora that the pages offer, and their studies, which are cached across browser sessions."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import streamlit as st

from spkcore import bundle
from spkcore.corpus.built_in import BUILT_IN_CORPORA, LIBRISPEECH, load_built_in_corpus
from spkcore.corpus.splits import subsample_recordings
from spkcore.corpus.synthetic import SyntheticConfig, synthetic_vectors
from spkcore.experiment.sources import SAMPLE_SUFFIX
from spkcore.experiment.study import Study
from spkcore.storage.archive import load_record
from spkcore.types.vector_set import VectorSet
from spkcore.ui.common.session import get_workspace
from spkcore.utils.cache import OBJECT_OVERHEAD_BYTES, LruCache
from spkcore.workspace import trial_lists
from spkcore.workspace.corpora import CORPUS_FILE
from spkcore.workspace.models import MODEL_FILE, VECTORS_DIRECTORY
from spkcore.workspace.repository import Entry

T = TypeVar("T")
BUNDLED_CORPUS_ID = "Real speech"
SYNTHETIC_CORPUS_ID = "Synthetic"
EMBEDDINGS_FILE = "vectors.spk"  # in the directory of a corpus of recordings, so that it is deleted with them
RESULT_CACHE_BYTES = 64 << 20
CACHED_PROTOCOL_COUNT = 3


class Protocol(NamedTuple):
    """The arguments of `Study` that the user selects: the label column of the conditions, and the fold count."""

    by: str = ""
    folds: int = 0


DEFAULT_PROTOCOL = Protocol()


@dataclass(frozen=True)
class CorpusSource:
    """A corpus of vectors that is loaded on demand."""

    id: str  # in the URL: the id of a workspace entry, or the fixed name of a built-in corpus
    name: str  # in the corpus selector
    load_vector_sets: Callable[[], Mapping[str, VectorSet]]
    command_argument: str | SyntheticConfig = ""  # the CORPUS argument of `spkcore compare`
    description: str = ""  # one line on what the corpus shows
    initial_condition: str = ""  # listed first on Explore, if the study has it
    is_playable: bool = False  # the `path` labels were checked to be the user's own recordings
    model_path: Path | None = None  # the model whose front ends extracted the vectors
    row_count: int = 0  # 0 for a corpus that is never subsampled
    version: int = 0  # changes when the files at `command_argument` are replaced
    trial_list_entry: Entry | None = None
    protocol: Protocol = DEFAULT_PROTOCOL

    @property
    def cache_key(self) -> str:
        """What identifies the vectors and the trial list, but not the `protocol`."""
        return repr((self.command_argument, self.version))

    def get_command_options(self) -> dict[str, Any]:
        """Return the options of `spkcore compare` that give this source's trials."""
        options = {name: value for name, value in self.protocol._asdict().items() if value}
        if self.trial_list_entry:
            return trial_lists.get_command_options(self.trial_list_entry) | options
        return options

    def subsample_recordings(self) -> "CorpusSource":
        """Return the same corpus with fewer recordings of each speaker."""

        def load_subsampled_sets() -> dict[str, VectorSet]:
            return {name: subsample_recordings(vector_set) for name, vector_set in self.load_vector_sets().items()}

        command_argument = f"{self.command_argument}{SAMPLE_SUFFIX}"
        return replace(self, load_vector_sets=load_subsampled_sets, command_argument=command_argument)


def build_synthetic_source(config: SyntheticConfig) -> CorpusSource:
    """Return the source of the synthetic corpus with the given traits."""
    return CorpusSource(
        id=SYNTHETIC_CORPUS_ID,
        name="Synthetic",
        load_vector_sets=lambda: {"synthetic": synthetic_vectors(config)},
        command_argument=config,
        description="Random vectors, not speech, with the traits that n, alpha, medians and HT-PLDA are meant for.",
    )


def _build_built_in_source(name: str) -> CorpusSource:
    corpus = BUILT_IN_CORPORA[name]
    is_default = name == LIBRISPEECH
    return CorpusSource(
        id=BUNDLED_CORPUS_ID if is_default else name,
        name=corpus.title,
        load_vector_sets=partial(load_built_in_corpus, name),
        command_argument="" if is_default else name,
        description=corpus.description,
        initial_condition=corpus.initial_condition,
        model_path=bundle.MODEL_PATH,
    )


def list_built_in_sources() -> list[CorpusSource]:
    """Return the corpora that ship with the package, in the order of the corpus selector."""
    return [*map(_build_built_in_source, BUILT_IN_CORPORA), build_synthetic_source(SyntheticConfig())]


def build_corpus_source(corpus_entry: Entry) -> CorpusSource:
    """Return the source of a vector corpus in the workspace."""
    path = corpus_entry.directory / CORPUS_FILE
    return CorpusSource(
        id=corpus_entry.id,
        name=f"{corpus_entry.name} (vectors)",
        load_vector_sets=lambda: {"vectors": load_record(path, VectorSet)},
        command_argument=str(path),
        row_count=corpus_entry.metadata.recording_count,
    )


def build_recordings_source(corpus_entry: Entry) -> CorpusSource:
    """Return the source of the stored embeddings of an audio corpus. Its `version` is 0 if there are none yet."""
    path = corpus_entry.directory / EMBEDDINGS_FILE
    return CorpusSource(
        id=corpus_entry.id,
        name=f"{corpus_entry.name} (recordings)",
        load_vector_sets=lambda: {"vectors": load_record(path, VectorSet)},
        command_argument=str(path),
        is_playable=True,
        row_count=corpus_entry.metadata.recording_count,
        version=path.stat().st_mtime_ns if path.exists() else 0,
    )


def build_model_source(model_entry: Entry) -> CorpusSource:
    """Return the source of the vectors that were extracted while a saved model was trained."""
    return CorpusSource(
        id=model_entry.id,
        name=f"{model_entry.name} (model)",
        load_vector_sets=partial(get_workspace().models.load_vector_sets, model_entry),
        command_argument=str(model_entry.directory / VECTORS_DIRECTORY),
        is_playable=model_entry.metadata.accepts_audio,
        model_path=model_entry.directory / MODEL_FILE,
        row_count=model_entry.metadata.row_count,
    )


def build_trial_list_source(entry: Entry) -> CorpusSource:
    """Return the source of a stored trial list. Its vector set is the training set."""
    path = trial_lists.get_training_path(entry)
    return CorpusSource(
        id=entry.id,
        name=f"{entry.name} (trial list)",
        load_vector_sets=lambda: {"vectors": load_record(path, VectorSet)},
        command_argument=str(path),
        trial_list_entry=entry,
    )


def list_audio_corpora() -> list[Entry]:
    """Return the workspace's corpora of recordings."""
    return [entry for entry in get_workspace().corpora.list_entries() if entry.metadata.has_audio]


def list_sources() -> dict[str, CorpusSource]:
    """Return every corpus that can be explored, by id."""
    workspace = get_workspace()
    models = workspace.models
    corpora = workspace.corpora
    sources = [
        *list_built_in_sources(),
        *(build_model_source(entry) for entry in models.list_entries() if models.is_explorable(entry)),
        *(build_corpus_source(entry) for entry in corpora.list_entries() if corpora.is_explorable(entry)),
        *(source for source in map(build_recordings_source, list_audio_corpora()) if source.version),
        *map(build_trial_list_source, workspace.trial_lists.list_entries()),
    ]
    return {source.id: source for source in sources}


class CorpusStudies(Mapping[str, Study]):
    """The study of each vector set of a corpus, by name, under one protocol. A study is created on first access."""

    def __init__(self, vector_sets: Mapping[str, VectorSet], study_options: Mapping[str, Any]) -> None:
        self.vector_sets = vector_sets
        self._study_options = study_options
        self._studies: dict[str, Study] = {}
        self._result_cache = LruCache(RESULT_CACHE_BYTES)
        self._protocol_cache = LruCache(CACHED_PROTOCOL_COUNT * OBJECT_OVERHEAD_BYTES)

    def __getitem__(self, vector_set_name: str) -> Study:
        if vector_set_name not in self._studies:
            study = Study(self.vector_sets[vector_set_name], **self._study_options)
            # With `setdefault`, sessions that race here end up with the same study.
            self._studies.setdefault(vector_set_name, study)
        return self._studies[vector_set_name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.vector_sets)

    def __len__(self) -> int:
        return len(self.vector_sets)

    def apply_protocol(self, protocol: Protocol) -> "CorpusStudies":
        """Return the studies of the same vectors under `protocol`."""
        if protocol == DEFAULT_PROTOCOL:
            return self
        options = {**self._study_options, **protocol._asdict()}
        return self._protocol_cache.get_or_compute(protocol, partial(CorpusStudies, self.vector_sets, options))

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Cache a result on this corpus. Unlike a function that Streamlit caches, `compute` may display progress."""
        return self._result_cache.get_or_compute(key, compute)


@st.cache_resource(max_entries=4, show_spinner=False)
def _load_cached_studies(cache_key: str, _source: CorpusSource) -> CorpusStudies:
    # Streamlit does not hash a parameter whose name starts with an underscore.
    entry = _source.trial_list_entry
    return CorpusStudies(_source.load_vector_sets(), trial_lists.load_study_options(entry) if entry else {})


def load_studies(source: CorpusSource) -> CorpusStudies:
    """Return the studies of a corpus, and load it unless it is cached."""
    return _load_cached_studies(source.cache_key, source).apply_protocol(source.protocol)


def evict_studies(source: CorpusSource) -> None:
    """Remove a corpus and its subsample from the cache."""
    _load_cached_studies.clear(source.cache_key)
    _load_cached_studies.clear(source.subsample_recordings().cache_key)

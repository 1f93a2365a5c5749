"""From the corpus arguments on the command line to their studies."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spkcore.config import parse_config
from spkcore.corpus.built_in import load_built_in_corpus, resolve_built_in_name
from spkcore.corpus.read import read_corpus
from spkcore.corpus.splits import ensure_train_eval_split, select_training_rows, subsample_recordings
from spkcore.corpus.synthetic import SyntheticConfig, synthetic_vectors
from spkcore.experiment.conditions import find_column, list_label_columns
from spkcore.experiment.identification_result import STORED_RESULT_NAMES
from spkcore.experiment.partition import check_fold_count
from spkcore.experiment.study import Study
from spkcore.experiment.systems import get_by_vector_set, split_settings
from spkcore.experiment.trial_list import TrialList, read_trial_list
from spkcore.io.directory import read_listed_recordings
from spkcore.io.ids import locate_ids, match_ids
from spkcore.io.skipped_list import read_skipped_ids
from spkcore.storage.archive import load_record
from spkcore.system.extraction import check_speaker_overlap, extract_frontend_vectors
from spkcore.system.model import System
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback

SAMPLE_SUFFIX = ",sample"  # follows the path of a corpus of vectors
SIMULATED_TELEPHONE_NOTICE = Notice(
    "simulated_telephone",
    "The tel channel is a simulated telephone: each recording band-passed and passed through GSM.",
)

VectorSets = Mapping[str, VectorSet]


class StudySource(NamedTuple):
    """The data and the protocol of a study. Each field has the name of its option of `spkcore compare`."""

    corpus: str = ""
    labels: Path | None = None
    speaker_level: int | None = None
    path_pattern: str | None = None
    test: str | None = None
    test_labels: Path | None = None
    trials: Path | None = None
    enrolments: Path | None = None
    by: str | None = None
    folds: int | None = None
    min_speech: float | None = None


class OpenedStudies(NamedTuple):
    """The study of each requested vector set, all sets that hold the test rows, and the recordings if there are any."""

    studies: dict[str, Study]
    test_sets: VectorSets
    recordings: Corpus | None


def open_corpus(
    corpus: str, labels: Path | None, speaker_level: int | None = None, path_pattern: str | None = None
) -> Corpus | VectorSets:
    """Open the recordings or vector sets of "PATH[,sample]", "synthetic[,KEY=VALUE...]" or a built-in corpus."""
    if built_in_name := resolve_built_in_name(corpus):
        return load_built_in_corpus(built_in_name)
    if corpus in STORED_RESULT_NAMES and not Path(corpus).exists():
        raise InputError(f"{corpus} is only a stored result: use --task identification, without --system.")
    if corpus.partition(",")[0] == "synthetic":
        _, settings = split_settings(corpus)
        return {"synthetic": synthetic_vectors(parse_config(settings, SyntheticConfig))}
    if corpus.endswith(SAMPLE_SUFFIX) and not Path(corpus).exists():
        full_corpus = open_corpus(corpus.removesuffix(SAMPLE_SUFFIX), labels, speaker_level, path_pattern)
        if isinstance(full_corpus, Corpus):
            raise InputError(f"Only vectors can be sampled, and {full_corpus.name} holds recordings.")
        return {name: subsample_recordings(vector_set) for name, vector_set in full_corpus.items()}
    # A workspace stores a model's vector sets in a directory of this name.
    if Path(corpus).name == "vectors" and (paths := sorted(Path(corpus).glob("*.spk"))):
        return {path.stem: load_record(path, VectorSet) for path in paths}
    content = read_corpus(corpus, labels=labels, speaker_level=speaker_level, path_pattern=path_pattern)
    return content if isinstance(content, Corpus) else {"vectors": content}


def _list_names_with_default(available: Iterable[str], requested: Iterable[str]) -> list[str]:
    """List the first available name, which "" stands for, and then the other requested names, once each."""
    return list(dict.fromkeys([next(iter(available)), *filter(None, requested)]))


class _Embedder(NamedTuple):
    """Embeds recordings with the first front end that `system` scores with, and with `frontend_names`."""

    system: System
    frontend_names: Sequence[str]
    min_speech_duration: float | None
    progress: ProgressCallback

    def embed_corpus(self, corpus: Corpus, is_tested: np.ndarray, channels: tuple[str, ...] = ()) -> VectorSets:
        names = _list_names_with_default(self.system.get_audio_frontends(), self.frontend_names)
        frontend_note = Notice("frontend_used", f"The recordings were embedded with the model's {names[0]} front end.")
        notes = (*corpus.notes, frontend_note, *check_speaker_overlap(self.system, corpus.labels[is_tested]))
        options = {} if self.min_speech_duration is None else {"min_speech_duration": self.min_speech_duration}
        return extract_frontend_vectors(
            self.system, replace(corpus, notes=notes), names, channels, self.progress, **options
        )


def _embed_labeled_corpus(corpus: Corpus, source: StudySource, embedder: _Embedder) -> VectorSets:
    """Embed a corpus whose trials the study builds. A protocol that it cannot support is refused before that.

    If nothing defines its conditions, it gets simulated telephone copies.
    """
    labels = corpus.labels
    notes = corpus.notes
    if source.by:
        find_column(source.by, list_label_columns(labels))
    if source.folds:
        check_fold_count(labels, source.folds)
    else:
        labels, split_notes = ensure_train_eval_split(labels)
        notes += split_notes
    channels: tuple[str, ...] = ()
    if not source.by and (labels["channel"] == "mic").all():
        channels = ("tel",)
        notes += (SIMULATED_TELEPHONE_NOTICE,)
    is_tested = (labels["split"] == "eval").to_numpy() | bool(source.folds)
    return embedder.embed_corpus(replace(corpus, labels=labels, notes=notes), is_tested, channels)


def _embed_listed_recordings(
    corpus: Corpus, trial_list: TrialList, embedder: _Embedder, with_training: bool
) -> tuple[VectorSets, TrialList]:
    """Embed the recordings that the trials name, and optionally the train split. Drop trials that lack a vector."""
    listed_ids = np.array(trial_list.list_recording_ids(), object)
    rows = locate_ids(listed_ids, corpus.labels["id"], corpus.name)
    is_listed = np.bincount(rows, minlength=len(corpus.labels)) > 0
    is_selected = is_listed | (with_training & (corpus.labels["split"] == "train").to_numpy())
    selected = replace(corpus, labels=corpus.labels[is_selected].reset_index(drop=True))
    vector_sets = embedder.embed_corpus(selected, is_listed[is_selected])
    is_embedded = corpus.labels["id"].iloc[rows].isin(get_by_vector_set(vector_sets, "").labels["id"])
    return vector_sets, trial_list.exclude_recordings(listed_ids[~is_embedded.to_numpy()])


def _open_test_set(test: str, source: StudySource, trial_list: TrialList) -> Corpus | VectorSets:
    """Open `test`. A directory needs no layout of speakers if the trials name its files by path."""
    ids = trial_list.list_recording_ids()
    names_paths = (Path(test) / ids[0]).is_file()
    try:
        content = open_corpus(test, source.test_labels, source.speaker_level, source.path_pattern)
    except InputError:
        if not names_paths:
            raise
    else:
        if not names_paths or (isinstance(content, Corpus) and (match_ids(ids, content.labels["id"]) >= 0).all()):
            return content
    return read_listed_recordings(Path(test), ids)


def _open_trial_sets(
    source: StudySource, trial_list: TrialList, build_embedder: Callable[[], _Embedder]
) -> tuple[VectorSets, VectorSets, TrialList]:
    """Return the training sets, the test sets, which may be the same object, and the trials that can be scored."""
    if source.test and not source.corpus:
        test = _open_test_set(source.test, source._replace(test_labels=source.test_labels or source.labels), trial_list)
        if isinstance(test, Corpus):
            test, trial_list = _embed_listed_recordings(test, trial_list, build_embedder(), with_training=False)
        return {name: vector_set.select_rows(np.arange(0)) for name, vector_set in test.items()}, test, trial_list

    train = open_corpus(source.corpus, source.labels, source.speaker_level, source.path_pattern)
    if not source.test or (Path(source.test).resolve() == Path(source.corpus).resolve() and not source.test_labels):
        if isinstance(train, Corpus):
            train, trial_list = _embed_listed_recordings(train, trial_list, build_embedder(), with_training=True)
        return train, train, trial_list

    test = _open_test_set(source.test, source, trial_list)
    if isinstance(train, Corpus) and isinstance(test, Corpus):
        embedder = build_embedder()
        test, trial_list = _embed_listed_recordings(test, trial_list, embedder, with_training=False)
        train = select_training_rows(train)
        train = embedder.embed_corpus(train, np.zeros(len(train.labels), bool))
    if isinstance(train, Corpus) or isinstance(test, Corpus):
        raise InputError(
            f"Of {source.corpus} and {source.test}, one holds recordings and the other vectors: give both as "
            "recordings, or make the vectors with `spkcore embed`."
        )
    return train, test, trial_list


def _exclude_skipped_recordings(trial_list: TrialList, vectors_path: Path, test_set: VectorSet) -> TrialList:
    """Drop the trials of the recordings that `spkcore embed` listed as unusable when it wrote `vectors_path`."""
    if not vectors_path.is_file() or not (skipped_ids := read_skipped_ids(vectors_path)):
        return trial_list
    ids = np.array(trial_list.list_recording_ids(), object)
    is_skipped = (match_ids(ids, skipped_ids) >= 0) & (match_ids(ids, test_set.labels["id"]) < 0)
    return trial_list.exclude_recordings(ids[is_skipped])


def open_studies(
    source: StudySource,
    vector_set_names: Sequence[str],
    load_system: Callable[[], System],
    with_model: bool,
    progress: ProgressCallback,
) -> OpenedStudies:
    """Build a study of the corpus's first vector set and of each of `vector_set_names`.

    `load_system` gives the model that embeds recordings. With `with_model`, all that it scores is embedded.
    """

    @cache
    def build_embedder() -> _Embedder:
        system = load_system()
        frontend_names = [*vector_set_names, *(system.frontend_dimensions if with_model else ())]
        return _Embedder(system, frontend_names, source.min_speech, progress)

    trial_list = None
    recordings = None
    if source.trials:
        if source.folds:
            raise InputError("--trials fixes the test speakers, so it cannot be combined with --folds.")
        trial_list = read_trial_list(source.trials, source.enrolments)
        train_sets, test_sets, trial_list = _open_trial_sets(source, trial_list, build_embedder)
        test_path = Path(source.test or source.corpus)
        trial_list = _exclude_skipped_recordings(trial_list, test_path, get_by_vector_set(test_sets, ""))
    elif source.test or source.enrolments or source.test_labels:
        raise InputError("--test, --test-labels and --enrolments need --trials, which names the recordings to compare.")
    else:
        content = open_corpus(source.corpus, source.labels, source.speaker_level, source.path_pattern)
        if isinstance(content, Corpus):
            recordings = content
            content = _embed_labeled_corpus(content, source, build_embedder())
        train_sets = test_sets = content
    if source.min_speech is not None and not build_embedder.cache_info().currsize:
        raise InputError("--min-speech applies to recordings, and these are vectors: give it to `spkcore embed`.")
    studies = {
        name: Study(
            get_by_vector_set(train_sets, name),
            test=get_by_vector_set(test_sets, name) if trial_list else None,
            trial_list=trial_list,
            by=source.by or "",
            folds=source.folds or 0,
        )
        for name in _list_names_with_default(train_sets, vector_set_names)
    }
    return OpenedStudies(studies, test_sets, recordings)

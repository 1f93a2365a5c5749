"""The division of a study's vectors into training and test rows, such that no test speaker or vector is trained on."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.corpus.copies import REPEATED_VECTORS, CopyIndex
from spkcore.corpus.splits import assign_speaker_folds, ensure_train_eval_split, summarize_speakers
from spkcore.experiment.trial_list import ResolvedTrialList
from spkcore.io.labels import UNLABELED_RECORDINGS
from spkcore.system.backend_fit import BackendFitter
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

MIN_SPEAKERS_PER_TEST_FOLD = 2
MAX_FOLDS = 50


class Fold:
    """A training set, which has no speaker of the test rows that it is used for."""

    def __init__(self, vectors: VectorSet, is_training: np.ndarray) -> None:
        self._vectors = vectors
        self._is_training = is_training

    @cached_property
    def train(self) -> VectorSet:
        """The training vectors."""
        return self._vectors if self._is_training.all() else self._vectors.select_rows(self._is_training)

    @cached_property
    def fitter(self) -> BackendFitter:
        """The back ends' fitter, with its cache."""
        return BackendFitter(self.train)


class Partition(NamedTuple):
    """The test rows, the folds, and the index of the fold that tests each row."""

    eval: VectorSet
    folds: list[Fold]
    fold_indices: np.ndarray
    notes: tuple[Notice, ...]


def _extend_to_sources(mask: np.ndarray, labels: pd.DataFrame) -> np.ndarray:
    """Extend a mask of rows to every row of their source recordings."""
    return labels["source"].isin(labels["source"][mask].unique()).to_numpy()


def drop_repeated_rows(test_set: VectorSet, copy_index: CopyIndex) -> tuple[VectorSet, list[Notice]]:
    """Drop each row that repeats an earlier vector, unless it is another channel of the same source."""
    labels = test_set.labels
    original_rows = copy_index.find_originals()
    originals = labels.iloc[original_rows].reset_index(drop=True)
    is_repeat = (original_rows != np.arange(len(labels))) & (labels["channel"] == originals["channel"]).to_numpy()
    has_other_source = (labels["source"] != originals["source"]).to_numpy()
    example = (is_repeat | has_other_source).argmax()
    is_repeat |= _extend_to_sources(has_other_source, labels)
    if not is_repeat.any():
        return test_set, []
    text = (
        f"Left out {is_repeat.sum():,} of the {len(labels):,} test vectors, which repeat another test vector, "
        f"as {labels['id'][example]!r} repeats {originals['id'][example]!r}."
    )
    return test_set.select_rows(~is_repeat), [Notice(REPEATED_VECTORS, text)]


def _build_fold(train: VectorSet, test_set: VectorSet, copy_index: CopyIndex) -> tuple[Fold, list[Notice]]:
    """Leave out of `train` the test speakers, and the copies of test vectors.

    A training speaker is a test speaker under another name if most of its rows are copies, or if a copy has a test id.
    """
    speakers = train.labels["speaker"]
    is_labeled = (speakers != "").to_numpy()
    is_copy = _extend_to_sources(copy_index.find_copies(train.vectors), train.labels) & is_labeled
    copy_shares = pd.Series(is_copy).groupby(speakers).transform("mean").to_numpy(float)
    is_copy |= copy_shares > 0.5
    copies = train.labels[is_copy]
    test_speakers = {*test_set.labels["speaker"].unique(), *copies.merge(test_set.labels[["id"]])["speaker"]}
    is_test_speaker = speakers.isin(test_speakers).to_numpy() & is_labeled
    is_copy &= ~is_test_speaker
    notes = []
    if is_test_speaker.any():
        names = format_truncated_list(speakers[is_test_speaker].unique(), 3)
        text = (
            f"Left out {is_test_speaker.sum():,} of the {len(speakers):,} training vectors, which are of test speakers"
        )
        notes.append(Notice("test_speakers_excluded", f"{text}: {names}."))
    if is_copy.any():
        text = (
            f"Left out {is_copy.sum():,} of the {len(speakers):,} training vectors, which are copies of test vectors "
            f"under other names: {format_truncated_list(train.labels['id'][is_copy], 3)}."
        )
        notes.append(Notice("test_copies_excluded", text))
    is_training = ~(is_test_speaker | is_copy)
    if notes and not (is_training & is_labeled).any():
        raise InputError(f"No vector is left to train on. {' '.join(notes)}")
    return Fold(train, is_training), notes


def partition_by_split(vectors: VectorSet) -> Partition:
    """Train on the train split and test on the eval split. A set without one is split by speaker."""
    labels, split_notes = ensure_train_eval_split(vectors.labels)
    vectors = replace(vectors, labels=labels)
    test_set = vectors.select_split("eval")
    copy_index = CopyIndex(test_set)
    test_set, repeat_notes = drop_repeated_rows(test_set, copy_index)
    fold, training_notes = _build_fold(vectors.select_split("train"), test_set, copy_index)
    notes = (*vectors.notes, *split_notes, *repeat_notes, *training_notes)
    return Partition(test_set, [fold], np.zeros(len(test_set.labels), int), notes)


def check_fold_count(labels: pd.DataFrame, fold_count: int) -> None:
    """Raise an InputError unless every fold can test at least two speakers with repeat recordings."""
    speaker_count = int(summarize_speakers(labels)["has_target_trials"].sum())
    max_fold_count = min(MAX_FOLDS, speaker_count // MIN_SPEAKERS_PER_TEST_FOLD)
    if not 2 <= fold_count <= max_fold_count:
        raise InputError(
            f"folds must be from 2 to {MAX_FOLDS}, with {MIN_SPEAKERS_PER_TEST_FOLD} speakers who have repeat "
            f"recordings in each fold: got {fold_count} for {speaker_count:,} such speakers."
        )


def partition_by_folds(vectors: VectorSet, fold_count: int) -> Partition:
    """Test each speaker in one of `fold_count` folds, which trains on the speakers of the others."""
    notes = list(vectors.notes)
    splits = vectors.labels["split"]
    if {"train", "eval"} <= set(splits.unique()):
        text = (
            "The folds replace the corpus's own split. If the front end was trained on its train speakers, "
            "the error rates are optimistic."
        )
        notes.append(Notice("split_ignored", text))
    test_set = vectors.select_rows(splits.isin(["train", "eval"]) & (vectors.labels["speaker"] != ""))
    check_fold_count(test_set.labels, fold_count)
    test_set, repeat_notes = drop_repeated_rows(test_set, CopyIndex(test_set))
    fold_indices = assign_speaker_folds(test_set.labels, fold_count)
    text = (
        f"All {test_set.labels['speaker'].nunique():,} speakers are tested, by {fold_count}-fold cross-validation: "
        "a trial pairs speakers of one fold, and the folds' scores are pooled."
    )
    folds = [Fold(test_set, fold_indices != index) for index in np.unique(fold_indices)]
    return Partition(test_set, folds, fold_indices, (*notes, *repeat_notes, Notice("cross_validation", text)))


def partition_by_trial_list(
    vectors: VectorSet, resolved: ResolvedTrialList, copy_index: CopyIndex, is_one_set: bool
) -> Partition:
    """Test on the rows of a trial list, and train on the train split. With `is_one_set`, `vectors` holds both."""
    test_set = resolved.test_set
    if vectors.vectors.shape[1] != test_set.vectors.shape[1] or (
        vectors.frontend and test_set.frontend and vectors.frontend != test_set.frontend
    ):
        origins = [
            f"{vector_set.vectors.shape[1]} dimensions" + (vector_set.frontend and f" from {vector_set.frontend}")
            for vector_set in (vectors, test_set)
        ]
        raise InputError(f"The training vectors have {origins[0]}, but the test vectors {origins[1]}.")
    is_training = (vectors.labels["split"] == "train").to_numpy(copy=True)
    if is_one_set:
        is_training[resolved.source_rows] = False
    fold, training_notes = _build_fold(vectors.select_rows(is_training), test_set, copy_index)
    training_labels = fold.train.labels
    if ((training_labels["session"] == "") & (training_labels["speaker"] != "")).any():
        text = (
            "Training vectors lack session labels, so the trials among training speakers that calibrate a system "
            "or choose its settings may be easier than the key's."
        )
        training_notes.append(Notice("training_without_sessions", text))
    # Test rows need no speaker labels, and the fitter reports unlabeled training rows.
    reader_notes = [note for note in (*vectors.notes, *test_set.notes) if note.code != UNLABELED_RECORDINGS]
    return Partition(test_set, [fold], np.zeros(len(test_set.labels), int), (*reader_notes, *training_notes))

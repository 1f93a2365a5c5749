"""Validation of a corpus that is added to the workspace: unusable recordings, duplicates and the train/eval split."""

from functools import partial
from typing import ClassVar, NamedTuple

import pandas as pd
from msgspec import field
from msgspec.structs import replace

from spkcore.corpus.duplicates import find_similar_speakers
from spkcore.corpus.inspection import inspect_corpus, summarize_splits
from spkcore.corpus.mislabels import find_mislabeled_vectors
from spkcore.corpus.splits import ensure_train_eval_split
from spkcore.storage.record import FrozenRecord
from spkcore.system.held_out import relax_trial_constraints
from spkcore.system.label_check import inspect_with_model
from spkcore.system.model import read_model
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback

MAX_DURATION_SAMPLES = 20_000


class CorpusReport(FrozenRecord, frozen=True, eq=False):
    """What validation found.

    summary               the table of `summarize_splits`
    durations             `split` and `seconds` of a random sample of the recordings
    problems              `CorpusInspection.problems` without the paths; empty for a vector set
    duplicate_recordings  `CorpusInspection.duplicates`; empty for a vector set
    duplicate_speakers    the table of `find_similar_speakers`; empty for audio
    mislabeled            the table of `select_mislabeled`
    """

    KIND: ClassVar[str] = "Report"

    summary: pd.DataFrame = field(name="summary")
    durations: pd.DataFrame = field(name="seconds")
    problems: pd.DataFrame = field(name="problems")
    duplicate_recordings: pd.DataFrame = field(name="duplicates")
    duplicate_speakers: pd.DataFrame = field(name="alike")
    notes: tuple[Notice, ...] = field(name="notes")
    mislabeled: pd.DataFrame = field(name="mislabeled", default_factory=pd.DataFrame)


class ValidationResult(NamedTuple):
    corpus: Corpus | VectorSet  # the rows with speech, with their split
    report: CorpusReport
    error: str  # why the corpus cannot be used for training, or ""


def validate_corpus(
    corpus: Corpus | VectorSet, progress: ProgressCallback, checks_labels: bool = True
) -> ValidationResult:
    """Drop unusable recordings, find duplicates and assign a split. Raise InputError if no recording is usable.

    With `checks_labels`, the bundled model checks the speaker labels of recordings.
    """
    inspection_notes: tuple[Notice, ...] = ()
    labels = corpus.labels
    problems = duplicate_recordings = duplicate_speakers = pd.DataFrame()
    if isinstance(corpus, Corpus):
        inspect_recordings = partial(inspect_with_model, read_model()) if checks_labels else inspect_corpus
        inspection = inspect_recordings(corpus, progress, use_base_names=True)
        mislabeled = inspection.mislabeled
        inspection_notes = inspection.notes
        labels = inspection.labels
        duplicate_recordings = inspection.duplicates
        problems = inspection.problems.drop(columns="path")
        if labels.empty:
            raise InputError(f"None of the {len(problems):,} recordings can be used: {problems['cause'].iloc[0]}")
    else:
        duplicate_speakers = find_similar_speakers(corpus)
        mislabeled = find_mislabeled_vectors(corpus)

    validation_error = ""
    split_notes: tuple[Notice, ...] = ()
    try:
        labels, split_notes = _assign_training_split(labels)
    except InputError as error:  # the corpus can still be used to adapt a model
        validation_error = str(error)
    stored_labels = _append_short_recordings(labels, inspection.too_short) if isinstance(corpus, Corpus) else labels
    corpus = replace(corpus, labels=stored_labels, notes=(*corpus.notes, *split_notes))

    durations = labels[["split", "seconds"]].dropna()
    report = CorpusReport(
        summary=summarize_splits(labels),
        durations=durations.sample(min(len(durations), MAX_DURATION_SAMPLES), random_state=0),
        problems=problems,
        duplicate_recordings=duplicate_recordings,
        duplicate_speakers=duplicate_speakers,
        notes=corpus.notes + inspection_notes,
        mislabeled=mislabeled,
    )
    return ValidationResult(corpus, report, validation_error)


def _append_short_recordings(labels: pd.DataFrame, short_labels: pd.DataFrame) -> pd.DataFrame:
    """Store the recordings that a lower minimum speech duration can use, in their speakers' splits."""
    splits_by_speaker = labels.drop_duplicates("speaker").set_index("speaker")["split"]
    splits = short_labels["speaker"].map(splits_by_speaker).fillna(short_labels["split"])
    return pd.concat([labels, short_labels.assign(split=splits.astype("str"))], ignore_index=True)


def _assign_training_split(labels: pd.DataFrame) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """Return labels with a speaker-disjoint split, and notices. A corpus too small to split is all training data.

    `relax_trial_constraints` is called for its check: it raises InputError if no calibration trials can be built.
    """
    try:
        split_labels, notes = ensure_train_eval_split(labels)
        relax_trial_constraints(split_labels[split_labels["split"] != "eval"])
        return split_labels, notes
    except InputError:
        has_own_split = (labels["split"] == "eval").nunique() > 1
        if has_own_split:
            raise
    relax_trial_constraints(labels)
    notice = Notice(
        "no_evaluation_split",
        "Too few speakers have two sessions to hold any out for evaluation, so all are used for training.",
    )
    return labels.assign(split=labels["split"].replace("eval", "train")), (notice,)

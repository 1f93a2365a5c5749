"""Partitions of a label table that keep test speakers or test sessions out of training."""

from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.types.corpus import Corpus
from spkcore.types.labels import encode_labels
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

Dataset = TypeVar("Dataset", bound=Corpus | VectorSet)

SUBSAMPLED = "subsampled"

FOLD_COUNT = 4  # for both cross-fitting and cross-validation
CALIBRATION_FOLD = FOLD_COUNT  # of the speakers who train nothing, and alone calibrate
SUBSAMPLE_ROW_COUNTS = {"training": 100_000, "test": 10_000}
MIN_SUBSAMPLED_RECORDINGS = 4  # per speaker
MIN_COMPARISON_SPEAKERS = 4  # with target trials
MIN_SPEAKERS_FOR_QUARTER_SPLIT = 16
LARGE_CORPUS_EVAL_SPEAKERS = 500


class IdentificationSplit(NamedTuple):
    """Boolean masks of the enrollment rows and the test rows of a label table."""

    enroll_mask: np.ndarray
    test_mask: np.ndarray
    notes: tuple[Notice, ...]


def summarize_speakers(labels: pd.DataFrame) -> pd.DataFrame:
    """Return `sex` and `has_target_trials` for each labeled speaker, indexed by sorted name.

    A target trial needs two source recordings from different sessions.
    """
    labeled = labels[labels["speaker"] != ""]
    speaker_indices, speaker_names = pd.factorize(labeled["speaker"], sort=True)
    sources, _ = pd.factorize(labeled["source"])
    sessions = encode_labels(labeled["session"])
    sessions = np.where(sessions < 0, -1 - sources, sessions)  # a recording of unknown session is a session of its own
    by_speaker = pd.DataFrame({"source": sources, "session": sessions}).groupby(speaker_indices)
    has_target_trials = (by_speaker.max() > by_speaker.min()).all(axis=1).to_numpy()
    sexes = labeled["sex"].groupby(speaker_indices).first()
    summary = pd.DataFrame({"sex": sexes, "has_target_trials": has_target_trials})
    return summary.set_axis(speaker_names.rename("speaker"))


def assign_speaker_folds(labels: pd.DataFrame, fold_count: int = 5, seed: int = 0) -> np.ndarray:
    """Return each row's fold, from 0, or -1 where the speaker is unknown. No speaker is in two folds.

    Speakers are assigned round-robin, stratified by sex and by whether they have target trials. Speakers who share a
    value of the optional group column `kin`, such as relatives, get the same fold.
    """
    if "kin" in labels:
        groups = labels["kin"].fillna("")
        labels = labels.assign(speaker=labels["kin"].where(groups != "", labels["speaker"]))
    shuffled_speakers = summarize_speakers(labels).sample(frac=1, random_state=seed)
    speaker_order = shuffled_speakers.sort_values(["has_target_trials", "sex"], ascending=False, kind="stable").index
    ranks = speaker_order.get_indexer(labels["speaker"])
    return np.where(ranks < 0, -1, ranks % fold_count)


def check_disjoint_speakers(labels: pd.DataFrame) -> None:
    """Raise an InputError if a speaker is both in the eval split and outside it."""
    is_eval = labels["split"] == "eval"
    eval_speakers = set(labels["speaker"][is_eval].unique())
    other_speakers = set(labels["speaker"][~is_eval].unique())
    if overlap := sorted((eval_speakers & other_speakers) - {""}):
        raise InputError(
            f"{len(overlap)} of the speakers are in both the train and the eval split ({', '.join(overlap[:5])}), "
            "which makes error rates optimistic: give each speaker one split, or remove the split column to have "
            "one made."
        )


def select_training_rows(corpus: Dataset) -> Dataset:
    """Return the corpus without its eval split, after checking that the two share no speaker."""
    check_disjoint_speakers(corpus.labels)
    is_training = corpus.labels["split"] != "eval"
    if not is_training.any():
        raise InputError("The whole corpus is in the eval split, so there is nothing to train on.")
    if isinstance(corpus, VectorSet):
        return corpus if is_training.all() else corpus.select_rows(is_training)
    return replace(corpus, labels=corpus.labels[is_training].reset_index(drop=True))


def ensure_train_eval_split(labels: pd.DataFrame, seed: int = 0) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """Return the table with speaker-disjoint train and eval splits, and notes.

    An existing split is checked and preserved. Otherwise a quarter of the speakers become eval: half if there are
    few, and about 500 if there are many thousands.
    """
    is_eval = labels["split"] == "eval"
    if is_eval.all():
        labels = labels.assign(split="train")
    elif is_eval.any():
        check_disjoint_speakers(labels)
        return labels, ()
    speakers = summarize_speakers(labels)
    usable_count = int(speakers["has_target_trials"].sum())
    if usable_count < MIN_COMPARISON_SPEAKERS:
        raise InputError(
            f"Speakers need repeat recordings: a comparison takes at least {MIN_COMPARISON_SPEAKERS} speakers with "
            f"two recordings from different sessions, and this corpus has {usable_count} among its {len(speakers)}."
        )
    if usable_count < MIN_SPEAKERS_FOR_QUARTER_SPLIT:
        fold_count = 2
    else:
        fold_count = max(4, usable_count // LARGE_CORPUS_EVAL_SPEAKERS)
    is_held_out = assign_speaker_folds(labels, fold_count, seed) == 0
    # The augmented rows of a held-out speaker must not be trained on either.
    splits = labels["split"].mask(is_held_out, np.where(labels["split"] == "train", "eval", "unused"))
    held_out_count = labels["speaker"][is_held_out].nunique()
    message = (
        f"The corpus is not split, so {held_out_count:,} of its {len(speakers):,} speakers are held out for testing."
    )
    return labels.assign(split=splits), (Notice("split_created", message),)


def _rank_recordings_within_speaker(labels: pd.DataFrame) -> np.ndarray:
    """Rank each speaker's source recordings in a seeded random order. Rows of one source share a rank."""
    sources, _ = pd.factorize(labels["source"])
    source_speakers = pd.Series(encode_labels(labels["speaker"])).groupby(sources).first()
    shuffled = source_speakers.sample(frac=1, random_state=0)
    return shuffled.groupby(shuffled).cumcount().sort_index().to_numpy()[sources]


def subsample_recordings(vector_set: VectorSet) -> VectorSet:
    """Return a seeded sample of about `SUBSAMPLE_ROW_COUNTS` rows, with a note.

    Every speaker remains, with a capped number of recordings, and a recording retains all its augmented rows.
    """
    ranks = _rank_recordings_within_speaker(vector_set.labels)
    is_eval = (vector_set.labels["split"] == "eval").to_numpy()
    is_selected = np.zeros(len(ranks), bool)
    descriptions = []
    for partition, in_partition in {"training": ~is_eval, "test": is_eval}.items():
        cumulative_row_counts = np.cumsum(np.bincount(ranks[in_partition]))
        max_recordings = int(np.searchsorted(cumulative_row_counts, SUBSAMPLE_ROW_COUNTS[partition], "right"))
        max_recordings = max(MIN_SUBSAMPLED_RECORDINGS, max_recordings)
        in_sample = in_partition & (ranks < max_recordings)
        is_selected |= in_sample
        if in_sample.sum() < in_partition.sum():
            descriptions.append(
                f"{in_sample.sum():,} of the {in_partition.sum():,} {partition} vectors "
                f"(up to {max_recordings:,} recordings a speaker)"
            )
    if not descriptions:
        return vector_set
    notice = Notice(SUBSAMPLED, f"This is a seeded sample: {' and '.join(descriptions)}.")
    return replace(vector_set.select_rows(is_selected), notes=(notice, *vector_set.notes))


def split_for_identification(labels: pd.DataFrame) -> IdentificationSplit:
    """Divide the rows of one channel for closed-set identification. The `split` column is ignored.

    The test is a speaker's last session, in natural sort order, or the last quarter of the recordings of a speaker
    without sessions. Speakers with only one session or recording are excluded.
    """
    is_labeled = labels["speaker"] != ""
    names_session = labels["session"] != ""
    has_sessions = names_session.groupby(labels["speaker"]).transform("any")
    unit_name = "session" if has_sessions.any() else "recording"
    is_eligible = is_labeled & (names_session | ~has_sessions)
    sort_keys = labels["session"].str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)
    units = np.where(has_sessions, pd.factorize(sort_keys, sort=True)[0], pd.factorize(labels["source"])[0])

    speakers = labels["speaker"].where(is_eligible)
    unit_ranks = pd.Series(units, labels.index).groupby(speakers).rank(method="dense")
    unit_counts = unit_ranks.groupby(speakers).transform("max")
    test_unit_counts = np.where(has_sessions, 1, np.ceil(unit_counts / 4))
    is_included = (unit_counts > 1).to_numpy()
    test_mask = is_included & (unit_ranks > unit_counts - test_unit_counts).to_numpy()

    speaker_count = labels["speaker"][test_mask].nunique()
    if speaker_count < 2:
        raise InputError(
            f"Identification needs at least 2 speakers with two {unit_name}s each, and this corpus has {speaker_count}."
        )
    notes = []
    if sessionless_count := labels["speaker"][test_mask & ~has_sessions].nunique():
        scope = f" for {sessionless_count} of its speakers" if has_sessions.any() else ""
        message = f"The corpus names no sessions{scope}, so the identification accuracy is optimistic."
        notes.append(Notice("identification_without_sessions", message))
    if excluded_count := labels["speaker"][is_labeled].nunique() - speaker_count:
        message = f"{excluded_count} speakers with only one {unit_name} are left out of identification."
        notes.append(Notice("identification_speakers_excluded", message))
    return IdentificationSplit(is_included & ~test_mask, test_mask, tuple(notes))

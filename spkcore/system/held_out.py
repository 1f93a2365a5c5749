"""Calibration by cross-fitting: each fold of training speakers is scored by back ends fitted on the other folds."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkcore.calibration.fit import (
    ScoredTrials,
    attach_reference_scores,
    concatenate_trials,
    fit_calibration,
    fit_channel_penalty,
)
from spkcore.calibration.held_out import count_speakers_with_targets, split_held_out_folds
from spkcore.calibration.model import Calibration
from spkcore.config import FusionConfig
from spkcore.corpus.splits import CALIBRATION_FOLD, FOLD_COUNT, assign_speaker_folds, summarize_speakers
from spkcore.corpus.trials import build_trials
from spkcore.system.corpus_compensation import CORPUS_COLUMN, get_corpus_names
from spkcore.system.model import System
from spkcore.types.labels import encode_labels
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, track_progress

MIN_SPEAKERS_PER_FOLD = 2
MIN_TRAINING_SPEAKERS = 4
LARGE_CORPUS_FOLD_SPEAKERS = 200  # a corpus with `FOLD_COUNT` times as many holds out a single fold of this size
MAX_FOLD_TRIALS = 30_000  # targets, and as many non-targets
MAX_SINGLE_SESSION_TRIALS = 2500
MAX_ENROLLMENT_SIZE = 3
MULTI_ENROLLMENT_FRACTION = 0.2
ENROLLMENT_GROUP_COLUMNS = ["speaker", "session", "channel", "split"]
LABEL_SEPARATOR = "\n"
MIN_SESSION_ID_FRACTION = 0.95
MIN_INFERRED_SESSION_SPEAKERS = 20  # with two sessions; half of the speakers suffice in a smaller corpus

SESSIONS_IGNORED = Notice(
    "sessions_ignored",
    "Too few speakers have two named sessions, so the calibration is optimistic about new sessions.",
)
SESSIONS_FROM_IDS = Notice(
    "sessions_from_ids",
    "The corpus names no sessions, so the calibration takes them from ids of the form SPEAKER-SESSION-NUMBER. "
    "If that part is no session, the calibration is optimistic about new sessions.",
)


class HeldOutSystem(NamedTuple):
    """A system that was fitted without one fold, and its front ends' embeddings of every row."""

    system: System
    embeddings_by_frontend: Mapping[str, np.ndarray]


def _infer_sessions(labels: pd.DataFrame) -> pd.DataFrame | None:
    """Return `labels` with the sessions of ids such as `19-198-0001`, or None if too few ids or speakers have them.

    A Kaldi utt2spk names no sessions, and same-session targets make a calibration far too steep. A wrong inference only
    removes some target trials.
    """
    suffixes = [
        source.removeprefix(speaker) if source.startswith(speaker) else ""
        for source, speaker in zip(labels["source"], labels["speaker"], strict=True)
    ]
    sessions = pd.Series(suffixes, labels.index, "str").str.extract(r"^[-_/](.+?)[-_/].", expand=False).fillna("")
    if (sessions != "").sum() < MIN_SESSION_ID_FRACTION * (labels["speaker"] != "").sum():
        return None
    inferred_labels = labels.assign(session=sessions)
    required_count = min(MIN_INFERRED_SESSION_SPEAKERS, count_speakers_with_targets(labels) / 2)
    if count_speakers_with_targets(inferred_labels) < max(required_count, MIN_TRAINING_SPEAKERS):
        return None
    return inferred_labels


def relax_trial_constraints(labels: pd.DataFrame) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """Return labels that give trials, and notices. A small corpus loses its session or sex labels.

    Raises InputError if the corpus is too small even then.
    """
    notices: tuple[Notice, ...] = ()
    if (labels["session"] == "").all() and (inferred_labels := _infer_sessions(labels)) is not None:
        labels = inferred_labels
        notices = (SESSIONS_FROM_IDS,)
    if (labels["session"] == "").all() or count_speakers_with_targets(labels) < MIN_TRAINING_SPEAKERS:
        labels = labels.assign(session="")
        notices = (SESSIONS_IGNORED,)
    speakers = summarize_speakers(labels)
    usable_count = int(speakers["has_target_trials"].sum())
    if len(speakers) < 2:
        raise InputError(f"Training needs several speakers, but this corpus has {len(speakers) or 'none labelled'}.")
    if usable_count < MIN_TRAINING_SPEAKERS:
        raise InputError(
            f"Speakers need repeat recordings: it takes at least {MIN_TRAINING_SPEAKERS} speakers with two recordings "
            f"each, and this corpus has {usable_count} among its {len(speakers)}."
        )
    if speakers["sex"].value_counts().max() <= FOLD_COUNT:  # no fold would have a same-sex non-target trial
        labels = labels.assign(sex="")
    return labels, notices


def score_calibration_trials(
    system: System, embeddings: np.ndarray, labels: pd.DataFrame, max_trials: int = MAX_FOLD_TRIALS
) -> ScoredTrials | None:
    """Build and score the trials among these rows. Returns None if there are none."""
    trials = build_trials(labels, max_trials=max_trials)
    first_rows, enrollment_indices = np.unique(trials.enroll_indices, return_inverse=True)
    enrollment_rows = _sample_enrollment_rows(labels, first_rows)
    sources = encode_labels(labels["source"])
    is_valid = (sources[enrollment_rows[enrollment_indices]] != sources[trials.test_indices, None]).all(axis=1)
    if not is_valid.any():
        return None
    enrollments = [embeddings[np.unique(rows)] for rows in enrollment_rows]
    scores, quality = system.compute_subsystem_scores(
        enrollments, embeddings, enrollment_indices[is_valid], trials.test_indices[is_valid]
    )
    session_hashes = _hash_sessions(labels)
    session_pair_ids = session_hashes[trials.enroll_indices] + session_hashes[trials.test_indices]
    return ScoredTrials(scores, quality, trials.is_target[is_valid], session_pair_ids[is_valid])


def _sample_enrollment_rows(labels: pd.DataFrame, first_rows: np.ndarray) -> np.ndarray:
    """Return the rows of each enrolment, shape (enrolments, `MAX_ENROLLMENT_SIZE`), with repeats as padding.

    `MULTI_ENROLLMENT_FRACTION` of them get further recordings from the session and channel of their first row.
    """
    rng = np.random.default_rng(0)
    rows_by_group = labels.groupby(ENROLLMENT_GROUP_COLUMNS).indices
    groups = labels[ENROLLMENT_GROUP_COLUMNS].iloc[first_rows].itertuples(index=False, name=None)
    enrollment_rows = np.repeat(first_rows[:, None], MAX_ENROLLMENT_SIZE, axis=1)
    extension_mask = rng.random(len(first_rows)) < MULTI_ENROLLMENT_FRACTION
    for rows, group, is_extended in zip(enrollment_rows, groups, extension_mask, strict=True):
        if is_extended:
            rows[1:] = rng.choice(rows_by_group[group], MAX_ENROLLMENT_SIZE - 1)
    return enrollment_rows


def _hash_sessions(labels: pd.DataFrame) -> np.ndarray:
    """Hash each row's speaker and session. A recording without a session label is a session of its own."""
    speakers = labels["speaker"].str.partition(LABEL_SEPARATOR)[0]  # without the suffix of `_restrict_to_channels`
    sessions = labels["session"].where(labels["session"] != "", labels["source"])
    return pd.util.hash_pandas_object(speakers + LABEL_SEPARATOR + sessions, index=False).to_numpy()


def _restrict_to_channels(labels: pd.DataFrame) -> pd.DataFrame:
    """Return labels under which both sides of every trial have the same channel."""
    suffix = LABEL_SEPARATOR + labels["channel"]
    return labels.assign(speaker=labels["speaker"] + suffix, sex=labels["sex"] + suffix)


def _select_folds(labels: pd.DataFrame) -> list[np.ndarray]:
    """Return the row masks to hold out, one at a time."""
    if "fold" in labels and (is_calibration_row := (labels["fold"] == CALIBRATION_FOLD).to_numpy()).any():
        return [is_calibration_row]
    speaker_count = count_speakers_with_targets(labels)
    if speaker_count >= FOLD_COUNT * LARGE_CORPUS_FOLD_SPEAKERS:
        return [assign_speaker_folds(labels, speaker_count // LARGE_CORPUS_FOLD_SPEAKERS) == 0]
    # Cross-fitted embeddings keep their folds, so that one extractor made both sides of every trial.
    fold_indices = labels["fold"].to_numpy() if "fold" in labels else None
    return split_held_out_folds(labels, MIN_SPEAKERS_PER_FOLD, fold_indices)


def _score_held_out_rows(
    held_out: HeldOutSystem, labels: pd.DataFrame, max_trials: int = MAX_FOLD_TRIALS
) -> list[ScoredTrials]:
    """Return the trials within each corpus of these rows. Those across corpora would be too easy."""
    parts = []
    for _, rows in labels.groupby(get_corpus_names(labels)):
        blocks = {name: embeddings[rows.index] for name, embeddings in held_out.embeddings_by_frontend.items()}
        embeddings = held_out.system.join_embeddings(blocks, rows)
        if trials := score_calibration_trials(held_out.system, embeddings, rows.reset_index(drop=True), max_trials):
            parts.append(trials)
    return parts


def _mark_single_session_corpora(labels: pd.DataFrame) -> pd.Series:
    """Mark the rows of each corpus in which no speaker has two sessions, unless that holds for every corpus."""
    session_counts = labels.groupby("speaker")["session"].transform("nunique")
    is_single_session = session_counts.groupby(get_corpus_names(labels)).transform("max") < 2
    return is_single_session & ~is_single_session.all()


def cross_fit_calibration(
    fit_without_rows: Callable[[pd.Index], HeldOutSystem],
    labels: pd.DataFrame,
    fusion: FusionConfig,
    progress: ProgressCallback,
) -> Calibration:
    """Fit a calibration on the trials within each fold of `labels`, whose index gives the rows of the embeddings.

    The rows of the calibration split form same-channel trials, on which the channel penalty is fitted.

    With `fusion.corpus_compensation`, a corpus without repeat sessions adds a small sample of trials, for its real
    non-targets on one microphone. Its targets are easy, so the reported error rates exclude them. The fit needs them
    all the same: without them it would learn that the corpus's durations and clarity indicate an impostor.
    """
    if not fusion.corpus_compensation:
        labels = labels.drop(columns=CORPUS_COLUMN, errors="ignore")
    is_single_session = _mark_single_session_corpora(labels)
    is_same_channel = labels["split"] == "calibration"
    is_original = labels["id"] == labels["source"]
    fold_masks = _select_folds(labels)
    ordinary_parts = []
    same_channel_parts = []
    single_session_parts = []
    for fold_mask in track_progress(fold_masks, len(fold_masks), "Calibrating on held-out speakers", progress):
        held_out = fit_without_rows(labels.index[fold_mask])
        is_selected = fold_mask & (labels["speed"] == 1) & ~is_single_session
        ordinary_parts += _score_held_out_rows(held_out, labels[is_selected & ~is_same_channel])
        same_channel_rows = _restrict_to_channels(labels[is_selected & is_same_channel])
        same_channel_parts += _score_held_out_rows(held_out, same_channel_rows)
        single_session_rows = labels[fold_mask & is_single_session & is_original].assign(session="")
        single_session_parts += _score_held_out_rows(held_out, single_session_rows, MAX_SINGLE_SESSION_TRIALS)

    reference_trials = concatenate_trials(ordinary_parts) if ordinary_parts else None
    if reference_trials is None or not reference_trials.has_both_classes:
        raise InputError(
            "The held-out speakers give no trials of both kinds to calibrate on: add speakers or recordings."
        )
    speaker_count = labels["speaker"][np.any(fold_masks, axis=0) & ~is_single_session].nunique()
    origin = f"trials among {speaker_count:,} held-out training speakers"
    trials = concatenate_trials([reference_trials, *single_session_parts])
    calibration = fit_calibration(trials, trials.count_session_pairs(), origin)
    if same_channel_parts:
        same_channel_trials = concatenate_trials(same_channel_parts)
        calibration = fit_channel_penalty(
            calibration, same_channel_trials, trials, fusion.channel_penalty_scale, fusion.channel_penalty_knot
        )
    return attach_reference_scores(calibration, reference_trials, origin)

"""Scoring a trial list that names recordings or vectors, as `spkcore score` does."""

from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spkcore.io.directory import read_listed_recordings
from spkcore.io.trial_matching import list_enrollment_ids, resolve_trials
from spkcore.scoring.scorer import score_cosine
from spkcore.system.extraction import embed_speech_data, join_vector_sets, load_speech_data
from spkcore.system.model import System
from spkcore.types.vector_set import VectorSet
from spkcore.utils.arrays import iterate_blocks, split_rows
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback
from spkcore.utils.text import format_truncated_list

EnrollmentIds = dict[str, list[str]] | None  # each enrolment's recording ids; None if each is one recording
TrialScorer = Callable[[Any, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Has the arguments of `System.score_trials`."""

MIN_BLOCK_TRIALS = 1 << 21
BLOCK_TRIALS_PER_EMBEDDING = 256  # Each block transforms the embeddings again, which must stay cheap.

COSINE_SCORES = Notice("cosine_scores", "The scores are plain cosines, not log likelihood ratios.")


class TrialListScores(NamedTuple):
    """A score for each trial. It is 0 for the `unscored_count` trials that depend on `unusable_ids`."""

    scores: np.ndarray
    notes: tuple[Notice, ...]
    unusable_ids: tuple[str, ...] = ()
    unscored_count: int = 0


def score_vector_trials(
    system: System | None,
    trials: pd.DataFrame,
    enrollments: EnrollmentIds,
    vector_set: VectorSet,
    name: str,
    skipped_ids: Sequence[str] = (),
) -> TrialListScores:
    """Score trials over the ids of `vector_set`, which messages call `name`. Without a `system`, use the cosine.

    `skipped_ids` are the recordings that have no vector because they were unusable. Their trials get 0.
    """
    notes = vector_set.notes
    if system is None:
        notes += (COSINE_SCORES,)
    else:
        system.check_embeddings(vector_set.frontend, vector_set.vectors.shape[1], name)
    unusable_ids = tuple(pd.Index(skipped_ids, dtype="str").difference(vector_set.labels["id"], sort=False))
    if unusable_ids:
        text = f"{name} has no vector for {len(unusable_ids):,} unusable recordings: "
        notes += (Notice("recordings_without_vectors", f"{text}{format_truncated_list(unusable_ids)}."),)
    scorer = score_cosine if system is None else system.score_trials
    scores, unscored_count = _score_trials(scorer, trials, enrollments, vector_set, name, unusable_ids)
    return _report_scores(scores, notes, unusable_ids, unscored_count)


def are_foreign_embeddings(system: System, vector_set: VectorSet) -> bool:
    """Return whether the vectors are neither the embeddings of `system` nor those of another spkcore model."""
    if vector_set.frontend:
        return not vector_set.frontend.startswith("system-")
    return vector_set.vectors.shape[1] != system.embedding_dimension


def score_recording_trials(
    system: System,
    trials: pd.DataFrame,
    enrollments: EnrollmentIds,
    root: Path,
    min_speech_duration: float,
    progress: ProgressCallback,
) -> TrialListScores:
    """Score trials over the files under `root`. A trial without usable speech gets 0, which is no evidence."""
    from spkcore.frontend.speech_report import NoUsableRecordingError, report_skipped

    ids = [recording_id for group in list_enrollment_ids(trials, enrollments) for recording_id in group]
    corpus = read_listed_recordings(root, [*ids, *trials["test"].cat.categories])
    frontend_names = list(system.frontend_dimensions)
    try:
        speech_data = load_speech_data(system, corpus, frontend_names, (), progress, min_speech_duration)
    except NoUsableRecordingError as error:
        unusable_ids = tuple(corpus.labels["id"])
        scores, unscored_count = np.zeros(len(trials)), len(trials)
        notes = report_skipped(error.skipped_recordings, len(unusable_ids))
    else:
        unusable_ids = tuple(recording.id for recording in speech_data.skipped_recordings)
        vector_set = join_vector_sets(system, embed_speech_data(system, speech_data, frontend_names))
        scores, unscored_count = _score_trials(
            system.score_trials, trials, enrollments, vector_set, root.name, unusable_ids
        )
        notes = vector_set.notes
    return _report_scores(scores, notes, unusable_ids, unscored_count)


def _report_scores(
    scores: np.ndarray, notes: tuple[Notice, ...], unusable_ids: tuple[str, ...], unscored_count: int
) -> TrialListScores:
    if unscored_count:
        text = f"The score is 0, no evidence, for {unscored_count:,} of the {len(scores):,} trials: no usable speech."
        notes += (Notice("trials_without_speech", text),)
    return TrialListScores(scores, notes, unusable_ids, unscored_count)


def _score_blocks(
    scorer: TrialScorer, enrolled: Any, tests: np.ndarray, enrollment_codes: np.ndarray, test_codes: np.ndarray
) -> np.ndarray:
    """Call `scorer` on blocks of trials, which bounds its temporary arrays."""
    scores = np.empty(len(test_codes))
    block_size = max(MIN_BLOCK_TRIALS, BLOCK_TRIALS_PER_EMBEDDING * (len(enrolled) + len(tests)))
    for block in iterate_blocks(len(scores), 1, block_size):
        scores[block] = scorer(enrolled, tests, enrollment_codes[block].astype(int), test_codes[block].astype(int))
    return scores


def _score_trials(
    scorer: TrialScorer,
    trials: pd.DataFrame,
    enrollments: EnrollmentIds,
    vector_set: VectorSet,
    name: str,
    unusable_ids: Sequence[str] = (),
) -> tuple[np.ndarray, int]:
    """Return the scores, and the count of trials that get 0: their test or their whole enrolment is unusable."""
    embeddings = vector_set.vectors
    known_ids = pd.concat([vector_set.labels["id"], pd.Series(unusable_ids, dtype="str")], ignore_index=True)
    resolved = resolve_trials(trials, known_ids, name, enrollments)
    recordings, counts, enrollment_indices, test_rows, test_indices = resolved
    if not unusable_ids:
        enrolled = split_rows(embeddings[recordings], counts) if enrollments else embeddings[recordings]
        return _score_blocks(scorer, enrolled, embeddings[test_rows], enrollment_indices, test_indices), 0

    enrolled = [embeddings[rows[rows < len(embeddings)]] for rows in resolved.enrollment_rows]
    is_usable_enrollment = np.array([len(rows) > 0 for rows in enrolled])
    is_usable_test = test_rows < len(embeddings)
    is_scored = is_usable_enrollment[enrollment_indices] & is_usable_test[test_indices]
    scores = np.zeros(len(trials))
    if is_scored.any():
        scores[is_scored] = _score_blocks(
            scorer,
            list(compress(enrolled, is_usable_enrollment)),
            embeddings[test_rows[is_usable_test]],
            (is_usable_enrollment.cumsum() - 1)[enrollment_indices[is_scored]],
            (is_usable_test.cumsum() - 1)[test_indices[is_scored]],
        )
    return scores, int(np.count_nonzero(~is_scored))

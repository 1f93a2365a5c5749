"""Inspection of a corpus of recordings with a model, which also finds probably mislabeled recordings."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spkcore.audio.utterance import MIN_SPEECH_SECONDS, Utterance
from spkcore.corpus.inspection import CorpusInspection, inspect_corpus
from spkcore.corpus.mislabels import MIN_SCORED_RECORDINGS, select_mislabeled
from spkcore.system.model import System
from spkcore.types.corpus import Corpus
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress

MAX_CHECKED_RECORDINGS = 1000
MAX_SPEECH_FRAMES = 1500  # of each recording: 15 s
MAX_ENROLLMENT_RECORDINGS = 6
SAMPLED_RECORDINGS_PER_SPEAKER = 50


def find_mislabeled_recordings(system: System, labels: pd.DataFrame, embeddings: np.ndarray) -> pd.DataFrame:
    """Apply `select_mislabeled` to the model's scores of its `embeddings`, one for each row of `labels`."""
    speaker_indices, speakers = pd.factorize(labels["speaker"], sort=True)
    speaker_enrollments = []
    own_enrollments: dict[int, np.ndarray] = {}
    for speaker_index in range(len(speakers)):
        rows = np.flatnonzero(speaker_indices == speaker_index)
        # Evenly spaced rows, since neighbors tend to share a session or a mistake.
        enrollment_rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_ENROLLMENT_RECORDINGS)).astype(int)]
        speaker_enrollments.append(embeddings[enrollment_rows])
        if len(rows) > 1:
            own_enrollments |= {row: embeddings[enrollment_rows[enrollment_rows != row]] for row in rows.tolist()}
    own_scores = np.full(len(labels), np.nan)
    if scored_rows := list(own_enrollments):
        enrollments = list(own_enrollments.values())
        own_scores[scored_rows] = system.score_trials(enrollments, embeddings, np.arange(len(scored_rows)), scored_rows)

    def score_speakers(rows: np.ndarray) -> np.ndarray:
        test_indices, enrollment_indices = np.indices((len(rows), len(speakers))).reshape(2, -1)
        scores = system.score_trials(speaker_enrollments, embeddings[rows], enrollment_indices, test_indices)
        return scores.reshape(len(rows), len(speakers))

    return select_mislabeled(labels, own_scores, score_speakers)


def _sample_checked_ids(labels: pd.DataFrame, max_count: int) -> set[str]:
    """Select up to `max_count` labeled recordings, by whole speakers, since each is compared with its speaker's."""
    shuffled = labels[labels["speaker"] != ""].sample(frac=1, random_state=0)
    if len(shuffled) < MIN_SCORED_RECORDINGS or shuffled["speaker"].is_unique or shuffled["speaker"].nunique() < 2:
        return set()
    passes = shuffled.groupby("speaker").cumcount() // SAMPLED_RECORDINGS_PER_SPEAKER
    order = np.lexsort([pd.factorize(shuffled["speaker"])[0], passes])
    return set(shuffled["id"].iloc[order[:max_count]])


def inspect_with_model(
    system: System,
    corpus: Corpus,
    progress: ProgressCallback = ignore_progress,
    *,
    max_checked_count: int = MAX_CHECKED_RECORDINGS,
    min_speech_duration: float = MIN_SPEECH_SECONDS,
    use_base_names: bool = False,
) -> CorpusInspection:
    """Like `inspect_corpus`, and check the speaker labels of up to `max_checked_count` recordings."""
    system.get_audio_frontends()  # refuses a model without front ends
    checked_ids = _sample_checked_ids(corpus.labels, max_checked_count)
    embeddings_by_id = {}

    def embed_utterance(recording_id: str, utterance: Utterance) -> None:
        if recording_id in checked_ids:
            frame_indices = np.flatnonzero(utterance.speech_mask)[:MAX_SPEECH_FRAMES]
            embeddings_by_id[recording_id] = system.embed_utterance(utterance.select_speech_frames(frame_indices))

    inspection = inspect_corpus(
        corpus,
        progress,
        min_speech_duration=min_speech_duration,
        use_base_names=use_base_names,
        on_utterance=embed_utterance,
    )
    labels = inspection.labels[inspection.labels["id"].isin(list(embeddings_by_id))]
    if labels.empty:
        return inspection
    embeddings = np.stack([embeddings_by_id[recording_id] for recording_id in labels["id"]])
    notes = []
    if (labeled_count := np.count_nonzero(corpus.labels["speaker"] != "")) > len(checked_ids):
        message = (
            f"The speaker labels of {len(checked_ids):,} of the {labeled_count:,} recordings were checked: "
            f"`spkcore inspect --check-labels {labeled_count}` checks all."
        )
        notes.append(Notice("labels_partly_checked", message))
    return replace(inspection, mislabeled=find_mislabeled_recordings(system, labels, embeddings), notes=tuple(notes))

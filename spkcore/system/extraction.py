"""Applying a trained system to a whole corpus."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from spkcore.audio.utterance import MIN_SPEECH_SECONDS
from spkcore.augmentation.config import AugmentationConfig
from spkcore.system.model import System
from spkcore.system.trial_scoring import SEX_FRONTEND
from spkcore.system.voice_scorer import build_voice_scorer
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from spkcore.frontend.speech_data import SpeechData

MAX_LISTED_SPEAKERS = 5


def extract_frontend_vectors(
    system: System,
    corpus: Corpus,
    frontend_names: Sequence[str],
    channels: tuple[str, ...] = (),
    progress: ProgressCallback = ignore_progress,
    min_speech_duration: float = MIN_SPEECH_SECONDS,
) -> dict[str, VectorSet]:
    """Embed each usable recording, and its copies through the simulated `channels`, with the named front ends."""
    speech_data = load_speech_data(system, corpus, frontend_names, channels, progress, min_speech_duration)
    return embed_speech_data(system, speech_data, frontend_names)


def extract_vectors(
    system: System,
    corpus: Corpus,
    channels: tuple[str, ...] = (),
    progress: ProgressCallback = ignore_progress,
    min_speech_duration: float = MIN_SPEECH_SECONDS,
) -> VectorSet:
    """Return the embedding that the system scores, for each usable recording."""
    frontend_names = list(system.frontend_dimensions)
    vector_sets = extract_frontend_vectors(system, corpus, frontend_names, channels, progress, min_speech_duration)
    return join_vector_sets(system, vector_sets)


def load_speech_data(
    system: System,
    corpus: Corpus,
    frontend_names: Sequence[str],
    channels: tuple[str, ...],
    progress: ProgressCallback,
    min_speech_duration: float,
) -> "SpeechData":
    from spkcore.frontend.speech_data import SpeechData

    system.get_audio_frontends()  # refuses a model without front ends
    for name in frontend_names:
        if name not in system.frontends:
            raise InputError(f"This model has no front end called {name!r}: it has {', '.join(system.frontends)}.")
    fbank_configs = [system.frontends[name].fbank_config for name in frontend_names]
    augmentation = AugmentationConfig(channels)
    return SpeechData(corpus, augmentation, fbank_configs, 0, progress, min_speech_duration, build_voice_scorer(system))


def embed_speech_data(system: System, speech_data: "SpeechData", frontend_names: Sequence[str]) -> dict[str, VectorSet]:
    labels = speech_data.labels.drop(columns=["fold", "speed", "excerpt"])
    vector_sets = {}
    for name in frontend_names:
        embeddings = speech_data.extract_embeddings(system.frontends[name], f"Embedding with {name}")
        vector_sets[name] = VectorSet(embeddings, labels, system.frontend_fingerprints[name], speech_data.notes)
    return vector_sets


def join_vector_sets(system: System, vector_sets: dict[str, VectorSet]) -> VectorSet:
    """Concatenate the front ends' vector sets into the system's embeddings. A sex label overrides the classifier."""
    for name in system.frontend_dimensions:
        expected_fingerprint = system.frontend_fingerprints.get(name)
        if name not in vector_sets or expected_fingerprint not in (None, vector_sets[name].frontend):
            raise InputError(f"The model needs vectors from its own front end {name!r}, which this corpus lacks.")
    first_set = vector_sets[next(iter(system.frontend_dimensions))]
    embeddings_by_frontend = {name: vector_sets[name].vectors for name in system.frontend_dimensions}
    if SEX_FRONTEND in embeddings_by_frontend:
        labeled_sex = first_set.labels["sex"].map({"m": 1.0, "f": -1.0}).to_numpy(float)[:, None]
        predicted_sex = embeddings_by_frontend[SEX_FRONTEND]
        embeddings_by_frontend[SEX_FRONTEND] = np.where(np.isnan(labeled_sex), predicted_sex, labeled_sex)
    embeddings = system.join_embeddings(embeddings_by_frontend, first_set.labels)
    return VectorSet(embeddings, first_set.labels, system.fingerprint, first_set.notes)


def check_speaker_overlap(system: System, labels: pd.DataFrame) -> tuple[Notice, ...]:
    """Return a notice if speakers of `labels` have the names of the system's training speakers."""
    shared_speakers = sorted(set(system.speakers) & set(labels["speaker"].unique()))
    if not shared_speakers:
        return ()
    text = (
        f"{len(shared_speakers)} of these speakers ({', '.join(shared_speakers[:MAX_LISTED_SPEAKERS])}) have the names "
        "of the model's own training speakers, so its results are optimistic."
    )
    return (Notice("training_speaker_overlap", text),)

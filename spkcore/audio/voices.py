"""The voices of a recording in which people speak in turn, and the choice of one."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np

from spkcore.audio.diarization import MIN_VOICE_BLOCKS, cluster_frames
from spkcore.audio.speech_classifier import detect_speech
from spkcore.audio.utterance import DEFAULT_FBANK, Utterance
from spkcore.audio.voice_encoder import BLOCK_FRAMES
from spkcore.utils.errors import InputError

MAIN_VOICE = "main_voice"  # notice code
MIN_VOICE_FRACTION = 0.04  # of the speech; less barely changes an embedding, and may be a laugh or a shout
MAX_SCORED_FRAMES = 600  # of each candidate voice
MIN_VOICE_DISTANCE = 0.15  # about 1% of single speakers exceed it
# A model's LLR for two candidates adds to their distance, linearly between these points. It is neutral above 0, since
# two speakers in one recording share a channel.
LLR_KNOTS = (-4, 1, 8)
DISTANCE_OFFSETS = (0.23, 0, -0.15)
MAX_LISTED_VOICES = 4
MAX_LISTED_TURNS = 3

VoiceChoice = int | Literal["main", "all"] | None
"""A voice's index, "main" for the one with most speech, or "all" for the whole recording. None requires one voice."""


class VoiceScorer(Protocol):
    """A speaker-recognition model, as a second opinion on whether candidate voices differ."""

    @property
    def digest(self) -> str:
        """Identifies the model in cache keys."""

    def score_utterances(self, utterances: Sequence[Utterance]) -> np.ndarray:
        """Return the log likelihood ratio of one speaker for each pair, shape (utterances, utterances)."""


class Voice(NamedTuple):
    """One speaker of a recording. `turns` are (start, end) times, and all values are in seconds."""

    turns: tuple[tuple[float, float], ...]
    speech_duration: float


class VoiceSelection(NamedTuple):
    """The `utterance` of `voices[voice_index]`, or the whole one if `voice_index` is None."""

    utterance: Utterance
    voices: tuple[Voice, ...]
    voice_index: int | None


class VoiceChoiceError(InputError):
    """The recording `utterance` has several `voices`, so the user must select one."""

    utterance: Utterance
    voices: tuple[Voice, ...]


def format_turns(voice: Voice) -> str:
    """Return a voice's first turns, as in "0:00-0:04, 0:08-0:12"."""
    turns = [[divmod(round(time), 60) for time in turn] for turn in voice.turns[:MAX_LISTED_TURNS]]
    text = ", ".join("-".join(f"{minutes}:{seconds:02}" for minutes, seconds in turn) for turn in turns)
    return text + " and later" if len(voice.turns) > MAX_LISTED_TURNS else text


def find_voices(utterance: Utterance, scorer: VoiceScorer | None = None) -> tuple[Voice, ...]:
    """Return the voices in order of first appearance. A single voice has one turn: the whole recording."""
    frame_indices = np.flatnonzero(utterance.speech_mask)
    clusters = cluster_frames(utterance.fbank, frame_indices)
    single_voice = (Voice(((0.0, utterance.duration),), utterance.speech_duration),)
    if len(clusters.distances) < 2:
        return single_voice
    frame_counts = np.bincount(clusters.frame_labels)
    min_frame_count = max(MIN_VOICE_BLOCKS * BLOCK_FRAMES, MIN_VOICE_FRACTION * len(frame_indices))
    candidates = [label for label in np.argsort(-frame_counts, kind="stable") if frame_counts[label] >= min_frame_count]
    if len(candidates) < 2:
        return single_voice

    cluster_indices = {label: frame_indices[clusters.frame_labels == label] for label in candidates}
    music_labels = [label for label in candidates if not detect_speech(utterance.fbank, cluster_indices[label])]
    candidates = [label for label in candidates if label not in music_labels]
    distances = clusters.distances
    if scorer is not None and len(candidates) > 1:
        excerpts = [utterance.select_speech_frames(cluster_indices[label][:MAX_SCORED_FRAMES]) for label in candidates]
        llrs = scorer.score_utterances(excerpts)
        distances[np.ix_(candidates, candidates)] += np.interp(llrs, LLR_KNOTS, DISTANCE_OFFSETS)

    # From the longest down, a candidate that is far from every voice so far is a new one.
    voice_labels = candidates[:1]
    for label in candidates[1:]:
        if distances[label, voice_labels].min() > MIN_VOICE_DISTANCE:
            voice_labels.append(label)
    if len(voice_labels) < 2:
        return single_voice
    np.fill_diagonal(distances, -np.inf)
    nearest_voices = distances[:, voice_labels].argmin(axis=1)
    nearest_voices[music_labels] = -1
    return _build_voices(frame_indices, nearest_voices[clusters.frame_labels], utterance.duration)


def _build_voices(frame_indices: np.ndarray, frame_voices: np.ndarray, duration: float) -> tuple[Voice, ...]:
    """Convert a label for each speech frame (-1 for none) to turns, which meet in the middle of pauses."""
    frame_rate = DEFAULT_FBANK.frame_rate
    changes = np.flatnonzero(np.diff(frame_voices)) + 1
    change_times = (frame_indices[changes - 1] + frame_indices[changes] + 1) // 2 / frame_rate
    times = [0.0, *change_times.tolist(), duration]
    turns: dict[int, list[tuple[float, float]]] = {}
    for index, label in enumerate(frame_voices[np.r_[0, changes]]):
        if label >= 0:
            turns.setdefault(label, []).append((times[index], times[index + 1]))
    return tuple(Voice(tuple(turns[label]), int((frame_voices == label).sum()) / frame_rate) for label in turns)


def select_voice(utterance: Utterance, choice: VoiceChoice, scorer: VoiceScorer | None = None) -> VoiceSelection:
    """Refuse music, find the voices and return the chosen one. `choice` is ignored if there is only one."""
    if choice == "all":
        return VoiceSelection(utterance, (), None)
    utterance.check_speech()
    voices = find_voices(utterance, scorer)
    if len(voices) == 1:
        return VoiceSelection(utterance, voices, 0)
    if choice is None:
        listed_voices = enumerate(voices[:MAX_LISTED_VOICES], 1)
        schedule = "; ".join(f"voice {number} at {format_turns(voice)}" for number, voice in listed_voices)
        error = VoiceChoiceError(f"{utterance.name} has {len(voices)} voices ({schedule}): pick one voice.")
        error.utterance = utterance
        error.voices = voices
        raise error
    index = int(np.argmax([voice.speech_duration for voice in voices]) if choice == "main" else choice)
    if index >= len(voices):
        raise InputError(f"{utterance.name} has no voice {index + 1}: it has {len(voices)}.")
    frame_mask = np.zeros(len(utterance.fbank), bool)
    for start, end in voices[index].turns:
        frame_mask[round(start * DEFAULT_FBANK.frame_rate) : round(end * DEFAULT_FBANK.frame_rate)] = True
    return VoiceSelection(utterance.select_frames(frame_mask), voices, index)

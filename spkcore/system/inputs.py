"""Recordings as the public API takes them (paths, bytes, binary files and arrays), decoded and embedded."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spkcore.audio.decode import AudioStream, open_array, open_audio
from spkcore.audio.utterance import (
    MIN_SPEECH_SECONDS,
    SAMPLE_RATE,
    Utterance,
    check_min_speech_duration,
    read_utterance,
)
from spkcore.audio.voices import MAIN_VOICE, Voice, VoiceChoice, select_voice
from spkcore.system.voice_scorer import build_voice_scorer
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import limit_blas_threads

if TYPE_CHECKING:
    from spkcore.system.model import System

SHORT_SPEECH_SECONDS = 3


class EmbeddedUtterance(NamedTuple):
    """A decoded recording and its embedding by the system whose `fingerprint` it has.

    Of a recording with several `voices`, `utterance` holds only the turns of `voices[voice_index]`.
    """

    utterance: Utterance
    embedding: np.ndarray
    warnings: tuple[Notice, ...]
    fingerprint: str = ""
    voices: tuple[Voice, ...] = ()
    voice_index: int | None = None


Recording = str | os.PathLike[str] | bytes | bytearray | IO[bytes] | np.ndarray | EmbeddedUtterance
Recordings = Recording | Iterable[Recording]


@dataclass(frozen=True)
class ReadOptions:
    """The keyword arguments of `System.extract_embeddings`, validated."""

    sample_rate: int | None = None
    channel: int | None = None
    voice: VoiceChoice = None
    min_speech_duration: float = MIN_SPEECH_SECONDS

    def __post_init__(self) -> None:
        if self.channel is not None and not _is_index(self.channel):
            raise InputError(f"channel must be an integer of at least 0, got {self.channel!r}.")
        if not _is_index(self.voice) and self.voice not in (None, "main", "all"):
            raise InputError(f"voice must be an integer of at least 0, 'main' or 'all', got {self.voice!r}.")
        check_min_speech_duration(self.min_speech_duration)


def _is_index(value: object) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= 0)


def embed_recording(
    system: "System", recording: Any, argument_name: str, options: ReadOptions, display_name: str | None = None
) -> EmbeddedUtterance:
    """Decode one recording, detect its speech, select a voice and embed it.

    Messages call it `display_name` if that is given, else by its path, else `argument_name`.
    """
    system.get_audio_frontends()  # refuses a model without front ends before any decoding
    # On a busy machine, BLAS threads would wait for each other far longer than these small products take.
    with limit_blas_threads(uses_scipy=False):
        if isinstance(recording, EmbeddedUtterance):
            if recording.fingerprint == system.fingerprint:
                return recording
            embedding = system.embed_utterance(recording.utterance)
            return recording._replace(embedding=embedding, fingerprint=system.fingerprint)
        stream = _open_recording(recording, argument_name, display_name, options)
        utterance, voices, voice_index = select_voice(
            read_utterance(stream, options.min_speech_duration), options.voice, build_voice_scorer(system)
        )
        warnings = [*stream.warnings, *_check_speech_quality(utterance)]
        if options.voice == "main" and len(voices) > 1:
            warnings.append(Notice(MAIN_VOICE, f"{utterance.name} has {len(voices)} voices: the main one was used."))
        embedding = system.embed_utterance(utterance)
        return EmbeddedUtterance(utterance, embedding, tuple(warnings), system.fingerprint, voices, voice_index)


def iterate_embedded(
    system: "System", recordings: Any, argument_name: str, options: ReadOptions
) -> Iterator[EmbeddedUtterance]:
    """Embed one recording or each of a collection, holding the samples of only one at a time."""
    if _is_single_recording(recordings):
        yield embed_recording(system, recordings, argument_name, options)
        return
    for index, recording in enumerate(recordings):
        yield embed_recording(system, recording, f"{argument_name}[{index}]", options)


def embed_enrollments(
    system: "System", enrollments: Mapping[str, Recordings], options: ReadOptions
) -> tuple[dict[str, np.ndarray], list[Notice]]:
    """Return each speaker's (recordings, D) embeddings, and the warnings about their recordings."""
    if not isinstance(enrollments, Mapping):
        raise InputError(f"enrollments must be a dict of names and recordings, got {type(enrollments).__name__}.")
    embeddings_by_speaker = {}
    warnings: list[Notice] = []
    for speaker, recordings in enrollments.items():
        embeddings = []
        for embedded in iterate_embedded(system, recordings, f"enrollments[{speaker!r}]", options):
            embeddings.append(embedded.embedding)
            warnings += embedded.warnings
        if not embeddings:
            raise InputError(f"enrollments[{speaker!r}] must have at least one recording, got none.")
        embeddings_by_speaker[speaker] = np.stack(embeddings)
    return embeddings_by_speaker, warnings


def _is_single_recording(value: Any) -> bool:
    """Return False for a collection of recordings, which includes an array or a pandas column of paths."""
    if _is_sample_array(value) or hasattr(value, "read"):
        return True
    if isinstance(value, str | bytes | bytearray | memoryview | EmbeddedUtterance | Mapping):
        return True
    return not isinstance(value, Iterable)


def _is_sample_array(value: Any) -> bool:
    """Return True for a numeric NumPy array, or an object that converts to one, such as a tensor."""
    return hasattr(value, "__array__") and np.asarray(value).dtype.kind not in "OSU" and np.ndim(value) > 0


def _open_recording(recording: Any, argument_name: str, display_name: str | None, options: ReadOptions) -> AudioStream:
    name = display_name or argument_name
    source: Path | bytes
    if isinstance(recording, str | os.PathLike):
        source = Path(recording)
        name = display_name or os.fspath(recording)
    elif isinstance(recording, bytes | bytearray | memoryview):
        source = bytes(recording)
    elif hasattr(recording, "read"):
        source = _read_binary_file(recording, name)
    elif _is_sample_array(recording):
        if options.sample_rate is None:
            raise InputError(f"{name} is an array, so sample_rate is required.")
        samples = np.asarray(recording)
        return open_array(samples, options.sample_rate, SAMPLE_RATE, name=name, side=options.channel, allow_mono=True)
    else:
        raise InputError(
            f"{name} must be one recording (a path, bytes, a binary file or a NumPy array of samples), "
            f"got {type(recording).__name__}."
        )
    return open_audio(source, SAMPLE_RATE, name=name, side=options.channel, allow_mono=True)


def _read_binary_file(file: IO[bytes], name: str) -> bytes:
    """Read a whole file. A seekable one is read from its start and keeps its position, so it can be passed again."""
    if isinstance(file, io.TextIOBase):
        raise InputError(f"{name} is a text file: open it with mode 'rb'.")
    try:
        if not (hasattr(file, "seekable") and file.seekable()):
            return file.read()
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
        return content
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {str(error).rstrip('.')}.") from None


def _check_speech_quality(utterance: Utterance) -> Iterator[Notice]:
    if utterance.is_narrowband:
        text = f"{utterance.name} is narrow-band, like a telephone call, which weakens the evidence."
        yield Notice("narrowband", text)
    if utterance.speech_duration < SHORT_SPEECH_SECONDS:
        text = f"{utterance.name} has only {utterance.speech_duration:.1f} s of speech, which weakens the evidence."
        yield Notice("short_speech", text)

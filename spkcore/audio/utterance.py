"""A recording in which speech was detected: the input of every front end."""

from collections.abc import Iterator
from copy import copy
from functools import partial
from numbers import Real

import numpy as np
import soxr

from spkcore.audio.blocks import BlockSource, compute_streaming_fbank, concatenate_blocks, select_samples
from spkcore.audio.decode import AudioStream
from spkcore.audio.fbank import FbankConfig, compute_fbank
from spkcore.audio.speech_classifier import detect_speech
from spkcore.audio.vad import compute_log_energy_std, detect_narrowband, detect_speech_frames
from spkcore.utils.errors import InputError

DEFAULT_FBANK = FbankConfig()
SAMPLE_RATE = DEFAULT_FBANK.sample_rate
FRAME_SHIFT = SAMPLE_RATE * DEFAULT_FBANK.frame_shift_ms // 1000
MIN_SPEECH_SECONDS = 1.0
MIN_SPEECH_RANGE = (0.3, 60)  # of the setting that replaces MIN_SPEECH_SECONDS
MAX_RETAINED_SECONDS = 600  # the samples of a longer recording are decoded again when they are needed
QUALITY_COLUMNS = ("speech", "narrow", "clarity")
"""The label-table columns that store `speech_duration`, `is_narrowband` and `log_energy_std`, for calibration."""


class NoSpeechError(InputError):
    """The recording has no speech, or too little."""


def check_min_speech_duration(value: object) -> None:
    """Raise InputError unless `value` is a number of seconds in MIN_SPEECH_RANGE."""
    minimum, maximum = MIN_SPEECH_RANGE
    if not (isinstance(value, Real) and minimum <= float(value) <= maximum):
        raise InputError(f"The minimum speech duration must be from {minimum} to {maximum} seconds, got {value!r}.")


class Utterance:
    """`samples` at 16 kHz, their float16 log mel energies `fbank`, and the `speech_mask` over those 10 ms frames.

    `duration` and `speech_duration` are in seconds. Less speech than `min_speech_duration` raises NoSpeechError.
    The argument `fbank` gives the float32 energies, if they are already computed.
    """

    def __init__(
        self,
        samples: np.ndarray | BlockSource,
        name: str,
        min_speech_duration: float = MIN_SPEECH_SECONDS,
        fbank: np.ndarray | None = None,
    ) -> None:
        from spkcore.audio.float16 import convert_to_float16

        self._source = samples
        self.name = name
        self.min_speech_duration = min_speech_duration
        if fbank is None:
            fbank = self._compute_fbank(DEFAULT_FBANK)
        self.duration = (len(fbank) * FRAME_SHIFT if callable(samples) else len(samples)) / SAMPLE_RATE
        self.speech_mask = detect_speech_frames(fbank, DEFAULT_FBANK)
        self.speech_duration = int(np.count_nonzero(self.speech_mask)) / DEFAULT_FBANK.frame_rate
        self._check_speech_duration()
        self.is_narrowband = detect_narrowband(fbank, self.speech_mask, DEFAULT_FBANK)
        self.log_energy_std = compute_log_energy_std(fbank, self.speech_mask, DEFAULT_FBANK)
        self.fbank = convert_to_float16(fbank)

    @property
    def samples(self) -> np.ndarray:
        return concatenate_blocks(self._source()) if callable(self._source) else self._source

    @property
    def quality_measures(self) -> dict[str, float]:
        """The values of QUALITY_COLUMNS, by column name."""
        values = (self.speech_duration, self.is_narrowband, self.log_energy_std)
        return dict(zip(QUALITY_COLUMNS, values, strict=True))

    def _check_speech_duration(self) -> None:
        if self.speech_duration >= self.min_speech_duration:
            return
        requirement = f"where {self.min_speech_duration:g} s is needed"
        # Durations are rounded down, so that a message never shows the required duration as too short.
        if self.duration < self.min_speech_duration:
            raise NoSpeechError(f"{self.name} has at most {int(self.duration * 10) / 10} s of speech, {requirement}.")
        if self.speech_duration:
            raise NoSpeechError(f"{self.name} has {int(self.speech_duration * 10) / 10} s of speech, {requirement}.")
        raise NoSpeechError(f"{self.name} has no speech, only silence or a steady sound.")

    def check_speech(self) -> None:
        """Raise NoSpeechError if the frames of `speech_mask` are music, tones or knocks."""
        if not detect_speech(self.fbank, np.flatnonzero(self.speech_mask)):
            raise NoSpeechError(f"{self.name} has no speech, only music, tones or other sounds.")

    def select_speech_frames(self, frame_indices: np.ndarray) -> "Utterance":
        """Return a view of this utterance in which only the indexed frames count as speech."""
        view = copy(self)
        view.speech_mask = np.zeros_like(self.speech_mask)
        view.speech_mask[frame_indices] = True
        view.speech_duration = len(frame_indices) / DEFAULT_FBANK.frame_rate
        return view

    def select_frames(self, frame_mask: np.ndarray) -> "Utterance":
        """Return the utterance of the masked frames' samples, in which speech is detected anew."""
        source = self._source
        if callable(source):
            selected: np.ndarray | BlockSource = partial(select_samples, source, frame_mask, FRAME_SHIFT)
        else:
            selected = next(select_samples(lambda: iter([source]), frame_mask, FRAME_SHIFT))
        return Utterance(selected, self.name, self.min_speech_duration)

    def _compute_fbank(self, config: FbankConfig) -> np.ndarray:
        if config.sample_rate != SAMPLE_RATE:
            return compute_fbank(soxr.resample(self.samples, SAMPLE_RATE, config.sample_rate), config)
        if callable(self._source):
            return compute_streaming_fbank(self._source(), config)
        return compute_fbank(self._source, config)

    def compute_speech_fbank(self, fbank_config: FbankConfig) -> np.ndarray:
        """Return the log mel energies of the speech frames, shape (frames, n_mels).

        They are rounded to float16 as in the cache, so that an embedding is the same with and without the cache.
        """
        from spkcore.audio.float16 import convert_to_float16

        if fbank_config == DEFAULT_FBANK:
            return self.fbank[self.speech_mask]
        fbank = convert_to_float16(self._compute_fbank(fbank_config))
        mask_indices = np.arange(len(fbank)) * fbank_config.frame_shift_ms // DEFAULT_FBANK.frame_shift_ms
        return fbank[self.speech_mask.take(mask_indices, mode="clip")]


def read_utterance(stream: AudioStream, min_speech_duration: float = MIN_SPEECH_SECONDS) -> Utterance:
    """Decode a 16 kHz stream. Beyond MAX_RETAINED_SECONDS, only the filter bank is held in memory."""
    retained_blocks: list[np.ndarray] = []

    def retain_blocks(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        retained_blocks.clear()
        sample_count = 0
        for block in blocks:
            sample_count += len(block)
            retained_blocks.append(block)
            if sample_count > MAX_RETAINED_SECONDS * SAMPLE_RATE:
                retained_blocks.clear()
            yield block

    fbank = stream.reduce_blocks(lambda blocks: compute_streaming_fbank(retain_blocks(blocks), DEFAULT_FBANK))
    samples = np.concatenate(retained_blocks) if retained_blocks else stream.iterate_blocks
    return Utterance(samples, stream.name, min_speech_duration, fbank)

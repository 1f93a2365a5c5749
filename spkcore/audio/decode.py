"""A file, its bytes or an array to mono samples at a given sample rate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import soxr
from msgspec import Struct

from spkcore.audio.blocks import concatenate_blocks
from spkcore.audio.channel_selection import ChannelChoiceError, compute_band_power, select_speech_channel
from spkcore.audio.readers import MIN_SAMPLE_RATE, SampleBlock, get_block_size, read_blocks
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

__all__ = ["CLIPPED", "AudioStream", "ChannelChoiceError", "DecodedAudio", "decode_audio", "open_array", "open_audio"]

CLIPPED = "clipped"  # notice code
MAX_CLIPPED_FRACTION = 0.002  # a larger fraction of samples at the peak gives a warning
PEAK_TOLERANCE = 0.999  # a sample of at least this fraction of the peak counts as at the peak
MAX_AMPLITUDE = 1e10
DEFAULT_NAME = "the recording"

T = TypeVar("T")
BlockReader = Callable[[int, list[Notice]], Iterator[SampleBlock]]
"""Reads the sound track that holds the given channel from its start, and appends any warnings to the given list."""


class DecodedAudio(Struct, frozen=True, eq=False):
    """Mono float32 `samples` at `sample_rate`. `clipped_fraction` of the source's samples are at its peak."""

    samples: np.ndarray
    sample_rate: int
    name: str
    source_sample_rate: int
    channel_count: int = 1
    clipped_fraction: float = 0.0
    warnings: tuple[Notice, ...] = ()

    @property
    def duration(self) -> float:
        """In seconds."""
        return len(self.samples) / self.sample_rate


class _BlockPeak(NamedTuple):
    amplitude: float
    sample_count: int  # at that amplitude


@dataclass
class AudioStream:
    """One channel of a recording at `sample_rate`, decoded in blocks and as often as needed.

    `side` is a zero-based channel index, counted through all sound tracks. Without it, the channel that carries the
    speech is selected. Channels are never averaged: that would cancel a pair in opposite phase and mix the two sides
    of a call. With `allow_mono`, `side` is ignored for a recording of one channel. With `resample_rate`, the samples
    first pass through that rate. Decoding sets the other attributes, which are those of `DecodedAudio`.
    """

    block_reader: BlockReader
    sample_rate: int
    name: str
    side: int | None = None
    allow_mono: bool = False
    start: float = 0
    resample_rate: int | None = None
    source_sample_rate: int = field(default=0, init=False)
    channel_count: int = field(default=0, init=False)
    clipped_fraction: float = field(default=0.0, init=False)
    warnings: tuple[Notice, ...] = field(default=(), init=False)

    def decode_samples(self) -> DecodedAudio:
        samples = self.reduce_blocks(concatenate_blocks)
        return DecodedAudio(
            samples,
            self.sample_rate,
            self.name,
            self.source_sample_rate,
            self.channel_count,
            self.clipped_fraction,
            self.warnings,
        )

    def reduce_blocks(self, function: Callable[[Iterator[np.ndarray]], T]) -> T:
        """Return `function(blocks)`. Without `side` they are channel 0, and then again if another has the speech."""
        band_powers: list[np.ndarray] = []
        result = function(self.iterate_blocks(band_powers))
        if band_powers:
            self.side = select_speech_channel(self._append_other_tracks(np.concatenate(band_powers)), self.name)
            if self.side != 0:
                del result
                return self.reduce_blocks(function)
        return result

    def iterate_blocks(self, band_powers: list[np.ndarray] | None = None) -> Iterator[np.ndarray]:
        """Yield the blocks of `side`. Until that is selected, yield channel 0 and append to `band_powers`."""
        warnings: list[Notice] = []
        peaks = []
        sample_count = 0
        resamplers = []
        for block in self._read_track(self.side or 0, warnings):
            if sample_count == 0:
                self._read_layout(block)
                rates = [block.sample_rate, self.resample_rate or block.sample_rate, self.sample_rate]
                resamplers = [soxr.ResampleStream(old, new, 1) for old, new in pairwise(rates) if old != new]
            if band_powers is not None and self.side is None and self.channel_count > 1:
                band_powers.append(compute_band_power(block.samples, block.sample_rate))
            mono = np.ascontiguousarray(block.samples[:, (self.side or 0) - block.previous_channel_count])
            sample_count += len(mono)
            peaks.append(_measure_peak(mono))
            yield _resample_block(mono, resamplers, is_last=False)
        if sample_count == 0:
            segment = f" after {self.start:g} s" if self.start else ""
            raise InputError(f"{self.name} holds no sound{segment}.")
        yield _resample_block(np.empty(0, np.float32), resamplers, is_last=True)

        self.clipped_fraction = _count_clipped_samples(peaks) / sample_count
        if self.clipped_fraction > MAX_CLIPPED_FRACTION:
            text = f"{self.name} is clipped: {self.clipped_fraction:.1%} of its samples sit at the peak."
            warnings.append(Notice(CLIPPED, text))
        self.warnings = tuple(warnings)

    def _read_track(self, channel: int, warnings: list[Notice]) -> Iterator[SampleBlock]:
        """Yield the validated blocks of the sound track that holds `channel`."""
        sample_count = 0
        for block in self.block_reader(channel, warnings):
            if not -MAX_AMPLITUDE < block.samples.min() <= block.samples.max() < MAX_AMPLITUDE:  # NaN fails too
                raise InputError(f"{self.name} holds samples that are not finite numbers of a usable size.")
            sample_count += len(block.samples)
            limits.check_limit(sample_count // block.sample_rate, limits.MAX_SECONDS, self.name, "seconds or more")
            yield block

    def _read_layout(self, block: SampleBlock) -> None:
        self.source_sample_rate = block.sample_rate
        self.channel_count = block.previous_channel_count + block.samples.shape[1] + block.next_channel_count
        if self.allow_mono and self.channel_count == 1:
            self.side = None
        if self.side is not None and not 0 <= self.side < self.channel_count:
            raise InputError(f"{self.name} has no channel {self.side + 1}: it has {self.channel_count}.")

    def _append_other_tracks(self, band_power: np.ndarray) -> np.ndarray:
        """Extend the first track's (frames, channels, bands) powers to all channels, padding shorter tracks."""
        while (channel := band_power.shape[1]) < self.channel_count:
            blocks = [compute_band_power(block.samples, block.sample_rate) for block in self._read_track(channel, [])]
            tracks = [band_power, np.concatenate(blocks) if blocks else band_power[:0, :1]]
            frame_count = max(map(len, tracks))
            band_power = np.hstack([np.pad(track, [(0, frame_count - len(track)), (0, 0), (0, 0)]) for track in tracks])
        return band_power


def open_audio(
    source: Path | str | bytes,
    sample_rate: int,
    *,
    name: str | None = None,
    side: int | None = None,
    allow_mono: bool = False,
    start: float = 0,
    end: float | None = None,
    resample_rate: int | None = None,
) -> AudioStream:
    """Return a file or its bytes, from `start` to `end` seconds, as a stream. Nothing is read yet."""
    name = name or (DEFAULT_NAME if isinstance(source, bytes) else str(source))
    if resample_rate and not MIN_SAMPLE_RATE <= resample_rate <= limits.MAX_SAMPLE_RATE:
        raise InputError(
            f"{name} cannot be resampled to {resample_rate} Hz: "
            f"the rate must be from {MIN_SAMPLE_RATE} to {limits.MAX_SAMPLE_RATE}."
        )
    block_reader = partial(read_blocks, source, name, start, end)
    return AudioStream(block_reader, sample_rate, name, side, allow_mono, start, resample_rate)


def decode_audio(source: Path | str | bytes, sample_rate: int, **options: Any) -> DecodedAudio:
    """Decode a file or its bytes, with the options of `open_audio`. Only the output takes memory."""
    return open_audio(source, sample_rate, **options).decode_samples()


def open_array(
    samples: np.ndarray,
    source_sample_rate: int,
    sample_rate: int,
    *,
    name: str | None = None,
    side: int | None = None,
    allow_mono: bool = False,
) -> AudioStream:
    """Return an array at `source_sample_rate` as a stream, with the checks and channel selection of a file.

    `samples` holds floats, or integer PCM of up to 32 bits. If it has two axes, the shorter one indexes the channels.
    """
    name = name or DEFAULT_NAME
    rate: object = source_sample_rate
    if not (isinstance(rate, Real) and MIN_SAMPLE_RATE <= float(rate) <= limits.MAX_SAMPLE_RATE and rate % 1 == 0):
        raise InputError(
            f"sample_rate must be an integer from {MIN_SAMPLE_RATE} to {limits.MAX_SAMPLE_RATE}, got {rate!r}."
        )
    source_sample_rate = int(source_sample_rate)
    is_pcm = samples.dtype.kind in "iu" and samples.dtype.itemsize <= 4
    if samples.dtype.kind != "f" and not is_pcm:
        raise InputError(f"{name} must hold floats, or integer PCM of up to 32 bits, got dtype {samples.dtype}.")
    if samples.ndim not in (1, 2):
        raise InputError(f"{name} must have shape (samples,) or (samples, channels), got {samples.shape}.")
    if not samples.size:
        raise InputError(f"{name} holds no sound.")
    samples = samples.reshape(len(samples), -1)
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    limits.check_limit(samples.shape[1], limits.MAX_CHANNELS, name, "channels")
    limits.check_limit(len(samples) / source_sample_rate, limits.MAX_SECONDS, name, "seconds")

    return AudioStream(partial(_read_array_blocks, samples, source_sample_rate), sample_rate, name, side, allow_mono)


def _read_array_blocks(
    samples: np.ndarray, sample_rate: int, channel: int, warnings: list[Notice]
) -> Iterator[SampleBlock]:
    block_size = get_block_size(sample_rate)
    for position in range(0, len(samples), block_size):
        with np.errstate(over="ignore"):  # infinite samples are refused later
            block = samples[position : position + block_size].astype(np.float32)
        if samples.dtype.kind != "f":
            block /= 2 ** (8 * samples.dtype.itemsize - 1)
        if samples.dtype.kind == "u":
            block -= 1
        yield SampleBlock(block, sample_rate)


def _resample_block(samples: np.ndarray, resamplers: list[soxr.ResampleStream], is_last: bool) -> np.ndarray:
    for resampler in resamplers:
        samples = resampler.resample_chunk(samples, last=is_last)
    return samples


def _measure_peak(samples: np.ndarray) -> _BlockPeak:
    amplitudes = np.abs(samples)
    peak = amplitudes.max()
    return _BlockPeak(peak, int(np.count_nonzero(amplitudes >= PEAK_TOLERANCE * peak)))


def _count_clipped_samples(peaks: list[_BlockPeak]) -> int:
    """Count the samples at the recording's own peak, which also detects audio that was attenuated after clipping."""
    max_amplitude = max(peak.amplitude for peak in peaks)
    if max_amplitude <= 0.05:  # in faint audio, quantization alone puts many samples at the peak
        return 0
    return sum(peak.sample_count - 1 for peak in peaks if peak.amplitude >= PEAK_TOLERANCE * max_amplitude)

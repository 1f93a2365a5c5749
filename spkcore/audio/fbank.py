"""Samples to log mel filter-bank energies, with Kaldi's framing."""

from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec import field

from spkcore.config import Settings

PRE_EMPHASIS = 0.97
ENERGY_FLOOR = np.finfo(np.float32).eps
INT16_SCALE = 32768


class FbankConfig(Settings, frozen=True):
    """The framing, and `n_mels` triangular mel filters from `low_frequency` to `high_frequency` Hz."""

    sample_rate: int = field(name="rate", default=16000)
    frame_length_ms: int = field(name="window", default=25)
    frame_shift_ms: int = field(name="hop", default=10)
    n_mels: int = field(name="bands", default=80)
    low_frequency: int = field(name="low", default=20)
    high_frequency: int = field(name="high", default=8000)

    @property
    def frame_rate(self) -> float:
        """Frames per second."""
        return 1000 / self.frame_shift_ms

    def compute_mel_edges(self) -> np.ndarray:
        """Return the `n_mels + 2` corner frequencies of the filters, in mel."""
        return np.linspace(_convert_to_mel(self.low_frequency), _convert_to_mel(self.high_frequency), self.n_mels + 2)

    def compute_center_frequencies(self) -> np.ndarray:
        """Return the center of each filter, in Hz."""
        return 700 * np.expm1(self.compute_mel_edges()[1:-1] / 1127)

    def select_bands(self, low_frequency: float, high_frequency: float) -> slice:
        """Return the bands whose center lies between two frequencies in Hz."""
        return _select_bands(self, low_frequency, high_frequency)

    def build_window(self, frame_length: int) -> np.ndarray:
        """Return a symmetric Hamming window."""
        return np.hamming(frame_length)


class PoveyFbankConfig(FbankConfig, frozen=True, tag="povey"):
    """A filter bank with Kaldi's default window."""

    def build_window(self, frame_length: int) -> np.ndarray:
        return np.hanning(frame_length) ** 0.85


class WaveformConfig(FbankConfig, frozen=True, tag="waveform"):
    """For a network that computes its own features: a frame is `n_mels` consecutive samples in the 16-bit range."""


@cache
def _select_bands(config: FbankConfig, low_frequency: float, high_frequency: float) -> slice:
    return slice(*np.searchsorted(config.compute_center_frequencies(), [low_frequency, high_frequency]))


def _convert_to_mel(frequency: float | np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(np.asarray(frequency) / 700)


@cache
def build_mel_filterbank(config: FbankConfig, n_fft: int) -> np.ndarray:
    """Return triangular filters that are linear in mel and have height 1, shape (n_fft / 2 + 1, n_mels)."""
    edges = config.compute_mel_edges()
    offsets = _convert_to_mel(np.fft.rfftfreq(n_fft, 1 / config.sample_rate))[:, None] - edges[1:-1]
    return np.maximum(0, 1 - np.abs(offsets) / (edges[1] - edges[0])).astype(np.float32)


class _KernelTables(NamedTuple):
    """The constant arguments of `compute_mel_energies`, in its order."""

    window: np.ndarray
    bit_reversal_indices: np.ndarray
    twiddle_factors: np.ndarray
    filterbank: np.ndarray
    bin_ranges: np.ndarray


@cache
def _build_kernel_tables(config: FbankConfig, frame_length: int) -> _KernelTables:
    bit_count = max((frame_length - 1).bit_length() - 1, 0)
    half_size = 1 << bit_count
    filterbank = build_mel_filterbank(config, 2 * half_size)
    first_bins = (filterbank > 0).argmax(axis=0)
    bin_counts = (filterbank > 0).sum(axis=0)
    return _KernelTables(
        window=(INT16_SCALE * config.build_window(frame_length)).astype(np.float32),
        # One axis per bit of the index, so that transposing reverses the bits.
        bit_reversal_indices=np.arange(half_size).reshape([2] * bit_count).T.flatten(),
        twiddle_factors=np.exp(-1j * np.pi * np.arange(half_size + 1) / half_size).astype(np.complex64),
        filterbank=filterbank,
        bin_ranges=np.column_stack([first_bins, first_bins + bin_counts]),
    )


def compute_fbank(samples: np.ndarray, config: FbankConfig) -> np.ndarray:
    """Return the natural-log mel energies, shape (frames, n_mels), of float samples at `config.sample_rate`.

    Samples are scaled to the 16-bit range. Each frame gets DC removal, pre-emphasis and a window.
    There is no dither and no padding.
    """
    if isinstance(config, WaveformConfig):
        frames = samples[: len(samples) - len(samples) % config.n_mels].reshape(-1, config.n_mels)
        return INT16_SCALE * frames.clip(-1, 1)

    from spkcore.audio.kernels import compute_mel_energies

    frame_length = config.sample_rate * config.frame_length_ms // 1000
    frame_shift = config.sample_rate * config.frame_shift_ms // 1000
    frame_count = max(0, (len(samples) - frame_length) // frame_shift + 1)
    energies = np.empty((frame_count, config.n_mels), np.float32)
    tables = _build_kernel_tables(config, frame_length)
    compute_mel_energies(np.ascontiguousarray(samples, np.float32), frame_shift, PRE_EMPHASIS, *tables, energies)
    energies.clip(ENERGY_FLOOR, np.inf, out=energies)  # np.maximum takes three times as long with a scalar
    return np.log(energies, out=energies)

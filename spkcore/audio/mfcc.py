"""Log mel energies to MFCCs, with normalization and deltas."""

from collections.abc import Iterator
from functools import cache, lru_cache
from statistics import NormalDist
from typing import Literal

import numpy as np
from msgspec import field
from numpy.lib.stride_tricks import sliding_window_view

from spkcore.audio.fbank import FbankConfig
from spkcore.config import Settings

NORMALIZATION_WINDOW_SECONDS = 3
BLOCK_FRAMES = 1 << 14


class MfccConfig(Settings, frozen=True):
    """`n_mfcc` cepstral coefficients of the filter-bank bands from `low_frequency` to `high_frequency` Hz.

    n_mels          if set, the bands are first merged into this many wider triangular filters
    spacing         whether those filters are evenly spaced in mel or in Hz
    noise_floor_db  if set, adds a floor this far below the mean energy, which masks a codec's spectral holes
    delta_order     1 appends deltas, and 2 also delta-deltas
    delta_window    frames on each side of a delta's regression
    normalization   "sliding" (mean subtraction in a 3 s window), "warp" (feature warping in that window) or "level"
                    (only the recording's gain is removed)
    """

    fbank_config: FbankConfig = field(name="bank", default=FbankConfig())
    low_frequency: int = field(name="low", default=0)
    high_frequency: int = field(name="high", default=8000)
    n_mels: int | None = field(name="bands", default=None)
    noise_floor_db: int | None = field(name="floor", default=None)
    n_mfcc: int = field(name="count", default=24)
    delta_order: int = field(name="deltas", default=2)
    delta_window: int = field(name="reach", default=2)
    normalization: Literal["sliding", "warp", "level"] = field(name="normalise", default="sliding")
    spacing: Literal["mel", "linear"] = field(name="spacing", default="mel")

    @property
    def feature_dimension(self) -> int:
        return self.n_mfcc * (1 + self.delta_order)


@cache
def _build_dct_matrix(band_count: int, n_mfcc: int) -> np.ndarray:
    """Return the first `n_mfcc` vectors of the orthonormal DCT-II basis, shape (band_count, n_mfcc).

    `scipy.fft.dct` gives the same, but its import adds a tenth to the time of `spkcore verify`. It also has no
    coefficients beyond `band_count`, which a recipe or a stored model may ask for.
    """
    basis = np.cos(np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(n_mfcc)))
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


@cache
def _build_band_merging_matrix(config: MfccConfig) -> np.ndarray:
    """Return triangular filters over the selected filter-bank bands, shape (selected bands, config.n_mels)."""
    fbank_config = config.fbank_config
    selected_bands = fbank_config.select_bands(config.low_frequency, config.high_frequency)
    center_frequencies = fbank_config.compute_center_frequencies()[selected_bands]
    filter_count = config.n_mels or 0
    # Each band's position on an axis where filter k is centered at k + 1.
    if config.spacing == "linear":
        bandwidth = min(config.high_frequency, fbank_config.high_frequency) - config.low_frequency
        positions = (filter_count + 1) * (center_frequencies - config.low_frequency) / bandwidth
        half_widths = np.maximum(np.gradient(positions), 1)  # the highest mel bands may be wider than a filter
    else:
        positions = np.linspace(0, filter_count + 1, len(center_frequencies) + 2)[1:-1]
        half_widths = np.ones(len(center_frequencies))
    distances = np.abs(positions[:, None] - np.arange(1, filter_count + 1))
    return np.maximum(0, 1 - distances / half_widths[:, None]).astype(np.float32)


def compute_floored_log(power: np.ndarray, noise_floor_db: int) -> np.ndarray:
    """Return log energies with a floor `noise_floor_db` below their mean. Lower energies only describe the session."""
    return np.log(power + power.mean() * 10 ** (-noise_floor_db / 10))


@cache
def _compute_normal_quantiles(rank_count: int) -> np.ndarray:
    return np.array([NormalDist().inv_cdf((rank + 0.5) / rank_count) for rank in range(rank_count)], np.float32)


def warp_features(frames: np.ndarray, window_length: int, block_size: int = 2048) -> np.ndarray:
    """Map each value's rank in its sliding window to a normal quantile (Pelecanos and Sridharan, 2001)."""
    window_length = min(window_length, len(frames))
    columns = np.ascontiguousarray(frames.T)
    windows = sliding_window_view(columns, window_length, axis=1)
    window_starts = np.clip(np.arange(len(frames)) - window_length // 2, 0, len(frames) - window_length)
    ranks = []
    for start in range(0, len(frames), block_size):
        block = slice(start, start + block_size)
        is_smaller = windows[:, window_starts[block]] < columns[:, block, None]
        ranks.append(is_smaller.sum(axis=2, dtype=np.int16))
    return _compute_normal_quantiles(window_length)[np.concatenate(ranks, axis=1).T]


def _compute_cepstra(speech_fbank: np.ndarray, config: MfccConfig) -> np.ndarray:
    """Return the cepstra before normalization, shape (frames, config.n_mfcc)."""
    from spkcore.audio.float16 import convert_to_float32

    selected_bands = config.fbank_config.select_bands(config.low_frequency, config.high_frequency)
    uses_power = bool(config.n_mels or config.noise_floor_db)

    @lru_cache(1)  # the floor takes a pass of its own, which a recording of one block need not repeat
    def load_block(start: int) -> np.ndarray:
        values = convert_to_float32(speech_fbank[start : start + BLOCK_FRAMES])[:, selected_bands]
        values = np.exp(values) if uses_power else values
        return values @ _build_band_merging_matrix(config) if config.n_mels else values

    starts = range(0, len(speech_fbank), BLOCK_FRAMES)
    floor = 0.0
    if config.noise_floor_db:
        mean_power = sum(block.mean() * (len(block) / len(speech_fbank)) for block in map(load_block, starts))
        floor = mean_power * 10 ** (-config.noise_floor_db / 10)
    cepstra = np.empty((len(speech_fbank), config.n_mfcc), np.float32)
    for start in starts:
        log_energies = np.log(load_block(start) + floor) if uses_power else load_block(start)
        cepstra[start : start + BLOCK_FRAMES] = log_energies @ _build_dct_matrix(log_energies.shape[1], config.n_mfcc)
    return cepstra


def iterate_mfcc_blocks(speech_fbank: np.ndarray, config: MfccConfig) -> Iterator[np.ndarray]:
    """Yield the rows of `compute_mfcc` in blocks, which bounds the memory that a long recording takes."""
    from spkcore.audio.kernels import compute_deltas, compute_moving_mean

    cepstra = _compute_cepstra(speech_fbank, config)
    window_length = round(NORMALIZATION_WINDOW_SECONDS * config.fbank_config.frame_rate) | 1  # made odd
    if config.normalization == "warp":
        cepstra = np.ascontiguousarray(warp_features(cepstra, window_length))
    elif config.normalization == "sliding":
        cepstra -= compute_moving_mean(cepstra, window_length)
    else:
        cepstra[:, 0] -= cepstra[:, 0].mean()

    context = config.delta_order * config.delta_window  # frames on each side on which a frame's deltas depend
    for start in range(0, len(cepstra), BLOCK_FRAMES):
        left_context = min(start, context)
        orders = [cepstra[start - left_context : start + BLOCK_FRAMES + context]]
        for _ in range(config.delta_order):
            orders.append(compute_deltas(orders[-1], config.delta_window))
        yield (np.hstack(orders) if config.delta_order else orders[0])[left_context : left_context + BLOCK_FRAMES]


def compute_mfcc(speech_fbank: np.ndarray, config: MfccConfig) -> np.ndarray:
    """Return features of shape (frames, config.feature_dimension) from the log mel energies of speech frames."""
    blocks = list(iterate_mfcc_blocks(speech_fbank, config))
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

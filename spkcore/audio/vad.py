"""Voice activity detection and quality measures. All of them read log mel energies and are independent of gain."""

import math
from functools import cache, lru_cache

import numpy as np

from spkcore.audio.fbank import FbankConfig
from spkcore.utils.arrays import iterate_blocks

LOG_ENERGY_PER_DB = math.log(10) / 10  # a Python float, which promotes no float32 array
DIGITAL_SILENCE_LOG_ENERGY = 7.0  # about one bit of 16-bit audio
SPEECH_DYNAMIC_RANGE = 35 * LOG_ENERGY_PER_DB  # speech frames lie within this of the loud frames
MIN_LEVEL_CONTRAST = 5 * LOG_ENERGY_PER_DB  # stationary sounds vary less than this in level
MIN_SPECTRAL_VARIATION = 0.06
MIN_FRAME_COUNT = 5
SMOOTHING_FRAMES = 5
SUBBAND_COUNT = 4


@cache
def _build_subband_matrix(band_count: int) -> np.ndarray:
    """Return the matrix that sums adjacent bands into subbands, shape (band_count, SUBBAND_COUNT)."""
    subband_sizes = np.diff(np.arange(SUBBAND_COUNT + 1) * band_count // SUBBAND_COUNT)
    return np.eye(SUBBAND_COUNT, dtype=np.float32).repeat(subband_sizes, axis=0)


def _compute_quantile(values: np.ndarray, fraction: float) -> np.ndarray:
    """Return `np.quantile` along the last axis. On a few seconds of frames, that call costs ten times this sort."""
    ordered = np.sort(values).T
    index, remainder = divmod(fraction * (len(ordered) - 1), 1)
    lower = ordered[int(index)]
    return lower + remainder * (ordered[int(index) + (remainder > 0)] - lower)


def detect_speech_frames(fbank: np.ndarray, config: FbankConfig) -> np.ndarray:
    """Return a mask of the frames that are well above the noise floor and within 35 dB of the loud frames.

    Speech varies in level and in spectral shape. Hum, stationary noise and beeps do not, and get an empty mask.
    """
    from spkcore.audio.kernels import compute_moving_mean

    empty_mask = np.zeros(len(fbank), bool)
    if len(fbank) < MIN_FRAME_COUNT:
        return empty_mask
    bands = fbank[:, config.select_bands(150, 3600)]
    subband_matrix = _build_subband_matrix(bands.shape[1])
    blocks = [np.exp(bands[rows], dtype=np.float32) @ subband_matrix for rows in iterate_blocks(*bands.shape)]
    # One row for each subband, because NumPy reduces a short last axis slowly.
    subband_power = np.maximum(compute_moving_mean(np.concatenate(blocks), SMOOTHING_FRAMES).T, 1e-6, order="C")
    is_audible = subband_power.sum(axis=0) > np.exp(DIGITAL_SILENCE_LOG_ENERGY)
    if np.count_nonzero(is_audible) < MIN_FRAME_COUNT:
        return empty_mask

    # Weight each subband against its own noise, so that one noisy subband cannot mask the speech in the others.
    noise_power = _compute_quantile(subband_power.compress(is_audible, axis=1), 0.05)
    levels = np.log(noise_power**-0.75 @ subband_power)
    noise_level = _compute_quantile(levels[is_audible], 0.05)
    active_levels = levels[levels > noise_level + MIN_LEVEL_CONTRAST]
    if len(active_levels) < MIN_FRAME_COUNT:
        return empty_mask
    loud_level = _compute_quantile(active_levels, 0.9)

    spectral_shapes = np.log(subband_power.compress(levels > loud_level - 15 * LOG_ENERGY_PER_DB, axis=1))
    spectral_shapes -= spectral_shapes.mean(axis=0)
    spectral_shapes -= _compute_quantile(spectral_shapes, 0.5)[:, None]
    spectral_variation = _compute_quantile(np.square(spectral_shapes).mean(axis=0), 0.5)
    if spectral_variation <= MIN_SPECTRAL_VARIATION:
        return empty_mask
    threshold = max(loud_level - SPEECH_DYNAMIC_RANGE, noise_level + 0.2 * (loud_level - noise_level))
    return is_audible & (levels > threshold)


def detect_narrowband(fbank: np.ndarray, speech_mask: np.ndarray, config: FbankConfig) -> bool:
    """Return whether speech frames have almost no energy above 4.3 kHz, as on a telephone line."""
    high_band = fbank[:, config.select_bands(4300, 7000)]
    if not high_band.size:
        return True
    telephone_band = fbank[:, config.select_bands(300, 3400)]
    high_band_peak, telephone_band_peak = (
        _compute_quantile(np.einsum("tb->t", bands)[speech_mask], 0.95) / bands.shape[1]
        for bands in (high_band, telephone_band)
    )
    return bool(high_band_peak < telephone_band_peak - 27 * LOG_ENERGY_PER_DB)


def compute_log_energy_std(fbank: np.ndarray, speech_mask: np.ndarray, config: FbankConfig) -> float:
    """Return the standard deviation over time of the log energies, averaged over the telephone band.

    Noise and reverberation raise the lowest energies, and so reduce it.
    """
    telephone_band = fbank[:, config.select_bands(300, 3400)]
    speech_indices = np.flatnonzero(speech_mask)
    blocks = list(iterate_blocks(len(speech_indices), telephone_band.shape[1]))

    @lru_cache(1)  # a recording of one block is copied once for both passes
    def load_block(index: int) -> np.ndarray:
        return telephone_band[speech_indices[blocks[index]]].T.copy()

    frame_peaks = np.concatenate([load_block(index).max(axis=0) for index in range(len(blocks))])
    floor = _compute_quantile(frame_peaks, 0.9) - 55 * LOG_ENERGY_PER_DB  # masks a codec's spectral holes
    sums = np.zeros((2, telephone_band.shape[1]))
    for index in range(len(blocks)):
        log_energies = (load_block(index) - floor).clip(0, np.inf)  # relative to the floor
        sums += np.einsum("bt->b", log_energies), np.vecdot(log_energies, log_energies)
    mean, mean_square = sums / len(speech_indices)
    return float(np.sqrt(np.abs(mean_square - mean**2)).mean())

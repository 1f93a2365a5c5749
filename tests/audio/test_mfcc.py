import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import idct
from scipy.stats import norm

from spkcore.audio.kernels import compute_deltas, compute_moving_mean
from spkcore.audio.mfcc import MfccConfig, compute_mfcc, warp_features


def list_windows(frames, window_length):
    starts = [max(0, min(t - window_length // 2, len(frames) - window_length)) for t in range(len(frames))]
    return [frames[start : start + window_length] for start in starts]


def compute_reference_warping(frames, window_length):
    pairs = zip(list_windows(frames, window_length), frames, strict=True)
    return np.array([norm.ppf(((window < frame).sum(axis=0) + 0.5) / len(window)) for window, frame in pairs])


def compute_reference_moving_mean(frames, window_length):
    return np.array([window.mean(axis=0) for window in list_windows(frames, window_length)])


def compute_reference_deltas(frames):
    last_index = len(frames) - 1
    return np.array(
        [sum(lag * frames[np.clip(t + lag, 0, last_index)] for lag in range(-2, 3)) / 10 for t in range(len(frames))]
    )


def compute_reference_cepstra(log_energies, n_mfcc):
    band_count = log_energies.shape[1]
    basis = np.cos(np.pi / band_count * np.outer(np.arange(band_count) + 0.5, np.arange(n_mfcc)))
    return log_energies @ (basis / np.linalg.norm(basis, axis=0))


@pytest.mark.parametrize("frame_count", [1, 2, 20, 21, 90])
def test_windowed_operations_match_reference_loops(frame_count, rng):
    frames = rng.standard_normal((frame_count, 3), np.float32)
    assert_allclose(compute_deltas(frames, 2), compute_reference_deltas(frames), atol=1e-6)
    assert_allclose(compute_moving_mean(frames, 21), compute_reference_moving_mean(frames, 21), atol=1e-6)
    assert_allclose(warp_features(frames, 21, block_size=32), compute_reference_warping(frames, 21), atol=1e-6)


@pytest.mark.parametrize("normalization", ["sliding", "warp", "level"])
def test_compute_mfcc_matches_reference_and_is_invariant_to_gain(normalization, rng):
    config = MfccConfig(low_frequency=300, high_frequency=3400, n_mfcc=13, normalization=normalization)
    fbank = rng.standard_normal((400, 80), np.float32)
    centers = config.fbank_config.compute_center_frequencies()
    cepstra = compute_reference_cepstra(fbank[:, (centers > 300) & (centers < 3400)], 13)
    normalized = {
        "sliding": cepstra - compute_reference_moving_mean(cepstra, 301),
        "warp": compute_reference_warping(cepstra, 301),
        "level": cepstra - np.eye(13)[0] * cepstra.mean(axis=0),
    }[normalization]
    deltas = compute_reference_deltas(normalized)
    expected = np.hstack([normalized, deltas, compute_reference_deltas(deltas)])
    # In feature warping, rounding can swap the ranks of two nearly equal values.
    max_mismatch_fraction = 0.005 if normalization == "warp" else 0
    for log_gain in (0, 3):
        assert np.mean(np.abs(compute_mfcc(fbank + log_gain, config) - expected) > 1e-4) <= max_mismatch_fraction


def test_compute_mfcc_accepts_more_coefficients_than_bands(rng):
    config = MfccConfig(high_frequency=500, n_mfcc=24, delta_order=0, normalization="level")
    fbank = rng.standard_normal((50, 80), np.float32)
    selected = fbank[:, config.fbank_config.select_bands(0, 500)]
    assert selected.shape[1] < 24
    assert_allclose(compute_mfcc(fbank, config)[:, 1:], compute_reference_cepstra(selected, 24)[:, 1:], atol=1e-4)


def test_linear_spacing_centers_filters_evenly_in_hertz():
    config = MfccConfig(n_mels=32, n_mfcc=32, delta_order=0, normalization="level", spacing="linear")
    centers = config.fbank_config.compute_center_frequencies()
    impulses = 20 * np.eye(len(centers), dtype=np.float32)  # frame t has its energy in mel band t
    peak_filters = idct(compute_mfcc(impulses, config), norm="ortho").argmax(axis=1)
    is_interior = (centers > 250) & (centers < 7750)
    filter_spacing = 8000 / 33
    assert_allclose((peak_filters[is_interior] + 1) * filter_spacing, centers[is_interior], atol=filter_spacing / 2 + 1)


@pytest.mark.parametrize("config", [MfccConfig(), MfccConfig(n_mels=30, noise_floor_db=37, delta_order=0)])
def test_compute_mfcc_is_independent_of_the_block_size(config, rng, monkeypatch):
    fbank = rng.normal(10, 3, (700, 80)).astype(np.float16)
    expected = compute_mfcc(fbank, config)
    monkeypatch.setattr("spkcore.audio.mfcc.BLOCK_FRAMES", 233)
    np.testing.assert_allclose(compute_mfcc(fbank, config), expected, atol=1e-4)

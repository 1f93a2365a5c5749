import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from spkcore.baselines import gmm_ubm
from spkcore.baselines.gmm_ubm import compute_exact_llrs, compute_top_c_llrs
from spkcore.baselines.linear import train_gmm_ubm


def compute_reference_llr(gmm, offsets, frames, top_c):
    stds = np.sqrt(gmm.variances)
    total = 0.0
    for frame in frames:
        ubm_log_joints = np.log(gmm.weights) + norm.logpdf(frame, gmm.means, stds).sum(axis=1)
        speaker_log_joints = np.log(gmm.weights) + norm.logpdf(frame, gmm.means + offsets * stds, stds).sum(axis=1)
        top_components = np.argsort(-ubm_log_joints)[:top_c]
        total += logsumexp(speaker_log_joints[top_components]) - logsumexp(ubm_log_joints[top_components])
    return total / len(frames)


@pytest.mark.parametrize("top_c", [1, 5, 99])
def test_top_c_llrs_match_reference_loop(gmm, rng, top_c, monkeypatch):
    monkeypatch.setattr(gmm_ubm, "iterate_blocks", lambda row_count, *_: [slice(0, 20), slice(20, row_count)])
    models = 0.3 * rng.standard_normal((3, 12, 4), np.float32)
    recordings = [2 * rng.standard_normal((length, 4), np.float32) for length in (30, 1, 17)]
    expected = [[compute_reference_llr(gmm, offsets, frames, top_c) for offsets in models] for frames in recordings]
    assert_allclose(compute_top_c_llrs(gmm, models, recordings, top_c), expected, atol=1e-5)


def test_exact_llrs_sum_over_all_components(gmm, rng):
    models = 0.3 * rng.standard_normal((2, 12, 4))
    frames = 2 * rng.standard_normal((30, 4), np.float32)
    expected = [compute_reference_llr(gmm, offsets, frames, 12) for offsets in models]
    assert_allclose(compute_exact_llrs(gmm, models, frames), expected, atol=1e-5)


def test_outlier_frame_does_not_overflow(gmm, rng):
    models = 3 * rng.standard_normal((2, 12, 4), np.float32)
    frames = np.full((1, 4), 80, np.float32)
    expected = [compute_reference_llr(gmm, offsets, frames, 5) for offsets in models]
    assert_allclose(compute_top_c_llrs(gmm, models, [frames])[0], expected, rtol=1e-4)


def test_linear_score_matches_llr_to_first_order(gmm, rng):
    offsets = 1e-3 * rng.standard_normal((12, 4))
    frames = 2 * rng.standard_normal((50, 4), np.float32)
    test_vector = train_gmm_ubm(None).transform_tests(gmm.compute_centered_statistics(frames)[None])
    assert np.sum(offsets * test_vector) == pytest.approx(compute_reference_llr(gmm, offsets, frames, 12), abs=5e-6)

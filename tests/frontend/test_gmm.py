from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from spkcore.frontend.gmm import Gmm, build_em_schedule, concatenate_gmms, train_gmm


def test_statistics_and_m_step_match_reference_loops(gmm, frames, reference_log_joints):
    log_joints = reference_log_joints(gmm, frames)
    statistics = gmm.compute_statistics(frames, order=2)
    centered_statistics = gmm.compute_centered_statistics(frames)
    assert statistics.log_likelihood == pytest.approx(logsumexp(log_joints, axis=1).sum(), rel=1e-6)
    updated = Gmm.from_moments(statistics.moments)
    for c, posterior in enumerate(softmax(log_joints, axis=1).T):
        first_order = posterior @ (frames - gmm.means[c]) / np.sqrt(gmm.variances[c])
        assert_allclose(centered_statistics[c], [posterior.sum(), *first_order], atol=1e-3)
        mean = np.average(frames, axis=0, weights=posterior)
        variance = np.average((frames - mean) ** 2, axis=0, weights=posterior)
        expected = np.r_[posterior.mean(), mean, variance]
        assert_allclose(np.r_[updated.weights[c], updated.means[c], updated.variances[c]], expected, atol=1e-4)


def test_posterior_pruning_changes_only_rounding(rng, reference_log_joints):
    gmm = Gmm(np.full(70, 1 / 70), rng.standard_normal((70, 40)), rng.uniform(0.5, 2, (70, 40)))
    frames = 1.5 * rng.standard_normal((1100, 40), np.float32)
    posteriors = softmax(reference_log_joints(gmm, frames), axis=1)
    assert 0.2 < np.mean(posteriors < 1e-8) < 0.95
    expected = posteriors.T @ np.column_stack([np.ones(len(frames)), frames, frames**2])
    assert_allclose(gmm.compute_statistics(frames, order=2).moments, expected, rtol=1e-4, atol=1e-3)


def test_train_gmm_increases_likelihood_and_recovers_means(rng):
    true_means = np.array([[-7.0, 0], [0, 5], [6, -1]])
    frames = (true_means[rng.integers(3, size=3000)] + rng.standard_normal((3000, 2))).astype(np.float32)
    log_likelihoods_by_size = {}

    def run_e_step(gmm):
        statistics = gmm.compute_statistics(frames, order=2)
        log_likelihoods_by_size.setdefault(len(gmm.weights), []).append(statistics.log_likelihood)
        return statistics

    gmm = train_gmm(run_e_step, 2, build_em_schedule(3, 60), 0)
    for log_likelihoods in log_likelihoods_by_size.values():
        assert all(later > earlier - 0.02 for earlier, later in pairwise(log_likelihoods))
    assert_allclose(gmm.means[gmm.means[:, 0].argsort()], true_means, atol=0.15)


def test_train_gmm_on_constant_frames_gives_finite_statistics():
    frames = np.ones((50, 2), np.float32)
    gmm = train_gmm(lambda gmm: gmm.compute_statistics(frames, order=2), 2, build_em_schedule(4, 2), 0)
    assert np.isfinite(gmm.compute_centered_statistics(frames)).all()


def test_concatenate_gmms_averages_densities(gmm, frames, reference_log_joints):
    gmms = [gmm, Gmm(gmm.weights, gmm.means + 1, gmm.variances)]
    densities = [np.exp(reference_log_joints(part, frames)).sum(axis=1) for part in gmms]
    expected = np.log(np.mean(densities, axis=0)).sum()
    assert concatenate_gmms(gmms).compute_statistics(frames).log_likelihood == pytest.approx(expected, rel=1e-6)

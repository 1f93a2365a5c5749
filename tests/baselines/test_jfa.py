from itertools import pairwise

import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.stats import norm

from spkcore.baselines.jfa import Jfa, update_diagonal
from spkcore.frontend.total_variability import TotalVariability


def test_diagonal_em_is_monotonic_and_recovers_parameters(rng, statistics_sampler):
    expected = rng.uniform(0.3, 1, (3, 2))
    statistics = statistics_sampler(expected * rng.standard_normal((4000, 3, 2)))
    counts = statistics[..., :1]
    diagonal = np.full((3, 2), 0.05)
    objectives = []
    for _ in range(15):
        objectives.append(norm.logpdf(statistics[..., 1:] / counts, 0, np.sqrt(diagonal**2 + 1 / counts)).sum())
        diagonal = update_diagonal(diagonal, statistics)
    assert all(later > earlier - 1e-3 for earlier, later in pairwise(objectives))
    assert_allclose(diagonal, expected, rtol=0.05)


def test_enrollment_and_compensation_match_dense_algebra(rng, statistics_sampler):
    V, U = 0.3 * rng.standard_normal((2, 12, 4, 3), np.float32)
    model = Jfa(TotalVariability(V), TotalVariability(U), rng.uniform(0.1, 0.3, (12, 4)))
    statistics = statistics_sampler(rng.standard_normal((1, 12, 4)))
    N = np.diag(np.repeat(statistics[0, :, 0], 4))
    F = statistics[0, :, 1:].ravel()
    V = V.reshape(48, 3)
    U = U.reshape(48, 3)
    D = np.diag(model.diagonal.ravel())

    def estimate_factors(loadings, first_order):
        return np.linalg.solve(np.eye(loadings.shape[1]) + loadings.T @ N @ loadings, loadings.T @ first_order)

    y, x = np.split(estimate_factors(np.hstack([V, U]), F), 2)
    z = estimate_factors(D, F - N @ (V @ y + U @ x))
    assert_allclose(model.estimate_speaker_offsets(statistics).ravel(), V @ y + D @ z, atol=1e-4)
    expected = F - N @ U @ estimate_factors(U, F)
    assert_allclose(model.compensate_channel(statistics)[0, :, 1:].ravel(), expected, atol=1e-3)


def test_fit_recovers_channel_subspace(simulated_corpus):
    model = Jfa.fit(simulated_corpus.statistics, simulated_corpus.speakers, 10, 3)
    angles = subspace_angles(model.eigenchannels.loadings.reshape(48, 3), simulated_corpus.eigenchannels)
    assert np.cos(angles).min() > 0.98

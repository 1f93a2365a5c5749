import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import norm

from spkcore.baselines.eigenvoice import Eigenvoices


def test_fit_selects_fewest_axes_that_explain_the_variance(rng):
    offsets = rng.standard_normal((20, 12, 4)) * 0.8 ** np.arange(48).reshape(12, 4)
    _, singular_values, expected_axes = np.linalg.svd((offsets - offsets.mean(axis=0)).reshape(20, -1))
    explained_variances = np.cumsum(singular_values**2) / np.sum(singular_values**2)
    model = Eigenvoices.fit(offsets)
    assert explained_variances[model.rank - 2] < 0.98 <= explained_variances[model.rank - 1]
    assert_allclose(np.abs(expected_axes[: model.rank] @ model.axes.reshape(48, -1)), np.eye(model.rank), atol=1e-8)


def test_mled_solves_kuhn_equations(gmm, rng):
    model = Eigenvoices.fit(rng.standard_normal((6, 12, 4)))
    frames = 2 * rng.standard_normal((40, 4), np.float32)
    stds = np.sqrt(gmm.variances)
    matrix = np.zeros((model.rank, model.rank))
    right_hand_side = np.zeros(model.rank)
    for frame in frames:
        joints = gmm.weights * norm.pdf(frame, gmm.means, stds).prod(axis=1)
        for component, posterior in enumerate(joints / joints.sum()):
            axes = model.axes[component] * stds[component, :, None]
            precision = np.diag(1 / gmm.variances[component])
            residual = frame - gmm.means[component] - model.mean[component] * stds[component]
            matrix += posterior * axes.T @ precision @ axes
            right_hand_side += posterior * axes.T @ precision @ residual
    expected = model.mean + model.axes @ np.linalg.solve(matrix, right_hand_side)
    assert_allclose(model.estimate_offsets(gmm.compute_centered_statistics(frames)[None])[0], expected, atol=1e-4)

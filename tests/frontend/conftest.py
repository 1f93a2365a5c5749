import numpy as np
import pytest
from scipy.stats import norm

from spkcore.frontend.gmm import Gmm


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gmm(rng, monkeypatch):
    monkeypatch.setattr("spkcore.frontend.gmm.BLOCK_ELEMENTS", 1)  # so that a few hundred frames make several blocks
    return Gmm(rng.dirichlet(np.full(6, 5)), rng.standard_normal((6, 3)), rng.uniform(0.5, 2, (6, 3)))


@pytest.fixture
def frames(rng):
    return 1.5 * rng.standard_normal((600, 3), np.float32)


@pytest.fixture
def speech_fbank(rng):
    return rng.normal(15, 2, (201, 80)).astype(np.float32)


@pytest.fixture
def reference_log_joints():
    """A function that returns ln(weight N(x)), shape (frames, components), by a loop over frames."""

    def compute_log_joints(gmm, frames):
        deviations = np.sqrt(gmm.variances)
        return np.array([np.log(gmm.weights) + norm.logpdf(x, gmm.means, deviations).sum(axis=1) for x in frames])

    return compute_log_joints

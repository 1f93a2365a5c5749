from typing import NamedTuple

import numpy as np
import pytest

from spkcore.frontend.gmm import Gmm


class SimulatedCorpus(NamedTuple):
    eigenchannels: np.ndarray
    speakers: np.ndarray
    statistics: np.ndarray


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gmm(rng):
    return Gmm(rng.dirichlet(np.full(12, 5)), 2 * rng.standard_normal((12, 4)), rng.uniform(0.5, 2, (12, 4)))


@pytest.fixture
def statistics_sampler(rng):
    """A function that samples Baum-Welch statistics of recordings with the given mean offsets."""

    def sample_statistics(offsets):
        counts = rng.uniform(5, 30, (*offsets.shape[:2], 1))
        first_order = counts * offsets + np.sqrt(counts) * rng.standard_normal(offsets.shape)
        return np.concatenate([counts, first_order], axis=2, dtype=np.float32)

    return sample_statistics


@pytest.fixture
def simulated_corpus(rng, statistics_sampler):
    """160 speakers with 6 recordings each, whose channel variance is much larger than their speaker variance."""
    V = rng.standard_normal((48, 5))
    U = rng.standard_normal((48, 3))
    speakers = np.repeat(np.arange(160), 6)
    speaker_offsets = 0.15 * rng.standard_normal((160, 5)) @ V.T + 0.15 * rng.standard_normal((160, 48))
    offsets = speaker_offsets[speakers] + 0.6 * rng.standard_normal((960, 3)) @ U.T
    return SimulatedCorpus(U, speakers, statistics_sampler(offsets.reshape(960, 12, 4)))

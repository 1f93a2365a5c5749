"""The diagnostics of a back end against plain loops and known distributions."""

from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore.config import BackendConfig
from spkcore.system.backend_diagnostics import compute_diagnostics
from spkcore.system.backend_fit import BackendFitter
from tests.vector_data import build_vector_set, generate_vectors


@pytest.fixture(scope="module")
def train():
    return build_vector_set(*generate_vectors([5, 7] * 15, 12))


@pytest.mark.parametrize("projection, exponent", [("wlda", "n"), ("fishervoice", "alpha")])
@pytest.mark.parametrize("dimension", [6, 12])
def test_no_effect_notice_appears_only_if_scores_are_unchanged(train, projection, exponent, dimension):
    X, _ = generate_vectors([3] * 5, 12, seed=1)
    fitter = BackendFitter(train)
    configs = [BackendConfig(projection=projection, dimension=dimension, **{exponent: value}) for value in (0, 4)]
    scores_are_equal = np.allclose(*(fitter.fit(config).matrix(X, X) for config in configs), atol=1e-6)
    notice = compute_diagnostics(fitter, configs[1]).no_effect_notice
    assert scores_are_equal == (dimension == 12)
    if scores_are_equal:
        assert f"{exponent} only rotates" in notice
    else:
        assert notice is None


def test_pair_weights_match_formula(train):
    speakers = train.labels["speaker"]
    weights = {}
    for pair in combinations(speakers.unique(), 2):
        first, second = (train.vectors[speakers == speaker] for speaker in pair)
        squared_distance = np.sum((first.mean(axis=0) - second.mean(axis=0)) ** 2)
        weights[frozenset(pair)] = len(first) * len(second) * squared_distance**-3.0
    shares = np.array(list(weights.values())) / sum(weights.values())
    actual = compute_diagnostics(BackendFitter(train), BackendConfig(projection="wlda", n=3)).pair_weights
    assert actual.pair_count == len(actual.weights) == len(weights)
    assert actual.effective_pair_count == pytest.approx(1 / np.sum(shares**2))
    assert {actual.top_pairs["first"][0], actual.top_pairs["second"][0]} == max(weights, key=weights.get)
    np.testing.assert_allclose(actual.top_pairs["share"], np.sort(shares)[::-1][:10])
    np.testing.assert_allclose(actual.weights, (actual.distances / actual.distances[0]) ** -6)


def test_boundary_weights_and_residual_quantiles():
    fitter = BackendFitter(build_vector_set(*generate_vectors([10] * 100, 12)))
    config = BackendConfig(projection="fishervoice", alpha=0, length_norm=False, scorer="ht-plda")
    diagnostics = compute_diagnostics(fitter, config)
    assert set(diagnostics.boundary_weights) == {0.5}
    assert np.median(compute_diagnostics(fitter, replace(config, alpha=8)).boundary_weights) < 0.1
    quantiles = diagnostics.residual_quantiles
    np.testing.assert_allclose(quantiles.observed[10:-10], quantiles.gaussian[10:-10], rtol=0.1)
    np.testing.assert_allclose(quantiles.observed[10:-10], quantiles.student[10:-10], rtol=0.1)

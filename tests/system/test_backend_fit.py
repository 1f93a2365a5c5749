"""The stage cache of BackendFitter, and every projection and scorer on small and degenerate training sets."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore import InputError
from spkcore.config import BackendConfig
from spkcore.projection import fishervoice, pairs, scatter, training
from spkcore.projection.registry import PROJECTIONS
from spkcore.scoring.registry import SCORERS
from spkcore.system.backend_diagnostics import compute_diagnostics
from spkcore.system.backend_fit import BackendFitter, fit_backend
from tests.vector_data import build_vector_set, generate_vectors

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def train():
    return build_vector_set(*generate_vectors([5, 7] * 15, 12))


@pytest.fixture(scope="module")
def vectors():
    """15 vectors of speakers who are not in `train`."""
    return generate_vectors([3] * 5, 12, seed=1)[0]


def fit_all_backends(train, **settings):
    """Fit every combination of methods, and check that each gives finite scores that are higher for targets."""
    fitter = BackendFitter(train)
    speakers = train.labels["speaker"].to_numpy()
    is_nontarget = speakers[:, None] != speakers
    is_target = ~is_nontarget & ~np.eye(len(speakers), dtype=bool)
    backends = []
    for projection, scorer, length_norm in product(PROJECTIONS, SCORERS, [True, False]):
        config = BackendConfig(projection=projection, scorer=scorer, length_norm=length_norm, **settings)
        backend = fitter.fit(config)
        scores = backend.matrix(train.vectors, train.vectors)
        assert np.isfinite(scores).all(), config
        if scorer in ("plda", "ht-plda") and not length_norm:
            assert np.median(scores[is_target]) > np.median(scores[is_nontarget]), config
            assert np.isfinite(compute_diagnostics(fitter, config).residual_quantiles.observed).all()
        backends.append(backend)
    return backends


def index_notes_by_code(backend):
    return {note.code: note for note in backend.notes}


@pytest.mark.parametrize("projection, exponent", [("wmfd", "n"), ("sn-wlda", "n"), ("fishervoice", "alpha")])
def test_new_exponent_reuses_earlier_stages(train, vectors, projection, exponent, monkeypatch):
    first_config = BackendConfig(projection=projection, pca=10, dimension=6, scorer="cosine")
    second_config = replace(first_config, dimension=5, **{exponent: 1.0})
    expected = fit_backend(second_config, train).matrix(vectors, vectors)
    fitter = BackendFitter(train)
    fitter.fit(first_config)
    monkeypatch.delattr(scatter, "compute_class_statistics")
    monkeypatch.delattr(scatter, "compute_whitening")
    monkeypatch.delattr(pairs, "_iterate_distance_blocks")
    monkeypatch.delattr(fishervoice, "_compute_same_speaker_distances")
    np.testing.assert_array_equal(fitter.fit(second_config).matrix(vectors, vectors), expected)


def test_threads_share_bounded_cache(train, vectors, monkeypatch):
    monkeypatch.setattr(training, "CACHE_BYTES", 20_000)
    fitter = BackendFitter(train)
    configs = [BackendConfig(projection="wlda", dimension=5, n=index % 6) for index in range(24)]
    with ThreadPoolExecutor(4) as pool:
        backends = list(pool.map(fitter.fit, configs))
    assert 0 < fitter.training_data.cache.size_bytes <= 20_000
    for config, backend in zip(configs, backends, strict=True):
        expected = fit_backend(config, train).matrix(vectors, vectors)
        np.testing.assert_allclose(backend.matrix(vectors, vectors), expected, atol=1e-9)


def test_few_speakers_reduce_dimension():
    train = build_vector_set(*generate_vectors([3] * 10, 400))
    for backend in fit_all_backends(train, dimension=150, score_norm="s-norm"):
        if backend.config.projection not in ("none", "pca", "wccn", "nap"):
            notes = index_notes_by_code(backend)
            assert notes["dimension_reduced"] == "10 speakers allow 9 dimensions, so 150 was reduced to 9."
            assert backend.config.dimension == 9
            assert "scatter_regularized" in notes or "whitening kept 20" in notes["whitening_reduced"]


def test_few_repeats_trigger_shrinkage():
    X, y = generate_vectors([3] * 60, 60)
    is_test = y >= 31
    backend = fit_backend(BackendConfig(), build_vector_set(X[~is_test], y[~is_test]))
    scores = backend.matrix(X[is_test], X[is_test])
    is_target = y[is_test, None] == y[is_test]
    assert backend.config.shrinkage > 0
    assert np.mean(scores[is_target] > np.quantile(scores[~is_target], 0.95)) > 0.7


def test_training_requires_repeats_and_two_speakers():
    with pytest.raises(InputError, match="need repeat recordings"):
        BackendFitter(build_vector_set(*generate_vectors([1] * 5, 8)))
    X, y = generate_vectors([3] * 5, 8)
    with pytest.raises(InputError, match="need repeat recordings"):
        BackendFitter(build_vector_set(X, y, source=y))
    with pytest.raises(InputError, match="need repeat recordings that differ"):
        fit_backend(BackendConfig(), build_vector_set(X[y], y))
    with pytest.raises(InputError, match="at least two speakers"):
        BackendFitter(build_vector_set(X, np.zeros_like(y)))


def test_single_recording_speakers_are_reported():
    for backend in fit_all_backends(build_vector_set(*generate_vectors([5] * 20 + [1] * 3, 10))):
        notes = index_notes_by_code(backend)
        assert all(text in notes["single_recording_speakers"] for text in ("3 of the 23 speakers", "s20", "s21", "s22"))
        assert "duplicate_speakers" not in notes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale, offset", [(1, 0), (1, 1e6), (1e6, 0), (np.r_[1e6, np.ones(9)], 0), (1e-9, 0)])
def test_constant_duplicate_and_large_columns_are_supported(dtype, scale, offset):
    X, y = generate_vectors([5] * 20, 8)
    X = (np.column_stack([X, np.full(len(X), 0.1), X[:, 2]]) * scale + offset).astype(dtype)
    assert len(fit_all_backends(build_vector_set(X, y))) == 2 * len(PROJECTIONS) * len(SCORERS)


def test_scores_are_invariant_to_redundant_columns_and_units():
    X, y = generate_vectors([5] * 20, 8)
    distorted = np.column_stack([1e6 * X[:, 0], X[:, 1:] + 1e6, np.full(len(X), 0.1), X[:, 2]])
    expected = fit_backend(BackendConfig(), build_vector_set(X, y)).matrix(X, X)
    actual = fit_backend(BackendConfig(), build_vector_set(distorted, y)).matrix(distorted, distorted)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_invalid_row_is_named(value):
    X, y = generate_vectors([5] * 20, 8)
    X[17, 3] = value
    with pytest.raises(InputError, match="'row-17'"):
        fit_backend(BackendConfig(), build_vector_set(X, y))


@pytest.mark.parametrize("noise", [0, 1e-4])
def test_duplicate_speakers_are_reported(noise):
    X, y = generate_vectors([5] * 20, 10)
    X[y == 7] = X[y == 3] + noise
    for backend in fit_all_backends(build_vector_set(X, y), n=10, alpha=16, dimension=6):
        note = index_notes_by_code(backend)["duplicate_speakers"]
        assert "s3 and s7" in note or "s7 and s3" in note


@pytest.mark.parametrize(
    "counts, dimension", [([2, 2], 1), ([2, 2], 50), ([2, 1], 3), ([2] + [1] * 30, 8), ([40, 40], 5)]
)
def test_minimal_training_sets_give_finite_scores(counts, dimension):
    X, y = generate_vectors(counts, dimension)
    fitter = BackendFitter(build_vector_set(X, y))
    for projection, scorer in product(PROJECTIONS, SCORERS):
        default_config = BackendConfig(projection=projection, scorer=scorer, score_norm="as-norm")
        extreme_config = replace(default_config, pca=2, whitening=1, neighbors=9, shrinkage=1, plda_shrinkage=1)
        for config in (default_config, extreme_config):
            assert np.isfinite(fitter.fit(config).matrix(X, -X)).all(), config
            assert compute_diagnostics(fitter, config).output_dimension <= dimension

"""Each projection against a plain loop over its formulas."""

from itertools import combinations

import numpy as np
import pytest
from scipy import linalg

from spkcore import LDA, MFD, NAP, SNLDA, SNWLDA, WCCN, WLDA, WMFD, Fishervoice, InputError
from spkcore.projection import fishervoice, pairs
from spkcore.projection.nap import estimate_nuisance_directions
from tests.vector_data import generate_vectors

COUNTS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 4, 5, 6]
SPEAKER_COUNT = len(COUNTS)
OUTPUT_DIMENSION = 4


@pytest.fixture(scope="module", params=[7, 20], ids=["more speakers than dimensions", "fewer"])
def data(request):
    return generate_vectors(COUNTS, request.param)


def compute_within_scatter(X, y, compute_center=np.mean):
    residuals = [x - compute_center(X[y == speaker], axis=0) for x, speaker in zip(X, y, strict=True)]
    return sum(np.outer(residual, residual) for residual in residuals)


def list_counts_and_centers(X, y, compute_center):
    return [(np.sum(y == speaker), compute_center(X[y == speaker], axis=0)) for speaker in set(y)]


def compute_between_scatter(X, y, compute_center=np.mean):
    speakers = list_counts_and_centers(X, y, compute_center)
    mean = sum(count * center for count, center in speakers) / len(X)
    return sum(count * np.outer(center - mean, center - mean) for count, center in speakers)


def compute_weighted_scatter(X, y, n, metric, compute_center=np.mean):
    scatter = 0
    for (count_i, center_i), (count_j, center_j) in combinations(list_counts_and_centers(X, y, compute_center), 2):
        difference = center_i - center_j
        scatter += (difference @ metric @ difference) ** -n * count_i * count_j * np.outer(difference, difference)
    return scatter / len(X)


def solve_lda_with_wccn(between_scatter, within_scatter):
    A = linalg.eigh(between_scatter, within_scatter)[1][:, ::-1][:, :OUTPUT_DIMENSION]
    return A @ np.linalg.cholesky(np.linalg.inv(A.T @ within_scatter @ A / SPEAKER_COUNT))


def assert_equal_up_to_sign(actual, expected):
    np.testing.assert_allclose(actual * np.sign(np.sum(actual * expected, axis=0)), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("estimator_class, compute_center", [(LDA, np.mean), (MFD, np.median)])
def test_unweighted_methods_match_formula(data, estimator_class, compute_center):
    X, y = data
    matrix = solve_lda_with_wccn(
        compute_between_scatter(X, y, compute_center), compute_within_scatter(X, y, compute_center)
    )
    assert_equal_up_to_sign(estimator_class(4).fit(X, y).transform(X), X @ matrix)


@pytest.mark.parametrize("estimator_class, compute_center", [(WLDA, np.mean), (WMFD, np.median)])
@pytest.mark.parametrize("distance, n", [("euclidean", 4), ("mahalanobis", 3), ("euclidean", 0.5)])
def test_weighted_methods_match_formula(data, estimator_class, compute_center, distance, n):
    X, y = data
    within_scatter = compute_within_scatter(X, y, compute_center)
    metric = np.linalg.inv(within_scatter) if distance == "mahalanobis" else np.eye(X.shape[1])
    matrix = solve_lda_with_wccn(compute_weighted_scatter(X, y, n, metric, compute_center), within_scatter)
    assert_equal_up_to_sign(estimator_class(4, n, distance).fit(X, y).transform(X), X @ matrix)


@pytest.mark.parametrize("weighted_class, unweighted_class", [(WLDA, LDA), (WMFD, MFD)])
@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis"])
def test_zero_exponent_equals_unweighted_method(data, weighted_class, unweighted_class, distance):
    expected = unweighted_class(4).fit_transform(*data)
    np.testing.assert_allclose(weighted_class(4, 0, distance).fit_transform(*data), expected, atol=1e-8)


def test_source_normalized_methods_match_formula(data):
    X, y = data
    channels = np.arange(len(X)) % 2
    X = X + 2 * channels[:, None]
    subsets = [(X[channels == channel], y[channels == channel]) for channel in (0, 1)]

    between_scatter = sum(compute_between_scatter(*subset) for subset in subsets)
    total_scatter = np.cov(X.T, bias=True) * len(X)
    expected = X @ solve_lda_with_wccn(between_scatter, total_scatter - between_scatter)
    assert_equal_up_to_sign(SNLDA(4).fit(X, y, channels=channels).transform(X), expected)

    weighted_scatter = sum(compute_weighted_scatter(*subset, n=2, metric=np.eye(X.shape[1])) for subset in subsets)
    expected = X @ solve_lda_with_wccn(weighted_scatter, compute_within_scatter(X, y))
    assert_equal_up_to_sign(SNWLDA(4, n=2).fit(X, y, channels=channels).transform(X), expected)


def test_shrinkage_matches_formula(data):
    X, y = data
    dimension = X.shape[1]
    within_scatter = compute_within_scatter(X, y)
    shrunk = 0.7 * within_scatter + 0.3 * np.trace(within_scatter) / dimension * np.eye(dimension)
    expected = X @ solve_lda_with_wccn(compute_between_scatter(X, y), shrunk)
    assert_equal_up_to_sign(LDA(4, shrinkage=0.3).fit_transform(X, y), expected)


def test_wccn_matches_formula(data):
    X, y = data
    B = np.linalg.cholesky(np.linalg.inv(compute_within_scatter(X, y) / SPEAKER_COUNT))
    np.testing.assert_allclose(WCCN().fit_transform(X, y), X @ B, atol=1e-9)


@pytest.mark.parametrize("dimension", [7, 100])
def test_nap_matches_formula(dimension):
    X, y = generate_vectors(COUNTS, dimension)
    U = np.linalg.eigh(compute_within_scatter(X, y)).eigenvectors[:, -3:]
    np.testing.assert_allclose(NAP(3).fit_transform(X, y), X - X @ U @ U.T, atol=1e-8)


@pytest.mark.parametrize("dimension, expected_count", [(7, 6), (20, 10)])
def test_nap_defaults_to_at_most_ten_directions(dimension, expected_count):
    assert NAP().fit(*generate_vectors(COUNTS, dimension)).directions_.shape == (expected_count, dimension)


def test_randomized_nap_matches_exact_nap(data):
    X, y = data
    assert_equal_up_to_sign(estimate_nuisance_directions(X, y, 5).T, NAP(5).fit(X, y).directions_.T)


def apply_reference_fishervoice(X, y, sources, alpha, neighbor_count, pca_dimension, whitened_dimension):
    components = np.linalg.eigh(np.cov(X.T)).eigenvectors[:, ::-1][:, :pca_dimension]
    eigenvalues, axes = np.linalg.eigh(compute_within_scatter(X @ components, y))
    Z = X @ components @ (axes[:, -whitened_dimension:] / np.sqrt(eigenvalues[-whitened_dimension:]))
    scatter = 0
    for x, speaker, source in zip(Z, y, sources, strict=True):
        same_speaker_distances = np.linalg.norm(Z[(y == speaker) & (sources != source)] - x, axis=1)
        if not len(same_speaker_distances):
            continue
        a = np.sort(same_speaker_distances)[:neighbor_count][-1]
        for impostor in set(y) - {speaker}:
            candidates = Z[y == impostor]
            neighbors = candidates[np.argsort(np.linalg.norm(candidates - x, axis=1))[:neighbor_count]]
            b = np.linalg.norm(neighbors[-1] - x)
            difference = x - neighbors.mean(axis=0)
            scatter += min(a**alpha, b**alpha) / (a**alpha + b**alpha) * np.outer(difference, difference)
    return Z @ np.linalg.eigh(scatter).eigenvectors[:, ::-1][:, :OUTPUT_DIMENSION]


@pytest.mark.parametrize("alpha, neighbor_count", [(2, 2), (0, 1), (8, 4)])
@pytest.mark.parametrize(
    "dimension, n_pca, n_whitened, expected_dimensions",
    [(7, None, None, (7, 7)), (20, 15, 10, (15, 10)), (80, None, None, (59, 48))],
)
def test_fishervoice_matches_formula(alpha, neighbor_count, dimension, n_pca, n_whitened, expected_dimensions):
    X, y = generate_vectors(COUNTS, dimension)
    sources = 100 * y + np.arange(len(y)) % 5
    estimator = Fishervoice(4, alpha, neighbor_count, n_pca=n_pca, n_whitened=n_whitened).fit(X, y, sources)
    expected = apply_reference_fishervoice(X, y, sources, alpha, neighbor_count, *expected_dimensions)
    assert_equal_up_to_sign(estimator.transform(X), expected)


@pytest.mark.parametrize("max_paired_rows", [0, 5])
def test_fishervoice_without_pair_weights_gives_same_scatter(monkeypatch, max_paired_rows):
    X, y = generate_vectors(COUNTS, 7)
    assert min(COUNTS) <= 5 < max(COUNTS)
    expected = Fishervoice(4, n_neighbors=3).fit(X, y).eigenvalues_
    monkeypatch.setattr(fishervoice, "MAX_PAIRED_ROWS", max_paired_rows)
    np.testing.assert_allclose(Fishervoice(4, n_neighbors=3).fit(X, y).eigenvalues_, expected, rtol=1e-10)


def test_sampled_impostors_approximate_fishervoice(monkeypatch):
    X, y = generate_vectors([20] * 150, 12)
    exact = Fishervoice().fit(X, y)
    monkeypatch.setattr(fishervoice, "MAX_NEIGHBOR_ENTRIES", len(X) * 2 * 25)
    sampled = Fishervoice().fit(X, y)
    assert sampled.notes_[-1].code == "impostors_sampled"
    assert "25 of the 150 speakers" in sampled.notes_[-1]
    np.testing.assert_allclose(sampled.eigenvalues_, exact.eigenvalues_, rtol=0.08)
    assert linalg.subspace_angles(sampled.components_[:6].T, exact.components_[:6].T).mean() < 0.1


def test_blockwise_distances_give_same_weights(data, monkeypatch):
    expected = WLDA(4).fit_transform(*data)
    monkeypatch.setattr(pairs, "MAX_CACHED_SPEAKERS", 0)
    monkeypatch.setattr(pairs, "BLOCK_ELEMENTS", 60)
    np.testing.assert_allclose(WLDA(4).fit_transform(*data), expected, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_large_exponent_is_scale_invariant(data, scale):
    X, y = data
    actual = WLDA(2, n=10).fit_transform((X * scale).astype(np.float32), y)
    np.testing.assert_allclose(actual, WLDA(2, n=10).fit_transform(X, y), atol=1e-3)


@pytest.mark.parametrize("estimator_class", [LDA, WLDA, MFD, WMFD, SNLDA, SNWLDA, Fishervoice])
def test_dimension_above_rank_is_refused(estimator_class):
    with pytest.raises(InputError, match="10 speakers allow 9 dimensions, but 150 were requested with n_components"):
        estimator_class(150).fit(*generate_vectors([3] * 10, 400))
    with pytest.raises(InputError, match="allow 4 dimensions, but 5"):
        estimator_class(5).fit(*generate_vectors([3] * 10, 4))

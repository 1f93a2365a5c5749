from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from spkcore.frontend.blas_kernels import BLOCK_SIZE, multiply_matrices, solve_packed_systems
from spkcore.frontend.total_variability import TotalVariability


@pytest.fixture
def true_loadings(rng):
    return 0.5 * rng.standard_normal((5, 3, 2))


@pytest.fixture
def statistics(true_loadings, rng):
    """The statistics of 300 recordings that are sampled from `true_loadings`."""
    counts = rng.uniform(1, 20, (300, 5, 1))
    first_order = counts * np.einsum("cdr,nr->ncd", true_loadings, rng.standard_normal((300, 2)))
    first_order += np.sqrt(counts) * rng.standard_normal(first_order.shape)
    return np.concatenate([counts, first_order], axis=2, dtype=np.float32)


@pytest.mark.parametrize("write_moments", [False, True])
@pytest.mark.parametrize("right_side_count", [1, 2, 30])
@pytest.mark.parametrize("rank", [1, 6, BLOCK_SIZE, BLOCK_SIZE + 1, 53])
def test_solve_packed_systems_matches_numpy(rank, right_side_count, write_moments, rng):
    factors = rng.standard_normal((3, rank, 2 * rank + 3))
    matrices = factors @ factors.mT
    right_sides = rng.standard_normal((3, right_side_count, rank), np.float32)
    upper_indices = np.triu_indices(rank)
    packed = np.array([matrix[upper_indices] for matrix in matrices], np.float32)
    solutions = right_sides.copy()
    log_determinant_sum = solve_packed_systems(packed, solutions, 0.5, write_moments)
    inverses = np.linalg.inv(matrices + 0.5 * np.eye(rank))
    assert log_determinant_sum == pytest.approx(-np.linalg.slogdet(inverses).logabsdet.sum(), rel=1e-5)
    assert_allclose(solutions, right_sides @ inverses, atol=1e-5)
    for packed_result, matrix, inverse, x in zip(packed, matrices, inverses, solutions[:, 0], strict=True):
        expected = inverse + np.outer(x, x) if write_moments else matrix
        assert_allclose(packed_result, expected[upper_indices], atol=1e-5)


@pytest.mark.parametrize("shape", list(product([1, 3], repeat=3)))
def test_multiply_matrices_accepts_blocks_and_transposes(shape, rng):
    m, k, n = shape

    def list_layouts(row_count, column_count):
        block = rng.standard_normal((5, 5), np.float32)[1 : 1 + row_count, 2 : 2 + column_count]
        return [block, block.copy(), block.T.copy().T, np.asfortranarray(np.pad(block, 1))[1:-1, 1:-1]]

    for A, B, C in product(list_layouts(m, k), list_layouts(k, n), list_layouts(m, n)[:2]):
        expected = 2 * A @ B - C
        multiply_matrices(2.0, A, B, -1.0, C)
        assert_allclose(C, expected, atol=1e-4)


@pytest.mark.parametrize("batch_size", [100, 128, 299])
def test_results_do_not_depend_on_batch_size(batch_size, true_loadings, statistics, monkeypatch):
    model = TotalVariability(true_loadings.astype(np.float32))
    expected_ivectors = model.extract_ivectors(statistics)
    expected_sums = model.accumulate_statistics(statistics)
    monkeypatch.setattr("spkcore.frontend.total_variability.BATCH_SIZE", batch_size)
    assert_allclose(model.extract_ivectors(iter(statistics)), expected_ivectors, atol=1e-5)
    for actual, expected in zip(model.accumulate_statistics(iter(statistics)), expected_sums, strict=True):
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)


def test_ivectors_and_em_step_match_reference_loops(statistics, rng):
    T = rng.standard_normal((5, 3, 2), np.float32)
    means = []
    moments = []
    objective = 0.0
    for recording in statistics.astype(float):
        precision = np.eye(2) + sum(recording[c, 0] * T[c].T @ T[c] for c in range(5))
        w = np.linalg.solve(precision, sum(T[c].T @ recording[c, 1:] for c in range(5)))
        means.append(w)
        moments.append(np.linalg.inv(precision) + np.outer(w, w))
        objective += (w @ precision @ w - np.linalg.slogdet(precision).logabsdet) / 2
    model = TotalVariability(T)
    assert_allclose(model.extract_ivectors(statistics), means, atol=1e-5)
    assert_allclose(model.extract_ivectors(statistics[3:4]), means[3:4], atol=1e-5)
    accumulators = model.accumulate_statistics(statistics[:100])
    accumulators = accumulators.add_in_place(model.accumulate_statistics(statistics[100:]))
    assert accumulators.objective == pytest.approx(objective, rel=1e-5)
    m_step_loadings = [
        statistics[:, c, 1:].T @ means @ np.linalg.inv(np.tensordot(statistics[:, c, 0], moments, 1)) for c in range(5)
    ]
    expected = m_step_loadings @ np.linalg.cholesky(np.mean(moments, axis=0))
    assert_allclose(TotalVariability.from_accumulators(accumulators).loadings, expected, atol=1e-4)


def test_em_increases_objective_and_recovers_covariance(true_loadings, statistics):
    model = TotalVariability.initialize_randomly((5, 3, 2), 0)
    objectives = []
    for _ in range(12):
        accumulators = model.accumulate_statistics(statistics)
        model = TotalVariability.from_accumulators(accumulators)
        objectives.append(accumulators.objective)
    assert all(later > earlier - 0.05 for earlier, later in pairwise(objectives))
    actual, expected = (T.reshape(15, 2) @ T.reshape(15, 2).T for T in (model.loadings, true_loadings))
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


def test_subtract_fold_equals_accumulators_of_other_recordings(statistics):
    model = TotalVariability.initialize_randomly((5, 3, 2), 0)
    total = model.accumulate_statistics(statistics)
    others = model.accumulate_statistics(statistics[80:])
    difference = total.subtract_fold(model.accumulate_statistics(statistics[:80]))
    assert_allclose(difference.first_order, others.first_order, atol=1e-2)
    expected = np.vstack([others.second_order[:-1], total.second_order[-1]])
    assert_allclose(difference.second_order, expected, rtol=1e-4, atol=1e-2)


def test_pca_initialization_recovers_covariance(true_loadings, statistics):
    model = TotalVariability.initialize_by_pca(statistics, 2)
    actual, expected = (T.reshape(15, 2) @ T.reshape(15, 2).T for T in (model.loadings, true_loadings))
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)


@pytest.mark.parametrize("recording_count", [1, 30])
def test_pca_initialization_accepts_unused_component(statistics, recording_count):
    statistics = statistics[:recording_count]
    statistics[:, 3] = 0
    model = TotalVariability.initialize_by_pca(statistics, 2)
    assert model.loadings.dtype == np.float32
    assert not model.loadings[3].any()
    assert np.isfinite(TotalVariability.from_accumulators(model.accumulate_statistics(statistics)).loadings).all()

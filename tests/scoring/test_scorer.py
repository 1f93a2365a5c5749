import numpy as np
import pytest

from spkcore.scoring.scorer import score_dot_products


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize("trial_count", [0, 100, 40_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dot_products_match_the_plain_loop(is_sorted, trial_count, dtype):
    rng = np.random.default_rng(0)
    enrollments, tests = rng.normal(size=(2, 300, 4)).astype(dtype)
    rows, columns = np.triu_indices(300, 1)
    selected = rng.permutation(len(rows))[:trial_count]
    if is_sorted:
        selected.sort()
    rows, columns = rows[selected], columns[selected]
    expected = (enrollments[rows] * tests[columns]).sum(axis=1)
    np.testing.assert_allclose(
        score_dot_products(enrollments, tests, rows, columns), expected, atol=100 * np.finfo(dtype).eps
    )

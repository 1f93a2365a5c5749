import numpy as np
import pytest

from spkcore.calibration.fusion import fit_score_fusion
from spkcore.utils.errors import InputError

IS_TARGET = np.arange(40_000) < 8000


def simulate_llrs(seed, separation):
    """Gaussian scores with a mean of plus or minus half their variance are exact log likelihood ratios."""
    return np.random.default_rng(seed).normal(separation**2 * (IS_TARGET - 0.5), separation)


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_fusion_recovers_the_sum_of_independent_llrs(prior):
    first_llrs, second_llrs = simulate_llrs(0, 2), simulate_llrs(1, 1.5)
    scores = {"a": 1e-12 * first_llrs, "b": 500 - 40 * second_llrs, "constant": np.ones(len(IS_TARGET))}
    llrs = fit_score_fusion(scores, IS_TARGET, prior).compute_llrs(scores)
    assert np.abs(llrs - first_llrs - second_llrs).mean() < 0.08


def test_separable_scores_give_finite_llrs():
    scores = {"a": np.array([0.9, 0.8, 0.1, 0.2])}
    llrs = fit_score_fusion(scores, [True, True, False, False]).compute_llrs(scores)
    assert 1 < llrs[:2].min() < 10
    assert -10 < llrs[2:].max() < -1


def test_inputs_are_matched_by_name_and_swapped_inputs_are_rejected():
    cosines, llrs = simulate_llrs(0, 2) / 20, simulate_llrs(1, 3)
    fusion = fit_score_fusion({"cosine": cosines, "plda": llrs}, IS_TARGET)
    expected = fusion.compute_llrs({"a": cosines, "b": llrs})
    np.testing.assert_array_equal(fusion.compute_llrs({"plda": llrs, "cosine": cosines}), expected)
    with pytest.raises(InputError, match="give them as a, b"):
        fusion.compute_llrs({"b": llrs, "a": cosines})
    with pytest.raises(InputError, match="must be 2"):
        fusion.compute_llrs({"cosine": cosines})

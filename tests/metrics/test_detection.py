import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from sklearn.metrics import roc_curve

from spkcore.metrics.costs import Costs
from spkcore.metrics.detection import Roc, compute_dcf, compute_eer, compute_identification_hits, compute_metrics
from spkcore.utils.errors import InputError

TIED_SCORES = st.lists(st.integers(-4, 4), min_size=1, max_size=25)


def build_roc(targets, nontargets):
    return Roc(np.r_[targets, nontargets], np.arange(len(targets) + len(nontargets)) < len(targets))


@pytest.mark.parametrize("costs", [Costs(1, 1, 0.01), "voxceleb", "1,1,0.01"])
@pytest.mark.parametrize(
    "is_target",
    [[1, 1, 0, 0], [True, True, False, False], np.array([1.0, 1, 0, 0]), pd.Series([1, 1, 0, 0], dtype="boolean")],
)
def test_compute_metrics_matches_worked_example(is_target, costs):
    metrics = compute_metrics([1, 3, 0, 2], is_target, costs)
    assert (metrics.eer, metrics.hull_eer) == pytest.approx((0.5, 0.25))
    assert (metrics.min_dcf, metrics.min_dcf_raw) == pytest.approx((0.5, 0.005))
    assert (metrics.targets, metrics.nontargets) == (2, 2)
    assert compute_eer([1, 3, 0, 2], is_target) == metrics.eer


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1, -1]), "is_target must hold booleans, or 0 and 1, got -1"),
        (([1, 2], [1, np.nan]), "is_target must hold booleans, or 0 and 1, got nan"),
        (([1, 2], ["target", "nontarget"]), "is_target must hold booleans"),
        (([1, 2], pd.Series(["target", "nontarget"])), "is_target must be a one-dimensional array of booleans"),
        ((["a", "b"], [1, 0]), "scores must hold real numbers"),
        (([[1, 2], [3]], [1, 0]), "scores must be a one-dimensional array"),
        (([[1, 2]], [1, 0]), r"scores must be one-dimensional, got shape \(1, 2\)"),
        (([1, 2, 3], [1, 0]), "same length, got 3 and 2"),
        (([1, np.inf], [1, 0]), "1 of the scores are NaN or infinite"),
        (([], []), "0 target and 0 non-target"),
        (([1, 2], [1, 0], 0.01), "costs must be a name"),
    ],
)
def test_compute_metrics_names_the_invalid_argument(arguments, message):
    with pytest.raises(InputError, match=message):
        compute_metrics(*arguments)


@pytest.mark.parametrize("seed", range(3))
def test_equal_scores_give_chance_metrics_in_any_order(seed):
    metrics = Roc(np.ones(50), np.random.default_rng(seed).permutation(50) < 7).compute_metrics()
    assert (metrics.eer, metrics.hull_eer, metrics.min_dcf, metrics.min_cllr) == pytest.approx((0.5, 0.5, 1, 1))


@pytest.mark.parametrize(
    ("scores", "is_target", "message"),
    [
        ([1, 2, 3], [1, 1, 1], "3 target and 0 non-target"),
        ([1, np.nan], [1, 0], "NaN"),
        ([1], [1, 0], "1 scores for 2"),
    ],
)
def test_roc_rejects_invalid_scores(scores, is_target, message):
    with pytest.raises(InputError, match=message):
        Roc(scores, is_target)


@settings(derandomize=True, deadline=None)
@given(TIED_SCORES, TIED_SCORES, st.sampled_from([Costs(), Costs(1, 1, 0.5), Costs(1, 1, 0.9)]))
def test_tied_scores_match_scikit_learn(targets, nontargets, costs):
    roc = build_roc(targets, nontargets)
    false_alarm, hit_rate, _ = roc_curve([1] * len(targets) + [0] * len(nontargets), targets + nontargets)
    assert roc.eer == pytest.approx(np.interp(0, false_alarm + hit_rate - 1, false_alarm))
    min_dcf = roc.compute_min_dcf(costs)
    assert min_dcf == pytest.approx(compute_dcf(1 - hit_rate, false_alarm, costs).min())
    assert compute_dcf(*roc.compute_error_rates(roc.find_min_dcf_threshold(costs)), costs) == pytest.approx(min_dcf)
    assert roc.compute_det_curve(costs).eer == roc.eer


@pytest.mark.parametrize("decimals", [0, 8])
def test_hull_eer_and_cllr_match_llreval(decimals):
    rng = np.random.default_rng(0)
    targets = rng.normal(2, 2, 300).round(decimals)
    nontargets = rng.normal(-2, 2, 4000).round(decimals)
    metrics = build_roc(targets, nontargets).compute_metrics()
    expected = tarnon_2_eer_cllr_mincllr(targets, nontargets)
    assert (metrics.hull_eer, metrics.cllr, metrics.min_cllr) == pytest.approx(expected, abs=1e-6)
    assert metrics.act_dcf == pytest.approx(np.mean(targets < np.log(9.9)) + 9.9 * np.mean(nontargets >= np.log(9.9)))


def test_subsampled_det_curve_preserves_eer():
    rng = np.random.default_rng(1)
    roc = build_roc(rng.normal(3, 1, 5000), rng.normal(0, 1, 50_000))
    curve = roc.compute_det_curve()
    assert len(curve.miss) < 160
    assert np.interp(0, curve.miss - curve.false_alarm, curve.miss) == pytest.approx(roc.eer, abs=1e-3)
    assert roc.compute_error_rates(roc.eer_threshold) == pytest.approx((roc.eer, roc.eer), abs=1e-3)


def test_identification_accuracy_splits_ties():
    scores = np.array([[2, 0, 1], [1, 3, 1]])
    assert compute_identification_hits(scores, ["a", "b"], ["a", "a", "b"]).mean() == pytest.approx(0.5)

import numpy as np
import pytest
from msgspec.structs import replace

from spkcore.calibration.fit import (
    MIN_PENALTY_WEIGHTS,
    ScoredTrials,
    SessionPairCounts,
    fit_calibration,
    fit_channel_penalty,
)
from spkcore.calibration.linear import fit_linear_calibration
from spkcore.calibration.quality import RecordingQuality, compute_quality_measures
from spkcore.metrics.detection import Roc

MANY_PAIRS = SessionPairCounts(10**7, 10**7)


def simulate_trials(seed, trial_count=40_000):
    """Return two subsystems' scores, whose separation depends on the bandwidth, and the true LLR of each trial."""
    rng = np.random.default_rng(seed)
    is_target = rng.random(trial_count) < 0.3
    is_narrowband = rng.random(trial_count) < 0.5
    separation = np.where(is_narrowband[:, None], [1.0, 1.5], [2.5, 0.5])
    latent_scores = rng.standard_normal((trial_count, 2)) + separation * is_target[:, None]
    scores = latent_scores * [30, 0.1] + [-100, 2] + 20 * is_narrowband[:, None]
    side = RecordingQuality(np.full(trial_count, 8.0), is_narrowband.astype(float), np.full(trial_count, 3.0))
    zeros = np.zeros(trial_count)
    quality = compute_quality_measures(side, side, np.ones(trial_count), zeros, zeros)
    true_llrs = (separation * (latent_scores - separation / 2)).sum(axis=1)
    return ScoredTrials(scores, quality, is_target, np.arange(trial_count)), true_llrs


def test_linear_calibration_recovers_gaussian_llr():
    rng = np.random.default_rng(0)
    is_target = rng.random(40_000) < 0.2
    calibration = fit_linear_calibration(rng.standard_normal(40_000) + 2 * is_target, is_target)
    assert calibration == pytest.approx((2, -2), rel=0.1)  # the ridge shrinks both by about 6%


def test_fusion_recovers_true_llr_for_each_bandwidth():
    calibration = fit_calibration(simulate_trials(0)[0], MANY_PAIRS, "")
    trials, true_llrs = simulate_trials(1)
    llrs = calibration.compute_llrs(trials.scores, trials.quality)
    assert np.abs(llrs - true_llrs).mean() < 0.1
    assert Roc(llrs, trials.is_target).cllr == pytest.approx(Roc(true_llrs, trials.is_target).cllr, abs=0.003)


def test_llr_is_monotonic_and_bounded_by_session_pair_counts():
    trials, _ = simulate_trials(0)
    calibration = fit_calibration(trials, SessionPairCounts(target=19, nontarget=99), "")
    scores = np.linspace(-1e4, 1e4, 500)[:, None] * [1, 0]
    llrs = calibration.compute_llrs(scores, trials.quality.select_trials(np.zeros(500, int)))
    assert (np.diff(llrs) > 0).all()
    assert -np.log(20) < llrs[0] < -np.log(19)
    assert np.log(99) < llrs[-1] < np.log(100)


def test_quality_outside_training_range_does_not_change_llr():
    trials, _ = simulate_trials(0)
    calibration = fit_calibration(trials, SessionPairCounts(1000, 1000), "")
    quality = trials.quality
    unseen_quality = replace(
        quality,
        shortness=quality.shortness + 5,
        enrollment_size=quality.enrollment_size + 0.9,
        min_log_energy_std=quality.min_log_energy_std + 1,
    )
    expected = calibration.compute_llrs(trials.scores, quality)
    np.testing.assert_allclose(calibration.compute_llrs(trials.scores, unseen_quality), expected)


def test_channel_penalty_cancels_score_shift_and_preserves_sign():
    ordinary_trials, _ = simulate_trials(0)
    trials, _ = simulate_trials(1)
    unpenalized = fit_calibration(ordinary_trials, MANY_PAIRS, "")
    scores = trials.scores + np.array([30, 0])
    quality = replace(trials.quality, channel_subspace_similarity=np.full(len(scores), 1.15))  # 1 above the knot
    same_channel_trials = trials._replace(scores=scores, quality=quality)
    shift = np.mean(
        unpenalized.compute_linear_llrs(scores, quality)
        - unpenalized.compute_linear_llrs(trials.scores, trials.quality)
    )

    penalized = fit_channel_penalty(unpenalized, same_channel_trials, ordinary_trials)
    np.testing.assert_allclose(penalized.penalty_weights, [MIN_PENALTY_WEIGHTS[0], shift, 0], atol=0.6)
    scaled = fit_channel_penalty(unpenalized, same_channel_trials, ordinary_trials, scale=1.5)
    assert scaled.penalty_weights[1] == pytest.approx(1.5 * penalized.penalty_weights[1])
    shifted = fit_channel_penalty(unpenalized, same_channel_trials, ordinary_trials, knot=0.65)  # half the excess
    assert shifted.penalty_weights[1] == pytest.approx(2 * penalized.penalty_weights[1], rel=0.05)
    np.testing.assert_allclose(
        shifted.compute_channel_penalty(quality), penalized.compute_channel_penalty(quality), rtol=0.05
    )

    before = unpenalized.compute_llrs(scores, quality)
    after = penalized.compute_llrs(scores, quality)
    assert np.mean(before[~trials.is_target] > 3.5) > 0.02
    assert np.mean(after[~trials.is_target] > 3.5) < 0.005
    assert Roc(after, trials.is_target).eer == Roc(before, trials.is_target).eer
    assert np.array_equal(np.sign(after), np.sign(before))
    assert np.array_equal(
        penalized.compute_llrs(trials.scores, trials.quality), unpenalized.compute_llrs(trials.scores, trials.quality)
    )

"""Fitting a `Calibration`: the quality-dependent fusion, the same-channel penalty, and adaptation to new trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spkcore.calibration.linear import compute_feature_scale, fit_linear_calibration, fit_logistic_regression
from spkcore.calibration.model import PENALTY_TERMS, Calibration
from spkcore.calibration.quality import QualityMeasures, concatenate_quality_measures
from spkcore.config import CHANNEL_PENALTY_KNOT

MAX_REFERENCE_TRIALS = 8000  # targets, and as many non-targets
PENALTY_OPERATING_LLR = 3.5  # the penalty is fitted for decisions near this threshold
ORDINARY_TRIAL_WEIGHT = 2  # of all ordinary trials, relative to all same-channel trials
# The residual cosine detects channels unlike any simulated one, so the training trials underestimate its weight.
MIN_PENALTY_WEIGHTS = np.array([15.0 if term.measure == "residual_cosine" else 0.0 for term in PENALTY_TERMS])
SUBSPACE_MEASURE = "channel_subspace_similarity"
PENALTY_RIDGE = 1e-4  # keeps the weights finite if a few trials are separable


class SessionPairCounts(NamedTuple):
    """The numbers of distinct pairs of sessions among some trials."""

    target: int
    nontarget: int


class ScoredTrials(NamedTuple):
    scores: np.ndarray  # (trials, subsystems)
    quality: QualityMeasures
    is_target: np.ndarray
    session_pair_ids: np.ndarray  # equal for trials between the same two sessions

    def count_session_pairs(self) -> SessionPairCounts:
        return SessionPairCounts(
            target=len(np.unique(self.session_pair_ids[self.is_target])),
            nontarget=len(np.unique(self.session_pair_ids[~self.is_target])),
        )

    @property
    def has_both_classes(self) -> bool:
        return bool(self.is_target.any() and not self.is_target.all())


def concatenate_trials(parts: Sequence[ScoredTrials]) -> ScoredTrials:
    return ScoredTrials(
        scores=np.concatenate([part.scores for part in parts]),
        quality=concatenate_quality_measures([part.quality for part in parts]),
        is_target=np.concatenate([part.is_target for part in parts]),
        session_pair_ids=np.concatenate([part.session_pair_ids for part in parts]),
    )


def fit_calibration(trials: ScoredTrials, pair_counts: SessionPairCounts, origin: str) -> Calibration:
    """Fit the fusion on trials of speakers that no subsystem has seen.

    With m distinct non-target pairs of sessions the data cannot show an error rate under 1 / (m + 1), so the
    likelihood ratio is bounded by m + 1. The target pairs bound it from below in the same way.
    """
    scores = trials.scores
    trial_count, subsystem_count = scores.shape
    regressors = trials.quality.stack_regressors()

    # [1, regressors] and [scores, 1] are standardised by affine maps, which are then folded into the weights.
    regressor_std = compute_feature_scale(regressors)
    regressor_map = np.diag(np.r_[1, 1 / regressor_std])
    regressor_map[0, 1:] = -regressors.mean(axis=0) / regressor_std
    score_std = scores.std(axis=0) + 1e-12
    score_map = np.diag(np.r_[1 / score_std, 1])
    score_map[-1, :-1] = -scores.mean(axis=0) / score_std
    standard_regressors = np.c_[np.ones(trial_count), regressors] @ regressor_map
    standard_scores = np.c_[scores, np.ones(trial_count)] @ score_map

    products = (standard_regressors[:, :, None] * standard_scores[:, None, :]).reshape(trial_count, -1)
    ridge = min(0.02, 0.3 / min(pair_counts))  # pulls the weights of a rare kind of trial towards those of all trials
    flat_weights, offset = fit_logistic_regression(products, trials.is_target, ridge)
    weights = flat_weights.reshape(-1, subsystem_count + 1)
    weights[0, -1] = offset
    calibration = Calibration(
        weights=regressor_map @ weights @ score_map.T,
        regressor_ranges=np.array([regressors.min(axis=0), regressors.max(axis=0)]),
        min_llr=-float(np.log1p(pair_counts.target)),
        max_llr=float(np.log1p(pair_counts.nontarget)),
        origin=origin,
        reference_llrs=np.empty(0),
        reference_is_target=np.empty(0),
        reference_regressors=np.empty(0),
    )
    return attach_reference_scores(calibration, trials, origin)


def attach_reference_scores(calibration: Calibration, trials: ScoredTrials, origin: str) -> Calibration:
    """Return a copy of `calibration` whose reference trials are a sample of `trials`."""
    order = np.random.default_rng(0).permutation(len(trials.is_target))
    target_rows = order[trials.is_target[order]][:MAX_REFERENCE_TRIALS]
    nontarget_rows = order[~trials.is_target[order]][:MAX_REFERENCE_TRIALS]
    rows = np.concatenate([target_rows, nontarget_rows])
    quality = trials.quality.select_trials(rows)
    return replace(
        calibration,
        origin=origin,
        reference_llrs=calibration.compute_llrs(trials.scores[rows], quality).astype(np.float16),
        reference_is_target=trials.is_target[rows],
        reference_regressors=calibration.compute_regressors(quality).astype(np.float16),
    )


def fit_channel_penalty(
    calibration: Calibration,
    same_channel_trials: ScoredTrials,
    ordinary_trials: ScoredTrials,
    scale: float = 1.0,
    knot: float = CHANNEL_PENALTY_KNOT,
) -> Calibration:
    """Return a copy with the penalty weights that minimise the log loss at `PENALTY_OPERATING_LLR` on both lists.

    `channel_subspace_similarity` is penalised above `knot`. If `scale` is above 1, it multiplies that term's weight,
    and the others are fitted again.
    """
    from scipy import optimize, special

    terms = [replace(term, knot=knot) if term.measure == SUBSPACE_MEASURE else term for term in PENALTY_TERMS]
    calibration = replace(calibration, penalty_terms=tuple(terms))
    trials = concatenate_trials([same_channel_trials, ordinary_trials])
    is_target = trials.is_target
    base_log_odds = calibration.compute_linear_llrs(trials.scores, trials.quality) - PENALTY_OPERATING_LLR
    features = calibration.compute_penalty_features(trials.quality)
    trial_weights = np.concatenate(
        [
            _compute_balanced_weights(same_channel_trials.is_target),
            _compute_balanced_weights(ordinary_trials.is_target) * ORDINARY_TRIAL_WEIGHT,
        ]
    )
    trial_weights[~is_target] *= np.exp(PENALTY_OPERATING_LLR)

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = base_log_odds - features @ weights
        log_losses = np.logaddexp(0, np.where(is_target, -log_odds, log_odds))
        loss = trial_weights @ log_losses + PENALTY_RIDGE * weights @ weights / 2
        gradient = trial_weights * (is_target - special.expit(log_odds)) @ features + PENALTY_RIDGE * weights
        return loss, gradient

    def minimize_loss(lower_bounds: np.ndarray) -> np.ndarray:
        bounds = optimize.Bounds(lower_bounds)
        return optimize.minimize(compute_loss_and_gradient, lower_bounds, jac=True, bounds=bounds).x

    penalty_weights = minimize_loss(MIN_PENALTY_WEIGHTS)
    if scale > 1:
        is_scaled = [term.measure == SUBSPACE_MEASURE for term in terms]
        penalty_weights = minimize_loss(np.where(is_scaled, scale * penalty_weights, MIN_PENALTY_WEIGHTS))
    return replace(calibration, penalty_weights=penalty_weights)


def _compute_balanced_weights(is_target: np.ndarray) -> np.ndarray:
    """Return trial weights that sum to 1 over the targets, and to 1 over the non-targets."""
    return 1 / np.where(is_target, is_target.sum(), (~is_target).sum())


def adapt_calibration(calibration: Calibration, trials: ScoredTrials, adaptation_weight: float) -> Calibration:
    """Return a copy whose scale and offset are interpolated towards those that fit `trials`.

    `adaptation_weight` is 0 for no change and 1 for the new fit alone, which has no penalty or `llr_offsets`.
    """
    correction = fit_linear_calibration(
        calibration.compute_linear_llrs(trials.scores, trials.quality), trials.is_target
    )
    weights = calibration.weights * (1 + adaptation_weight * (max(correction.slope, 0) - 1))
    weights[0, -1] += adaptation_weight * correction.offset
    prior_weight = 1 - adaptation_weight
    penalty_weights = None if calibration.penalty_weights is None else prior_weight * calibration.penalty_weights
    llr_offsets = tuple(replace(offset, weight=prior_weight * offset.weight) for offset in calibration.llr_offsets)
    return replace(calibration, weights=weights, penalty_weights=penalty_weights, llr_offsets=llr_offsets)

"""Calibration and fusion of any systems' scores, by prior-weighted logistic regression (Brümmer et al., 2007)."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from msgspec import field

from spkcore.calibration.linear import compute_feature_scale
from spkcore.storage.record import FrozenRecord
from spkcore.utils.errors import InputError

RIDGE_TRIALS = 0.02
"""The ridge on standardized weights, times the size of the smaller class. It keeps them finite for separable scores."""
MIN_TRIALS_FOR_ORDER_CHECK = 30
MAX_EXCESS_DISTANCE = 1.0  # Swapping two systems whose deviations differ by a factor of 1.65 reaches this.
MIN_DEVIATION = 1e-30


class ScoreFusion(FrozenRecord, frozen=True):
    """`llr = weights @ scores + offset`, with one weight for each system of `names`. One system is a calibration.

    `means` and `deviations` describe each system's development scores, so that swapped inputs can be refused.
    """

    KIND: ClassVar[str] = "ScoreFusion"

    names: tuple[str, ...] = field(name="names")
    weights: tuple[float, ...] = field(name="weights")
    offset: float = field(name="offset")
    prior: float = field(name="prior")
    means: tuple[float, ...] = field(name="means")
    deviations: tuple[float, ...] = field(name="deviations")

    def __post_init__(self) -> None:
        lengths = set(map(len, (self.names, self.weights, self.means, self.deviations)))
        if len(lengths) > 1 or not np.isfinite([*self.weights, self.offset]).all():
            raise ValueError("a fusion needs a finite offset and one finite weight for each name")

    def match_names(self, names: list[str]) -> list[str]:
        """Order `names` like `weights`: a name that was fitted keeps its weight, and the others follow in order."""
        if len(names) != len(self.names):
            raise InputError(
                f"The number of score files must be {len(self.names)}, as in the fit ({', '.join(self.names)}), "
                f"got {len(names)}."
            )
        new_names = (name for name in names if name not in self.names)
        return [name if name in names else next(new_names) for name in self.names]

    def compute_llrs(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return natural-log likelihood ratios, from each system's scores for the same trials. See `match_names`."""
        names = self.match_names(list(scores))
        features = np.column_stack([scores[name] for name in names])
        if tuple(names) != self.names and len(features) >= MIN_TRIALS_FOR_ORDER_CHECK:
            self._check_order(names, features)
        return features @ self.weights + self.offset

    def _check_order(self, names: list[str], features: np.ndarray) -> None:
        """Refuse columns whose means and deviations clearly match those of the fit in another order."""
        from scipy.optimize import linear_sum_assignment

        fitted_deviations = np.array(self.deviations)[:, None] + MIN_DEVIATION
        deviations = features.std(axis=0) + MIN_DEVIATION
        mean_shifts = np.abs(np.subtract.outer(self.means, features.mean(axis=0))) / (fitted_deviations + deviations)
        distances = mean_shifts + np.abs(np.log(deviations / fitted_deviations))
        rows, columns = linear_sum_assignment(distances)
        if np.trace(distances) > distances[rows, columns].sum() + MAX_EXCESS_DISTANCE:
            raise InputError(
                f"By their ranges, the scores of {', '.join(names)} are not in the order of the fit "
                f"({', '.join(self.names)}): give them as {', '.join(names[column] for column in columns)}, "
                "or under the names of the fit."
            )


def fit_score_fusion(scores: Mapping[str, np.ndarray], is_target: np.ndarray, prior: float = 0.5) -> ScoreFusion:
    """Fit the weights and the offset that turn one or more systems' scores into a log likelihood ratio.

    Parameters
    ----------
    scores : mapping of str to ndarray of shape (n_trials,)
        Each system's scores on the development trials, by name.
    is_target : ndarray of bool, of shape (n_trials,)
    prior : float
        The total weight of the target trials in the cross-entropy. At 0.5 the fit minimizes Cllr; a lower value
        concentrates it on the thresholds of few false alarms. The result is a likelihood ratio at any `prior`.

    Returns
    -------
    ScoreFusion
    """
    from sklearn.linear_model import LogisticRegression

    if not 0 < prior < 1:
        raise InputError(f"prior must lie between 0 and 1, got {prior}.")
    is_target = np.asarray(is_target, bool)
    target_count = np.count_nonzero(is_target)
    nontarget_count = len(is_target) - target_count
    if not (target_count and nontarget_count):
        raise InputError(
            f"Both kinds of trial are needed: found {target_count:,} target and {nontarget_count:,} non-target."
        )
    features = np.column_stack(list(scores.values())).astype(float)
    mean = features.mean(axis=0)
    spread = np.ptp(features, axis=0)
    spread[spread == 0] = 1
    scale = spread * compute_feature_scale((features - mean) / spread)  # Scores may have any unit.
    # The smaller of the two classes' total weights is 1, so the ridge has the same effect at any prior.
    trial_weights = np.where(is_target, prior / target_count, (1 - prior) / nontarget_count) / min(prior, 1 - prior)
    inverse_ridge = min(target_count, nontarget_count) / RIDGE_TRIALS
    regression = LogisticRegression(C=inverse_ridge, solver="newton-cholesky", tol=1e-8)
    regression.fit((features - mean) / scale, is_target, trial_weights)
    weights = regression.coef_[0] / scale
    offset = regression.intercept_[0] - mean @ weights - np.log(prior / (1 - prior))
    return ScoreFusion(
        names=tuple(scores),
        weights=tuple(weights.tolist()),
        offset=float(offset),
        prior=prior,
        means=tuple(mean.tolist()),
        deviations=tuple(features.std(axis=0).tolist()),
    )

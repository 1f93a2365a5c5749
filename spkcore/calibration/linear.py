"""Linear calibration by logistic regression."""

from typing import NamedTuple

import numpy as np

DEFAULT_RIDGE = 0.002


class LinearCalibration(NamedTuple):
    """`llr = slope * score + offset`."""

    slope: float
    offset: float

    def compute_llrs(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.offset


def fit_logistic_regression(
    features: np.ndarray, is_target: np.ndarray, ridge: float = DEFAULT_RIDGE
) -> tuple[np.ndarray, float]:
    """Return the weights and the offset that make `features @ weights + offset` a log likelihood ratio.

    Targets and non-targets have equal total weight. `ridge` acts on standardised features, and keeps the weights
    finite for separable scores.
    """
    from sklearn.linear_model import LogisticRegression

    mean = features.mean(axis=0)
    std = compute_feature_scale(features)
    regression = LogisticRegression(C=1 / (ridge * len(is_target)), class_weight="balanced", solver="newton-cholesky")
    regression.fit((features - mean) / std, is_target)
    weights = regression.coef_[0] / std
    return weights, float(regression.intercept_[0] - mean @ weights)


def compute_feature_scale(features: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation, or infinity for a constant column, which then gets weight 0."""
    std = features.std(axis=0)
    std[std < 1e-9] = np.inf
    return std


def fit_linear_calibration(scores: np.ndarray, is_target: np.ndarray) -> LinearCalibration:
    """Fit a slope and an offset to the (N,) scores of one system."""
    [slope], offset = fit_logistic_regression(scores[:, None], is_target)
    return LinearCalibration(slope, offset)

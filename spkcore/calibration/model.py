"""A fitted calibration: several subsystems' scores and a trial's quality measures to one log likelihood ratio."""

from typing import NamedTuple

import numpy as np
from msgspec import field

from spkcore.calibration.quality import HingeTerm, QualityMeasures
from spkcore.config import CHANNEL_PENALTY_KNOT
from spkcore.storage.record import FrozenRecord

# The features of the same-channel penalty, in the order of `Calibration.penalty_weights`. Ordinary recordings of one
# speaker seldom exceed the first two knots by much, and reverberation takes `log_energy_std` below the third.
PENALTY_TERMS = (
    HingeTerm("residual_cosine", 0.2),
    HingeTerm("channel_subspace_similarity", CHANNEL_PENALTY_KNOT),
    HingeTerm("min_log_energy_std", 2.5, is_decreasing=True),
)
MIN_RETAINED_FRACTION = 0.1  # of a positive LLR after the penalty, so that scores keep their order
NEAREST_REFERENCE_FRACTION = 0.15
MIN_NEAREST_REFERENCE_TRIALS = 1000


class LlrOffset(FrozenRecord, frozen=True):
    """`weight * term`, added to the LLR of a trial whatever its sign."""

    term: HingeTerm = field(name="term")
    weight: float = field(name="weight")


class ReferenceScores(NamedTuple):
    target_llrs: np.ndarray
    nontarget_llrs: np.ndarray


class Calibration(FrozenRecord, frozen=True, eq=False, kw_only=True):
    """`llr = [1, regressors] @ weights @ [scores, 1]`, compressed smoothly into (`min_llr`, `max_llr`).

    The regressors are those of `QualityMeasures.stack_regressors` followed by `hinge_terms`, clipped to the
    `regressor_ranges` (minima, then maxima) of the training trials.

    `penalty_weights` multiply `penalty_terms`. Their sum lowers a positive LLR but never makes it negative:
    a shared channel explains a high score, and is no evidence of two speakers.

    The `reference_*` arrays are a sample of the training trials, used to report error rates with a decision.
    """

    weights: np.ndarray = field(name="weights")
    regressor_ranges: np.ndarray = field(name="ranges")
    min_llr: float = field(name="lowest")
    max_llr: float = field(name="highest")
    origin: str = field(name="origin")  # a phrase such as "trials among 103 held-out training speakers"
    reference_llrs: np.ndarray = field(name="llrs")
    reference_is_target: np.ndarray = field(name="target")
    reference_regressors: np.ndarray = field(name="conditions")
    penalty_weights: np.ndarray | None = field(name="doubts", default=None)
    penalty_terms: tuple[HingeTerm, ...] = field(name="penalty_terms", default=PENALTY_TERMS)
    hinge_terms: tuple[HingeTerm, ...] = field(name="hinge_terms", default=())
    llr_offsets: tuple[LlrOffset, ...] = field(name="llr_offsets", default=())

    def compute_regressors(self, quality: QualityMeasures) -> np.ndarray:
        """Return the clipped regressors, shape (trials, regressors)."""
        hinge_values = [term.compute_values(quality) for term in self.hinge_terms]
        minima, maxima = self.regressor_ranges
        return np.clip(np.column_stack([quality.stack_regressors(), *hinge_values]), minima, maxima)

    def compute_linear_llrs(self, scores: np.ndarray, quality: QualityMeasures) -> np.ndarray:
        """Return the LLRs before offsets, penalty and bounds, for `scores` of shape (trials, subsystems)."""
        trial_weights = self.weights[0] + self.compute_regressors(quality) @ self.weights[1:]
        return np.einsum("ij,ij->i", trial_weights[:, :-1], scores) + trial_weights[:, -1]

    def compute_penalty_features(self, quality: QualityMeasures) -> np.ndarray:
        """Return the values of `penalty_terms`, shape (trials, 3)."""
        return np.column_stack([term.compute_values(quality) for term in self.penalty_terms])

    def compute_channel_penalty(self, quality: QualityMeasures) -> np.ndarray:
        """Return the largest amount that the same-channel penalty subtracts from each trial's LLR."""
        if self.penalty_weights is None:
            return np.zeros(len(quality.shortness))
        return self.compute_penalty_features(quality) @ self.penalty_weights

    def compute_llrs(self, scores: np.ndarray, quality: QualityMeasures) -> np.ndarray:
        """Return natural-log likelihood ratios. The last unit before each bound is compressed, so no scores tie."""
        llrs = self.compute_linear_llrs(scores, quality)
        for offset in self.llr_offsets:
            llrs += offset.weight * offset.term.compute_values(quality)
        penalty_floor = np.minimum(llrs, MIN_RETAINED_FRACTION * llrs)
        llrs = np.maximum(llrs - self.compute_channel_penalty(quality), penalty_floor)
        clipped_llrs = np.clip(llrs, min(self.min_llr + 1, 0), max(self.max_llr - 1, 0))
        excess = llrs - clipped_llrs
        return clipped_llrs + excess / (1 + np.abs(excess))

    def select_reference_scores(self, quality: QualityMeasures) -> ReferenceScores:
        """Return the LLRs of the reference trials that are nearest in quality to the single trial of `quality`."""
        distances = np.abs(self.reference_regressors - self.compute_regressors(quality)).sum(axis=1)
        fraction = max(NEAREST_REFERENCE_FRACTION, min(1, MIN_NEAREST_REFERENCE_TRIALS / len(distances)))
        is_near = distances <= np.quantile(distances, fraction)
        is_target = self.reference_is_target
        if is_target[is_near].all() or not is_target[is_near].any():
            is_near[:] = True
        return ReferenceScores(
            target_llrs=self.reference_llrs[is_near & is_target].astype(float),
            nontarget_llrs=self.reference_llrs[is_near & ~is_target].astype(float),
        )

"""Error rates of a detector. A trial is accepted when its score is at or above the threshold.

The EER is where the interpolated ROC crosses the diagonal. The convex-hull EER and minCllr follow BOSARIS
(Brümmer and de Villiers, 2011), by the pool-adjacent-violators algorithm.
"""

from functools import cached_property

import numpy as np
from msgspec import field
from numpy.typing import ArrayLike
from scipy.special import ndtri, xlogy

from spkcore.metrics.costs import SRE08, Costs, parse_costs
from spkcore.storage.record import FrozenRecord
from spkcore.utils.errors import InputError


class DetectionMetrics(FrozenRecord, frozen=True):
    """The metrics of one list of scores. Rates are fractions.

    Attributes
    ----------
    eer : float
        Equal error rate of the interpolated ROC.
    hull_eer : float
        Equal error rate of the ROC's convex hull.
    min_dcf, min_dcf_raw : float
        Detection cost at the best threshold, normalised and unnormalised.
    act_dcf : float
        Normalised detection cost at the Bayes threshold.
    cllr, min_cllr : float
        Log-likelihood-ratio cost in bits, as scored and after the best monotone calibration.
    targets, nontargets : int
        Numbers of same-speaker and different-speaker trials.
    """

    eer: float = field(name="eer")
    hull_eer: float = field(name="hull_eer")
    min_dcf: float = field(name="min_dcf")
    min_dcf_raw: float = field(name="min_dcf_raw")
    act_dcf: float = field(name="act_dcf")
    cllr: float = field(name="cllr")
    min_cllr: float = field(name="min_cllr")
    targets: int = field(name="targets")
    nontargets: int = field(name="nontargets")


class DetCurve(FrozenRecord, frozen=True, eq=False):
    """A DET curve subsampled for plotting, its EER, and the (false alarm, miss) rates at its minDCF."""

    false_alarm: np.ndarray = field(name="false_alarm")
    miss: np.ndarray = field(name="miss")
    eer: float = field(name="eer")
    min_dcf_point: tuple[float, float] = field(name="min_dcf_point")


def interpolate_eer(miss: np.ndarray, false_alarm: np.ndarray) -> np.ndarray:
    """Find where each polyline from (miss 0, false alarm 1) to (1, 0), along the last axis, crosses the diagonal."""

    def select_rate(rates: np.ndarray, vertex: np.ndarray) -> np.ndarray:
        return np.take_along_axis(rates, vertex, axis=-1)[..., 0]

    end = np.argmax(miss >= false_alarm, axis=-1, keepdims=True)
    start_miss = select_rate(miss, end - 1)
    end_miss = select_rate(miss, end)
    start_gap = select_rate(false_alarm, end - 1) - start_miss
    return start_miss + (end_miss - start_miss) * start_gap / (start_gap + end_miss - select_rate(false_alarm, end))


def compute_log_loss(llrs: np.ndarray, is_target: np.ndarray | bool) -> np.ndarray:
    """Compute each trial's term of Cllr, in bits: log2(1 + exp(-llr)) for a target, log2(1 + exp(llr)) otherwise."""
    exponents = np.where(is_target, -llrs, llrs)
    # This equals np.logaddexp(0, exponents), which is not vectorised and makes a bootstrap about 20% slower.
    return (np.maximum(exponents, 0) + np.log1p(np.exp(-np.abs(exponents)))) / np.log(2)


def compute_dcf(miss: np.ndarray, false_alarm: np.ndarray, costs: Costs) -> np.ndarray:
    """Compute the normalised detection cost at these error rates."""
    miss_weight, false_alarm_weight = costs.weights
    return (miss_weight * miss + false_alarm_weight * false_alarm) / costs.normalizer


class Roc:
    """The exact ROC of `scores`, where `is_target` marks the same-speaker trials. Tied scores share one threshold.

    The curve changes direction only at target scores, so it is stored as two vertices for each distinct target
    score: one that accepts the score and one that rejects it. That needs two sorts of values and no argsort.
    """

    def __init__(self, scores: ArrayLike, is_target: ArrayLike) -> None:
        scores = np.asarray(scores)
        scores = scores.astype(np.result_type(scores, np.float32), copy=False)
        is_target = np.asarray(is_target, bool)
        if scores.shape != is_target.shape:
            raise InputError(f"There are {scores.size:,} scores for {is_target.size:,} trials.")
        targets = scores[is_target]
        nontargets = scores[~is_target]
        if not (len(targets) and len(nontargets)):
            raise InputError(
                f"Both kinds of trial are needed: found {len(targets):,} target and {len(nontargets):,} non-target."
            )
        targets.sort()
        nontargets.sort()
        if not np.isfinite([targets[0], targets[-1], nontargets[0], nontargets[-1]]).all():
            raise InputError(f"{np.count_nonzero(~np.isfinite(scores)):,} of the scores are NaN or infinite.")

        run_starts = np.flatnonzero(np.r_[True, targets[1:] != targets[:-1], True])
        thresholds = targets[run_starts[:-1]]
        # The number of rejected non-targets at each vertex. Rejecting a target score also rejects its ties.
        lower_counts = np.searchsorted(nontargets, thresholds)
        rejected_counts = np.repeat(np.r_[0, lower_counts, len(nontargets)], 2)[1:-1]
        tied = np.flatnonzero(nontargets.take(lower_counts, mode="clip") == thresholds)
        rejected_counts[2 * tied + 2] = np.searchsorted(nontargets, thresholds[tied], side="right")

        self.target_scores = targets
        self.nontarget_scores = nontargets
        self.miss = np.repeat(run_starts, 2) / len(targets)
        self.false_alarm = (len(nontargets) - rejected_counts) / len(nontargets)
        self._thresholds = thresholds

    @property
    def eer(self) -> float:
        """The equal error rate."""
        return float(interpolate_eer(self.miss, self.false_alarm))

    @property
    def eer_threshold(self) -> float:
        """The threshold at which the false-alarm rate equals the EER."""
        return float(np.quantile(self.nontarget_scores, 1 - self.eer, method="nearest"))

    @property
    def cllr(self) -> float:
        """The mean log loss in bits, with targets and non-targets weighted equally."""
        target_loss = compute_log_loss(self.target_scores, True).mean(dtype=np.float64)
        nontarget_loss = compute_log_loss(self.nontarget_scores, False).mean(dtype=np.float64)
        return float(target_loss + nontarget_loss) / 2

    @cached_property
    def convex_hull(self) -> tuple[np.ndarray, np.ndarray]:
        """The miss and false-alarm rates at the vertices of the ROC's convex hull."""
        from scipy.optimize import isotonic_regression

        target_mass = np.diff(self.miss)
        total_mass = target_mass - np.diff(self.false_alarm)
        segments = np.flatnonzero(total_mass)
        weights = total_mass[segments]
        pooled = isotonic_regression(target_mass[segments] / weights, weights=weights)
        vertices = np.r_[segments, len(target_mass)][pooled.blocks]
        return self.miss[vertices], self.false_alarm[vertices]

    @property
    def min_cllr(self) -> float:
        """Cllr after the best monotone calibration, whose likelihood ratios are the slopes of the convex hull."""
        miss, false_alarm = self.convex_hull
        target_mass = np.diff(miss)
        nontarget_mass = -np.diff(false_alarm)
        total_mass = target_mass + nontarget_mass
        terms = xlogy(target_mass, target_mass / total_mass) + xlogy(nontarget_mass, nontarget_mass / total_mass)
        return abs(float(np.sum(terms) / np.log(4)))

    def compute_error_rates(self, threshold: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Compute the miss and false-alarm rates at one threshold or at many."""
        miss = np.searchsorted(self.target_scores, threshold) / len(self.target_scores)
        false_alarm = 1 - np.searchsorted(self.nontarget_scores, threshold) / len(self.nontarget_scores)
        return miss, false_alarm

    def _find_min_cost_vertex(self, costs: Costs) -> int:
        miss_weight, false_alarm_weight = costs.weights
        return int(np.argmin(miss_weight * self.miss + false_alarm_weight * self.false_alarm))

    def compute_min_dcf(self, costs: Costs = SRE08) -> float:
        """Compute the normalised cost at the best threshold. Multiply by `costs.normalizer` for the raw cost."""
        vertex = self._find_min_cost_vertex(costs)
        return float(compute_dcf(self.miss[vertex], self.false_alarm[vertex], costs))

    def find_min_dcf_threshold(self, costs: Costs = SRE08) -> float:
        """Find a threshold that gives the minDCF."""
        index = self._find_min_cost_vertex(costs) // 2
        if index < len(self._thresholds):
            return float(self._thresholds[index])
        max_score = max(self.target_scores[-1], self.nontarget_scores[-1])
        return float(np.nextafter(max_score, np.inf))

    def compute_actual_dcf(self, costs: Costs = SRE08) -> float:
        """Compute the normalised cost at the Bayes threshold, taking the scores as natural-log likelihood ratios."""
        miss, false_alarm = self.compute_error_rates(costs.threshold)
        return float(compute_dcf(miss, false_alarm, costs))

    def compute_metrics(self, costs: Costs = SRE08, is_calibrated: bool = True) -> DetectionMetrics:
        """Compute every metric. `act_dcf` and `cllr` need log likelihood ratios, and are NaN unless `is_calibrated`."""
        min_dcf = self.compute_min_dcf(costs)
        return DetectionMetrics(
            eer=self.eer,
            hull_eer=float(interpolate_eer(*self.convex_hull)),
            min_dcf=min_dcf,
            min_dcf_raw=min_dcf * costs.normalizer,
            act_dcf=self.compute_actual_dcf(costs) if is_calibrated else np.nan,
            cllr=self.cllr if is_calibrated else np.nan,
            min_cllr=self.min_cllr,
            targets=len(self.target_scores),
            nontargets=len(self.nontarget_scores),
        )

    def compute_det_curve(self, costs: Costs = SRE08, point_count: int = 150) -> DetCurve:
        """Select about `point_count` vertices, evenly spaced along the curve on probit axes."""
        positions = ndtri(self.miss.clip(1e-6, 1 - 1e-6)) - ndtri(self.false_alarm.clip(1e-6, 1 - 1e-6))
        vertex_count = len(positions)
        # The two vertices at each end are always selected, so the even spacing covers the interior alone.
        interior = np.linspace(positions[min(2, vertex_count - 1)], positions[max(vertex_count - 3, 0)], point_count)
        best = self._find_min_cost_vertex(costs)
        selected = np.unique(
            np.r_[0, 1, np.searchsorted(positions, interior), best, vertex_count - 2, vertex_count - 1]
        )
        min_dcf_point = (float(self.false_alarm[best]), float(self.miss[best]))
        return DetCurve(self.false_alarm[selected], self.miss[selected], self.eer, min_dcf_point)


def _convert_to_vector(values: ArrayLike, parameter_name: str, expected: str) -> np.ndarray:
    """Convert an argument to a one-dimensional numeric array, or raise an error that names the parameter."""
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{parameter_name} must be a one-dimensional array of {expected}.") from None
    if array.ndim != 1:
        raise InputError(f"{parameter_name} must be one-dimensional, got shape {array.shape}.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{parameter_name} must hold {expected}, got dtype {array.dtype}.")
    return array


def _build_checked_roc(scores: ArrayLike, is_target: ArrayLike) -> Roc:
    """Build the ROC of a caller's arguments. Without the checks, labels such as -1 would be read as true."""
    scores = _convert_to_vector(scores, "scores", "real numbers")
    is_target = _convert_to_vector(is_target, "is_target", "booleans, or 0 and 1")
    if len(scores) != len(is_target):
        raise InputError(f"scores and is_target must have the same length, got {len(scores):,} and {len(is_target):,}.")
    invalid_labels = is_target[(is_target != 0) & (is_target != 1)]
    if len(invalid_labels):
        raise InputError(f"is_target must hold booleans, or 0 and 1, got {invalid_labels[0]}.")
    return Roc(scores, is_target)


def compute_eer(scores: ArrayLike, is_target: ArrayLike) -> float:
    """Compute the equal error rate, as a fraction. The arguments are those of `compute_metrics`."""
    return _build_checked_roc(scores, is_target).eer


def compute_metrics(scores: ArrayLike, is_target: ArrayLike, costs: Costs | str = SRE08) -> DetectionMetrics:
    """Compute the EER, detection costs and Cllr of a list of verification trials.

    Parameters
    ----------
    scores : array-like of shape (n_trials,)
        Finite scores, higher for the same speaker. `act_dcf` and `cllr` take them as natural-log likelihood ratios;
        the other metrics depend only on their order.
    is_target : array-like of shape (n_trials,)
        True or 1 for a same-speaker trial, False or 0 otherwise. Both values must occur.
    costs : str or Costs, default: those of "sre08"
        The detection costs: "sre08", "sre10", "voxceleb", "voxsrc" or "CMISS,CFA,PRIOR".

    Returns
    -------
    DetectionMetrics
        With the attributes `eer`, `hull_eer`, `min_dcf`, `min_dcf_raw`, `act_dcf`, `cllr`, `min_cllr`, `targets`
        and `nontargets`. Rates are fractions.

    Raises
    ------
    InputError
        If the lengths differ, a score is not finite, a label is not 0 or 1, or only one label occurs.

    Examples
    --------
    >>> compute_metrics([2.0, 0.5, 1.0, -1.0], [True, True, False, False]).eer
    0.5
    """
    if isinstance(costs, str):
        costs = parse_costs(costs)
    if not isinstance(costs, Costs):
        raise InputError(f'costs must be a name such as "voxceleb", "CMISS,CFA,PRIOR" or a Costs, got {costs!r}.')
    return _build_checked_roc(scores, is_target).compute_metrics(costs)


def compute_identification_hits(scores: np.ndarray, candidates: ArrayLike, true_labels: ArrayLike) -> np.ndarray:
    """Compute 1 for each identified test, or else 0. `scores` is (candidates, tests); a tie of k counts 1/k."""
    is_best = scores == scores.max(axis=0)
    is_correct = np.asarray(candidates)[:, None] == np.asarray(true_labels)
    return (is_best & is_correct).sum(axis=0) / is_best.sum(axis=0)

"""The results of a comparison. They include the bootstrap replicates, so the baseline can be chosen later."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from msgspec import field

from spkcore.experiment.systems import ComparedSystem
from spkcore.frontend.speech_report import RECORDING_SKIPPED
from spkcore.metrics.bootstrap import compute_confidence_interval
from spkcore.metrics.costs import Costs
from spkcore.metrics.detection import DetCurve
from spkcore.storage.record import FrozenRecord
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

MEAN_CONDITION = "mean"
METRIC_NAMES = {
    "eer": "EER (%)",
    "min_dcf": "minDCF",
    "min_dcf_raw": "minDCF (unnormalised)",
    "act_dcf": "actual DCF",
    "cllr": "Cllr (bits)",
}
METRIC_TITLES = METRIC_NAMES | {"min_dcf": "minDCF (normalised)", "act_dcf": "actual DCF (normalised)"}

BETTER = "better"
WORSE = "worse"
NOT_DISTINGUISHABLE = "not distinguishable"
NOT_TESTED = "not tested"
IDENTICAL = "identical"
VERDICT_PHRASES = {
    BETTER: "is better than",
    WORSE: "is worse than",
    NOT_DISTINGUISHABLE: "is not distinguishable from",
    NOT_TESTED: "was not tested against",
    IDENTICAL: "gives the same scores as",
}

SCORE_SAMPLE_SIZE = 512
MAX_ROUNDING_DIFFERENCE = 5e-3  # between standardised scores, and between the metrics of such scores


def sample_scores(scores: np.ndarray) -> np.ndarray:
    """Standardise the scores of evenly spaced trials. Systems that differ only in scale and offset give one sample."""
    sample = scores[:: -(-len(scores) // SCORE_SAMPLE_SIZE)].astype(float)
    return ((sample - sample.mean()) / (sample.std() or 1)).astype(np.float32)


def join_notes(notes: Iterable[str]) -> str:
    """Join notes for an exported table. Those on single skipped recordings are omitted, since another counts them."""
    return " ".join(note for note in notes if not (isinstance(note, Notice) and note.code == RECORDING_SKIPPED))


def attach_notes(table: pd.DataFrame, notes: Iterable[str]) -> pd.DataFrame:
    """Add the column `notes` to a table for export, so that each row keeps what qualifies its figures."""
    return table.assign(notes=join_notes(notes))


def format_metric(metric: str, value: float, sign: str = "") -> str:
    """Format a value in the unit that `METRIC_TITLES` names. Use the `sign` "+" for differences."""
    if metric == "eer":
        return f"{100 * value:{sign}z.2f}"
    decimal_count = 4 if metric == "min_dcf_raw" else 3
    return f"{value:{sign}z.{decimal_count}f}"


def format_claim_answer(verdicts: Sequence[str]) -> str:
    """Answer whether a claim holds, from the verdicts of the pairings that test it."""
    if IDENTICAL in verdicts:
        remark = f"{verdicts.count(IDENTICAL)} of the {len(verdicts)} pairings give the same scores and cannot differ"
        remark += ", as happens when no dimension is dropped."
        other_verdicts = [verdict for verdict in verdicts if verdict != IDENTICAL]
        return f"{format_claim_answer(other_verdicts)} {remark}"
    if not verdicts or NOT_TESTED in verdicts:
        return "Not tested."
    better_count = verdicts.count(BETTER)
    worse_count = verdicts.count(WORSE)
    if better_count == 0:
        answer = "No"
    elif better_count == len(verdicts):
        answer = "Yes"
    else:
        answer = "Only in part"
    return (
        f"{answer}: better in {better_count} of {len(verdicts)} pairings, worse in {worse_count}, "
        f"and not distinguishable in {len(verdicts) - better_count - worse_count}."
    )


class Estimate(NamedTuple):
    """A metric's value, or its difference from a baseline, with a 95% confidence interval if one was computed."""

    value: float
    low: float | None = None
    high: float | None = None
    is_identical: bool = False  # the two systems give the same scores, so they cannot differ

    @property
    def verdict(self) -> str:
        """The outcome of the test of a difference in errors: a key of `VERDICT_PHRASES`."""
        if self.is_identical:
            return IDENTICAL
        if self.low is None or self.high is None:
            return NOT_TESTED
        if max(self.high, self.value) < 0:
            return BETTER
        return WORSE if min(self.low, self.value) > 0 else NOT_DISTINGUISHABLE

    @property
    def is_significant(self) -> bool:
        """Whether the interval excludes zero."""
        return self.verdict in (BETTER, WORSE)

    @property
    def verdict_phrase(self) -> str:
        """The verdict as the words between two systems' names."""
        return VERDICT_PHRASES[self.verdict]

    def format_interval(self, metric: str, sign: str = "") -> str:
        """Format the interval as "[low, high]", or as "" if there is none."""
        if self.low is None or self.high is None:
            return ""
        return f"[{format_metric(metric, self.low, sign)}, {format_metric(metric, self.high, sign)}]"

    def format_text(self, metric: str, sign: str = "") -> str:
        """Format the value, followed by any interval."""
        return f"{format_metric(metric, self.value, sign)} {self.format_interval(metric, sign)}".rstrip()


class ConditionResult(FrozenRecord, frozen=True, eq=False):
    """One system in one condition. `metrics` has the fields of `DetectionMetrics`.

    Actual DCF and Cllr are present if `calibration` is "held-out" (fitted on training speakers that were held out of
    the back end) or "as given" (external scores, taken as log likelihood ratios), and absent if it is "none".
    """

    system: str = field(name="system")
    condition: str = field(name="condition")
    calibration: str = field(name="calibration")
    metrics: dict[str, int | float] = field(name="figures")
    det_curve: DetCurve = field(name="det")
    bootstrap_replicates: dict[str, np.ndarray] = field(name="draws")
    speaker_count: int | None = field(name="speakers", default=None)  # with target trials in this condition
    score_sample: np.ndarray | None = field(name="score_sample", default=None)  # see `sample_scores`

    def has_same_scores(self, other: "ConditionResult", metric: str) -> bool:
        """Return whether the two systems' scores are equal up to rounding, as far as `metric` is concerned."""
        if self.score_sample is None or other.score_sample is None:
            return False
        differences = np.r_[self.score_sample - other.score_sample, self.metrics[metric] - other.metrics[metric]]
        return bool(np.abs(differences).max() <= MAX_ROUNDING_DIFFERENCE)


class Comparison(FrozenRecord, frozen=True, eq=False):
    """The results of every system in every condition, on the same trials of `speaker_count` evaluation speakers."""

    KIND: ClassVar[str] = "Comparison"

    corpus: str = field(name="corpus")
    costs: Costs = field(name="costs")
    speaker_count: int = field(name="speakers")
    systems: tuple[ComparedSystem, ...] = field(name="systems")
    conditions: tuple[str, ...] = field(name="conditions")
    results: tuple[ConditionResult, ...] = field(name="results")
    notes: tuple[Notice, ...] = field(name="notes", default=())
    mean_conditions: tuple[str, ...] = field(name="mean_conditions", default=())  # () is all of `conditions`

    @property
    def names(self) -> list[str]:
        """The systems' names."""
        return [system.name for system in self.systems]

    @property
    def columns(self) -> tuple[str, ...]:
        """The conditions, and the mean if it averages several."""
        return (*self.conditions, MEAN_CONDITION) if len(self.averaged_conditions) > 1 else self.conditions

    @property
    def averaged_conditions(self) -> tuple[str, ...]:
        """The conditions that `MEAN_CONDITION` stands for."""
        return self.mean_conditions or self.conditions

    @property
    def metrics(self) -> list[str]:
        """The metrics that at least one system has."""
        return [metric for metric in METRIC_TITLES if any(metric in result.metrics for result in self.results)]

    @property
    def has_intervals(self) -> bool:
        """Whether the bootstrap was run."""
        return any(result.bootstrap_replicates for result in self.results)

    def get_result(self, system: str, condition: str) -> ConditionResult:
        """Get the result of the system called `system`."""
        for result in self.results:
            if result.system == system and result.condition == condition:
                return result
        raise InputError(f"There is no system {system!r} in {condition}: the systems are {'; '.join(self.names)}.")

    def compute_estimate(
        self, system: str, condition: str, metric: str = "eer", baseline: str | None = None
    ) -> Estimate | None:
        """Estimate a metric, or its paired difference from `baseline`. None if the scores lack a calibration."""
        conditions = self.averaged_conditions if condition == MEAN_CONDITION else [condition]
        results = [self.get_result(system, name) for name in conditions]
        baseline_results = [] if baseline is None else [self.get_result(baseline, name) for name in conditions]
        if any(metric not in result.metrics for result in results + baseline_results):
            return None
        values = np.array([result.metrics[metric] for result in results])
        if baseline_results:
            if all(own.has_same_scores(other, metric) for own, other in zip(results, baseline_results, strict=True)):
                bound = 0.0 if self.has_intervals else None
                return Estimate(0.0, bound, bound, is_identical=True)
            values -= [result.metrics[metric] for result in baseline_results]
        if not all(result.bootstrap_replicates for result in results):
            return Estimate(float(values.mean()))
        replicates = np.array([result.bootstrap_replicates[metric] for result in results])
        if baseline_results:
            replicates -= [result.bootstrap_replicates[metric] for result in baseline_results]
        speaker_count = min(result.speaker_count or self.speaker_count for result in results)
        low, high = compute_confidence_interval(replicates.mean(axis=0), speaker_count)
        return Estimate(float(values.mean()), low, high)

    def _build_row(self, system: ComparedSystem, condition: str, baseline: str | None) -> dict[str, Any]:
        row: dict[str, Any] = {**system.build_description(), "condition": condition, "costs": self.costs.name}
        if condition != MEAN_CONDITION:
            result = self.get_result(system.name, condition)
            row |= {"calibration": result.calibration, **result.metrics}
        for metric in self.metrics:
            if estimate := self.compute_estimate(system.name, condition, metric):
                row |= {metric: estimate.value, f"{metric}_low": estimate.low, f"{metric}_high": estimate.high}
            if baseline is None or baseline == system.name:
                continue
            if difference := self.compute_estimate(system.name, condition, metric, baseline):
                row |= {
                    "baseline": baseline,
                    f"{metric}_verdict": difference.verdict,
                    f"{metric}_difference": difference.value,
                    f"{metric}_difference_low": difference.low,
                    f"{metric}_difference_high": difference.high,
                }
        return row

    def build_rows(self, baseline: str | None = None) -> list[dict[str, Any]]:
        """Build one row of JSON values for each system and each of `columns`. Rates are fractions."""
        return [self._build_row(system, condition, baseline) for system in self.systems for condition in self.columns]

    def build_table(self, baseline: str | None = None) -> pd.DataFrame:
        """Build a table of `build_rows`, without the columns that are empty, and with the notes."""
        table = pd.DataFrame(self.build_rows(baseline)).dropna(axis=1, how="all")
        return attach_notes(table.astype({"targets": "Int64", "nontargets": "Int64"}), self.notes)

    def _compute_differences(self, baseline: str, metric: str, condition: str) -> dict[str, Estimate]:
        """Compute the difference from `baseline` of each other system that has `metric`."""
        differences = {}
        for name in self.names:
            if name != baseline and (difference := self.compute_estimate(name, condition, metric, baseline)):
                differences[name] = difference
        return differences

    def format_headline(self, baseline: str, metric: str = "eer", condition: str = MEAN_CONDITION) -> str:
        """State in a few words whether any system is significantly better than `baseline`."""
        differences = self._compute_differences(baseline, metric, condition)
        if not differences:
            return f"There is no system to compare with {baseline}"
        better_names = [name for name, difference in differences.items() if difference.verdict == BETTER]
        best_name = min(better_names or differences, key=lambda name: differences[name].value)
        if len(differences) == 1 or len(better_names) == 1 or not self.has_intervals:
            return f"{best_name} {differences[best_name].verdict_phrase} {baseline}"
        if better_names:
            return f"{len(better_names)} systems are better than {baseline}, led by {best_name}"
        if all(difference.is_identical for difference in differences.values()):
            return f"Every system gives the same scores as {baseline}"
        return f"No system is clearly better than {baseline}"

    def verdicts(self, baseline: str, metric: str = "eer") -> list[str]:
        """Describe each other system's paired difference from a baseline, averaged over the conditions.

        Parameters
        ----------
        baseline : str
            One of `names`.
        metric : {"eer", "min_dcf", "min_dcf_raw", "act_dcf", "cllr"}
            The metric to test.

        Returns
        -------
        list of str
            One sentence for each other system that has the metric.
        """
        scope = " on average" if len(self.averaged_conditions) > 1 else ""
        if not scope and len(self.conditions) > 1:
            scope = f" in {self.averaged_conditions[0]}"
        sentences = []
        for name, difference in self._compute_differences(baseline, metric, MEAN_CONDITION).items():
            detail = f": {METRIC_TITLES[metric]} {difference.format_text(metric, '+')}{scope}"
            if difference.is_identical:
                detail = f"{scope.removesuffix(' on average')}, up to scale and offset, so the two cannot differ"
            sentences.append(f"{name} {difference.verdict_phrase} {baseline}{detail}.")
        return sentences

"""Evaluation of several systems in several conditions, on the same trials and the same bootstrap samples."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import asdict, replace

from spkcore.config import BackendConfig
from spkcore.experiment.external_scores import ExternalScores
from spkcore.experiment.results import Comparison, ConditionResult, sample_scores
from spkcore.experiment.study import Study, map_backend_tasks
from spkcore.experiment.systems import ComparedSystem, apply_used_dimensions, get_by_vector_set
from spkcore.metrics.bootstrap import MIN_SPEAKERS, SpeakerBootstrap, sample_speaker_counts
from spkcore.metrics.costs import SRE08, Costs
from spkcore.metrics.detection import Roc
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.progress import ProgressCallback, ignore_progress, track_progress
from spkcore.utils.text import format_truncated_list

MIN_SPEAKERS_FOR_RELIABLE_INTERVALS = 20
CALIBRATED_METRICS = ("act_dcf", "cllr")

# The values of `ConditionResult.calibration`.
UNCALIBRATED = "none"
HELD_OUT_CALIBRATION = "held-out"
EXTERNAL_CALIBRATION = "as given"
CALIBRATION_NOTICES = {
    HELD_OUT_CALIBRATION: Notice(
        "held_out_calibration",
        "Actual DCF and Cllr follow a linear calibration, fitted on trials among training speakers "
        "that a second back end of the same settings had not seen.",
    ),
    EXTERNAL_CALIBRATION: Notice(
        "external_calibration",
        "Actual DCF and Cllr take external scores as log likelihood ratios, and mean little if they are not.",
    ),
}


class TrialSpeakers(NamedTuple):
    """A condition's trials, as the indices of each side's speaker."""

    enrollment: np.ndarray
    test: np.ndarray
    is_target: np.ndarray


class MetricCalculator:
    """The metrics of any system's scores on fixed trials. All systems and conditions share the bootstrap samples.

    Attributes
    ----------
    speaker_count : int
        The number of speakers with a target trial.
    notes : list of Notice
        Remarks on the intervals.
    """

    def __init__(self, trials: Mapping[str, TrialSpeakers], costs: Costs, intervals: bool) -> None:
        self.conditions = list(trials)
        self._costs = costs
        self._is_target = {condition: sides.is_target for condition, sides in trials.items()}
        speakers = {condition: np.unique(sides.enrollment[sides.is_target]) for condition, sides in trials.items()}
        self._speaker_counts = {condition: len(indices) for condition, indices in speakers.items()}
        self.speaker_count = len(np.unique(np.concatenate(list(speakers.values()))))
        self._bootstraps: dict[str, SpeakerBootstrap] = {}
        self.notes = self._describe_intervals() if intervals else []
        if intervals and self.speaker_count >= MIN_SPEAKERS:
            index_count = 1 + max(max(sides.enrollment.max(), sides.test.max()) for sides in trials.values())
            samples = sample_speaker_counts(int(index_count))
            self._bootstraps = {
                condition: SpeakerBootstrap(sides.enrollment, sides.test, samples, sides.is_target)
                for condition, sides in trials.items()
                if self._speaker_counts[condition] >= MIN_SPEAKERS
            }

    def _describe_intervals(self) -> list[Notice]:
        requirement = f"Intervals take at least {MIN_SPEAKERS} test speakers"
        if self.speaker_count < MIN_SPEAKERS:
            return [Notice("intervals_unavailable", f"{requirement}, and there are {self.speaker_count}.")]
        speakers = f"{self.speaker_count:,} test speakers who have target trials"
        text = f"Brackets hold 95% intervals from a bootstrap over the {speakers}."
        notes = [Notice("bootstrap_intervals", text)]
        counts = self._speaker_counts
        if small_conditions := [condition for condition, count in counts.items() if count < MIN_SPEAKERS]:
            text = f"{requirement}, and these conditions have fewer: {format_truncated_list(small_conditions)}."
            notes.append(Notice("intervals_unavailable", text))
        if any(MIN_SPEAKERS <= count < MIN_SPEAKERS_FOR_RELIABLE_INTERVALS for count in counts.values()):
            text = f"With fewer than {MIN_SPEAKERS_FOR_RELIABLE_INTERVALS} test speakers in a condition"
            notes.append(Notice("intervals_unreliable", f"{text}, its intervals tend to be too narrow."))
        return notes

    def compute_result(self, system_name: str, condition: str, scores: np.ndarray, calibration: str) -> ConditionResult:
        """Compute the metrics of `scores`, which are log likelihood ratios unless `calibration` is `UNCALIBRATED`."""
        roc = Roc(scores, self._is_target[condition])
        is_calibrated = calibration != UNCALIBRATED
        metrics = asdict(roc.compute_metrics(self._costs, is_calibrated))
        replicates = {}
        if condition in self._bootstraps:
            replicates = self._bootstraps[condition].compute_replicates(scores, roc, self._costs, is_calibrated)
            replicates["min_dcf_raw"] = replicates["min_dcf"] * self._costs.normalizer
        if not is_calibrated:
            for metric in CALIBRATED_METRICS:
                del metrics[metric]
        return ConditionResult(
            system=system_name,
            condition=condition,
            calibration=calibration,
            metrics=metrics,
            det_curve=roc.compute_det_curve(self._costs),
            bootstrap_replicates=replicates,
            speaker_count=self._speaker_counts[condition],
            score_sample=sample_scores(scores),
        )


class _SystemEvaluation(NamedTuple):
    results: list[ConditionResult]
    notes: list[Notice]


def _evaluate_calibrated(
    calculator: MetricCalculator, study: Study, system_name: str, config: BackendConfig, condition: str
) -> ConditionResult:
    llrs = study.compute_llrs(config, condition)
    result = calculator.compute_result(system_name, condition, llrs, HELD_OUT_CALIBRATION)
    if study.fold_count == 1:
        return result
    # Each fold's calibration reorders the pooled scores, and the EER and minDCF must not depend on it.
    uncalibrated = calculator.compute_result(system_name, condition, study.scores(config, condition), UNCALIBRATED)
    return replace(
        uncalibrated,
        calibration=HELD_OUT_CALIBRATION,
        metrics=result.metrics | uncalibrated.metrics | {"min_cllr": result.metrics["min_cllr"]},
        bootstrap_replicates=result.bootstrap_replicates | uncalibrated.bootstrap_replicates,
    )


def _evaluate_backend(
    study: Study, config: BackendConfig, system_name: str, calculator: MetricCalculator, calibrate: bool
) -> _SystemEvaluation:
    results = []
    notes = list(study.fit_backend(config).notes)
    if study.fold_count > 1:
        notes = [note.with_prefix("First fold: ") for note in notes]
    for condition in calculator.conditions:
        scores = study.scores(config, condition)
        result = None
        if calibrate:
            try:
                result = _evaluate_calibrated(calculator, study, system_name, config, condition)
            except InputError as error:
                text = f"Some scores could not be calibrated, so they have no actual DCF or Cllr. {error}"
                notes.append(Notice("calibration_failed", text))
        results.append(result or calculator.compute_result(system_name, condition, scores, UNCALIBRATED))
    return _SystemEvaluation(results, notes)


def _evaluate_external_scores(calculator: MetricCalculator, study: Study, system: ExternalScores) -> _SystemEvaluation:
    calibration = EXTERNAL_CALIBRATION if system.is_calibrated else UNCALIBRATED
    results = [
        calculator.compute_result(system.name, condition, system.score_trials(study, condition), calibration)
        for condition in calculator.conditions
    ]
    return _SystemEvaluation(results, [])


def _check_same_trials(reference: Study, other: Study, conditions: Iterable[str]) -> None:
    reference_rows = pd.Index(reference.eval.labels["id"]).get_indexer(other.eval.labels["id"])
    reference_enrollments = pd.Index(reference.enrollment_labels["id"]).get_indexer(other.enrollment_labels["id"])
    for condition in conditions:
        expected = reference.get_trials(condition)
        actual = other.get_trials(condition)
        if not (
            np.array_equal(expected.enroll_indices, reference_enrollments[actual.enroll_indices])
            and np.array_equal(expected.test_indices, reference_rows[actual.test_indices])
            and np.array_equal(expected.is_target, actual.is_target)
        ):
            raise InputError(f"The vector sets give different {condition} trials, so their systems cannot be compared.")


def _list_trial_speakers(study: Study, conditions: Iterable[str]) -> dict[str, TrialSpeakers]:
    test_speakers, speaker_names = pd.factorize(study.eval.labels["speaker"].replace("", None))
    enrollment_speakers = speaker_names.get_indexer(study.enrollment_labels["speaker"])
    trial_speakers = {}
    for condition in conditions:
        trials = study.get_trials(condition)
        trial_speakers[condition] = TrialSpeakers(
            enrollment_speakers[trials.enroll_indices], test_speakers[trials.test_indices], trials.is_target
        )
    return trial_speakers


def rename_reduced_systems(studies: Mapping[str, Study], systems: Iterable[ComparedSystem]) -> list[ComparedSystem]:
    """Put the dimension that the data allows into each name that states a higher one. Names stay unique."""
    return apply_used_dimensions(systems, lambda name, config: get_by_vector_set(studies, name).limit_dimension(config))


def compare(
    studies: Mapping[str, Study],
    systems: Sequence[ComparedSystem],
    *,
    corpus: str = "",
    conditions: Iterable[str] | None = None,
    costs: Costs = SRE08,
    intervals: bool = True,
    calibrate: bool = True,
    external_scores: Sequence[ExternalScores] = (),
    progress: ProgressCallback = ignore_progress,
) -> Comparison:
    """Evaluate each system in each condition.

    Parameters
    ----------
    studies : mapping of str to Study
        A study for each vector set, by name. All that are used must give the same trials.
    systems : sequence of ComparedSystem
        The back ends to train, as `contenders` returns them. A name that states a dimension gets the one used.
    corpus : str
        The corpus's name, for reports.
    conditions : iterable of str, optional
        By default, all that the studies share.
    costs : Costs
        The detection costs.
    intervals : bool
        Whether to compute 95% intervals from a bootstrap over speakers.
    calibrate : bool
        Whether to give the back ends an actual DCF and a Cllr, which takes a second fit of each.
    external_scores : sequence of ExternalScores
        Further systems, which supply their own scores.
    progress : callable
        Called with the stage, the number of completed systems and the total.

    Returns
    -------
    Comparison
    """
    backend_systems = rename_reduced_systems(studies, systems)
    exclusions = [system.exclusion for system in external_scores if system.exclusion]
    external_scores = [system for system in external_scores if not system.exclusion]
    if exclusions and not (backend_systems or external_scores):
        raise InputError(exclusions[0])
    all_systems = (*backend_systems, *(ComparedSystem(system.name) for system in external_scores))
    if not all_systems or len({system.name for system in all_systems}) < len(all_systems):
        raise InputError("A comparison needs at least one system, and a different name for each.")
    configs = {system.name: system.config for system in backend_systems if system.config}
    if len(configs) < len(backend_systems):
        raise InputError("Each of systems needs a config: pass scores from elsewhere as external_scores.")
    study_by_system = {system.name: get_by_vector_set(studies, system.vector_set_name) for system in backend_systems}
    reference, *other_studies = dict.fromkeys(study_by_system.values() or [get_by_vector_set(studies, "")])
    shared_conditions = [
        condition for condition in reference.conditions if all(condition in other.conditions for other in other_studies)
    ]
    conditions = reference.select_conditions(conditions or shared_conditions)
    for other in other_studies:
        _check_same_trials(reference, other, conditions)
    notes = [*exclusions, *reference.list_notes(conditions)]
    notes += [note for system in external_scores for note in system.notes]
    notes += [note for study in other_studies for note in study.notes]
    mean_conditions = reference.select_mean_conditions(conditions)
    if 1 < len(mean_conditions) < len(conditions):
        text = f"The mean is that of {', '.join(mean_conditions)}, since the other conditions repeat their trials."
        notes.append(Notice("mean_conditions", text))
    calculator = MetricCalculator(_list_trial_speakers(reference, conditions), costs, intervals)
    notes += calculator.notes

    tasks = [(study_by_system[name], config, name, calculator, calibrate) for name, config in configs.items()]
    # A system with score normalisation goes last, or its thread would wait for the fit that it shares with another.
    tasks.sort(key=lambda task: task[1].score_norm != "none")
    # External scores are evaluated first, so that a file that lacks some trials is refused early.
    external_evaluations = (_evaluate_external_scores(calculator, reference, system) for system in external_scores)
    with closing(map_backend_tasks(_evaluate_backend, tasks)) as backend_evaluations:
        completed = track_progress(
            chain(external_evaluations, backend_evaluations), len(all_systems), "Comparing", progress
        )
        evaluations = {evaluation.results[0].system: evaluation for evaluation in completed}
    results = []
    for name in [*(system.name for system in external_scores), *configs]:
        results += evaluations[name].results
        notes += evaluations[name].notes
    used_calibrations = {result.calibration for result in results}
    notes += [note for calibration, note in CALIBRATION_NOTICES.items() if calibration in used_calibrations]
    return Comparison(
        corpus=corpus,
        costs=costs,
        speaker_count=calculator.speaker_count,
        systems=all_systems,
        conditions=tuple(conditions),
        results=tuple(results),
        notes=tuple(dict.fromkeys(notes)),
        mean_conditions=tuple(mean_conditions),
    )

"""Verification of embedded recordings, and the wording, warnings and advice that identification shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from spkcore.calibration.quality import QualityMeasures
from spkcore.metrics.costs import Costs
from spkcore.system.inputs import EmbeddedUtterance
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import limit_blas_threads

if TYPE_CHECKING:
    from spkcore.system.model import System

# A match needs a likelihood ratio of 32. A prior of 0.05 accepts over 2% of the held-out training impostors when
# all recordings share a low-quality codec.
DECISION_COSTS = Costs(miss=1.0, false_alarm=1.0, prior=0.03)
CHANNEL_PENALTY_WARNING_THRESHOLD = 3.0
WEAK_SUPPORT_LLR = 1  # an LLR nearer to 0 supports neither hypothesis
# The verbal scale: the least absolute LLR of each strength.
SUPPORT_SCALE = {"very strong": math.log(1000), "strong": math.log(100), "moderate": math.log(10), "weak": 0}
SUFFICIENT_SPEECH_SECONDS = 10
SUFFICIENT_RECORDING_COUNT = 3
SAME_EMBEDDING_TOLERANCE = 1e-3  # relative; another processor or thread count changes the last digits
SPOOFING_DISCLAIMER = "This compares voices. It is no defence against replayed or synthetic speech."

SAME_RECORDING = Notice("same_recording", "The test is the same recording as an enrolment, so a match shows nothing.")
UNCALIBRATED = Notice("uncalibrated", "This model has no calibration, so its score may overstate the evidence.")
UNREACHABLE_THRESHOLD = Notice(
    "unreachable_threshold", "This model was calibrated on too few trials ever to reach this threshold."
)
SHARED_CHANNEL = Notice(
    "shared_channel", "The recordings may share an unusual microphone, room or codec, which weakens the evidence."
)


@dataclass(frozen=True, eq=False)
class VerificationResult:
    """The result of `System.verify_speaker`.

    Attributes
    ----------
    llr : float
        The natural-log likelihood ratio of one speaker against two.
    same_speaker : bool
        Whether `llr` is at least `threshold`.
    threshold : float
        The Bayes threshold of the costs.
    warnings : tuple of Notice
        Sentences, each with a `code`, on what weakens the evidence.
    advice : str
        What would strengthen the evidence, or "" if the decision is clear.
    target_llrs, nontarget_llrs : ndarray or None
        The LLRs of held-out trials of similar quality. None if the model has no calibration.
    miss_rate, false_alarm_rate : float or None
        The error rates of `threshold` on those trials.
    """

    llr: float
    same_speaker: bool
    threshold: float
    warnings: tuple[Notice, ...]
    advice: str = ""
    target_llrs: np.ndarray | None = field(default=None, repr=False)
    nontarget_llrs: np.ndarray | None = field(default=None, repr=False)
    miss_rate: float | None = None
    false_alarm_rate: float | None = None

    @property
    def verdict(self) -> str:
        """The decision in a few words."""
        if self.same_speaker:
            return "Same speaker" if self.llr > WEAK_SUPPORT_LLR else "Accepted on the prior and costs"
        return "Different speakers" if self.llr < -WEAK_SUPPORT_LLR else "Not enough evidence for a match"

    @property
    def explanation(self) -> str:
        """The strength of the evidence on a verbal scale, as a sentence that agrees with `verdict`."""
        if self.llr > WEAK_SUPPORT_LLR:
            shortfall = "" if self.same_speaker else ", but a match needs more"
            return f"The recordings give {describe_support(self.llr)} for one speaker{shortfall}."
        if self.llr < -WEAK_SUPPORT_LLR:
            evidence = f"The recordings give {describe_support(self.llr)} for two speakers"
        else:
            evidence = "The recordings support neither one speaker nor two"
        override = ", but the chosen prior and costs accept that as a match" if self.same_speaker else ""
        return f"{evidence}{override}."


def describe_support(llr: float) -> str:
    """Return the strength of an LLR of either sign on the verbal scale, such as "moderate support"."""
    return next(f"{strength} support" for strength, minimum in SUPPORT_SCALE.items() if abs(llr) >= minimum)


def decide_verification(
    system: "System", enrollment: Sequence[EmbeddedUtterance], test: EmbeddedUtterance, costs: Costs
) -> VerificationResult:
    """Accept if the log likelihood ratio reaches the Bayes threshold of `costs`."""
    if not enrollment:
        raise InputError("Verification needs at least one enrolment recording and one test recording.")
    threshold = get_threshold(costs)
    embeddings = drop_repeated_rows(np.stack([recording.embedding for recording in enrollment]))
    with limit_blas_threads(uses_scipy=False):
        scores, quality = system.compute_subsystem_scores([embeddings], test.embedding[None], [0], [0])
    llr = float(system.fuse_scores(scores, quality)[0])
    warnings = [warning for recording in (*enrollment, test) for warning in recording.warnings]
    if find_same_embeddings(embeddings, test.embedding).any():
        warnings.append(SAME_RECORDING)
    warnings += check_calibration(system, llr, quality, threshold)
    is_clear = llr >= max(threshold, WEAK_SUPPORT_LLR) or llr <= -SUPPORT_SCALE["moderate"]
    advice = "" if is_clear else suggest_improvements(system, embeddings, test.embedding)
    result = VerificationResult(llr, llr >= threshold, threshold, tuple(dict.fromkeys(warnings)), advice)
    if system.calibration is None:
        return result
    target_llrs, nontarget_llrs = system.calibration.select_reference_scores(quality)
    return replace(
        result,
        target_llrs=target_llrs,
        nontarget_llrs=nontarget_llrs,
        miss_rate=float(np.mean(target_llrs < threshold)),
        false_alarm_rate=float(np.mean(nontarget_llrs >= threshold)),
    )


def describe_error_rates(system: "System", result: VerificationResult) -> str:
    """Return both error rates at the threshold and what they were measured on, or "" without a calibration."""
    if system.calibration is None:
        return ""
    return (
        f"This threshold missed {result.miss_rate:.1%} of same-speaker trials and accepted "
        f"{result.false_alarm_rate:.1%} of impostors. That was measured on a sample of {system.calibration.origin}: "
        "those nearest to this trial in duration and quality. Other rooms and voices may do worse."
    )


def get_threshold(costs: Costs) -> float:
    """Return the Bayes threshold of the caller's `costs` argument."""
    if not isinstance(costs, Costs):
        raise InputError(f"costs must be a spkcore.metrics.costs.Costs, got {type(costs).__name__}.")
    return costs.threshold


def drop_repeated_rows(embeddings: np.ndarray) -> np.ndarray:
    """Keep one of each embedding: a recording that is given twice is still one piece of evidence."""
    if len(embeddings) == 1 or len(set(embeddings[:, 0].tolist())) == len(embeddings):  # the usual cases, quickly
        return embeddings
    return np.array(list({row.tobytes(): row for row in embeddings}.values()))


def find_same_embeddings(embeddings: np.ndarray, test_embedding: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that embed the same recording as `test_embedding`."""
    max_distance = SAME_EMBEDDING_TOLERANCE * np.linalg.norm(test_embedding)
    is_same = np.abs(embeddings[:, 0] - test_embedding[0]) <= max_distance  # excludes most rows cheaply
    is_same[is_same] = np.linalg.norm(embeddings[is_same] - test_embedding, axis=1) <= max_distance
    return is_same


def check_calibration(system: "System", llr: float, quality: QualityMeasures, threshold: float) -> list[Notice]:
    """Return the warnings on the calibration of the single trial of `quality`."""
    if system.calibration is None:
        return [UNCALIBRATED]
    warnings = []
    if system.calibration.max_llr <= threshold:
        warnings.append(UNREACHABLE_THRESHOLD)
    if llr > 0 and system.calibration.compute_channel_penalty(quality)[0] > CHANNEL_PENALTY_WARNING_THRESHOLD:
        warnings.append(SHARED_CHANNEL)
    return warnings


def suggest_improvements(system: "System", enrollment_embeddings: np.ndarray, test_embedding: np.ndarray) -> str:
    """Return a sentence on what would strengthen the evidence of a trial."""
    durations = system.get_recording_quality(np.vstack([enrollment_embeddings, test_embedding])).speech_duration
    suggestions = []
    if min(durations[:-1].sum(), durations[-1]) < SUFFICIENT_SPEECH_SECONDS:
        suggestions.append(f"more speech ({SUFFICIENT_SPEECH_SECONDS} s or more on each side)")
    if len(enrollment_embeddings) < SUFFICIENT_RECORDING_COUNT:
        suggestions.append(f"more enrolment recordings ({SUFFICIENT_RECORDING_COUNT} or more, from different days)")
    return f"What would help: {', and '.join(suggestions) or 'enrolment recordings from other days and rooms'}."

"""Open-set identification: which enrolled speaker, if any, is the speaker of a recording.

A stranger is named if their best LLR among the N speakers reaches the threshold. That best LLR rises with N, and by
several units if everyone uses one microphone. The enrolments measure both effects, because each enrolled recording
is a stranger to the other speakers. So the threshold is set a margin above the best LLRs of those recordings.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spkcore.metrics.costs import Costs
from spkcore.system import decisions
from spkcore.system.inputs import SHORT_SPEECH_SECONDS, EmbeddedUtterance
from spkcore.system.single_precision import convert_to_single_precision
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import limit_blas_threads
from spkcore.utils.text import format_truncated_list

if TYPE_CHECKING:
    from spkcore.system.model import System

MAX_COHORT_RECORDINGS = 20
# Among N speakers the margin is `COHORT_MARGIN + SMALL_COHORT_MARGIN / N`, since few speakers give a noisy estimate.
# Both were chosen on training speakers, with i-vectors and with a neural network, to name under 2% of strangers.
COHORT_MARGIN = 3.25
SMALL_COHORT_MARGIN = 5.0
# The threshold may be lower than that of verification by this much for each speaker after the second, up to a limit.
RELAXATION_PER_SPEAKER = 0.7
MAX_RELAXATION = 2.0
PROBABLE_MARGIN = 1.5  # a speaker within this much of the threshold is the probable one
TIE_MARGIN = math.log(2)
MAX_NAMED_CANDIDATES = 3
BLOCK_ENROLLMENTS = 2500
MIN_SINGLE_PRECISION_ENROLLMENTS = 1000  # With fewer, the LLRs equal those of verification, at little cost.
MAX_OUTLIER_REFERENCES = 10  # recordings with which each recording of a speaker is compared


@dataclass(frozen=True)
class IdentificationResult:
    """The result of `System.identify_speaker`.

    Attributes
    ----------
    name : str or None
        The speaker with the highest LLR. None if that is below `threshold`, or another speaker ties with it.
    llrs : dict
        Each speaker's natural-log likelihood ratio, highest first.
    threshold : float
        The LLR that names a speaker. It depends on the costs and on how the speakers score against each other.
    warnings : tuple of Notice
        Sentences, each with a `code`, on what weakens the evidence.
    candidates : tuple of str
        The named speaker, the probable one whose LLR is just below `threshold`, the speakers who tie, or nobody.
    advice : str
        What would strengthen the evidence, or "" if a speaker is named.
    """

    name: str | None
    llrs: dict[str, float]
    threshold: float
    warnings: tuple[Notice, ...] = ()
    candidates: tuple[str, ...] = ()
    advice: str = ""

    @property
    def verdict(self) -> str:
        """The decision in a few words."""
        if len(self.candidates) > MAX_NAMED_CANDIDATES:
            return f"A tie among {len(self.candidates):,} people"
        if len(self.candidates) > 1:
            return f"A tie: {' or '.join(map(str, self.candidates))}"
        if not self.candidates:
            return "None of these"
        return f"Probably {self.candidates[0]}" if self.name is None else str(self.name)

    @property
    def explanation(self) -> str:
        """The reason for `verdict`, as a sentence."""
        if len(self.candidates) > 1:
            return "The recording matches them about equally well, so nobody is named."
        if not self.candidates:
            return "The recording matches nobody well enough, so it may be of someone who is not enrolled."
        if self.name is None:
            return "This person matches best, but the evidence falls just short of naming them."
        best_llr = self.llrs[self.name]
        if best_llr <= decisions.WEAK_SUPPORT_LLR:
            return "This person matches best, and is named only because of the chosen prior and costs."
        return f"The recording gives {decisions.describe_support(best_llr)} for this person."


def decide_identification(
    system: "System",
    enrollments: Mapping[str, np.ndarray],
    test: EmbeddedUtterance,
    costs: Costs,
    enrollment_warnings: Sequence[Notice] = (),
) -> IdentificationResult:
    """Rank speakers who have (recordings, D) embeddings each, and name the first if it reaches the threshold."""
    if not enrollments:
        raise InputError("Nobody is enrolled yet.")
    names = list(enrollments)
    embeddings = [decisions.drop_repeated_rows(np.atleast_2d(rows)) for rows in enrollments.values()]
    row_speakers = np.repeat(np.arange(len(names)), [len(rows) for rows in embeddings])
    cohort_rows = np.unique(np.linspace(0, len(row_speakers) - 1, MAX_COHORT_RECORDINGS).astype(int))
    cohort_speakers = row_speakers[cohort_rows]
    cohort_offsets = cohort_rows - np.searchsorted(row_speakers, cohort_speakers)
    cohort = [embeddings[speaker][offset] for speaker, offset in zip(cohort_speakers, cohort_offsets, strict=True)]
    all_llrs = score_matrix(system, embeddings, np.vstack([test.embedding, *cohort]))
    llrs = all_llrs[:, 0]
    threshold = compute_identification_threshold(all_llrs[:, 1:], cohort_speakers, costs)

    # An enrolled recording is certainly its speaker's, whatever the calibration makes of so similar a channel.
    owners = np.unique(row_speakers[_find_same_recordings(embeddings, test.embedding)])
    llrs[owners] = system.calibration.max_llr if system.calibration else llrs.max() + TIE_MARGIN
    ranking = np.argsort(-llrs, kind="stable")
    best = ranking[0]
    candidates = owners if len(owners) else find_candidates(system, llrs, threshold)
    is_named = len(candidates) == 1 and (len(owners) == 1 or llrs[best] >= threshold)

    warnings = [*(enrollment_warnings or _check_enrollment(system, names[best], embeddings[best])), *test.warnings]
    if len(owners):
        warnings.append(decisions.SAME_RECORDING)
    else:
        _, quality = system.compute_subsystem_scores([embeddings[best]], test.embedding[None], [0], [0])
        warnings += decisions.check_calibration(system, llrs[best], quality, threshold)
        if is_named and (rivals := [names[index] for index in ranking[1:] if llrs[index] >= threshold]):
            warnings.append(Notice("several_matches", f"The recording also matches {format_truncated_list(rivals)}."))
    return IdentificationResult(
        name=names[candidates[0]] if is_named else None,
        llrs=dict(zip([names[index] for index in ranking.tolist()], llrs[ranking].tolist(), strict=True)),
        threshold=threshold,
        warnings=tuple(dict.fromkeys(warnings)),
        candidates=tuple(names[index] for index in candidates),
        advice="" if is_named else decisions.suggest_improvements(system, embeddings[best], test.embedding),
    )


def _find_same_recordings(embeddings: list[np.ndarray], test_embedding: np.ndarray) -> np.ndarray:
    """Apply `find_same_embeddings` to every speaker's rows, in blocks, since a copy of them all would be large."""
    blocks = iterate_blocks(len(embeddings), len(test_embedding), 1 << 18)
    return np.concatenate(
        [decisions.find_same_embeddings(np.concatenate(embeddings[block]), test_embedding) for block in blocks]
    )


def compute_identification_threshold(cohort_llrs: np.ndarray, cohort_speakers: np.ndarray, costs: Costs) -> float:
    """Return the threshold, given the (speakers, recordings) LLRs of enrolled recordings of `cohort_speakers`."""
    speaker_count = len(cohort_llrs)
    verification_threshold = decisions.get_threshold(costs)
    if speaker_count == 1:
        return verification_threshold
    is_other_speaker = np.arange(speaker_count)[:, None] != cohort_speakers
    best_llrs = cohort_llrs.max(axis=0, where=is_other_speaker, initial=-np.inf)
    margin = COHORT_MARGIN + SMALL_COHORT_MARGIN / speaker_count
    offset = float(np.median(best_llrs)) + margin - decisions.DECISION_COSTS.threshold
    relaxation = min(RELAXATION_PER_SPEAKER * (speaker_count - 2), MAX_RELAXATION)
    return verification_threshold + max(offset, -relaxation)


def find_candidates(system: "System", llrs: np.ndarray, threshold: float) -> np.ndarray:
    """Return the best speaker and any who tie with them, in order, or nobody if the best is far below `threshold`."""
    max_llr = system.calibration.max_llr if system.calibration else math.inf
    if llrs.max() < min(threshold, max_llr) - PROBABLE_MARGIN:
        return np.empty(0, int)
    tied_speakers = np.flatnonzero(llrs > llrs.max() - TIE_MARGIN)
    return tied_speakers[np.argsort(-llrs[tied_speakers], kind="stable")]


def find_outlier_recordings(system: "System", embeddings: np.ndarray) -> np.ndarray:
    """Return the rows of one speaker's embeddings that have a negative LLR against the others."""
    rows = np.arange(len(embeddings))
    if len(rows) < 2:
        return rows[:0]
    offsets = rows[1 : MAX_OUTLIER_REFERENCES + 1]
    references = [embeddings.take(row + offsets, axis=0, mode="wrap") for row in rows]
    with limit_blas_threads(uses_scipy=False):
        return rows[system.score_trials(references, embeddings, rows, rows) < 0]


def score_matrix(system: "System", enrollments: list[np.ndarray], tests: np.ndarray) -> np.ndarray:
    """Return the (enrolments, tests) LLRs. Many enrolments are scored in blocks, with a thread for each core."""
    from spkcore.utils.compiled import map_slices

    if len(enrollments) >= MIN_SINGLE_PRECISION_ENROLLMENTS:
        system = convert_to_single_precision(system)
    llrs = np.empty((len(enrollments), len(tests)))

    def fill_rows(rows: slice) -> None:
        for start in range(rows.start, rows.stop, BLOCK_ENROLLMENTS):
            block = slice(start, min(start + BLOCK_ENROLLMENTS, rows.stop))
            indices = np.indices(llrs[block].shape).reshape(2, -1)
            llrs[block] = system.score_trials(enrollments[block], tests, *indices).reshape(-1, len(tests))

    with limit_blas_threads(uses_scipy=False):
        map_slices(fill_rows, len(enrollments), BLOCK_ENROLLMENTS // 2)
    return llrs


def _check_enrollment(system: "System", name: str, embeddings: np.ndarray) -> Iterator[Notice]:
    """Yield the warnings on a speaker's recordings that their embeddings still show."""
    quality = system.get_recording_quality(embeddings)
    if quality.narrowband_fraction.all():
        yield Notice("narrowband", f"{name} is enrolled only with narrow-band speech, which weakens the evidence.")
    if (duration := quality.speech_duration.sum()) < SHORT_SPEECH_SECONDS:
        text = f"{name} is enrolled with only {duration:.1f} s of speech, which weakens the evidence."
        yield Notice("short_speech", text)

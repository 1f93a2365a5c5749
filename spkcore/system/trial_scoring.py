"""Scoring a trial list with a whole system: subsystem scores, quality measures and their fusion."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spkcore.calibration.quality import QualityMeasures, RecordingQuality, compute_quality_measures
from spkcore.scoring.scorer import average_enrollments, stack_enrollments
from spkcore.system.backend import validate_indices
from spkcore.system.channel_features import compute_residual_cosine
from spkcore.system.subsystem import TrialSide
from spkcore.utils.errors import InputError

if TYPE_CHECKING:
    from spkcore.system.model import System

SEX_FRONTEND = "sex"  # the front end whose sign (positive is male) selects among sex-dependent subsystems
Enrollments = np.ndarray | Sequence[np.ndarray]  # (E, D), or a list of (recordings, D)


class SubsystemScores(NamedTuple):
    """The scores of a trial list, and the inputs of its quality measures in a compact form."""

    scores: np.ndarray  # (trials, subsystems); sex-dependent subsystems share one column
    residual_cosine: np.ndarray  # (trials,)
    channel_subspace_similarity: np.ndarray  # (trials,)
    enrollment_indices: np.ndarray  # (trials,)
    test_indices: np.ndarray  # (trials,)
    enrollment_quality: RecordingQuality  # a row for each enrolment
    enrollment_counts: np.ndarray  # a row for each enrolment
    test_quality: RecordingQuality  # a row for each test

    def compute_quality(self, trials: slice) -> QualityMeasures:
        """Return the quality measures of some trials. Those of a whole long list would take much memory."""
        enrollment_indices = self.enrollment_indices[trials]
        return compute_quality_measures(
            self.enrollment_quality.select_rows(enrollment_indices),
            self.test_quality.select_rows(self.test_indices[trials]),
            self.enrollment_counts[enrollment_indices],
            self.residual_cosine[trials],
            self.channel_subspace_similarity[trials],
        )


def score_subsystems(
    system: "System",
    enrollments: Enrollments,
    tests: np.ndarray,
    enrollment_indices: ArrayLike,
    test_indices: ArrayLike,
) -> SubsystemScores:
    """Score enrolment `enrollment_indices[k]` against test `test_indices[k]` with each subsystem."""
    enrollment_side, enrollment_quality = _build_trial_side(system, enrollments, "enrollments")
    test_side, test_quality = _build_trial_side(system, tests, "tests")
    enrollment_indices = validate_indices(
        enrollment_indices, len(enrollment_side.recording_counts), "enrollment_indices"
    )
    test_indices = validate_indices(test_indices, len(test_side.recording_counts), "test_indices")
    if len(enrollment_indices) != len(test_indices):
        raise InputError(f"The trials name {len(enrollment_indices)} enrolments but {len(test_indices)} tests.")
    indices = (enrollment_indices, test_indices)

    score_columns = []
    residual_cosine = np.zeros(len(enrollment_indices))
    for subsystem in system.subsystems:
        selected_enrollments = _select_frontends(system, enrollment_side, subsystem.frontend_names)
        selected_tests = _select_frontends(system, test_side, subsystem.frontend_names)
        score_columns.append(subsystem.score_pairs(selected_enrollments, selected_tests, *indices))
        if subsystem.residual_basis is not None:
            cosine = compute_residual_cosine(
                subsystem.residual_basis, subsystem.backend.mean, selected_enrollments, selected_tests, *indices
            )
            np.maximum(residual_cosine, cosine, out=residual_cosine)

    if SEX_FRONTEND in system.frontend_dimensions:
        sex_scores = system.select_embeddings(enrollment_side.embeddings, [SEX_FRONTEND])
        is_male = average_enrollments(sex_scores, enrollment_side.recording_counts)[:, 0] > 0
        trial_sexes = np.where(is_male, "m", "f")[enrollment_indices]
        score_columns = [np.select([trial_sexes == subsystem.sex for subsystem in system.subsystems], score_columns)]

    if system.channel_subspace is None:
        subspace_similarity = np.zeros(len(enrollment_indices))
    else:
        subspace_similarity = system.channel_subspace.compute_similarity(enrollment_side, test_side, *indices)

    mean_quality = average_enrollments(np.column_stack(enrollment_quality), enrollment_side.recording_counts)
    return SubsystemScores(
        scores=np.column_stack(score_columns),
        residual_cosine=residual_cosine,
        channel_subspace_similarity=subspace_similarity,
        enrollment_indices=enrollment_indices,
        test_indices=test_indices,
        enrollment_quality=RecordingQuality(*np.ascontiguousarray(mean_quality.T)),
        enrollment_counts=enrollment_side.recording_counts,
        test_quality=test_quality,
    )


def _build_trial_side(system: "System", entries: Enrollments, name: str) -> tuple[TrialSide, RecordingQuality]:
    embeddings, recording_counts = stack_enrollments(entries, system.embedding_dimension, name)
    quality = system.get_recording_quality(embeddings)
    return TrialSide(embeddings, quality.narrowband_fraction > 0, recording_counts), quality


def _select_frontends(system: "System", side: TrialSide, frontend_names: Sequence[str]) -> TrialSide:
    return side._replace(embeddings=system.select_embeddings(side.embeddings, frontend_names))

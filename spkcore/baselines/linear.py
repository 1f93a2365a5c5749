"""Verification baselines whose score is a dot product of an enrolment's vector and a test's, followed by S-norm.

GMM-UBM and JFA use linear scoring (Glembek and others, 2009): the speaker's offsets times the test's first-order
statistics, divided by its number of frames. That is the mean frame log-likelihood ratio to first order in the offsets.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spkcore.baselines.jfa import Jfa
from spkcore.baselines.svm import SvmBackground
from spkcore.frontend.gmm import Gmm
from spkcore.frontend.supervector import compute_map_offsets
from spkcore.projection.nap import estimate_nuisance_directions
from spkcore.scoring.normalization import compute_cohort_statistics, normalize_trial_scores, select_cohort_rows
from spkcore.scoring.scorer import score_dot_products
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.notices import Notice

EIGENVOICE_COUNT = 100
EIGENCHANNEL_COUNT = 50
NUISANCE_DIRECTION_COUNT = 64
SVM_BACKGROUND_SIZE = 1000

StatisticsTransform = Callable[[np.ndarray], np.ndarray]


class BaselineTrainingData(NamedTuple):
    """A UBM, its statistics of the training recordings, and their speaker and channel indices, from 0."""

    gmm: Gmm
    statistics: np.ndarray
    speakers: np.ndarray
    channels: np.ndarray

    @property
    def speaker_count(self) -> int:
        return int(self.speakers.max()) + 1

    @property
    def max_between_speaker_rank(self) -> int:
        """The largest speaker subspace that the number of speakers supports."""
        return max(1, min(self.speaker_count // 2, self.gmm.means.size // 4))

    @property
    def max_within_speaker_rank(self) -> int:
        """The largest channel subspace that the number of repeat recordings supports."""
        return max(1, min(len(self.speakers) - self.speaker_count, self.gmm.means.size) // 4)


class LinearBaseline(NamedTuple):
    """The maps from stacked statistics to enrolment vectors and to test vectors."""

    transform_enrollments: StatisticsTransform
    transform_tests: StatisticsTransform
    notes: tuple[Notice, ...] = ()


def _transform_in_blocks(transform: StatisticsTransform, statistics: np.ndarray) -> np.ndarray:
    """Map each recording's statistics to one flat vector, converting one block at a time to float32."""
    blocks = (statistics[rows].astype(np.float32) for rows in iterate_blocks(len(statistics), statistics[0].size))
    return np.concatenate([transform(block).reshape(len(block), -1) for block in blocks])


def _normalize_by_frame_count(statistics: np.ndarray) -> np.ndarray:
    return statistics[..., 1:] / statistics[..., :1].sum(axis=1, keepdims=True)


def train_gmm_ubm(data: BaselineTrainingData) -> LinearBaseline:
    """Build the MAP-adapted GMM baseline, which has no parameters besides the UBM."""
    return LinearBaseline(compute_map_offsets, _normalize_by_frame_count)


def train_jfa(data: BaselineTrainingData) -> LinearBaseline:
    """Train JFA, with ranks reduced to what `data` supports."""
    eigenvoice_count = min(EIGENVOICE_COUNT, data.max_between_speaker_rank)
    eigenchannel_count = min(EIGENCHANNEL_COUNT, data.max_within_speaker_rank)
    model = Jfa.fit(data.statistics, data.speakers, eigenvoice_count, eigenchannel_count)

    def transform_tests(statistics: np.ndarray) -> np.ndarray:
        return _normalize_by_frame_count(model.compensate_channel(statistics))

    text = f"JFA has {eigenvoice_count} eigenvoices and {eigenchannel_count} eigenchannels"
    if eigenvoice_count < EIGENVOICE_COUNT or eigenchannel_count < EIGENCHANNEL_COUNT:
        text += f", reduced from {EIGENVOICE_COUNT} and {EIGENCHANNEL_COUNT}"
    return LinearBaseline(model.estimate_speaker_offsets, transform_tests, (Notice("jfa_ranks", f"{text}."),))


def train_svm_nap(data: BaselineTrainingData) -> LinearBaseline:
    """Train NAP and the SVM background, on supervectors scaled by the square roots of the UBM's weights."""
    scale = np.sqrt(data.gmm.weights, dtype=np.float32)[:, None]

    def compute_supervectors(statistics: np.ndarray) -> np.ndarray:
        return (scale * compute_map_offsets(statistics)).reshape(len(statistics), -1)

    supervectors = _transform_in_blocks(compute_supervectors, data.statistics)
    direction_count = min(NUISANCE_DIRECTION_COUNT, data.max_within_speaker_rank)
    impostors = supervectors[select_cohort_rows(data.speakers, data.channels, SVM_BACKGROUND_SIZE)]
    nuisance_directions = estimate_nuisance_directions(supervectors, data.speakers, direction_count)
    background = SvmBackground.fit(impostors, nuisance_directions)

    text = f"The SVMs have a background of {len(impostors):,} supervectors"
    text += f", and NAP removes {direction_count} directions"
    if direction_count < NUISANCE_DIRECTION_COUNT:
        text += f", reduced from {NUISANCE_DIRECTION_COUNT}"
    return LinearBaseline(
        transform_enrollments=lambda statistics: background.train_models(compute_supervectors(statistics)),
        transform_tests=lambda statistics: background.prepare_tests(compute_supervectors(statistics)),
        notes=(Notice("svm_background", f"{text}."),),
    )


BASELINE_TRAINERS = {
    "GMM-UBM (linear) + S-norm": train_gmm_ubm,
    "JFA + S-norm": train_jfa,
    "SVM-NAP + S-norm": train_svm_nap,
}


def build_trial_scorer(
    system: LinearBaseline, statistics: np.ndarray, cohort_statistics: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Build a function from trials, as enrolment and test indices into `statistics`, to their S-normalised scores."""
    enrollments = _transform_in_blocks(system.transform_enrollments, statistics)
    tests = _transform_in_blocks(system.transform_tests, statistics)
    cohort_enrollments = _transform_in_blocks(system.transform_enrollments, cohort_statistics)
    cohort_tests = _transform_in_blocks(system.transform_tests, cohort_statistics)
    enrollment_moments = compute_cohort_statistics(enrollments @ cohort_tests.T)
    test_moments = compute_cohort_statistics(tests @ cohort_enrollments.T)

    def score_trials(enrollment_indices: np.ndarray, test_indices: np.ndarray) -> np.ndarray:
        # A condition uses a subset of the rows, and scoring only that subset allows a smaller matrix product.
        enrollment_rows, enrollment_inverse = np.unique(enrollment_indices, return_inverse=True)
        test_rows, test_inverse = np.unique(test_indices, return_inverse=True)
        scores = score_dot_products(enrollments[enrollment_rows], tests[test_rows], enrollment_inverse, test_inverse)
        return normalize_trial_scores(scores, enrollment_moments, test_moments, enrollment_indices, test_indices)

    return score_trials

"""Two features that detect trials whose sides passed through the same unusual microphone, room or codec.

Such a channel shifts both embeddings in the same direction, which raises their score as a shared speaker would.
A channel like the random channels of training shifts them along a `ChannelSubspace`. An unseen kind also shifts
them in the directions that a back end discards (the residual), where ordinary recordings correlate only by chance.
"""

from collections.abc import Callable

import numpy as np
from msgspec import field

from spkcore.scoring.scorer import average_enrollments, score_dot_products
from spkcore.storage.record import FrozenRecord
from spkcore.system.backend import Backend
from spkcore.system.subsystem import TrialSide
from spkcore.utils.linalg import normalize_length

RIDGE = 0.003  # relative to the mean variance
MIN_RESIDUAL_DIMENSION = 300  # with fewer, chance correlation exceeds that of the channel
ROWS_PER_DIMENSION = 8
MAX_SUBSPACE_DIMENSION = 100


class ChannelSubspace(FrozenRecord, frozen=True, eq=False):
    """The directions in which random channels add the most variance, scaled so that ordinary recordings have 1."""

    mean: np.ndarray = field(name="mean")
    basis: np.ndarray = field(name="basis")

    def compute_similarity(
        self, enrollments: TrialSide, tests: TrialSide, enrollment_indices: np.ndarray, test_indices: np.ndarray
    ) -> np.ndarray:
        """Return `ln(1 + max(p, 0))`, where p is the mean product of the two sides' coordinates."""

        def project_embeddings(embeddings: np.ndarray) -> np.ndarray:
            return (embeddings[:, : len(self.mean)] - self.mean) @ self.basis

        products = _compute_max_dot_products(project_embeddings, enrollments, tests, enrollment_indices, test_indices)
        return np.log1p(np.maximum(products, 0) / self.basis.shape[1])


def compute_residual_cosine(
    basis: np.ndarray,
    mean: np.ndarray,
    enrollments: TrialSide,
    tests: TrialSide,
    enrollment_indices: np.ndarray,
    test_indices: np.ndarray,
) -> np.ndarray:
    """Return the cosine between the two sides' residuals, given a subsystem's `residual_basis` and its `mean`."""
    basis = basis.astype(np.float32)
    mean = mean.astype(np.float32)

    def project_embeddings(embeddings: np.ndarray) -> np.ndarray:
        return normalize_length((embeddings - mean) @ basis, 1)

    return _compute_max_dot_products(project_embeddings, enrollments, tests, enrollment_indices, test_indices)


def _compute_max_dot_products(
    project_embeddings: Callable[[np.ndarray], np.ndarray],
    enrollments: TrialSide,
    tests: TrialSide,
    enrollment_indices: np.ndarray,
    test_indices: np.ndarray,
) -> np.ndarray:
    """Return each test's largest dot product with the enrolment's mean or with any one of its recordings.

    One recording on the test's channel raises the score, although the others mask that channel in the mean.
    """
    counts = enrollments.recording_counts
    projected_tests = project_embeddings(tests.embeddings)
    projected_means = project_embeddings(average_enrollments(enrollments.embeddings, counts))
    max_products = score_dot_products(projected_means, projected_tests, enrollment_indices, test_indices)
    if len(enrollments.embeddings) == len(counts):
        return max_products
    projected_recordings = project_embeddings(enrollments.embeddings)
    first_rows = np.cumsum(counts) - counts
    trials = np.flatnonzero(counts[enrollment_indices] > 1)
    for recording_index in range(counts.max()):
        trials = trials[counts[enrollment_indices[trials]] > recording_index]
        rows = first_rows[enrollment_indices[trials]] + recording_index
        products = score_dot_products(projected_recordings, projected_tests, rows, test_indices[trials])
        max_products[trials] = np.maximum(max_products[trials], products)
    return max_products


def estimate_channel_subspace(ordinary: np.ndarray, augmented: np.ndarray) -> ChannelSubspace | None:
    """Estimate the subspace from embeddings of ordinary recordings and of copies through random channels."""
    from scipy import linalg

    dimension = ordinary.shape[1]
    subspace_dimension = min(MAX_SUBSPACE_DIMENSION, dimension // 4, len(augmented) // ROWS_PER_DIMENSION)
    if not subspace_dimension:
        return None
    mean = ordinary.mean(axis=0)
    std = ordinary.std(axis=0) + 1e-9

    def compute_second_moment(embeddings: np.ndarray) -> np.ndarray:
        standardized = (embeddings - mean) / std
        return standardized.T @ standardized / len(standardized)

    # With few rows, some directions have a small sample variance by chance.
    ridge = np.clip((dimension / len(ordinary)) ** 2 / 4, RIDGE, 1)
    _, basis = linalg.eigh(
        compute_second_moment(augmented).astype(float),
        compute_second_moment(ordinary) + ridge * np.eye(dimension),
        subset_by_index=(dimension - subspace_dimension, dimension - 1),
    )
    return ChannelSubspace(mean, (basis / std[:, None]).astype(np.float32))


def fit_residual_basis(backend: Backend, embeddings: np.ndarray) -> np.ndarray | None:
    """Return directions in which `embeddings` have equal variance and no correlation with their projection."""
    from scipy import linalg

    dimension = backend.input_dimension
    if backend.transform is None or dimension - backend.transform.shape[1] < MIN_RESIDUAL_DIMENSION:
        return None
    if len(embeddings) < 4 * dimension:  # a back end fitted on so few rows discards much speaker information
        return None
    step = max(1, len(embeddings) // (ROWS_PER_DIMENSION * dimension))
    centered = embeddings[::step] - backend.mean.astype(np.float32)
    covariance = (centered.T @ centered).astype(float) / len(centered)
    cholesky_factor = linalg.cholesky(covariance + RIDGE * covariance.diagonal().mean() * np.eye(dimension))
    orthogonal, _ = linalg.qr(cholesky_factor @ backend.transform)
    basis = linalg.solve_triangular(cholesky_factor, orthogonal[:, backend.transform.shape[1] :])
    return (basis / np.abs(basis).max()).astype(np.float16)  # the scale does not change a cosine

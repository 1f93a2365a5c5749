"""Unsupervised adaptation of a back end's mean, PLDA and cohort to a new domain.

The vectors of a few speakers describe those speakers more than their domain. So each update is weighted by
`(k - 1) / (k - 1 + RELEVANCE_FACTOR)`, where k is the estimated number of speakers in the vectors.
"""

from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace
from scipy import linalg

from spkcore.scoring.normalization import COHORT_SIZE
from spkcore.scoring.plda import HeavyTailedPlda, Plda
from spkcore.system.backend import Backend
from spkcore.utils.arrays import validate_vectors
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import normalize_length
from spkcore.utils.notices import Notice

PldaModel = TypeVar("PldaModel", bound=Plda | HeavyTailedPlda)

RELEVANCE_FACTOR = 20
SAME_SPEAKER_COSINE = 0.4
"""Two projected vectors with a cosine above this are counted as one speaker."""
WITHIN_SPEAKER_FRACTION = 0.75
"""The fraction of the excess variance that is added to the within-speaker covariance."""
MAX_ADAPTATION_ROWS = 4000


def estimate_speaker_count(projected: np.ndarray) -> float:
    """Return `1 / P(two rows are one speaker)`. A pair counts if its cosine is high with or without centering."""
    same_speaker = np.eye(len(projected), dtype=bool)
    for vectors in (projected, projected - projected.mean(axis=0)):
        unit_vectors = normalize_length(vectors, 1)
        same_speaker |= unit_vectors @ unit_vectors.T > SAME_SPEAKER_COSINE
    return float(1 / same_speaker.mean())


def _add_excess_variance(model: PldaModel, projected: np.ndarray, speaker_count: float, weight: float) -> PldaModel:
    """Add the variance that the model lacks, where it exceeds the sampling error for `speaker_count` speakers."""
    standardized = (projected - projected.mean(axis=0)) @ model.transform.T
    row_count, dimension = standardized.shape
    psi = np.pad(model.psi, (0, dimension - len(model.psi)))
    total_std = np.sqrt(1 + psi)
    standardized /= total_std
    eigenvalues, eigenvectors = np.linalg.eigh(standardized.T @ standardized / row_count)
    max_noise_eigenvalue = (1 + np.sqrt(dimension / speaker_count)) ** 2  # the edge of the Marchenko-Pastur law
    excess_variances = weight * np.maximum(eigenvalues - max_noise_eigenvalue, 0)
    excess_factor = total_std[:, None] * eigenvectors * np.sqrt(excess_variances)
    if not excess_factor.any():
        return model
    excess_covariance = excess_factor @ excess_factor.T
    between_covariance = np.diag(psi) + (1 - WITHIN_SPEAKER_FRACTION) * excess_covariance
    within_covariance = np.eye(dimension) + WITHIN_SPEAKER_FRACTION * excess_covariance
    psi, basis = linalg.eigh(between_covariance, within_covariance)
    return replace(model, transform=basis.T[::-1] @ model.transform, psi=np.maximum(psi[::-1][: len(model.psi)], 0))


def _compute_mean_weight(projected: np.ndarray, speaker_count: float, weight: float) -> float:
    """Return the weight of the new mean. As in the James-Stein estimator, the shift due to sampling is discounted."""
    squared_shift = np.sum(projected.mean(axis=0) ** 2)
    sampling_variance = np.sum(projected**2) / len(projected) / speaker_count
    if squared_shift <= sampling_variance:
        return 0.0
    return weight * (1 - sampling_variance / squared_shift)


def adapt(backend: Backend, vectors: Any, speakers: float | None = None) -> Backend:
    """Adapt a back end to the domain of unlabeled vectors.

    Parameters
    ----------
    backend : Backend
        It is not modified.
    vectors : array-like of shape (N, D)
        Vectors of the new domain, as the front end made them. Of more than 4,000, a fixed random sample is used.
    speakers : float, optional
        The approximate number of speakers in `vectors`. The default is an estimate, which is too low if the domain
        makes all vectors similar.

    Returns
    -------
    Backend
        The adapted copy. Its scores need a new calibration.
    """
    X = validate_vectors(vectors, backend.input_dimension)
    if not len(X):
        raise InputError("Adaptation needs at least one vector.")
    X = X[np.random.default_rng(0).permutation(len(X))[:MAX_ADAPTATION_ROWS]]
    projected = backend.project_vectors(X)
    speaker_count = estimate_speaker_count(projected) if speakers is None else min(max(speakers, 1), len(X))
    weight = (speaker_count - 1) / (speaker_count - 1 + RELEVANCE_FACTOR)
    mean_weight = _compute_mean_weight(projected, speaker_count, weight)
    adapted = replace(backend, mean=backend.mean + mean_weight * (X.mean(axis=0, dtype=np.float64) - backend.mean))

    projected = adapted.project_vectors(X)
    scorer = backend.scorer
    if isinstance(scorer, Plda | HeavyTailedPlda):
        scorer = _add_excess_variance(scorer, projected, speaker_count, weight)
    cohort = backend.cohort
    if cohort is not None:
        # Many cohort vectors of one speaker would lower that speaker's normalized target scores.
        added_count = int(weight * min(COHORT_SIZE, speaker_count))
        cohort = np.vstack([cohort, projected[:added_count]])
    noun = "speaker" if round(speaker_count) == 1 else "speakers"
    text = (
        f"Adapted to {len(X)} vectors, taken to hold about {speaker_count:.0f} {noun}: "
        f"the centre moved {mean_weight:.0%} of the way to theirs."
    )
    return replace(adapted, scorer=scorer, cohort=cohort, notes=(*backend.notes, Notice("backend_adapted", text)))

"""Training of Gaussian, moment and heavy-tailed PLDA. `plda_em` has the notation and the EM steps."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from spkcore.projection.method import compute_dimension_limit
from spkcore.projection.training import Training
from spkcore.scoring.plda import HeavyTailedPlda, Plda
from spkcore.scoring.plda_em import build_whitened_space, merge_speakers, update_parameters, update_scales
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import (
    apply_affine_map,
    compute_eigenpairs,
    compute_scatter,
    compute_squared_norms,
    sum_by_group,
)
from spkcore.utils.notices import Notice

MIN_FLOAT32_TOLERANCE = 1e-5
MAX_FLOAT32_VARIANCE_RATIO = 1e4
"""HT-PLDA trains in float64 once the total variance exceeds this multiple of the residual's on some axis."""


class ScorerFitResult(NamedTuple):
    """What the `fit` of a scorer's registry entry returns."""

    scorer: Any
    notes: tuple[Notice, ...] = ()
    effective_settings: Mapping[str, Any] = {}  # BackendConfig fields as used, where the data can change them
    objective: tuple[float, ...] = ()  # at each EM iteration, per recording, up to a constant


def _shrink_psi(psi: np.ndarray, shrinkage: float) -> np.ndarray:
    """Shrink the between-speaker covariance towards a multiple of the within-speaker covariance."""
    return (1 - shrinkage) * psi + shrinkage * psi.mean()


def _has_converged(objective: list[float], tolerance: float) -> bool:
    return len(objective) > 1 and abs(objective[-1] - objective[-2]) < tolerance


def fit_plda(
    data: Training,
    plda_shrinkage: float,
    length_norm: bool,
    eigenvoices: int | None = None,
    max_iter: int = 50,
    tol: float = 3e-5,
) -> ScorerFitResult:
    """Fit Gaussian PLDA by EM. It needs only the class statistics, so an iteration's cost does not grow with N."""
    space = build_whitened_space(data, eigenvoices)
    parameters = space.initial_parameters
    row_count = len(data.X)
    dimension = space.centers.shape[1]
    centers, counts, multiplicities = merge_speakers(space.centers, space.stats.counts)
    speaker_sums = counts[:, None] * centers
    group_counts = multiplicities * counts
    group_sums = multiplicities[:, None] * speaker_sums
    total_scatter = space.stats.degrees_of_freedom * np.eye(dimension) + compute_scatter(centers, group_counts)
    objective: list[float] = []
    for _ in range(max_iter):
        posteriors = parameters.infer_speaker_factors(speaker_sums, counts, np.ones(len(counts)))
        basis = parameters.basis
        # The vectors sum to zero, so their scatter about the model's mean m is total_scatter + N m m'.
        data_term = np.sum(total_scatter @ basis * basis) + row_count * np.sum((parameters.mean @ basis) ** 2)
        means, variances = posteriors
        speaker_term = np.sum(multiplicities @ (means**2 / variances + np.log(variances)))
        objective.append(np.linalg.slogdet(basis).logabsdet + (speaker_term - data_term) / (2 * row_count))
        if _has_converged(objective, tol * dimension):
            break
        parameters = update_parameters(posteriors, group_sums, group_counts, multiplicities, total_scatter)

    rank = len(parameters.psi)
    psi = _shrink_psi(np.pad(parameters.psi, (0, dimension - rank)), plda_shrinkage)
    mean, transform = space.map_to_input_space(parameters)
    scorer = Plda(mean, transform, psi, renormalize=length_norm and dimension > 1)
    effective_settings = {"eigenvoices": rank} if eigenvoices else {}
    return ScorerFitResult(scorer, space.notes, effective_settings, tuple(objective))


def fit_moment_plda(
    data: Training, shrinkage: float, plda_shrinkage: float, balance: float, length_norm: bool
) -> ScorerFitResult:
    """Fit Gaussian PLDA whose covariances are the two scatters, without EM.

    EM weights all speakers almost equally, and undoes a projection's shrinkage. Here a speaker with n recordings has
    the weight `n ** (1 - balance)`, and Sw is shrunk again. That suits high-dimensional vectors, where the mean of few
    recordings is mostly noise.
    """
    space = build_whitened_space(data, None, shrinkage)
    speaker_weights = space.stats.counts ** (1.0 - balance)
    mean_shift = np.average(space.stats.centers, axis=0, weights=speaker_weights)
    centers = space.centers - mean_shift @ space.whitening_matrix
    psi, basis = compute_eigenpairs(compute_scatter(centers, speaker_weights / speaker_weights.sum()))
    scorer = Plda(
        mean=space.stats.mean + mean_shift,
        transform=np.ascontiguousarray((space.whitening_matrix @ basis).T),
        psi=_shrink_psi(psi, plda_shrinkage),
        renormalize=length_norm and len(psi) > 1,
    )
    return ScorerFitResult(scorer, space.notes)


def fit_ht_plda(
    data: Training,
    eigenvoices: int | None,
    plda_shrinkage: float,
    n1: float | None = None,
    nu: float | None = None,
    max_iter: int = 50,
    tol: float = 3e-5,
) -> ScorerFitResult:
    """Fit heavy-tailed PLDA. Each iteration is one VB sweep from the previous scales, then an M step."""
    space = build_whitened_space(data, eigenvoices)
    parameters = space.initial_parameters
    whiten_rows = partial(apply_affine_map, data.X, space.stats.mean, space.whitening_matrix)
    X = whiten_rows(data.whitened_dtype if tol >= MIN_FLOAT32_TOLERANCE else np.float64)
    speakers = data.speakers
    row_count, dimension = X.shape
    speaker_count = len(space.centers)
    rank = len(parameters.psi)
    total_variance = dimension + parameters.psi.sum()
    blocks = list(iterate_blocks(row_count, dimension, 1 << 17))

    speaker_scales = np.ones(speaker_count)
    weight_sums = space.stats.counts.astype(float)
    weighted_sums = weight_sums[:, None] * space.centers
    residual_norms = np.empty(row_count)
    objective: list[float] = []
    while True:
        variance_ratio = total_variance * compute_squared_norms(parameters.basis.T).max()
        if X.dtype == np.float32 and variance_ratio > MAX_FLOAT32_VARIANCE_RATIO:
            X = whiten_rows(np.float64)
            weighted_sums = weighted_sums.astype(float)
        posteriors = parameters.infer_speaker_factors(weighted_sums, weight_sums, speaker_scales)
        speaker_means = np.tile((parameters.mean @ parameters.basis).astype(X.dtype), (speaker_count, 1))
        speaker_means[:, :rank] += posteriors.means * np.sqrt(parameters.psi, dtype=X.dtype)
        basis = parameters.basis.astype(X.dtype)
        for block in blocks:
            residuals = X[block] @ basis
            residuals -= speaker_means.take(speakers[block], axis=0)
            residual_norms[block] = compute_squared_norms(residuals)
        traces = posteriors.variances @ parameters.psi.astype(X.dtype)
        residual = update_scales(residual_norms + traces[speakers], dimension, nu)
        factor_norms = compute_squared_norms(posteriors.means) + posteriors.variances.sum(axis=1)
        factor = update_scales(factor_norms.astype(float), rank, n1)
        entropy = (speaker_count * rank + float(np.log(posteriors.variances).sum())) / 2
        lower_bound = residual.lower_bound + factor.lower_bound + entropy
        objective.append(np.linalg.slogdet(parameters.basis).logabsdet + lower_bound / row_count)
        if _has_converged(objective, tol * dimension) or len(objective) > max_iter:
            break
        residual_scales = residual.expected_scales.astype(X.dtype)
        speaker_scales = factor.expected_scales.astype(X.dtype)
        weighted_sums = sum_by_group(X, speakers, speaker_count, residual_scales)
        weight_sums = np.bincount(speakers, residual_scales).astype(X.dtype)
        total_scatter = sum(
            (compute_scatter(X[block], residual_scales[block]) for block in blocks), space.prior_scatter
        )
        parameters = update_parameters(posteriors, weighted_sums, weight_sums, speaker_scales, total_scatter)
        speaker_scales /= speaker_scales.mean()
        weighted_sums /= residual_scales.mean()
        weight_sums /= residual_scales.mean()

    mean, transform = space.map_to_input_space(parameters)
    psi = _shrink_psi(parameters.psi, plda_shrinkage)
    scorer = HeavyTailedPlda(mean, transform, psi, n1=factor.degrees_of_freedom, nu=residual.degrees_of_freedom)
    notes = space.notes
    if eigenvoices is not None and eigenvoices != rank:
        limit_reason = compute_dimension_limit(speaker_count, dimension).reason
        notes += (
            Notice("eigenvoices_reduced", f"{limit_reason}, so {eigenvoices} eigenvoices were reduced to {rank}."),
        )
    return ScorerFitResult(scorer, notes, {"eigenvoices": rank}, tuple(objective))

"""The steps of EM, with minimum divergence, for the PLDA model `x = m + U y + e`, where e has the precision P.

u is the expected scale of a speaker's factors y, and v that of a recording's residual e. The Gaussian model is the
heavy-tailed one with every scale fixed at 1, so the two share these steps. They run on centered, whitened vectors, in
the basis that diagonalizes U'PU, where the posterior covariance of y is diagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from spkcore.projection.method import compute_dimension_limit
from spkcore.projection.scatter import ClassStatistics, compute_whitening, statistics
from spkcore.projection.training import Training
from spkcore.utils.linalg import compute_eigenpairs, compute_scatter
from spkcore.utils.notices import Notice

DEGREES_OF_FREEDOM_RANGE = (1.0, 1000.0)
"""The bounds on learned degrees of freedom."""
MIN_SPEAKERS_PER_VERTEX = 3
"""Merging fewer speakers than this costs more than it saves."""


class SpeakerPosteriors(NamedTuple):
    """The diagonal Gaussian posterior of each speaker's factors y."""

    means: np.ndarray  # (S, K)
    variances: np.ndarray  # (S, K)


class ScalePosteriors(NamedTuple):
    """A Gamma prior on scales, and their posteriors."""

    degrees_of_freedom: float
    expected_scales: np.ndarray
    lower_bound: float  # their part of the variational bound


class PldaParameters(NamedTuple):
    """The model in the whitened space."""

    mean: np.ndarray
    basis: np.ndarray  # (D, D), with basis' inv(P) basis = I and basis' U U' basis = diag(psi, 0)
    psi: np.ndarray  # (K,)

    def infer_speaker_factors(
        self, weighted_sums: np.ndarray, weight_sums: np.ndarray, speaker_scales: np.ndarray
    ) -> SpeakerPosteriors:
        """Run the E step, from each speaker's `sum v x`, `sum v` and u, in the precision of `weighted_sums`."""
        dtype = weighted_sums.dtype
        precisions = np.outer(weight_sums, self.psi.astype(dtype))
        precisions += speaker_scales[:, None]
        variances = np.reciprocal(precisions, out=precisions)
        loading_matrix = self.basis[:, : len(self.psi)] * np.sqrt(self.psi)
        means = weighted_sums @ loading_matrix.astype(dtype)
        means -= np.outer(weight_sums, (self.mean @ loading_matrix).astype(dtype))
        means *= variances
        return SpeakerPosteriors(means, variances)


class WhitenedSpace(NamedTuple):
    """The space that EM works in: centered, and whitened to a within-speaker covariance of I."""

    stats: ClassStatistics  # in the input space, with Sw as regularized
    whitening_matrix: np.ndarray
    centers: np.ndarray  # the whitened speaker means
    initial_parameters: PldaParameters
    prior_scatter: np.ndarray  # what regularization added to the whitened Sw
    notes: tuple[Notice, ...]

    def map_to_input_space(self, parameters: PldaParameters) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's mean and transform for vectors as they were before centering and whitening."""
        stats = self.stats
        mean_shift = stats.within_scatter @ (self.whitening_matrix @ parameters.mean) / stats.degrees_of_freedom
        return stats.mean + mean_shift, np.ascontiguousarray((self.whitening_matrix @ parameters.basis).T)


def build_whitened_space(data: Training, eigenvoice_count: int | None, shrinkage: float = 0.0) -> WhitenedSpace:
    """Whiten the data and initialize the model. With too few repeats, Sw is mixed with half of each total variance."""
    stats = statistics(data, False)
    row_count, input_dimension = data.X.shape
    repeat_count = stats.degrees_of_freedom
    prior_weight = 0.0
    if repeat_count < data.min_repeats_per_dimension * input_dimension:
        prior_weight = 1 - repeat_count / (max(data.min_repeats_per_dimension, 2) * input_dimension)
    prior_diagonal = prior_weight * repeat_count * stats.compute_total_scatter_diagonal() / (2 * row_count)
    stats = stats._replace(within_scatter=(1 - prior_weight) * stats.within_scatter + np.diag(prior_diagonal))
    whitening = compute_whitening(stats, shrinkage, 0)
    notes = whitening.notes
    if prior_weight:
        text = f"The repeat recordings ({repeat_count}) are few, so PLDA's within-speaker covariance was regularised."
        notes += (Notice("plda_regularized", text),)

    whitening_matrix = whitening.matrix * np.sqrt(repeat_count)
    centers = stats.centers @ whitening_matrix
    speaker_count, dimension = centers.shape
    mean = centers.mean(axis=0)
    rank = min(eigenvoice_count or dimension, compute_dimension_limit(speaker_count, dimension).dimension)
    psi, basis = compute_eigenpairs((centers - mean).T @ (centers - mean) / speaker_count)
    basis[:, rank:] /= np.sqrt(1 + psi[rank:])  # Speaker variance outside the eigenvoices counts as residual.
    parameters = PldaParameters(mean, basis, psi[:rank])
    prior_scatter = compute_scatter(whitening_matrix, prior_diagonal)
    return WhitenedSpace(stats, whitening_matrix, centers, parameters, prior_scatter, notes)


def merge_speakers(centers: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centers, counts and multiplicities of fewer speakers, on which Gaussian EM gives the same result.

    EM depends on the speakers with one count only through their centers' mean and covariance. So the D + 1 vertices of
    a simplex with those moments replace each large group.
    """
    vertex_count = centers.shape[1] + 1
    group_sizes = np.bincount(counts)
    is_merged = group_sizes > MIN_SPEAKERS_PER_VERTEX * vertex_count
    is_kept = ~is_merged[counts]
    parts = [(centers[is_kept], counts[is_kept], np.ones(is_kept.sum()))]
    for count in np.flatnonzero(is_merged):
        group = centers[counts == count]
        mean = group.mean(axis=0)
        group -= mean
        multiplicity = len(group) / vertex_count
        variances, axes = compute_eigenpairs(group.T @ group / multiplicity)
        vertices = mean + linalg.helmert(vertex_count).T @ (axes * np.sqrt(variances)).T
        parts.append((vertices, np.full(vertex_count, count), np.full(vertex_count, multiplicity)))
    centers, counts, multiplicities = (np.concatenate(arrays, dtype=float) for arrays in zip(*parts, strict=True))
    return centers, counts, multiplicities


def update_parameters(
    posteriors: SpeakerPosteriors,
    weighted_sums: np.ndarray,
    weight_sums: np.ndarray,
    speaker_scales: np.ndarray,
    total_scatter: np.ndarray,
) -> PldaParameters:
    """Run the M step and minimum divergence, from each speaker's `sum v x`, `sum v` and u, and from `sum v x x'`.

    Dividing by the sums of v and u, where the textbook has N and S, also moves the scales' priors to mean 1. Like
    the shift of the mean, that is part of minimum divergence: the optimum is the same, and is reached sooner.
    """
    means, variances = posteriors
    speaker_count, rank = means.shape
    augmented_means = np.column_stack([means, np.ones(speaker_count, means.dtype)])
    second_moments = compute_scatter(augmented_means, weight_sums) + np.diag(np.append(weight_sums @ variances, 0))
    cross_moments = (augmented_means.T @ weighted_sums).astype(float)
    solution = linalg.cho_solve(
        linalg.cho_factor(second_moments, check_finite=False), cross_moments, check_finite=False
    )
    eigenvoices = solution[:rank]
    total_weight = weight_sums.sum(dtype=float)
    # Many identical rows can make a heavy-tailed likelihood unbounded. The floor keeps P finite.
    variance_floor = np.diag(1e-12 * (1 + np.diag(total_scatter) / total_weight))
    within_covariance = (total_scatter - cross_moments.T @ solution) / total_weight + variance_floor

    factor_mean = speaker_scales @ means / speaker_scales.sum()
    factor_scatter = compute_scatter(means - factor_mean, speaker_scales) + np.diag(speaker_scales @ variances)
    factor_covariance = factor_scatter / speaker_scales.sum()
    psi, basis = linalg.eigh(eigenvoices.T @ factor_covariance @ eigenvoices, within_covariance, check_finite=False)
    mean = solution[rank] + factor_mean @ eigenvoices
    return PldaParameters(mean, np.ascontiguousarray(basis[:, ::-1]), np.maximum(psi[::-1][:rank], 0))


def update_scales(squared_norms: np.ndarray, dimension: int, degrees_of_freedom: float | None) -> ScalePosteriors:
    """Update the scales of vectors with these expected `squared_norms`, and learn `degrees_of_freedom` if it is None.

    Solving for the prior and the posteriors at once (ECME) ends at a root of the usual digamma equation, without the
    hundreds of iterations that alternating between them takes.
    """

    def compute_bound(degrees: float) -> float:
        posterior_shape = (degrees + dimension) / 2
        constant = special.gammaln(posterior_shape) - special.gammaln(degrees / 2) - dimension / 2 * np.log(degrees / 2)
        return len(squared_norms) * constant - posterior_shape * np.log1p(squared_norms / degrees).sum()

    if degrees_of_freedom is None:
        optimum = optimize.minimize_scalar(
            lambda log_degrees: -compute_bound(np.exp(log_degrees)), bounds=np.log(DEGREES_OF_FREEDOM_RANGE)
        )
        degrees_of_freedom = float(np.exp(optimum.x))
    expected_scales = (degrees_of_freedom + dimension) / (degrees_of_freedom + squared_norms)
    return ScalePosteriors(degrees_of_freedom, expected_scales, compute_bound(degrees_of_freedom))

"""Class statistics, and the whitening of a within-speaker scatter Sw that may be singular."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from spkcore.projection.method import format_dimensions
from spkcore.projection.training import Training, stage
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import compute_eigenpairs, compute_scatter, normalize_signs, sum_by_group
from spkcore.utils.notices import Notice

TOLERANCE = 1e-11
FLOAT32_TOLERANCE = 1e-5


class ClassStatistics(NamedTuple):
    """The first- and second-order statistics of S classes of D-dimensional vectors."""

    counts: np.ndarray  # (S,)
    mean: np.ndarray  # (D,), of the centers, weighted by their counts
    centers: np.ndarray  # (S, D), relative to `mean`
    within_scatter: np.ndarray  # (D, D), about the centers
    degrees_of_freedom: int  # the highest rank that `within_scatter` can have
    tolerance: float  # a relative variance below this is rounding error

    def compute_total_scatter(self) -> np.ndarray:
        """Return `St = Sw + Sb`."""
        return self.within_scatter + compute_scatter(self.centers, self.counts)

    def compute_total_scatter_diagonal(self) -> np.ndarray:
        """Return the diagonal of `St`, without forming the matrix."""
        return np.diag(self.within_scatter) + self.counts @ self.centers**2


class Whitening(NamedTuple):
    """A map that whitens Sw, and the shrinkage that was applied to Sw first."""

    matrix: np.ndarray  # (D, p), with matrix' Sw matrix = I
    shrinkage: float
    notes: tuple[Notice, ...]


class WithinAxes(NamedTuple):
    """The eigendecomposition of Sw, largest eigenvalue first."""

    eigenvalues: np.ndarray  # (D,)
    eigenvectors: np.ndarray  # (D, D), as columns
    rank: int


@stage
def compute_mean(data: Training) -> np.ndarray:
    """Return the mean row. It is summed relative to the first, so that a constant column centers to exactly zero."""
    origin = data.X[0].astype(np.float64)
    row_count, dimension = data.X.shape
    block_sums = ((data.X[block] - origin).sum(axis=0) for block in iterate_blocks(row_count, dimension, 1 << 17))
    return origin + sum(block_sums) / row_count


def compute_class_statistics(data: Training, classes: np.ndarray, medians: np.ndarray | None = None) -> ClassStatistics:
    """Return the statistics for each row's class index, about the class means unless `medians` are given."""
    X = data.X
    row_count, dimension = X.shape
    counts = np.bincount(classes)
    class_count = len(counts)
    # Subtracting one of the rows keeps the precision of values far from zero, and makes a constant column exactly zero.
    origin: np.ndarray = X[0].astype(data.compute_dtype)
    max_elements = max(1 << 19, 8 * dimension * dimension, 2 * class_count * dimension)
    blocks = list(iterate_blocks(row_count, dimension, max_elements))
    if medians is None:
        centers = np.zeros((class_count, dimension))
        for block in blocks:
            centers += sum_by_group(X[block] - origin, classes[block], class_count)
        centers /= counts[:, None]
    else:
        centers = medians - origin
    within_scatter = np.zeros((dimension, dimension))
    rounded_centers = (origin + centers).astype(origin.dtype)
    for block in blocks:
        residuals = rounded_centers.take(classes[block], axis=0)
        residuals -= X[block]
        within_scatter += residuals.T @ residuals
    mean = counts @ centers / row_count
    tolerance = FLOAT32_TOLERANCE if data.compute_dtype is np.float32 else TOLERANCE
    return ClassStatistics(counts, origin + mean, centers - mean, within_scatter, row_count - class_count, tolerance)


@stage
def statistics(data: Training, median: bool) -> ClassStatistics:
    """Return each speaker's center, the mean or the coordinate-wise median, and Sw about those centers."""
    if not median:
        return compute_class_statistics(data, data.speakers)
    medians = np.empty((len(data.counts), data.X.shape[1]))
    for speaker, rows in enumerate(data.group_rows_by_speaker()):
        # On a speaker's few rows, a vectorized sort is about five times faster than np.median's partition.
        sorted_values = np.sort(data.X[rows], axis=0)
        middle_rows = [(len(rows) - 1) // 2, len(rows) // 2]
        medians[speaker] = sorted_values[middle_rows].mean(axis=0, dtype=np.float64)
    return compute_class_statistics(data, data.speakers, medians)


def shrink_covariance(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """Return `(1 - s) C + s tr(C) / D I`."""
    shrunk = (1 - shrinkage) * covariance
    shrunk[np.diag_indices_from(shrunk)] += shrinkage * np.trace(covariance) / len(covariance)
    return shrunk


def _estimate_oracle_shrinkage(within_scatter: np.ndarray, sample_count: int) -> float:
    """Return the oracle-approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010), rounded up to 0.01."""
    squared_norm = np.sum((within_scatter / np.trace(within_scatter)) ** 2)
    numerator = squared_norm + 1
    denominator = (sample_count + 1) * (squared_norm - 1 / len(within_scatter))
    return float(np.ceil(100 * numerator / max(denominator, numerator)) / 100)


def find_varying_columns(stats: ClassStatistics) -> np.ndarray:
    """Return the indices of the columns that vary within speakers by more than rounding error."""
    totals = stats.compute_total_scatter_diagonal()
    thresholds = np.maximum(TOLERANCE * totals, stats.tolerance**2 * totals.max())
    columns = np.flatnonzero(np.diag(stats.within_scatter) > thresholds)
    if not len(columns):
        raise InputError("Speakers need repeat recordings that differ, but each speaker's vectors are all the same.")
    return columns


def compute_whitening(stats: ClassStatistics, shrinkage: float, min_repeats_per_dimension: float) -> Whitening:
    """Whiten Sw without its redundant columns. With too few repeats and no `shrinkage`, one is estimated."""
    dimension = len(stats.within_scatter)
    columns = find_varying_columns(stats)
    notes = []
    if not shrinkage and stats.degrees_of_freedom < min_repeats_per_dimension * len(columns):
        shrinkage = _estimate_oracle_shrinkage(stats.within_scatter, stats.degrees_of_freedom)
        text = (
            f"The repeat recordings ({stats.degrees_of_freedom}) are too few for a within-speaker scatter in "
            f"{format_dimensions(dimension)}, so it was regularised with a shrinkage of {shrinkage:g}."
        )
        notes.append(Notice("scatter_regularized", text))
    if shrinkage:
        columns = np.arange(dimension)
        correlations = shrink_covariance(stats.within_scatter, shrinkage)
    else:
        correlations = stats.within_scatter[np.ix_(columns, columns)]
    # Pivoted Cholesky of the correlations finds the rank whatever the columns' units, and is much faster than eigh.
    scale = np.diag(correlations) ** -0.5
    correlations *= scale
    correlations *= scale[:, None]
    factor, pivots, rank, _ = linalg.lapack.dpstrf(correlations.T, tol=stats.tolerance, overwrite_a=True)
    independent = pivots[:rank] - 1
    inverse_factor = np.triu(linalg.lapack.dtrtri(factor[:rank, :rank])[0])
    matrix = np.zeros((dimension, rank))
    matrix[columns[independent]] = scale[independent, None] * inverse_factor
    if rank < dimension:
        text = (
            f"Left out {dimension - rank} of the {dimension} dimensions, "
            "which are constant within speakers or linearly dependent on others."
        )
        notes.append(Notice("dimensions_dropped", text))
    return Whitening(matrix, shrinkage, tuple(notes))


@stage
def fit_whitening(data: Training, median: bool, shrinkage: float) -> Whitening:
    """Whiten the scatter about the speakers' means or medians."""
    return compute_whitening(statistics(data, median), shrinkage, data.min_repeats_per_dimension)


@stage
def compute_within_axes(data: Training) -> WithinAxes:
    """Decompose the scatter about the speakers' means."""
    stats = statistics(data, False)
    max_rank = min(stats.degrees_of_freedom, len(find_varying_columns(stats)))
    eigenvalues, eigenvectors = compute_eigenpairs(stats.within_scatter)
    numerical_rank = int(np.sum(eigenvalues > stats.tolerance / 100 * eigenvalues[0]))
    return WithinAxes(eigenvalues, normalize_signs(eigenvectors), min(max_rank, numerical_rank))

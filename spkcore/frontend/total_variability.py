"""The total-variability model (Dehak and others, 2011): a recording's supervector is m + T w, with w ~ N(0, I).

Everything is in units of the UBM's standard deviations, so each component's covariance is the identity. Statistics are
those of `Gmm.compute_centered_statistics`, of shape (components, 1 + D) for each recording. Symmetric matrices are
stored as packed upper triangles.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from msgspec import field

from spkcore.storage.record import FrozenRecord
from spkcore.utils.arrays import iterate_blocks

BATCH_SIZE = 384  # recordings; enough for fast matrix products
RIDGE = 1e-3  # keeps the M step solvable for a component that no frame uses
MIN_MULTIPLICATIONS_PER_THREAD = 1 << 28


class Accumulators(NamedTuple):
    """Sums over recordings for the M step."""

    first_order: np.ndarray  # of F E[w]', shape (components * D, rank)
    second_order: np.ndarray  # of count * E[w w'] for each component, and in the last row (the prior's) of E[w w']
    recording_count: int
    objective: float  # the log-likelihood of the statistics, up to a constant

    def add_in_place(self, other: "Accumulators") -> "Accumulators":
        """Return the sum of both. It overwrites this object's arrays, which are too large to copy for each addition."""
        return Accumulators(
            np.add(self.first_order, other.first_order, out=self.first_order),
            np.add(self.second_order, other.second_order, out=self.second_order),
            self.recording_count + other.recording_count,
            self.objective + other.objective,
        )

    def copy(self) -> "Accumulators":
        return self._replace(first_order=self.first_order.copy(), second_order=self.second_order.copy())

    def subtract_fold(self, fold: "Accumulators") -> "Accumulators":
        """Return the sums without `fold`, whose arrays it overwrites.

        The prior's row is unchanged, so that all such models share one basis.
        """
        first_order = np.subtract(self.first_order, fold.first_order, out=fold.first_order)
        second_order = np.subtract(self.second_order, fold.second_order, out=fold.second_order)
        second_order[-1] = self.second_order[-1]
        return self._replace(first_order=first_order, second_order=second_order)


class TotalVariability(FrozenRecord, frozen=True, eq=False, dict=True):
    """`loadings` is T, of shape (components, D, rank)."""

    loadings: np.ndarray = field(name="loadings")

    @classmethod
    def initialize_randomly(cls, shape: tuple[int, ...], seed: int) -> Self:
        return cls(0.02 * np.random.default_rng(seed).standard_normal(shape, np.float32))

    @classmethod
    def initialize_by_pca(cls, statistics: Sequence[np.ndarray], rank: int) -> Self:
        """Regress the first-order statistics on their principal components, which stand in for w.

        F / sqrt(N) has the same noise in every component, and its mean is sqrt(N) T w. There are far fewer recordings
        than supervector dimensions, so the eigenproblem is that of their Gram matrix.
        """
        from scipy.linalg import eigh

        [(counts, supervectors)] = _iterate_batches(statistics, statistics[0][:, 1:].shape, len(statistics))
        counts = counts[:, :-1, None]
        scales = (counts + 1) ** -0.5  # the 1 bounds the scale of an unused component
        first_order = supervectors.reshape(*counts.shape[:2], -1)
        first_order *= scales
        size = max(len(statistics), rank)
        gram_matrix = np.pad(supervectors @ supervectors.T, (0, size - len(statistics)))
        _, eigenvectors = eigh(gram_matrix, subset_by_index=(size - rank, size - 1))
        factors = eigenvectors[: len(statistics)] * len(statistics) ** 0.5  # with a second moment of I
        loadings = (supervectors.T @ factors).reshape(*first_order.shape[1:], rank)
        return cls(loadings / ((counts * scales).sum(axis=0) + RIDGE)[..., None])

    @classmethod
    def from_accumulators(cls, accumulators: Accumulators) -> Self:
        """Run the M step and minimum divergence: T absorbs the second moment of w, so that w is N(0, I) again."""
        from spkcore.frontend.blas_kernels import solve_packed_systems

        rank = accumulators.first_order.shape[1]
        component_moments = accumulators.second_order[:-1]
        prior_moment = np.zeros((rank, rank), np.float32)
        prior_moment[np.triu_indices(rank)] = accumulators.second_order[-1] / accumulators.recording_count
        cholesky_factor = np.linalg.cholesky(prior_moment.T)
        loadings = accumulators.first_order.reshape(len(component_moments), -1, rank).copy()

        def solve_components(components: slice) -> None:
            solve_packed_systems(component_moments[components], loadings[components], RIDGE, False)
            loadings[components] = loadings[components] @ cholesky_factor

        _map_components(solve_components, loadings)
        return cls(loadings)

    @cached_property
    def _loading_matrix(self) -> np.ndarray:
        """T as float32, of shape (components * D, rank)."""
        from spkcore.audio.float16 import convert_to_float32

        matrix = self.loadings.reshape(-1, self.loadings.shape[2])
        return matrix if matrix.dtype == np.float32 else convert_to_float32(matrix)

    @cached_property
    def _gram_matrices(self) -> np.ndarray:
        """The packed T_c' T_c of each component, and then the identity. Counts times these are a precision of w."""
        loadings = self._loading_matrix.reshape(self.loadings.shape)
        rank = self.loadings.shape[2]
        rows, columns = np.triu_indices(rank)
        flat_indices = rows * rank + columns
        gram_matrices = self._allocate_packed_matrices(len(loadings) + 1)

        def fill_components(components: slice) -> None:
            for loading, packed_gram in zip(loadings[components], gram_matrices[components], strict=True):
                gram = loading.T.copy() @ loading  # without the copy, NumPy takes a slower path
                gram.take(flat_indices, out=packed_gram, mode="clip")

        _map_components(fill_components, loadings)
        gram_matrices[-1] = rows == columns
        return gram_matrices

    def _compute_precision(self, counts: np.ndarray) -> np.ndarray:
        """Return the posterior precision of w for one recording's counts."""
        loadings = self._loading_matrix.reshape(self.loadings.shape)
        rank = self.loadings.shape[2]
        precision = np.eye(rank, dtype=np.float32)
        sqrt_counts = np.sqrt(counts[:-1, None, None])
        for components in iterate_blocks(len(loadings), loadings[0].size, 1 << 18):
            weighted = (loadings[components] * sqrt_counts[components]).reshape(-1, rank)
            precision += weighted.T @ weighted
        return precision

    def extract_ivectors(self, statistics: Iterable[np.ndarray]) -> np.ndarray:
        """Return the posterior mean of w for each recording."""
        batches = []
        precisions = self._allocate_packed_matrices(BATCH_SIZE)
        for counts, first_order in _iterate_batches(statistics, self.loadings.shape[:2], BATCH_SIZE):
            means = first_order @ self._loading_matrix
            if len(means) == 1:  # One recording repays neither the Gram matrices nor the import of SciPy's BLAS.
                means = np.linalg.solve(self._compute_precision(counts[0]), means.T).T
            else:
                self._solve_posteriors(counts, means, precisions[: len(means)], write_moments=False)
            batches.append(means)
        return np.concatenate(batches)

    def accumulate_statistics(self, statistics: Iterable[np.ndarray]) -> Accumulators:
        """Run the E step."""
        from spkcore.frontend.blas_kernels import multiply_matrices

        first_order_sums = np.zeros(self._loading_matrix.shape, np.float32)
        second_order_sums = np.zeros(self._gram_matrices.shape, np.float32)
        second_moments = self._allocate_packed_matrices(BATCH_SIZE)
        recording_count = 0
        objective = 0.0
        for counts, first_order in _iterate_batches(statistics, self.loadings.shape[:2], BATCH_SIZE):
            linear_terms = first_order @ self._loading_matrix
            means = linear_terms.copy()
            batch_moments = second_moments[: len(means)]
            log_determinant_sum = self._solve_posteriors(counts, means, batch_moments, write_moments=True)
            multiply_matrices(1.0, first_order.T, means, 1.0, first_order_sums)
            multiply_matrices(1.0, counts.T, batch_moments, 1.0, second_order_sums)
            recording_count += len(means)
            objective += (float((means * linear_terms).sum(dtype=float)) - log_determinant_sum) / 2
        return Accumulators(first_order_sums, second_order_sums, recording_count, objective)

    def _allocate_packed_matrices(self, count: int) -> np.ndarray:
        rank = self.loadings.shape[2]
        return np.empty((count, rank * (rank + 1) // 2), np.float32)

    def _solve_posteriors(self, counts: np.ndarray, means: np.ndarray, out: np.ndarray, write_moments: bool) -> float:
        """Turn `means` from T'F into E[w], and `out` into the precisions or E[w w']. Return the sum of ln det."""
        from spkcore.frontend.blas_kernels import solve_packed_systems

        np.matmul(counts, self._gram_matrices, out=out)
        return solve_packed_systems(out, means.reshape(len(means), 1, -1), 0.0, write_moments)


def _map_components(function: Callable[[slice], None], loadings: np.ndarray) -> None:
    """Call `function` on slices of the components, in parallel threads."""
    from spkcore.utils.compiled import map_slices

    component_count, feature_dimension, rank = loadings.shape
    map_slices(function, component_count, 1 + MIN_MULTIPLICATIONS_PER_THREAD // (feature_dimension * rank * rank))


def _iterate_batches(
    statistics: Iterable[np.ndarray], shape: tuple[int, ...], batch_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield counts, with a last column of ones for the prior, and first-order statistics as supervectors.

    `shape` is (components, D). Each batch overwrites the previous one, which spares the page faults of a new array.
    """
    from spkcore.audio.float16 import convert_to_float32

    counts = np.ones((batch_size, shape[0] + 1), np.float32)
    first_order = np.empty((batch_size, *shape), np.float32)
    recordings = map(convert_to_float32, statistics)
    while True:
        size = 0
        for recording in islice(recordings, batch_size):
            counts[size, :-1] = recording[:, 0]
            first_order[size] = recording[:, 1:]
            size += 1
        if not size:
            return
        yield counts[:size], first_order[:size].reshape(size, -1)

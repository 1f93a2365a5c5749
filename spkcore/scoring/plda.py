"""Scoring with Gaussian and heavy-tailed PLDA. `plda_fit` trains both.

Their input x is the projected vector. Both score in the basis `u = transform @ (x - mean)`, in which the within-speaker
covariance is I and the between-speaker covariance is diag(psi).
"""

import math
from typing import ClassVar

import numpy as np
from msgspec import field

from spkcore.scoring.scorer import PreparedEmbeddings, Scorer, average_enrollments
from spkcore.utils.linalg import apply_affine_map, compute_squared_norms

MIN_TRIALS_PER_THREAD = 10_000


def _compress_counts(counts: np.ndarray) -> np.ndarray:
    """Return the counts as a column for broadcasting, with a single row if they are all equal."""
    if len(counts) and (counts == counts[0]).all():
        return counts[:1, None]
    return counts[:, None]


class Plda(Scorer, frozen=True, eq=False, tag="plda"):
    """The two-covariance model (Ioffe, 2006), with the fields of Kaldi's. For the mean e of n recordings,

        score = ln N(t; n psi / (n psi + 1) e, 1 + psi / (n psi + 1)) - ln N(t; 0, 1 + psi)

    `renormalize` is Kaldi's second length normalization: u is scaled so that `mean(u**2 / (psi + 1/n))` is 1.
    """

    DTYPE: ClassVar[type] = np.float64  # of the transformed vectors

    mean: np.ndarray = field(name="mean")
    transform: np.ndarray = field(name="transform")
    psi: np.ndarray = field(name="psi")
    renormalize: bool = field(name="renormalize", default=False)

    def prepare_embeddings(self, rows: np.ndarray, counts: np.ndarray) -> PreparedEmbeddings:
        vectors = apply_affine_map(average_enrollments(rows, counts), self.mean, self.transform.T, self.DTYPE)
        if self.renormalize:
            mean_squares = np.mean(vectors**2 / (self.psi + 1 / _compress_counts(counts)), axis=1, keepdims=True)
            vectors /= np.sqrt(np.where(mean_squares > 0, mean_squares, 1))
        return PreparedEmbeddings(vectors, counts)

    def factors(self, enrollment: PreparedEmbeddings, test: PreparedEmbeddings) -> tuple[np.ndarray, np.ndarray]:
        """Expand the score as `linear @ t + constant + quadratic @ t**2`."""
        psi = self.psi
        counts = _compress_counts(enrollment.counts)
        predictive_variance = 1 + psi / (counts * psi + 1)
        predictive_mean = counts * psi / (counts * psi + 1) * enrollment.vectors
        linear = predictive_mean / predictive_variance
        log_determinant_ratio = np.log((1 + psi) / predictive_variance).sum(axis=1)
        constant = (log_determinant_ratio - np.einsum("ij,ij->i", predictive_mean, linear)) / 2
        quadratic = (1 / (1 + psi) - 1 / predictive_variance) / 2
        test_squares = test.vectors**2
        if len(counts) == 1:  # All enrollments share the quadratic term, which is then one number for each test.
            test_squares = test_squares @ quadratic[0]
            quadratic = np.ones(len(linear))
        return (
            np.column_stack([linear, constant, quadratic]),
            np.column_stack([test.vectors, np.ones(len(test.vectors)), test_squares]),
        )


class HeavyTailedPlda(Scorer, frozen=True, eq=False, tag="ht-plda"):
    """Kenny's (2010) model, scored by the batch likelihood ratio `L(enrollment, test) - L(enrollment) - L(test)`.

    L is the variational lower bound on the log evidence. `psi` has one entry for each eigenvoice, and `n1` and `nu` are
    the degrees of freedom of the speaker factors and of the residual.
    """

    mean: np.ndarray = field(name="mean")
    transform: np.ndarray = field(name="transform")
    psi: np.ndarray = field(name="psi")
    n1: float = field(name="n1")
    nu: float = field(name="nu")

    def _pad_eigenvoices(self, values: np.ndarray) -> np.ndarray:
        """Pad the last axis with zeros to whole SIMD registers. An eigenvoice of zero variance changes no score."""
        padding = [(0, 0)] * (values.ndim - 1) + [(0, -len(self.psi) % 16)]
        return np.pad(values, padding)

    def _compute_bounds(
        self,
        leading: PreparedEmbeddings,
        last: PreparedEmbeddings,
        first_rows: np.ndarray,
        row_counts: np.ndarray,
        last_rows: np.ndarray,
    ) -> np.ndarray:
        """Return L, without its constants, for sets of `row_counts` rows of `leading` and one row of `last`."""
        from spkcore.scoring.kernels import compute_lower_bounds
        from spkcore.scoring.pair_kernels import MAX_N1, build_pair_solver
        from spkcore.utils.compiled import map_slices

        psi = self._pad_eigenvoices(self.psi)
        hyperparameters = (float(self.n1), float(self.nu), float(len(self.psi)), float(len(self.transform)))
        bounds = np.full(len(first_rows), np.nan)
        is_pair = row_counts == 1
        solve_pairs = None
        if self.n1 <= MAX_N1 and is_pair.any():
            solve_pairs = build_pair_solver(leading, last, psi, hyperparameters)

        def fill_bounds(trials: slice) -> None:
            if solve_pairs:
                np.copyto(bounds[trials], solve_pairs(first_rows[trials], last_rows[trials]), where=is_pair[trials])
            compute_lower_bounds(
                leading.vectors,
                leading.squared_norms,
                last.vectors,
                last.squared_norms,
                psi,
                hyperparameters,
                first_rows[trials],
                row_counts[trials],
                last_rows[trials],
                bounds[trials],
            )

        if len(bounds):
            map_slices(fill_bounds, len(bounds), MIN_TRIALS_PER_THREAD)
        return bounds

    def prepare_embeddings(self, rows: np.ndarray, counts: np.ndarray) -> PreparedEmbeddings:
        vectors = apply_affine_map(rows, self.mean, self.transform.T)
        loadings = self._pad_eigenvoices(vectors[:, : len(self.psi)] * np.sqrt(self.psi))
        prepared = PreparedEmbeddings(loadings, counts, compute_squared_norms(vectors))
        entry_ends = np.cumsum(counts)
        lower_bounds = self._compute_bounds(prepared, prepared, entry_ends - counts, counts - 1, entry_ends - 1)
        return prepared._replace(lower_bounds=lower_bounds)

    def score_matrix(self, enrollment: PreparedEmbeddings, test: PreparedEmbeddings) -> np.ndarray:
        shape = (len(enrollment.counts), len(test.counts))
        enrollment_indices, test_indices = np.indices(shape).reshape(2, -1)
        return self.score_pairs(enrollment, test, enrollment_indices, test_indices).reshape(shape)

    def score_pairs(
        self,
        enrollment: PreparedEmbeddings,
        test: PreparedEmbeddings,
        enrollment_indices: np.ndarray,
        test_indices: np.ndarray,
    ) -> np.ndarray:
        entry_starts = np.cumsum(enrollment.counts) - enrollment.counts
        scores = self._compute_bounds(
            enrollment, test, entry_starts[enrollment_indices], enrollment.counts[enrollment_indices], test_indices
        )
        # The kernel omits the bound's constants. All of them cancel, except those of one speaker's factors.
        constant = compute_gamma_constant(self.n1, len(self.psi))
        scores -= enrollment.lower_bounds[enrollment_indices] + test.lower_bounds[test_indices] + constant
        return scores


def compute_gamma_constant(degrees_of_freedom: float, dimension: int) -> float:
    """Return the data-independent part of L from a Gamma prior and its posterior. It vanishes in the Gaussian limit."""
    prior_shape = degrees_of_freedom / 2
    posterior_shape = (degrees_of_freedom + dimension) / 2
    log_gamma_ratio = math.lgamma(posterior_shape) - math.lgamma(prior_shape)
    return (
        log_gamma_ratio
        - prior_shape * math.log1p(dimension / degrees_of_freedom)
        + dimension / 2 * (1 - math.log(posterior_shape))
    )

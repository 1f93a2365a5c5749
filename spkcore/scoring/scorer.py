"""The scorer interface, and the two scorers without parameters.

Each side of a trial list is transformed once, by `prepare_embeddings`, so that each trial is then cheap.
"""

from typing import Any, NamedTuple

import numpy as np

from spkcore.storage.record import FrozenRecord
from spkcore.utils.arrays import iterate_blocks, validate_vectors
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import compute_squared_norms, normalize_length


class PreparedEmbeddings(NamedTuple):
    """One side of a trial list, in a scorer's basis. An entry is one recording, or several of one speaker."""

    vectors: np.ndarray  # one row for each entry; for HT-PLDA, one for each recording
    counts: np.ndarray  # the number of recordings in each entry
    squared_norms: np.ndarray = np.empty(0)  # HT-PLDA only: z'P z for each recording
    lower_bounds: np.ndarray = np.empty(0)  # HT-PLDA only: L for each entry alone

    def select_entries(self, entries: slice) -> "PreparedEmbeddings":
        """Return the entries in a slice of step 1."""
        rows = entries
        if len(self.vectors) > len(self.counts):
            rows = slice(self.counts[: entries.start].sum(), self.counts[: entries.stop].sum())
        return PreparedEmbeddings(
            self.vectors[rows], self.counts[entries], self.squared_norms[rows], self.lower_bounds[entries]
        )


def stack_enrollments(vectors: Any, dimension: int, name: str = "vectors") -> tuple[np.ndarray, np.ndarray]:
    """Validate an (E, D) array, one vector or a list of (R, D) arrays. Return all rows, and each entry's row count."""
    axis_count = getattr(vectors, "ndim", None)
    is_list_of_arrays = isinstance(vectors, list | tuple) and any(np.ndim(entry) == 2 for entry in vectors)
    if is_list_of_arrays or axis_count == 3:
        entries = [np.atleast_2d(entry) for entry in vectors]
        for entry in entries:
            if entry.shape[1:] != (dimension,):
                validate_vectors(entry, dimension, name=name)  # raises the error that describes the shape
        counts = np.array([len(entry) for entry in entries])
        if not counts.all():
            raise InputError(f"Enrolment {counts.argmin()} has no recordings.")
        return validate_vectors(np.concatenate(entries), dimension, name=name), counts
    if axis_count == 1:
        vectors = np.atleast_2d(vectors)
    rows = validate_vectors(vectors, dimension, name=name)
    return rows, np.ones(len(rows), int)


def average_enrollments(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the mean of each entry's consecutive rows."""
    if len(rows) == len(counts):
        return rows
    return np.add.reduceat(rows, np.cumsum(counts) - counts) / counts[:, None]


def check_single_test(test: PreparedEmbeddings) -> PreparedEmbeddings:
    """Return `test` if each of its entries is one recording."""
    if (test.counts > 1).any():
        raise InputError("A test must be one recording: only an enrolment may have several.")
    return test


def _drop_unused_rows(rows: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that `indices` refers to, and the indices into those."""
    is_used = np.bincount(indices, minlength=len(rows)) > 0
    return rows[is_used], (np.cumsum(is_used) - 1)[indices]


def score_dot_products(
    enrollment_vectors: np.ndarray, test_vectors: np.ndarray, enrollment_indices: np.ndarray, test_indices: np.ndarray
) -> np.ndarray:
    """Return `enrollment_vectors[i] @ test_vectors[j]` for each trial (i, j), in memory linear in the trial count."""
    trial_count = len(enrollment_indices)
    # Up to this size, the full matrix product is faster than gathering each trial's rows.
    max_matrix_size = min(32 * trial_count, 1 << 25)
    if len(enrollment_vectors) * len(test_vectors) > max_matrix_size:
        enrollment_vectors, enrollment_indices = _drop_unused_rows(enrollment_vectors, enrollment_indices)
        test_vectors, test_indices = _drop_unused_rows(test_vectors, test_indices)
    scores = np.empty(trial_count)
    if len(enrollment_vectors) * len(test_vectors) <= max_matrix_size:
        # Each block of a sorted list spans few rows, and if the list has each pair in one order, only some columns.
        is_sorted = (enrollment_indices[1:] >= enrollment_indices[:-1]).all()
        for block in iterate_blocks(trial_count, 1, max(1 << 14, 32 * len(test_vectors)) if is_sorted else trial_count):
            rows, columns = enrollment_indices[block], test_indices[block]
            first_row, first_column = rows.min(), columns.min()
            matrix = enrollment_vectors[first_row : rows.max() + 1] @ test_vectors[first_column : columns.max() + 1].T
            flat_indices = rows * matrix.shape[1]
            flat_indices += columns
            flat_indices -= first_row * matrix.shape[1] + first_column
            scores[block] = matrix.take(flat_indices)
        return scores
    for block in iterate_blocks(trial_count, enrollment_vectors.shape[1], 1 << 15):
        scores[block] = np.vecdot(
            enrollment_vectors.take(enrollment_indices[block], axis=0), test_vectors.take(test_indices[block], axis=0)
        )
    return scores


class Scorer(FrozenRecord, frozen=True, eq=False):
    """The base of the scorers. A subclass whose score is a dot product needs to define only `factors`."""

    def prepare_embeddings(self, rows: np.ndarray, counts: np.ndarray) -> PreparedEmbeddings:
        """Transform one side of a trial list, whose entries have `counts` consecutive `rows` each."""
        return PreparedEmbeddings(average_enrollments(rows, counts), counts)

    def factors(self, enrollment: PreparedEmbeddings, test: PreparedEmbeddings) -> tuple[np.ndarray, np.ndarray]:
        """Return an (E, k) and a (T, k) array whose rows' dot products are the scores."""
        raise NotImplementedError

    def score_matrix(self, enrollment: PreparedEmbeddings, test: PreparedEmbeddings) -> np.ndarray:
        """Return the (E, T) scores of every enrollment against every test."""
        enrollment_factors, test_factors = self.factors(enrollment, test)
        return enrollment_factors @ test_factors.T

    def score_pairs(
        self,
        enrollment: PreparedEmbeddings,
        test: PreparedEmbeddings,
        enrollment_indices: np.ndarray,
        test_indices: np.ndarray,
    ) -> np.ndarray:
        """Return the score of each trial. The caller must ensure that the indices are in range."""
        return score_dot_products(*self.factors(enrollment, test), enrollment_indices, test_indices)


class Cosine(Scorer, frozen=True, eq=False, tag="cosine"):
    """The cosine between the test vector and the mean of the enrollment's vectors."""

    def factors(self, enrollment: PreparedEmbeddings, test: PreparedEmbeddings) -> tuple[np.ndarray, np.ndarray]:
        return normalize_length(enrollment.vectors, 1), normalize_length(test.vectors, 1)


class Euclidean(Scorer, frozen=True, eq=False, tag="euclidean"):
    """Minus the squared distance from the test vector to the mean of the enrollment's vectors."""

    def factors(self, enrollment: PreparedEmbeddings, test: PreparedEmbeddings) -> tuple[np.ndarray, np.ndarray]:
        enrollment_norms = compute_squared_norms(enrollment.vectors)
        test_norms = compute_squared_norms(test.vectors)
        return (
            np.column_stack([2 * enrollment.vectors, -enrollment_norms, np.ones(len(enrollment_norms))]),
            np.column_stack([test.vectors, np.ones(len(test_norms)), -test_norms]),
        )


def score_cosine(
    enrollments: Any, tests: np.ndarray, enrollment_indices: np.ndarray, test_indices: np.ndarray
) -> np.ndarray:
    """Return each trial's plain cosine: nothing is trained or centered. An enrollment is the mean of its unit vectors.

    `enrollments` is an (E, D) array or a list of (R, D) arrays, and `tests` is (T, D).
    """
    rows, counts = stack_enrollments(enrollments, tests.shape[1], "enrollments")
    enrollment_vectors = normalize_length(average_enrollments(normalize_length(rows.astype(float), 1), counts), 1)
    test_vectors = normalize_length(tests.astype(float), 1)
    return score_dot_products(enrollment_vectors, test_vectors, enrollment_indices, test_indices)

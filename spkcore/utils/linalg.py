"""Linear algebra on arrays with one vector in each row. Saved models run on these, so SciPy is imported lazily."""

import numpy as np

from spkcore.utils.arrays import iterate_blocks


def compute_squared_norms(X: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean norm of each row."""
    return np.einsum("ij,ij->i", X, X)


def normalize_length(X: np.ndarray, length: float, out: np.ndarray | None = None) -> np.ndarray:
    """Scale each row to the Euclidean norm `length`, into `out` if that is given. A zero row stays zero."""
    norms = np.sqrt(compute_squared_norms(X))
    return np.multiply(X, (length / np.where(norms > 0, norms, 1))[:, None], out=out)


def apply_affine_map(
    X: np.ndarray, mean: np.ndarray, matrix: np.ndarray | None, dtype: type = np.float64
) -> np.ndarray:
    """Return `(X - mean) @ matrix` in `dtype`, computed in blocks. A `matrix` of None is the identity."""
    output_dimension = X.shape[1] if matrix is None else matrix.shape[1]
    output: np.ndarray = np.empty((len(X), output_dimension), dtype)
    if matrix is not None:
        matrix = np.ascontiguousarray(matrix, dtype)
    mean = mean.astype(np.result_type(X, dtype))
    for block in iterate_blocks(len(X), X.shape[1], max(1 << 17, 512 * X.shape[1])):
        centered = (X[block] - mean).astype(dtype, copy=False)
        if matrix is None:
            output[block] = centered
        else:
            np.matmul(centered, matrix, out=output[block])
    return output


def sum_by_group(X: np.ndarray, groups: np.ndarray, group_count: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the (group_count, D) weighted sums of the rows, where `groups` holds each row's group index."""
    from scipy import sparse

    if weights is None:
        weights = np.ones(len(X), X.dtype)
    membership = sparse.csc_array((weights, groups, np.arange(len(X) + 1)), shape=(group_count, len(X)))
    return membership @ X


def compute_scatter(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `sum_i weights_i x_i x_i'`. The form `A.T @ A` lets NumPy use a symmetric product, at half the cost."""
    weighted = X * np.sqrt(weights)[:, None]
    return weighted.T @ weighted


def compute_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of a positive semi-definite matrix, largest first, and its eigenvectors as columns."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return np.maximum(eigenvalues[::-1], 0), np.ascontiguousarray(eigenvectors[:, ::-1])


def normalize_signs(matrix: np.ndarray) -> np.ndarray:
    """Make each column's entry of largest magnitude positive, since an eigensolver's signs are arbitrary."""
    largest_entries = matrix[np.abs(matrix).argmax(axis=0), np.arange(matrix.shape[1])]
    return matrix * np.where(largest_entries < 0, -1.0, 1.0)

"""Nuisance attribute projection (Campbell, Sturim, Reynolds and Solomonoff, 2006): `y = (I - U U') x`.

The nuisance directions U are the leading eigenvectors of the within-speaker scatter Sw. They are exact where Sw can be
decomposed, and estimated by randomized SVD for supervectors, where it is too large.
"""

import numpy as np

from spkcore.projection.method import Projection
from spkcore.projection.pca import reduce_with_pca
from spkcore.projection.scatter import compute_within_axes
from spkcore.projection.training import Training
from spkcore.utils.linalg import sum_by_group
from spkcore.utils.notices import Notice


def remove_nuisance_directions(vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return `(I - U U') x` for each row x, where the rows of `directions` are the orthonormal columns of U."""
    return vectors - vectors @ directions.T @ directions


def compute_nuisance_directions(data: Training, max_direction_count: int) -> np.ndarray:
    """Return up to `max_direction_count` exact directions as rows: at most the rank of Sw, and fewer than D."""
    reduced, pca = reduce_with_pca(data, None)
    axes = compute_within_axes(reduced)
    directions = axes.eigenvectors[:, : min(max_direction_count, axes.rank, data.X.shape[1] - 1)]
    if pca.matrix is not None:
        directions = pca.matrix @ directions
    return directions.T


def estimate_nuisance_directions(vectors: np.ndarray, speakers: np.ndarray, direction_count: int) -> np.ndarray:
    """Return (direction_count, D) approximate directions, by randomized SVD of the residuals about speaker means."""
    from sklearn.utils.extmath import randomized_svd

    counts = np.bincount(speakers)
    centers = sum_by_group(vectors, speakers, len(counts)) / counts[:, None].astype(vectors.dtype)
    residuals = vectors - centers[speakers]
    _, _, directions = randomized_svd(
        residuals, direction_count, n_oversamples=direction_count + 10, n_iter=4, random_state=0
    )
    return directions


def fit_nap(data: Training, nuisance: int) -> Projection:
    """Return a basis of the complement of U. It gives the same distances as `I - U U'`, at full rank."""
    axes = compute_within_axes(data)
    removed_count = min(nuisance, axes.rank, len(axes.eigenvalues) - 1)
    notes: tuple[Notice, ...] = ()
    if removed_count < nuisance:
        text = f"The vectors allow {removed_count} nuisance directions, so {nuisance} was reduced to {removed_count}."
        notes = (Notice("nuisance_reduced", text),)
    return Projection(
        axes.eigenvectors[:, removed_count:],
        axes.eigenvalues / len(data.X),
        notes=notes,
        effective_settings={"nuisance": max(removed_count, 1)},
    )

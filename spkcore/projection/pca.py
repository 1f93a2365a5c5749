"""Principal component analysis, alone or before another projection.

scikit-learn's PCA is not used. With D <= N the total scatter comes from class statistics that are already cached, and
with D > N the Gram matrix is more than twice as fast as its exact SVD.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from spkcore.projection.method import Projection, format_dimensions
from spkcore.projection.scatter import compute_mean, statistics
from spkcore.projection.training import Training, stage
from spkcore.utils.errors import InputError
from spkcore.utils.linalg import apply_affine_map, compute_eigenpairs, normalize_signs
from spkcore.utils.notices import Notice


def fit_identity(data: Training) -> Projection:
    """Return the projection that changes nothing."""
    return Projection(None, np.empty(0))


@stage
def fit_pca(data: Training) -> Projection:
    """Return the eigenvectors of the total covariance, computed from the N x N Gram matrix when D > N."""
    row_count, dimension = data.X.shape
    dtype = data.compute_dtype
    use_gram_matrix = dimension > row_count
    if use_gram_matrix:
        centered = apply_affine_map(data.X, compute_mean(data), None, dtype)
        eigenvalues, eigenvectors = compute_eigenpairs((centered @ centered.T).astype(np.float64))
    else:
        eigenvalues, eigenvectors = compute_eigenpairs(statistics(data, False).compute_total_scatter())
    rank = min(row_count - 1, int(np.sum(eigenvalues > 10 * np.finfo(dtype).eps * eigenvalues[0])))
    if not rank:
        raise InputError("The training vectors are all the same.")
    eigenvalues = eigenvalues[:rank]
    eigenvectors = eigenvectors[:, :rank]
    if use_gram_matrix:
        eigenvectors = centered.T @ (eigenvectors / np.sqrt(eigenvalues)).astype(dtype)
    limit_reason = f"The {row_count} vectors span {format_dimensions(rank)}"
    return Projection(normalize_signs(eigenvectors), eigenvalues / row_count, limit_reason)


@stage
def _project_on_components(data: Training, component_count: int) -> Training:
    components = np.asarray(fit_pca(data).matrix)[:, :component_count]
    reduced = apply_affine_map(data.X, compute_mean(data), components, data.storage_dtype)
    return data.replace_vectors(reduced, ("pca", component_count))


def reduce_with_pca(data: Training, pca_dimension: int | None) -> tuple[Training, Projection]:
    """Return the data after PCA to `pca_dimension`, and that PCA. With D > N, it reduces at least to the rank."""
    row_count, dimension = data.X.shape
    requested = pca_dimension or dimension
    if requested >= dimension and dimension <= row_count:
        return data, fit_identity(data)
    pca = fit_pca(data)
    component_count = min(requested, len(pca.spectrum))
    notes: tuple[Notice, ...] = ()
    if component_count < requested:
        notes = (Notice("pca_reduced", f"{pca.limit_reason}, so PCA kept {component_count} of the {dimension}."),)
    matrix = np.asarray(pca.matrix)[:, :component_count]
    truncated = pca._replace(matrix=matrix, notes=notes, effective_settings={"pca": component_count})
    return _project_on_components(data, component_count), truncated


@stage
def fit_after_pca(
    data: Training, fit: Callable[..., Projection], pca_dimension: int | None, **settings: Any
) -> Projection:
    """Fit a projection on the data after `reduce_with_pca`, and compose the two maps."""
    reduced, pca = reduce_with_pca(data, pca_dimension)
    projection = fit(reduced, **settings)
    if pca.matrix is None:
        return projection
    if projection.matrix is None:
        return pca._replace(transformer=projection.transformer)
    return projection._replace(
        matrix=pca.matrix @ projection.matrix,
        notes=pca.notes + projection.notes,
        effective_settings={**pca.effective_settings, **projection.effective_settings},
    )

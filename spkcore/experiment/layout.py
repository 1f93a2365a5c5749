"""Layouts of vectors as points in two or three dimensions, for scatter plots."""

import numpy as np
import pandas as pd
from scipy.linalg import orthogonal_procrustes, svd
from scipy.sparse.linalg import svds

from spkcore.types.vector_set import VectorSet
from spkcore.utils.linalg import normalize_signs

LEADING_AXES = "Leading axes"
LAYOUTS = ("PCA", LEADING_AXES, "t-SNE")
MAX_POINTS = 480


def sample_speakers(vector_set: VectorSet, speaker_count: int) -> VectorSet:
    """Sample up to `MAX_POINTS` rows equally from the speakers with most rows. Copies of a source stay together."""
    labels = vector_set.labels
    row_counts = labels["speaker"].value_counts(sort=False).drop("", errors="ignore")
    speaker_names = row_counts.sort_values(ascending=False, kind="stable").index[:speaker_count]
    candidates = labels[labels["speaker"].isin(speaker_names)]
    source_indices, sources = pd.factorize(candidates["source"])
    source_ranks = np.random.default_rng(0).permutation(len(sources))
    shuffled = candidates.iloc[np.argsort(source_ranks[source_indices], kind="stable")]
    selected = shuffled.groupby("speaker").head(MAX_POINTS // len(speaker_names))
    return vector_set.select_rows(np.sort(selected.index))


def compute_layout(X: np.ndarray, layout: str, dimension: int) -> np.ndarray:
    """Map (N, D) to (N, dimension) by one of `LAYOUTS`, centered and with an RMS of 1. Missing axes are zero."""
    X = X - X.mean(axis=0, dtype=np.float64)
    if layout == LEADING_AXES or not X.any():
        points = X[:, :dimension]
    else:
        # ARPACK cannot return every component. Importing scikit-learn's PCA would delay the first plot by a second.
        _, values, axes = (
            svds(X, dimension, random_state=0) if dimension < min(X.shape) else svd(X, full_matrices=False)
        )
        points = X @ normalize_signs(axes[np.argsort(-values)].T)
    points = np.pad(points, ((0, 0), (0, dimension - points.shape[1])))
    if layout == "t-SNE" and len(X) > 4 and points.any():
        from sklearn.manifold import TSNE

        initial_points = 1e-4 * points / points[:, 0].std()
        perplexity = min(30, (len(X) - 1) / 3)
        tsne = TSNE(dimension, perplexity=perplexity, init=initial_points, max_iter=500, random_state=0)
        points = tsne.fit_transform(X)
        points -= points.mean(axis=0)
    return points / (np.sqrt(np.mean(points**2)) or 1)


def align_points(points: np.ndarray, previous_points: np.ndarray | None, layout: str) -> np.ndarray:
    """Rotate or reflect `points` to lie nearest the previous layout of the same rows. No distance changes.

    An eigenvector's sign is arbitrary and close eigenvalues can swap order, so without this a small change of a
    setting could mirror the plot. The axes of `LEADING_AXES` have a meaning, so only their signs may change.
    """
    if previous_points is None:
        return points
    if layout == LEADING_AXES:
        return points * np.where(np.sum(points * previous_points, axis=0) < 0, -1, 1)
    rotation, _ = orthogonal_procrustes(points, previous_points)
    return points @ rotation

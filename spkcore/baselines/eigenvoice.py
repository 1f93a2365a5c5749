"""Eigenvoices (Kuhn and others, 2000): a speaker's supervector is the mean one plus a weighted sum of principal axes.

Supervectors are offsets from the UBM's means, in units of its standard deviations. Statistics are those of
`Gmm.compute_centered_statistics`.
"""

from typing import NamedTuple, Self

import numpy as np

from spkcore.utils.linalg import compute_eigenpairs

EXPLAINED_VARIANCE = 0.98


class Eigenvoices(NamedTuple):
    """An affine subspace of speaker supervectors."""

    mean: np.ndarray  # (components, D)
    axes: np.ndarray  # (components, D, rank), orthonormal

    @property
    def rank(self) -> int:
        """The number of eigenvoices."""
        return self.axes.shape[2]

    @classmethod
    def fit(cls, offsets: np.ndarray, explained_variance: float = EXPLAINED_VARIANCE) -> Self:
        """Find the fewest principal axes of `offsets` (speakers, components, D) that explain that much variance."""
        mean = offsets.mean(axis=0)
        centered = (offsets - mean).reshape(len(offsets), -1)
        eigenvalues, eigenvectors = compute_eigenpairs((centered @ centered.T).astype(float))
        preceding_variance = np.cumsum(eigenvalues) - eigenvalues
        rank = int(np.sum(preceding_variance < explained_variance * eigenvalues.sum()))
        axes = centered.T @ (eigenvectors[:, :rank] / np.sqrt(eigenvalues[:rank])).astype(centered.dtype)
        return cls(mean, axes.reshape(*mean.shape, rank))

    def estimate_weights(self, statistics: np.ndarray) -> np.ndarray:
        """Solve one speaker's maximum-likelihood eigen-decomposition (MLED), for counts N and first-order sums F:

        (sum_c N_c E_c' E_c) w = sum_c E_c' (F_c - N_c mean_c)
        """
        counts = statistics[:, :1]
        first_order = statistics[:, 1:]
        weighted_axes = (self.axes * np.sqrt(counts)[:, :, None]).reshape(self.mean.size, self.rank)
        right_hand_side = np.tensordot(first_order - counts * self.mean, self.axes)
        return np.linalg.lstsq(weighted_axes.T @ weighted_axes, right_hand_side)[0]

    def estimate_offsets(self, statistics: np.ndarray) -> np.ndarray:
        """Estimate each speaker's offsets, of shape (speakers, components, D), from their MLED weights."""
        weights = np.stack([self.estimate_weights(speaker_statistics) for speaker_statistics in statistics])
        return self.mean + np.tensordot(weights, self.axes, (1, 2))

"""Distances between speakers' centers, and the weighted between-speaker scatter that they define."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import compute_squared_norms

MAX_CACHED_SPEAKERS = 7000
"""Up to this many speakers the distances are stored. Above it they are recomputed in blocks, in memory linear in S."""
BLOCK_ELEMENTS = 1 << 19
MIN_LOG_WEIGHT = -32.0
"""The floor on ln(weight / largest weight). Directions that rounding error would otherwise decide then follow LDA."""


class DistanceBlock(NamedTuple):
    """`ln(squared distance)` from the points in `rows` to every point from `rows.start` on.

    Each pair counts once, so entries other than i < j are excluded. So are coincident points, which have no direction.
    """

    rows: slice
    log_distances: np.ndarray  # where excluded, that of the largest float
    excluded_indices: np.ndarray  # into the flattened `log_distances`


def _iterate_distance_blocks(points: np.ndarray) -> Iterator[DistanceBlock]:
    squared_norms = compute_squared_norms(points)
    for rows in iterate_blocks(len(points), len(points), BLOCK_ELEMENTS):
        norm_sums = squared_norms[rows, None] + squared_norms[rows.start :]
        distances = (-2 * points[rows]) @ points[rows.start :].T
        distances += norm_sums
        is_excluded = distances <= 1e-12 * norm_sums
        is_excluded[:, : len(distances)] |= np.tri(len(distances), dtype=bool)
        distances[is_excluded] = np.finfo(float).max
        yield DistanceBlock(rows, np.log(distances, out=distances), np.flatnonzero(is_excluded))


class SpeakerPairs(NamedTuple):
    """All pairs of one set of speaker centers."""

    points: np.ndarray  # (S, D), the centers in the space where distances are measured
    counts: np.ndarray  # (S,), the recordings of each speaker
    cached_blocks: list[DistanceBlock]  # empty above MAX_CACHED_SPEAKERS
    min_log_distance: float

    @classmethod
    def from_points(cls, points: np.ndarray, counts: np.ndarray) -> "SpeakerPairs":
        """Compute the distances between all rows of `points`."""
        cached_blocks = list(_iterate_distance_blocks(points)) if len(points) <= MAX_CACHED_SPEAKERS else []
        blocks: Iterable[DistanceBlock] = cached_blocks or _iterate_distance_blocks(points)
        return cls(points, counts, cached_blocks, min(block.log_distances.min() for block in blocks))

    def iterate_weights(self, n: float, min_log_distance: float) -> Iterator[tuple[DistanceBlock, np.ndarray]]:
        """Yield each block with its `w_ij = (squared distance) ** -n`, scaled to 1 at `min_log_distance`."""
        for block in self.cached_blocks or _iterate_distance_blocks(self.points):
            weights = min_log_distance - block.log_distances
            weights *= n
            np.exp(weights.clip(MIN_LOG_WEIGHT, 0, out=weights), out=weights)
            weights.put(block.excluded_indices, 0)
            yield block, weights

    def compute_weighted_scatter(self, centers: np.ndarray, n: float, min_log_distance: float) -> np.ndarray:
        """Return `Sbw = C' (diag(G 1) - G) C / N` with `G_ij = w_ij n_i n_j`, for the centers C in any basis."""
        counts = self.counts.astype(float)
        speaker_sums = counts[:, None] * centers
        neighbor_sums = np.empty_like(centers)
        degrees = np.zeros(len(counts))
        for (rows, *_), weights in self.iterate_weights(n, min_log_distance):
            neighbor_sums[rows] = weights @ speaker_sums[rows.start :]
            degrees[rows] += weights @ counts[rows.start :]
            degrees[rows.start :] += counts[rows] @ weights
        half_scatter = speaker_sums.T @ (degrees[:, None] / 2 * centers - neighbor_sums)
        return (half_scatter + half_scatter.T) / counts.sum()

"""Fishervoice (Li, Jiang and Meng, 2010): after PCA, whiten Sw and take the leading eigenvectors of

    Sb' = sum over recordings x, sum over other speakers k:  g (x - m_k(x)) (x - m_k(x))'
    g   = min(a ** alpha, b ** alpha) / (a ** alpha + b ** alpha)

`m_k(x)` is the mean of k's R rows nearest to x, b the distance to the R-th, and a the same among x's speaker's other
recordings. The exact sum is quadratic in N. Above a size limit, each row is compared with a random sample of speakers.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from spkcore.projection.method import Projection, compute_dimension_limit
from spkcore.projection.scatter import Whitening, compute_mean, compute_whitening, compute_within_axes, statistics
from spkcore.projection.training import MAX_DOUBLE_PRECISION_ROWS, Training, stage
from spkcore.utils.arrays import iterate_blocks, split_rows
from spkcore.utils.linalg import (
    apply_affine_map,
    compute_eigenpairs,
    compute_squared_norms,
    normalize_signs,
)
from spkcore.utils.notices import Notice
from spkcore.utils.parallel import limit_blas_threads

MAX_NEIGHBOR_ENTRIES = 1 << 25
"""The limit on stored neighbor indices, N x impostor speakers x R."""
MAX_DISTANCE_COUNT = 1e10
SAMPLED_TERM_COUNT = 1 << 20
"""The target for N x impostor speakers when speakers are sampled."""
MIN_IMPOSTOR_SPEAKERS = 16
"""A sample has at least this many speakers, as far as the two limits above allow."""
SEARCH_DEPTHS = (2, 5, 10)
"""A search finds the next of these numbers of neighbors, and serves every R up to it."""
MAX_PAIRED_ROWS = 128
"""Up to this many rows of a speaker, the weight of each pair of them is summed before any vector is."""
TILE_ROWS = 128
MIN_TILES_PER_THREAD = 8


class NeighborTile(NamedTuple):
    """The nearest neighbors of some rows among each of their impostor speakers."""

    rows: np.ndarray
    neighbors: np.ndarray  # (impostors, R, rows): the nearest rows of each impostor, padded with -1
    log_distance_ratios: np.ndarray  # (impostors, rows): |ln a - ln b|, or inf where there is no term

    @property
    def has_term(self) -> np.ndarray:
        """False where the impostor is the row's own speaker."""
        return self.log_distance_ratios < np.inf

    def compute_weights(self, alpha: float) -> np.ndarray:
        """Return `g = 1 / (1 + exp(alpha |ln a - ln b|))`. The caps prevent `0 * inf`, overflow and subnormals."""
        exponents = np.minimum(alpha * np.minimum(self.log_distance_ratios, 1e6), 60)
        return self.has_term / (1 + np.exp(exponents))


@stage
def _fit_truncated_whitening(data: Training, whitening_dimension: int | None, shrinkage: float) -> Whitening:
    """Whiten the leading `whitening_dimension` axes of Sw, or as many as its rank."""
    stats = statistics(data, False)
    dimension = len(stats.within_scatter)
    requested = whitening_dimension or dimension
    if requested >= dimension and (shrinkage or stats.degrees_of_freedom >= dimension):
        return compute_whitening(stats, shrinkage, 1)
    eigenvalues, eigenvectors, rank = compute_within_axes(data)
    axis_count = min(requested, dimension if shrinkage else rank)
    notes: tuple[Notice, ...] = ()
    if axis_count < requested:
        text = (
            f"The within-speaker scatter has rank {rank}, so whitening kept {axis_count} of the {dimension} dimensions."
        )
        notes = (Notice("whitening_reduced", text),)
    eigenvalues = (1 - shrinkage) * eigenvalues + shrinkage * eigenvalues.mean()
    return Whitening(eigenvectors[:, :axis_count] / np.sqrt(eigenvalues[:axis_count]), shrinkage, notes)


@stage
def _whiten_vectors(data: Training, whitening_dimension: int | None, shrinkage: float) -> np.ndarray:
    """Return the whitened rows, scaled to a within-speaker variance near 1."""
    matrix = _fit_truncated_whitening(data, whitening_dimension, shrinkage).matrix * np.sqrt(len(data.X))
    dtype = np.float32 if len(data.X) > MAX_DOUBLE_PRECISION_ROWS else np.float64
    return apply_affine_map(data.X, compute_mean(data), matrix, dtype)


@stage
def _batch_speakers(data: Training) -> list[np.ndarray]:
    """Return every speaker's row indices, in (speakers, rows) arrays of speakers with equally many rows."""
    rows = np.lexsort((data.speakers, data.counts[data.speakers]))
    counts, speaker_counts = np.unique(data.counts, return_counts=True)
    batches = []
    for count, group in zip(counts, split_rows(rows, counts * speaker_counts), strict=True):
        group = group.reshape(-1, count)
        batches += [group[block] for block in iterate_blocks(len(group), count * data.X.shape[1], 1 << 18)]
    return batches


def _compute_same_speaker_distances(data: Training, Z: np.ndarray, squared_norms: np.ndarray, depth: int) -> np.ndarray:
    """Return `a ** 2` for each row and each R up to `depth`, or inf where its speaker has no other source recording."""
    kth_distances = np.empty((len(Z), depth), Z.dtype)
    for batch in _batch_speakers(data):
        points = Z[batch]
        for block in iterate_blocks(batch.shape[1], batch.size):
            rows = batch[:, block]
            distances = -2 * points[:, block] @ points.mT + squared_norms[batch][:, None] + squared_norms[rows, None]
            is_other_source = data.sources[rows, None] != data.sources[batch][:, None]
            sorted_distances = np.sort(np.where(is_other_source, distances, np.inf))
            kth_columns = np.minimum(is_other_source.sum(axis=2, keepdims=True) - 1, np.arange(depth))
            kth_distances[rows] = np.take_along_axis(sorted_distances, kth_columns, axis=2)
    return kth_distances


def count_impostor_speakers(data: Training, neighbor_count: int) -> int:
    """Return how many speakers each row is compared with: all of them, unless that exceeds a size limit."""
    row_count = len(data.X)
    speaker_count = len(data.counts)
    memory_limit = MAX_NEIGHBOR_ENTRIES / (row_count * min(neighbor_count, data.counts.max()))
    time_limit = MAX_DISTANCE_COUNT * speaker_count / row_count**2
    max_impostors = max(2, min(memory_limit, time_limit))
    if max_impostors >= speaker_count:
        return speaker_count
    return int(min(max_impostors, max(MIN_IMPOSTOR_SPEAKERS, SAMPLED_TERM_COUNT / row_count)))


def _iterate_impostor_samples(
    speaker_count: int, impostor_count: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield samples without replacement from successive permutations, which use every speaker about equally often."""
    if impostor_count == speaker_count:
        yield from repeat(rng.permutation(speaker_count))
    while True:
        speakers = rng.permutation(speaker_count)
        yield from speakers[: speaker_count - speaker_count % impostor_count].reshape(-1, impostor_count)


def find_impostor_neighbors(
    data: Training, whitening_dimension: int | None, shrinkage: float, neighbor_count: int
) -> list[NeighborTile]:
    """Return each row's nearest rows of other speakers, with the rows shuffled. They do not depend on alpha."""
    impostor_count = count_impostor_speakers(data, neighbor_count)
    depth = min((depth for depth in SEARCH_DEPTHS if depth >= neighbor_count), default=neighbor_count)
    if count_impostor_speakers(data, depth) < impostor_count:
        depth = neighbor_count
    depth = min(depth, int(data.counts.max()))
    neighbor_count = min(neighbor_count, depth)
    return [
        NeighborTile(rows, neighbors[:, :neighbor_count], ratios[:, neighbor_count - 1])
        for rows, neighbors, ratios in _search_neighbors(data, whitening_dimension, shrinkage, impostor_count, depth)
    ]


@stage
def _search_neighbors(
    data: Training, whitening_dimension: int | None, shrinkage: float, impostor_count: int, depth: int
) -> list[tuple[np.ndarray, ...]]:
    """Return the fields of each `NeighborTile` for R = `depth`, but with the ratios of every R on a middle axis."""
    from spkcore.projection.neighbor_kernels import find_nearest_neighbors
    from spkcore.utils.compiled import map_slices

    Z = _whiten_vectors(data, whitening_dimension, shrinkage)
    rows_by_speaker = data.group_rows_by_speaker()
    speaker_count = len(data.counts)
    squared_norms = compute_squared_norms(Z)
    same_speaker_distances = _compute_same_speaker_distances(data, Z, squared_norms, depth)
    min_distance = 100 * np.finfo(Z.dtype).eps * squared_norms.mean()  # Smaller squared distances are rounding error.
    rng = np.random.default_rng(0)
    anchor_rows = rng.permutation(np.flatnonzero(same_speaker_distances[:, 0] < np.inf))
    impostor_samples = _iterate_impostor_samples(speaker_count, impostor_count, rng)
    tasks = [(anchor_rows[block], next(impostor_samples)) for block in iterate_blocks(len(anchor_rows), 1, TILE_ROWS)]

    @lru_cache(1)  # Unless speakers are sampled, every tile has the same ones.
    def gather_candidates(impostors: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        candidate_rows = np.concatenate([rows_by_speaker[speaker] for speaker in impostors])
        return candidate_rows, Z[candidate_rows]

    def search_tile(task: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
        rows, impostors = task
        candidate_rows, candidates = gather_candidates(tuple(impostors.tolist()))
        speaker_starts = np.r_[0, np.cumsum(data.counts[impostors])]
        products = candidates @ (-2 * Z[rows]).T
        neighbors = np.full((impostor_count, depth, len(rows)), -1, np.int32)
        distances = np.empty(neighbors.shape, Z.dtype)
        find_nearest_neighbors(products, squared_norms, speaker_starts, candidate_rows, neighbors, distances)
        distances += squared_norms[rows]
        ratios = distances.clip(min_distance, np.inf, out=distances)
        ratios /= np.maximum(same_speaker_distances[rows].T, min_distance, order="C")
        log_distance_ratios = np.abs(np.log(ratios, out=ratios), out=ratios)
        log_distance_ratios /= 2
        own_impostors, own_anchors = np.nonzero(impostors[:, None] == data.speakers[rows])
        log_distance_ratios[own_impostors, :, own_anchors] = np.inf
        return rows, neighbors, log_distance_ratios

    with limit_blas_threads():
        tile_lists = map_slices(lambda part: list(map(search_tile, tasks[part])), len(tasks), MIN_TILES_PER_THREAD)
    return list(chain.from_iterable(tile_lists))


def _compute_nonparametric_scatter(
    data: Training, Z: np.ndarray, tiles: list[NeighborTile], alpha: float
) -> np.ndarray:
    """Return `sum g (x (x - 2 m)' + m m')` over the tiles' terms, as `Z' product`. Its symmetric part is Sb'."""
    from spkcore.projection.neighbor_kernels import accumulate_neighbor_pairs, sum_weighted_rows
    from spkcore.utils.compiled import map_slices

    dimension = Z.shape[1]
    max_paired_rows = min(MAX_PAIRED_ROWS, dimension)  # `pair_weights` is then no larger than Z.
    paired_batches = [batch for batch in _batch_speakers(data) if batch.shape[1] <= max_paired_rows]
    columns = np.full(len(Z), -1, np.int32)
    for batch in paired_batches:
        columns[batch] = np.arange(batch.shape[1])

    def sum_tiles(tile_range: slice) -> np.ndarray:
        product = np.zeros_like(Z)
        pair_weights = np.zeros((len(Z), columns.max() + 1), Z.dtype)
        for tile in tiles[tile_range]:
            weights = tile.compute_weights(alpha)
            neighbors = np.ascontiguousarray(tile.neighbors)
            is_neighbor = neighbors[:, :, 0] >= 0
            counts = is_neighbor.sum(axis=1)
            shares = (1 / counts[:, None]).astype(Z.dtype)  # of one neighbor in m
            weighted_means = sum_weighted_rows(Z, neighbors[is_neighbor], np.repeat(weights * shares, counts, axis=0))
            product[tile.rows] += weights.sum(axis=0)[:, None] * Z[tile.rows] - 2 * weighted_means
            accumulate_neighbor_pairs(Z, neighbors, counts, weights * shares**2, columns, pair_weights, product)
        for batch in paired_batches:
            product[batch] += pair_weights[batch, : batch.shape[1]] @ Z[batch]
        scatter = np.zeros((dimension, dimension))
        for block in iterate_blocks(*Z.shape):
            scatter += Z[block].T @ product[block]
        return scatter

    # Each thread holds its own `product`, so a large set runs in one thread.
    min_tiles_per_thread = MIN_TILES_PER_THREAD if Z.size < 1 << 24 else len(tiles)
    return np.sum(map_slices(sum_tiles, len(tiles), min_tiles_per_thread), axis=0)


def fit_fishervoice(
    data: Training, alpha: float, neighbors: int, whitening: int | None, shrinkage: float
) -> Projection:
    """Fit Fishervoice with R = `neighbors`, on the leading `whitening` axes of Sw."""
    tiles = find_impostor_neighbors(data, whitening, shrinkage, neighbors)
    within_whitening = _fit_truncated_whitening(data, whitening, shrinkage)
    Z = _whiten_vectors(data, whitening, shrinkage)
    scatter = _compute_nonparametric_scatter(data, Z, tiles, alpha)
    speaker_count = len(data.counts)
    impostor_count = count_impostor_speakers(data, neighbors)
    eigenvalues, eigenvectors = compute_eigenpairs(
        (scatter + scatter.T) * (speaker_count / impostor_count / len(Z) / 2)
    )

    notes = within_whitening.notes
    if impostor_count < speaker_count:
        text = f"Fishervoice compared each recording with a sample of {impostor_count} of the {speaker_count} speakers."
        notes += (Notice("impostors_sampled", text),)
    dimension, limit_reason = compute_dimension_limit(speaker_count, len(eigenvalues))
    matrix = normalize_signs(within_whitening.matrix @ eigenvectors[:, :dimension])
    effective_settings = {"shrinkage": within_whitening.shrinkage, "whitening": len(eigenvalues) if whitening else None}
    return Projection(matrix, eigenvalues, limit_reason, notes, effective_settings)

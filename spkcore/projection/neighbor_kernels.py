"""The compiled inner loops of Fishervoice. Rows come in tiles, each compared with a list of impostor speakers."""

import numpy as np

from spkcore.utils.compiled import compile_kernel


@compile_kernel
def find_nearest_neighbors(
    products: np.ndarray,
    squared_norms: np.ndarray,
    speaker_starts: np.ndarray,
    candidate_rows: np.ndarray,
    neighbors: np.ndarray,
    smallest: np.ndarray,
) -> None:
    """Fill `neighbors` (impostors, R, tile) with each impostor's nearest rows, by an insertion sort without branches.

    `products` (candidates, tile) holds `-2 z'x` for the z in `candidate_rows`, of which impostor k has the range
    `speaker_starts[k]:speaker_starts[k + 1]`. `smallest` (impostors, R, tile) receives their squared distances, less
    `x'x`. Where an impostor has fewer than R rows, the last distance is repeated, and `neighbors` is not written.
    """
    tile_size = products.shape[1]
    distances = np.empty(tile_size, products.dtype)
    rows = np.empty(tile_size, neighbors.dtype)
    for impostor in range(len(speaker_starts) - 1):
        start = speaker_starts[impostor]
        stop = speaker_starts[impostor + 1]
        neighbor_count = min(neighbors.shape[1], stop - start)
        smallest[impostor] = np.inf
        for candidate in range(start, stop):
            row = candidate_rows[candidate]
            for anchor in range(tile_size):
                distances[anchor] = products[candidate, anchor] + squared_norms[row]
                rows[anchor] = row
            for rank in range(neighbor_count):
                for anchor in range(tile_size):
                    new_distance, old_distance = distances[anchor], smallest[impostor, rank, anchor]
                    new_row, old_row = rows[anchor], neighbors[impostor, rank, anchor]
                    is_nearer = new_distance < old_distance
                    smallest[impostor, rank, anchor] = new_distance if is_nearer else old_distance
                    distances[anchor] = old_distance if is_nearer else new_distance
                    neighbors[impostor, rank, anchor] = new_row if is_nearer else old_row
                    rows[anchor] = old_row if is_nearer else new_row
        for rank in range(neighbor_count, neighbors.shape[1]):
            for anchor in range(tile_size):
                smallest[impostor, rank, anchor] = smallest[impostor, neighbor_count - 1, anchor]


@compile_kernel
def sum_weighted_rows(Z: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `sum_t weights[t, a] Z[rows[t, a]]` for each anchor a. Each pass over a sum adds four terms."""
    term_count, anchor_count = rows.shape
    dimension = Z.shape[1]
    sums = np.zeros((anchor_count, dimension), Z.dtype)
    for t in range(0, term_count - 3, 4):
        for a in range(anchor_count):
            r0, r1, r2, r3 = rows[t, a], rows[t + 1, a], rows[t + 2, a], rows[t + 3, a]
            w0, w1, w2, w3 = weights[t, a], weights[t + 1, a], weights[t + 2, a], weights[t + 3, a]
            for d in range(dimension):
                sums[a, d] += w0 * Z[r0, d] + w1 * Z[r1, d] + w2 * Z[r2, d] + w3 * Z[r3, d]
    for t in range(term_count - term_count % 4, term_count):
        for a in range(anchor_count):
            row, weight = rows[t, a], weights[t, a]
            for d in range(dimension):
                sums[a, d] += weight * Z[row, d]
    return sums


@compile_kernel
def accumulate_neighbor_pairs(
    Z: np.ndarray,
    neighbors: np.ndarray,
    neighbor_counts: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    pair_weights: np.ndarray,
    product: np.ndarray,
) -> None:
    """Add one tile's `weights[impostor, anchor] Z[j]` to `product[i]`, for each pair (i, j) of an anchor's neighbors.

    If the impostor's rows have `columns` of `pair_weights`, only the weight is added, to `pair_weights[i, columns[j]]`.
    One order then counts for both, since only the symmetric part of `Z' product` is used.
    Other rows have the column -1.
    """
    total = np.empty(Z.shape[1], Z.dtype)
    for impostor, neighbor_count in enumerate(neighbor_counts):
        rows = neighbors[impostor, :neighbor_count]
        if columns[rows[0, 0]] >= 0:
            for first in range(neighbor_count):
                for second in range(first + 1):
                    multiplicity = Z.dtype.type(1 if second == first else 2)
                    for anchor in range(rows.shape[1]):
                        row = np.uintp(rows[first, anchor])
                        column = np.uintp(columns[np.uintp(rows[second, anchor])])
                        pair_weights[row, column] += multiplicity * weights[impostor, anchor]
            continue
        for anchor in range(rows.shape[1]):
            weight = weights[impostor, anchor]
            total[:] = 0
            for rank in range(neighbor_count):
                row = rows[rank, anchor]
                for d in range(len(total)):
                    total[d] += Z[row, d]
            for rank in range(neighbor_count):
                row = rows[rank, anchor]
                for d in range(len(total)):
                    product[row, d] += weight * total[d]

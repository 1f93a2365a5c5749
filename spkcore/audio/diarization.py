"""Who speaks when: change detection and agglomerative clustering of `voice_encoder` embeddings."""

from typing import NamedTuple

import numpy as np

from spkcore.audio.voice_encoder import BLOCK_FRAMES, load_voice_encoder
from spkcore.utils.arrays import iterate_blocks

WINDOW_BLOCKS = 8  # on each side of a possible change of speaker
MIN_SEGMENT_BLOCKS = 4
MIN_VOICE_BLOCKS = 6
SHORTNESS_WEIGHT = 0.6  # the cosine distance that sampling noise explains, times the root of a cluster's block count
LONG_CLUSTER_BLOCKS = 16  # beyond this, one voice varies more by its manner than by sampling noise
MAX_MERGE_DISTANCE = 0.05
MIN_CANDIDATE_DISTANCE = -0.08  # for a change of speaker, and for the last two clusters to stay apart


class Clusters(NamedTuple):
    """Candidate voices: `frame_labels` has a cluster index for each speech frame."""

    frame_labels: np.ndarray
    distances: np.ndarray  # (clusters, clusters), from `compute_distances`


def compute_distances(embeddings: np.ndarray, block_counts: np.ndarray, rows: slice | int = slice(None)) -> np.ndarray:
    """Return the cosine distances from `rows` to all clusters, less the part that their short durations explain."""
    allowances = (SHORTNESS_WEIGHT / np.sqrt(np.minimum(block_counts, LONG_CLUSTER_BLOCKS))).astype(np.float32)
    distances = embeddings[rows] @ -embeddings.T
    distances += 1 - allowances
    distances -= allowances[rows, None]
    return distances


def cluster_frames(fbank: np.ndarray, frame_indices: np.ndarray) -> Clusters:
    """Cluster the speech frames at `frame_indices`. The clusters err towards too many, for the caller to merge."""
    single_cluster = Clusters(np.zeros(len(frame_indices), int), np.zeros((1, 1)))
    if len(frame_indices) < 2 * MIN_VOICE_BLOCKS * BLOCK_FRAMES:
        return single_cluster
    encoder = load_voice_encoder()
    activations = encoder.compute_block_activations(fbank, frame_indices)
    changes = _detect_changes(activations)
    if not len(changes):
        return single_cluster
    segment_starts = np.r_[0, changes]
    block_counts = np.diff(segment_starts, append=len(activations))
    segment_labels, distances = _merge_segments(np.add.reduceat(activations, segment_starts), block_counts)
    if len(distances) == 1:
        return single_cluster
    boundaries = [_find_nearest_pause(frame_indices, start * BLOCK_FRAMES) for start in changes]
    return Clusters(segment_labels.repeat(np.diff([0, *boundaries, len(frame_indices)])), distances)


def _detect_changes(activations: np.ndarray) -> np.ndarray:
    """Return the block indices at which the distance between the preceding and the following window peaks."""
    # Window k precedes boundaries[k], and window k + WINDOW_BLOCKS follows it.
    window_ends = np.arange(MIN_SEGMENT_BLOCKS, len(activations) - MIN_SEGMENT_BLOCKS + WINDOW_BLOCKS + 1)
    boundaries = window_ends[:-WINDOW_BLOCKS]
    starts = np.maximum(window_ends - WINDOW_BLOCKS, 0)
    ends = np.minimum(window_ends, len(activations))
    embeddings = _embed_windows(activations, starts, ends)
    allowances = SHORTNESS_WEIGHT / np.sqrt(ends - starts)
    similarities = np.einsum("wd,wd->w", embeddings[:-WINDOW_BLOCKS], embeddings[WINDOW_BLOCKS:])
    distances = 1 - similarities - allowances[:-WINDOW_BLOCKS] - allowances[WINDOW_BLOCKS:]
    candidates = np.flatnonzero(distances > MIN_CANDIDATE_DISTANCE)
    neighbors = candidates[:, None] + np.arange(1 - MIN_SEGMENT_BLOCKS, MIN_SEGMENT_BLOCKS)
    nearby_peaks = neighbors[np.arange(len(neighbors)), distances.take(neighbors, mode="clip").argmax(axis=1)]
    is_peak = np.maximum(nearby_peaks, 0) == candidates  # of equal distances, the first
    return boundaries[candidates[is_peak]]


def _embed_windows(activations: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the embedding of the mean of each activations[start:end]. `starts` and `ends` are sorted."""
    embeddings = []
    for rows in iterate_blocks(len(starts), activations.shape[1], 1 << 15):
        block_indices = np.arange(starts[rows.start], ends[rows.stop - 1])
        is_inside = (starts[rows, None] <= block_indices) & (block_indices < ends[rows, None])
        weights = np.divide(is_inside, (ends[rows] - starts[rows])[:, None], dtype=np.float32)
        embeddings.append(load_voice_encoder().embed_activations(weights @ activations[block_indices]))
    return np.concatenate(embeddings)


def _merge_segments(activation_sums: np.ndarray, block_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the nearest clusters up to MAX_MERGE_DISTANCE. Return each segment's cluster, and the clusters' distances.

    Each cluster's nearest distance is kept, so that a merge does not search the whole matrix.
    """
    encoder = load_voice_encoder()
    embeddings = encoder.embed_activations(activation_sums / block_counts[:, None])
    distances = compute_distances(embeddings, block_counts)
    np.fill_diagonal(distances, np.inf)
    nearest_distances = distances.min(axis=1)
    labels = np.arange(len(block_counts))
    is_merged = np.zeros(len(labels), bool)
    while nearest_distances[target := int(nearest_distances.argmin())] < MAX_MERGE_DISTANCE:
        source = int(distances[target].argmin())
        if distances[target, source] > nearest_distances[target]:  # its neighbor has since been merged
            nearest_distances[target] = distances[target, source]
            continue
        if np.count_nonzero(~is_merged) == 2 and distances[target, source] > MIN_CANDIDATE_DISTANCE:
            break
        labels[labels == source] = target
        is_merged[source] = True
        activation_sums[target] += activation_sums[source]
        block_counts[target] += block_counts[source]
        embeddings[target] = encoder.embed_activations(activation_sums[target] / block_counts[target])
        row = np.where(is_merged, np.inf, compute_distances(embeddings, block_counts, target))
        row[target] = np.inf
        distances[target] = distances[:, target] = row
        distances[source] = distances[:, source] = np.inf
        nearest_distances = np.minimum(nearest_distances, row)
        nearest_distances[[source, target]] = np.inf, row.min()
    clusters, labels = np.unique(labels, return_inverse=True)
    return labels, compute_distances(embeddings[clusters], block_counts[clusters])


def _find_nearest_pause(frame_indices: np.ndarray, position: int) -> int:
    """Move a boundary between speech frames to the longest pause within a block of it, if there is one."""
    gaps = np.diff(frame_indices[position - BLOCK_FRAMES : position + BLOCK_FRAMES + 1])
    return position if gaps.max() == 1 else position - BLOCK_FRAMES + 1 + int(gaps.argmax())

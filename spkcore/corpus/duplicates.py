"""Detection of one person under two speaker labels.

`find_similar_speakers` ranks probable duplicates when a corpus is inspected. `find_coincident_speakers` is the much
stricter test that runs whenever a back end is fitted, on vectors of any scale.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from spkcore.types.vector_set import VectorSet
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import compute_squared_norms, normalize_length, sum_by_group
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

DUPLICATE_SPEAKERS = "duplicate_speakers"

MIN_SIMILARITY_THRESHOLD = 0.5
MAX_SIMILARITY_THRESHOLD = 0.99
MAX_SAMPLED_SPEAKERS = 1000
MAD_TO_STD = 1.4826  # for a Gaussian
BLOCK_ELEMENTS = 1 << 18


def _compute_group_means(get_rows: Callable[[slice], np.ndarray], groups: np.ndarray, dimension: int) -> np.ndarray:
    """Average the rows of each group. `get_rows` supplies one block at a time, so the data is never copied whole."""
    row_counts = np.bincount(groups)
    sums = np.zeros((len(row_counts), dimension))
    for block in iterate_blocks(len(groups), dimension, max(BLOCK_ELEMENTS, sums.size)):
        sums += sum_by_group(get_rows(block), groups[block], len(row_counts))
    return sums / row_counts[:, None]


def _compute_speaker_directions(vector_set: VectorSet) -> tuple[pd.Index, np.ndarray]:
    """Return the sorted speakers, and the direction of the mean of each one's channel-centered unit vectors."""
    vectors = vector_set.vectors
    dimension = vectors.shape[1]
    labeled_rows = np.flatnonzero(vector_set.labels["speaker"] != "")
    speaker_indices, speaker_names = pd.factorize(vector_set.labels["speaker"].iloc[labeled_rows], sort=True)
    channel_indices, _ = pd.factorize(vector_set.labels["channel"].iloc[labeled_rows], sort=True)

    def get_vectors(block: slice) -> np.ndarray:
        return vectors[labeled_rows[block]].astype(float)

    channel_means = _compute_group_means(get_vectors, channel_indices, dimension)

    def get_unit_vectors(block: slice) -> np.ndarray:
        return normalize_length(vectors[labeled_rows[block]] - channel_means[channel_indices[block]], 1)

    speaker_means = _compute_group_means(get_unit_vectors, speaker_indices, dimension)
    return speaker_names, normalize_length(speaker_means, 1).astype(np.float32)


def _estimate_similarity_threshold(directions: np.ndarray) -> float:
    """Estimate the largest cosine among P unrelated pairs: the median plus sqrt(2 ln P) robust standard deviations."""
    speaker_count = len(directions)
    sample = directions[:: speaker_count // MAX_SAMPLED_SPEAKERS + 1]
    similarities = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    median = np.median(similarities)
    robust_std = MAD_TO_STD * np.median(np.abs(similarities - median))
    pair_count = speaker_count * (speaker_count - 1) / 2
    expected_maximum = median + robust_std * np.sqrt(2 * np.log(pair_count))
    return np.clip(expected_maximum, MIN_SIMILARITY_THRESHOLD, MAX_SIMILARITY_THRESHOLD)


def find_similar_speakers(vector_set: VectorSet, max_pairs: int = 100) -> pd.DataFrame:
    """List the pairs of speakers who may be one person, most similar first: `speaker`, `other` and `similarity`.

    The similarity is the cosine between two speakers' mean vectors, after centering each channel. A pair is listed if
    it exceeds both 0.5 and the expected maximum over unrelated pairs.
    """
    names, directions = _compute_speaker_directions(vector_set)
    pairs = pd.DataFrame({"speaker": names[:0], "other": names[:0], "similarity": np.empty(0)})
    if len(names) < 3:
        return pairs
    threshold = _estimate_similarity_threshold(directions)
    for block in iterate_blocks(len(names), len(names)):
        similarities = np.triu(directions[block] @ directions.T, block.start + 1)
        rows, columns = np.nonzero(similarities > threshold)
        block_pairs = pd.DataFrame(
            {"speaker": names[block][rows], "other": names[columns], "similarity": similarities[rows, columns]}
        )
        pairs = pd.concat([pairs, block_pairs]).nlargest(max_pairs, "similarity")
    return pairs.reset_index(drop=True)


def _find_nearest_neighbors(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each point's nearest other point, and the squared distance to it."""
    neighbors = np.empty(len(points), int)
    squared_distances = np.empty(len(points))
    squared_norms = compute_squared_norms(points)
    for block in iterate_blocks(len(points), len(points), 4 * BLOCK_ELEMENTS):
        # A row's own squared norm does not affect its minimum, so it is added afterwards.
        partial_distances = (-2 * points[block]) @ points.T
        partial_distances += squared_norms
        np.fill_diagonal(partial_distances[:, block], np.inf)
        neighbors[block] = partial_distances.argmin(axis=1)
        squared_distances[block] = partial_distances.min(axis=1) + squared_norms[block]
    return neighbors, squared_distances


def find_coincident_speakers(
    vectors: np.ndarray, speaker_indices: np.ndarray, speaker_names: Sequence | np.ndarray
) -> pd.DataFrame:
    """List the pairs of speakers whose mean vectors coincide or nearly so: `speaker` and `other`.

    A pair is listed if it is ten times closer than the median speaker is to its nearest neighbor. Each dimension is
    scaled by its spread, so that none dominates. `speaker_indices` gives each row's index into `speaker_names`.
    """
    dimension = vectors.shape[1]
    global_mean = vectors.mean(axis=0, dtype=np.float64)
    means = _compute_group_means(lambda block: vectors[block] - global_mean, speaker_indices, dimension)
    spread = np.sqrt(np.mean(means**2, axis=0))
    means /= np.where(spread > 0, spread, 1)

    neighbors, squared_distances = _find_nearest_neighbors(means)
    # In few dimensions, or among very many speakers, some pair is ten times closer by chance, so the ratio shrinks.
    squared_ratio = min(0.01, (0.01 / len(means)) ** (2 / dimension))
    rounding_error = 1e-12 * compute_squared_norms(means).mean()
    is_close = squared_distances <= max(squared_ratio * np.median(squared_distances), rounding_error)
    index_pairs = {tuple(sorted((index, neighbors[index]))) for index in np.flatnonzero(is_close).tolist()}
    name_pairs = [(speaker_names[first], speaker_names[second]) for first, second in sorted(index_pairs)]
    return pd.DataFrame(name_pairs, columns=["speaker", "other"])


def report_duplicate_speakers(pairs: pd.DataFrame) -> tuple[Notice, ...]:
    """Return a notice that lists the pairs from either detector, or nothing if there are none."""
    if pairs.empty:
        return ()
    names = [f"{speaker} and {other}" for speaker, other in zip(pairs["speaker"], pairs["other"], strict=True)]
    return (Notice(DUPLICATE_SPEAKERS, f"These speakers may be one person: {format_truncated_list(names)}."),)

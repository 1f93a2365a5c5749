"""Detection of vectors that are copies of test vectors, exactly or up to rounding and length normalization."""

import numpy as np

from spkcore.types.labels import encode_labels
from spkcore.types.vector_set import VectorSet
from spkcore.utils.arrays import iterate_blocks
from spkcore.utils.linalg import compute_squared_norms, normalize_length, sum_by_group

REPEATED_VECTORS = "repeated_vectors_excluded"  # a notice code

MAX_COPY_DISTANCE = 0.02  # RMS over the dimensions, in within-speaker standard deviations
MIN_RELATIVE_SCALE = 1e-3  # of a dimension's overall standard deviation
MAX_SCALE_ROWS = 2000
SKETCH_DIMENSION = 8
BLOCK_ELEMENTS = 1 << 17
NEIGHBOR_COUNT = 8
MIN_NORMALIZED_DIMENSION = 8


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to unit length, unless they have so few dimensions that unrelated rows could share a direction."""
    vectors = vectors.astype(float)
    return normalize_length(vectors, 1) if vectors.shape[1] >= MIN_NORMALIZED_DIMENSION else vectors


def _estimate_scales(vector_set: VectorSet) -> np.ndarray:
    """Estimate each dimension's within-speaker standard deviation, from the rows of the first speakers."""
    speakers = encode_labels(vector_set.labels["speaker"])
    rows = np.argsort(-speakers, kind="stable")[:MAX_SCALE_ROWS]
    _, speakers, row_counts = np.unique(speakers[rows], return_inverse=True, return_counts=True)
    vectors = _normalize_rows(vector_set.vectors[rows])
    deviations = vectors - (sum_by_group(vectors, speakers, len(row_counts)) / row_counts[:, None])[speakers]
    scales = np.sqrt(np.sum(deviations**2, axis=0) / max(1, len(rows) - len(row_counts)))
    scales = np.maximum(scales, MIN_RELATIVE_SCALE * vectors.std(axis=0))
    return np.where(scales > 0, scales, 1)


class CopyIndex:
    """Finds copies of the rows of `test_set`: candidates by a k-d tree on a random projection, then a full check."""

    def __init__(self, test_set: VectorSet) -> None:
        from scipy.spatial import KDTree

        self._vectors = test_set.vectors
        dimension = self._vectors.shape[1]
        self._scales = _estimate_scales(test_set) * np.sqrt(dimension)
        self._sketch_matrix = np.random.default_rng(0).normal(size=(dimension, SKETCH_DIMENSION))
        self._sketch_matrix /= self._scales[:, None]
        self._tree = KDTree(self._compute_sketches(self._vectors))

    def _compute_sketches(self, vectors: np.ndarray) -> np.ndarray:
        sketches = np.empty((len(vectors), SKETCH_DIMENSION))
        for block in iterate_blocks(len(vectors), vectors.shape[1], BLOCK_ELEMENTS):
            sketches[block] = _normalize_rows(vectors[block]) @ self._sketch_matrix
        return sketches

    def _find_pairs(self, vectors: np.ndarray, sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of `vectors` and of the test set, for pairs that are copies."""
        test_count, dimension = self._vectors.shape
        # In few dimensions unrelated vectors come close by chance, so the tolerance shrinks.
        tolerance = min(MAX_COPY_DISTANCE, (0.001 / (test_count * max(1, len(vectors)))) ** (1 / dimension))
        radius = 2 * tolerance * np.sqrt(SKETCH_DIMENSION)
        _, neighbors = self._tree.query(sketches, NEIGHBOR_COUNT, distance_upper_bound=radius)
        rows, ranks = np.nonzero(neighbors < test_count)
        test_rows = neighbors[rows, ranks]
        is_copy = np.empty(len(rows), bool)
        for block in iterate_blocks(len(rows), dimension):
            differences = _normalize_rows(vectors[rows[block]]) - _normalize_rows(self._vectors[test_rows[block]])
            is_copy[block] = compute_squared_norms(differences / self._scales) <= tolerance**2
        return rows[is_copy], test_rows[is_copy]

    def find_originals(self) -> np.ndarray:
        """Return, for each row of the test set, the first row that it is a copy of. That may be the row itself."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        pairs = self._find_pairs(self._vectors, self._tree.data)
        graph = coo_array((np.ones(len(pairs[0]), bool), pairs), shape=(len(self._vectors),) * 2)
        _, groups = connected_components(graph, directed=False)
        return np.unique(groups, return_index=True)[1][groups]

    def find_copies(self, vectors: np.ndarray) -> np.ndarray:
        """Return a mask of the rows of `vectors` that are copies of a test vector."""
        rows, _ = self._find_pairs(vectors, self._compute_sketches(vectors))
        return np.bincount(rows, minlength=len(vectors)) > 0

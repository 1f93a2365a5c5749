"""Synthetic labeled vectors for the tests of projections, scorers and back ends."""

import numpy as np

from spkcore.types.labels import build_label_table
from spkcore.types.vector_set import VectorSet


def generate_vectors(counts, dimension, seed=0):
    """Return correlated vectors and their speakers, shuffled, given each speaker's number of recordings."""
    rng = np.random.default_rng(seed)
    speakers = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    centers = rng.normal(size=(len(counts), dimension)) * np.linspace(2, 0.5, dimension)
    mixing = np.eye(dimension) + 0.5 * rng.normal(size=(dimension, dimension)) / np.sqrt(dimension)
    return 3 + centers[speakers] + rng.normal(size=(len(speakers), dimension)) @ mixing, speakers


def build_vector_set(X, speakers, **columns):
    """Return a VectorSet with the ids "row-0", "row-1", ... and the speakers "s0", "s1", ..."""
    labels = {"id": [f"row-{row}" for row in range(len(X))], "speaker": [f"s{speaker}" for speaker in speakers]}
    return VectorSet(X, build_label_table(labels | columns))

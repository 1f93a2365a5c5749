"""Labeled training vectors, and the cache of the stages that are computed from them."""

import copy
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from spkcore.utils.arrays import split_rows, validate_vectors
from spkcore.utils.cache import LruCache
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

P = ParamSpec("P")
T = TypeVar("T")

CACHE_BYTES = 1 << 29
MAX_RANK = 10_000
"""The limit on min(N, D). A covariance matrix of this size takes 800 MB."""
MAX_DOUBLE_PRECISION_ROWS = 4096
"""With more rows than this, products of whitened vectors are computed in float32."""
MAX_UPCAST_SIZE = 1 << 25
"""Up to this many float16 values are converted once, since converting them takes longer than projecting them."""


def _factorize_labels(labels: Any, row_count: int, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's label index, from 0 in order of appearance, and the distinct labels."""
    if np.shape(labels) != (row_count,):
        label_count = 0 if labels is None else np.size(labels)
        raise InputError(f"There are {row_count} vectors, but {label_count} {kind} labels.")
    indices, names = pd.factorize(pd.Series(labels))
    if (indices < 0).any():
        raise InputError(f"The vector in row {indices.argmin()} has no {kind} label.")
    return indices, names.to_numpy()


class Training:
    """Validated training vectors with their labels.

    Attributes
    ----------
    X : ndarray of shape (N, D)
    speakers, sources, channels : ndarray of shape (N,)
        Each row's speaker, source recording and channel, as indices from 0.
    speaker_names, channel_names : ndarray
        The labels that those indices stand for.
    counts : ndarray of shape (S,)
        The number of rows of each speaker.
    min_repeats_per_dimension : float
        The within-speaker scatter is regularized if N - S is below this multiple of its dimension.
    is_whitened : bool
        Whether the within-speaker scatter is known to be well conditioned.
    """

    min_repeats_per_dimension = 1.0
    is_whitened = False

    def __init__(self, X: Any, speakers: Any, sources: Any = None, channels: Any = None, ids: Any = None) -> None:
        self.X = validate_vectors(X, ids=ids)
        if self.X.dtype == np.float16 and self.X.size <= MAX_UPCAST_SIZE:
            self.X = self.X.astype(np.float32)
        row_count, dimension = self.X.shape
        if min(row_count, dimension) > MAX_RANK:
            raise InputError(
                f"{row_count} vectors of {dimension} dimensions are too many: one must be {MAX_RANK} or less."
            )
        self.speakers, self.speaker_names = _factorize_labels(speakers, row_count, "speaker")
        self.sources = np.arange(row_count) if sources is None else _factorize_labels(sources, row_count, "source")[0]
        if channels is None:
            channels = np.full(row_count, "")
        self.channels, self.channel_names = _factorize_labels(channels, row_count, "channel")
        if len(self.speaker_names) < 2:
            raise InputError(f"Training needs at least two speakers, but there is {'one' if row_count else 'none'}.")
        self.counts = np.bincount(self.speakers)
        self.notes = self._check_repeats()
        self.cache = LruCache(CACHE_BYTES)
        self.cache_key: Hashable = None

    def _check_repeats(self) -> tuple[Notice, ...]:
        """Report the speakers who have a single source recording, and refuse a set in which all do."""
        row_count = len(self.X)
        speaker_of_source = pd.unique(self.speakers * row_count + self.sources) // row_count
        has_one_source = np.bincount(speaker_of_source) == 1
        speaker_count = len(has_one_source)
        single_count = has_one_source.sum()
        if single_count == speaker_count:
            raise InputError(
                f"Speakers need repeat recordings, but each of these {speaker_count} speakers has only one."
            )
        if not single_count:
            return ()
        verb = "has" if single_count == 1 else "have"
        text = (
            f"{single_count} of the {speaker_count} speakers {verb} only one recording, which cannot show "
            f"within-speaker variation: {format_truncated_list(self.speaker_names[has_one_source])}."
        )
        return (Notice("single_recording_speakers", text),)

    @property
    def nbytes(self) -> int:
        """The size of the vectors, which is what this object costs in a cache."""
        return self.X.nbytes

    @property
    def whitened_dtype(self) -> type:
        """The precision of products of all rows after whitening: float32 for many rows of at most that precision."""
        return np.float32 if len(self.X) > MAX_DOUBLE_PRECISION_ROWS and self.X.itemsize < 8 else np.float64

    @property
    def compute_dtype(self) -> type:
        """The precision of products over all rows. Unless they are whitened, float32 is only for large, wide sets."""
        row_count, dimension = self.X.shape
        is_large = dimension > 512 and row_count * dimension * min(row_count, dimension) > 3e10
        return self.whitened_dtype if is_large or self.is_whitened else np.float64

    @property
    def storage_dtype(self) -> type:
        """The precision in which a transformed copy of all rows is held."""
        return self.compute_dtype if len(self.X) < 100_000 else np.float32

    def group_rows_by_speaker(self) -> list[np.ndarray]:
        """Return the row indices of each speaker."""
        return split_rows(np.argsort(self.speakers, kind="stable"), self.counts)

    def replace_vectors(self, X: np.ndarray, cache_key: Hashable) -> Self:
        """Return a copy with transformed vectors and the same cache. `cache_key` must identify the transform."""
        transformed = copy.copy(self)
        transformed.X = X
        transformed.cache_key = (self.cache_key, cache_key)
        return transformed


def stage(function: Callable[Concatenate[Training, P], T]) -> Callable[Concatenate[Training, P], T]:
    """Cache a function of the training data on its other arguments. Results are shared, so never modify one."""

    @wraps(function)
    def call_cached(data: Training, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (function, data.cache_key, args, tuple(sorted(kwargs.items())))
        return data.cache.get_or_compute(key, lambda: function(data, *args, **kwargs))

    return call_cached

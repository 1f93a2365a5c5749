"""Validation and blockwise iteration of vector arrays. Saved models run on these, so only NumPy is imported."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from spkcore.utils.errors import InputError

MAX_MAGNITUDE = 1e15
"""Squares of values up to this magnitude can be summed in float32 without overflow."""


def iterate_blocks(row_count: int, row_width: int, max_elements: int = 1 << 22) -> Iterator[slice]:
    """Yield slices that cover `row_count` rows, each with about `max_elements` values and at least one row."""
    step = max(1, max_elements // max(1, row_width))
    return (slice(start, min(start + step, row_count)) for start in range(0, row_count, step))


def split_rows(rows: np.ndarray, counts: Sequence[int] | np.ndarray) -> list[np.ndarray]:
    """Return views of consecutive groups of `counts` rows, several times as fast as `np.split`."""
    boundaries = [0, *np.cumsum(counts).tolist()]
    return [rows[start:stop] for start, stop in pairwise(boundaries)]


def validate_vectors(
    X: Any, dimension: int | None = None, ids: Sequence[str] | None = None, name: str = "vectors"
) -> np.ndarray:
    """Return `X` as a finite (N, D) float array, with D = `dimension` if that is given.

    Error messages call the array `name`, and identify a bad row by its entry in `ids` or else by its index.
    """
    try:
        X = np.asarray(X)
        if X.dtype.kind != "f":
            X = X.astype(np.float64, casting="unsafe" if X.dtype == object else "same_kind")
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be rows of real numbers, all of one length.") from None
    if X.ndim != 2 or not X.shape[1]:
        raise InputError(f"The {name} must form a 2-D array with one vector in each row, but their shape is {X.shape}.")
    if dimension is not None and X.shape[1] != dimension:
        raise InputError(f"The {name} have {X.shape[1]} dimensions, but the model takes {dimension}.")
    max_magnitude = min(MAX_MAGNITUDE, float(np.finfo(X.dtype).max))
    for block in iterate_blocks(*X.shape):
        is_valid = np.abs(X[block]) <= max_magnitude
        if not is_valid.all():
            row = block.start + int(is_valid.all(axis=1).argmin())
            location = f"Row {row} of the {name}" if ids is None else f"The vector {ids[row]!r}"
            raise InputError(f"{location} holds NaN, infinity or a value beyond {MAX_MAGNITUDE:g}.")
    return X

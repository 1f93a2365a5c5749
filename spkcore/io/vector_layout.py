"""What the vector formats share: finding the columns of a vector, stacking vectors, and size limits."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spkcore.io.headers import find_columns
from spkcore.io.labels import LABEL_COLUMN_ALIASES
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

VECTOR_COLUMN_ALIASES = {
    "vectors": "vectors vector embeddings embedding embs emb xvectors xvector ivectors ivector features x"
}
MAX_COLUMN_NUMBER_DIGITS = 7
DIMENSION_PREFIX = "dim_"  # of the columns that write_vectors writes


class ParsedVectors(NamedTuple):
    """The vectors of a file and whichever label columns it has, before validation."""

    vectors: np.ndarray
    columns: pd.DataFrame


class NumberedColumn(NamedTuple):
    """A column such as `x12`: the number in its name, and its index in the header."""

    number: int
    header_index: int


def check_vector_limits(row_count: int, dimension: int, source_name: str) -> None:
    """Reject a set of vectors that exceeds the size limits."""
    limits.check_limit(row_count, limits.MAX_RECORDINGS, source_name, "vectors")
    limits.check_limit(dimension, limits.MAX_DIMENSIONS, source_name, "dimensions")
    limits.check_limit(row_count * dimension, limits.MAX_VALUES, source_name, "values")


def find_vector_column(header: Sequence[str], source_name: str) -> int | None:
    """Return the index of the column or array whose name says that it holds whole vectors."""
    return find_columns(header, VECTOR_COLUMN_ALIASES, source_name).get("vectors")


def find_numbered_columns(header: Sequence[str]) -> list[NumberedColumn]:
    """Return the largest group of columns with a common prefix, such as `x0, x1, ...`, sorted by number."""
    columns_by_prefix = defaultdict(list)
    for index, name in enumerate(header):
        prefix = name.rstrip("0123456789")
        digits = name[len(prefix) :]
        if 0 < len(digits) <= MAX_COLUMN_NUMBER_DIGITS:
            columns_by_prefix[prefix.casefold()].append(NumberedColumn(int(digits), index))
    largest_group: list[NumberedColumn] = max(columns_by_prefix.values(), key=len, default=[])
    return sorted(largest_group)


def find_dimension_columns(
    header: Sequence[str], is_numeric: Sequence[bool], source_name: str, notes: list[Notice]
) -> list[int]:
    """Return the indices of the columns that form the vector.

    Numbered columns take precedence. Otherwise every numeric column that is not a label is used, with a note, so that
    an unrelated numeric column cannot become a dimension unnoticed.
    """
    label_indices = find_columns(header, LABEL_COLUMN_ALIASES, source_name).values()
    numeric_indices = [
        index for index, name in enumerate(header) if name and is_numeric[index] and index not in label_indices
    ]
    numbered_columns = find_numbered_columns(header)
    if len(numbered_columns) == 1 and (first_name := f"{DIMENSION_PREFIX}0") in header:
        return [header.index(first_name)]
    if len(numbered_columns) > 1 or (numbered_columns and len(numeric_indices) < 2):
        indices = [column.header_index for column in numbered_columns]
        gaps = np.flatnonzero(np.diff([column.number for column in numbered_columns]) != 1)
        if len(gaps):
            last_name = header[indices[gaps[0]]]
            raise InputError(f"{source_name} skips or repeats a dimension after the column {last_name!r}.")
        return indices
    if len(numeric_indices) < 2:
        raise InputError(
            f"{source_name} has neither a column named path nor columns of vectors; it starts {header[0][:60]!r}."
        )
    message = (
        f"In {source_name}, the {len(numeric_indices)} columns of numbers from {header[numeric_indices[0]]!r} on "
        "are the vector."
    )
    notes.append(Notice("vector_columns_inferred", message))
    return numeric_indices


def stack_list_column(lists: pa.ChunkedArray, source_name: str) -> np.ndarray:
    """Convert an Arrow column of equally long lists to a matrix."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    ragged_rows = np.flatnonzero(lengths != lengths[0])
    if len(ragged_rows):
        row = ragged_rows[0]
        raise InputError(f"In {source_name}, vector {row + 1} has {lengths[row]} values and the first {lengths[0]}.")
    values = pc.list_flatten(lists)
    if values.type != pa.float32():
        values = values.cast(pa.float64())
    return np.array(values).reshape(len(lists), -1)


def stack_keyed_vectors(entries: Iterable[tuple[str, np.ndarray]], source_name: str) -> ParsedVectors:
    """Stack pairs of an id and a vector, checking the limits as they arrive."""
    ids: list[str] = []
    rows: list[np.ndarray] = []
    for key, array in entries:
        if array.shape not in ((array.size,), (1, array.size)) or array.dtype.kind not in "fiu":
            raise InputError(f"In {source_name}, {key!r} is not one vector of numbers: its shape is {array.shape}.")
        if rows and array.size != rows[0].size:
            raise InputError(f"In {source_name}, {key!r} has {array.size} values and {ids[0]!r} has {rows[0].size}.")
        ids.append(key)
        rows.append(array.ravel())
        check_vector_limits(len(rows), array.size, source_name)
    return ParsedVectors(np.array(rows), pd.DataFrame({"id": ids}))

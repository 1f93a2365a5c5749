"""Vectors in Parquet files. `pyarrow.parquet` is slow to import, so it is imported on use."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spkcore.io.files import check_uncompressed_size, translate_read_errors
from spkcore.io.headers import find_columns
from spkcore.io.labels import LABEL_COLUMN_ALIASES, rename_label_columns
from spkcore.io.vector_layout import (
    ParsedVectors,
    check_vector_limits,
    find_dimension_columns,
    find_vector_column,
    stack_list_column,
)
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

LIST_TYPES = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
PANDAS_INDEX_COLUMN = "__index_level_0__"
BATCH_ROW_COUNT = 1024
# A few bytes can encode billions of equal values, and only a column's metadata counts them before they are decoded.
# Arrow aborts the process that reads damaged metadata of a column, so a child process reads it.
COUNT_VALUES_SCRIPT = """
import sys
import pyarrow.parquet as pq
metadata = pq.read_metadata(sys.argv[1])
groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
print(max(sum(group.column(index).num_values for group in groups) for index in range(metadata.num_columns)))
"""
DECODED_BYTES_PER_VALUE = 12  # with the levels that say which list it is in


def _check_list_sizes(path: Path, row_count: int) -> None:
    """Reject a file whose longest column of lists exceeds the limits, without decoding it."""
    result = subprocess.run([sys.executable, "-P", "-c", COUNT_VALUES_SCRIPT, path], capture_output=True, check=False)
    value_count = int(result.stdout)  # raises ValueError if the metadata is damaged
    check_vector_limits(row_count, value_count // max(row_count, 1), path.name)
    check_uncompressed_size(path, value_count * DECODED_BYTES_PER_VALUE)


def _measure_decoded_size(column: pa.Array) -> int:
    if pa.types.is_dictionary(column.type) and column.type.value_type in TEXT_TYPES:
        return pc.sum(pc.binary_length(column.dictionary).take(column.indices), min_count=0).as_py()
    return column.get_total_buffer_size()


def _read_within_limits(path: Path) -> pa.Table:
    import pyarrow.parquet as pq

    text_columns = [field.name for field in pq.read_schema(path) if field.type in TEXT_TYPES]
    with pq.ParquetFile(path, read_dictionary=text_columns) as file:  # so that a long text is not decoded for each row
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_uncompressed_size(path, sum(group.total_byte_size for group in row_groups))
        limits.check_limit(file.metadata.num_rows, limits.MAX_RECORDINGS, path.name, "vectors")
        if any(pa.types.is_nested(field.type) for field in file.schema_arrow):
            _check_list_sizes(path, file.metadata.num_rows)
        batches = []
        byte_count = 0
        for batch in file.iter_batches(BATCH_ROW_COUNT):
            byte_count += sum(map(_measure_decoded_size, batch.columns))
            check_uncompressed_size(path, byte_count)
            columns = [
                column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
                for column in batch.columns
            ]
            batches.append(pa.record_batch(columns, batch.schema.names))
    table = pa.Table.from_batches(batches)
    table.validate(full=True)
    return table


def _extract_vectors(table: pa.Table, source_name: str, notes: list[Notice]) -> tuple[np.ndarray, list[int]]:
    """Return the vectors, and the indices of the columns that hold them."""
    column_types = table.schema.types
    list_columns = [index for index, column_type in enumerate(column_types) if isinstance(column_type, LIST_TYPES)]
    if not list_columns:
        is_numeric = [pa.types.is_floating(column_type) for column_type in column_types]
        indices = find_dimension_columns(table.column_names, is_numeric, source_name, notes)
        return np.column_stack([table[index].to_numpy() for index in indices]), indices
    vector_column = list_columns[0] if len(list_columns) == 1 else find_vector_column(table.column_names, source_name)
    if vector_column is None:
        raise InputError(f"{source_name} has several columns of lists: name the right one 'vector'.")
    return stack_list_column(table[vector_column], source_name), [vector_column]


def read_parquet_vectors(path: Path, notes: list[Notice]) -> ParsedVectors:
    """Read vectors from one column of lists, or from one column for each dimension."""
    with translate_read_errors(path, "a Parquet table", pa.ArrowException, IndexError):
        table = _read_within_limits(path)
        vectors, vector_columns = _extract_vectors(table, path.name, notes)
        header = table.column_names
        columns = {
            header[index]: table[index].cast(pa.string()).to_pandas()
            for index in sorted(set(range(len(header))) - set(vector_columns))
            if not pa.types.is_nested(table[index].type)
        }
        if PANDAS_INDEX_COLUMN in columns and not find_columns(header, {"id": LABEL_COLUMN_ALIASES["id"]}, path.name):
            columns["id"] = columns.pop(PANDAS_INDEX_COLUMN)
        return ParsedVectors(vectors, rename_label_columns(columns, len(table), path.name))


def write_parquet_vectors(path: Path, vectors: np.ndarray, labels: pd.DataFrame) -> None:
    """Write the label columns and a column `vector` of fixed-size lists."""
    import pyarrow.parquet as pq

    lists = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    pq.write_table(pa.table({**labels, "vector": lists}), path)

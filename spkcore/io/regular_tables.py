"""The reader of long, narrow tables as programs write them: one row in each line, and no quotes, padding or remarks.

Arrow's CSV reader parses those three times as fast as `read_table`, in a tenth of the memory, because it never holds
the whole text. Any other file raises IrregularTableError, and `read_table` then reads it or explains its fault.
"""

from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from spkcore.io.files import translate_read_errors
from spkcore.io.headers import ColumnAliases, normalize_keyword
from spkcore.io.tables import SUMMARY_KEYWORDS, Table, convert_to_categorical, has_matching_cell, parse_rows
from spkcore.utils import limits
from spkcore.utils.arrays import split_rows
from spkcore.utils.errors import InputError

HEAD_CHARACTERS = 1 << 17
BLOCK_BYTES = 1 << 22  # Arrow builds a dictionary for each block, so smaller ones hash and store an id more often.
IRREGULAR_CELL_PATTERN = r'^$|["\pC\pZ]'  # empty, or with a quote, a control character or a space


class IrregularTableError(InputError):
    """The file needs `read_table`."""


class RegularTable(NamedTuple):
    """The rows below any header, with the methods of `Table` that parse them."""

    columns: list[pd.Categorical | np.ndarray]

    def parse_categories(self, column: int) -> pd.Categorical:
        return self.columns[column]

    def parse_numbers(self, columns: Sequence[int]) -> np.ndarray:
        return np.column_stack([self.columns[column] for column in columns])

    def make_row_error(self, row: int | np.integer, cause: str) -> InputError:
        """Only `read_table` knows the line of `row`."""
        return IrregularTableError(cause)


def read_table_head(path: Path, aliases: ColumnAliases) -> Table:
    """Read the first rows of a staged file, from which to infer its columns."""
    with translate_read_errors(path, "a table", pa.ArrowException), path.open(encoding="utf-8-sig") as file:
        limits.check_limit(path.stat().st_size, limits.MAX_TABLE_BYTES, path.name, "bytes")
        head = parse_rows(path, [file.read(HEAD_CHARACTERS) + file.readline(HEAD_CHARACTERS)], aliases)
    if head.notes or head.line_numbers[0] != 1:
        raise IrregularTableError(f"{path.name} has a title, units or a summary.")
    return head


def _iterate_line_blocks(file: BufferedReader) -> Iterator[pa.Buffer]:
    """Yield blocks of whole lines in one reused buffer. Arrow's streaming reader would hold 32 blocks at once."""
    buffer = np.empty(BLOCK_BYTES + HEAD_CHARACTERS, np.uint8).data
    while byte_count := file.readinto(buffer[:BLOCK_BYTES]):
        line_end = file.readline(HEAD_CHARACTERS)
        if len(line_end) == HEAD_CHARACTERS:
            raise IrregularTableError("A line is too long for the buffer.")
        buffer[byte_count : byte_count + len(line_end)] = line_end
        yield pa.py_buffer(buffer[: byte_count + len(line_end)])


def read_regular_table(
    path: Path, head: Table, has_header: bool, number_column: int | None, max_rows: int
) -> RegularTable:
    """Read the whole file that starts with `head`. Every column but `number_column` is text."""
    column_types = {  # Only the distinct cells are checked for UTF-8, in `_merge_dictionaries`.
        str(index): pa.float64() if index == number_column else pa.dictionary(pa.int32(), pa.binary())
        for index in range(head.column_count)
    }
    blocks: list[pa.Table] = []
    row_count = 0
    with translate_read_errors(path, "a table", pa.ArrowException), path.open("rb") as file:
        delimiter = head.separator or ("\t" if b"\t" in file.read(HEAD_CHARACTERS) else " ")
        file.seek(0)
        for text in _iterate_line_blocks(file):
            block = pyarrow.csv.read_csv(
                text,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(text),
                    skip_rows=int(has_header and not blocks),
                    column_names=list(column_types),
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=column_types, null_values=[]),
            )
            blocks.append(block)
            row_count += len(block)
            limits.check_limit(row_count, max_rows, path.name, "rows or more")
        if not row_count:
            raise IrregularTableError(f"{path.name} has no rows.")
        columns = [
            cells.to_numpy() if index == number_column else _merge_dictionaries(cells, path.name)
            for index, cells in enumerate(pa.concat_tables(blocks).columns)
        ]

    if has_header:
        first_text_column = next(column for column in columns if isinstance(column, pd.Categorical))
        repeats_header = first_text_column.categories.isin(head.first_row).any()
        if repeats_header or normalize_keyword(str(columns[0][-1])) in SUMMARY_KEYWORDS:
            raise IrregularTableError(f"{path.name} repeats its header, or ends with a summary.")
    return RegularTable(columns)


def _merge_dictionaries(cells: pa.ChunkedArray, source_name: str) -> pd.Categorical:
    """Convert chunks that have a dictionary each. Arrow's `unify_dictionaries` would copy every 32-bit index."""
    dictionaries = pa.chunked_array(chunk.dictionary.cast(pa.string()) for chunk in cells.chunks)
    entries = convert_to_categorical(dictionaries.dictionary_encode())
    if has_matching_cell(entries.categories, IRREGULAR_CELL_PATTERN):
        raise IrregularTableError(f"{source_name} has empty, quoted or padded cells.")
    chunk_codes = split_rows(entries.codes, [len(dictionary) for dictionary in dictionaries.chunks])
    row_codes = [codes.take(chunk.indices.to_numpy()) for codes, chunk in zip(chunk_codes, cells.chunks, strict=True)]
    return pd.Categorical.from_codes(np.concatenate(row_codes), dtype=entries.dtype, validate=False)

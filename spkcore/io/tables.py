"""The reader of all text tables: manifests, vectors, keys and scores."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spkcore.io.cells import split_cells
from spkcore.io.csv_export import FORMULA_PATTERN
from spkcore.io.files import translate_read_errors
from spkcore.io.headers import ColumnAliases, TableStart, find_table_start, normalize_keyword
from spkcore.io.staging import WORKBOOK_SUFFIX, get_format_suffix, stage_input
from spkcore.io.text import read_text_blocks
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

TABLE_SUFFIXES = (".csv", ".tsv", WORKBOOK_SUFFIX)
SAMPLE_ROW_COUNT = 200
NUMBER_PATTERN = r"[+\-−]?(([0-9]+[.,]?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|nan|inf|infinity)"
THOUSANDS_PATTERN = r"^[^,]*$|^-?[1-9][0-9]{0,2},[0-9]{3}$"  # a cell that does not prove a decimal comma
SUMMARY_KEYWORDS = {"total", "totals", "grandtotal", "subtotal", "sum", "average", "avg", "mean", "median", "count"}
SUMMARY_KEYWORDS |= {"std", "stdev", "stddev", "min", "max", "minimum", "maximum"}
NAME_LIKE_KEYWORDS = {"min", "max"}  # also people's names
UNIT_PATTERN = re.compile(  # one cell in a row of units or types below a header
    r"(?i)[(\[].*[)\]]|[-–—:%]*|m/f|f/m|units?|id|name|text|string"
    r"|(in )?(years?|yrs?|months|days|hours|minutes|seconds|secs?|s|ms|samples|k?hz|db|cm|kg)"
)


@dataclass(frozen=True)
class Table:
    """Trimmed text cells. Each block is a flat array of whole rows, in row-major order."""

    name: str
    blocks: list[pa.Array]
    column_count: int
    line_numbers: np.ndarray  # of each row in the file, from 1
    separator: str = ","
    notes: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return len(self.line_numbers)

    @property
    def first_row(self) -> list[str]:
        return self.blocks[0][: self.column_count].to_pylist()

    @property
    def last_row(self) -> list[str]:
        return self.blocks[-1][-self.column_count :].to_pylist()

    def get_leading_cells(self, row_count: int) -> pd.Series:
        """Return the cells of the first rows, in row-major order."""
        return self.blocks[0][: row_count * self.column_count].to_pandas()

    def sample_column(self, column: int) -> pd.Series:
        """Return the first cells of a column, to infer its content from."""
        return self.blocks[0][column : SAMPLE_ROW_COUNT * self.column_count : self.column_count].to_pandas()

    def drop_header(self) -> Self:
        """Return the table without its first row."""
        if len(self) == 1:
            raise InputError(f"{self.name} has a header and no rows.")
        blocks = [self.blocks[0][self.column_count :], *self.blocks[1:]]
        return replace(self, blocks=[block for block in blocks if len(block)], line_numbers=self.line_numbers[1:])

    def drop_last_row(self) -> Self:
        """Return the table without its last row."""
        blocks = [*self.blocks[:-1], self.blocks[-1][: -self.column_count]]
        return replace(self, blocks=[block for block in blocks if len(block)], line_numbers=self.line_numbers[:-1])

    def select_rows(self, row_mask: np.ndarray) -> Self:
        """Return the rows of a Boolean mask."""
        block_ends = np.cumsum([len(block) // self.column_count for block in self.blocks])
        block_masks = zip(self.blocks, np.split(row_mask, block_ends[:-1]), strict=True)
        blocks = [block.filter(np.repeat(mask, self.column_count)) for block, mask in block_masks if mask.any()]
        return replace(self, blocks=blocks, line_numbers=self.line_numbers[row_mask])

    def iterate_cells(self, columns: Sequence[int]) -> Iterator[pa.Array]:
        """Yield the cells of `columns` in row-major order, one block at a time."""
        for block in self.blocks:
            row_starts = np.arange(0, len(block), self.column_count)
            yield block.take((row_starts[:, None] + np.array(columns)).ravel())

    def parse_categories(self, column: int) -> pd.Categorical:
        """Return a column as text."""
        return convert_to_categorical(pa.chunked_array(self.iterate_cells([column])).dictionary_encode())

    def parse_strings(self, column: int) -> pd.Series:
        """Return `parse_categories` as a series of strings."""
        return pd.Series(self.parse_categories(column), dtype="str")

    def parse_numbers(self, columns: Sequence[int], *, empty_as_nan: bool = False) -> np.ndarray:
        """Return `columns` as a float array of shape (n_rows, len(columns))."""
        values = np.empty(len(self) * len(columns))
        offset = 0
        has_decimal_commas = False
        for cells in self.iterate_cells(columns):
            if empty_as_nan:
                cells = pc.if_else(pc.equal(cells, ""), "nan", cells)
            numbers = _cast_to_floats(cells)
            if numbers is None:
                has_decimal_commas = has_decimal_commas or self._has_decimal_commas(columns)
                respelled = pc.replace_substring(cells, "−", "-")
                numbers = _cast_to_floats(
                    pc.replace_substring(respelled, ",", ".") if has_decimal_commas else respelled
                )
            if numbers is None:
                texts = cells.to_pandas()
                invalid_index = int(np.argmin(is_number(texts) & (has_decimal_commas | ~texts.str.contains(","))))
                row, column_index = divmod(offset + invalid_index, len(columns))
                cause = (
                    f"column {columns[column_index] + 1} has {texts[invalid_index][:60]!r}, not a number such as -1.5"
                )
                raise self.make_row_error(row, cause)
            values[offset : offset + len(cells)] = numbers
            offset += len(cells)
        return values.reshape(len(self), len(columns))

    def _has_decimal_commas(self, columns: Sequence[int]) -> bool:
        """Test that no cell has a decimal point, and that the commas do not separate thousands, as in `1,234`."""
        cells = pa.chunked_array(self.iterate_cells(columns))
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return False
        return self.separator == ";" or not pc.all(pc.match_substring_regex(cells, THOUSANDS_PATTERN)).as_py()

    def make_row_error(self, row: int | np.integer, cause: str) -> InputError:
        """Create an error that names the file and the line of `row`."""
        return InputError(f"{self.name}, line {self.line_numbers[row]}: {cause}.")


def convert_to_categorical(cells: pa.ChunkedArray) -> pd.Categorical:
    """Convert chunks that share one dictionary, without the apostrophe that the CSV writer puts before a formula."""
    unescaped = cells.chunk(0).dictionary.to_pandas().str.replace(f"^'({FORMULA_PATTERN})", r"\1", regex=True)
    codes, categories = pd.factorize(unescaped)
    codes = pd.Categorical.from_codes(codes, categories).codes  # the narrowest integer type
    row_codes = np.concatenate([codes.take(chunk.indices.to_numpy()) for chunk in cells.chunks])
    return pd.Categorical.from_codes(row_codes, categories, validate=False)


def _cast_to_floats(cells: pa.Array) -> pa.Array | None:
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def is_number(cells: pd.Series) -> pd.Series:
    """Test each cell for a decimal number, NaN or infinity."""
    return cells.str.fullmatch(NUMBER_PATTERN, case=False)


def has_matching_cell(cells: pd.Index, pattern: str) -> bool:
    """Search with Arrow's RE2 syntax. For a Unicode class, pandas would run `re` on each cell in a Python loop."""
    return bool(pc.any(pc.match_substring_regex(pa.array(cells), pattern)).as_py())


def _drop_empty_columns(table: Table) -> Table:
    """Remove the columns without a name or a value, as a margin or a separator at the end of each line creates."""
    unnamed_columns = [index for index, cell in enumerate(table.first_row) if not cell][: limits.MAX_LABEL_COLUMNS]
    empty_columns = {
        index for index in unnamed_columns if not any(pc.max(cells).as_py() for cells in table.iterate_cells([index]))
    }
    if not empty_columns:
        return table
    columns = [index for index in range(table.column_count) if index not in empty_columns]
    return replace(table, blocks=list(table.iterate_cells(columns)), column_count=len(columns))


def _drop_summary_rows(table: Table) -> Table:
    """Remove the rows at the end that hold only numbers after a word such as `Average`."""
    while len(table) > 2:
        label, *other_cells = filter(None, table.last_row)
        keyword = normalize_keyword(label)
        if keyword not in SUMMARY_KEYWORDS or not is_number(pd.Series(other_cells, dtype="str")).all():
            break
        is_repeated = (table.parse_categories(table.last_row.index(label)) == label).sum() > 1
        if is_repeated or (keyword in NAME_LIKE_KEYWORDS and all(table.last_row)):
            break
        message = f"{table.name}, line {table.line_numbers[-1]}: the row {label!r} is a summary, and was skipped."
        table = replace(table.drop_last_row(), notes=(*table.notes, Notice("summary_row_skipped", message)))
    return table


def _drop_units_row(table: Table) -> Table:
    """Remove the row below the header if it holds only units, such as `years` or `(m/f)`, and the next row does not."""
    if len(table) < 3 or table.column_count < 2:
        return table
    body = table.drop_header()
    has_units = [all(map(UNIT_PATTERN.fullmatch, rows.first_row)) for rows in (body, body.drop_header())]
    if has_units != [True, False]:
        return table
    note = Notice("units_row_skipped", f"{table.name}, line {table.line_numbers[1]}: the row of units was skipped.")
    return replace(table.select_rows(np.arange(len(table)) != 1), notes=(*table.notes, note))


def _drop_repeated_headers(table: Table) -> Table:
    """Remove the later rows that equal the header, as concatenated files have."""
    is_header = np.ones(len(table), bool)
    for column, name in enumerate(table.first_row):
        is_header &= pc.equal(pa.chunked_array(table.iterate_cells([column])), name).to_numpy()
        is_header[0] = False
        if not is_header.any():
            return table
    return table.select_rows(~is_header)


def parse_rows(path: Path, text_blocks: Iterable[str], aliases: ColumnAliases) -> Table:
    """Parse the text of `path`, in blocks of whole rows."""
    blocks = []
    line_numbers = []
    block_start_line = 1
    column_count = 0
    start: TableStart | None = None
    for text in text_blocks:
        if start is None:
            content = text.lstrip("\n")
            block_start_line += len(text) - len(content)
            if not content.strip():
                continue
            start = find_table_start(content, aliases, get_format_suffix(path) in TABLE_SUFFIXES, path.name)
            text = content.split("\n", start.skipped_line_count)[-1]
            block_start_line += start.skipped_line_count
        try:
            cells, cell_counts = split_cells(text, start.separator)
        except csv.Error:
            raise InputError(f"{path.name} has a cell that starts with a quote and does not end with one.") from None
        row_starts = np.cumsum(cell_counts) - cell_counts
        has_content = np.add.reduceat(pc.binary_length(cells).to_numpy(), row_starts) > 0
        if has_content.any():
            column_count = column_count or int(cell_counts[has_content.argmax()])
            line_numbers.append(block_start_line + np.flatnonzero(has_content))
            ragged_rows = np.flatnonzero(has_content & (cell_counts != column_count))
            if len(ragged_rows):
                raise InputError(
                    f"{path.name}, line {block_start_line + ragged_rows[0]}: the number of fields is "
                    f"{cell_counts[ragged_rows[0]]}, but {column_count} in line {line_numbers[0][0]}; "
                    "the file must hold one table and no remarks."
                )
            blocks.append(cells if has_content.all() else cells.filter(np.repeat(has_content, cell_counts)))
        block_start_line += len(cell_counts)
    if start is None or not blocks:
        raise InputError(f"{path.name} is empty.")
    table = _drop_empty_columns(Table(path.name, blocks, column_count, np.concatenate(line_numbers), start.separator))
    return _drop_summary_rows(_drop_units_row(_drop_repeated_headers(table))) if start.has_header else table


def read_table(path: Path, max_rows: int = limits.MAX_RECORDINGS, aliases: ColumnAliases | None = None) -> Table:
    """Read a workbook, or rows separated by commas, semicolons, tabs or spaces.

    Empty rows are skipped and ragged rows rejected. If the header has a name from `aliases`, a title above it,
    units below it, its repetitions and summary rows at the end are skipped too.
    """
    with stage_input(path) as staged_path, translate_read_errors(staged_path, "a table", pa.ArrowException):
        if staged_path.stat().st_size > max_rows:  # counting first rejects a huge file before it is held in memory
            line_count = 0
            for text in read_text_blocks(staged_path):
                line_count += text.count("\n")
                limits.check_limit(line_count - 1, max_rows, staged_path.name, "rows or more")
        return parse_rows(staged_path, read_text_blocks(staged_path), aliases or {})

"""Splitting of text into cells.

Lines are split with Arrow's string kernels instead of a CSV library. Arrow's own CSV reader accepts neither a run of
whitespace as the separator nor a space before a quoted cell. The parsers of pandas and of the standard library do, but
they take 2 to 9 times the CPU time, which slows `spkcore metrics` and `spkcore convert` by 30% or more.
"""

import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spkcore.utils import limits

PADDING_CHARACTERS = " \t\n\0\xa0\u200b\ufeff"
WHITESPACE_SEPARATOR = ""  # stands for any run of spaces and tabs
QUOTED_CELL_PATTERN = r'^"([^"]|"")*"$'


def detect_separator(line: str, is_delimited: bool) -> str:
    """Detect the separator of a table's first line. `is_delimited` says that the file's suffix promises one."""
    if not is_delimited and " " not in line and 0 < line.count("\t") < 4:
        return WHITESPACE_SEPARATOR  # lists concatenated from several tools mix tabs and spaces
    min_count = 1 if is_delimited or len(line.split(None, 1)) == 1 else 2
    for separator in "\t;,|":
        if line.count(separator) >= min_count:
            return separator
    return WHITESPACE_SEPARATOR


def _parse_quoted_rows(text: str, separator: str, strict: bool = False) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), 3 * limits.MAX_LINE_CHARACTERS))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    return [row or [""] for row in reader]


def _unquote_cells(cells: pa.Array) -> pa.Array:
    is_quoted = pc.match_substring_regex(cells, QUOTED_CELL_PATTERN)
    unquoted_cells = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.utf8_trim(pc.if_else(is_quoted, unquoted_cells, cells), PADDING_CHARACTERS)


def split_cells(text: str, separator: str) -> tuple[pa.Array, np.ndarray]:
    """Return the trimmed cells of all rows, and the cell count of each row.

    Some writers, such as Common Voice's, never quote, so a quote in their text must not join lines. If every line has
    the same number of separators, each is a row. Otherwise a quote that is not closed properly raises csv.Error.
    """
    lines = pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").flatten()
    if separator == WHITESPACE_SEPARATOR:
        rows = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        return _unquote_cells(rows.flatten()) if '"' in text else rows.flatten(), rows.value_lengths().to_numpy()
    rows = pc.split_pattern(lines, separator)
    cells = pc.utf8_trim(rows.flatten(), PADDING_CHARACTERS)
    cell_counts = rows.value_lengths().to_numpy()
    if '"' not in text:
        return cells, cell_counts
    is_quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if 2 * pc.and_(is_quoted, pc.not_equal(cells, '"')).true_count == text.count('"'):
        # Every pair of quotes encloses a whole cell, so no separator was quoted.
        return pc.utf8_trim(cells, PADDING_CHARACTERS + '"'), cell_counts

    quoted_rows = _parse_quoted_rows(text, separator)
    joins_lines = any("\n" in cell for row in quoted_rows for cell in row)
    is_blank = pc.equal(pc.ascii_trim_whitespace(lines), "").to_numpy(zero_copy_only=False)
    line_widths = set(cell_counts[~is_blank].tolist())
    if len(line_widths) == 1 and line_widths != {1} and (joins_lines or separator == "\t"):
        return _unquote_cells(cells), cell_counts
    if joins_lines:
        _parse_quoted_rows(text, separator, strict=True)
    rows = pa.array(quoted_rows, pa.list_(pa.string()))
    return pc.utf8_trim(rows.flatten(), PADDING_CHARACTERS), rows.value_lengths().to_numpy()

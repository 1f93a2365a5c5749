"""The writer of all CSV and TSV files. Text that a spreadsheet would evaluate as a formula is escaped."""

import io
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from spkcore.storage.file_kinds import RESULT_TABLE, FileKind
from spkcore.storage.outputs import write_output

FORMULA_PATTERN = r"'*[=+\-@\t\r]"  # the start of a formula, or of text that looks like an escaped one


def _convert_column(column: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Convert a column for Arrow's writer. Missing values become empty cells, and formulas get an apostrophe."""
    if column.dtype in (np.float32, np.float64) or column.dtype.kind in "iu":
        return pa.array(column, from_pandas=True)
    text = column.astype("str")
    if column.dtype.kind == "O":
        is_formula = text.str.match(FORMULA_PATTERN).to_numpy(bool, copy=True)
        # A negative number in a column of mixed types is not a formula.
        is_formula[is_formula] = [isinstance(value, str) for value in column[is_formula]]
        text = text.mask(is_formula, "'" + text)
    return pa.array(text, pa.large_string())


def _write_frame(file: BinaryIO, frame: pd.DataFrame, separator: str) -> None:
    names = _convert_column(pd.Series(list(frame.columns), dtype=object)).cast(pa.string()).fill_null("").to_pylist()
    columns = [_convert_column(column) for _, column in frame.items()]
    # Arrow quotes either every string or none, so quoting is enabled only if some cell needs it.
    special_pattern = f'[{separator}"\r\n]'
    header_needs_quotes = any(re.search(special_pattern, name) for name in names)
    text_columns = (column for column in columns if pa.types.is_large_string(column.type))
    body_needs_quotes = any(pc.any(pc.match_substring_regex(text, special_pattern)).as_py() for text in text_columns)
    options = pyarrow.csv.WriteOptions(
        delimiter=separator,
        eol="\r\n",
        quoting_header="needed" if header_needs_quotes else "none",
        quoting_style="needed" if body_needs_quotes else "none",
    )
    pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def format_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """Format a table as CSV that is safe to open in a spreadsheet: text such as `=1+1` gets a leading apostrophe."""
    buffer = io.BytesIO()
    _write_frame(buffer, frame, separator)
    return buffer.getvalue().decode()


def write_csv(path: str | Path, frame: pd.DataFrame, kind: FileKind = RESULT_TABLE) -> None:
    """Write the output of `format_csv` as an output of `kind`, with tabs if `path` ends in .tsv."""
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    with write_output(path, kind) as temporary_path, temporary_path.open("wb") as file:
        _write_frame(file, frame, separator)

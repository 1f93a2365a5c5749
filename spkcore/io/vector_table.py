"""Vectors in a CSV, TSV or whitespace-separated table."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from spkcore.io.headers import find_columns
from spkcore.io.labels import LABEL_COLUMN_ALIASES, parse_headerless_labels, parse_label_columns
from spkcore.io.tables import Table, is_number
from spkcore.io.vector_layout import (
    ParsedVectors,
    check_vector_limits,
    find_dimension_columns,
    find_numbered_columns,
    find_vector_column,
    stack_list_column,
)
from spkcore.utils import limits
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice

MAX_MANIFEST_NUMBERED_COLUMNS = 7
MAX_HEADERLESS_LABEL_COLUMNS = 2


def _find_list_column(table: Table) -> int | None:
    """Return the index of a column that holds whole vectors, written as `[1, 2]`."""
    index = find_vector_column(table.first_row, table.name)
    if index is not None and table.drop_header().first_row[index].startswith("["):
        return index
    return None


def is_manifest(table: Table) -> bool:
    """Test whether a table lists recordings and holds no vectors."""
    return (
        "path" in find_columns(table.first_row, LABEL_COLUMN_ALIASES, table.name)
        and len(find_numbered_columns(table.first_row)) <= MAX_MANIFEST_NUMBERED_COLUMNS
        and _find_list_column(table) is None
    )


def _has_header(table: Table) -> bool:
    """Test whether the first row is a header. A header may end in integers, as pandas' `0,1,2` does."""
    first_row = table.first_row
    is_numeric = is_number(pd.Series(first_row, dtype="str"))
    if not is_numeric.iloc[-1]:
        return True
    if any("." in cell or "," in cell for cell, numeric in zip(first_row, is_numeric, strict=True) if numeric):
        return False
    column_numbers = [column.number for column in find_numbered_columns(first_row)]
    counts_from_zero = column_numbers == list(range(max(is_numeric.sum(), 2)))
    return counts_from_zero or bool(find_columns(first_row, LABEL_COLUMN_ALIASES, table.name))


def _reject_annotations(table: Table) -> None:
    """Reject a list of times, which would otherwise pass for vectors of a few dimensions."""
    is_rttm = table.first_row[0] in ("SPEAKER", "SPKR-INFO") and "<NA>" in table.first_row
    if is_rttm or re.fullmatch(r"(?i)segments|.*\.(rttm|ctm|stm|uem)(\.gz)?", table.name):
        raise InputError(
            f"{table.name} lists times and holds no vectors: give a manifest with the columns path, speaker, start "
            "and end, or a Kaldi data directory."
        )


def _parse_headerless_table(table: Table, notes: list[Notice]) -> ParsedVectors:
    """Treat up to two leading columns as labels if they hold text, or integers where the vectors have fractions."""
    last_column = table.column_count - 1
    vectors_have_fractions = not table.sample_column(last_column).str.lstrip("-").str.isdigit().all()
    label_count = 0
    while label_count < min(MAX_HEADERLESS_LABEL_COLUMNS, last_column):
        cells = table.sample_column(label_count)
        is_label = not is_number(cells).all() or (cells.str.isdigit().all() and vectors_have_fractions)
        if not is_label:
            break
        label_count += 1
    if label_count == last_column == MAX_HEADERLESS_LABEL_COLUMNS:
        raise InputError(f"{table.name} has two ids and one value in each line, as a trial list has, and no vectors.")
    columns = parse_headerless_labels(table, label_count)
    if label_count:
        message = f"{table.name} has no header: each row is read as {', '.join(columns)} and a vector."
        notes.append(Notice("header_missing", message))
    return ParsedVectors(table.parse_numbers(range(label_count, table.column_count), empty_as_nan=True), columns)


def parse_vector_table(table: Table, notes: list[Notice]) -> ParsedVectors:
    """Parse one vector from each row: numbered columns, one column of `[1, 2]`, or labels and values with no header."""
    check_vector_limits(len(table) - 1, max(table.column_count - limits.MAX_LABEL_COLUMNS, 0), table.name)
    _reject_annotations(table)
    notes.extend(table.notes)
    if not _has_header(table):
        return _parse_headerless_table(table, notes)
    if pd.Series(table.first_row, dtype="str").str.fullmatch(r"-?\d+[.,]\d+").any():
        raise InputError(f"{table.name} is not a table of vectors: it has no header, and text follows its numbers.")
    body = table.drop_header()

    list_column = _find_list_column(table)
    if list_column is not None:
        cells = pc.replace_substring(pa.chunked_array(body.iterate_cells([list_column])), ",", " ")
        lists = pc.ascii_split_whitespace(pc.utf8_trim(cells, "[] \n"))
        return ParsedVectors(stack_list_column(lists, table.name), parse_label_columns(table, [list_column]))

    is_numeric = is_number(body.get_leading_cells(10)).to_numpy().reshape(-1, table.column_count).any(axis=0)
    dimension_columns = find_dimension_columns(table.first_row, is_numeric.tolist(), table.name, notes)
    columns = parse_label_columns(table, set(dimension_columns))
    vectors = body.parse_numbers(dimension_columns, empty_as_nan=True)
    return ParsedVectors(vectors, columns)

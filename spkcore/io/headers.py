"""Recognition of a table's header: its column names, and the title lines above it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spkcore.io.cells import detect_separator
from spkcore.utils import limits
from spkcore.utils.errors import InputError

MAX_TITLE_LINES = 30
MAX_TITLE_CELLS = 2  # filled ones, in a line that is as wide as the table
MAX_INSPECTED_CELLS = 50

ColumnAliases = Mapping[str, str]
"""Maps a standard column name to its accepted spellings, separated by spaces, in order of preference."""


class TableStart(NamedTuple):
    """Where a table starts in a text. `has_header` says that its first row has a known column name."""

    skipped_line_count: int
    separator: str
    has_header: bool


def normalize_keyword(text: str) -> str:
    """Remove case, spaces and punctuation from a column name or an enumerated value."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def find_columns(header: Sequence[str], aliases: ColumnAliases, source_name: str) -> dict[str, int]:
    """Map the standard name of each column of `aliases` that is present to its index in `header`."""
    keywords = [normalize_keyword(cell) for cell in header]
    indices = {}
    for standard_name, spellings in aliases.items():
        keyword = next((spelling for spelling in spellings.split() if spelling in keywords), None)
        if keyword is None:
            continue
        if keywords.count(keyword) > 1:
            raise InputError(f"{source_name} has two columns named {keyword!r}.")
        indices[standard_name] = keywords.index(keyword)
    return indices


def _split_line(line: str, separator: str) -> list[str]:
    if not separator:
        return line.split()
    line = re.sub(r'"[^"]*"', lambda match: match[0].replace(separator, ""), line)
    return [cell.strip() for cell in line.split(separator)]


def _count_column_names(cells: list[str], aliases: ColumnAliases) -> int:
    """Count the known column names in a row. A row with a decimal fraction is data, and has none."""
    cells = cells[:MAX_INSPECTED_CELLS] + cells[MAX_INSPECTED_CELLS:][-MAX_INSPECTED_CELLS:]
    if any(re.fullmatch(r'"?-?\d+[.,]\d+"?', cell) for cell in cells):
        return 0
    known_names = {name for spellings in aliases.values() for name in spellings.split() if len(name) > 1}
    known_names.discard("target")  # also a value in a key
    return len(known_names.intersection(normalize_keyword(cell[:100]) for cell in cells))


def _count_filled_cells(cells: list[str]) -> int:
    return len(cells) - cells.count("") - cells.count('""')


def find_table_start(text: str, aliases: ColumnAliases, is_delimited: bool, source_name: str) -> TableStart:
    """Find the first row of a table, below any title, comments and Excel's `sep=` line.

    A title is skipped only above a header with known names, and only if it cannot be a row of the table.
    """
    lines = text.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    declaration = re.fullmatch(r'"?sep=(.)"? *', lines[0], re.IGNORECASE)
    indices = [index for index, line in enumerate(lines) if re.search(r'[^\s,;"]', line)][bool(declaration) :]
    if not indices:
        return TableStart(int(bool(declaration)), ",", False)
    separators = {
        index: declaration[1] if declaration else detect_separator(lines[index], is_delimited) for index in indices
    }

    max_width = limits.MAX_DIMENSIONS + limits.MAX_LABEL_COLUMNS
    ranks = {}
    for index, next_index in zip(indices, [*indices[1:], indices[-1]], strict=True):
        cells = _split_line(lines[index], separators[index])
        limits.check_limit(len(cells), max_width, source_name, "fields in one line")
        is_single_word = len(cells) == 1 and index != indices[0]
        next_width = len(_split_line(lines[next_index], separators[index]))
        if not is_single_word and (len(cells) == next_width or (separators[index] and next_width > 1)):
            ranks[index] = (_count_column_names(cells, aliases), _count_filled_cells(cells))
    header_index = max(ranks, key=ranks.__getitem__, default=indices[0])
    name_count, filled_count = ranks.get(header_index, (0, 0))
    if name_count:
        separator = separators[header_index]
        width = len(_split_line(lines[header_index], separator))
        rows_above = [_split_line(lines[index], separator) for index in indices if index < header_index]
        max_filled_count = min(MAX_TITLE_CELLS, filled_count - 1)
        if all(len(row) != width or _count_filled_cells(row) <= max_filled_count for row in rows_above):
            return TableStart(header_index, separator, True)
        if name_count > 1 and not _count_column_names(rows_above[0], aliases):
            raise InputError(
                f"{source_name}, line {header_index + 1}: this looks like the header, so remove the lines above it."
            )
    first_index = next((index for index in indices if not lines[index].startswith("# ")), indices[0])
    return TableStart(first_index, separators[first_index], False)

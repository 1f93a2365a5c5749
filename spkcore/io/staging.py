"""Conversion of a pipe, a gzip file or a workbook to a plain temporary file, which a reader can map or read twice."""

import csv
import gzip
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from spkcore.io.files import check_uncompressed_size, translate_read_errors
from spkcore.io.zip_archive import ZIP_ERRORS, check_zip_limits
from spkcore.storage.outputs import register_input
from spkcore.utils import limits
from spkcore.utils.errors import InputError

GZIP_SIGNATURE = b"\x1f\x8b"
ZIP_SIGNATURE = b"PK\x03\x04"
WORKBOOK_SUFFIX = ".xlsx"
STANDARD_INPUT = Path("-")
CHUNK_BYTES = 1 << 20
# The readers of these formats are selected by suffix, which the name of a pipe lacks.
SIGNATURES_BY_SUFFIX = {
    ".npy": rb"\x93NUMPY",
    ".parquet": rb"PAR1",
    ".spk": rb"(?s)PK.{28}spkcore\.json",
    ".npz": ZIP_SIGNATURE,
    ".jsonl": rb"\s*\{",
    ".scp": rb"\S+ +\S+:\d+(\[.*\])?\r?\n",
}


def is_pipe(path: Path) -> bool:
    """Test whether `path` is a pipe or standard input, whose content can be read only once."""
    return path in (STANDARD_INPUT, Path("/dev/stdin")) or path.is_fifo()


def get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, or the one before `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _create_temporary_path(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="spkcore-") as directory:
        yield Path(directory, name)


def _copy_chunks(source: IO[bytes] | gzip.GzipFile, output_path: Path) -> Iterator[int]:
    """Copy a stream, and yield the byte count so far after each chunk."""
    with output_path.open("wb") as file:
        while chunk := source.read(CHUNK_BYTES):
            file.write(chunk)
            yield file.tell()


@contextmanager
def spool_pipe(path: Path) -> Iterator[Path]:
    """Yield `path` or, if it is a pipe, a temporary copy of its content."""
    if not is_pipe(path):
        yield path
        return
    is_standard_input = path == STANDARD_INPUT
    with _create_temporary_path("stdin" if is_standard_input else path.name) as copy_path:
        register_input(path)
        with (
            translate_read_errors(copy_path, "readable"),
            open(0 if is_standard_input else path, "rb", closefd=not is_standard_input) as pipe,
        ):
            head = pipe.peek()
            if not copy_path.suffix:
                suffixes = (suffix for suffix, pattern in SIGNATURES_BY_SUFFIX.items() if re.match(pattern, head))
                copy_path = copy_path.with_suffix(next(suffixes, ""))
            for byte_count in _copy_chunks(pipe, copy_path):
                limits.check_limit(byte_count, limits.MAX_TABLE_BYTES, copy_path.name, "bytes or more")
        yield copy_path


def _decompress_gzip(path: Path, output_path: Path) -> None:
    with translate_read_errors(path, "a gzip file", zlib.error), gzip.open(path) as file:
        for byte_count in _copy_chunks(file, output_path):
            check_uncompressed_size(path, byte_count)


def _convert_workbook(path: Path, output_path: Path) -> None:
    """Write the cells of a workbook's only sheet with content as CSV."""
    import openpyxl

    rows_by_sheet = {}
    cell_count = 0
    parser_errors = (*ZIP_ERRORS, LookupError, SyntaxError, TypeError)
    with translate_read_errors(path, "an Excel workbook", *parser_errors), path.open("rb") as file:
        check_zip_limits(path, zipfile.ZipFile(file))
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # some writers declare wrong ones
            rows = []
            column_count = 0
            for row in sheet.iter_rows(values_only=True):
                rows.append(row)
                column_count = max(column_count, len(row))
                total_count = cell_count + len(rows) * max(column_count, 1)
                limits.check_limit(total_count, limits.MAX_WORKBOOK_CELLS, path.name, "cells or more")
            cell_count += len(rows) * column_count
            if sheet.sheet_state == "visible" and any(cell is not None for row in rows for cell in row):
                rows_by_sheet[sheet.title] = [[*row, *[None] * (column_count - len(row))] for row in rows]
    if len(rows_by_sheet) > 1:
        titles = ", ".join(map(repr, rows_by_sheet))
        raise InputError(f"{path.name} has the sheets {titles}: save the one to read as a file of its own.")
    with output_path.open("w", encoding="utf-8", newline="") as output_file:
        csv.writer(output_file).writerows(next(iter(rows_by_sheet.values()), []))


@contextmanager
def stage_input(path: Path) -> Iterator[Path]:
    """Yield a regular, uncompressed file with the name and the content of `path`. A workbook becomes CSV text."""
    with spool_pipe(path) as regular_path:
        with translate_read_errors(regular_path, "readable"), regular_path.open("rb") as file:
            signature = file.read(len(ZIP_SIGNATURE))
        is_workbook = signature == ZIP_SIGNATURE and regular_path.suffix.lower() == WORKBOOK_SUFFIX
        if not signature.startswith(GZIP_SIGNATURE) and not is_workbook:
            yield regular_path
            return
        with _create_temporary_path(regular_path.name) as converted_path:
            convert_file = _convert_workbook if is_workbook else _decompress_gzip
            convert_file(regular_path, converted_path)
            yield converted_path

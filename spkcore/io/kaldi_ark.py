"""Kaldi's vectors and matrices, in binary and text form, and its ark and scp files."""

import io
import math
import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spkcore.io.files import list_recipe_directories, resolve_path, strip_quotes, translate_read_errors
from spkcore.io.kaldi_data import read_key_value_lines
from spkcore.io.staging import stage_input
from spkcore.utils import limits
from spkcore.utils.errors import InputError

BINARY_MARKER = b"\0B"
_BINARY_HEADER = re.compile(rb"(?:\0B)?([FD])(?:V \x04(....)|M \x04(....)\x04(....))", re.DOTALL)
_COMPRESSED_HEADER = re.compile(rb"(?:\0B)?CM([23]?) (.{16})", re.DOTALL)
_TEXT_ARRAY_START = re.compile(rb"\s*\[[ \r]*(\n?)")
_KEY_OR_END = re.compile(rb"\s*(?:([^\s\0]{1,4096})[ \t]|\Z)")
_SCP_LOCATION = re.compile(r"(?P<path>.*?)(?::(?P<offset>[0-9]{1,15}))?(?:\[(?P<ranges>[0-9:, ]{1,80})\])?")
MAX_TEXT_ARRAY_BYTES = 5 * 10**7  # a square matrix of 2,000 dimensions
# A compressed column stores 4 percentiles, and each value as a byte that interpolates between them.
PERCENTILE_CODES = (0, 64, 192, 255)


class KaldiReader:
    """A cursor in a Kaldi file. Its methods raise ValueError if the file does not hold what they expect."""

    def __init__(self, data: mmap.mmap, name: str) -> None:
        self.data = data
        self.name = name
        self.position = 0
        self._layouts: dict[bytes, tuple[np.dtype, list[int]]] = {}  # the type and the shape of each header seen

    def read_pattern(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        """Match `pattern` at the cursor, and advance past it."""
        match = pattern.match(self.data, self.position)
        if not match:
            raise ValueError(f"unexpected bytes at offset {self.position}")
        self.position = match.end()
        return match

    def read_array(self) -> np.ndarray:
        """Read the next vector or matrix."""
        if header := _BINARY_HEADER.match(self.data, self.position):
            self.position = header.end()
            return self._read_binary_array(header)
        if _COMPRESSED_HEADER.match(self.data, self.position):
            return self._read_compressed_matrix()
        return self._read_text_array()

    def _read_values(self, dtype: DTypeLike, shape: Sequence[int]) -> np.ndarray:
        start = self.position
        self.position += np.dtype(dtype).itemsize * math.prod(shape)
        if self.position > len(self.data):
            raise ValueError("the array is truncated")
        return np.ndarray(shape, dtype, self.data[start : self.position])

    def _read_binary_array(self, header: re.Match[bytes]) -> np.ndarray:
        if header[0] not in self._layouts:
            precision, *encoded_sizes = header.groups()
            shape = [int.from_bytes(size, "little") for size in encoded_sizes if size]
            if math.prod(shape) <= len(self.data):  # otherwise the file is damaged
                limits.check_limit(shape[-1], limits.MAX_DIMENSIONS, self.name, "dimensions")
            self._layouts[header[0]] = (np.dtype("<f4" if precision == b"F" else "<f8"), shape)
        return self._read_values(*self._layouts[header[0]])

    def _read_compressed_matrix(self) -> np.ndarray:
        """Read `CM` (percentiles for each column), `CM2` (16 bits for each value) or `CM3` (8 bits)."""
        variant, header = self.read_pattern(_COMPRESSED_HEADER).groups()
        minimum, value_range, row_count, column_count = struct.unpack("<ffII", header)
        limits.check_limit(column_count, limits.MAX_DIMENSIONS, self.name, "dimensions")

        def read_quantized(dtype: str, shape: Sequence[int]) -> np.ndarray:
            return minimum + self._read_values(dtype, shape) * np.float32(value_range / np.iinfo(dtype).max)

        if variant:
            return read_quantized("<u2" if variant == b"2" else "u1", (row_count, column_count))
        percentiles = read_quantized("<u2", (column_count, len(PERCENTILE_CODES)))
        codes = self._read_values("u1", (column_count, row_count))
        # Row c of `weights` interpolates the percentiles at the byte value c.
        weights = np.column_stack([np.interp(range(256), PERCENTILE_CODES, unit) for unit in np.eye(4)])
        return np.einsum("cp,crp->rc", percentiles, weights.astype(np.float32)[codes])

    def _read_text_array(self) -> np.ndarray:
        is_matrix = bool(self.read_pattern(_TEXT_ARRAY_START)[1])
        start = self.position
        end = self.data.find(b"]", start, start + MAX_TEXT_ARRAY_BYTES)
        if end < 0:
            if len(self.data) - start > MAX_TEXT_ARRAY_BYTES:
                raise InputError(
                    f"{self.name} has a text array longer than the limit of {MAX_TEXT_ARRAY_BYTES:,} bytes."
                )
            raise ValueError("the array is not closed")
        self.position = end + 1
        text = self.data[start:end]
        row_length = text.find(b"\n") % (len(text) + 1) if is_matrix else len(text)
        limits.check_limit(row_length, limits.MAX_LINE_CHARACTERS, self.name, "characters in one row")
        if not is_matrix or not text.strip():
            return np.array(text.split(), float)
        return np.loadtxt(io.BytesIO(text), comments=None, ndmin=2)


class _ScpEntry(NamedTuple):
    key: str
    archive_path: str
    offset: int
    ranges: str  # Kaldi's "ROWS" or "ROWS,COLUMNS", each as FIRST:LAST; "" selects everything


@contextmanager
def open_kaldi_file(path: Path, description: str) -> Iterator[KaldiReader]:
    """Yield a reader of `path`. A parsing failure becomes an InputError that says the file is not `description`."""
    with (
        stage_input(path) as staged_path,
        translate_read_errors(staged_path, description),
        staged_path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        yield KaldiReader(data, staged_path.name)


def has_ark_signature(path: Path) -> bool:
    """Test whether a file starts with a key that is followed by a binary or text array."""
    with (
        translate_read_errors(path, "a file of vectors"),
        stage_input(path) as staged_path,
        staged_path.open("rb") as file,
    ):
        return bool(re.match(rb"\s*[^\s,;]+ +(\0B|\[)", file.read(4096)))


def read_ark(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the keys and arrays of an archive."""
    with open_kaldi_file(path, "a Kaldi archive of vectors") as reader:
        while key := reader.read_pattern(_KEY_OR_END)[1]:
            yield key.decode().removeprefix("\ufeff"), reader.read_array()


def _read_scp_entries(path: Path) -> list[_ScpEntry]:
    entries = []
    for key, location in read_key_value_lines(path):
        if location.endswith("|"):
            raise InputError(f"{path.name} has the command {location[:200]!r}, and commands are never run.")
        match = _SCP_LOCATION.fullmatch(strip_quotes(location))
        assert match  # every group but `path` is optional
        entries.append(_ScpEntry(key, strip_quotes(match["path"]), int(match["offset"] or 0), match["ranges"] or ""))
    return entries


def _select_ranges(array: np.ndarray, entry: _ScpEntry, source_name: str) -> np.ndarray:
    """Select the rows and columns of an entry. Kaldi's ranges include their last index."""
    for axis, text in enumerate(entry.ranges.replace(" ", "").split(",")):
        if text in ("", ":"):
            continue
        first, last = map(int, text.split(":"))
        if axis >= array.ndim or not first <= last < array.shape[axis]:
            raise InputError(
                f"In {source_name}, the range [{entry.ranges}] of {entry.key!r} does not fit its shape {array.shape}."
            )
        array = array.take(range(first, last + 1), axis)
    return array


def read_scp(path: Path, allowed_root: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the keys and arrays of lines of `key file:offset[ranges]`.

    A moved archive is also searched for beside `path`.
    """
    for listed_path, entries in groupby(_read_scp_entries(path), lambda entry: entry.archive_path):
        sibling_path = path.parent / re.split(r"[/\\]", listed_path)[-1]
        archive_path = resolve_path(listed_path, list_recipe_directories(path), allowed_root, sibling_path)
        with open_kaldi_file(Path(archive_path), f"the archive of vectors that {path.name} describes") as reader:
            for offset, array_entries in groupby(entries, lambda entry: entry.offset):
                reader.position = offset
                array = reader.read_array()
                for entry in array_entries:
                    yield entry.key, _select_ranges(array, entry, path.name)


def encode_array(array: np.ndarray) -> bytes:
    """Encode a vector or matrix in binary form, without the leading `BINARY_MARKER`."""
    is_double = array.dtype == np.float64
    precision = b"D" if is_double else b"F"
    kind = b"V " if array.ndim == 1 else b"M "
    sizes = b"".join(b"\x04" + size.to_bytes(4, "little") for size in array.shape)
    return precision + kind + sizes + array.astype("<f8" if is_double else "<f4").tobytes()


def write_ark(path: Path, ids: list[str], vectors: np.ndarray) -> list[int]:
    """Write a binary archive, and return the byte offset of each vector."""
    offsets = []
    with path.open("wb") as file:
        for key, vector in zip(ids, vectors, strict=True):
            if not key.isprintable() or " " in key:
                raise InputError(f"Kaldi allows no spaces in an id such as {key!r}: choose another format.")
            file.write(key.encode() + b" ")
            offsets.append(file.tell())
            file.write(BINARY_MARKER + encode_array(vector))
    return offsets

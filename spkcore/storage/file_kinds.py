"""The kinds of file that commands write. An output may replace an existing file only if that is of the same kind."""

import mmap
import re
from pathlib import Path
from typing import NamedTuple


class FileKind(NamedTuple):
    """`description` completes "it is not ...". `pattern` matches such a file from its first byte, with DOTALL."""

    description: str
    pattern: bytes

    def matches_file(self, path: Path) -> bool:
        """Return whether the regular file `path` is of this kind. An empty file is of no kind."""
        if path.stat().st_size == 0:
            return False
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return bool(re.match(self.pattern, content, re.DOTALL))


def build_record_kind(record_kind: str, description: str) -> FileKind:
    """Return the kind of the files that `save_record` writes for records whose `KIND` is `record_kind`."""
    return FileKind(description, rb'PK.{28}spkcore\.json\{"version":\d+,"kind":"%b"' % record_kind.encode())


def _build_header_pattern(*column_patterns: bytes) -> bytes:
    """Match a CSV or TSV file whose header, after any comment lines, has a column for each pattern."""
    lookaheads = (rb'(?=(?:[^\n]*[,\t])?"?(?:%b)"?[,\t\r\n])' % pattern for pattern in column_patterns)
    return rb'(?:"?#[^\n]*\n)*' + b"".join(lookaheads)


MODEL = build_record_kind("System", "a model")
REPORT = FileKind("a report that spkcore wrote", rb'<!doctype html>.{0,200}(?:content="|<title>)spkcore')
LATEX_TABLE = FileKind(
    "a file of LaTeX tables alone", rb"(?:\s|(?>%[^\n]*|\\begin\{(table\*?|tabular)\}.*?\\end\{\1\}))+\Z"
)
FIGURE = FileKind(
    "a figure that spkcore wrote",
    # A document that includes a figure repeats the figure's metadata, but not at these positions.
    rb"%PDF.*/Creator \(spkcore\)[^>]*>>\s*endobj\s*xref"
    rb"|\x89PNG.{0,400}tEXtCreator\0spkcore"
    rb"|<\?xml.{0,1500}<dc:title>spkcore</dc:title>",
)

# A key can also be three columns of numbers, but those are integers.
_SCORE_LINES = rb"(?:\S+ \S+ -?\d+\n){0,10000}\S+ \S+ -?\d[.e\d]*[.e][-+\d]+\n"
SCORES = FileKind("a file of scores", _SCORE_LINES + rb'|"?enrol"?[,\t]"?test"?[,\t]"?score"?\r?\n')
KEY = FileKind("a key that spkcore wrote", _build_header_pattern(b"enrol", b"test", b"target") + rb"[^\n]*\r\n")
DEMO_MANIFEST = FileKind("the manifest of a demo corpus", rb"[^\n]*\nsynthetic-01/")
RESULT_TABLE = FileKind(
    "a table of results",
    _build_header_pattern(b"method|system|condition", b"eer|accuracy") + rb"(?![^\n]*\b(?:id|path)\b)",
)

VECTOR_LABELS = FileKind(
    "a table of labels that spkcore wrote",
    _build_header_pattern(b"id", b"speaker", b"session", b"source", b"seconds") + rb"(?![^\n]*\bdim_0\b)",
)
SKIPPED_LIST = FileKind("a list of skipped recordings", _build_header_pattern(b"skipped_id"))
VECTOR_TABLE = FileKind("a table of vectors that spkcore wrote", _build_header_pattern(b"id", b"dim_0"))
VECTOR_ARK = FileKind("an archive of vectors", rb"\S+ \0B[FD]V ")
VECTORS_BY_SUFFIX = {
    ".spk": build_record_kind("VectorSet", "a file of vectors"),
    ".scp": FileKind("an index of vectors that spkcore wrote", rb"\S+ [^\n]*\.(?i:scp)\.ark:\d+\n"),
    ".ark": VECTOR_ARK,
    ".npz": FileKind("a file of vectors that spkcore wrote", rb"PK.{28}vectors\.npy"),
    ".npy": FileKind("a matrix of vectors", rb"\x93NUMPY.{4}\{'descr': '<f[48]'[^\n]*'shape': \(\d+, \d+\)"),
    ".parquet": FileKind("a file of vectors that spkcore wrote", rb"PAR1.*\x06vector.{0,40}\x04list.*\x07seconds"),
    ".csv": VECTOR_TABLE,
    ".tsv": VECTOR_TABLE,
}


def is_generated_table(path: Path) -> bool:
    """Return whether `path` holds a command's vectors, scores or results, and so is no manifest or label file."""
    return any(kind.matches_file(path) for kind in (VECTOR_TABLE, SCORES, RESULT_TABLE))

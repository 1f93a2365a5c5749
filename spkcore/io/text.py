"""Decoding of users' text files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from spkcore.io.files import translate_read_errors
from spkcore.io.staging import stage_input
from spkcore.utils import limits

# A table has too little prose to tell one 8-bit code page from another, so only the commonest is a candidate.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
ENCODING_SAMPLE_BYTES = 1 << 21
BLOCK_CHARACTERS = 1 << 20


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open a text file in any of `ENCODINGS`. It may be whatever `stage_input` takes."""
    import chardet

    with stage_input(path) as staged_path, translate_read_errors(staged_path, "text"):
        limits.check_limit(staged_path.stat().st_size, limits.MAX_TABLE_BYTES, path.name, "bytes")
        with staged_path.open("rb") as file:
            head = file.read(ENCODING_SAMPLE_BYTES + 1)
        encoding = chardet.detect(head, max_bytes=ENCODING_SAMPLE_BYTES, include_encodings=ENCODINGS)["encoding"]
        with staged_path.open(encoding="utf-8" if encoding in ("ascii", None) else encoding) as text_file:
            yield text_file


def read_text_blocks(path: Path) -> Iterator[str]:
    """Yield a text file in blocks that end at a line break, outside quotes if there is one within the line limit."""
    max_length = limits.MAX_LINE_CHARACTERS
    with open_text(path) as file:
        while text := file.read(BLOCK_CHARACTERS):
            parts = [text]
            is_in_quotes = '"' in text and text.count('"') % 2 == 1
            extension_length = 0
            while extension_length < max_length and (line := file.readline(max_length + 1)):
                limits.check_limit(len(line), max_length, path.name, "characters or more in one line")
                parts.append(line)
                extension_length += max(len(line), 100)  # also bounds the number of lines
                is_in_quotes ^= line.count('"') % 2 == 1
                if not is_in_quotes:
                    break
            yield "".join(parts)


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number, from 1, and the stripped text of each line that is not blank."""
    line_number = 0
    for text in read_text_blocks(path):
        for line in text.removesuffix("\n").split("\n"):
            line_number += 1
            if stripped_line := line.strip():
                yield line_number, stripped_line
        limits.check_limit(line_number, limits.MAX_RECORDINGS, path.name, "lines or more")

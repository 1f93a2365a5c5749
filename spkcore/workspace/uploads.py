"""Reading a corpus from uploaded files."""

import zipfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from spkcore.corpus.read import read_corpus
from spkcore.io.tables import TABLE_SUFFIXES
from spkcore.types.corpus import Corpus
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.workspace.repository import make_unique_name

Upload = tuple[str, bytes]
"""A file's relative name and its content."""


def suggest_corpus_name(uploads: Sequence[Upload]) -> str:
    """Return the name of the uploaded directory or of the only file, and otherwise "Uploaded"."""
    first_name, _ = uploads[0]
    first_path = PurePosixPath(first_name)
    if len(first_path.parts) > 1:
        return first_path.parts[0]
    return first_path.stem if len(uploads) == 1 else "Uploaded"


def read_uploads(
    uploads: Sequence[Upload],
    labels: Upload | None,
    output_directory: Path,
    speaker_level: int | None = None,
    path_pattern: str | None = None,
) -> Corpus | VectorSet:
    """Extract the uploads into `output_directory`, and read them as a corpus that cannot refer to files outside it."""
    archive_path = output_directory / "upload.zip"
    _write_archive(uploads, archive_path)
    labels_path = _write_labels(labels, output_directory) if labels else None
    corpus = read_corpus(
        archive_path,
        labels=labels_path,
        unpack_to=output_directory,
        confine=output_directory,
        speaker_level=speaker_level,
        path_pattern=path_pattern,
    )
    archive_path.unlink()
    return corpus


def _write_labels(labels: Upload, output_directory: Path) -> Path:
    """Write the label file under a fixed name. Only a suffix that selects the table format is taken from the upload."""
    name, content = labels
    suffix = next((suffix for suffix in TABLE_SUFFIXES if name.lower().endswith(suffix)), "")
    path = output_directory / f"labels{suffix}"
    path.write_bytes(content)
    return path


def _write_archive(uploads: Sequence[Upload], archive_path: Path) -> None:
    """Write the uploads as one zip archive, so that their names get the same validation as an archive's members."""
    if any(name.lower().endswith(".zip") for name, _ in uploads):
        if len(uploads) > 1:
            raise InputError("Upload a zip archive on its own: each becomes one corpus.")
        _, content = uploads[0]
        archive_path.write_bytes(content)
        return
    stems_by_name: dict[tuple[str, str], set[str]] = defaultdict(set)
    with zipfile.ZipFile(archive_path, "w") as archive:
        for name, content in uploads:
            stem, dot, suffix = name.rpartition(".") if "." in name else (name, "", "")
            used_stems = stems_by_name[stem.casefold(), suffix.casefold()]
            unique_stem = make_unique_name(stem, used_stems)
            used_stems.add(unique_stem)
            archive.writestr(zipfile.ZipInfo(unique_stem + dot + suffix), content)

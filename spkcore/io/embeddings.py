"""Reading and writing vector sets in any format, with their labels and front-end fingerprint."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore.io.csv_export import format_csv, write_csv
from spkcore.io.files import translate_read_errors
from spkcore.io.ids import AUDIO_SUFFIX_PATTERN
from spkcore.io.kaldi_ark import has_ark_signature, read_ark, read_scp, write_ark
from spkcore.io.label_file import LabelFile, find_label_file, join_label_file, read_label_file
from spkcore.io.labels import LABEL_COLUMN_ALIASES, normalize_labels, rename_reserved_columns
from spkcore.io.numpy_files import read_numpy_vectors, write_npz_vectors
from spkcore.io.parquet import read_parquet_vectors, write_parquet_vectors
from spkcore.io.staging import get_format_suffix, spool_pipe
from spkcore.io.tables import TABLE_SUFFIXES, Table, read_table
from spkcore.io.vector_layout import DIMENSION_PREFIX, ParsedVectors, check_vector_limits, stack_keyed_vectors
from spkcore.io.vector_table import parse_vector_table
from spkcore.storage import file_kinds
from spkcore.storage.archive import load_record, save_record
from spkcore.storage.atomic import detect_replacement, write_group_atomically
from spkcore.storage.file_kinds import FileKind
from spkcore.storage.outputs import check_output, list_sidecar_paths
from spkcore.types.labels import find_duplicate_recordings
from spkcore.types.vector_set import VectorSet
from spkcore.utils.errors import InputError
from spkcore.utils.notices import Notice
from spkcore.utils.text import format_truncated_list

VECTOR_SUFFIXES = (".spk", ".scp", ".ark", ".npz", ".npy", ".parquet", ".csv", ".tsv")
UNLABELED_SUFFIXES = (".ark", ".scp", ".npy")  # formats that cannot hold labels
RESERVED_COLUMNS = ("fold", "speed", "excerpt", "vector", "vectors")  # of training, and of the writers
MAX_MAGNITUDE = 1e30


def read_vectors(
    path: str | Path, labels: str | Path | None = None, allowed_root: Path | None = None, table: Table | None = None
) -> VectorSet:
    """Read vectors in any format of `VECTOR_SUFFIXES`, or from a text table.

    `labels` is an utt2spk file, a table with a header, or a list of ids or speakers. For ark, scp and .npy files it
    defaults to a label file beside `path`. An scp file may only refer to archives inside `allowed_root`. `table` is
    the content of `path`, if the caller has already read it.
    """
    # The label file must be of the same version as the vectors.
    with spool_pipe(Path(path)) as regular_path, detect_replacement(regular_path):
        return _read_labeled_vectors(regular_path, labels, allowed_root, table)


def _read_labeled_vectors(
    path: Path, labels: str | Path | None, allowed_root: Path | None, table: Table | None
) -> VectorSet:
    notes: list[Notice] = []
    vectors, columns = _parse_vector_file(path, allowed_root, table, notes)
    if vectors.ndim == 3 and vectors.shape[1] == 1:  # as SpeechBrain's encoders return them
        vectors = vectors[:, 0]
    if vectors.ndim != 2 or not vectors.size or vectors.dtype.kind not in "fiu" or len(vectors) != len(columns):
        raise InputError(f"{path.name} holds no table of numbers with one row for each recording.")
    check_vector_limits(len(vectors), vectors.shape[1], path.name)

    label_file = LabelFile(Path(labels).name, read_label_file(Path(labels))) if labels else None
    if label_file is None and get_format_suffix(path) in UNLABELED_SUFFIXES:
        label_file = find_label_file(path, columns.get("id"), notes)
    if label_file is not None:
        columns = join_label_file(columns, label_file, path.name, notes)
    return _build_vector_set(vectors, columns, path.name, notes)


def is_text_table(path: Path) -> bool:
    """Test whether a file is read as a table, because it has no other format."""
    suffix = get_format_suffix(path)
    if suffix in TABLE_SUFFIXES:
        return True
    return not (
        suffix in (*VECTOR_SUFFIXES, ".pq") or re.search(AUDIO_SUFFIX_PATTERN, suffix) or has_ark_signature(path)
    )


def _parse_vector_file(
    path: Path, allowed_root: Path | None, table: Table | None, notes: list[Notice]
) -> ParsedVectors:
    if table or is_text_table(path):
        table = table or read_table(path, aliases=LABEL_COLUMN_ALIASES)
        with translate_read_errors(path, "a table of vectors"):
            return parse_vector_table(table, notes)
    suffix = get_format_suffix(path)
    if suffix == ".spk":
        stored = load_record(path, VectorSet)
        notes.extend(stored.notes)
        return ParsedVectors(stored.vectors, stored.labels.assign(frontend=stored.frontend))
    if suffix in (".npy", ".npz"):
        return read_numpy_vectors(path)
    if suffix in (".parquet", ".pq"):
        return read_parquet_vectors(path, notes)
    if suffix == ".scp":
        return stack_keyed_vectors(read_scp(path, allowed_root), path.name)
    if re.search(AUDIO_SUFFIX_PATTERN, suffix):
        raise InputError(f"{path.name} is one recording, where a corpus or a file of vectors is needed.")
    return stack_keyed_vectors(read_ark(path), path.name)


def _build_vector_set(vectors: np.ndarray, columns: pd.DataFrame, source_name: str, notes: list[Notice]) -> VectorSet:
    fingerprints = set(columns.pop("frontend").dropna()) if "frontend" in columns else set()
    if len(fingerprints) > 1:
        raise InputError(
            f"{source_name} mixes vectors of several front ends: {format_truncated_list(sorted(fingerprints))}."
        )
    if "id" not in columns:
        row_numbers = np.arange(1, len(columns) + 1).astype(str)
        columns = columns.assign(id=columns.get("path", row_numbers))
    labels = normalize_labels(
        rename_reserved_columns(columns, RESERVED_COLUMNS, source_name, notes), source_name, notes
    )
    with np.errstate(over="ignore", invalid="ignore"):
        vectors = np.ascontiguousarray(vectors, np.float64 if vectors.itemsize > 4 else np.float32)
        is_valid = (vectors.min(axis=1) > -MAX_MAGNITUDE) & (vectors.max(axis=1) < MAX_MAGNITUDE)
    if not is_valid.all():
        invalid_ids = format_truncated_list(labels["id"][~is_valid])
        raise InputError(f"In {source_name}, the vector of {invalid_ids} has a missing, NaN or infinite value.")
    notes.extend(_report_identical_vectors(vectors, labels))
    unique_notes = tuple(dict.fromkeys(notes))  # a stored vector set already has the notes of its first reading
    return VectorSet(vectors, labels, next(iter(fingerprints), ""), unique_notes)


def _report_identical_vectors(vectors: np.ndarray, labels: pd.DataFrame) -> list[Notice]:
    """Report vectors that occur under more than one speaker."""
    duplicates = find_duplicate_recordings(labels, [hash(vector.tobytes()) for vector in vectors])
    conflicts = duplicates[duplicates["speaker"] != duplicates["same_as_speaker"]]
    if conflicts.empty:
        return []
    example = conflicts.iloc[0]
    message = (
        f"Different speakers have identical vectors ({len(conflicts):,} in all), such as {example['same_as']!r} of "
        f"{example['same_as_speaker']!r} and {example['id']!r} of {example['speaker']!r}."
    )
    return [Notice("identical_vectors", message)]


def _list_output_files(path: Path) -> dict[Path, FileKind]:
    """List the files that make up a vector output, each before those that it depends on."""
    suffix = path.suffix.lower()
    if suffix not in VECTOR_SUFFIXES:
        raise InputError(f"Cannot write vectors to {path.name}: end the name in one of {', '.join(VECTOR_SUFFIXES)}.")
    kinds = {path: file_kinds.VECTORS_BY_SUFFIX[suffix]}
    if suffix == ".scp":
        kinds[list_sidecar_paths(path, ".ark")[-1]] = file_kinds.VECTOR_ARK
    if suffix in UNLABELED_SUFFIXES:
        *link_label_paths, label_path = list_sidecar_paths(path)
        kinds |= dict.fromkeys([*filter(Path.exists, link_label_paths), label_path], file_kinds.VECTOR_LABELS)
    return kinds


def check_vector_output(path: Path) -> None:
    """Raise InputError unless `write_vectors` may write to `path`. Call it before a long job, to fail early."""
    for output_path, kind in _list_output_files(path).items():
        check_output(output_path, kind)


def write_vectors(path: str | Path, vector_set: VectorSet) -> None:
    """Write the format that the suffix of `path` names. An existing file is replaced only if it has that format.

    The labels of NAME.npy, NAME.ark and NAME.scp go in a file such as NAME.ark.tsv. NAME.scp refers to NAME.scp.ark.
    """
    path = Path(path)
    check_vector_output(path)
    suffix = path.suffix.lower()
    if suffix == ".spk":
        save_record(path, vector_set)
        return
    vectors = vector_set.vectors
    labels = vector_set.labels.reset_index(drop=True)
    if vector_set.frontend:
        labels = labels.assign(frontend=vector_set.frontend)
    if suffix in (".csv", ".tsv"):
        table = pd.concat([labels, pd.DataFrame(vectors).add_prefix(DIMENSION_PREFIX)], axis=1)
        write_csv(path, table, file_kinds.VECTOR_TABLE)
        return
    output_paths = list(_list_output_files(path))
    with write_group_atomically(output_paths) as [temporary_path, *sidecar_paths]:
        if suffix == ".parquet":
            write_parquet_vectors(temporary_path, vectors, labels)
        elif suffix == ".npz":
            write_npz_vectors(temporary_path, vectors, labels)
        elif suffix == ".npy":
            with temporary_path.open("wb") as file:
                np.save(file, vectors)
        elif suffix == ".ark":
            write_ark(temporary_path, labels["id"].tolist(), vectors)
        else:
            offsets = write_ark(sidecar_paths.pop(0), labels["id"].tolist(), vectors)
            archive_path = output_paths[1].absolute()
            lines = [f"{key} {archive_path}:{offset}\n" for key, offset in zip(labels["id"], offsets, strict=True)]
            temporary_path.write_bytes("".join(lines).encode())
        for label_path in sidecar_paths:
            label_path.write_bytes(format_csv(labels, "\t").encode())

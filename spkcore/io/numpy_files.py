"""Vectors in .npy and .npz files. Nothing is unpickled."""

import tokenize
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from spkcore.io.files import translate_read_errors
from spkcore.io.headers import find_columns
from spkcore.io.labels import LABEL_COLUMN_ALIASES, rename_label_columns
from spkcore.io.vector_layout import ParsedVectors, check_vector_limits, find_vector_column, stack_keyed_vectors
from spkcore.io.zip_archive import ZIP_ERRORS, check_zip_limits
from spkcore.utils.errors import InputError

NUMPY_ERRORS = (*ZIP_ERRORS, MemoryError, SyntaxError, TypeError, tokenize.TokenError)


def _check_array_limits(array: np.ndarray, source_name: str) -> None:
    check_vector_limits(len(array), array.size // max(len(array), 1), source_name)


def _read_npy(path: Path) -> ParsedVectors:
    _check_array_limits(np.load(path, mmap_mode="r", allow_pickle=False), path.name)
    vectors = np.load(path, allow_pickle=False)
    return ParsedVectors(vectors, pd.DataFrame(index=range(len(vectors))))


def _find_matrix_name(arrays: dict[str, np.ndarray], source_name: str) -> str | None:
    """Find the array of vectors by its name or, failing that, as the only matrix of floats."""
    names = list(arrays)
    index = find_vector_column(names, source_name)
    if index is not None:
        return names[index]
    matrix_names = [name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind == "f"]
    return matrix_names[0] if len(matrix_names) == 1 else None


def _read_npz(path: Path) -> ParsedVectors:
    with np.load(path, allow_pickle=False) as file:
        check_zip_limits(path, file.zip)
        arrays = {name: np.asarray(array) for name, array in file.items()}
    matrix_name = _find_matrix_name(arrays, path.name)
    if matrix_name is None:
        return stack_keyed_vectors(arrays.items(), path.name)
    vectors = arrays.pop(matrix_name)
    _check_array_limits(vectors, path.name)

    row_count = len(vectors)
    label_indices = find_columns(list(arrays), LABEL_COLUMN_ALIASES, path.name).values()
    columns = {}
    for index, (name, array) in enumerate(arrays.items()):
        if array.shape in ((), (row_count,), (row_count, 1)):
            columns[name] = pd.Series(np.broadcast_to(array.ravel().astype(str), row_count), dtype="str")
        elif index in label_indices:
            raise InputError(f"{path.name} has {row_count:,} vectors but {array.size:,} of {name!r}.")
    return ParsedVectors(vectors, rename_label_columns(columns, row_count, path.name))


def read_numpy_vectors(path: Path) -> ParsedVectors:
    """Read a .npy matrix, a .npz file of a matrix and label arrays, or a .npz file of one vector for each id."""
    description = "a NumPy file of numbers and text (pickled objects are never loaded)"
    with translate_read_errors(path, description, *NUMPY_ERRORS):
        return _read_npz(path) if zipfile.is_zipfile(path) else _read_npy(path)


def write_npz_vectors(path: Path, vectors: np.ndarray, labels: pd.DataFrame) -> None:
    """Write the array `vectors` and one array for each label column."""
    label_arrays = {name: column.to_numpy(None if column.dtype.kind == "f" else str) for name, column in labels.items()}
    with zipfile.ZipFile(path, "w") as archive:  # np.savez cannot take a column with the name of a parameter
        for name, array in {"vectors": vectors, **label_arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)

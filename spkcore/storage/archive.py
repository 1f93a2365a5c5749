"""The file format: one typed record as an uncompressed zip archive of a JSON header and .npy arrays.

In the JSON, an array is the number of its .npy member, a table is an object of columns, and a notice is an object
with a code and a text. A file is only decoded as the type that the caller names; nothing is unpickled or executed.
"""

import hashlib
import threading
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import field

from spkcore.storage.atomic import write_atomically
from spkcore.storage.migrations import migrate_content
from spkcore.storage.outputs import register_input
from spkcore.storage.private_paths import remove_directories
from spkcore.storage.record import Record
from spkcore.utils.errors import InputError
from spkcore.utils.notices import UNSPECIFIED, Notice

T = TypeVar("T")
FORMAT_VERSION = 4
HEADER_NAME = "spkcore.json"
MODEL_KIND = "System"
NPY_PARSER_LOCK = threading.Lock()
"""NumPy parses a .npy header with `ast`, which in Python 3.11 can raise SystemError if two threads use it at once."""


class _Version(msgspec.Struct):
    """The one header key that every format has. It is read first, because a newer header may have unknown keys."""

    version: int = field(name="version")


class _Header(Record):
    version: int = field(name="version")
    kind: str = field(name="kind")
    content: Any = field(name="content")


class _StoredNotice(Record):
    code: str = field(name="code")
    text: str = field(name="text")


def _is_dataframe_type(value_type: type) -> bool:
    """Test by name, because importing pandas is slow."""
    return any(base.__name__ == "DataFrame" for base in value_type.__mro__)


def _encode_notice(notice: Notice) -> _StoredNotice:
    return _StoredNotice(notice.code, str(notice))


def _flatten_record(record: Any, encode_notice: Callable[[Notice], Any]) -> tuple[Any, list[np.ndarray]]:
    """Split a record into JSON values and the arrays that those refer to by index."""
    arrays: list[np.ndarray] = []

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return len(arrays) - 1
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Notice):
            return encode_notice(value)
        if not _is_dataframe_type(type(value)):
            raise InputError(f"A {type(value).__name__} cannot be saved: a file holds only arrays, tables and JSON.")
        return {
            name: column.to_numpy() if column.dtype.kind in "biuf" else column.tolist()
            for name, column in value.items()
        }

    return msgspec.to_builtins(record, enc_hook=encode_value), arrays


def _decode_value(arrays: dict[int, np.ndarray], expected_type: type, value: Any) -> Any:
    if expected_type is Notice:
        if isinstance(value, str):
            return Notice(UNSPECIFIED, value)
        stored = msgspec.convert(value, _StoredNotice)
        return Notice(stored.code, stored.text)
    if _is_dataframe_type(expected_type):
        columns = msgspec.convert(value, dict[str, list | int])
        return expected_type({name: arrays[data] if isinstance(data, int) else data for name, data in columns.items()})
    return arrays[value]


def compute_digest(record: Any) -> str:
    """Hash a record's whole content, for cache keys and front-end fingerprints.

    Stored fingerprints depend on this encoding, so it never changes: a notice contributes only its text.
    """
    content, arrays = _flatten_record(record, encode_notice=str)
    layouts = [(array.dtype.str, array.shape) for array in arrays]
    hasher = hashlib.sha256(msgspec.json.encode([content, layouts]))
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:32]


def save_record(path: str | Path, record: Any, *, durable: bool = True) -> None:
    """Write a struct that has a `KIND` to `path`, with `write_atomically`. Equal records give equal bytes."""
    content, arrays = _flatten_record(record, _encode_notice)
    if record.KIND == MODEL_KIND:
        content = remove_directories(content)
    header = msgspec.json.encode(_Header(FORMAT_VERSION, record.KIND, content))
    with write_atomically(path, durable=durable) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER_NAME), header)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _read_header(archive: zipfile.ZipFile, expected_kind: str, display_name: str) -> _Header:
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("members must be uncompressed, so that a file cannot expand beyond its size")
    header_bytes = archive.read(HEADER_NAME)
    version = msgspec.json.decode(header_bytes, type=_Version).version
    if version > FORMAT_VERSION:
        raise InputError(f"{display_name} has format version {version}: upgrade spkcore to open it.")
    header = msgspec.json.decode(header_bytes, type=_Header)
    if header.kind != expected_kind:
        raise InputError(f"{display_name} holds a record of kind {header.kind}, where {expected_kind} is needed.")
    return header


def _read_arrays(archive: zipfile.ZipFile) -> dict[int, np.ndarray]:
    arrays = {}
    for index in range(len(archive.infolist()) - 1):
        with archive.open(f"{index}.npy") as member, NPY_PARSER_LOCK:
            arrays[index] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


def load_record(path: str | Path, record_type: type[T], display_name: str | None = None) -> T:
    """Read a `record_type` from `path`, migrating an older format.

    Raise InputError if the file is damaged, has a newer format, holds another kind or has an unknown key. The message
    calls the file `display_name`, which defaults to its base name.
    """
    path = Path(path)
    display_name = display_name or path.name
    if record_type.KIND == MODEL_KIND:  # type: ignore[attr-defined]
        register_input(path)  # a command can name a model without its path
    try:
        with zipfile.ZipFile(path) as archive:
            header = _read_header(archive, record_type.KIND, display_name)  # type: ignore[attr-defined]
            arrays = _read_arrays(archive)
        content = migrate_content(header.kind, header.version, header.content, arrays)
        return msgspec.convert(content, record_type, dec_hook=partial(_decode_value, arrays))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{display_name} is damaged or was not written by spkcore: {error}.") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        msgspec.MsgspecError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        EOFError,
        RuntimeError,
    ):
        raise InputError(f"{display_name} is damaged or was not written by spkcore.") from None

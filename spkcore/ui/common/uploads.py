"""Uploaded files: writing them for the readers, and caching what was read from them."""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spkcore.utils.errors import InputError

T = TypeVar("T")


@contextmanager
def open_upload_directory() -> Iterator[Path]:
    """Yield a temporary directory for `write_uploaded_file`, and remove its path from any `InputError`'s message."""
    with TemporaryDirectory() as directory:
        try:
            yield Path(directory)
        except InputError as error:
            raise InputError(re.sub(re.escape(directory + os.sep) + r"(\d+[/\\])?", "", str(error))) from None


def write_uploaded_file(file: UploadedFile, directory: Path) -> Path:
    """Write `file` in a new numbered subdirectory under its own base name, which readers use in their messages."""
    path = directory / str(len(list(directory.iterdir()))) / Path(file.name).name
    try:
        path.parent.mkdir()
        path.write_bytes(file.getbuffer())
    except (OSError, ValueError):
        raise InputError(f"Cannot write a temporary copy of {file.name}: check its name and the free space.") from None
    return path


def get_file_ids(*files: UploadedFile | None) -> tuple[str, ...]:
    """Return what identifies each upload, for a cache key."""
    return tuple(file.file_id if file else "" for file in files)


def cache_in_session(state_key: str, inputs: Hashable, compute: Callable[[], T]) -> T:
    """Return the session's last result under `state_key` if it had the same `inputs`, or else compute and store it."""
    previous_inputs, result = st.session_state.get(state_key, (None, None))
    if previous_inputs != inputs:
        result = compute()
        st.session_state[state_key] = (inputs, result)
    return result

"""Files of pretrained weights. A `location` is a file, a directory, or a repository of huggingface.co."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spkcore.corpus.download import describe_http_error
from spkcore.utils.errors import InputError

HUB_URL = "https://huggingface.co/"
REPOSITORY_PATTERN = re.compile(r"\w[\w.-]*/[\w.+-]+(?<!\.onnx)")


def find_local_path(location: str) -> Path | None:
    """Return the file or directory that `location` names, or None if there is none."""
    path = os.path.expanduser(location)  # noqa: PTH111 (Path's methods raise for an unknown user or a very long name)
    return Path(path) if os.path.exists(path) else None  # noqa: PTH110


def list_weights_files(location: str, suffix: str) -> list[str]:
    """Return the relative paths of the files in a directory or repository whose names end in `suffix`."""
    if directory := find_local_path(location):
        names = [path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*") if path.is_file()]
    else:
        from huggingface_hub import HfApi

        with _translate_hub_errors(location, "list of files"):
            names = HfApi().list_repo_files(_parse_repository(location))
    return sorted(name for name in names if name.lower().endswith(suffix))


def resolve_weights_file(location: str, file_name: str) -> Path:
    """Return `location` if it is a file, or else `file_name` in that directory or, downloaded, in that repository."""
    path = find_local_path(location)
    if path is None:
        from huggingface_hub import hf_hub_download

        with _translate_hub_errors(location, file_name):
            return Path(hf_hub_download(_parse_repository(location), file_name))
    if path.is_file():
        return path
    if not (path / file_name).is_file():
        raise InputError(f"{location} holds no {file_name}.")
    return path / file_name


def _parse_repository(location: str) -> str:
    repository = location.removeprefix(HUB_URL).rstrip("/")
    if not REPOSITORY_PATTERN.fullmatch(repository):
        raise InputError(f"{location!r} is not a file, a directory or a repository (OWNER/NAME) of huggingface.co.")
    return repository


@contextmanager
def _translate_hub_errors(location: str, resource: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise InputError(
            f"{location} is not a local path, and its {resource} could not be downloaded from huggingface.co: "
            f"{describe_http_error(error)}."
        ) from None

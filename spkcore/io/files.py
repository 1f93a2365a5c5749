"""Opening users' files and resolving the paths that they contain."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from spkcore.storage.outputs import register_input
from spkcore.utils import limits
from spkcore.utils.errors import InputError

MAX_RECIPE_DEPTH = 4
DATA_ROOT_VARIABLE = "$data_root/"  # how SpeechBrain's manifests start a relative path


@contextmanager
def translate_read_errors(path: Path, description: str, *parser_errors: type[Exception]) -> Iterator[None]:
    """Convert a failure to read `path` into an InputError that says the file is not `description`."""
    handled_errors: tuple[type[Exception], ...] = (OSError, ValueError, EOFError, OverflowError, *parser_errors)
    register_input(path)
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.")
        yield
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not text in one known encoding: save it as UTF-8.") from None
    except handled_errors as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {path}: {reason}.") from None
        raise InputError(f"{path.name} is damaged or is not {description}.") from None


def check_uncompressed_size(path: Path, byte_count: int) -> None:
    """Reject a compressed file whose expansion to `byte_count` is implausible for recordings or vectors."""
    max_bytes = max(limits.FREE_BYTES, limits.MAX_EXPANSION * path.stat().st_size)
    limits.check_limit(byte_count, min(max_bytes, limits.MAX_UNPACKED_BYTES), path.name, "bytes when unpacked")


def strip_quotes(path_text: str) -> str:
    """Remove the quotes around a path, which Windows adds when it copies one."""
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", path_text.strip())


def _list_spellings(listed_path: str) -> list[str]:
    """List the readings of a path. One that starts at another machine's drive is shortened from the left."""
    portable_path = listed_path.replace("\\", "/")
    if portable_path.startswith(DATA_ROOT_VARIABLE):
        return [portable_path.removeprefix(DATA_ROOT_VARIABLE)]
    if re.match(r"[A-Za-z]:/", portable_path):
        parts = portable_path.split("/")
        return ["/".join(parts[index:]) for index in range(len(parts))]
    return list(dict.fromkeys([listed_path, portable_path]))


def resolve_path(
    listed_path: str, base_directories: Sequence[Path], allowed_root: Path | None, *fallback_paths: Path
) -> str:
    """Resolve a path from a manifest against each of `base_directories`, and then try `fallback_paths`.

    Returns the first candidate that exists, or else the first candidate. Candidates outside `allowed_root` are
    neither returned nor tested for existence.
    """
    if "\0" in listed_path:
        raise InputError(f"The path {listed_path!r} contains a NUL character.")
    spellings = _list_spellings(strip_quotes(listed_path))
    joined_paths = (directory / spelling for directory in base_directories for spelling in spellings)
    candidates: Iterator[Path] = chain(joined_paths, fallback_paths)
    if allowed_root:
        real_root = os.path.realpath(allowed_root)
        candidates = (path for path in candidates if Path(os.path.realpath(path)).is_relative_to(real_root))
    first_candidate = next(candidates, None)
    if first_candidate is None:
        raise InputError(f"The path {listed_path!r} leads outside the directory that it came with.")
    if len(base_directories) * len(spellings) + len(fallback_paths) == 1:
        return str(first_candidate)  # saves one stat call for each row of a manifest
    existing_paths = filter(os.path.isfile, chain([first_candidate], candidates))
    return str(next(existing_paths, first_candidate))


def list_recipe_directories(list_path: Path) -> list[Path]:
    """List the possible bases of a relative path in a Kaldi or lhotse list. Recipes run some levels above it."""
    return [*list_path.absolute().parents[:MAX_RECIPE_DEPTH], Path.cwd()]

"""The exception for invalid input, and imports of optional dependencies."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """Invalid input. The message is one sentence that names the cause and can be shown to a user."""


@contextmanager
def translate_disk_full_errors() -> Iterator[None]:
    """Convert a full disk into an InputError. Any library can meet one, in a cache or a temporary file of its own."""
    try:
        yield
    except OSError as error:
        if error.errno not in DISK_FULL_ERRNOS:
            raise
        raise InputError(f"Cannot write {error.filename or 'a file'}: {error.strerror}.") from None


def import_optional(module_name: str, extra: str) -> Any:
    """Import a module that only the package extra `extra` installs, or raise InputError."""
    try:
        return import_module(module_name)
    except ImportError:
        raise InputError(f"This needs the package {module_name}: install spkcore with its `{extra}` extra.") from None

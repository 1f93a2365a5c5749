"""Base classes of stored records.

Every field of a stored record spells out its key with `msgspec.field(name=...)`, and a file's top-level record has a
`KIND`, so that renaming a Python identifier never changes a file. tests/compatibility/test_schema.py lists them all.
"""

from typing import ClassVar

import numpy as np
from msgspec import Struct, field


class Record(Struct, forbid_unknown_fields=True):
    """A stored struct. An unknown key is an error, so a misspelled key never falls back to a default."""


class FrozenRecord(Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable stored struct."""


class ArrayRecord(Record):
    """A file that holds one array."""

    KIND: ClassVar[str] = "Array"

    values: np.ndarray = field(name="values")

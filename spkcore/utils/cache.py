"""An in-memory LRU cache of computed results, bounded in bytes."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

T = TypeVar("T")

OBJECT_OVERHEAD_BYTES = 1024
"""The size charged for an object that is not an array, so that the number of small results is bounded too."""


def estimate_size(value: Any) -> int:
    """Return the approximate bytes of a result: its `nbytes`, or the sum over its items or struct fields."""
    if hasattr(value, "nbytes"):
        return value.nbytes
    if isinstance(value, tuple | list):
        return sum(map(estimate_size, value))
    field_names = getattr(value, "__struct_fields__", ())
    return OBJECT_OVERHEAD_BYTES + sum(estimate_size(getattr(value, name)) for name in field_names)


class LruCache:
    """A thread-safe LRU cache of at most `max_bytes`. A thread waits for a value that another is computing."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: LRUCache = LRUCache(max_bytes, getsizeof=estimate_size)
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """Pickle without the entries, so that a copy in another process starts empty."""
        return LruCache, (self._max_bytes,)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    @property
    def size_bytes(self) -> int:
        """The estimated size of all entries."""
        return int(self._entries.currsize)

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`, or call `compute` and cache its result unless it exceeds `max_bytes`."""
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            with self._lock:
                if key in self._entries:
                    return self._entries[key]
            value = compute()
            if estimate_size(value) <= self._max_bytes:
                with self._lock:
                    self._entries[key] = value
            return value

"""Support for numba kernels. Importing numba is slow, so callers import this module and kernels lazily."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from spkcore.utils.parallel import map_in_threads

T = TypeVar("T")


class _OptionalCache(FunctionCache):
    """Numba's disk cache, but a kernel that cannot be saved, as on a full disk, still runs."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Start only numba's runtime. The inherited method first imports the whole compiler, which takes 0.3 s."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` at its first call, and cache the machine code on disk if that is possible."""
    kernel: Any = numba.njit(function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})
    with suppress(RuntimeError):  # no cache directory is writable
        kernel._cache = _OptionalCache(function)  # what `cache=True` does, with numba's own class
    return kernel


def map_slices(function: Callable[[slice], T], item_count: int, min_slice_size: int) -> list[T]:
    """Split `range(item_count)` into at most one slice per core, and call `function` on each in a thread.

    Numba's own thread pool is not used, because it is unsafe in a multithreaded server.
    """
    thread_count = min(numba.config.NUMBA_NUM_THREADS, item_count // min_slice_size)  # type: ignore[attr-defined]
    if thread_count < 2:
        return [function(slice(0, item_count))]
    boundaries = np.linspace(0, item_count, thread_count + 1).astype(int)
    slices = [slice(start, stop) for start, stop in pairwise(boundaries)]
    return list(map_in_threads(function, slices, thread_count))

"""The in-memory LRU cache."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from spkcore.utils.cache import LruCache


def list_misses(cache, keys, size_bytes=100):
    """Request each key in order, and return those whose value had to be computed."""
    misses = []
    for key in keys:

        def compute_value(key=key):
            misses.append(key)
            return np.zeros(size_bytes, np.uint8)

        assert cache.get_or_compute(key, compute_value).nbytes == size_bytes
    return misses


def test_least_recently_used_entry_is_evicted():
    cache = LruCache(max_bytes=250)
    assert list_misses(cache, "abacab") == list("abcb")
    assert cache.size_bytes == 200


def test_oversized_value_is_returned_without_eviction():
    cache = LruCache(max_bytes=250)
    list_misses(cache, "a")
    assert list_misses(cache, "bb", size_bytes=300) == list("bb")
    assert list_misses(cache, "a") == []


def test_concurrent_requests_compute_a_key_once_and_do_not_block_other_keys():
    cache = LruCache(max_bytes=10_000)
    started, released = threading.Event(), threading.Event()

    def compute_slowly():
        started.set()
        released.wait(timeout=30)
        return "first"

    with ThreadPoolExecutor(2) as executor:
        first = executor.submit(cache.get_or_compute, "a", compute_slowly)
        started.wait()
        second = executor.submit(cache.get_or_compute, "a", lambda: "second")
        with pytest.raises(TimeoutError):
            second.result(timeout=0.05)
        assert cache.get_or_compute("b", lambda: "other") == "other"
        released.set()
    assert first.result() == second.result() == "first"


def test_pickled_cache_is_empty():
    cache = LruCache(max_bytes=250)
    list_misses(cache, "a")
    assert list_misses(pickle.loads(pickle.dumps(cache)), "aa") == ["a"]

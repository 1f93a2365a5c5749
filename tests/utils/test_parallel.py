import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info, threadpool_limits

from spkcore.frontend.total_variability import TotalVariability
from spkcore.utils.compiled import map_slices
from spkcore.utils.errors import InputError
from spkcore.utils.parallel import limit_blas_threads, map_in_threads, map_tasks


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 3)


def test_map_tasks_runs_threads_concurrently_and_keeps_order():
    barrier = threading.Barrier(3, timeout=30)

    def wait_and_return(index):
        barrier.wait()
        return index

    results = map_tasks(wait_and_return, [(index,) for index in range(6)], "threads")
    assert list(results) == list(range(6))


@pytest.mark.parametrize("mode", ["threads", "sequential"])
def test_map_tasks_propagates_first_error(mode):
    def raise_error(index):
        raise InputError(f"Task {index} is invalid.")

    with pytest.raises(InputError, match="Task 0"):
        list(map_tasks(raise_error, [(0,), (1,)], mode))


def test_closing_map_in_threads_cancels_pending_items():
    may_continue = threading.Event()
    threads_by_item = {}

    def record_thread(index):
        threads_by_item[index] = threading.current_thread()
        if index > 0:
            may_continue.wait(30)

    results = map_in_threads(record_thread, range(10), thread_count=1)
    next(results)
    results.close()
    may_continue.set()
    threads_by_item[0].join(30)
    assert set(threads_by_item) <= {0, 1}


@pytest.mark.parametrize(("item_count", "slice_count"), [(0, 1), (7, 1), (8, 2), (100, 3)])
def test_map_slices_covers_every_item_once(item_count, slice_count):
    items = list(range(item_count))
    parts = map_slices(items.__getitem__, item_count, min_slice_size=4)
    assert len(parts) == slice_count
    assert [item for part in parts for item in part] == items


def test_em_step_is_independent_of_thread_count(monkeypatch):
    statistics = np.abs(np.random.default_rng(0).standard_normal((40, 7, 4), np.float32))

    def run_em_step():
        model = TotalVariability.initialize_randomly((7, 3, 5), 0)
        return TotalVariability.from_accumulators(model.accumulate_statistics(statistics)).loadings

    single_threaded = run_em_step()
    monkeypatch.setattr("spkcore.frontend.total_variability.MIN_MULTIPLICATIONS_PER_THREAD", 1)
    assert_allclose(run_em_step(), single_threaded, rtol=1e-5)


def test_last_overlapping_block_restores_blas_threads():
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first_block = limit_blas_threads()
    second_block = limit_blas_threads()
    with threadpool_limits(2, "blas"):
        first_block.__enter__()
        second_block.__enter__()
        first_block.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second_block.__exit__(None, None, None)
        assert get_blas_thread_counts() == {2}

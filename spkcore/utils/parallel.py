"""Parallel maps over independent tasks, on local cores or on a Dask cluster."""

import logging
import os
import sys
import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, Literal, TypeVar

from spkcore.utils.errors import InputError, import_optional

T = TypeVar("T")
Tasks = Sequence[tuple[Any, ...]]
ExecutionMode = Literal["processes", "threads", "sequential"]
"""How tasks run without a cluster. Threads copy no data, and suit functions that release the GIL."""

CONNECT_TIMEOUT_SECONDS = 10
PARENT_POLL_SECONDS = 0.2

_dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)
_blas_limiters: list[Any] = []  # one reference for each active `limit_blas_threads` block
_blas_lock = threading.Lock()


def get_worker_count() -> int:
    """Return the number of tasks that can run concurrently."""
    import joblib

    if client := _dask_client.get():
        return max(1, sum(client.nthreads().values()))
    return joblib.cpu_count()


def map_tasks(function: Callable[..., T], tasks: Tasks, mode: ExecutionMode = "processes") -> Iterator[T]:
    """Yield `function(*task)` for each task, in order. A result must not depend on where its task runs."""
    if client := _dask_client.get():
        return _gather_results(_submit_tasks(client, function, tasks))
    if mode == "sequential" or len(tasks) < 2 or get_worker_count() < 2:
        return (function(*task) for task in tasks)
    if mode == "threads":
        return _map_tasks_in_threads(function, tasks)
    return _map_tasks_in_processes(function, tasks)


def persist_results(function: Callable[..., Any], tasks: Tasks) -> list[Any]:
    """Compute results that serve only as arguments of later tasks.

    On a cluster they are futures: the workers keep the values, and the scheduler recomputes any that are lost.
    """
    if client := _dask_client.get():
        return _submit_tasks(client, function, tasks)
    return list(map_tasks(function, tasks, "threads"))


def map_in_threads(
    function: Callable[[Any], T], items: Iterable[Any], thread_count: int | None = None
) -> Generator[T, None, None]:
    """Yield `function(item)` for each item, in order, computed in local threads (by default one per worker).

    This is the package's only thread pool. Closing the generator cancels the items that have not started.

    The standard library's pools do not fit: ThreadPoolExecutor joins its threads at exit, so an interrupt waits for
    a long task, and multiprocessing's ThreadPool takes milliseconds to start and stop, which short kernels notice.
    """
    pending_items: deque[tuple[Any, Future[T]]] = deque((item, Future()) for item in items)
    futures = deque(future for _, future in pending_items)

    def process_items() -> None:
        while True:
            try:
                item, future = pending_items.popleft()
            except IndexError:
                return
            try:
                future.set_result(function(item))
            except BaseException as error:
                future.set_exception(error)

    try:
        for _ in range(min(thread_count or get_worker_count(), len(futures))):
            threading.Thread(target=process_items, daemon=True).start()
        while futures:
            yield futures.popleft().result()
    finally:
        pending_items.clear()


@cache
def _get_threadpool_controller(loads_scipy: bool) -> Any:
    if loads_scipy:
        import scipy.linalg  # noqa: F401  SciPy bundles a second BLAS, which is only detected once it is loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_blas_threads(*, uses_scipy: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread, for computations that are already multithreaded or too small to parallelise.

    The limit is process-wide. Blocks in different threads may exit in any order, so the last to exit restores it.
    A block that calls only NumPy passes `uses_scipy=False`, which saves a new process 0.2 s.
    """
    with _blas_lock:
        if _blas_limiters:
            _blas_limiters.append(_blas_limiters[0])
        else:
            controller = _get_threadpool_controller(uses_scipy or "scipy.linalg" in sys.modules)
            _blas_limiters.append(controller.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limiter = _blas_limiters.pop()
            if not _blas_limiters:
                limiter.restore_original_limits()


def _map_tasks_in_threads(function: Callable[..., T], tasks: Tasks) -> Iterator[T]:
    with limit_blas_threads():
        yield from map_in_threads(lambda task: function(*task), tasks)


def _exit_with_parent(parent_pid: int) -> None:
    """Make this process exit when the process `parent_pid` does, even if that one is killed."""
    import psutil

    def watch_parent() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(parent_pid)
            while parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


def _map_tasks_in_processes(function: Callable[..., T], tasks: Tasks) -> Iterator[T]:
    import joblib

    # Between tasks, joblib restarts a worker whose memory has grown, and warns although no result is lost.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    executor = joblib.Parallel(
        n_jobs=-1,
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
        initializer=_exit_with_parent,
        initargs=(os.getpid(),),
    )
    return executor(joblib.delayed(function)(*task) for task in tasks)


def _submit_tasks(client: Any, function: Callable[..., Any], tasks: Tasks) -> list[Any]:
    """Return a future for each task. An argument that several tasks share is sent once, and copied once per worker.

    A shared argument is submitted as a task, which the scheduler can rerun. Scattered data is lost with its worker.
    """
    import distributed

    warnings.filterwarnings("ignore", "Sending large graph")
    reference_counts = Counter(id(argument) for task in tasks for argument in task)
    shared_futures = {}
    futures = []
    for task in tasks:
        inline_arguments = {}
        remote_arguments = {}
        for index, argument in enumerate(task):
            if isinstance(argument, distributed.Future):
                remote_arguments[index] = argument
            elif reference_counts[id(argument)] > 1 and not isinstance(argument, int | float | str | None):
                if id(argument) not in shared_futures:
                    shared_futures[id(argument)] = client.submit(partial(_return_value, argument), pure=False)
                remote_arguments[index] = shared_futures[id(argument)]
            else:
                inline_arguments[index] = argument
        bound_task = partial(_run_task, function, inline_arguments, list(remote_arguments))
        futures.append(client.submit(bound_task, *remote_arguments.values(), pure=False))
    return futures


def _return_value(value: T) -> T:
    return value


def _run_task(
    function: Callable[..., T], inline_arguments: dict[int, Any], remote_indices: list[int], *remote_values: Any
) -> T:
    arguments = inline_arguments | dict(zip(remote_indices, remote_values, strict=True))
    return function(*(arguments[index] for index in sorted(arguments)))


def _gather_results(futures: list[Any]) -> Iterator[Any]:
    futures.reverse()
    while futures:
        yield futures.pop().result()  # a worker frees a result when its future is dropped


@contextmanager
def connect_cluster(scheduler_address: str | None) -> Iterator[None]:
    """Inside this block, run `map_tasks` on the Dask scheduler at `scheduler_address`, or locally if it is None."""
    if scheduler_address is None:
        yield
        return
    distributed = import_optional("distributed", "cluster")
    try:
        client = distributed.Client(scheduler_address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError):
        raise InputError(
            f"No Dask scheduler answers at {scheduler_address}. "
            "Give tcp://HOST:PORT, or tls:// with keys in Dask's settings."
        ) from None
    token = _dask_client.set(client)
    dask_logger = logging.getLogger("distributed")
    original_level = dask_logger.level
    dask_logger.setLevel(logging.CRITICAL)  # Dask logs a lost connection repeatedly, with tracebacks
    try:
        if not client.nthreads():
            logging.getLogger(__name__).warning("Waiting for a worker to join the scheduler at %s.", scheduler_address)
            client.wait_for_workers(1)
        yield
    except Exception as error:
        # A request can fail before the client notices that its own connection has closed.
        is_connected = client.status == "running" and not client.scheduler_comm.closed()
        if is_connected and not isinstance(error, distributed.comm.CommClosedError):
            raise
        raise InputError(
            f"The connection to the Dask scheduler at {scheduler_address} was lost: run this again to resume."
        ) from None
    finally:
        client.close()
        dask_logger.setLevel(original_level)
        _dask_client.reset(token)

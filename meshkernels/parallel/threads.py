"""Running compiled loops on several cores. `NUMBA_NUM_THREADS` sets how many."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import chain, islice

import numba

from meshkernels.parallel.thread_limits import limit_native_threads
from meshkernels.progress import track_progress

_PREFETCH_COUNT = 2
_IMPORTING_PROCESS_ID = os.getpid()
_is_single_threaded = ContextVar("is_single_threaded", default=False)


def get_thread_count() -> int:
    """Return the number of threads available: one inside a parallel loop, so that loops nest."""
    return 1 if _is_single_threaded.get() else int(numba.config.NUMBA_NUM_THREADS)


@contextmanager
def _disable_parallel_loops() -> Iterator[None]:
    token = _is_single_threaded.set(True)
    try:
        yield
    finally:
        _is_single_threaded.reset(token)


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return one pool per process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS - 1, "meshkernels")


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
) -> list[Result]:
    """Return `function` of each item, in order. `label` names the progress bar.

    An iterator is consumed as threads become idle, so its items need not all be in memory.
    """
    if isinstance(items, list) and len(items) == 1 and label is None:
        return [function(items[0])]
    first_items = list(islice(items, get_thread_count()))
    thread_count = len(first_items)
    if isinstance(items, Iterator):
        items = chain(first_items, items)
    if thread_count <= 1:
        return [function(item) for item in track_progress(items, label)]
    pending = enumerate(track_progress(items, label))
    lock = threading.Lock()
    has_failed = threading.Event()
    results: dict[int, Result] = {}

    @_disable_parallel_loops()
    def process_items() -> None:
        try:
            while not has_failed.is_set():
                with lock:
                    indexed_item = next(pending, None)
                if indexed_item is None:
                    return
                results[indexed_item[0]] = function(indexed_item[1])
        except BaseException:
            has_failed.set()
            raise

    # The caller processes items too, so it never waits for a pool that another loop occupies.
    futures = [_get_thread_pool(os.getpid()).submit(process_items) for _ in range(thread_count - 1)]
    try:
        process_items()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return [results.pop(index) for index in range(len(results))]


def parallel_map_after_first[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], label: str | None = None
) -> list[Result]:
    """Like `parallel_map`, but run the first item alone, to fill the caches that all share."""
    first_result = function(items[0])
    with limit_blas_threads(len(items) > 2):
        return [first_result, *parallel_map(function, items[1:], label)]


def prefetch_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `function` of each item, while a background thread computes the next results."""
    with ThreadPoolExecutor(1) as pool:
        pending = deque(pool.submit(function, item) for item in items[:_PREFETCH_COUNT])
        for item in items[_PREFETCH_COUNT:]:
            pending.append(pool.submit(function, item))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@contextmanager
def guard_openmp() -> Iterator[None]:
    """Wrap every call to scikit-learn's OpenMP loops (k-means, brute-force neighbor search).

    They limit BLAS themselves, and with concurrent callers would restore the wrong count. In a
    forked child, they would also wait forever for the parent's OpenMP threads.
    """
    with ExitStack() as limits:
        limits.enter_context(limit_native_threads("blas", process_wide_only=True))
        if os.getpid() != _IMPORTING_PROCESS_ID or _is_single_threaded.get():
            limits.enter_context(limit_native_threads("openmp"))
        yield


def limit_blas_threads(enabled: bool = True) -> AbstractContextManager[object]:
    """Limit BLAS to one thread. After a small call, its idle threads would busy-wait on cores."""
    is_needed = enabled and not _is_single_threaded.get()
    return limit_native_threads("blas") if is_needed else nullcontext()


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Run parallel loops, BLAS and OpenMP on the calling thread alone within the block."""
    with _disable_parallel_loops(), limit_native_threads("blas"), limit_native_threads("openmp"):
        yield


def make_slices(count: int, size: int) -> list[slice]:
    """Return slices of at most `size` items that cover `range(count)`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]

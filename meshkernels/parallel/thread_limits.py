"""Limiting native thread pools (BLAS, OpenMP) to one thread, safely from concurrent threads.

`threadpoolctl.threadpool_limits` restores the count that it saw on entry. For a process-wide pool,
that may be another thread's temporary limit, so those limits are reference-counted here.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from threadpoolctl import LibController, OpenBLASController, get_cached_controller


@dataclass
class _SharedLimit:
    library: LibController
    original_count: int
    holder_thread_ids: list[int] = field(default_factory=list)


_lock = threading.RLock()
_shared_limits: dict[str, _SharedLimit] = {}  # by the library's file path


@contextmanager
def limit_native_threads(user_api: str, process_wide_only: bool = False) -> Iterator[None]:
    """Limit the libraries of `user_api` ("blas" or "openmp") to one thread within the block."""
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which is found only once loaded.

    # Our lock keeps a fork from copying threadpoolctl's own lock in the acquired state.
    with _lock:
        libraries = get_cached_controller().lib_controllers
    with ExitStack() as limits:
        for library in libraries:
            if library.user_api != user_api:
                continue
            if _is_process_wide(library):
                limits.enter_context(_limit_process(library))
            elif not process_wide_only:
                limits.enter_context(_limit_current_thread(library))
        yield


def _is_process_wide(library: LibController) -> bool:
    if library.internal_api == "openmp":
        return bool(library.prefix == "vcomp")  # Microsoft's runtime
    if library.internal_api == "openblas":
        return bool(library.threading_layer != "openmp")
    return bool(library.internal_api != "mkl")


@contextmanager
def _limit_current_thread(library: LibController) -> Iterator[None]:
    original_count = library.num_threads
    try:
        library.set_num_threads(1)
        yield
    finally:
        library.set_num_threads(original_count)


@contextmanager
def _limit_process(library: LibController) -> Iterator[None]:
    thread_id = threading.get_ident()
    with _lock:
        if library.filepath not in _shared_limits:
            _shared_limits[library.filepath] = _SharedLimit(library, library.num_threads)
            _set_shared_count(library, 1)
        limit = _shared_limits[library.filepath]
        limit.holder_thread_ids.append(thread_id)
    try:
        yield
    finally:
        with _lock:
            limit.holder_thread_ids.remove(thread_id)
            _restore_if_unused(limit)


def _restore_if_unused(limit: _SharedLimit) -> None:
    if not limit.holder_thread_ids:
        _set_shared_count(limit.library, limit.original_count)
        del _shared_limits[limit.library.filepath]


def _set_shared_count(library: LibController, count: int) -> None:
    library.set_num_threads(count)
    # Otherwise threadpoolctl ignores all other threads, including the one that restores the count.
    OpenBLASController.clear_controlling_thread()


def _release_parent_limits() -> None:
    """After a fork, release the limits of the threads that do not exist in the child."""
    thread_id = threading.get_ident()
    for limit in list(_shared_limits.values()):
        limit.holder_thread_ids = [thread_id] * limit.holder_thread_ids.count(thread_id)
        _restore_if_unused(limit)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_release_parent_limits
    )

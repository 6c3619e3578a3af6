"""Running tasks on a Dask cluster whose workers may die.

Dask would pass a task that kills its worker to the next worker, several times, and so destroy a
cluster that does not restart them. Each task is therefore restricted to one worker. (joblib's Dask
backend cannot do that, and never returns from a `KilledWorker` error.)
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from meshkernels.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

_POLL_INTERVAL_SECONDS = 0.2


class _Assignment(NamedTuple):
    task_index: int
    worker_address: str


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Client]:
    """Yield a client of the scheduler at `address`. Connection failures raise `InputError`."""
    try:
        import distributed
    except ImportError as error:
        raise InputError('a scheduler needs Dask: pip install ".[dask]" in a clone') from error
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    try:
        yield client
    except (OSError, distributed.client.ClosedClientError) as error:
        raise InputError(f"the Dask scheduler at {address} stopped answering") from error
    finally:
        _close_quietly(client)


def _close_quietly(client: Client) -> None:
    """Close `client`, which logs a traceback if that interrupts an attempt to reconnect."""

    def has_no_traceback(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger = logging.getLogger("distributed.client")
    logger.addFilter(has_no_traceback)
    try:
        client.close()
    finally:
        logger.removeFilter(has_no_traceback)


def run_on_cluster(
    client: Client, tasks: dict[int, Callable[[], Any]]
) -> Iterator[tuple[int, Any]]:
    """Yield each task's index and outcome, which is a `BrokenExecutor` if its worker died."""
    pending_indices = deque(tasks)
    running: dict[Future[Any], _Assignment] = {}
    while pending_indices or running:
        thread_counts = _get_thread_counts(client) if running else _wait_for_workers(client)
        for future, assignment in list(running.items()):
            if future.done() or assignment.worker_address not in thread_counts:
                del running[future]
                yield assignment.task_index, _get_outcome(future)
        task_counts = Counter(assignment.worker_address for assignment in running.values())
        for address in _list_free_slots(thread_counts, task_counts)[: len(pending_indices)]:
            index = pending_indices.popleft()
            executor = client.get_executor(pure=False, workers=[address], allow_other_workers=False)
            running[executor.submit(tasks[index])] = _Assignment(index, address)
        wait(running, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED)


def _list_free_slots(thread_counts: dict[str, int], task_counts: Counter[str]) -> list[str]:
    """Return a worker's address for each of its idle threads, the least loaded workers first."""
    slots = [
        (load, address)
        for address, thread_count in thread_counts.items()
        for load in range(task_counts[address], thread_count)
    ]
    return [address for _, address in sorted(slots)]


def _get_outcome(future: Future[Any]) -> Any:
    """Return the outcome of a task that has finished or whose worker has left the cluster."""
    from distributed import KilledWorker

    if future.cancel() or isinstance(future.exception(), KilledWorker):
        return BrokenExecutor()
    return future.exception() or future.result()


def _get_thread_counts(client: Client) -> dict[str, int]:
    """Return the number of threads of each worker, by address."""
    if client.status != "running":
        raise ConnectionError(f"the client is {client.status}")
    return dict(client.nthreads())


def _wait_for_workers(client: Client) -> dict[str, int]:
    """Like `_get_thread_counts`, but wait for a worker until Dask's connection timeout."""
    import dask.config
    import dask.utils

    if thread_counts := _get_thread_counts(client):
        return thread_counts
    timeout = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    deadline = time.monotonic() + timeout
    # An adaptive cluster starts workers only while a task is waiting.
    probe = client.submit(int, pure=False)
    while not (thread_counts := _get_thread_counts(client)):
        if time.monotonic() > deadline:
            raise InputError(
                f"the Dask cluster at {client.scheduler.address} has had no worker for "
                f"{timeout:g} s; start a worker and run again"
            )
        time.sleep(_POLL_INTERVAL_SECONDS)
    probe.release()
    return thread_counts

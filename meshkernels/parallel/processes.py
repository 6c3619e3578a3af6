"""Running independent tasks in local worker processes or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import joblib

from meshkernels.errors import InputError, TooLargeError
from meshkernels.parallel.dask_cluster import connect_to_cluster, run_on_cluster
from meshkernels.parallel.threads import get_thread_count, limit_to_one_thread
from meshkernels.progress import show_progress, track_progress
from meshkernels.signals import raise_on_sigint
from meshkernels.validation import as_count

type _Tasks = dict[int, Callable[[], Any]]
type _Backend = Callable[[_Tasks], Iterator[tuple[int, Any]]]
"""Yields each task's index and outcome, which is a `BrokenExecutor` if its worker died."""


@dataclass(frozen=True)
class Workers:
    """Where tasks run. With neither parameter, they run serially in this process, on all threads.

    Otherwise each task has one thread, so its result is bitwise independent of the workers.

    Parameters
    ----------
    count : int, optional
        The number of local processes; -1 means one per core.
    scheduler : str, optional
        The address of a Dask scheduler. It takes precedence over `count`.
    """

    count: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.count not in (None, -1):
            as_count(self.count or 0, "the number of jobs")

    def run[Result](
        self, tasks: Sequence[Callable[[], Result]], label: str
    ) -> Iterator[tuple[int, Result | Exception]]:
        """Yield each task's index and its result or exception, in order of completion."""
        if self.count is None and self.scheduler is None:
            yield from track_progress(enumerate(map(_run_task, tasks)), label, len(tasks))
        elif tasks:
            with raise_on_sigint():
                yield from track_progress(self._run_on_workers(tasks), label, len(tasks))

    def _run_on_workers(self, tasks: Sequence[Callable[[], Any]]) -> Iterator[tuple[int, Any]]:
        indexed_tasks: _Tasks = {
            index: partial(_run_single_threaded, task) for index, task in enumerate(tasks)
        }
        if self.scheduler is not None:
            with connect_to_cluster(self.scheduler) as client:
                yield from _run_with_retries(partial(run_on_cluster, client), indexed_tasks)
            return
        process_count = get_thread_count() if self.count in (None, -1) else self.count or 1
        if process_count == 1:
            yield from ((index, task()) for index, task in indexed_tasks.items())
            return
        # With a count of 1, joblib would use this process, which must survive a task's crash.
        process_count = min(process_count, max(len(tasks), 2))
        yield from _run_with_retries(partial(_run_in_processes, process_count), indexed_tasks)


def _run_task[Result](task: Callable[[], Result]) -> Result | Exception:
    try:
        with show_progress(False):
            return task()
    except Exception as error:
        return error


def _run_single_threaded[Result](task: Callable[[], Result]) -> Result | Exception:
    with limit_to_one_thread():
        return _run_task(task)


def _run_with_retries(backend: _Backend, tasks: _Tasks) -> Iterator[tuple[int, Any]]:
    """Run `tasks`, then retry in isolation those that a concurrent task may have made fail."""
    retry_indices = []
    for index, outcome in backend(tasks):
        if isinstance(outcome, BrokenExecutor | TooLargeError | MemoryError):
            retry_indices.append(index)
        else:
            yield index, outcome
    for index in retry_indices:
        [(_, outcome)] = backend({index: tasks[index]})
        if isinstance(outcome, BrokenExecutor):
            outcome = InputError("the task's worker died, perhaps for lack of memory")
        yield index, outcome


def _run_indexed(index: int, task: Callable[[], Any]) -> tuple[int, Any]:
    return index, task()


def _run_in_processes(process_count: int, tasks: _Tasks) -> Iterator[tuple[int, Any]]:
    pending = dict(tasks)
    while pending:
        # The configuration is thread-local, so it must not stay active across a `yield`.
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            pool = joblib.Parallel(process_count, batch_size=1, return_as="generator_unordered")
        try:
            calls = [joblib.delayed(_run_indexed)(index, task) for index, task in pending.items()]
            for index, outcome in pool(calls):
                del pending[index]
                yield index, outcome
        except BrokenExecutor as error:
            # Tasks start in order, so the earliest pending ones were running.
            for index in list(pending)[:process_count]:
                del pending[index]
                yield index, error

"""Checks that a task fits in the available memory, before it allocates any."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from meshkernels.errors import TooLargeError

_PROC_CGROUP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# Querying the available memory takes longer than a smaller task does.
_MIN_CHECKED_BYTES = 1e7
# Estimates for a space with its operators.
_BYTES_PER_VERTEX = 800
_BYTES_PER_EDGE = 200


def require_memory(byte_count: float, task: str, hint: str) -> None:
    """Raise `TooLargeError` if `task` needs more than the available memory."""
    if byte_count > _MIN_CHECKED_BYTES and byte_count > (available := get_available_memory()):
        raise TooLargeError(
            f"{task} needs {byte_count / 1e9:,.1f} GB of memory "
            f"and {available / 1e9:,.1f} GB is free; {hint}"
        )


def require_space_memory(
    element_count: float, noun: str = "vertices", hint: str = "request fewer"
) -> None:
    """Raise `TooLargeError` if a mesh, cloud or graph of this size cannot fit in memory."""
    element_bytes = _BYTES_PER_EDGE if noun == "edges" else _BYTES_PER_VERTEX
    require_memory(element_bytes * element_count, f"a space of {element_count:,.0f} {noun}", hint)


def get_available_memory() -> float:
    """Return the free bytes, allowing for resource limits and control groups."""
    limits = [*_get_rlimit_headroom(), *_get_cgroup_headroom()]
    return max(min([psutil.virtual_memory().available, *limits]), 0)


def _get_rlimit_headroom() -> Iterator[int]:
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        for resource, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - size


def _get_cgroup_headroom() -> Iterator[int]:
    """Yield each cgroup's free bytes (v1 or v2). The page cache is reclaimable, so it is free."""
    lines = os.fsdecode(_PROC_CGROUP_PATH.read_bytes()) if _PROC_CGROUP_PATH.exists() else ""
    for controller, group_path in re.findall(r"(?m)^\d+:(memory|):/(.*)$", lines):
        limit, used = ("limit_in_bytes", "total_rss") if controller else ("max", "anon")
        for group in (Path(group_path), *Path(group_path).parents):
            directory = _CGROUP_ROOT / controller / group
            # A group with no limit has no such file, or the word "max" in it.
            with contextlib.suppress(OSError, ValueError, KeyError):
                statistics = (directory / "memory.stat").read_text("ascii")
                sizes = dict(map(str.split, statistics.splitlines()))
                yield int((directory / f"memory.{limit}").read_text("ascii")) - int(sizes[used])

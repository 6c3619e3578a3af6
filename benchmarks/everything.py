"""Time each kind of call at several sizes of one surface, against the fastest of its peers.

Each measurement runs in a forked process, which has its own peak memory and a timeout.
"""

import argparse
import multiprocessing
import os
import re
import signal
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from calls import files, geometry, learning, regression
from harness import PeerSeconds, get_peak_memory, resize_mesh
from threadpoolctl import threadpool_limits

import meshkernels as mk

JOB_GROUPS = {
    "reading": files.generate_read_jobs,
    "tables": files.generate_table_jobs,
    "writing": files.generate_write_jobs,
    "operators": geometry.generate_operator_jobs,
    "solving": geometry.generate_solver_jobs,
    "shapes": geometry.generate_shape_jobs,
    "graphs": learning.generate_graph_jobs,
    "learning": learning.generate_learning_jobs,
    "few_labels": learning.generate_semi_supervised_jobs,
    "kernels": regression.generate_kernel_jobs,
    "regression": regression.generate_regression_jobs,
    "studies": regression.generate_posterior_jobs,
    "plots": regression.generate_plot_jobs,
}
TIMEOUT_SECONDS = 900
MAX_RUN_COUNT = 7
# A virtual machine's first page faults are slow, so the first runs get a larger time budget.
WARMUP_RUN_COUNT = 3
WARMUP_BUDGET_SECONDS = 12


def measure_call(function, timeout):
    """Return the minimum time of `function` in seconds, and the gigabytes that its first run added.

    The time is infinite after `timeout` seconds, and NaN if `function` raises.
    """

    def run_in_child():
        os.setsid()
        initial_memory = get_peak_memory(reset=True)
        times = []
        while len(times) < MAX_RUN_COUNT:
            start = time.perf_counter()
            result = function()
            is_peer_time = isinstance(result, PeerSeconds)
            times.append(result if is_peer_time else time.perf_counter() - start)
            if len(times) == 1:
                added_memory = get_peak_memory() - initial_memory
            budget_seconds = WARMUP_BUDGET_SECONDS if len(times) < WARMUP_RUN_COUNT else 1
            if is_peer_time or sum(times) >= budget_seconds:
                break
        sender.send((float(min(times)), added_memory))

    receiver, sender = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=run_in_child)
    process.start()
    process.join(timeout + WARMUP_BUDGET_SECONDS)
    if timed_out := process.is_alive():
        os.killpg(process.pid, signal.SIGKILL)
    if receiver.poll():
        return receiver.recv()
    return np.inf if timed_out else np.nan, np.nan


def is_equivalent(peer_name):
    """Return whether the peer computes the same result: see the docstring of `calls`."""
    return not peer_name.startswith("(")


def compare_with_peers(function, peers):
    """Return the time and memory of `function`, the peers' timeout, and each peer's time.

    A shared machine's speed varies within seconds, so fast calls get three interleaved rounds.
    """
    seconds, memory = measure_call(function, TIMEOUT_SECONDS)
    peer_timeout = 10 + 5 * seconds
    peer_times = {name: measure_call(call, peer_timeout)[0] for name, call in peers.items()}
    if peers and seconds < 2:
        for _ in range(2):
            seconds = min(seconds, measure_call(function, TIMEOUT_SECONDS)[0])
            min_peer_time = min(
                (value for name, value in peer_times.items() if is_equivalent(name) and value > 0),
                default=0,
            )
            for name, call in peers.items():
                if peer_times[name] < min(2 * min_peer_time, peer_timeout):
                    peer_times[name] = min(peer_times[name], measure_call(call, peer_timeout)[0])
    return seconds, memory, peer_timeout, peer_times


def format_ratios(seconds, peer_timeout, peer_times):
    """Format the time ratios of the fastest equivalent peer, and of all non-equivalent peers."""
    results = sorted((value, name) for name, value in peer_times.items() if not np.isnan(value))
    equivalent = [(value, name) for value, name in results if is_equivalent(name)]
    non_equivalent = [(value, name) for value, name in results if not is_equivalent(name)]
    text = ""
    for peer_seconds, name in equivalent[:1] + non_equivalent:
        if peer_seconds < np.inf:
            ratio = f"{peer_seconds / seconds:.2g}"
        else:
            ratio = f"over {peer_timeout // seconds:.0f}"
        text += f"   {ratio}× {name}, {peer_seconds:.3g} s"
    return text


def is_selected(group_name, job_name):
    return re.search(arguments.only, f"{group_name} {job_name}")


def generate_selected_jobs(mesh, directory):
    for group_name, generate_jobs in JOB_GROUPS.items():
        for name, function, peers in generate_jobs(
            mesh, directory, partial(is_selected, group_name)
        ):
            if is_selected(group_name, name):
                yield name, function, peers


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mesh", type=Path, help="a connected manifold mesh, which every peer accepts")
parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 50_000, 1_000_000])
parser.add_argument("--only", default="", help="a regular expression for 'GROUP JOB' names to run")
parser.add_argument("--no-peer", action="store_true")
arguments = parser.parse_args()
warnings.simplefilter("ignore")
with tempfile.TemporaryDirectory() as directory:
    source_mesh = mk.load(arguments.mesh)
    # Load the compiled code before any fork, so that no measurement includes that time.
    # OpenGL contexts and OpenMP threads are not fork-safe.
    with threadpool_limits(1, "openmp"):
        warmup_mesh = resize_mesh(source_mesh, 3000)
        for name, function, _ in generate_selected_jobs(warmup_mesh, Path(directory)):
            if not name.startswith(("plot", "viewer")):
                function()
    for size in arguments.sizes:
        print(f"{size:,} vertices")
        mesh = resize_mesh(source_mesh, size)
        for name, function, peers in generate_selected_jobs(mesh, Path(directory)):
            seconds, memory, peer_timeout, peer_times = compare_with_peers(
                function, {} if arguments.no_peer else peers
            )
            ratios = format_ratios(seconds, peer_timeout, peer_times)
            print(f"  {name:38}{seconds:9.3g} s {memory:6.2f} GB{ratios}", flush=True)

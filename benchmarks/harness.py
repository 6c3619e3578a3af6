"""Time and memory measurement, test meshes, and subprocesses for the peers."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import igl
import numpy as np
import trimesh

import meshkernels as mk

BENCHMARK_DIRECTORY = Path(__file__).parent
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", BENCHMARK_DIRECTORY.parent / ".venv-peers/bin/python")
STATIONARY = {"likelihood": "gaussian", "transform": None, "local_variance": False}
STATIONARY_OPTIONS = [
    "--kernel=surface",
    "--likelihood=gaussian",
    "--transform=none",
    "--local-variance=off",
]


def make_mesh_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("meshes", nargs="+", type=Path)
    return parser


def measure_min_time(function, repeat_count=3):
    """Return the minimum time of `repeat_count` calls in seconds, and the last result."""
    times = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_peer(function_name, checkout=None, **arrays):
    """Call a function of `peers.py` in the peers' environment, and return its arrays.

    With the directory of another `checkout`, it runs in this environment on that meshkernels.
    """
    python = sys.executable if checkout else PEERS_PYTHON
    environment = os.environ | {"PYTHONPATH": str(checkout)} if checkout else None
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "input.npz")
        output_path = Path(directory, "output.npz")
        np.savez(input_path, **arrays)
        script = BENCHMARK_DIRECTORY / "peers.py"
        command = [python, script, function_name, input_path, output_path]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)
        return dict(np.load(output_path))


class PeerSeconds(float):
    """A time measured inside the peer's process, which excludes its start-up."""


def time_peer(function_name, **arrays):
    return PeerSeconds(run_peer(function_name, **arrays)["seconds"])


def make_smooth_field(mesh):
    x, y, z = ((mesh.vertices - mesh.vertices.mean(axis=0)) / mesh.vertices.std(axis=0).mean()).T
    return np.sin(3 * x) + np.cos(2 * y * z)


def copy_arrays(mesh):
    """Return writable copies of the vertices and the faces of `mesh`."""
    return np.array(mesh.vertices), np.array(mesh.faces)


def get_peak_memory(reset=False):
    """Return this process's peak resident memory in gigabytes, since its start or last `reset`."""
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return _parse_peak_memory(Path("/proc/self/status").read_text())


def measure_command(arguments, **environment):
    """Run `meshkernels` in a new process, and return its seconds and peak gigabytes."""
    # The child prints its own peak, because `wait4` would include the parent's.
    code = "import atexit, runpy; "
    code += "atexit.register(lambda: print(open('/proc/self/status').read())); "
    code += "runpy.run_module('meshkernels', run_name='__main__')"
    command = [sys.executable, "-c", code, *arguments]
    start = time.perf_counter()
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    return time.perf_counter() - start, _parse_peak_memory(output)


def _parse_peak_memory(process_status):
    return int(process_status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def resize_mesh(mesh, vertex_count):
    """Subdivide or decimate `mesh` to about `vertex_count` vertices."""
    if vertex_count >= mesh.size:
        return subdivide_mesh(mesh, vertex_count)
    return mk.Mesh(*igl.qslim(*copy_arrays(mesh), 2 * vertex_count)[:2])


def subdivide_mesh(mesh, vertex_count):
    """Subdivide `mesh` uniformly, then split its largest faces, up to `vertex_count` vertices."""
    vertices = mesh.vertices
    faces = mesh.faces
    while 4 * len(vertices) <= vertex_count:
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    while (split_count := min(vertex_count - len(vertices), len(faces))) > 0:
        order = np.argsort(-trimesh.triangles.area(vertices[faces]))
        split_faces = faces[order[:split_count]]
        centroid_indices = len(vertices) + np.arange(split_count)
        vertices = np.vstack([vertices, vertices[split_faces].mean(axis=1)])
        new_faces = [
            np.column_stack([split_faces[:, i], split_faces[:, (i + 1) % 3], centroid_indices])
            for i in range(3)
        ]
        faces = np.vstack([faces[order[split_count:]], *new_faces])
    return mk.Mesh(vertices, faces)

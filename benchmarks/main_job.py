"""Time the main job, from a scan's file to the mean and standard deviation at every vertex."""

import tempfile
from pathlib import Path

import numpy as np
from harness import (
    STATIONARY,
    STATIONARY_OPTIONS,
    make_mesh_parser,
    make_smooth_field,
    measure_command,
    measure_min_time,
    run_peer,
    subdivide_mesh,
)

import meshkernels as mk


def fit_and_predict(path, points, values):
    process = mk.GaussianProcess(mk.Matern(mk.load(path)), **STATIONARY).fit(points, values)
    return process, process.predict(return_std=True)[0]


def predict_by_default(path, points, values):
    return mk.GaussianProcess(mk.load(path)).fit(points, values).predict(return_std=True)


def measure_interpolate_command(path, points, values, directory):
    """Return the seconds and peak gigabytes of a new process, start-up and writing included."""
    table_path = directory / "observations.csv"
    np.savetxt(table_path, np.column_stack([points, values]), delimiter=",")
    command = ["interpolate", path, table_path, "-o", directory / "out.ply", "--quiet"]
    return min(measure_command(command + STATIONARY_OPTIONS) for _ in range(2))


def measure_main_job(path, observation_count, with_peer, directory):
    mesh = mk.load(path)
    rng = np.random.default_rng(0)
    field = make_smooth_field(mesh)
    indices = rng.choice(np.flatnonzero(mesh.used), observation_count, replace=False)
    points = mesh.vertices[indices]
    values = field[indices] + rng.normal(0, 0.05, observation_count)
    seconds, (process, mean) = measure_min_time(lambda: fit_and_predict(path, points, values), 2)
    hyperparameters = process.kernel_.parameters() | {"noise_std": process.noise_std_}
    del process
    command_seconds, memory = measure_interpolate_command(path, points, values, directory)
    print(
        f"{path.name}: {mesh.size:,} vertices, library {seconds:.2f} s, "
        f"command {command_seconds:.2f} s in {memory:.2f} GB, error {np.nanstd(mean - field):.4f}"
    )
    default_seconds = measure_min_time(lambda: predict_by_default(path, points, values), 1)[0]
    print(f"  the default model: {default_seconds:.2f} s")
    if with_peer:
        arrays = {"vertices": mesh.vertices, "faces": mesh.faces, "indices": indices}
        peer = run_peer("run_main_job", values=values, **arrays, **hyperparameters)
        print(
            f"  GeometricKernels {peer['seconds']:.1f} s "
            f"({peer['eigensolver_seconds']:.1f} s for modes), "
            f"error {np.std(peer['mean'] - field):.4f}: "
            f"{peer['seconds'] / seconds:.0f}× the library's time, "
            f"{peer['seconds'] / command_seconds:.0f}× the command's"
        )


parser = make_mesh_parser(__doc__)
parser.add_argument("--readings", dest="observation_count", type=int, default=1000)
parser.add_argument("--no-peer", action="store_true")
parser.add_argument("--tenfold", action="store_true", help="also with ten times the vertices")
arguments = parser.parse_args()
with tempfile.TemporaryDirectory() as directory:
    for path in arguments.meshes:
        measure_main_job(path, arguments.observation_count, not arguments.no_peer, Path(directory))
        if arguments.tenfold:
            mesh = mk.load(path)
            refined_path = Path(directory, f"tenfold-{path.name}")
            mk.save(refined_path, subdivide_mesh(mesh, 10 * mesh.size))
            measure_main_job(refined_path, arguments.observation_count, False, Path(directory))

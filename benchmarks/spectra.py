"""Time eigenpairs from a mesh's arrays, against LaPy, GeometricKernels and eigsh."""

import ctypes

import numpy as np
from harness import get_peak_memory, make_mesh_parser, measure_min_time, run_peer, subdivide_mesh
from scipy import sparse
from scipy.sparse.linalg import eigsh

import meshkernels as mk

PEER_FUNCTIONS = {
    "LaPy": "compute_lapy_eigenvalues",
    "GeometricKernels": "compute_geometric_kernels_eigenvalues",
}


def time_spectrum(mesh, pair_count, repeat_count=2):
    seconds, spectrum = measure_min_time(
        lambda: mk.Mesh(mesh.vertices, mesh.faces).spectrum(pair_count), repeat_count
    )
    mass = mesh.pencil.mass
    max_residual = 0
    for value, vector in zip(spectrum.values, spectrum.vectors.T, strict=True):
        if value > 0:
            free_vector = vector[mesh.free]
            residual = mesh.pencil.stiffness @ free_vector / (value * mass) - free_vector
            max_residual = max(max_residual, np.sqrt(mass @ residual**2))
    print(f"  {pair_count} pairs: {seconds:.2f} s, residual {max_residual:.0e}", end="")
    return seconds


def measure_memory(mesh, pair_count):
    mesh = mk.Mesh(mesh.vertices, mesh.faces)
    factor_bytes = 8 * mesh.pencil.analysis.entries
    # Memory that the allocator retains after a free would hide part of the peak.
    ctypes.CDLL(None).malloc_trim(0)
    initial_memory = get_peak_memory(reset=True)
    result_bytes = mesh.spectrum(pair_count).vectors.nbytes
    peak_bytes = 1e9 * (get_peak_memory() - initial_memory)
    ratio = (peak_bytes - factor_bytes) / result_bytes
    print(f"  {pair_count} pairs: peak memory is the factor plus {ratio:.2f} times the result")


def solve_with_eigsh(mesh):
    mesh = mk.Mesh(mesh.vertices, mesh.faces)
    return eigsh(mesh.pencil.stiffness, 10, sparse.diags_array(mesh.pencil.mass), -1 / mesh.area)


def compare_with_peer(mesh, pair_count, peer_name):
    seconds = time_spectrum(mesh, pair_count)
    arrays = {"vertices": mesh.vertices, "faces": mesh.faces}
    peer_seconds = run_peer(PEER_FUNCTIONS[peer_name], pair_count=pair_count, **arrays)["seconds"]
    print(f"; {peer_name} {peer_seconds:.1f} s, {peer_seconds / seconds:.1f}×")
    measure_memory(mesh, pair_count)


parser = make_mesh_parser(__doc__)
parser.add_argument("--thousand", action="store_true", help="also 1,000 pairs of the first")
parser.add_argument("--million", action="store_true", help="also the first, at a million vertices")
arguments = parser.parse_args()
for index, path in enumerate(arguments.meshes):
    mesh = mk.load(path)
    print(f"{path.name}: {mesh.size:,} vertices")
    seconds = time_spectrum(mesh, 10)
    eigsh_seconds, _ = measure_min_time(lambda mesh=mesh: solve_with_eigsh(mesh), 2)
    print(f"; eigsh {eigsh_seconds:.2f} s, {eigsh_seconds / seconds:.1f}×")
    compare_with_peer(mesh, 200, "LaPy")
    if arguments.thousand and index == 0:
        compare_with_peer(mesh, 1000, "GeometricKernels")
if arguments.million:
    print("refined: 1,000,000 vertices")
    time_spectrum(subdivide_mesh(mk.load(arguments.meshes[0]), 1_000_000), 200, repeat_count=1)
    print()

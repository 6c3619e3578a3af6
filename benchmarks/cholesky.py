"""Time the built-in sparse Cholesky against CHOLMOD's fastest ordering and mode."""

import itertools

import numpy as np
from harness import make_mesh_parser, measure_min_time, subdivide_mesh
from scipy import sparse
from sksparse.cholmod import CholeskyFactor

import meshkernels as mk

MAX_SIMPLICIAL_SIZE = 200_000


def time_cholmod(matrix, rhs, order, mode):
    factor = CholeskyFactor(matrix, order=order, supernodal_mode=mode)
    factor_seconds, _ = measure_min_time(lambda: factor.factorize(matrix), 2)
    solve_seconds, solution = measure_min_time(lambda: factor.solve(rhs), 2)
    return factor_seconds, solve_seconds, solution


def compare_solvers(name, mesh):
    matrix = mesh.pencil.stiffness + sparse.diags_array(100 * mesh.pencil.mass / mesh.area)
    rhs = np.random.default_rng(0).normal(size=(matrix.shape[0], 32))
    analysis = mk.Cholesky(matrix)
    factor_seconds, factor = measure_min_time(lambda: analysis.factor(matrix))
    solve_seconds, solution = measure_min_time(lambda: factor.solve(rhs))
    modes = ["supernodal"]
    if mesh.size < MAX_SIMPLICIAL_SIZE:
        modes.append("simplicial")
    peer_results = [
        time_cholmod(sparse.csc_array(matrix), np.asfortranarray(rhs), order, mode)
        for order, mode in itertools.product(["amd", "metis"], modes)
    ]
    factor_times, solve_times, peer_solutions = zip(*peer_results, strict=True)
    np.testing.assert_allclose(solution, peer_solutions[0], atol=1e-8 * np.abs(solution).max())
    print(
        f"{name}: {mesh.size:,} vertices, refactor {factor_seconds:.4f} s "
        f"(CHOLMOD {min(factor_times):.4f} s, {min(factor_times) / factor_seconds:.1f}×), "
        f"32 solves {solve_seconds:.4f} s "
        f"({min(solve_times):.4f} s, {min(solve_times) / solve_seconds:.1f}×)"
    )


parser = make_mesh_parser(__doc__)
parser.add_argument("--million", action="store_true", help="also the first, at a million vertices")
arguments = parser.parse_args()
for path in arguments.meshes:
    compare_solvers(path.name, mk.load(path))
if arguments.million:
    compare_solvers("refined", subdivide_mesh(mk.load(arguments.meshes[0]), 1_000_000))

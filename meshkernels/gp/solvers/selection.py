"""Selecting the solver that suits the observations."""

from meshkernels.arrays import Array
from meshkernels.gp.solvers.base import CovarianceSolver
from meshkernels.gp.solvers.dense import DenseSolver
from meshkernels.gp.solvers.iterative import GraphSolver, IterativeSolver
from meshkernels.gp.solvers.woodbury import WoodburySolver
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.operator import MAX_DENSE_POINTS
from meshkernels.spaces.graph import Graph
from meshkernels.spaces.sites import Sites

SOLVER_CLASSES: dict[str, type[CovarianceSolver]] = {
    solver.name: solver for solver in (DenseSolver, WoodburySolver, IterativeSolver)
}
MAX_EXACT_OBSERVATIONS = 2000
"""Up to this size, the dense solver and the exact likelihood are the default."""


def make_solver(
    kernel: Kernel, sites: Sites, noise_variances: Array, engine: str
) -> CovarianceSolver:
    """Return the solver that `engine` names, or with "auto" the one that suits the size."""
    is_graph = isinstance(kernel.space, Graph)
    if engine == "auto":
        max_dense_count = MAX_DENSE_POINTS if is_graph else MAX_EXACT_OBSERVATIONS
        engine = "dense" if len(sites) <= max_dense_count else "iterative"
        if 0 < 2 * kernel.width < len(sites) and noise_variances.all():
            engine = "woodbury"
    solver_class = GraphSolver if is_graph and engine == "iterative" else SOLVER_CLASSES[engine]
    return solver_class(kernel, sites, noise_variances)

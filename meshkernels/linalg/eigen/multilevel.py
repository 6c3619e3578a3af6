"""The lowest eigenpairs of a large graph to a few digits, by multilevel subspace iteration."""

import numpy as np
from scipy import linalg
from scipy.sparse import csgraph

from meshkernels.arrays import Array
from meshkernels.linalg.eigen.aggregation import aggregate_nodes, coarsen_pencil
from meshkernels.linalg.eigen.driver import compute_lowest_eigenpairs
from meshkernels.linalg.eigen.spectral_transforms import make_chebyshev_operator
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import multiply_block
from meshkernels.linalg.tall_skinny import compute_inner_products, transform_columns

_MAX_COARSEST_UNKNOWNS = 3000
_RELATIVE_CHANGE_TOLERANCE = 0.05
_MAX_ITERATIONS = 40


def approximate_eigenpairs(pencil: Pencil, count: int) -> tuple[Array, Array]:
    """Like `compute_lowest_eigenpairs`, but stop once an iteration changes the values little."""
    # Neighbors that are close in memory make each product several times faster.
    order = csgraph.reverse_cuthill_mckee(pencil.stiffness, symmetric_mode=True)
    block_size = min(8 * -(-(count + 4) // 8), pencil.size)
    values, permuted_vectors = _solve_level(pencil.restrict(order), count, block_size)
    vectors = np.empty((pencil.size, count))
    vectors[order] = permuted_vectors[:, :count]
    values[: pencil.component_labels.max() + 1] = 0
    return values[:count], vectors


def _solve_level(pencil: Pencil, count: int, block_size: int) -> tuple[Array, Array]:
    if pencil.size <= _MAX_COARSEST_UNKNOWNS:
        return compute_lowest_eigenpairs(pencil, block_size)
    labels = aggregate_nodes(pencil, threshold=0.5)
    if not 4 * block_size < labels.max() < 0.9 * pencil.size:
        return compute_lowest_eigenpairs(pencil, block_size)
    block = _solve_level(coarsen_pencil(pencil, labels), count, block_size)[1][labels]
    max_eigenvalue = pencil.max_eigenvalue_bound
    # A low-degree filter first smooths the jumps between aggregates.
    values, block = _iterate_subspace(pencil, block, max_eigenvalue / 50)
    for _ in range(_MAX_ITERATIONS):
        previous_values = values[:count]
        # The coarse level has resolved the frequencies below this cutoff.
        cutoff = np.clip(values[-1], max_eigenvalue / 150, 0.9 * max_eigenvalue)
        values, block = _iterate_subspace(pencil, block, cutoff)
        tolerance = _RELATIVE_CHANGE_TOLERANCE * previous_values[-1] + 1e-12 * max_eigenvalue
        if (previous_values - values[:count] <= tolerance).all():
            break
    return values, block


def _iterate_subspace(pencil: Pencil, block: Array, cutoff: float) -> tuple[Array, Array]:
    """Damp the eigenvalues above `cutoff` in `block`, and return the Ritz pairs of the result."""
    block = make_chebyshev_operator(pencil, cutoff)(block)
    projected = compute_inner_products(block, multiply_block(pencil.stiffness, block))
    values, transform = linalg.eigh(projected, compute_inner_products(block, block, pencil.mass))
    transform_columns(block, transform)
    return values.clip(1e-12 * pencil.max_eigenvalue_bound), block

"""LOBPCG (Knyazev, 2001) for a few eigenvectors of a graph that is expensive to factor.

The preconditioner adds a Jacobi smoother to a coarse-graph correction. SciPy's LOBPCG has neither a
relative tolerance nor threaded products.
"""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.linalg.cholesky.factor import Factor
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import make_selection_matrix, multiply_block
from meshkernels.linalg.tall_skinny import compute_inner_products, transform_columns
from meshkernels.memory import require_memory
from meshkernels.progress import track_progress

_RESIDUAL_TOLERANCE = 5e-7
_MAX_ITERATIONS = 100


def refine_eigenvectors(
    pencil: Pencil, labels: Array, coarse_factor: Factor, initial: Array, count: int
) -> Array | None:
    """Return the `count` lowest eigenvectors, (n, count), or None if they do not converge.

    `pencil` is connected and singular, and `labels` are the aggregates of `coarse_factor`.
    `initial` approximates the lowest nonconstant eigenvectors, with oversampling.
    """
    row_count, block_size = initial.shape
    require_memory(80 * initial.size, f"computing {count} eigenfunctions", "request fewer")
    sqrt_mass = np.sqrt(pencil.mass)[:, None]
    mass_fractions = pencil.mass / pencil.mass.sum()
    inverse_diagonal = pencil.mass / pencil.stiffness.diagonal()
    restriction = make_selection_matrix(labels, coarse_factor.analysis.size).T
    # Rows are scaled so that the mass is the identity. The three blocks of columns are the current
    # vectors, the previous step, and the search direction.
    basis, products = np.empty((2, row_count, 3 * block_size))
    # Noise introduces the modes that aggregation hides, such as that of a weakly attached node.
    rng = np.random.default_rng(0)
    direction = initial + 1e-3 * initial.std() * rng.standard_normal(initial.shape)
    size = 0
    for _ in track_progress(iter(range(_MAX_ITERATIONS)), "Eigenfunctions"):
        direction -= np.einsum("i,ij->j", mass_fractions, direction)
        columns = slice(size, size + block_size)
        size += block_size
        np.multiply(direction, sqrt_mass, out=basis[:, columns])
        np.divide(multiply_block(pencil.stiffness, direction), sqrt_mass, out=products[:, columns])
        values, transform = _solve_rayleigh_ritz(basis[:, :size], products[:, :size], block_size)
        if size > block_size:
            transform = np.hstack([transform, transform])
            transform[:block_size, block_size:] = 0  # The step excludes the current vectors.
        transform_columns(basis[:, :size], transform)
        transform_columns(products[:, :size], transform)
        size = transform.shape[1]
        residuals = products[:, :block_size] / values - basis[:, :block_size]
        squared_norms = np.einsum("ij,ij->j", residuals, residuals)
        if (squared_norms[: count - 1] <= _RESIDUAL_TOLERANCE**2).all():
            constant = np.full(row_count, pencil.mass.sum() ** -0.5)
            return np.column_stack([constant, basis[:, : count - 1] / sqrt_mass])
        residuals *= values
        direction = coarse_factor.solve(restriction @ (residuals * sqrt_mass)).take(labels, axis=0)
        direction += residuals * (inverse_diagonal[:, None] / sqrt_mass)
    return None


def _solve_rayleigh_ritz(basis: Array, products: Array, count: int) -> tuple[Array, Array]:
    """Return the `count` lowest Ritz values and their coefficients in a near-dependent `basis`."""
    gram = compute_inner_products(basis, basis)
    scales = gram.diagonal().clip(1e-300)[:, None] ** -0.5
    gram_values, gram_vectors = np.linalg.eigh(scales * gram * scales.T)
    is_independent = gram_values > 1e-8
    whitening = scales * gram_vectors[:, is_independent] / np.sqrt(gram_values[is_independent])
    projected = whitening.T @ compute_inner_products(basis, products) @ whitening
    values, vectors = np.linalg.eigh(projected)
    return values[:count], whitening @ vectors[:, :count]

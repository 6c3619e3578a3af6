"""Preconditioned conjugate gradients for a block of independent right-hand sides."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError, NotPositiveDefiniteError
from meshkernels.jit import jit
from meshkernels.linalg.sparse import multiply_block
from meshkernels.progress import track_progress

_MAX_JACOBI_ITERATIONS = 20_000
_MAX_PRECONDITIONED_ITERATIONS = 500


def solve_cg(matrix: Sparse, rhs: Array, tolerance: float) -> Array:
    """Solve for each column of `rhs` to a relative residual, with the Jacobi preconditioner.

    `matrix` is positive definite, or complex symmetric (van der Vorst and Melissen, 1990).
    """
    residual = np.array(rhs, dtype=matrix.dtype, order="C")
    multiply = partial(multiply_block, matrix)
    iterations = range(_MAX_JACOBI_ITERATIONS)
    solution = _run_cg(multiply, 1 / matrix.diagonal(), residual, tolerance, iterations)
    if solution is None:
        raise InputError(
            f"conjugate gradients did not converge to a relative residual of {tolerance:g} in "
            f"{_MAX_JACOBI_ITERATIONS:,} iterations; decrease lengthscale"
        )
    return solution


def solve_preconditioned_cg(
    multiply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    rhs: Array,
    tolerance: float,
) -> Array:
    """Solve a positive definite system to a relative residual in the preconditioner's norm."""

    def write_product(direction: Array, out: Array) -> None:
        out[:] = multiply(direction)

    residual = np.array(rhs, dtype=float, order="C")
    iterations = track_progress(iter(range(_MAX_PRECONDITIONED_ITERATIONS)), "Solving")
    solution = _run_cg(write_product, precondition, residual, tolerance, iterations)
    if solution is None:
        raise NotPositiveDefiniteError(
            f"the covariance matrix of {len(rhs):,} observations is too ill-conditioned for "
            "conjugate gradients; increase noise_std, decrease nu, or use a kernel with modes=k"
        )
    return solution


def _run_cg(
    multiply: Callable[[Array, Array], object],
    preconditioner: Array | Callable[[Array], Array],
    residual: Array,
    tolerance: float,
    iterations: Iterable[int],
) -> Array | None:
    """Return the solution for the initial `residual`, which is overwritten, or None on failure.

    `multiply(direction, out)` writes the matrix product into a zeroed `out`. A diagonal
    `preconditioner` is given as a vector, and is applied within the compiled updates.
    """
    scales = np.ones(len(residual)) if callable(preconditioner) else preconditioner
    solution, direction, product = (np.zeros_like(residual) for _ in range(3))
    rho = np.ones(residual.shape[1], residual.dtype)
    curvatures = np.zeros_like(rho)
    # The first iteration starts from a zero direction, so it only measures the residual.
    for iteration in iterations:
        next_rho, squared_norms = _update_solution(
            solution, residual, direction, product, scales, rho, curvatures
        )
        preconditioned = residual
        if callable(preconditioner):
            preconditioned = np.ascontiguousarray(preconditioner(residual))
            next_rho = squared_norms = _compute_column_dots(residual, preconditioned)
        if iteration == 0:
            thresholds = tolerance**2 * squared_norms
        is_active = squared_norms > thresholds
        if not is_active.any():
            return solution
        _update_direction(direction, product, preconditioned, scales, rho, next_rho, is_active)
        multiply(direction, product)
        curvatures = _compute_column_dots(direction, product)
        if callable(preconditioner) and not (curvatures[is_active] > 0).all():
            break
    return None


@jit
def _compute_column_dots(left: Array, right: Array) -> Array:
    row_count, column_count = left.shape
    dots = np.zeros(column_count, left.dtype)
    for row in range(row_count):
        for column in range(column_count):
            dots[column] += left[row, column] * right[row, column]
    return dots


@jit
def _update_solution(
    solution: Array,
    residual: Array,
    direction: Array,
    product: Array,
    scales: Array,
    rho: Array,
    curvatures: Array,
) -> tuple[Array, Array]:
    """Step along `direction`. Return `rᵀSr` and `rᴴ|S|r` of the new residuals, for `scales` S."""
    row_count, column_count = residual.shape
    alpha = np.zeros_like(rho)
    for column in range(column_count):
        if curvatures[column] != 0:
            alpha[column] = rho[column] / curvatures[column]
    next_rho = np.zeros_like(rho)
    squared_norms = np.zeros(column_count)
    for row in range(row_count):
        scale = scales[row]
        magnitude = abs(scale)
        for column in range(column_count):
            solution[row, column] += alpha[column] * direction[row, column]
            value = residual[row, column] - alpha[column] * product[row, column]
            residual[row, column] = value
            next_rho[column] += scale * value * value
            squared_norms[column] += magnitude * (value.real**2 + value.imag**2)
    return next_rho, squared_norms


@jit
def _update_direction(
    direction: Array,
    product: Array,
    residual: Array,
    scales: Array,
    rho: Array,
    next_rho: Array,
    is_active: Array,
) -> None:
    """Update `direction` and `rho`, and zero `product`. A zero `rho` freezes a converged column."""
    row_count, column_count = residual.shape
    beta = np.zeros_like(rho)
    for column in range(column_count):
        beta[column] = next_rho[column] / rho[column] if is_active[column] else 0
        rho[column] = next_rho[column] if is_active[column] else 0
    for row in range(row_count):
        for column in range(column_count):
            direction[row, column] = (
                scales[row] * residual[row, column] + beta[column] * direction[row, column]
            )
            product[row, column] = 0

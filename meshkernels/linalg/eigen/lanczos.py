"""Block Lanczos with thick restarts (Wu and Simon, 2000), for an operator's largest eigenvalues."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.linalg.tall_skinny import copy_block, subtract_product, transform_columns
from meshkernels.parallel.threads import limit_blas_threads, make_slices
from meshkernels.progress import track_progress

type Operator = Callable[[Array], Array]
type InnerProduct = Callable[[Array, Array], Array]
_MAX_CYCLES = 500
_MIN_SIZE_FOR_BLAS_THREADS = 700


def get_basis_capacity(count: int, block_size: int) -> int:
    """Return the number of Lanczos vectors that are stored to compute `count` eigenvectors."""
    return block_size * max(int(1.75 * count) // block_size, -(-count // block_size) + 6)


def compute_leading_eigenvectors(
    operator: Operator, inner_product: InnerProduct, initial: Array, count: int, tolerance: float
) -> Array:
    """Return the `count` leading eigenvectors, (n, count), orthonormal in `inner_product`.

    `operator` is self-adjoint in that product. The number of columns of `initial` bounds the
    multiplicity that is detected. Each residual is at most `tolerance` times its eigenvalue.
    """
    row_count, block_size = initial.shape
    capacity = get_basis_capacity(count, block_size)
    basis = np.empty((row_count, capacity))
    projected = np.zeros((capacity, capacity))
    rng = np.random.default_rng(0)
    block = _orthonormalize(initial.copy(), basis[:, :0], inner_product, rng)
    copy_block(basis[:, :block_size], block)
    size = block_size
    # In exact arithmetic, each product is orthogonal to the basis outside these columns.
    coupled = slice(0, size)
    next_check = 1.4 * count
    max_iterations = _MAX_CYCLES * capacity // block_size
    for _ in track_progress(iter(range(max_iterations)), "Eigenfunctions"):
        last_block = slice(size - block_size, size)
        product = operator(basis[:, last_block])
        coefficients = inner_product(basis[:, coupled], product)
        projected[coupled, last_block] = coefficients
        subtract_product(product, basis[:, coupled], coefficients)
        block = _orthonormalize(product.copy(), basis[:, :size], inner_product, rng)
        basis[:, size : size + block_size] = block
        coupled = slice(size - block_size, size + block_size)
        is_full = size + block_size == capacity
        if size >= next_check or is_full:
            with limit_blas_threads(size < _MIN_SIZE_FOR_BLAS_THREADS):
                values, vectors = linalg.eigh(projected[:size, :size], lower=False, driver="evd")
            values = values[::-1]
            vectors = vectors[:, ::-1]
            residuals = inner_product(block, product) @ vectors[last_block, :count]
            thresholds = tolerance * np.abs(values[:count]) + 1e-15 * values[0]
            if (np.linalg.norm(residuals, axis=0) <= thresholds).all():
                # Adding the residuals applies the operator again, which damps high frequencies.
                transform = np.vstack([vectors[:, :count], residuals / values[:count]])
                transform_columns(basis[:, : size + block_size], transform)
                return _truncate_columns(basis, count)
            if is_full:
                # Restart from the leading Ritz vectors, which are all coupled to the next block.
                discarded_count = block_size * max(3, round(0.7 * (size - count) / block_size))
                transform_columns(basis[:, :size], vectors[:, : size - discarded_count])
                size -= discarded_count
                basis[:, size : size + block_size] = block
                projected[:] = 0
                projected[:size, :size] = np.diag(values[:size])
                coupled = slice(0, size + block_size)
            next_check = size + max(2 * block_size, 0.08 * count)
        size += block_size
    raise InputError(
        f"the first {count} eigenvalues did not converge in {max_iterations:,} Lanczos iterations "
        "because they are clustered; request more eigenfunctions"
    )


def _truncate_columns(basis: Array, count: int) -> Array:
    """Shrink `basis`, which must have no views, in place: a copy would double the peak memory."""
    for rows in make_slices(len(basis), 1024):
        basis.reshape(-1)[rows.start * count : rows.stop * count] = basis[rows, :count].flatten()
    basis.resize((len(basis), count), refcheck=False)
    return basis


def _orthonormalize(
    block: Array, basis: Array, inner_product: InnerProduct, rng: np.random.Generator
) -> Array:
    """Orthonormalize `block` against `basis`, in place. Random vectors replace dependent ones."""
    is_projected = False
    while True:
        values, vectors = np.linalg.eigh(inner_product(block, block))
        is_dependent = values <= 1e-14 * values[-1]
        transform_columns(block, vectors / np.sqrt(np.where(is_dependent, np.inf, values)))
        if is_projected and values[0] > 0.5:
            return block
        if is_dependent.any():
            noise = rng.standard_normal((len(block), is_dependent.sum()))
            block[:, is_dependent] = noise / np.sqrt(inner_product(noise, noise).diagonal())
        if basis.size:
            subtract_product(block, basis, inner_product(basis, block))
        is_projected = True

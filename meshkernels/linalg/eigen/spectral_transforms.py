"""Functions of `M⁻¹G` that map its lowest eigenvalues to the largest, and separate them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.linalg.cholesky.factor import Factor
from meshkernels.linalg.eigen.lanczos import InnerProduct, Operator
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import multiply_block
from meshkernels.linalg.tall_skinny import compute_inner_products

_RESIDUAL_TOLERANCE = 1e-7
_MAX_SHIFT_UPDATES = 20


class Filter(NamedTuple):
    """An operator, and the tolerance on its residuals at which those of the pencil are small."""

    operator: Operator
    tolerance: float


def make_mass_operator(pencil: Pencil, consistent_mass: Sparse | None) -> Operator:
    """Return multiplication by M, which is the lumped mass unless `consistent_mass` is given."""
    if consistent_mass is None:
        return lambda block: pencil.mass[:, None] * block
    return partial(multiply_block, consistent_mass)


def make_mass_inner_product(pencil: Pencil, consistent_mass: Sparse | None) -> InnerProduct:
    """Return the function `(A, B) ↦ AᵀMB`."""
    if consistent_mass is None:
        return partial(compute_inner_products, weights=pencil.mass)
    return lambda left, right: compute_inner_products(left, multiply_block(consistent_mass, right))


def factor_shifted(pencil: Pencil, consistent_mass: Sparse | None, shift: float) -> Factor:
    """Return the Cholesky factor of `G + shift · M`."""
    if consistent_mass is None:
        return pencil.factor(shift)
    return pencil.analysis.factor(pencil.stiffness + shift * consistent_mass)


def make_shift_invert_filter(
    pencil: Pencil, consistent_mass: Sparse | None, count: int, noise: Array
) -> Filter:
    """Return `(σ / (λ + σ))^power`, where σ lies among the first `count` eigenvalues.

    A higher power costs more solves but fewer Lanczos vectors, which is faster for a large `count`.
    `noise` is a block that is white in the mass inner product.
    """
    apply_mass = make_mass_operator(pencil, consistent_mass)
    power = int(np.clip(1 + np.sqrt(count * pencil.size / pencil.analysis.entries), 1, 6))
    # The rank of a shift is the number of eigenvalues below it.
    target_rank = max(2.0, count * power / 40)
    min_rank = target_rank / 2
    median_diagonal = np.median(pencil.stiffness.diagonal() / pencil.mass)
    shift = float(3 * median_diagonal * target_rank / pencil.size)
    if target_rank == 2:
        # For a small `count`, a low shift is harmless, and a second factorization would dominate.
        min_rank = 0
        shift /= 8
    for update_count in range(_MAX_SHIFT_UPDATES + 1):
        trial_factor = factor_shifted(pencil, consistent_mass, shift)
        # On a surface, the trace of (σ / (λ + σ))² approximates the rank of σ.
        filtered = trial_factor.solve(shift * apply_mass(noise))
        rank = (filtered * apply_mass(filtered)).sum() / noise.shape[1]
        if min_rank < rank < 2 * target_rank or update_count == _MAX_SHIFT_UPDATES:
            factor = trial_factor
            break
        del trial_factor  # Two factors at once would double the peak memory.
        shift *= float(np.clip(target_rank / rank, 1e-3, 1e3)) ** 0.8

    def apply_filter(block: Array) -> Array:
        if consistent_mass is None:
            return factor.solve(block, [shift * pencil.mass] * power)
        for _ in range(power):
            block = factor.solve(apply_mass(block))
            block *= shift
        return block

    return Filter(apply_filter, _RESIDUAL_TOLERANCE)


def _build_affine_transform(pencil: Pencil, center: float, scale: float) -> Sparse:
    """Return `scale · (center − M⁻¹G)`."""
    matrix = pencil.stiffness.copy()
    matrix.data *= np.repeat(-scale / pencil.mass, np.diff(matrix.indptr))
    return matrix + scale * center * sparse.eye_array(pencil.size, format="csr")


def make_chebyshev_operator(pencil: Pencil, cutoff: float) -> Operator:
    """Return a polynomial that is within ±1 on the eigenvalues above `cutoff`, and near 27 at 0."""
    upper = pencil.max_eigenvalue_bound
    degree = int(np.clip(2 * np.sqrt(upper / cutoff), 2, 1000))
    # The matrix 2x of the recurrence Tₖ = 2x Tₖ₋₁ − Tₖ₋₂.
    matrix = _build_affine_transform(pencil, (upper + cutoff) / 2, 4 / (upper - cutoff))

    def apply_polynomial(block: Array) -> Array:
        previous = block.copy()
        current = multiply_block(matrix, block) / 2
        for _ in range(degree - 1):
            previous, current = current, multiply_block(matrix, current, minus=previous)
        return current

    return apply_polynomial


def make_polynomial_filter(pencil: Pencil, count: int, oversampling: int) -> Filter:
    """Return a polynomial that amplifies the lowest `count` eigenvalues, without a factorization.

    Ritz values bound their eigenvalues from above, so a few subspace iterations give the cutoff.
    """
    upper = pencil.max_eigenvalue_bound
    sqrt_mass = np.sqrt(pencil.mass)[:, None]
    rng = np.random.default_rng(1)
    block = rng.standard_normal((pencil.size, count + oversampling)) / sqrt_mass
    previous_cutoff = np.inf
    cutoff = upper / 2
    while not previous_cutoff / 1.15 < cutoff < previous_cutoff * 1.15:
        previous_cutoff = cutoff
        block = make_chebyshev_operator(pencil, cutoff)(block)
        block = linalg.qr(sqrt_mass * block, mode="economic")[0] / sqrt_mass
        ritz_values = np.linalg.eigvalsh(block.T @ multiply_block(pencil.stiffness, block))
        cutoff = min(1.02 * ritz_values[-1], 0.999 * upper)
    if cutoff > 0.5 * upper:
        return Filter(partial(multiply_block, _build_affine_transform(pencil, 2 * upper, 1)), 1e-9)
    tolerance = _RESIDUAL_TOLERANCE * np.sqrt(ritz_values[count - 1] / upper) / 10
    return Filter(make_chebyshev_operator(pencil, cutoff), tolerance)

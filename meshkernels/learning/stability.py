"""The sensitivity of eigenvectors to a perturbation of a graph's edge weights."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from meshkernels.arrays import Array, Seed, Sparse
from meshkernels.linalg.eigen.driver import compute_lowest_eigenpairs
from meshkernels.linalg.pencil import Pencil
from meshkernels.validation import as_positive

_MIN_LANCZOS_SIZE = 50


class Stability(NamedTuple):
    """The effect of a perturbation on a spectral clustering.

    A is the symmetric Laplacian `M^(−1/2) G M^(−1/2)`, and B is the perturbed one.

    Attributes
    ----------
    gap : float
        The eigengap of A after the last eigenvector that the clustering uses.
    change : float
        The spectral norm `‖A − B‖₂`.
    bound : float
        The Davis–Kahan bound on `sine`, `2 change / gap`. It is vacuous from 1 up.
    sine : float
        The sine of the largest principal angle between the two spans of eigenvectors.
    margins : ndarray of shape (vertex_count,)
        1 at a cluster's centroid, and 0 midway to the next. NaN at an unused vertex, and on a
        component that is too small to be clustered.
    fragile : ndarray of int
        The indices of the vertices that change cluster, or whose margin is below 0.1.
    """

    gap: float
    change: float
    bound: float
    sine: float
    margins: Array
    fragile: Array


def perturb_pencil(pencil: Pencil, log_std: Any, mass_is_degree: bool, rng: Seed) -> Pencil:
    """Return `pencil` with each edge weight multiplied by an independent log-normal factor."""
    log_std = as_positive(log_std, "perturbation", allow_zero=True)
    weight_changes = -sparse.triu(pencil.stiffness, 1, format="csr")
    log_factors = np.random.default_rng(rng).normal(0, log_std, weight_changes.nnz)
    weight_changes.data *= np.expm1(log_factors)
    weight_changes = weight_changes + weight_changes.T
    degree_changes = weight_changes.sum(axis=1)
    stiffness = pencil.stiffness + sparse.diags_array(degree_changes) - weight_changes
    mass = pencil.mass + degree_changes if mass_is_degree else pencil.mass
    return Pencil(sparse.csr_array(stiffness), mass)


def compare_eigenspaces(
    pencil: Pencil, perturbed: Pencil, vectors: Array, mode_count: int
) -> tuple[float, float, float, Array]:
    """Return `Stability`'s gap, change and sine, and `vectors` rotated into the perturbed span."""
    values, modes = compute_lowest_eigenpairs(pencil, min(mode_count + 1, pencil.size))
    perturbed_modes = compute_lowest_eigenpairs(perturbed, mode_count)[1]
    sqrt_mass = np.sqrt(pencil.mass)[:, None]
    basis = sqrt_mass * modes[:, :mode_count]
    perturbed_basis = np.sqrt(perturbed.mass)[:, None] * perturbed_modes
    difference = _build_symmetric_laplacian(pencil) - _build_symmetric_laplacian(perturbed)
    if not difference.count_nonzero():
        change = 0.0
    elif pencil.size < _MIN_LANCZOS_SIZE:
        change = float(np.linalg.norm(difference.toarray(), 2))
    else:
        start = np.random.default_rng(0).standard_normal(pencil.size)
        change = float(abs(eigsh(difference, 1, v0=start, tol=1e-6, return_eigenvectors=False)[0]))
    sine = np.sin(linalg.subspace_angles(basis, perturbed_basis)[0])
    gap = values[mode_count] - values[mode_count - 1] if mode_count < pencil.size else np.inf
    aligned_modes = perturbed_modes @ linalg.orthogonal_procrustes(perturbed_basis, basis)[0]
    return float(gap), change, float(sine), aligned_modes @ (basis.T @ (sqrt_mass * vectors))


def _build_symmetric_laplacian(pencil: Pencil) -> Sparse:
    scale = sparse.diags_array(pencil.mass**-0.5)
    return sparse.csr_array(scale @ pencil.stiffness @ scale)

"""Nyström features `F(x) = k(x, Z) W`, for a whitener W with `W Wᵀ ≈ k(Z, Z)⁻¹`."""

import numpy as np
from scipy.linalg import lapack

from meshkernels.arrays import Array

# Relative to the largest, eigenvalues and pivots below these are round-off.
_MIN_EIGENVALUE = 1e-9
_MIN_PIVOT = 1e-11


def compute_spectral_whitener(gram: Array) -> Array:
    """Return W (n, n) from the eigenpairs of `gram`, which may be singular or indefinite.

    W is smooth in `gram`: eigenvalues no larger than the most negative one are filtered out.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    cutoff = max(-eigenvalues[0], _MIN_EIGENVALUE * eigenvalues[-1])
    relative = eigenvalues.clip(0) / cutoff
    return eigenvectors * np.sqrt(relative**3 / (relative**4 + 1) / cutoff)


def compute_pivoted_whitener(gram: Array) -> tuple[Array, Array]:
    """Return the indices of a linearly independent subset of Z, and its W (rank, rank)."""
    tolerance = _MIN_PIVOT * gram.diagonal().max()
    lower, pivots, rank, _ = lapack.dpstrf(gram, tolerance, lower=True)
    inverse = lapack.dtrtri(lower[:rank, :rank], lower=True)[0]
    return pivots[:rank] - 1, np.tril(inverse).T

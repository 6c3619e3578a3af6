"""The exact solver: a dense Cholesky factor of Σ."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from meshkernels.arrays import Array
from meshkernels.gp.solvers.base import (
    MAX_CHUNK_ENTRIES,
    CovarianceSolver,
    compute_prior_covariances,
    multiply_by_transpose,
    split_centers,
)
from meshkernels.linalg.vecchia import factor_covariance
from meshkernels.progress import track_progress
from meshkernels.spaces.stencil import Stencil


class DenseSolver(CovarianceSolver):
    """Time grows as n³, and memory as n², in the number of observations."""

    name = "dense"

    def _prepare(self) -> None:
        self._gram = self.kernel.evaluate(self.sites)

    def _factor(self) -> None:
        self._lower = factor_covariance(self._gram, self.noise_variances)
        self.log_determinant = float(2 * np.log(self._lower.diagonal()).sum())
        vars(self).pop("_whitener", None)

    @cached_property
    def _whitener(self) -> Array:
        """`L⁻ᵀ`."""
        return lapack.dtrtri(self._lower, lower=True)[0].T

    def solve(self, rhs: Array) -> Array:
        return lapack.dpotrs(self._lower, rhs, lower=True)[0]

    def compute_inverse_diagonal(self) -> Array:
        return np.einsum("ij,ij->i", self._whitener, self._whitener)

    def compute_covariances(self, stencil: Stencil) -> Array:
        kernel = self.kernel
        covariances = compute_prior_covariances(kernel, stencil)
        if stencil.weights is None:
            explained = kernel.compute_explained_variance(stencil.sites, self.sites, self._whitener)
            return covariances - explained[:, None, None]
        chunks = split_centers(stencil, MAX_CHUNK_ENTRIES // len(self.sites))
        for indices in track_progress(chunks, "Variances"):
            local = stencil[indices]
            whitened = kernel.matmul(local.sites, self.sites, self._whitener)
            covariances[indices] -= multiply_by_transpose(local.apply(whitened))
        return covariances

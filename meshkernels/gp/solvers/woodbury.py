"""The exact solver for kernels with a feature map: `Σ = F Fᵀ + diag(σ²)`."""

import numpy as np
from scipy import linalg

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.gp.solvers.base import (
    MAX_CHUNK_ENTRIES,
    CovarianceSolver,
    allocate_covariances,
    multiply_by_transpose,
    split_centers,
)
from meshkernels.memory import require_memory
from meshkernels.spaces.stencil import Stencil


class WoodburySolver(CovarianceSolver):
    """With k features, time grows as n k², and memory as n k.

    The QR factorization `[F / σ; I] = [Q; R⁻¹] R` gives `Σ⁻¹ = σ⁻¹ (I − Q Qᵀ) σ⁻¹` without
    squaring F.
    """

    name = "woodbury"

    def _prepare(self) -> None:
        feature_count = self.kernel.width
        if not feature_count:
            raise InputError(
                "engine='woodbury' needs a kernel with a feature map, such as one with modes=k; "
                "use engine='auto'"
            )
        task = f"{feature_count:,} features at {len(self.sites):,} observations"
        byte_count = 40 * (len(self.sites) + feature_count) * feature_count
        require_memory(byte_count, task, "use fewer features")
        self._features = self.kernel.features(self.sites)

    def _factor(self) -> None:
        if not self.noise_variances.all():
            raise InputError("engine='woodbury' needs noise above zero; use engine='auto'")
        self._noise_stds = np.sqrt(self.noise_variances)[:, None]
        stacked = np.vstack([self._features / self._noise_stds, np.eye(self.kernel.width)])
        q_factor, r_factor = linalg.qr(stacked, mode="economic", overwrite_a=True)
        self._q_factor, self._r_inverse = np.split(q_factor, [len(self.sites)])
        log_pivots = np.log(np.abs(r_factor.diagonal()))
        self.log_determinant = float(np.log(self.noise_variances).sum() + 2 * log_pivots.sum())

    def solve(self, rhs: Array) -> Array:
        scaled = rhs / self._noise_stds
        coefficients = self._q_factor.T @ scaled
        residuals = scaled - self._q_factor @ coefficients
        # Predictions depend only on `Qᵀ residuals`, which is known without cancellation.
        projection = self._r_inverse.T @ (self._r_inverse @ coefficients)
        residuals += self._q_factor @ (projection - self._q_factor.T @ residuals)
        return residuals / self._noise_stds

    def compute_inverse_diagonal(self) -> Array:
        leverages = np.einsum("ij,ij->i", self._q_factor, self._q_factor)
        return (1 - leverages) / self.noise_variances

    def compute_covariances(self, stencil: Stencil) -> Array:
        covariances = allocate_covariances(stencil)
        for indices in split_centers(stencil, MAX_CHUNK_ENTRIES // self.kernel.width):
            local = stencil[indices]
            factors = local.apply(self.kernel.features(local.sites) @ self._r_inverse)
            covariances[indices] = multiply_by_transpose(factors)
        return covariances

"""Kernel features, deformed so that the Euclidean norm of the weights includes the penalty.

With features Z at all points, `γ_K ‖w‖² + γ_I/n² (Zw)ᵀ P (Zw)` is `γ_K ‖v‖²`, for
`v = (I + μ ZᵀPZ)^(1/2) w` and `μ = γ_I / (γ_K n²)`. So any supervised linear model on the deformed
features solves the semi-supervised problem (Sindhwani, Niyogi and Belkin, 2005).
"""

from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.learning.gram import COLUMN_BLOCK_SIZE, Gram
from meshkernels.learning.penalties import Penalty
from meshkernels.linalg.nystrom import compute_pivoted_whitener
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import limit_blas_threads


class Deformation:
    """Nyström features that diagonalize `penalty`. They are exact if all `points` are centers."""

    def __init__(
        self, gram: Gram, points: Any, center_indices: Array, penalty: Penalty | None
    ) -> None:
        center_count = len(center_indices)
        task = f"a fit with {center_count:,} centers"
        column_count = 0 if penalty is None else center_count + 3 * COLUMN_BLOCK_SIZE
        feature_bytes = 8 * len(points) * column_count
        require_memory(feature_bytes + 48 * center_count**2, task, "reduce n_centers")
        matrix = np.array(gram.evaluate(points[center_indices], points[center_indices]), float)
        shape = (center_count, center_count)
        if not (matrix.shape == shape and np.isfinite(matrix).all() and np.diag(matrix).max() > 0):
            raise InputError(
                f"kernel must give a finite, nonzero, positive semidefinite matrix of shape {shape}"
            )
        # SciPy's BLAS is not NumPy's, and its threads would spin through the products that follow.
        with limit_blas_threads():
            pivots, self._whitener = compute_pivoted_whitener(matrix)
        self._gram = gram
        self.centers = points[center_indices[pivots]]
        self.penalty_eigenvalues = np.zeros(len(pivots))
        self._rotation = np.eye(len(pivots))
        if penalty is not None:
            # Check again, because a `Kernel` has now allocated its factors.
            require_memory(feature_bytes, task, "reduce n_centers")
            features = gram.matmul(points[penalty.order], self.centers, self._whitener, "Features")
            eigenvalues, self._rotation = np.linalg.eigh(penalty.compute_energies(features))
            self.penalty_eigenvalues = eigenvalues.clip(0)

    def compute_features(self, points: Any) -> Array:
        """Return the undeformed features, on which the penalty is `diag(penalty_eigenvalues)`."""
        return self._gram.evaluate(points, self.centers) @ self._whitener @ self._rotation

    def compute_coefficients(self, directions: Array) -> Array:
        """Return the a with `k(x, centers) @ a = compute_features(x) @ directions`."""
        return self._whitener @ (self._rotation @ directions)

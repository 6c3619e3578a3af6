"""Kernels of the form `D K D`, for a diagonal D."""

from abc import abstractmethod

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.operator import CovarianceOperator
from meshkernels.kernels.sampler import Sampler
from meshkernels.spaces.sites import Points, Sites, evaluate_valid_sites


class ScaledKernel(Kernel):
    """`d(x) k(x, y) d(y)`. A subclass supplies the operator k and the factors d."""

    @property
    @abstractmethod
    def _unscaled(self) -> CovarianceOperator:
        """The operator k."""

    @abstractmethod
    def _compute_factors(self, x: Sites, variances: Array | None = None) -> Array:
        """Return `d(x)`. `variances` is the diagonal of k at `x`, if the caller has it."""

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        matrix = self._unscaled.evaluate(x, y)
        row_factors = self._compute_factors(x, matrix.diagonal() if y is None else None)
        matrix *= np.outer(row_factors, row_factors if y is None else self._compute_factors(y))
        return matrix

    def diagonal(self, x: Sites) -> Array:
        variances = self._unscaled.diagonal(x)
        return variances * self._compute_factors(x, variances) ** 2

    def features(self, points: Points | None = None) -> Array:
        """Evaluate the feature map of a kernel that was truncated with `modes=k`.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices or positions; by default, every vertex.

        Returns
        -------
        ndarray of shape (point_count, width)
            The matrix F with `F Fᵀ = kernel(points)`.

        Raises
        ------
        InputError
            If the kernel is not truncated.
        """

        def compute_features(x: Sites) -> Array:
            features = self._unscaled.features(x)
            return self._compute_factors(x, (features**2).sum(axis=1))[:, None] * features

        return evaluate_valid_sites(self.space.locate(points), compute_features, self.width)

    def selected(self, x: Sites, reach: Sparse) -> Sparse | None:
        if (entries := self._unscaled.selected(x, reach)) is None:
            return None
        scaling = sparse.diags_array(self._compute_factors(x), format="csr")
        return scaling @ entries @ scaling

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        product = self._unscaled.matmul(x, y, self._compute_factors(y)[:, None] * vectors)
        return self._compute_factors(x)[:, None] * product

    def compute_explained_variance(self, x: Sites, y: Sites, whitener: Array) -> Array:
        whitener = self._compute_factors(y)[:, None] * whitener
        variances = self._unscaled.compute_explained_variance(x, y, whitener)
        return self._compute_factors(x) ** 2 * variances

    def make_sampler(self, x: Sites) -> Sampler:
        return self._unscaled.make_sampler(x).scale_rows(self._compute_factors(x))

"""Spectral sums on a space that a collar continues past its boundary."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.coarsening import Coarsening
from meshkernels.geometry.shortest_paths import compute_landmark_hops
from meshkernels.kernels.backends.base import GramBasis, SpectralSum
from meshkernels.kernels.backends.rational import RationalBackend
from meshkernels.kernels.operator import CovarianceOperator
from meshkernels.kernels.sampler import Sampler
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.linalg.cholesky.factor import Solver
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import pad_matrix
from meshkernels.spaces.discrete import DiscreteSpace, Extension
from meshkernels.spaces.sites import Sites


class ExtendedBackend(RationalBackend):
    """The rational backend on the pencil of `extension`, for sites of the original `space`."""

    def __init__(
        self, space: DiscreteSpace, extension: Extension, solver: Solver, stretch: Array | None
    ) -> None:
        self.extension = extension
        super().__init__(space, solver, stretch)

    def _build_pencil(self, stretch: Array | None) -> Pencil:
        pencil, sources, _ = self.extension
        return pencil if stretch is None else pencil.with_mass(pencil.mass / stretch[sources] ** 2)

    def _build_coarsening(self, positions: Array) -> Coarsening:
        # The collar's edges are long, so hops along them would bring distant vertices together.
        _, sources, depths = self.extension
        pattern = self.pencil.analysis.pattern[: len(positions), : len(positions)]
        hop_distances = compute_landmark_hops(pattern)[sources]
        positions = np.column_stack([positions[sources], depths])
        return Coarsening(self.pencil, positions, self._space.dim, hop_distances)

    def pad_sites(self, sites: Sites) -> Sites:
        """Return `sites` with zero weights on the collar's unknowns."""
        shape = len(sites), self.pencil.size
        return replace(sites, coordinates=pad_matrix(sites.coordinates, shape))

    def compute_mean_variance(self, covariance: CovarianceOperator) -> float:
        """Average the diagonal of `covariance` over the space, without the collar."""
        variances = covariance.diagonal(self._space.locate(self._space.free))
        return float(variances @ self.mass / self.volume)

    def make_sum(self, density: SpectralDensity) -> SpectralSum:
        return _PaddedSum(super().make_sum(density), self)

    def compute_diagonals(self, densities: Sequence[SpectralDensity], x: Sites) -> Array:
        return super().compute_diagonals(densities, self.pad_sites(x))

    def make_gram_basis(
        self,
        groups: Sequence[Sites],
        extreme_densities: list[SpectralDensity],
        with_mean_variance: bool,
    ) -> GramBasis:
        groups = list(map(self.pad_sites, groups))
        return super().make_gram_basis(groups, extreme_densities, with_mean_variance)


class _PaddedSum(SpectralSum):
    """An `operator` on the unknowns of `backend`, evaluated at sites of the original space."""

    def __init__(self, operator: CovarianceOperator, backend: ExtendedBackend) -> None:
        self._operator = operator
        self._backend = backend
        self._pad = backend.pad_sites

    @property
    def mean_variance(self) -> float:
        return self._backend.compute_mean_variance(self)

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        return self._operator.evaluate(self._pad(x), None if y is None else self._pad(y))

    def diagonal(self, x: Sites) -> Array:
        return self._operator.diagonal(self._pad(x))

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        return self._operator.matmul(self._pad(x), self._pad(y), vectors)

    def compute_explained_variance(self, x: Sites, y: Sites, whitener: Array) -> Array:
        return self._operator.compute_explained_variance(self._pad(x), self._pad(y), whitener)

    def selected(self, x: Sites, reach: Sparse) -> Sparse | None:
        return self._operator.selected(self._pad(x), reach)

    def coarsen_outside(self, x: Sites, radius: float) -> CovarianceOperator:
        coarse = self._operator.coarsen_outside(self._pad(x), radius)
        return self if coarse is self._operator else _PaddedSum(coarse, self._backend)

    def make_sampler(self, x: Sites) -> Sampler:
        return self._operator.make_sampler(self._pad(x))

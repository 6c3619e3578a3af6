"""Spectral sums over the lowest eigenfunctions only."""

from collections.abc import Sequence

import numpy as np

from meshkernels.arrays import Array
from meshkernels.kernels.backends.base import GramBasis, GramTerm, SpectralBackend, SpectralSum
from meshkernels.kernels.operator import FeatureOperator
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.linalg.eigen.driver import group_repeated_eigenvalues
from meshkernels.parallel.threads import make_slices
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.spectrum import Spectrum
from meshkernels.spaces.torus import Torus

_MAX_TORUS_MODES = 5000


def compute_complete_eigenspaces(space: Space, modes: int) -> Spectrum:
    """Return the lowest `modes` eigenpairs, and any more that repeat the last eigenvalue."""
    oversampling = 8
    while True:
        spectrum = space.spectrum(int(min(modes + oversampling, space.mode_count)))
        groups = group_repeated_eigenvalues(spectrum.values, 1e-6)
        stop = next((group.stop for group in groups if group.stop >= modes), len(spectrum))
        if stop < len(spectrum) or stop == space.mode_count:
            return spectrum.first(stop)
        oversampling *= 4


class TruncatedBackend(SpectralBackend):
    """Spectral sums over `modes` eigenfunctions, rounded up to a complete eigenspace."""

    def __init__(self, space: Space, modes: int) -> None:
        self.space = space
        self.spectrum = compute_complete_eigenspaces(space, modes)

    @property
    def min_eigenvalue_bound(self) -> float:
        return float(self.spectrum.values[0])

    def make_sum(self, density: SpectralDensity) -> SpectralSum:
        return TruncatedSum(self.spectrum, density, self.space.volume)

    def compute_diagonals(self, densities: Sequence[SpectralDensity], x: Sites) -> Array:
        weights = np.column_stack([density(self.spectrum.values) for density in densities])
        chunks = make_slices(len(x), 8192)
        return np.vstack([self.spectrum(x[chunk]) ** 2 @ weights for chunk in chunks])

    def make_gram_basis(
        self,
        groups: Sequence[Sites],
        extreme_densities: list[SpectralDensity],
        with_mean_variance: bool,
    ) -> GramBasis:
        functions = np.array([self.spectrum(group) for group in groups])

        def evaluate(density: SpectralDensity, name: str | None) -> GramTerm:
            weights = density(self.spectrum.values, name)
            return (functions * weights) @ functions.mT, weights.sum() / self.space.volume

        return evaluate


class TorusBackend(SpectralBackend):
    """Truncated sums that capture all but 1e-6 of the variance, or have `_MAX_TORUS_MODES`."""

    def __init__(self, torus: Torus) -> None:
        self.torus = torus

    def estimate_tail_variance(self, density: SpectralDensity, eigenvalue: float) -> float:
        """Estimate the mean variance above `eigenvalue`, by Weyl's law: `∫ f dλ / 4π`."""
        nu = density.nu
        tail_factor = 1 if np.isinf(nu) else (density.power + eigenvalue / density.scale) / nu
        return float(density(np.array(eigenvalue)) * density.scale * tail_factor / (4 * np.pi))

    def make_sum(self, density: SpectralDensity) -> SpectralSum:
        tolerance = 1e-6 * max(1 / self.torus.volume, self.estimate_tail_variance(density, 0))
        modes = _MAX_TORUS_MODES
        while modes > 100:
            # The last eigenvalue of half as many modes, by Weyl's law with a margin.
            eigenvalue = 0.9 * 4 * np.pi * (modes // 2) / self.torus.volume
            if self.estimate_tail_variance(density, eigenvalue) >= tolerance:
                break
            modes //= 2
        return TruncatedBackend(self.torus, modes).make_sum(density)

    def make_gram_basis(
        self,
        groups: Sequence[Sites],
        extreme_densities: list[SpectralDensity],
        with_mean_variance: bool,
    ) -> GramBasis:
        backend = TruncatedBackend(self.torus, _MAX_TORUS_MODES)
        return backend.make_gram_basis(groups, extreme_densities, with_mean_variance)


class TruncatedSum(FeatureOperator, SpectralSum):
    """`Φ f(Λ) Φᵀ` over the eigenpairs of a `spectrum`."""

    def __init__(self, spectrum: Spectrum, density: SpectralDensity, volume: float) -> None:
        self.spectrum = spectrum
        self._weights = density(spectrum.values)
        self._volume = volume

    @property
    def mean_variance(self) -> float:
        return float(self._weights.sum() / self._volume)

    @property
    def width(self) -> int:
        return len(self.spectrum)

    def features(self, x: Sites) -> Array:
        return self.spectrum(x) * np.sqrt(self._weights)

"""The full spectral sum on a sphere or a flat torus, as a mixture of heat kernels.

Long times need only a few terms of the eigenfunction series. Short times use the Euclidean heat
kernel, which is exact on a torus, and accurate to second order in the time on a sphere.
"""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.geometry.harmonics import compute_log_multiplicities, evaluate_zonal_series
from meshkernels.geometry.lattice import find_lattice_points
from meshkernels.kernels.backends.base import SpectralBackend, SpectralSum
from meshkernels.kernels.backends.truncated import TruncatedBackend
from meshkernels.kernels.operator import MAX_DENSE_POINTS
from meshkernels.kernels.radial_table import RadialTable
from meshkernels.kernels.sampler import Sampler
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.spaces.base import Space
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.sphere import Sphere

# Series are truncated where their terms fall below exp(−30), about 1e-13.
_CUTOFF_EXPONENT = 30.0
# These interpolate `exp(−exp(x))` to 1e-12.
_SPLINE_STEP = 0.06
_SPLINE_DEGREE = 7
_SAMPLER_MODE_COUNTS = (250, 1000, 4000)


class HomogeneousBackend(SpectralBackend):
    """Spectral sums on a homogeneous space, where they are stationary."""

    def __init__(self, space: Sphere | FlatTorus) -> None:
        self.space = space

    def make_sum(self, density: SpectralDensity) -> SpectralSum:
        if isinstance(self.space, Sphere):
            return _SphereSum(self.space, density)
        return _FlatTorusSum(self.space, density)


class _StationarySum(SpectralSum):
    def __init__(self, space: Space, density: SpectralDensity) -> None:
        self._space = space
        self._density = density

    def make_sampler(self, x: Sites) -> Sampler:
        """Above `MAX_DENSE_POINTS`, truncate the series if that loses under 1e-8 of variance."""
        if len(x) > MAX_DENSE_POINTS:
            for mode_count in _SAMPLER_MODE_COUNTS:
                truncated = TruncatedBackend(self._space, mode_count).make_sum(self._density)
                if truncated.mean_variance > (1 - 1e-8) * self.mean_variance:
                    return truncated.make_sampler(x)
        return super().make_sampler(x)

    def diagonal(self, x: Sites) -> Array:
        return np.full(len(x), self.mean_variance)


def _sum_gaussians(squared_distances: Array, times: Array, log_weights: Array, dim: int) -> Array:
    """Return `Σⱼ exp(log_weightsⱼ) (4πtⱼ)^(−dim/2) exp(−squared_distances / 4tⱼ)`.

    The sum is smooth in the log distance, so a spline replaces most of the exponentials.
    """
    from scipy.interpolate import make_interp_spline

    amplitudes = np.exp(log_weights - dim / 2 * np.log(4 * np.pi * times))
    is_positive = squared_distances > 0
    logarithms = np.log(squared_distances[is_positive])
    nodes = np.arange(logarithms.min() - 1, logarithms.max() + 1, _SPLINE_STEP)
    exponents = np.minimum(np.outer(np.exp(nodes), 1 / (4 * times)), 200)
    spline = make_interp_spline(nodes, np.exp(-exponents) @ amplitudes, _SPLINE_DEGREE)
    sums = np.full(len(squared_distances), amplitudes.sum())
    sums[is_positive] = spline(logarithms)
    return sums


class _SphereSum(_StationarySum):
    def __init__(self, sphere: Sphere, density: SpectralDensity) -> None:
        super().__init__(sphere, density)
        dim = sphere.dim
        times, log_weights = density.compute_heat_mixture()
        times = times / sphere.radius**2
        is_short = times < 1e-4 / max(1, dim / 4)
        coefficients = np.zeros(1)
        if len(long_times := times[~is_short]):
            degrees = np.arange(int(np.sqrt((_CUTOFF_EXPONENT + 3 * dim) / long_times.min())) + 2)
            exponents = log_weights[~is_short] - np.outer(degrees * (degrees + dim - 1), long_times)
            terms = np.exp(exponents + compute_log_multiplicities(degrees, dim)[:, None])
            coefficients = terms.sum(axis=1) / sphere.volume
        short_times = times[is_short]
        # The first term of the Minakshisundaram–Pleijel expansion is the scalar curvature over 6.
        short_log_weights = log_weights[is_short] + short_times * dim * (dim - 1) / 6

        def evaluate_profile(squared_chords: Array) -> Array:
            values = evaluate_zonal_series(1 - squared_chords / 2, coefficients, dim)
            is_near = squared_chords < 1
            angles = 2 * np.arcsin(np.sqrt(squared_chords[is_near]) / 2)
            # The square root of the Van Vleck determinant, rescaled from the unit sphere.
            scale = np.sinc(angles / np.pi) ** ((1 - dim) / 2) / sphere.radius**dim
            gaussians = _sum_gaussians(angles**2, short_times, short_log_weights, dim)
            values[is_near] += scale * gaussians
            return values

        self._table = RadialTable(evaluate_profile, 4.0)

    @property
    def mean_variance(self) -> float:
        return self._table.value_at_zero

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        return self._table.evaluate_pairs(x.coordinates, (x if y is None else y).coordinates)

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        return self._table.matmul(x.coordinates, y.coordinates, vectors)


class _FlatTorusSum(_StationarySum):
    def __init__(self, torus: FlatTorus, density: SpectralDensity) -> None:
        super().__init__(torus, density)
        self._torus = torus
        # Ewald summation. This cutoff radius balances the real-space and reciprocal-space terms.
        cutoff = 1.1 * torus.volume ** (1 / torus.dim)
        split_time = cutoff**2 / (4 * _CUTOFF_EXPONENT)
        times, log_weights = density.compute_heat_mixture()
        is_short = times < split_time
        self._wave_vectors = torus.find_wave_vectors(_CUTOFF_EXPONENT / split_time)
        eigenvalues = np.append(0, np.repeat((self._wave_vectors**2).sum(axis=1), 2))
        exponents = log_weights[~is_short] - np.outer(eigenvalues, times[~is_short])
        self._weights = np.exp(exponents).sum(axis=1)
        short_mixture = times[is_short], log_weights[is_short], torus.dim
        self._table = RadialTable(lambda r2: _sum_gaussians(r2, *short_mixture), cutoff**2)
        self._images = find_lattice_points(torus.basis, cutoff + torus.cell_radius)

    @property
    def mean_variance(self) -> float:
        image_sum = self._table((self._images**2).sum(axis=1)).sum()
        return float(image_sum + self._weights.sum() / self._torus.volume)

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        y = x if y is None else y
        basis = self._torus.basis
        x_waves = self._torus.evaluate_waves(self._wave_vectors, x, len(self._weights))
        y_waves = self._torus.evaluate_waves(self._wave_vectors, y, len(self._weights))
        image_sums = self._table.evaluate_pairs(x.coordinates, y.coordinates, basis, self._images)
        return image_sums + (x_waves * self._weights) @ y_waves.T

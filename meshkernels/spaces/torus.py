"""The torus of revolution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.shapes import triangulate_grid
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.spectrum import Mass, Spectrum
from meshkernels.validation import as_positive

_GEODESIC_STEP_COUNT = 32


class Torus(AnalyticSpace):
    """The torus of revolution about the z axis.

    Points are pairs of angles in radians, (n, 2): θ around the tube, then φ around the axis.

    Parameters
    ----------
    major : float
        The radius R of the tube's center line.
    minor : float
        The radius r of the tube, in the same units: above zero, and at most 0.999 R.

    Attributes
    ----------
    major, minor : float
        The two radii.

    Raises
    ------
    InputError
        If a radius is out of range.
    """

    def __init__(self, major: float = 2.0, minor: float = 1.0) -> None:
        self.major = as_positive(major, "major")
        self.minor = as_positive(minor, "minor")
        self.dim = 2
        if self.minor > 0.999 * self.major:
            raise InputError(f"minor must be at most 0.999 * major; got {minor=} and {major=}")

    def __repr__(self) -> str:
        return f"Torus(major={self.major:g}, minor={self.minor:g})"

    def get_arguments(self) -> dict[str, Any]:
        return {"major": self.major, "minor": self.minor}

    @property
    def volume(self) -> float:
        return 4 * np.pi**2 * self.major * self.minor

    @property
    def lengths(self) -> tuple[float, float]:
        return np.sqrt(self.volume) / 40, max(np.sqrt(self.volume), np.pi * self.major)

    def _sample_points(self, n: int, rng: np.random.Generator) -> Array:
        points = rng.uniform(0, 2 * np.pi, (n, 2))
        # Inverse transform sampling: the area up to θ is proportional to θ + (r / R) sin θ.
        theta = np.linspace(0, 2 * np.pi, 2**14)
        cumulative_area = theta + self.minor / self.major * np.sin(theta)
        points[:, 0] = np.interp(points[:, 0], cumulative_area, theta)
        return points

    def _build_mesh(self, n: int) -> Mesh:
        theta_count = max(3, round(np.sqrt(n * self.minor / self.major)))
        shape = theta_count, max(3, round(n / theta_count))
        points = np.indices(shape).reshape(2, -1).T * 2 * np.pi / shape
        index_grid = np.pad(np.arange(len(points)).reshape(shape), (0, 1), mode="wrap")
        _, vertices = self._embed_points(points)
        return Mesh(vertices, triangulate_grid(index_grid.T), data={"points": points})

    def _embed_points(self, points: Array) -> tuple[Array, Array]:
        theta, phi = points.T
        radii = self.major + self.minor * np.cos(theta)
        components = radii * np.cos(phi), radii * np.sin(phi), self.minor * np.sin(theta)
        return points % (2 * np.pi), np.column_stack(components)

    def _compute_exponential_map(self, coordinates: Array, steps: Array) -> tuple[Array, Array]:
        """Integrate by the leapfrog method. Each geodesic conserves the momentum `w² φ′`."""
        theta, phi = coordinates.T
        zeros = np.zeros(len(theta))
        meridians = -np.sin(theta) * np.cos(phi), -np.sin(theta) * np.sin(phi), np.cos(theta)
        frames = np.array([meridians, (-np.sin(phi), np.cos(phi), zeros)]).T
        theta, phi = theta[:, None], phi[:, None]
        momenta = steps[:, 1] * (self.major + self.minor * np.cos(theta))
        theta_rates = steps[:, 0] / self.minor
        time_step = 1 / _GEODESIC_STEP_COUNT
        for _ in range(_GEODESIC_STEP_COUNT):
            theta = theta + time_step / 2 * theta_rates
            radii = self.major + self.minor * np.cos(theta)
            phi = phi + time_step * momenta / radii**2
            accelerations = -(momenta**2) * np.sin(theta) / (self.minor * radii**3)
            theta_rates = theta_rates + time_step * accelerations
            theta = theta + time_step / 2 * theta_rates
        return np.dstack([theta, phi]), frames

    def _compute_spectrum(self, count: int, mass: Mass) -> Spectrum:
        # Weyl's law, with a margin.
        max_eigenvalue = 1.2 * 4 * np.pi * (count + 8) / self.volume
        while len((modes := self._compute_modes(max_eigenvalue))[0]) < count:
            max_eigenvalue *= 1.5
        eigenvalues, azimuthal_orders, coefficients = modes
        indices = np.argsort(eigenvalues, kind="stable")[:count]
        eigenvalues[0] = 0
        functions = _SeparableModes(azimuthal_orders[indices], coefficients[:, indices])
        return Spectrum(self, eigenvalues[indices], functions, mass)

    def _compute_modes(self, max_eigenvalue: float) -> tuple[Array, ...]:
        """Return eigenvalues up to `max_eigenvalue`, azimuthal orders k, and Fourier series in θ.

        With `w = R + r cos θ`, `a(θ) cos kφ` needs `−(w a′)′ / (r² w) + k² a / w² = λ a`.
        """
        major, minor = self.major, self.minor
        # Past a mode's own frequency, its coefficients decay by exp(−arccosh(R / r)) per term.
        degree = int(1.5 * minor * np.sqrt(max_eigenvalue) + 12 + 20 / np.arccosh(major / minor))
        theta = np.arange(4 * degree) * np.pi / (2 * degree)
        radii = (major + minor * np.cos(theta))[:, None]
        basis = _evaluate_fourier_basis(theta, degree)
        derivatives = _evaluate_fourier_basis(theta, degree, derivative=True)
        theta_stiffness = derivatives.T @ (radii * derivatives) / minor**2
        phi_stiffness = basis.T @ (basis / radii)
        mass = basis.T @ (radii * basis)
        bounds = -max_eigenvalue, max_eigenvalue
        modes = []
        for k in range(int(np.sqrt(max_eigenvalue) * (major + minor)) + 1):
            # Even and odd modes are solved separately, as their eigenvalues come in close pairs.
            for block in (slice(0, degree + 1), slice(degree + 1, None)):
                stiffness = (theta_stiffness + k**2 * phi_stiffness)[block, block]
                values, vectors = linalg.eigh(stiffness, mass[block, block], subset_by_value=bounds)
                vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
                coefficients = np.zeros((2 * degree + 1, len(values)))
                coefficients[block] = vectors / np.sqrt(minor * theta[1] * np.pi * (1 if k else 2))
                for order in (k, -k) if k else (0,):
                    modes.append((values, np.full(len(values), order), coefficients))
        return tuple(map(np.hstack, zip(*modes, strict=True)))

    def _compute_distances(self, x: Sites, y: Sites) -> Array:
        raise InputError("distances on a Torus have no closed form; use torus.mesh().distance")


def _evaluate_fourier_basis(angles: Array, degree: int, derivative: bool = False) -> Array:
    """Return `cos 0θ … cos nθ, sin θ … sin nθ` for n = `degree`, or their derivatives."""
    frequencies = np.arange(degree + 1)
    waves = np.exp(1j * np.outer(angles, frequencies)) * (1j * frequencies if derivative else 1)
    return np.hstack([waves.real, waves.imag[:, 1:]])


@dataclass(frozen=True, eq=False)
class _SeparableModes:
    azimuthal_orders: Array  # k for cos kφ, and -k for sin kφ
    coefficients: Array  # of the Fourier series in θ, (2 · degree + 1, mode_count)

    def __call__(self, sites: Sites, count: int) -> Array:
        theta, phi = sites.coordinates.T
        orders = self.azimuthal_orders[:count]
        max_order = int(np.abs(orders).max())
        # The points of a grid share their angles.
        unique_theta, rows = np.unique(theta, return_inverse=True)
        theta_basis = _evaluate_fourier_basis(unique_theta, len(self.coefficients) // 2)
        values = (theta_basis @ self.coefficients[:, :count])[rows]
        columns = np.where(orders < 0, max_order - orders, orders)
        values *= _evaluate_fourier_basis(phi, max_order).take(columns, axis=1)
        return values

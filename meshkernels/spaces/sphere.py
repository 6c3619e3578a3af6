"""Spheres of any dimension, and the circle."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial, special

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.harmonics import evaluate_harmonics, list_harmonic_degrees
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.cloud import Curve
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.shapes import icosphere
from meshkernels.spaces.sites import Points, Sites
from meshkernels.spaces.spectrum import Mass, Spectrum
from meshkernels.validation import as_count, as_float_array, as_positive


class Sphere(AnalyticSpace):
    """The sphere, with eigenvalues `l (l + dim − 1) / radius²` for degrees l = 0, 1, 2, ….

    Points are nonzero vectors (n, dim + 1), which are projected radially onto the sphere.

    Parameters
    ----------
    dim : int
        The intrinsic dimension, 1 or more.
    radius : float
        The radius, above zero. It sets the space's unit of length.

    Attributes
    ----------
    dim : int
        The intrinsic dimension.
    radius : float
        The radius.

    Raises
    ------
    InputError
        If `dim` or `radius` is out of range.
    """

    def __init__(self, dim: int = 2, radius: float = 1.0) -> None:
        self.dim = as_count(dim, "dim")
        self.radius = as_positive(radius, "radius")

    def __repr__(self) -> str:
        return f"Sphere(dim={self.dim}, radius={self.radius:g})"

    def get_arguments(self) -> dict[str, Any]:
        return {"dim": self.dim, "radius": self.radius}

    @property
    def volume(self) -> float:
        exponent = (self.dim + 1) / 2
        unit_volume = 2 * np.exp(exponent * np.log(np.pi) - special.gammaln(exponent))
        return float(unit_volume * self.radius**self.dim)

    @property
    def lengths(self) -> tuple[float, float]:
        return self.radius / 1e6, np.pi * self.radius

    def from_lonlat(self, lon: ArrayLike, lat: ArrayLike) -> Array:
        """Convert longitudes and latitudes to points on a sphere of dimension 2.

        Parameters
        ----------
        lon : array_like
            Longitudes, in degrees.
        lat : array_like
            Latitudes from −90 to 90, in degrees. They are broadcast against `lon`.

        Returns
        -------
        ndarray of shape (n, 3)
            The positions, in row-major order of the broadcast shape. The z axis points north.

        Raises
        ------
        InputError
            If `dim` is not 2, or a latitude is out of range.
        """
        lon, lat = np.broadcast_arrays(as_float_array(lon, "lon"), as_float_array(lat, "lat"))
        self._require_two_dimensions()
        if len(invalid := lat[np.abs(lat) > 90]):
            raise InputError(f"lat must be -90 to 90, got {invalid[0]:g}; longitude comes first")
        cos_lat = special.cosdg(lat)
        components = cos_lat * special.cosdg(lon), cos_lat * special.sindg(lon), special.sindg(lat)
        return self.radius * np.stack(components, axis=-1).reshape(-1, 3)

    def to_lonlat(self, points: Points) -> tuple[Array, Array]:
        """Convert points on a sphere of dimension 2 to longitudes and latitudes.

        Parameters
        ----------
        points : array_like of shape (n, 3) or Sites
            Nonzero vectors.

        Returns
        -------
        lon : ndarray of shape (n,)
            Longitudes from −180 to 180, in degrees. NaN for a point with a NaN.
        lat : ndarray of shape (n,)
            Latitudes from −90 to 90, in degrees.

        Raises
        ------
        InputError
            If `dim` is not 2, or `points` is invalid.
        """
        self._require_two_dimensions()
        sites = self.locate(points)
        x, y, z = np.where(sites.valid, sites.coordinates.T, np.nan)
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))

    def _require_two_dimensions(self) -> None:
        if self.dim != 2:
            raise InputError(f"longitude and latitude need a sphere with dim=2; got dim={self.dim}")

    def _sample_points(self, n: int, rng: np.random.Generator) -> Array:
        return self._embed_points(rng.standard_normal((n, self.dim + 1)))[1]

    def _build_mesh(self, n: int) -> EmbeddedSpace:
        if self.dim == 1:
            angles = np.arange(as_count(n, "n", 3)) * 2 * np.pi / n
            vertices = self.radius * np.column_stack([np.cos(angles), np.sin(angles)])
            points = angles if self._column_count == 1 else vertices
            return Curve(vertices, closed=True, data={"points": points})
        # An icosphere has 10 · 4^subdivisions + 2 vertices.
        mesh = icosphere(max(0, round(np.log(n / 10) / np.log(4))), self.radius)
        return Mesh(mesh.vertices, mesh.faces, data={"points": mesh.vertices})

    @property
    def _column_count(self) -> int:
        return self.dim + 1

    def _embed_points(self, points: Array) -> tuple[Array, Array]:
        norms = np.linalg.norm(points, axis=1, keepdims=True)
        if not norms.all():
            raise InputError(f"points must be nonzero; row {norms.argmin()} is the sphere's center")
        return points / norms, self.radius * points / norms

    def _compute_exponential_map(self, coordinates: Array, steps: Array) -> tuple[Array, Array]:
        frames = np.linalg.qr(coordinates[:, :, None], "complete").Q[:, :, 1:]
        angles = np.linalg.norm(steps, axis=1, keepdims=True) / self.radius
        tangents = np.sinc(angles / np.pi) * steps / self.radius @ frames.mT
        return np.cos(angles) * coordinates[:, None] + tangents, frames

    def _compute_spectrum(self, count: int, mass: Mass) -> Spectrum:
        degrees = list_harmonic_degrees(count, self.dim)
        eigenvalues = degrees * (degrees + self.dim - 1) / self.radius**2
        return Spectrum(self, eigenvalues, self._evaluate_harmonics, mass)

    def _evaluate_harmonics(self, sites: Sites, count: int) -> Array:
        return evaluate_harmonics(sites.coordinates, count) / self.radius ** (self.dim / 2)

    def _compute_distances(self, x: Sites, y: Sites) -> Array:
        # Unlike the arc cosine, this is accurate near zero and near the antipode.
        chords = spatial.distance.cdist(x.coordinates, y.coordinates)
        antipodal_chords = spatial.distance.cdist(x.coordinates, -y.coordinates)
        return 2 * self.radius * np.arctan2(chords, antipodal_chords)


class Circle(Sphere):
    """The circle, with eigenvalues `k² / radius²`. Points are angles in radians, (n,).

    Parameters
    ----------
    radius : float
        The radius, above zero. It sets the space's unit of length.

    Attributes
    ----------
    radius : float
        The radius.

    Raises
    ------
    InputError
        If `radius` is not positive and finite.
    """

    def __init__(self, radius: float = 1.0) -> None:
        super().__init__(1, radius)

    def __repr__(self) -> str:
        return f"Circle(radius={self.radius:g})"

    def get_arguments(self) -> dict[str, Any]:
        return {"radius": self.radius}

    def _embed_coordinates(self, coordinates: Array) -> tuple[Array, Array]:
        return super()._embed_points(coordinates)

    def _sample_points(self, n: int, rng: np.random.Generator) -> Array:
        return rng.uniform(0, 2 * np.pi, n)

    @property
    def _column_count(self) -> int:
        return 1

    def _embed_points(self, points: Array) -> tuple[Array, Array]:
        angles = points % (2 * np.pi)
        return super()._embed_points(np.hstack([np.cos(angles), np.sin(angles)]))

"""Spaces whose spectra are known without a mesh."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array, Seed
from meshkernels.errors import InputError
from meshkernels.memory import require_memory, require_space_memory
from meshkernels.spaces.base import Space
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.sites import Points, Sites
from meshkernels.validation import as_count, as_float_array

_QUADRATURE_SIZES = (10_000, 40_000, 160_000, 640_000)
_CANDIDATE_COUNT = 20_000


class AnalyticSpace(Space):
    """A space without vertices. Its points are rows of coordinates, and have no default."""

    @property
    def lengths(self) -> tuple[float, float]:
        extent = self.volume ** (1 / self.dim)
        return extent / 3000, extent

    def sample(self, n: int, rng: Seed = None) -> Array:
        """Sample independent points, uniformly by volume.

        Parameters
        ----------
        n : int
            The number of points, zero or more.
        rng : int or numpy.random.Generator, optional
            The seed or the generator.

        Returns
        -------
        ndarray of shape (n, coordinate_count), or (n,) on a circle
            The points, in the coordinates that the space's class describes.

        Raises
        ------
        TooLargeError
            If the points would not fit in memory.
        """
        byte_count = 32 * as_count(n, "n", 0) * self._column_count
        require_memory(byte_count, f"sampling {n:,} points", "reduce n")
        return self._sample_points(n, np.random.default_rng(rng))

    def mesh(self, n: int = 10_000) -> EmbeddedSpace:
        """Discretize a space of dimension 1 or 2.

        Parameters
        ----------
        n : int
            The approximate number of vertices.

        Returns
        -------
        Mesh or Curve
            The discretization. Its `data["points"]` holds each vertex's point on this space.

        Raises
        ------
        InputError
            If `dim` is above 2, or `n` is not a positive integer.
        TooLargeError
            If the mesh would not fit in memory.
        """
        if self.dim > 2:
            raise InputError(f"a mesh needs dim <= 2; {self!r} has dim={self.dim}")
        require_space_memory(as_count(n, "n"))
        return self._build_mesh(n)

    def generate_quadratures(self) -> Iterator[tuple[Points, Array]]:
        for vertex_count in _QUADRATURE_SIZES:
            mesh = self.mesh(vertex_count)
            yield mesh.data["points"], mesh.mass

    def make_covering_sites(self, count: int) -> Sites:
        return self.locate(self.sample(count, 0))

    def make_candidates(self, sites: Sites) -> Array:
        return self.sample(_CANDIDATE_COUNT, 0)

    @abstractmethod
    def _sample_points(self, n: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def _build_mesh(self, n: int) -> EmbeddedSpace: ...

    @property
    def _column_count(self) -> int:
        return self.dim

    @abstractmethod
    def _embed_points(self, points: Array) -> tuple[Array, Array]:
        """Return the canonical coordinates and the ambient positions of finite `points`."""

    def _locate(self, points: ArrayLike | None, max_distance: float | None) -> Sites:
        if points is None:
            raise InputError(f"{self!r} has no vertices; pass points, such as space.sample(n)")
        array = as_float_array(points, "points")
        if array.ndim < 2:
            array = array.reshape(-1, 1) if self._column_count == 1 else array.reshape(1, -1)
        if array.shape[1:] != (self._column_count,) or np.isinf(array).any():
            raise InputError(
                f"points on {self!r} must be finite, with shape (n, {self._column_count}); "
                f"got shape {array.shape} and {np.isinf(array).sum():,} infinite values"
            )
        valid = ~np.isnan(array.sum(axis=1))
        coordinates, positions = self._embed_points(np.where(valid[:, None], array, 1.0))
        return Sites(self, valid, positions, coordinates, np.zeros(len(array)))

    def make_offset_sites(self, sites: Sites) -> tuple[Sites, Array]:
        """Return the central-difference neighbors of each site, and their offsets from it."""
        axes = np.eye(sites.coordinates.shape[1])
        steps = self._difference_step * np.vstack([axes, -axes])
        neighbors = self._make_valid_sites(sites.coordinates[:, None] + steps)
        positions = neighbors.positions
        if not positions.size:
            return neighbors, np.tile(steps, (len(sites), 1))
        return neighbors, positions - np.repeat(sites.positions, len(steps), axis=0)

    def follow_geodesics(self, sites: Sites, steps: Array) -> tuple[Sites, Array]:
        """Return the end of the geodesic from each site along each of the `steps` (k, dim).

        The steps are in orthonormal tangent frames, (len(sites), axis_count, dim), returned too.
        """
        ends, frames = self._compute_exponential_map(sites.coordinates, steps)
        return self._make_valid_sites(ends), frames

    @abstractmethod
    def _compute_exponential_map(self, coordinates: Array, steps: Array) -> tuple[Array, Array]:
        """Return the coordinates (n, k, any) and the frames of `follow_geodesics`."""

    def _make_valid_sites(self, coordinates: Array) -> Sites:
        rows, positions = self._embed_coordinates(coordinates.reshape(-1, coordinates.shape[-1]))
        return Sites(self, np.ones(len(rows), bool), positions, rows, np.zeros(len(rows)))

    @property
    def _difference_step(self) -> float:
        """The step in a coordinate for finite differences."""
        return 1e-4

    def _embed_coordinates(self, coordinates: Array) -> tuple[Array, Array]:
        return self._embed_points(coordinates)

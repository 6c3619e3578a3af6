"""Flat tori: quotients of Euclidean space by a lattice."""

import itertools
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry.lattice import find_lattice_points, reduce_basis, select_half_lattice
from meshkernels.geometry.topology import compute_edge_lengths
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.cloud import Curve
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.mesh import IntrinsicMesh
from meshkernels.spaces.shapes import triangulate_grid
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.spectrum import Mass, Spectrum
from meshkernels.validation import as_float_array


class FlatTorus(AnalyticSpace):
    """Euclidean space modulo a lattice, with eigenvalues `4π²|y|²` for y in the dual lattice.

    Points are Cartesian coordinates, (n, dim).

    Parameters
    ----------
    lattice : array_like of shape (dim, dim)
        The periods, as linearly independent rows, in the space's units of length.

    Attributes
    ----------
    lattice : ndarray of shape (dim, dim)
        The periods. Read-only.
    dim : int
        The dimension.

    Raises
    ------
    InputError
        If `lattice` is not a finite, square and nonsingular matrix.
    """

    def __init__(self, lattice: ArrayLike) -> None:
        self.lattice = freeze_array(np.atleast_2d(as_float_array(lattice, "lattice")))
        self.dim = len(self.lattice)
        if self.lattice.shape != (self.dim, self.dim) or not np.isfinite(self.lattice).all():
            raise InputError(
                "lattice must be a finite square matrix, such as numpy.diag(periods); "
                f"got {self.lattice!r}"
            )
        if (rank := np.linalg.matrix_rank(self.lattice)) < self.dim:
            raise InputError(f"lattice must have {self.dim} independent rows; got rank {rank}")

    def __repr__(self) -> str:
        return f"FlatTorus({self.lattice.round(6).tolist()})"

    def get_arguments(self) -> dict[str, Any]:
        return {"lattice": self.lattice}

    def get_search_coordinates(self, sites: Sites) -> Array:
        phasors = np.exp(2j * np.pi * sites.coordinates @ np.linalg.inv(self.basis))
        return (phasors * np.linalg.norm(self.basis, axis=1)).view(float)

    @property
    def _difference_step(self) -> float:
        return 1e-5 * self.cell_radius

    @property
    def volume(self) -> float:
        return float(abs(np.linalg.det(self.lattice)))

    @property
    def lengths(self) -> tuple[float, float]:
        resolution, extent = super().lengths
        return resolution, max(extent, self.cell_radius)

    @cached_property
    def basis(self) -> Array:
        """A reduced basis of the lattice, (dim, dim), whose rows are short periods."""
        return freeze_array(reduce_basis(self.lattice))

    @cached_property
    def cell_radius(self) -> float:
        """An upper bound on the circumradius of the unit cell of `basis`."""
        return float(np.sqrt(np.abs(self.basis @ self.basis.T).sum()) / 2)

    def find_wave_vectors(self, max_eigenvalue: float) -> Array:
        """Return one of each pair `±2πy` with an eigenvalue in `(0, max_eigenvalue]`, ascending."""
        dual = reduce_basis(2 * np.pi * np.linalg.inv(self.basis).T)
        return select_half_lattice(find_lattice_points(dual, np.sqrt(max_eigenvalue)), dual)

    def evaluate_waves(self, wave_vectors: Array, sites: Sites, count: int) -> Array:
        """Evaluate `count` eigenfunctions: the constant, then each vector's cosine and sine."""
        phases = sites.coordinates @ wave_vectors[: count // 2].T
        values = np.full((len(sites), 1 + 2 * phases.shape[1]), np.sqrt(0.5))
        values[:, 1::2] = np.cos(phases)
        values[:, 2::2] = np.sin(phases)
        return values[:, :count] * np.sqrt(2 / self.volume)

    def _sample_points(self, n: int, rng: np.random.Generator) -> Array:
        return rng.random((n, self.dim)) @ self.lattice

    def _build_mesh(self, n: int) -> EmbeddedSpace:
        periods = np.linalg.norm(self.basis, axis=1)
        shape = np.maximum(3, periods * (n / periods.prod()) ** (1 / self.dim)).round().astype(int)
        if self.dim == 1:
            # A regular polygon whose perimeter is the period.
            fractions = np.arange(shape[0]) / shape[0]
            polygon = np.exp(2j * np.pi * fractions) * periods / (2 * shape * np.sin(np.pi / shape))
            vertices = polygon.view(float).reshape(-1, 2)
            return Curve(vertices, closed=True, data={"points": fractions * periods})
        # Cells are cut along their shorter diagonal.
        basis = self.basis * [[1], [-1 if self.basis[0] @ self.basis[1] > 0 else 1]]
        grid = np.indices(shape + 1).transpose(1, 2, 0)
        unwrapped = (grid / shape) @ basis
        vertex_indices = (grid % shape) @ [shape[1], 1]
        faces = triangulate_grid(np.arange(vertex_indices.size).reshape(vertex_indices.shape))
        opposite_lengths = compute_edge_lengths(unwrapped.reshape(-1, 2), faces)[:, [1, 2, 0]]
        data = {"points": unwrapped[:-1, :-1].reshape(-1, 2)}
        return IntrinsicMesh(vertex_indices.ravel()[faces], opposite_lengths, data=data)

    def _embed_points(self, points: Array) -> tuple[Array, Array]:
        """Wrap `points` into the unit cell. The torus is not embedded, so positions are empty."""
        return (points @ np.linalg.inv(self.basis)) % 1 @ self.basis, np.zeros((len(points), 0))

    def _compute_exponential_map(self, coordinates: Array, steps: Array) -> tuple[Array, Array]:
        return coordinates[:, None] + steps, np.tile(np.eye(self.dim), (len(coordinates), 1, 1))

    def _compute_spectrum(self, count: int, mass: Mass) -> Spectrum:
        for doubling in itertools.count():
            max_eigenvalue = 2 ** (2 * doubling / self.dim) * (np.pi / self.cell_radius) ** 2
            wave_vectors = self.find_wave_vectors(max_eigenvalue)
            if len(wave_vectors) >= count // 2:
                break
        # The running maximum keeps equal eigenvalues in ascending order despite round-off.
        values = np.append(0, np.repeat(np.maximum.accumulate((wave_vectors**2).sum(axis=1)), 2))
        return Spectrum(self, values[:count], partial(self.evaluate_waves, wave_vectors), mass)

    def _compute_distances(self, x: Sites, y: Sites) -> Array:
        fractional = (x.coordinates[:, None] - y.coordinates) @ np.linalg.inv(self.basis)
        offsets = (fractional - fractional.round()) @ self.basis
        min_squared = np.full(offsets.shape[:2], np.inf)
        for image in find_lattice_points(self.basis, 2.000001 * self.cell_radius):
            # Any other image is no nearer than the origin to any point of the cell.
            if image @ image < np.abs(self.basis @ image).sum() or not image.any():
                np.minimum(min_squared, ((offsets - image) ** 2).sum(axis=2), out=min_squared)
        return np.sqrt(min_squared)

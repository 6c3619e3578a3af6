"""Spaces that reduce to a stiffness matrix and a lumped mass."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry.collar import Collar
from meshkernels.geometry.shortest_paths import compute_landmark_hops
from meshkernels.linalg.eigen.driver import compute_lowest_eigenpairs
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import make_selection_matrix, pad_matrix
from meshkernels.parallel.threads import make_slices
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Points, Sites
from meshkernels.spaces.spectrum import Mass, Spectrum
from meshkernels.validation import as_float_array

_SOURCE_CHUNK_SIZE = 16


class Extension(NamedTuple):
    """A space's pencil with a collar. The space's unknowns come first, and keep their indices."""

    pencil: Pencil
    sources: Array
    """The space's unknown that each unknown is, or continues."""
    depths: Array
    """Each unknown's distance from the space."""


class DiscreteSpace(Space):
    """A space with vertices in the user's order, whose operators act on a set of *unknowns*.

    An unused or Dirichlet vertex has no unknown. Coincident vertices on a seam share one.

    Attributes
    ----------
    size : int
        The number of vertices.
    data : mapping of str to ndarray
        The per-vertex arrays of the source file.
    source : Path or None
        The source file, which `save` does not overwrite.
    source_columns : mapping of str to list of str
        If the source file is a text table, the names of its columns in each role.
    """

    size: int
    data: Mapping[str, Array]
    source: Path | None
    source_columns: Mapping[str, list[str]] = {}
    _transient_attributes: ClassVar[tuple[str, ...]] = (
        *Space._transient_attributes,
        "pencil",
        "extension",
    )

    @property
    @abstractmethod
    def stiffness(self) -> Sparse:
        """The semidefinite matrix G of `G φ = λ M φ`, (size, size), before boundary conditions."""

    @property
    @abstractmethod
    def mass(self) -> Array:
        """The diagonal of the lumped mass matrix M, (size,): each vertex's quadrature weight."""

    @abstractmethod
    def describe(self) -> dict[str, float]:
        """Summarize the space's size and defects.

        Returns
        -------
        dict of str to float
            Element counts, measures in the space's units, and a count of each kind of defect.
        """

    @property
    def representatives(self) -> Array:
        """The vertex whose operator row each vertex shares, (size,): itself, unless duplicated."""
        return np.arange(self.size)

    @property
    def held(self) -> Array:
        """The indices of the Dirichlet vertices, at which every field is zero."""
        return np.zeros(0, np.int64)

    @property
    def volume(self) -> float:
        return float(self.mass.sum())

    @cached_property
    def used(self) -> Array:
        """Whether each vertex is part of the space, (size,). Results are NaN at the others."""
        return freeze_array(self._get_mass_mask()[self.representatives])

    def _get_mass_mask(self) -> Array:
        return self.mass > 0

    @cached_property
    def free(self) -> Array:
        """The vertex index of each unknown, (mode_count,)."""
        is_free = self._get_mass_mask()
        is_free[self.held] = False
        if not is_free.any():
            raise InputError(
                "boundary='dirichlet' needs an interior vertex, but every vertex is on the "
                "boundary; refine the mesh"
            )
        return freeze_array(np.flatnonzero(is_free))

    @cached_property
    def unknowns(self) -> Array:
        """The index of each vertex's unknown, (size,), or -1 if it has none."""
        unknowns = np.full(self.size, -1)
        unknowns[self.free] = np.arange(len(self.free))
        return freeze_array(unknowns[self.representatives])

    @cached_property
    def prolongation(self) -> Sparse:
        """The matrix that maps values of the unknowns to the vertices, (size, mode_count)."""
        return make_selection_matrix(self.unknowns, len(self.free))

    def generate_quadratures(self) -> Iterator[tuple[Points, Array]]:
        yield self.locate(), self.mass

    @property
    def has_dirichlet_boundary(self) -> bool:
        return len(self.held) > 0

    @property
    def has_dimension(self) -> bool:
        return self.positions.size > 0 and self.dim > 0

    def make_covering_sites(self, count: int) -> Sites:
        return self.locate()

    def make_candidates(self, sites: Sites) -> Array:
        return sites.positions if sites.positions.size else np.arange(self.size)

    def with_free_rim(self) -> Self:
        """Replace a Dirichlet boundary condition by a Neumann one.

        Returns
        -------
        DiscreteSpace
            A space of the same class, or this one if it has no Dirichlet vertex.
        """
        if not len(self.held):
            return self
        return type(self)(**self.get_arguments() | {"boundary": "neumann"})

    @cached_property
    def pencil(self) -> Pencil:
        """The stiffness and mass matrices on the unknowns."""
        neighbors = self._build_neighbor_pattern()
        return Pencil(
            self._restrict_to_unknowns(self.stiffness),
            self.mass[self.free],
            None if neighbors is None else self._restrict_to_unknowns(neighbors),
        )

    @cached_property
    def extension(self) -> Extension | None:
        """The pencil continued past a Neumann boundary, or None if there is nothing to continue."""
        collar = None if self.has_dirichlet_boundary else self._build_collar()
        if collar is None:
            return None
        vertices = np.append(self.free, np.arange(self.size, len(collar.mass)))
        neighbors = self._build_neighbor_pattern()
        if neighbors is not None:
            neighbors = pad_matrix(self._restrict_to_unknowns(neighbors), (len(vertices),) * 2)
        return Extension(
            Pencil(collar.stiffness[vertices][:, vertices], collar.mass[vertices], neighbors),
            np.append(np.arange(self.mode_count), self.unknowns[collar.sources]),
            np.append(np.zeros(self.mode_count), collar.depths),
        )

    def _build_collar(self) -> Collar | None:
        """Return the collar, whose operators include the space's own."""
        return None

    def _build_neighbor_pattern(self) -> Sparse | None:
        """Return the pairs of vertices between which positions are interpolated."""
        return None

    def _restrict_to_unknowns(self, matrix: Sparse) -> Sparse:
        return matrix if len(self.free) == self.size else matrix[self.free][:, self.free]

    @property
    def positions(self) -> Array:
        """The vertex coordinates, (size, dimensions). A graph has zero dimensions."""
        return np.zeros((self.size, 0))

    def _locate(self, points: ArrayLike | None, max_distance: float | None) -> Sites:
        all_sites = Sites(self, self.used, self.positions, self.prolongation, np.zeros(self.size))
        if points is None:
            return all_sites
        array = as_float_array(points, "points")
        if array.ndim == 2 and array.shape[1] != 1:
            return self._locate_positions(array, max_distance)
        if array.ndim > 2 or (array.size and np.asarray(points).dtype.kind not in "iu"):
            raise InputError(
                "points must be vertex indices, as integers, or positions with shape (n, 3); "
                f"got dtype {np.asarray(points).dtype} and shape {array.shape}"
            )
        out_of_range = array[(array < 0) | (array >= self.size)]
        if len(out_of_range):
            raise InputError(
                f"there is no vertex {out_of_range[0]:.0f}; expected indices 0 to {self.size - 1}"
            )
        return all_sites[array.ravel().astype(np.int64)]

    def _locate_positions(self, positions: Array, max_distance: float | None) -> Sites:
        raise InputError(
            f"points must be vertex indices, as this {type(self).__name__} has no positions; "
            f"got shape {positions.shape}"
        )

    def get_traversal_order(self, sites: Sites) -> Array:
        """Follow the elimination tree, if there is one, so that a chunk needs only a subtree."""
        extension = vars(self).get("extension")
        pencil = vars(self).get("pencil") if extension is None else extension.pencil
        if pencil is None or not pencil.is_factorable:
            return super().get_traversal_order(sites)
        ranks = pencil.analysis.inverse_order[: self.mode_count]
        return np.argsort(sites.coordinates @ ranks / _sum_weights(sites))

    def get_search_coordinates(self, sites: Sites) -> Array:
        if self.positions.size:
            return sites.positions
        return self.get_vertex_weights(sites) @ self._hop_coordinates

    @cached_property
    def _hop_coordinates(self) -> Array:
        return compute_landmark_hops(self.stiffness != 0)

    @property
    def mode_count(self) -> int:
        return len(self.free)

    @property
    def consistent_mass(self) -> Sparse:
        """The Galerkin mass matrix, (size, size)."""
        raise InputError(f"a {type(self).__name__} has no elements, and so no consistent mass")

    def _compute_spectrum(self, count: int, mass: Mass) -> Spectrum:
        matrix = self._restrict_to_unknowns(self.consistent_mass) if mass == "consistent" else None
        return self.make_spectrum(*compute_lowest_eigenpairs(self.pencil, count, matrix), mass)

    def make_spectrum(self, values: Array, vectors: Array, mass: Mass) -> Spectrum:
        """Return the spectrum with eigenvalues `values` and eigenvectors on the unknowns."""
        return Spectrum(self, values, _Eigenvectors(self.prolongation, freeze_array(vectors)), mass)

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 hash of the arrays that define the space, in hexadecimal."""
        # Stored spectra hold this hash. A user's subclass has no `_stored_name` of its own.
        digest = hashlib.sha256(vars(type(self)).get("_stored_name", type(self).__name__).encode())
        for array in self._get_fingerprint_arrays():
            digest.update(str(array.shape).encode())
            digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
        return digest.hexdigest()

    @abstractmethod
    def _get_fingerprint_arrays(self) -> list[Array]:
        """Return everything that the operators depend on. Stored spectra are matched by it."""

    @abstractmethod
    def _compute_vertex_distances(self, vertices: Array) -> Array:
        """Return the geodesic distances from used `vertices`, (size, len(vertices))."""

    def get_vertex_weights(self, sites: Sites) -> Sparse:
        """Return interpolation weights on the vertices that sum to one, (len(sites), size)."""
        weights = sites.coordinates
        normalized = weights.data / _sum_weights(sites).repeat(np.diff(weights.indptr))
        csr_arrays = normalized, self.free[weights.indices], weights.indptr.copy()
        return sparse.csr_array(csr_arrays, (len(sites), self.size))

    def _compute_distances(self, x: Sites, y: Sites) -> Array:
        source_weights = self.get_vertex_weights(x)
        target_weights = self.get_vertex_weights(y)
        sources = np.unique(source_weights.indices)
        distances = np.zeros((len(x), len(y)))
        for chunk in make_slices(len(sources), _SOURCE_CHUNK_SIZE):
            weights = source_weights[:, sources[chunk]]
            rows = np.flatnonzero(np.diff(weights.indptr))
            target_distances = target_weights @ self._compute_vertex_distances(sources[chunk])
            distances[rows] += weights[rows] @ target_distances.T
        return distances


def _sum_weights(sites: Sites) -> Array:
    """Return the sum of each site's weights on the unknowns, clamped above zero as a divisor."""
    return np.maximum(sites.coordinates.sum(axis=1), 1e-300)


@dataclass(frozen=True, eq=False)
class _Eigenvectors:
    prolongation: Sparse
    vectors: Array

    def __call__(self, sites: Sites, count: int) -> Array:
        weights = sites.coordinates
        is_one_to_one = weights is self.prolongation and weights.shape == (weights.nnz,) * 2
        # At every vertex of a clean mesh the weights are the identity, so a view is enough.
        if is_one_to_one and (weights.data == 1).all():
            return self.vectors[:, :count]
        support = np.unique(weights.indices)
        return weights[:, support] @ self.vectors[support, :count]

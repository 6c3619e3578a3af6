"""Discrete spaces whose vertices have positions, and projection onto them."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry.neighbors import compute_diameter
from meshkernels.geometry.projection import build_interpolation_matrix
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.sites import Points, Sites
from meshkernels.validation import as_float_array

Boundary = Literal["neumann", "dirichlet"]
# Conversion factors among meters, centimeters, millimeters, micrometers and inches.
_UNIT_RATIOS = (1e3, 1e2, 10.0, 25.4, 2.54, 1 / 0.0254, 1e6)
# A change of units is suggested if it reduces the median distance below this fraction.
_MAX_CONVERTED_DISTANCE_RATIO = 0.2
# Fractions of the bounding box diagonal.
_DEFAULT_MAX_DISTANCE = 0.02
_MAX_CLUSTER_EXTENT = 0.15
_MASK_TOLERANCE = 1e-6
_ROUND_OFF_DISTANCE = 1e-9


def freeze_arrays(
    arrays: Mapping[str, ArrayLike] | None, parameter: str, row_count: int
) -> dict[str, Array]:
    """Return read-only copies of `arrays`, each of which must have `row_count` rows."""
    copies = {name: freeze_array(np.array(values)) for name, values in (arrays or {}).items()}
    for name, values in copies.items():
        if values.shape[:1] != (row_count,):
            raise InputError(
                f"{parameter}[{name!r}] has shape {values.shape}; expected {row_count:,} rows"
            )
    return copies


class EmbeddedSpace(DiscreteSpace):
    """A discrete space whose vertices have positions."""

    vertices: Array
    faces: Array
    boundary: Boundary
    parent: EmbeddedSpace | None = None
    """The space on which `masked` was called to give this one."""
    mask: Array | None = None
    """Whether `masked` selected each vertex."""
    _transient_attributes: ClassVar[tuple[str, ...]] = (
        *DiscreteSpace._transient_attributes,
        "_aabb_tree",
    )

    def _set_vertices(
        self, vertices: Array, data: Mapping[str, ArrayLike] | None, source: Path | None
    ) -> None:
        self.vertices = freeze_array(vertices)
        self.size = len(vertices)
        self.source = source
        self.data = freeze_arrays(data, "data", self.size)

    @cached_property
    def diagonal(self) -> float:
        """The length of the diagonal of the bounding box of the used vertices."""
        return float(np.linalg.norm([np.ptp(axis[self.used]) for axis in self.vertices.T]))

    @cached_property
    def is_planar(self) -> bool:
        """Whether z is constant, so that x and y alone give a position."""
        positions = self.positions
        return positions.shape[1] >= 2 and not np.ptp(positions[:, 2:], axis=0).any()

    @property
    def may_fold(self) -> bool:
        return self.positions.size > 0

    @cached_property
    def lengths(self) -> tuple[float, float]:
        """The resolution and the diameter of the space, in its units of length."""
        resolution = np.quantile(self.mass[self.mass > 0], 0.25) ** (1 / self.dim)
        diameter = compute_diameter(self.vertices[self.mass > 0])
        return float(resolution), max(self.volume ** (1 / self.dim), diameter)

    @property
    @abstractmethod
    def rim(self) -> Array:
        """The boundary vertices."""

    @cached_property
    def edges(self) -> Array:
        """The pairs of adjacent vertices, (pair_count, 2), each in both orders."""
        pattern = self._build_neighbor_pattern()
        pairs = np.column_stack((self.stiffness if pattern is None else pattern).nonzero())
        return freeze_array(pairs[pairs[:, 0] != pairs[:, 1]])

    def _estimate_spacings(self) -> Array:
        """Return the width of the largest cell among each vertex and its neighbors, (size,)."""
        neighbor_masses = (self.stiffness != 0).multiply(self.mass).max(axis=1).toarray()
        return np.maximum(self.mass, neighbor_masses) ** (1 / self.dim)

    @cached_property
    def center(self) -> Array:
        """The center of the used vertices' bounding box."""
        vertices = self.vertices[self.used]
        return (vertices.min(axis=0) + vertices.max(axis=0)) / 2

    def masked(self, keep: ArrayLike) -> Self:
        """Restrict the space to the vertices where `keep` is true.

        Positions are still projected onto the full space, so one outside the selection gives an
        invalid site, and is not moved into it.

        Parameters
        ----------
        keep : array_like of shape (size,)
            True or 1 at the selected vertices, and false or 0 at the others.

        Returns
        -------
        Mesh or PointCloud
            A space of the same type and vertex indices, in which the other vertices are unused.

        Raises
        ------
        InputError
            If `keep` has another shape or other values, or selects nothing.
        """
        values = as_float_array(keep, "keep")
        if values.shape != (self.size,) or not np.isin(values[self.used], (0, 1)).all():
            raise InputError(
                f"keep must be true or false, or 1 or 0, at each of {self.size:,} vertices; "
                f"got shape {values.shape} and values {np.unique(values)[:5].tolist()}"
            )
        mask = values == 1
        if not mask[self.used].any():
            raise InputError("keep is false at every used vertex, so the mask keeps nothing")
        arguments = self.get_arguments() | self._restrict_arguments(mask) | {"data": self.data}
        space = type(self)(**arguments)
        if self.mask is not None:
            mask = mask & self.mask
        vars(space).update(source=self.source, parent=self.parent or self, mask=freeze_array(mask))
        return space

    @abstractmethod
    def _restrict_arguments(self, mask: Array, /) -> dict[str, Any]:
        """Return the entries of `get_arguments()` that change when `mask` selects the vertices."""

    @property
    def held(self) -> Array:
        return self.rim if self.boundary == "dirichlet" else super().held

    @abstractmethod
    def _find_closest(self, positions: Array) -> tuple[Array, Array]:
        """Return the corners and barycentric coordinates of the closest point to each position."""

    def _project_positions(self, positions: Array) -> tuple[Sparse, Array]:
        """Return the interpolation matrix and the positions of the closest points."""
        weights = build_interpolation_matrix(*self._find_closest(positions), self.size)
        weights.sum_duplicates()
        weights.eliminate_zeros()
        return weights, weights @ self.vertices

    def get_vertex_weights(self, sites: Sites) -> Sparse:
        if not len(self.held):
            return super().get_vertex_weights(sites)
        # Dirichlet vertices have no unknowns, so their weights are recovered by projection.
        return self._project_positions(sites.positions)[0]

    def make_path_length_function(self, sources: Sites, limit: float) -> Callable[[Sites], Array]:
        """Paths follow edges, from the corners of the elements that hold `sources`."""
        edges = self.stiffness.tocoo(copy=True)
        edges.data = np.linalg.norm(self.vertices[edges.row] - self.vertices[edges.col], axis=1)
        corners = np.unique(self.get_vertex_weights(sources).nonzero()[1])
        lengths = csgraph.dijkstra(edges.tocsr(), indices=corners, limit=limit, min_only=True)
        return lambda sites: self.get_vertex_weights(sites) @ np.minimum(lengths, limit)

    def _compute_distances(self, x: Sites, y: Sites) -> Array:
        """Interpolate the distances between vertices, with the chord as a lower bound."""
        distances = super()._compute_distances(x, y)
        chords = spatial.distance.cdist(x.positions, y.positions)
        # For sites that share a corner, interpolation would overestimate the distance.
        shared = ((x.coordinates != 0).astype(int) @ (y.coordinates != 0).astype(int).T).nonzero()
        distances[shared] = chords[shared]
        return np.maximum(distances, chords)

    @property
    def positions(self) -> Array:
        return self.vertices

    def _restrict_sites(self, sites: Sites) -> Sites:
        """Transfer `sites` from `parent`. Those outside the mask become invalid."""
        positions = np.where(sites.valid[:, None], sites.positions, self.vertices[0])
        weights, closest = self._project_positions(positions)
        is_inside = np.linalg.norm(closest - positions, axis=1) <= _MASK_TOLERANCE * self.diagonal
        is_valid = sites.valid & is_inside
        return Sites(self, is_valid, closest, weights @ self.prolongation, sites.distances)

    def locate(
        self,
        points: Points | None = None,
        max_distance: float | None = None,
        *,
        skip_far: bool = False,
    ) -> Sites:
        """Project `points` onto the space.

        Parameters
        ----------
        points : array_like or Sites, optional
            Positions of shape (n, 3), in the units of `vertices`, or vertex indices of shape (n,).
            By default, every vertex. A row with a NaN gives an invalid site.
        max_distance : float, optional
            The maximum distance from a position to the space. By default, 2% of `diagonal`.
        skip_far : bool, default False
            Give an invalid site for a position beyond `max_distance`, unless a majority are.

        Returns
        -------
        Sites
            The closest points, which any function that takes points accepts.

        Raises
        ------
        InputError
            If a position is too far or seems to be in other units, or an index is out of range.
        """
        if skip_far and not isinstance(points, Sites) and np.ndim(points) == 2:  # type: ignore[arg-type]
            positions = as_float_array(points, "points")  # type: ignore[arg-type]
            points = np.where(self.find_far(positions, max_distance)[:, None], np.nan, positions)
        return super().locate(points, max_distance)

    def find_far(self, positions: Array, max_distance: float | None = None) -> Array:
        """Find the positions that are farther from the space than `max_distance`.

        Parameters
        ----------
        positions : ndarray of shape (n, 3)
            In the units of `vertices`.
        max_distance : float, optional
            By default, 2% of `diagonal` before any masking.

        Returns
        -------
        ndarray of bool, of shape (n,)
            True at each such position.

        Raises
        ------
        InputError
            If a majority of the positions are too far.
        """
        distances = self.locate(positions, np.inf).distances
        is_far = distances > (self.parent or self)._resolve_max_distance(max_distance)
        if 2 * is_far.sum() > np.isfinite(positions).all(axis=1).sum():
            # The cause is then the units or the coordinate frame, which `locate` diagnoses.
            self.locate(positions, max_distance)
        return is_far

    def expand_masked(self, values: ArrayLike) -> ArrayLike:
        if self.mask is None or self.mask.all() or np.shape(values)[:1] != (self.mask.sum(),):
            return values
        padded = np.full((self.size, *np.shape(values)[1:]), np.nan)
        padded[self.mask] = as_float_array(values, "values")
        return padded

    def _locate_positions(self, positions: Array, max_distance: float | None) -> Sites:
        if self.parent is not None:
            return self._restrict_sites(self.parent.locate(positions, max_distance))
        axis_count = self.vertices.shape[1]
        if positions.shape[1] == 2 and axis_count == 3 and self.is_planar:
            positions = np.insert(positions, 2, self.vertices[0, 2], axis=1)
        if positions.shape[1] != axis_count:
            raise InputError(f"positions must have shape (n, {axis_count}), not {positions.shape}")
        if np.isinf(positions).any():
            row = np.argwhere(np.isinf(positions))[0, 0]
            raise InputError(f"position {row} is infinite; expected finite coordinates, or NaN")
        is_valid = ~np.isnan(positions.sum(axis=1))
        queries = np.where(is_valid[:, None], positions, self.vertices[0])
        weights, closest = self._project_positions(queries)
        distances = np.linalg.norm(positions - closest, axis=1)
        if is_valid.any():
            self._check_distances(
                positions[is_valid], distances[is_valid], len(positions), max_distance
            )
        return Sites(self, is_valid, closest, weights @ self.prolongation, distances)

    def _resolve_max_distance(self, max_distance: float | None) -> float:
        if max_distance is not None and not max_distance >= 0:
            raise InputError(f"max_distance must be zero or more, not {max_distance!r}")
        return _DEFAULT_MAX_DISTANCE * self.diagonal if max_distance is None else max_distance

    def _check_distances(
        self, positions: Array, distances: Array, row_count: int, max_distance: float | None
    ) -> None:
        """Raise if the valid `positions`, of `row_count` in all, are too far or in other units."""
        limit = self._resolve_max_distance(max_distance)
        far_count = np.count_nonzero(distances > limit)
        extent = np.linalg.norm(np.ptp(positions, axis=0))
        # Positions in too large a unit cluster at the origin, which may lie on the surface.
        is_clustered = len(positions) > 4 and 0 < extent < _MAX_CLUSTER_EXTENT * self.diagonal
        if not (far_count or (is_clustered and max_distance is None)):
            return
        median_distance = float(np.median(distances))
        factor = self._find_unit_factor(positions, median_distance)
        if far_count:
            problem = (
                f"{far_count} of {row_count} positions are more than {limit:.4g} from the surface"
            )
        elif factor:
            problem = f"the positions span only {extent:.4g} and do not follow the surface"
        else:
            return
        hint = (
            f"multiplied by {factor:.6g} they lie on the surface, so convert them to its units"
            if factor
            else "check that both use the same units and frame; or allow more with --max-distance, "
            "or skip them with --skip-far (max_distance= and skip_far= of locate)"
        )
        raise InputError(
            f"{problem} (median distance {median_distance:.4g}; maximum {distances.max():.4g}, at "
            f"{positions[distances.argmax()].tolist()}; bounding box diagonal "
            f"{self.diagonal:.4g}): {hint}"
        )

    def _find_unit_factor(self, positions: Array, median_distance: float) -> float | None:
        """Return a unit conversion factor that moves `positions` onto the space, if one does."""
        sample = positions[:: len(positions) // 50 + 1]
        factors = np.array([*_UNIT_RATIOS, *(1 / np.array(_UNIT_RATIOS))])
        scaled = (factors[:, None, None] * sample).reshape(-1, sample.shape[1])
        distances = np.linalg.norm(scaled - self._project_positions(scaled)[1], axis=1)
        medians = np.median(distances.reshape(len(factors), -1), axis=1)
        # Distances are compared in the unit of `positions`, so that shrinking has no advantage.
        is_near = medians < _DEFAULT_MAX_DISTANCE * self.diagonal
        residuals = np.where(is_near, medians / factors, np.inf)
        is_improved = residuals.min() < _MAX_CONVERTED_DISTANCE_RATIO * median_distance
        if is_improved and median_distance > _ROUND_OFF_DISTANCE * self.diagonal:
            return float(factors[residuals.argmin()])
        return None

"""Point clouds and polygonal curves."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, spatial

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry import topology
from meshkernels.geometry.aabb_tree import AABBTree
from meshkernels.geometry.boundary_paths import find_cloud_boundary_paths
from meshkernels.geometry.collar import Collar, build_curve_collar, build_surface_collar
from meshkernels.geometry.point_cloud_laplacian import (
    CloudOperators,
    build_cloud_operators,
    find_graph_triangles,
)
from meshkernels.geometry.projection import project_onto_edges
from meshkernels.geometry.shortest_paths import compute_path_lengths
from meshkernels.geometry.triangulation import Triangulation
from meshkernels.linalg.sparse import build_laplacian, make_selection_matrix
from meshkernels.memory import require_space_memory
from meshkernels.spaces.embedded import Boundary, EmbeddedSpace
from meshkernels.validation import as_coordinates, as_count, check_choice

_MAX_DIM = 5
# Points are merged within this fraction of the median neighborhood radius.
_RELATIVE_MERGE_DISTANCE = 1e-4


class PointCloud(EmbeddedSpace):
    """Unstructured points on a curve, a surface, or a manifold of up to five dimensions.

    The Laplacian comes from each point's Voronoi cell in its tangent plane. Repeated points share
    one value. An outlier is unused, so every result there is NaN.

    Parameters
    ----------
    points : array_like of shape (point_count, axis_count)
        Coordinates, in any one unit of length.
    dim : int, default 2
        The manifold's dimension, from 1 to `min(axis_count, 5)`.
    boundary : {"neumann", "dirichlet"}, default "neumann"
        The boundary condition.
    keep : array_like of bool, shape (point_count,), optional
        False at each point that is to be unused.
    data : mapping of str to array_like, optional
        Named arrays with one row for each point.
    source : Path, optional
        The file that the points came from, which `save` will not overwrite.

    Attributes
    ----------
    vertices : ndarray of shape (point_count, max(axis_count, 3))
        The points, padded with zeros to at least three columns.
    faces : ndarray of shape (0, 3)
        An empty array, as a point cloud has no faces.

    Raises
    ------
    InputError
        If a coordinate is not finite, `dim` is out of range, or an array has the wrong shape.
    """

    _stored_name = "PointCloud"
    _transient_attributes: ClassVar[tuple[str, ...]] = (
        *EmbeddedSpace._transient_attributes,
        "_tree",
        "_chord_lengths",
    )

    def __init__(
        self,
        points: ArrayLike,
        dim: int = 2,
        boundary: Boundary = "neumann",
        *,
        keep: ArrayLike | None = None,
        data: Mapping[str, ArrayLike] | None = None,
        source: Path | None = None,
    ) -> None:
        check_choice(boundary, "boundary", ("neumann", "dirichlet"))
        points = as_coordinates(points, "point")
        axis_count = points.shape[1]
        max_dim = min(axis_count, _MAX_DIM)
        if as_count(dim, "dim") > max_dim:
            raise InputError(f"dim is {dim}; expected at most {max_dim} with {axis_count} columns")
        if axis_count < 3:
            points = np.pad(points, ((0, 0), (0, 3 - axis_count)))
        self._set_vertices(points, data, source)
        self.dim = dim
        self.boundary = boundary
        self.faces = freeze_array(np.zeros((0, 3), np.int64))
        keep_mask = np.ones(self.size, bool) if keep is None else np.array(keep, bool)
        if keep_mask.shape != (self.size,):
            raise InputError(f"keep has shape {keep_mask.shape}; expected ({self.size},)")
        self._keep_mask = freeze_array(keep_mask)

    def get_arguments(self) -> dict[str, Any]:
        return {
            "points": self.vertices,
            "dim": self.dim,
            "boundary": self.boundary,
            "keep": self._keep_mask,
        }

    def _restrict_arguments(self, keep: Array) -> dict[str, Any]:
        return {"keep": keep & self._keep_mask}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.size:,} points)"

    @cached_property
    def representatives(self) -> Array:
        require_space_memory(self.size, "points", "subsample the cloud")
        first_copies = topology.find_coincident_points(self.vertices)
        distinct_indices, inverse = np.unique(first_copies, return_inverse=True)
        if len(distinct_indices) < 10:
            return first_copies
        # Copies that differ by round-off would have degenerate cells and arbitrary weights.
        points = self.vertices[distinct_indices]
        radii = spatial.KDTree(points).query(points[:: len(points) // 500 + 1], [8])[0]
        tolerance = _RELATIVE_MERGE_DISTANCE * float(np.median(radii))
        return distinct_indices[topology.find_coincident_points(points, tolerance)][inverse]

    @cached_property
    def _operators(self) -> CloudOperators:
        indices = np.flatnonzero(self.representatives == np.arange(self.size))
        operators = build_cloud_operators(self.vertices[indices], self.dim)
        stiffness, mass, boundary_rows, planes = operators
        # A mask removes edges of the full cloud, because recomputed cells would bridge a thin slit.
        is_masked = ~self._keep_mask[indices]
        selection = make_selection_matrix(np.where(is_masked, -1, indices), self.size)
        is_boundary = abs(stiffness) @ is_masked > 0
        is_boundary[boundary_rows] = True
        stiffness = stiffness + sparse.diags_array(stiffness @ is_masked)
        return CloudOperators(
            sparse.csr_array(selection.T @ stiffness @ selection),
            freeze_array(mass @ selection),
            indices[is_boundary & ~is_masked],
            None if planes is None else planes[np.searchsorted(indices, self.representatives)],
        )

    @property
    def stiffness(self) -> Sparse:
        return self._operators.stiffness

    @property
    def mass(self) -> Array:
        return self._operators.mass

    @property
    def rim(self) -> Array:
        return self._operators.boundary_vertices

    def _build_collar(self) -> Collar | None:
        if not len(self.rim) or self.dim > 2:
            return None
        spacings = self._estimate_spacings()
        collar: Collar | None
        if (planes := self._operators.planes) is None:
            labels = self.pencil.component_labels
            lengths = np.bincount(labels, self.pencil.mass)[labels[self.unknowns[self.rim]]]
            collar = build_curve_collar(self.rim, spacings[self.rim], lengths, self.size)
        else:
            paths = find_cloud_boundary_paths(self.vertices, planes, self.stiffness, self.rim)
            collar = build_surface_collar(paths, spacings, self.lengths[1])
        return None if collar is None else collar.add_operators(self.stiffness, self.mass)

    def describe(self) -> dict[str, float]:
        return {
            "points": self.size,
            "area": self.volume,
            "diagonal": self.diagonal,
            "components": int(self.pencil.component_labels.max()) + 1,
            "rim_points": len(self.rim),
            "repeated_points": int((self.representatives != np.arange(self.size)).sum()),
            "outliers": int((self._keep_mask & ~self.used).sum()),
        }

    def _get_fingerprint_arrays(self) -> list[Array]:
        settings = np.array([self.dim, self.boundary == "dirichlet"], np.int64)
        arrays = [self.vertices, settings]
        # Stored fingerprints of unmasked clouds do not include the mask.
        return arrays if self._keep_mask.all() else [*arrays, self._keep_mask]

    @cached_property
    def _tree(self) -> tuple[spatial.KDTree, Array]:
        indices = np.flatnonzero(self.mass)
        return spatial.KDTree(self.vertices[indices]), indices

    @cached_property
    def _aabb_tree(self) -> AABBTree | None:
        if self.dim != 2 or self.vertices.shape[1] != 3:
            return None
        faces = find_graph_triangles(self.stiffness)
        edge_lengths = topology.compute_edge_lengths(self.vertices, faces)
        faces = faces[~Triangulation(faces, edge_lengths, self.size).is_degenerate]
        return AABBTree(self.vertices, faces) if len(faces) else None

    def _find_closest(self, positions: Array) -> tuple[Array, Array]:
        """Project onto an edge between neighbors, or onto a triangle of them if that is closer."""
        tree, indices = self._tree
        nearest = indices[tree.query(positions)[1]]
        edges, edge_weights = project_onto_edges(self.vertices, self.stiffness, nearest, positions)
        if self._aabb_tree is None:
            return edges, edge_weights

        def compute_distances(corners: Array, weights: Array) -> Array:
            projections = np.einsum("nc,ncd->nd", weights, self.vertices[corners])
            return np.linalg.norm(projections - positions, axis=1, keepdims=True)

        edges = edges[:, [0, 1, 1]]
        edge_weights = np.pad(edge_weights, ((0, 0), (0, 1)))
        faces, face_weights = self._aabb_tree.find_closest_points(positions)
        use_edge = compute_distances(edges, edge_weights) <= compute_distances(faces, face_weights)
        corners = np.where(use_edge, edges, faces).astype(np.int64)
        return corners, np.where(use_edge, edge_weights, face_weights)

    @cached_property
    def _chord_lengths(self) -> Sparse:
        """Edge lengths. On a surface, chords of up to three hops reduce a path's overestimate."""
        adjacency = self.stiffness != 0
        if self.dim == 2:
            adjacency = adjacency @ adjacency @ adjacency
        rows, columns = adjacency.nonzero()
        lengths = np.linalg.norm(self.vertices[rows] - self.vertices[columns], axis=1)
        return sparse.csr_array((lengths, (rows, columns)), adjacency.shape)

    def _compute_vertex_distances(self, vertices: Array) -> Array:
        return compute_path_lengths(self._chord_lengths, vertices)


class Curve(PointCloud):
    """A polygonal curve, discretized by linear finite elements.

    Parameters
    ----------
    vertices : array_like of shape (vertex_count, axis_count)
        Coordinates in order along the curve, in any one unit of length.
    closed : bool, default False
        Whether a segment joins the last vertex to the first.
    boundary : {"neumann", "dirichlet"}, default "neumann"
        The boundary condition at the endpoints of an open curve.
    data : mapping of str to array_like, optional
        Named arrays with one row for each vertex.

    Raises
    ------
    InputError
        If a coordinate is not finite, or an array has the wrong shape.
    """

    _stored_name = "Curve"

    def __init__(
        self,
        vertices: ArrayLike,
        closed: bool = False,
        boundary: Boundary = "neumann",
        *,
        data: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        super().__init__(vertices, 1, boundary, data=data)
        self.closed = closed

    def get_arguments(self) -> dict[str, Any]:
        return {"vertices": self.vertices, "closed": self.closed, "boundary": self.boundary}

    def _restrict_arguments(self, keep: Array) -> dict[str, Any]:
        raise InputError("a Curve cannot be masked; construct a new Curve from vertices[keep]")

    @cached_property
    def representatives(self) -> Array:
        """The first of each vertex's consecutive duplicates, cyclically if the curve is closed."""
        is_new = np.concatenate([[True], np.diff(self.vertices, axis=0).any(axis=1)])
        first_indices = np.maximum.accumulate(np.where(is_new, np.arange(self.size), 0))
        if self.closed and (self.vertices[0] == self.vertices[-1]).all():
            first_indices[first_indices == first_indices[-1]] = 0
        return first_indices

    @cached_property
    def _segment_lengths(self) -> Sparse:
        """The symmetric matrix of distances between consecutive vertices."""
        path = np.unique(self.representatives)
        min_count = 3 if self.closed else 2
        if len(path) < min_count:
            raise InputError(f"expected at least {min_count} distinct vertices; got {len(path)}")
        if self.closed:
            path = np.append(path, path[0])
        lengths = np.linalg.norm(np.diff(self.vertices[path], axis=0), axis=1)
        forward = sparse.csr_array((lengths, (path[:-1], path[1:])), (self.size, self.size))
        return forward + forward.T

    @cached_property
    def _operators(self) -> CloudOperators:
        weights = self._segment_lengths.power(-1)
        mass = freeze_array(self._segment_lengths.sum(axis=1) / 2)
        endpoints = np.flatnonzero(np.diff(weights.indptr) == 1)
        return CloudOperators(build_laplacian(weights), mass, endpoints)

    @property
    def consistent_mass(self) -> Sparse:
        return sparse.csr_array(self._segment_lengths / 6 + sparse.diags_array(2 * self.mass / 3))

    def _get_fingerprint_arrays(self) -> list[Array]:
        return [*super()._get_fingerprint_arrays(), np.array(self.closed)]

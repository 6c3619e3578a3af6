"""Triangle meshes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry import operators, topology
from meshkernels.geometry.aabb_tree import AABBTree
from meshkernels.geometry.boundary_paths import find_mesh_boundary_paths
from meshkernels.geometry.collar import Collar, build_surface_collar
from meshkernels.geometry.halfedges import BOUNDARY_EDGE, NON_MANIFOLD_EDGE, find_twins
from meshkernels.geometry.heat_method import HeatGeodesics
from meshkernels.geometry.projection import project_along_normals
from meshkernels.geometry.refinement import (
    VERTICES_PER_SQUARE,
    estimate_vertex_count,
    split_long_edges,
    transfer_vertex_data,
)
from meshkernels.geometry.triangulation import Triangulation, build_intrinsic_delaunay
from meshkernels.memory import require_space_memory
from meshkernels.spaces.embedded import Boundary, EmbeddedSpace, freeze_arrays
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_faces, as_float_array, as_positive, as_vertices, check_choice

# The ratio by which `edge_for` may exceed its count, and its step in searching for a length.
_COUNT_TOLERANCE = 1.1
# Normals are taken to point inward if over this many are given, and under this fraction match.
_MIN_CHECKED_NORMAL_COUNT = 10
_MIN_MATCHING_NORMAL_FRACTION = 0.25


class _Surface(NamedTuple):
    """A mesh's unique faces with seams merged, their twins, and each vertex's representative."""

    triangulation: Triangulation
    twins: Array
    representatives: Array


class Mesh(EmbeddedSpace):
    """A triangle mesh.

    Slivers, degenerate, flipped and duplicate faces, non-manifold edges, unreferenced vertices
    and multiple components need no cleaning.

    Parameters
    ----------
    vertices : array_like of shape (vertex_count, 3) or (vertex_count, 2)
        Positions, in any unit of length. Two columns imply z = 0.
    faces : array_like of shape (face_count, 3)
        Zero-based vertex indices.
    boundary : {"neumann", "dirichlet"}, default "neumann"
        The boundary condition: a field's normal derivative is zero, or its value is.
    join_seams : bool, default True
        Merge coincident boundary vertices. They keep their indices, and share their values.
    data : mapping of str to array_like, optional
        Arrays with a row for each vertex.
    face_data : mapping of str to array_like, optional
        Arrays with a row for each face.
    metadata : mapping of str to str, optional
        Text such as GIFTI's `AnatomicalStructurePrimary`.
    source : Path, optional
        The file that the mesh was read from, which `save` does not overwrite.

    Attributes
    ----------
    vertices : ndarray of shape (size, 3)
        A read-only copy of the positions.
    faces : ndarray of shape (face_count, 3)
        A read-only copy of the faces.
    size : int
        The number of vertices.
    data, face_data, metadata : dict
        Copies of the arguments, which `save` writes if the format supports them.

    Raises
    ------
    InputError
        If an array has the wrong shape, a position is not finite, or an index is out of range.
    """

    _stored_name = "Mesh"
    _transient_attributes = (
        *EmbeddedSpace._transient_attributes,
        "_intrinsic",
        "_surface",
        "_geodesics",
    )

    def __init__(
        self,
        vertices: ArrayLike,
        faces: ArrayLike,
        boundary: Boundary = "neumann",
        *,
        join_seams: bool = True,
        data: Mapping[str, ArrayLike] | None = None,
        face_data: Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, str] | None = None,
        source: Path | None = None,
    ) -> None:
        check_choice(boundary, "boundary", ("neumann", "dirichlet"))
        self._set_vertices(as_vertices(vertices), data, source)
        self.faces = freeze_array(as_faces(faces, self.size))
        self.face_data = freeze_arrays(face_data, "face_data", len(self.faces))
        self.metadata = dict(metadata or {})
        self.dim = 2
        self.boundary = boundary
        self.join_seams = join_seams

    @staticmethod
    def from_lengths(faces: ArrayLike, lengths: ArrayLike, boundary: Boundary = "neumann") -> Mesh:
        """Create an intrinsic mesh, which has edge lengths but no positions.

        Parameters
        ----------
        faces : array_like of shape (face_count, 3)
            Zero-based vertex indices.
        lengths : array_like of shape (face_count, 3)
            `lengths[f, i]` is the length of the edge opposite corner i of face f.
        boundary : {"neumann", "dirichlet"}, default "neumann"
            The boundary condition.

        Returns
        -------
        Mesh
            A mesh whose points are vertex indices. It cannot be refined.

        Raises
        ------
        InputError
            If `lengths` violates the triangle inequality, or gives one edge two lengths.
        """
        return IntrinsicMesh(faces, lengths, boundary)

    def __repr__(self) -> str:
        return f"Mesh({self.size:,} vertices, {len(self.faces):,} faces)"

    def get_arguments(self) -> dict[str, Any]:
        names = "vertices", "faces", "boundary", "join_seams"
        return {name: getattr(self, name) for name in names}

    def _restrict_arguments(self, mask: Array) -> dict[str, Any]:
        is_selected = mask[self.faces].all(axis=1)
        if not is_selected.any():
            raise InputError("keep selects no face; expected it true at all three corners of one")
        arguments = self.get_arguments().items()
        return {name: rows[is_selected] for name, rows in arguments if name in ("faces", "lengths")}

    @cached_property
    def _surface(self) -> _Surface:
        require_space_memory(len(self.faces) / 2, "vertices", "simplify the mesh")
        face_indices, twins = topology.find_unique_faces(self.faces)
        faces = self.faces[face_indices]
        representatives = np.arange(self.size)
        if self.join_seams:
            representatives = topology.find_seam_representatives(self.vertices, faces, twins)
        if (representatives != np.arange(self.size)).any():
            face_indices, twins = topology.find_unique_faces(representatives[faces])
            faces = representatives[faces[face_indices]]
        lengths = topology.compute_edge_lengths(self.vertices, faces)
        return _Surface(Triangulation(faces, lengths, self.size), twins, representatives)

    @property
    def _triangulation(self) -> Triangulation:
        return self._surface.triangulation

    @cached_property
    def _intrinsic(self) -> Triangulation:
        is_dirichlet = self.boundary == "dirichlet"
        return build_intrinsic_delaunay(self._triangulation, self._surface.twins, is_dirichlet)

    @cached_property
    def stiffness(self) -> Sparse:
        """The cotangent matrix of the intrinsic Delaunay triangulation, (size, size)."""
        matrix = self._intrinsic.assemble_stiffness()
        freeze_array(matrix.data)
        return matrix

    @cached_property
    def mass(self) -> Array:
        """Each vertex's mixed Voronoi area in the intrinsic Delaunay triangulation, (size,)."""
        return freeze_array(self._intrinsic.compute_lumped_mass())

    def _get_mass_mask(self) -> Array:
        # This needs no flips, as mollification gives every face a positive area.
        self._triangulation.require_area()
        return np.bincount(self._triangulation.faces.ravel(), minlength=self.size) > 0

    @cached_property
    def consistent_mass(self) -> Sparse:
        """The Galerkin mass matrix of the intrinsic Delaunay triangulation, (size, size)."""
        return self._intrinsic.assemble_consistent_mass()

    @cached_property
    def gradient(self) -> Sparse:
        """The matrix D such that `(D @ values).reshape(-1, 3)` is the gradient on each face."""
        return operators.gradient(self.vertices, self.faces)

    @property
    def area(self) -> float:
        """The surface area, with duplicate faces counted once."""
        return float(self._triangulation.areas.sum())

    @property
    def representatives(self) -> Array:
        return self._surface.representatives

    @cached_property
    def rim(self) -> Array:
        """The sorted boundary vertices: those on edges that have a single face."""
        faces = self._triangulation.faces
        return freeze_array(topology.find_boundary_vertices(faces, self._surface.twins))

    @cached_property
    def _boundary_graph(self) -> Sparse:
        """The directed adjacency matrix of the boundary halfedges, (size, size)."""
        is_boundary = self._surface.twins == BOUNDARY_EDGE
        tails, heads = topology.get_endpoints(self._triangulation.faces, is_boundary)
        return sparse.csr_array((np.ones(len(tails)), (tails, heads)), (self.size, self.size))

    @cached_property
    def longest_rim(self) -> Array:
        """The boundary loop with the most vertices, in the direction of most of its halfedges."""
        if not len(self.rim):
            return self.rim
        graph = self._boundary_graph
        labels = csgraph.connected_components(graph, directed=False)[1][self.rim]
        start = self.rim[np.argmax(np.bincount(labels)[labels])]
        loop = csgraph.depth_first_order(graph, start, False, False).astype(np.int64)
        is_forward = graph[loop, np.roll(loop, -1)].mean() >= 0.5
        return freeze_array(loop if is_forward else np.roll(loop[::-1], 1))

    def _build_collar(self) -> Collar | None:
        paths = find_mesh_boundary_paths(self._triangulation, self._surface.twins)
        if not paths:
            return None
        spacings = self._estimate_spacings()
        return build_surface_collar(paths, spacings, self.lengths[1], self._triangulation)

    @cached_property
    def typical_edge(self) -> float:
        """The area-weighted median of the length of each face's longest edge."""
        surface = self._triangulation
        surface.require_area()
        lengths = surface.longest_edges
        return float(np.quantile(lengths, 0.5, weights=surface.areas, method="inverted_cdf"))

    def edge_for(self, count: int) -> float:
        """Estimate the `longest_edge` for which `refined` gives about `count` vertices.

        Parameters
        ----------
        count : int
            The target vertex count, which should be well above `size`.

        Returns
        -------
        float
            An edge length, in the units of `vertices`.
        """
        # The area alone gives a lower bound, which thin faces raise through their many long edges.
        longest_edge = float(np.sqrt(VERTICES_PER_SQUARE * self.area / count))
        while self._estimate_new_vertex_count(longest_edge) > _COUNT_TOLERANCE * count:
            longest_edge *= _COUNT_TOLERANCE
        return longest_edge

    def _estimate_new_vertex_count(self, longest_edge: float) -> float:
        surface, twins, _ = self._surface
        is_boundary = twins.reshape(-1, 3) == BOUNDARY_EDGE
        return estimate_vertex_count(surface.edge_lengths, surface.areas, is_boundary, longest_edge)

    def refined(self, longest_edge: float) -> Mesh:
        """Subdivide the surface, without moving it, until no edge is over `longest_edge`.

        Seams are merged permanently, which leaves their duplicate vertices unreferenced. `data` is
        interpolated linearly, except that integers, text and masks copy the nearest corner. Each
        face takes its parent's `face_data`. In a `masked` mesh, only the selected part is refined.

        Parameters
        ----------
        longest_edge : float
            The maximum edge length, in the units of `vertices`.

        Returns
        -------
        Mesh
            The original vertices keep their indices, and the new ones follow.

        Raises
        ------
        InputError
            If `longest_edge` is not positive, or the mesh has no positions.
        TooLargeError
            If the result would not fit in memory.
        """
        longest_edge = as_positive(longest_edge, "longest_edge")
        new_count = self._estimate_new_vertex_count(longest_edge)
        require_space_memory(self.size + new_count, "vertices", "increase longest_edge")
        parent = self.parent if isinstance(self.parent, Mesh) else self
        mask = np.ones(self.size, bool) if self.mask is None else self.mask
        faces = self._triangulation.faces
        is_selected = np.ones(len(faces), bool)
        if parent is not self or self.data or self.face_data:
            # `_surface` has only the selected faces, and not their rows in `parent.faces`.
            faces = self.representatives[parent.faces]
            face_indices = np.arange(len(faces))[topology.find_unique_faces(faces)[0]]
            faces = faces[face_indices]
            is_selected = mask[faces].all(axis=1)
        refinement = split_long_edges(
            self.vertices, faces, longest_edge, is_selected, track_all=bool(self.data)
        )
        data = {}
        if self.data:
            weights = refinement.compute_weights(parent.faces[face_indices], self.size)
            data = {name: transfer_vertex_data(rows, weights) for name, rows in self.data.items()}
        face_data = {
            name: rows[face_indices[refinement.parent_faces]]
            for name, rows in parent.face_data.items()
        }
        refined_mesh = Mesh(
            refinement.vertices,
            refinement.faces,
            self.boundary,
            join_seams=False,
            data=data,
            face_data=face_data,
            metadata=parent.metadata,
            source=self.source,
        )
        if parent is self:
            return refined_mesh
        return refined_mesh.masked(np.append(mask, np.ones(refined_mesh.size - self.size, bool)))

    def describe(self) -> dict[str, float]:
        """Measure the mesh, and count each kind of defect.

        Returns
        -------
        dict
            Sizes: `vertices`, `faces`, `area`, `diagonal` (of the bounding box) and `median_edge`.
            Counts: `components`, `rims` (boundary loops), `unused_vertices`, `seam_vertices`,
            `repeated_faces`, `zero_area_faces`, `slivers`, `non_manifold_edges` and
            `flipped_edges` (between faces of opposite orientation).
        """
        surface, twins, representatives = self._surface
        tails = surface.faces.ravel()
        non_manifold_edges = topology.get_endpoints(surface.faces, twins == NON_MANIFOLD_EDGE)
        # On a symmetric matrix the strong components are the same, and need no transpose.
        adjacency = self._build_neighbor_pattern()
        component_count = csgraph.connected_components(adjacency, connection="strong")[0]
        loop_labels = csgraph.connected_components(self._boundary_graph, directed=False)[1]
        a, b, c = self.faces.T
        collapsed_count = int(((a == b) | (b == c) | (c == a)).sum())
        return {
            "vertices": self.size,
            "faces": len(self.faces),
            "area": self.area,
            "diagonal": self.diagonal,
            "median_edge": float(np.median(surface.edge_lengths)),
            "components": component_count - int((~self._get_mass_mask()).sum()),
            "rims": len(np.unique(loop_labels[self.rim])),
            "unused_vertices": int((~self.used).sum()),
            "seam_vertices": int((representatives != np.arange(self.size)).sum()),
            "repeated_faces": len(self.faces) - len(surface.faces) - collapsed_count,
            "zero_area_faces": int(surface.is_degenerate.sum()) + collapsed_count,
            "slivers": int((surface.is_sliver & ~surface.is_degenerate).sum()),
            "non_manifold_edges": len(topology.find_unique_rows(np.sort(non_manifold_edges.T))[0]),
            "flipped_edges": int(((tails == tails[twins]) & (twins >= 0)).sum()) // 2,
        }

    def _get_fingerprint_arrays(self) -> list[Array]:
        options = np.array([self.boundary == "dirichlet", self.join_seams])
        return [self.vertices, self.faces, options]

    @cached_property
    def _geodesics(self) -> tuple[HeatGeodesics, Array]:
        neumann = self.with_free_rim()
        return HeatGeodesics(neumann._intrinsic, neumann.pencil, neumann.unknowns), neumann.unknowns

    def _compute_vertex_distances(self, vertices: Array) -> Array:
        geodesics, unknowns = self._geodesics
        return geodesics(unknowns[vertices]).take(unknowns, axis=0)

    def _build_neighbor_pattern(self) -> Sparse:
        return topology.build_vertex_adjacency(self._triangulation.faces, self.size)

    @cached_property
    def _aabb_tree(self) -> AABBTree:
        surface = self._triangulation
        surface.require_area()
        return AABBTree(self.vertices, surface.faces[~surface.is_degenerate])

    def _find_closest(self, positions: Array) -> tuple[Array, Array]:
        return self._aabb_tree.find_closest_points(positions)

    @cached_property
    def outward_faces(self) -> Array:
        """The unique faces with seams merged, oriented consistently: outward, if closed."""
        surface, twins, _ = self._surface
        return freeze_array(topology.orient_faces_outward(self.vertices, surface.faces, twins))

    def locate_facing(
        self, positions: ArrayLike, normals: ArrayLike, max_distance: float | None = None
    ) -> Sites:
        """Project `positions` onto the side of a thin wall that their `normals` select.

        Parameters
        ----------
        positions : array_like of shape (n, 3)
            In the units of `vertices`. A row with a NaN gives an invalid site.
        normals : array_like of shape (n, 3)
            Outward directions, of any nonzero length.
        max_distance : float, optional
            The maximum distance to the surface. By default, 2% of `diagonal`.

        Returns
        -------
        Sites
            The closest points on faces whose outward normals are within 60° to 90° of `normals`.

        Raises
        ------
        InputError
            If a normal is zero, most point inward, or no matching face is within `max_distance`.
        """
        if isinstance(self.parent, Mesh):
            return self._restrict_sites(self.parent.locate_facing(positions, normals, max_distance))
        is_valid = self.locate(positions, max_distance).valid
        positions = as_float_array(positions, "positions")
        normals = as_float_array(normals, "normals")
        if not positions.shape == normals.shape == (len(is_valid), 3):
            raise InputError(
                "positions and normals must both have shape (n, 3); "
                f"got {positions.shape} and {normals.shape}"
            )
        is_undefined = is_valid & ~(np.isfinite(normals).all(axis=1) & normals.any(axis=1))
        if is_undefined.any():
            row = is_undefined.argmax()
            raise InputError(
                f"normals[{row}] is {normals[row].tolist()}, which has no direction; "
                "expected a finite, nonzero vector"
            )
        faces = self.outward_faces[~self._triangulation.is_degenerate]
        projections = np.full(positions.shape, np.nan)
        projections[is_valid], is_match = project_along_normals(
            self.vertices, faces, positions[is_valid], normals[is_valid]
        )
        is_inward = is_match.mean() < _MIN_MATCHING_NORMAL_FRACTION
        if is_inward and len(is_match) > _MIN_CHECKED_NORMAL_COUNT:
            raise InputError(
                f"{(~is_match).sum()} of {len(is_match)} normals point into the nearest face; "
                "expected outward normals, so negate them"
            )
        distances = np.linalg.norm(projections - positions, axis=1)
        max_distance = self._resolve_max_distance(max_distance)
        is_far = is_valid & ~(distances <= max_distance)
        if is_far.any():
            row = is_far.argmax()
            raise InputError(
                f"no face within {max_distance:.4g} of positions[{row}] matches its normal, "
                f"{normals[row].tolist()}; check normals[{row}], or increase max_distance"
            )
        return replace(self.locate(projections, np.inf), distances=distances)


class IntrinsicMesh(Mesh):
    """A mesh defined by edge lengths alone; see `Mesh.from_lengths`. Its vertices are all zero."""

    _stored_name = "IntrinsicMesh"

    def __init__(
        self,
        faces: ArrayLike,
        lengths: ArrayLike,
        boundary: Boundary = "neumann",
        data: Mapping[str, ArrayLike] | None = None,
        size: int | None = None,
    ) -> None:
        faces = as_faces(faces, 2**31)
        vertices = np.zeros((size or faces.max() + 1, 3))
        super().__init__(vertices, faces, boundary, join_seams=False, data=data)
        lengths = as_float_array(lengths, "lengths")
        if lengths.shape != faces.shape:
            raise InputError(f"lengths has shape {lengths.shape}; expected {faces.shape}, as faces")
        is_triangle = np.isfinite(lengths).all(axis=1)
        is_triangle &= lengths.sum(axis=1) >= (2 - 1e-9) * lengths.max(axis=1)
        if not is_triangle.all():
            face = np.argmin(is_triangle)
            raise InputError(
                f"lengths[{face}] is {lengths[face].tolist()}, "
                "which violates the triangle inequality"
            )
        self._halfedge_lengths = freeze_array(np.ascontiguousarray(lengths[:, [2, 0, 1]]))
        flat_lengths = self._halfedge_lengths.ravel()
        twins = find_twins(faces)
        is_consistent = (twins < 0) | np.isclose(flat_lengths, flat_lengths[twins], 1e-6, 0)
        if not is_consistent.all():
            raise InputError(
                f"lengths[{np.argmin(is_consistent) // 3}] disagrees with an adjacent face; "
                "expected lengths[f, i] to be the edge opposite corner i of face f"
            )

    @cached_property
    def _surface(self) -> _Surface:
        rows, twins = topology.find_unique_faces(self.faces)
        surface = Triangulation(self.faces[rows], self._halfedge_lengths[rows], self.size)
        return _Surface(surface, twins, np.arange(self.size))

    def get_arguments(self) -> dict[str, Any]:
        return {
            "faces": self.faces,
            "lengths": self._halfedge_lengths[:, [1, 2, 0]],
            "boundary": self.boundary,
            "size": self.size,
        }

    def _get_fingerprint_arrays(self) -> list[Array]:
        return [*super()._get_fingerprint_arrays(), self._halfedge_lengths]

    @property
    def positions(self) -> Array:
        return np.zeros((self.size, 0))

    def _locate_positions(self, positions: Array, max_distance: float | None) -> Sites:
        raise InputError("a mesh from Mesh.from_lengths has no positions; pass vertex indices")

    def refined(self, longest_edge: float) -> Mesh:
        raise InputError("a mesh from Mesh.from_lengths has no positions, so it cannot be refined")

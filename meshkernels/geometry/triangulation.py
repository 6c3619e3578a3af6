"""Finite elements from edge lengths alone, and the intrinsic Delaunay triangulation.

Sharp and Crane, "A Laplacian for nonmanifold triangle meshes", Computer Graphics Forum 39 (2020).
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.errors import InputError
from meshkernels.geometry.halfedges import BOUNDARY_EDGE, assemble_edge_matrix, get_next_halfedge
from meshkernels.jit import jit, jitable

# The minimum slack in each triangle inequality, as a fraction of the median edge length.
_MOLLIFICATION = 1e-6
# Cotangent sums this near zero are ties, for which both diagonals give the same stiffness.
_DELAUNAY_TOLERANCE = 1e-7
# Bounds on a face's area over its squared longest edge, which is half its height over its length.
_MAX_DEGENERATE_AREA_RATIO = 1e-7
_MAX_SLIVER_AREA_RATIO = 0.005


@dataclass(frozen=True, eq=False)
class Triangulation:
    """Faces and halfedge lengths, (face_count, 3), that cover a surface `layer_count` times."""

    faces: Array
    edge_lengths: Array
    vertex_count: int
    layer_count: int = 1

    @cached_property
    def _areas_and_cotangents(self) -> tuple[Array, Array]:
        areas = np.empty(len(self.faces))
        cotangents = np.empty(self.faces.shape)
        _fill_areas_and_cotangents(as_read_only(self.edge_lengths), areas, cotangents)
        return areas, cotangents

    @property
    def areas(self) -> Array:
        """The area of each face."""
        return self._areas_and_cotangents[0]

    @property
    def cotangents(self) -> Array:
        """The cotangent of the angle opposite each halfedge."""
        return self._areas_and_cotangents[1]

    @property
    def is_degenerate(self) -> Array:
        """Whether each face's area is zero, to the precision of its edge lengths."""
        return self.areas <= _MAX_DEGENERATE_AREA_RATIO * self.longest_edges**2

    @property
    def is_sliver(self) -> Array:
        """Whether each face's aspect ratio is at least 100."""
        return self.areas <= _MAX_SLIVER_AREA_RATIO * self.longest_edges**2

    @cached_property
    def longest_edges(self) -> Array:
        """The length of each face's longest edge."""
        return reduce(np.maximum, self.edge_lengths.T)

    def require_area(self) -> None:
        """Raise an InputError if every face is degenerate."""
        if self.is_degenerate.all():
            raise InputError("no face has any area; expected at least one non-degenerate face")

    def assemble_stiffness(self) -> Sparse:
        """Return `Gᵢⱼ = −(cot α + cot β) / 2`, with α and β opposite edge ij. Rows sum to zero."""
        if not self.areas.all():
            raise InputError(
                f"face {np.argmin(self.areas)} has no area, so its cotangents are infinite; "
                "pass robust=True"
            )
        return assemble_edge_matrix(
            self.faces, self.cotangents, self.vertex_count, -0.5 / self.layer_count, -1.0
        )

    def compute_lumped_mass(self) -> Array:
        """Return each vertex's mixed Voronoi area (Meyer, Desbrun, Schröder and Barr, 2003)."""
        arrays = map(as_read_only, (self.faces, self.edge_lengths, self.areas, self.cotangents))
        return _add_voronoi_areas(np.zeros(self.vertex_count), *arrays) / self.layer_count

    def assemble_consistent_mass(self) -> Sparse:
        """Return the integrals of products of hat functions: `area · (I + ones) / 12` per face."""
        return assemble_edge_matrix(
            self.faces, self.areas.repeat(3), self.vertex_count, 1 / 12 / self.layer_count, 1.0
        )


def build_intrinsic_delaunay(
    mesh: Triangulation, twins: Array, preserve_boundary: bool = False
) -> Triangulation:
    """Retriangulate the same surface and vertices so that no edge has a negative weight.

    Each face gets a back copy, glued to its neighbors' so that the double cover is closed and
    oriented. At a boundary or non-manifold edge, a face is glued to its own back.
    `preserve_boundary` forbids flips of boundary edges, as a Dirichlet condition requires.
    """
    mesh.require_area()
    lengths = mesh.edge_lengths
    slack = (sum(lengths.T) - 2 * mesh.longest_edges).min()
    median = np.median(lengths[lengths > 0]) if slack < _MOLLIFICATION * lengths.max() else 0
    lengths = lengths + max(0, _MOLLIFICATION * median - slack)

    tails = mesh.faces.ravel()
    if (twins >= 0).all() and (tails != tails[twins]).all():
        # The mesh is already closed and oriented.
        faces = mesh.faces.copy()
        _flip_to_delaunay(faces.ravel(), lengths.ravel(), twins.copy())
        return Triangulation(faces, lengths, mesh.vertex_count)

    fronts = np.arange(lengths.size)
    backs = lengths.size + fronts.reshape(-1, 3)[:, ::-1].ravel()
    neighbors = np.where(twins >= 0, twins, fronts)
    is_consistent = tails != tails[neighbors]
    cover_twins = np.empty(2 * len(fronts), np.int64)
    cover_twins[fronts] = np.where(is_consistent, neighbors, backs[neighbors])
    cover_twins[backs] = np.where(is_consistent, backs[neighbors], neighbors)
    if preserve_boundary:
        is_boundary = twins == BOUNDARY_EDGE
        cover_twins[fronts[is_boundary]] = cover_twins[backs[is_boundary]] = BOUNDARY_EDGE
    faces = np.vstack([mesh.faces, mesh.faces[:, [0, 2, 1]]])
    lengths = np.vstack([lengths, lengths[:, ::-1]])
    _flip_to_delaunay(faces.ravel(), lengths.ravel(), cover_twins)
    return Triangulation(faces, lengths, mesh.vertex_count, layer_count=2)


@jitable
def _compute_area(a: float, b: float, c: float) -> float:
    """Evaluate Heron's formula in Kahan's arrangement, which is accurate for needles."""
    a, b = max(a, b), min(a, b)
    a, c = max(a, c), min(a, c)
    b, c = max(b, c), min(b, c)
    return np.sqrt(max((a + (b + c)) * (c - (a - b)) * (c + (a - b)) * (a + (b - c)), 0.0)) / 4


@jitable
def _compute_cotangent(a: float, b: float, c: float, area: float) -> float:
    """Return the cotangent of the angle opposite the edge of length `a`."""
    return (b * b + c * c - a * a) / (4 * area)


@jit
def _fill_areas_and_cotangents(lengths: Array, areas: Array, cotangents: Array) -> None:
    flat_lengths, flat_cotangents = lengths.reshape(-1), cotangents.reshape(-1)
    for face in range(len(areas)):
        a, b, c = flat_lengths[3 * face], flat_lengths[3 * face + 1], flat_lengths[3 * face + 2]
        areas[face] = area = _compute_area(a, b, c)
        flat_cotangents[3 * face] = _compute_cotangent(a, b, c, area)
        flat_cotangents[3 * face + 1] = _compute_cotangent(b, c, a, area)
        flat_cotangents[3 * face + 2] = _compute_cotangent(c, a, b, area)


@jit
def _add_voronoi_areas(
    mass: Array, faces: Array, lengths: Array, areas: Array, cotangents: Array
) -> Array:
    for face in range(len(faces)):
        area = areas[face]
        min_cotangent = min(cotangents[face, 0], cotangents[face, 1], cotangents[face, 2])
        is_acute = (area > 0) & (min_cotangent >= 0)
        for corner in range(3):
            previous, opposite = (corner + 2) % 3, (corner + 1) % 3
            outgoing = lengths[face, corner] ** 2 * cotangents[face, corner]
            incoming = lengths[face, previous] ** 2 * cotangents[face, previous]
            # Branch-free: an obtuse corner takes half of the area, and the others a quarter.
            obtuse_area = area * (1 + (cotangents[face, opposite] < 0)) / 4
            corner_area = (outgoing + incoming) / 8 if is_acute else obtuse_area
            mass[np.uint64(faces[face, corner])] += corner_area
    return mass


@jit
def _flip_to_delaunay(tails: Array, lengths: Array, twins: Array) -> None:
    """Flip edges in place until all are Delaunay. Each array has an entry for each halfedge."""
    stack = np.arange(len(twins))
    is_pending = np.full(len(twins), True)
    stack_size = len(stack)
    while stack_size:
        stack_size -= 1
        ab = stack[stack_size]
        is_pending[ab] = False
        ba = twins[ab]
        if ba < 0 or is_pending[ba] or ab // 3 == ba // 3:
            continue
        # The triangles abc and bad become dca and cdb.
        bc, ad = get_next_halfedge(ab), get_next_halfedge(ba)
        ca, db = get_next_halfedge(bc), get_next_halfedge(ad)
        base = lengths[ab]
        area = _compute_area(base, lengths[bc], lengths[ca])
        twin_area = _compute_area(base, lengths[ad], lengths[db])
        weight = _compute_cotangent(base, lengths[bc], lengths[ca], area)
        weight += _compute_cotangent(base, lengths[ad], lengths[db], twin_area)
        if not weight < -_DELAUNAY_TOLERANCE:
            continue
        # Over 2 · base, this is the component of the new edge that is parallel to ab.
        projection = lengths[ca] ** 2 - lengths[bc] ** 2 - lengths[ad] ** 2 + lengths[db] ** 2
        lengths[ab] = lengths[ba] = np.hypot(projection / 2, 2 * (area + twin_area)) / base
        sources = ca, ad, db, bc
        targets = bc, ca, ad, db
        source_tails = tails[ca], tails[ad], tails[db], tails[bc]
        source_lengths = lengths[ca], lengths[ad], lengths[db], lengths[bc]
        source_twins = twins[ca], twins[ad], twins[db], twins[bc]
        tails[ab], tails[ba] = tails[db], tails[ca]
        for index in range(4):
            halfedge = targets[index]
            twin = source_twins[index]
            # The twin moves too if it is another edge of the same quadrilateral.
            for twin_index in range(4):
                if source_twins[index] == sources[twin_index]:
                    twin = targets[twin_index]
            tails[halfedge] = source_tails[index]
            lengths[halfedge] = source_lengths[index]
            twins[halfedge] = twin
            if twin >= 0:
                twins[twin] = halfedge
            if not is_pending[halfedge]:
                is_pending[halfedge] = True
                stack[stack_size] = halfedge
                stack_size += 1

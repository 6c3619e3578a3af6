"""Splitting long edges, without moving the surface or renumbering its vertices.

Bisection alone keeps a thin triangle's angles, so it multiplies the vertices across the triangle as
well as along it. Within each thin face, which is planar, edges are therefore flipped to shorter
ones after every pass, and the face's own edges are split before those inside it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.geometry.halfedges import get_next_halfedge
from meshkernels.geometry.operators import compute_face_normal
from meshkernels.geometry.topology import compute_edge_lengths
from meshkernels.jit import jit, jitable

NO_MIDPOINT = -1
NO_TWIN = -1
# Halving well-shaped faces leaves 2 to 8 vertices on a square as wide as the longest edge.
VERTICES_PER_SQUARE = 4
# A pass splits only edges over this fraction of the longest, so short edges wait for long ones.
_MIN_SPLIT_FRACTION = 0.75
# A face is thin if its longest edge is over this multiple of its height on that edge.
_MAX_ASPECT_RATIO = 3
# A flip must shorten its edge, and leave each face part of the area, by more than round-off.
_FLIP_TOLERANCE = 1e-6
_CORNER_COORDINATES = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
# The next halfedge minus a halfedge, by its corner.
_NEXT_OFFSETS = np.array([1, 1, -2])


@dataclass(frozen=True)
class Refinement:
    """A refined triangulation and its relation to the original one.

    Attributes
    ----------
    vertices : ndarray of shape (vertex_count, 3)
        The original vertices, then the new ones.
    faces : ndarray of shape (face_count, 3)
    parent_faces : ndarray of shape (face_count,)
        The index of the original face that contains each face.
    coordinates : ndarray of shape (tracked_count, 3, 2)
        Each corner's barycentric weights on the second and third corners of the parent face.
        Only faces whose parent is tracked have a row, in the order of `faces`.
    """

    vertices: Array
    faces: Array
    parent_faces: Array
    coordinates: Array

    def compute_weights(self, original_faces: Array, original_count: int) -> Sparse:
        """Return the new vertices' barycentric weights on the `original_count` original ones.

        Pass `original_faces` as they were before seams were joined, as data can jump at a seam.
        All faces must have been tracked.
        """
        corner_indices = np.zeros(len(self.vertices), np.int64)
        corner_indices[self.faces.ravel()] = np.arange(self.faces.size)
        corner_indices = corner_indices[original_count:]
        coordinates = self.coordinates.reshape(-1, 2)[corner_indices]
        values = np.column_stack([1 - coordinates.sum(axis=1), coordinates]).ravel()
        columns = original_faces[self.parent_faces[corner_indices // 3]].ravel()
        indptr = np.arange(0, len(values) + 1, 3)
        weights = sparse.csr_array((values, columns, indptr), (len(corner_indices), original_count))
        # A zero weight must not propagate a NaN.
        weights.eliminate_zeros()
        return weights


def estimate_vertex_count(
    lengths: Array, areas: Array, is_boundary: Array, max_length: float
) -> float:
    """Estimate the number of vertices that `split_long_edges` adds, to a factor of about two.

    `lengths` and `is_boundary` have a column for each halfedge of a face.
    """
    # An overflow gives an infinite count, which exceeds every limit.
    with np.errstate(over="ignore"):
        area_counts = VERTICES_PER_SQUARE * areas / max_length / max_length
        halving_counts = np.ceil(np.log2(np.maximum(lengths / max_length, 1)))
        midpoint_counts = np.exp2(halving_counts) - 1
    # The two faces of an interior edge share its midpoints.
    midpoint_counts *= np.where(is_boundary, 1, 0.5)
    return float(np.maximum(area_counts, sum(midpoint_counts.T)).sum())


def split_long_edges(
    vertices: Array, faces: Array, max_length: float, is_selected: Array, track_all: bool
) -> Refinement:
    """Halve edges until none in a selected face is over `max_length`.

    The other faces are split only where they share a halved edge, so the result is conforming.
    Barycentric coordinates are tracked in thin faces, whose flips need them, or with `track_all`.
    """
    lengths = compute_edge_lengths(vertices, faces)
    is_thin = _find_thin_faces(as_read_only(vertices), as_read_only(faces), lengths, max_length)
    is_thin &= is_selected
    is_tracked = is_thin | track_all
    coordinates = np.tile(_CORNER_COORDINATES, (int(is_tracked.sum()), 1, 1))
    mesh = Refinement(vertices, faces.astype(np.int64), np.arange(len(faces)), coordinates)
    while True:
        thin_faces = np.flatnonzero(is_thin.take(mesh.parent_faces))
        rows = thin_faces if track_all else slice(None)
        coordinates = mesh.coordinates[rows]
        is_interior = _shorten_interior_edges(
            as_read_only(mesh.vertices), mesh.faces, thin_faces, coordinates.reshape(-1, 2)
        )
        mesh.coordinates[rows] = coordinates
        lengths = compute_edge_lengths(mesh.vertices, mesh.faces)
        selected_faces = slice(None) if is_selected.all() else is_selected[mesh.parent_faces]
        longest = lengths[selected_faces].max(initial=0)
        if longest <= max_length:
            return mesh
        is_long = lengths > max(max_length, _MIN_SPLIT_FRACTION * longest)
        is_long_on_parent_edge = is_long & ~is_interior
        if is_long_on_parent_edge.take(thin_faces, axis=0).any():
            is_long = is_long_on_parent_edge
        mesh = _split_edges(mesh, np.flatnonzero(is_long), lengths, is_selected, is_tracked)


@jit
def _find_thin_faces(vertices: Array, faces: Array, lengths: Array, max_length: float) -> Array:
    """Return whether each face is both thin and long enough to be split."""
    is_thin = np.zeros(len(faces), np.bool_)
    for face in range(len(faces)):
        longest = max(lengths[face, 0], lengths[face, 1], lengths[face, 2])
        if longest > max_length:
            x, y, z = compute_face_normal(vertices, faces[face, 0], faces[face, 1], faces[face, 2])
            height = np.sqrt(x * x + y * y + z * z) / longest
            is_thin[face] = longest > _MAX_ASPECT_RATIO * height
    return is_thin


def _split_edges(
    mesh: Refinement, halfedges: Array, lengths: Array, is_selected: Array, is_tracked: Array
) -> Refinement:
    """Halve each edge of `halfedges` that is in a selected face. The masks index parent faces."""
    vertex_count = len(mesh.vertices)
    face_indices = halfedges // 3
    tails = mesh.faces.take(halfedges)
    heads = mesh.faces.take(halfedges + _NEXT_OFFSETS.take(halfedges - 3 * face_indices))
    keys = np.minimum(tails, heads) << 32 | np.maximum(tails, heads)
    keys, edge_indices = np.unique(keys, return_inverse=True)
    parents = mesh.parent_faces.take(face_indices)
    is_split = np.zeros(len(keys), bool)
    is_split[edge_indices[is_selected.take(parents)]] = True
    keys = keys[is_split]
    endpoint_sums = mesh.vertices.take(keys >> 32, 0) + mesh.vertices.take(keys & 0xFFFFFFFF, 0)
    vertices = np.vstack([mesh.vertices, endpoint_sums / 2])

    # Each split halfedge adds one face.
    adds_face = is_split.take(edge_indices)
    faces = _append_empty_rows(mesh.faces, adds_face)
    parent_faces = _append_empty_rows(mesh.parent_faces, adds_face)
    coordinates = _append_empty_rows(mesh.coordinates, adds_face & is_tracked.take(parents))
    edge_midpoints = np.where(is_split, vertex_count + np.cumsum(is_split) - 1, NO_MIDPOINT)
    midpoints = np.full(faces.shape, NO_MIDPOINT, np.int32)
    midpoints.put(halfedges, edge_midpoints.take(edge_indices))
    tracked_count = len(mesh.coordinates)
    _bisect_faces(faces, parent_faces, coordinates, midpoints, lengths, is_tracked, tracked_count)
    return Refinement(vertices, faces, parent_faces, coordinates)


def _append_empty_rows(array: Array, adds_row: Array) -> Array:
    extended = np.empty((len(array) + np.count_nonzero(adds_row), *array.shape[1:]), array.dtype)
    extended[: len(array)] = array
    return extended


@jit
def _bisect_faces(
    faces: Array,
    parent_faces: Array,
    coordinates: Array,
    midpoints: Array,
    lengths: Array,
    is_tracked: Array,
    tracked_count: int,
) -> None:
    """Cut each face from its midpoints to the opposite corners, longest halfedge first.

    New faces fill the rows from `len(lengths)`, and those of `coordinates` from `tracked_count`.
    A new face has at most one midpoint, so its lengths are never read.
    """
    child = len(lengths)
    row = 0
    child_row = tracked_count
    for face in range(len(faces)):
        has_coordinates = is_tracked[parent_faces[face]]
        while True:
            start = -1
            for corner in range(3):
                if midpoints[face, corner] != NO_MIDPOINT and (
                    start < 0 or lengths[face, corner] > lengths[face, start]
                ):
                    start = corner
            if start < 0:
                break
            end = (start + 1) % 3
            parent_faces[child] = parent_faces[face]
            for corner in range(3):
                faces[child, corner] = faces[face, corner]
            faces[child, start] = faces[face, end] = midpoints[face, start]
            midpoints[child, end] = midpoints[face, end]
            midpoints[face, start] = midpoints[face, end] = NO_MIDPOINT
            child += 1
            if has_coordinates:
                for axis in range(2):
                    for corner in range(3):
                        coordinates[child_row, corner, axis] = coordinates[row, corner, axis]
                    mean = (coordinates[row, start, axis] + coordinates[row, end, axis]) / 2
                    coordinates[child_row, start, axis] = coordinates[row, end, axis] = mean
                child_row += 1
        if has_coordinates:
            row += 1


@jit
def _shorten_interior_edges(
    vertices: Array, faces: Array, thin_faces: Array, coordinates: Array
) -> Array:
    """Flip the edges inside thin parent faces, in place. Return a mask of their halfedges.

    `coordinates` has a row for each corner of `faces[thin_faces]`.
    """
    corners = np.empty(len(coordinates), np.uint32)
    for row, face in enumerate(thin_faces):
        for corner in range(3):
            corners[3 * row + corner] = faces[face, corner]
    twins = _find_interior_twins(corners, coordinates, len(vertices))
    while _flip_edges(vertices, corners, coordinates, twins):
        pass
    is_interior = np.zeros(faces.shape, np.bool_)
    for row, face in enumerate(thin_faces):
        for corner in range(3):
            faces[face, corner] = corners[3 * row + corner]
            is_interior[face, corner] = twins[3 * row + corner] != NO_TWIN
    return is_interior


@jitable
def _find_interior_twins(corners: Array, coordinates: Array, vertex_count: int) -> Array:
    """Return each halfedge's twin, or `NO_TWIN` if it lies on an edge of its parent face."""
    twins = np.full(len(corners), NO_TWIN, np.int32)
    # A linked list of halfedges for each upper endpoint, which is a midpoint of low valence.
    list_heads = np.full(vertex_count, NO_TWIN, np.int32)
    list_links = np.empty(len(corners), np.int32)
    for halfedge in range(len(corners)):
        next_halfedge = get_next_halfedge(halfedge)
        # Barycentric coordinates are dyadic, so these sums are exact.
        u = coordinates[halfedge, 0] + coordinates[next_halfedge, 0]
        v = coordinates[halfedge, 1] + coordinates[next_halfedge, 1]
        if min(u, v, 2 - u - v) == 0:
            continue
        tail = corners[halfedge]
        head = corners[next_halfedge]
        twin = list_heads[max(tail, head)]
        while twin != NO_TWIN and corners[twin] + corners[get_next_halfedge(twin)] != tail + head:
            twin = list_links[twin]
        _link_twins(twins, halfedge, twin)
        list_links[halfedge] = list_heads[max(tail, head)]
        list_heads[max(tail, head)] = halfedge
    return twins


@jitable
def _flip_edges(vertices: Array, corners: Array, coordinates: Array, twins: Array) -> int:
    """Flip each edge whose quadrilateral is convex and has a shorter diagonal. Return the count.

    Halfedge h starts at vertex `corners[h]`. Convexity is tested in barycentric `coordinates`,
    which are well conditioned even in a degenerate face.
    """
    flip_count = 0
    for halfedge in range(len(twins)):
        twin = twins[halfedge]
        if twin < halfedge:
            continue
        apex = halfedge - halfedge % 3 + (halfedge + 2) % 3
        twin_apex = twin - twin % 3 + (twin + 2) % 3
        squared_length = 0.0
        flipped_squared_length = 0.0
        for axis in range(3):
            offset = vertices[corners[halfedge], axis] - vertices[corners[twin], axis]
            squared_length += offset * offset
            offset = vertices[corners[apex], axis] - vertices[corners[twin_apex], axis]
            flipped_squared_length += offset * offset
        if flipped_squared_length >= (1 - _FLIP_TOLERANCE) * squared_length:
            continue
        area = _compute_signed_area(coordinates, twin_apex, twin, apex)
        twin_area = _compute_signed_area(coordinates, apex, halfedge, twin_apex)
        if min(area, twin_area) <= _FLIP_TOLERANCE * (area + twin_area):
            continue
        # Each face exchanges its start corner for the other's apex, and takes over one outer edge.
        corners[halfedge] = corners[twin_apex]
        corners[twin] = corners[apex]
        for axis in range(2):
            coordinates[halfedge, axis] = coordinates[twin_apex, axis]
            coordinates[twin, axis] = coordinates[apex, axis]
        _link_twins(twins, halfedge, twins[twin_apex])
        _link_twins(twins, twin, twins[apex])
        _link_twins(twins, apex, twin_apex)
        flip_count += 1
    return flip_count


@jitable
def _compute_signed_area(points: Array, first: int, second: int, third: int) -> float:
    u_x = points[second, 0] - points[first, 0]
    u_y = points[second, 1] - points[first, 1]
    v_x = points[third, 0] - points[first, 0]
    v_y = points[third, 1] - points[first, 1]
    return (u_x * v_y - u_y * v_x) / 2


@jitable
def _link_twins(twins: Array, halfedge: int, twin: int) -> None:
    twins[halfedge] = twin
    if twin != NO_TWIN:
        twins[twin] = halfedge


def transfer_vertex_data(values: Array, weights: Sparse) -> Array:
    """Return `values` followed by a row for each new vertex, given its barycentric `weights`.

    Floats are interpolated linearly. Other types, and floats that are all 0 or 1, are labels or
    masks, so each new vertex copies the corner that has the largest weight.
    """
    is_continuous = (
        values.dtype.kind in "fc" and not np.isin(values[~np.isnan(values)], (0, 1)).all()
    )
    if is_continuous:
        new_values = weights @ values.reshape(len(values), -1).astype(np.result_type(values, float))
        new_values = new_values.reshape(-1, *values.shape[1:]).astype(values.dtype)
    else:
        entries = weights.tocoo()
        order = np.lexsort((-entries.data, entries.row))
        new_values = values[entries.col[order[weights.indptr[:-1]]]]
    return np.concatenate([values, new_values])

"""Mesh connectivity, and the repairs that preserve vertex indices."""

import numpy as np
from scipy import sparse, spatial
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.geometry.halfedges import (
    BOUNDARY_EDGE,
    NON_MANIFOLD_EDGE,
    assemble_edge_matrix,
    find_twins,
)
from meshkernels.jit import jit
from meshkernels.parallel.threads import make_slices, parallel_map

# 2⁶⁴ divided by the golden ratio, as in Fibonacci hashing.
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15
# Seam vertices coincide to single-precision round-off, relative to the boundary's extent.
_SEAM_TOLERANCE = 2e-7
# The tolerance is at most this fraction of the median edge, so that no ordinary edge collapses.
_MAX_SEAM_EDGE_FRACTION = 1e-3


def get_endpoints(faces: Array, is_selected: Array) -> Array:
    """Return the tails and heads, (2, count), of the halfedges where `is_selected` is true."""
    face, corner = np.divmod(np.flatnonzero(is_selected), 3)
    return faces[face, [corner, (corner + 1) % 3]]


def compute_edge_lengths(vertices: Array, faces: Array) -> Array:
    """Return the length of each halfedge, (face_count, 3)."""
    vertices, faces = as_read_only(vertices), as_read_only(faces)
    lengths = np.empty(faces.shape)
    parallel_map(
        lambda chunk: _fill_edge_lengths(vertices, faces[chunk], lengths[chunk]),
        make_slices(len(faces), 2**16),
    )
    return lengths


@jit
def _fill_edge_lengths(vertices: Array, faces: Array, lengths: Array) -> None:
    for face in range(len(faces)):
        a, b, c = np.uint64(faces[face, 0]), np.uint64(faces[face, 1]), np.uint64(faces[face, 2])
        ab = bc = ca = 0.0
        for axis in range(vertices.shape[1]):
            ab += (vertices[a, axis] - vertices[b, axis]) ** 2
            bc += (vertices[b, axis] - vertices[c, axis]) ** 2
            ca += (vertices[c, axis] - vertices[a, axis]) ** 2
        lengths[face, 0], lengths[face, 1], lengths[face, 2] = ab, bc, ca
    flat_lengths = lengths.reshape(-1)
    for halfedge in range(len(flat_lengths)):
        flat_lengths[halfedge] = np.sqrt(flat_lengths[halfedge])


def find_boundary_vertices(faces: Array, twins: Array) -> Array:
    """Return the sorted vertices of the edges that have a single face."""
    return np.union1d(*get_endpoints(faces, twins == BOUNDARY_EDGE))


def orient_faces_outward(vertices: Array, faces: Array, twins: Array) -> Array:
    """Orient each face like the majority of its component, and a closed surface outward."""
    face_count = len(faces)
    node_count = 2 * face_count
    halfedges = np.flatnonzero(twins >= 0)
    tails = faces.ravel()
    # In the orientation double cover, face f is node f as given and node f + face_count flipped.
    is_inconsistent = tails[halfedges] == tails[twins[halfedges]]
    neighbors = twins[halfedges] // 3 + np.where(is_inconsistent, face_count, 0)
    rows = np.append(halfedges // 3, halfedges // 3 + face_count)
    columns = np.append(neighbors, neighbors + face_count) % node_count
    adjacency = sparse.coo_array((np.ones(len(rows)), (rows, columns)), (node_count, node_count))
    labels, flipped_labels = csgraph.connected_components(adjacency, False)[1].reshape(2, -1)
    # The fractions break ties.
    votes = np.bincount(labels, minlength=node_count) + np.linspace(0, 0.5, node_count)
    faces = np.where((votes[labels] < votes[flipped_labels])[:, None], faces[:, ::-1], faces)
    volume = np.linalg.det(vertices[faces] - vertices[faces[0, 0]]).sum()
    return faces[:, ::-1] if volume < 0 and (twins != BOUNDARY_EDGE).all() else faces


def find_unique_faces(faces: Array) -> tuple[Array | slice, Array]:
    """Return an index of the non-duplicate faces with three distinct corners, and their twins."""
    a, b, c = faces.T
    is_unique = (a != b) & (b != c) & (c != a)
    twins = find_twins(faces)
    # A duplicate shares a face's first edge, and the corner opposite that edge.
    first_twins = twins[::3]
    opposite_corners = faces.ravel()[first_twins + np.array([2, -1, -1])[first_twins % 3]]
    shares_corners = (first_twins >= 0) & (opposite_corners == c)
    candidates = np.flatnonzero(is_unique & (shares_corners | (first_twins == NON_MANIFOLD_EDGE)))
    first_indices = find_coincident_points(np.sort(faces[candidates]))
    is_unique[candidates] = first_indices == np.arange(len(candidates))
    if is_unique.all():
        return slice(None), twins
    return np.flatnonzero(is_unique), find_twins(faces[is_unique])


def build_vertex_adjacency(faces: Array, vertex_count: int) -> Sparse:
    """Return a symmetric matrix with a positive entry for each edge."""
    return assemble_edge_matrix(faces, np.ones(faces.size), vertex_count)


def find_coincident_points(points: Array, tolerance: float = 0) -> Array:
    """Return the first index in each point's single-linkage cluster at distance `tolerance`."""
    indices, inverse = find_unique_rows(points)
    if tolerance > 0 and len(indices):
        pairs = spatial.KDTree(points[indices]).query_pairs(tolerance, output_type="ndarray")
        if len(pairs):
            adjacency = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(indices),) * 2)
            labels = csgraph.connected_components(adjacency, directed=False)[1]
            indices = indices[np.unique(labels, return_index=True)[1]][labels]
    return indices[inverse]


def find_unique_rows(points: Array) -> tuple[Array, Array]:
    """Return the index and inverse of the unique rows, in order of first occurrence."""
    dtype = np.float32 if points.dtype == np.float32 else float
    # Adding zero turns -0.0 into 0.0.
    bits = np.add(points, 0, dtype=dtype, order="C").view(np.uint32)
    indices, inverse = np.empty((2, len(bits)), np.int64)
    row = unique_count = 0
    # The table starts small, so that it stays in the cache where duplicates dominate.
    capacity = 2 ** (len(bits) // 4).bit_length() * 2
    while row < len(bits):
        table = np.full(capacity, -1, np.int32)
        row, unique_count = _insert_rows(bits, table, row, unique_count, indices, inverse)
        capacity *= 4
    return indices[:unique_count], inverse


@jit
def _insert_rows(
    rows: Array, table: Array, start: int, rehash_count: int, indices: Array, inverse: Array
) -> tuple[int, int]:
    """Rehash the known unique rows, then insert from row `start` until `table` is half full.

    Probing is linear, and `len(table)` is a power of two. Return the next row and the unique count.
    """
    column_count = rows.shape[1]
    mask = np.uint64(len(table) - 1)
    unique_rows = np.empty((len(table) // 2 + 1, column_count), rows.dtype)
    unique_count = 0
    for step in range(start - rehash_count, len(rows)):
        if 2 * unique_count == len(table):
            return step, unique_count
        row = np.uint64(indices[unique_count] if step < start else step)
        key = np.uint64(0)
        for column in range(column_count):
            unique_rows[unique_count, column] = rows[row, column]
            key = (key ^ key >> np.uint64(32) ^ rows[row, column]) * np.uint64(_HASH_MULTIPLIER)
        slot = key >> np.uint64(32)
        differs = True
        while differs:
            slot = slot + np.uint64(1) & mask
            if table[slot] < 0:
                table[slot] = unique_count
                indices[unique_count] = row
                unique_count += 1
            differs = False
            for column in range(column_count):
                differs |= rows[row, column] != unique_rows[np.uint32(table[slot]), column]
        inverse[row] = table[slot]
    return len(rows), unique_count


def find_seam_representatives(vertices: Array, faces: Array, twins: Array) -> Array:
    """Return each vertex's representative once coincident boundary vertices are merged.

    Exporters split a surface wherever its texture coordinates or normals are discontinuous.
    """
    representatives = np.arange(len(vertices))
    boundary = find_boundary_vertices(faces, twins)
    if len(boundary):
        extent = np.linalg.norm(np.ptp(vertices[boundary], axis=0))
        boundary_faces = faces[np.flatnonzero(twins == BOUNDARY_EDGE) // 3]
        median_edge = np.median(compute_edge_lengths(vertices, boundary_faces))
        tolerance = float(min(_SEAM_TOLERANCE * extent, _MAX_SEAM_EDGE_FRACTION * median_edge))
        representatives[boundary] = boundary[find_coincident_points(vertices[boundary], tolerance)]
    return representatives

"""Projecting points onto the faces that match their normals, or onto a point cloud's edges."""

import itertools

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.aabb_tree import AABBTree

# A face's normal matches a direction within 60°.
_MIN_NORMAL_COSINE = 0.5


def project_along_normals(
    vertices: Array, faces: Array, points: Array, normals: Array
) -> tuple[Array, Array]:
    """Return the closest points on faces that match `normals`, or NaN where no face does.

    Also return whether each point's closest face of all was a match.
    """

    def compute_normals(corners: Array) -> Array:
        a, b, c = vertices[corners].transpose(1, 0, 2)
        return _normalize_rows(np.cross(b - a, c - a))

    def project_points(candidate_faces: Array, queries: Array) -> tuple[Array, Array]:
        corners, weights = AABBTree(vertices, candidate_faces).find_closest_points(queries)
        return corners, np.einsum("nc,ncd->nd", weights, vertices[corners])

    corners, projections = project_points(faces, points)
    cosines = (compute_normals(corners) * _normalize_rows(normals)).sum(axis=1)
    is_match = cosines > _MIN_NORMAL_COSINE
    projections[~is_match] = np.nan
    # The other points share a tree for each of 26 axes. Any normal is within 28° of one.
    axes = np.array([axis for axis in itertools.product((-1.0, 0, 1), repeat=3) if any(axis)])
    axes = _normalize_rows(axes)
    nearest_axes = (normals @ axes.T).argmax(axis=1)
    face_normals = compute_normals(faces)
    for axis in np.unique(nearest_axes[~is_match]):
        rows = ~is_match & (nearest_axes == axis)
        candidate_faces = faces[face_normals @ axes[axis] > _MIN_NORMAL_COSINE]
        if len(candidate_faces):
            projections[rows] = project_points(candidate_faces, points[rows])[1]
    return projections, is_match


def _normalize_rows(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def project_onto_edges(
    vertices: Array, adjacency: Sparse, nearest_vertices: Array, points: Array
) -> tuple[Array, Array]:
    """Return the endpoints and weights of the closest points on the edges at `nearest_vertices`."""
    neighbors = adjacency[nearest_vertices]
    point_indices = np.arange(len(points))
    # Each point also gets an edge of length zero, in case its vertex is isolated.
    rows = np.concatenate([point_indices, point_indices.repeat(np.diff(neighbors.indptr))])
    tails = nearest_vertices[rows]
    heads = np.concatenate([nearest_vertices, neighbors.indices])
    edges = vertices[heads] - vertices[tails]
    offsets = points[rows] - vertices[tails]
    squared_lengths = (edges**2).sum(axis=1)
    squared_lengths = np.where(squared_lengths > 0, squared_lengths, 1)
    weights = np.clip((edges * offsets).sum(axis=1) / squared_lengths, 0, 1)
    order = np.lexsort([np.linalg.norm(offsets - weights[:, None] * edges, axis=1), rows])
    best = order[np.searchsorted(rows[order], point_indices)]
    return np.column_stack([tails, heads])[best], np.column_stack([1 - weights, weights])[best]


def build_interpolation_matrix(corners: Array, weights: Array, vertex_count: int) -> Sparse:
    """Return the (n, vertex_count) matrix whose row i has `weights[i]` in columns `corners[i]`."""
    indptr = np.arange(0, corners.size + 1, corners.shape[1])
    shape = len(corners), vertex_count
    return sparse.csr_array((weights.ravel(), corners.ravel(), indptr), shape)

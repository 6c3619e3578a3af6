"""An orthonormal basis of the tangent space at each vertex of a mesh, a cloud or a curve."""

import numpy as np

from meshkernels.arrays import Array

# Below this length of the angle-weighted sum of unit normals, the faces' normals have canceled.
_MIN_NORMAL_LENGTH = 1e-2
_NEIGHBOR_WEIGHT = 0.1


def compute_vertex_frames(positions: Array, edges: Array, faces: Array, dim: int) -> Array:
    """Return the bases as columns, (vertex_count, axis_count, dim).

    They are perpendicular to the normals of consistently oriented `faces`, and so bisect a crease
    of any angle. A vertex without a normal gets the principal axes of itself and its neighbors
    along `edges`, which has each pair in both orders.
    """
    frames = np.empty((*positions.shape, dim))
    has_normal = np.zeros(len(positions), bool)
    if len(faces):
        normals = _sum_face_normals(positions, faces)
        has_normal = np.linalg.norm(normals, axis=1) > _MIN_NORMAL_LENGTH
        frames[has_normal] = np.linalg.qr(normals[has_normal, :, None], "complete").Q[:, :, 1:]
    scatter = _compute_neighborhood_scatter(positions, edges[~has_normal[edges[:, 0]]], dim)
    frames[~has_normal] = np.linalg.eigh(scatter[~has_normal])[1][:, :, -dim:]
    return frames


def _sum_face_normals(positions: Array, faces: Array) -> Array:
    """Return the sum of the unit normals of each vertex's faces, weighted by their angles at it."""
    halfedges = positions[np.roll(faces, -1, axis=1)] - positions[faces]
    normals = np.cross(halfedges[:, 0], halfedges[:, 1])
    double_areas = np.linalg.norm(normals, axis=1, keepdims=True)
    dot_products = -np.einsum("fca,fca->fc", halfedges, np.roll(halfedges, 1, axis=1))
    weights = np.arctan2(double_areas, dot_products) / np.where(double_areas, double_areas, np.inf)
    terms = ((weights * component[:, None]).ravel() for component in normals.T)
    return np.column_stack([np.bincount(faces.ravel(), term, len(positions)) for term in terms])


def _compute_neighborhood_scatter(positions: Array, edges: Array, dim: int) -> Array:
    """Return a matrix for each vertex, whose top `dim` eigenvectors span its tangent space."""
    centers, neighbors = edges.T
    offsets = positions[neighbors] - positions[centers]
    point_counts = np.bincount(centers, minlength=len(positions)) + 1
    if dim == 1:
        # The difference of the two edges' directions bisects a corner of any angle.
        offsets /= np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-300)
        point_counts = np.maximum(point_counts - 1, 2)
    sums = np.zeros(positions.shape)
    np.add.at(sums, centers, offsets)
    scatter = -sums[:, :, None] * sums[:, None] / point_counts[:, None, None]
    np.add.at(scatter, centers, offsets[:, :, None] * offsets[:, None])
    if dim > 1:
        # A point with too few neighbors, as at a corner, takes the missing directions from theirs.
        np.add.at(scatter, centers, _NEIGHBOR_WEIGHT * scatter[neighbors])
    return scatter

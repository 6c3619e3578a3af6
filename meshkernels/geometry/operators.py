"""The finite-element operators of a triangle mesh, as functions of its arrays."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.geometry.topology import compute_edge_lengths, find_unique_faces
from meshkernels.geometry.triangulation import Triangulation, build_intrinsic_delaunay
from meshkernels.jit import jit, jitable
from meshkernels.validation import as_faces, as_vertices

Vector = tuple[float, float, float]
# A face is degenerate if |normal|² is below this multiple of (the sum of its squared edges)².
_MIN_SQUARED_AREA_RATIO = 1e-24
# A neighborhood spans a tangent direction if its moment of unit offsets is above this.
_MIN_MOMENT_EIGENVALUE = 1e-9


def cotangent_stiffness(vertices: ArrayLike, faces: ArrayLike, robust: bool = True) -> Sparse:
    """Assemble the positive semidefinite cotangent matrix G, with `uᵀGu = ∫ |∇u|²`.

    `Gᵢⱼ = −(cot α + cot β) / 2` for the angles opposite edge ij, and each row sums to zero.

    Parameters
    ----------
    vertices : array_like of shape (vertex_count, 3) or (vertex_count, 2)
        Positions, in any unit of length.
    faces : array_like of shape (face_count, 3)
        Zero-based vertex indices.
    robust : bool, default True
        Drop duplicate faces and use the intrinsic Delaunay triangulation, which tolerates
        slivers, degenerate faces and non-manifold edges. If false, use `faces` as given.

    Returns
    -------
    sparse array of shape (vertex_count, vertex_count)
        Dimensionless. A vertex in no face has a zero row.

    Raises
    ------
    InputError
        If an array is invalid or every face is degenerate; without `robust`, if any has no area.
    """
    return _build_triangulation(vertices, faces, robust).assemble_stiffness()


def lumped_mass(vertices: ArrayLike, faces: ArrayLike, robust: bool = True) -> Array:
    """Compute the mixed Voronoi area of each vertex.

    Parameters
    ----------
    vertices : array_like of shape (vertex_count, 3) or (vertex_count, 2)
        Positions, in any unit of length.
    faces : array_like of shape (face_count, 3)
        Zero-based vertex indices.
    robust : bool, default True
        Drop duplicate faces and use the intrinsic Delaunay triangulation, which tolerates
        slivers, degenerate faces and non-manifold edges. If false, use `faces` as given.

    Returns
    -------
    ndarray of shape (vertex_count,)
        Areas, which sum to the area of the surface. A vertex in no face has zero.

    Raises
    ------
    InputError
        If an array is invalid, or if `robust` is true and every face is degenerate.
    """
    return _build_triangulation(vertices, faces, robust).compute_lumped_mass()


def consistent_mass(vertices: ArrayLike, faces: ArrayLike, robust: bool = True) -> Sparse:
    """Assemble the Galerkin mass matrix M, with `uᵀMu = ∫ u²`.

    Parameters
    ----------
    vertices : array_like of shape (vertex_count, 3) or (vertex_count, 2)
        Positions, in any unit of length.
    faces : array_like of shape (face_count, 3)
        Zero-based vertex indices.
    robust : bool, default True
        Drop duplicate faces and use the intrinsic Delaunay triangulation, which tolerates
        slivers, degenerate faces and non-manifold edges. If false, use `faces` as given.

    Returns
    -------
    sparse array of shape (vertex_count, vertex_count)
        In units of area. A vertex in no face has a zero row.

    Raises
    ------
    InputError
        If an array is invalid, or if `robust` is true and every face is degenerate.
    """
    return _build_triangulation(vertices, faces, robust).assemble_consistent_mass()


def gradient(vertices: ArrayLike, faces: ArrayLike) -> Sparse:
    """Assemble the matrix D such that `(D @ u).reshape(-1, 3)` is ∇u on each face.

    Parameters
    ----------
    vertices : array_like of shape (vertex_count, 3) or (vertex_count, 2)
        Positions, in any unit of length.
    faces : array_like of shape (face_count, 3)
        Zero-based vertex indices.

    Returns
    -------
    sparse array of shape (3 * face_count, vertex_count)
        In units of inverse length. The rows of a degenerate face are zero.

    Raises
    ------
    InputError
        If `vertices` or `faces` is invalid.
    """
    vertices = as_vertices(vertices, copy=False)
    faces = as_faces(faces, len(vertices), copy=False)
    columns = np.repeat(faces.astype(np.int32), 3, axis=0).ravel()
    indptr = np.arange(0, len(columns) + 1, 3, dtype=np.int32)
    gradients = np.empty((len(faces), 3, 3))
    _fill_hat_gradients(as_read_only(vertices), as_read_only(faces), gradients)
    return sparse.csr_array((gradients.ravel(), columns, indptr), (faces.size, len(vertices)))


@jitable
def cross(a: Vector, b: Vector) -> Vector:
    """Return the cross product, as `np.cross` does, without allocating an array."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@jitable
def compute_face_normal(vertices: Array, a: int, b: int, c: int) -> Vector:
    """Return the normal of triangle `(a, b, c)`. Its length is twice the area."""
    p, q, r = vertices[a], vertices[b], vertices[c]
    return cross((q[0] - p[0], q[1] - p[1], q[2] - p[2]), (r[0] - p[0], r[1] - p[1], r[2] - p[2]))


@jit
def _fill_hat_gradients(vertices: Array, faces: Array, gradients: Array) -> None:
    """Fill `gradients` (face, axis, corner) with the gradient of each corner's hat function."""
    for face in range(len(faces)):
        a, b, c = vertices[faces[face, 0]], vertices[faces[face, 1]], vertices[faces[face, 2]]
        ca = a[0] - c[0], a[1] - c[1], a[2] - c[2]
        ab = b[0] - a[0], b[1] - a[1], b[2] - a[2]
        normal = cross(ca, ab)
        squared_norm = squared_edge_sum = 0.0
        for axis in range(3):
            squared_norm += normal[axis] ** 2
            squared_edge_sum += ca[axis] ** 2 + ab[axis] ** 2 + (ca[axis] + ab[axis]) ** 2
        has_area = squared_norm > _MIN_SQUARED_AREA_RATIO * squared_edge_sum**2
        scale = 1 / squared_norm if has_area else 0.0
        toward_b, toward_c = cross(normal, ca), cross(normal, ab)
        for axis in range(3):
            gradients[face, axis, 0] = -scale * (toward_b[axis] + toward_c[axis])
            gradients[face, axis, 1] = scale * toward_b[axis]
            gradients[face, axis, 2] = scale * toward_c[axis]


def fit_gradient_operator(pairs: Array, offsets: Array, point_count: int, dim: int) -> Sparse:
    """Return the (point_count · axis_count, point_count) least-squares tangent gradient matrix.

    Point `pairs[i, 1]` is at `offsets[i]` from point `pairs[i, 0]`, on a `dim`-manifold.
    """
    centers = pairs[:, 0]
    axis_count = offsets.shape[1]
    squared_lengths = (offsets**2).sum(axis=1, keepdims=True)
    weighted_offsets = offsets / np.where(squared_lengths > 0, squared_lengths, np.inf)
    moments = np.zeros((point_count, axis_count, axis_count))
    np.add.at(moments, centers, weighted_offsets[:, :, None] * offsets[:, None])
    eigenvalues, tangents = (array[..., -dim:] for array in np.linalg.eigh(moments))
    eigenvalues = np.where(eigenvalues > _MIN_MOMENT_EIGENVALUE, eigenvalues, np.inf)
    pseudoinverses = tangents / eigenvalues[:, None] @ tangents.mT
    weights = np.einsum("eij,ej->ei", pseudoinverses[centers], weighted_offsets).ravel()
    rows = np.tile((axis_count * centers[:, None] + np.arange(axis_count)).ravel(), 2)
    columns = np.repeat(pairs.T.ravel(), axis_count)
    shape = point_count * axis_count, point_count
    return sparse.csr_array((np.append(-weights, weights), (rows, columns)), shape)


def _build_triangulation(vertices: ArrayLike, faces: ArrayLike, robust: bool) -> Triangulation:
    vertices = as_vertices(vertices, copy=False)
    faces = as_faces(faces, len(vertices), copy=False)
    if not robust:
        return Triangulation(faces, compute_edge_lengths(vertices, faces), len(vertices))
    face_indices, twins = find_unique_faces(faces)
    faces = faces[face_indices]
    mesh = Triangulation(faces, compute_edge_lengths(vertices, faces), len(vertices))
    return build_intrinsic_delaunay(mesh, twins)

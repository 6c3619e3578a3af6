"""Transferring values from faces to vertices."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse

# Integer-valued floats are labels if each distinct value covers this many faces on average.
MIN_FACES_PER_LABEL = 4
# Unit vectors over 120° apart are one axis with two signs. Normals at a box's corner are closer.
MAX_OPPOSITE_COSINE = -0.5
_UNIT_LENGTH_TOLERANCE = 1e-3


def compute_face_areas(vertices: Array, faces: Array) -> Array:
    """Return the area of each triangle, (face_count,)."""
    first, second, third = (vertices.take(column, axis=0) for column in faces.T)
    return np.linalg.norm(np.cross(second - first, third - first), axis=1) / 2


def transfer_to_vertices(
    vertices: Array, faces: Array, face_data: Mapping[str, Array]
) -> dict[str, Array]:
    """Return a per-vertex version of each array in `face_data`, with faces weighted by area."""
    if not face_data:
        return {}
    # A degenerate face still decides a vertex that has no other.
    areas = np.maximum(compute_face_areas(vertices, faces), 1e-100)
    indptr = np.arange(0, faces.size + 1, 3)
    shape = len(vertices), len(faces)
    weights = sparse.csc_array((areas.repeat(3), faces.ravel(), indptr), shape).tocsr()
    return {name: transfer_values(weights, values) for name, values in face_data.items()}


def transfer_values(weights: Sparse, values: Array) -> Array:
    """Combine the values of the faces around each vertex.

    Labels take the weighted majority, unit vectors the mean direction, and other floats the
    weighted mean of the finite values. Other rows, such as 8-bit colors, come from the face with
    the largest weight.

    Parameters
    ----------
    weights : sparse array of shape (vertex_count, face_count)
        Positive where a face contains a vertex.
    values : ndarray of shape (face_count, ...)

    Returns
    -------
    ndarray of shape (vertex_count, ...)
        NaN at a vertex in no face; zero or "" where the dtype has no NaN.
    """
    if _is_label_array(values):
        labels, codes = np.unique(values, return_inverse=True)
        indicator = sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)))
        return _select_largest(weights @ indicator, labels)
    if values.dtype.kind != "f":
        return _select_largest(weights, values)
    if values.shape[1:] == (3,) and _is_direction_field(values):
        return _average_directions(weights, values)
    columns = values.reshape(len(values), -1)
    is_finite = np.isfinite(columns)
    with np.errstate(invalid="ignore"):
        means = (weights @ np.where(is_finite, columns, 0)) / (weights @ is_finite)
    return means.reshape(-1, *values.shape[1:])


def _is_label_array(values: Array) -> bool:
    if values.ndim > 1:
        return False
    if values.dtype.kind != "f":
        return True
    if not np.array_equal(values, values.round(), equal_nan=True):
        return False
    labels = np.unique(values[~np.isnan(values)])
    is_mask = bool(np.isin(labels, (0, 1)).all())
    return is_mask or MIN_FACES_PER_LABEL * len(labels) <= len(values)


def _is_direction_field(vectors: Array) -> bool:
    """Return whether every vector has unit length, or zero where it is undefined."""
    norms = np.linalg.norm(vectors, axis=1)
    return bool(((np.abs(norms - 1) < _UNIT_LENGTH_TOLERANCE) | (norms == 0)).all())


def _select_largest(weights: Sparse, values: Array) -> Array:
    """Return, for each row of `weights`, the row of `values` that has the largest weight."""
    entries = weights.tocoo()
    maxima = np.zeros(weights.shape[0])
    np.fmax.at(maxima, entries.row, entries.data)
    is_largest = entries.data == maxima[entries.row]
    indices = np.full(weights.shape[0], -1)
    np.maximum.at(indices, entries.row[is_largest], entries.col[is_largest])
    selected = values[indices]
    selected[indices < 0] = np.nan if values.dtype.kind == "f" else values.dtype.type()
    return selected


def _average_directions(weights: Sparse, directions: Array) -> Array:
    """Return unit means. Signs are aligned first, as those of fiber directions are arbitrary."""
    weights = sparse.csr_array(weights.multiply(directions.any(axis=1)))
    references = _select_largest(weights, directions).repeat(np.diff(weights.indptr), axis=0)
    cosines = np.einsum("ij,ij->i", references, directions[weights.indices])
    weights.data[cosines < MAX_OPPOSITE_COSINE] *= -1
    sums = weights @ directions
    with np.errstate(invalid="ignore"):
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

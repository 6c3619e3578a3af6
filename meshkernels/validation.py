"""Validation of user input. Compiled code does no bounds checking of its own."""

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import InputError


def as_float_array(values: ArrayLike, name: str, copy: bool = True) -> Array:
    """Return a C-ordered float array, which is new if `copy`. Masked entries become NaN."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("got complex values")
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
        return np.array(values, dtype=float, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be real numbers: {error}") from error


def as_coordinates(points: ArrayLike, noun: str = "vertex", copy: bool = True) -> Array:
    """Return finite coordinates of shape (point_count, dimension)."""
    points = as_float_array(points, f"{noun} coordinates", copy)
    if points.ndim != 2 or points.size == 0:
        raise InputError(f"{noun} coordinates must have shape (n, 3), not {points.shape}")
    if not np.isfinite(points).all():
        row = np.flatnonzero(~np.isfinite(points).all(axis=1))[0]
        raise InputError(f"{noun} {row} is at {points[row].tolist()}; coordinates must be finite")
    return points


def as_vertices(vertices: ArrayLike, copy: bool = True) -> Array:
    """Return finite vertices of shape (vertex_count, 3). Planar vertices get z = 0."""
    vertices = as_coordinates(vertices, copy=copy)
    if vertices.shape[1] not in (2, 3):
        raise InputError(f"vertices must have shape (n, 3) or (n, 2), not {vertices.shape}")
    return vertices if vertices.shape[1] == 3 else np.pad(vertices, ((0, 0), (0, 1)))


def as_faces(faces: ArrayLike, vertex_count: int, copy: bool = True) -> Array:
    """Return int64 triangles of shape (face_count, 3), with indices below `vertex_count`."""
    is_integer_array = type(faces) is np.ndarray and faces.dtype.kind in "iu"
    faces = np.asarray(faces) if is_integer_array else as_float_array(faces, "faces")
    if faces.ndim != 2 or faces.shape[1] != 3 or len(faces) == 0:
        raise InputError(f"faces must be triangles, with shape (n, 3), not {faces.shape}")
    indices = as_vertex_indices(faces, 3, vertex_count)
    return indices.astype(np.int64, order="C", copy=copy and indices is faces)


def as_vertex_indices(corners: Array, face_sizes: Array | int, vertex_count: int) -> Array:
    """Return `corners` as valid vertex indices. Face i has the next `face_sizes[i]` corners."""
    indices = corners
    if corners.dtype.kind not in "iu" or not corners.dtype.isnative:
        with np.errstate(invalid="ignore"):
            indices = corners.astype(np.int64)
    if not indices.size:
        return indices
    is_in_range = indices.min() >= 0 and indices.max() < vertex_count
    if is_in_range and (indices is corners or (indices == corners).all()):
        return indices
    corner = np.argmin((indices >= 0) & (indices < vertex_count) & (indices == corners))
    face_stops = np.cumsum(np.resize(face_sizes, len(corners)))
    raise InputError(
        f"face {np.searchsorted(face_stops, corner, side='right')} names vertex "
        f"{corners.flat[corner]:.15g}, but the vertices are numbered 0 to {vertex_count - 1}"
    )


def as_positive(value: float, name: str, allow_zero: bool = False) -> float:
    """Return one finite positive number, or a non-negative one if `allow_zero`."""
    number = as_float_array(value, name)
    if number.size != 1 or not np.isfinite(number) or number < 0 or not (number or allow_zero):
        constraint = "zero or more" if allow_zero else "above zero"
        raise InputError(f"{name} must be one finite number, {constraint}, not {value!r}")
    return float(number.item())


def as_count(value: int, name: str, minimum: int = 1) -> int:
    """Return an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < minimum:
        raise InputError(f"{name} must be an integer, {minimum} or more, not {value!r}")
    return int(value)


def check_choice(value: object, name: str, choices: tuple[object, ...]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")

"""Triangulation of polygons and triangle strips, without new vertices."""

import mapbox_earcut
import numpy as np

from meshkernels.arrays import Array, as_read_only
from meshkernels.errors import InputError
from meshkernels.geometry.operators import Vector, compute_face_normal
from meshkernels.jit import jit
from meshkernels.validation import as_vertex_indices


def triangulate_polygons(vertices: Array, sizes: Array, corners: Array) -> Array:
    """Return `sizes[i] - 2` triangles for each polygon i: the next `sizes[i]` `corners`."""
    if sizes.min(initial=3) < 3:
        face = int(np.argmax(sizes < 3))
        raise InputError(f"face {face} has only {sizes[face]} corners, expected at least 3")
    if sizes.sum(dtype=float) != len(corners):
        raise InputError(f"the face sizes do not add up to the {len(corners):,} corners")
    corners = as_vertex_indices(corners, sizes, len(vertices))
    if len(corners) == 3 * len(sizes):
        return corners.reshape(-1, 3)
    triangles = np.empty((len(corners) - 2 * len(sizes), 3), np.int64)
    sizes = as_read_only(np.asarray(sizes, np.int64))
    corners = as_read_only(np.asarray(corners, np.int64))
    vertices = as_read_only(np.asarray(vertices, float))

    # A fan overlaps itself in some concave polygons. Those are triangulated by ear clipping.
    for face, start, normal in _fill_fans(vertices, sizes, corners, triangles):
        ring = corners[start : start + sizes[face]]
        projected = np.delete(vertices[ring] - vertices[ring[0]], np.abs(normal).argmax(), axis=1)
        ears = ring[mapbox_earcut.triangulate_float64(projected, np.array([len(ring)], np.uint32))]
        ears = ears.reshape(-1, 3)
        if len(ears):
            ear_normal = np.cross(*(vertices[ears[:, 1:].T] - vertices[ears[:, 0]])).sum(axis=0)
            fan = triangles[start - 2 * face :][: sizes[face] - 2]
            # Collinear corners leave fewer ears; the remaining triangles collapse to a point.
            fan[:] = ring[0]
            fan[: len(ears)] = ears if ear_normal @ normal > 0 else ears[:, ::-1]
    return triangles


def triangulate_faces(vertices: Array, sizes: Array, corners: Array) -> tuple[Array, Array]:
    """Return the triangles and each one's face index. Faces that are points or lines give none."""
    is_polygon = sizes >= 3
    if not is_polygon.all():
        corners = corners[is_polygon.repeat(sizes)]
        sizes = sizes[is_polygon]
    face_indices = np.flatnonzero(is_polygon).repeat(sizes - 2)
    return triangulate_polygons(vertices, sizes, corners), face_indices


@jit
def _fill_fans(
    vertices: Array, sizes: Array, corners: Array, triangles: Array
) -> list[tuple[int, int, Vector]]:
    """Fill `triangles`; return the index, first corner and normal of each fan that overlaps."""
    overlapping = []
    normals = np.empty((sizes.max(), 3))
    start = 0
    for face, size in enumerate(sizes):
        x = y = z = 0.0  # the polygon's normal
        for step in range(size - 2):
            triangle = triangles[start - 2 * face + step]
            triangle[0] = corners[start]
            triangle[1] = corners[start + step + 1]
            triangle[2] = corners[start + step + 2]
            normal = compute_face_normal(vertices, triangle[0], triangle[1], triangle[2])
            for axis in range(3):
                normals[step, axis] = normal[axis]
            x += normal[0]
            y += normal[1]
            z += normal[2]
        for step in range(size - 2):
            if x * normals[step, 0] + y * normals[step, 1] + z * normals[step, 2] < 0:
                overlapping.append((face, start, (x, y, z)))
                break
        start += size
    return overlapping


def expand_ranges(starts: Array, lengths: Array, step: int = 1) -> Array:
    """Return the concatenation of `starts[i] + step * arange(lengths[i])` over all i."""
    indices = np.repeat(starts - step * (np.cumsum(lengths) - lengths), lengths)
    indices += np.arange(0, step * len(indices), step)
    return indices


def triangulate_strips(sizes: Array, corners: Array) -> Array:
    """Return the triangles of strips, each the next `sizes[i]` `corners`. A -1 restarts a strip."""
    strips = np.insert(corners.astype(np.int64), np.cumsum(sizes), -1)
    indices = np.arange(len(strips))
    last_restarts = np.maximum.accumulate(np.where(strips < 0, indices, -1))
    triangles = np.column_stack([strips[:-2], strips[1:-1], strips[2:]])
    is_odd = ((indices - last_restarts) % 2 == 0)[:-2]
    triangles[is_odd] = triangles[is_odd, ::-1]
    is_valid = (triangles >= 0) & (triangles != np.roll(triangles, 1, axis=1))
    return triangles[is_valid.all(axis=1)]

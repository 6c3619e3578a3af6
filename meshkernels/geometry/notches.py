"""Flat triangles across the notches of a jagged boundary, such as a mask's or a point cloud's.

A collar on the jagged path itself would be too long, and would have a cone point at every vertex.
"""

import cmath

import numpy as np

from meshkernels.arrays import Array
from meshkernels.geometry.boundary_paths import BoundaryPath

# In vertex spacings.
_MAX_NOTCH_WIDTH = 8
# In radians. Outside these bounds, a triangle across a reflex vertex is about degenerate.
_MIN_NOTCH_ANGLE = 0.01
_MAX_NOTCH_ANGLE = 3.0
# A vertex is a reflex corner of the shape, such as the tip of a slit, if the mean headings of so
# many edges before and after it differ by this angle. A staircase's differ by at most π/4.
_CORNER_EDGE_COUNT = 4
_MIN_CORNER_ANGLE = 1.0


def fill_notches(path: BoundaryPath, spacing: float) -> tuple[BoundaryPath, Array, Array]:
    """Return `path` without its notches, and the faces and halfedge lengths that fill them.

    This is a Graham scan that keeps reflex corners, so that it never shortens a slit.
    """
    if path.is_closed:
        path = _start_at_max_convexity(path)
    is_corner = _find_reflex_corners(path)
    # A stack of the new path's vertices, by index in `path`, with their angles and incoming edges.
    indices = [0]
    angles = [0.0]
    lengths: list[float] = []
    faces: list[list[int]] = []
    face_lengths = []
    edges = zip(path.edge_lengths.tolist(), path.turning_angles.tolist(), strict=True)
    for head, (length, angle) in enumerate(edges, 1):
        while lengths and len(faces) + 3 < len(is_corner) and not is_corner[indices[-1] - 1]:
            chord = lengths[-1] + length * cmath.exp(-1j * angles[-1])
            if not (
                _MIN_NOTCH_ANGLE < -angles[-1] < _MAX_NOTCH_ANGLE
                and max(angles[-2], angle) > _MIN_NOTCH_ANGLE
                and abs(chord) < _MAX_NOTCH_WIDTH * spacing
                and path.vertices[head] != path.vertices[indices[-2]]
            ):
                break
            faces.append([indices[-2], head, indices.pop()])
            face_lengths.append([abs(chord), length, lengths.pop()])
            angle += angles.pop() + cmath.phase(chord)
            angles[-1] -= cmath.phase(chord)
            length = abs(chord)
        indices.append(head)
        angles.append(angle)
        lengths.append(length)
    angles[-1] = angles[-1] + angles[0] if path.is_closed else 0
    return (
        BoundaryPath(
            path.vertices[indices], np.array(lengths), np.array(angles[1:]), path.is_closed
        ),
        path.vertices[np.array(faces, np.int64).reshape(-1, 3)],
        np.reshape(face_lengths, (-1, 3)),
    )


def _start_at_max_convexity(loop: BoundaryPath) -> BoundaryPath:
    edges = np.roll(np.arange(len(loop.edge_lengths)), -1 - loop.turning_angles.argmax())
    vertices = loop.vertices[np.append(edges, edges[0])]
    return BoundaryPath(vertices, loop.edge_lengths[edges], loop.turning_angles[edges], True)


def _find_reflex_corners(path: BoundaryPath) -> Array:
    """Return whether the head of each edge is a reflex corner."""
    offsets = np.arange(1 - _CORNER_EDGE_COUNT, _CORNER_EDGE_COUNT)
    angles = np.pad(path.turning_angles, offsets[-1], "wrap" if path.is_closed else "constant")
    # The difference of the two mean headings weights each turning angle by a hat function.
    turning = np.convolve(angles, 1 - abs(offsets) / _CORNER_EDGE_COUNT, "valid")
    return turning < -_MIN_CORNER_ANGLE

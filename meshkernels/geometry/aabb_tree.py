"""Closest-point queries on triangles, through a tree of axis-aligned bounding boxes.

The faces are sorted once by Morton code, and each node is split at the highest bit that differs
(Lauterbach et al., 2009). That is much faster than sorting the faces of each node.
"""

import numpy as np

from meshkernels.arrays import Array, as_read_only
from meshkernels.geometry.operators import Vector, cross
from meshkernels.jit import jit, jitable
from meshkernels.parallel.threads import make_slices, parallel_map

_MAX_LEAF_SIZE = 8
_BITS_PER_AXIS = 21  # three axes fit in an int64
# Each level consumes one of the 63 bits of the codes, or else halves the faces.
_MAX_DEPTH = 128
# Smaller barycentric coordinates are round-off.
_MIN_WEIGHT = 1e-9
_FACE_START, _FACE_STOP, _LEFT_CHILD = range(3)  # columns of `nodes`
_NO_CHILD = 0


class AABBTree:
    """An AABB tree over validated `vertices` and non-degenerate `faces`."""

    def __init__(self, vertices: Array, faces: Array) -> None:
        vertices = as_read_only(vertices)
        codes = np.empty(len(faces), np.int64)
        _compute_morton_codes(vertices, as_read_only(faces), np.empty((len(faces), 3)), codes)
        order = np.argsort(codes)
        nodes = np.empty((2 * len(faces), 3), np.int64)
        nodes = nodes[: _build_nodes(codes[order], nodes)].copy()
        self._faces = faces.take(order, axis=0)
        self._tree = vertices, self._faces, nodes, np.empty((len(nodes), 6))
        _compute_bounding_boxes(*self._tree)

    def find_closest_points(self, points: Array) -> tuple[Array, Array]:
        """Return the corners and barycentric coordinates, both (n, 3), of the closest points."""
        points = as_read_only(points)
        face_indices = np.zeros(len(points), np.int64)
        weights = np.zeros((len(points), 3))
        parallel_map(
            lambda rows: _query_tree(*self._tree, points[rows], face_indices[rows], weights[rows]),
            make_slices(len(points), 2048),
        )
        weights[weights < _MIN_WEIGHT] = 0
        weights[~weights.any(axis=1)] = 1
        return self._faces[face_indices], weights / weights.sum(axis=1, keepdims=True)


@jit
def _compute_morton_codes(vertices: Array, faces: Array, centers: Array, codes: Array) -> None:
    """Fill `codes`. The workspace `centers` receives three times each face's centroid."""
    origin = np.full(3, np.inf)
    for face in range(len(faces)):
        a, b, c = np.uint64(faces[face, 0]), np.uint64(faces[face, 1]), np.uint64(faces[face, 2])
        for axis in range(3):
            centers[face, axis] = vertices[a, axis] + vertices[b, axis] + vertices[c, axis]
            origin[axis] = min(origin[axis], centers[face, axis])
    extent = 1e-300
    for face in range(len(faces)):
        for axis in range(3):
            extent = max(extent, centers[face, axis] - origin[axis])
    for face in range(len(faces)):
        codes[face] = 0
        for axis in range(3):
            bits = np.int64((centers[face, axis] - origin[axis]) / extent * (2**_BITS_PER_AXIS - 1))
            # Bit i moves to bit 3i.
            bits = (bits | bits << 32) & 0x1F00000000FFFF
            bits = (bits | bits << 16) & 0x1F0000FF0000FF
            bits = (bits | bits << 8) & 0x100F00F00F00F00F
            bits = (bits | bits << 4) & 0x10C30C30C30C30C3
            codes[face] |= ((bits | bits << 2) & 0x1249249249249249) << axis


@jit
def _build_nodes(codes: Array, nodes: Array) -> int:
    """Fill `nodes` in breadth-first order from the sorted `codes`. Return the node count."""
    nodes[0, _FACE_START], nodes[0, _FACE_STOP] = 0, len(codes)
    node = 0
    node_count = 1
    while node < node_count:
        start, stop = nodes[node, _FACE_START], nodes[node, _FACE_STOP]
        nodes[node, _LEFT_CHILD] = _NO_CHILD
        if stop - start > _MAX_LEAF_SIZE:
            split = _find_split(codes, start, stop)
            nodes[node, _LEFT_CHILD] = node_count
            nodes[node_count, _FACE_START], nodes[node_count, _FACE_STOP] = start, split
            nodes[node_count + 1, _FACE_START], nodes[node_count + 1, _FACE_STOP] = split, stop
            node_count += 2
        node += 1
    return node_count


@jitable
def _find_split(codes: Array, start: int, stop: int) -> int:
    """Return the index at which the highest differing bit is first set, or else the middle."""
    split_code = codes[stop - 1]
    while split_code & (split_code - 1) > codes[start]:
        split_code &= split_code - 1
    if split_code == codes[start]:
        return (start + stop) // 2
    lower, upper = start, stop - 1
    while upper - lower > 1:
        middle = (lower + upper) // 2
        lower, upper = (middle, upper) if codes[middle] < split_code else (lower, middle)
    return upper


@jit
def _compute_bounding_boxes(vertices: Array, faces: Array, nodes: Array, boxes: Array) -> None:
    """Fill `boxes` (node_count, 6) with each node's minimum and maximum corner."""
    # Children follow their parent in `nodes`, so reverse order visits them first.
    for node in range(len(nodes) - 1, -1, -1):
        left_child = nodes[node, _LEFT_CHILD]
        for axis in range(3):
            lower, upper = np.inf, -np.inf
            if left_child == _NO_CHILD:
                for face in range(nodes[node, _FACE_START], nodes[node, _FACE_STOP]):
                    for corner in range(3):
                        # An unsigned index skips Numba's check for negative indices.
                        coordinate = vertices[np.uint64(faces[face, corner]), axis]
                        lower, upper = min(lower, coordinate), max(upper, coordinate)
            else:
                for child in range(left_child, left_child + 2):
                    lower = min(lower, boxes[child, axis])
                    upper = max(upper, boxes[child, 3 + axis])
            boxes[node, axis], boxes[node, 3 + axis] = lower, upper


@jit
def _query_tree(
    vertices: Array,
    faces: Array,
    nodes: Array,
    boxes: Array,
    points: Array,
    face_indices: Array,
    weights: Array,
) -> None:
    """Fill `face_indices` and `weights` by depth-first branch and bound on squared distances."""
    stack = np.empty(_MAX_DEPTH, np.int64)
    bounds = np.empty(_MAX_DEPTH)
    for row in range(len(points)):
        x, y, z = points[row, 0], points[row, 1], points[row, 2]
        min_distance = np.inf
        stack[0] = bounds[0] = 0
        depth = 1
        while depth:
            depth -= 1
            if bounds[depth] >= min_distance:
                continue
            node = stack[depth]
            left_child = nodes[node, _LEFT_CHILD]
            if left_child != _NO_CHILD:
                left_bound = _compute_box_distance(boxes, left_child, (x, y, z))
                right_bound = _compute_box_distance(boxes, left_child + 1, (x, y, z))
                # The nearer child goes on top of the stack.
                left, right = (depth + 1, depth) if right_bound > left_bound else (depth, depth + 1)
                stack[left], stack[right] = left_child, left_child + 1
                bounds[left], bounds[right] = left_bound, right_bound
                depth += 2
                continue
            for face in range(nodes[node, _FACE_START], nodes[node, _FACE_STOP]):
                a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
                distance, barycentric = _project_origin_onto_triangle(
                    (vertices[a, 0] - x, vertices[a, 1] - y, vertices[a, 2] - z),
                    (vertices[b, 0] - x, vertices[b, 1] - y, vertices[b, 2] - z),
                    (vertices[c, 0] - x, vertices[c, 1] - y, vertices[c, 2] - z),
                )
                if distance < min_distance:
                    min_distance = distance
                    face_indices[row] = face
                    weights[row, 0], weights[row, 1], weights[row, 2] = barycentric


@jitable
def _compute_box_distance(boxes: Array, node: int, point: Vector) -> float:
    """Return the squared distance from `point` to the box of `node`."""
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, axis] - point[axis], point[axis] - boxes[node, 3 + axis], 0.0) ** 2
    return total


@jitable
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@jitable
def _project_origin_onto_segment(start: Vector, edge: Vector) -> tuple[float, float]:
    """Return the minimum of `|start + t · edge|²` for t in [0, 1], and that t."""
    t = min(max(-_dot(start, edge) / _dot(edge, edge), 0.0), 1.0)
    point = start[0] + t * edge[0], start[1] + t * edge[1], start[2] + t * edge[2]
    return _dot(point, point), t


@jitable
def _project_origin_onto_triangle(a: Vector, b: Vector, c: Vector) -> tuple[float, Vector]:
    """Return the squared distance to the closest point, and its barycentric coordinates."""
    ab = b[0] - a[0], b[1] - a[1], b[2] - a[2]
    bc = c[0] - b[0], c[1] - b[1], c[2] - b[2]
    ca = a[0] - c[0], a[1] - c[1], a[2] - c[2]
    normal = cross(ab, bc)
    u, v, w = _dot(normal, cross(b, bc)), _dot(normal, cross(c, ca)), _dot(normal, cross(a, ab))
    if min(u, v, w) > 0:
        total = u + v + w
        return _dot(normal, a) ** 2 / _dot(normal, normal), (u / total, v / total, w / total)
    ab_distance, u = _project_origin_onto_segment(a, ab)
    bc_distance, v = _project_origin_onto_segment(b, bc)
    ca_distance, w = _project_origin_onto_segment(c, ca)
    if ab_distance <= min(bc_distance, ca_distance):
        return ab_distance, (1 - u, u, 0.0)
    if bc_distance <= ca_distance:
        return bc_distance, (0.0, 1 - v, v)
    return ca_distance, (w, 0.0, 1 - w)

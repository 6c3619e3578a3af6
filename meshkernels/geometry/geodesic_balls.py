"""Geodesic balls on a graph that samples a manifold: a cover by them, and coordinates in each."""

import heapq

import numpy as np

from meshkernels.arrays import Array, Sparse
from meshkernels.jit import jit, jitable

MAX_PATH_STRETCH = np.sqrt(2)
"""How much longer than the geodesic a path along edges can be, as on a square grid."""
_MIN_NORM = 1e-150


def cover_vertices(edge_lengths: Sparse, candidates: Array, separation: float) -> Array:
    """Return each vertex's nearest node, or -1 if none is within `separation` along the edges.

    Each of the `candidates`, in order, becomes a node unless an earlier node is that near.
    """
    return _cover_vertices(*_get_csr_arrays(edge_lengths), candidates, separation)


def unfold_balls(
    edge_lengths: Sparse,
    positions: Array,
    frames: Array,
    nodes: Array,
    radius: float,
    rows: Array,
) -> tuple[Array, Array, Array, Array]:
    """Find the pairs of a vertex and one of the `nodes` that are less than `radius` apart.

    A vertex is reported as its entry of `rows`, or omitted if that is negative. Return each pair's
    row, node, distance, and the node's offset (pair_count, dim) in the vertex's tangent frame, from
    `frames` (vertex_count, axis_count, dim). The offset is a discrete logarithmic map: the edges of
    a shortest path are summed by parallel transport, which is exact on a plane.
    """
    csr_arrays = _get_csr_arrays(edge_lengths)
    pairs, values = _unfold_balls(*csr_arrays, np.array(positions), frames, nodes, radius, rows)
    return pairs[:, 0], pairs[:, 1], values[:, 0], values[:, 1:]


def _get_csr_arrays(matrix: Sparse) -> tuple[Array, Array, Array]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data


@jit
def _cover_vertices(
    indptr: Array, indices: Array, lengths: Array, candidates: Array, separation: float
) -> Array:
    distances = np.full(len(indptr) - 1, separation)
    nearest_nodes = np.full(len(distances), -1)
    for node in candidates:
        if nearest_nodes[node] >= 0:
            continue
        distances[node] = 0
        heap = [(0.0, node)]
        while heap:
            distance, vertex = heapq.heappop(heap)
            if distance > distances[vertex]:
                continue
            nearest_nodes[vertex] = node
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                neighbor = indices[edge]
                if distance + lengths[edge] < distances[neighbor]:
                    distances[neighbor] = distance + lengths[edge]
                    heapq.heappush(heap, (distances[neighbor], neighbor))
    return nearest_nodes


@jit
def _unfold_balls(
    indptr: Array,
    indices: Array,
    lengths: Array,
    positions: Array,
    frames: Array,
    nodes: Array,
    radius: float,
    rows: Array,
) -> tuple[Array, Array]:
    """Run Dijkstra's algorithm from each node. Return (row, node) and (distance, *offset)."""
    vertex_count, _, dim = frames.shape
    last_nodes = np.full(vertex_count, -1)
    parents = np.empty(vertex_count, np.int64)
    path_lengths = np.empty(vertex_count)
    offsets = np.empty((vertex_count, dim))
    workspace = np.empty((dim + 2, dim))
    pairs = np.empty((1024, 2), np.int32)
    values = np.empty((1024, dim + 1))
    pair_count = 0
    for node in nodes:
        last_nodes[node] = node
        path_lengths[node] = offsets[node] = 0
        heap = [(0.0, node)]
        while heap:
            path_length, vertex = heapq.heappop(heap)
            if path_length > path_lengths[vertex]:
                continue
            if vertex != node:
                _extend_offset(positions, frames, offsets, parents[vertex], vertex, workspace)
            squared_norm = 0.0
            for direction in range(dim):
                squared_norm += offsets[vertex, direction] ** 2
            # The offset has no bias from the edges' directions, but it would cut across a slit.
            distance = max(np.sqrt(squared_norm), path_length / MAX_PATH_STRETCH)
            if distance >= radius:
                continue
            if rows[vertex] >= 0:
                if pair_count == len(pairs):
                    pairs = np.concatenate((pairs, pairs))
                    values = np.concatenate((values, values))
                pairs[pair_count, 0] = rows[vertex]
                pairs[pair_count, 1] = node
                values[pair_count, 0] = distance
                for direction in range(dim):
                    values[pair_count, 1 + direction] = offsets[vertex, direction]
                pair_count += 1
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                neighbor = indices[edge]
                extended_length = path_length + lengths[edge]
                if last_nodes[neighbor] != node or extended_length < path_lengths[neighbor]:
                    last_nodes[neighbor] = node
                    path_lengths[neighbor] = extended_length
                    parents[neighbor] = vertex
                    heapq.heappush(heap, (extended_length, neighbor))
    return pairs[:pair_count], values[:pair_count]


@jitable
def _extend_offset(
    positions: Array, frames: Array, offsets: Array, parent: int, vertex: int, workspace: Array
) -> None:
    """Set `offsets[vertex]` to the edge to `parent`, plus the transported `offsets[parent]`."""
    _, axis_count, dim = frames.shape
    # The first `dim` rows map the parent's frame to the vertex's. The edge in each frame follows.
    near, far = dim, dim + 1
    squared_length = 0.0
    for axis in range(axis_count):
        squared_length += (positions[parent, axis] - positions[vertex, axis]) ** 2
    squared_near = squared_far = 0.0
    for row in range(dim):
        near_component = far_component = 0.0
        for axis in range(axis_count):
            chord = positions[parent, axis] - positions[vertex, axis]
            near_component += chord * frames[vertex, axis, row]
            far_component += chord * frames[parent, axis, row]
        workspace[near, row], workspace[far, row] = near_component, far_component
        squared_near += near_component**2
        squared_far += far_component**2
        for column in range(dim):
            cosine = 0.0
            for axis in range(axis_count):
                cosine += frames[vertex, axis, row] * frames[parent, axis, column]
            workspace[row, column] = cosine
    for row in range(dim):
        workspace[near, row] /= max(np.sqrt(squared_near), _MIN_NORM)
        workspace[far, row] /= max(np.sqrt(squared_far), _MIN_NORM)
    if dim == 1:
        workspace[0, 0] = workspace[near, 0] * workspace[far, 0]
    elif dim == 2:
        _unfold_planes(workspace)
    squared_before = squared_after = 0.0
    for row in range(dim):
        component = 0.0
        for column in range(dim):
            component += workspace[row, column] * offsets[parent, column]
        offsets[vertex, row] = component
        squared_before += offsets[parent, row] ** 2
        squared_after += component**2
    factor = np.sqrt(squared_before) / max(np.sqrt(squared_after), _MIN_NORM)
    for row in range(dim):
        edge_component = np.sqrt(squared_length) * workspace[near, row]
        offsets[vertex, row] = factor * offsets[vertex, row] + edge_component


@jitable
def _unfold_planes(workspace: Array) -> None:
    """Replace a projection between two planes by a multiple of the rotation about their hinge."""
    a, b, c, d = workspace[0, 0], workspace[0, 1], workspace[1, 0], workspace[1, 1]
    near_x, near_y = workspace[2, 0], workspace[2, 1]
    far_x, far_y = workspace[3, 0], workspace[3, 1]
    # Past a right angle, the projection is a mirror image. The edge's two directions reveal that.
    diagonal_product = (a + near_x * far_x) * (d + near_y * far_y)
    sign = 1.0 if diagonal_product >= (b + near_x * far_y) * (c + near_y * far_x) else -1.0
    workspace[0, 0], workspace[0, 1] = a + sign * d, b - sign * c
    workspace[1, 0], workspace[1, 1] = c - sign * b, d + sign * a

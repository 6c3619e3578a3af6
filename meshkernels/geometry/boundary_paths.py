"""The boundary of a mesh or of a surface's point cloud, as ordered paths."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.halfedges import BOUNDARY_EDGE
from meshkernels.geometry.point_cloud_laplacian import find_graph_triangles
from meshkernels.geometry.topology import build_vertex_adjacency, compute_edge_lengths
from meshkernels.geometry.triangulation import Triangulation

_NO_SUCCESSOR = -1
# Added to every edge as a fraction of the mean, so that a degenerate face has angles.
_MOLLIFICATION = 1e-6
# Of two crossing edges, one is opposite an angle of about 90° or more. This is cos 80°.
_MAX_CROSSING_COSINE = 0.17
# A face of a cloud's graph is a boundary if at least this fraction of its cells are open.
_MIN_OPEN_FRACTION = 0.2
# A face that turns inward by more radians per edge is tiny, or lies where edges cross.
_MAX_MEAN_TURNING = 0.5


class BoundaryPath(NamedTuple):
    """Consecutive boundary edges. A path is open only if it ends at non-manifold edges."""

    vertices: Array
    """The tail of each edge, then the head of the last."""
    edge_lengths: Array
    turning_angles: Array
    """π minus the interior angle at each edge's head, or zero at the end of an open path."""
    is_closed: bool


def find_mesh_boundary_paths(mesh: Triangulation, twins: Array) -> list[BoundaryPath]:
    """Return the boundary of `mesh`, whose faces need no consistent orientation."""
    halfedges = np.flatnonzero(twins == BOUNDARY_EDGE)
    if not len(halfedges):
        return []
    # Directed edges 2i and 2i + 1 are boundary halfedge i and its reverse. A corner has the index
    # of the halfedge that leaves it.
    tail_corners = np.column_stack([halfedges, _get_next_halfedges(halfedges)]).ravel()
    reverses = np.arange(len(tail_corners)) ^ 1
    tails = mesh.faces.ravel()[tail_corners]
    corners = np.flatnonzero(np.isin(mesh.faces, tails))
    corner_fans = _label_fans(mesh.faces.ravel(), twins, corners)
    fan_angles = np.bincount(corner_fans, _compute_corner_angles(mesh.edge_lengths, corners))
    tail_fans = corner_fans[np.searchsorted(corners, tail_corners)]
    # At most two directed edges leave a fan, and each follows the reverse of the other.
    order = np.argsort(tail_fans)
    pairs = np.flatnonzero(np.diff(tail_fans[order]) == 0)
    successors = np.full(len(tails), _NO_SUCCESSOR)
    successors[reverses[order[pairs]]] = order[pairs + 1]
    successors[reverses[order[pairs + 1]]] = order[pairs]
    has_successor = successors != _NO_SUCCESSOR
    turning_angles = np.where(has_successor, np.pi - fan_angles[tail_fans[reverses]], 0)
    lengths = mesh.edge_lengths.ravel()[halfedges].repeat(2)
    starts = np.argsort(has_successor[reverses], stable=True)
    return [
        BoundaryPath(
            np.append(tails[edges], tails[reverses[edges[-1]]]),
            lengths[edges],
            turning_angles[edges],
            bool(has_successor[edges[-1]]),
        )
        for edges in _trace_paths(successors, reverses, starts)
    ]


def _get_next_halfedges(halfedges: Array) -> Array:
    return halfedges - halfedges % 3 + (halfedges + 1) % 3


def _label_fans(tails: Array, twins: Array, corners: Array) -> Array:
    """Label the sorted `corners` by connected component around their vertex."""
    incoming = _get_next_halfedges(_get_next_halfedges(corners))
    neighbors = twins[np.append(corners, incoming)]
    rows = np.flatnonzero(neighbors >= 0) % len(corners)
    neighbors = neighbors[neighbors >= 0]
    is_same_vertex = tails[neighbors] == tails[corners[rows]]
    neighbors = np.where(is_same_vertex, neighbors, _get_next_halfedges(neighbors))
    coordinates = rows, np.searchsorted(corners, neighbors)
    adjacency = sparse.coo_array((np.ones(len(rows)), coordinates), (len(corners),) * 2)
    return csgraph.connected_components(adjacency, directed=False)[1]


def _compute_corner_angles(edge_lengths: Array, corners: Array) -> Array:
    opposite = _get_next_halfedges(corners)
    lengths = edge_lengths.ravel()[[corners, _get_next_halfedges(opposite), opposite]]
    a, b, c = lengths + _MOLLIFICATION * edge_lengths.mean()
    return np.arccos(np.clip((a**2 + b**2 - c**2) / (2 * a * b), -1, 1))


def _trace_paths(successors: Array, reverses: Array, starts: Array) -> Iterator[Array]:
    """Yield the directed edges of each path from `starts`, in only one of its two directions."""
    is_visited = np.zeros(len(successors), bool)
    for edge in starts:
        path = []
        while edge != _NO_SUCCESSOR and not is_visited[edge]:
            is_visited[edge] = True
            path.append(edge)
            edge = successors[edge]
        if path:
            is_visited[reverses[path]] = True
            yield np.array(path)


def find_cloud_boundary_paths(
    points: Array, planes: Array, stiffness: Sparse, boundary_vertices: Array
) -> list[BoundaryPath]:
    """Return the faces of the neighbor graph that run along `boundary_vertices`.

    The tangent `planes`, (n, axis_count, 2), order the edges around each point, which defines the
    faces. The planes need no consistent orientation.
    """
    adjacency = _remove_crossing_edges(points, stiffness)
    tails, heads = adjacency.nonzero()
    chords = points[heads] - points[tails]
    x, y = np.einsum("ea,ead->de", chords, planes[tails])
    angles = np.arctan2(y, x)
    order = np.lexsort([angles, tails])
    tails, heads, angles = tails[order], heads[order], angles[order]
    lengths = np.linalg.norm(chords, axis=1)[order]
    edges = np.arange(len(tails))
    twins = np.empty_like(edges)
    twins[np.lexsort([heads, tails])] = np.lexsort([tails, heads])
    first_edges = adjacency.indptr[tails]
    degrees = np.diff(adjacency.indptr)[tails]
    counterclockwise = first_edges + (edges - first_edges + 1) % degrees
    clockwise = first_edges + (edges - first_edges - 1) % degrees
    gaps = angles[counterclockwise] - angles + 2 * np.pi * (counterclockwise <= edges)
    left_normals = np.einsum("ead,de->ea", planes[tails], [-np.sin(angles), np.cos(angles)])
    is_flipped = np.einsum("ea,ea->e", left_normals, left_normals[twins]) > 0

    # Side 2e is the left of directed edge e, and 2e + 1 its right, in the plane of its tail.
    is_right_at_head = np.column_stack([is_flipped, ~is_flipped]).ravel()
    arrivals = twins.repeat(2)
    departures = np.where(is_right_at_head, counterclockwise[arrivals], clockwise[arrivals])
    turning_angles = gaps[np.where(is_right_at_head, arrivals, departures)] - np.pi
    is_open = np.isin(tails, boundary_vertices).repeat(2)
    faces = _trace_paths(
        2 * departures + is_right_at_head, 2 * arrivals + ~is_right_at_head, np.flatnonzero(is_open)
    )
    return [
        BoundaryPath(
            tails[np.append(sides, sides[0]) // 2], lengths[sides // 2], turning_angles[sides], True
        )
        for sides in faces
        if len(sides) > 2
        and is_open[sides].mean() >= _MIN_OPEN_FRACTION
        and turning_angles[sides].mean() > -_MAX_MEAN_TURNING
    ]


def _remove_crossing_edges(points: Array, stiffness: Sparse) -> Sparse:
    """Return the adjacency matrix without the longest edge of each right or obtuse triangle.

    This is about the Gabriel graph. It contains a minimum spanning tree, so it stays connected.
    An edge of only one triangle is kept, so that the boundary has no notch.
    """
    triangles = find_graph_triangles(stiffness)
    lengths = compute_edge_lengths(points, triangles)
    a, b, c = np.sort(lengths).T
    rows = np.flatnonzero(a**2 + b**2 - c**2 < 2 * _MAX_CROSSING_COSINE * a * b)
    corners = lengths[rows].argmax(axis=1)
    endpoints = triangles[rows, corners], triangles[rows, (corners + 1) % 3]
    longest = sparse.csr_array((np.ones(len(rows), bool), endpoints), stiffness.shape)
    is_interior = build_vertex_adjacency(triangles, len(points)) > 1
    return sparse.csr_array((stiffness < 0) > (longest + longest.T).multiply(is_interior))

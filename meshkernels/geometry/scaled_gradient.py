"""The gradient at a spatial scale s: the slope of a plane fitted within a geodesic ball.

The fit has the weight `(1 − d² / s²)²` at the distance d. In flat space, away from boundaries, the
result is the gradient of the field convolved with `(1 − d² / s²)³`. The fit's integrals are sums
over a bounded number of quadrature nodes, however fine the mesh is.
"""

from functools import cached_property

import numpy as np
from scipy import sparse, special

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.geodesic_balls import MAX_PATH_STRETCH, cover_vertices, unfold_balls
from meshkernels.geometry.operators import fit_gradient_operator
from meshkernels.geometry.shortest_paths import compute_path_lengths
from meshkernels.geometry.vertex_frames import compute_vertex_frames
from meshkernels.linalg.sparse import build_block_diagonal

_WEIGHT_EXPONENT = 2
# As a fraction of the scale. A ball on a surface then holds about 20 nodes.
_NODE_SEPARATION = 0.4
# The nodes' variances along a direction, over the squared scale, between which the fit takes over
# from that at half the scale. A disk has 0.125, and a quadrant about 0.03.
_VARIANCE_RANGE = (0.004, 0.012)
_RING_COUNT = 2
_NODES_PER_RING = 6


def make_ball_rule(dim: int) -> tuple[Array, Array]:
    """Return nodes in the unit ball, and their coefficients in the slope, both (node_count, dim).

    The radii are those of Gauss–Jacobi quadrature in the squared distance.
    """
    roots, weights = special.roots_jacobi(_RING_COUNT, _WEIGHT_EXPONENT, dim / 2)
    radii = np.sqrt((roots + 1) / 2)[:, None, None]
    directions = np.vstack([np.eye(dim), -np.eye(dim)])[None]
    if dim == 2:
        # The rings are staggered, so that their errors in the angle partly cancel.
        angles = np.linspace(0, 2 * np.pi, _RING_COUNT * _NODES_PER_RING, endpoint=False)
        ring_angles = angles.reshape(-1, _RING_COUNT).T
        directions = np.dstack([np.cos(ring_angles), np.sin(ring_angles)])
    factors = dim * weights / (weights.sum() * directions.shape[1])
    coefficients = factors[:, None, None] * directions / radii
    return (radii * directions).reshape(-1, dim), coefficients.reshape(-1, dim)


class ScaledGradient:
    """Gradient operators on a `dim`-manifold that is sampled at `positions`.

    `edges` (pair_count, 2) has each pair in both orders, and `faces` are consistently oriented, or
    empty. A vertex of zero `mass` is never a node.
    """

    def __init__(self, positions: Array, edges: Array, faces: Array, mass: Array, dim: int) -> None:
        self._positions = positions
        self._edges = edges
        self._faces = faces
        self._mass = mass
        self._dim = dim

    def build(self, vertices: Array, scale: float) -> Sparse:
        """Return the operator at ascending `vertices`, (len(vertices) · axis_count, vertex_count).

        A direction in which the ball is too narrow for its nodes, as across a thin strip or on a
        coarse mesh, is taken from half the scale, and finally from the adjacent vertices.
        """
        if scale <= self._min_scale:
            return self._fit_adjacent(vertices)
        moments, covariances = self._compute_moments(vertices, scale)
        variances, axes = np.linalg.eigh(covariances)
        fractions = np.interp(variances / scale**2, _VARIANCE_RANGE, (0, 1))
        ambient_axes = self._frames[vertices] @ axes
        inverse_variances = fractions / np.where(fractions > 0, variances, 1)
        pseudoinverses = ambient_axes * inverse_variances[:, None] @ axes.mT
        operator = build_block_diagonal(pseudoinverses) @ moments
        is_narrow = fractions[:, 0] < 1
        if not is_narrow.any():
            return operator
        axis_count = self._positions.shape[1]
        projectors = np.eye(axis_count) - ambient_axes * fractions[:, None] @ ambient_axes.mT
        columns = np.flatnonzero(is_narrow.repeat(axis_count))
        remainder = build_block_diagonal(projectors)[:, columns]
        return operator + remainder @ self.build(vertices[is_narrow], scale / 2)

    @cached_property
    def _min_scale(self) -> float:
        """The scale below which nearly no ball would hold a second vertex."""
        lengths = self._edge_lengths.data
        return float(np.quantile(lengths[lengths > 0], 0.01))

    def _compute_edge_offsets(self, edges: Array) -> Array:
        return self._positions[edges[:, 1]] - self._positions[edges[:, 0]]

    @cached_property
    def _edge_lengths(self) -> Sparse:
        lengths = np.linalg.norm(self._compute_edge_offsets(self._edges), axis=1)
        return sparse.csr_array((lengths, self._edges.T), (len(self._mass),) * 2)

    @cached_property
    def _frames(self) -> Array:
        return compute_vertex_frames(self._positions, self._edges, self._faces, self._dim)

    @cached_property
    def _candidates(self) -> Array:
        """The possible nodes, outermost first: an order that the pose and the numbering keep."""
        indices = np.flatnonzero(self._mass)
        positions = self._positions[indices]
        offsets = positions - np.average(positions, axis=0, weights=self._mass[indices])
        return indices[np.argsort(-np.linalg.norm(offsets, axis=1))]

    def _fit_adjacent(self, vertices: Array) -> Sparse:
        vertex_count, axis_count = self._positions.shape
        edges = self._edges[np.isin(self._edges[:, 0], vertices)]
        offsets = self._compute_edge_offsets(edges)
        operator = fit_gradient_operator(edges, offsets, vertex_count, self._dim)
        return operator[(axis_count * vertices[:, None] + np.arange(axis_count)).ravel()]

    def _compute_moments(self, vertices: Array, scale: float) -> tuple[Sparse, Array]:
        """Return the weighted covariances of the offsets in each ball, with a field and themselves.

        The first is an operator (len(vertices) · dim, vertex_count), and the second is
        (len(vertices), dim, dim). Offsets are in each vertex's tangent frame.
        """
        vertex_count, row_count = len(self._mass), len(vertices)
        # The nodes cover the whole space, so that no result depends on the other `vertices`.
        nearest = cover_vertices(self._edge_lengths, self._candidates, _NODE_SEPARATION * scale)
        node_masses = np.bincount(nearest + 1, self._mass, vertex_count + 1)[1:]
        is_near = (
            compute_path_lengths(self._edge_lengths, vertices, True) < MAX_PATH_STRETCH * scale
        )
        vertex_rows = np.full(vertex_count, -1)
        vertex_rows[vertices] = np.arange(row_count)
        sources = np.flatnonzero(is_near & (node_masses > 0))
        rows, nodes, distances, offsets = unfold_balls(
            self._edge_lengths, self._positions, self._frames, sources, scale, vertex_rows
        )
        weights = node_masses[nodes] * (1 - (distances / scale) ** 2) ** _WEIGHT_EXPONENT
        weights /= np.bincount(rows, weights, row_count)[rows]
        for component in offsets.T:
            component -= np.bincount(rows, weights * component, row_count)[rows]
        covariances = np.empty((row_count, self._dim, self._dim))
        moments = sparse.csr_array((row_count * self._dim, vertex_count))
        for first, component in enumerate(offsets.T):
            weighted = weights * component
            moments += sparse.csr_array(
                (weighted, (self._dim * rows + first, nodes)), moments.shape
            )
            for second, other in enumerate(offsets.T):
                covariances[:, first, second] = np.bincount(rows, weighted * other, row_count)
        return moments, covariances

"""Affinities `w = η(distance / bandwidth)` between nearby points, and the moments of each η."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import sparse, special

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.adjacency import build_adjacency
from meshkernels.geometry.b_matching import solve_b_matching
from meshkernels.geometry.neighbors import NeighborSearch, compute_ball_volume

type GraphKind = Literal[
    "knn", "weighted_knn", "mutual", "epsilon", "gaussian", "self_tuning", "b_matching"
]
GRAPH_KINDS = get_args(GraphKind.__value__)
# The number of candidates that each point considers, as a multiple of the neighbor count.
_SELF_TUNING_CANDIDATE_RATIO = 8
_MAX_MATCHING_CANDIDATE_RATIO = 64
# Relative to the median. It applies to a point whose nearest neighbors are all copies of it.
_MIN_RELATIVE_BANDWIDTH = 1e-3


@dataclass(frozen=True, eq=False)
class AffinityRule:
    """Edge weights from a global `bandwidth`, or else from each point's kth neighbor distance.

    Gaussian weights below `tolerance` are dropped.
    """

    search: NeighborSearch
    kind: GraphKind
    neighbor_count: int
    bandwidth: float | None
    tolerance: float

    @property
    def _decay_rate(self) -> float:
        """The rate in `η(z) = exp(−rate · z²)`, for z up to `_support_radius`."""
        return {"gaussian": 0.5, "self_tuning": 1.0, "weighted_knn": 4.0}.get(self.kind, 0.0)

    @property
    def _support_radius(self) -> float:
        if not self._decay_rate:
            return 1.0
        radius = float(np.sqrt(-np.log(self.tolerance) / self._decay_rate))
        return min(radius, 1.0) if self.kind == "weighted_knn" else radius

    @property
    def _candidate_count(self) -> int:
        ratio = _SELF_TUNING_CANDIDATE_RATIO if self.kind == "self_tuning" else 1
        return min(ratio * self.neighbor_count, len(self.search.points) - 1)

    def compute_moments(self, dim: int) -> tuple[float, float]:
        """Return `∫ η` and `∫ η z₁²` over `dim` dimensions."""
        rate = self._decay_rate
        if not rate:
            return compute_ball_volume(dim), compute_ball_volume(dim) / (dim + 2)
        radius = self._support_radius
        if self.kind == "self_tuning":
            radius = min(radius, _SELF_TUNING_CANDIDATE_RATIO ** (1 / dim))
        gaussian_integral = (np.pi / rate) ** (dim / 2)
        moments = gaussian_integral * special.gammainc([dim / 2, dim / 2 + 1], rate * radius**2)
        return float(moments[0]), float(moments[1] / (2 * rate))

    def combine_bandwidths(self, row_bandwidths: Array, column_bandwidths: Array) -> Array:
        """Return the bandwidth of each edge, from those of its endpoints."""
        if self.kind == "knn":
            return np.maximum(row_bandwidths, column_bandwidths)
        if self.kind == "mutual":
            return np.minimum(row_bandwidths, column_bandwidths)
        return np.sqrt(row_bandwidths * column_bandwidths)

    def _compute_weights(
        self, distances: Array, row_bandwidths: Array, column_bandwidths: Array
    ) -> Array:
        if not self._decay_rate:
            return np.ones(len(distances))
        weights = distances / self.combine_bandwidths(row_bandwidths, column_bandwidths)
        weights *= weights
        weights *= -self._decay_rate
        np.exp(weights, out=weights)
        # "weighted_knn" clamps small weights instead, so that an outlier stays connected.
        weights[weights < self.tolerance] = self.tolerance if self.kind == "weighted_knn" else 0
        return weights

    def connect_points(self) -> tuple[Sparse, Array]:
        """Return the symmetric weights between the points, and each point's bandwidth."""
        point_count = len(self.search.points)
        if self.bandwidth is not None:
            edges, distances = self.search.find_pairs(self._support_radius * self.bandwidth)
            bandwidths = np.full(point_count, self.bandwidth)
            weights = self._compute_weights(distances, bandwidths[:1], bandwidths[:1])
            return build_adjacency(edges, weights, point_count), bandwidths
        distances, neighbors = self.search.find_neighbors(self._candidate_count)
        bandwidths = _clamp_bandwidths(distances[:, self.neighbor_count - 1])
        if self.kind == "b_matching":
            return self._match_points(), bandwidths
        edges = np.empty((*neighbors.shape, 2), np.int32)
        edges[:, :, 0] = np.arange(point_count)[:, None]
        edges[:, :, 1] = neighbors
        edges = edges.reshape(-1, 2)
        if self.kind == "knn":
            return build_adjacency(edges, None, point_count), bandwidths
        weights = self._weigh_neighbors(distances, neighbors, bandwidths, bandwidths)
        averages_directions = self.kind in ("weighted_knn", "mutual")
        if averages_directions:
            weights /= 2
        matrix = build_adjacency(edges, weights, point_count, sum_duplicates=averages_directions)
        if self.kind == "mutual":
            matrix.data[matrix.data < 1] = 0
            matrix.eliminate_zeros()
        return matrix, bandwidths

    def connect_queries(self, queries: Array, bandwidths: Array) -> Sparse:
        """Return the weights from each of `queries` to the points, which have `bandwidths`."""
        if self.bandwidth is None:
            distances, neighbors = self.search.find_nearest(queries, self._candidate_count)
            query_bandwidths = np.maximum(distances[:, self.neighbor_count - 1], bandwidths.min())
            weights = self._weigh_neighbors(distances, neighbors, query_bandwidths, bandwidths)
            rows = np.arange(len(queries)).repeat(neighbors.shape[1])
            columns = neighbors.ravel()
        else:
            radius = self._support_radius * self.bandwidth
            rows, columns, distances = self.search.find_within_radius(queries, radius)
            bandwidth = np.full(1, self.bandwidth)
            weights = self._compute_weights(distances, bandwidth, bandwidth)
        return sparse.csr_array((weights, (rows, columns)), (len(queries), len(bandwidths)))

    def _weigh_neighbors(
        self, distances: Array, neighbors: Array, query_bandwidths: Array, bandwidths: Array
    ) -> Array:
        if not self._decay_rate:
            return np.ones(neighbors.size)
        weights = self._compute_weights(distances, query_bandwidths[:, None], bandwidths[neighbors])
        return weights.ravel()

    def _match_points(self) -> Sparse:
        """Solve the b-matching, doubling the candidates until every point has its full degree."""
        point_count = len(self.search.points)
        degree = self.neighbor_count
        max_candidate_count = min(point_count - 1, _MAX_MATCHING_CANDIDATE_RATIO * degree)
        candidate_count = 2 * degree + 4
        while True:
            distances, neighbors = self.search.find_neighbors(min(candidate_count, point_count - 1))
            rows = np.arange(point_count).repeat(neighbors.shape[1])
            endpoints = np.sort([rows, neighbors.ravel()], axis=0)
            distinct = np.unique(endpoints[0] * point_count + endpoints[1], return_index=True)[1]
            endpoints = endpoints[:, distinct]
            costs = distances.ravel()[distinct]
            edges = endpoints[:, solve_b_matching(endpoints, costs, point_count, degree)].T
            if len(edges) == point_count * degree // 2 or candidate_count >= max_candidate_count:
                return build_adjacency(edges, None, point_count)
            candidate_count *= 2


def _clamp_bandwidths(bandwidths: Array) -> Array:
    if not bandwidths.any():
        return np.ones(len(bandwidths))
    return np.maximum(bandwidths, _MIN_RELATIVE_BANDWIDTH * np.median(bandwidths[bandwidths > 0]))

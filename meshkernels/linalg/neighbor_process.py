"""A nearest-neighbor Gaussian process with the correlation `exp(−distance / length)`.

Each point is conditioned on a few earlier ones, so the precision is sparse (Datta, Banerjee,
Finley and Gelfand, 2016).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial

from meshkernels.arrays import Array, Sparse
from meshkernels.parallel.threads import get_thread_count

NEIGHBOR_COUNT = 8
# A white component, which keeps nearly coincident points from making a system singular.
_NUGGET = 1e-6


class Neighborhoods(NamedTuple):
    """The points on which each target is conditioned. A missing one is infinitely far."""

    indices: Array
    """(target_count, neighbor_count)."""
    distances: Array
    """From the target, (target_count, neighbor_count)."""
    pair_distances: Array
    """Between the neighbors, (target_count, neighbor_count, neighbor_count)."""

    def compute_weights(self, length: float) -> tuple[Array, Array]:
        """Return each target's kriging weights, and its conditional variance."""
        cross = np.exp(-self.distances / length)
        gram = np.exp(-self.pair_distances / length) + _NUGGET * np.eye(cross.shape[1])
        weights = np.linalg.solve(gram, cross[:, :, None])[:, :, 0]
        return weights, 1 + _NUGGET - (weights * cross).sum(axis=1)

    def build_root(self, length: float) -> Sparse:
        """Return the triangular W with the precision `Wᵀ W`, if the targets are the points."""
        weights, variances = self.compute_weights(length)
        count = len(weights)
        entries = np.column_stack([-weights, np.ones(count)]) / np.sqrt(variances)[:, None]
        columns = np.column_stack([self.indices, np.arange(count)])
        rows = np.arange(count).repeat(columns.shape[1])
        return sparse.csr_array((entries.ravel(), (rows, columns.ravel())), (count, count))


def make_neighborhoods(points: Array, indices: Array, distances: Array) -> Neighborhoods:
    """Add the distances between the neighbors at `indices` of `points`."""
    squares = sum((axis[:, :, None] - axis[:, None]) ** 2 for axis in points.T[:, indices])
    is_missing = np.isinf(distances)
    is_cut = (is_missing[:, :, None] | is_missing[:, None]) & ~np.eye(indices.shape[1], dtype=bool)
    return Neighborhoods(indices, distances, np.where(is_cut, np.inf, np.sqrt(squares)))


def find_earlier_neighbors(points: Array) -> Neighborhoods:
    """Find each point's nearest predecessors. `points` must be distinct, and in random order."""
    indices = np.zeros((len(points), NEIGHBOR_COUNT), np.int64)
    distances = np.full(indices.shape, np.inf)
    start = 1
    while start < len(points):
        # At least half of these points precede each query, so few queries lack a neighbor.
        stop = min(2 * start, len(points))
        tree = spatial.KDTree(points[:stop])
        query = tree.query(points[start:stop], 3 * NEIGHBOR_COUNT, workers=get_thread_count())
        is_earlier = query[1] < np.arange(start, stop)[:, None]
        columns = np.argsort(~is_earlier, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]
        distances[start:stop] = np.take_along_axis(
            np.where(is_earlier, query[0], np.inf), columns, 1
        )
        indices[start:stop] = np.take_along_axis(np.where(is_earlier, query[1], 0), columns, 1)
        start = stop
    return make_neighborhoods(points, indices, distances)

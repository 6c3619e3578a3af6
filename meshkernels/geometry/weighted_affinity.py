"""The rules of `affinity` for distinct rows that each have a multiplicity.

A row's candidates are its nearest distinct rows, so copies cannot disconnect it. Where copies come
from quantization, they also count as neighbors, which shrinks the row's bandwidth as the density
of the unquantized data would; an edge that is longer than the bandwidth then decays.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.adjacency import replace_data
from meshkernels.geometry.affinity import AffinityRule
from meshkernels.geometry.neighbors import NeighborSearch, TiedNeighbors
from meshkernels.geometry.repeats import (
    RowGroups,
    compute_largest_step,
    find_lattice_rows,
    group_repeated_rows,
    is_lattice,
)

# Where most rows are copies, a neighborhood holds at most this fraction of the distinct rows.
_MAX_NEIGHBOR_FRACTION = 0.25
# With fewer distinct rows than this, that fraction is a single neighbor, and ranks are too coarse.
MIN_RANKED_ROWS = 8
# At the default tolerance, an edge is dropped from just over three bandwidths.
_DECAY_EXPONENT = 6


class Density(NamedTuple):
    """What the multiplicities imply for each distinct row."""

    multiplicities: Array
    """The number of rows that it counts as."""
    neighbor_counts: Array
    """The number of neighbors that it counts as, for a row that has it as a candidate."""
    bandwidths: Array
    """The radius of its neighborhood."""


def has_few_distinct_rows(groups: RowGroups) -> bool:
    """Return whether most rows are copies of fewer than `MIN_RANKED_ROWS` distinct rows."""
    distinct_count = len(groups.row_counts)
    return distinct_count < MIN_RANKED_ROWS and 2 * distinct_count <= len(groups.group_indices)


def is_quantized(points: Array) -> bool:
    """Return whether rows repeat because `points` lie on a coarse lattice or take few values."""
    groups = group_repeated_rows(points)
    if groups is None or len(groups.first_indices) == 1:
        return False
    if has_few_distinct_rows(groups):
        return True
    return is_lattice(NeighborSearch(points[groups.first_indices]).sample_distances(1)[:, 0])


def limit_neighbor_count(neighbor_count: int, groups: RowGroups) -> int:
    """Return the number of distinct rows that each row takes as candidates."""
    distinct_count = len(groups.row_counts)
    if has_few_distinct_rows(groups):
        return max(distinct_count - 1, 1)
    if 2 * distinct_count <= len(groups.group_indices):
        return min(neighbor_count, int(_MAX_NEIGHBOR_FRACTION * distinct_count))
    return min(neighbor_count, distinct_count - 1)


def estimate_density(search: NeighborSearch, groups: RowGroups, neighbor_count: int) -> Density:
    """Estimate the density at the distinct rows `search.points` from their multiplicities."""
    row_counts = groups.row_counts.astype(float)
    if len(row_counts) == 1:
        return Density(row_counts, row_counts, np.ones(1))
    neighbors = search.find_tied_neighbors(None, neighbor_count)
    nearest_distances = neighbors.ranked_distances[:, 0]
    if has_few_distinct_rows(groups):
        return Density(row_counts, row_counts, np.full(len(row_counts), nearest_distances.min()))

    counts = groups.reduced_counts.astype(float)
    # One row with far more copies than its neighbors would otherwise be a cluster inside theirs.
    largest_neighbor_counts = np.zeros(len(counts))
    np.maximum.at(largest_neighbor_counts, neighbors.rows, counts[neighbors.columns])
    multiplicities = np.minimum(counts, neighbor_count * largest_neighbor_counts)

    is_on_lattice = find_lattice_rows(nearest_distances)
    neighbor_counts = np.where(is_on_lattice, multiplicities, 1.0)
    step = max(nearest_distances.min(), compute_largest_step(search.points))
    bandwidths = _compute_bandwidths(neighbors, neighbor_counts, neighbor_counts - 1, step)

    # A row whose own copies fill its neighborhood does not extend across a gap to find others.
    replicate_counts = _average_neighbors(neighbors, np.where(is_on_lattice, 1.0, counts))
    is_filled = ~is_on_lattice & (counts > neighbor_count * replicate_counts)
    local_bandwidths = np.minimum(bandwidths, _average_neighbors(neighbors, bandwidths))
    bandwidths = np.where(is_filled, local_bandwidths, bandwidths)
    return Density(multiplicities, neighbor_counts, bandwidths)


def _compute_bandwidths(
    neighbors: TiedNeighbors, neighbor_counts: Array, copy_counts: Array, min_bandwidth: float
) -> Array:
    """Return the distance at which each query's copies and neighbors add up to the full count."""
    distances = neighbors.ranked_distances
    totals = np.cumsum(neighbor_counts[neighbors.ranked_indices], axis=1) + copy_counts[:, None]
    ranks = np.argmax(totals >= distances.shape[1], axis=1)
    radii = np.maximum(distances[np.arange(len(ranks)), ranks], min_bandwidth)
    return np.minimum(radii, distances[:, -1])


def _average_neighbors(neighbors: TiedNeighbors, values: Array) -> Array:
    """Return the geometric mean of positive `values` over each query's neighbors."""
    sums = np.bincount(neighbors.rows, neighbors.fractions * np.log(values)[neighbors.columns])
    return np.exp(sums / np.bincount(neighbors.rows, neighbors.fractions))


@dataclass(frozen=True, eq=False)
class TiedRule(AffinityRule):
    """A rule under which rows at the same distance split the last ranks equally."""

    def connect_points(self) -> tuple[Sparse, Array]:
        if len(self.search.points) == 1:
            return sparse.csr_array((1, 1)), np.ones(1)
        if self.bandwidth is not None:
            return super().connect_points()
        bandwidths = self._candidates.ranked_distances[:, self.neighbor_count - 1]
        return self.compute_affinities(bandwidths), bandwidths

    @property
    def copy_affinity(self) -> float:
        """The weight between equal rows.

        Under a neighbor count it is that of adjacent lattice cells, one bandwidth apart. A larger
        one would slow the random walk wherever the density is high.
        """
        return 1.0 if self.bandwidth else float(np.exp(-self._decay_rate))

    @cached_property
    def _candidates(self) -> TiedNeighbors:
        return self.search.find_tied_neighbors(None, self._candidate_count)

    def compute_affinities(self, bandwidths: Array) -> Sparse:
        """Return the symmetric weights between the points, for rules that rank neighbors."""
        if self.kind == "b_matching":
            matching = self._match_points()
            rows, columns = matching.nonzero()
            points = self.search.points
            distances = np.linalg.norm(points[rows] - points[columns], axis=1)
            radii = np.maximum(bandwidths[rows], bandwidths[columns])
            return _drop_zeros(replace_data(matching, self._compute_decay(distances, radii)))
        directed = self._weigh_candidates(self._candidates, bandwidths, bandwidths)
        if self.kind == "weighted_knn":
            return _drop_zeros((directed + directed.T) / 2)
        if self.kind == "mutual":
            return _drop_zeros(directed.minimum(directed.T))
        return _drop_zeros(directed.maximum(directed.T))

    def compute_query_affinities(self, queries: Array, density: Density) -> Sparse:
        """Return the weights from each of `queries` to the points."""
        if self.bandwidth is not None:
            return self.connect_queries(queries, density.bandwidths)
        candidates = self.search.find_tied_neighbors(queries, max(self._candidate_count, 1))
        nearest = candidates._replace(
            ranked_distances=candidates.ranked_distances[:, : self.neighbor_count],
            ranked_indices=candidates.ranked_indices[:, : self.neighbor_count],
        )
        radii = _compute_bandwidths(nearest, density.neighbor_counts, np.zeros(len(queries)), 0)
        radii = np.maximum(radii, density.bandwidths.min())
        return self._weigh_candidates(candidates, radii, density.bandwidths)

    def _weigh_candidates(
        self, candidates: TiedNeighbors, query_bandwidths: Array, bandwidths: Array
    ) -> Sparse:
        rows, columns, distances = candidates.rows, candidates.columns, candidates.distances
        radii = query_bandwidths[rows]
        weights = self._compute_weights(distances, radii, bandwidths[columns])
        weights *= candidates.fractions
        if self.kind != "self_tuning":
            weights *= self._compute_decay(distances, radii)
        shape = len(query_bandwidths), len(bandwidths)
        return sparse.csr_array((weights, (rows, columns)), shape)

    def _compute_decay(self, distances: Array, radii: Array) -> Array:
        decay = (radii / np.maximum(distances, radii)) ** _DECAY_EXPONENT
        if len(self.search.points) < MIN_RANKED_ROWS:
            # With so few rows, only the weak edges indicate which of them are similar.
            return decay
        return np.where(decay < self.tolerance, 0, decay)


def _drop_zeros(matrix: Sparse) -> Sparse:
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix

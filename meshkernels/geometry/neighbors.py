"""Nearest-neighbor search, and estimates of a manifold's dimension and volume from it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial, special

from meshkernels.arrays import Array, as_read_only
from meshkernels.errors import InputError
from meshkernels.geometry.repeats import TIE_TOLERANCE, group_repeated_rows, is_lattice
from meshkernels.jit import jit
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import get_thread_count, guard_openmp, make_slices, parallel_map
from meshkernels.validation import as_coordinates, as_count

# With more axes, the search is by brute force, with matrix products.
_MAX_KD_TREE_AXES = 12
_DISTANCE_SAMPLE_SIZE = 2000
_QUERIES_PER_CHUNK = 2048
_BYTES_PER_EDGE = 100
_MIN_POINTS_FOR_ESTIMATE = 4
# One-hot rows are all equidistant, and listing every tie would take quadratic memory.
_MAX_TIED_NEIGHBORS = 256


class TiedNeighbors(NamedTuple):
    """Each query's k nearest points, and any others that are as near as the kth."""

    ranked_distances: Array
    """The k smallest distances in ascending order, (query_count, k)."""
    ranked_indices: Array
    """The points at those distances, with ties broken arbitrarily."""
    rows: Array
    """The query of each pair, ties included."""
    columns: Array
    """The point of each pair."""
    distances: Array
    """The distance of each pair."""
    fractions: Array
    """The probability that a random tie-break puts the pair among the k nearest."""


class NeighborSearch:
    """A nearest-neighbor index on `points` (point_count, axis_count)."""

    def __init__(self, points: Array) -> None:
        self.points = points
        if points.shape[1] <= _MAX_KD_TREE_AXES:
            self._index = spatial.KDTree(points, balanced_tree=False)
        else:
            from sklearn.neighbors import NearestNeighbors

            # Centering avoids cancellation in distances that are computed from inner products.
            self._centroid = points.mean(axis=0)
            self._index = NearestNeighbors(algorithm="brute").fit(points - self._centroid)

    def find_nearest(self, queries: Array, neighbor_count: int) -> tuple[Array, Array]:
        """Return the ascending distances to each query's nearest points, and their indices."""
        task = f"a search for {neighbor_count:,} neighbors of each point"
        require_memory(_BYTES_PER_EDGE * len(queries) * neighbor_count, task, "use fewer neighbors")
        if not isinstance(self._index, spatial.KDTree):
            with guard_openmp():
                return self._index.kneighbors(queries - self._centroid, neighbor_count)
        ranks = np.arange(1, neighbor_count + 1)
        if queries is not self.points:
            return self._index.query(queries, ranks, workers=get_thread_count())
        # In the tree's order, consecutive queries visit nodes that are still in the cache.
        order = self._index.indices
        distances = np.empty((len(order), neighbor_count))
        indices = np.empty((len(order), neighbor_count), np.int32)

        def query_chunk(chunk: slice) -> None:
            rows = order[chunk]
            distances[rows], indices[rows] = self._index.query(queries.take(rows, axis=0), ranks)

        parallel_map(query_chunk, make_slices(len(order), _QUERIES_PER_CHUNK))
        return distances, indices

    def find_neighbors(self, neighbor_count: int) -> tuple[Array, Array]:
        """Return `find_nearest` for the indexed points, excluding each from its own neighbors."""
        distances, indices = self.find_nearest(self.points, neighbor_count + 1)
        # Among duplicates, a point may be listed at any rank, or not at all.
        rows = np.flatnonzero(indices[:, 0] != np.arange(len(indices)))
        is_self = indices[rows] == rows[:, None]
        is_self[~is_self.any(axis=1), 0] = True
        indices[rows, 1:] = indices[rows][~is_self].reshape(len(rows), neighbor_count)
        return distances[:, 1:], indices[:, 1:]

    def find_tied_neighbors(self, queries: Array | None, neighbor_count: int) -> TiedNeighbors:
        """Find the nearest distinct points. With no `queries`, find each point's among the rest."""
        first_rank = 1 if queries is None else 0
        queries = self.points if queries is None else queries
        max_query_size = min(neighbor_count + _MAX_TIED_NEIGHBORS, len(self.points) - first_rank)
        query_size = min(neighbor_count + 1, max_query_size)
        ranked_distances = np.empty((len(queries), neighbor_count))
        ranked_indices = np.empty((len(queries), neighbor_count), np.int64)
        pending_rows = np.arange(len(queries))
        chunks = []
        while len(pending_rows):
            distances, indices = self.find_nearest(queries[pending_rows], first_rank + query_size)
            if first_rank:
                distances, indices = _drop_query_index(distances, indices, pending_rows)
            ranked_distances[pending_rows] = distances[:, :neighbor_count]
            ranked_indices[pending_rows] = indices[:, :neighbor_count]
            fractions = _split_ties(distances, neighbor_count)
            is_complete = (fractions[:, -1] == 0) | (query_size == max_query_size)
            is_pair = (fractions > 0) & is_complete[:, None]
            rows = pending_rows.repeat(is_pair.sum(axis=1))
            chunks.append((rows, indices[is_pair], distances[is_pair], fractions[is_pair]))
            pending_rows = pending_rows[~is_complete]
            query_size = min(2 * query_size, max_query_size)
        pairs = (np.concatenate(arrays) for arrays in zip(*chunks, strict=True))
        return TiedNeighbors(ranked_distances, ranked_indices, *pairs)

    def find_within_radius(self, queries: Array, radius: float) -> tuple[Array, Array, Array]:
        """Return the query index, the point index and the distance of each pair within `radius`."""
        self._require_pair_memory(queries, radius)
        return self._query_radius(queries, radius)

    def find_pairs(self, radius: float) -> tuple[Array, Array]:
        """Return the unordered pairs (pair_count, 2) within `radius`, and their distances."""
        self._require_pair_memory(self.points, radius)
        if not isinstance(self._index, spatial.KDTree):
            rows, columns, distances = self._query_radius(self.points, radius)
            is_upper = rows < columns
            return np.column_stack([rows, columns]).astype(np.int64)[is_upper], distances[is_upper]
        pairs = self._index.query_pairs(radius, output_type="ndarray").astype(np.int64, copy=False)
        return pairs, _measure_pairs(as_read_only(self.points), pairs, np.empty(len(pairs)))

    def _require_pair_memory(self, queries: Array, radius: float) -> None:
        sample = queries[:: len(queries) // 200 + 1]
        pair_count = len(self._query_radius(sample, radius)[0]) * len(queries) / len(sample)
        task = f"a graph of {pair_count:,.0f} edges"
        require_memory(_BYTES_PER_EDGE * pair_count, task, "use a smaller bandwidth")

    def _query_radius(self, queries: Array, radius: float) -> tuple[Array, Array, Array]:
        if isinstance(self._index, spatial.KDTree):
            tree = spatial.KDTree(queries)
            pairs = tree.sparse_distance_matrix(self._index, radius, output_type="ndarray")
            return pairs["i"].astype(np.int32), pairs["j"].astype(np.int32), pairs["v"].copy()
        with guard_openmp():
            graph = self._index.radius_neighbors_graph(queries - self._centroid, radius, "distance")
        graph = graph.tocoo()
        return graph.row, graph.col, graph.data

    def sample_distances(self, neighbor_count: int) -> Array:
        """Return the distances from a fixed random sample of the points to their neighbors."""
        rows = np.random.default_rng(0).permutation(len(self.points))[:_DISTANCE_SAMPLE_SIZE]
        return self.find_nearest(self.points[rows], neighbor_count + 1)[0][:, 1:]

    def compute_radii(self, neighbor_count: int) -> Array:
        """Return each point's distance to its kth neighbor, in an unspecified order."""
        if not isinstance(self._index, spatial.KDTree):
            return self.find_neighbors(neighbor_count)[0][:, -1]
        queries = self.points.take(self._index.indices, axis=0)
        return self._index.query(queries, [neighbor_count + 1], workers=get_thread_count())[0]

    def estimate_dim(self, has_repeats: bool = False) -> int:
        """Return `estimate_dimension`, rounded to a positive integer."""
        neighbor_count = min(20, len(self.points) - 1)
        return max(round(_estimate_search_dimension(self, neighbor_count, has_repeats)), 1)


def _drop_query_index(distances: Array, indices: Array, queries: Array) -> tuple[Array, Array]:
    """Remove each point from its neighbors, where round-off need not have put it first."""
    is_other = indices != queries[:, None]
    is_other[is_other.all(axis=1), 0] = False
    # Distances from products can be zero between distinct points.
    distances = np.maximum(distances[:, 1:], np.finfo(float).eps * (distances.max() or 1))
    return distances, indices[is_other].reshape(distances.shape)


def _split_ties(distances: Array, neighbor_count: int) -> Array:
    """Return the probability that each of the ascending `distances` is among the k smallest."""
    radii = distances[:, neighbor_count - 1, None]
    is_inside = distances < radii * (1 - TIE_TOLERANCE)
    is_tied = ~is_inside & (distances <= radii * (1 + TIE_TOLERANCE))
    tied_fractions = (neighbor_count - is_inside.sum(axis=1)) / is_tied.sum(axis=1)
    return np.select([is_inside, is_tied], [1.0, tied_fractions[:, None]])


@jit
def _measure_pairs(points: Array, pairs: Array, distances: Array) -> Array:
    for pair in range(len(pairs)):
        first, second = np.uint64(pairs[pair, 0]), np.uint64(pairs[pair, 1])
        squared_distance = 0.0
        for axis in range(points.shape[1]):
            squared_distance += (points[first, axis] - points[second, axis]) ** 2
        distances[pair] = np.sqrt(squared_distance)
    return distances


def compute_diameter(points: Array) -> float:
    """Return the diameter of the bounding ball at the centroid, which is rotation invariant."""
    return float(2 * np.linalg.norm(points - points.mean(axis=0), axis=1).max())


def compute_ball_volume(dim: float) -> float:
    """Return the volume of the unit ball in `dim` dimensions."""
    return float(np.exp(dim / 2 * np.log(np.pi) - special.gammaln(dim / 2 + 1)))


def _search_distinct_rows(points: ArrayLike, n_neighbors: int) -> tuple[NeighborSearch, int, bool]:
    """Return a search among the distinct rows, the neighbor count, and whether rows repeat."""
    rows = as_coordinates(points, "point", copy=False)
    groups = group_repeated_rows(rows)
    if groups is not None:
        rows = rows[groups.first_indices]
    if len(rows) < _MIN_POINTS_FOR_ESTIMATE:
        raise InputError(
            f"expected at least {_MIN_POINTS_FOR_ESTIMATE} distinct points; got {len(rows)}"
        )
    neighbor_count = min(as_count(n_neighbors, "n_neighbors", 2), len(rows) - 1)
    return NeighborSearch(rows), neighbor_count, groups is not None


def _count_lattice_balls(search: NeighborSearch, neighbor_count: int) -> tuple[Array, Array] | None:
    """Return the radii of balls around sampled points, and the points in each, if on a lattice.

    Both have shape (sample_size, neighbor_count). The center counts as one point, and each point on
    the boundary as a half, which makes the count close to the ball's volume over a cell's.
    """
    if len(search.points) < _MIN_POINTS_FOR_ESTIMATE:
        return None
    distances = search.sample_distances(min(4 * neighbor_count, len(search.points) - 1))
    if not is_lattice(distances[:, 0]):
        return None
    radii = distances[:, :neighbor_count]
    point_counts = np.ones(radii.shape)
    for column in distances.T:
        point_counts += np.where(column[:, None] < radii * (1 - TIE_TOLERANCE), 0.5, 0)
        point_counts += np.where(column[:, None] <= radii * (1 + TIE_TOLERANCE), 0.5, 0)
    return radii, point_counts


def _estimate_search_dimension(
    search: NeighborSearch, neighbor_count: int, has_repeats: bool
) -> float:
    """Return `estimate_dimension` for the distinct points of a `search`."""
    axis_count = search.points.shape[1]
    balls = _count_lattice_balls(search, neighbor_count) if has_repeats else None
    if balls is None:
        return _estimate_poisson_dimension(search.sample_distances(neighbor_count), axis_count)
    # A lattice is not a Poisson process, so fit the slope of log count against log radius.
    log_radii, log_counts = np.log(balls)
    log_counts -= log_counts.mean(axis=1, keepdims=True)
    covariance = np.sum(log_radii * log_counts)
    if np.ptp(log_counts) == 0 or covariance <= 0:
        return float(axis_count)
    return float(min(np.sum(log_counts**2) / covariance, axis_count))


def _estimate_poisson_dimension(distances: Array, axis_count: int) -> float:
    """Return the maximum-likelihood dimension from ascending `distances`, ignoring duplicates."""
    inner_distances = distances[:, :-1]
    radii = np.broadcast_to(distances[:, -1:], inner_distances.shape)
    is_distinct = inner_distances > 1e-7 * radii
    log_ratios = np.log(radii[is_distinct] / inner_distances[is_distinct])
    if not log_ratios.any():
        return float(axis_count)
    return float(min(len(log_ratios) / log_ratios.sum(), axis_count))


def estimate_dimension(points: ArrayLike, n_neighbors: int = 20) -> float:
    """Estimate the intrinsic dimension of the manifold that `points` lie on.

    The maximum-likelihood estimate under a Poisson process is one over the mean of
    `log(r_k / r_j)` for j < k, where r_j is the distance to the jth neighbor. For repeated rows on
    a lattice, the estimate is the slope of log point count against log radius.

    Parameters
    ----------
    points : array_like of shape (point_count, axis_count)
        Coordinates, in any one unit of length. Equal rows count once.
    n_neighbors : int, default 20
        The k above, at least 2. It sets the scale at which the dimension is measured.

    Returns
    -------
    float
        The dimension, at most `axis_count`.

    Raises
    ------
    InputError
        If a coordinate is not finite, or there are fewer than 4 distinct points.
    """
    return _estimate_search_dimension(*_search_distinct_rows(points, n_neighbors))


def estimate_volume(points: ArrayLike, dim: int | None = None, n_neighbors: int = 10) -> float:
    """Estimate the volume of a manifold from random `points` of any density on it.

    Each point contributes 1/k of the volume of the ball that extends to its kth neighbor. A
    boundary biases the estimate upward.

    Parameters
    ----------
    points : array_like of shape (point_count, axis_count)
        Coordinates, in any one unit of length. Equal rows count once.
    dim : int, optional
        The manifold's dimension. By default it is estimated.
    n_neighbors : int, default 10
        The k above, at least 2.

    Returns
    -------
    float
        The volume, in units of length to the power `dim`.

    Raises
    ------
    InputError
        If a coordinate is not finite, or there are fewer than 4 distinct points.
    """
    search, neighbor_count, has_repeats = _search_distinct_rows(points, n_neighbors)
    dim = search.estimate_dim(has_repeats) if dim is None else as_count(dim, "dim")
    unit_volume = compute_ball_volume(dim)
    balls = _count_lattice_balls(search, neighbor_count) if has_repeats else None
    if balls is not None:
        radii, point_counts = balls
        cell_volumes = unit_volume * (radii**dim).sum(axis=1) / point_counts.sum(axis=1)
        return float(cell_volumes.mean() * len(search.points))
    return float(unit_volume * (search.compute_radii(neighbor_count) ** dim).sum() / neighbor_count)

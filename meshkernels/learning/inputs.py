"""The estimators' inputs: a data matrix with a row for each point, or a space."""

from typing import Any, TypeGuard

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.repeats import group_repeated_rows
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.graph import Graph, Laplacian, make_unchecked_graph
from meshkernels.spaces.neighbor_graph import NeighborGraph
from meshkernels.spaces.sites import Sites


def resolve_space(estimator: Any, data: Any, laplacian: Laplacian = "random_walk") -> DiscreteSpace:
    """Return `data` if it is a space, or else the neighbor graph that `estimator` specifies."""
    vars(estimator).pop("n_features_in_", None)
    if isinstance(data, DiscreteSpace):
        return data
    if isinstance(data, Space):
        raise InputError(f"X is {data!r}, which has no vertices; pass its mesh() or its sample()")
    if sparse.issparse(data):
        raise InputError("sparse X is not supported; for an adjacency matrix, pass Graph(X)")
    points = validate_data(estimator, data, dtype=np.float64, ensure_min_samples=2)
    neighbor_count = estimator.n_neighbors
    if neighbor_count is None:
        # Among few points, ten neighbors would connect separate classes.
        groups = group_repeated_rows(points)
        row_count = len(points) if groups is None else groups.reduced_counts.sum()
        neighbor_count = int(np.clip(row_count // 20, 6, 10))
    if isinstance(neighbor_count, int | np.integer):
        neighbor_count = min(neighbor_count, len(points) - 1)
    return NeighborGraph(points, estimator.graph, neighbor_count, laplacian=laplacian)


def has_repeats(space: DiscreteSpace) -> TypeGuard[NeighborGraph]:
    """Return whether `space` is a neighbor graph in which equal rows share an unknown."""
    return isinstance(space, NeighborGraph) and space.has_repeats


def get_coordinates(space: DiscreteSpace) -> Array:
    """Return a neighbor graph's data matrix, or any other space's positions, which may be empty."""
    return getattr(space, "points", space.positions)


def is_fitted_to_matrix(estimator: BaseEstimator) -> bool:
    """Return whether `estimator` predicts at new rows, rather than at points of a space."""
    return hasattr(estimator, "n_features_in_")


def validate_new_rows(estimator: BaseEstimator, data: Any) -> Array:
    """Return `data` as a float matrix, after checking that it has the fitted columns."""
    return validate_data(estimator, data, dtype=np.float64, reset=False)


def locate_sites(space: DiscreteSpace, points: Any) -> Sites:
    """Locate `points` on `space`. None, or `space` itself, selects every vertex."""
    return space.locate(None if points is space else points)


def require_discrete(space: object) -> None:
    """Raise `InputError` unless `space` has vertices."""
    if not isinstance(space, DiscreteSpace):
        raise InputError(f"space must be a mesh, a cloud or a graph; got {space!r:.60}")


def as_graph(space: DiscreteSpace, laplacian: Laplacian) -> tuple[Graph, Array]:
    """Return the graph of a space's edge weights, and each vertex's node index, or -1."""
    require_discrete(space)
    if isinstance(space, Graph):
        is_same = space.laplacian == laplacian and len(space.free) == space.size
        graph = space if is_same else make_unchecked_graph(space.reduced_adjacency, laplacian)
    else:
        stiffness = space.pencil.stiffness
        graph = Graph((sparse.diags_array(stiffness.diagonal()) - stiffness).maximum(0), laplacian)
    return graph, space.unknowns


def extend_to_rows(
    graph: NeighborGraph,
    values: Array,
    rows: Array,
    column_scales: Array | float = 1.0,
    node_scales: Array | None = None,
) -> Array:
    """Extend `values` (size, columns) to new `rows`, as a scaled weighted mean of their neighbors.

    A row that equals a point of `graph` gets that point's values. `node_scales` scale the weights.
    """
    weights = graph.weights_to(rows)
    if node_scales is not None:
        weights = weights @ sparse.diags_array(node_scales)
    extended = weights @ values / weights.sum(axis=1)[:, None] * column_scales
    nearest_indices = graph.nearest(rows)
    is_fitted_row = (graph.points[nearest_indices] == rows).all(axis=1)
    extended[is_fitted_row] = values[nearest_indices[is_fitted_row]]
    return extended

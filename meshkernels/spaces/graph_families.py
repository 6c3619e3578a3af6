"""Graphs whose spectra are known in closed form."""

from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.memory import require_space_memory
from meshkernels.spaces.graph import Graph, Laplacian
from meshkernels.validation import as_count


class KnownGraph(NamedTuple):
    """A graph, and the exact eigenvalues of its Laplacian.

    Attributes
    ----------
    graph : Graph
        The graph.
    eigenvalues : ndarray of shape (graph.size,)
        All the eigenvalues, in ascending order.
    """

    graph: Graph
    eigenvalues: Array


def _make_known_graph(
    edges: Array, laplacian: Laplacian, unnormalized_values: Array, normalized_values: Array
) -> KnownGraph:
    values = unnormalized_values if laplacian == "unnormalized" else normalized_values
    return KnownGraph(Graph.from_edges(edges, laplacian=laplacian), np.sort(values).astype(float))


def cycle_graph(n: int, laplacian: Laplacian = "unnormalized") -> KnownGraph:
    """Build a cycle.

    The eigenvalues are `2 − 2 cos(2πj/n)` for 0 ≤ j < n, or half that if normalized.

    Parameters
    ----------
    n : int
        The node count, at least 3.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
        The graph's Laplacian. The last two have the same, normalized eigenvalues.

    Returns
    -------
    KnownGraph
        The graph, with unit weights, and all its eigenvalues.

    Raises
    ------
    InputError
        If a node count is not an integer, or is too small.
    """
    require_space_memory(as_count(n, "n", 3), "edges")
    indices = np.arange(n)
    edges = np.column_stack([indices, (indices + 1) % n])
    values = 4 * np.sin(np.pi * indices / n) ** 2
    return _make_known_graph(edges, laplacian, values, values / 2)


def path_graph(n: int, laplacian: Laplacian = "unnormalized") -> KnownGraph:
    """Build a path.

    The eigenvalues are `2 − 2 cos(πj/n)` for 0 ≤ j < n, or `1 − cos(πj/(n − 1))` if normalized.

    Parameters
    ----------
    n : int
        The node count, at least 2.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
        The graph's Laplacian. The last two have the same, normalized eigenvalues.

    Returns
    -------
    KnownGraph
        The graph, with unit weights, and all its eigenvalues.

    Raises
    ------
    InputError
        If a node count is not an integer, or is too small.
    """
    require_space_memory(as_count(n, "n", 2), "edges")
    indices = np.arange(n)
    edges = np.column_stack([indices[:-1], indices[1:]])
    values = 4 * np.sin(np.pi * indices / (2 * n)) ** 2
    normalized_values = 2 * np.sin(np.pi * indices / (2 * n - 2)) ** 2
    return _make_known_graph(edges, laplacian, values, normalized_values)


def complete_graph(n: int, laplacian: Laplacian = "unnormalized") -> KnownGraph:
    """Build a complete graph.

    The eigenvalues are 0 and, n − 1 times, n; or `n/(n − 1)` if normalized.

    Parameters
    ----------
    n : int
        The node count, at least 2.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
        The graph's Laplacian. The last two have the same, normalized eigenvalues.

    Returns
    -------
    KnownGraph
        The graph, with unit weights, and all its eigenvalues.

    Raises
    ------
    InputError
        If a node count is not an integer, or is too small.
    """
    require_space_memory(as_count(n, "n", 2) * (n - 1) / 2, "edges")
    edges = np.column_stack(np.triu_indices(n, 1))
    values = np.repeat([0, n], [1, n - 1])
    return _make_known_graph(edges, laplacian, values, values / (n - 1))


def complete_bipartite_graph(m: int, n: int, laplacian: Laplacian = "unnormalized") -> KnownGraph:
    """Build a complete bipartite graph.

    The eigenvalues are 0, n (m − 1 times), m (n − 1 times) and m + n; or 0, 1 and 2 if normalized.

    Parameters
    ----------
    m, n : int
        The node counts of the first and the second part, each at least 1.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
        The graph's Laplacian. The last two have the same, normalized eigenvalues.

    Returns
    -------
    KnownGraph
        The graph, with unit weights, and all its eigenvalues.

    Raises
    ------
    InputError
        If a node count is not an integer, or is too small.
    """
    require_space_memory(as_count(m, "m") * as_count(n, "n"), "edges")
    edges = np.indices((m, n)).reshape(2, -1).T + np.array([0, m])
    multiplicities = [1, m - 1, n - 1, 1]
    values = np.repeat([0, n, m, m + n], multiplicities)
    return _make_known_graph(edges, laplacian, values, np.repeat([0, 1, 1, 2], multiplicities))


def star_graph(n: int, laplacian: Laplacian = "unnormalized") -> KnownGraph:
    """Build a star, with node 0 at its center.

    The eigenvalues are 0, 1 (n − 2 times) and n; or 0, 1 and 2 if normalized.

    Parameters
    ----------
    n : int
        The node count, at least 2.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
        The graph's Laplacian. The last two have the same, normalized eigenvalues.

    Returns
    -------
    KnownGraph
        The graph, with unit weights, and all its eigenvalues.

    Raises
    ------
    InputError
        If a node count is not an integer, or is too small.
    """
    return complete_bipartite_graph(1, as_count(n, "n", 2) - 1, laplacian)

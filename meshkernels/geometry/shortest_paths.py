"""Shortest-path distances along a graph's edges."""

import numpy as np
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse


def compute_path_lengths(edge_lengths: Sparse, sources: Array, from_nearest: bool = False) -> Array:
    """Return the distances (node_count, source_count), or with `from_nearest` their row minima."""
    return csgraph.dijkstra(edge_lengths, indices=sources, min_only=from_nearest).T


def find_farthest_per_label(distances: Array, labels: Array) -> Array:
    """Return, for each label in ascending order, its first node of maximum distance."""
    max_distances = np.zeros(labels.max() + 1)
    np.maximum.at(max_distances, labels, distances)
    nodes = np.flatnonzero(distances == max_distances[labels])
    return nodes[np.unique(labels[nodes], return_index=True)[1]]


def compute_landmark_hops(adjacency: Sparse, landmark_count: int = 12) -> Array:
    """Embed nodes by their component and their hop distances to farthest-point landmarks."""
    labels = csgraph.connected_components(adjacency, directed=False)[1]
    columns = [labels * float(len(labels))]
    nearest_distances = np.full(len(labels), np.inf)
    for _ in range(landmark_count):
        landmarks = find_farthest_per_label(nearest_distances, labels)
        distances = csgraph.dijkstra(adjacency, indices=landmarks, unweighted=True, min_only=True)
        columns.append(distances)
        nearest_distances = np.minimum(nearest_distances, distances)
    return np.column_stack(columns)

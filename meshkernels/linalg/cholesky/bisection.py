"""Recursive bisection of a weighted graph, for platforms on which PyMetis is not installed.

Each bisection is the best of several runs of greedy graph growing (Karypis and Kumar, SIAM J. Sci.
Comput. 20, 1998). The quotient graph of patches is small, and `separators` refines the cuts.
"""

import heapq

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.jit import jit

_SEED_COUNT = 8
_MIN_SIDE_FRACTION = 0.3


def partition_graph(adjacency: Sparse, vertex_weights: Array, part_count: int) -> Array:
    """Return each vertex's part, whose bits are its sides in successive bisections.

    `adjacency` is symmetric, with integer weights and no diagonal. `part_count` is a power of two.
    """
    parts = np.zeros(len(vertex_weights), np.int32)
    if part_count == 1 or len(vertex_weights) < 2:
        return parts
    indptr = adjacency.indptr.astype(np.int64)
    indices = adjacency.indices.astype(np.int64)
    seeds = np.unique(np.linspace(0, len(parts) - 1, _SEED_COUNT).astype(np.int64))
    regions = [
        _grow_region(indptr, indices, adjacency.data, vertex_weights, seed) for seed in seeds
    ]
    _, region = min(regions, key=lambda result: result[0])
    is_in_region = np.zeros(len(parts), bool)
    is_in_region[region] = True
    for side, first_part in ((is_in_region, 0), (~is_in_region, part_count // 2)):
        subgraph = sparse.csr_array(adjacency[side][:, side])
        parts[side] = first_part + partition_graph(subgraph, vertex_weights[side], part_count // 2)
    return parts


@jit
def _grow_region(
    indptr: Array, indices: Array, edge_weights: Array, vertex_weights: Array, seed: int
) -> tuple[float, Array]:
    """Grow a region from `seed`, and return the ratio cut and the vertices of its best prefix."""
    vertex_count = len(vertex_weights)
    total_weight = vertex_weights.sum()
    degrees = np.zeros(vertex_count, np.int64)
    for vertex in range(vertex_count):
        degrees[vertex] = edge_weights[indptr[vertex] : indptr[vertex + 1]].sum()
    weights_to_region = np.zeros(vertex_count, np.int64)
    is_in_region = np.zeros(vertex_count, np.bool_)
    region = np.empty(vertex_count, np.int64)
    # Entries are (increase in the cut weight, insertion step, vertex).
    heap = [(0, 0, seed)]
    region_size = region_weight = cut_weight = next_seed = 0
    best_ratio = np.inf
    best_size = 1
    while region_weight < (1 - _MIN_SIDE_FRACTION) * total_weight:
        if heap:
            vertex = heapq.heappop(heap)[2]
        else:
            # The component is exhausted.
            vertex = next_seed
            next_seed += 1
        if is_in_region[vertex]:
            continue
        is_in_region[vertex] = True
        region[region_size] = vertex
        region_size += 1
        region_weight += vertex_weights[vertex]
        cut_weight += degrees[vertex] - 2 * weights_to_region[vertex]
        for entry in range(indptr[vertex], indptr[vertex + 1]):
            neighbor = indices[entry]
            if not is_in_region[neighbor]:
                weights_to_region[neighbor] += edge_weights[entry]
                cut_increase = degrees[neighbor] - 2 * weights_to_region[neighbor]
                heapq.heappush(heap, (cut_increase, region_size, neighbor))
        if region_weight >= _MIN_SIDE_FRACTION * total_weight and region_size < vertex_count:
            ratio = (cut_weight + 1) / (region_weight * (total_weight - region_weight))
            if ratio < best_ratio:
                best_ratio = ratio
                best_size = region_size
    return best_ratio, region[:best_size]

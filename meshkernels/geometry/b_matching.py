"""Approximate minimum-cost b-matching: a subgraph in which every node has the same degree.

Node potentials approximate the dual of the linear relaxation. Edges are selected greedily by
reduced cost, and shortest augmenting paths then complete the nodes whose degree is too low.
"""

import heapq

import numpy as np

from meshkernels.arrays import Array
from meshkernels.jit import jit

_DUAL_ASCENT_SWEEP_COUNT = 25


def solve_b_matching(endpoints: Array, costs: Array, node_count: int, degree: int) -> Array:
    """Return a mask of the distinct edges `endpoints` (2, edge_count), up to `degree` per node."""
    rows = endpoints.ravel()
    order = np.argsort(rows, kind="stable")
    indptr = np.searchsorted(rows[order], np.arange(node_count + 1))
    neighbors = endpoints[::-1].ravel()[order].astype(np.int64)
    edges = order % len(costs)
    potentials = _compute_potentials(indptr, neighbors, costs[edges], degree)
    reduced_costs = costs - potentials[endpoints].sum(axis=0)
    deficits = np.full(node_count, degree)
    cost_order = np.argsort(reduced_costs, kind="stable")
    is_matched = _match_greedily(endpoints.astype(np.int64), cost_order, deficits)
    _augment_matching(indptr, neighbors, edges, np.abs(reduced_costs), is_matched, deficits)
    return is_matched


@jit
def _compute_potentials(indptr: Array, neighbors: Array, costs: Array, degree: int) -> Array:
    """Set each node's potential in turn so that `degree` of its reduced costs are negative."""
    potentials = np.zeros(len(indptr) - 1)
    lowest_costs = np.empty(degree + 1)
    for _ in range(_DUAL_ASCENT_SWEEP_COUNT):
        for node in range(len(potentials)):
            lowest_costs[:] = np.inf
            for entry in range(indptr[node], indptr[node + 1]):
                cost = costs[entry] - potentials[neighbors[entry]]
                if cost < lowest_costs[degree]:
                    rank = degree
                    while rank and lowest_costs[rank - 1] > cost:
                        lowest_costs[rank] = lowest_costs[rank - 1]
                        rank -= 1
                    lowest_costs[rank] = cost
            if np.isfinite(lowest_costs[degree]):
                potentials[node] = (lowest_costs[degree - 1] + lowest_costs[degree]) / 2
    return potentials


@jit
def _match_greedily(endpoints: Array, order: Array, deficits: Array) -> Array:
    is_matched = np.zeros(len(order), np.bool_)
    for edge in order:
        if deficits[endpoints[0, edge]] and deficits[endpoints[1, edge]]:
            is_matched[edge] = True
            deficits[endpoints[0, edge]] -= 1
            deficits[endpoints[1, edge]] -= 1
    return is_matched


@jit
def _augment_matching(
    indptr: Array, neighbors: Array, edges: Array, costs: Array, is_matched: Array, deficits: Array
) -> None:
    """Find augmenting paths by Dijkstra's algorithm, and flip their edges in `is_matched`.

    From state `2 · node` a path takes an unmatched edge, and from `2 · node + 1` a matched one.
    """
    last_visits, parents, parent_edges = np.full((3, 2 * len(deficits)), -1)
    search_id = 0
    for source in range(len(deficits)):
        has_path = True
        while deficits[source] and has_path:
            queue = [(0.0, 2 * source, -1, -1)]
            has_path = False
            search_id += 1
            while queue:
                cost, state, parent, edge = heapq.heappop(queue)
                if last_visits[state] == search_id:
                    continue
                # A path around an odd cycle must not reuse one of its own edges.
                ancestor = parent if last_visits[state ^ 1] == search_id else -1
                while ancestor >= 0 and parent_edges[ancestor] != edge:
                    ancestor = parents[ancestor]
                if ancestor >= 0:
                    continue
                last_visits[state] = search_id
                parents[state] = parent
                parent_edges[state] = edge
                node, parity = divmod(state, 2)
                if parity and deficits[node] >= (2 if node == source else 1):
                    deficits[source] -= 1
                    deficits[node] -= 1
                    while parents[state] >= 0:
                        is_matched[parent_edges[state]] = not is_matched[parent_edges[state]]
                        state = parents[state]
                    has_path = True
                    break
                for entry in range(indptr[node], indptr[node + 1]):
                    next_state = 2 * neighbors[entry] + 1 - parity
                    edge = edges[entry]
                    if is_matched[edge] == parity and last_visits[next_state] != search_id:
                        heapq.heappush(queue, (cost + costs[edge], next_state, state, edge))

"""The assignment of supernodes to threads, and of their frontal matrices to workspace offsets."""

from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.jit import jit
from meshkernels.linalg.cholesky.symbolic import EliminationTree

# The cost model: f²k operations for k pivots in a front of size f, plus these overheads.
_OVERHEAD_PER_FRONT_ENTRY = 20.0
_OVERHEAD_PER_SUPERNODE = 2e4
# Below this cost, about a millisecond, starting threads takes longer than it saves.
_MIN_COST_FOR_THREADS = 5e7
_MIN_SUBTREES_PER_THREAD = 3


class Schedule(NamedTuple):
    """Stages run in sequence. A stage's tasks, each an array of supernodes, run in parallel."""

    stages: list[list[Array]]
    offsets: Array  # the workspace offset of each supernode's f × (f + k) frontal matrix
    workspace_size: int


def build_schedule(tree: EliminationTree, thread_count: int) -> Schedule:
    """Schedule entire subtrees first, balanced by cost, then their ancestors level by level."""
    pivot_counts = np.diff(tree.column_starts)
    front_sizes = np.diff(tree.front_starts)
    costs = front_sizes**2 * (pivot_counts + _OVERHEAD_PER_FRONT_ENTRY) + _OVERHEAD_PER_SUPERNODE
    if costs.sum() < _MIN_COST_FOR_THREADS:
        thread_count = 1
    max_cost = np.inf
    if thread_count > 1:
        max_cost = costs.sum() / (_MIN_SUBTREES_PER_THREAD * thread_count)
    levels, subtree_roots = _split_into_subtrees(tree.parents, costs, max_cost)
    is_root = subtree_roots == np.arange(len(subtree_roots))
    subtree_costs = np.bincount(subtree_roots, costs)
    thread_of_root = np.zeros(len(subtree_roots), np.int64)
    stages = []
    for level in range(levels.max() + 1):
        roots = np.flatnonzero(is_root & (levels == level))
        loads = [0.0] * thread_count
        for root in roots[np.argsort(-subtree_costs[roots])]:
            thread_of_root[root] = thread = loads.index(min(loads))
            loads[thread] += subtree_costs[root]
        thread_of_node = np.where(levels == level, thread_of_root[subtree_roots], -1)
        tasks = [np.flatnonzero(thread_of_node == thread) for thread in range(thread_count)]
        stages.append([task for task in tasks if len(task)])

    # A subtree root's front outlives its task, so it is not reused. The rest use a stack per task.
    sizes = front_sizes * (front_sizes + pivot_counts)
    offsets = _compute_stack_offsets(tree.parents, sizes, is_root)
    offsets[is_root] = np.cumsum(sizes[is_root]) - sizes[is_root]
    workspace_size = sizes[is_root].sum()
    for task in stages[0]:
        stack_nodes = task[~is_root[task]]
        offsets[stack_nodes] += workspace_size
        workspace_size = (offsets + sizes)[stack_nodes].max(initial=workspace_size)
    return Schedule(stages, offsets, int(workspace_size))


@jit
def _split_into_subtrees(parents: Array, costs: Array, max_cost: float) -> tuple[Array, Array]:
    """Return each node's level, and the root of its largest subtree within `max_cost` or itself."""
    subtree_costs = costs.copy()
    levels = np.full(len(parents), 0)
    for node in range(len(parents)):
        if parents[node] >= 0:
            subtree_costs[parents[node]] += subtree_costs[node]
    for node in range(len(parents)):
        parent = parents[node]
        if parent >= 0 and subtree_costs[parent] > max_cost:
            levels[parent] = max(levels[parent], levels[node] + 1)
    roots = np.full(len(parents), 0)
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        roots[node] = roots[parent] if parent >= 0 and levels[parent] == 0 else node
    return levels, roots


@jit
def _compute_stack_offsets(parents: Array, sizes: Array, is_root: Array) -> Array:
    """Allocate each front after its parent's and earlier siblings', whose lifetimes overlap."""
    offsets = np.full(len(parents), 0)
    child_size_sums = np.full(len(parents), 0)
    for node in range(len(parents)):
        if not is_root[node]:
            offsets[node] = child_size_sums[parents[node]]
            child_size_sums[parents[node]] += sizes[node]
    for node in range(len(parents) - 1, -1, -1):
        parent = parents[node]
        if not (is_root[node] or is_root[parent]):
            offsets[node] += offsets[parent] + sizes[parent]
    return offsets

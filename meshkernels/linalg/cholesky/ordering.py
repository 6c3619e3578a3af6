"""Fill-reducing orderings by nested dissection.

A surface's separators are much longer than a patch of vertices, so METIS only bisects the quotient
graph of the patches, and `separators` refines each cut on the vertices. That is several times
faster than METIS on the full graph, which is used for graphs that are not surface-like. Without
PyMetis, `bisection` partitions the patches of every graph.
"""

from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array
from meshkernels.jit import jit
from meshkernels.linalg.cholesky.bisection import partition_graph
from meshkernels.linalg.cholesky.separators import allocate_workspace, dissect_graph
from meshkernels.parallel.threads import parallel_map

_MAX_PATCH_SIZE = 32
_MIN_MEAN_PART_SIZE = 600
# A patch has about six neighbors on a surface, and ten to fourteen in a solid.
_MAX_SURFACE_PATCH_DEGREE = 9
_MIN_SIZE_FOR_THREADS = 5000
_LEVELS_BEFORE_THREADS = 2  # bisection levels whose subgraphs become parallel tasks


def order_by_nested_dissection(indptr: Array, indices: Array) -> Array:
    """Return the row to eliminate at each step, from a symmetric pattern's uint32 CSR arrays."""
    size = len(indptr) - 1
    vertices, patch_starts = _grow_patches(indptr, indices)
    graph = permute_graph(indptr, indices, vertices)
    patch_sizes = np.diff(patch_starts)
    patch_of_vertex = np.repeat(np.arange(len(patch_sizes)), patch_sizes)
    patch_indptr, neighbors, weights = _build_patch_graph(*graph, patch_starts, patch_of_vertex)
    # Weighting by size discounts the small patches that fill the gaps between the full ones.
    degree_sum = patch_sizes.repeat(np.diff(patch_indptr)) @ patch_sizes[neighbors]
    mean_degree = degree_sum / (_MAX_PATCH_SIZE * size)
    if mean_degree > _MAX_SURFACE_PATCH_DEGREE and (pymetis := _import_pymetis()):
        adjacency = pymetis.CSRAdjacency(*(array.astype(np.int64) for array in graph))
        return vertices[np.asarray(pymetis.nested_dissection(adjacency)[0])]
    part_count = 2 ** int(np.log2(max(size / _MIN_MEAN_PART_SIZE, 1)))
    parts = _partition_patches(patch_indptr, neighbors, weights, patch_sizes, part_count)
    order = np.arange(size, dtype=np.uint32)
    state = (*graph, parts[patch_of_vertex], np.ones(size, np.uint8), np.zeros(size, np.int32))

    def dissect_range(bounds: Array, recursive: bool) -> Array:
        start, stop = bounds
        workspace = allocate_workspace(stop - start)
        return dissect_graph(state, order, start, stop, recursive, *workspace)

    ranges = np.array([[0, size]])
    if size > _MIN_SIZE_FOR_THREADS:
        for _ in range(_LEVELS_BEFORE_THREADS):
            subranges = parallel_map(partial(dissect_range, recursive=False), ranges)
            ranges = np.vstack([ranges[:0], *subranges])
    longest_first = np.argsort(ranges[:, 0] - ranges[:, 1])
    parallel_map(partial(dissect_range, recursive=True), ranges[longest_first])
    return vertices[order]


def _import_pymetis() -> ModuleType | None:
    """Return PyMetis, or None: it is a dependency only on platforms for which it has a wheel."""
    try:
        return import_module("pymetis")
    except ImportError:
        return None


def _partition_patches(
    indptr: Array, indices: Array, edge_weights: Array, patch_sizes: Array, part_count: int
) -> Array:
    """Return each patch's part in a recursive bisection of the graph of patches, as int32."""
    patch_count = len(patch_sizes)
    if part_count <= 2 or not len(edge_weights):
        return np.zeros(patch_count, np.int32)
    pymetis = _import_pymetis()
    if pymetis is None:
        adjacency = sparse.csr_array((edge_weights, indices, indptr), (patch_count, patch_count))
        return partition_graph(adjacency, patch_sizes, part_count)
    _, parts = pymetis.part_graph(
        part_count,
        pymetis.CSRAdjacency(indptr, indices),
        vweights=patch_sizes,
        eweights=edge_weights,
        recursive=True,
        options=pymetis.Options(ufactor=400, ncuts=2, niter=3),
    )
    return np.asarray(parts, np.int32)


@jit
def _grow_patches(indptr: Array, indices: Array) -> tuple[Array, Array]:
    """Return the vertices grouped into breadth-first patches, and the offset of each patch."""
    size = len(indptr) - 1
    order = np.empty(size, np.int64)
    is_assigned = np.zeros(size, np.int64)
    patch_starts = np.empty(size + 1, np.int64)
    seeds = np.empty(len(indices), np.int64)  # a queue of the neighbors of full patches
    head = tail = assigned_count = first_unassigned = patch_count = patch_stop = 0
    for step in range(size):
        if step == assigned_count:
            while head < tail and is_assigned[seeds[head]]:
                head += 1
            while is_assigned[first_unassigned]:
                first_unassigned += 1
            order[assigned_count] = seeds[head] if head < tail else first_unassigned
            is_assigned[order[assigned_count]] = 1
            patch_starts[patch_count] = assigned_count
            patch_stop = assigned_count + _MAX_PATCH_SIZE
            assigned_count += 1
            patch_count += 1
        for entry in range(indptr[order[step]], indptr[order[step] + 1]):
            neighbor = indices[entry]
            if not is_assigned[neighbor]:
                if assigned_count < patch_stop:
                    order[assigned_count] = neighbor
                    is_assigned[neighbor] = 1
                    assigned_count += 1
                else:
                    seeds[tail] = neighbor
                    tail += 1
    patch_starts[patch_count] = size
    return order, patch_starts[: patch_count + 1]


@jit
def permute_graph(indptr: Array, indices: Array, order: Array) -> tuple[Array, Array]:
    """Return the CSR arrays of the graph renumbered by `order`, without self-loops."""
    new_indptr = indptr.copy()
    new_indices = indices.copy()
    ranks = indptr.copy()
    entry_count = 0
    for row in range(len(order)):
        ranks[order[row]] = row
    for row in range(len(order)):
        for entry in range(indptr[order[row]], indptr[order[row] + 1]):
            new_indices[entry_count] = ranks[indices[entry]]
            # Branch-free: the next entry overwrites a self-loop.
            entry_count += new_indices[entry_count] != row
        new_indptr[row + 1] = entry_count
    return new_indptr, new_indices[:entry_count]


@jit
def _build_patch_graph(
    indptr: Array, indices: Array, patch_starts: Array, patch_of_vertex: Array
) -> tuple[Array, Array, Array]:
    """Return the quotient graph's CSR row pointers, indices and weights, which count edges."""
    patch_indptr = patch_starts.copy()
    last_seen = np.zeros(len(patch_starts), np.int64)  # 1 + each patch's last index in `neighbors`
    neighbors = np.empty(len(indices), np.int64)
    weights = np.empty(len(indices), np.int64)
    entry_count = 0
    for patch in range(len(patch_starts) - 1):
        for entry in range(indptr[patch_starts[patch]], indptr[patch_starts[patch + 1]]):
            neighbor = patch_of_vertex[indices[entry]]
            if neighbor != patch:
                if last_seen[neighbor] <= patch_indptr[patch]:
                    neighbors[entry_count] = neighbor
                    weights[entry_count] = 0
                    entry_count += 1
                    last_seen[neighbor] = entry_count
                weights[last_seen[neighbor] - 1] += 1
        patch_indptr[patch + 1] = entry_count
    return patch_indptr, neighbors[:entry_count], weights[:entry_count]

"""Grouping halfedges by edge, in linear time.

Halfedge `3f + i` runs from corner i of face f to corner i + 1. The lower and upper endpoints of an
edge are those with the smaller and the larger vertex index.
"""

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.errors import TooLargeError
from meshkernels.jit import get_prefetch_index, jit, jitable, prefetch
from meshkernels.parallel.threads import get_thread_count, parallel_map

# What `find_twins` gives where an edge has one face, and where it has more than two.
BOUNDARY_EDGE = -1
NON_MANIFOLD_EDGE = -2
_MIN_HALFEDGES_FOR_THREADS = 200_000
_MAX_THREAD_COUNT = 4
# Columns of the sorted halfedge records.
_LOWER, _UPPER, _HALFEDGE = range(3)
# Columns of a vertex's state: the last lower endpoint seen with it and their first halfedge or
# edge, then its numbers of lower and upper neighbors.
_LAST_LOWER, _LAST_EDGE, _LOWER_COUNT, _UPPER_COUNT = range(4)
# `_fill_symmetric_csr` reuses two for the row's next entry on each side of the diagonal.
_LOWER_CURSOR, _UPPER_CURSOR = range(2)


@jitable
def get_next_halfedge(halfedge: int) -> int:
    """Return the next halfedge around the same face."""
    return halfedge - 2 if halfedge % 3 == 2 else halfedge + 1


def find_twins(faces: Array) -> Array:
    """Return each halfedge's twin, or else `BOUNDARY_EDGE` or `NON_MANIFOLD_EDGE`."""
    vertex_count = faces.max(initial=0) + 1
    state = np.full((vertex_count, 2), -1, np.int32)
    twins = np.full(faces.size, BOUNDARY_EDGE)
    return _pair_halfedges(_sort_halfedges(faces, vertex_count), state, twins)


def assemble_edge_matrix(
    faces: Array, values: Array, vertex_count: int, scale: float = 1.0, diagonal_scale: float = 0.0
) -> Sparse:
    """Return the symmetric matrix of `scale` times the sum of `values` on each edge's halfedges.

    The diagonal is `diagonal_scale` times the off-diagonal row sum. No zero is stored.
    """
    records = _sort_halfedges(faces, vertex_count)
    sums = np.empty(values.size)
    state = np.zeros((vertex_count, 4), np.uint32)
    edge_count = _merge_halfedges(records, as_read_only(values.ravel()), scale, sums, state)
    entry_count = 2 * edge_count + (vertex_count if diagonal_scale else 0)
    indptr = np.zeros(vertex_count + 1, np.uint32)
    indices = np.empty(entry_count, np.uint32)
    data = np.empty(entry_count)
    edges = records[:edge_count]
    has_zeros = _fill_symmetric_csr(edges, sums, diagonal_scale, state, indptr, indices, data)
    shape = vertex_count, vertex_count
    matrix = sparse.csr_array((data, indices.view(np.int32), indptr.view(np.int32)), shape)
    if has_zeros:
        matrix.eliminate_zeros()
    matrix.has_canonical_format = True
    return matrix


def _sort_halfedges(faces: Array, vertex_count: int) -> Array:
    """Return a record of each halfedge, after a stable counting sort by lower endpoint.

    Loops over the records are flat, as a short inner loop per vertex would mispredict its exit.
    """
    if 2 * faces.size + vertex_count >= 2**31:
        raise TooLargeError(f"{len(faces):,} faces overflow 32-bit indices; simplify the mesh")
    faces = as_read_only(faces)
    records = np.empty((faces.size, 3), np.uint32)
    is_large = faces.size > _MIN_HALFEDGES_FOR_THREADS
    thread_count = min(get_thread_count(), _MAX_THREAD_COUNT) if is_large else 1
    offsets = np.zeros((thread_count, vertex_count), np.uint32)
    step = len(faces) // thread_count + 1
    chunks = [(faces[step * i :][:step], offsets[i], step * i) for i in range(thread_count)]
    parallel_map(lambda chunk: _count_halfedges(*chunk[:2]), chunks)
    _convert_counts_to_offsets(offsets)
    parallel_map(lambda chunk: _scatter_halfedges(*chunk, records), chunks)
    return records


@jit
def _count_halfedges(faces: Array, counts: Array) -> None:
    for face in range(len(faces)):
        for corner in range(3):
            counts[np.uint32(min(faces[face, corner], faces[face, (corner + 1) % 3]))] += 1


@jit
def _convert_counts_to_offsets(counts: Array) -> None:
    """Take an exclusive prefix sum by vertex, then thread, so the order is that of one thread."""
    total = 0
    for vertex in range(counts.shape[1]):
        for thread in range(len(counts)):
            count = counts[thread, vertex]
            counts[thread, vertex] = total
            total += count


@jit
def _scatter_halfedges(faces: Array, offsets: Array, first_face: int, records: Array) -> None:
    for face in range(len(faces)):
        for corner in range(3):
            tail, head = faces[face, corner], faces[face, (corner + 1) % 3]
            lower = np.uint32(min(tail, head))
            row = offsets[lower]
            records[row, _LOWER] = lower
            records[row, _UPPER] = max(tail, head)
            records[row, _HALFEDGE] = 3 * (first_face + face) + corner
            offsets[lower] = row + 1


@jit
def _pair_halfedges(records: Array, state: Array, twins: Array) -> Array:
    for row in range(len(records)):
        lower, upper, halfedge = records[row, _LOWER], records[row, _UPPER], records[row, _HALFEDGE]
        prefetch_index = get_prefetch_index(row, 32, len(records))
        prefetch(state, 2 * records[prefetch_index, _UPPER])
        prefetch(twins, records[prefetch_index, _HALFEDGE])
        first = state[upper, _LAST_EDGE]
        if state[upper, _LAST_LOWER] != lower:
            state[upper, _LAST_LOWER] = lower
            state[upper, _LAST_EDGE] = halfedge
        elif twins[first] == BOUNDARY_EDGE:
            twins[first] = halfedge
            twins[halfedge] = first
        else:
            if twins[first] >= 0:
                twins[twins[first]] = NON_MANIFOLD_EDGE
            twins[first] = twins[halfedge] = NON_MANIFOLD_EDGE
    return twins


@jit
def _merge_halfedges(records: Array, values: Array, scale: float, sums: Array, state: Array) -> int:
    """Compact `records` to one row for each edge, fill `sums`, and return the edge count."""
    edge_count = 0
    for row in range(len(records)):
        prefetch_index = get_prefetch_index(row, 32, len(records))
        prefetch(state, 4 * records[prefetch_index, _UPPER])
        prefetch(values, records[prefetch_index, _HALFEDGE])
        lower, upper, halfedge = records[row, _LOWER], records[row, _UPPER], records[row, _HALFEDGE]
        # Branch-free, as a branch on `is_new` would be mispredicted half of the time.
        is_new = state[upper, _LAST_LOWER] != lower + 1
        last_edge = state[upper, _LAST_EDGE]
        edge = np.uint32(last_edge + is_new * (edge_count - last_edge))
        state[upper, _LAST_LOWER] = lower + 1  # zero means none
        state[upper, _LAST_EDGE] = edge
        state[upper, _LOWER_COUNT] += is_new
        state[lower, _UPPER_COUNT] += is_new
        records[np.uint64(edge_count), _LOWER] = lower
        records[np.uint64(edge_count), _UPPER] = upper
        sums[np.uint64(edge_count)] = 0
        sums[edge] += scale * values[halfedge] * (upper != lower)
        edge_count += is_new
    return edge_count


@jit
def _fill_symmetric_csr(
    edges: Array,
    sums: Array,
    diagonal_scale: float,
    state: Array,
    indptr: Array,
    indices: Array,
    data: Array,
) -> bool:
    """Fill the lower triangle, the upper one and the diagonal. Return whether a zero is stored.

    Rows come out sorted, as each triangle is filled in column order.
    """
    has_diagonal = diagonal_scale != 0
    has_zeros = False
    for vertex in range(len(state)):
        upper_start = indptr[vertex] + state[vertex, _LOWER_COUNT] + has_diagonal
        state[vertex, _LOWER_CURSOR] = indptr[vertex]
        state[vertex, _UPPER_CURSOR] = upper_start
        indptr[vertex + 1] = upper_start + state[vertex, _UPPER_COUNT]
    for edge in range(len(edges)):
        prefetch(state, 4 * edges[get_prefetch_index(edge, 48, len(edges)), _UPPER])
        prefetch_row = edges[get_prefetch_index(edge, 16, len(edges)), _UPPER]
        prefetch(indices, state[prefetch_row, _LOWER_CURSOR])
        prefetch(data, state[prefetch_row, _LOWER_CURSOR])
        upper = edges[edge, _UPPER]
        cursor = state[upper, _LOWER_CURSOR]
        indices[cursor] = edges[edge, _LOWER]
        data[cursor] = sums[edge]
        state[upper, _LOWER_CURSOR] = cursor + 1
        has_zeros |= sums[edge] == 0
    for vertex in range(len(state)):
        for entry in range(indptr[vertex], state[vertex, _LOWER_CURSOR]):
            prefetch(state, 4 * indices[get_prefetch_index(entry, 64, len(indices))])
            lower = indices[entry]
            cursor = state[lower, _UPPER_CURSOR]
            indices[cursor] = vertex
            data[cursor] = data[entry]
            state[lower, _UPPER_CURSOR] = cursor + 1
    if has_diagonal:
        for vertex in range(len(state)):
            diagonal_entry = state[vertex, _LOWER_CURSOR]
            data[diagonal_entry] = row_sum = 0.0
            for entry in range(indptr[vertex], indptr[vertex + 1]):
                row_sum += data[entry]
            indices[diagonal_entry] = vertex
            data[diagonal_entry] = diagonal_scale * row_sum
            has_zeros |= row_sum == 0
    return has_zeros

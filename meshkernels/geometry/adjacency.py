"""Adjacency matrices in canonical CSR format: assembly from edges, scaling and symmetrization."""

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.errors import TooLargeError
from meshkernels.jit import get_prefetch_index, jit, prefetch
from meshkernels.parallel.threads import make_slices, parallel_map

# Up to this row length, ranking by vectorized all-pairs comparison is faster than sorting.
_MAX_RANKED_ROW_LENGTH = 1024
_ROWS_PER_CHUNK = 2**14
# The largest relative difference between W[i, j] and W[j, i] that counts as round-off.
_SYMMETRY_TOLERANCE = 1e-6


def build_adjacency(
    edges: Array, weights: Array | None, node_count: int, sum_duplicates: bool = False
) -> Sparse:
    """Return the symmetric matrix of `edges` (edge_count, 2), with sorted rows and no zeros.

    Weights default to 1. Duplicates in either direction take their maximum, or else their sum.
    """
    if 2 * len(edges) + node_count >= 2**31:
        raise TooLargeError(
            f"{len(edges):,} edges on {node_count:,} nodes overflow 32-bit indices; "
            "expected 2 * edges + nodes below 2**31"
        )
    edges = as_read_only(edges)
    indptr = np.zeros(node_count + 2, np.uint32)
    is_canonical = _count_row_entries(edges, indptr) and (weights is None or weights.all())
    indices = np.empty(indptr[-1], np.uint32)
    data = np.empty(0 if weights is None else len(indices))
    _scatter_edges(edges, as_read_only(data if weights is None else weights), indptr, indices, data)
    indptr = indptr[:-1]
    if not is_canonical:
        data, indices, indptr = _canonicalize_rows(data, indices, indptr, sum_duplicates)
    if not len(data):
        data = np.ones(len(indices))
    arrays = data, indices.view(np.int32), indptr.view(np.int32)
    matrix = sparse.csr_array(arrays, (node_count, node_count))
    matrix.has_canonical_format = True
    return matrix


def _canonicalize_rows(
    data: Array, indices: Array, indptr: Array, sum_duplicates: bool
) -> tuple[Array, Array, Array]:
    """Sort each row, merge its duplicates and drop its zeros. Empty `data` means unweighted."""
    padded_lengths = np.diff(indptr, prepend=indptr[:1])
    row_lengths = padded_lengths[1:]
    for row in np.flatnonzero(row_lengths > _MAX_RANKED_ROW_LENGTH):
        entries = slice(indptr[row], indptr[row + 1])
        order = np.argsort(indices[entries], kind="stable")
        indices[entries] = indices[entries][order]
        if len(data):
            data[entries] = data[entries][order]

    def merge_chunk(rows: slice) -> slice:
        lengths = row_lengths[rows]
        workspace = np.zeros((2, lengths.max() + 1))
        stop = _merge_rows(indptr[rows.start :], indices, data, sum_duplicates, lengths, workspace)
        return slice(indptr[rows.start], stop)

    chunks = parallel_map(merge_chunk, make_slices(len(row_lengths), _ROWS_PER_CHUNK))
    indptr = np.cumsum(padded_lengths, dtype=np.uint32)
    if indptr[-1] < len(indices):
        data = np.concatenate([data[chunk] for chunk in chunks])
        indices = np.concatenate([indices[chunk] for chunk in chunks])
    return data, indices, indptr


@jit
def _count_row_entries(edges: Array, indptr: Array) -> bool:
    """Write row i's offset to `indptr[i + 1]`, and return whether the rows will be sorted."""
    previous_key = -1
    is_ascending = True
    for edge in range(len(edges)):
        first, second = edges[edge, 0], edges[edge, 1]
        # Branch-free: a self-loop has one entry, and any other edge has two.
        indptr[np.uint64(first + 2)] += 1
        indptr[np.uint64(second + 2)] += first != second
        key = first * 2**31 + second
        is_ascending = is_ascending & (first <= second) & (previous_key < key)
        previous_key = key
    for row in range(2, len(indptr)):
        indptr[row] += indptr[row - 1]
    return is_ascending


@jit
def _scatter_edges(
    edges: Array, weights: Array, indptr: Array, indices: Array, data: Array
) -> None:
    cursors = indptr[1:]
    is_weighted = len(data) > 0
    for edge in range(len(edges)):
        prefetch_index = cursors[np.uint32(edges[get_prefetch_index(edge, 16, len(edges)), 1])]
        prefetch(indices, prefetch_index)
        first, second = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
        # Both cursors are read before either advances, so a self-loop writes one entry twice.
        entry, transposed_entry = cursors[first], cursors[second]
        indices[entry] = second
        indices[transposed_entry] = first
        cursors[first] = entry + 1
        cursors[second] = transposed_entry + 1
        if is_weighted:
            prefetch(data, prefetch_index)
            data[entry] = data[transposed_entry] = weights[edge]


@jit
def _merge_rows(
    indptr: Array, indices: Array, data: Array, use_sum: bool, row_lengths: Array, workspace: Array
) -> int:
    """Sort and merge rows in place, update `row_lengths`, and return the end of the last row.

    The two rows of `workspace` hold the column and the merged weight at each rank.
    """
    cursor = np.uint64(indptr[0])
    is_weighted = len(data) > 0
    for row in range(len(row_lengths)):
        start = np.uint64(indptr[row])
        length = np.uint64(row_lengths[row])
        rank = np.uint32(0)
        for offset in range(length):
            # Duplicates have the same rank, so the ranks after it keep a weight of zero.
            column = indices[start + offset]
            if length <= _MAX_RANKED_ROW_LENGTH:
                rank = np.uint32(0)
                for other_offset in range(length):
                    rank = np.uint32(rank + (indices[start + other_offset] < column))
            elif offset and column > workspace[0, rank]:
                rank = np.uint32(offset)
            weight = data[start + offset] if is_weighted else 1.0
            workspace[0, rank] = column
            merged_weight = workspace[1, rank]
            workspace[1, rank] = merged_weight + weight if use_sum else max(merged_weight, weight)
        merged_start = cursor
        for offset in range(length):
            indices[cursor] = workspace[0, offset]
            if is_weighted:
                data[cursor] = workspace[1, offset]
            # Branch-free: the next entry overwrites one whose weight is zero.
            cursor += np.uint64(workspace[1, offset] != 0)
            workspace[1, offset] = 0
        row_lengths[row] = cursor - merged_start
    return int(cursor)


def replace_data(matrix: Sparse, data: Array) -> Sparse:
    """Return a matrix with the entries `data` that shares the index arrays of `matrix`."""
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def scatter_matrix(matrix: Sparse, indices: Array, size: int) -> Sparse:
    """Return a (size, size) matrix with `matrix` at the distinct rows and columns `indices`."""
    if np.array_equal(indices, np.arange(size)):
        return matrix
    entries = matrix.tocoo()
    coordinates = indices[entries.row], indices[entries.col]
    return sparse.csr_array((entries.data, coordinates), (size, size))


def scale_weights(weights: Sparse, scales: Array) -> Sparse:
    """Return `diag(scales) @ weights @ diag(scales)`."""
    indptr, indices, scales = map(as_read_only, (weights.indptr, weights.indices, scales))
    return replace_data(weights, _scale_entries(indptr, indices, scales, weights.data.copy()))


@jit
def _scale_entries(indptr: Array, indices: Array, scales: Array, data: Array) -> Array:
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            data[entry] *= scales[row] * scales[np.uint64(indices[entry])]
    return data


def symmetrize_weights(weights: Sparse) -> tuple[int, int]:
    """Replace W[i, j] and W[j, i] by their mean, in place, and return (-1, -1).

    At the first pair that differs by more than round-off, stop and return its (i, j).
    """
    return _average_transposed(weights.indptr, weights.indices, weights.data, weights.indptr.copy())


@jit
def _average_transposed(
    indptr: Array, indices: Array, data: Array, cursors: Array
) -> tuple[int, int]:
    """Implement `symmetrize_weights`. `cursors` holds each row's first unmatched entry."""
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(cursors[row]), np.uint64(indptr[row + 1])):
            prefetch_index = cursors[np.uint64(indices[get_prefetch_index(entry, 32, len(data))])]
            prefetch(indices, prefetch_index)
            prefetch(data, prefetch_index)
            column = int(indices[entry])
            transposed = np.uint64(cursors[column])
            if column < row or cursors[column] == indptr[column + 1] or indices[transposed] > row:
                return min(row, column), max(row, column)
            tolerance = _SYMMETRY_TOLERANCE * data[entry]
            if indices[transposed] < row or abs(data[entry] - data[transposed]) > tolerance:
                return int(indices[transposed]), column
            data[entry] = data[transposed] = (data[entry] + data[transposed]) / 2
            cursors[column] += 1
    return -1, -1

"""Sparse matrices: construction, permutations and threaded products."""

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse, as_read_only
from meshkernels.jit import get_pointer, jit
from meshkernels.linalg.gemm import ASSIGN, FULL, gemm
from meshkernels.parallel.threads import get_thread_count, make_slices, parallel_map

_MIN_MULTIPLICATIONS_FOR_THREADS = 2e6


def make_identity_columns(indices: Array, size: int) -> Array:
    """Return the columns `indices` of the identity matrix, with shape (size, len(indices))."""
    return make_selection_matrix(indices, size).T.toarray()


def make_selection_matrix(columns: Array, size: int) -> Sparse:
    """Return the matrix whose row i selects entry `columns[i]` of `size`, or none if that is -1."""
    is_selected = columns >= 0
    indptr = np.concatenate([[0], np.cumsum(is_selected)])
    arrays = np.ones(indptr[-1]), columns[is_selected], indptr
    return sparse.csr_array(arrays, (len(columns), size))


def pad_matrix(matrix: Sparse, shape: tuple[int, int]) -> Sparse:
    """Return a CSR `matrix` with zero rows and columns appended, up to `shape`."""
    indptr = np.pad(matrix.indptr, (0, shape[0] - matrix.shape[0]), "edge")
    return sparse.csr_array((matrix.data, matrix.indices, indptr), shape)


def invert_permutation(order: Array) -> Array:
    """Return the position of each index in `order`."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def multiply_block(matrix: Sparse, block: Array, minus: Array | None = None) -> Array:
    """Return `matrix @ block - minus` for a square `matrix`, on threads. Overwrites `minus`."""
    block = np.ascontiguousarray(block)
    result = np.zeros(block.shape, block.dtype) if minus is None else minus
    is_large = matrix.nnz * block.shape[1] > _MIN_MULTIPLICATIONS_FOR_THREADS
    # Rows differ in length, so several chunks per thread balance the load.
    chunk_count = 4 * get_thread_count() if is_large else 1

    def fill_rows(rows: slice) -> None:
        indptr = matrix.indptr[rows.start : rows.stop + 1]
        _multiply_rows(indptr, matrix.indices, matrix.data, block, result[rows])

    parallel_map(fill_rows, make_slices(len(block), -(-len(block) // chunk_count)))
    return result


@jit
def _multiply_rows(indptr: Array, indices: Array, data: Array, block: Array, result: Array) -> None:
    column_count = block.shape[1]
    row_product = np.zeros(column_count, block.dtype)
    # The rows of `block` to gather, then a zero that indexes the single row of `row_product`.
    row_indices = np.zeros(len(block) + 1, np.int64)
    target = (get_pointer(row_product, 0), get_pointer(row_indices, len(block)), 0)
    for row in range(len(result)):
        entry_count = int(indptr[row + 1]) - int(indptr[row])
        for entry in range(entry_count):
            row_indices[entry] = indices[indptr[row] + entry]
        left = (get_pointer(data, indptr[row]), 0, 1)
        right = (get_pointer(block, 0), get_pointer(row_indices, 0), column_count)
        gemm(target, left, right, (1, entry_count, column_count), ASSIGN, FULL)
        for column in range(column_count):
            result[row, column] = (row_product[column] if entry_count else 0) - result[row, column]


def build_laplacian(weights: Sparse) -> Sparse:
    """Return the graph Laplacian `D − W`, with sorted indices. Self-loops are ignored.

    `weights` must be in CSR format, and nonnegative off the diagonal.
    """
    weights.sort_indices()
    capacity = weights.nnz + weights.shape[0]
    dtype = np.int32 if capacity < 2**31 else np.int64
    arrays = np.empty(capacity), np.empty(capacity, dtype), np.zeros(len(weights.indptr), dtype)
    data, indices, indptr = map(as_read_only, (weights.data, weights.indices, weights.indptr))
    _fill_laplacian(data, indices, indptr, *arrays)
    return sparse.csr_array(arrays, weights.shape)


@jit
def _fill_laplacian(
    weights: Array, neighbors: Array, offsets: Array, data: Array, indices: Array, indptr: Array
) -> None:
    for row in range(len(indptr) - 1):
        row_end = diagonal_slot = np.int64(indptr[row])
        degree = 0.0
        # Branch-free: entries after the diagonal shift by one slot, and a self-loop is overwritten.
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            neighbor = neighbors[entry]
            weight = weights[entry]
            slot = np.uint64(row_end + (neighbor > row))
            indices[slot] = neighbor
            data[slot] = -weight
            row_end += neighbor != row
            diagonal_slot += neighbor < row
            degree += weight * (neighbor != row)
        indices[diagonal_slot] = row
        data[diagonal_slot] = degree
        indptr[row + 1] = row_end + (degree != 0)


def build_block_diagonal(blocks: Array) -> Sparse:
    """Return the matrix with `blocks` (block_count, row_count, column_count) on its diagonal."""
    block_count, row_count, column_count = blocks.shape
    indices = np.arange(block_count + 1, dtype=np.int32)
    shape = block_count * row_count, block_count * column_count
    return sparse.bsr_array((blocks, indices[:-1], indices), shape).tocsr()

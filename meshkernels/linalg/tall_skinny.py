"""Products with tall-skinny float64 matrices, parallel over chunks of rows.

The arguments may be column slices of wider arrays. BLAS would copy those, and its threads would
then spin-wait on the cores that the sparse solves need.
"""

import numpy as np

from meshkernels.arrays import Array, as_read_only
from meshkernels.jit import get_pointer, jit
from meshkernels.linalg.gemm import ADD, ASSIGN, FULL, SUBTRACT, gemm
from meshkernels.parallel.threads import get_thread_count, make_slices, parallel_map

_ROWS_PER_BLOCK = 128
_ITEM_SIZE = 8  # bytes in a float64
# Below this many multiplications, starting threads takes longer than it saves.
_MIN_COST_FOR_THREADS = 5e6


def _split_rows(tall: Array, column_count: int) -> list[slice]:
    """Return one slice of rows per thread, for a product of `tall` with `column_count` columns."""
    thread_count = get_thread_count() if tall.size * column_count > _MIN_COST_FOR_THREADS else 1
    return make_slices(len(tall), -(-len(tall) // thread_count))


def compute_inner_products(tall: Array, block: Array, weights: Array | None = None) -> Array:
    """Return `tall.T @ diag(weights) @ block`. The default weights are 1."""
    row_weights = as_read_only(np.zeros(0) if weights is None else weights)
    partial_sums = parallel_map(
        lambda rows: _multiply_transposed(tall[rows], block[rows], row_weights[rows]),
        _split_rows(tall, block.shape[1]),
    )
    return np.sum(partial_sums, axis=0)


def copy_block(target: Array, block: Array) -> None:
    """Copy `block` to `target` on threads, which take the page faults in parallel."""
    chunks = _split_rows(block, block.shape[1])
    parallel_map(lambda rows: np.copyto(target[rows], block[rows]), chunks)


def subtract_product(block: Array, tall: Array, coefficients: Array) -> None:
    """Subtract `tall @ coefficients` from `block` in place."""
    coefficients = np.ascontiguousarray(coefficients)
    chunks = _split_rows(tall, coefficients.shape[1])
    parallel_map(lambda rows: _multiply_into(block[rows], tall[rows], coefficients, True), chunks)


def transform_columns(tall: Array, coefficients: Array) -> None:
    """Overwrite the first columns of `tall` with `tall @ coefficients`."""
    coefficients = np.ascontiguousarray(coefficients)
    chunks = _split_rows(tall, coefficients.shape[1])
    parallel_map(lambda rows: _multiply_into(tall[rows], tall[rows], coefficients, False), chunks)


@jit
def _multiply_transposed(tall: Array, block: Array, weights: Array) -> Array:
    """Return `tall.T @ diag(weights) @ block`. Empty `weights` mean 1."""
    row_count = tall.shape[1]
    column_count = block.shape[1]
    result = np.zeros((row_count, column_count))
    identity_indices = np.arange(max(row_count, _ROWS_PER_BLOCK))
    tall_stride = tall.strides[0] // _ITEM_SIZE
    block_stride = block.strides[0] // _ITEM_SIZE
    weighted = np.empty((_ROWS_PER_BLOCK, column_count))
    for start in range(0, len(tall), _ROWS_PER_BLOCK):
        identity = get_pointer(identity_indices, 0)
        shape = (row_count, min(_ROWS_PER_BLOCK, len(tall) - start), column_count)
        left = (get_pointer(tall, start * tall_stride), 1, tall_stride)
        right = (get_pointer(block, start * block_stride), identity, block_stride)
        if len(weights):
            for row in range(shape[1]):
                weight = weights[start + row]
                block_row = get_pointer(right[0], row * block_stride)
                for column in range(column_count):
                    weighted[row, column] = weight * block_row[column]
            right = (get_pointer(weighted, 0), identity, column_count)
        gemm((get_pointer(result, 0), identity, column_count), left, right, shape, ADD, FULL)
    return result


@jit
def _multiply_into(target: Array, tall: Array, coefficients: Array, subtract: bool) -> None:
    """Subtract `tall @ coefficients` from `target`, or assign it to a `target` that may alias."""
    inner_size, column_count = coefficients.shape
    scratch = np.empty((_ROWS_PER_BLOCK, column_count))
    identity_indices = np.arange(max(inner_size, _ROWS_PER_BLOCK))
    tall_stride = tall.strides[0] // _ITEM_SIZE
    target_stride = target.strides[0] // _ITEM_SIZE
    for start in range(0, len(tall), _ROWS_PER_BLOCK):
        identity = get_pointer(identity_indices, 0)
        shape = (min(_ROWS_PER_BLOCK, len(tall) - start), inner_size, column_count)
        left = (get_pointer(tall, start * tall_stride), tall_stride, 1)
        right = (get_pointer(coefficients, 0), identity, column_count)
        target_block = get_pointer(target, start * target_stride)
        if subtract:
            result = (target_block, identity, target_stride)
        else:
            result = (get_pointer(scratch, 0), identity, column_count)
        gemm(result, left, right, shape, SUBTRACT if subtract else ASSIGN, FULL)
        if not subtract:
            for row in range(shape[0]):
                for column in range(column_count):
                    target_block[row * target_stride + column] = scratch[row, column]

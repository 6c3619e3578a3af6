"""Forward and back substitution. k is a supernode's pivot count, and f its front size."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.jit import get_pointer, jit, jit_fastmath
from meshkernels.linalg.cholesky.symbolic import EliminationTree, get_front_shape
from meshkernels.linalg.gemm import ADD, ASSIGN, TRIL_LEFT, TRIU_LEFT, gemm


@jit
def solve_forward(
    tree: EliminationTree, panels: Array, values: Array, row_offsets: Array, column_ranges: Array
) -> None:
    """Overwrite X with L⁻¹X, where `X[row, column]` is `values[row_offsets[row] + column]`.

    A supernode's pivot rows store only the columns in `range(*column_ranges[node])`.
    """
    max_block_size = 0
    for node in range(len(column_ranges)):
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        max_block_size = max(max_block_size, k * (column_ranges[node, 1] - column_ranges[node, 0]))
    rhs = np.empty(max_block_size, values.dtype)
    front_offsets = tree.identity_indices.copy()
    for node in range(len(column_ranges)):
        first_column = column_ranges[node, 0]
        column_count = column_ranges[node, 1] - first_column
        if column_count <= 0:
            continue
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        for row in range(f):
            front_offsets[row] = (
                row_offsets[tree.rows[tree.front_starts[node] + row]] + first_column
            )
        pivot_rows = get_pointer(values, front_offsets[0])
        for index in range(k * column_count):
            rhs[index] = pivot_rows[index]
            pivot_rows[index] = 0
        front = (get_pointer(values, 0), get_pointer(front_offsets, 0), 1)
        transposed_panel = (get_pointer(panels, tree.panel_starts[node]), 1, f)
        right = (get_pointer(rhs, 0), get_pointer(tree.identity_indices, 0), column_count)
        gemm(front, transposed_panel, right, (f, k, column_count), ADD, TRIL_LEFT)


@jit
def solve_backward(tree: EliminationTree, panels: Array, block: Array) -> None:
    """Overwrite the contiguous (n, column_count) `block` with `L⁻ᵀ block`."""
    column_count = block.shape[1]
    for node in range(len(tree.parents) - 1, -1, -1):
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        rows = get_pointer(tree.rows, tree.front_starts[node])
        front = (get_pointer(block, 0), rows, column_count)
        panel = (get_pointer(panels, tree.panel_starts[node]), f, 1)
        gemm(front, panel, front, (k, f, column_count), ASSIGN, TRIU_LEFT)


@jit_fastmath
def solve_triangular_vector(
    tree: EliminationTree, panels: Array, vector: Array, is_forward: bool
) -> None:
    """Overwrite `vector` with `L⁻¹ vector` or `L⁻ᵀ vector`. `gemm` would use one SIMD lane."""
    front = np.empty(len(tree.identity_indices), vector.dtype)
    for step in range(len(tree.parents)):
        node = step if is_forward else len(tree.parents) - 1 - step
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        rows = get_pointer(tree.rows, tree.front_starts[node])
        pivot_values = get_pointer(vector, tree.column_starts[node])
        # An unsigned index skips Numba's check for negative indices.
        for index in range(np.uint64(f)):
            front[index] = 0 if is_forward else vector[np.uint64(rows[index])]
        for row in range(k):
            panel_row = get_pointer(panels, tree.panel_starts[node] + row * f)
            rhs_value = pivot_values[row]
            pivot_values[row] = 0
            if is_forward:
                for index in range(np.uint64(f)):
                    front[index] += rhs_value * panel_row[index]
            else:
                total = pivot_values[row]  # zero, in the vector's dtype
                for index in range(np.uint64(f)):
                    total += front[index] * panel_row[index]
                pivot_values[row] = total
        if is_forward:
            for index in range(np.uint64(f)):
                vector[np.uint64(rows[index])] += front[index]


@jit
def copy_rows(source: Array, source_rows: Array, target: Array, target_rows: Array) -> None:
    """Assign `target[target_rows] = source[source_rows]`, without a temporary or the GIL."""
    for index in range(len(source_rows)):
        source_row = source_rows[index]
        target_row = target_rows[index]
        for column in range(source.shape[1]):
            target[target_row, column] = source[source_row, column]

"""Multifrontal factorization from the leaves to the roots, and selected inversion in reverse.

Matrices are real and positive definite, or complex and symmetric (not Hermitian). As in
`EliminationTree`, k is a supernode's pivot count and f its front size. Its frontal matrix starts at
`workspace[offsets[node]]`; block 1 is the k pivots, and block 2 is the remaining f − k rows.
"""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.jit import get_pointer, jit, jitable
from meshkernels.linalg.cholesky.symbolic import EliminationTree, get_front_shape
from meshkernels.linalg.gemm import (
    ASSIGN,
    FULL,
    NEGATE,
    SUBTRACT,
    TRIU_LEFT,
    TRIU_RESULT,
    Pointer,
    gemm,
)

# Pivot rows are updated in nested blocks of these sizes, so that most of the work is in tall tiles.
_PIVOT_BLOCK_SIZES = (64, 8, 1)


@jitable
def _eliminate_pivots(front: Pointer, k: int, f: int, identity: Pointer) -> None:
    """Overwrite the first k rows of `front`, `[A₁₁, A₁₂, 0]`, with `[L₁₁ᵀ, L₂₁ᵀ, L₁₁⁻¹]`."""
    stride = f + k
    for row in range(k):
        pivot_row = get_pointer(front, row * stride + row)
        outer_block_size = k
        for block_size in _PIVOT_BLOCK_SIZES:
            first_row = row - row % outer_block_size
            if row % block_size == 0 and first_row < row:
                factored = get_pointer(front, first_row * stride + row)
                shape = (min(block_size, k - row), row - first_row, f)
                result = (pivot_row, identity, stride)
                right = (factored, identity, stride)
                gemm(result, (factored, 1, stride), right, shape, SUBTRACT, FULL)
            outer_block_size = block_size
        scale = 1 / np.sqrt(pivot_row[0])
        for column in range(f):
            pivot_row[column] *= scale
        pivot_row[f] = scale


@jit
def factor_supernodes(
    tree: EliminationTree,
    nodes: Array,
    offsets: Array,
    workspace: Array,
    values: Array,
    panels: Array,
) -> None:
    """Write the panels of `nodes`. A pivot that is not positive leaves NaN or infinity."""
    identity = get_pointer(tree.identity_indices, 0)
    for node in nodes:
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        stride = f + k
        front = get_pointer(workspace, offsets[node])
        for index in range(f * stride):
            front[index] = 0
        for row in range(k):
            matrix_row = tree.order[tree.column_starts[node] + row]
            for entry in range(tree.indptr[matrix_row], tree.indptr[matrix_row + 1]):
                if tree.entry_positions[entry] >= 0:
                    front[row * stride + tree.entry_positions[entry]] = values[entry]
        # Extend-add the update matrix of each child.
        child = tree.first_child[node]
        while child >= 0:
            child_k, child_f = get_front_shape(tree.column_starts, tree.front_starts, child)
            positions = get_pointer(tree.parent_positions, tree.front_starts[child])
            for row in range(child_k, child_f):
                update_row = get_pointer(workspace, offsets[child] + row * (child_f + child_k))
                front_row = get_pointer(front, positions[row] * stride)
                for column in range(row, child_f):
                    front_row[positions[column]] += update_row[column]
            child = tree.next_sibling[child]

        _eliminate_pivots(front, k, f, identity)
        panel = get_pointer(panels, tree.panel_starts[node])
        for row in range(k):
            for column in range(k):
                panel[row * f + column] = front[column * stride + f + row]
        front_12 = (get_pointer(front, k), identity, stride)
        front_22 = (get_pointer(front, k * stride + k), identity, stride)
        gemm(front_22, (front_12[0], 1, stride), front_12, (f - k, k, f - k), SUBTRACT, TRIU_RESULT)
        panel_12 = (get_pointer(panel, k), identity, f)
        gemm(panel_12, (panel, f, 1), front_12, (k, k, f - k), NEGATE, TRIU_LEFT)


@jit
def invert_supernodes(
    tree: EliminationTree,
    nodes: Array,
    offsets: Array,
    workspace: Array,
    panels: Array,
    values: Array,
) -> None:
    """Write the selected inverse Z on the pattern's upper triangle, by Takahashi's recurrence.

    With the panel `[Rᵀ, W]` and `Z₂₂` from the parent: `Z₁₂ = W Z₂₂` and `Z₁₁ = RᵀR + W Z₂₁`.
    """
    identity = get_pointer(tree.identity_indices, 0)
    for step in range(len(nodes) - 1, -1, -1):
        node = nodes[step]
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        front = get_pointer(workspace, offsets[node])
        panel = get_pointer(panels, tree.panel_starts[node])
        parent = tree.parents[node]
        if parent >= 0:
            parent_f = get_front_shape(tree.column_starts, tree.front_starts, parent)[1]
            positions = get_pointer(tree.parent_positions, tree.front_starts[node])
            for row in range(k, f):
                parent_row = get_pointer(workspace, offsets[parent] + positions[row] * parent_f)
                for column in range(k, f):
                    front[row * f + column] = parent_row[positions[column]]
            front_12 = (get_pointer(front, k), identity, f)
            front_22 = (get_pointer(front, k * f + k), identity, f)
            gemm(front_12, (get_pointer(panel, k), f, 1), front_22, (k, f - k, f - k), ASSIGN, FULL)
        # The first k columns become R stacked on Z₂₁.
        for row in range(f):
            source = panel if row < k else front
            for column in range(k):
                front[row * f + column] = source[column * f + row]
        pivot_columns = (front, identity, f)
        gemm(pivot_columns, (panel, f, 1), pivot_columns, (k, f, k), ASSIGN, TRIU_LEFT)
        for row in range(k):
            matrix_row = tree.order[tree.column_starts[node] + row]
            for entry in range(tree.indptr[matrix_row], tree.indptr[matrix_row + 1]):
                if tree.entry_positions[entry] >= 0:
                    values[entry] = front[row * f + tree.entry_positions[entry]]

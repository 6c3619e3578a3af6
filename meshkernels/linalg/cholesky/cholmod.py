"""Numeric factorization by CHOLMOD, through the optional scikit-sparse."""

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError, NotPositiveDefiniteError
from meshkernels.jit import jit
from meshkernels.linalg.cholesky.symbolic import EliminationTree, get_front_shape


def factor_with_cholmod(tree: EliminationTree, matrix: Sparse, panels: Array) -> None:
    """Factor `matrix` in `tree.order`, and write the factor to `panels`.

    CHOLMOD has no pruned solves or selected inverse; as panels, its factor supports both.
    """
    try:
        from sksparse import cholmod
    except ImportError as error:
        raise InputError(
            "solver 'cholmod' needs scikit-sparse: install SuiteSparse 7.4 or newer and "
            "meshkernels[cholmod], or use the solver 'builtin'"
        ) from error
    permuted = sparse.csc_array(matrix[tree.order][:, tree.order])
    try:
        lower = cholmod.cholesky(permuted, lower=True, order=None)
    except cholmod.CholmodNotPositiveDefiniteError as error:
        raise NotPositiveDefiniteError("matrix is not positive definite") from error
    # CHOLMOD pads its supernodes with zeros, which may lie outside this tree's fronts.
    lower.eliminate_zeros()
    _fill_panels(tree, lower.indptr, lower.indices, lower.data, panels)


@jit
def _fill_panels(
    tree: EliminationTree, indptr: Array, indices: Array, values: Array, panels: Array
) -> None:
    """Solve `L₁₁ᵀ panel = [I, −L₂₁ᵀ]` for each supernode's k × f panel, from L's CSC arrays."""
    positions = np.full(len(tree.order), 0)
    for node in range(len(tree.parents)):
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        for position in range(f):
            positions[tree.rows[tree.front_starts[node] + position]] = position
        panel = panels[tree.panel_starts[node] : tree.panel_starts[node + 1]].reshape(k, f)
        for row in range(k - 1, -1, -1):
            factor_column = tree.column_starts[node] + row
            panel[row] = 0
            panel[row, row] = pivot = 1.0
            for entry in range(indptr[factor_column], indptr[factor_column + 1]):
                position = positions[indices[entry]]
                value = values[entry]
                if position == row:
                    pivot = value
                elif position >= k:
                    panel[row, position] -= value
                else:
                    for column in range(f):
                        panel[row, column] -= value * panel[position, column]
            for column in range(f):
                panel[row, column] /= pivot

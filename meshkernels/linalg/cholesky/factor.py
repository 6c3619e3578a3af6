"""Sparse Cholesky factors: analyze a pattern once, then factor any matrix with that pattern."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError, NotPositiveDefiniteError
from meshkernels.linalg.cholesky.cholmod import factor_with_cholmod
from meshkernels.linalg.cholesky.multifrontal import factor_supernodes, invert_supernodes
from meshkernels.linalg.cholesky.schedule import Schedule, build_schedule
from meshkernels.linalg.cholesky.symbolic import analyze_pattern, symmetrize_pattern
from meshkernels.linalg.cholesky.triangular_solve import (
    copy_rows,
    solve_backward,
    solve_forward,
    solve_triangular_vector,
)
from meshkernels.linalg.gemm import LANE_COUNT
from meshkernels.linalg.sparse import invert_permutation
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import get_thread_count, make_slices, parallel_map
from meshkernels.validation import check_choice

type Solver = Literal["builtin", "cholmod"]
SOLVERS = get_args(Solver.__value__)

_MAX_COLUMNS_PER_BLOCK = 32


class Cholesky:
    """The symbolic analysis of a symmetric sparsity pattern, for any number of factorizations.

    Parameters
    ----------
    pattern : sparse array of shape (n, n)
        The analyzed pattern is its stored entries, zero or not, their transposes and the diagonal.
    most_work : float
        The maximum number of operations in one factorization, estimated as the sum of the squared
        column counts of the factor.

    Attributes
    ----------
    size : int
        The number of rows, n.
    pattern : csr_array of shape (n, n)
        The analyzed pattern, with positive entries and sorted indices.

    Raises
    ------
    InputError
        If `pattern` is empty or not square.
    TooLargeError
        If a factorization would take more than `most_work` operations.
    """

    def __init__(self, pattern: Sparse, most_work: float = 1e15) -> None:
        pattern = _as_csr(pattern)
        self.size = pattern.shape[0]
        if pattern.shape != (self.size, self.size) or self.size == 0:
            raise InputError(f"pattern must be square and not empty, got shape {pattern.shape}")
        self.pattern = symmetrize_pattern(pattern)
        self.tree = analyze_pattern(self.pattern, most_work)
        self.inverse_order = invert_permutation(self.tree.order)
        self._schedules: dict[int, Schedule] = {}

    @property
    def entries(self) -> int:
        """The number of entries that one factor stores."""
        return int(self.tree.panel_starts[-1])

    @cached_property
    def supernode_of_column(self) -> Array:
        """The supernode of each column of the factor."""
        return np.repeat(np.arange(len(self.tree.parents)), np.diff(self.tree.column_starts))

    @cached_property
    def _entry_rows(self) -> Array:
        return np.repeat(np.arange(self.size, dtype=np.int32), np.diff(self.pattern.indptr))

    @cached_property
    def diagonal_indices(self) -> Array:
        """The index of each diagonal entry in `pattern.data`."""
        return np.flatnonzero(self._entry_rows == self.pattern.indices)

    @cached_property
    def _pivot_indices(self) -> Array:
        """The index in `Factor.panels` of the reciprocal of each diagonal entry of L."""
        nodes = self.supernode_of_column
        positions = np.arange(self.size) - self.tree.column_starts[nodes]
        front_sizes = np.diff(self.tree.front_starts)[nodes]
        return self.tree.panel_starts[nodes] + positions * (front_sizes + 1)

    def values(self, matrix: Sparse) -> Array:
        """Return the entries of a matrix in the order of `pattern.data`.

        Parameters
        ----------
        matrix : sparse array of shape (n, n)
            A symmetric matrix whose nonzero entries lie in the analyzed pattern.

        Returns
        -------
        ndarray of shape (pattern.nnz,)
            The entries, which may share memory with `matrix`.

        Raises
        ------
        InputError
            If `matrix` has another shape, or a nonzero entry outside the pattern.
        """
        matrix = _as_csr(matrix)
        pattern = self.pattern
        if matrix.shape != pattern.shape:
            raise InputError(f"matrix must have shape {pattern.shape}, got {matrix.shape}")
        has_same_indptr = np.array_equal(matrix.indptr, pattern.indptr)
        if has_same_indptr and np.array_equal(matrix.indices, pattern.indices):
            return matrix.data
        values = matrix[self._entry_rows, pattern.indices]
        outside_count = matrix.count_nonzero() - np.count_nonzero(values)
        if outside_count > 0:
            raise InputError(
                f"matrix has {outside_count:,} nonzero entries outside the analyzed pattern, "
                "expected 0; analyze its pattern with Cholesky(matrix)"
            )
        return values

    def build_matrix(self, values: Array) -> Sparse:
        """Build a matrix on the analyzed pattern: the inverse of `values`.

        Parameters
        ----------
        values : ndarray of shape (pattern.nnz,)
            The entries, in the order of `pattern.data`.

        Returns
        -------
        csr_array of shape (n, n)
            The matrix, which shares memory with `values` and `pattern`.
        """
        pattern = self.pattern
        return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)

    def factor(
        self,
        matrix: Sparse,
        solver: Solver = "builtin",
        *,
        row_sums: Array | None = None,
        out: Array | None = None,
    ) -> Factor:
        """Factor a matrix B as `P B Pᵀ = L Lᵀ`, where P is the fill-reducing permutation.

        Parameters
        ----------
        matrix : sparse array of shape (n, n)
            Real positive definite, or complex symmetric (not Hermitian), with its nonzero entries
            in the analyzed pattern. Only one of the entries (i, j) and (j, i) is read.
        solver : {"builtin", "cholmod"}
            The numeric factorization. "cholmod" needs scikit-sparse, and applies to real matrices.
        row_sums : ndarray of shape (n,), optional
            The exact row sums of `matrix`. In a nearly singular Laplacian, round-off dominates the
            last pivot of each connected component, so it is recomputed from `Lᵀ1 = L⁻¹P row_sums`.
        out : ndarray of shape (entries,), optional
            Contiguous storage for the factor: float64, or complex128 for a complex `matrix`.

        Returns
        -------
        Factor
            The factor, with the methods `solve`, `log_determinant` and `selected_inverse`.

        Raises
        ------
        InputError
            If `matrix` does not fit the pattern, `out` is invalid or `solver` is unavailable.
        NotPositiveDefiniteError
            If a pivot is not positive.
        TooLargeError
            If the factor does not fit in the available memory.
        """
        check_choice(solver, "solver", SOLVERS)
        values = self.values(matrix)
        values = values.astype(np.result_type(values, float), copy=row_sums is not None)
        if out is None:
            byte_count = self.entries * values.itemsize
            require_memory(byte_count, "the Cholesky factor", "use a smaller matrix")
            out = np.empty(self.entries, values.dtype)
        elif out.shape != (self.entries,) or out.dtype != values.dtype or not out.flags.carray:
            raise InputError(
                f"out must be a writable, contiguous {values.dtype} array of shape "
                f"({self.entries},), got {out.dtype} of shape {out.shape}, strides {out.strides}"
            )
        roots = np.flatnonzero(self.tree.parents < 0)
        if row_sums is not None:
            # Doubling these diagonal entries keeps the last pivots positive until their correction.
            last_rows = self.tree.order[self.tree.column_starts[roots + 1] - 1]
            values[self.diagonal_indices[last_rows]] *= 2
        if solver == "cholmod" and values.dtype == float:
            factor_with_cholmod(self.tree, self.build_matrix(values), out)
        else:
            self._run_schedule(factor_supernodes, values, out, leaves_first=True)
        factor = Factor(self, out)
        if row_sums is not None:
            self._correct_last_pivots(factor, roots, row_sums)
        failed_columns = np.flatnonzero(~np.isfinite(out[self._pivot_indices]))
        if len(failed_columns):
            row = self.tree.order[failed_columns[0]]
            raise NotPositiveDefiniteError(f"matrix is not positive definite at row {row}")
        return factor

    def map_column_blocks(self, function: Callable[[Array], Array], columns: Array) -> Array:
        """Apply a function in parallel to blocks of columns, with rows in elimination order.

        Parameters
        ----------
        function : callable
            Maps a contiguous block, which it may overwrite, to a block of the same shape.
        columns : ndarray of shape (n, column_count)
            The input, in the matrix's row order. It is not modified.

        Returns
        -------
        ndarray of shape (n, column_count)
            The mapped columns, in the matrix's row order.
        """
        result = np.empty(columns.shape, columns.dtype)
        identity_indices = np.arange(self.size)

        def map_block(chunk: slice) -> None:
            block = np.empty((self.size, chunk.stop - chunk.start), columns.dtype)
            copy_rows(columns[:, chunk], self.tree.order, block, identity_indices)
            copy_rows(function(block), identity_indices, result[:, chunk], self.tree.order)

        columns_per_thread = -(-columns.shape[1] // get_thread_count())
        block_size = int(np.clip(columns_per_thread, LANE_COUNT // 2, _MAX_COLUMNS_PER_BLOCK))
        parallel_map(map_block, make_slices(columns.shape[1], block_size))
        return result

    def _correct_last_pivots(self, factor: Factor, roots: Array, row_sums: Array) -> None:
        """Rescale the last column of each root's square panel, so that `Lᵀ1 = L⁻¹P row_sums`."""
        tree = self.tree
        last_columns = tree.column_starts[roots + 1] - 1
        last_pivots = self._pivot_indices[last_columns]
        sizes = np.diff(tree.column_starts)[roots]
        rhs = row_sums[tree.order, None].astype(factor.panels.dtype)
        forward_solution = factor.solve_forward(rhs)[last_columns, 0]
        with np.errstate(all="ignore"):
            scales = 1 / np.sqrt(forward_solution * factor.panels[last_pivots])
        rows_above_pivot = np.repeat(np.cumsum(sizes) - 1, sizes) - np.arange(sizes.sum())
        indices = np.repeat(last_pivots, sizes) - rows_above_pivot * np.repeat(sizes, sizes)
        factor.panels[indices] *= np.repeat(scales, sizes)

    def _run_schedule(
        self, process: Callable[..., None], source: Array, target: Array, leaves_first: bool
    ) -> None:
        """Call `process` on every task of the schedule for the current thread count."""
        thread_count = get_thread_count()
        if thread_count not in self._schedules:
            self._schedules[thread_count] = build_schedule(self.tree, thread_count)
        stages, offsets, workspace_size = self._schedules[thread_count]
        workspace = np.empty(workspace_size, source.dtype)
        for tasks in stages if leaves_first else reversed(stages):
            parallel_map(
                lambda nodes: process(self.tree, nodes, offsets, workspace, source, target), tasks
            )


class Factor:
    """The factorization `P B Pᵀ = L Lᵀ` of a matrix B, as `Cholesky.factor` returns it.

    Parameters
    ----------
    analysis : Cholesky
        The symbolic analysis, which defines the elimination order P.
    panels : ndarray of shape (analysis.entries,)
        The supernodes' panels, concatenated.
    """

    def __init__(self, analysis: Cholesky, panels: Array) -> None:
        self.analysis = analysis
        self.panels = panels

    def solve(self, rhs: Array, scales: Sequence[Array | None] = (None,)) -> Array:
        """Solve `B x = rhs`.

        Parameters
        ----------
        rhs : array_like of shape (n,) or (n, column_count)
            The right-hand sides, real or complex.
        scales : sequence of ndarray of shape (n,) or None
            Diagonals D₁, …, Dₘ, where None is the identity. The result is `B⁻¹Dₘ ⋯ B⁻¹D₁ rhs`.

        Returns
        -------
        ndarray
            The solution, with the shape of `rhs`.

        Raises
        ------
        InputError
            If `rhs` has another shape.
        """
        size = self.analysis.size
        rhs = np.asarray(rhs)
        if rhs.ndim not in (1, 2) or len(rhs) != size:
            raise InputError(f"rhs must have shape ({size},) or ({size}, m), got {rhs.shape}")
        if np.iscomplexobj(rhs) and self.panels.dtype == float:
            return self.solve(rhs.real, scales) + 1j * self.solve(rhs.imag, scales)
        columns = rhs.astype(self.panels.dtype, copy=False).reshape(size, -1)

        def solve_block(block: Array) -> Array:
            for scale in scales:
                if scale is not None:
                    block *= scale[self.analysis.tree.order, None]
                self.solve_permuted(block)
            return block

        return self.analysis.map_column_blocks(solve_block, columns).reshape(rhs.shape)

    def solve_permuted(self, block: Array) -> Array:
        """Solve `L Lᵀ X = block` in place, without validation.

        Parameters
        ----------
        block : ndarray of shape (n, column_count)
            Contiguous, with the factor's dtype and with rows in elimination order.

        Returns
        -------
        ndarray of shape (n, column_count)
            `block`, overwritten with X.
        """
        self.solve_forward(block)
        if block.shape[1] == 1:
            solve_triangular_vector(self.analysis.tree, self.panels, block.reshape(-1), False)
        else:
            solve_backward(self.analysis.tree, self.panels, block)
        return block

    def solve_forward(self, block: Array) -> Array:
        """Solve `L X = block` in place, without validation.

        Parameters
        ----------
        block : ndarray of shape (n, column_count)
            Contiguous, with the factor's dtype and with rows in elimination order.

        Returns
        -------
        ndarray of shape (n, column_count)
            `block`, overwritten with X.
        """
        tree = self.analysis.tree
        row_count, column_count = block.shape
        if column_count == 1:
            solve_triangular_vector(tree, self.panels, block.reshape(-1), True)
            return block
        column_ranges = np.zeros((len(tree.parents), 2), np.int64)
        column_ranges[:, 1] = column_count
        row_offsets = np.arange(row_count) * column_count
        solve_forward(tree, self.panels, block.reshape(-1), row_offsets, column_ranges)
        return block

    def log_determinant(self) -> float:
        """Compute the log determinant.

        Returns
        -------
        float
            `log |det B| = 2 Σᵢ log |Lᵢᵢ|`.
        """
        return float(-2 * np.log(np.abs(self.panels[self.analysis._pivot_indices])).sum())

    def selected_inverse(self) -> Sparse:
        """Compute the selected inverse, at about twice the cost of the factorization.

        Returns
        -------
        csr_array of shape (n, n)
            The entries of `B⁻¹` on the analyzed pattern.
        """
        return symmetrize_triangle(self.analysis, self.compute_inverse_triangle())

    def compute_inverse_triangle(self) -> Array:
        """Compute one triangle of the selected inverse.

        Returns
        -------
        ndarray of shape (analysis.pattern.nnz,)
            The entries of `B⁻¹` in the order of `analysis.pattern.data`, with zero for those that
            are below the diagonal in elimination order.
        """
        values = np.zeros(self.analysis.pattern.nnz, self.panels.dtype)
        self.analysis._run_schedule(invert_supernodes, self.panels, values, leaves_first=False)
        return values


def _as_csr(symmetric: Sparse) -> Sparse:
    """Convert a symmetric matrix to CSR. A CSC matrix is transposed, which avoids a sort."""
    is_csc = getattr(symmetric, "format", None) == "csc"
    return sparse.csr_array(symmetric.T if is_csc else symmetric)


def symmetrize_triangle(analysis: Cholesky, triangle: Array) -> Sparse:
    """Return the symmetric matrix with one `triangle`, as `compute_inverse_triangle` gives it."""
    values = triangle + sparse.csr_array(analysis.build_matrix(triangle).T).data
    values[analysis.diagonal_indices] /= 2
    return analysis.build_matrix(values)

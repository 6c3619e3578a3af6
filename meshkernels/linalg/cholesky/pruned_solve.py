"""Pruned solves, for sparse linear functionals that are each supported on a clique of unknowns.

A clique lies on one path to a root of the elimination tree, and `L⁻¹` fills in only that path. So
covariances between such functionals read a small part of the factor.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError
from meshkernels.jit import get_pointer, jit
from meshkernels.linalg.cholesky.factor import Cholesky
from meshkernels.linalg.cholesky.symbolic import EliminationTree, get_front_shape
from meshkernels.linalg.cholesky.triangular_solve import solve_forward
from meshkernels.linalg.gemm import ADD, ASSIGN, FULL, TRIU_LEFT, TRIU_RESULT, gemm
from meshkernels.linalg.sparse import invert_permutation
from meshkernels.parallel.threads import parallel_map

_UNPACK_BLOCK_SIZE = 16
# Extra elements per factor, so that the factors' rows map to different cache sets.
_PATH_PADDING = 24


class SparseFunctionals:
    """The rows of a sparse `matrix` A (functionals × unknowns), sorted by their first supernode.

    The unknowns in each row must be mutually adjacent in `analysis.pattern`.
    """

    def __init__(self, analysis: Cholesky, matrix: Sparse) -> None:
        self.analysis = analysis
        self.row_count = matrix.shape[0]
        parents = analysis.tree.parents
        columns = analysis.inverse_order[matrix.indices]
        matrix = sparse.csr_array((matrix.data, columns, matrix.indptr), matrix.shape)
        first_columns = np.zeros(self.row_count, np.int64)
        nonempty = np.diff(matrix.indptr) > 0
        first_columns[nonempty] = np.minimum.reduceat(matrix.indices, matrix.indptr[:-1][nonempty])
        first_nodes = analysis.supernode_of_column[first_columns]
        self._order = np.argsort(first_nodes, kind="stable")
        matrix = matrix[self._order]
        self._csr = (matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)
        # The functionals that start at a supernode are consecutive, as are those in its subtree.
        self._node_starts = np.searchsorted(first_nodes[self._order], np.arange(len(parents) + 1))
        self._ranges = _compute_subtree_ranges(parents, self._node_starts)
        self._entry_rows = np.repeat(np.arange(self.row_count), np.diff(matrix.indptr))
        starts, stops = self._ranges[analysis.supernode_of_column[matrix.indices]].T
        is_off_path = (self._entry_rows < starts) | (self._entry_rows >= stops)
        if is_off_path.any():
            row = self._order[self._entry_rows[is_off_path][0]]
            raise InputError(
                f"row {row} of matrix has unknowns that are not adjacent in the analyzed pattern; "
                "expected a clique"
            )

    @cached_property
    def _storage(self) -> tuple[Array, int]:
        """The `row_offsets` of the pruned `L⁻¹Aᵀ`, as `solve_forward` takes them, and its size."""
        starts, stops = self._ranges[self.analysis.supernode_of_column].T
        row_stops = np.cumsum(stops - starts)
        return row_stops - stops, int(row_stops[-1])

    def solve_forward(self, panels: Array, weights: Array) -> Array:
        """Return `weightsⱼ Lⱼ⁻¹Aᵀ` for each row j of `panels`, without its structural zeros."""
        row_offsets, size = self._storage
        _, columns, values = self._csr
        solutions = np.zeros((len(panels), size), panels.dtype)
        solutions[:, row_offsets[columns] + self._entry_rows] = np.outer(weights, values)
        tree = self.analysis.tree
        parallel_map(
            lambda j: solve_forward(tree, panels[j], solutions[j], row_offsets, self._ranges),
            range(len(panels)),
        )
        return solutions

    def compute_packed_covariance(self, panels: Array) -> Array:
        """Return the lower triangle of `A B⁻¹ Aᵀ`, packed by rows. See `unpack_symmetric`."""
        gram = np.zeros((self.row_count, self.row_count), panels.dtype)
        solution = self.solve_forward(panels[None], np.ones(1))[0]
        identity = np.arange(max(self.row_count, self.analysis.size))
        _add_gram(self.analysis.tree, solution, self._storage[0], self._ranges, identity, gram)
        packed = np.empty(self.row_count * (self.row_count + 1) // 2, panels.dtype)
        _pack_triangle(gram, invert_permutation(self._order), packed)
        return packed

    def back_substitute(
        self,
        panels: Array,
        forward_solutions: Array,
        coefficients: Array,
        targets: SparseFunctionals,
        out: Array,
    ) -> None:
        """Write `T (Σⱼ Re Lⱼ⁻ᵀ forward_solutionsⱼ) coefficients` to `out`, where T is `targets`.

        `coefficients` has a row per functional. A vector `out` receives the rows' sums of squares.
        """
        coefficients = coefficients[self._order].astype(panels.dtype, "C")
        _back_substitute(
            self.analysis.tree,
            panels,
            (forward_solutions, self._storage[0], self._ranges, coefficients),
            (*targets._csr, targets._node_starts, targets._ranges, targets._order),
            out.reshape(len(out), -1),
            out.ndim == 1,
        )


@jit
def _compute_subtree_ranges(parents: Array, node_starts: Array) -> Array:
    """Return the start and stop of the functionals in each supernode's subtree."""
    ranges = np.empty((len(parents), 2), np.int64)
    for node in range(len(parents)):
        ranges[node, 0] = node_starts[node]
        ranges[node, 1] = node_starts[node + 1]
    for node in range(len(parents)):
        if parents[node] >= 0:
            ranges[parents[node], 0] = min(ranges[parents[node], 0], ranges[node, 0])
    return ranges


@jit
def _add_gram(
    tree: EliminationTree,
    solution: Array,
    row_offsets: Array,
    ranges: Array,
    identity_indices: Array,
    gram: Array,
) -> None:
    """Add XᵀX to the upper triangle of `gram`, where X is the pruned forward `solution`."""
    identity = get_pointer(identity_indices, 0)
    for node in range(len(ranges)):
        start = ranges[node, 0]
        size = ranges[node, 1] - start
        block = get_pointer(solution, row_offsets[tree.column_starts[node]] + start)
        result = (get_pointer(gram, start * len(gram) + start), identity, len(gram))
        shape = (size, tree.column_starts[node + 1] - tree.column_starts[node], size)
        gemm(result, (block, 1, size), (block, identity, size), shape, ADD, TRIU_RESULT)


@jit
def _pack_triangle(upper: Array, ranks: Array, packed: Array) -> None:
    """Pack the lower triangle of `S[ranks][:, ranks]`, where symmetric S is stored in `upper`."""
    index = 0
    for row in range(len(ranks)):
        for column in range(row + 1):
            packed[index] = upper[min(ranks[row], ranks[column]), max(ranks[row], ranks[column])]
            index += 1


def unpack_symmetric(packed: Array) -> Array:
    """Return the symmetric matrices whose lower triangles, by rows, are `packed`'s last axis."""
    size = int(np.sqrt(2 * packed.shape[-1]))
    matrices = np.empty((*packed.shape[:-1], size, size))
    for index in np.ndindex(packed.shape[:-1]):
        _unpack_triangle(np.ascontiguousarray(packed[index]), matrices[index])
    return matrices


@jit
def _unpack_triangle(packed: Array, matrix: Array) -> None:
    for row_start in range(0, len(matrix), _UNPACK_BLOCK_SIZE):
        row_stop = min(row_start + _UNPACK_BLOCK_SIZE, len(matrix))
        for column in range(row_stop):
            for row in range(max(row_start, column), row_stop):
                matrix[row, column] = matrix[column, row] = packed[row * (row + 1) // 2 + column]


@jit
def _back_substitute(
    tree: EliminationTree,
    panels: Array,
    sources: tuple[Array, ...],
    targets: tuple[Array, ...],
    out: Array,
    sum_squares: bool,
) -> None:
    """Back-substitute with all factors at once, storing only the rows on the path to the root.

    Rows are indexed by depth. A path fits in the cache, and no (unknowns × columns) array exists.
    """
    solutions, row_offsets, source_ranges, coefficients = sources
    indptr, indices, weights, target_starts, target_ranges, target_order = targets
    factor_count = len(panels)
    column_count = coefficients.shape[1]
    depths = np.full(len(tree.order), 0)
    max_depth = 0
    for node in range(len(source_ranges) - 1, -1, -1):
        parent = tree.parents[node]
        depth = 0 if parent < 0 else depths[tree.column_starts[parent + 1] - 1] + 1
        for row in range(tree.column_starts[node], tree.column_starts[node + 1]):
            depths[row] = depth
            depth += 1
        max_depth = max(max_depth, depth)
    paths = np.empty((factor_count, max_depth * column_count + _PATH_PADDING), panels.dtype)
    path_sum = np.empty((max_depth, column_count))
    result_row = np.empty(column_count)
    front_depths = tree.identity_indices.copy()
    identity = np.arange(len(coefficients))

    for node in range(len(source_ranges) - 1, -1, -1):
        if target_ranges[node, 0] == target_ranges[node, 1]:
            continue
        k, f = get_front_shape(tree.column_starts, tree.front_starts, node)
        for row in range(f):
            front_depths[row] = depths[tree.rows[tree.front_starts[node] + row]]
        first_source = source_ranges[node, 0]
        source_count = source_ranges[node, 1] - first_source
        pivot_sums = get_pointer(path_sum, front_depths[0] * column_count)
        for index in range(k * column_count):
            pivot_sums[index] = 0
        for factor in range(factor_count):
            path = get_pointer(paths, factor * paths.shape[1])
            front = (path, get_pointer(front_depths, 0), column_count)
            pivot_rows = get_pointer(path, front_depths[0] * column_count)
            panel = get_pointer(panels, factor * panels.shape[1] + tree.panel_starts[node])
            if source_count:
                offset = row_offsets[tree.column_starts[node]] + first_source
                solution = get_pointer(solutions, factor * solutions.shape[1] + offset)
                left = (solution, source_count, 1)
                source_rows = get_pointer(identity, first_source)
                right = (get_pointer(coefficients, 0), source_rows, column_count)
                gemm(front, left, right, (k, source_count, column_count), ASSIGN, FULL)
                gemm(front, (panel, f, 1), front, (k, f, column_count), ASSIGN, TRIU_LEFT)
            elif f > k:
                panel_12 = (get_pointer(panel, k), f, 1)
                ancestor_rows = (path, get_pointer(front_depths, k), column_count)
                gemm(front, panel_12, ancestor_rows, (k, f - k, column_count), ASSIGN, FULL)
            else:
                for index in range(k * column_count):
                    pivot_rows[index] = 0
            for index in range(k * column_count):
                pivot_sums[index] += pivot_rows[index].real
        for target in range(target_starts[node], target_starts[node + 1]):
            for column in range(column_count):
                result_row[column] = 0
            for entry in range(indptr[target], indptr[target + 1]):
                path_row = get_pointer(path_sum, depths[indices[entry]] * column_count)
                weight = weights[entry]
                for column in range(column_count):
                    result_row[column] += weight * path_row[column]
            if sum_squares:
                squared_norm = 0.0
                for column in range(column_count):
                    squared_norm += result_row[column] ** 2
                out[target_order[target], 0] = squared_norm
            else:
                for column in range(column_count):
                    out[target_order[target], column] = result_row[column]

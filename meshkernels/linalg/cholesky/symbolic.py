"""Symbolic analysis: the structure of a Cholesky factor, from the matrix's pattern alone.

Unknowns are ordered by nested dissection and grouped into supernodes: consecutive columns with the
same rows. Liu, "The multifrontal method for sparse matrix solution", SIAM Review 34 (1992).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import TooLargeError
from meshkernels.jit import jit, jitable
from meshkernels.linalg.cholesky.ordering import order_by_nested_dissection, permute_graph
from meshkernels.linalg.sparse import invert_permutation

# Bounds on the explicit zeros that one amalgamation adds: a constant, plus a number for each row
# below the child's diagonal block.
_MAX_ZEROS_PER_MERGE = 16
_MAX_ZEROS_PER_ROW = 2


class EliminationTree(NamedTuple):
    """The supernodal elimination tree, in postorder. Each `node` is a supernode.

    A supernode's *front* has its k pivot rows, then the later rows of those columns, f in all.
    Its *panel* is the k × f block `[L₁₁⁻ᵀ, −L₁₁⁻ᵀ L₂₁ᵀ]`, so that every solve is a matrix product.
    """

    order: Array  # the matrix's row for each column of the factor
    column_starts: Array  # each supernode's first column, then the matrix's size
    parents: Array  # -1 at a root
    first_child: Array  # -1 at a leaf
    next_sibling: Array  # -1 after the last child
    front_starts: Array  # each front's offset in `rows` and `parent_positions`
    rows: Array  # each front's row indices, ascending
    parent_positions: Array  # the relative index of each of those rows in the parent's front
    panel_starts: Array  # each panel's offset in the factor's storage
    indptr: Array  # the pattern's CSR row pointers
    entry_positions: Array  # each pattern entry's column in its row's front; -1 below the diagonal
    identity_indices: Array  # 0, 1, 2, …: the row indices of an unscattered `gemm` operand


@jitable
def get_front_shape(column_starts: Array, front_starts: Array, node: int) -> tuple[int, int]:
    """Return the pivot count k and the front size f of supernode `node`."""
    pivot_count = column_starts[node + 1] - column_starts[node]
    return pivot_count, front_starts[node + 1] - front_starts[node]


def symmetrize_pattern(matrix: Sparse) -> Sparse:
    """Return a sorted CSR matrix, positive on the patterns of `matrix`, its transpose and I."""
    arrays = np.ones(len(matrix.indices)), matrix.indices.copy(), matrix.indptr.copy()
    pattern = sparse.csr_array(arrays, matrix.shape)
    if not (
        pattern.has_canonical_format
        and _is_symmetric_with_diagonal(pattern.indptr, pattern.indices, pattern.indptr.copy())
    ):
        identity = sparse.eye_array(pattern.shape[0], format="csr")
        pattern = sparse.csr_array(pattern + pattern.T + identity)
        pattern.sort_indices()
    return pattern


@jit
def _is_symmetric_with_diagonal(indptr: Array, indices: Array, cursors: Array) -> bool:
    """Test a sorted pattern. `cursors`, a copy of `indptr`, tracks each row's unmatched entries."""
    for row in range(len(indptr) - 1):
        if cursors[row] == indptr[row + 1] or indices[cursors[row]] != row:
            return False
        for entry in range(cursors[row] + 1, indptr[row + 1]):
            column = indices[entry]
            if cursors[column] == indptr[column + 1] or indices[cursors[column]] != row:
                return False
            cursors[column] += 1
    return True


def analyze_pattern(pattern: Sparse, max_operations: float) -> EliminationTree:
    """Return the tree of a symmetric CSR `pattern` with sorted rows and a full diagonal.

    Raise `TooLargeError` if the sum of the squared column counts exceeds `max_operations`.
    """
    graph = pattern.indptr.astype(np.uint32), pattern.indices.astype(np.uint32)
    order = order_by_nested_dissection(*graph)
    graph = permute_graph(*graph, order)
    parents = _compute_column_parents(*graph)
    ranks = _compute_postorder_ranks(parents)
    postorder = invert_permutation(ranks)
    order = order[postorder]
    parents = np.append(ranks, -1)[parents[postorder]]
    column_counts = _compute_column_counts(*graph, postorder, ranks, parents)
    operation_count = (column_counts.astype(float) ** 2).sum()
    if operation_count > max_operations:
        raise TooLargeError(
            f"the Cholesky factor would fill in to {column_counts.sum():,} entries and take "
            f"{operation_count:.3g} operations; expected at most most_work={max_operations:.3g}"
        )

    last_columns, supernode_of_column, pivot_counts = np.unique(
        _amalgamate_columns(parents, column_counts), return_inverse=True, return_counts=True
    )
    supernode_order = np.argsort(supernode_of_column, kind="stable")
    order = order[supernode_order]
    front_sizes = pivot_counts + column_counts[last_columns] - 1
    tree = EliminationTree(
        order=order,
        column_starts=np.cumulative_sum(pivot_counts, include_initial=True),
        parents=np.append(supernode_of_column, -1)[parents[last_columns]],
        first_child=np.full(len(last_columns), -1),
        next_sibling=np.full(len(last_columns), -1),
        front_starts=np.cumulative_sum(front_sizes, include_initial=True),
        rows=np.empty(front_sizes.sum(), np.int64),
        parent_positions=np.empty(front_sizes.sum(), np.int64),
        panel_starts=np.cumulative_sum(pivot_counts * front_sizes, include_initial=True),
        indptr=pattern.indptr.astype(np.int64),
        entry_positions=np.full(pattern.nnz, -1, np.int32),
        identity_indices=np.arange(front_sizes.max()),
    )
    columns = invert_permutation(order.astype(np.int32))[pattern.indices]
    cursors = tree.front_starts[:-1] + pivot_counts
    _fill_front_rows(tree, columns, supernode_of_column[supernode_order], cursors)
    _fill_relative_indices(tree, columns, np.empty_like(order))
    return tree


@jit
def _compute_column_parents(indptr: Array, indices: Array) -> Array:
    """Return each column's parent in the elimination tree, using path compression."""
    parents = np.full(len(indptr) - 1, -1)
    ancestors = np.full(len(parents), -1)
    for row in range(len(parents)):
        for entry in range(indptr[row], indptr[row + 1]):
            column = np.int64(indices[entry])
            while 0 <= column < row:
                ancestor = ancestors[column]
                ancestors[column] = row
                if ancestor < 0:
                    parents[column] = row
                column = ancestor
    return parents


@jit
def _compute_postorder_ranks(parents: Array) -> Array:
    size = len(parents)
    # The extra last element, which parent -1 indexes, is a virtual parent of all the roots.
    subtree_sizes = np.full(size + 1, 1)
    for column in range(size):
        subtree_sizes[parents[column]] += subtree_sizes[column]
    ranks = np.full(size, 0)
    rank_stops = np.full(size + 1, size)  # the end of each subtree's unassigned ranks
    for column in range(size - 1, -1, -1):
        ranks[column] = rank_stops[column] = rank_stops[parents[column]] - 1
        rank_stops[parents[column]] -= subtree_sizes[column]
    return ranks


@jit
def _compute_column_counts(
    indptr: Array, indices: Array, postorder: Array, ranks: Array, parents: Array
) -> Array:
    """Count the entries in each column of the factor (Gilbert, Ng and Peyton, 1994).

    A row subtree is a union of paths. Add 1 where a path starts, and subtract 1 at its lowest
    common ancestor with the previous path and where it ends. The counts are sums over subtrees.
    """
    size = len(postorder)
    counts = np.full(size + 1, 0)
    previous_columns = np.full(size, -1)
    ancestors = np.full(size, -1)  # a disjoint-set forest of the visited columns
    for column in range(size):
        counts[parents[column]] -= 1
        counts[column] += previous_columns[column] < 0  # branch-free: 1 at a leaf
        for entry in range(indptr[postorder[column]], indptr[postorder[column] + 1]):
            row = ranks[indices[entry]]
            if row < column:
                continue
            counts[column] += 1
            ancestor = previous_columns[row]
            if ancestor >= 0:
                while ancestors[ancestor] >= 0:
                    if ancestors[ancestors[ancestor]] >= 0:
                        ancestors[ancestor] = ancestors[ancestors[ancestor]]
                    ancestor = ancestors[ancestor]
                counts[ancestor] -= 1
            previous_columns[row] = column
        ancestors[column] = parents[column]
    for column in range(size):
        counts[parents[column]] += counts[column]
    return counts[:size]


@jit
def _amalgamate_columns(parents: Array, column_counts: Array) -> Array:
    """Return the last column of each column's relaxed supernode, which may store a few zeros."""
    pivot_counts = np.full(len(parents), 1)
    last_columns = np.full(len(parents), -1)
    for column in range(len(parents)):
        parent = parents[column]
        update_size = column_counts[column] - 1
        if parent >= 0:
            parent_front_size = pivot_counts[parent] + column_counts[parent] - 1
            zero_count = pivot_counts[column] * (parent_front_size - update_size)
            if zero_count <= _MAX_ZEROS_PER_MERGE + _MAX_ZEROS_PER_ROW * update_size:
                pivot_counts[parent] += pivot_counts[column]
                last_columns[column] = parent
    for column in range(len(parents) - 1, -1, -1):
        merged_into = last_columns[column]
        last_columns[column] = column if merged_into < 0 else last_columns[merged_into]
    return last_columns


@jit
def _fill_front_rows(
    tree: EliminationTree, columns: Array, supernode_of_column: Array, cursors: Array
) -> None:
    """Fill `tree.rows` by traversing each row subtree. `cursors` are the fronts' write offsets."""
    rows = tree.rows
    for row in range(len(supernode_of_column)):
        pivot_node = supernode_of_column[row]
        rows[tree.front_starts[pivot_node] + row - tree.column_starts[pivot_node]] = row
        for entry in range(tree.indptr[tree.order[row]], tree.indptr[tree.order[row] + 1]):
            node = supernode_of_column[columns[entry]]
            while node < pivot_node and rows[cursors[node] - 1] != row:
                rows[cursors[node]] = row
                cursors[node] += 1
                node = tree.parents[node]


@jit
def _fill_relative_indices(tree: EliminationTree, columns: Array, positions: Array) -> None:
    """Fill the tree's child lists, `parent_positions` and `entry_positions`."""
    for node in range(len(tree.parents)):
        for index in range(tree.front_starts[node], tree.front_starts[node + 1]):
            positions[tree.rows[index]] = index - tree.front_starts[node]
        child = tree.first_child[node]
        while child >= 0:
            for index in range(tree.front_starts[child], tree.front_starts[child + 1]):
                tree.parent_positions[index] = positions[tree.rows[index]]
            child = tree.next_sibling[child]
        for row in range(tree.column_starts[node], tree.column_starts[node + 1]):
            matrix_row = tree.order[row]
            for entry in range(tree.indptr[matrix_row], tree.indptr[matrix_row + 1]):
                if columns[entry] >= row:
                    tree.entry_positions[entry] = positions[columns[entry]]
        parent = tree.parents[node]
        if parent >= 0:
            tree.next_sibling[node] = tree.first_child[parent]
            tree.first_child[parent] = node

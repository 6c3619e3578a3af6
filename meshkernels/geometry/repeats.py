"""Repeated rows of a data matrix, and the lattice that quantized rows lie on."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.topology import find_unique_rows
from meshkernels.memory import require_memory

# Relative. It covers the round-off in a lattice that was stored in single precision.
TIE_TOLERANCE = 1e-4
# The two rows of the closest pair share their distance in any data.
_MIN_LATTICE_ROWS = 3


class RowGroups(NamedTuple):
    """The groups of equal rows of a matrix."""

    first_indices: Array
    """The first row of each group."""
    group_indices: Array
    """The group of each row."""
    row_counts: Array
    """The number of rows in each group."""

    @property
    def reduced_counts(self) -> Array:
        """`row_counts` over their greatest common divisor, which repeating every row preserves."""
        return self.row_counts // np.gcd.reduce(self.row_counts)


def group_repeated_rows(points: Array) -> RowGroups | None:
    """Group the equal rows of `points`, or return None if all rows are distinct.

    The order of the groups depends on their values alone, not on the order of the rows.
    """
    first_indices, group_indices = find_unique_rows(points)
    if len(first_indices) == len(points):
        return None
    # Adding zero replaces -0.0, and the big-endian bytes sort alike on every platform.
    keys = (points[first_indices] + 0.0).astype(">f8", order="C")
    order = np.argsort(keys.view(f"V{keys.shape[1] * keys.itemsize}").ravel())
    group_indices = np.argsort(order)[group_indices]
    return RowGroups(first_indices[order], group_indices, np.bincount(group_indices))


def expand_matrix(matrix: Sparse, groups: RowGroups) -> Sparse:
    """Distribute a symmetric matrix between groups over their rows, and keep it sparse.

    The block of two groups sums to their entry, and has equal row sums and equal column sums. For
    groups of a and b rows it has at most a + b entries, where a uniform block has a · b.
    """
    counts = groups.row_counts
    row_count = len(groups.group_indices)
    members = np.argsort(groups.group_indices, kind="stable")
    offsets = np.cumsum(counts) - counts
    entries = sparse.triu(matrix, 1, format="coo")
    is_ordered = counts[entries.row] >= counts[entries.col]
    larger = np.where(is_ordered, entries.row, entries.col)
    smaller = np.where(is_ordered, entries.col, entries.row)
    require_memory(200 * counts[larger].sum(), "a matrix on every row", "use graph.pencil")

    entry_indices = np.arange(entries.nnz).repeat(counts[larger])
    entry_offsets = np.cumsum(counts[larger]) - counts[larger]
    ranks = np.arange(len(entry_indices)) - entry_offsets[entry_indices]
    larger, smaller = larger[entry_indices], smaller[entry_indices]
    # The rows of each group partition the unit interval. A row of the larger group overlaps at
    # most two rows of the smaller, and each pair's weight is proportional to their overlap.
    overlap_ranks = ranks * counts[smaller] // counts[larger]
    first_overlaps = (overlap_ranks + 1) * counts[larger] - ranks * counts[smaller]
    first_overlaps = np.minimum(first_overlaps, counts[smaller])
    unit_weights = entries.data[entry_indices] / (counts[larger] * counts[smaller])
    rows = members[offsets[larger] + ranks]
    triangle = sparse.csr_array((row_count, row_count))
    for step, overlaps in enumerate([first_overlaps, counts[smaller] - first_overlaps]):
        # A cyclic shift for each entry keeps equal-sized groups from forming disjoint layers.
        shifted_ranks = (overlap_ranks + step + entry_indices) % counts[smaller]
        columns = members[offsets[smaller] + shifted_ranks]
        triangle += sparse.csr_array((unit_weights * overlaps, (rows, columns)), triangle.shape)
    diagonal = sparse.diags_array((matrix.diagonal() / counts)[groups.group_indices])
    return sparse.csr_array(triangle + triangle.T + diagonal)


def find_lattice_rows(nearest_distances: Array) -> Array:
    """Return the mask of distinct rows whose nearest neighbor is in an adjacent lattice cell."""
    is_adjacent = nearest_distances <= nearest_distances.min() * (1 + TIE_TOLERANCE)
    if is_adjacent.sum() < _MIN_LATTICE_ROWS:
        return np.zeros(len(nearest_distances), bool)
    return is_adjacent


def is_lattice(nearest_distances: Array) -> bool:
    """Return whether most distinct rows have their nearest neighbor in an adjacent cell."""
    return bool(find_lattice_rows(nearest_distances).mean() >= 0.5)


def compute_largest_step(points: Array) -> float:
    """Return the largest quantization step of any column of `points`, or 0 if there is none."""
    largest_step = 0.0
    for column in points.T:
        differences = np.sort(np.diff(np.unique(column)))
        if len(differences) > 1 and differences[1] <= differences[0] * (1 + TIE_TOLERANCE):
            largest_step = max(largest_step, float(differences[0]))
    return largest_step

"""Distinguishing replicates from copied rows, which would imply that there is no noise."""

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.geometry.topology import find_unique_rows

# Ties count as copies if noise of the observed size would give as many with a lower probability.
_TIE_SIGNIFICANCE = 1e-3


def find_originals(site_keys: Array, values: Array, has_error: Array) -> Array:
    """Return, for each row, the index of the row that it is a copy of, or its own index.

    Equal rows are copies where the whole table repeats. Otherwise they are data at a site whose
    values differ, and at every site if the noise at such sites explains the ties.

    Parameters
    ----------
    site_keys : ndarray of shape (row_count, key_length)
        Rows that are equal at equal sites.
    values : ndarray of shape (row_count, field_count)
        The observed values.
    has_error : ndarray of bool, shape (row_count,)
        Whether each row has a known error, which already keeps its noise above zero.
    """
    first_rows, groups = find_unique_rows(np.column_stack([site_keys, values]))
    if len(first_rows) == len(values):
        return np.arange(len(values))
    counts = np.bincount(groups)
    sites = find_unique_rows(site_keys[first_rows])[1]
    # Equal rows at a single site are replicates, not a table that repeats.
    copy_count = _count_table_copies(groups, counts) if sites.any() else 1
    counts //= copy_count

    is_noisy = np.bincount(sites)[sites] > 1
    is_data = is_noisy | has_error[first_rows]
    if is_noisy.any():
        if _are_ties_plausible(values[first_rows], sites, counts, is_noisy):
            is_data[:] = True
        else:
            # A table that was pasted twice and then sorted has no period.
            counts //= np.gcd.reduce(counts)
            # Some values tie by nature, as zero rainfall does.
            value_groups = find_unique_rows(values[first_rows])[1]
            is_data |= np.isin(value_groups, value_groups[is_noisy])
    retained_counts = np.where(is_data, counts, 1)

    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]
    group_starts = np.searchsorted(sorted_groups, sorted_groups)
    ranks = np.arange(len(order)) - group_starts
    originals = np.empty_like(order)
    originals[order] = order[group_starts + ranks % retained_counts[sorted_groups]]
    return originals


def _count_table_copies(groups: Array, counts: Array) -> int:
    """Return the largest number of equal consecutive parts that the rows split into."""
    divisor = int(np.gcd.reduce(counts))
    for copy_count in range(divisor, 1, -1):
        if divisor % copy_count == 0:
            parts = groups.reshape(copy_count, -1)
            if (parts == parts[0]).all():
                return copy_count
    return 1


def _are_ties_plausible(values: Array, sites: Array, counts: Array, is_noisy: Array) -> bool:
    """Test whether rounding explains the sites whose replicates all agree.

    Each row is one distinct observation. Replicates that differ by about d, at a resolution q,
    agree with a probability of up to q / d.
    """
    order = np.argsort(sites[is_noisy], kind="stable")
    noisy_values = values[is_noisy][order]
    is_same_site = np.diff(sites[is_noisy][order]) == 0
    differences = np.abs(np.diff(noisy_values, axis=0))[is_same_site].max(axis=1)
    resolution = np.diff(np.unique(values)).min()
    tie_probability = min(resolution / np.median(differences), 1.0)
    tied_count = int((~is_noisy & (counts > 1)).sum())
    replicated_count = tied_count + len(np.unique(sites[is_noisy]))
    if tied_count == 0:
        # Only the ties within noisy sites remain to be explained.
        tied_count, replicated_count = int((counts > 1).sum()), int(is_noisy.sum())
    return special.bdtrc(tied_count - 1, replicated_count, tie_probability) >= _TIE_SIGNIFICANCE

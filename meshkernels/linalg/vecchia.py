"""Vecchia's approximation (1988): each block of points is conditioned on a few earlier points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from meshkernels.arrays import Array
from meshkernels.errors import NotPositiveDefiniteError
from meshkernels.parallel.threads import parallel_map_after_first

# A squared pivot below this fraction of its diagonal entry is round-off, even if it is positive.
_MIN_RELATIVE_PIVOT = 1e-13


class VecchiaBlocks(NamedTuple):
    """Equally long rows of point indices: a conditioning set, then a response set.

    Each point is a response in exactly one block, and conditions only later blocks.
    """

    point_indices: Array
    """(block_count, block_size)."""
    conditioning_counts: Array
    """The size of each block's conditioning set."""
    levels: Array
    """Each block's level, from the coarsest sample of the points to the finest."""

    @property
    def response_mask(self) -> Array:
        """Whether each entry of `point_indices` is a response."""
        return np.arange(self.point_indices.shape[1]) >= self.conditioning_counts[:, None]

    def subsample(self, max_block_count: int) -> VecchiaBlocks:
        """Return at most `max_block_count` blocks, divided equally between the levels."""
        level_count = self.levels[-1] + 1
        selected: list[int] = []
        for level in range(level_count):
            quota = (max_block_count - len(selected)) // (level_count - level)
            selected.extend(subsample_evenly(np.flatnonzero(self.levels == level), quota))
        return VecchiaBlocks(*(field[selected] for field in self))


def make_single_block(order: Array) -> VecchiaBlocks:
    """Return one block of all the points in `order`, for which the approximation is exact."""
    return VecchiaBlocks(order[None], np.zeros(1, np.int64), np.zeros(1, np.int64))


def subsample_evenly(items: Array, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced `items`."""
    count = min(max_count, len(items))
    return items[((np.arange(count) + 0.5) * len(items) / count).astype(np.int64)]


def factor_covariance(gram: Array, noise_variances: Array) -> Array:
    """Return the lower Cholesky factor of `gram + diag(noise_variances)`, in Fortran order."""
    covariance = gram.copy().T
    covariance[np.diag_indices(len(noise_variances))] += noise_variances
    lower, status = lapack.dpotrf(covariance, lower=True, overwrite_a=True)
    if status or not (lower.diagonal() ** 2 > _MIN_RELATIVE_PIVOT * gram.diagonal()).all():
        raise NotPositiveDefiniteError(
            f"the covariance matrix of {len(noise_variances):,} observations is not positive "
            f"definite (minimum noise variance {noise_variances.min():.3g}); "
            "increase noise_std, or pass noise_std=None to estimate it"
        )
    return lower


def invert_response_rows(lower: Array, conditioning_count: int) -> Array:
    """Return the rows of `L⁻¹` that whiten a block's responses, given its conditioning set."""
    return lapack.dtrtri(lower, lower=True)[0][conditioning_count:]


class VecchiaFactor:
    """The sparse triangular W with `Wᵀ W ≈ Σ⁻¹`.

    `factor_block` maps a block's index to the Cholesky factor of Σ on its points.
    """

    def __init__(self, blocks: VecchiaBlocks, factor_block: Callable[[int], Array]) -> None:
        def compute_rows(block: int) -> Array:
            rows = invert_response_rows(factor_block(block), blocks.conditioning_counts[block])
            return np.array(rows, order="C")

        self._indices = blocks.point_indices
        self._rows = parallel_map_after_first(compute_rows, range(len(self._indices)), "Factoring")

    def compute_conditional_stds(self) -> Array:
        """Return each point's standard deviation given the earlier ones, in the blocks' order."""
        return 1 / np.concatenate([rows[:, -len(rows) :].diagonal() for rows in self._rows])

    def apply_precision(self, rhs: Array) -> Array:
        """Return `Wᵀ W rhs`."""
        product = np.zeros(rhs.shape)
        for indices, rows in zip(self._indices, self._rows, strict=True):
            product[indices] += rows.T @ (rows @ rhs[indices])
        return product

    def compute_precision_diagonal(self) -> Array:
        """Return the diagonal of `Wᵀ W`."""
        column_norms = [(rows**2).sum(axis=0) for rows in self._rows]
        return np.bincount(self._indices.ravel(), np.ravel(column_norms))

    def unwhiten(self, white_noise: Array) -> Array:
        """Return `W⁻¹ white_noise`, whose columns have the approximate covariance."""
        samples = np.array(white_noise, order="C")
        for indices, rows in zip(self._indices, self._rows, strict=True):
            split = len(indices) - len(rows)
            responses = indices[split:]
            innovations = samples[responses] - rows[:, :split] @ samples[indices[:split]]
            samples[responses] = linalg.solve_triangular(rows[:, split:], innovations, lower=True)
        return samples

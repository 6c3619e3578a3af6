"""The groups of sites on which hyperparameters are estimated and their predictions compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.linalg.vecchia import VecchiaBlocks, make_single_block, subsample_evenly
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Sites

# Without the exact likelihood, hyperparameters are estimated from this many observations, in small
# Vecchia blocks: many small patches represent an uneven field better than a few large ones.
_MAX_ESTIMATION_OBSERVATIONS = 16_000
_BLOCK_SIZE = 100
_CONDITIONING_DEPTH = 2
_TEST_SITE_COUNT = 24
_COVERING_SITE_COUNT = 2000


@dataclass(frozen=True, eq=False)
class EstimationBlocks:
    """Vecchia blocks whose points are the observations, and then `test_count` unobserved sites.

    Those sites lead the last of `blocks`, as conditioning points that carry no information.
    """

    sites: Sites
    test_count: int
    blocks: VecchiaBlocks
    complete_blocks: VecchiaBlocks
    """Blocks in which every observation is a response. They may be `blocks` themselves."""

    @property
    def observed_fraction(self) -> float:
        """The fraction of the observations that are responses in `blocks`."""
        return self.blocks.response_mask.sum() / (len(self.sites) - self.test_count)

    def get_groups(self, blocks: VecchiaBlocks) -> list[Sites]:
        """Return the sites of each block."""
        return [self.sites[indices] for indices in blocks.point_indices]


def shuffle_points(points: Array) -> Array:
    """Return a pseudo-random order that no renumbering, rotation or change of units changes."""
    ranked = np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1), kind="stable")
    return np.random.default_rng(0).permutation(ranked)


def build_estimation_blocks(space: Space, observed: Sites, is_exact: bool) -> EstimationBlocks:
    """Return one block of all the sites if `is_exact`, and otherwise a sample of small blocks."""
    points = space.get_search_coordinates(observed)
    test_sites = _select_test_sites(space, points.mean(axis=0))
    sites = observed.concatenate(test_sites)
    test_indices = np.arange(len(observed), len(sites))
    complete = (
        None if is_exact else ClusterTree(points).build_blocks(_BLOCK_SIZE, _CONDITIONING_DEPTH)
    )
    if complete is None or len(complete.levels) == 1:
        block = make_single_block(np.append(test_indices, shuffle_points(points)))
        block.conditioning_counts[0] = len(test_indices)
        return EstimationBlocks(sites, len(test_indices), block, block)
    block_size = complete.point_indices.shape[1]
    sample = complete.subsample(_MAX_ESTIMATION_OBSERVATIONS // block_size)
    coarsest = subsample_evenly(complete.point_indices[0], block_size - len(test_indices))
    test_block: tuple[Any, ...] = [np.append(test_indices, coarsest)], [block_size], [0]
    blocks = VecchiaBlocks(*(np.concatenate(pair) for pair in zip(sample, test_block, strict=True)))
    is_complete = len(sample.levels) == len(complete.levels)
    return EstimationBlocks(sites, len(test_indices), blocks, blocks if is_complete else complete)


def _select_test_sites(space: Space, center: Array) -> Sites:
    """Sample the space evenly in order of distance from `center`."""
    sites = space.make_covering_sites(_COVERING_SITE_COUNT)
    valid = np.flatnonzero(sites.valid)
    distances = np.linalg.norm(space.get_search_coordinates(sites)[valid] - center, axis=1)
    return sites[subsample_evenly(valid[np.argsort(distances)], _TEST_SITE_COUNT)]

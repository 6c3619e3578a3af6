"""Choosing where to observe next."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.gp.model import Model
from meshkernels.memory import require_memory
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import make_value_stencil

_MIN_SHORTLIST_SIZE = 200
_SHORTLIST_SIZE_PER_POINT = 5


def select_candidates(
    model: Model, count: int, candidates: Sites, region: Sites, weights: Array
) -> Array:
    """Return the indices of the `count` candidates that most reduce the region's mean variance.

    Each is chosen greedily from a shortlist, given those before it (Cohn, 1996).
    """
    process = model.posterior.process
    indices = np.flatnonzero(candidates.valid)
    if len(indices) < count:
        raise InputError(f"count is {count}, but there are only {len(indices)} valid candidates")
    size = min(max(_MIN_SHORTLIST_SIZE, _SHORTLIST_SIZE_PER_POINT * count), len(indices))
    require_memory(32 * size * (len(region) + size), f"choosing {count} points", "reduce count")
    if len(indices) > size:
        indices = indices[_make_shortlist(model, candidates[indices], size)]
    shortlist = candidates[indices]
    sites = shortlist.concatenate(region)
    covariance = process.matmul(
        sites, model.trend(sites), shortlist, model.trend(shortlist), np.eye(size)
    )
    jitter = 1e-9 * covariance.diagonal().max()
    noise_variance = np.median(process.solver.noise_variances) + jitter
    selected: list[int] = []
    for _ in range(count):
        variances = covariance.diagonal().clip(0) + noise_variance
        reductions = weights @ covariance[size:] ** 2 / variances
        reductions[selected] = -1
        best = int(reductions.argmax())
        selected.append(best)
        covariance -= np.outer(covariance[:, best], covariance[best] / variances[best])
    return indices[selected]


def _make_shortlist(model: Model, sites: Sites, size: int) -> Array:
    """Split `sites` into `size` patches of equal total variance, and return each one's maximum."""
    stencil = make_value_stencil(sites)
    variances = model.posterior.process.compute_moments(stencil, model.trend(sites))[1].ravel()
    order = ClusterTree(sites.space.get_search_coordinates(sites)).order
    cumulative = np.cumsum(variances[order].clip(1e-9 * variances.max()))
    patch_numbers = np.arange(1, size)
    offsets = np.searchsorted(cumulative, cumulative[-1] * patch_numbers / size)
    # Each patch keeps at least one site.
    surplus = np.maximum.accumulate((offsets - patch_numbers).clip(0, len(sites) - size))
    patches = np.split(order, surplus + patch_numbers)
    return np.array([patch[variances[patch].argmax()] for patch in patches])

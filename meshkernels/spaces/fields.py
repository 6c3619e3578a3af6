"""User-supplied fields, such as covariates and regions, and their values at sites."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_float_array

type Field = ArrayLike | Callable[[Array], ArrayLike]
"""A scalar or a row for each vertex, or a function that returns one for each position."""


def transfer_sites(sites: Sites, space: Space) -> Sites:
    """Locate `sites` on `space`, which is another mesh of the same surface."""
    if sites.space is space:
        return sites
    return space.locate(np.where(sites.valid[:, None], sites.positions, np.nan), np.inf)


def locate_refined_vertices(space: DiscreteSpace, refined_space: DiscreteSpace) -> Sites:
    """Locate every vertex of `refined_space`, a refinement of `space`.

    Unlike `refined_space.locate()`, this keeps the seam duplicates of `space` valid.
    """
    original_sites = transfer_sites(space.locate(), refined_space)
    return original_sites.concatenate(refined_space.locate()[space.size :])


def evaluate_field(field: Field, space: Space, sites: Sites, name: str) -> Array:
    """Evaluate a field of `space` at `sites`, which may be on a refinement. NaN where invalid."""
    if callable(field):
        if isinstance(space, DiscreteSpace) and not space.positions.size:
            raise InputError(f"{name} must be an array, not a function: {space!r} has no positions")
        points = sites.positions if sites.positions.shape[1] else sites.coordinates
        values = _validate_rows(field(points), name, len(sites), "positions")
    elif isinstance(space, DiscreteSpace):
        vertex_values = _validate_rows(space.expand_masked(field), name, space.size, "vertices")
        values = space.get_vertex_weights(transfer_sites(sites, space)) @ vertex_values
    else:
        raise InputError(f"{name} must be a function of positions: {space!r} has no vertices")
    values[~sites.valid] = np.nan
    return values


def _validate_rows(values: ArrayLike, name: str, row_count: int, noun: str) -> Array:
    array = as_float_array(values, name)
    if array.ndim not in (1, 2) or len(array) != row_count or np.isinf(array).any():
        raise InputError(
            f"{name} needs a row, finite or NaN, for each of {row_count:,} {noun}; "
            f"got shape {array.shape} and {np.isinf(array).sum():,} infinite values"
        )
    return array

"""Points that have been located on a space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from meshkernels.arrays import Array


@dataclass(frozen=True, eq=False)
class Sites:
    """Located points, as `space.locate` returns them. They are accepted wherever points are.

    `len(sites)` is their number, n. A slice, an index array or a mask selects a subset.

    Parameters
    ----------
    space, valid, positions, coordinates, distances : object
        The values of the attributes.

    Attributes
    ----------
    space : Space
        The space on which they were located.
    valid : ndarray of bool, shape (n,)
        False at an unused vertex and at a position with a NaN. Results there are NaN.
    positions : ndarray of shape (n, dimensions)
        The coordinates in the ambient space, after projection. A space that is not embedded, such
        as a graph or a flat torus, has zero dimensions.
    coordinates : ndarray or sparse array with n rows
        On a discrete space, interpolation weights on the unknowns, (n, mode_count). On an analytic
        space, its canonical coordinates, such as unit vectors on a sphere.
    distances : ndarray of shape (n,)
        The distance by which each point was projected onto the space, in the space's units.
    """

    space: Domain
    valid: Array
    positions: Array
    coordinates: Any
    distances: Array

    def __len__(self) -> int:
        return len(self.valid)

    def concatenate(self, other: Sites) -> Sites:
        """Append other sites of the same space.

        Parameters
        ----------
        other : Sites
            The sites to append.

        Returns
        -------
        Sites
            These sites, followed by `other`.
        """
        blocks = [self.coordinates, other.coordinates]
        return Sites(
            self.space,
            np.append(self.valid, other.valid),
            np.vstack([self.positions, other.positions]),
            sparse.vstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.vstack(blocks),
            np.append(self.distances, other.distances),
        )

    def __getitem__(self, rows: Array | slice) -> Sites:
        arrays = self.valid, self.positions, self.coordinates, self.distances
        return Sites(self.space, *(array[rows] for array in arrays))


type Points = ArrayLike | Sites


class Domain(Protocol):
    """The methods of a space that sites and spectra need."""

    @property
    def lengths(self) -> tuple[float, float]: ...

    def locate(self, points: Points | None = None, max_distance: float | None = None) -> Sites: ...

    def get_traversal_order(self, sites: Sites) -> Array: ...

    def get_search_coordinates(self, sites: Sites) -> Array: ...

    def make_path_length_function(
        self, sources: Sites, limit: float
    ) -> Callable[[Sites], Array]: ...


def evaluate_valid_pairs(x: Sites, y: Sites, function: Callable[[Sites, Sites], Array]) -> Array:
    """Return the matrix `function(x, y)` between the valid sites, padded with NaN."""
    if len(x) and len(y) and x.valid.all() and y.valid.all():
        return function(x, y)
    padded = np.full((len(x), len(y)), np.nan)
    if x.valid.any() and y.valid.any():
        padded[np.ix_(x.valid, y.valid)] = function(x[x.valid], y[y.valid])
    return padded


def evaluate_valid_sites(sites: Sites, function: Callable[[Sites], Array], *shape: int) -> Array:
    """Return `function(sites)` at the valid sites, padded with NaN, (len(sites), *shape)."""
    if len(sites) and sites.valid.all():
        return function(sites)
    padded = np.full((len(sites), *shape), np.nan)
    if sites.valid.any():
        padded[sites.valid] = function(sites[sites.valid])
    return padded

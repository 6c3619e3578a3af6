"""The base class of spaces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.immutable import Immutable
from meshkernels.memory import require_memory
from meshkernels.spaces.sites import Points, Sites, evaluate_valid_pairs
from meshkernels.spaces.spectrum import Mass, Spectrum
from meshkernels.validation import as_count, check_choice


class Space(Immutable, ABC):
    """A domain with a Laplacian.

    Attributes
    ----------
    dim : int
        The intrinsic dimension.
    """

    dim: int
    _transient_attributes: ClassVar[tuple[str, ...]] = ("_spectra",)

    @property
    @abstractmethod
    def volume(self) -> float:
        """The total measure: a surface's area, or a curve's length."""

    @property
    @abstractmethod
    def lengths(self) -> tuple[float, float]:
        """The resolution and the extent of the space, in its units of length."""

    @property
    def mode_count(self) -> float:
        """The number of eigenfunctions, which is infinite on an analytic space."""
        return np.inf

    @property
    def has_dirichlet_boundary(self) -> bool:
        """Whether fields are constrained to zero anywhere."""
        return False

    @property
    def is_factorable(self) -> bool:
        """False if the Laplacian has so much fill-in that kernels must solve iteratively."""
        return True

    @property
    def has_dimension(self) -> bool:
        """Whether the space is a manifold of dimension `dim`, with distances in its own units."""
        return True

    @property
    def may_fold(self) -> bool:
        """Whether points may be close in the ambient space, and far apart along this one."""
        return False

    @property
    def center(self) -> Array:
        """The origin for kernels of positions."""
        return np.zeros(1)

    @abstractmethod
    def make_covering_sites(self, count: int) -> Sites:
        """Return sites throughout the space: every vertex if there are any, else `count`."""

    def locate(self, points: Points | None = None, max_distance: float | None = None) -> Sites:
        """Locate points on the space.

        Parameters
        ----------
        points : array_like or Sites, optional
            Integer vertex indices (n,) or positions (n, dimensions); by default, every vertex.
            An analytic space has no vertices, and takes its own coordinates.
        max_distance : float, optional
            The largest distance by which a position is projected onto a mesh or a cloud, in the
            space's units. By default, 2% of the bounding box diagonal.

        Returns
        -------
        Sites
            One site for each point. An unused vertex or a position with a NaN is not valid.

        Raises
        ------
        InputError
            If `points` has the wrong shape or dtype, an index is out of range, a position is
            beyond `max_distance`, or the sites belong to another space.
        """
        if not isinstance(points, Sites):
            return self._locate(points, max_distance)
        if points.space is not self:
            raise InputError(
                f"points are sites of another space object, {points.space!r}; "
                f"expected sites located on this {type(self).__name__}"
            )
        return points

    def locate_pair(self, x: Points, y: Points | None) -> tuple[Sites, Sites]:
        """Locate `x` and `y`. By default `y` is every vertex, or `x` on an analytic space."""
        rows = self.locate(x)
        return rows, rows if y is None and np.isinf(self.mode_count) else self.locate(y)

    def expand_masked(self, values: ArrayLike) -> ArrayLike:
        """Pad `values` with NaN if they have a row for only the vertices that a mask keeps."""
        return values

    @abstractmethod
    def generate_quadratures(self) -> Iterator[tuple[Points, Array]]:
        """Yield successively finer quadrature rules over the space, as points and weights."""

    @abstractmethod
    def make_candidates(self, sites: Sites) -> Array:
        """Return points from which to choose new observations of the region that `sites` cover."""

    def get_traversal_order(self, sites: Sites) -> Array:
        """Return a permutation of `sites` whose contiguous chunks are cheap to evaluate."""
        return np.arange(len(sites))

    def make_path_length_function(self, sources: Sites, limit: float) -> Callable[[Sites], Array]:
        """Return the map from valid sites to their shortest path from `sources`, up to `limit`.

        It gives zero on a space without folds, where search coordinates do not mislead.
        """
        return lambda sites: np.zeros(len(sites))

    def get_search_coordinates(self, sites: Sites) -> Array:
        """Return Euclidean coordinates of `sites` for neighbor search, (n, any)."""
        return sites.positions

    @abstractmethod
    def get_arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments, under their stored names."""

    def spectrum(self, k: int, mass: Mass = "lumped") -> Spectrum:
        """Compute the lowest eigenpairs of the Laplacian, or reuse a cached spectrum.

        On a discrete space they solve `G φ = λ M φ`.

        Parameters
        ----------
        k : int
            The number of eigenpairs, from 1 to `mode_count`.
        mass : {"lumped", "consistent"}
            The mass matrix M: diagonal, or the Galerkin matrix of a mesh or a curve.

        Returns
        -------
        Spectrum
            The eigenvalues, in 1 / length², and the orthonormal eigenfunctions.

        Raises
        ------
        InputError
            If `k` is out of range, or `mass` is "consistent" on a cloud or a graph.
        TooLargeError
            If the eigenpairs would not fit in memory.
        """
        check_choice(mass, "mass", ("lumped", "consistent"))
        if as_count(k, "k") > self.mode_count:
            raise InputError(
                f"k is {k:,}, but {self!r} has only {self.mode_count:,} eigenfunctions"
            )
        spectrum = self._spectra.get(mass)
        if spectrum is None or len(spectrum) < k:
            require_memory(100 * k, f"computing {k:,} eigenvalues", "reduce k")
            spectrum = self._compute_spectrum(k, mass)
            self.cache_spectrum(spectrum)
        return spectrum.first(k)

    def cache_spectrum(self, spectrum: Spectrum) -> None:
        """Cache a spectrum of this space, unless a longer one with the same mass is cached."""
        if len(spectrum) > len(self._spectra.get(spectrum.mass, ())):
            self._spectra[spectrum.mass] = spectrum

    def distance(self, x: Points, y: Points | None = None) -> Array:
        """Compute geodesic distances.

        Parameters
        ----------
        x : array_like or Sites
            The source points, as for `locate`. Time grows with their number, so pass the smaller
            set here.
        y : array_like or Sites, optional
            The target points; by default every vertex, or `x` on an analytic space.

        Returns
        -------
        ndarray of shape (len(x), len(y))
            Distances in the space's units: infinite between components, NaN at an invalid site.

        Raises
        ------
        InputError
            If a point cannot be located, or the space is a `Torus`.
        TooLargeError
            If the matrix would not fit in memory.
        """
        rows, columns = self.locate_pair(x, y)
        task = f"a {len(rows):,} × {len(columns):,} matrix"
        require_memory(24 * len(rows) * len(columns), task, "use fewer points")
        return evaluate_valid_pairs(rows, columns, self._compute_distances)

    @cached_property
    def _spectra(self) -> dict[Mass, Spectrum]:
        return {}

    @abstractmethod
    def _locate(self, points: ArrayLike | None, max_distance: float | None) -> Sites: ...

    @abstractmethod
    def _compute_spectrum(self, count: int, mass: Mass) -> Spectrum: ...

    @abstractmethod
    def _compute_distances(self, x: Sites, y: Sites) -> Array: ...

"""The lowest eigenvalues and eigenfunctions of a space's Laplacian."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from meshkernels.arrays import Array, freeze_array
from meshkernels.immutable import Immutable
from meshkernels.memory import require_memory
from meshkernels.spaces.sites import Domain, Points, Sites, evaluate_valid_sites

type Mass = Literal["lumped", "consistent"]
type Eigenfunctions = Callable[[Sites, int], Array]


class Spectrum(Immutable):
    """The k lowest eigenpairs of a Laplacian, as `space.spectrum(k)` returns them.

    `len(spectrum)` is k, and `spectrum(points)` evaluates the orthonormal eigenfunctions.

    Parameters
    ----------
    space : Space
        The domain.
    values : ndarray of shape (k,)
        The eigenvalues.
    functions : callable
        Maps valid `Sites` and a count to the first eigenfunctions there, (len(sites), count).
    mass : {"lumped", "consistent"}
        The mass matrix.

    Attributes
    ----------
    space : Space
        The domain.
    values : ndarray of shape (k,)
        The eigenvalues in 1 / length², ascending and repeated by multiplicity. Read-only.
    mass : {"lumped", "consistent"}
        The mass matrix with respect to which the eigenvectors are orthonormal.
    """

    _transient_attributes = ("vectors",)

    def __init__(
        self, space: Domain, values: Array, functions: Eigenfunctions, mass: Mass = "lumped"
    ) -> None:
        self.space = space
        self.values = freeze_array(values)
        self.mass = mass
        self._functions = functions

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"Spectrum({self.space!r}, {len(self)} eigenvalues up to {self.values[-1]:.4g})"

    def __call__(self, points: Points | None = None) -> Array:
        """Evaluate the eigenfunctions.

        Parameters
        ----------
        points : array_like or Sites, optional
            The points, as for `space.locate`; by default, every vertex.

        Returns
        -------
        ndarray of shape (point_count, k)
            One eigenfunction a column, in units of 1 / √volume. NaN at an invalid site.

        Raises
        ------
        TooLargeError
            If the result would not fit in memory.
        """
        sites = self.space.locate(points)
        count = len(self)
        task = f"evaluating {count:,} eigenfunctions at {len(sites):,} points"
        require_memory(8 * len(sites) * count, task, "use fewer points or eigenfunctions")
        return evaluate_valid_sites(sites, lambda x: self._functions(x, count), count)

    @cached_property
    def vectors(self) -> Array:
        """On a discrete space, the eigenfunctions at every vertex, (vertex_count, k)."""
        return freeze_array(self())

    def first(self, count: int) -> Spectrum:
        """Truncate the spectrum, without copying.

        Parameters
        ----------
        count : int
            The number of eigenpairs to keep, at most k.

        Returns
        -------
        Spectrum
            The lowest `count` eigenpairs.
        """
        if count == len(self):
            return self
        return Spectrum(self.space, self.values[:count], self._functions, self.mass)

"""A backend is one method of evaluating the spectral sum `Σᵢ f(λᵢ) φᵢ(x) φᵢ(y)`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from meshkernels.arrays import Array
from meshkernels.kernels.gram import DIFFERENCE_STEP
from meshkernels.kernels.operator import CovarianceOperator
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.spaces.sites import Sites

type GramTerm = tuple[Array, float]
"""A spectral sum's Gram matrices on groups of sites, and its mean variance over the space."""
type GramBasis = Callable[[SpectralDensity, str | None], GramTerm]
"""Maps a density to its term; with a hyperparameter's name, to the derivative in its logarithm."""


class SpectralSum(CovarianceOperator):
    """The spectral sum for one density, relative to that density's maximum."""

    @property
    @abstractmethod
    def mean_variance(self) -> float:
        """The average of the diagonal over the space, `Σᵢ f(λᵢ) / volume`."""


class SpectralBackend(ABC):
    """A factory of spectral sums on one space."""

    @property
    def min_eigenvalue_bound(self) -> float:
        """A lower bound on the eigenvalues."""
        return 0.0

    @abstractmethod
    def make_sum(self, density: SpectralDensity) -> SpectralSum:
        """Return the spectral sum for `density`, which can be evaluated at any sites."""

    def compute_diagonals(self, densities: Sequence[SpectralDensity], x: Sites) -> Array:
        """Return the diagonal of each density's sum, (len(x), len(densities))."""
        return np.column_stack([self.make_sum(density).diagonal(x) for density in densities])

    def make_gram_basis(
        self,
        groups: Sequence[Sites],
        extreme_densities: list[SpectralDensity],
        with_mean_variance: bool,
    ) -> GramBasis:
        """Precompute the sums on `groups` for all densities between `extreme_densities`.

        Mean variances are valid only if `with_mean_variance`. Derivatives are central differences.
        """

        def evaluate(density: SpectralDensity, name: str | None) -> GramTerm:
            if name is None:
                spectral_sum = self.make_sum(density)
                return spectral_sum.compute_gram_matrices(groups), spectral_sum.mean_variance
            (upper, upper_mean), (lower, lower_mean) = (
                evaluate(replace(density, **{name: getattr(density, name) * np.exp(step)}), None)
                for step in (DIFFERENCE_STEP, -DIFFERENCE_STEP)
            )
            interval = 2 * DIFFERENCE_STEP
            return (upper - lower) / interval, (upper_mean - lower_mean) / interval

        return evaluate

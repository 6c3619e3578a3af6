"""The posterior over the latent fields, which answers every query of a fitted model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from meshkernels.arrays import Array, Seed
from meshkernels.gp.conditioning import ConditionedProcess
from meshkernels.gp.marginals import Marginals
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import Stencil


class Posterior(ABC):
    """Results are in the units of the observations, and need no further factor.

    Sites are on the fitted kernel's space. The last axis of a result is that of the fields.
    """

    @property
    @abstractmethod
    def process(self) -> ConditionedProcess:
        """The Gaussian approximation at the mode, up to a factor on its covariance."""

    @abstractmethod
    def compute_means(self, sites: Sites) -> Array:
        """Return the means at valid `sites`, (site_count, field_count)."""

    @abstractmethod
    def compute_marginals(self, sites: Sites, include_noise: bool = False) -> Marginals:
        """Return the distributions at `sites`, (site_count, field_count); NaN at invalid ones."""

    @abstractmethod
    def compute_covariance(self, sites: Sites, include_noise: bool = False) -> tuple[Array, Array]:
        """Return the means at valid `sites`, and the covariance (sites, sites, fields)."""

    @abstractmethod
    def compute_moments(self, stencil: Stencil) -> tuple[Array, Array]:
        """Return means (centers, fields, components), and a covariance matrix for each such row."""

    @abstractmethod
    def compute_functional(self, sites: Sites, weights: Array) -> Marginals:
        """Return the distribution of a weighted sum over valid `sites`, (field_count,)."""

    @abstractmethod
    def sample_chunks(self, count: int, sites: Sites, rng: Seed) -> Iterator[tuple[Array, Array]]:
        """Yield indices into `range(count)`, and those samples (samples, sites, fields)."""

    @abstractmethod
    def leave_one_out(self) -> Marginals:
        """Return the distribution of each observation given the others, noise included."""

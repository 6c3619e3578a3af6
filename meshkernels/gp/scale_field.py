"""Factors on the posterior variance that vary over the space."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.spaces.sites import Sites

type LogFactorSampler = Callable[[int, float, np.random.Generator], Array]
"""Maps a count and a further variance, common to all sites, to samples (count, site_count)."""


class LogNormal(NamedTuple):
    """Positive factors, by the moments of their logarithms."""

    mean: Array
    variance: Array

    @classmethod
    def make_unit(cls, count: int) -> LogNormal:
        """Return `count` factors of exactly one."""
        return cls(np.zeros(count), np.zeros(count))

    @property
    def expectation(self) -> Array:
        """The mean of each factor."""
        return np.exp(self.mean + self.variance / 2)


class ScaleField:
    """A factor on the latent field's posterior variance at each site. Here it is one."""

    is_uncertain = False
    scales_noise = False
    """Whether the factor applies to the noise as well."""

    @property
    def trend_variance_factor(self) -> float:
        """The factor on the variances of the trend's coefficients."""
        return 1.0

    def __call__(self, sites: Sites) -> LogNormal:
        """Return the factors at valid `sites`."""
        return LogNormal.make_unit(len(sites))

    def leave_one_out(self, observed: Sites) -> LogNormal:
        """Return the factor at each observation, given the others."""
        return LogNormal.make_unit(len(observed))

    def make_sampler(self, sites: Sites) -> LogFactorSampler:
        """Return a sampler of the factors' logarithms at valid `sites`."""
        means = self(sites).mean

        def sample(count: int, variance: float, rng: np.random.Generator) -> Array:
            if not variance:
                return np.broadcast_to(means, (count, len(means)))
            return means + np.sqrt(variance) * rng.standard_normal((count, 1))

        return sample

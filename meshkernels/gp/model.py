"""The state of a fitted model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.gp.mixture import MixturePosterior
from meshkernels.gp.observations import Observations
from meshkernels.gp.posterior import Posterior
from meshkernels.gp.transforms import Transform, TransformedPosterior
from meshkernels.gp.trend import Trend
from meshkernels.kernels.base import Kernel
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import transfer_sites
from meshkernels.spaces.sites import Points, Sites


@dataclass(frozen=True, eq=False)
class Model:
    """At the mode, field f has the covariance `scales[f]² (kernel + noise)` under `transform`."""

    kernel: Kernel
    noise_std: float
    scales: Array
    relative_errors: dict[str, Any]
    log_marginal_likelihood: float
    observations: Observations
    transform: Transform | None
    latent: MixturePosterior
    """The posterior on the scale of `transform`."""

    @property
    def posterior(self) -> Posterior:
        """The posterior in the units of the observations."""
        return TransformedPosterior(self.latent, self.transform) if self.transform else self.latent

    @property
    def trend(self) -> Trend:
        """The terms of the prior mean."""
        return self.latent.trend

    @property
    def space(self) -> Space:
        """The user's space. The kernel's may be a refinement of it."""
        return self.trend.space

    def locate(self, points: Points | None) -> Sites:
        """Locate points of the user's space on the kernel's. A NaN covariate makes one invalid."""
        if isinstance(points, Sites) and points.space is self.kernel.space:
            sites = points
        else:
            sites = transfer_sites(self.space.locate(points), self.kernel.space)
        if self.trend.covariates is None:
            return sites
        return replace(sites, valid=sites.valid & ~np.isnan(self.trend(sites).sum(axis=1)))

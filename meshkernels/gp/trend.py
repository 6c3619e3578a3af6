"""The terms of the prior mean: a constant, and covariates."""

from dataclasses import dataclass, field, replace

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import Field, evaluate_field
from meshkernels.spaces.sites import Sites

# A covariate whose variation is below this fraction of its magnitude is constant up to round-off.
_MIN_RELATIVE_STD = 1e-12
# A standardized term with a smaller component outside the earlier ones' span is collinear.
_MIN_INDEPENDENT_STD = 1e-7


@dataclass(frozen=True, eq=False)
class Trend:
    """The user's terms times `basis_transform`, which keeps their units out of the solves."""

    space: Space
    has_constant: bool
    covariates: Field | None
    basis_transform: Array = field(default_factory=lambda: np.zeros(0))

    def __call__(self, sites: Sites) -> Array:
        """Return the terms at `sites`, (site_count, term_count)."""
        terms = np.ones((len(sites), int(self.has_constant)))
        if self.covariates is not None:
            covariates = evaluate_field(self.covariates, self.space, sites, "covariates")
            terms = np.column_stack([terms, covariates])
        return terms @ self.basis_transform if self.basis_transform.size else terms

    def standardize(self, terms: Array) -> Trend:
        """Return the trend whose covariates have zero mean and unit variance over `terms`."""
        transform = np.eye(terms.shape[1])
        if self.has_constant:
            transform[0, 1:] = -terms[:, 1:].mean(axis=0)
        stds = np.sqrt(np.mean((terms @ transform) ** 2, axis=0))
        transform /= np.where(stds > _MIN_RELATIVE_STD * np.abs(terms).max(axis=0), stds, np.inf)
        pivots = np.abs(np.linalg.qr(terms @ transform).R.diagonal())
        is_independent = np.zeros(len(transform), bool)
        is_independent[: len(pivots)] = pivots > _MIN_INDEPENDENT_STD * np.sqrt(len(terms))
        if not is_independent.all():
            index = is_independent.argmin() - int(self.has_constant)
            raise InputError(
                f"at the observations, covariate {index} is constant or a combination of those "
                "before it; remove it, or add observations where it differs"
            )
        return replace(self, basis_transform=transform)

"""Transforms of the values, and the posterior of a field that is Gaussian under one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from meshkernels.arrays import Array, Seed
from meshkernels.errors import InputError
from meshkernels.gp.conditioning import ConditionedProcess
from meshkernels.gp.marginals import Marginals, SampleMarginals, make_normal_quadrature
from meshkernels.gp.observations import Observations
from meshkernels.gp.posterior import Posterior
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import Stencil

# This rule gives the moments of a log-normal to 0.1%, up to a logarithm's deviation of 3.
_NODE_COUNT = 32
_FUNCTIONAL_SAMPLE_COUNT = 1000
# Squares of values must stay within the floating-point range.
_MAX_EXPONENT = 300


@dataclass(frozen=True)
class Transform:
    """An increasing map from the open interval `domain` to the real line."""

    name: str
    domain: tuple[float, float]
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    compute_inverse_derivative: Callable[[Array], Array]

    def apply(self, observations: Observations) -> Observations:
        """Transform the values, and their errors to first order."""
        lower, upper = self.domain
        is_outside = (observations.values <= lower) | (observations.values >= upper)
        if is_outside.any():
            index, field = np.argwhere(is_outside)[0]
            raise InputError(
                f"transform={self.name!r} needs values strictly between {lower:g} and {upper:g}, "
                f"but row {np.argmax(observations.row_indices == index)} has "
                f"{observations.values[index, field]:g}"
            )
        values = self.forward(observations.values)
        if values.shape[1] > 1 and observations.errors.any():
            raise InputError(f"errors with transform={self.name!r} need a fit for each field")
        errors = observations.errors / self.compute_inverse_derivative(values[:, 0])
        return replace(observations, values=values, errors=errors)

    def compute_log_jacobian(self, latent_values: Array) -> float:
        """Return the log density of the values, less that of their transforms."""
        return -float(np.log(self.compute_inverse_derivative(latent_values)).sum())


def _exponentiate(latent: Array) -> Array:
    return np.exp(np.minimum(latent, _MAX_EXPONENT))


def _differentiate_expit(latent: Array) -> Array:
    return special.expit(latent) * special.expit(-latent)


LOG = Transform("log", (0, np.inf), np.log, _exponentiate, _exponentiate)
LOGIT = Transform("logit", (0, 1), special.logit, special.expit, _differentiate_expit)
TRANSFORMS = {transform.name: transform for transform in (LOG, LOGIT)}


def _integrate(function: Callable[[Array], Array], mean: Array, std: Array) -> Array:
    """Return the expectation of `function` under each normal distribution."""
    terms = zip(*make_normal_quadrature(_NODE_COUNT), strict=True)
    return np.asarray(sum(weight * function(mean + node * std) for node, weight in terms))


@dataclass(frozen=True, eq=False)
class TransformedMarginals(Marginals):
    """The distributions of the inverse `transform` of the `latent` scalars.

    Quantiles and probabilities are exact. Moments are for a normal with the latent ones, since the
    exponential of a heavy-tailed mixture has a mean that its least probable component decides.
    """

    latent: Marginals
    transform: Transform

    @cached_property
    def mean(self) -> Array:
        return _integrate(self.transform.inverse, self.latent.mean, self.latent.std)

    @cached_property
    def std(self) -> Array:
        def compute_squares(latent: Array) -> Array:
            return (self.transform.inverse(latent) - self.mean) ** 2

        return np.sqrt(_integrate(compute_squares, self.latent.mean, self.latent.std))

    def compute_quantile(self, level: float) -> Array:
        return self.transform.inverse(self.latent.compute_quantile(level))

    def compute_probability(self, lower: Array | float, upper: Array | float) -> Array:
        limits = (np.clip(limit, *self.transform.domain) for limit in (lower, upper))
        with np.errstate(divide="ignore"):
            return self.latent.compute_probability(*map(self.transform.forward, limits))


@dataclass(frozen=True, eq=False)
class TransformedPosterior(Posterior):
    """The posterior of the inverse `transform` of the `latent` fields."""

    latent: Posterior
    transform: Transform

    @property
    def process(self) -> ConditionedProcess:
        return self.latent.process

    def compute_means(self, sites: Sites) -> Array:
        return self.compute_marginals(sites).mean

    def compute_marginals(self, sites: Sites, include_noise: bool = False) -> Marginals:
        marginals = self.latent.compute_marginals(sites, include_noise)
        return TransformedMarginals(marginals, self.transform)

    def compute_covariance(self, sites: Sites, include_noise: bool = False) -> tuple[Array, Array]:
        """Mehler's formula: a power series in the correlation, by each site's Hermite series."""
        mean, covariance = self.latent.compute_covariance(sites, include_noise)
        std = np.sqrt(covariance.diagonal().T.clip(1e-300))
        correlation = (covariance / (std[:, None] * std)).clip(-1, 1)
        nodes, weights = make_normal_quadrature(_NODE_COUNT)
        polynomials = hermite_e.hermevander(nodes, _NODE_COUNT - 1)
        polynomials /= np.sqrt(special.factorial(np.arange(_NODE_COUNT)))
        values = self.transform.inverse(mean + np.multiply.outer(nodes, std))
        coefficients = np.tensordot(weights * polynomials.T, values, 1)
        covariance = np.zeros(covariance.shape)
        for coefficient in coefficients[:0:-1]:
            covariance += coefficient[:, None] * coefficient
            covariance *= correlation
        return coefficients[0], covariance

    def compute_moments(self, stencil: Stencil) -> tuple[Array, Array]:
        """The chain rule for a derivative, with the field's value taken as independent of it."""
        means, covariances = self.latent.compute_moments(stencil)
        center = self.latent.compute_marginals(stencil.centers)
        differentiate = self.transform.compute_inverse_derivative
        derivative = _integrate(differentiate, center.mean, center.std)[:, :, None, None]
        square = _integrate(lambda latent: differentiate(latent) ** 2, center.mean, center.std)
        square = square[:, :, None, None]
        outer_products = means[..., None] * means[..., None, :]
        covariances = square * covariances + (square - derivative**2) * outer_products
        return derivative[..., 0] * means, covariances

    def compute_functional(self, sites: Sites, weights: Array) -> Marginals:
        chunks = self.sample_chunks(_FUNCTIONAL_SAMPLE_COUNT, sites, 0)
        return SampleMarginals(np.vstack([weights @ samples for _, samples in chunks]))

    def sample_chunks(self, count: int, sites: Sites, rng: Seed) -> Iterator[tuple[Array, Array]]:
        for indices, samples in self.latent.sample_chunks(count, sites, rng):
            yield indices, self.transform.inverse(samples)

    def leave_one_out(self) -> Marginals:
        return TransformedMarginals(self.latent.leave_one_out(), self.transform)

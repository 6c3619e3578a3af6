"""The posterior as a mixture of Gaussian processes, whose variance may vary over the space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array, Seed
from meshkernels.gp.conditioning import ConditionedProcess
from meshkernels.gp.likelihoods import GAUSSIAN, Likelihood
from meshkernels.gp.marginals import Marginals, MixtureMarginals, make_normal_quadrature
from meshkernels.gp.observations import Observations
from meshkernels.gp.posterior import Posterior
from meshkernels.gp.scale_field import LogNormal, ScaleField
from meshkernels.gp.trend import Trend
from meshkernels.memory import require_memory
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import Stencil, make_value_stencil

# Quadrature nodes for the logarithm of a variance that is known to a few tens of percent, and for
# one that may be off by a factor of several.
_NARROW_NODE_COUNT = 3
_WIDE_NODE_COUNT = 7
_MAX_NARROW_LOG_VARIANCE = 0.1


class Component(NamedTuple):
    """The posterior at one value of the hyperparameters."""

    weight: float
    process: ConditionedProcess
    noise_variance: float
    """That of a new observation, on the scale of `process`."""
    scales: Array
    """Each field's factor on the standard deviations of `process`, at its posterior median."""
    log_scale_variance: float
    """The posterior variance of the logarithm of each squared scale."""


@dataclass(frozen=True, eq=False)
class MixturePosterior(Posterior):
    """Each component's deviations from its mean have a log-normal factor on their variance.

    That factor is the product of the component's own and of `scale_field`. The first component is
    at the hyperparameters' mode, and may have no weight.
    """

    components: Sequence[Component]
    observations: Observations
    trend: Trend
    likelihood: Likelihood
    scale_field: ScaleField

    @property
    def process(self) -> ConditionedProcess:
        return self.components[0].process

    @property
    def _weighted_components(self) -> list[Component]:
        return [component for component in self.components if component.weight]

    @property
    def _quadrature(self) -> tuple[Array, Array]:
        max_variance = max(component.log_scale_variance for component in self.components)
        if self.scale_field.is_uncertain or max_variance > _MAX_NARROW_LOG_VARIANCE:
            return make_normal_quadrature(_WIDE_NODE_COUNT)
        return make_normal_quadrature(_NARROW_NODE_COUNT if max_variance else 1)

    def _compute_variance_factors(self, component: Component, local: LogNormal) -> Array:
        """Return the factors at each quadrature node, (nodes, sites, fields)."""
        log_stds = np.sqrt(local.variance + component.log_scale_variance)
        factors = np.exp(local.mean + np.outer(self._quadrature[0], log_stds))
        return factors[:, :, None] * component.scales**2

    def _compute_std_factors(self, component: Component, local: LogNormal) -> Array:
        """Return the roots of the expected factors, (sites, fields)."""
        factors = self._compute_variance_factors(component, local)
        return np.sqrt(np.tensordot(self._quadrature[1], factors, 1))

    def _mix(
        self,
        moments: list[tuple[Array, Array]],
        local: LogNormal,
        likelihood: Likelihood | None = None,
        errors: Array | float = 0.0,
    ) -> MixtureMarginals:
        """Combine each weighted component's means (sites, fields) and latent variances (sites,).

        With a `likelihood`, add its noise and the known `errors`.
        """
        noise_weights, noise_ratios = np.ones(1), np.zeros(1)
        if likelihood is not None:
            noise_weights, noise_ratios = likelihood.make_mixture()
        components = self._weighted_components
        weights = np.einsum(
            "c,r,q->crq", [c.weight for c in components], noise_weights, self._quadrature[1]
        )
        shape = *weights.shape, *moments[0][0].shape
        task = f"the distributions at {shape[3]:,} points"
        require_memory(32 * int(np.prod(shape)), task, "use fewer points at a time")
        means, stds = np.empty((2, *shape))
        for index, (component, (mean, variance)) in enumerate(
            zip(components, moments, strict=True)
        ):
            factors = self._compute_variance_factors(component, local)
            noise_factors = factors
            if not self.scale_field.scales_noise:
                noise_factors = self._compute_variance_factors(component, LogNormal.make_unit(1))
            noise = np.multiply.outer(component.noise_variance * noise_ratios, noise_factors)
            means[index] = mean
            stds[index] = np.sqrt(factors * variance.clip(0)[:, None] + noise + errors**2)
        flat_shape = weights.size, *shape[3:]
        return MixtureMarginals(
            weights.ravel(), means.reshape(flat_shape), stds.reshape(flat_shape)
        )

    def _mix_noise(self, local: LogNormal) -> MixtureMarginals:
        """Return the distribution of a new observation's noise, under the `local` factors."""
        zeros = np.zeros((len(local.mean), len(self.components[0].scales)))
        moments = [(zeros, zeros[:, 0])] * len(self._weighted_components)
        return self._mix(moments, local, self.likelihood)

    def compute_noise_variances(self) -> Array:
        """Return the variance of the stationary noise of each field."""
        return self._mix_noise(LogNormal.make_unit(1)).std[0] ** 2

    def compute_means(self, sites: Sites) -> Array:
        basis = self.trend(sites)
        terms = [
            c.weight * c.process.compute_means(sites, basis) for c in self._weighted_components
        ]
        return np.sum(terms, axis=0)

    def compute_marginals(self, sites: Sites, include_noise: bool = False) -> Marginals:
        valid_sites = sites[sites.valid]
        basis = self.trend(valid_sites)
        moments = []
        for component in self._weighted_components:
            mean = np.full((len(sites), len(component.scales)), np.nan)
            variance = np.full(len(sites), np.nan)
            if len(valid_sites):
                stencil = make_value_stencil(valid_sites)
                means, covariances = component.process.compute_moments(stencil, basis)
                mean[sites.valid] = means[:, 0]
                variance[sites.valid] = covariances[:, 0, 0]
            moments.append((mean, variance))
        local = LogNormal.make_unit(len(sites))
        if len(valid_sites):
            local.mean[sites.valid], local.variance[sites.valid] = self.scale_field(valid_sites)
        return self._mix(moments, local, self.likelihood if include_noise else None)

    def _mix_moments(self, moments: Iterator[tuple[Array, Array]]) -> tuple[Array, Array]:
        """Combine each weighted component's means (..., size) and covariance (..., size, size)."""
        weights = np.array([component.weight for component in self._weighted_components])
        means = []
        covariance = np.zeros(())
        for weight, (mean, own_covariance) in zip(weights, moments, strict=True):
            means.append(mean)
            covariance = covariance + weight * own_covariance
        mean = np.tensordot(weights, means, 1)
        offsets = np.moveaxis(means - mean, 0, -1) * np.sqrt(weights)
        return mean, covariance + offsets @ offsets.mT

    def compute_covariance(self, sites: Sites, include_noise: bool = False) -> tuple[Array, Array]:
        basis = self.trend(sites)
        local = self.scale_field(sites)

        def compute_own_moments(component: Component) -> tuple[Array, Array]:
            process = component.process
            covariance = process.matmul(sites, basis, sites, basis, np.eye(len(sites)))
            factors = self._compute_std_factors(component, local).T
            covariance = (covariance + covariance.T) / 2 * factors[:, None] * factors[:, :, None]
            return process.compute_means(sites, basis).T, covariance

        mean, covariance = self._mix_moments(map(compute_own_moments, self._weighted_components))
        if include_noise:
            diagonal = np.arange(len(sites))
            covariance[:, diagonal, diagonal] += self._mix_noise(local).std.T ** 2
        return mean.T, np.moveaxis(covariance, 0, -1)

    def compute_moments(self, stencil: Stencil) -> tuple[Array, Array]:
        basis = self.trend(stencil.sites)
        local = self.scale_field(stencil.centers)

        def compute_own_moments(component: Component) -> tuple[Array, Array]:
            means, covariances = component.process.compute_moments(stencil, basis)
            factors = self._compute_std_factors(component, local)
            return means.mT, covariances[:, None] * factors[:, :, None, None] ** 2

        return self._mix_moments(map(compute_own_moments, self._weighted_components))

    def compute_functional(self, sites: Sites, weights: Array) -> Marginals:
        basis = self.trend(sites)
        scaled_weights = weights * np.sqrt(self.scale_field(sites).expectation)
        moments = []
        for component in self._weighted_components:
            means, variance = component.process.compute_functional(
                sites, basis, weights, scaled_weights
            )
            moments.append((means[None], np.array([variance])))
        marginals = self._mix(moments, LogNormal.make_unit(1))
        return MixtureMarginals(marginals.weights, marginals.means[:, 0], marginals.stds[:, 0])

    def compute_coefficients(self) -> Marginals:
        """Return the distributions of the trend's coefficients, (term_count, field_count)."""
        transform = self.trend.basis_transform
        moments = []
        for component in self._weighted_components:
            factor = transform @ component.process.trend_covariance_factor
            variances = self.scale_field.trend_variance_factor * (factor**2).sum(axis=1)
            moments.append((transform @ component.process.coefficients, variances))
        return self._mix(moments, LogNormal.make_unit(len(transform)))

    def compute_prior_variances(self, sites: Sites) -> Array:
        """Return the variances of the stationary prior at valid `sites`, (sites, fields)."""
        unit = LogNormal.make_unit(1)
        terms = [
            component.weight
            * component.process.solver.kernel.diagonal(sites)[:, None]
            * self._compute_std_factors(component, unit) ** 2
            for component in self._weighted_components
        ]
        return np.sum(terms, axis=0)

    def sample_chunks(self, count: int, sites: Sites, rng: Seed) -> Iterator[tuple[Array, Array]]:
        """Matheron's rule: the mean, plus a prior sample less the fit to its own observations."""
        components = self._weighted_components
        basis = self.trend(sites)
        sample_log_factors = self.scale_field.make_sampler(sites)
        # A stream for each purpose keeps the first samples the same for any `count`.
        generator = np.random.default_rng(rng)
        streams = [generator] * 3
        if len(self._quadrature[0]) > 1 or len(components) > 1:
            seeds = np.random.SeedSequence(generator.integers(2**63))
            streams = np.random.default_rng(seeds).spawn(1 + 2 * len(components))
        labels = np.zeros(count, np.int64)
        if len(components) > 1:
            labels = streams[0].choice(len(components), count, p=[c.weight for c in components])
        for label in np.unique(labels):
            component = components[label]
            process = component.process
            field_count = len(component.scales)
            field_stream, scale_stream = streams[1 + 2 * label : 3 + 2 * label]
            indices = np.flatnonzero(labels == label)
            means = process.compute_means(sites, basis)
            chunks = process.solver.sample_prior(sites, len(indices), field_stream, field_count)
            for chunk, observed, samples in chunks:
                residuals = samples - process.interpolate(sites, basis, observed)
                residuals = residuals.reshape(len(sites), -1, field_count).swapaxes(0, 1)
                log_factors = sample_log_factors(
                    len(residuals), component.log_scale_variance, scale_stream
                )
                factors = np.exp(log_factors / 2)[:, :, None] * component.scales
                yield indices[chunk], means + factors * residuals

    def _predict_observations(self, likelihood: Likelihood) -> MixtureMarginals:
        moments = []
        for component in self._weighted_components:
            means, variances = component.process.leave_one_out()
            moments.append((means, variances - component.process.solver.noise_variances))
        local = self.scale_field.leave_one_out(self.observations.sites)
        return self._mix(moments, local, likelihood, self.observations.errors[:, None])

    def leave_one_out(self) -> Marginals:
        return self._predict_observations(self.likelihood)

    def find_outliers(self, tail_probability: float) -> Array:
        """Return a mask (n, field_count) of the observations in either leave-one-out tail.

        The tails are those of Gaussian noise, which Student's t differs from by its outliers.
        """
        marginals = self._predict_observations(GAUSSIAN)
        limits = marginals.mean - marginals.compute_quantile(tail_probability)
        if self.likelihood != GAUSSIAN:
            return np.abs(self.observations.values - marginals.mean) > limits
        max_scores = limits.T / np.sqrt(self.process.leave_one_out()[1])
        return np.column_stack(
            [self.process.find_outliers(*pair) for pair in enumerate(max_scores)]
        )

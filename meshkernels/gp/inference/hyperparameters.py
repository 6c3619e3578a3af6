"""The posterior density of the kernel's free hyperparameters and of the noise, and its modes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import NotPositiveDefiniteError
from meshkernels.gp.inference.blocks import EstimationBlocks
from meshkernels.gp.inference.marginal_likelihood import MarginalLikelihood
from meshkernels.gp.inference.trust_region import MIN_INCREASE, maximize_objective
from meshkernels.gp.likelihoods import NoiseParametrization
from meshkernels.gp.observations import Observations
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.gram import Linearization, ParametrizedGram, get_diagonals
from meshkernels.kernels.hyperparameters import (
    HyperparameterSpec,
    HyperparameterVector,
    rescale_variance_parameter,
)
from meshkernels.linalg.vecchia import subsample_evenly
from meshkernels.progress import track_progress

# Up to this size the posterior often has several modes, and trying every start is cheap.
_MAX_MULTISTART_OBSERVATIONS = 200
# Further starts are only followed so far as to tell their modes apart.
_MIN_MULTISTART_INCREASE = 0.05
# One start has this many times the usual noise, for observations that are mostly noise.
_NOISY_START_FACTOR = 15
# The step in θ for the Jacobian of the reported values, which are nearly linear in it.
_JACOBIAN_STEP = 0.01
# With this multiple of the prior variance as noise, a test site is unobserved.
_UNOBSERVED_NOISE_RATIO = 1e30
_LEFT_OUT_COUNT = 12


@dataclass(frozen=True)
class State:
    """The log posterior density `objective` at one θ, and what went into it."""

    theta: Array
    objective: float
    prior_variance: float
    noise_variance: float
    gram: Linearization
    likelihood: MarginalLikelihood


@dataclass(frozen=True)
class Mode:
    """A local maximum, and the approximate negative Hessian there."""

    state: State
    information: Array
    other_thetas: list[Array] = field(default_factory=list)
    """The θ of the other local maxima that were found."""


@dataclass(frozen=True, eq=False)
class HyperparameterPosterior:
    """The log posterior density of θ: the kernel's entries, and then the noise's.

    Observation i has the noise variance `errors[i]² + noise_std² + outlier_variances[i]`. The
    priors are relative to `data_variance`.
    """

    gram: ParametrizedGram[Kernel]
    noise_std: HyperparameterSpec
    observations: Observations
    design: EstimationBlocks
    data_variance: float
    outlier_variances: Array | float = 0.0

    def with_data_variance(self, data_variance: float, **changes: Any) -> HyperparameterPosterior:
        """Return the posterior with the default priors for other data. It shares the Gram basis."""
        factor = data_variance / self.data_variance
        parameters = [rescale_variance_parameter(p, factor) for p in self.gram.parameters]
        gram = replace(self.gram, parameters=parameters)
        return replace(self, gram=gram, data_variance=data_variance, **changes)

    @cached_property
    def _noise(self) -> NoiseParametrization:
        return NoiseParametrization(self.noise_std, self.data_variance)

    @cached_property
    def vector(self) -> HyperparameterVector:
        """The layout of θ."""
        return HyperparameterVector(self.gram.parameters + self._noise.parameters)

    @cached_property
    def is_scale_free(self) -> bool:
        """Whether nothing that the user gave fixes the overall scale of the covariance."""
        has_user_prior = any(p.has_user_prior and p.is_variance for p in self.vector.parameters)
        if has_user_prior or not self._noise.scales_with_kernel or self.observations.errors.any():
            return False
        return self.gram.is_homogeneous

    @property
    def profiles_scales(self) -> bool:
        """Whether the overall scale of each field remains to be estimated, from all the data."""
        has_several_fields = self.observations.values.shape[1] > 1
        return (has_several_fields or self.design.observed_fraction < 1) and self.is_scale_free

    def _pad(self, rows: Array, value: float = 0.0) -> Array:
        """Append a row for each test site."""
        return np.concatenate([rows, np.full((self.design.test_count, *rows.shape[1:]), value)])

    @cached_property
    def _padded_columns(self) -> tuple[Array, Array]:
        return self._pad(self.observations.residuals), self._pad(self.observations.basis)

    def compute_noise_variances(self, noise_variance: float) -> Array:
        """Return each observation's, where that of a new one is `noise_variance`."""
        return self.observations.errors**2 + noise_variance + self.outlier_variances

    def evaluate(self, theta: Array) -> State:
        """Evaluate the density."""
        gram = self.gram.linearize(theta[: self.gram.vector.size])
        prior_variance = max(get_diagonals(gram.matrices).mean(), 1e-300)
        noise_variance = self._noise.compute_variance(theta, prior_variance)
        unobserved = _UNOBSERVED_NOISE_RATIO * prior_variance
        noise = self._pad(self.compute_noise_variances(noise_variance), unobserved)
        likelihood = MarginalLikelihood(
            gram, noise, *self._padded_columns, self.design.blocks, self.profiles_scales
        )
        log_prior = self._compute_log_prior(theta, np.array(noise_variance))
        objective = likelihood.log_likelihood + float(log_prior)
        return State(theta, objective, prior_variance, noise_variance, gram, likelihood)

    def _compute_log_prior(self, thetas: Array, noise_variances: Array) -> Array:
        noise_term = self._noise.compute_log_prior(noise_variances)
        return self.vector.compute_log_prior(thetas) + noise_term

    def evaluate_rescaled(self, state: State, log_factors: Array) -> Array:
        """Return the density with all variances multiplied by each factor, if `is_scale_free`."""
        likelihood = state.likelihood
        increases = log_factors + likelihood.best_variance_factor * np.expm1(-log_factors)
        thetas = state.theta + np.outer(log_factors, self.vector.is_variance)
        log_priors = self._compute_log_prior(thetas, state.noise_variance * np.exp(log_factors))
        return (
            likelihood.log_likelihood
            - likelihood.total_degrees_of_freedom * increases / 2
            + log_priors
        )

    def make_complete_likelihood(
        self, state: State
    ) -> Callable[[Observations, Array], MarginalLikelihood]:
        """Return the map from all observations and their noise to the likelihood at `state`."""
        blocks = self.design.complete_blocks
        gram = state.gram
        if blocks is not self.design.blocks:
            matrices = self.make_kernel(state.theta).compute_gram_matrices(
                self.design.get_groups(blocks)
            )
            gram = Linearization(matrices, list)

        def evaluate(observations: Observations, noise_variances: Array) -> MarginalLikelihood:
            noise = self._pad(noise_variances, _UNOBSERVED_NOISE_RATIO * state.prior_variance)
            columns = self._pad(observations.residuals), self._pad(observations.basis)
            return MarginalLikelihood(gram, noise, *columns, blocks, self.profiles_scales)

        return evaluate

    def predict_test_sites(self, state: State) -> Array:
        """Return rows of latent means and variances, throughout the space and among the data."""
        test_count = self.design.test_count
        observed = np.arange(test_count, self.design.blocks.point_indices.shape[1])
        basis = self.observations.basis.mean(axis=0)
        left_out = subsample_evenly(observed, _LEFT_OUT_COUNT)
        return state.likelihood.predict_test_sites(test_count, basis, left_out)

    def _compute_log_noise_gradient(self, state: State) -> Array:
        gradient = np.zeros(self.vector.size)
        gradient[: self.gram.vector.size] = [
            get_diagonals(d).mean() for d in state.gram.derivatives
        ]
        return self._noise.compute_log_gradient(gradient / state.prior_variance)

    def compute_derivatives(self, state: State) -> tuple[Array, Array]:
        """Return the gradient, and a positive definite approximation of the negative Hessian."""
        log_noise_gradient = self._compute_log_noise_gradient(state)
        gradient, information = state.likelihood.compute_derivatives(
            state.noise_variance * log_noise_gradient
        )
        prior_gradient, prior_curvatures = self.vector.compute_prior_derivatives(state.theta)
        damping = 1e-6 * (1e-3 + information.diagonal())
        derivative, curvature = self._noise.compute_prior_derivatives(state.noise_variance)
        gradient += prior_gradient + derivative * log_noise_gradient
        information += np.diag(prior_curvatures + damping)
        information += curvature * np.outer(log_noise_gradient, log_noise_gradient)
        return gradient, information

    def maximize(
        self, starts: Iterable[Array] | None = None, min_increase: float = MIN_INCREASE
    ) -> Mode:
        """Find the mode from the best of `starts`, or from all default ones if that is cheap."""
        is_multistart = (
            starts is None and len(self.observations.values) <= _MAX_MULTISTART_OBSERVATIONS
        )
        thetas = self._list_starts() if starts is None else starts
        ranked = sorted(
            map(self._rescale_start, track_progress(thetas, "Starting")), key=lambda s: -s[0]
        )
        mode = self.find_mode(ranked[0][1], min_increase)
        other_thetas = []
        for objective, theta in ranked[1:] if is_multistart else []:
            if np.isfinite(objective):
                other = self.find_mode(theta, _MIN_MULTISTART_INCREASE)
                # A tie goes to the first, so that round-off cannot choose between equal modes.
                if other.state.objective > mode.state.objective + 10 * min_increase:
                    mode, other = self.find_mode(other.state.theta, min_increase), mode
                other_thetas.append(other.state.theta)
        return replace(mode, other_thetas=other_thetas)

    def _list_starts(self) -> list[Array]:
        starts = list(self.vector.list_initial_thetas())
        if self._noise.parameters:
            noisy_start = starts[len(starts) // 2].copy()
            noisy_start[-1] += np.log(_NOISY_START_FACTOR)
            starts.append(noisy_start)
        return starts

    def _rescale_start(self, theta: Array) -> tuple[float, Array]:
        """Return the objective and θ of a starting point, with its variance optimized."""
        theta = np.clip(theta, *self.vector.bounds)
        try:
            state = self.evaluate(theta)
            if not self.vector.is_variance.any():
                return state.objective, theta
            shift = np.log(state.likelihood.best_variance_factor)
            rescaled = np.clip(theta + shift * self.vector.is_variance, *self.vector.bounds)
            if self.is_scale_free:
                objective = self.evaluate_rescaled(state, np.array([shift]))[0]
            else:
                objective = self.evaluate(rescaled).objective
        except NotPositiveDefiniteError:
            return -np.inf, theta
        return (objective, rescaled) if objective > state.objective else (state.objective, theta)

    def find_mode(self, theta: Array, min_increase: float = MIN_INCREASE) -> Mode:
        """Ascend from `theta`."""
        if not self.vector.size:
            return Mode(self.evaluate(theta), np.zeros((0, 0)))
        bounds = self.vector.bounds
        state = self.evaluate(np.clip(theta, *bounds))
        return Mode(
            *maximize_objective(
                self.evaluate, self.compute_derivatives, state, bounds, min_increase
            )
        )

    def compute_log_evidence(self, mode: Mode) -> float:
        """Integrate over θ by Laplace's method, up to the normalizer of the noise's prior."""
        log_volume = -np.linalg.slogdet(mode.information / (2 * np.pi)).logabsdet / 2
        return float(mode.state.objective + log_volume - self.gram.vector.compute_log_normalizer())

    def make_kernel(self, theta: Array, variance_factor: float = 1.0) -> Kernel:
        """Return the kernel at θ, with its free variances multiplied by `variance_factor`."""
        theta = theta + np.log(variance_factor) * self.vector.is_variance
        return self.gram.make_kernel(theta[: self.gram.vector.size])

    def compute_relative_errors(self, mode: Mode, names: list[str]) -> dict[str, Any]:
        """Return Laplace's standard deviations of the logarithms of `names` and of the noise."""

        def compute_log_values(theta: Array) -> dict[str, Array]:
            values = self.make_kernel(theta).parameters()
            return {name: np.log(values[name]) for name in names}

        # The Jacobian is not always the identity: a variance may be estimated in other terms.
        center = compute_log_values(mode.state.theta)
        steps = _JACOBIAN_STEP * np.eye(self.vector.size)
        shifted = [compute_log_values(mode.state.theta + step) for step in steps]
        jacobians = {
            name: np.array([values[name] - center[name] for values in shifted]) / _JACOBIAN_STEP
            for name in center
        }
        if self._noise.parameters:
            jacobians["noise_std"] = self._compute_log_noise_gradient(mode.state) / 2
        covariance = np.linalg.inv(mode.information)
        return {
            name: np.sqrt(np.einsum("i...,ij,j...->...", jacobian, covariance, jacobian)).tolist()
            for name, jacobian in jacobians.items()
        }

"""The distribution of the noise, and its parametrization."""

from typing import NamedTuple

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.kernels.hyperparameters import (
    Hyperparameter,
    HyperparameterSpec,
    Prior,
    make_variance_prior,
)

# By default the noise is estimated relative to the prior's standard deviation, which keeps it
# above round-off.
_RELATIVE_NOISE = Hyperparameter("noise_std", (0.1,), (1e-4, 1e4), prior_interval=(1e-4, 1e4))
# In standard deviations of the log variance, from its mode. The trapezoid rule on them gives
# Student's distribution to about 1e-3, down to tail probabilities of 1e-6.
_MIXTURE_NODES = 1.2 * np.arange(-3, 9)


class Likelihood(NamedTuple):
    """`y = f + σ ε`, where ε has unit variance and Student's distribution, or the normal one."""

    degrees_of_freedom: float = np.inf

    @property
    def name(self) -> str:
        """The value of `likelihood` that selects it."""
        return "gaussian" if np.isinf(self.degrees_of_freedom) else "student_t"

    def make_mixture(self) -> tuple[Array, Array]:
        """Return weights and variances, with which ε is a mixture of zero-mean normals."""
        if np.isinf(self.degrees_of_freedom):
            return np.ones(1), np.ones(1)
        # The variance has an inverse-gamma distribution.
        shape = self.degrees_of_freedom / 2
        log_ratios = _MIXTURE_NODES / np.sqrt(shape)
        weights = special.softmax(-shape * (log_ratios + np.exp(-log_ratios)))
        return weights, (1 - 1 / shape) * np.exp(log_ratios)


GAUSSIAN = Likelihood()


class NoiseParametrization:
    """How the noise variance depends on θ, whose last entry is its own unless `spec` is fixed."""

    def __init__(self, spec: HyperparameterSpec, data_variance: float) -> None:
        self._spec = spec
        self._prior = make_variance_prior(data_variance)
        self.parameters = []
        if spec is None:
            self.parameters.append(_RELATIVE_NOISE)
        elif isinstance(spec, Prior):
            std = np.sqrt(data_variance)
            bounds = (1e-4 * std, 1e4 * std)
            prior = (np.sqrt(self._prior.scale), 2 * self._prior.exponent)
            default = Hyperparameter(
                "noise_std", (0.1 * std,), bounds, bounds, complexity_prior=prior
            )
            self.parameters.append(spec.apply(default))

    @property
    def scales_with_kernel(self) -> bool:
        """Whether multiplying the kernel by c multiplies the noise variance by c."""
        return self._spec in (None, 0)

    def compute_variance(self, theta: Array, prior_variance: float) -> float:
        """Return the noise variance, where the kernel's mean variance is `prior_variance`."""
        if self._spec is None:
            return np.exp(2 * theta[-1]) * prior_variance
        return np.exp(2 * theta[-1]) if isinstance(self._spec, Prior) else self._spec**2

    def compute_log_gradient(self, log_prior_variance_gradient: Array) -> Array:
        """Return the gradient in θ of the log noise variance."""
        gradient = np.zeros_like(log_prior_variance_gradient)
        if self._spec is None:
            gradient += log_prior_variance_gradient
        if self.parameters:
            gradient[-1] = 2
        return gradient

    def compute_log_prior(self, noise_variances: Array) -> Array:
        """Return the default prior's term, which is no function of one entry of θ alone."""
        if self._spec is not None:
            return np.zeros_like(noise_variances)
        return self._prior.compute_log_density(np.log(noise_variances))

    def compute_prior_derivatives(self, noise_variance: float) -> tuple[float, float]:
        """Return that term's derivative and negative curvature, in the log noise variance."""
        if self._spec is not None:
            return 0.0, 0.0
        return self._prior.compute_derivatives(np.log(noise_variance))

"""Hyperparameters: their bounds, their priors and the unconstrained vector θ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.neighbors import compute_diameter
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.spacing import compute_spacing
from meshkernels.validation import as_float_array

NORMAL_975 = 1.959963984540054
"""The 97.5% quantile of the standard normal distribution."""
# The default priors give this probability to a practical range, 2ℓ, below the observations'
# spacing, and to a standard deviation above `_MAX_RELATIVE_STD` times the observations' own.
_TAIL_PROBABILITY = 0.05
_MAX_RELATIVE_STD = 10
_NORMALIZATION_NODE_COUNT = 2000


class ComplexityPrior(NamedTuple):
    """The penalized-complexity prior of x, under which `(x / scale) ** exponent` is exponential.

    It shrinks a variance to zero and a length scale to infinity (Fuglstad, Simpson, Lindgren and
    Rue, 2019).
    """

    scale: float
    exponent: float

    @classmethod
    def from_tail(cls, limit: float, exponent: float) -> ComplexityPrior:
        """Return the prior with `_TAIL_PROBABILITY` beyond `limit`, on the complex side."""
        return cls(limit * (-math.log(_TAIL_PROBABILITY)) ** (-1 / exponent), exponent)

    def compute_log_density(self, log_values: Array) -> Array:
        """Return the density of `log x`, up to a constant."""
        log_distances = self.exponent * (log_values - math.log(self.scale))
        return log_distances - np.exp(log_distances)

    def compute_derivatives(self, log_value: float) -> tuple[float, float]:
        """Return the log density's derivative, and its negative curvature, at least the mode's."""
        distance = math.exp(self.exponent * (log_value - math.log(self.scale)))
        return self.exponent * (1 - distance), self.exponent**2 * max(distance, 1)


@dataclass(frozen=True)
class Hyperparameter:
    """A positive number, or an array of them, to be estimated. Its entries of θ are logarithms.

    Parameters
    ----------
    name : str
        The name of the kernel's argument.
    initial_values : tuple of float
        The values that the optimizer starts from.
    bounds : (float, float)
        Hard limits on each entry.
    prior_interval : (float, float)
        Each entry's prior is flat in the logarithm over this interval, and normal outside it.
    is_variance : bool
        Whether multiplying all such hyperparameters by c multiplies the kernel by c.
    prior_log_std : float
        The standard deviation of the prior's tails, in the logarithm.
    has_user_prior : bool
        Whether a `Prior` set the prior or the bounds.
    shape : tuple of int
        The shape of the value; () for a number.
    complexity_prior : (float, float), optional
        A scale s and an exponent p, with which `(x / s) ** p` has a standard exponential prior.
        It replaces `prior_interval` and `prior_log_std`.
    """

    name: str
    initial_values: tuple[float, ...]
    bounds: tuple[float, float]
    prior_interval: tuple[float, float]
    is_variance: bool = False
    prior_log_std: float = 1.0
    has_user_prior: bool = False
    shape: tuple[int, ...] = ()
    complexity_prior: tuple[float, float] | None = None


@dataclass(frozen=True)
class Prior:
    """A prior for a hyperparameter that is to be estimated. Pass it in place of the value.

    Parameters
    ----------
    likely : (float, float), optional
        The central 95% interval of a log-normal prior, in the hyperparameter's units.
    bounds : (float, float), optional
        Hard limits, in the same units.

    Raises
    ------
    InputError
        If an interval is not two increasing finite numbers above zero.
    """

    likely: tuple[float, float] | None = None
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name, interval in vars(self).items():
            if interval is not None:
                limits = as_float_array(interval, name)
                if limits.shape != (2,) or not 0 < limits[0] < limits[1] < np.inf:
                    raise InputError(
                        f"{name} must be (low, high), with 0 < low < high; got {interval}"
                    )

    def apply(self, parameter: Hyperparameter) -> Hyperparameter:
        """Replace a hyperparameter's default prior and bounds by these.

        Parameters
        ----------
        parameter : Hyperparameter
            The hyperparameter with its defaults.

        Returns
        -------
        Hyperparameter
            A copy, whose initial values are within the bounds.
        """
        lower, upper = parameter.bounds
        if self.likely is not None:
            low, high = self.likely
            median = math.sqrt(low * high)
            parameter = replace(
                parameter,
                initial_values=(median, *parameter.initial_values[1:]),
                prior_interval=(median, median),
                prior_log_std=math.log(high / low) / (2 * NORMAL_975),
                complexity_prior=None,
            )
            lower = min(lower, low / 2)
            upper = max(upper, 2 * high)
        if self.bounds is not None:
            lower, upper = self.bounds
        if self.likely is None:
            interval = tuple(np.clip(parameter.prior_interval, lower, upper))
            parameter = replace(parameter, prior_interval=interval)
        initial_values = tuple(np.clip(parameter.initial_values, lower, upper))
        return replace(
            parameter, initial_values=initial_values, bounds=(lower, upper), has_user_prior=True
        )


type HyperparameterSpec = float | Prior | None
"""A number is fixed. None is estimated under the default prior, and a `Prior` under itself."""


class HyperparameterVector:
    """The layout of θ for some `parameters`, and the prior of each of its entries."""

    def __init__(self, parameters: Sequence[Hyperparameter]) -> None:
        self.parameters = list(parameters)
        sizes = np.array([math.prod(parameter.shape) for parameter in parameters], np.int64)
        self._offsets = np.cumsum(sizes)
        self._entries = [p for p, size in zip(parameters, sizes, strict=True) for _ in range(size)]
        self.size = len(self._entries)
        self.bounds = np.log([entry.bounds for entry in self._entries]).reshape(-1, 2).T
        self.is_variance = np.array([entry.is_variance for entry in self._entries], bool)

    def list_initial_thetas(self) -> Array:
        """Return rows of every entry's first initial value, then its second, and so on."""
        count = max((len(entry.initial_values) for entry in self._entries), default=1)
        columns = [np.resize(entry.initial_values, count) for entry in self._entries]
        return np.log(np.reshape(columns, (self.size, count)).T)

    def to_values(self, theta: Array) -> dict[str, float | Array]:
        """Transform `theta` to each hyperparameter's value, by name."""
        parts = np.split(np.exp(theta), self._offsets)[:-1]
        return {
            parameter.name: part.reshape(parameter.shape) if parameter.shape else part.item()
            for parameter, part in zip(self.parameters, parts, strict=True)
        }

    def compute_log_prior(self, thetas: Array) -> Array:
        """Return the log prior density, up to a constant, along the last axis of `thetas`."""
        terms = [_compute_log_prior(entry, thetas[..., i]) for i, entry in enumerate(self._entries)]
        return sum(terms, np.zeros(thetas.shape[:-1]))

    def compute_prior_derivatives(self, theta: Array) -> Array:
        """Return the rows of the log prior's gradient, and of its negative curvature."""
        derivatives = list(map(_compute_prior_derivatives, self._entries, theta, strict=True))
        return np.reshape(derivatives, (self.size, 2)).T

    def compute_log_normalizer(self) -> float:
        """Return the logarithm of the integral of `compute_log_prior` within the bounds."""
        lower, upper = self.bounds
        grids = np.linspace(lower, upper, _NORMALIZATION_NODE_COUNT).T
        return sum(
            math.log(np.trapezoid(np.exp(_compute_log_prior(entry, grid)), grid))
            for entry, grid in zip(self._entries, grids, strict=True)
        )


def _compute_prior_score(parameter: Hyperparameter, log_values: Array | float) -> Array:
    """Return the standardized distance from the interval in which the prior is flat."""
    lower, upper = map(math.log, parameter.prior_interval)
    return (log_values - np.minimum(np.maximum(log_values, lower), upper)) / parameter.prior_log_std


def _compute_log_prior(parameter: Hyperparameter, log_values: Array) -> Array:
    if parameter.complexity_prior:
        return ComplexityPrior(*parameter.complexity_prior).compute_log_density(log_values)
    return -(_compute_prior_score(parameter, log_values) ** 2) / 2


def _compute_prior_derivatives(parameter: Hyperparameter, log_value: float) -> tuple[float, float]:
    if parameter.complexity_prior:
        return ComplexityPrior(*parameter.complexity_prior).compute_derivatives(log_value)
    score = float(_compute_prior_score(parameter, log_value))
    lower, upper = parameter.prior_interval
    is_curved = score != 0 or lower == upper
    return -score / parameter.prior_log_std, parameter.prior_log_std**-2 if is_curved else 0.0


SMOOTHNESS = Hyperparameter("nu", (1.5,), bounds=(0.25, 4.0), prior_interval=(1.0, 1.0))


def make_variance_prior(data_variance: float) -> ComplexityPrior:
    """Return the prior of the variance of the field or of the noise."""
    return ComplexityPrior.from_tail(_MAX_RELATIVE_STD**2 * data_variance, 0.5)


def make_variance_parameter(data_variance: float) -> Hyperparameter:
    """Describe a kernel's variance, for observations whose own variance is `data_variance`."""
    bounds = (1e-8 * data_variance, 1e8 * data_variance)
    prior = make_variance_prior(data_variance)
    return Hyperparameter(
        "variance", (data_variance,), bounds, bounds, is_variance=True, complexity_prior=prior
    )


def rescale_variance_parameter(parameter: Hyperparameter, factor: float) -> Hyperparameter:
    """Adapt a variance with the default prior to observations of `factor` times the variance."""
    if not parameter.is_variance or parameter.has_user_prior:
        return parameter
    return make_variance_parameter(factor * parameter.initial_values[0])


def make_lengthscale_parameter(
    space: Space, observed: Sites, min_lengthscale: float = 0
) -> Hyperparameter:
    """Describe a length scale on `space`, for observations at the sites `observed`."""
    resolution, extent = space.lengths
    lower = min(max(min_lengthscale, min(resolution / 2, extent / 10)), extent)
    # Observations in one small patch, such as a town on the globe, are searched at their own scale.
    span = np.clip(5 * compute_diameter(observed.positions) or extent, 4 * lower, extent)
    shortest = span / (10 + 3 * np.sqrt(len(observed)))
    initial_values = np.geomspace(max(2 * lower, shortest), span / 2, 4).clip(lower)
    # The complexity prior's derivation needs a dimension, which a graph lacks.
    prior = None
    if space.has_dimension:
        prior = ComplexityPrior.from_tail(compute_spacing(observed) / 2, -space.dim / 2)
    return Hyperparameter(
        "lengthscale",
        tuple(initial_values),
        bounds=(lower, 3 * extent),
        prior_interval=(lower, extent),
        complexity_prior=prior,
    )


def make_generic_parameter(name: str, initial_value: float = 1.0) -> Hyperparameter:
    """Describe a hyperparameter of which only the order of magnitude is known."""
    bounds = (initial_value / 1e5, initial_value * 1e5)
    return Hyperparameter(name, (initial_value,), bounds, (initial_value / 30, initial_value * 30))

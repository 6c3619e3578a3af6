"""The distributions of arrays of scalars: mixtures of normals, and samples."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.jit import jit

_MIN_STD = 1e-300
# A quantile has converged when Newton's step is this fraction of its initial bracket.
_QUANTILE_TOLERANCE = 1e-9
_MAX_QUANTILE_ITERATIONS = 100


@cache
def make_normal_quadrature(node_count: int) -> tuple[Array, Array]:
    """Return the Gauss–Hermite nodes and weights for the standard normal distribution."""
    nodes, weights = special.roots_hermitenorm(node_count)
    return nodes, weights / weights.sum()


class Marginals(ABC):
    """The distributions of an array of scalars."""

    @property
    @abstractmethod
    def mean(self) -> Array:
        """Each scalar's mean."""

    @property
    @abstractmethod
    def std(self) -> Array:
        """Each scalar's standard deviation."""

    @abstractmethod
    def compute_quantile(self, level: float) -> Array:
        """Return each scalar's quantile at the probability `level`."""

    @abstractmethod
    def compute_probability(self, lower: Array | float, upper: Array | float) -> Array:
        """Return the probability that each scalar is between `lower` and `upper`."""


@dataclass(frozen=True, eq=False)
class MixtureMarginals(Marginals):
    """Mixtures of normals. The first axis of `means` and `stds` is that of the `weights`."""

    weights: Array
    means: Array
    stds: Array

    @cached_property
    def mean(self) -> Array:
        return np.tensordot(self.weights, self.means, 1)

    @cached_property
    def std(self) -> Array:
        terms = zip(self.weights, self.means, self.stds, strict=True)
        return np.sqrt(
            sum(weight * (std**2 + (mean - self.mean) ** 2) for weight, mean, std in terms)
        )

    def compute_quantile(self, level: float) -> Array:
        # The lower tail has the more accurate probabilities.
        sign = 1 if level <= 0.5 else -1
        tail = min(level, 1 - level)
        means = sign * self.means.reshape(len(self.weights), -1)
        stds = self.stds.reshape(means.shape).clip(_MIN_STD)
        quantiles = _solve_quantiles(self.weights, means, stds, tail, special.ndtri(tail))
        return sign * quantiles.reshape(self.means.shape[1:])

    def compute_probability(self, lower: Array | float, upper: Array | float) -> Array:
        probability = np.zeros(self.means.shape[1:])
        for weight, mean, std in zip(self.weights, self.means, self.stds, strict=True):
            divisor = std.clip(_MIN_STD)
            with np.errstate(over="ignore"):
                above_lower = special.ndtr((mean - lower) / divisor)
                above_upper = special.ndtr((mean - upper) / divisor)
            probability = probability + weight * (above_lower - above_upper)
        return probability.clip(0, 1)


@dataclass(frozen=True, eq=False)
class SampleMarginals(Marginals):
    """The empirical distributions of `samples`, along their first axis."""

    samples: Array

    @property
    def mean(self) -> Array:
        return self.samples.mean(axis=0)

    @property
    def std(self) -> Array:
        return self.samples.std(axis=0)

    def compute_quantile(self, level: float) -> Array:
        return np.quantile(self.samples, level, axis=0)

    def compute_probability(self, lower: Array | float, upper: Array | float) -> Array:
        return np.mean((lower < self.samples) & (self.samples < upper), axis=0)


@jit
def _solve_quantiles(
    weights: Array, means: Array, stds: Array, level: float, score: float
) -> Array:
    """Newton's method, with bisection between the components' own quantiles at `score`."""
    quantiles = np.empty(means.shape[1])
    for index in range(len(quantiles)):
        lower = math.inf
        upper = -math.inf
        quantile = 0.0
        for component in range(len(weights)):
            own_quantile = means[component, index] + score * stds[component, index]
            lower = min(lower, own_quantile)
            upper = max(upper, own_quantile)
            quantile += weights[component] * own_quantile
        tolerance = _QUANTILE_TOLERANCE * (upper - lower)
        for _ in range(_MAX_QUANTILE_ITERATIONS if tolerance > 0 else 0):
            excess = -level
            density = _MIN_STD
            for component in range(len(weights)):
                z = (quantile - means[component, index]) / stds[component, index]
                excess += weights[component] * math.erfc(-z / math.sqrt(2)) / 2
                density += weights[component] * math.exp(-z * z / 2) / stds[component, index]
            if excess > 0:
                upper = quantile
            else:
                lower = quantile
            previous = quantile
            quantile -= excess * math.sqrt(2 * math.pi) / density
            if not lower <= quantile <= upper:
                quantile = (lower + upper) / 2
            if abs(quantile - previous) <= tolerance:
                break
        quantiles[index] = quantile
    return quantiles

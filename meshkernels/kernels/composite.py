"""Sums and entrywise products of covariance operators, and of their parametrized Gram matrices."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from scipy import linalg

from meshkernels.arrays import Array
from meshkernels.kernels.gram import Linearization, ParametrizedGram
from meshkernels.kernels.operator import CovarianceOperator, FeatureOperator
from meshkernels.kernels.sampler import Sampler, add_samplers
from meshkernels.spaces.sites import Sites


class ConstantOperator(FeatureOperator):
    """A covariance that is the same between all sites. A subclass implements `features`."""

    @property
    def width(self) -> int:
        return 1


class SumOperator(CovarianceOperator):
    """The sum of its `parts`."""

    parts: Sequence[CovarianceOperator]

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        return np.asarray(sum(part.evaluate(x, y) for part in self.parts))

    def diagonal(self, x: Sites) -> Array:
        return np.asarray(sum(part.diagonal(x) for part in self.parts))

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        return np.asarray(sum(part.matmul(x, y, vectors) for part in self.parts))

    @property
    def width(self) -> int:
        feature_counts = [part.width for part in self.parts]
        return sum(feature_counts) if all(feature_counts) else 0

    def features(self, x: Sites) -> Array:
        return np.hstack([part.features(x) for part in self.parts])

    def make_sampler(self, x: Sites) -> Sampler:
        return add_samplers([part.make_sampler(x) for part in self.parts])


class ProductOperator(CovarianceOperator):
    """The entrywise product of its `parts`."""

    parts: Sequence[CovarianceOperator]

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        return np.prod([part.evaluate(x, y) for part in self.parts], axis=0)

    def diagonal(self, x: Sites) -> Array:
        return np.prod([part.diagonal(x) for part in self.parts], axis=0)

    @property
    def width(self) -> int:
        return math.prod(part.width for part in self.parts)

    def features(self, x: Sites) -> Array:
        return reduce(linalg.khatri_rao, (part.features(x).T for part in self.parts)).T

    def _split_constant(self, x: Sites) -> tuple[Array, CovarianceOperator] | None:
        """Return c and k, if the product is a constant c times one other operator k."""
        constants = [part for part in self.parts if isinstance(part, ConstantOperator)]
        others = [part for part in self.parts if part not in constants]
        if len(others) != 1:
            return None
        return np.prod([part.diagonal(x[:1]) for part in constants], axis=0), others[0]

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        if factors := self._split_constant(x):
            constant, operator = factors
            return constant * operator.matmul(x, y, vectors)
        return super().matmul(x, y, vectors)

    def make_sampler(self, x: Sites) -> Sampler:
        if factors := self._split_constant(x):
            constant, operator = factors
            return operator.make_sampler(x).scale_rows(np.sqrt(constant))
        return super().make_sampler(x)


def combine_grams[KernelType](
    grams: Sequence[ParametrizedGram[KernelType]],
    combine_linearizations: Callable[[list[Linearization]], Linearization],
    combine_kernels: Callable[..., KernelType],
) -> ParametrizedGram[KernelType]:
    """Return the Gram matrices whose θ is the concatenation of those of `grams`."""
    offsets = np.cumsum([gram.vector.size for gram in grams])[:-1]

    def linearize(theta: Array) -> Linearization:
        pairs = zip(grams, np.split(theta, offsets), strict=True)
        return combine_linearizations([gram.linearize(part) for gram, part in pairs])

    def make_kernel(theta: Array) -> KernelType:
        pairs = zip(grams, np.split(theta, offsets), strict=True)
        return combine_kernels(*(gram.make_kernel(part) for gram, part in pairs))

    parameters = [parameter for gram in grams for parameter in gram.parameters]
    return ParametrizedGram(parameters, linearize, make_kernel)


def add_linearizations(terms: list[Linearization]) -> Linearization:
    """Apply the sum rule."""
    matrices = np.asarray(sum(term.matrices for term in terms))
    return Linearization(matrices, lambda: [d for term in terms for d in term.derivatives])


def multiply_linearizations(factors: list[Linearization]) -> Linearization:
    """Apply the product rule."""
    matrices = [factor.matrices for factor in factors]

    def compute_derivatives() -> list[Array]:
        derivatives = []
        for index, factor in enumerate(factors):
            cofactor = np.prod(matrices[:index] + matrices[index + 1 :], axis=0)
            derivatives += [derivative * cofactor for derivative in factor.compute_derivatives()]
        return derivatives

    return Linearization(np.prod(matrices, axis=0), compute_derivatives)

"""A kernel's Gram matrices as a differentiable function of its hyperparameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from meshkernels.arrays import Array
from meshkernels.kernels.hyperparameters import Hyperparameter, HyperparameterVector

DIFFERENCE_STEP = 1e-4
"""The step in θ for central differences, whose relative error is then about 1e-8."""


@dataclass(frozen=True)
class Linearization:
    """The Gram `matrices` (group_count, n, n) at one θ. Derivatives are computed on first use."""

    matrices: Array
    compute_derivatives: Callable[[], list[Array]]

    @cached_property
    def derivatives(self) -> list[Array]:
        """The derivative of `matrices` in each entry of θ."""
        return self.compute_derivatives()

    def compute_vjp(self, cotangent: Array) -> Array:
        """Return the gradient in θ of `sum(cotangent * matrices)`."""
        entries = cotangent.ravel()
        # SciPy's BLAS, which the callers use: NumPy's threads would compete with its threads.
        return np.array([blas.ddot(entries, derivative.ravel()) for derivative in self.derivatives])


@dataclass(frozen=True)
class ParametrizedGram[KernelType]:
    """The Gram matrices of a kernel on equally large groups of sites, as a function of θ.

    θ holds the logarithms of the free `parameters`, flattened and in order.
    """

    parameters: list[Hyperparameter]
    linearize: Callable[[Array], Linearization]
    make_kernel: Callable[[Array], KernelType]
    """Maps θ to the kernel with those values fixed."""

    @cached_property
    def vector(self) -> HyperparameterVector:
        """The layout and the prior of θ."""
        return HyperparameterVector(self.parameters)

    @cached_property
    def is_homogeneous(self) -> bool:
        """Whether doubling the free variances doubles the matrices."""
        theta = self.vector.list_initial_thetas()[0]
        variances = get_diagonals(self.evaluate(theta))
        doubled = get_diagonals(self.evaluate(theta + np.log(2) * self.vector.is_variance))
        return np.allclose(2 * variances, doubled, rtol=1e-9, atol=0)

    def evaluate(self, theta: Array) -> Array:
        """Return the Gram matrices, (group_count, n, n)."""
        return self.linearize(theta).matrices

    def compute_vjp(self, theta: Array, cotangent: Array) -> Array:
        """Return the gradient in θ of `sum(cotangent * evaluate(theta))`."""
        return self.linearize(theta).compute_vjp(cotangent)


def get_diagonals(matrices: Array) -> Array:
    """Return a view of the diagonal of each matrix in a stack."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)

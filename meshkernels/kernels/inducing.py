"""Any kernel as features, through its values at a few inducing points."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.gram import Linearization, ParametrizedGram
from meshkernels.kernels.operator import FeatureOperator
from meshkernels.linalg.nystrom import compute_spectral_whitener
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import transfer_sites
from meshkernels.spaces.sites import Points, Sites


class Inducing(FeatureOperator, Kernel):
    """Nyström's approximation of a kernel, `k(x, Z) k(Z, Z)⁻¹ k(Z, y)`.

    Like a truncated kernel, it has no variance at scales finer than the points' spacing.

    Parameters
    ----------
    kernel : Kernel
        The kernel k, whose hyperparameters are this one's.
    points : array_like
        The inducing points Z, as vertex indices or positions.

    Raises
    ------
    InputError
        If no point is valid.
    """

    _transient_attributes = ("_whitener",)

    def __init__(self, kernel: Kernel, points: Points) -> None:
        if not isinstance(kernel, Kernel):
            raise InputError(f"kernel must be one such as Matern(space); got {kernel!r}")
        super().__init__(kernel.space)
        sites = kernel.space.locate(points)
        if not sites.valid.any():
            raise InputError(f"none of the {len(sites)} inducing points is valid on the space")
        self.kernel = copy.deepcopy(kernel)
        self.points = sites[sites.valid]

    def __repr__(self) -> str:
        return f"Inducing({self.kernel!r}, {len(self.points):,} points)"

    def parameters(self) -> dict[str, Any]:
        return self.kernel.parameters()

    def get_arguments(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "points": self.points}

    def with_space(self, space: Space) -> Self:
        return type(self)(self.kernel.with_space(space), transfer_sites(self.points, space))

    def with_defaults(self) -> Self:
        return type(self)(self.kernel.with_defaults(), self.points)

    @cached_property
    def _whitener(self) -> Array:
        return compute_spectral_whitener(self.kernel.evaluate(self.points))

    @property
    def width(self) -> int:
        return len(self.points)

    def features(self, x: Sites) -> Array:
        return self.kernel.matmul(x, self.points, self._whitener)

    def parametrize_gram(
        self, groups: Sequence[Sites], observed: Sites, data_variance: float
    ) -> ParametrizedGram[Kernel]:
        joint_groups = [self.points.concatenate(group) for group in groups]
        joint_gram = self.kernel.parametrize_gram(joint_groups, observed, data_variance)
        inducing = slice(self.width)
        responses = slice(self.width, None)

        def linearize(theta: Array) -> Linearization:
            joint = joint_gram.linearize(theta)
            whitener = compute_spectral_whitener(joint.matrices[0, inducing, inducing])
            features = joint.matrices[:, responses, inducing] @ whitener

            def differentiate(derivative: Array) -> Array:
                inner = whitener.T @ derivative[0, inducing, inducing] @ whitener
                cross = derivative[:, responses, inducing] @ whitener
                term = (cross - features @ inner / 2) @ features.mT
                return term + term.mT

            return Linearization(
                features @ features.mT,
                lambda: list(map(differentiate, joint.compute_derivatives())),
            )

        def make_kernel(theta: Array) -> Kernel:
            return Inducing(joint_gram.make_kernel(theta), self.points)

        return ParametrizedGram(joint_gram.parameters, linearize, make_kernel)

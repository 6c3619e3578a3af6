"""Kernels of the positions in the ambient space, which ignore the surface."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.spatial.distance import cdist

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.hyperparameters import (
    SMOOTHNESS,
    Hyperparameter,
    HyperparameterSpec,
    make_generic_parameter,
    make_lengthscale_parameter,
)
from meshkernels.kernels.radial_table import RadialTable, make_matern_table
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_count, as_float_array, as_positive, check_choice

_CORRELATION_PARAMETERS = {
    "matern": ("nu", "lengthscale"),
    "gaussian": ("lengthscale",),
    "exponential": ("lengthscale",),
    "rational_quadratic": ("alpha", "lengthscale"),
    "periodic": ("period", "lengthscale"),
    "polynomial": ("lengthscale",),
    "linear": (),
}
_TABULATED_KINDS = ("matern", "gaussian", "exponential")
# The likelihood has many modes in the period.
_PERIOD_START_COUNT = 40


class _PositionKernel(Kernel):
    def __init__(self, space: Space, **hyperparameters: HyperparameterSpec) -> None:
        super().__init__(space, **hyperparameters)
        point = space.sample(1, 0) if isinstance(space, AnalyticSpace) else [0]
        if not space.locate(point).positions.size:
            raise InputError(
                f"{space!r} has no positions in space for {type(self).__name__} to use"
            )


class Euclidean(_PositionKernel):
    """A standard kernel of the straight-line distance r, or of the positions, times `variance`.

    Parameters
    ----------
    space : Space
        A domain with positions.
    kind : str
        The formula:

        - "matern": scikit-learn's, with the smoothness `nu`;
        - "gaussian": `exp(−r² / 2ℓ²)`;
        - "exponential": `exp(−r / ℓ)`;
        - "rational_quadratic": `(1 + r² / (2 alpha ℓ²))^(−alpha)`;
        - "periodic": `exp(−2 Σᵢ sin²(π (xᵢ − yᵢ) / period) / ℓ²)`, where ℓ has no units;
        - "linear": `x · y`, measured from the center of a scan;
        - "polynomial": `(1 + x · y / ℓ²)^degree`, likewise.
    lengthscale, variance, nu, alpha, period : float, Prior or None
        The formula's hyperparameters. Lengths are in the space's units. None or a `Prior` is
        estimated by a fit.
    degree : int
        The polynomial's degree.

    Raises
    ------
    InputError
        If the space has no positions, or a hyperparameter is not in the formula.
    """

    _transient_attributes = ("_table",)

    def __init__(
        self,
        space: Space,
        kind: str = "matern",
        *,
        lengthscale: HyperparameterSpec = None,
        variance: HyperparameterSpec = None,
        nu: HyperparameterSpec = None,
        alpha: HyperparameterSpec = None,
        period: HyperparameterSpec = None,
        degree: int = 2,
    ) -> None:
        check_choice(kind, "kind", tuple(_CORRELATION_PARAMETERS))
        names = _CORRELATION_PARAMETERS[kind]
        specs = {"nu": nu, "alpha": alpha, "period": period, "lengthscale": lengthscale}
        for name, spec in specs.items():
            if spec is not None and name not in names:
                raise InputError(f"the {kind} kernel has no {name}; got {name}={spec!r}")
        super().__init__(space, **{name: specs[name] for name in names}, variance=variance)
        self.kind = kind
        self.degree = as_count(degree, "degree")

    def get_arguments(self) -> dict[str, Any]:
        return {**super().get_arguments(), "kind": self.kind, "degree": self.degree}

    def describe_hyperparameters(self, observed: Sites) -> list[Hyperparameter]:
        lengthscale = make_lengthscale_parameter(self.space, observed)
        bounds = lengthscale.bounds
        if self.kind == "polynomial":
            initial_values = (self.space.lengths[1] / 3,)
            return [Hyperparameter("lengthscale", initial_values, bounds, prior_interval=bounds)]
        if self.kind == "periodic":
            periods = np.geomspace(lengthscale.initial_values[0], bounds[1], _PERIOD_START_COUNT)
            return [
                Hyperparameter("period", tuple(periods), bounds, prior_interval=bounds),
                Hyperparameter("lengthscale", (1.0,), (1e-2, 1e2), prior_interval=(0.3, 3)),
            ]
        alpha = Hyperparameter("alpha", (1.0,), (0.05, 100), prior_interval=(0.3, 10))
        return [SMOOTHNESS, alpha, lengthscale]

    @cached_property
    def _table(self) -> RadialTable:
        nu = {"gaussian": np.inf, "exponential": 0.5}.get(self.kind) or self.get_value("nu")
        table = make_matern_table(nu)
        return table.rescale(self.get_value("lengthscale"), self.get_value("variance"))

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        y = x if y is None else y
        if self.kind in _TABULATED_KINDS:
            return self._table.evaluate_pairs(x.positions, y.positions)
        matrix = self._evaluate_formula(
            x.positions - self.space.center, y.positions - self.space.center
        )
        matrix *= self.get_value("variance")
        return matrix

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        if self.kind in _TABULATED_KINDS:
            return self._table.matmul(x.positions, y.positions, vectors)
        return super().matmul(x, y, vectors)

    def _evaluate_formula(self, x: Array, y: Array) -> Array:
        if self.kind == "linear":
            return x @ y.T
        lengthscale_squared = self.get_value("lengthscale") ** 2
        if self.kind == "polynomial":
            return (1 + x @ y.T / lengthscale_squared) ** self.degree
        if self.kind == "rational_quadratic":
            alpha = self.get_value("alpha")
            return (1 + cdist(x, y, "sqeuclidean") / (2 * alpha * lengthscale_squared)) ** -alpha
        # A Gaussian kernel on a circle for each axis: one of sin(π r / period) is indefinite.
        frequency = 2j * np.pi / self.get_value("period")
        x, y = np.exp(frequency * x).view(float), np.exp(frequency * y).view(float)
        return np.exp(-cdist(x, y, "sqeuclidean") / (2 * lengthscale_squared))

    def diagonal(self, x: Sites) -> Array:
        if self.kind in ("linear", "polynomial"):
            return super().diagonal(x)
        return np.full(len(x), self.get_value("variance"))


class Custom(_PositionKernel):
    """A semidefinite function of positions, times `variance`.

    Parameters
    ----------
    space : Space
        A domain with positions.
    function : callable
        `function(x, y, **parameters)` maps arrays (n, dimension) and (m, dimension) to (n, m). It
        may be a scikit-learn kernel, whose hyperparameters that are not fixed are then estimated.
    variance : float, Prior or None
        The factor. None or a `Prior` is estimated by a fit.
    learn : mapping of str to float, optional
        The initial value of each of the function's positive parameters that is to be estimated.

    Raises
    ------
    InputError
        If `function` is not callable, or has a parameter named `variance` to estimate.
    """

    def __init__(
        self,
        space: Space,
        function: Callable[..., Any],
        variance: HyperparameterSpec = None,
        learn: Mapping[str, float] | None = None,
    ) -> None:
        if not callable(function):
            raise InputError(f"function must be callable; got {function!r}")
        self.function = cast(Any, function)
        self.learn = learn
        bounds = {}
        if hasattr(self.function, "clone_with_theta"):
            names = [
                f"{parameter.name}_{index}" if parameter.n_elements > 1 else parameter.name
                for parameter in self.function.hyperparameters
                if not parameter.fixed
                for index in range(parameter.n_elements)
            ]
            learn = dict(zip(names, np.exp(self.function.theta), strict=True))
            bounds = dict(zip(names, map(tuple, np.exp(self.function.bounds)), strict=True))
        self._bounds = bounds
        self._defaults = {name: as_positive(value, name) for name, value in (learn or {}).items()}
        if "variance" in self._defaults:
            raise InputError("learn has the key 'variance', which the kernel estimates by itself")
        super().__init__(space, **dict.fromkeys(self._defaults), variance=variance)

    def describe_hyperparameters(self, observed: Sites) -> list[Hyperparameter]:
        parameters = [make_generic_parameter(*item) for item in self._defaults.items()]
        return [replace(p, bounds=self._bounds.get(p.name, p.bounds)) for p in parameters]

    def _get_default(self, name: str) -> float | None:
        return self._defaults.get(name) or super()._get_default(name)

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        y = x if y is None else y
        values = {name: self.get_value(name) for name in self._defaults}
        if self._bounds:
            function = self.function.clone_with_theta(np.log(list(values.values())))
            result = function(x.positions, y.positions)
        else:
            result = self.function(x.positions, y.positions, **values)
        matrix = as_float_array(result, "the function's values")
        if matrix.shape != (len(x), len(y)) or not np.isfinite(matrix).all():
            raise InputError(
                f"the function must return finite values of shape {len(x), len(y)}; "
                f"got shape {matrix.shape}"
            )
        return matrix * self.get_value("variance")

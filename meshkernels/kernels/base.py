"""The kernel base class, and the kernels that its operators `+` and `*` create."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array, Seed, freeze_array
from meshkernels.errors import InputError
from meshkernels.immutable import Immutable
from meshkernels.kernels import composite
from meshkernels.kernels.estimator_protocol import ParameterMixin
from meshkernels.kernels.gram import DIFFERENCE_STEP, Linearization, ParametrizedGram, get_diagonals
from meshkernels.kernels.hyperparameters import (
    SMOOTHNESS,
    Hyperparameter,
    HyperparameterSpec,
    HyperparameterVector,
    Prior,
    make_generic_parameter,
    make_lengthscale_parameter,
    make_variance_parameter,
)
from meshkernels.kernels.operator import CovarianceOperator
from meshkernels.kernels.sampler import allocate_samples
from meshkernels.linalg.cholesky.triangular_solve import copy_rows
from meshkernels.memory import require_memory
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Points, Sites, evaluate_valid_pairs, evaluate_valid_sites
from meshkernels.validation import as_float_array, as_positive

_DEFAULT_VALUES = {"nu": 1.5, "variance": 1.0, "alpha": 1.0}


class Kernel(ParameterMixin, Immutable, CovarianceOperator):
    """A covariance function on a space. Kernels on one space can be added, multiplied and scaled.

    A subclass implements `evaluate`, and may override `describe_hyperparameters`. Calling a
    kernel, as `kernel(x, y)`, gives its matrix between any points: by default, all vertices.

    Parameters
    ----------
    space : Space
        The domain.
    **hyperparameters : float, array_like, Prior or None
        Positive values, which are fixed; or None or a `Prior`, to be estimated by a fit. Each
        becomes an attribute. The kernel must be proportional to one that is named `variance`.

    Raises
    ------
    InputError
        If `space` is no space, or a value is not positive and finite.
    """

    # Makes NumPy's scalars defer `number * kernel` to the kernel.
    __array_ufunc__ = None
    transform: str | None = None
    """The transform of the values on whose scale a fit estimated the hyperparameters."""

    def __init__(self, space: Space, **hyperparameters: HyperparameterSpec | ArrayLike) -> None:
        if not isinstance(space, Space):
            raise InputError(
                f"space must be a space, such as a Mesh; got a {type(space).__name__}. "
                "Create one with meshkernels.load(path) or Mesh(vertices, faces)"
            )
        self.space = space
        self._priors = {n: spec for n, spec in hyperparameters.items() if isinstance(spec, Prior)}
        self._values = {name: _validate_value(spec, name) for name, spec in hyperparameters.items()}

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_values", ()):
            return self._values[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __repr__(self) -> str:
        scalars = [f"{n}={value:.4g}" for n, value in self._values.items() if type(value) is float]
        return f"{type(self).__name__}({', '.join([repr(self.space), *scalars])})"

    def __call__(self, x: Points | None = None, y: Points | None = None) -> Array:
        """Return `k(x, y)`, (len(x), len(y)). By default `x` is every vertex, and `y` is `x`."""
        rows = self.space.locate(x)
        columns = rows if y is None else self.space.locate(y)
        require_memory(
            24 * len(rows) * len(columns),
            f"a {len(rows):,} × {len(columns):,} matrix",
            "use fewer points, or use kernel.diag or a GaussianProcess",
        )
        if y is None:
            return evaluate_valid_pairs(rows, rows, lambda sites, _: self.evaluate(sites))
        return evaluate_valid_pairs(rows, columns, self.evaluate)

    def __add__(self, other: Kernel | int) -> Kernel:
        if isinstance(other, Kernel):
            return Sum(self, other)
        # The built-in `sum` starts from zero.
        return self if np.array_equal(other, 0) else NotImplemented

    def __mul__(self, other: Kernel | float) -> Kernel:
        return Product(self, other if isinstance(other, Kernel) else Constant(self.space, other))

    __radd__ = __add__
    __rmul__ = __mul__

    def diag(self, x: Points | None = None) -> Array:
        """Evaluate the prior variance.

        Parameters
        ----------
        x : array_like, optional
            Vertex indices (n,) or positions (n, dimensions); by default, every vertex.

        Returns
        -------
        ndarray of shape (n,)
            `k(xᵢ, xᵢ)`, in the field's units squared. NaN at an unused vertex.
        """
        return evaluate_valid_sites(self.space.locate(x), self.diagonal)

    def sample(self, n: int = 1, points: Points | None = None, rng: Seed = None) -> Array:
        """Sample fields from the zero-mean prior.

        Parameters
        ----------
        n : int
            The number of samples.
        points : array_like, optional
            Vertex indices or positions; by default, every vertex.
        rng : int or numpy.random.Generator, optional
            The seed or the generator.

        Returns
        -------
        ndarray of shape (n, point_count)
            The samples. NaN at an unused vertex.

        Raises
        ------
        TooLargeError
            If the samples would not fit in memory.
        """
        sites = self.space.locate(points)
        samples = allocate_samples(n, sites)
        valid_indices = np.flatnonzero(sites.valid)
        if len(valid_indices):
            sampler = self.make_sampler(sites[slice(None) if sites.valid.all() else sites.valid])
            for chunk, columns in sampler.sample_chunks(n, np.random.default_rng(rng)):
                # Copying by rows is several times faster than NumPy's transposed copy.
                copy_rows(columns, np.arange(len(columns)), samples[chunk].T, valid_indices)
        return samples

    def parameters(self) -> dict[str, Any]:
        """List the hyperparameters.

        Returns
        -------
        dict
            Each value by name, or None if it is to be estimated. In a sum or a product, names
            end in the number of their part, as in "lengthscale_2".
        """
        return dict(self._values)

    def get_value(self, name: str) -> Any:
        """Return the value of a hyperparameter, for use in `evaluate`.

        Parameters
        ----------
        name : str
            The hyperparameter's name.

        Returns
        -------
        float or ndarray
            Its value, or else its default: 1 for `variance` and `alpha`, and 1.5 for `nu`.

        Raises
        ------
        InputError
            If it has neither.
        """
        value = self._get_default(name) if self._values[name] is None else self._values[name]
        if value is None:
            raise InputError(
                f"{name} is None; give the kernel a {name}, or fit a GaussianProcess to estimate it"
            )
        return value

    def describe_hyperparameters(self, observed: Sites) -> list[Hyperparameter]:
        """Give the bounds, priors and shapes of the hyperparameters other than `variance`.

        Parameters
        ----------
        observed : Sites
            The sites of the observations.

        Returns
        -------
        list of Hyperparameter
            By default, `nu` and `lengthscale` are as for `Matern`, and others are numbers near 1.
        """
        parameters = {name: make_generic_parameter(name) for name in self._values}
        parameters.pop("variance", None)
        if "nu" in parameters:
            parameters["nu"] = SMOOTHNESS
        if "lengthscale" in parameters:
            parameters["lengthscale"] = make_lengthscale_parameter(self.space, observed)
        return list(parameters.values())

    @property
    def min_lengthscale(self) -> float:
        """The shortest length scale that the space's mesh has to resolve."""
        return np.inf

    def get_arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments other than the space, under their stored names."""
        return {
            name: self._priors.get(name) if value is None else value
            for name, value in self._values.items()
        }

    def _get_constructor_params(self) -> dict[str, Any]:
        arguments = self.get_arguments()
        params = super()._get_constructor_params()
        return {name: arguments.get(name, value) for name, value in params.items()}

    def coarsen_outside(self, x: Sites, radius: float) -> Kernel:
        return self

    def with_space(self, space: Space) -> Self:
        """Return the same kernel on another mesh of the same surface."""
        other = copy.copy(self)
        vars(other)["space"] = space
        return other

    def share_factors(self, kernels: Sequence[Self]) -> Sequence[Kernel]:
        """Return versions of `kernels` that share sparse factors. They differ only in values."""
        return kernels

    def with_transform(self, transform: str | None) -> Self:
        """Return the kernel, marked as the covariance of values under `transform`."""
        other = copy.deepcopy(self)
        object.__setattr__(other, "__dict__", vars(self) | {"transform": transform})
        return other

    def with_defaults(self) -> Self:
        """Return the kernel with each free hyperparameter fixed at its default."""
        defaults = {name: self.get_value(name) for name, v in self._values.items() if v is None}
        return self._with_values(defaults) if defaults else self

    def _get_default(self, name: str) -> float | None:
        return _DEFAULT_VALUES.get(name)

    def _with_values(self, values: Mapping[str, Any]) -> Self:
        other = copy.copy(self)
        vars(other)["_values"] = {**self._values, **values}
        return other

    def _select_free(self, parameters: list[Hyperparameter]) -> list[Hyperparameter]:
        """Return those of `parameters` that are to be estimated, with the user's priors applied."""
        free = [p for p in parameters if p.name in self._values and self._values[p.name] is None]
        return [self._priors[p.name].apply(p) if p.name in self._priors else p for p in free]

    def parametrize_gram(
        self, groups: Sequence[Sites], observed: Sites, data_variance: float
    ) -> ParametrizedGram[Kernel]:
        """Return the Gram matrices on equally large `groups`, as a function of the free values.

        The sites `observed` and `data_variance` scale the priors. Derivatives here are central
        differences.
        """
        correlation = HyperparameterVector(
            self._select_free(self.describe_hyperparameters(observed))
        )
        initial_values = correlation.to_values(correlation.list_initial_thetas()[0])
        if self._values.get("variance", 0) is None:
            initial_values["variance"] = 1.0
        initial_kernel = self._with_values(initial_values)
        initial_matrices = initial_kernel.compute_gram_matrices(groups)
        prior_variance = get_diagonals(initial_matrices).mean() or 1
        variance = self._select_free([make_variance_parameter(data_variance / prior_variance)])
        vector = HyperparameterVector(correlation.parameters + variance)

        def make_kernel(theta: Array) -> Kernel:
            template = self if correlation.size else initial_kernel
            return template._with_values(vector.to_values(theta))

        def evaluate(theta: Array) -> Array:
            if correlation.size:
                return make_kernel(theta).compute_gram_matrices(groups)
            return initial_matrices * np.exp(theta.sum())

        def compute_derivatives(theta: Array, matrices: Array) -> list[Array]:
            derivatives = [
                (evaluate(theta + step) - evaluate(theta - step)) / (2 * DIFFERENCE_STEP)
                for step in DIFFERENCE_STEP * np.eye(correlation.size, vector.size)
            ]
            return [*derivatives, matrices] if variance else derivatives

        def linearize(theta: Array) -> Linearization:
            matrices = evaluate(theta)
            return Linearization(matrices, partial(compute_derivatives, theta, matrices))

        return ParametrizedGram(vector.parameters, linearize, make_kernel)


def _validate_value(spec: Any, name: str) -> Any:
    """Return a fixed hyperparameter as a float or a read-only array, and a free one as None."""
    if spec is None or isinstance(spec, Prior):
        return None
    if name == "nu" and np.array_equal(spec, np.inf):
        return np.inf
    if np.size(spec) == 1 or name in ("nu", "lengthscale", "variance"):
        return as_positive(spec, name)
    values = as_float_array(spec, name)
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name} must be finite and above zero; got {spec!r}")
    return freeze_array(values)


class Constant(composite.ConstantOperator, Kernel):
    """The kernel that has the same value between all points.

    Parameters
    ----------
    space : Space
        The domain.
    variance : float, Prior or None
        The value, in the field's units squared. None or a `Prior` is estimated by a fit.
    """

    def __init__(self, space: Space, variance: HyperparameterSpec = None) -> None:
        super().__init__(space, variance=variance)

    def features(self, x: Sites) -> Array:
        return np.full((len(x), 1), np.sqrt(self.get_value("variance")))


class _Composite(Kernel):
    """A kernel made of `parts`. Nested ones of the same class are flattened."""

    parts: Sequence[Any]

    def __init__(self, *parts: Kernel) -> None:
        super().__init__(parts[0].space)
        if any(part.space is not self.space for part in parts):
            raise InputError("kernels can be combined only if they are on the very same space")
        # Copies, so that `set_params` on an operand does not change this kernel.
        self.parts = tuple(
            copy.deepcopy(operand)
            for part in parts
            for operand in (part.parts if type(part) is type(self) else [part])
        )
        vars(self)["transform"] = next((part.transform for part in parts if part.transform), None)

    def parameters(self) -> dict[str, Any]:
        return {
            f"{name}_{number}": value
            for number, part in enumerate(self.parts, 1)
            for name, value in part.parameters().items()
        }

    def get_arguments(self) -> dict[str, Any]:
        return {"parts": list(self.parts)}

    def _get_constructor_params(self) -> dict[str, Any]:
        return {f"k{number}": part for number, part in enumerate(self.parts, 1)}

    def _construct(self, params: dict[str, Any]) -> Self:
        return type(self)(*params.values())

    @property
    def min_lengthscale(self) -> float:
        return min(part.min_lengthscale for part in self.parts)

    def with_space(self, space: Space) -> Self:
        return type(self)(*(part.with_space(space) for part in self.parts))

    def coarsen_outside(self, x: Sites, radius: float) -> Kernel:
        return type(self)(*(part.coarsen_outside(x, radius) for part in self.parts))

    def share_factors(self, kernels: Sequence[Self]) -> Sequence[Kernel]:
        columns = zip(*(kernel.parts for kernel in kernels), strict=True)
        shared = [parts[0].share_factors(parts) for parts in columns]
        return [type(self)(*parts) for parts in zip(*shared, strict=True)]

    def with_defaults(self) -> Self:
        return type(self)(*(part.with_defaults() for part in self.parts))


class Sum(_Composite, composite.SumOperator):
    """`a + b`: the covariance of a sum of independent fields."""

    def __repr__(self) -> str:
        return f"({' + '.join(map(repr, self.parts))})"

    def parametrize_gram(
        self, groups: Sequence[Sites], observed: Sites, data_variance: float
    ) -> ParametrizedGram[Kernel]:
        part_variance = data_variance / len(self.parts)
        grams = [part.parametrize_gram(groups, observed, part_variance) for part in self.parts]
        return composite.combine_grams(grams, composite.add_linearizations, Sum)


class Product(_Composite, composite.ProductOperator):
    """`a * b`, entry by entry. Of its free variances, the first takes the scale of the data."""

    def __repr__(self) -> str:
        return " * ".join(map(repr, self.parts))

    def parametrize_gram(
        self, groups: Sequence[Sites], observed: Sites, data_variance: float
    ) -> ParametrizedGram[Kernel]:
        def has_free_variance(part: Kernel) -> bool:
            values = part.parameters()
            return any(values[name] is None for name in values if name.startswith("variance"))

        def center_prior(parameter: Hyperparameter) -> Hyperparameter:
            if parameter.is_variance and not parameter.has_user_prior:
                median = parameter.initial_values[0]
                parameter = replace(
                    parameter, prior_interval=(median, median), complexity_prior=None
                )
            return replace(parameter, is_variance=False)

        scale_index = int(np.argmax([has_free_variance(part) for part in self.parts]))
        grams = []
        for part in [*self.parts[:scale_index], *self.parts[scale_index + 1 :]]:
            gram = part.parametrize_gram(groups, observed, 1.0)
            initial_matrices = gram.evaluate(gram.vector.list_initial_thetas()[0])
            data_variance /= get_diagonals(initial_matrices).mean() or 1
            grams.append(replace(gram, parameters=list(map(center_prior, gram.parameters))))
        grams.insert(
            scale_index, self.parts[scale_index].parametrize_gram(groups, observed, data_variance)
        )
        return composite.combine_grams(grams, composite.multiply_linearizations, Product)

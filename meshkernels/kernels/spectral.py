"""Kernels that are functions of the Laplacian: `k(x, y) = Σᵢ f(λᵢ) φᵢ(x) φᵢ(y)`."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.kernels.backends.base import GramBasis, SpectralBackend, SpectralSum
from meshkernels.kernels.backends.extended import ExtendedBackend
from meshkernels.kernels.backends.homogeneous import HomogeneousBackend
from meshkernels.kernels.backends.rational import RationalBackend
from meshkernels.kernels.backends.refined import RefinedSum, refine_for_lengthscale
from meshkernels.kernels.backends.truncated import TorusBackend, TruncatedBackend, TruncatedSum
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.gram import Linearization, ParametrizedGram, get_diagonals
from meshkernels.kernels.hyperparameters import (
    HyperparameterSpec,
    HyperparameterVector,
    make_variance_parameter,
)
from meshkernels.kernels.scaling import ScaledKernel
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.linalg.cholesky.factor import SOLVERS, Solver
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.fields import Field, evaluate_field
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.sites import Points, Sites, evaluate_valid_sites
from meshkernels.spaces.sphere import Sphere
from meshkernels.spaces.torus import Torus
from meshkernels.validation import as_count, as_positive, check_choice

type Normalize = Literal["auto", "pointwise", "average"] | None
type ExtendBoundary = bool | Literal["auto"]
# exp(709) overflows, and the spectral sum needs part of that range.
_MAX_LOG_DENSITY = 600


def select_backend(
    space: Space,
    modes: int | None,
    solver: Solver = "builtin",
    stretch: Array | None = None,
    extend_boundary: bool = False,
) -> SpectralBackend:
    """Return the backend that sums over so many `modes` of `space`, or over all of them."""
    if modes is not None:
        return TruncatedBackend(space, modes)
    if isinstance(space, Sphere | FlatTorus):
        return HomogeneousBackend(space)
    if isinstance(space, Torus):
        return TorusBackend(space)
    assert isinstance(space, DiscreteSpace)
    if extend_boundary and space.extension is not None:
        return ExtendedBackend(space, space.extension, solver, stretch)
    return RationalBackend(space, solver, stretch)


class SpectralKernel(ScaledKernel):
    """A normalized spectral sum. The density is Matérn's if there is a `nu`, else the heat's."""

    _transient_attributes = ("_backend", "_unscaled")
    # An estimated length scale belongs to the mesh as it stands, however coarse.
    _is_estimated = False
    # A coarse approximation keeps the normalization of the kernel that it approximates.
    _original: SpectralKernel | None = None
    _family: tuple[SpectralDensity, ...] = ()

    def __init__(
        self,
        space: Space,
        hyperparameters: Mapping[str, HyperparameterSpec],
        modes: int | None,
        normalize: Normalize,
        solver: Solver,
        stretch: Field | None,
        refine: bool,
        extend_boundary: ExtendBoundary,
    ) -> None:
        super().__init__(space, **hyperparameters)
        check_choice(normalize, "normalize", ("auto", "pointwise", "average", None))
        check_choice(solver, "solver", SOLVERS)
        if normalize == "auto":
            normalize = "average" if space.has_dirichlet_boundary else "pointwise"
        if stretch is not None and (modes or not isinstance(space, DiscreteSpace)):
            raise InputError(
                "stretch needs a mesh, a cloud or a graph, and the whole spectrum; "
                f"got {space!r} and modes={modes}"
            )
        if not isinstance(extend_boundary, bool | np.bool_):
            check_choice(extend_boundary, "extend_boundary", ("auto", True, False))
        if (
            extend_boundary != "auto"
            and extend_boundary
            and (modes or space.has_dirichlet_boundary)
        ):
            raise InputError(
                "extend_boundary=True needs the whole spectrum and no Dirichlet boundary; got "
                + (f"modes={modes}" if modes else "boundary='dirichlet'")
            )
        self.extend_boundary = extend_boundary
        self.modes = None if modes is None else as_count(modes, "modes")
        self.normalize = normalize
        self.solver = solver
        self.refine = bool(refine)
        self.stretch = None if stretch is None else _evaluate_stretch(stretch, space, space)

    def get_arguments(self) -> dict[str, Any]:
        return super().get_arguments() | {
            "modes": self.modes,
            "normalize": self.normalize,
            "stretch": self.stretch,
            "refine": self.refine and not self._is_estimated,
            "extend_boundary": self.extend_boundary,
        }

    def with_space(self, space: Space) -> Self:
        other = super().with_space(space)
        if self.stretch is not None:
            vars(other)["stretch"] = _evaluate_stretch(self.stretch, self.space, space)
        return other

    @property
    def min_lengthscale(self) -> float:
        if not (self.refine and self.normalize and self.lengthscale) or self.modes:
            return np.inf
        return float(self.lengthscale * (1 if self.stretch is None else np.nanmedian(self.stretch)))

    @property
    def width(self) -> int:
        backend = self._backend
        if isinstance(backend, TorusBackend):
            return self._unscaled.width
        return len(backend.spectrum) if isinstance(backend, TruncatedBackend) else 0

    @property
    def captured_variance(self) -> float:
        """The fraction of the whole spectrum's mean variance that the kernel's modes hold."""
        truncated = self._unscaled
        if not isinstance(truncated, TruncatedSum):
            return 1.0
        density = self._density
        backend = select_backend(self.space, None, self.solver)
        if isinstance(backend, TorusBackend):
            tail_variance = backend.estimate_tail_variance(density, truncated.spectrum.values[-1])
            return truncated.mean_variance / (truncated.mean_variance + tail_variance)
        full_density = replace(density, min_eigenvalue_bound=backend.min_eigenvalue_bound)
        rescaling = np.exp(full_density.log_max_density - density.log_max_density)
        total_variance = backend.make_sum(full_density).mean_variance * rescaling
        return float(min(truncated.mean_variance / total_variance, 1))

    @cached_property
    def _backend(self) -> SpectralBackend:
        is_auto = self.extend_boundary == "auto"
        is_extended = self.normalize == "pointwise" if is_auto else bool(self.extend_boundary)
        return select_backend(self.space, self.modes, self.solver, self.stretch, is_extended)

    @property
    def _density(self) -> SpectralDensity:
        nu = self.get_value("nu") if "nu" in self._values else np.inf
        lengthscale = self.get_value("lengthscale")
        bound = self._backend.min_eigenvalue_bound
        return SpectralDensity(nu, lengthscale, self.space.dim, bound, self._family)

    @cached_property
    def _unscaled(self) -> SpectralSum:
        density = self._density
        space = self.space
        if not self._is_estimated:
            space = refine_for_lengthscale(space, self.min_lengthscale)
        if space is self.space:
            return self._backend.make_sum(density)
        return RefinedSum(self.with_space(space)._backend.make_sum(density), space)

    def _with_values(self, values: Mapping[str, Any], **attributes: object) -> Self:
        other = super()._with_values(values)
        if "_unscaled" in vars(self) and values.keys() <= {"variance"}:
            vars(other)["_unscaled"] = self._unscaled
        vars(other).update(attributes, _backend=self._backend)
        return other

    def share_factors(self, kernels: Sequence[Self]) -> Sequence[Kernel]:
        if len(kernels) == 1:
            return kernels
        family = tuple(dict.fromkeys(kernel._density for kernel in kernels))
        if len(family) == 1:
            return [kernel._with_values({}, _unscaled=self._unscaled) for kernel in kernels]
        return [self._with_values(kernel._values, _family=family) for kernel in kernels]

    def coarsen_outside(self, x: Sites, radius: float) -> Kernel:
        coarse = self._unscaled.coarsen_outside(x, radius)
        if coarse is self._unscaled:
            return self
        return self._with_values({}, _original=self, _unscaled=coarse)

    def _compute_factors(self, x: Sites, variances: Array | None = None) -> Array:
        if self._original is not None:
            return self._original._compute_factors(x)
        if variances is None:
            is_needed = self.normalize == "pointwise"
            variances = self._unscaled.diagonal(x) if is_needed else np.ones(len(x))
        mean_variance = self._unscaled.mean_variance if self.normalize == "average" else np.nan
        return self._compute_normalization(variances, mean_variance)

    def _compute_normalization(self, variances: Array, mean_variance: float) -> Array:
        """Return the factors for a spectral sum with these pointwise and mean variances."""
        if self.normalize == "pointwise":
            divisors = np.where(variances > 0, variances, np.inf)
        elif self.normalize == "average":
            divisors = np.full(variances.shape, mean_variance)
        elif abs(log_density := self._density.log_max_density) < _MAX_LOG_DENSITY:
            divisors = np.full(variances.shape, np.exp(-log_density))
        else:
            raise InputError(
                f"with normalize=None this kernel is about exp({log_density:.0f}), which is out of "
                "floating-point range; use normalize='average'"
            )
        return np.sqrt(self.get_value("variance") / divisors)

    def parametrize_gram(
        self, groups: Sequence[Sites], observed: Sites, data_variance: float
    ) -> ParametrizedGram[Kernel]:
        correlation = self._select_free(self.describe_hyperparameters(observed))
        if not correlation:
            return super().parametrize_gram(groups, observed, data_variance)
        variance = self._select_free([make_variance_parameter(data_variance)])
        vector = HyperparameterVector(correlation + variance)
        # An unnormalized variance changes by many decades with ν and ℓ, so the mean is estimated.
        needs_conversion = self.normalize is None and any(not p.has_user_prior for p in variance)
        normalize = "average" if needs_conversion else self.normalize
        template = self._with_values({}, normalize=normalize, _is_estimated=True)
        names = [parameter.name for parameter in correlation]
        extreme_densities = [
            self._with_values(dict(zip(names, corner, strict=True)))._density
            for corner in itertools.product(*(parameter.bounds for parameter in correlation))
        ]
        basis = self._backend.make_gram_basis(groups, extreme_densities, normalize == "average")

        def make_kernel(theta: Array) -> Kernel:
            kernel = template._with_values(vector.to_values(theta))
            if not needs_conversion:
                return kernel
            mean_variance = kernel._unscaled.mean_variance * np.exp(kernel._density.log_max_density)
            factor = as_positive(kernel.variance / mean_variance, "variance")
            return kernel._with_values({"variance": factor}, normalize=None)

        def linearize(theta: Array) -> Linearization:
            values = vector.to_values(theta)
            return template._with_values(values)._linearize(basis, list(values))

        return ParametrizedGram(vector.parameters, linearize, make_kernel)

    def _linearize(self, basis: GramBasis, names: list[str]) -> Linearization:
        """Normalize the sums of `basis`, and differentiate them in the logarithms of `names`."""
        density = self._density
        matrices, mean_variance = basis(density, None)
        variances = get_diagonals(matrices).copy()
        factors = self._compute_normalization(variances, mean_variance)
        scaling = factors[:, :, None] * factors[:, None]
        matrices *= scaling

        def differentiate(name: str) -> Array:
            if name == "variance":
                return matrices
            derivative, mean_derivative = basis(density, name)
            if self.normalize == "pointwise":
                rates = get_diagonals(derivative) / np.where(variances > 0, 2 * variances, np.inf)
                log_scaling_derivative = -(rates[:, :, None] + rates[:, None])
            elif self.normalize == "average":
                log_scaling_derivative = np.array(-mean_derivative / mean_variance)
            else:
                eigenvalue = np.array(density.min_eigenvalue_bound)
                log_scaling_derivative = density.compute_log_derivative(eigenvalue, name)
            return derivative * scaling + log_scaling_derivative * matrices

        return Linearization(matrices, lambda: list(map(differentiate, names)))


def _evaluate_stretch(field: Field, field_space: Space, space: Space) -> Array:
    sites = space.locate()
    stretch = evaluate_field(field, field_space, sites, "stretch")
    if stretch.ndim != 1 or not (stretch[sites.valid] > 0).all():
        raise InputError(
            "stretch must be one number above zero at each vertex; got shape "
            f"{stretch.shape} and a minimum of {stretch[sites.valid].min():g}"
        )
    return freeze_array(stretch)


class Matern(SpectralKernel):
    """The Matérn kernel, `f(λ) = (2ν/ℓ² + λ)^(−ν−d/2)`, on a space of dimension d.

    A hyperparameter that is None or a `Prior` is estimated by a fit. Called directly, the kernel
    needs `lengthscale`, and defaults to `nu=1.5` and `variance=1`.

    Parameters
    ----------
    space : Space
        The domain.
    nu : float, Prior or None
        The smoothness ν, above zero. Infinity gives the heat kernel.
    lengthscale : float, Prior or None
        The length scale ℓ, in the space's units.
    variance : float, Prior or None
        The prior variance, in the field's units squared.
    modes : int, optional
        Keep only so many eigenfunctions, and any more that share the last eigenvalue.
    normalize : {"auto", "pointwise", "average", None}
        Whether `variance` is that at every point, its mean over the space, or a factor on f.
        "auto" is "pointwise", or "average" with a Dirichlet boundary.
    solver : {"builtin", "cholmod"}
        The sparse Cholesky implementation.
    stretch : array_like of shape (vertex_count,) or callable, optional
        A local multiplier of the length scale, above zero.
    refine : bool
        Whether a mesh that is far too coarse for the length scale is refined internally. It never
        is with `normalize=None`.
    extend_boundary : {"auto", True, False}
        Whether the field continues past the open boundary or the mask of a curve or a surface.
        False reflects it there, so that its normal derivative is zero. "auto" is True, except
        with `modes`, a `normalize` of None or "average", or a Dirichlet boundary.

    Raises
    ------
    InputError
        If an argument is invalid, `stretch` is given with `modes` or on an analytic space, or
        `extend_boundary` is True with `modes` or a Dirichlet boundary.
    """

    def __init__(
        self,
        space: Space,
        nu: HyperparameterSpec = None,
        lengthscale: HyperparameterSpec = None,
        variance: HyperparameterSpec = None,
        *,
        modes: int | None = None,
        normalize: Normalize = "auto",
        solver: Solver = "builtin",
        stretch: Field | None = None,
        refine: bool = True,
        extend_boundary: ExtendBoundary = "auto",
    ) -> None:
        hyperparameters = {"nu": nu, "lengthscale": lengthscale, "variance": variance}
        super().__init__(
            space, hyperparameters, modes, normalize, solver, stretch, refine, extend_boundary
        )

    def precision(self) -> Sparse:
        """Assemble the sparse inverse of the kernel matrix, for integer α = ν + d/2.

        Its condition number is that of `G + κ²M` to the power α, which defeats a Cholesky
        factorization at long length scales. The kernel's own methods never form it.

        Returns
        -------
        sparse array of shape (unknown_count, unknown_count)
            The precision Q at the vertices `space.free`, followed by any that `extend_boundary`
            adds.

        Raises
        ------
        InputError
            If α is no integer, the kernel is truncated or refined, or the space is analytic.
        """
        pencil = self._get_markov_backend().pencil
        power = round(self._density.power)
        kappa_squared = 2 * self.get_value("nu") / self.get_value("lengthscale") ** 2
        # The normalization factors apply to the density relative to its maximum.
        operator = pencil.build_shifted_matrix(kappa_squared) / (self._density.scale * power)
        product = operator
        for _ in range(power - 1):
            product = product @ sparse.diags_array(1 / pencil.mass) @ operator
        inverse_scaling = self._build_inverse_scaling()
        return sparse.csr_array(inverse_scaling @ product @ inverse_scaling)

    def interpolation(self, points: Points | None = None) -> Sparse:
        """Assemble the matrix A with `kernel(points) = A Q⁻¹ Aᵀ`, where Q is `precision()`.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices or positions; by default, every vertex.

        Returns
        -------
        sparse array of shape (point_count, unknown_count)
            A. An unused vertex has an empty row.

        Raises
        ------
        InputError
            Where `precision` would.
        """
        unknown_count = self._get_markov_backend().pencil.size
        sites = self.space.locate(points)
        factors = np.nan_to_num(evaluate_valid_sites(sites, self._compute_factors))
        scaled_weights = sparse.diags_array(factors) @ sites.coordinates
        scaled_weights.resize(len(sites), unknown_count)
        return sparse.csr_array(scaled_weights @ self._build_inverse_scaling())

    def _get_markov_backend(self) -> RationalBackend:
        power = self.get_value("nu") + self.space.dim / 2
        if not isinstance(self.space, DiscreteSpace) or self.modes or not float(power).is_integer():
            raise InputError(
                "a sparse precision needs a discrete space, the whole spectrum, "
                f"and an integer nu + dim/2, which here is {power:g}"
            )
        if isinstance(self._unscaled, RefinedSum):
            raise InputError(
                f"this mesh is too coarse for lengthscale={self.lengthscale:g}; use "
                "mesh.refined(longest_edge), or refine=False for the precision as the mesh stands"
            )
        assert isinstance(self._backend, RationalBackend)
        return self._backend

    def _build_inverse_scaling(self) -> sparse.dia_array:
        assert isinstance(self.space, DiscreteSpace)
        sites = self.space.locate(self.space.free)
        factors = self._compute_factors(sites) * sites.coordinates.diagonal()
        if isinstance(self._backend, ExtendedBackend):
            factors = factors[self._backend.extension.sources]
        return sparse.diags_array(1 / factors)


class Heat(SpectralKernel):
    """The heat kernel at time `ℓ²/2`, with the spectral density `f(λ) = exp(−ℓ²λ/2)`.

    Parameters
    ----------
    space : Space
        The domain.
    lengthscale, variance : float, Prior or None
        ℓ in the space's units, and the prior variance. None or a `Prior` is estimated by a fit.
    modes, normalize, solver, stretch, refine, extend_boundary : optional
        As for `Matern`.
    """

    def __init__(
        self,
        space: Space,
        lengthscale: HyperparameterSpec = None,
        variance: HyperparameterSpec = None,
        *,
        modes: int | None = None,
        normalize: Normalize = "auto",
        solver: Solver = "builtin",
        stretch: Field | None = None,
        refine: bool = True,
        extend_boundary: ExtendBoundary = "auto",
    ) -> None:
        hyperparameters = {"lengthscale": lengthscale, "variance": variance}
        super().__init__(
            space, hyperparameters, modes, normalize, solver, stretch, refine, extend_boundary
        )

"""The full spectral sum without eigenvectors: `Φ f(Λ) Φᵀ ≈ Re Σⱼ wⱼ (G + pⱼM)⁻¹`."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
from scipy.linalg import blas

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.coarsening import Coarsening
from meshkernels.kernels.backends.base import GramBasis, GramTerm, SpectralBackend, SpectralSum
from meshkernels.kernels.operator import CovarianceOperator
from meshkernels.kernels.sampler import Sampler
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.linalg import rational
from meshkernels.linalg.cholesky.factor import Solver
from meshkernels.linalg.cholesky.pruned_solve import SparseFunctionals, unpack_symmetric
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.rational_operator import (
    IterativeOperator,
    RationalOperator,
    ResolventSum,
    ReweightedOperator,
    apply_sequentially,
    compute_projected_diagonal,
    compute_selected_inverse,
)
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import get_thread_count, parallel_map
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.sites import Sites

type _ResolventFunction = Callable[[complex], Array]
"""Maps p to the packed `A (G + pM)⁻¹ Aᵀ` of each group of sites, followed by `tr M(G + pM)⁻¹`."""

_MIN_UNKNOWNS_TO_COARSEN = 15_000
_MIN_SITES_FOR_SELECTED_INVERSE = 2000
# The relative error in the square root of the density, which samples use.
_SQRT_TOLERANCE = 2e-5
# The relative error that the fit of a family's density aims at, and about reaches.
_FAMILY_TOLERANCE = 1e-3
# About how many poles one heat kernel needs if it shares none.
_POLES_PER_HEAT_KERNEL = 5
# The square root's factors, if they have more entries in all, are cached only on their second use.
_MAX_EAGER_FACTOR_ENTRIES = 2.5e8


class RationalBackend(SpectralBackend):
    """Spectral sums on a discrete space, by sparse Cholesky factors or conjugate gradients.

    Multiplying the length scale by `stretch` at each vertex divides its mass by `stretch²`.
    """

    def __init__(self, space: DiscreteSpace, solver: Solver, stretch: Array | None = None) -> None:
        self._space = space
        self.pencil = self._build_pencil(None if stretch is None else stretch[space.free])
        # The weights of the mean variance. They leave out a collar, whose unknowns come last.
        self.mass = space.pencil.mass / (1 if stretch is None else stretch[space.free] ** 2)
        self.volume = space.volume if stretch is None else float(np.nansum(space.mass / stretch**2))
        self.solver = solver
        self._is_iterative = not space.is_factorable
        self._family_operators: WeakValueDictionary[object, RationalOperator] = (
            WeakValueDictionary()
        )

    def _build_pencil(self, stretch: Array | None) -> Pencil:
        pencil = self._space.pencil
        return pencil if stretch is None else pencil.with_mass(pencil.mass / stretch**2)

    @property
    def min_eigenvalue_bound(self) -> float:
        return self.pencil.min_eigenvalue_bound

    @cached_property
    def coarsening(self) -> Coarsening | None:
        """The coarsening of a large embedded space whose shifts are all positive, or else None."""
        space = self._space
        is_large = self.pencil.size >= _MIN_UNKNOWNS_TO_COARSEN
        if not is_large or not space.positions.size or self.min_eigenvalue_bound:
            return None
        return self._build_coarsening(space.positions[space.free])

    def _build_coarsening(self, positions: Array) -> Coarsening:
        return Coarsening(self.pencil, positions, self._space.dim)

    def _compute_upper_bound(self, density: SpectralDensity) -> float:
        """Return the length of the approximation interval, in units of `density.scale`."""
        spectral_range = self.pencil.max_eigenvalue_bound - self.min_eigenvalue_bound
        return max(spectral_range / density.scale, 1e-3)

    def fit_poles(self, density: SpectralDensity, rtol: float | None = None) -> tuple[Array, Array]:
        """Return shifts and weights for `density`, to the relative error `rtol` if it is given."""
        if density.family:
            poles = self._make_shared_poles(density.family, max_trim=1, lower_margin=2)
            weights = self._fit_weights(poles, density, None, _FAMILY_TOLERANCE)
            return poles - self.min_eigenvalue_bound, weights
        upper_bound = self._compute_upper_bound(density)
        poles, weights = rational.fit_minimal_poles(density.power, upper_bound, density.dim, rtol)
        return density.scale * poles - self.min_eigenvalue_bound, density.scale * weights

    def make_operator(self, density: SpectralDensity, rtol: float | None = None) -> ResolventSum:
        """Return the spectral sum for `density`, as an operator on the unknowns."""
        shifts, weights = self.fit_poles(density, rtol)
        if self._is_iterative:
            return IterativeOperator(self.pencil, shifts, weights)
        operator = self._family_operators.get(density.family)
        operator = operator or RationalOperator(self.pencil, shifts, weights, self.solver)
        if not density.family:
            return operator
        self._family_operators[density.family] = operator
        return ReweightedOperator(operator, weights)

    def apply_once(self, density: SpectralDensity, rtol: float, block: Array) -> Array:
        """Return `make_operator(density, rtol).apply(block)`, without storing all the factors."""
        if self._is_iterative:
            return self.make_operator(density, rtol).apply(block)
        return apply_sequentially(self.pencil, *self.fit_poles(density, rtol), block)

    def make_sum(self, density: SpectralDensity) -> SpectralSum:
        return _RationalSum(self, density)

    def _make_shared_poles(
        self, densities: Sequence[SpectralDensity], max_trim: float, lower_margin: float = 20
    ) -> Array:
        """Return fixed poles that can approximate `densities`, and all densities between them.

        A range of over seven decades is narrowed at each end, by a factor of at most `max_trim`.
        """
        min_pole = (
            min(density.scale * min(density.power, 1) for density in densities) / lower_margin
        )
        max_pole = max(density.scale for density in densities) * 40
        trim = np.clip(np.sqrt(max_pole / min_pole / 1e7), 1, max_trim)
        is_complex = max(density.power for density in densities) > rational.MAX_REAL_POLE_POWER
        return rational.make_log_spaced_poles(
            min_pole * trim, max_pole / trim, self.pencil.max_eigenvalue_bound, is_complex
        )

    def _fit_weights(
        self, poles: Array, density: SpectralDensity, name: str | None, rtol: float | None = None
    ) -> Array:
        """Return the weights of `poles` for `density`, or for its derivative in log `name`."""
        upper = self._compute_upper_bound(density)
        min_pole = min(abs(poles[0]) / density.scale, 0.5)
        problem = rational.RationalApproximation(density.power, upper, density.dim, rtol, min_pole)
        eigenvalues = self.min_eigenvalue_bound + density.scale * problem.nodes
        target = problem.target if name is None else density(eigenvalues, name)
        return density.scale * problem.fit_weights(poles / density.scale, target)

    def compute_diagonals(self, densities: Sequence[SpectralDensity], x: Sites) -> Array:
        poles = self._make_shared_poles(densities, max_trim=1)
        if self._is_iterative or len(poles) > _POLES_PER_HEAT_KERNEL * len(densities):
            return super().compute_diagonals(densities, x)

        def compute_diagonal(pole: complex) -> Array:
            factor = self.pencil.factor(pole - self.min_eigenvalue_bound, self.solver)
            return compute_projected_diagonal(factor.selected_inverse(), x.coordinates)

        entry_count = len(poles) * len(x) + 2 * get_thread_count() * self.pencil.analysis.entries
        require_memory(16 * entry_count, "the heat kernel signature", "use a coarser mesh")
        diagonals = np.column_stack(parallel_map(compute_diagonal, poles, "Factoring"))
        weights = np.array([self._fit_weights(poles, density, None) for density in densities])
        return diagonals.view(float) @ weights.conj().view(float).T

    def make_gram_basis(
        self,
        groups: Sequence[Sites],
        extreme_densities: list[SpectralDensity],
        with_mean_variance: bool,
    ) -> GramBasis:
        """Compute each pole's `A (G + pM)⁻¹ Aᵀ` once; any density is a weighted sum of them."""
        # An optimum is rarely at bounds that are many decades apart, so those need no margin.
        poles = self._make_shared_poles(extreme_densities, max_trim=10)
        group_size = len(groups[0])
        # A row for each real pole, or two for a complex one. The last column is the trace.
        column_count = len(groups) * group_size * (group_size + 1) // 2 + 1
        shape = len(poles), poles.itemsize // 8, column_count
        byte_count = 8 * math.prod(shape) + 80 * len(groups) * group_size**2
        hint = "use fewer observations, or fix nu and lengthscale"
        require_memory(byte_count, "estimating the kernel's hyperparameters", hint)
        terms = np.zeros(shape)
        make_resolvent = self._make_cg_resolvent if self._is_iterative else self._make_resolvent
        compute_resolvent = make_resolvent(groups, with_mean_variance)

        def fill_term(index: int) -> None:
            term = compute_resolvent(poles[index] - self.min_eigenvalue_bound)
            terms[index] = term.conj().view(float).reshape(column_count, -1).T

        parallel_map(fill_term, range(len(poles)), "Preparing")

        def evaluate(density: SpectralDensity, name: str | None) -> GramTerm:
            weights = self._fit_weights(poles, density, name)
            packed = blas.dgemv(1.0, terms.reshape(-1, column_count).T, weights.view(float))
            return unpack_symmetric(packed[:-1].reshape(len(groups), -1)), packed[-1] / self.volume

        return evaluate

    def _make_resolvent(self, groups: Sequence[Sites], with_trace: bool) -> _ResolventFunction:
        analysis = self.pencil.analysis
        functionals = [SparseFunctionals(analysis, group.coordinates) for group in groups]

        def compute_resolvent(shift: complex) -> Array:
            factor = self.pencil.factor(shift, self.solver)
            trace = 0.0
            if with_trace:
                diagonal = factor.compute_inverse_triangle()[analysis.diagonal_indices]
                trace = (diagonal[: len(self.mass)] * self.mass).sum()
            packed = [group.compute_packed_covariance(factor.panels) for group in functionals]
            return np.append(packed, trace)

        return compute_resolvent

    def _make_cg_resolvent(self, groups: Sequence[Sites], with_trace: bool) -> _ResolventFunction:
        def compute_resolvent(shift: complex) -> Array:
            inverse = IterativeOperator(self.pencil, np.array([shift]), np.ones(1), is_complex=True)
            triangle = np.tril_indices(len(groups[0]))
            packed = [inverse.compute_covariance(group.coordinates)[triangle] for group in groups]
            return np.append(packed, inverse.trace if with_trace else 0)

        return compute_resolvent


class _RationalSum(SpectralSum):
    def __init__(self, backend: RationalBackend, density: SpectralDensity) -> None:
        self._backend = backend
        self._density = density
        self._has_sampled = False

    @cached_property
    def _operator(self) -> ResolventSum:
        return self._backend.make_operator(self._density)

    @cached_property
    def _sqrt_operator(self) -> ResolventSum:
        return self._backend.make_operator(self._density.sqrt(), _SQRT_TOLERANCE)

    def _apply_sqrt(self, block: Array) -> Array:
        backend = self._backend
        is_first_use = not self._has_sampled
        self._has_sampled = True
        if is_first_use and backend.pencil.is_factorable and backend.solver == "builtin":
            shifts, _ = backend.fit_poles(self._density.sqrt(), _SQRT_TOLERANCE)
            if len(shifts) * backend.pencil.analysis.entries > _MAX_EAGER_FACTOR_ENTRIES:
                return backend.apply_once(self._density.sqrt(), _SQRT_TOLERANCE, block)
        return self._sqrt_operator.apply(block)

    def coarsen_outside(self, x: Sites, radius: float) -> CovarianceOperator:
        unknowns = np.unique(x.coordinates.indices)
        if self._backend.coarsening is None or not len(unknowns):
            return self
        pencil, restrict = self._backend.coarsening.coarsen_outside(unknowns, radius)
        shifts, weights = self._backend.fit_poles(self._density, rtol=1e-2)
        return _CoarseSum(RationalOperator(pencil, shifts, weights, "builtin"), restrict)

    def selected(self, x: Sites, reach: Sparse) -> Sparse | None:
        pencil = self._backend.pencil
        if len(x) < max(_MIN_SITES_FOR_SELECTED_INVERSE, pencil.size / 4):
            return None
        rows = x.coordinates
        extended = Pencil(pencil.stiffness, pencil.mass, rows.T @ (reach.T @ reach) @ rows)
        inverse = compute_selected_inverse(extended, *self._backend.fit_poles(self._density))
        return rows @ inverse @ rows.T

    def make_sampler(self, x: Sites) -> Sampler:
        """Return the map `√f(M⁻¹G) M^(−1/2) noise`, which is a single solve if ν + d/2 is 2."""
        sqrt_mass = np.sqrt(self._backend.pencil.mass)[:, None]

        def apply(noise: Array) -> Array:
            return x.coordinates @ self._apply_sqrt(np.multiply(sqrt_mass, noise, order="C"))

        return Sampler(len(x), len(sqrt_mass), apply)

    @property
    def mean_variance(self) -> float:
        return self._operator.trace.real / self._backend.volume

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        if y is None:
            return self._operator.compute_covariance(x.coordinates)
        if len(y) > len(x):
            return self._operator.compute_cross_covariance(y.coordinates, x.coordinates).T
        return self._operator.compute_cross_covariance(x.coordinates, y.coordinates)

    def diagonal(self, x: Sites) -> Array:
        return self._operator.diagonal(x.coordinates)

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        return self._operator.matmul(x.coordinates, y.coordinates, vectors, squared=False)

    def compute_explained_variance(self, x: Sites, y: Sites, whitener: Array) -> Array:
        return self._operator.matmul(x.coordinates, y.coordinates, whitener, squared=True)


class _CoarseSum(CovarianceOperator):
    def __init__(self, operator: RationalOperator, restrict: Callable[[Sparse], Sparse]) -> None:
        self._operator = operator
        self._restrict = restrict

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        rows = self._restrict(x.coordinates)
        if y is None:
            return self._operator.compute_covariance(rows)
        return self._operator.compute_cross_covariance(rows, self._restrict(y.coordinates))

    def diagonal(self, x: Sites) -> Array:
        return self._operator.diagonal(self._restrict(x.coordinates))

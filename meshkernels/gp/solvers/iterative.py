"""The solvers for many observations: preconditioned conjugate gradients."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import TooLargeError
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.gp.solvers.base import (
    CovarianceSolver,
    allocate_covariances,
    compute_prior_covariances,
    multiply_by_transpose,
)
from meshkernels.gp.solvers.local_variances import compute_local_covariances
from meshkernels.linalg.conjugate_gradients import solve_preconditioned_cg
from meshkernels.linalg.sparse import make_identity_columns
from meshkernels.linalg.vecchia import VecchiaFactor, factor_covariance
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import limit_blas_threads, make_slices, parallel_map
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import Stencil

# The responses in a Vecchia block, and the depth of its conditioning set in point spacings.
_BLOCK_SIZE = 420
_CONDITIONING_DEPTH = 3.5
_MAX_RHS_COLUMNS = 64
# The resolutions of the cluster tree's cut, tried in turn, and the root mean square relative error
# in standard deviations that each may have at `_CHECK_COUNT` exactly computed functionals.
_MAX_ERRORS = {1.5: 0.02, 4: 0.02, 12: 0.05}
_CHECK_COUNT = 24
# The kernel's entries are expensive enough for mesh coarsening to pay from these sizes on.
_MIN_OBSERVATIONS_TO_COARSEN = 10_000
_MIN_UNKNOWNS_TO_COARSEN = 250_000
# Coarsening must spare the mesh between observations, so it needs a spacing under this many edges.
_MAX_SPACING_TO_COARSEN = 3.5
# This many samples give a standard deviation to 1 / √(2 · 800) = 2.5%.
_SAMPLE_COUNT = 800


class IterativeSolver(CovarianceSolver):
    """Solves are exact, through products with the kernel.

    A Vecchia factor preconditions them, and approximates the determinant and the entries of `Σ⁻¹`.
    Posterior covariances are local approximations, which a few exact ones check.
    """

    name = "iterative"

    def _prepare(self) -> None:
        task = f"a fit to {len(self.sites):,} observations"
        require_memory(16 * _BLOCK_SIZE * len(self.sites), task, "use fewer observations")
        self._tree = ClusterTree(self.sites.space.get_search_coordinates(self.sites))
        self._blocks = self._tree.build_blocks(_BLOCK_SIZE, _CONDITIONING_DEPTH)
        self._unknown_count = self.sites.coordinates.shape[1]
        level_sizes = np.bincount(self._blocks.levels, self._blocks.response_mask.sum(axis=1))
        self._level_spacings = np.sqrt(self._unknown_count / np.cumsum(level_sizes))
        self._grams: list[Array] = []

    def _compute_gram(self, block: int) -> Array:
        sites = self.sites[self._blocks.point_indices[block]]
        spacing = self._level_spacings[self._blocks.levels[block]]
        if spacing < _MAX_SPACING_TO_COARSEN and self._unknown_count > _MIN_UNKNOWNS_TO_COARSEN:
            return self.kernel.coarsen_outside(sites, 1.4 * spacing).evaluate(sites)
        return self.kernel.evaluate(sites)

    def _factor(self) -> None:
        def factor_block(block: int) -> Array:
            gram = self._grams[block] if self._grams else self._compute_gram(block)
            return factor_covariance(gram, self.noise_variances[self._blocks.point_indices[block]])

        self._vecchia = VecchiaFactor(self._blocks, factor_block)
        stds = self._vecchia.compute_conditional_stds()
        self.log_determinant = float(2 * np.log(stds).sum())
        # The smaller the posterior's deviations are beside the prior's, the more digits are needed.
        self._tolerance = max(1e-4 * np.median(stds) / stds.max(), 1e-9)

    def with_noise(self, noise_variances: Array) -> Self:
        """The blocks' Gram matrices double the memory, so they are kept from the first call on."""
        if not self._grams:
            with limit_blas_threads():
                self._grams = parallel_map(self._compute_gram, range(len(self._blocks.levels)))
        return super().with_noise(noise_variances)

    def _matmul(self, columns: Array) -> Array:
        product = self.kernel.matmul(self.sites, self.sites, columns)
        return product + self.noise_variances[:, None] * columns

    def solve(self, rhs: Array, tolerance: float | None = None) -> Array:
        tolerance = tolerance or self._tolerance
        precondition = self._vecchia.apply_precision
        with limit_blas_threads():
            solutions = [
                solve_preconditioned_cg(self._matmul, precondition, rhs[:, chunk], tolerance)
                for chunk in make_slices(rhs.shape[1], _MAX_RHS_COLUMNS)
            ]
        return np.hstack(solutions)

    def compute_quadratic_form(self, columns: Array, tolerance: float | None = None) -> Array:
        """The residual's correction makes the error quadratic in that of the solution."""
        solution = self.solve(columns, tolerance)
        return columns.T @ solution + solution.T @ (columns - self._matmul(solution))

    def compute_inverse_diagonal(self) -> Array:
        return self._vecchia.compute_precision_diagonal()

    def compute_inverse_columns(self, indices: Array) -> Array:
        return self._vecchia.apply_precision(make_identity_columns(indices, len(self.sites)))

    def compute_covariances(self, stencil: Stencil) -> Array:
        if len(stencil) * stencil.component_count <= _CHECK_COUNT:
            return self._compute_exact_covariances(stencil)
        rng = np.random.default_rng(0)
        checked = rng.choice(len(stencil), _CHECK_COUNT // stencil.component_count, replace=False)
        prior = np.linalg.trace(compute_prior_covariances(self.kernel, stencil[checked]))
        prior = prior.clip(1e-300)
        exact_fractions = None
        for resolution, max_error in _MAX_ERRORS.items():
            radius = self._choose_coarsening_radius(resolution)
            covariances = compute_local_covariances(self, self._tree, stencil, resolution, radius)
            fractions = (np.linalg.trace(covariances[checked]) / prior).clip(1e-10)
            if exact_fractions is None:
                tolerance = max(np.sqrt(0.003 * fractions.min()), self._tolerance)
                explained = self._compute_explained_covariances(stencil[checked], tolerance)
                exact_fractions = (1 - np.linalg.trace(explained) / prior).clip(1e-10)
            error = np.sqrt(np.mean((np.sqrt(fractions / exact_fractions) - 1) ** 2))
            if error < max_error:
                return covariances
        raise TooLargeError(
            f"standard deviations from nearby observations would be {error:.0%} off on this space, "
            f"over the limit of {max_error:.0%}; use the standard deviation of sample(), "
            "a kernel with modes=k, or engine='dense'"
        )

    def _choose_coarsening_radius(self, resolution: float) -> float | None:
        """Return a radius that spans the observations' spacing, or None to keep the whole mesh."""
        if self._unknown_count > _MIN_UNKNOWNS_TO_COARSEN:
            use_coarsening = resolution < max(_MAX_ERRORS)
        else:
            is_first = resolution == min(_MAX_ERRORS)
            use_coarsening = is_first and len(self.sites) >= _MIN_OBSERVATIONS_TO_COARSEN
        spacing = np.sqrt(self._unknown_count / len(self.sites))
        return max(0.7, spacing - 1) * resolution / min(_MAX_ERRORS) if use_coarsening else None

    def _compute_exact_covariances(self, stencil: Stencil) -> Array:
        prior = compute_prior_covariances(self.kernel, stencil)
        return prior - self._compute_explained_covariances(stencil, None)

    def _compute_explained_covariances(self, stencil: Stencil, tolerance: float | None) -> Array:
        functionals = stencil.apply(np.eye(len(stencil.sites))).reshape(-1, len(stencil.sites))
        cross = self.kernel.matmul(self.sites, stencil.sites, functionals.T)
        explained = self.compute_quadratic_form(cross, tolerance)
        shape = len(stencil), stencil.component_count
        return np.einsum("ninj->nij", explained.reshape(*shape, *shape))


class GraphSolver(IterativeSolver):
    """On a graph, no spatial block holds all the observations that matter, so it samples."""

    def _factor(self) -> None:
        super()._factor()
        vars(self).pop("_inverse_diagonal", None)

    def _sample_weights(self, targets: Sites) -> Iterator[tuple[Array, Array]]:
        """Yield prior samples at `targets`, and `Σ⁻¹` times the same samples' observations."""
        for _, observed, samples in self.sample_prior(targets, _SAMPLE_COUNT, 0):
            yield samples, self.solve(observed, 30 * self._tolerance)

    @cached_property
    def _inverse_diagonal(self) -> Array:
        sums = [(weights**2).sum(axis=1) for _, weights in self._sample_weights(self.sites[:1])]
        return np.sum(sums, axis=0) / _SAMPLE_COUNT

    def compute_inverse_diagonal(self) -> Array:
        return self._inverse_diagonal

    def compute_inverse_columns(self, indices: Array) -> Array:
        return CovarianceSolver.compute_inverse_columns(self, indices)

    def compute_covariances(self, stencil: Stencil) -> Array:
        if len(stencil) <= _SAMPLE_COUNT:
            return self._compute_exact_covariances(stencil)
        covariances = allocate_covariances(stencil)
        for samples, weights in self._sample_weights(stencil.sites):
            residuals = samples - self.kernel.matmul(stencil.sites, self.sites, weights)
            covariances += multiply_by_transpose(stencil.apply(residuals))
        return covariances / _SAMPLE_COUNT

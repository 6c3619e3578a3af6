"""A Gaussian process with a linear trend, conditioned on Gaussian observations."""

from functools import cached_property

import numpy as np
from scipy import linalg

from meshkernels.arrays import Array
from meshkernels.gp import restricted
from meshkernels.gp.solvers.base import CovarianceSolver, multiply_by_transpose
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import Stencil


class ConditionedProcess:
    """Each column of `values` (n, field_count) is `N(basis β, Σ)`; see `gp.restricted`.

    Methods that take sites also take the trend's `basis` at them, (site_count, term_count).
    """

    def __init__(self, solver: CovarianceSolver, values: Array, basis: Array) -> None:
        self.solver = solver
        self.values = values
        # Removing the least-squares trend first keeps the solves from losing digits to it.
        initial_coefficients = np.linalg.lstsq(basis, values)[0]
        residuals = values - basis @ initial_coefficients
        solutions = solver.solve(np.hstack([residuals, basis]))
        solved_residuals, solved_basis = np.split(solutions, [values.shape[1]], axis=1)
        r_factor = linalg.cholesky(basis.T @ solved_basis)
        self.trend_covariance_factor = np.linalg.inv(r_factor)
        self._trend_correction = solved_basis @ self.trend_covariance_factor
        whitened_coefficients = self._trend_correction.T @ residuals
        self._weights = solved_residuals - self._trend_correction @ whitened_coefficients
        correction = self.trend_covariance_factor @ whitened_coefficients
        self.coefficients = initial_coefficients + correction
        self.degrees_of_freedom = len(values) - basis.shape[1]
        self.quadratic_forms = np.einsum("ij,ij->j", residuals, self._weights)
        self._log_determinant = solver.log_determinant + 2 * np.log(r_factor.diagonal()).sum()

    def compute_log_likelihood(self, scales: Array) -> float:
        """Return the restricted log likelihood of all fields, with the covariances `scales² Σ`."""
        return restricted.compute_restricted_log_likelihood(
            self.quadratic_forms, self._log_determinant, self.degrees_of_freedom, scales
        )

    def _predict(self, sites: Sites, basis: Array) -> tuple[Array, Array]:
        """Return the means, and a factor of the covariance that the unknown β adds."""
        columns = np.hstack([self._weights, self._trend_correction])
        products = self.solver.kernel.matmul(sites, self.solver.sites, columns)
        means, corrections = np.split(products, [self.values.shape[1]], axis=1)
        return means + basis @ self.coefficients, basis @ self.trend_covariance_factor - corrections

    def compute_means(self, sites: Sites, basis: Array) -> Array:
        """Return the means, (site_count, field_count)."""
        return self._predict(sites, basis)[0]

    def compute_moments(self, stencil: Stencil, basis: Array) -> tuple[Array, Array]:
        """Return the means (centers, components, fields), and each center's covariance matrix."""
        means, trend_factors = map(stencil.apply, self._predict(stencil.sites, basis))
        covariances = self.solver.compute_covariances(stencil)
        return means, covariances + multiply_by_transpose(trend_factors)

    def matmul(self, x: Sites, x_basis: Array, y: Sites, y_basis: Array, vectors: Array) -> Array:
        """Return the conditional covariance between `x` and `y`, times `vectors`."""
        kernel = self.solver.kernel
        cross = kernel.matmul(self.solver.sites, y, vectors)
        trend_part = self.trend_covariance_factor.T @ (y_basis.T @ vectors)
        return kernel.matmul(x, y, vectors) + self.interpolate(x, x_basis, -cross, trend_part)

    def compute_functional(
        self, sites: Sites, basis: Array, mean_weights: Array, variance_weights: Array
    ) -> tuple[Array, float]:
        """Return the means (field_count,) of one weighted sum, and the variance of another."""
        kernel = self.solver.kernel
        weights = np.column_stack([mean_weights, variance_weights])
        mean_cross, cross = kernel.matmul(self.solver.sites, sites, weights).T
        means = mean_cross @ self._weights + mean_weights @ basis @ self.coefficients
        prior_variance = variance_weights @ kernel.matmul(sites, sites, weights[:, 1:])[:, 0]
        explained_variance = self.solver.compute_quadratic_form(cross[:, None])[0, 0]
        trend_factor = variance_weights @ basis @ self.trend_covariance_factor
        trend_factor -= cross @ self._trend_correction
        return means, float(prior_variance - explained_variance + trend_factor @ trend_factor)

    def interpolate(
        self, sites: Sites, basis: Array, values: Array, coefficient_offsets: Array | float = 0
    ) -> Array:
        """Return the means that other `values` (n, column_count) would give.

        `coefficient_offsets` are added to the whitened coefficients `R β`.
        """
        whitened_coefficients = self._trend_correction.T @ values + coefficient_offsets
        weights = self.solver.solve(values) - self._trend_correction @ whitened_coefficients
        trend = basis @ (self.trend_covariance_factor @ whitened_coefficients)
        return self.solver.kernel.matmul(sites, self.solver.sites, weights) + trend

    @cached_property
    def _leave_one_out(self) -> tuple[Array, Array]:
        inverse_diagonal = self.solver.compute_inverse_diagonal()
        return restricted.compute_leave_one_out(
            self._weights, inverse_diagonal, self._trend_correction
        )

    def leave_one_out(self) -> tuple[Array, Array]:
        """Return each observation's means (n, field_count) and variance (n,), given the others."""
        residuals, variances = self._leave_one_out
        return self.values - residuals, variances

    def find_outliers(self, field: int, max_scores: Array) -> Array:
        """Return a mask of the observations whose leave-one-out z-score exceeds its limit.

        The worst is removed, by a rank-one update of P, before the next is tested. So an outlier
        does not implicate its neighbors.
        """
        weights = self._weights[:, field].copy()
        precisions = 1 / self._leave_one_out[1]
        min_precisions = restricted.MIN_RELATIVE_PRECISION * precisions
        is_outlier = np.zeros(len(weights), bool)
        updates: list[Array] = []
        while True:
            is_testable = ~is_outlier & (precisions > min_precisions)
            squared_ratios = weights**2 / np.where(is_testable, precisions * max_scores**2, np.inf)
            worst = squared_ratios.argmax()
            if squared_ratios[worst] <= 1:
                return is_outlier
            column = self.solver.compute_inverse_columns(np.array([worst]))[:, 0]
            column -= self._trend_correction @ self._trend_correction[worst]
            for update in updates:
                column -= update * update[worst]
            updates.append(column / np.sqrt(column[worst]))
            weights -= column * (weights[worst] / column[worst])
            precisions -= updates[-1] ** 2
            is_outlier[worst] = True

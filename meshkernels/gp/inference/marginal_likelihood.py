"""The restricted marginal likelihood and its derivatives, in Vecchia's approximation.

With a single block it is exact.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.gp.restricted import compute_leave_one_out, compute_restricted_log_likelihood
from meshkernels.kernels.gram import Linearization, get_diagonals
from meshkernels.linalg.vecchia import VecchiaBlocks, factor_covariance, invert_response_rows

# A pivot of the whitened trend basis below this fraction of the largest entry is round-off.
_MIN_RELATIVE_PIVOT = 1e-12


class Residuals(NamedTuple):
    """Prediction errors (count, field_count) at the observations `indices`, and their variances."""

    indices: Array
    values: Array
    variances: Array


class MarginalLikelihood:
    """The likelihood of `values` (n, field_count) with the trend `basis` (n, term_count).

    `gram` is the kernel's on the `blocks`. With `profile_scales`, each field gets its best scale,
    subject to a geometric mean of one.

    All large products go through SciPy's BLAS. NumPy's is another copy, whose idle threads would
    spin on the cores that SciPy's need.
    """

    def __init__(
        self,
        gram: Linearization,
        noise_variances: Array,
        values: Array,
        basis: Array,
        blocks: VecchiaBlocks,
        profile_scales: bool,
    ) -> None:
        field_count = values.shape[1]
        self._gram = gram
        self._point_indices = blocks.point_indices
        self._noise_variances = noise_variances
        self._is_response = is_response = blocks.response_mask
        block_noise = noise_variances[blocks.point_indices]
        self._lowers = list(map(factor_covariance, gram.matrices, block_noise, strict=True))

        whitened = self._solve_lower(np.hstack([values, basis])[blocks.point_indices])
        whitened_values, whitened_basis = np.split(whitened, [field_count], axis=2)
        r_factor = np.linalg.qr(whitened_basis[is_response]).R
        trend_pivots = np.abs(r_factor.diagonal())
        if not (trend_pivots > _MIN_RELATIVE_PIVOT * np.abs(r_factor).max(initial=0)).all():
            raise InputError(
                "a covariate varies at too few of the observations to estimate from; "
                "remove it from covariates"
            )
        self._r_inverse = np.linalg.inv(r_factor)
        self._q_factor = whitened_basis @ self._r_inverse
        residuals = self._project_out_trend(whitened_values)

        quadratic_forms = (residuals[is_response] ** 2).sum(axis=0)
        self._scales = np.ones(field_count)
        if profile_scales:
            self._scales = np.sqrt(quadratic_forms / np.exp(np.log(quadratic_forms).mean()))
        self._residuals = residuals / self._scales
        coefficients = self._q_factor[is_response].T @ whitened_values[is_response]
        self._whitened_coefficients = coefficients / self._scales
        self._pivots = pivots = np.array([lower.diagonal() for lower in self._lowers])[is_response]
        log_determinant = 2 * np.log(np.append(pivots, trend_pivots)).sum()
        degrees_of_freedom = len(pivots) - basis.shape[1]
        self.total_degrees_of_freedom = field_count * degrees_of_freedom
        self.log_likelihood = compute_restricted_log_likelihood(
            quadratic_forms, log_determinant, degrees_of_freedom, self._scales
        )
        self.best_variance_factor = (quadratic_forms / self._scales**2).mean() / degrees_of_freedom
        """The multiple of Σ that has the highest likelihood."""

    def _solve_lower(self, rhs: Array, transpose: bool = False) -> Array:
        pairs = zip(self._lowers, rhs, strict=True)
        return np.array([blas.dtrsm(1.0, *pair, lower=True, trans_a=transpose) for pair in pairs])

    def _project_out_trend(self, whitened: Array) -> Array:
        coefficients = self._q_factor[self._is_response].T @ whitened[self._is_response]
        return whitened - self._q_factor @ coefficients

    def get_innovations(self) -> Residuals:
        """Return the independent errors in predicting each response from those before it."""
        variances = self._pivots**2
        residuals = self._residuals[self._is_response] * self._pivots[:, None]
        return Residuals(self._point_indices[self._is_response], residuals, variances)

    def leave_one_out(self) -> Residuals:
        """Return the error in predicting each point from all others. Each must be a response."""
        field_count = self._residuals.shape[2]
        whitened = np.dstack([self._residuals, self._q_factor])
        weights = np.zeros((len(self._noise_variances), whitened.shape[2]))
        inverse_diagonal = np.zeros(len(weights))
        for block, (indices, is_response) in enumerate(
            zip(self._point_indices, self._is_response, strict=True)
        ):
            rows = invert_response_rows(self._lowers[block], int((~is_response).sum()))
            weights[indices] += blas.dgemm(1.0, rows, whitened[block, is_response], trans_a=True)
            inverse_diagonal[indices] += np.einsum("ij,ij->j", rows, rows)
        count = np.count_nonzero(self._is_response)
        weights, trend_correction = np.split(weights[:count], [field_count], axis=1)
        residuals, variances = compute_leave_one_out(
            weights, inverse_diagonal[:count], trend_correction
        )
        return Residuals(np.arange(count), residuals, variances)

    def predict_test_sites(self, test_count: int, test_basis: Array, left_out: Array) -> Array:
        """Return the rows of the first field's latent means and variances, from the last block.

        They are at its first `test_count` points, which have the trend terms `test_basis` and no
        values; and then at its points `left_out`, given the others and less the observed values.
        """
        matrix = self._gram.matrices[-1]
        columns = np.hstack([matrix[:, :test_count], np.equal.outer(range(len(matrix)), left_out)])
        whitened = blas.dtrsm(1.0, self._lowers[-1], columns, lower=True)
        products = self._residuals[-1, :, 0] @ whitened
        squares = (whitened**2).sum(axis=0)
        trend = test_basis @ self._r_inverse
        trend_factors = trend - whitened[:, :test_count].T @ self._q_factor[-1]
        means = products[:test_count] + trend @ self._whitened_coefficients[:, 0]
        variances = matrix.diagonal()[:test_count] - squares[:test_count]
        variances += (trend_factors**2).sum(axis=1)
        precisions = squares[test_count:]
        noise_variances = self._noise_variances[self._point_indices[-1, left_out]]
        left_out_moments = -products[test_count:] / precisions, 1 / precisions - noise_variances
        return np.hstack([(means, variances), left_out_moments])

    def compute_derivatives(self, noise_gradient: Array) -> tuple[Array, Array]:
        """Return the gradient of `log_likelihood` in θ, and its average information matrix.

        `∂Σ/∂θᵢ` is `Dᵢ = ∂K/∂θᵢ + noise_gradient[i] · I`, where the kernel's θ is a prefix of all.
        The information `(Dᵢα)ᵀ P (Dⱼα) / 2`, with `α = P y`, approximates the negative Hessian at
        the cost of a few solves (Gilmour, Thompson and Cullis, 1995).
        """
        field_count = self._residuals.shape[2]
        whitened = np.dstack([self._residuals, np.sqrt(field_count) * self._q_factor])
        joint_weights = self._solve_lower(whitened, transpose=True)
        conditioning_part = np.where(self._is_response[:, :, None], 0, whitened)
        conditioning_weights = self._solve_lower(conditioning_part, transpose=True)

        adjoint = self._compute_covariance_adjoint(joint_weights, conditioning_weights)
        kernel_gradient = self._gram.compute_vjp(adjoint)
        gradient = noise_gradient * get_diagonals(adjoint).sum()
        gradient[: len(kernel_gradient)] += kernel_gradient

        # Conditioning points count twice in the information: above the diagonal and below it.
        alphas = (joint_weights + (np.sqrt(2) - 1) * conditioning_weights)[:, :, :field_count]
        derivative_products = np.multiply.outer(noise_gradient, alphas)
        for products, derivative in zip(derivative_products, self._gram.derivatives, strict=False):
            for block, matrix in enumerate(derivative):
                products[block] += blas.dsymm(1.0, matrix.T, alphas[block])
        projected = [self._project_out_trend(self._solve_lower(p)) for p in derivative_products]
        rows = np.array([products[self._is_response].ravel() for products in projected])
        return gradient, rows @ rows.T / 2

    def _compute_covariance_adjoint(
        self, joint_weights: Array, conditioning_weights: Array
    ) -> Array:
        """Return `∂ log_likelihood / ∂Σ` for each block, folded into one triangle.

        It is `(α αᵀ − P) / 2` for the whole block, less the same for its conditioning set.
        """
        field_count = self._residuals.shape[2]
        adjoint = np.empty(self._gram.matrices.shape)
        for block, lower in enumerate(self._lowers):
            # This view has Fortran order, so LAPACK and BLAS update it in place.
            matrix = adjoint[block].T
            matrix[:] = lower
            lapack.dtrtri(matrix, lower=True, overwrite_c=True)
            matrix[~self._is_response[block]] = 0
            lapack.dlauum(matrix, lower=True, overwrite_c=True)
            update = {"c": matrix, "lower": True, "overwrite_c": True}
            blas.dsyrk(1.0, joint_weights[block], beta=-field_count, **update)
            blas.dsyrk(-1.0, conditioning_weights[block], beta=1.0, **update)
            matrix[np.diag_indices(len(matrix))] /= 2
        return adjoint

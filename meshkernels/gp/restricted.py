"""Formulas for observations `N(H β, Σ)` whose trend coefficients β are integrated out.

With a flat prior on β, the precision is `P = Σ⁻¹ − U Uᵀ`. The trend correction U is `Σ⁻¹ H R⁻¹`,
where `RᵀR = Hᵀ Σ⁻¹ H` (Rasmussen and Williams, 2006, section 2.7).
"""

import numpy as np

from meshkernels.arrays import Array

MIN_RELATIVE_PRECISION = 1e-10
"""A diagonal entry of P below this fraction of that of `Σ⁻¹` is round-off."""


def compute_restricted_log_likelihood(
    quadratic_forms: Array, log_determinant: float, degrees_of_freedom: int, scales: Array
) -> float:
    """Sum the log densities of fields that have the covariances `scales² Σ`.

    `quadratic_forms` holds each field's `yᵀ P y`, and `log_determinant` is `log |Σ| + log |RᵀR|`.
    """
    normalization = log_determinant + degrees_of_freedom * np.log(2 * np.pi * scales**2)
    return float(-(quadratic_forms / scales**2 + normalization).sum() / 2)


def compute_leave_one_out(
    weights: Array, inverse_diagonal: Array, trend_correction: Array
) -> tuple[Array, Array]:
    """Return the leave-one-out residuals `(P y)ᵢ / Pᵢᵢ` (n, field_count) and variances `1 / Pᵢᵢ`.

    `weights` is `P y`. Both are NaN at an observation that alone determines a coefficient.
    """
    precisions = inverse_diagonal - (trend_correction**2).sum(axis=1)
    is_defined = precisions > MIN_RELATIVE_PRECISION * inverse_diagonal
    variances = 1 / np.where(is_defined, precisions, np.nan)
    return weights * variances[:, None], variances

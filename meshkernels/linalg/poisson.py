"""Poisson's equation on a pencil, with some unknowns fixed."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.linalg.conjugate_gradients import solve_cg
from meshkernels.linalg.pencil import Pencil

_CG_TOLERANCE = 1e-10


def solve_laplace(pencil: Pencil, fixed_values: Array, loads: Array | None = None) -> Array:
    """Solve `G u = loads` in the rows where `fixed_values` (unknowns, columns) is NaN.

    On a singular component, which has no fixed value and no Dirichlet boundary, u is NaN without
    `loads`. With them, their mean per unit mass is subtracted there, and u has mean zero.
    """
    labels = pencil.component_labels
    mass = pencil.mass[:, None]
    is_fixed = ~np.isnan(fixed_values[:, 0])
    is_singular = (np.bincount(labels, is_fixed + pencil.dirichlet_row_sums) == 0)[labels]

    def compute_singular_means(integrals: Array) -> Array:
        sums = np.column_stack([np.bincount(labels, column) for column in integrals.T])
        means = sums / np.bincount(labels, pencil.mass)[:, None]
        return np.where(is_singular[:, None], means[labels], 0)

    solution = np.nan_to_num(fixed_values)
    rhs = -(pencil.stiffness @ solution)
    is_free = ~is_fixed & ~is_singular
    if loads is not None:
        rhs += loads - mass * compute_singular_means(loads)
        # Fixing one unknown of each singular component at zero removes its null space.
        is_free |= is_singular
        first_indices = np.unique(labels, return_index=True)[1]
        is_free[first_indices[is_singular[first_indices]]] = False
    if is_free.any():
        restricted = pencil.restrict(is_free)
        if restricted.is_factorable:
            solution[is_free] = restricted.factor(0.0).solve(rhs[is_free])
        else:
            solution[is_free] = solve_cg(restricted.stiffness, rhs[is_free], _CG_TOLERANCE)
    if loads is None:
        return np.where(is_singular[:, None], np.nan, solution)
    return solution - compute_singular_means(mass * solution)

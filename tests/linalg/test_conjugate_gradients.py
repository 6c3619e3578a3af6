import numpy as np
import pytest
from scipy import sparse

from meshkernels.errors import NotPositiveDefiniteError
from meshkernels.linalg.conjugate_gradients import solve_cg, solve_preconditioned_cg

MATRIX = sparse.csr_array(np.diag(np.linspace(2, 9, 30)) - np.eye(30, k=1) - np.eye(30, k=-1))
# The columns converge at different iterations, and the last one before the first iteration.
RHS = np.column_stack([np.eye(30)[-1], 1e-9 * np.arange(30), np.zeros(30)])


@pytest.mark.parametrize("shift", [0.0, 1j])
def test_jacobi_cg_solves_each_column_to_a_relative_tolerance(shift):
    matrix = MATRIX + shift * sparse.eye_array(30)
    actual = solve_cg(matrix, RHS, 1e-12)
    expected = np.linalg.solve(matrix.toarray(), RHS)
    assert (np.abs(actual - expected) <= 1e-10 * np.abs(expected).max(axis=0)).all()


def test_both_forms_of_the_jacobi_preconditioner_give_the_same_iterate():
    diagonal = MATRIX.diagonal()[:, None]
    actual = solve_preconditioned_cg(MATRIX.dot, lambda block: block / diagonal, RHS, 1e-2)
    np.testing.assert_allclose(actual, solve_cg(MATRIX, RHS, 1e-2), rtol=1e-9)


def test_negative_curvature_raises():
    with pytest.raises(NotPositiveDefiniteError, match="30 observations"):
        solve_preconditioned_cg(np.negative, np.copy, RHS, 1e-6)

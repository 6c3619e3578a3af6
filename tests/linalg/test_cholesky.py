import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.linalg import splu

import meshkernels as mk
from meshkernels.linalg.cholesky.pruned_solve import SparseFunctionals
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.rational_operator import RationalOperator


def make_positive_definite_matrix(size, density, seed):
    root = sparse.random_array((size, size), density=density, rng=seed, format="csr")
    return sparse.csr_array(root @ root.T + sparse.eye_array(size))


def assert_matches_dense(matrix, solver="builtin", column_count=5):
    factor = mk.Cholesky(matrix).factor(matrix, solver)
    dense = matrix.toarray()
    rhs = np.random.default_rng(0).normal(size=(len(dense), column_count))
    inverse = np.linalg.inv(dense)
    np.testing.assert_allclose(factor.solve(rhs), inverse @ rhs, atol=1e-9)
    np.testing.assert_allclose(factor.solve(rhs[:, 0]), inverse @ rhs[:, 0], atol=1e-9)
    assert factor.log_determinant() == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-8)
    actual = factor.selected_inverse().toarray()
    np.testing.assert_allclose(actual, inverse * (dense != 0), atol=1e-9)


@given(st.integers(1, 120), st.floats(0, 0.1), st.integers(0, 99), st.integers(1, 70))
def test_random_pattern_matches_dense(size, density, seed, column_count):
    matrix = make_positive_definite_matrix(size, density, seed)
    assert_matches_dense(matrix, column_count=column_count)


@pytest.mark.parametrize(("size", "density"), [(1, 1), (40, 0), (300, 0.005), (700, 0.01)])
def test_solver_matches_dense(solver, size, density):
    assert_matches_dense(make_positive_definite_matrix(size, density, 1), solver)


def test_complex_symmetric_matrix_matches_dense():
    matrix = make_positive_definite_matrix(450, 0.012, 2) + (2j - 1) * sparse.eye_array(450)
    assert_matches_dense(matrix, column_count=21)


def test_multithreaded_refactorization_matches_superlu(solver, rng):
    mesh = mk.rectangle(150, 140)
    analysis = mk.Cholesky(mesh.stiffness)
    for shift in (1.0, 1e4):
        matrix = mesh.stiffness + sparse.diags_array(shift * mesh.mass)
        actual = analysis.factor(matrix, solver)
        expected = splu(sparse.csc_array(matrix))
        rhs = rng.normal(size=(mesh.size, 19))
        np.testing.assert_allclose(actual.solve(rhs), expected.solve(rhs), rtol=1e-7, atol=1e-7)
        expected_log_determinant = np.log(np.abs(expected.U.diagonal())).sum()
        assert actual.log_determinant() == pytest.approx(expected_log_determinant)
        np.testing.assert_allclose(actual.selected_inverse().multiply(matrix).sum(axis=1), 1, 1e-8)


def test_pruned_solves_match_dense(solver, rng):
    mesh = mk.icosphere(3)
    shifts = np.array([0.5, 30.0])
    weights = np.array([2.0, -1.0])
    operator = RationalOperator(mesh.pencil, shifts, weights, solver)
    stiffness = mesh.stiffness.toarray()
    inverses = [np.linalg.inv(stiffness + np.diag(shift * mesh.mass)) for shift in shifts]
    dense = np.tensordot(weights, inverses, 1)
    sources = mesh.locate(rng.normal(size=(70, 3)), np.inf).coordinates
    targets = mesh.locate(rng.normal(size=(200, 3)), np.inf).coordinates
    coefficients = rng.normal(size=(70, 67))

    actual = operator.compute_covariance(sources)
    np.testing.assert_allclose(actual, sources @ dense @ sources.T, atol=1e-12)
    actual = operator.compute_cross_covariance(targets, sources)
    np.testing.assert_allclose(actual, targets @ dense @ sources.T, atol=1e-12)
    actual = operator.diagonal(targets)
    np.testing.assert_allclose(actual, (targets @ dense @ targets.T).diagonal(), atol=1e-12)
    expected = targets @ dense @ sources.T @ coefficients
    actual = operator.matmul(targets, sources, coefficients, False)
    np.testing.assert_allclose(actual, expected, atol=1e-11)
    actual = operator.matmul(targets, sources, coefficients, True)
    np.testing.assert_allclose(actual, (expected**2).sum(axis=1))


def test_solve_is_accurate_for_shift_below_round_off(solver):
    mesh = mk.icosphere(2)
    actual = Pencil(mesh.stiffness, mesh.mass).factor(1e-17, solver).solve(mesh.mass)
    np.testing.assert_allclose(actual, 1e17, rtol=1e-10)


def test_factor_rejects_indefinite_matrix(solver):
    matrix = sparse.csr_array([[1.0, 2.0], [2.0, 1.0]])
    with pytest.raises(mk.NotPositiveDefiniteError):
        mk.Cholesky(matrix).factor(matrix, solver)


def test_invalid_arguments_raise_errors_with_their_values():
    identity = sparse.eye_array(3, format="csr")
    analysis = mk.Cholesky(identity)
    with pytest.raises(mk.InputError, match="6 nonzero entries outside the analyzed pattern"):
        analysis.factor(identity + np.ones((3, 3)))
    with pytest.raises(mk.InputError, match=r"out must .* shape \(3,\), got .* shape \(2,\)"):
        analysis.factor(identity, out=np.empty(2))
    with pytest.raises(mk.InputError, match=r"rhs must have shape \(3,\) .* got \(4,\)"):
        analysis.factor(identity).solve(np.ones(4))
    with pytest.raises(mk.InputError, match=r"square .* got shape \(2, 3\)"):
        mk.Cholesky(sparse.csr_array((2, 3)))
    with pytest.raises(mk.TooLargeError, match=r"take 3 operations; .* most_work=2"):
        mk.Cholesky(identity, most_work=2)
    with pytest.raises(mk.InputError, match=r"row 0 .* not adjacent"):
        SparseFunctionals(analysis, sparse.csr_array(np.ones((1, 3))))

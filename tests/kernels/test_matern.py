import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    compute_dense_eigenpairs,
    compute_dense_kernel,
    compute_legendre_kernel,
    join_meshes,
    make_bumpy_sphere,
    make_graded_sphere,
    transform_mesh,
)
from scipy.spatial.transform import Rotation

import meshkernels as mk

MESH = make_bumpy_sphere()
EIGENPAIRS = compute_dense_eigenpairs(MESH)


@pytest.mark.parametrize("nu", [0.1, 0.5, 1, 1.5, 2.2, 3, 8, np.inf])
@pytest.mark.parametrize("relative_lengthscale", [0.03, 0.1, 0.3, 1])
def test_matern_matches_the_dense_eigendecomposition(nu, relative_lengthscale):
    lengthscale = relative_lengthscale * np.sqrt(MESH.area)
    expected = compute_dense_kernel(MESH, nu, lengthscale, pairs=EIGENPAIRS)
    assert np.abs(mk.Matern(MESH, nu, lengthscale)() - expected).max() < 1e-4


@pytest.mark.parametrize("normalize", ["pointwise", "average", None])
def test_normalization_matches_the_dense_kernel_inside_faces(normalize, solver, rng):
    faces = MESH.faces[rng.choice(len(MESH.faces), 90)]
    barycentric_coordinates = rng.dirichlet([1, 1, 1], 90)
    weights = np.zeros((90, MESH.size))
    np.put_along_axis(weights, faces, barycentric_coordinates, axis=1)
    points = weights @ MESH.vertices
    expected = 3 * compute_dense_kernel(MESH, 1.3, 0.4, normalize, EIGENPAIRS, weights)
    kernel = mk.Matern(MESH, 1.3, 0.4, 3, normalize=normalize, solver=solver)
    tolerance = 1e-4 * expected.diagonal().mean()
    np.testing.assert_allclose(kernel(points), expected, atol=tolerance, rtol=0)
    np.testing.assert_allclose(kernel(points[:20], points), expected[:20], atol=tolerance, rtol=0)
    np.testing.assert_allclose(kernel.diag(points), expected.diagonal(), atol=tolerance, rtol=0)


@pytest.mark.parametrize(("nu", "lengthscale"), [(1.5, 0.2), (2.5, 5), (np.inf, 2)])
def test_dirichlet_kernel_matches_the_dense_kernel_and_is_zero_on_the_boundary(nu, lengthscale):
    mesh = mk.rectangle(17, 15, boundary="dirichlet")
    kernel = mk.Matern(mesh, nu, lengthscale)
    np.testing.assert_allclose(
        kernel(), compute_dense_kernel(mesh, nu, lengthscale, "average"), atol=4e-4
    )
    assert not kernel.diag(mesh.rim).any()


def test_matern_converges_to_the_legendre_series_on_a_graded_sphere():
    errors = []
    for subdivisions in (3, 4, 5):
        mesh = make_graded_sphere(subdivisions)
        kernel = mk.Matern(mesh, 1.5, 0.8, normalize="average")
        poles = mesh.vertices[:, 2].argsort()[[0, -1]]
        targets = np.arange(162)
        cosines = mesh.vertices[poles] @ mesh.vertices[targets].T
        expected = [compute_legendre_kernel(row, 1.5, 0.8, 500) for row in cosines]
        errors.append(np.abs(kernel(poles, targets) - expected).max())
    assert errors[0] > 2 * errors[1] > 6 * errors[2]
    assert errors[2] < 0.02


def test_variance_is_one_on_boundaries_corners_and_small_components():
    fan = mk.Mesh([[0, 0], [1, 0], [1, 1], [0, 1], [-1, 1]], [[0, 1, 2], [0, 2, 3], [0, 3, 4]])
    mesh = join_meshes(mk.rectangle(15, 15), transform_mesh(fan, 1e-5, 2))
    matrix = mk.Matern(mesh, 2.5, 0.5)()
    np.testing.assert_allclose(matrix.diagonal(), 1)
    np.testing.assert_allclose(matrix[-5:, -5:], 1, atol=1e-6)
    assert not matrix[:-5, -5:].any()


def test_unused_vertex_keeps_its_index_and_is_nan():
    mesh = mk.Mesh(np.vstack([[5, 5, 5], MESH.vertices]), MESH.faces + 1)
    kernel = mk.Matern(mesh, lengthscale=0.5)
    matrix = kernel([0, 1, 8])
    assert np.isnan(matrix[0]).all()
    assert np.isnan(kernel.diag()).nonzero()[0].tolist() == [0]
    np.testing.assert_allclose(matrix[1:, 1:], mk.Matern(MESH, lengthscale=0.5)([0, 7]), atol=1e-9)


@given(
    st.integers(0, 999), st.floats(0.3, 4), st.floats(-1.3, 0.7), st.sampled_from([1e-6, 1, 1e6])
)
def test_matern_is_semidefinite_and_invariant_to_order_pose_and_units(seed, nu, exponent, scale):
    lengthscale = 10**exponent
    mesh = make_bumpy_sphere(2, seed)
    order = np.random.default_rng(seed).permutation(mesh.size)
    vertices = Rotation.random(rng=seed).apply(mesh.vertices[order]) * scale
    transformed = mk.Mesh(vertices, np.argsort(order)[mesh.faces])
    # A refinement may triangulate differently under another vertex order or pose.
    expected = mk.Matern(mesh, nu, lengthscale, refine=False)(order)
    actual = mk.Matern(transformed, nu, lengthscale * scale, refine=False)()
    np.testing.assert_allclose(actual, expected, atol=1e-7)
    assert np.linalg.eigvalsh(expected)[0] > -1e-9


def test_refined_matern_is_nearly_invariant_to_order_and_pose():
    mesh = make_bumpy_sphere(2, 438)
    order = np.random.default_rng(438).permutation(mesh.size)
    vertices = Rotation.random(rng=438).apply(mesh.vertices[order])
    transformed = mk.Mesh(vertices, np.argsort(order)[mesh.faces])
    expected = mk.Matern(mesh, 1 / 3, 0.06)(order)
    np.testing.assert_allclose(mk.Matern(transformed, 1 / 3, 0.06)(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.Matern(MESH)(), "lengthscale"),
        (lambda: mk.Matern(MESH, nu=0), "nu must be"),
        (lambda: mk.Matern(MESH, lengthscale=np.nan), "lengthscale must be"),
        (lambda: mk.Matern(MESH, normalize="yes"), "normalize must be"),
        (lambda: mk.Matern("scan.ply"), "space must be a space.*got a str"),
        (lambda: mk.Matern(MESH, 1, 1)([-1]), "no vertex -1"),
        (lambda: mk.Matern(MESH, 1, 1)([0.5, 1.0]), "as integers"),
        (lambda: mk.Matern(MESH, 1, 1)(np.zeros(10**6, int)), "GB of memory"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()

import pickle

import igl
import numpy as np
import pytest
from reference import (
    compute_dense_eigenpairs,
    compute_dense_kernel,
    compute_dense_posterior,
    evaluate_density,
    join_meshes,
    make_bumpy_sphere,
    transform_mesh,
)
from sklearn.gaussian_process import kernels

import meshkernels as mk

MESH = make_bumpy_sphere()
EIGENVALUES, EIGENVECTORS = compute_dense_eigenpairs(MESH)
FIELD = np.sin(3 * MESH.vertices[:, 0]) + MESH.vertices[:, 1]
INDICES = np.arange(162)
VALUES = FIELD[INDICES] + np.random.default_rng(0).normal(0, 0.05, 162)


def evaluate_laplacian_kernel(x, y, width):
    return np.exp(-np.abs(x[:, None] - y).sum(axis=2) / width)


def test_truncated_kernel_features_and_captured_variance_match_the_eigenpairs():
    kernel = mk.Matern(MESH, 1, 0.3, modes=50)
    expected = compute_dense_kernel(MESH, 1, 0.3, pairs=(EIGENVALUES[:50], EIGENVECTORS[:, :50]))
    np.testing.assert_allclose(kernel(), expected, atol=1e-6)
    features = kernel.features()
    np.testing.assert_allclose(features @ features.T, expected, atol=1e-6)
    weights = evaluate_density(EIGENVALUES, 1, 0.3)
    assert kernel.captured_variance == pytest.approx(weights[:50].sum() / weights.sum(), rel=1e-4)


def test_truncation_keeps_complete_eigenspaces():
    sphere = mk.Sphere()
    assert mk.Heat(sphere, 1, modes=401).features(sphere.sample(1, 0)).shape == (1, 441)
    assert mk.Heat(mk.icosphere(2), 1, modes=5).features().shape == (162, 9)
    kernel = mk.Heat(mk.complete_graph(50).graph, 1, modes=2)
    assert kernel.captured_variance == pytest.approx(1, abs=1e-4)


def test_torus_captured_variance_accounts_for_the_spectral_tail():
    assert mk.Heat(mk.Torus(), 0.5).captured_variance > 1 - 1e-6
    # In the plane, the fraction of the variance above λ is (1 + λ/κ²)^−ν.
    expected = (1 + 5000 / (2 * np.pi)) ** -0.5
    assert 1 - mk.Matern(mk.Torus(), 0.5, 1).captured_variance == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "options", "oracle"),
    [
        ("matern", {"nu": 0.7}, kernels.Matern(0.4, nu=0.7)),
        ("matern", {}, kernels.Matern(0.4)),
        ("gaussian", {}, kernels.RBF(0.4)),
        ("exponential", {}, kernels.Matern(0.4, nu=0.5)),
        ("rational_quadratic", {"alpha": 2}, kernels.RationalQuadratic(0.4, 2)),
        (
            "periodic",
            {"period": 0.9},
            lambda x: np.prod([kernels.ExpSineSquared(0.4, 0.9)(c[:, None]) for c in x.T], 0),
        ),
        ("polynomial", {"degree": 3}, lambda x: kernels.DotProduct()(x / 0.4) ** 3),
    ],
)
def test_euclidean_kernels_match_scikit_learn(kind, options, oracle):
    sphere = mk.Sphere()
    points = sphere.sample(140, 0)
    kernel = mk.Euclidean(sphere, kind, lengthscale=0.4, variance=2, **options)
    expected = 2 * oracle(points)
    np.testing.assert_allclose(kernel(points), expected, atol=1e-9)
    np.testing.assert_allclose(kernel.diag(points), expected.diagonal())


def test_kernels_add_multiply_and_scale():
    matern = mk.Matern(MESH, 1, 0.5)
    gaussian = mk.Euclidean(MESH, "gaussian", lengthscale=1)
    linear = mk.Euclidean(MESH, "linear")
    combined = np.float64(3) * matern * gaussian + sum([linear, matern * 0.5])
    expected = 3 * matern() * gaussian() + linear() + matern() / 2
    np.testing.assert_allclose(combined(), expected, atol=1e-10)
    process = mk.GaussianProcess(combined.with_defaults(), 0.05).fit(INDICES, VALUES)
    expected_moments = compute_dense_posterior(expected, INDICES, VALUES, 0.05)[:2]
    np.testing.assert_allclose(process.predict(return_std=True), expected_moments, atol=1e-7)
    with pytest.raises(mk.InputError, match="same space"):
        matern + mk.Matern(make_bumpy_sphere())


KERNEL_FACTORIES = {
    "sum": lambda: mk.Matern(MESH) + mk.Euclidean(MESH),
    "product": lambda: mk.Matern(MESH) * mk.Euclidean(MESH, "rational_quadratic"),
    "nested": lambda: 2 * (mk.Heat(MESH) + mk.Euclidean(MESH, "linear")),
    "truncated": lambda: mk.Matern(MESH, modes=100),
    "inducing": lambda: mk.Inducing(mk.Matern(MESH), np.arange(162)),
    "periodic": lambda: mk.Euclidean(MESH, "periodic") + mk.Euclidean(MESH, "polynomial"),
    "geodesic": lambda: mk.GeodesicMatern(MESH, landmarks=200),
    "function": lambda: mk.Custom(MESH, evaluate_laplacian_kernel, learn={"width": 1.0}),
    "scikit-learn": lambda: mk.Custom(MESH, kernels.RBF([1.0, 1.0, 1.0])),
}


@pytest.mark.parametrize("name", KERNEL_FACTORIES)
def test_gram_derivatives_match_central_differences(name):
    groups = [MESH.locate(INDICES[:40]), MESH.locate(INDICES[40:80])]
    gram = KERNEL_FACTORIES[name]().parametrize_gram(groups, groups[0], 1.0)
    theta = gram.vector.list_initial_thetas()[-1] + np.log(0.7)
    steps = 1e-3 * np.eye(len(theta))
    for step, actual in zip(steps, gram.linearize(theta).derivatives, strict=True):
        expected = (gram.evaluate(theta + step) - gram.evaluate(theta - step)) / 2e-3
        np.testing.assert_allclose(actual, expected, atol=5e-3 * np.abs(actual).max())


@pytest.mark.parametrize("name", KERNEL_FACTORIES)
def test_fit_estimates_every_hyperparameter(name):
    process = mk.GaussianProcess(KERNEL_FACTORIES[name]()).fit(INDICES, VALUES)
    process = pickle.loads(pickle.dumps(process))
    assert all(value is not None for value in process.kernel_.parameters().values())
    assert np.std(process.predict() - FIELD) < 0.08


def test_anisotropic_scikit_learn_kernel_ranks_the_axes_by_relevance():
    process = mk.GaussianProcess(KERNEL_FACTORIES["scikit-learn"]()).fit(INDICES, VALUES)
    actual = process.kernel_.parameters()
    assert actual["length_scale_0"] < actual["length_scale_1"] < actual["length_scale_2"]


def test_distance_handles_small_units_components_and_unused_vertices():
    sphere = mk.icosphere(4)
    components = join_meshes(
        transform_mesh(sphere, 1e-5), transform_mesh(mk.icosphere(0), 1e-5, 1e-4)
    )
    mesh = mk.Mesh(np.vstack([components.vertices, [9, 9, 9]]), components.faces)
    actual = mesh.distance([3])[0]
    expected = mk.Sphere().distance(sphere.vertices[3], sphere.vertices)[0]
    np.testing.assert_allclose(actual[: sphere.size] * 1e5, expected, atol=0.05)
    assert np.isinf(actual[sphere.size : -1]).all()
    assert np.isnan(actual[-1])


@pytest.mark.parametrize("column_count", [600, 4000])
def test_distance_is_accurate_over_thousands_of_edges(column_count):
    strip = mk.rectangle(column_count, 4, 6, 18 / column_count)
    angles, z, _ = strip.vertices.T
    cylinder = mk.Mesh(np.column_stack([np.cos(angles), np.sin(angles), z]), strip.faces)
    np.testing.assert_allclose(cylinder.distance([0])[0], np.hypot(angles, z), atol=0.02)


def test_distance_approximates_exact_geodesics():
    arrays = np.array(MESH.vertices), np.array(MESH.faces)
    targets = np.arange(MESH.size)
    expected = [igl.exact_geodesic(*arrays, VS=np.array([i]), VT=targets) for i in range(20)]
    errors = np.abs(MESH.distance(np.arange(20)) - expected) / MESH.typical_edge
    assert errors.mean() < 0.25
    assert errors.max() < 1


def test_distance_ignores_the_boundary_condition():
    actual = mk.rectangle(9, 7, boundary="dirichlet").distance([0, 30])
    np.testing.assert_allclose(actual, mk.rectangle(9, 7).distance([0, 30]), atol=1e-9)


def test_distance_on_an_intrinsic_mesh_matches_the_flat_torus():
    torus = mk.FlatTorus([[2, 0], [0.5, 1]])
    mesh = torus.mesh(3000)
    points = mesh.data["points"]
    np.testing.assert_allclose(mesh.distance([7]), torus.distance(points[7:8], points), atol=0.05)


def test_geodesic_kernel_is_semidefinite_where_the_naive_formula_is_not():
    sphere = mk.Sphere()
    points = sphere.from_lonlat([0, 90, 180, 270], 0)
    naive_matrix = np.exp(-(sphere.distance(points) ** 2) / 8)
    assert np.linalg.eigvalsh(naive_matrix)[0] == pytest.approx(-0.178, abs=1e-3)
    kernel = mk.GeodesicMatern(sphere, np.inf, 2)
    assert np.linalg.eigvalsh(kernel(points))[0] > -1e-12
    np.testing.assert_allclose(kernel(points[:2], points), kernel(points)[:2])


def test_geodesic_kernel_matches_the_naive_formula_at_short_lengthscales():
    sphere = mk.Sphere()
    points = sphere.sample(50, 1)
    expected = np.exp(-(sphere.distance(points) ** 2) / 0.32)
    np.testing.assert_allclose(mk.GeodesicMatern(sphere, np.inf, 0.4)(points), expected, atol=1e-3)


def test_kernel_is_immutable():
    with pytest.raises(AttributeError, match="make a new one"):
        mk.Matern(MESH, 1, 1).lengthscale = 2

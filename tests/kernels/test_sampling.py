import numpy as np
import pytest
from reference import compute_dense_eigenpairs, compute_dense_kernel, make_bumpy_sphere

import meshkernels as mk

MESH = make_bumpy_sphere(2)
EIGENPAIRS = compute_dense_eigenpairs(MESH)


def compute_sampler_covariance(kernel, points=None):
    sampler = kernel.make_sampler(kernel.space.locate(points))
    factor = sampler.apply(np.eye(sampler.noise_size))
    return factor @ factor.T


@pytest.mark.parametrize("nu", [0.2, 0.5, 1, 1.5, 2.5, 12, np.inf])
@pytest.mark.parametrize("lengthscale", [0.1, 0.6, 20])
def test_sampler_covariance_matches_the_dense_kernel(nu, lengthscale, solver):
    actual = compute_sampler_covariance(mk.Matern(MESH, nu, lengthscale, solver=solver))
    assert (
        np.abs(actual - compute_dense_kernel(MESH, nu, lengthscale, pairs=EIGENPAIRS)).max() < 1e-4
    )


MATERN = mk.Matern(MESH, 2, 0.7, 3)
KERNELS = {
    "dirichlet": (mk.Matern(mk.rectangle(9, 9, boundary="dirichlet"), 1.3, 0.5), None),
    "cloud": (mk.Matern(mk.PointCloud(MESH.vertices), 1, 0.5, normalize=None), None),
    "graph": (mk.Matern(mk.star_graph(9, "normalized").graph, 1.5, 2), None),
    "face centroids": (MATERN, MESH.vertices[MESH.faces].mean(axis=1)),
    "truncated": (mk.Heat(MESH, 0.5, modes=20), None),
    "composite": (2 * MATERN + MATERN * mk.Euclidean(MESH, "linear"), None),
    "geodesic": (mk.GeodesicMatern(MESH, 1, 0.5), None),
    "sphere": (mk.Heat(mk.Sphere(), 1), mk.Sphere().sample(300, 0)),
}


@pytest.mark.parametrize("name", KERNELS)
def test_sampler_covariance_matches_the_kernel_matrix(name):
    kernel, points = KERNELS[name]
    expected = kernel(points)
    actual = compute_sampler_covariance(kernel, points)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max(), rtol=0)


def test_samples_are_reproducible_and_nan_at_unused_vertices():
    mesh = mk.Mesh(np.vstack([MESH.vertices, [9, 9, 9]]), MESH.faces)
    kernel = mk.Matern(mesh, 1, 0.5, 4)
    samples = kernel.sample(4000, rng=1)
    np.testing.assert_allclose(kernel.sample(2, [5, 0], rng=1), samples[:2, [5, 0]])
    assert np.isnan(samples[:, -1]).all()
    np.testing.assert_allclose(samples[:, :-1].var(axis=0), 4, rtol=0.1)


def test_sphere_samples_above_the_dense_limit_have_the_kernel_covariance():
    sphere = mk.Sphere()
    points = sphere.sample(13_000, 0)
    kernel = mk.Matern(sphere, 3, 0.8)
    samples = kernel.sample(600, points, rng=0)
    actual = samples[:, :1].T @ samples[:, :200] / 600
    np.testing.assert_allclose(actual, kernel(points[:1], points[:200]), atol=0.17)


@pytest.mark.parametrize("mean", ["constant", "zero"])
def test_posterior_samples_have_the_predicted_mean_and_std(mean, rng):
    values = 5 + rng.normal(size=6)
    process = mk.GaussianProcess(MATERN, 0.2, mean).fit(np.arange(6), values, errors=0.3)
    samples = process.sample(20_000, rng=0)
    expected_mean, expected_std = process.predict(return_std=True)
    assert (np.abs(samples.mean(axis=0) - expected_mean) < 0.035 * expected_std).all()
    np.testing.assert_allclose(samples.std(axis=0), expected_std, rtol=0.025)


@pytest.mark.parametrize(
    ("kernel", "points"),
    [
        (MATERN, MESH.vertices[MESH.faces].mean(axis=1)),
        (mk.Matern(MESH, 1, 0.5, normalize=None), None),
        (mk.Matern(mk.rectangle(9, 9, boundary="dirichlet"), 1, 0.5), None),
        (mk.Matern(mk.star_graph(9, "normalized").graph, 2, 2), None),
    ],
)
def test_sparse_precision_inverts_the_kernel(kernel, points):
    covariance = np.linalg.inv(kernel.precision().toarray())
    weights = kernel.interpolation(points)
    tolerance = 2e-4 * covariance.max()
    np.testing.assert_allclose(covariance, kernel(kernel.space.free), atol=tolerance)
    np.testing.assert_allclose(weights @ covariance @ weights.T, kernel(points), atol=tolerance)


def test_precision_raises_for_a_fractional_power():
    with pytest.raises(mk.InputError, match=r"here is 2\.5"):
        mk.Matern(MESH, 1.5, 1).precision()


@pytest.mark.parametrize("nu", [0.4, 2.5])
def test_vecchia_sampler_approximates_the_kernel_with_duplicate_points(nu, monkeypatch):
    monkeypatch.setattr("meshkernels.kernels.operator.MAX_DENSE_POINTS", 100)
    points = np.tile(mk.Sphere().sample(2000, 0), (2, 1))[:2010]
    kernel = mk.Matern(mk.Sphere(), nu, 0.5)
    actual = compute_sampler_covariance(kernel, points)
    np.testing.assert_allclose(actual, kernel(points), atol=0.01)


@pytest.mark.parametrize("nu", [0.7, np.inf])
def test_large_factors_are_cached_on_second_use_and_give_the_same_samples(monkeypatch, nu):
    mesh = mk.icosphere(2)
    expected = mk.Matern(mesh, nu, 0.5).sample(3, rng=0)
    monkeypatch.setattr("meshkernels.kernels.backends.rational._MAX_EAGER_FACTOR_ENTRIES", 0)
    kernel = mk.Matern(mesh, nu, 0.5)
    for is_cached in (False, True):
        np.testing.assert_allclose(kernel.sample(3, rng=0), expected, atol=1e-9)
        assert ("_sqrt_operator" in vars(kernel._unscaled)) == is_cached

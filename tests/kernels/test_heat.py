import numpy as np
import pytest
from reference import compute_dense_eigenpairs, join_meshes, make_bumpy_sphere, transform_mesh
from scipy import linalg, special

import meshkernels as mk

MESH = make_bumpy_sphere()
EIGENVALUES, EIGENVECTORS = compute_dense_eigenpairs(MESH)


def make_heat_kernel(space, time):
    return mk.Heat(space, np.sqrt(2 * time), normalize=None)


@pytest.mark.parametrize(
    "space", [MESH, mk.PointCloud(MESH.vertices), mk.cycle_graph(40, "random_walk").graph], ids=repr
)
def test_heat_kernel_is_a_symmetric_semigroup_with_unit_integral(space):
    first, second, composed = (make_heat_kernel(space, time)() for time in (0.05, 0.2, 0.25))
    cross_covariance = make_heat_kernel(space, 0.05)(None, np.arange(space.size))
    np.testing.assert_allclose(cross_covariance, first.T, atol=1e-10)
    np.testing.assert_allclose(first @ space.mass, 1, atol=1e-4)
    np.testing.assert_allclose((first * space.mass) @ second, composed, atol=1e-4 * composed.max())


def test_heat_kernel_is_gaussian_at_short_times():
    square = mk.rectangle(161, 161)
    squared_distances = ((square.vertices - [0.5, 0.5, 0]) ** 2).sum(axis=1)
    expected = np.exp(-squared_distances / 0.008) / (0.008 * np.pi)
    actual = make_heat_kernel(square, 0.002)([[0.5, 0.5, 0]], square.locate())[0]
    np.testing.assert_allclose(actual, expected, atol=0.004 * expected.max())

    points = mk.Sphere().from_lonlat([0, np.degrees(0.002)], 0)
    actual = make_heat_kernel(mk.Sphere(), 1e-6)(points)[0, 1]
    assert actual == pytest.approx(np.exp(-1) / (4e-6 * np.pi), rel=1e-5)


def test_matern_is_the_time_integral_of_heat():
    nu = 1.3
    kappa_squared = 2 * nu / 0.6**2
    indices = np.arange(20)
    times = np.exp(np.arange(-10, 2, 0.4))
    weights = 0.4 * times ** (nu + 1) * np.exp(-kappa_squared * times) / special.gamma(nu + 1)
    expected = np.tensordot(weights, [make_heat_kernel(MESH, time)(indices) for time in times], 1)
    actual = mk.Matern(MESH, nu, 0.6, normalize=None)(indices)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize(
    ("space", "points"), [(MESH, np.arange(50)), (mk.Sphere(), mk.Sphere().sample(50, 0))]
)
def test_matern_converges_to_heat_at_first_order_in_nu(space, points):
    limit = mk.Heat(space, 0.5)(points)
    errors = [np.abs(mk.Matern(space, nu, 0.5)(points) - limit).max() for nu in (10, 100)]
    assert errors[1] == pytest.approx(errors[0] / 10, rel=0.1)


@pytest.mark.parametrize("time", [0, 1e-5, 0.03, 50])
@pytest.mark.parametrize(
    "space",
    [MESH, mk.rectangle(9, 9, 9, 9, "dirichlet"), mk.star_graph(9, "normalized").graph],
    ids=repr,
)
def test_diffuse_is_the_matrix_exponential(space, time, rng):
    values = rng.normal(size=(space.size, 2))
    free = space.free
    laplacian = space.stiffness.toarray()[np.ix_(free, free)] / space.mass[free, None]
    expected = linalg.expm(-time * laplacian) @ values[free]
    np.testing.assert_allclose(mk.diffuse(space, values, time)[free], expected, atol=1e-7)


@pytest.mark.parametrize("time", [1e-5, 0.02])
def test_diffuse_fills_missing_values_within_the_range_of_the_data(time):
    mesh = join_meshes(MESH, transform_mesh(mk.icosphere(0), 1, 9))
    x, y, _ = mesh.vertices.T
    values = np.column_stack([y, np.full(mesh.size, 5)])
    values[x > 0.3] = np.nan
    actual = mk.diffuse(mesh, values, time)
    assert np.isnan(actual[MESH.size :]).all()
    np.testing.assert_allclose(actual[: MESH.size, 1], 5, rtol=1e-4)
    assert np.abs(actual[: MESH.size, 0]).max() <= np.abs(y[x <= 0.3]).max()
    assert np.corrcoef(actual[: MESH.size, 0], y[: MESH.size])[0, 1] > 0.9


@pytest.mark.parametrize("lengthscale", [1, 5, 30])
def test_dirichlet_heat_kernel_is_accurate_at_lengthscales_above_the_strip_width(lengthscale):
    strip = mk.rectangle(60, 8, 8, 1, boundary="dirichlet")
    spectrum = strip.spectrum(strip.mode_count)
    weights = np.exp(-(lengthscale**2) / 2 * (spectrum.values - spectrum.values[0]))
    expected = spectrum.vectors * weights @ spectrum.vectors.T * strip.volume / weights.sum()
    np.testing.assert_allclose(mk.Heat(strip, lengthscale)(), expected, atol=1e-4)


@pytest.mark.parametrize("time_count", [2, 40])
def test_heat_kernel_signature_matches_the_eigenfunction_series(time_count):
    times = np.geomspace(0.01, 0.3, time_count)
    weights = np.exp(-np.outer(EIGENVALUES, times))
    centroids = MESH.vertices[MESH.faces[:9]].mean(axis=1)
    np.testing.assert_allclose(
        mk.heat_kernel_signature(MESH, times, centroids),
        (MESH.locate(centroids).coordinates @ EIGENVECTORS) ** 2 @ weights,
        rtol=1e-4,
    )
    np.testing.assert_allclose(
        mk.heat_kernel_signature(MESH, times, modes=20),
        EIGENVECTORS[:, :20] ** 2 @ weights[:20],
        rtol=1e-4,
    )
    np.testing.assert_allclose(
        mk.heat_kernel_signature(MESH, times), EIGENVECTORS**2 @ weights, rtol=1e-4
    )


def test_diffusion_distance_is_the_distance_in_the_diffusion_map():
    embedding = EIGENVECTORS * np.exp(-0.1 * EIGENVALUES)
    expected = np.linalg.norm(embedding - embedding[5], axis=1)
    np.testing.assert_allclose(mk.diffusion_distance(MESH, 0.1, [5])[0], expected, atol=2e-4)

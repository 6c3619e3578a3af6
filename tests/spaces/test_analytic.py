import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compute_legendre_kernel, evaluate_density
from scipy import integrate, special
from sklearn.gaussian_process import kernels

import meshkernels as mk

SKEWED_LATTICE = [[1.0, 0.0], [3.4, 0.8]]
SPACES = [mk.Circle(2), mk.Sphere(2, 3), mk.FlatTorus(SKEWED_LATTICE), mk.Torus(2, 1)]
SPACES_OF_OTHER_DIMENSIONS = [
    mk.Sphere(3),
    mk.Sphere(5, 2),
    mk.FlatTorus(np.diag([1, 2, 1.5])),
    mk.FlatTorus([[2]]),
]


def test_torus_eigenvalues_match_reference_values():
    values = [0, 0.24936806, 0.79456780, 0.97673131, 1.12228827, 1.26371695, 1.54515083]
    expected = np.repeat(values, [1, 2, 2, 1, 1, 2, 2])
    np.testing.assert_allclose(mk.Torus(2, 1).spectrum(11).values, expected, atol=1e-8)


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_mesh_eigenpairs_converge_at_second_order(space):
    spectrum = space.spectrum(21)
    errors = []
    spacings = []
    for vertex_count in (2500, 10_000):
        mesh = space.mesh(vertex_count)
        errors.append(np.abs(mesh.spectrum(21).values[1:] / spectrum.values[1:] - 1).mean())
        spacings.append(mesh.size ** (-1 / space.dim))
    assert np.polyfit(np.log(spacings), np.log(errors), 1)[0] == pytest.approx(2, abs=0.15)
    functions = spectrum(mesh.data["points"])
    np.testing.assert_allclose((functions.T * mesh.mass) @ functions, np.eye(21), atol=3e-3)
    energies = functions.T @ mesh.stiffness @ functions
    np.testing.assert_allclose(energies, np.diag(spectrum.values), atol=0.01 * spectrum.values[-1])


@pytest.mark.parametrize("space", SPACES + SPACES_OF_OTHER_DIMENSIONS, ids=repr)
def test_samples_are_uniform_and_eigenfunctions_orthonormal(space):
    functions = space.spectrum(30)(space.sample(60_000, 0))
    gram = functions.T @ functions * space.volume / 60_000
    np.testing.assert_allclose(gram, np.eye(30), atol=0.04)


def test_harmonics_obey_the_addition_theorem_at_degree_500():
    sphere = mk.Sphere()
    points = np.vstack([sphere.sample(4, 0), sphere.from_lonlat([0, 10, 50], [90, 89.9, -88])])
    harmonics = sphere.spectrum(501**2)(points)[:, 500**2 :]
    expected = special.eval_legendre(500, np.clip(points @ points.T, -1, 1))
    np.testing.assert_allclose(harmonics @ harmonics.T * 4 * np.pi / 1001, expected, atol=1e-9)


@pytest.mark.parametrize("space", SPACES + SPACES_OF_OTHER_DIMENSIONS, ids=repr)
def test_smooth_kernel_matches_its_eigenfunction_series(space):
    points = space.sample(30, 0)
    lengthscale = space.lengths[1] * 0.3
    spectrum = space.spectrum(2500)
    functions = spectrum(points)
    for nu in (12, np.inf):
        expected = (
            functions * evaluate_density(spectrum.values, nu, lengthscale, space.dim)
        ) @ functions.T
        actual = mk.Matern(space, nu, lengthscale, normalize=None)(points)
        np.testing.assert_allclose(actual, expected, atol=2e-6 * expected.max(), rtol=0)


@pytest.mark.parametrize(
    ("nu", "lengthscale"), [(1.5, 0.1), (2.5, 0.02), (1.5, 3), (np.inf, 0.005)]
)
def test_sphere_kernel_matches_the_legendre_series(nu, lengthscale):
    angles = np.append(0, np.geomspace(1e-4, np.pi, 12))
    points = mk.Sphere().from_lonlat(0, 90 - np.degrees(angles))
    actual = mk.Matern(mk.Sphere(), nu, lengthscale)(points[:1], points)[0]
    expected = compute_legendre_kernel(np.cos(angles), nu, lengthscale, 5000)
    np.testing.assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize("lengthscale", [0.02, 0.2, 1.5])
def test_sphere_kernel_at_nu_one_half_matches_an_integral_representation(lengthscale):
    # (2l + 1) f is the Laplace transform of t J₀ at l + ½, and Σ Pₗ exp(−lt) has a closed form.
    shift = 1 / lengthscale**2 - 0.25

    def sum_series(angle):
        def evaluate_integrand(t):
            chord = np.sqrt(2 * np.sinh(t / 2) ** 2 + 2 * np.sin(angle / 2) ** 2)
            return t * special.j0(np.sqrt(shift) * t) / chord

        limits = np.concatenate([[0], np.geomspace(1e-5, 1, 12), np.arange(2, 70)])
        intervals = itertools.pairwise(limits)
        return sum(integrate.quad(evaluate_integrand, a, b, limit=200)[0] for a, b in intervals)

    angles = np.array([0, 1e-3, 0.03, 0.3, 1, 3])
    points = mk.Sphere().from_lonlat(0, 90 - np.degrees(angles))
    expected = np.array([sum_series(angle) for angle in angles])
    actual = mk.Matern(mk.Sphere(), 0.5, lengthscale)(points[:1], points)[0]
    np.testing.assert_allclose(actual, expected / expected[0], atol=1e-7)


def test_circle_kernel_at_nu_one_half_is_a_hyperbolic_cosine():
    angles = np.linspace(0, 2 * np.pi, 50)
    expected = np.cosh(2 * (angles - np.pi) / 0.7) / np.cosh(2 * np.pi / 0.7)
    actual = mk.Matern(mk.Circle(2), 0.5, 0.7)([0.0], angles)[0]
    np.testing.assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize(("nu", "lengthscale"), [(0.5, 0.3), (1.5, 0.01), (0.8, 0.5)])
def test_flat_torus_kernel_is_a_sum_over_images(nu, lengthscale):
    torus = mk.FlatTorus(SKEWED_LATTICE)
    basis = np.array([[1, 0], [0.4, 0.8]])
    images = np.array(list(itertools.product(range(-22, 23), repeat=2))) @ basis
    fractional = torus.sample(12, 0) @ np.linalg.inv(SKEWED_LATTICE)
    points = np.vstack([[0, 0], [1e-3, 0], fractional @ basis])
    expected = kernels.Matern(lengthscale, nu=nu)(points, images).sum(axis=1)
    actual = mk.Matern(torus, nu, lengthscale)(points[:1], points)[0]
    np.testing.assert_allclose(actual, expected / expected[0], atol=1e-7)
    min_distances = np.linalg.norm(points[:, None] - images, axis=2).min(axis=1)
    np.testing.assert_allclose(torus.distance(points[:1], points)[0], min_distances, atol=1e-12)


@given(
    st.sampled_from(SPACES[:3] + SPACES_OF_OTHER_DIMENSIONS), st.floats(0.1, 30), st.floats(-3, 0.5)
)
def test_kernels_are_semidefinite(space, nu, exponent):
    matrix = mk.Matern(space, nu, space.lengths[1] * 10**exponent)(space.sample(150, 0))
    np.testing.assert_allclose(matrix.diagonal(), 1)
    assert np.linalg.eigvalsh(matrix)[0] > -1e-7


def test_sphere_distance_is_the_arc_length():
    sphere = mk.Sphere(radius=2)
    actual = sphere.distance(sphere.from_lonlat(0, 0), sphere.from_lonlat([1e-9, 90, 180, 380], 0))
    np.testing.assert_allclose(actual[0], 2 * np.radians([1e-9, 90, 180, 20]))


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_regression_recovers_a_sampled_field(space, rng):
    points = space.sample(500, rng)
    lengthscale = space.lengths[1] / 6
    covariance = mk.Matern(space, 2, lengthscale)(points) + 1e-8 * np.eye(500)
    field = np.linalg.cholesky(covariance) @ rng.normal(size=500)
    values = field[:250] + rng.normal(0, 0.05, 250)
    process = mk.GaussianProcess(mk.Matern(space)).fit(points[:250], values)
    mean, std = process.predict(points[250:], return_std=True)
    assert process.kernel_.lengthscale == pytest.approx(lengthscale, rel=0.5)
    assert 0.7 < np.std((mean - field[250:]) / std) < 1.35


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.Matern(mk.Sphere(), 1, 1)(), "no vertices"),
        (lambda: mk.Sphere().locate([[0, 0, 0]]), "row 0 is the sphere's center"),
        (lambda: mk.Sphere().locate([[10, 20]]), r"\(n, 3\)"),
        (lambda: mk.Sphere().from_lonlat(10, 120), "longitude comes first"),
        (lambda: mk.Sphere(3).mesh(), "needs dim <= 2.*dim=3"),
        (lambda: mk.Torus(1, 2), "got minor=2 and major=1"),
        (lambda: mk.FlatTorus([[1, 2], [2, 4]]), "2 independent rows; got rank 1"),
        (lambda: mk.Mesh.from_lengths([[0, 1, 2]], [[1, 1, 3]]), "triangle inequality"),
    ],
)
def test_invalid_input_raises_a_descriptive_error(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()

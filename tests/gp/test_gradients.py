"""Gradients of a fitted field, at a spatial scale and at the space's own resolution."""

import numpy as np
import pytest
from reference import compute_dense_kernel, make_bumpy_sphere
from scipy import linalg, special

import meshkernels as mk
from meshkernels.spaces.stencil import make_gradient_stencil

MESH = make_bumpy_sphere()
ROWS = np.random.default_rng(1).choice(MESH.size, 60, replace=False)
VALUES = np.sin(3 * MESH.vertices[ROWS, 0])
PROCESS = mk.GaussianProcess(mk.Matern(MESH, 0.5, 0.5, 1), 0.1, "zero").fit(ROWS, VALUES)
PRIOR = compute_dense_kernel(MESH, 0.5, 0.5)
KRIGING_WEIGHTS = np.linalg.solve(PRIOR[np.ix_(ROWS, ROWS)] + 0.01 * np.eye(60), PRIOR[ROWS]).T
MEAN, COVARIANCE = KRIGING_WEIGHTS @ VALUES, PRIOR - KRIGING_WEIGHTS @ PRIOR[ROWS]
PLATE = mk.rectangle(41, 41)
U, V, _ = PLATE.vertices.T


def differentiate_vertex_values(space, values, scale):
    stencil = make_gradient_stencil(space.locate(), scale)
    return stencil.apply(space.get_vertex_weights(stencil.sites) @ values[:, None])[:, :, 0]


def compute_wave_attenuation(phase, dim):
    """The Fourier transform of `(1 − r²)³` on the unit ball, normalized to 1 at zero."""
    return special.hyp0f1(dim / 2 + 4, -(phase**2) / 4)


def test_moments_at_scale_zero_match_dense():
    gradient = PROCESS.gradient(scale=0)
    for vertex in (0, 77, 300):
        ring = np.setdiff1d(MESH.edges[MESH.edges[:, 0] == vertex], vertex)
        offsets = MESH.vertices[ring] - MESH.vertices[vertex]
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        plane = linalg.svd(offsets / lengths)[2][:2]
        differences = (np.eye(MESH.size)[ring] - np.eye(MESH.size)[vertex]) / lengths
        operator = plane.T @ linalg.lstsq(offsets / lengths @ plane.T, differences)[0]
        np.testing.assert_allclose(gradient.mean[vertex], operator @ MEAN, atol=2e-3)
        np.testing.assert_allclose(
            gradient.covariance[vertex], operator @ COVARIANCE @ operator.T, atol=5e-3
        )


def test_moments_at_the_default_scale_match_dense():
    gradient = PROCESS.gradient()
    positions = MESH.vertices[ROWS]
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    assert gradient.scale == pytest.approx(np.median(np.sort(distances)[:, 3]))
    stencil = make_gradient_stencil(MESH.locate(), gradient.scale)
    operators = stencil.apply(stencil.sites.coordinates.toarray())
    np.testing.assert_allclose(gradient.mean, operators @ MEAN, atol=2e-3)
    np.testing.assert_allclose(
        gradient.covariance, operators @ COVARIANCE @ operators.mT, atol=2e-3
    )


def test_intervals_cover_the_gradients_of_fields_from_the_model(rng):
    scores = []
    for field in PROCESS.kernel.sample(6, rng=rng):
        values = field[ROWS] + rng.normal(0, 0.1, len(ROWS))
        gradient = mk.GaussianProcess(PROCESS.kernel, 0.1, "zero").fit(ROWS, values).gradient()
        expected = differentiate_vertex_values(MESH, field, gradient.scale)
        scores.append((gradient.mean - expected) / gradient.std)
    assert np.mean(np.abs(scores) < 1.96) == pytest.approx(0.95, abs=0.02)


def test_rough_field_converges_under_refinement(rng):
    points = np.arange(0, 642, 13)
    values, gradients = rng.normal(size=len(points)), []
    for mesh in (MESH, MESH.refined(MESH.typical_edge / 2)):
        process = mk.GaussianProcess(mk.Matern(mesh, 0.5, 1, 1), 0.1).fit(points, values)
        gradients.append([process.gradient(points, scale) for scale in (None, 0)])
    (coarse, coarse_local), (fine, fine_local) = gradients
    assert fine_local.std.mean() > 1.25 * coarse_local.std.mean()
    assert fine.std.mean() == pytest.approx(coarse.std.mean(), rel=0.1)
    assert fine.magnitude().mean.mean() == pytest.approx(coarse.magnitude().mean.mean(), rel=0.1)


@pytest.mark.parametrize("scale", [0.15, 0.4, 10])
@pytest.mark.parametrize(
    "space",
    [
        PLATE,
        mk.rectangle(9, 7),
        mk.Mesh(PLATE.vertices * [1, 0.02, 1], PLATE.faces),
        mk.PointCloud(np.random.default_rng(0).random((800, 2))),
    ],
    ids=["plate", "coarse", "strip", "cloud"],
)
def test_linear_field_is_exact_up_to_the_boundary(space, scale):
    actual = differentiate_vertex_values(space, space.vertices @ [2, -3, 0], scale)
    np.testing.assert_allclose(actual - [2, -3, 0], 0, atol=1e-9)


@pytest.mark.parametrize("side_count", [41, 101])
def test_wave_is_smoothed_as_documented_from_a_bounded_number_of_sites(side_count):
    plate = mk.rectangle(side_count, side_count)
    x = plate.vertices[:, 0]
    is_interior = (np.abs(plate.vertices[:, :2] - 0.5) < 0.3).all(axis=1)
    expected = np.outer(compute_wave_attenuation(3, 2) * np.cos(15 * x), [1, 0, 0])
    errors = differentiate_vertex_values(plate, np.sin(15 * x) / 15, 0.2) - expected
    assert np.sqrt(np.mean(errors[is_interior] ** 2)) < 0.03
    assert np.diff(make_gradient_stencil(plate.locate(), 0.2).weights.indptr).max() < 32


@pytest.mark.parametrize("turns", [[90], [90, 90], [150], [30] * 6])
def test_gradient_follows_a_folded_sheet(turns):
    angles = np.radians(np.cumsum([0] * 20 + turns + [0] * (20 - len(turns))))
    tangents = np.column_stack([np.cos(angles), np.sin(angles)])
    profile = np.vstack([[0, 0], np.cumsum(tangents, axis=0)])[:41] / 40
    x, z = profile[np.rint(40 * U).astype(int)].T
    sheet = mk.Mesh(np.column_stack([x, V, z]), PLATE.faces)
    gradients = differentiate_vertex_values(sheet, U + V / 2, 0.3)
    np.testing.assert_allclose(np.hypot(gradients[:, 0], gradients[:, 2]), 1, atol=0.06)
    np.testing.assert_allclose(gradients[:, 1], 0.5, atol=0.06)
    curve = mk.Curve(profile)
    gradients = differentiate_vertex_values(curve, np.linspace(0, 1, 41), 0.3)
    np.testing.assert_allclose(np.linalg.norm(gradients, axis=1), 1)


def test_nothing_leaks_across_a_slit():
    centroids = PLATE.vertices[PLATE.faces].mean(axis=1)
    is_slit = (np.abs(centroids[:, 0] - 0.5125) < 0.0125) & (centroids[:, 1] > 0.2)
    plate = mk.Mesh(PLATE.vertices, PLATE.faces[~is_slit])
    gradients = differentiate_vertex_values(plate, V + 100 * (U > 0.51), 0.2)
    np.testing.assert_allclose(gradients[V > 0.5] - [0, 1, 0], 0, atol=1e-9)


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_wave_on_a_flat_torus_is_smoothed_as_documented(dim):
    torus = mk.FlatTorus(2 * np.pi * np.eye(dim))
    sites, wave_vector = torus.locate(torus.sample(20, 0)), np.arange(1, dim + 1)
    stencil = make_gradient_stencil(sites, 0.4)
    actual = stencil.apply(np.sin(stencil.sites.coordinates @ wave_vector)[:, None])[:, :, 0]
    attenuation = compute_wave_attenuation(0.4 * np.linalg.norm(wave_vector), dim)
    expected = attenuation * np.outer(np.cos(sites.coordinates @ wave_vector), wave_vector)
    np.testing.assert_allclose(actual, expected, atol=1e-4 if dim < 3 else 0.15)


@pytest.mark.parametrize("space", [mk.Circle(2), mk.Sphere(radius=2), mk.Torus()])
def test_analytic_space_matches_its_mesh(space):
    mesh = space.mesh(2500)
    stencil = make_gradient_stencil(space.locate(mesh.data["points"]), 0.8)
    actual = stencil.apply(np.sin(stencil.sites.positions[:, :1]))[:, :, 0]
    expected = differentiate_vertex_values(mesh, np.sin(mesh.vertices[:, 0]), 0.8)
    assert np.sqrt(np.mean((actual - expected[:, : actual.shape[1]]) ** 2)) < 0.015


def test_vertices_without_a_covariate_are_not_read():
    covariate = np.where(U > 0.7, np.nan, U)
    rows = np.flatnonzero(U < 0.6)[::40]
    kernel = mk.Matern(PLATE, 1.5, 0.5, 1)
    process = mk.GaussianProcess(kernel, 0.1, covariates=covariate).fit(rows, 3 * U[rows])
    gradient = process.gradient(np.flatnonzero(np.abs(U - 0.65) < 0.01), 0.3)
    np.testing.assert_allclose(gradient.mean - [3, 0, 0], 0, atol=1e-6)


@pytest.mark.parametrize("scale", [-1, np.nan, np.inf, [1, 2]])
def test_invalid_scale_raises(scale):
    with pytest.raises(mk.InputError, match="scale must be one finite number"):
        PROCESS.gradient(scale=scale)


@pytest.mark.parametrize(
    "space",
    [mk.Sphere(radius=3), mk.icosphere(4, 3), mk.PointCloud(mk.Sphere(radius=3).sample(3000, 0))],
)
def test_wave_speed_is_within_its_interval(space, rng):
    points, test_points = np.split(mk.Sphere(radius=3).sample(400, rng), [300])
    test_points = test_points[np.abs(test_points[:, 2]) < 2.4]
    times = 3 * np.arccos(points[:, 2] / 3) / 0.5 + rng.normal(0, 0.05, 300)
    gradient = mk.GaussianProcess(mk.Matern(space, 2.5)).fit(points, times).gradient(test_points)
    slowness = gradient.magnitude()
    assert np.mean((1 / slowness.high < 0.5) & (1 / slowness.low > 0.5)) > 0.9
    np.testing.assert_allclose(1 / slowness.mean, 0.5, rtol=0.15)
    assert np.abs((gradient.mean * test_points).sum(axis=1)).mean() < 0.15


@pytest.mark.parametrize("space", [mk.Circle(2), mk.FlatTorus(np.diag([2.0, 3])), mk.Torus()])
def test_gradient_far_from_observations_has_the_prior_variance(space):
    point = space.sample(1, 0)
    process = mk.GaussianProcess(mk.Heat(space, 0.3, 4), 1e3, "zero").fit(point, [0])
    assert np.trace(process.gradient(point, 0).covariance[0]) == pytest.approx(
        4 * space.dim / 0.09, rel=0.02
    )


@pytest.mark.parametrize(
    ("kernel_class", "scale"), [(mk.Matern, 0), (mk.Heat, 0), (mk.Matern, None)]
)
def test_gradients_at_all_vertices_match_those_at_a_subset(kernel_class, scale, rng):
    mesh = mk.rectangle(60, 50, boundary="dirichlet")
    rows, selected_vertices = rng.choice(mesh.size, 40), np.arange(0, mesh.size, 97)
    kernel = kernel_class(mesh, lengthscale=0.2, variance=2, normalize="pointwise")
    process = mk.GaussianProcess(kernel.with_defaults(), 0.05).fit(rows, rng.normal(size=40))
    np.testing.assert_allclose(
        process.gradient(None, scale).covariance[selected_vertices],
        process.gradient(selected_vertices, scale).covariance,
        rtol=1e-5,
        atol=1e-5,
    )


def test_iterative_solver_resolves_observations_across_a_wide_stencil(rng):
    sphere = mk.Sphere()
    points, targets = np.split(sphere.sample(1000, rng), [900])
    targets[:, 2] += 10
    kernel = mk.Matern(sphere, 0.5, 0.5, 1)
    dense, iterative = (
        mk.GaussianProcess(kernel, 0.1, engine=engine)
        .fit(points, points[:, 0])
        .gradient(targets, 1)
        for engine in ("dense", "iterative")
    )
    np.testing.assert_allclose(iterative.std, dense.std, rtol=0.1)

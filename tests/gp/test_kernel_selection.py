"""The kernel that `GaussianProcess(space)` chooses."""

import numpy as np

import meshkernels as mk

SPHERE = mk.icosphere(3)
WALL = mk.Mesh(SPHERE.vertices * [1, 1, 0.02], SPHERE.faces)
IS_FRONT = SPHERE.vertices[:, 2] > 0


def get_part_classes(process):
    return [type(part) for part in getattr(process.kernel_, "parts", [process.kernel_])]


def fit_field(space, field, rows, rng):
    return mk.GaussianProcess(space).fit(rows, field[rows] + rng.normal(0, 0.02, len(rows)))


def test_no_choice_is_made_for_stationary_fields(rng):
    for field in mk.Matern(SPHERE, 1.5, 0.5).sample(3, rng=rng):
        process = fit_field(SPHERE, field + 6, rng.choice(SPHERE.size, 120), rng)
        assert get_part_classes(process) == [mk.Matern]
        assert process.likelihood_ == "gaussian"
        assert process.transform_ is None
        assert process.local_variance_ is None


def test_two_scales_get_two_surface_kernels(rng):
    kernel = mk.Matern(WALL, 4, 1, 25) + mk.Matern(WALL, 4, 0.15, 0.1)
    rows = np.tile(rng.choice(WALL.size, 300, replace=False), 2)[:350]
    process = fit_field(WALL, kernel.sample(rng=rng)[0], rows, rng)
    assert get_part_classes(process) == [mk.Matern, mk.Matern]
    assert process.standard_errors_.keys() == {*process.kernel_.parameters(), "noise_std"}


def test_field_that_passes_through_a_wall_gets_the_euclidean_part(rng):
    field = mk.Euclidean(WALL, nu=1.5, lengthscale=0.3).sample(rng=rng)[0]
    process = fit_field(WALL, field, rng.choice(WALL.size, 150, replace=False), rng)
    assert get_part_classes(process) == [mk.Matern, mk.Euclidean]


def test_one_observed_side_claims_nothing_of_the_other(rng):
    field = (mk.Matern(WALL, 4, 0.6) + mk.Matern(WALL, 2, 0.15, 0.1)).sample(rng=rng)[0]
    process = fit_field(WALL, field, np.flatnonzero(IS_FRONT)[::2], rng)
    assert mk.Euclidean not in get_part_classes(process)
    lower, upper = process.predict_interval()
    assert np.mean(((lower < field) & (field < upper))[SPHERE.vertices[:, 2] < -0.7]) > 0.8


def test_dirichlet_boundary_stays_at_zero(rng):
    plate = mk.rectangle(12, 12, boundary="dirichlet")
    rows = rng.choice(plate.free, 60, replace=False)
    values = np.sin(4 * plate.vertices[rows, 0]) + plate.vertices[rows, 1]
    assert not mk.GaussianProcess(plate, mean="zero").fit(rows, values).predict(plate.held).any()

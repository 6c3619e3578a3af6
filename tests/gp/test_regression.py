import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    STATIONARY,
    compute_dense_eigenpairs,
    compute_dense_kernel,
    compute_dense_posterior,
    join_meshes,
    make_bumpy_sphere,
    transform_mesh,
)
from scipy import linalg, optimize
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import meshkernels as mk
from meshkernels.gp.inference import blocks
from meshkernels.gp.inference.hyperparameters import HyperparameterPosterior
from meshkernels.gp.observations import select_observations

MESH = make_bumpy_sphere()
EIGENPAIRS = compute_dense_eigenpairs(MESH)
ROWS = np.random.default_rng(1).choice(MESH.size, 150, replace=False)
VALUES = 5 + np.sin(3 * MESH.vertices[ROWS, 0]) + np.random.default_rng(2).normal(0, 0.05, 150)


def fit_matern(points=ROWS, values=VALUES, mesh=MESH, **options):
    return mk.GaussianProcess(mk.Matern(mesh, **options), **STATIONARY).fit(points, values)


def sample_normal(matrix, rng):
    values, vectors = np.linalg.eigh(matrix)
    return vectors @ (np.sqrt(values.clip(0)) * rng.normal(size=len(values)))


@pytest.mark.parametrize("nu", [0.5, 1.5, 3, np.inf])
@pytest.mark.parametrize("relative_lengthscale", [0.03, 0.3, 1])
@pytest.mark.parametrize(("noise", "mean"), [(0.1, "zero"), (1e-3, "constant")])
def test_posterior_matches_dense_kriging(nu, relative_lengthscale, noise, mean, rng):
    lengthscale = relative_lengthscale * np.sqrt(MESH.area)
    matrix = compute_dense_kernel(MESH, nu, lengthscale, pairs=EIGENPAIRS)
    values = sample_normal(matrix[np.ix_(ROWS, ROWS)], rng) + noise * rng.normal(size=len(ROWS))
    process = mk.GaussianProcess(mk.Matern(MESH, nu, lengthscale, 1), noise, mean).fit(ROWS, values)
    actual, std = process.predict(return_std=True)
    expected, expected_std, likelihood = compute_dense_posterior(
        matrix, ROWS, values, noise, mean == "constant"
    )
    np.testing.assert_allclose(std, expected_std, rtol=0.002)
    assert (np.abs(actual - expected) < 0.01 * expected_std).all()
    assert process.log_marginal_likelihood_ == pytest.approx(likelihood, abs=0.03)


def test_leave_one_out_with_known_errors_matches_refitting(rng):
    rows, values, errors = ROWS[:25], VALUES[:25], rng.uniform(0.01, 0.5, 25)
    matrix, noise = (
        2 * compute_dense_kernel(MESH, 1.5, 0.6, pairs=EIGENPAIRS),
        np.hypot(errors, 0.1),
    )
    process = mk.GaussianProcess(mk.Matern(MESH, 1.5, 0.6, 2), 0.1).fit(rows, values, errors)
    for i, (mean, std) in enumerate(zip(*process.leave_one_out(), strict=True)):
        expected, expected_std, _ = compute_dense_posterior(
            matrix, *(np.delete(a, i) for a in (rows, values, noise))
        )
        assert (mean, std) == pytest.approx(
            (expected[rows[i]], np.hypot(expected_std[rows[i]], noise[i])), 1e-3
        )
    field, observation = (process.predict(rows, True, noisy)[1] for noisy in (False, True))
    np.testing.assert_allclose(observation**2 - field**2, 0.01)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"normalize": "average"},
        {"normalize": None, "variance": 30.0},
        {"nu": np.inf},
        {"nu": 2, "lengthscale": 0.4},
    ],
)
@pytest.mark.parametrize(("field_count", "is_exact"), [(1, True), (2, False)])
def test_gradients_match_finite_differences(options, field_count, is_exact, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_SIZE", 40)
    values = np.column_stack([VALUES, 3 * VALUES**2])[:, :field_count]
    errors = 0.02 if field_count == 1 else None
    basis = np.column_stack([np.ones(150), MESH.vertices[ROWS, 1]])
    observations = select_observations(MESH.locate(ROWS), values, errors, basis, None)
    design = blocks.build_estimation_blocks(MESH, observations.sites, is_exact)
    assert (len(design.blocks.levels) == 1) == is_exact
    groups = design.get_groups(design.blocks)
    variance = observations.residual_variance
    gram = mk.Matern(MESH, **options).parametrize_gram(groups, observations.sites, variance)
    posterior = HyperparameterPosterior(gram, None, observations, design, variance)
    theta = np.log([p.initial_values[-1] * 0.6 for p in posterior.vector.parameters])

    def compute_objective(point):
        return posterior.evaluate(point).objective

    steps = 1e-3 * np.eye(len(theta))
    expected = [(compute_objective(theta + h) - compute_objective(theta - h)) / 2e-3 for h in steps]
    actual = posterior.compute_derivatives(posterior.evaluate(theta))[0]
    np.testing.assert_allclose(actual, expected, rtol=5e-3, atol=0.05)


@pytest.mark.parametrize("kernel_class", [mk.Matern, mk.Heat])
def test_gram_is_accurate_at_every_lengthscale_of_a_long_strip(kernel_class):
    mesh = mk.rectangle(400, 3, 100, 0.5)
    rows, pairs = np.arange(0, mesh.size, 20), compute_dense_eigenpairs(mesh)
    gram = kernel_class(mesh, variance=1, extend_boundary=False).parametrize_gram(
        [mesh.locate(rows)], mesh.locate(rows), 1
    )
    for lengthscale in np.geomspace(*gram.parameters[-1].bounds, 9):
        for nu in (0.3, 1.6, 4) if kernel_class is mk.Matern else (np.inf,):
            actual = gram.evaluate(np.log([nu, lengthscale])[-len(gram.parameters) :])[0]
            expected = compute_dense_kernel(mesh, nu, lengthscale, pairs=pairs)[np.ix_(rows, rows)]
            np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_gram_is_accurate_at_a_fixed_lengthscale():
    gram = mk.Matern(MESH, lengthscale=0.7, variance=1).parametrize_gram(
        [MESH.locate(ROWS)], MESH.locate(ROWS), 1
    )
    for nu in (0.25, 4):
        expected = compute_dense_kernel(MESH, nu, 0.7, pairs=EIGENPAIRS)[np.ix_(ROWS, ROWS)]
        ratios = linalg.eigvalsh(gram.evaluate(np.log([nu]))[0], expected)
        np.testing.assert_allclose(ratios, 1, atol=0.02)


def test_estimate_reaches_the_dense_likelihood_maximum(rng):
    values = sample_normal(compute_dense_kernel(MESH, 1.5, 0.4, pairs=EIGENPAIRS), rng)[
        ROWS
    ] + rng.normal(0, 0.1, 150)
    pairs = EIGENPAIRS[0], EIGENPAIRS[1][ROWS]

    def compute_loss(theta):
        nu, lengthscale, variance, noise = np.exp(theta)
        matrix = variance * compute_dense_kernel(MESH, min(nu, 4), lengthscale, pairs=pairs)
        return -compute_dense_posterior(matrix, np.arange(150), values, noise)[2]

    process = fit_matern(values=values)
    start = np.log([*process.kernel_.parameters().values(), process.noise_std_])
    assert process.log_marginal_likelihood_ == pytest.approx(-compute_loss(start), abs=0.01)
    assert (
        compute_loss(start) < optimize.minimize(compute_loss, np.log([1.5, 0.4, 1, 0.1])).fun + 0.7
    )


def test_parameters_are_recovered_and_intervals_cover(rng):
    mesh = make_bumpy_sphere(4)
    lower = np.linalg.cholesky(mk.Matern(mesh, 1.5, 0.4, 4)())
    estimates, covered = [], []
    for _ in range(8):
        field, rows = 10 + lower @ rng.normal(size=mesh.size), rng.choice(mesh.size, 600)
        process = fit_matern(rows, field[rows] + rng.normal(0, 0.2, 600), mesh)
        mean, std = process.predict(return_std=True)
        estimates.append([*process.kernel_.parameters().values(), process.noise_std_])
        covered.append(np.abs(mean - field) < 1.96 * std)
    np.testing.assert_allclose(np.median(estimates, axis=0), [1.5, 0.4, 4, 0.2], rtol=0.2)
    assert 0.93 < np.mean(covered) < 0.97


def test_fit_is_invariant_to_units_and_translation():
    points = MESH.vertices[MESH.faces[ROWS]].mean(axis=1)
    baseline = fit_matern(points)
    expected = baseline.predict(return_std=True)
    for scale, shift, value_scale in [(1e-6, 0, 1e8), (1e6, 0, 1e-8), (1, 1e6, 1)]:
        mesh = transform_mesh(MESH, scale, shift)
        other = fit_matern(points * scale + shift, VALUES * value_scale, mesh)
        lengthscale = other.kernel_.lengthscale / scale
        assert lengthscale == pytest.approx(baseline.kernel_.lengthscale, rel=1e-4)
        actual = np.array(other.predict(return_std=True)) / value_scale
        np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_proportional_normalizations_give_the_same_posterior():
    average, baseline = fit_matern(normalize="average"), fit_matern(normalize=None)
    assert baseline.kernel_.normalize is None
    # The components of the average share their poles, which is accurate to about 1e-3.
    np.testing.assert_allclose(baseline.predict(None, True), average.predict(None, True), 5e-3)


def test_nothing_leaks_across_a_fold():
    sheet = mk.rectangle(201, 6, 2.0, 0.1)
    x, y, _ = sheet.vertices.T
    mesh = mk.Mesh(np.column_stack([np.abs(x - 1), y, 0.01 * np.sign(x - 1)]), sheet.faces)
    points, values = [[0.9, 0.05, -0.01], [0.9, 0.05, 0.01]], [1, -1]
    process = mk.GaussianProcess(mk.Matern(mesh, 1.5, 0.1, 1), 0.01).fit(points, values)
    np.testing.assert_allclose(process.predict(points), values, atol=1e-3)
    assert abs(process.kernel_(points)[0, 1]) < 1e-4


def test_unobserved_component_gets_the_trend_and_its_uncertainty():
    mesh = join_meshes(MESH, transform_mesh(mk.icosphere(1), shift=4))
    process = mk.GaussianProcess(mk.Matern(mesh, 2, 0.8, 1), 0.05).fit(ROWS, VALUES)
    mean, std = process.predict(np.arange(MESH.size, MESH.size + 42), return_std=True)
    covariance = process.kernel_(ROWS) + 0.05**2 * np.eye(150)
    np.testing.assert_allclose(mean, process.mean_)
    np.testing.assert_allclose(std**2, 1 + 1 / np.linalg.inv(covariance).sum(), rtol=1e-6)


def test_missing_and_copied_rows_are_counted_and_ignored():
    points = MESH.vertices[[*ROWS, *ROWS[:40], 1, 2]]
    points[-1, 0] = np.nan
    process = fit_matern(points, [*VALUES, *VALUES[:40], np.nan, 3.0])
    assert (process.n_readings_, process.n_repeated_, process.n_skipped_) == (150, 40, 2)
    np.testing.assert_allclose(process.predict(), fit_matern().predict(), rtol=1e-6)
    assert np.isnan(process.leave_one_out()[0]).nonzero()[0].tolist() == [190, 191]


def test_differing_replicates_are_noise():
    process = fit_matern([*ROWS, ROWS[0]], [*VALUES, VALUES[0] + 0.1])
    assert process.n_readings_ == 151
    assert 0.03 < process.noise_std_ < 0.08
    with pytest.raises(mk.NotPositiveDefiniteError, match="noise_std"):
        mk.GaussianProcess(mk.Matern(MESH, 1, 1, 1), 0).fit([3, 3], [1, 2])


@pytest.mark.parametrize("values", [[2.0], [2.0, 3.0], [2.0] * 9])
def test_uninformative_data_raise_an_error_that_lists_parameters(values):
    rows = ROWS[: len(values)]
    with pytest.raises(mk.InputError, match="give nu, lengthscale, variance, noise_std"):
        fit_matern(rows, values)
    process = mk.GaussianProcess(mk.Matern(MESH, 1.5, 0.5, 1), 0.1).fit(rows, values)
    expected = compute_dense_posterior(
        compute_dense_kernel(MESH, 1.5, 0.5, pairs=EIGENPAIRS), rows, np.array(values), 0.1
    )
    np.testing.assert_allclose(process.predict(return_std=True), expected[:2], rtol=1e-3)


@given(st.integers(1, 149))
def test_more_observations_never_increase_the_variance(count):
    process = mk.GaussianProcess(mk.Matern(MESH, 2, 0.7, 1), 0.01)
    std_before, std_after = (
        process.fit(ROWS[:n], VALUES[:n]).predict(return_std=True)[1] for n in (count, count + 1)
    )
    assert (std_after <= std_before + 1e-8).all()


@pytest.mark.parametrize("shift", [0, -MESH.vertices[0]])
def test_unit_mismatch_is_diagnosed(shift):
    mesh = transform_mesh(MESH, 100, 100 * shift)
    with pytest.raises(mk.InputError, match=r"median distance.*multiplied by 1000"):
        fit_matern(mesh.vertices[ROWS] / 1000, VALUES, mesh)


def test_far_point_raises_unless_allowed():
    mesh, points = mk.rectangle(5, 5), [[0.1, 0.1, 0], [0.5, 0.5, 0.25]]
    with pytest.raises(mk.InputError, match=r"1 of 2 positions.*maximum 0\.25,"):
        mesh.locate(points)
    np.testing.assert_allclose(mesh.locate(points, max_distance=0.3).positions[1], [0.5, 0.5, 0])


def test_regressor_is_a_scikit_learn_estimator():
    process = mk.GaussianProcess(mk.Matern(MESH))
    assert clone(process).kernel.space is MESH
    assert cross_val_score(process, MESH.vertices[ROWS], VALUES, cv=2).min() > 0.9
    assert process.fit(ROWS, VALUES).kernel.lengthscale is None
    np.testing.assert_allclose(pickle.loads(pickle.dumps(process)).predict(), process.predict())


def test_no_array_grows_with_vertices_times_observations(rng):
    mesh = mk.rectangle(200, 200)
    rows = rng.choice(mesh.size, 600)
    process = mk.GaussianProcess(mk.Matern(mesh, 1, 0.1, 1), 0.1).fit(rows, rng.normal(size=600))
    process.predict([0], return_std=True)
    tracemalloc.start()
    process.predict(return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * mesh.size * 600 / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_matern(values=VALUES[1:]), "150 points need 150 values"),
        (lambda: fit_matern([1, 2, 3], [1, np.inf, 2]), "row 1 of values is infinite"),
        (lambda: fit_matern([1, 2], [np.nan] * 2), "none of the 2 rows"),
        (
            lambda: mk.GaussianProcess(mk.Matern(MESH), engine="dense").fit(
                [0] * 20_000, range(20_000)
            ),
            "more than the limit",
        ),
        (lambda: mk.GaussianProcess(mk.Matern(MESH), [1, 2]).fit([1, 2], [1, 2]), "errors="),
        (lambda: mk.GaussianProcess(mk.Matern(MESH)).fit([1, 2], [1, 2], [1, -1]), "row 1"),
        (lambda: mk.GaussianProcess("matern").fit([1, 2], [1, 2]), "kernel must be"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()

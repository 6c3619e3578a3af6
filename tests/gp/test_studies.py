import numpy as np
import pytest
from reference import (
    STATIONARY,
    compute_dense_eigenpairs,
    compute_dense_kernel,
    join_meshes,
    make_bumpy_sphere,
    transform_mesh,
)
from scipy import stats

import meshkernels as mk

MESH = make_bumpy_sphere()
X, Y, Z = MESH.vertices.T
MATRIX = compute_dense_kernel(MESH, 1.5, 0.5, pairs=compute_dense_eigenpairs(MESH))
KERNEL = mk.Matern(MESH, 1.5, 0.5, 1)
ROWS = np.random.default_rng(1).choice(MESH.size, 150, replace=False)
FIELD = KERNEL.sample(1, rng=3)[0]
VALUES = FIELD[ROWS] + np.random.default_rng(2).normal(0, 0.1, 150)
PROCESS = mk.GaussianProcess(KERNEL, 0.1).fit(ROWS, VALUES)


def compute_dense_posterior(rows=ROWS, values=VALUES, basis=None):
    """The flat prior on the mean, as the limit of a wide one."""
    basis = np.ones((MESH.size, 1)) if basis is None else basis
    prior = MATRIX + 1e6 * basis @ basis.T
    kriging_weights = np.linalg.solve(
        prior[np.ix_(rows, rows)] + 0.01 * np.eye(len(rows)), prior[rows]
    ).T
    return kriging_weights @ values, prior - kriging_weights @ prior[rows]


MEAN, COVARIANCE = compute_dense_posterior()


@pytest.mark.parametrize("as_function", [False, True])
def test_covariates_match_generalized_least_squares(as_function):
    def compute_terms(positions):
        return np.column_stack([1e4 + 1e3 * positions[:, 0], 1e-5 * positions[:, 1] ** 2])

    values = VALUES + 2 * X[ROWS] + 3 * Y[ROWS] ** 2
    covariates = compute_terms if as_function else compute_terms(MESH.vertices)
    process = mk.GaussianProcess(KERNEL, 0.1, covariates=covariates).fit(ROWS, values)
    basis = np.column_stack([np.ones(MESH.size), X, Y**2])
    mean, covariance = compute_dense_posterior(ROWS, values, basis)
    np.testing.assert_allclose(
        process.predict(return_std=True), [mean, covariance.diagonal() ** 0.5], atol=1e-3
    )
    weighted = np.linalg.solve(MATRIX[np.ix_(ROWS, ROWS)] + 0.01 * np.eye(150), basis[ROWS]).T
    coefficient_covariance = np.linalg.inv(weighted @ basis[ROWS])
    coefficients = coefficient_covariance @ weighted @ values
    np.testing.assert_allclose(process.coefficients_ * [1e3, 1e-5], coefficients[1:], rtol=1e-3)
    np.testing.assert_allclose(
        process.coefficient_errors_ * [1e3, 1e-5],
        coefficient_covariance.diagonal()[1:] ** 0.5,
        rtol=1e-3,
    )
    assert process.mean_ == pytest.approx(coefficients[0] - 10 * coefficients[1], rel=1e-3)


def test_missing_covariate_skips_observations_and_predictions():
    covariate = np.where(Z > 0.5, np.nan, X)
    process = mk.GaussianProcess(mk.Matern(MESH), covariates=covariate).fit(ROWS, VALUES)
    assert process.n_skipped_ == (Z[ROWS] > 0.5).sum()
    np.testing.assert_array_equal(np.isnan(process.predict(return_std=True)[1]), Z > 0.5)


def test_priors_and_bounds_constrain_the_estimates():
    kernel = mk.Matern(
        MESH, mk.Prior(bounds=(0.1, 0.103)), mk.Prior((0.199, 0.201)), mk.Prior(bounds=(3, 4))
    )
    process = mk.GaussianProcess(kernel, mk.Prior(bounds=(0.001, 0.02))).fit(ROWS, VALUES)
    estimates = [*process.kernel_.parameters().values(), process.noise_std_]
    np.testing.assert_allclose(estimates, [0.1, 0.2, 3, 0.02], rtol=0.05)
    assert process.standard_errors_["lengthscale"] == pytest.approx(0.001 / 1.96, rel=0.05)


def test_standard_errors_match_the_scatter_of_estimates(rng):
    estimates, errors = [], []
    for field in KERNEL.sample(25, rng=rng):
        process = mk.GaussianProcess(mk.Matern(MESH, 1.5), **STATIONARY).fit(
            np.arange(420), field[:420] + rng.normal(0, 0.3, 420)
        )
        estimates.append(
            [process.kernel_.lengthscale, process.kernel_.variance, process.noise_std_]
        )
        errors.append(list(process.standard_errors_.values()))
    np.testing.assert_allclose(np.median(errors, axis=0), np.std(estimates, axis=0), rtol=0.35)


@pytest.mark.full_averaging
def test_fields_share_a_kernel_at_their_own_scales(rng):
    scales = np.array([1e-3, 1, 1e3, 1])
    values = (KERNEL.sample(4, ROWS, rng).T + rng.normal(0, 0.1, (150, 4))) * scales + 5
    process = mk.GaussianProcess(mk.Matern(MESH)).fit(ROWS, values)
    np.testing.assert_allclose(process.scales_, scales, rtol=0.2)
    mean, std = process.predict(return_std=True)
    total = 0
    for i, scale in enumerate(process.scales_):
        single_field = mk.GaussianProcess(
            scale**2 * process.kernel_, scale * process.noise_std_
        ).fit(ROWS, values[:, i])
        # The average over the hyperparameters differs a little from their mode.
        expected_mean, expected_std = single_field.predict(return_std=True)
        assert (np.abs(mean[:, i] - expected_mean) < 0.3 * expected_std).all()
        assert np.median(std[:, i] / expected_std) == pytest.approx(1, abs=0.06)
        average, expected = process.average(), single_field.average()
        assert average.mean[i] == pytest.approx(expected.mean, abs=0.1 * expected.std)
        assert average.std[i] == pytest.approx(expected.std, rel=0.06)
        total += single_field.log_marginal_likelihood_
    assert process.log_marginal_likelihood_ == pytest.approx(total, abs=0.05)
    np.testing.assert_allclose(process.sample(400, [7], 0).std(axis=0), std[[7]], rtol=0.15)
    assert process.gradient([7, 8]).magnitude().mean.shape == (2, 4)
    assert process.outliers().shape == (150, 4)


def test_stretch_equals_rescaling_the_surface():
    line = np.linspace(0, 1, 400)
    stretch = 1 + 2 * line
    curve = mk.Curve(np.column_stack([line, 0 * line]))
    actual = mk.Matern(curve, 1.5, 0.03, stretch=lambda positions: 1 + 2 * positions[:, 0])()
    for vertex in (80, 240):
        distances = np.abs(np.log(stretch / stretch[vertex])) / 2 * np.sqrt(3) / 0.03
        np.testing.assert_allclose(actual[vertex], (1 + distances) * np.exp(-distances), atol=0.01)
    uniform = mk.Matern(MESH, 1.5, 0.25, stretch=np.full(MESH.size, 2), normalize="average")
    np.testing.assert_allclose(
        uniform(), compute_dense_kernel(MESH, 1.5, 0.5, "average"), atol=1e-4
    )


def test_true_stretch_increases_the_evidence(rng):
    stretch = np.exp(0.8 * X)
    values = mk.Matern(MESH, 2, 0.5, stretch=stretch).sample(1, rng=rng)[0] + rng.normal(
        0, 0.02, MESH.size
    )
    varying, uniform = (
        mk.GaussianProcess(mk.Matern(MESH, 2, stretch=s)).fit(None, values) for s in (stretch, None)
    )
    assert varying.log_marginal_likelihood_ > uniform.log_marginal_likelihood_ + 50
    assert varying.kernel_.lengthscale == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize(
    "space", [mk.rectangle(21, 11, 2), mk.PointCloud(mk.rectangle(21, 11, 2).vertices)]
)
def test_mask_cuts_the_surface_and_keeps_indices(space):
    x = space.vertices[:, 0]
    keep = np.abs(x - 1) > 0.45
    matrix = mk.Matern(space.masked(keep), 1, 3)()
    np.testing.assert_array_equal(np.isnan(matrix.diagonal()), ~keep)
    assert not matrix[np.ix_(x < 0.55, x > 1.45)].any()


@pytest.mark.parametrize("is_cloud", [False, True])
def test_position_outside_a_mask_is_skipped_also_after_saving(is_cloud, tmp_path):
    sheet = mk.rectangle(21, 21)
    parent = mk.PointCloud(sheet.vertices) if is_cloud else sheet
    part = parent.masked(sheet.vertices[:, 0] < 0.8).masked(sheet.vertices[:, 0] < 0.53)
    edge = sheet.vertices[part.used, 0].max()
    positions = [[x, 0.4, 0.001] for x in (0.1, edge - 0.01, edge, edge + 0.005, 0.9)]
    process = mk.GaussianProcess(mk.Matern(part, 1, 0.5, 1), 0.1).fit(positions, [0, 1, 1, 99, 99])
    assert process.n_skipped_ == 2
    mk.save_model(tmp_path / "model.npz", process)
    for model in (process, mk.load_model(tmp_path / "model.npz")):
        mean = model.predict(positions)
        assert np.isnan(mean).tolist() == [False, False, False, True, True]
        assert np.nanmax(mean) < 1.1
    with pytest.raises(mk.InputError, match="from the surface"):
        part.locate([[0.9, 0.5, 3]])


def test_region_average_is_area_weighted():
    weights = MESH.mass * (X > 0.3) / (MESH.mass @ (X > 0.3))
    mean, std = weights @ MEAN, np.sqrt(weights @ COVARIANCE @ weights)
    np.testing.assert_allclose(
        PROCESS.average(X > 0.3, 0.9), [mean, std, *stats.norm(mean, std).interval(0.9)], atol=1e-4
    )


def test_average_over_a_spherical_cap_matches_closed_form():
    points = mk.Sphere().sample(200, 0)
    process = mk.GaussianProcess(mk.Heat(mk.Sphere(), 1, 1), 1e-3).fit(points, points[:, 2])
    assert process.average(lambda positions: positions[:, 2] > 0.9).mean == pytest.approx(
        0.95, abs=1e-3
    )


def test_threshold_summaries_match_dense_samples(rng):
    samples = rng.multivariate_normal(MEAN, COVARIANCE, 4000, method="eigh", check_valid="ignore")
    threshold, region = np.quantile(samples[:, X > 0].max(axis=1), 0.5), X > 0
    np.testing.assert_allclose(
        PROCESS.probability(above=0, below=1),
        np.mean((samples > 0) & (samples < 1), axis=0),
        atol=0.04,
    )
    fractions = (samples < 0.2) @ (MESH.mass * region) / MESH.mass[region].sum()
    expected = fractions.mean(), fractions.std(), *np.quantile(fractions, [0.025, 0.975]), 1
    np.testing.assert_allclose(PROCESS.share(region, below=0.2), expected, atol=0.005)
    assert PROCESS.share(region, above=threshold).anywhere == pytest.approx(0.5, abs=0.06)


def test_suggest_matches_dense_greedy_search():
    def compute_total_variance(extra):
        return (
            MESH.mass
            @ compute_dense_posterior([*ROWS, *extra], np.zeros(150 + len(extra)))[1].diagonal()
        )

    selected = []
    for _ in range(3):
        selected.append(
            min(range(40), key=lambda vertex: compute_total_variance([*selected, vertex]))
        )
    assert PROCESS.suggest(3, np.arange(40)).tolist() == selected
    unrestricted = MESH.locate(PROCESS.suggest(3)).coordinates.argmax(axis=1)
    assert compute_total_variance(unrestricted) <= compute_total_variance(selected)
    assert (PROCESS.suggest(3, region=X < -1)[:, 0] < -0.8).all()


def test_suggest_skips_small_components():
    small_components = [transform_mesh(mk.icosphere(0), 0.01, 2 + 0.1 * i) for i in range(5)]
    process = mk.GaussianProcess(
        mk.Matern(join_meshes(MESH, *small_components), 1.5, 0.5, 1), 0.1
    ).fit(ROWS, VALUES)
    assert process.suggest(5).max() < 1.9


def test_outliers_are_flagged_without_their_neighbors(rng):
    values = FIELD + rng.normal(0, 0.02, MESH.size)
    process = mk.GaussianProcess(KERNEL, 0.02)
    assert not process.fit(None, values).outliers().any()
    values[[5, 200]] += [30, -2]
    values[9] = np.nan
    assert np.flatnonzero(process.fit(None, values).outliers()).tolist() == [5, 200]


def make_thin_plate(flip):
    sphere = mk.icosphere(3)
    faces = np.where(
        flip(np.arange(len(sphere.faces)))[:, None], sphere.faces[:, ::-1], sphere.faces
    )
    return mk.Mesh(sphere.vertices * [1, 1, 0.005], faces)


@pytest.mark.parametrize("flip", [lambda f: f < 0, lambda f: f >= 0, lambda f: f % 3 == 0])
def test_normals_select_the_side_of_a_thin_wall(flip, rng):
    plate, sides = make_thin_plate(flip), rng.choice([-1, 1], 200)
    points = np.column_stack(
        [rng.uniform(-0.6, 0.6, (200, 2)), 0.004 * sides + rng.normal(0, 0.005, 200)]
    )
    normals = np.outer(sides, [0, 0, 1]) + rng.normal(0, 0.1, (200, 3))
    assert np.mean(np.sign(plate.locate(points).positions[:, 2]) == sides) < 0.9
    sites = plate.locate_facing(points, normals)
    np.testing.assert_array_equal(np.sign(sites.positions[:, 2]), sides)
    np.testing.assert_allclose(sites.positions[:, :2], points[:, :2], atol=1e-3)
    with pytest.raises(mk.InputError, match="negate"):
        plate.locate_facing(sites.positions, -normals)


def fit_process(values=VALUES, kernel=KERNEL, **options):
    return mk.GaussianProcess(kernel, **options).fit(ROWS, values)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: fit_process(covariates=np.column_stack([X, 2 * X + 1])),
            "covariate 1 is constant or",
        ),
        (lambda: fit_process(covariates=np.ones(MESH.size)), "covariate 0"),
        (lambda: fit_process(covariates=X[ROWS]), "for each of 642 vertices"),
        (lambda: fit_process(X[ROWS], covariates=X), "once the covariates are fitted"),
        (
            lambda: fit_process(np.column_stack([VALUES, [np.nan, *VALUES[1:]]])),
            "row 0 of values is NaN in only some",
        ),
        (lambda: fit_process(engine="woodbury"), "modes=k"),
        (lambda: mk.Prior((2, 1)), "low < high"),
        (lambda: mk.Matern(MESH, stretch=X), "above zero"),
        (lambda: mk.Matern(mk.Sphere(), stretch=lambda p: p[:, 0]), "needs a mesh"),
        (lambda: MESH.masked([1, 2, 3]), "true or false"),
        (lambda: MESH.masked(X > 9), "keeps nothing"),
        (lambda: PROCESS.average(X > 9), "no vertex"),
        (lambda: PROCESS.average(level=95), "between 0 and 1"),
        (lambda: PROCESS.probability(), "above= or below="),
        (lambda: PROCESS.suggest(3, [1, 2]), "only 2 valid candidates"),
        (
            lambda: mk.rectangle(3, 3).locate_facing([[0.5, 0.5, 0]], [[0, 0, -1]]),
            "matches its normal",
        ),
        (lambda: mk.rectangle(3, 3).locate_facing([[0.5, 0.5, 0]], [[0, 0, 0]]), "no direction"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()

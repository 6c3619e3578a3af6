"""The default priors, and the average over the hyperparameters' posterior."""

import itertools

import numpy as np
import pytest
from reference import STATIONARY, compute_dense_posterior, make_bumpy_sphere
from scipy import integrate, linalg, special, stats
from scipy.spatial.distance import cdist

import meshkernels as mk
from meshkernels.kernels.hyperparameters import (
    HyperparameterVector,
    make_lengthscale_parameter,
    make_variance_parameter,
)
from meshkernels.spaces.spacing import compute_spacing

pytestmark = pytest.mark.full_averaging

MESH = make_bumpy_sphere(2)
RATE = -np.log(0.05)


def fit_stationary(kernel, rows, values, **options):
    return mk.GaussianProcess(kernel, **STATIONARY, **options).fit(rows, values)


def compute_coverage(process, field, points=slice(None)):
    lower, upper = process.predict_interval()
    return np.mean(((lower < field) & (field < upper))[points])


def test_priors_have_their_stated_tail_probabilities():
    sites = MESH.locate()

    def integrate_prior(parameter, lower, upper):
        vector = HyperparameterVector([parameter])
        grid = np.linspace(np.log(lower), np.log(upper), 10_000)
        return integrate.trapezoid(np.exp(vector.compute_log_prior(grid[:, None])), grid)

    lengthscale = make_lengthscale_parameter(MESH, sites)
    short = integrate_prior(lengthscale, 1e-3, compute_spacing(sites) / 2)
    assert short / integrate_prior(lengthscale, 1e-3, 1e8) == pytest.approx(0.05, rel=1e-3)
    variance = make_variance_parameter(4.0)
    large = integrate_prior(variance, 20**2, 1e7)
    assert large / integrate_prior(variance, 1e-14, 1e7) == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize(("count", "error"), [(10, 0), (40, 0), (20, 0.1)])
def test_intervals_match_a_dense_quadrature(count, error, rng):
    rows = rng.choice(MESH.size, count, replace=False)
    targets = np.arange(0, MESH.size, 5)
    values = mk.Matern(MESH, 1.5, 1).sample(1, rows, rng)[0] + rng.normal(0, 0.2, count)
    process = mk.GaussianProcess(mk.Euclidean(MESH, "exponential"), **STATIONARY)
    process.fit(rows, values, error)

    points = MESH.vertices[np.append(rows, targets)]
    distances = cdist(points, points)
    parameter = make_lengthscale_parameter(MESH, MESH.locate(rows))
    min_range = compute_spacing(MESH.locate(rows))
    stds = values.std() * np.geomspace(0.01, 15, 15)
    log_weights, moments = [], []
    for lengthscale, std, noise in itertools.product(
        np.geomspace(*parameter.bounds, 12), stds, stds
    ):
        *moment, log_likelihood = compute_dense_posterior(
            std**2 * np.exp(-distances / lengthscale),
            np.arange(count),
            values,
            np.hypot(noise, error),
        )
        # In two dimensions the inverse range is exponential, as both standard deviations are.
        scaled = RATE * np.array(
            [min_range / (2 * lengthscale), *np.divide([std, noise], 10 * values.std())]
        )
        log_weights.append(log_likelihood + np.sum(np.log(scaled) - scaled))
        moments.append(np.array(moment)[:, count:])
    means, stds = np.swapaxes(moments, 0, 1)
    lower, upper = process.predict_interval(targets, 0.9)
    for quantile, level in ((lower, 0.05), (upper, 0.95)):
        actual = special.softmax(log_weights) @ stats.norm.cdf(quantile, means, stds)
        assert np.sqrt(np.mean((actual - level) ** 2)) < 0.015


@pytest.mark.parametrize("count", [12, 30])
def test_unknown_variance_gives_students_interval_at_no_further_factor(count, rng):
    values = rng.normal(size=count)
    process = mk.GaussianProcess(mk.Matern(MESH, 1, 0.5), 0, **STATIONARY).fit(range(count), values)
    assert len(process.model_.latent.components) == 1
    unit = mk.GaussianProcess(mk.Matern(MESH, 1, 0.5, 1), 0).fit(range(count), values)
    mean, std = unit.predict([100], True)
    precision = np.linalg.inv(unit.kernel_(range(count)))
    residuals = values - unit.mean_
    # The prior is nearly flat in the standard deviation, which costs one more degree of freedom.
    scale = std * np.sqrt(residuals @ precision @ residuals / (count - 2))
    actual = np.ravel(process.predict_interval([100])) - mean
    np.testing.assert_allclose(actual, stats.t.interval(0.95, count - 2, 0, scale[0]), rtol=0.03)


def test_shared_factors_give_each_kernel(rng):
    kernels = [mk.Matern(MESH, *values) for values in ((0.3, 0.3, 1), (4, 0.6, 2), (1, 5, 3))]
    shared = kernels[0].share_factors(kernels)
    for actual, expected in zip(shared, kernels, strict=True):
        root = actual.make_sampler(MESH.locate()).apply(np.eye(MESH.size))
        for matrix in (actual(), root @ root.T):
            np.testing.assert_allclose(linalg.eigvalsh(matrix, expected()), 1, atol=0.02)
    assert len({id(kernel._unscaled._operator.panels) for kernel in shared}) == 1


def test_pure_noise_gives_a_flat_field(rng):
    mesh = mk.icosphere(3)
    process = mk.GaussianProcess(mesh).fit(rng.choice(mesh.size, 300), rng.normal(size=300))
    assert process.noise_std_ == pytest.approx(1, abs=0.12)
    assert process.predict().std() < 0.15
    assert compute_coverage(process, 0) > 0.95


def test_labels_without_a_pattern_get_their_frequency(rng):
    mesh = mk.icosphere(3)
    classifier = mk.GaussianProcessClassifier(mk.Matern(mesh))
    classifier.fit(rng.choice(mesh.size, 200, replace=False), rng.random(200) < 0.3)
    np.testing.assert_allclose(classifier.predict_proba()[:, 1], 0.3, atol=0.1)


@pytest.mark.xfail(reason="the default prior disfavors a range below the spacing: 86%", strict=True)
def test_intervals_cover_with_twelve_observations(rng):
    coverages = []
    mesh = make_bumpy_sphere()
    for field in mk.Matern(mesh, 1.5, 0.5).sample(15, rng=rng):
        rows = rng.choice(mesh.size, 12)
        process = fit_stationary(mk.Matern(mesh), rows, field[rows] + rng.normal(0, 0.1, 12))
        coverages.append(compute_coverage(process, field))
    assert np.mean(coverages) > 0.9


@pytest.mark.xfail(
    reason="the default prior disfavors a range far beyond a patch: 88%", strict=True
)
def test_intervals_cover_far_from_a_tight_cluster(rng):
    mesh = mk.icosphere(3)
    heights = mesh.vertices @ mesh.vertices[0]
    rows = np.flatnonzero(heights > 0.93)
    coverages = []
    for field in mk.Matern(mesh, 1.5, 1).sample(25, rng=rng):
        values = field[rows] + rng.normal(0, 0.03, len(rows))
        coverages.append(
            compute_coverage(fit_stationary(mk.Matern(mesh), rows, values), field, heights < 0.7)
        )
    assert np.mean(coverages) > 0.9


def test_average_is_invariant_to_numbering_rotation_and_units(rng):
    rows = np.argsort(-MESH.vertices[:, 2])[:20]
    values = np.sin(4 * MESH.vertices[rows, 0]) + rng.normal(0, 0.05, 20)
    expected = fit_stationary(mk.Matern(MESH), rows, values).predict_interval()
    order = rng.permutation(MESH.size)
    mesh = mk.Mesh(100 * MESH.vertices[order, ::-1], np.argsort(order)[MESH.faces])
    process = fit_stationary(mk.Matern(mesh), np.argsort(order)[rows[::-1]], 1e3 * values[::-1])
    np.testing.assert_allclose(
        np.divide(process.predict_interval(), 1e3), np.take(expected, order, 1), atol=1e-3
    )


def test_iterative_solver_averages_too(rng):
    values = np.sin(3 * MESH.vertices[:15, 0]) + rng.normal(0, 0.1, 15)
    actual, expected = (
        fit_stationary(mk.Matern(MESH), range(15), values, engine=engine).predict(None, True)
        for engine in ("iterative", "dense")
    )
    np.testing.assert_allclose(actual, expected, atol=0.02)

"""Mixtures of normals, and the queries that return their quantiles and covariances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compute_dense_kernel, make_bumpy_sphere
from scipy import stats

import meshkernels as mk
from meshkernels.gp.likelihoods import Likelihood
from meshkernels.gp.marginals import MixtureMarginals

pytestmark = pytest.mark.full_averaging

MESH = make_bumpy_sphere(2)
ROWS = np.random.default_rng(0).permutation(MESH.size)[:12]
VALUES = np.sin(2 * MESH.vertices[ROWS, 0])
COMPONENTS = st.tuples(st.floats(0.01, 1), st.floats(-50, 50), st.floats(1e-3, 100))


@given(st.lists(COMPONENTS, min_size=1, max_size=6), st.floats(1e-6, 1 - 1e-6))
def test_mixture_matches_scipy(components, level):
    weights, means, stds = np.transpose(components)
    weights /= weights.sum()
    actual = MixtureMarginals(weights, means[:, None], stds[:, None])
    normals = [stats.Normal(mu=mean, sigma=std) for mean, std in zip(means, stds, strict=True)]
    expected = stats.Mixture(normals, weights=weights)
    quantile = actual.compute_quantile(level)
    assert expected.cdf(quantile) == pytest.approx(level, rel=1e-6)
    assert actual.compute_probability(-np.inf, quantile) == pytest.approx(level, rel=1e-6)
    assert actual.mean == pytest.approx(expected.mean())
    assert actual.std == pytest.approx(expected.standard_deviation())


@pytest.mark.parametrize("degrees_of_freedom", [4, 8, 32])
def test_noise_mixture_matches_students_distribution(degrees_of_freedom):
    weights, variances = Likelihood(degrees_of_freedom).make_mixture()
    actual = MixtureMarginals(weights, np.zeros(len(weights)), np.sqrt(variances))
    expected = stats.t(degrees_of_freedom, scale=np.sqrt(1 - 2 / degrees_of_freedom))
    for level in (0.6, 0.975, 0.9999):
        assert actual.compute_quantile(level) == pytest.approx(expected.ppf(level), rel=0.01)
    assert actual.std == pytest.approx(1, abs=0.005)


def test_fixed_parameters_give_the_textbook_interval_and_covariance():
    process = mk.GaussianProcess(mk.Matern(MESH, 1.5, 0.7, 1), 0.1, "zero").fit(ROWS, VALUES)
    prior = compute_dense_kernel(MESH, 1.5, 0.7)
    weights = np.linalg.solve(prior[np.ix_(ROWS, ROWS)] + 0.01 * np.eye(12), prior[ROWS])
    expected = prior - prior[ROWS].T @ weights + 0.01 * np.eye(MESH.size)
    mean, covariance = process.predict(return_cov=True, include_noise=True)
    np.testing.assert_allclose(mean, VALUES @ weights, atol=1e-3)
    np.testing.assert_allclose(covariance, expected, atol=1e-3)
    np.testing.assert_allclose(
        process.predict_interval(level=0.8, include_noise=True),
        stats.norm.interval(0.8, mean, np.sqrt(expected.diagonal())),
        atol=2e-3,
    )


@pytest.mark.parametrize("options", [{}, {"transform": "logit"}, {"local_variance": True}])
def test_queries_agree_with_samples(options):
    process = mk.GaussianProcess(mk.Matern(MESH), **options).fit(ROWS, 0.5 + VALUES / 3)
    assert len(process.model_.latent.components) > 1
    samples = process.sample(3000, rng=0)
    np.testing.assert_allclose(process.sample(5, rng=0), samples[:5], atol=1e-9)
    lower, upper = process.predict_interval(level=0.9)
    assert np.mean(samples < lower) == pytest.approx(0.05, abs=0.007)
    assert np.mean(samples > upper) == pytest.approx(0.05, abs=0.007)
    np.testing.assert_allclose(process.probability(above=0.6), np.mean(samples > 0.6, 0), atol=0.05)
    mean, covariance = process.predict(return_cov=True)
    np.testing.assert_allclose(
        [mean, covariance.diagonal() ** 0.5], process.predict(None, True), 1e-4
    )
    expected = np.cov(samples.T)
    assert np.linalg.norm(covariance - expected) < 0.25 * np.linalg.norm(expected)
    averages = samples @ MESH.mass / MESH.area
    assert process.average().std == pytest.approx(averages.std(), rel=0.15)


def test_covariance_has_an_axis_for_fields_and_nan_at_invalid_points():
    process = mk.GaussianProcess(mk.Matern(MESH, 1, 1, 1), 0.1)
    process.fit(ROWS, np.column_stack([VALUES, -VALUES]))
    mean, covariance = process.predict([MESH.vertices[0], [np.nan] * 3], return_cov=True)
    assert (mean.shape, covariance.shape) == ((2, 2), (2, 2, 2))
    assert np.isfinite(covariance).sum(axis=2).tolist() == [[2, 0], [0, 0]]
    with pytest.raises(mk.InputError, match="at most one"):
        process.predict(return_std=True, return_cov=True)
    with pytest.raises(mk.InputError, match="level must be between"):
        process.predict_interval(level=95)

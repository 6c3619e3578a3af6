"""Fields that are Gaussian on the scale of a transform."""

import numpy as np
import pytest
from scipy import stats

import meshkernels as mk

MESH = mk.icosphere(3)
LOG_FIELD = mk.Matern(MESH, 1.5, 0.6).sample(rng=4)[0]
ROWS = np.random.default_rng(5).choice(MESH.size, 150, replace=False)
VALUES = np.exp(LOG_FIELD[ROWS] + np.random.default_rng(6).normal(0, 0.1, 150))


def test_log_transform_gives_the_log_normal_posterior():
    kernel = mk.Matern(MESH, 1.5, 0.6, 1)
    process = mk.GaussianProcess(kernel, 0.1, transform="log").fit(ROWS, VALUES, 0.05 * VALUES)
    latent = mk.GaussianProcess(kernel, 0.1).fit(ROWS, np.log(VALUES), 0.05)
    mean, std = latent.predict(return_std=True)
    expected = stats.lognorm(std, scale=np.exp(mean))
    np.testing.assert_allclose(process.predict(None, True), [expected.mean(), expected.std()])
    np.testing.assert_allclose(process.predict_interval(), expected.interval(0.95))
    np.testing.assert_allclose(process.probability(above=-1, below=2), expected.cdf(2), atol=1e-12)
    covariance = np.expm1(latent.predict(return_cov=True)[1]) * np.outer(*[expected.mean()] * 2)
    np.testing.assert_allclose(process.predict(return_cov=True)[1], covariance, atol=1e-9)
    assert process.mean_ == pytest.approx(np.exp(latent.mean_))
    assert process.log_marginal_likelihood_ == pytest.approx(
        latent.log_marginal_likelihood_ - np.log(VALUES).sum()
    )
    average = process.average()
    assert average.mean == pytest.approx(expected.mean() @ MESH.mass / MESH.area, rel=0.005)
    assert average.std == pytest.approx(
        np.sqrt(MESH.mass @ covariance @ MESH.mass) / MESH.area, rel=0.08
    )


def test_gradient_under_a_transform_matches_its_samples():
    process = mk.GaussianProcess(mk.Matern(MESH, 2.5, 1, 1), 0.1, transform="log").fit(ROWS, VALUES)
    stencil = mk.spaces.stencil.make_gradient_stencil(MESH.locate(), 0)
    samples = stencil.apply(process.sample(500, stencil.sites, rng=0).T)
    gradient = process.gradient(scale=0)
    assert np.linalg.norm(gradient.mean - samples.mean(axis=2)) < 0.1 * np.linalg.norm(
        gradient.mean
    )
    assert np.median(gradient.std / samples.std(axis=2).clip(1e-9)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_log_normal_field_stays_positive_by_default(unit):
    process = mk.GaussianProcess(MESH).fit(ROWS, unit * VALUES)
    assert (process.transform_, process.likelihood_) == ("log", "gaussian")
    lower, upper = np.divide(process.predict_interval(), unit)
    assert (lower > 0).all()
    assert 0.9 < np.mean((lower < np.exp(LOG_FIELD)) & (np.exp(LOG_FIELD) < upper)) < 0.99
    share = process.share(above=3 * unit, draws=200)
    assert share.low < np.average(np.log(3) < LOG_FIELD, weights=MESH.mass) < share.high
    with pytest.raises(mk.InputError, match="needs transform='log'"):
        mk.GaussianProcess(2 * process.kernel_).fit(ROWS, VALUES)
    refit = mk.GaussianProcess(process.kernel_, process.noise_std_, transform="log")
    np.testing.assert_allclose(
        refit.fit(ROWS, unit * VALUES).predict(), process.predict(), rtol=0.1
    )


@pytest.mark.parametrize(
    ("variance", "options", "errors"),
    [
        (2, {}, None),
        (None, {"noise_std": 0.1}, None),
        (None, {"mean": "zero"}, None),
        (None, {"covariates": MESH.vertices[:, 0]}, None),
        (None, {}, 0.1),
    ],
)
def test_log_is_not_chosen_if_anything_is_in_the_units_of_the_values(variance, options, errors):
    kernel = mk.Matern(MESH, 1.5, 0.6, variance)
    process = mk.GaussianProcess(kernel, likelihood="gaussian", local_variance=False, **options)
    assert process.fit(ROWS, VALUES, errors).transform_ is None


def test_three_values_keep_a_mean_within_their_range():
    mean = mk.GaussianProcess(MESH).fit(ROWS[:3], [1e-3, 2, 4e3]).predict()
    assert mean.max() < 4e3


@pytest.mark.parametrize(("transform", "value"), [("log", 0), ("logit", 1)])
def test_value_outside_the_domain_raises(transform, value):
    with pytest.raises(mk.InputError, match=f"row 2 has {value}"):
        mk.GaussianProcess(MESH, transform=transform).fit(range(5), [np.nan, 0.5, value, 0.2, 0.3])

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import spatial, stats

import meshkernels as mk
from meshkernels.gp import diagnostics
from meshkernels.gp.marginals import MixtureMarginals
from meshkernels.spaces.spacing import compute_spacing

SPHERE = mk.Sphere()


@dataclass
class LogNormalMarginals:
    log_std: float

    def compute_quantile(self, level):
        return stats.lognorm.ppf(level, self.log_std)


def test_crps_matches_the_normal_closed_form():
    scores = np.linspace(-9, 9, 301)
    expected = scores * (2 * stats.norm.cdf(scores) - 1) + 2 * stats.norm.pdf(scores) - np.pi**-0.5
    normal = MixtureMarginals(np.ones(1), np.array([[5.0]]), np.array([[2.0]]))
    actual = diagnostics.compute_crps(normal, 5 + 2 * scores)
    np.testing.assert_allclose(actual / 2, expected, atol=0.005)


def test_crps_matches_the_lognormal_closed_form():
    # Baran and Lerch (2015).
    values, log_std = np.geomspace(0.05, 20, 50), 0.7
    scores = np.log(values) / log_std
    tail = stats.norm.cdf(scores - log_std) + stats.norm.cdf(log_std / np.sqrt(2)) - 1
    expected = values * (2 * stats.norm.cdf(scores) - 1) - 2 * np.exp(log_std**2 / 2) * tail
    actual = diagnostics.compute_crps(LogNormalMarginals(log_std), values)
    np.testing.assert_allclose(actual, expected, atol=0.005)


def test_leave_one_out_scores_match_refits(rng):
    points, values = SPHERE.sample(12, rng), rng.normal(size=12)
    process = mk.GaussianProcess(mk.Euclidean(SPHERE, nu=1.5, lengthscale=0.8, variance=0.3), 0.2)
    means, stds = np.hstack(
        [
            process.fit(points[mask], values[mask]).predict(points[~mask], True, include_noise=True)
            for mask in ~np.eye(12, dtype=bool)
        ]
    )
    actual = diagnostics.score_leave_one_out(process.fit(points, values).model_)
    np.testing.assert_allclose(actual.pit_values, stats.norm.cdf(values, means, stds), atol=1e-9)
    assert actual.scores.rmse == pytest.approx(np.sqrt(np.mean((values - means) ** 2)))
    assert actual.scores.coverage == np.mean(np.abs(values - means) < 1.96 * stds) < 1
    assert actual.local_coverage is None
    assert diagnostics.score_leave_one_out(process.fit(points[:1], values[:1]).model_) is None


def test_rough_observations_match_a_dense_ranking(rng):
    sites = SPHERE.locate(SPHERE.sample(500, rng))
    squared_scores = rng.chisquare(1, 500)
    distances = spatial.distance.cdist(sites.positions, sites.positions) / compute_spacing(sites)
    is_inside = (distances >= 1.5) & (distances <= 3.5)
    expected = np.argsort(is_inside @ squared_scores / is_inside.sum(axis=1))[-100:]
    assert set(diagnostics.find_rough_observations(sites, squared_scores)) == set(expected)


@pytest.mark.parametrize(
    ("space", "replicate_count"), [(mk.FlatTorus(np.eye(2)), 1), (SPHERE, 1), (SPHERE, 6)]
)
def test_rough_observations_are_in_the_rough_region(space, replicate_count, rng):
    sites = space.locate(space.sample(600, rng).repeat(replicate_count, axis=0))
    heights = space.get_search_coordinates(sites)[:, 0]
    is_rough = heights > np.median(heights)
    squared_scores = np.where(is_rough, 9, 1) * rng.chisquare(1, len(sites))
    squared_scores[0] = np.nan
    indices = diagnostics.find_rough_observations(sites, squared_scores)
    assert len(indices) == pytest.approx(len(sites) / 5, rel=0.02)
    assert is_rough[indices].mean() > 0.95


def test_local_coverage_separates_correct_and_wrong_models(rng):
    points = SPHERE.sample(400, rng)
    kernel = mk.Euclidean(SPHERE, nu=1.5, lengthscale=0.4, variance=1.0)
    covariance = kernel(points) + 0.1**2 * np.eye(400)
    values = np.linalg.cholesky(covariance) @ rng.normal(size=(400, 50))
    process = mk.GaussianProcess(kernel, 0.1)

    def compute_mean_local_coverage(values):
        model = process.fit(points, values).model_
        results = [diagnostics.score_leave_one_out(model, field) for field in range(50)]
        return np.mean([result.local_coverage for result in results])

    # The mean over 50 fields has a standard error of 0.0045.
    assert compute_mean_local_coverage(values) == pytest.approx(0.95, abs=0.015)
    # The variance averages to one over the sphere.
    scales = np.sqrt(3) * points[:, 2:]
    assert compute_mean_local_coverage(scales * values) < 0.85


@pytest.mark.parametrize("center_count", [500, 20])
def test_variogram_matches_the_average_over_fields(center_count, rng, monkeypatch):
    monkeypatch.setattr(diagnostics, "_VARIOGRAM_CENTER_COUNT", center_count)
    points, errors = SPHERE.sample(150, rng), rng.uniform(0, 0.6, 150)
    kernel = mk.Euclidean(SPHERE, nu=1.5, lengthscale=0.3, variance=2.0)
    covariance = kernel(points) + np.diag(0.3**2 + errors**2)
    values = np.linalg.cholesky(covariance) @ rng.normal(size=(150, 100)) + 30 * points[:, :1]
    process = mk.GaussianProcess(kernel, 0.3, covariates=lambda positions: positions[:, 0])
    model = process.fit(points, values, errors).model_
    variograms = [diagnostics.compute_variogram(model, field) for field in range(100)]
    empirical = np.mean([variogram.empirical for variogram in variograms], axis=0)
    np.testing.assert_allclose(empirical, variograms[0].expected, rtol=0.12)
    assert empirical[-1] > 2 * empirical[0]

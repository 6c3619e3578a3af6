"""Student-t noise: its approximation, and when it is chosen."""

import numpy as np
import pytest
from reference import STATIONARY
from scipy import special

import meshkernels as mk

pytestmark = pytest.mark.full_averaging

MESH = mk.icosphere(3)
FIELD = mk.Matern(MESH, 1.5, 0.6).sample(rng=1)[0]
ROWS = np.random.default_rng(2).choice(MESH.size, 200, replace=False)
VALUES = FIELD[ROWS] + np.random.default_rng(3).normal(0, 0.1, 200)


def fit_default(values, **options):
    return mk.GaussianProcess(mk.Matern(MESH), **options).fit(ROWS, values)


def compute_rmse(process, field=FIELD):
    return np.sqrt(np.mean((process.predict() - field) ** 2))


@pytest.mark.parametrize("noise_std", [0.05, 0.7])
def test_expectation_propagation_matches_gibbs_sampling(noise_std, rng):
    count = 40
    kernel = mk.Matern(MESH, 1.5, 1.2, 1)
    points = np.arange(count + 20)
    prior = kernel(points)
    values = (
        kernel.sample(1, points[:count], rng)[0] + noise_std * rng.standard_t(4, count) / 2**0.5
    )
    values[:2] += [8, -30]
    process = mk.GaussianProcess(kernel, noise_std, "zero", likelihood="student_t")
    process.fit(points[:count], values)

    # Each noise variance in turn, on a grid and with the field integrated out.
    shape = process.model_.latent.likelihood.degrees_of_freedom / 2
    ratios = np.exp(np.arange(-4, 46, 0.25))
    weights = 0.95 * special.softmax(-shape * np.log(ratios) - (shape - 1) / ratios)
    weights += 0.05 * (ratios > 10) / np.sum(ratios > 10)
    variances = np.full(count, noise_std**2)
    means, second_moments = [], []
    for _ in range(400):
        precision = np.linalg.inv(prior[:count, :count] + np.diag(variances))
        for i in range(count):
            others = np.delete(np.arange(count), i)
            inverse = (precision - np.outer(precision[i], precision[i]) / precision[i, i])[
                np.ix_(others, others)
            ]
            coefficients = inverse @ prior[i, others]
            totals = prior[i, i] - coefficients @ prior[i, others] + noise_std**2 * ratios
            residual = values[i] - coefficients @ values[others]
            log_weights = np.log(weights) - (np.log(totals) + residual**2 / totals) / 2
            index = np.argmax(log_weights + rng.gumbel(size=len(ratios)))
            variances[i] = noise_std**2 * ratios[index]
            column = np.insert(-coefficients, i, 1)
            precision = np.outer(column, column) / totals[index]
            precision[np.ix_(others, others)] += inverse
        means.append(prior[:, :count] @ precision @ values)
        second_moments.append(
            means[-1] ** 2 + np.diag(prior - prior[:, :count] @ precision @ prior[:count])
        )
    expected_mean = np.mean(means[20:], axis=0)
    expected_std = np.sqrt(np.mean(second_moments[20:], axis=0) - expected_mean**2)
    mean, std = process.predict(points, True)
    assert np.sqrt(np.mean(((mean - expected_mean) / expected_std) ** 2)) < 0.1
    assert np.median(std / expected_std) == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    "offsets", [10 * np.resize([1, -1], 10), np.full(10, 10), [1e6]], ids=["both", "above", "one"]
)
def test_outliers_leave_the_fit_as_it_is_without_them(offsets):
    values = VALUES + 20
    values[: len(offsets)] += offsets
    process = fit_default(values)
    expected = fit_default(np.where(np.arange(200) < len(offsets), np.nan, values), **STATIONARY)
    assert (process.likelihood_, process.transform_) == ("student_t", None)
    assert np.flatnonzero(process.outliers()).tolist() == list(range(len(offsets)))
    assert compute_rmse(process, FIELD + 20) < 1.03 * compute_rmse(expected, FIELD + 20)
    assert process.noise_std_ == pytest.approx(expected.noise_std_, rel=0.1)
    std_ratios = process.predict(None, True)[1] / expected.predict(None, True)[1]
    assert np.median(std_ratios) == pytest.approx(1, abs=0.07)


def test_skewed_noise_keeps_its_mean(rng):
    noise = rng.lognormal(0, 1, 200)
    process = fit_default(FIELD[ROWS] + noise - noise.mean())
    assert process.likelihood_ == "gaussian"
    assert abs(np.mean(process.predict() - FIELD)) < 0.15


@pytest.mark.parametrize("kind", ["counts", "ties", "known noise"])
def test_student_t_is_not_chosen_where_its_assumptions_fail(kind, rng):
    values = {"counts": rng.poisson(3, 200), "ties": VALUES.clip(0), "known noise": VALUES}[kind]
    noise_std = 0.1 if kind == "known noise" else None
    assert (
        fit_default(values + 50 * (ROWS[0] == ROWS), noise_std=noise_std).likelihood_ == "gaussian"
    )


@pytest.mark.parametrize("outlier_count", [0, 4])
def test_narrow_peak_that_neighbors_support_survives(outlier_count, rng):
    distances = np.linalg.norm(MESH.vertices - MESH.vertices[ROWS[-1]], axis=1)
    field = 0.2 * MESH.vertices[:, 0] - 3 * np.exp(-((distances / 0.3) ** 4))
    values = field[ROWS] + rng.normal(0, 0.02, 200)
    values[:outlier_count] += 30
    process = fit_default(values)
    assert process.predict(ROWS[-1:]) == pytest.approx(field[ROWS[-1]], abs=0.3)
    assert compute_rmse(process, field) < 0.2


def test_pit_past_a_threshold_selects_the_gaussian_fit():
    values = np.append(np.nan, VALUES[1:])
    values[7] -= 12
    process = fit_default(values)
    gaussian = fit_default(values, likelihood="gaussian")
    assert process.likelihood_ == "student_t"
    assert process.outliers()[7]
    with pytest.warns(UserWarning, match=r"rows \[7\] are past the threshold"):
        np.testing.assert_allclose(process.probability(below=-4), gaussian.probability(below=-4))
    with pytest.warns(UserWarning, match=r"rows \[7\]"):
        assert process.share(below=-4, draws=50) == gaussian.share(below=-4, draws=50)
    assert process.select_threshold_fit(4, np.inf)[0] is process
    requested = fit_default(values, likelihood="student_t")
    assert requested.probability(below=-4).max() < 1e-3


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.column_stack([VALUES, VALUES]), {}, "a fit for each field"),
        (VALUES, {"noise_std": 0}, "noise_std above zero"),
    ],
)
def test_invalid_student_t_fit_raises(values, options, message):
    with pytest.raises(mk.InputError, match=message):
        fit_default(values, likelihood="student_t", **options)

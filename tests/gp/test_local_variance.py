"""The local variance: its approximations, and its effect on intervals."""

import numpy as np
import pytest
from reference import STATIONARY
from scipy import special, stats
from scipy.spatial.distance import cdist

import meshkernels as mk
from meshkernels.gp.inference.log_variance import LogVarianceModel, LogVariancePrior
from meshkernels.linalg.neighbor_process import find_earlier_neighbors

MESH = mk.icosphere(4)
IS_ROUGH = MESH.vertices[:, 2] > 0.8


def sample_uneven_field(rng):
    """Return a field with five times the amplitude on a tenth of the area."""
    amplitudes = 1 + 4 * special.expit(30 * (MESH.vertices[:, 2] - 0.8))
    return amplitudes * mk.Matern(MESH, 1, 0.3).sample(rng=rng)[0]


def test_neighbor_process_approximates_the_exponential_covariance(rng):
    points = rng.random((300, 2))
    root = find_earlier_neighbors(points).build_root(0.2).toarray()
    expected = np.exp(-cdist(points, points) / 0.2)
    divergence = (np.trace(root @ expected @ root.T) - 300) / 2
    divergence -= np.log(root.diagonal()).sum() + np.linalg.slogdet(expected).logabsdet / 2
    assert 0 < divergence < 0.01 * 300


@pytest.mark.parametrize("fraction", [1, 0.6])
def test_laplace_approximation_matches_elliptical_slice_sampling(fraction, rng):
    points = rng.random((60, 2))
    covariance = 0.8**2 * np.exp(-cdist(points, points) / 0.4) + 2**2
    root = np.linalg.cholesky(covariance)
    scores = rng.standard_t(10, 60) * np.exp(points[:, 0])

    def compute_log_likelihood(log_variances):
        variances = 1 - fraction + fraction * np.exp(log_variances)
        return -np.sum(np.log(variances) + 11 * np.log1p(scores**2 / variances / 10), axis=-1) / 2

    samples = [np.zeros(60)]
    for _ in range(5000):
        threshold = compute_log_likelihood(samples[-1]) - rng.exponential()
        direction = root @ rng.normal(size=60)
        angle = rng.uniform(0, 2 * np.pi)
        bracket = [angle - 2 * np.pi, angle]
        while (
            compute_log_likelihood(trial := samples[-1] * np.cos(angle) + direction * np.sin(angle))
            < threshold
        ):
            bracket[int(angle > 0)] = angle
            angle = rng.uniform(*bracket)
        samples.append(trial)
    model = LogVarianceModel(points, scores[:, None] ** 2, np.full(60, fraction), 60)
    prior = LogVariancePrior(0.4, 0.8, 10)
    means, _, variances = model.compute_moments(prior)
    errors = (means[model.cells] - np.mean(samples, axis=0)) / np.std(samples, axis=0)
    assert np.sqrt(np.mean(errors**2)) < 0.3
    assert np.sqrt(variances).mean() == pytest.approx(np.std(samples, axis=0).mean(), rel=0.15)

    log_likelihoods = compute_log_likelihood(rng.normal(size=(40_000, 60)) @ root.T)
    expected = special.logsumexp(log_likelihoods, b=1 / 40_000) + 60 * stats.t.logpdf(0, 10)
    assert model.find_mode(prior).log_evidence == pytest.approx(
        expected - stats.norm.logpdf(scores).sum(), abs=1
    )


@pytest.mark.parametrize("known_noise", [False, True])
def test_intervals_cover_where_the_amplitude_is_five_times_larger(known_noise, rng):
    field = sample_uneven_field(rng)
    rows = rng.choice(MESH.size, 600, replace=False)
    values = field[rows] + rng.normal(0, 0.2, 600)
    noise_std = 0.2 if known_noise else None
    coverages = []
    for options in (STATIONARY, {}):
        process = mk.GaussianProcess(mk.Matern(MESH), noise_std, **options).fit(rows, values)
        lower, upper = process.predict_interval()
        is_covered = (lower < field) & (field < upper)
        coverages.append([is_covered[IS_ROUGH].mean(), is_covered[~IS_ROUGH].mean()])
    assert coverages[0][0] < 0.7
    assert coverages[1][0] > 0.85
    assert 0.92 < coverages[1][1] < 0.98
    variances = process.local_variance_
    assert np.median(variances[IS_ROUGH]) > 8 * np.median(variances[~IS_ROUGH])
    assert not process.outliers()[~IS_ROUGH[rows]].any()
    if known_noise:
        field_std, total_std = (process.predict(rows, True, noisy)[1] for noisy in (False, True))
        np.testing.assert_allclose(total_std**2 - field_std**2, 0.2**2)


def test_quiet_side_of_a_thin_wall_does_not_narrow_the_other(rng):
    wall = mk.Mesh(MESH.vertices * [1, 1, 0.01], MESH.faces)
    x, _, z = MESH.vertices.T
    rows = rng.choice(np.flatnonzero(z > 0.3), 400, replace=False)
    amplitudes = np.exp(-2 * np.cos(4 * x))
    values = amplitudes[rows] * mk.Matern(wall, 1, 0.1).sample(1, rows, rng)[0]
    variances = mk.GaussianProcess(mk.Matern(wall)).fit(rows, values).local_variance_
    is_central = (np.abs(x) < 0.15) & (np.abs(z) > 0.9)
    assert np.median(variances[is_central & (z > 0)]) < 0.05
    assert np.median(variances[is_central & (z < 0)]) > 0.2


@pytest.mark.parametrize(
    ("space", "engine"),
    [
        (mk.Sphere(), "iterative"),
        (mk.FlatTorus(np.eye(2)), "auto"),
        (mk.path_graph(300).graph, "auto"),
    ],
    ids=["sphere", "torus", "graph"],
)
def test_local_variance_serves_every_space_and_solver(space, engine, rng):
    is_graph = isinstance(space, mk.Graph)
    points = np.arange(300) if is_graph else space.sample(300, rng)
    coordinates = points if is_graph else points[:, 0]
    is_rough = coordinates > np.median(coordinates)
    lengthscale = 3 if is_graph else 0.1
    kernel = mk.Matern(space, 1, lengthscale, modes=None if engine == "iterative" else 150)
    values = (kernel.sample(1, points, rng)[0] + rng.normal(0, 0.3, 300)) * np.where(is_rough, 6, 1)
    variances = mk.GaussianProcess(kernel, engine=engine).fit(points, values).local_variance_
    assert np.median(variances[is_rough]) > 8 * np.median(variances[~is_rough])

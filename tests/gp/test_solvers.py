import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compute_dense_kernel, compute_dense_posterior, make_bumpy_sphere

import meshkernels as mk
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.gp import fitting
from meshkernels.gp.inference import blocks
from meshkernels.gp.solvers import iterative, local_variances, selection
from meshkernels.kernels.backends import rational

MESH = make_bumpy_sphere(4)
SPHERE = mk.Sphere()
ROWS = np.random.default_rng(0).permutation(MESH.size)[:1200]
POINTS = SPHERE.sample(1500, 0)
TARGETS = SPHERE.sample(600, 1)


def compute_rms(values):
    return np.sqrt(np.mean(values**2))


def fit_dense_and_other(kernel, points, noise, engine, errors=None):
    values = (
        7 + kernel.sample(1, points, 1)[0] + np.random.default_rng(2).normal(0, noise, len(points))
    )
    return [
        mk.GaussianProcess(kernel, noise, engine=name).fit(points, values, errors)
        for name in ("dense", engine)
    ]


def make_small_world_graph(size):
    rng = np.random.default_rng(0)
    ring = np.column_stack([np.arange(size), (np.arange(size) + 1) % size])
    return mk.Graph.from_edges(np.vstack([ring, rng.integers(0, size, (size // 3, 2))]))


CASES = {
    "rough": (mk.Matern(MESH, 0.5, 0.5, 1), ROWS, 0.1, None),
    "smooth and precise": (mk.Matern(MESH, 2.5, 0.5, 1), ROWS, 1e-3, None),
    "denoising": (mk.Matern(MESH, 1.5, 0.8, 1), np.arange(MESH.size), 2.0, None),
    "half observed": (
        mk.Matern(MESH, 1.5, 0.5, 1),
        np.flatnonzero(MESH.vertices[:, 0] < 0),
        0.05,
        None,
    ),
    "sum": (
        mk.Matern(MESH, 1, 0.3, 1) + 2 * mk.Euclidean(MESH, nu=2, lengthscale=1, variance=1),
        ROWS,
        0.1,
        None,
    ),
    "sphere": (mk.Matern(SPHERE, 1.5, 0.4, 1), POINTS, 0.02, TARGETS),
    "flat torus": (
        mk.Matern(mk.FlatTorus(np.eye(2)), 1, 0.1, 1),
        POINTS[:900, :2],
        0.1,
        TARGETS[:, :2],
    ),
    "small world": (mk.Matern(make_small_world_graph(1000), 2, 3, 1), np.arange(700), 0.1, None),
}


@pytest.mark.parametrize("name", CASES)
def test_iterative_solver_matches_dense(name):
    kernel, points, noise, targets = CASES[name]
    dense, approximate = fit_dense_and_other(kernel, points, noise, "iterative")
    (expected, expected_std), (mean, std) = (
        p.predict(targets, return_std=True) for p in (dense, approximate)
    )
    assert compute_rms((mean - expected) / expected_std) < 0.005
    assert compute_rms(std / expected_std - 1) < 0.03
    (expected, expected_std), (mean, std) = dense.leave_one_out(), approximate.leave_one_out()
    assert (
        compute_rms((mean - expected) / expected_std) < 0.07
        and compute_rms(std / expected_std - 1) < 0.03
    )
    if name != "small world":
        assert approximate.log_marginal_likelihood_ == pytest.approx(
            dense.log_marginal_likelihood_, abs=1
        )


def test_summaries_match_between_solvers():
    dense, approximate = fit_dense_and_other(
        *CASES["rough"][:3], "iterative", np.linspace(0, 0.2, len(ROWS))
    )
    np.testing.assert_allclose(approximate.average(), dense.average(), rtol=1e-3)
    np.testing.assert_allclose(approximate.sample(2, rng=0), dense.sample(2, rng=0), atol=1e-3)
    np.testing.assert_allclose(
        approximate.predict([4, 5], True), dense.predict([4, 5], True), rtol=1e-4
    )
    assert (
        compute_rms(approximate.gradient(ROWS[:200]).std / dense.gradient(ROWS[:200]).std - 1)
        < 0.02
    )


def test_standard_deviations_survive_mesh_coarsening(monkeypatch):
    monkeypatch.setattr(rational, "_MIN_UNKNOWNS_TO_COARSEN", 0)
    monkeypatch.setattr(iterative, "_MIN_OBSERVATIONS_TO_COARSEN", 0)
    monkeypatch.setattr(iterative, "_MAX_ERRORS", {1.5: 0.05})
    monkeypatch.setattr(local_variances, "_MAX_BLOCK_OBSERVATIONS", 100)
    kernel = mk.Matern(MESH, 1, 0.5, 1)
    assert kernel.coarsen_outside(MESH.locate([0]), 1) is not kernel
    expected, std = (
        p.predict(return_std=True)[1] for p in fit_dense_and_other(kernel, ROWS, 0.1, "iterative")
    )
    assert 0 < compute_rms(std / expected - 1) < 0.02


def test_inaccurate_standard_deviations_raise(monkeypatch):
    monkeypatch.setattr(iterative, "_MAX_ERRORS", {0.2: 0.05})
    monkeypatch.setattr(local_variances, "_MAX_BLOCK_OBSERVATIONS", 2)
    process = mk.GaussianProcess(mk.Heat(SPHERE, 0.3, 1), 1e-3, engine="iterative")
    with pytest.raises(mk.InputError, match="% off"):
        process.fit(POINTS, POINTS[:, 0]).predict(TARGETS[:60], return_std=True)


FEATURES = {
    "modes": lambda: mk.Matern(MESH, 1.5, 0.5, 1, modes=60),
    "inducing": lambda: mk.Inducing(mk.Matern(MESH, 1.5, 0.5, 1), np.arange(162)),
    "algebra": lambda: (
        3 * mk.Heat(MESH, 1, 1, modes=9) * mk.Heat(MESH, 2, 1, modes=4) + mk.Constant(MESH, 1)
    ),
}


@pytest.mark.parametrize("noise", [0.3, 1e-3])
@pytest.mark.parametrize("name", FEATURES)
def test_woodbury_matches_dense_to_round_off(name, noise):
    dense, features = fit_dense_and_other(
        FEATURES[name](), ROWS, noise, "auto", np.linspace(0, noise, len(ROWS))
    )
    assert features.engine_ == "woodbury"
    tolerance = 1e-11 / noise**2
    np.testing.assert_allclose(
        features.predict(return_std=True), dense.predict(return_std=True), rtol=tolerance
    )
    np.testing.assert_allclose(features.leave_one_out(), dense.leave_one_out(), rtol=tolerance)
    assert features.log_marginal_likelihood_ == pytest.approx(
        dense.log_marginal_likelihood_, rel=tolerance
    )
    np.testing.assert_allclose(features.gradient([3]).std, dense.gradient([3]).std, rtol=1e-3)


def test_inducing_points_give_the_nystrom_matrix():
    mesh = make_bumpy_sphere(2)
    gram = compute_dense_kernel(mesh, 1.5, 0.7)
    expected = gram[:, :40] @ np.linalg.solve(gram[:40, :40], gram[:40])
    actual = mk.Inducing(mk.Matern(mesh, 1.5, 0.7), [*range(40), 0])()
    np.testing.assert_allclose(actual, expected, atol=2e-4)


def test_many_observations_select_the_iterative_solver_and_recover_parameters(monkeypatch, rng):
    monkeypatch.setattr(fitting, "MAX_EXACT_OBSERVATIONS", 1000)
    monkeypatch.setattr(selection, "MAX_EXACT_OBSERVATIONS", 1000)
    monkeypatch.setattr(blocks, "_MAX_ESTIMATION_OBSERVATIONS", 3000)
    field = mk.Matern(MESH, 1.5, 0.3, 4).sample(1, rng=rng)[0]
    values = np.where(MESH.vertices[:, 2] > 0.6, np.nan, field + rng.normal(0, 0.3, MESH.size))
    process = mk.GaussianProcess(mk.Matern(MESH)).fit(None, values)
    assert process.engine_ == "iterative"
    estimates = {**process.kernel_.parameters(), "noise_std": process.noise_std_}
    for name, truth in zip(estimates, [1.5, 0.3, 4, 0.3], strict=True):
        assert abs(estimates[name] - truth) < 3 * process.standard_errors_[name] < truth
    mean, std = process.predict(return_std=True)
    assert 0.93 < np.mean(np.abs(mean - field) < 1.96 * std) < 0.97
    rows = np.flatnonzero(~np.isnan(values))
    expected = compute_dense_posterior(process.kernel_(), rows, values[rows], process.noise_std_)
    assert (
        compute_rms((mean - expected[0]) / std) < 0.01 and compute_rms(std / expected[1] - 1) < 0.02
    )


@given(st.integers(1, 700), st.integers(1, 30), st.integers(8, 60))
def test_vecchia_blocks_condition_each_point_once_on_earlier_points(count, coordinate_range, size):
    points = np.random.default_rng(count).integers(0, coordinate_range, (count, 2)).astype(float)
    seen = set()
    for indices, conditioning_count, _ in zip(
        *ClusterTree(points).build_blocks(size, 2), strict=True
    ):
        assert len(set(indices)) == len(indices) <= size + 6 * size**0.5
        assert seen & set(indices) == set(indices[:conditioning_count])
        seen |= set(indices)
    assert len(seen) == count


def test_coarsened_preconditioner_keeps_the_mean_exact(monkeypatch):
    monkeypatch.setattr(rational, "_MIN_UNKNOWNS_TO_COARSEN", 0)
    monkeypatch.setattr(iterative, "_MIN_UNKNOWNS_TO_COARSEN", 0)
    dense, approximate = fit_dense_and_other(
        mk.Matern(MESH, 1, 0.5, 1), np.arange(MESH.size), 0.2, "iterative"
    )
    np.testing.assert_allclose(approximate.predict(), dense.predict(), atol=1e-3)
    assert compute_rms(approximate.leave_one_out()[1] / dense.leave_one_out()[1] - 1) < 0.02
    assert approximate.log_marginal_likelihood_ == pytest.approx(
        dense.log_marginal_likelihood_, abs=0.005 * MESH.size
    )

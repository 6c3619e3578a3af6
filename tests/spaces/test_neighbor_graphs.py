import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, sparse, spatial

import meshkernels as mk
from meshkernels.geometry.affinity import GRAPH_KINDS

POINTS = np.random.default_rng(0).normal(size=(120, 3))
DISTANCES = spatial.distance.cdist(POINTS, POINTS)
RADII = np.sort(DISTANCES, axis=1)[:, 6]
WEIGHTS = {
    "knn": np.maximum.outer(RADII, RADII) >= DISTANCES,
    "mutual": np.minimum.outer(RADII, RADII) >= DISTANCES,
    "epsilon": DISTANCES <= 0.5,
    "gaussian": np.exp(-(DISTANCES**2) / 0.5),
    "self_tuning": np.exp(-(DISTANCES**2) / np.outer(RADII, RADII)),
}


@pytest.mark.parametrize("axis_count", [3, 40])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_weights_match_formulas(kind, axis_count):
    options = {"bandwidth": 0.5} if kind in ("epsilon", "gaussian") else {"n_neighbors": 6}
    points = np.pad(POINTS, ((0, 0), (0, axis_count - 3))) + 1e4
    graph = mk.NeighborGraph(points, kind, **options)
    expected = np.where(WEIGHTS[kind] >= 1e-3, WEIGHTS[kind], 0) * (1 - np.eye(120))
    if kind == "self_tuning":
        candidate_radii = np.sort(DISTANCES, axis=1)[:, 48]
        expected *= np.maximum.outer(candidate_radii, candidate_radii) >= DISTANCES
    np.testing.assert_allclose(graph.adjacency.toarray(), expected, atol=1e-8)


def test_weighted_knn_halves_nonmutual_edges_and_clamps_small_weights():
    edge_fractions = (WEIGHTS["knn"] * 1.0 + WEIGHTS["mutual"]) / 2 - np.eye(120)
    actual = mk.NeighborGraph(POINTS, "weighted_knn", 6).adjacency.toarray()
    np.testing.assert_allclose(actual, edge_fractions * (WEIGHTS["self_tuning"] ** 4).clip(1e-3))


@pytest.mark.parametrize(("axis_count", "degree"), [(2, 1), (3, 4), (30, 5)])
def test_b_matching_is_regular_and_nearly_optimal(axis_count, degree, rng):
    points = rng.normal(size=(70, axis_count))
    graph = mk.NeighborGraph(points, "b_matching", degree)
    assert (graph.degrees == degree).all()
    lengths = spatial.distance.pdist(points)
    endpoints = np.triu_indices(70, 1)
    coordinates = np.ravel(endpoints), np.tile(range(len(lengths)), 2)
    incidence = sparse.csr_array((np.ones(2 * len(lengths)), coordinates))
    constraints = incidence, degree, degree
    optimum = optimize.milp(lengths, integrality=1, bounds=(0, 1), constraints=constraints).fun
    assert optimum - 1e-6 < lengths @ graph.adjacency[endpoints] < 1.05 * optimum


@pytest.mark.parametrize("laplacian", ["uniform", "diffusion_map"])
@pytest.mark.parametrize("kind", GRAPH_KINDS)
def test_estimated_constant_recovers_sphere_spectrum(kind, laplacian):
    points = mk.Sphere(radius=50).sample(2000, 0)
    graph = mk.NeighborGraph(points, kind, 25 if kind == "self_tuning" else 60, laplacian=laplacian)
    assert graph.dim == 2
    assert graph.volume == pytest.approx(4 * np.pi * 2500, rel=0.1)
    assert graph.spectrum(4).values[1:].mean() * 2500 == pytest.approx(2, rel=0.25)


def test_gaussian_constant_matches_belkin_niyogi():
    graph = mk.NeighborGraph(POINTS, "gaussian", bandwidth=0.4, dim=2, volume=7, tolerance=1e-14)
    time = 0.4**2 / 2
    assert graph.constant == pytest.approx(7 / (120 * time * 4 * np.pi * time))


@pytest.mark.parametrize("kind", ["knn", "epsilon", "gaussian", "self_tuning"])
def test_diffusion_map_corrects_for_density(kind, rng):
    uniform_angles = rng.uniform(0, 2 * np.pi, 3000)
    angles = uniform_angles + 0.6 * np.sin(uniform_angles)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    corrected = mk.NeighborGraph(points, kind, 80, laplacian="diffusion_map").spectrum(5)
    uncorrected = mk.NeighborGraph(points, kind, 80, laplacian="uniform").spectrum(5)
    np.testing.assert_allclose(corrected.values[1:], [1, 1, 4, 4], rtol=0.08)
    assert linalg.subspace_angles(corrected.vectors[:, 1:3], points)[0] < 0.2 / 3
    assert linalg.subspace_angles(uncorrected.vectors[:, 1:3], points)[0] > 0.2


@pytest.mark.parametrize(("dim", "padding"), [(1, 0), (2, 0), (3, 20), (5, 0)])
def test_dimension_and_volume_are_estimated(dim, padding):
    sphere = mk.Sphere(dim, 2)
    points = np.pad(sphere.sample(4000, 0), ((0, 0), (0, padding)))
    points = np.vstack([points, points[:500]])
    assert mk.estimate_dimension(points) == pytest.approx(dim, rel=0.08)
    assert mk.estimate_volume(points) == pytest.approx(sphere.volume, rel=0.06)


@given(
    st.sampled_from(GRAPH_KINDS),
    st.integers(5, 40),
    st.integers(1, 4),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_laplacian_is_semidefinite_and_scales_with_units(kind, point_count, axis_count, scale):
    points = np.random.default_rng(point_count).normal(size=(point_count, axis_count))
    points = np.vstack([points, points[:1]])
    graph = mk.NeighborGraph(points, kind)
    scaled_graph = mk.NeighborGraph(points * scale, kind)
    stiffness = graph.stiffness.toarray()
    np.testing.assert_allclose(stiffness, stiffness.T)
    assert np.linalg.eigvalsh(stiffness)[0] > -1e-9 * stiffness.max()
    assert (graph.mass > 0).all()
    if kind in ("epsilon", "gaussian"):
        actual = scaled_graph.spectrum(3).values * scale**2
        np.testing.assert_allclose(actual, graph.spectrum(3).values, atol=1e-6)


def test_model_on_neighbor_graph_fits_and_round_trips(tmp_path):
    points = mk.Sphere().sample(800, 0)
    graph = pickle.loads(pickle.dumps(mk.NeighborGraph(points, "gaussian")))
    process = mk.GaussianProcess(mk.Matern(graph)).fit(np.arange(100), points[:100, 0])
    assert np.std(process.predict() - points[:, 0]) < 0.1
    mk.save_model(tmp_path / "model.npz", process)
    np.testing.assert_allclose(mk.load_model(tmp_path / "model.npz").predict(), process.predict())
    assert graph.distance([0]).max() == pytest.approx(np.pi, rel=0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.NeighborGraph(POINTS, n_neighbors=120), "fewer than the 120 points"),
        (lambda: mk.NeighborGraph(POINTS, tolerance=1), "tolerance is 1"),
        (lambda: mk.NeighborGraph(POINTS, bandwidth=1), "bandwidth is for"),
        (lambda: mk.NeighborGraph([[0, 1], [np.nan, 2]]), "point 1 is at"),
        (lambda: mk.NeighborGraph(np.ones((50, 2)), "epsilon"), "repeats"),
        (
            lambda: mk.NeighborGraph(np.arange(1e6)[:, None], "epsilon", bandwidth=2e4),
            "smaller bandwidth",
        ),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()


@pytest.mark.parametrize("axis_count", [3, 9, 15])
def test_stored_spectrum_loads_only_on_the_same_graph(tmp_path, rng, axis_count):
    points = rng.normal(size=(60, axis_count))
    spectrum = mk.NeighborGraph(points, "gaussian", bandwidth=2).spectrum(3)
    mk.save_spectrum(path := tmp_path / "a.npz", spectrum)
    loaded = mk.load_spectrum(path, mk.NeighborGraph(points, "gaussian", bandwidth=2))
    np.testing.assert_array_equal(loaded.vectors, spectrum.vectors)
    with pytest.raises(mk.FileError, match="another space"):
        mk.load_spectrum(path, mk.NeighborGraph(points, "gaussian", bandwidth=2.1))


@pytest.mark.parametrize("laplacian", ["diffusion_map", "normalized"])
def test_stored_spectrum_tolerates_round_off_in_weights(tmp_path, laplacian):
    graph, perturbed_graph, scaled_graph = (
        mk.NeighborGraph(POINTS * scale, "gaussian", bandwidth=0.8, laplacian=laplacian)
        for scale in (1, 1 + 1e-15, 1.001)
    )
    assert graph.fingerprint != perturbed_graph.fingerprint
    mk.save_spectrum(path := tmp_path / "a.npz", perturbed_graph.spectrum(6))
    actual = mk.load_spectrum(path, graph)
    np.testing.assert_allclose(actual.vectors, perturbed_graph.spectrum(6).vectors)
    for other_graph in (scaled_graph, mk.NeighborGraph(POINTS[1:])):
        with pytest.raises(mk.FileError, match="another space"):
            mk.load_spectrum(path, other_graph)

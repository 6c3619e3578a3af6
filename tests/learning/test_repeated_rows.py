"""Neighbor graphs and estimators on repeated and quantized rows."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist, pdist
from sklearn import datasets, manifold
from sklearn.metrics import adjusted_rand_score

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.geometry.affinity import GRAPH_KINDS

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
CLASSIFIERS = [mk.PoissonLearning, mk.LapRLSClassifier, mk.LapSVC, mk.LapLogisticRegression]
EMBEDDINGS = [mk.LaplacianEigenmaps, mk.DiffusionMap, mk.Isomap, mk.LocallyLinearEmbedding]


def make_blobs(row_count, axis_count=2, separation=10):
    """Return three blobs of unit standard deviation, and the blob of each row."""
    classes = np.arange(row_count) % 3
    centers = separation * np.array([[0, 0], [1, 0], [0, 1]] if axis_count > 1 else [[0], [1], [2]])
    points = np.random.default_rng(0).normal(size=(row_count, axis_count))
    points[:, :2] += centers[classes]
    return points, classes


def make_rounded_arc():
    """Return rows rounded to integers along an arc, and the angle of each before rounding."""
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 4.5, 800)
    radii = rng.uniform(8, 10, (800, 1))
    return np.round(radii * np.column_stack([np.cos(angles), np.sin(angles)])), angles


def assert_clusters_match(points, classes, **parameters):
    for n_clusters in (None, 3):
        labels = mk.SpectralClustering(n_clusters, **parameters).fit_predict(points)
        assert adjusted_rand_score(classes, labels) == 1


@pytest.mark.parametrize(
    ("axis_count", "step"), [(1, 0.1), (1, 1), (1, 3), (2, 0.5), (2, 1), (2, 3), (10, 3)]
)
def test_rounded_blobs_are_three_clusters(axis_count, step):
    points, classes = make_blobs(600, axis_count)
    assert_clusters_match(step * np.round(points / step), classes)


@pytest.mark.parametrize("kind", GRAPH_KINDS)
def test_every_kind_separates_rounded_blobs(kind):
    points, classes = make_blobs(600)
    assert_clusters_match(points.round(), classes, graph=kind)


@pytest.mark.parametrize("copy_count", [2, 20, 200])
def test_repeating_every_row_preserves_the_spectrum(copy_count):
    points = make_blobs(150, separation=3)[0]
    expected = mk.SpectralClustering(3).fit(points)
    actual = mk.SpectralClustering(3).fit(points.repeat(copy_count, axis=0))
    np.testing.assert_allclose(actual.eigenvalues_, expected.eigenvalues_, atol=1e-10)


def test_row_with_many_copies_is_a_cluster_only_if_it_is_separate():
    points, classes = make_blobs(240)
    counts = np.where(np.arange(240) == 2, 50_000, 1)
    assert_clusters_match(points.repeat(counts, axis=0), classes.repeat(counts))
    points[classes == 2] = points[2]
    assert_clusters_match(points, classes)


def test_binary_features_are_clustered():
    classes = np.arange(600) % 3
    is_flipped = np.random.default_rng(0).random((600, 15)) < 0.02
    assert_clusters_match((np.arange(15) % 3 == classes[:, None]) ^ is_flipped, classes)


def test_multiplicity_counts_as_density():
    # Every integer occurs, so only the counts show the minimum of the density at 8.
    values = np.arange(30.0)
    density = np.exp(-((values - 3) ** 2) / 6) + np.exp(-((values - 19) ** 2) / 30)
    rows = values.repeat(1 + (200 * density).astype(int))
    labels = mk.SpectralClustering(2).fit_predict(rows[:, None])
    is_off_boundary = np.abs(rows - 8) > 1
    assert adjusted_rand_score(rows[is_off_boundary] > 8, labels[is_off_boundary]) == 1


def test_estimators_handle_few_distinct_rows():
    points = np.array([[0, 0], [10, 0], [0, 30]]).repeat(40, axis=0)
    assert_clusters_match(points, np.arange(120) // 40)
    labels = np.where(np.arange(120) % 40 == 0, np.arange(120) // 40, -1)
    for estimator in CLASSIFIERS:
        assert estimator().fit(points, labels).predict(points[1::40]).tolist() == [0, 1, 2]
    with pytest.raises(mk.InputError, match="only 3 distinct points"):
        mk.SpectralClustering(4).fit(points)
    pairs = np.array([[0], [1], [10], [11], [20], [21.5]]).repeat(20, axis=0)
    assert_clusters_match(pairs, np.arange(120) // 40)


@pytest.mark.parametrize("laplacian", ["unnormalized", "normalized", "random_walk"])
def test_given_bandwidth_gives_the_spectrum_of_the_graph_on_every_row(laplacian):
    points = make_blobs(90, separation=2)[0].round()
    weights = np.exp(-cdist(points, points, "sqeuclidean") / 8) - np.eye(90)
    expected = linalg.eigvalsh(csgraph.laplacian(weights, normed=laplacian != "unnormalized"))
    graph = mk.NeighborGraph(points, "gaussian", bandwidth=2, laplacian=laplacian, tolerance=1e-30)
    spectrum = graph.spectrum(3)
    np.testing.assert_allclose(spectrum.values, expected[:3], atol=1e-9)
    np.testing.assert_allclose(graph.degrees, weights.sum(axis=1))
    weighted_vectors = graph.mass[:, None] * spectrum.vectors
    np.testing.assert_allclose(spectrum.vectors.T @ weighted_vectors, np.eye(3), atol=1e-9)
    np.testing.assert_allclose(
        graph.stiffness @ spectrum.vectors, weighted_vectors * spectrum.values, atol=1e-9
    )


def test_adjacency_is_linear_in_the_number_of_copies():
    graph = mk.NeighborGraph(make_blobs(60)[0].repeat(200, axis=0), n_neighbors=5)
    assert graph.adjacency.nnz <= 10 * graph.size
    assert csgraph.connected_components(graph.adjacency)[0] == graph.describe()["components"] == 3


@settings(max_examples=40)
@given(st.sampled_from(GRAPH_KINDS), st.integers(0, 1000), st.integers(1, 3), st.integers(20, 80))
def test_graph_depends_on_neither_row_order_nor_ties(kind, seed, axis_count, row_count):
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 1.5, (row_count, axis_count)).round()
    points[0] = points[1]
    order = rng.permutation(row_count)
    graph = mk.NeighborGraph(points, kind, 5, laplacian="random_walk")
    shuffled = mk.NeighborGraph(points[order], kind, 5, laplacian="random_walk")
    np.testing.assert_array_equal(shuffled.spectrum(2).vectors, graph.spectrum(2).vectors[order])
    if kind != "b_matching":
        # A reflection and a change of units reverse every tie-break and add round-off.
        reflected = mk.NeighborGraph(0.7 - 0.1 * points[:, ::-1], kind, 5, laplacian="random_walk")
        np.testing.assert_allclose(reflected.degrees, graph.degrees)


@pytest.mark.parametrize("estimator", EMBEDDINGS)
def test_embedding_unrolls_a_rounded_arc(estimator):
    points, angles = make_rounded_arc()
    model = estimator().fit(np.vstack([points, np.tile(points[0], (3000, 1))]))
    np.testing.assert_array_equal(model.transform(points), model.embedding_[:800])
    assert (model.embedding_[800:] == model.embedding_[0]).all()
    for rows in (points, points + 0.3):
        assert abs(np.corrcoef(model.transform(rows)[:, 0], angles)[0, 1]) > 0.97


def test_isomap_equals_scikit_learn_without_repeats_and_keeps_ties_with_them():
    points = datasets.make_swiss_roll(150, random_state=0)[0]
    expected = manifold.Isomap(n_neighbors=8).fit_transform(points)
    np.testing.assert_array_equal(mk.Isomap(n_neighbors=8).fit_transform(points), expected)
    lattice = np.indices((9, 5)).reshape(2, -1).T.repeat(2, axis=0)
    distances = [pdist(mk.Isomap().fit_transform(rows)) for rows in (lattice, -lattice)]
    np.testing.assert_allclose(*distances, atol=1e-8)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_one_label_per_class_labels_rounded_blobs(estimator):
    points, classes = make_blobs(600)
    model = estimator().fit(points.round(), np.where(np.arange(600) < 3, classes, -1))
    for rows in (points.round(), points):
        np.testing.assert_array_equal(model.predict(rows), classes)


@pytest.mark.parametrize("step", [0.1, 0.5, 2])
def test_default_kernel_suits_a_rounded_column(step):
    points, classes = make_blobs(600, 1)
    rows = step * np.round(points / step)
    model = mk.LapRLSClassifier().fit(rows, np.where(np.arange(600) < 6, classes, -1))
    np.testing.assert_array_equal(model.predict(rows), classes)


def test_conflicting_labels_on_equal_rows_give_class_frequencies():
    points = np.array([[0.0], [1.0], [5.0], [6.0]]).repeat(50, axis=0)
    rates = np.array([0.9, 0.7, 0.2, 0.1])
    labels = (np.arange(50) < 50 * rates[:, None]).ravel().astype(int)
    for estimator in (mk.PoissonLearning(), mk.LapLogisticRegression()):
        probabilities = estimator.fit(points, labels).predict_proba(points[::50])
        np.testing.assert_allclose(probabilities[:, 1], rates, atol=0.01)
    regressor = mk.LapRLSRegressor().fit(points, labels)
    np.testing.assert_allclose(regressor.predict(points[::50]), rates, atol=0.02)


def test_copies_of_noisy_labels_do_not_cause_overfitting():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 3, (100, 2))
    values = np.sin(points[:, 0]) + rng.normal(0, 0.3, 100)
    repeated = mk.LapRLSRegressor().fit(points.repeat(5, axis=0), values.repeat(5))
    expected = mk.LapRLSRegressor().fit(points, values).predict(points)
    np.testing.assert_allclose(repeated.predict(points), expected, atol=1e-5)


def test_estimates_match_dimension_and_volume_of_a_rounded_square():
    points = np.pad(np.random.default_rng(0).integers(0, 50, (20_000, 2)), ((0, 0), (0, 1)))
    assert mk.estimate_dimension(points) == pytest.approx(2, abs=0.1)
    assert mk.estimate_volume(points) == pytest.approx(2500, rel=0.08)
    assert mk.NeighborGraph(points).spectrum(2).values[1] == pytest.approx(
        (np.pi / 50) ** 2, rel=0.1
    )


def test_command_clusters_a_rounded_cloud(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, classes = make_blobs(900, 3)
    np.savetxt("cloud.xyz", points.round())
    command = "cluster cloud.xyz -o out.npz --stability 0.1"
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert adjusted_rand_score(classes, mk.load("out.npz").data["cluster"]) == 1


@pytest.mark.parametrize("kind", ["knn", "gaussian"])
def test_model_and_spectrum_round_trip(kind, tmp_path):
    points = make_rounded_arc()[0][:200]
    graph = mk.NeighborGraph(points, kind, laplacian="normalized")
    process = mk.GaussianProcess(mk.Matern(graph, 2, 3.0), noise_std=0.1)
    mk.save_model(tmp_path / "model.npz", process.fit(np.arange(50), points[:50, 0]))
    loaded = mk.load_model(tmp_path / "model.npz")
    np.testing.assert_allclose(loaded.predict(), process.predict())
    mk.save_spectrum(tmp_path / "spectrum.npz", graph.spectrum(4))
    spectrum = mk.load_spectrum(tmp_path / "spectrum.npz", loaded.kernel.space)
    np.testing.assert_allclose(spectrum.vectors, graph.spectrum(4).vectors)


def test_stored_model_with_a_node_for_each_copy_predicts_as_before():
    model = mk.load_model(STORED_DIRECTORY / "model-3-repeated-rows.npz")
    expected = np.load(STORED_DIRECTORY / "model-3-repeated-rows-prediction.npy")
    np.testing.assert_allclose(model.predict(None, True), expected, atol=1e-4)


def test_stored_spectrum_with_a_node_for_each_copy_loads_every_row():
    points = np.random.default_rng(0).normal(size=(40, 2)).round()
    graph = mk.NeighborGraph(np.vstack([points, points[:5]]), "gaussian", laplacian="random_walk")
    path = STORED_DIRECTORY / "spectrum-1-repeated-rows.npz"
    spectrum = mk.load_spectrum(path, graph)
    with np.load(path) as expected:
        np.testing.assert_array_equal(spectrum.values, expected["values"])
        np.testing.assert_array_equal(spectrum.vectors, expected["vectors"])

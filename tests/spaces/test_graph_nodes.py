"""Graphs with unused and labeled nodes."""

from itertools import combinations
from pathlib import Path

import networkx
import numpy as np
import pytest

import meshkernels as mk
from meshkernels.jobs.cluster import Segmentation

STORED = Path(__file__).parents[1] / "stored"
LAPLACIANS = ["unnormalized", "normalized", "random_walk"]
CLIQUE = np.array(list(combinations(range(6), 2)))
EDGES = np.vstack([CLIQUE, CLIQUE + 6, [[5, 6]]])
WEIGHTS = np.random.default_rng(0).uniform(1, 2, len(EDGES))
INDICES = np.array([1, 2, 3, 5, 6, 7, 10, 11, 12, 13, 15, 19])
USED = np.isin(np.arange(20), INDICES)
NAMES = list("abcdefghijkl")
OBSERVED = np.array([0, 2, 3, 7, 8, 11])
VALUES = np.array([1.0, 1.2, 0.9, -1.0, -0.8, -1.1])


def make_gapped_graph(laplacian="unnormalized", weights=WEIGHTS):
    return mk.Graph.from_edges(INDICES[EDGES], weights, laplacian=laplacian, used=USED)


def compute_results(graph, indices):
    """Return per-node results, and results that do not depend on the node numbering."""
    observed = indices[OBSERVED]
    labels = np.full(graph.size, -1)
    labels[observed] = VALUES > 0
    targets = np.full(graph.size, np.nan)
    targets[observed] = VALUES
    kernel = mk.Matern(graph, 2, 1.0)
    process = mk.GaussianProcess(mk.Matern(graph)).fit(observed, VALUES)
    clustering = mk.SpectralClustering().fit(graph)
    stability = clustering.stability()
    cut = mk.sweep_cut(graph)
    per_node = [
        graph.spectrum(12).vectors,
        kernel(np.arange(graph.size), observed),
        kernel.sample(2, rng=0).T,
        mk.Heat(graph, 1.0).diag(),
        *process.predict(return_std=True),
        process.sample(2, rng=0).T,
        graph.distance(observed).T,
        mk.diffuse(graph, targets, 0.5),
        mk.harmonic(graph, observed, VALUES),
        mk.solve_poisson(graph, np.nan_to_num(targets)),
        mk.tutte_embedding(graph, observed),
        mk.fiedler(graph).vector,
        stability.margins,
        mk.LaplacianEigenmaps().fit_transform(graph),
        mk.DiffusionMap().fit(graph).transform(None),
        mk.PoissonLearning().fit(graph, labels).predict_proba(),
        mk.LapRLSRegressor().fit(graph, targets).predict(),
        mk.LapSVC().fit(graph, labels).decision_function(),
    ]
    summaries = [
        graph.spectrum(12).values,
        graph.stiffness[indices][:, indices].toarray(),
        graph.mass[indices],
        [graph.volume, graph.mode_count, *graph.lengths],
        [graph.describe()[name] for name in ("edges", "components", "isolated_nodes")],
        [*cut[1:], cut.members.sum(), *cut.members[indices]],
        mk.eigenvalue_bounds(graph),
        stability[:4],
        clustering.stability(graph.adjacency.power(2))[:4],
        clustering.labels_[indices],
        process.average(),
        np.searchsorted(indices, process.suggest(2)),
    ]
    return per_node, summaries


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_unused_nodes_change_no_result(laplacian):
    compact_graph = mk.Graph.from_edges(EDGES, WEIGHTS, laplacian=laplacian)
    expected_fields, expected_summaries = compute_results(compact_graph, np.arange(12))
    fields, summaries = compute_results(make_gapped_graph(laplacian), INDICES)
    for actual, expected in zip(fields, expected_fields, strict=True):
        assert np.isnan(actual[~USED]).all()
        np.testing.assert_allclose(actual[USED], expected, atol=1e-8)
    for actual, expected in zip(summaries, expected_summaries, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_two_cliques_with_gaps_give_two_equal_clusters():
    graph = make_gapped_graph("random_walk", None)
    clustering = mk.SpectralClustering(2, min_share=0).fit(graph)
    segmentation = Segmentation(graph, clustering, None)
    assert segmentation.make_report()["sizes"] == [6, 6]
    assert (clustering.labels_[~USED] == -1).all()
    assert graph.describe()["unused_nodes"] == 8
    assert segmentation.make_scene().vertices[:, 0].max() == 11


def test_node_without_edges_is_used_by_default():
    graph = mk.Graph.from_edges(EDGES + 1)
    assert graph.used.all()
    assert graph.describe()["isolated_nodes"] == 1
    assert graph.nodes == range(13)


def test_locate_accepts_text_labels_and_integers_stay_indices():
    graph = mk.Graph.from_edges(EDGES, nodes=NAMES)
    labels = [NAMES[index] for index in OBSERVED]
    process = mk.GaussianProcess(mk.Matern(graph)).fit(labels, VALUES)
    expected = mk.GaussianProcess(mk.Matern(graph)).fit(OBSERVED, VALUES).predict([4, 1])
    for points in (["e", "b"], ["e", 1], np.array(["e", "b"]), np.array([["e"], ["b"]], object)):
        np.testing.assert_allclose(process.predict(points), expected)
    with pytest.raises(mk.InputError, match="label 'z'"):
        graph.locate(["a", "z"])
    reversed_graph = mk.Graph.from_edges(EDGES, nodes=list(range(11, -1, -1)))
    assert reversed_graph.locate([0, "0"]).coordinates.indices.tolist() == [0, 11]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": NAMES[:-1], "size": 12}, "11 labels; expected 12"),
        ({"nodes": ["a"] * 12}, "'a' 12 times"),
        ({"used": np.ones(12, int)}, "expected booleans"),
        ({"used": np.arange(12) > 0}, "node 0, which has an edge"),
    ],
)
def test_invalid_nodes_or_used_raise(options, message):
    with pytest.raises(mk.InputError, match=message):
        mk.Graph.from_edges(EDGES, **options)


@pytest.mark.parametrize(
    ("nodes", "is_stored"),
    [
        (NAMES, True),
        ([10**20 + index for index in range(12)], True),
        ([(name, (1, 2.5)) for name in NAMES], True),
        ([frozenset(name) for name in NAMES], False),
    ],
)
def test_model_stores_networkx_nodes(nodes, is_stored, tmp_path):
    graph = mk.Graph(networkx.path_graph(nodes))
    process = mk.GaussianProcess(mk.Matern(graph, 2, 1.0), noise_std=0.1).fit(OBSERVED, VALUES)
    mk.save_model(tmp_path / "model.npz", process)
    loaded = mk.load_model(tmp_path / "model.npz")
    assert loaded.kernel.space.nodes == (nodes if is_stored else range(12))
    np.testing.assert_allclose(loaded.predict(), process.predict())


def test_stored_model_keeps_nodes_and_used():
    graph = mk.load_model(STORED / "model-4.npz").kernel.space
    assert graph.nodes == [f"n{index}" for index in range(20)]
    np.testing.assert_array_equal(graph.used, USED)


def test_spectrum_with_unused_nodes_round_trips(tmp_path):
    spectrum = make_gapped_graph("normalized").spectrum(5)
    mk.save_spectrum(tmp_path / "spectrum.npz", spectrum)
    loaded = mk.load_spectrum(tmp_path / "spectrum.npz", make_gapped_graph("normalized"))
    np.testing.assert_allclose(loaded.vectors, spectrum.vectors)
    unmasked_graph = mk.Graph.from_edges(INDICES[EDGES], WEIGHTS, laplacian="normalized")
    with pytest.raises(mk.FileError, match="another space"):
        mk.load_spectrum(tmp_path / "spectrum.npz", unmasked_graph)


@pytest.mark.parametrize("has_labels", [False, True])
def test_stored_spectrum_drops_modes_on_omitted_nodes(has_labels):
    # The file holds 12 modes of the edge list INDICES[EDGES]; 8 are on its omitted integers.
    path = STORED / "spectrum-1-gapped-edge-list.npz"
    graph = make_gapped_graph("normalized", None)
    if has_labels:
        graph = mk.Graph.from_edges(EDGES, laplacian="normalized", nodes=INDICES.tolist())
    spectrum = mk.load_spectrum(path, graph)
    laplacian = networkx.normalized_laplacian_matrix(networkx.Graph(EDGES.tolist())).toarray()
    vectors = spectrum.vectors[graph.used]
    np.testing.assert_allclose(spectrum.values, np.linalg.eigvalsh(laplacian)[:4], atol=1e-10)
    np.testing.assert_allclose(laplacian @ vectors, vectors * spectrum.values, atol=1e-10)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(4), atol=1e-10)
    with pytest.raises(mk.FileError, match="another space"):
        mk.load_spectrum(path, make_gapped_graph("normalized"))


def test_integer_labels_from_a_table_are_never_taken_for_indices(tmp_path):
    (tmp_path / "graph.edges").write_text("1 2\n2 3\n3 1000000000\n")
    table_path = tmp_path / "values.csv"
    table_path.write_text("node,value\n1,0.5\n2,0.7\n")
    graph = mk.load(tmp_path / "graph.edges")
    process = mk.GaussianProcess(mk.Matern(graph, 1, 1, 1), 0)
    table = mk.load_readings(table_path)
    with pytest.raises(mk.InputError, match="space=graph"):
        process.fit(table.points[:2], table.values)
    process.fit(mk.load_readings(table_path, space=graph).points, table.values)
    np.testing.assert_allclose(process.predict()[:2], [0.5, 0.7])
    np.testing.assert_allclose(process.predict(table.points - 1), [0.5, 0.7])
    assert type(table.points.max()) is np.int64
    assert len(mk.path_graph(4).graph.locate(table.points)) == 2

import json
from pathlib import Path

import networkx
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from reference import join_meshes, make_random_weights, transform_mesh
from scipy import linalg
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.linalg.eigen.multilevel import approximate_eigenpairs

LAPLACIANS = ["random_walk", "normalized", "unnormalized"]


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_three_components_are_three_clusters(laplacian):
    components = [networkx.path_graph(40), networkx.complete_graph(9), networkx.cycle_graph(25)]
    graph = mk.Graph(networkx.disjoint_union_all(components))
    clustering = mk.SpectralClustering(laplacian=laplacian).fit(graph)
    assert clustering.labels_.tolist() == [0] * 40 + [2] * 9 + [1] * 25


@pytest.mark.parametrize("laplacian", LAPLACIANS)
def test_eigengap_counts_adjacent_blobs(laplacian):
    centers = [[0, 0], [1, 0], [0, 1], [1, 1], [9, 9]]
    points, expected = datasets.make_blobs(1500, centers=centers, cluster_std=0.15, random_state=0)
    labels = mk.SpectralClustering(laplacian=laplacian).fit_predict(points)
    assert labels.max() == 4
    assert adjusted_rand_score(expected, labels) > 0.98


def test_small_components_and_pendant_paths_get_no_cluster():
    graph = networkx.stochastic_block_model([300, 300], [[0.03, 0.003], [0.003, 0.03]], seed=0)
    networkx.add_path(graph, [0, *range(600, 610)])
    graph.add_edge(610, 611)
    graph.add_node(612)
    labels = mk.SpectralClustering(2, min_share=0.1).fit_predict(mk.Graph(graph))
    unfiltered_labels = mk.SpectralClustering(2, min_share=0).fit_predict(mk.Graph(graph))
    expected = np.arange(600) // 300
    assert adjusted_rand_score(expected, labels[:600]) > 0.95
    assert adjusted_rand_score(expected, unfiltered_labels[:600]) < 0.1
    assert labels[600:].tolist() == [labels[0]] * 10 + [-1] * 3


def test_small_mesh_component_joins_the_nearest_cluster():
    mesh = join_meshes(
        mk.icosphere(3),
        transform_mesh(mk.icosphere(3), shift=3),
        transform_mesh(mk.icosphere(0), 0.1, 4),
    )
    mesh = mk.Mesh(np.vstack([mesh.vertices, [9, 9, 9]]), mesh.faces)
    labels = mk.SpectralClustering().fit_predict(mesh)
    assert labels.tolist() == [labels[0]] * 642 + [1 - labels[0]] * 654 + [-1]


def test_approximate_eigenpairs_are_close_to_exact_ones():
    points = datasets.make_blobs(
        12_000, centers=[[0, 0], [1, 0], [0, 1], [9, 9]], cluster_std=0.2, random_state=0
    )[0]
    graph = mk.NeighborGraph(points, n_neighbors=10, laplacian="random_walk")
    values, vectors = approximate_eigenpairs(graph.pencil, 5)
    expected = graph.spectrum(5)
    np.testing.assert_allclose(values, expected.values, atol=0.02 * expected.values[-1])
    assert linalg.subspace_angles(vectors[:, :4], expected.vectors[:, :4])[0] < 0.02


@given(st.integers(0, 10**6), st.integers(2, 4), st.sampled_from(LAPLACIANS), st.floats(1e-4, 0.5))
def test_stability_matches_dense_reference_and_davis_kahan_bound(
    seed, n_clusters, laplacian, scale
):
    weights = make_random_weights(60, seed) + 1e-3
    perturbed_weights = weights + scale * make_random_weights(60, seed + 1)
    clustering = mk.SpectralClustering(n_clusters, laplacian=laplacian, min_share=0)
    report = clustering.fit(mk.Graph(weights)).stability(perturbed_weights)
    kind = "unnormalized" if laplacian == "unnormalized" else "normalized"
    matrix = mk.Graph(weights, kind).stiffness.toarray()
    perturbed_matrix = mk.Graph(perturbed_weights, kind).stiffness.toarray()
    values, vectors = np.linalg.eigh(matrix)
    perturbed_vectors = np.linalg.eigh(perturbed_matrix)[1]
    expected = (
        values[n_clusters] - values[n_clusters - 1],
        np.linalg.norm(matrix - perturbed_matrix, 2),
        np.linalg.norm(vectors[:, n_clusters:].T @ perturbed_vectors[:, :n_clusters], 2),
    )
    assert (report.gap, report.change, report.sine) == pytest.approx(expected, rel=1e-4)
    assert report.sine <= report.bound


def test_only_the_node_between_two_cliques_is_fragile():
    report = mk.SpectralClustering(2).fit(mk.Graph(networkx.barbell_graph(10, 1))).stability()
    assert report.fragile.tolist() == [20]
    assert report.sine <= report.bound
    assert np.delete(report.margins, 20).min() > 0.7


def test_command_clusters_a_mesh_and_an_edge_list(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sphere = mk.icosphere(3)
    x = sphere.vertices[:, 0]
    radii = 0.05 + 2 * x**2
    dumbbell_scales = np.column_stack([np.full_like(x, 3), radii, radii])
    mk.save("scan.ply", mk.Mesh(sphere.vertices * dumbbell_scales, sphere.faces))
    networkx.write_edgelist(networkx.ring_of_cliques(4, 12), "net.edges", data=False)
    command = "cluster scan.ply -o out.vtp --picture out.png --scree scree.png --stability 0.1"
    assert "2, by eigengap" in CliRunner().invoke(main, command, catch_exceptions=False).stdout
    labels = mk.load("out.vtp").data["cluster"]
    is_outside_neck = np.abs(x) > 0.2
    assert adjusted_rand_score(x[is_outside_neck] > 0, labels[is_outside_neck]) == 1
    result = CliRunner().invoke(main, "cluster net.edges -o out.csv --picture net.png --json")
    assert json.loads(result.stdout)["sizes"] == [12] * 4
    assert len(list(Path().glob("*.png"))) == 3
    assert CliRunner().invoke(main, "cluster net.edges -k 49").exit_code == 2

import networkx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import compute_dense_eigenpairs, compute_dense_kernel, compute_dense_posterior
from scipy import linalg, sparse
from test_spectrum import assert_eigenpairs

import meshkernels as mk
from meshkernels.linalg.pencil import Pencil

LAPLACIANS = ["unnormalized", "normalized", "random_walk"]


def make_scale_free_graph(size, laplacian):
    network = networkx.barabasi_albert_graph(size - 1, 4, seed=0)
    network.add_node("isolated")
    return mk.Graph(network, laplacian)


def assert_same_csr(actual, expected):
    for attribute in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(actual, attribute), getattr(expected, attribute))


@pytest.fixture
def disable_factorization(monkeypatch):
    monkeypatch.setattr(Pencil, "is_factorable", False)
    monkeypatch.delattr(Pencil, "factor")


@pytest.mark.parametrize("laplacian", LAPLACIANS)
@pytest.mark.parametrize(
    ("family", "sizes", "mode_count"),
    [
        (mk.cycle_graph, [20], 5),
        (mk.cycle_graph, [900], 41),
        (mk.path_graph, [5000], 30),
        (mk.complete_graph, [400], 40),
        (mk.star_graph, [700], 50),
        (mk.complete_bipartite_graph, [3, 5], 8),
        (mk.complete_bipartite_graph, [30, 500], 45),
    ],
)
def test_spectrum_matches_closed_form(family, sizes, mode_count, laplacian):
    graph, values = family(*sizes, laplacian)
    assert_eigenpairs(graph, graph.spectrum(mode_count), values)


def test_spectrum_resolves_high_multiplicities():
    cube = mk.Graph(networkx.hypercube_graph(10))
    assert_eigenpairs(cube, cube.spectrum(70), np.repeat([0, 2, 4, 6], [1, 10, 45, 120]))


def test_laplacians_match_networkx():
    network = networkx.karate_club_graph()
    network.add_edge(3, 3, weight=2)
    for laplacian, build_matrix in (
        ("unnormalized", networkx.laplacian_matrix),
        ("normalized", networkx.normalized_laplacian_matrix),
    ):
        actual = mk.Graph(network, laplacian).stiffness
        np.testing.assert_allclose(actual.toarray(), build_matrix(network).toarray())


@given(
    st.integers(0, 99),
    st.sampled_from(LAPLACIANS),
    st.floats(0.3, 4) | st.just(np.inf),
    st.floats(0.2, 20),
)
def test_kernel_matches_dense_eigendecomposition(seed, laplacian, nu, lengthscale):
    rng = np.random.default_rng(seed)
    edges = rng.integers(0, 60, (80, 2))
    graph = mk.Graph.from_edges(edges, rng.uniform(0.1, 3, 80), 60, laplacian)
    expected = compute_dense_kernel(graph, nu, lengthscale)
    assert np.abs(mk.Matern(graph, nu, lengthscale)() - expected).max() < 1e-4


def test_graph_with_high_fill_in_is_not_factored(rng):
    graph = mk.Graph.from_edges(rng.integers(0, 9000, (45_000, 2)), laplacian="normalized")
    assert_eigenpairs(graph, graph.spectrum(6))
    assert not graph.pencil.is_factorable
    assert mk.path_graph(9000).graph.pencil.is_factorable


@pytest.mark.parametrize("laplacian", LAPLACIANS[:2])
def test_spectrum_without_factorization_matches_dense(disable_factorization, laplacian):
    graph = make_scale_free_graph(900, laplacian)
    assert_eigenpairs(graph, graph.spectrum(25), compute_dense_eigenpairs(graph)[0])


@pytest.mark.parametrize(("laplacian", "nu"), [("unnormalized", 1.5), ("normalized", np.inf)])
def test_regression_without_factorization_matches_dense(disable_factorization, laplacian, nu, rng):
    graph = make_scale_free_graph(900, laplacian)
    rows = np.arange(860, 900)
    values = rng.normal(size=40)
    expected = compute_dense_kernel(graph, nu, 1.0)
    kernel = mk.Matern(graph, nu, 1.0, 1.0)
    np.testing.assert_allclose(kernel(rows, rows[:9]), expected[np.ix_(rows, rows[:9])], atol=1e-4)
    mean, std = mk.GaussianProcess(kernel, 0.1).fit(rows, values).predict(return_std=True)
    expected_mean, expected_std, _ = compute_dense_posterior(expected, rows, values, 0.1)
    np.testing.assert_allclose(std, expected_std, rtol=0.02)
    np.testing.assert_allclose(mean, expected_mean, atol=0.02)
    variances = mk.Matern(graph, nu, 1.0, normalize=None).diag()
    relative_errors = variances / compute_dense_kernel(graph, nu, 1.0, None).diagonal() - 1
    assert np.sqrt(np.mean(relative_errors**2)) < 0.012


def test_hyperparameters_do_not_depend_on_factorization(request, rng):
    graph = make_scale_free_graph(200, "normalized")
    rows = np.arange(60)
    values = linalg.cholesky(compute_dense_kernel(graph, 2, 4)[:60, :60]).T @ rng.normal(size=60)
    expected = mk.GaussianProcess(mk.Matern(graph)).fit(rows, values)
    request.getfixturevalue("disable_factorization")
    actual = mk.GaussianProcess(mk.Matern(graph)).fit(rows, values)
    assert actual.kernel_.parameters() == pytest.approx(expected.kernel_.parameters(), rel=1e-3)


def test_duplicate_edge_counts_once():
    graph = mk.Graph.from_edges([[0, 1], [1, 0], [1, 2]], [2, 2, 4], size=4)
    assert graph.degrees.tolist() == [2, 6, 4, 0]
    assert graph.distance([0]).tolist() == [[0, 0.5, 0.75, np.inf]]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 3)), max_size=25))
def test_edge_list_matches_dense_matrices(edges):
    rows = np.array(edges, int).reshape(-1, 3)
    dense = np.zeros((6, 6))
    for first, second, weight in edges:
        dense[first, second] = dense[second, first] = max(dense[first, second], weight)
    for graph in (mk.Graph.from_edges(rows[:, :2], rows[:, 2], 6), mk.Graph(dense)):
        assert_same_csr(graph.adjacency, sparse.csr_array(dense))
        assert_same_csr(graph.stiffness, sparse.csr_array(np.diag(dense.sum(axis=1)) - dense))


@given(st.integers(0, 99), st.sampled_from([0, 2]))
def test_asymmetry_error_names_the_node_pair(seed, weight):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.random((7, 7)) < 0.5).astype(float)
    dense = np.maximum(dense, dense.T)
    pair = rng.choice(7, 2, replace=False)
    dense[*pair] = weight
    dense[*pair[::-1]] = 1
    with pytest.raises(mk.InputError, match=f"between {pair.min()} and {pair.max()} differ"):
        mk.Graph(dense)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.Graph([[0, 1], [0, 0]]), "differ by direction"),
        (lambda: mk.Graph(sparse.csr_array([[0, -1], [-1, 0]])), "weight -1"),
        (lambda: mk.Graph([[0, 1], [1, 2], [2, 3]]), "from_edges"),
        (lambda: mk.Graph.from_edges([[0, -2]]), "edge 0 names node -2"),
        (
            lambda: mk.Graph.from_edges([[0, 1]], [np.inf]),
            r"weights\[0\] is inf; expected a finite",
        ),
        (lambda: mk.Graph.from_edges([[0, 1]], [1, 2]), r"shape \(2,\); expected \(1,\)"),
        (lambda: mk.Graph.from_edges([[0, 1], [2, 0.5]]), "edge 1 names node 0.5"),
        (lambda: mk.Graph.from_edges([[0, 10**13]]), "GB of memory"),
        (lambda: mk.Euclidean(mk.path_graph(3).graph), "no positions"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_large_edge_list_with_hubs_loops_and_duplicates(rng, is_weighted, is_sorted):
    size = 20_000
    edges = np.vstack([rng.integers(0, size, (60_000, 2)), rng.integers(0, [2, 3000], (9000, 2))])
    if is_sorted:
        edges = np.unique(np.sort(edges), axis=0)
    min_weight = 1 if is_sorted else 0
    weights = rng.integers(min_weight, 4, len(edges)) if is_weighted else np.ones(len(edges))
    max_weights = {}
    for weight, (first, second) in sorted(zip(weights.tolist(), edges.tolist(), strict=True)):
        max_weights[first, second] = max_weights[second, first] = weight
    coordinates = tuple(zip(*max_weights, strict=True))
    expected = sparse.csr_array((list(max_weights.values()), coordinates), (size, size))
    expected.eliminate_zeros()
    actual = mk.Graph.from_edges(edges, weights if is_weighted else None, size).adjacency
    assert_same_csr(actual, expected)


def make_circulant_edges(size, radius):
    """Return the edges of a ring in which each node is adjacent to the next `radius` nodes."""
    neighbors = (np.arange(size)[:, None] + np.arange(1, radius + 1)) % size
    return np.column_stack([np.arange(size).repeat(radius), neighbors.ravel()])


@pytest.mark.parametrize("weight", [1, 1e-200])
@pytest.mark.parametrize("has_pendant_node", [False, True])
def test_high_degree_graph_spectrum_skips_fine_factorization(weight, has_pendant_node):
    size, radius = 6000, 50
    angles = 2 * np.pi / size * np.outer([0, 1, 1, 2, 2], np.arange(1, radius + 1))
    expected = (4 * np.sin(angles / 2) ** 2).sum(axis=1)
    edges = make_circulant_edges(size, radius)
    weights = np.ones(len(edges))
    if has_pendant_node:
        # A weakly attached node has a localized mode, which the coarse graph cannot represent.
        edges = np.vstack([edges, [7, size]])
        weights = np.append(weights, 2 * expected[1])
        expected = expected[[0, 1, 2, 1, 3]] * [1, 1, 1, 2, 1]
    graph = mk.Graph.from_edges(edges, weight * weights)
    spectrum = graph.spectrum(5)
    assert "_low_cost_analysis" not in vars(graph.pencil)
    tolerance = 1e-3 if has_pendant_node else 1e-10
    np.testing.assert_allclose(spectrum.values / weight, expected, rtol=tolerance)
    vectors = spectrum.vectors
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-10)
    residuals = graph.stiffness @ vectors[:, 1:] / spectrum.values[1:] - vectors[:, 1:]
    assert np.linalg.norm(residuals, axis=0).max() < 1e-6


@pytest.mark.parametrize(("size", "radius"), [(40, 3), (400, 3), (3000, 50)])
@pytest.mark.parametrize("bridge_weight", [1e-9, 1e-30])
def test_weak_bridge_gives_orthonormal_modes_that_separate_rings(size, radius, bridge_weight):
    ring_edges = make_circulant_edges(size, radius)
    edges = np.vstack([ring_edges, size + ring_edges, [0, size]])
    graph = mk.Graph.from_edges(edges, np.append(np.ones(len(edges) - 1), bridge_weight))
    vectors = graph.spectrum(3).vectors
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(3), atol=1e-10)
    expected = np.repeat([1, -1], size) / np.sqrt(2 * size)
    assert abs(vectors[:, 1] @ expected) == pytest.approx(1)

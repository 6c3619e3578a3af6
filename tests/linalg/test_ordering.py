import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import join_meshes, make_bumpy_sphere
from scipy import sparse

import meshkernels as mk
from meshkernels.linalg.cholesky.bisection import partition_graph

SIZE = 6000
CYCLE_EDGES = np.column_stack([np.arange(1, SIZE), np.roll(np.arange(1, SIZE), 1)])
SPACE_FACTORIES = {
    "sphere": lambda: make_bumpy_sphere(5),
    "strip": lambda: mk.rectangle(1000, 8, 100),
    "components": lambda: join_meshes(
        make_bumpy_sphere(4), *[mk.rectangle(2, 2)] * 900, join_seams=False
    ),
    "cloud": lambda: mk.PointCloud(mk.Sphere().sample(SIZE, 0)),
    "solid": lambda: mk.NeighborGraph(np.random.default_rng(0).random((SIZE, 3))),
    "path": lambda: mk.path_graph(SIZE).graph,
    "star": lambda: mk.star_graph(SIZE).graph,
    "clique": lambda: mk.complete_graph(100).graph,
    "wheel": lambda: mk.Graph.from_edges(np.vstack([CYCLE_EDGES, CYCLE_EDGES * [0, 1]])),
    "tree": lambda: mk.Graph.from_edges(np.arange(1, SIZE)[:, None] // [1, 2]),
    "edgeless": lambda: mk.Graph(sparse.csr_array((SIZE, SIZE))),
}


@pytest.mark.parametrize("name", SPACE_FACTORIES)
def test_fill_in_is_close_to_metis_with_and_without_pymetis(name, monkeypatch):
    matrix = SPACE_FACTORIES[name]().pencil.build_shifted_matrix(1.0)
    analyses = [mk.Cholesky(matrix)]
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pymetis", None)
        analyses.append(mk.Cholesky(matrix))
    rhs = np.cos(np.arange(matrix.shape[0]))
    for analysis in analyses:
        np.testing.assert_allclose(matrix @ analysis.factor(matrix).solve(rhs), rhs, atol=1e-8)

    pymetis = pytest.importorskip("pymetis")
    adjacency = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
    graph = pymetis.CSRAdjacency(adjacency.indptr.astype(int), adjacency.indices.astype(int))
    order = pymetis.nested_dissection(graph)[0] if adjacency.nnz else range(SIZE)
    monkeypatch.setattr(
        "meshkernels.linalg.cholesky.symbolic.order_by_nested_dissection",
        lambda *_: np.array(order),
    )
    assert max(analysis.entries for analysis in analyses) < 1.5 * mk.Cholesky(matrix).entries


def test_bisection_separates_a_chain_of_cliques():
    clique_indices = np.repeat(np.arange(4), 10)
    adjacency = (clique_indices[:, None] == clique_indices) & ~np.eye(40, dtype=bool)
    for vertex in (9, 19, 29):
        adjacency[vertex, vertex + 1] = adjacency[vertex + 1, vertex] = True
    parts = partition_graph(sparse.csr_array(adjacency.astype(int)), np.ones(40, int), 4)
    np.testing.assert_array_equal(
        parts[:, None] == parts, clique_indices[:, None] == clique_indices
    )


@given(st.integers(1, 60), st.floats(0, 0.3), st.integers(0, 99))
def test_bisection_accepts_any_graph(vertex_count, density, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((vertex_count, vertex_count)) < density, 1).astype(int)
    weights = rng.integers(1, 33, vertex_count)
    parts = partition_graph(sparse.csr_array(upper + upper.T), weights, 8)
    assert set(parts) <= set(range(8))
    assert vertex_count == 1 or set(parts // 4) == {0, 1}

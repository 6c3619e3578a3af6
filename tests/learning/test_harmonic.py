import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import join_meshes, make_bumpy_sphere, make_random_weights, transform_mesh

import meshkernels as mk

GRAPHS = st.builds(make_random_weights, st.integers(2, 9), st.integers(0, 10**6), st.floats(0.2, 1))


def test_harmonic_is_linear_in_the_plane_and_nan_on_an_unconstrained_component():
    rectangle = mk.rectangle(12, 9)
    mesh = join_meshes(rectangle, transform_mesh(mk.icosphere(0), shift=4))
    fields = rectangle.vertices[:, :2] @ [[1, 2], [3, -1]]
    actual = mk.harmonic(mesh, rectangle.rim, fields[rectangle.rim])
    np.testing.assert_allclose(actual, np.vstack([fields, np.full((12, 2), np.nan)]), atol=1e-10)


def test_solve_poisson_matches_closed_forms():
    sphere = mk.icosphere(4)
    z = sphere.vertices[:, 2]
    np.testing.assert_allclose(mk.solve_poisson(sphere, 2 * z + 5), z, atol=2e-3)
    dirichlet = mk.rectangle(41, 41, boundary="dirichlet")
    neumann = mk.rectangle(41, 41)
    mode = np.prod(np.sin(np.pi * dirichlet.vertices[:, :2]), axis=1)
    sources = 2 * np.pi**2 * mode
    np.testing.assert_allclose(mk.solve_poisson(dirichlet, sources), mode, atol=1e-3)
    actual = mk.solve_poisson(neumann, sources, neumann.rim, 3)
    np.testing.assert_allclose(actual, mode + 3, atol=1e-3)


@given(GRAPHS, st.sampled_from(["unnormalized", "normalized"]))
def test_solve_poisson_on_a_graph_matches_the_pseudoinverse(weights, laplacian):
    graph = mk.Graph(weights, laplacian)
    sources = np.cos(np.arange(len(weights)))
    expected = np.linalg.pinv(graph.stiffness.toarray(), rcond=1e-12) @ sources
    np.testing.assert_allclose(mk.solve_poisson(graph, sources), expected, atol=1e-7)


def test_tutte_embedding_flips_no_face():
    sphere = make_bumpy_sphere()
    disk = sphere.masked(sphere.vertices[:, 0] < 1)
    corners = mk.tutte_embedding(disk)[disk.faces]
    assert abs(np.sign(np.linalg.det(corners[:, 1:] - corners[:, :1])).mean()) == 1
    cube = mk.tutte_embedding(mk.Graph(networkx.cubical_graph()), [0, 1, 2, 3])
    np.testing.assert_allclose(np.linalg.norm(cube, axis=1), [1] * 4 + [1 / 3] * 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.harmonic(mk.icosphere(0), [1, 1], [2, 3]), "vertex 1 is given two"),
        (lambda: mk.harmonic(mk.icosphere(0), [1, 2], [2]), r"shape \(2,\); got shape \(1,\)"),
        (
            lambda: mk.harmonic(mk.rectangle(3, 3, boundary="dirichlet"), [4, 0], 1),
            "vertex 0 is unused or on a Dirichlet boundary",
        ),
        (
            lambda: mk.solve_poisson(mk.icosphere(0), [1, 2]),
            r"sources must be finite, of shape \(12,\)",
        ),
        (lambda: mk.tutte_embedding(mk.icosphere(0)), "outer="),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()

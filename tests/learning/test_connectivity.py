import itertools

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import join_meshes, make_random_weights, transform_mesh

import meshkernels as mk

GRAPHS = st.builds(make_random_weights, st.integers(2, 9), st.integers(0, 10**6), st.floats(0.2, 1))


@given(GRAPHS, st.sampled_from(["volume", "size"]))
def test_cheeger_bounds_contain_sweep_cut_and_optimal_cut(weights, by):
    degrees = weights.sum(axis=1)
    sizes = np.where(degrees > 0, degrees, 1) if by == "volume" else np.ones(len(weights))

    def compute_conductance(mask):
        return weights[mask][:, ~mask].sum() / min(sizes[mask].sum(), sizes[~mask].sum())

    masks = np.array(list(itertools.product([False, True], repeat=len(weights))))[1:-1]
    min_conductance = min(map(compute_conductance, masks))
    cut = mk.sweep_cut(mk.Graph(weights), by)
    assert cut.conductance == pytest.approx(compute_conductance(cut.members), abs=1e-9)
    assert cut.lower - 1e-9 <= min_conductance <= cut.conductance + 1e-9 <= cut.upper + 2e-9


@given(GRAPHS)
def test_degree_bounds_contain_the_eigenvalues(weights):
    values = np.linalg.eigvalsh(np.diag(weights.sum(axis=1)) - weights)
    bounds = mk.eigenvalue_bounds(mk.Graph(weights))
    assert values[1] <= bounds.second_at_most + 1e-9
    assert bounds.largest_at_least - 1e-9 <= values[-1] <= bounds.merris + 1e-9
    assert bounds.merris <= bounds.anderson_morley + 1e-9


def test_star_graph_bounds_match_closed_form():
    assert mk.eigenvalue_bounds(mk.Graph(networkx.star_graph(6))) == pytest.approx((7 / 6, 7, 7, 7))


@given(GRAPHS, st.floats(0.01, 10))
def test_adding_an_edge_interlaces_the_eigenvalues(weights, weight):
    new_weights = weights.copy()
    new_weights[[0, -1], [-1, 0]] += weight
    before = mk.Graph(weights).spectrum(len(weights)).values
    after = mk.Graph(new_weights).spectrum(len(weights)).values
    assert (np.diff(np.column_stack([before, after]).ravel()) > -1e-9).all()


@given(st.integers(2, 6), st.floats(0.1, 10))
def test_spheres_attain_the_lichnerowicz_bound(dim, radius):
    ricci = (dim - 1) / radius**2
    assert mk.Sphere(dim, radius).spectrum(2).values[1] == pytest.approx(dim / (dim - 1) * ricci)


def test_fiedler_pair_matches_closed_forms():
    value, vector = mk.fiedler(mk.path_graph(50).graph)
    assert value == pytest.approx(2 - 2 * np.cos(np.pi / 50))
    assert abs(vector @ np.cos(np.pi * (np.arange(50) + 0.5) / 50)) == pytest.approx(5)
    assert mk.fiedler(mk.icosphere(4)).value == pytest.approx(2, rel=1e-3)
    two_spheres = join_meshes(mk.icosphere(1), transform_mesh(mk.icosphere(1), 0.5, 3))
    value, vector = mk.fiedler(two_spheres)
    assert value == pytest.approx(0)
    assert (two_spheres.mass @ vector, two_spheres.mass @ vector**2) == pytest.approx((0, 1))


def test_sweep_cut_requires_a_discrete_space():
    with pytest.raises(mk.InputError, match="a mesh, a cloud or a graph"):
        mk.sweep_cut(mk.Sphere())

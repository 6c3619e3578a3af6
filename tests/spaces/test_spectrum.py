import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import compute_dense_eigenpairs, join_meshes, make_bumpy_sphere, transform_mesh
from scipy import linalg

import meshkernels as mk

MESH = make_bumpy_sphere()
EXPECTED_EIGENVALUES = compute_dense_eigenpairs(MESH)[0]


def assert_eigenpairs(space, spectrum, expected=None):
    rows = space.free
    values = spectrum.values
    vectors = spectrum.vectors[rows]
    mass = space.mass[rows]
    residuals = space.stiffness[rows][:, rows] @ vectors / mass[:, None] - vectors * values
    tolerances = 1e-6 * values + 1e-12 * space.pencil.max_eigenvalue_bound
    assert (np.sqrt(mass @ residuals**2) <= tolerances).all()
    np.testing.assert_allclose((vectors.T * mass) @ vectors, np.eye(len(values)), atol=1e-9)
    assert (np.diff(values) >= 0).all()
    if expected is not None:
        np.testing.assert_allclose(values, expected[: len(values)], rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("k", [1, 2, 10, 13, 60, 150, 400, 642])
def test_any_count_matches_the_dense_solver(k):
    mesh = make_bumpy_sphere()
    assert_eigenpairs(mesh, mesh.spectrum(k), EXPECTED_EIGENVALUES)


def test_many_eigenpairs_match_the_closed_form_on_a_grid():
    mesh = mk.rectangle(50, 60)
    axis_eigenvalues = [
        4 * (n - 1) ** 2 * np.sin(np.pi * np.arange(n) / (2 * n - 2)) ** 2 for n in (50, 60)
    ]
    assert_eigenpairs(mesh, mesh.spectrum(500), np.sort(np.add.outer(*axis_eigenvalues).ravel()))


def test_consistent_mass_matches_the_dense_solver():
    expected = linalg.eigvalsh(MESH.stiffness.toarray(), MESH.consistent_mass.toarray())
    spectrum = MESH.spectrum(30, mass="consistent")
    np.testing.assert_allclose(spectrum.values, expected[:30], atol=1e-9)
    gram = spectrum.vectors.T @ MESH.consistent_mass @ spectrum.vectors
    np.testing.assert_allclose(gram, np.eye(30), atol=1e-10)


def test_repeated_eigenvalues_have_reproducible_eigenvectors():
    first, second, longer = (mk.icosphere(4).spectrum(k) for k in (16, 16, 40))
    np.testing.assert_allclose(first.values, np.repeat([0, 2, 6, 12], [1, 3, 5, 7]), rtol=5e-3)
    np.testing.assert_array_equal(first.vectors, second.vectors)
    np.testing.assert_allclose(first.vectors, longer.vectors[:, :16], atol=1e-5)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.floats(0.05, 2)), min_size=2, max_size=4),
    st.integers(1, 24),
)
def test_components_are_merged_in_order(components, k):
    spheres = [mk.icosphere(level, radius) for level, radius in components]
    mesh = join_meshes(*(transform_mesh(sphere, shift=5 * i) for i, sphere in enumerate(spheres)))
    expected = np.sort(np.concatenate([compute_dense_eigenpairs(sphere)[0] for sphere in spheres]))
    assert_eigenpairs(mesh, mesh.spectrum(k), expected)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_spectrum_is_equivariant_under_scaling_and_translation(scale, shift):
    spectrum = transform_mesh(MESH, scale, shift).spectrum(20)
    np.testing.assert_allclose(spectrum.values * scale**2, EXPECTED_EIGENVALUES[:20], rtol=1e-7)
    np.testing.assert_allclose(spectrum.vectors * scale, MESH.spectrum(20).vectors, atol=1e-5)


def test_the_l_shaped_membrane_converges_with_order_four_thirds():
    errors = []
    for n in (33, 65, 129):
        square = mk.rectangle(n, n, 2, 2)
        is_inside = (square.vertices[square.faces].mean(axis=1)[:, :2] < 1).any(axis=1)
        mesh = mk.Mesh(square.vertices, square.faces[is_inside], "dirichlet")
        spectrum = mesh.spectrum(1, mass="consistent")
        errors.append(spectrum.values[0] - 9.6397238440)
    assert 1.3 < np.log2(errors[1] / errors[2]) < np.log2(errors[0] / errors[1]) < 1.7
    assert errors[2] < 0.02
    assert np.isnan(spectrum.vectors[~mesh.used]).all()
    assert not spectrum.vectors[mesh.rim].any()


def test_fewer_eigenpairs_reuse_the_cached_spectrum():
    mesh = make_bumpy_sphere()
    assert np.shares_memory(mesh.spectrum(30).vectors, mesh.spectrum(5).vectors)
    with pytest.raises(mk.InputError, match="only 642"):
        mesh.spectrum(643)


def test_an_unpickled_spectrum_interpolates_between_vertices():
    spectrum = MESH.spectrum(6)
    face = MESH.faces[7]
    actual = pickle.loads(pickle.dumps(spectrum))([MESH.vertices[face].mean(axis=0)])
    np.testing.assert_allclose(actual[0], spectrum.vectors[face].mean(axis=0), atol=1e-12)


@pytest.mark.parametrize(
    "make_space", [make_bumpy_sphere, lambda: mk.path_graph(30, "normalized").graph]
)
def test_a_saved_spectrum_loads_only_on_an_equal_space(tmp_path, make_space):
    expected = make_space().spectrum(12)
    mk.save_spectrum(tmp_path / "a.npz", expected)
    equal_space = make_space()
    actual = mk.load_spectrum(tmp_path / "a.npz", equal_space)
    np.testing.assert_allclose(actual.vectors, expected.vectors)
    assert len(equal_space._spectra["lumped"]) == 12
    with pytest.raises(mk.FileError, match="another space"):
        mk.load_spectrum(tmp_path / "a.npz", make_bumpy_sphere(seed=1))


def test_a_stored_spectrum_of_version_1_loads():
    square = mk.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]])
    spectrum = mk.load_spectrum(Path(__file__).parents[1] / "stored/spectrum-1.npz", square)
    assert_eigenpairs(square, spectrum, [0, 4, 4, 8])

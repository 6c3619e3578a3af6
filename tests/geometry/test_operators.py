import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    CUBE_FACES,
    CUBE_VERTICES,
    compute_dense_eigenpairs,
    join_meshes,
    make_bumpy_sphere,
    transform_mesh,
)
from scipy import spatial

import meshkernels as mk
from meshkernels.geometry.topology import find_unique_rows

TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]]


@pytest.mark.parametrize("robust", [True, False])
def test_single_triangle_matches_closed_form(robust):
    stiffness = mk.cotangent_stiffness(*TRIANGLE, robust).toarray()
    np.testing.assert_allclose(2 * stiffness, [[2, -1, -1], [-1, 1, 0], [-1, 0, 1]], atol=1e-14)
    np.testing.assert_allclose(24 * mk.consistent_mass(*TRIANGLE, robust).toarray(), np.eye(3) + 1)
    np.testing.assert_allclose(mk.lumped_mass(*TRIANGLE, robust), [1 / 4, 1 / 8, 1 / 8])


def test_regular_tetrahedron_has_known_eigenvalues():
    vertices = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / np.sqrt(8)
    mesh = mk.Mesh(vertices, [[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]])
    np.testing.assert_allclose(
        compute_dense_eigenpairs(mesh)[0], [0, 16 / 3, 16 / 3, 16 / 3], atol=1e-12
    )


def test_gradient_is_exact_on_linear_fields_and_matches_stiffness(rng):
    plane = mk.rectangle(5, 4)
    np.testing.assert_allclose(
        (plane.gradient @ (plane.vertices @ [2, -3, 5])).reshape(-1, 3) - [2, -3, 0], 0, atol=1e-12
    )
    mesh = make_bumpy_sphere(2)
    a, b, c = mesh.vertices[mesh.faces.T]
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
    u = rng.normal(size=mesh.size)
    energy = u @ mk.cotangent_stiffness(mesh.vertices, mesh.faces, robust=False) @ u
    assert np.repeat(areas, 3) @ (mesh.gradient @ u) ** 2 == pytest.approx(energy)


@given(st.integers(0, 999))
def test_flips_reach_planar_delaunay_triangulation(seed):
    interior_points = np.random.default_rng(seed).uniform(0.1, 0.9, (40, 2))
    points = np.vstack([interior_points, [[0, 0], [0, 1], [1, 0], [1, 1]]])
    sheared = spatial.Delaunay(points * [1, 12]).simplices
    mesh = mk.Mesh(points, sheared, "dirichlet")
    expected = mk.cotangent_stiffness(points, spatial.Delaunay(points).simplices, robust=False)
    np.testing.assert_allclose(mesh.stiffness.toarray(), expected.toarray(), rtol=1e-6, atol=1e-7)


@given(st.integers(0, 999))
def test_triangle_soup_has_no_negative_weights(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.integers(0, 4, (12, 3))
    if seed % 2:
        vertices = vertices + rng.normal(size=(12, 3))
    mesh = mk.Mesh(vertices, rng.integers(0, 12, (30, 3)))
    stiffness = mesh.stiffness.toarray()
    scale = np.abs(stiffness).max()
    np.testing.assert_allclose(stiffness, stiffness.T, atol=1e-12 * scale)
    np.testing.assert_allclose(stiffness.sum(axis=1), 0, atol=1e-12 * scale)
    assert (stiffness - np.diag(stiffness.diagonal())).max() < 1e-6
    assert mesh.mass.sum() == pytest.approx(mesh.area, rel=1e-2)


@pytest.mark.parametrize("defect", ["flipped", "duplicate", "duplicate and flipped", "collapsed"])
def test_defective_faces_do_not_change_operators(defect):
    clean = make_bumpy_sphere(2)
    first, rest = clean.faces[:1], clean.faces[1:]
    defective_faces = {
        "flipped": [first[:, ::-1]],
        "duplicate": [first, first],
        "duplicate and flipped": [first, first[:, ::-1]],
        "collapsed": [first, [[3, 3, 9]]],
    }
    mesh = mk.Mesh(clean.vertices, np.vstack([*defective_faces[defect], rest]))
    np.testing.assert_allclose(mesh.stiffness.toarray(), clean.stiffness.toarray(), atol=1e-12)
    np.testing.assert_allclose(mesh.mass, clean.mass)


@pytest.mark.parametrize("fraction", [0.5, 0.0])
def test_degenerate_face_preserves_low_eigenvalues(fraction):
    clean = make_bumpy_sphere(3)
    a, b, c = clean.faces[0]
    new = clean.size
    vertices = np.vstack(
        [clean.vertices, clean.vertices[a] * (1 - fraction) + clean.vertices[b] * fraction]
    )
    faces = np.vstack([clean.faces[1:], [[a, new, c], [new, b, c], [a, b, new]]])
    np.testing.assert_allclose(
        compute_dense_eigenpairs(mk.Mesh(vertices, faces))[0][:9],
        compute_dense_eigenpairs(clean)[0][:9],
        2e-3,
        1e-6,
    )


def test_non_robust_stiffness_reports_degenerate_face():
    with pytest.raises(mk.InputError, match="face 1 has no area"):
        mk.cotangent_stiffness(
            [[0, 0], [1, 0], [0, 1], [2, 0]], [[0, 1, 2], [0, 1, 3]], robust=False
        )


def test_eigenvalues_converge_at_second_order():
    errors = [
        np.abs(compute_dense_eigenpairs(mk.icosphere(level))[0][4:9] - 6).mean()
        for level in (1, 2, 3)
    ]
    assert -np.polyfit([1, 2, 3], np.log2(errors), 1)[0] == pytest.approx(2, abs=0.15)
    assert errors[-1] < 0.04


def test_merged_seams_preserve_vertex_indices():
    clean = mk.Mesh(CUBE_VERTICES, CUBE_FACES)
    soup = CUBE_VERTICES[CUBE_FACES.ravel()], np.arange(36).reshape(-1, 3)
    np.testing.assert_allclose(
        mk.Matern(mk.Mesh(*soup), lengthscale=1)(),
        mk.Matern(clean, lengthscale=1)(CUBE_FACES.ravel()),
        atol=1e-9,
    )
    assert mk.Mesh(*soup, join_seams=False).describe()["components"] == 12


@given(st.integers(0, 300), st.integers(1, 9), st.sampled_from(["f4", "f8", "i8"]))
def test_unique_rows_are_in_order_of_first_occurrence(row_count, value_count, dtype):
    rng = np.random.default_rng(row_count)
    magnitudes = rng.integers(value_count, size=(row_count, 3))
    rows = (magnitudes * rng.choice([-1.0, 1.0], (row_count, 3))).astype(dtype)
    labels = {}
    expected = [labels.setdefault(tuple(row), len(labels)) for row in rows.tolist()]
    indices, inverse = find_unique_rows(rows)
    assert inverse.tolist() == expected
    assert indices.tolist() == [expected.index(label) for label in labels.values()]


@pytest.mark.parametrize("orientation", [1, -1])
def test_longest_boundary_loop_follows_face_orientation(orientation):
    grid = mk.rectangle(7, 7)
    annulus = mk.Mesh(grid.vertices, grid.faces[(grid.faces != 24).all(axis=1), ::orientation])
    x, y, _ = annulus.vertices[annulus.longest_rim].T
    assert len(x) == 24
    assert x @ np.roll(y, -1) - y @ np.roll(x, -1) == pytest.approx(2 * orientation)


def test_operators_do_not_modify_or_alias_inputs():
    sphere = make_bumpy_sphere()
    vertices, faces = np.array(sphere.vertices), np.array(sphere.faces)
    mesh = mk.Mesh(vertices, faces)
    for robust in (False, True):
        mk.cotangent_stiffness(vertices, faces, robust)
    for original, stored in ((vertices, mesh.vertices), (faces, mesh.faces)):
        np.testing.assert_array_equal(original, stored)
        assert original.flags.writeable and not np.shares_memory(original, stored)


def test_describe_counts_each_defect():
    square = mk.rectangle(3, 3)
    mesh = join_meshes(square, transform_mesh(mk.icosphere(0), shift=5))
    vertices = np.vstack([mesh.vertices, [[0.3, 0.2, 1], [9, 9, 9]]])
    faces = np.vstack([mesh.faces[:-1], mesh.faces[-1, ::-1], mesh.faces[0], [0, 4, 21], [1, 1, 2]])
    actual = mk.Mesh(vertices, faces).describe()
    expected = {"components": 2, "rims": 1, "unused_vertices": 1, "repeated_faces": 1}
    expected |= {"zero_area_faces": 1, "non_manifold_edges": 1, "flipped_edges": 3}
    assert {name: actual[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("vertices", "faces", "message"),
    [
        ([[0, 0, 0], [1, np.nan, 0], [0, 1, 0]], [[0, 1, 2]], "vertex 1 "),
        (TRIANGLE[0], [[0, 1, 2], [0, 1, 3]], "face 1 names vertex 3"),
        (TRIANGLE[0], [[0, -1, 2]], "face 0 names vertex -1"),
        (TRIANGLE[0], [[0, 1.5, 2]], "face 0 names vertex 1.5"),
        (TRIANGLE[0], [[0, 1, 2, 0]], "triangles"),
        (TRIANGLE[0], [[0, 1, 1]], "no face has any area"),
        ([[0, 0], [1, 0], [2, 0]], [[0, 1, 2]], "no face has any area"),
    ],
)
def test_invalid_arrays_raise_input_error(vertices, faces, message):
    with pytest.raises(mk.InputError, match=message):
        _ = mk.Mesh(vertices, faces).stiffness


def test_mesh_is_immutable_and_picklable():
    vertices = CUBE_VERTICES.copy()
    mesh = mk.Mesh(vertices, CUBE_FACES)
    vertices[0] = 7
    mesh.locate([[0.5, 0.5, 0]])
    with pytest.raises(ValueError, match="read-only"):
        mesh.vertices[0] = 7
    with pytest.raises(AttributeError):
        mesh.boundary = "dirichlet"
    assert pickle.loads(pickle.dumps(mesh)).area == pytest.approx(6)

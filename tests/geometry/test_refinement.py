import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from reference import CUBE_FACES, CUBE_VERTICES, make_bumpy_sphere

import meshkernels as mk

CUBE = mk.Mesh(CUBE_VERTICES, CUBE_FACES)


def evaluate_field(points):
    return np.sin(4 * points[:, 0]) * np.cos(3 * points[:, 1]) + points[:, 2] ** 2


def sample_cube(count, rng):
    return np.einsum(
        "nc,ncd->nd",
        rng.dirichlet([1, 1, 1], count),
        CUBE_VERTICES[CUBE_FACES[rng.integers(0, 12, count)]],
    )


@given(st.floats(0.15, 3), st.floats(0.01, 4))
def test_refinement_preserves_topology_area_and_vertices(longest_edge, x_scale):
    box = mk.Mesh(CUBE_VERTICES * [x_scale, 1, 1], CUBE_FACES)
    fine = box.refined(longest_edge)
    description = fine.describe()
    assert description["rims"] == description["flipped_edges"] == 0
    assert fine.size - len(fine.faces) // 2 == 2  # the Euler characteristic
    assert fine.area == pytest.approx(box.area)
    np.testing.assert_array_equal(fine.vertices[:8], box.vertices)
    corners = fine.vertices[fine.faces]
    assert np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max() <= longest_edge


def test_fit_refines_coarse_mesh_until_field_is_resolved(rng):
    points = sample_cube(50, rng)
    test_points = sample_cube(500, rng)
    process = mk.GaussianProcess(mk.Matern(CUBE)).fit(points, evaluate_field(points))
    finer = mk.GaussianProcess(mk.Matern(CUBE.refined(0.03))).fit(points, evaluate_field(points))
    mean, std = process.predict(test_points, return_std=True)
    finer_mean, finer_std = finer.predict(test_points, return_std=True)
    assert np.sqrt(np.mean(((mean - finer_mean) / finer_std) ** 2)) < 0.1
    assert np.median(std / finer_std) == pytest.approx(1, abs=0.05)
    assert np.std(mean - evaluate_field(test_points)) < 0.5 * np.std(evaluate_field(test_points))
    np.testing.assert_allclose(
        process.predict(process.kernel_.space.locate())[:8], process.predict()
    )
    assert process.sample(2).shape == (2, 8)


def test_refinement_preserves_seam_and_unused_vertices(rng):
    soup = mk.Mesh(
        np.vstack([CUBE_VERTICES[CUBE_FACES.ravel()], [9, 9, 9]]), np.arange(36).reshape(-1, 3)
    )
    points = sample_cube(30, rng)
    actual, expected = (
        mk.GaussianProcess(mk.Matern(mesh, 1.5, 0.5, 1), 0.1)
        .fit(points, evaluate_field(points))
        .predict()
        for mesh in (soup, CUBE)
    )
    np.testing.assert_allclose(actual, np.append(expected[CUBE_FACES.ravel()], np.nan), atol=5e-3)


def test_fit_skips_refinement_for_fine_mesh_or_vertex_observations():
    mesh = make_bumpy_sphere()
    process = mk.GaussianProcess(mk.Matern(mesh, 1, 1, 1), 0.1)
    for points in (mesh.vertices, mesh.vertices[mesh.faces[::10]].mean(axis=1)):
        assert process.fit(points, evaluate_field(points)).kernel_.space is mesh


def test_kernel_refines_when_lengthscale_is_below_edge_length():
    points = [[0.3, 0.5, 0], [0.35, 0.5, 0], [0.4, 0.5, 0], [0.6, 0.5, 0]]
    distances = np.sqrt(3) * np.array([0, 0.05, 0.1, 0.3]) / 0.1
    expected = (1 + distances) * np.exp(-distances)
    np.testing.assert_allclose(mk.Matern(CUBE, 1.5, 0.1)(points)[0], expected, atol=0.03)
    assert mk.Matern(CUBE, 1.5, 0.1, refine=False)(points)[0, 3] > 0.5
    process = mk.GaussianProcess(mk.Matern(CUBE, 1.5, 0.1, 1), 0, "zero").fit([0], [1])
    assert process.kernel_.space.typical_edge < 0.04
    assert process.predict(points, return_std=True)[1] == pytest.approx(1, abs=1e-3)
    with pytest.raises(mk.TooLargeError, match=r"shorter than the mesh's edges.*limit"):
        mk.Matern(CUBE, 1.5, 1e-4).sample()


def test_fit_resolves_short_estimated_lengthscale(rng):
    plate = mk.rectangle(21, 21)
    points = rng.uniform(0.4, 0.5, (60, 2))
    values = np.sin(150 * points[:, 0]) + np.cos(120 * points[:, 1])
    process = mk.GaussianProcess(mk.Matern(plate, 2)).fit(points, values)
    assert process.kernel_.space.typical_edge < process.kernel_.lengthscale
    assert np.std(process.leave_one_out()[0] - values) < 0.5 * np.std(values)


def make_tube(section_count):
    """Return an open tube of radius 1 and length 100, with two rings of vertices."""
    cylinder = trimesh.creation.cylinder(radius=1, height=100, sections=section_count)
    return mk.Mesh(cylinder.vertices, cylinder.faces[np.abs(cylinder.face_normals[:, 2]) < 0.5])


def make_fan():
    angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    vertices = np.column_stack([np.cos(angles), np.sin(angles)])
    return mk.Mesh(vertices, [[0, index, index + 1] for index in range(1, 255)])


THIN_MESHES = {
    "tube_32": lambda: make_tube(32),
    "tube_1024": lambda: make_tube(1024),
    "strip": lambda: mk.rectangle(2, 2, 1000, 0.01),
    "cap": lambda: mk.Mesh([[0, 0], [100, 0], [37, 0.05]], [[0, 1, 2]]),
    "fan": make_fan,
    "degenerate_face": lambda: mk.Mesh(
        [[0, 0], [1, 0], [0.3, 0], [0.5, 0.01], [0.5, -0.01]],
        [[0, 1, 3], [0, 2, 1], [0, 4, 2], [2, 4, 1]],
    ),
}


@pytest.mark.parametrize("name", THIN_MESHES)
def test_thin_faces_are_refined_to_the_requested_vertex_count(name):
    mesh = THIN_MESHES[name]()
    longest_edge = mesh.edge_for(10_000)
    refined = mesh.refined(longest_edge)
    assert 5000 < refined.size - mesh.size < 15_000
    assert refined.area == pytest.approx(mesh.area)
    for key in ("rims", "components", "flipped_edges", "non_manifold_edges"):
        assert refined.describe()[key] == mesh.describe()[key]
    corners = refined.vertices[refined.faces]
    assert np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max() <= longest_edge


def test_fit_on_needle_triangles_meets_target_vertex_count():
    tube = make_tube(32)
    surface = trimesh.Trimesh(tube.vertices, tube.faces)
    points, _ = trimesh.sample.sample_surface(surface, 200, seed=0)
    values = np.sin(points[:, 2] / 5)
    process = mk.GaussianProcess(mk.Matern(tube, 1, 10, 1), 0.01).fit(points, values)
    assert process.kernel_.space.size == pytest.approx(20_000, rel=0.25)
    assert np.std(process.leave_one_out()[0] - values) < 0.05


def test_size_limit_counts_the_vertices_on_thin_faces():
    with pytest.raises(mk.TooLargeError, match="1,000,000 vertices"):
        mk.Matern(make_tube(1024), 1.5, 0.1).sample()


def test_refinement_transfers_data_on_each_side_of_a_seam():
    vertices = CUBE_VERTICES[CUBE_FACES.ravel()] * [10, 1, 1]
    face_labels = np.arange(12)
    data = {
        "position": vertices,
        "label": 10 * face_labels.repeat(3),
        "name": np.where(vertices[:, 0] > 5, "east", "west"),
        "mask": vertices[:, 1].astype(np.float32),
    }
    mesh = mk.Mesh(
        vertices,
        np.arange(36).reshape(-1, 3),
        data=data,
        face_data={"label": face_labels},
        metadata={"unit": "mm"},
    )
    refined = mesh.refined(0.2)
    np.testing.assert_allclose(refined.data["position"], refined.vertices, atol=1e-12)
    assert set(refined.data["label"]) == set(data["label"])
    assert set(refined.data["name"]) == {"east", "west"}
    assert set(refined.data["mask"]) == {0, 1}
    assert refined.metadata == {"unit": "mm"}
    centers = refined.vertices[refined.faces].mean(axis=1)
    parent_corners = vertices.reshape(12, 3, 3)[refined.face_data["label"]]
    closest = trimesh.triangles.closest_point(parent_corners, centers)
    np.testing.assert_allclose(closest, centers, atol=1e-9)


def test_data_does_not_change_refined_geometry():
    vertices = CUBE_VERTICES * [10, 1, 1]  # thin side faces, and well-shaped end faces
    actual = mk.Mesh(vertices, CUBE_FACES, data={"x": vertices[:, 0]}).refined(0.3)
    expected = mk.Mesh(vertices, CUBE_FACES).refined(0.3)
    np.testing.assert_array_equal(actual.vertices, expected.vertices)
    np.testing.assert_array_equal(actual.faces, expected.faces)

import igl
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from reference import make_bumpy_sphere

from meshkernels.geometry.aabb_tree import AABBTree


def compute_distances(vertices, faces, points):
    corners, weights = AABBTree(vertices, faces).find_closest_points(points)
    assert (weights >= 0).all()
    return np.linalg.norm(np.einsum("nc,ncd->nd", weights, vertices[corners]) - points, axis=1)


@given(st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([1e-7, 1, 1e7]))
def test_closest_points_match_libigl(seed, face_count, scale):
    rng = np.random.default_rng(seed)
    offsets = rng.normal(size=(face_count, 3, 3)) * 10 ** rng.uniform(-2, 0, (face_count, 1, 3))
    vertices = (rng.normal(size=(face_count, 1, 3)) + offsets).reshape(-1, 3)
    faces = np.arange(3 * face_count).reshape(-1, 3)
    points = np.vstack([rng.normal(size=(50, 3)) * 2, vertices[:9]])
    expected = np.sqrt(igl.point_mesh_squared_distance(points, vertices, faces)[0])
    actual = compute_distances(scale * (vertices + 100), faces, scale * (points + 100))
    np.testing.assert_allclose(actual / scale, expected, atol=1e-8)


def test_tree_handles_coincident_faces_and_a_distant_outlier(rng):
    mesh = make_bumpy_sphere()
    vertices = np.vstack([mesh.vertices, 1e9 + np.eye(3)])
    faces = np.vstack([mesh.faces, np.tile(mesh.faces[0], (500, 1)), mesh.size + np.arange(3)])
    points = rng.normal(size=(5000, 3))
    expected = np.sqrt(igl.point_mesh_squared_distance(points, vertices[:-3], faces[:-1])[0])
    np.testing.assert_allclose(compute_distances(vertices, faces, points), expected, atol=1e-9)

import struct

import numpy as np
import pytest
from reference import compute_dense_kernel, make_bumpy_sphere
from scipy.stats import special_ortho_group

import meshkernels as mk

SPHERE = mk.Sphere()
POINTS = SPHERE.sample(3000, 0)


def compute_spectrum_error(cloud, expected):
    """Return the mean relative error of the nonzero eigenvalues."""
    return np.abs(cloud.spectrum(len(expected)).values[1:] / expected[1:] - 1).mean()


@pytest.mark.parametrize("space", [SPHERE, mk.Torus()], ids=repr)
def test_spectrum_converges(space):
    expected = space.spectrum(25).values
    clouds = (mk.PointCloud(space.locate(space.sample(n, 0)).positions) for n in (2000, 8000))
    coarse_error, fine_error = (compute_spectrum_error(cloud, expected) for cloud in clouds)
    assert fine_error < min(coarse_error / 3, 0.004)


def test_regular_grid_gives_five_point_stencil():
    mesh = mk.rectangle(12, 12, 11, 11)
    cloud = mk.PointCloud(mesh.vertices)
    np.testing.assert_allclose(cloud.mass, mesh.mass)
    np.testing.assert_allclose(cloud.stiffness.toarray(), mesh.stiffness.toarray(), atol=1e-9)
    assert cloud.rim.tolist() == mesh.rim.tolist()


def test_spectrum_is_accurate_on_widely_spaced_scan_lines():
    cloud = mk.PointCloud(mk.rectangle(300, 21, 1.3).vertices)
    expected = np.pi**2 * np.array([0, 1 / 1.69, 1, 1 + 1 / 1.69])
    assert compute_spectrum_error(cloud, expected) < 0.01


def test_hemisphere_spectrum_matches_each_boundary_condition():
    points = SPHERE.sample(16_000, 1)
    hemisphere = points[points[:, 2] > 0]
    neumann_values = np.repeat([0, 2, 6, 12], [1, 2, 3, 4])
    assert compute_spectrum_error(mk.PointCloud(hemisphere), neumann_values) < 0.02
    dirichlet_values = mk.PointCloud(hemisphere, boundary="dirichlet").spectrum(3).values
    np.testing.assert_allclose(dirichlet_values, [2, 6, 6], rtol=0.06)


@pytest.mark.parametrize(("relative_noise", "tolerance"), [(0.1, 0.01), (0.3, 0.03), (0.7, 0.08)])
def test_spectrum_is_robust_to_noise(relative_noise, tolerance, rng):
    spacing = np.sqrt(4 * np.pi / 8000)
    points = SPHERE.sample(8000, 2) + rng.normal(0, relative_noise * spacing, (8000, 3))
    assert compute_spectrum_error(mk.PointCloud(points), SPHERE.spectrum(16).values) < tolerance


def test_spectrum_is_accurate_with_nonuniform_density():
    dense = SPHERE.sample(40_000, 3)
    cloud = mk.PointCloud(np.vstack([POINTS, dense[dense[:, 2] > 0.6]]))
    assert compute_spectrum_error(cloud, SPHERE.spectrum(16).values) < 0.01
    assert cloud.used.all()


def test_thin_wall_surfaces_stay_disconnected():
    cloud = mk.PointCloud(np.vstack([SPHERE.sample(6000, 4), 0.88 * POINTS]))
    assert cloud.volume == pytest.approx(4 * np.pi * (1 + 0.88**2), rel=0.02)
    assert cloud.spectrum(2).values[1] < 0.05


def test_duplicates_and_outlier_do_not_change_spectrum():
    expected = mk.PointCloud(POINTS)
    actual = mk.PointCloud(np.vstack([POINTS, POINTS + 1e-9, [[40, 0, 0]]]))
    assert actual.volume == pytest.approx(expected.volume)
    np.testing.assert_allclose(actual.spectrum(9).values, expected.spectrum(9).values, rtol=1e-6)
    variances = mk.Matern(actual, lengthscale=0.5).diag()
    assert np.isnan(variances).nonzero()[0].tolist() == [6000]


def test_spectrum_is_invariant_to_pose_units_and_ambient_dimension():
    rotated = np.pad(POINTS, ((0, 0), (0, 37))) @ special_ortho_group.rvs(40, random_state=0)
    actual = mk.PointCloud(1e-6 * rotated + 1).spectrum(9).values
    np.testing.assert_allclose(actual * 1e-12, mk.PointCloud(POINTS).spectrum(9).values, rtol=1e-4)


@pytest.mark.parametrize(("dim", "point_count", "tolerance"), [(1, 600, 1e-3), (3, 4000, 0.04)])
def test_spectrum_is_accurate_in_one_and_three_dimensions(dim, point_count, tolerance):
    sphere = mk.Sphere(dim)
    cloud = mk.PointCloud(sphere.sample(point_count, 0), dim)
    assert compute_spectrum_error(cloud, sphere.spectrum(10).values) < tolerance


def test_open_curve_has_interval_spectrum(rng):
    angles = np.sort(np.append(rng.uniform(0, 9, 400), [0, 9]))
    helix = np.column_stack([np.cos(angles), np.sin(angles), angles])
    expected = (np.pi * np.arange(6) / (9 * np.sqrt(2))) ** 2
    assert compute_spectrum_error(mk.Curve(helix), expected) < 1e-3
    assert compute_spectrum_error(mk.PointCloud(rng.permutation(helix), dim=1), expected) < 1e-3


def test_cloud_of_mesh_vertices_matches_mesh_spectrum():
    mesh = mk.Torus().mesh(5000)
    assert compute_spectrum_error(mk.PointCloud(mesh.vertices), mesh.spectrum(21).values) < 0.01


def test_kernel_distance_and_regression_match_references():
    small_cloud = mk.PointCloud(make_bumpy_sphere().vertices)
    expected = compute_dense_kernel(small_cloud, 1.2, 0.4)
    assert np.abs(mk.Matern(small_cloud, 1.2, 0.4)() - expected).max() < 1e-4
    cloud = mk.PointCloud(POINTS)
    np.testing.assert_allclose(cloud.distance([0]), SPHERE.distance(POINTS[:1], POINTS), rtol=0.02)
    positions = SPHERE.sample(100, 5)
    mean = mk.GaussianProcess(mk.Matern(cloud)).fit(positions, positions[:, 0] ** 2).predict()
    assert np.abs(mean - POINTS[:, 0] ** 2).mean() < 0.01


def make_pcd(encoding, body):
    fields = "FIELDS x y z heat\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
    header = f"# .PCD v0.7\n{fields}WIDTH 3\nHEIGHT 1\nPOINTS 3\nDATA {encoding}\n"
    return header.encode() + body


ROWS = np.array([[1, 2, 3, 7], [4, 5.5, 6, 7], [7, 8, -9, 7]], "<f4")
LINES = b"1 2 3 7\n4 5.5 6 7\n7 8 -9 7\n"
LZF = b"\x1f" + ROWS.T.tobytes()[:32] + b"\x07" + ROWS.T.tobytes()[32:40] + b"\xc0\x03"
FILES = {
    "a.xyz": LINES,
    "b.xyz": b"//X,Y,Z,heat\n" + LINES.replace(b" ", b","),
    "a.pts": b"2\n1 2 3 7\n4 5.5 6 7\n1\n7 8 -9 7\n",
    "a.csv": b"name;heat;z;y;x\np;7;3;2;1\nq;7;6;5,5;4\nr;7;-9;8;7\n",
    "a.pcd": make_pcd("ascii", LINES),
    "b.pcd": make_pcd("binary", ROWS.tobytes()),
    "c.pcd": make_pcd("binary_compressed", struct.pack("<II", len(LZF), 48) + LZF),
}


@pytest.mark.parametrize("name", FILES)
def test_cloud_file_round_trips_and_truncation_raises(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    mk.save(tmp_path / "copy.ply", mk.load(tmp_path / name))
    cloud = mk.load(tmp_path / "copy.ply")
    assert isinstance(cloud, mk.PointCloud)
    np.testing.assert_array_equal(np.column_stack([cloud.vertices, *cloud.data.values()]), ROWS)
    (tmp_path / name).write_bytes(FILES[name][:-5])
    with pytest.raises(mk.FileError, match=name):
        mk.load(tmp_path / name)


def test_compressed_pcd_decodes_long_back_reference(tmp_path):
    compressed = b"\x0b" + ROWS[0, :3].tobytes() + b"\xe0\x1b\x0b"
    body = struct.pack("<II", 16, 48) + compressed
    (tmp_path / "a.pcd").write_bytes(make_pcd("binary_compressed", body))
    assert mk.load(tmp_path / "a.pcd").vertices.tolist() == [[1] * 3, [2] * 3, [3] * 3]


def test_pcd_skips_nan_points(tmp_path):
    body = LINES.replace(b"4 5.5 6", b"nan nan nan")
    (tmp_path / "a.pcd").write_bytes(make_pcd("ascii", body))
    assert mk.load(tmp_path / "a.pcd").data["row"].tolist() == [0, 2]

import pickle

import numpy as np
import pytest
from reference import join_meshes, transform_mesh
from scipy import sparse, spatial
from scipy.spatial.distance import cdist

import meshkernels as mk
from meshkernels.kernels.backends import rational
from meshkernels.kernels.spectral_density import SpectralDensity

PLATE = mk.rectangle(21, 21)
X, Y, _ = PLATE.vertices.T
RANDOM_POINTS = np.random.default_rng(0).random((500, 2))
IS_IN_DISK = np.hypot(X - 0.5, Y - 0.5) < 0.48


def compute_plane_matern(points, lengthscale):
    scaled_distances = np.sqrt(3) * cdist(points, points) / lengthscale
    return (1 + scaled_distances) * np.exp(-scaled_distances)


def make_misoriented_plate():
    faces = PLATE.faces.copy()
    faces[::3] = faces[::3, ::-1]
    return mk.Mesh(PLATE.vertices, faces)


def make_intrinsic_plate():
    corners = PLATE.vertices[PLATE.faces]
    lengths = np.linalg.norm(corners[:, [1, 2, 0]] - corners[:, [2, 0, 1]], axis=2)
    return mk.Mesh.from_lengths(PLATE.faces, lengths)


FLAT_SPACES = {
    "mesh": (lambda: PLATE, 0.02),
    "misoriented": (make_misoriented_plate, 0.02),
    "intrinsic": (make_intrinsic_plate, 0.02),
    "cloud": (lambda: mk.PointCloud(PLATE.vertices), 0.02),
    "curve": (lambda: mk.Curve(PLATE.vertices[:21]), 0.02),
    "slivers": (lambda: mk.Mesh(RANDOM_POINTS, spatial.Delaunay(RANDOM_POINTS).simplices), 0.04),
    "random cloud": (lambda: mk.PointCloud(RANDOM_POINTS), 0.1),
    "masked mesh": (lambda: PLATE.masked(IS_IN_DISK), 0.02),
    "masked cloud": (lambda: mk.PointCloud(PLATE.vertices).masked(IS_IN_DISK), 0.1),
}


@pytest.mark.parametrize("name", FLAT_SPACES)
def test_flat_space_has_the_euclidean_kernel_up_to_its_boundary(name):
    make_space, tolerance = FLAT_SPACES[name]
    space = make_space()
    indices = np.union1d(space.rim, space.free[::7])
    points = (PLATE if name == "intrinsic" else space).vertices[indices]
    for lengthscale in 0.4, 3:
        expected = compute_plane_matern(points, lengthscale)
        actual = mk.Matern(space, 1.5, lengthscale)(indices)
        np.testing.assert_allclose(actual, expected, atol=tolerance)
    reflected = mk.Matern(space, 1.5, 0.4, extend_boundary=False)(indices)
    assert abs(reflected - compute_plane_matern(points, 0.4)).max() > 0.15


def test_unnormalized_variance_and_heat_kernel_are_those_of_the_plane():
    heat = mk.Heat(PLATE, 0.4, normalize=None, extend_boundary=True)
    expected = np.exp(-cdist(PLATE.vertices, PLATE.vertices[:1], "sqeuclidean") / (2 * 0.4**2))
    np.testing.assert_allclose(heat(None, [0]) * 2 * np.pi * 0.4**2, expected, atol=0.03)


def test_ramp_keeps_its_slope_at_the_boundary():
    rng = np.random.default_rng(0)
    indices = rng.choice(PLATE.size, 150, replace=False)
    process = mk.GaussianProcess(mk.Matern(PLATE, 2.5, 2, 1), noise_std=0.01)
    mean = process.fit(indices, X[indices] + 0.01 * rng.normal(size=150)).predict()
    slopes = np.diff(mean.reshape(21, 21), axis=0) * 20
    np.testing.assert_allclose(slopes[[0, -1]].mean(axis=1), 1, atol=0.1)


@pytest.mark.parametrize("space", [PLATE, mk.PointCloud(PLATE.vertices)], ids=["mesh", "cloud"])
def test_field_crosses_no_slit_or_mask(space):
    is_gap = np.isclose(X, 0.5)
    left, right = 9 * 21 + 17, 11 * 21 + 17
    assert mk.Matern(space, 1.5, 0.15)([left], [right]) > 0.6
    assert mk.Matern(space.masked(~is_gap), 1.5, 3)([left], [right]) == 0
    # Around the tip of the slit, the two vertices are over eight length scales apart.
    slit = space.masked(~is_gap | (Y < 0.2))
    assert mk.Matern(slit, 1.5, 0.15)([left], [right]) < 1e-4
    # This slit is a hole, whose tips are both 0.4 from the middle.
    hole = space.masked(~is_gap | (abs(Y - 0.5) > 0.38))
    assert mk.Matern(hole, 1.5, 0.15)([left - 7], [right - 7]) < 5e-3


def test_field_does_not_cross_a_jagged_slit():
    mesh = FLAT_SPACES["slivers"][0]()
    x, y, _ = mesh.vertices.T
    is_crossing = np.ptp(np.sign(x[mesh.faces] - 0.5), axis=1) > 0
    slit = mk.Mesh(mesh.vertices, mesh.faces[~is_crossing | (y[mesh.faces].max(axis=1) < 0.2)])
    left, right = (np.flatnonzero(slit.used & (y > 0.7) & side) for side in (x < 0.5, x > 0.5))
    assert mk.Matern(mesh, 1.5, 0.15)(left, right).max() > 0.8
    assert mk.Matern(slit, 1.5, 0.15)(left, right).max() < 1e-3


def test_field_does_not_cross_a_thin_wall():
    arc_lengths = 2 * X - 1
    folded = np.column_stack([abs(arc_lengths), Y, 0.005 * np.sign(arc_lengths)])
    assert mk.Matern(mk.Mesh(folded, PLATE.faces), 1.5, 0.3)([0], [20 * 21]) < 1e-3


def test_defects_get_no_collar_and_variance_is_one():
    fragment = mk.rectangle(3, 2)
    fragment = transform_mesh(mk.Mesh(fragment.vertices, fragment.faces[:3]), 0.02, 3)
    sphere = mk.icosphere(2)
    scan = join_meshes(mk.Mesh(sphere.vertices, sphere.faces[1:]), fragment)
    assert sphere.extension is None
    assert scan.extension is None
    scan = join_meshes(PLATE, fragment)
    assert scan.extension.sources[scan.mode_count :].max() < PLATE.size
    np.testing.assert_allclose(mk.Matern(scan, 1.5, 0.3).diag()[scan.used], 1)


def test_collar_of_a_hole_has_about_its_area():
    plate = mk.rectangle(41, 41)
    ring = plate.masked(np.linalg.norm(plate.vertices[:, :2] - 0.5, axis=1) > 0.15)
    variances = mk.Matern(ring, 1.5, 0.5, normalize=None, extend_boundary=True).diag(ring.rim)
    expected = mk.Matern(plate, 1.5, 0.5, normalize=None, extend_boundary=True).diag(ring.rim)
    np.testing.assert_allclose(variances, expected, rtol=0.3)


def test_non_manifold_and_degenerate_faces_give_a_valid_pencil():
    fin = transform_mesh(PLATE, [0, 1, 0], [0.5, 0, 0]).vertices + np.outer(X, [0, 0, 1])
    vertices = np.vstack([PLATE.vertices, fin[21:]])
    vertices[1] = vertices[0]
    fin_indices = np.append(10 * 21 + np.arange(21), PLATE.size + np.arange(20 * 21))
    mesh = mk.Mesh(vertices, np.vstack([PLATE.faces, fin_indices[PLATE.faces]]), join_seams=False)
    pencil = mesh.extension.pencil
    assert sparse.triu(pencil.stiffness, 1).max() < 1e-6
    assert pencil.mass.min() > 0
    assert not pencil.component_labels.any()
    # Far from the junction, each of the three sheets continues as a plane.
    indices = 20 * 21 + np.arange(21)
    actual = mk.Matern(mesh, 1.5, 0.2)(indices)
    np.testing.assert_allclose(actual, compute_plane_matern(vertices[indices], 0.2), atol=0.06)


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (PLATE, {"modes": 10}),
        (PLATE, {"normalize": None}),
        (PLATE, {"normalize": "average"}),
        (mk.rectangle(9, 9, boundary="dirichlet"), {"normalize": "pointwise"}),
    ],
)
def test_auto_reflects_where_the_spectrum_defines_the_kernel(space, options):
    expected = mk.Matern(space, 1, 0.3, **options, extend_boundary=False)([0, 30])
    np.testing.assert_array_equal(mk.Matern(space, 1, 0.3, **options)([0, 30]), expected)


def test_invalid_extend_boundary_is_an_error():
    with pytest.raises(mk.InputError, match="extend_boundary must be one of"):
        mk.Heat(PLATE, extend_boundary="yes")
    with pytest.raises(mk.InputError, match="modes=5"):
        mk.Matern(PLATE, modes=5, extend_boundary=True)
    with pytest.raises(mk.InputError, match="dirichlet"):
        mk.Matern(mk.l_shape(4), extend_boundary=True)


def test_precision_sampler_and_products_agree_with_the_matrix():
    mesh = mk.rectangle(8, 7)
    kernel = mk.Matern(mesh, 1, 0.4, 2, stretch=1 + mesh.vertices[:, 0])
    expected = kernel()
    weights = kernel.interpolation().toarray()
    assert weights.shape[1] > mesh.size
    covariance = weights @ np.linalg.solve(kernel.precision().toarray(), weights.T)
    np.testing.assert_allclose(covariance, expected, atol=1e-3)
    np.testing.assert_allclose(np.cov(kernel.sample(4000, rng=0).T), expected, atol=0.2)
    sites = mesh.locate()
    np.testing.assert_allclose(kernel.matmul(sites, sites, np.eye(mesh.size)), expected, atol=1e-9)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(kernel))(), expected)


def test_constant_stretch_scales_the_collar_too():
    stretched = mk.Matern(PLATE, 1.5, 0.2, stretch=np.full(PLATE.size, 2.0))
    np.testing.assert_allclose(
        stretched(PLATE.rim), mk.Matern(PLATE, 1.5, 0.4)(PLATE.rim), atol=1e-3
    )


def test_mean_variance_leaves_out_the_collar():
    mesh = mk.rectangle(7, 7)
    kernel = mk.Matern(mesh, 1.5, 0.3, normalize="average", extend_boundary=True)
    assert kernel.diag() @ mesh.mass == pytest.approx(1)
    density = SpectralDensity(1.5, 0.3, 2)
    basis = kernel._backend.make_gram_basis([mesh.locate()], [density], with_mean_variance=True)
    matrices, mean_variance = basis(density, None)
    np.testing.assert_allclose(matrices[0] / mean_variance, kernel(), atol=1e-3)


def test_selected_entries_and_coarsening_keep_the_collar(monkeypatch):
    monkeypatch.setattr(rational, "_MIN_UNKNOWNS_TO_COARSEN", 0)
    monkeypatch.setattr(rational, "_MIN_SITES_FOR_SELECTED_INVERSE", 0)
    kernel = mk.Matern(PLATE, 1.5, 0.3)
    reach = sparse.csr_array(([1.0, 1.0], ([0, 0], [0, 5])), (1, PLATE.size))
    assert kernel.selected(PLATE.locate(), reach)[0, 5] == pytest.approx(kernel([0], [5]).item())
    corner = PLATE.locate(np.flatnonzero((X < 0.2) & (Y < 0.2)))
    coarse = kernel.coarsen_outside(corner, 4)
    assert coarse is not kernel
    np.testing.assert_allclose(coarse.evaluate(corner), kernel.evaluate(corner), atol=0.1)


def test_internal_refinement_is_extended():
    kernel = mk.Matern(mk.rectangle(2, 2), 1.5, 0.2)
    points = PLATE.vertices[:8]
    np.testing.assert_allclose(kernel(points), compute_plane_matern(points, 0.2), atol=0.07)

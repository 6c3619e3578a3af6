"""Every feature on meshes with scan defects, in any vertex order, pose and unit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread
from reference import make_bumpy_sphere
from scipy.spatial.transform import Rotation

import meshkernels as mk

SEEDS = st.integers(0, 10**6)
# Extreme units, and survey coordinates: a surface of one meter, offset by a million.
FRAMES = st.sampled_from([(1e-9, 0), (1e9, 0), (1, 1e6), (1e3, 5e6), (25.4, -3)])


def make_dirty_mesh(seed):
    """Return an ellipsoid with each kind of defect. Its 162 vertices come first."""
    rng = np.random.default_rng(seed)
    sphere = make_bumpy_sphere(2, seed)
    vertices = sphere.vertices * [1.6, 1, 0.7]
    faces = rng.permutation(sphere.faces)
    (a, b, c), (d, e, _) = faces[:2]
    sliver = (0.4 * vertices[a] + 0.6 * vertices[b]) * 0.9999 + 1e-4 * vertices[c]
    fragment = 2 + rng.normal(0, 0.1, (4, 3))
    vertices = np.vstack([vertices, sliver, 1.2 * vertices[d], fragment, [9, 9, 9]])
    defects = [
        [[a, b, 162], [b, c, 162], [c, a, 162]],  # a sliver
        [[d, e, 163]],  # a non-manifold edge
        [[164, 165, 166], [165, 167, 166]],  # a small component
        [[a, a, b]],  # a degenerate face
        faces[20:24],  # duplicates
        faces[8:16, ::-1],  # flipped faces
    ]
    return mk.Mesh(vertices, np.vstack([faces[1:2], faces[16:], *defects]))


def transform_mesh(mesh, seed, scale, offset):
    """Return a permuted, similar copy of `mesh`, each vertex's new index, and the similarity."""
    rng = np.random.default_rng(seed)
    rotation = Rotation.random(rng=rng)
    new_indices = rng.permutation(mesh.size)

    def transform_points(points):
        return rotation.apply(np.array(points)) * scale + offset

    faces = np.roll(new_indices[rng.permutation(mesh.faces)], 1, axis=1)
    return (
        mk.Mesh(transform_points(mesh.vertices)[np.argsort(new_indices)], faces),
        new_indices,
        transform_points,
    )


def assert_close(actual, expected, tolerance):
    scale = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


@settings(max_examples=10)
@given(SEEDS, FRAMES)
def test_results_are_invariant_to_vertex_order_pose_and_units(seed, frame):
    mesh = make_dirty_mesh(seed)
    scale = frame[0]
    transformed, new_indices, transform_points = transform_mesh(mesh, seed, *frame)
    rows = np.flatnonzero(mesh.used)[:80]
    values = np.sin(2 * mesh.vertices[:, 0]) + np.random.default_rng(seed).normal(0, 0.1, mesh.size)

    def compute_results(space, order, scale, points):
        permuted_values = values[np.argsort(order)]
        process = mk.GaussianProcess(mk.Matern(space)).fit(points, values[rows])
        return [
            (space.spectrum(8).values * scale**2, 1e-6),
            (mk.Matern(space, 0.7, 0.5 * scale)(order), 2e-4),
            (mk.Heat(space, 0.5 * scale)(order), 2e-4),
            (mk.diffuse(space, permuted_values, 0.05 * scale**2)[order], 1e-5),
            (mk.harmonic(space, order[rows], values[rows])[order], 1e-6),
            (space.distance(order[rows[:3]], order) / scale, 1e-3),
            (process.predict(order), 5e-3),
            (process.predict(order, return_std=True)[1], 2e-2),
            (np.linalg.norm(process.gradient(order).mean, axis=1) * scale, 1e-2),
            (process.average().mean[None] + 1, 5e-3),
        ]

    before = compute_results(mesh, np.arange(mesh.size), 1, mesh.vertices[rows])
    after = compute_results(transformed, new_indices, scale, transform_points(mesh.vertices[rows]))
    for (expected, tolerance), (actual, _) in zip(before, after, strict=True):
        assert_close(actual, expected, tolerance)
    first, second = (mk.SpectralClustering(2).fit(space).labels_ for space in (mesh, transformed))
    assert len(set(zip(first, second[new_indices], strict=True))) == 3


@settings(max_examples=8)
@given(SEEDS, FRAMES, st.sampled_from([0.3, 1.0, 2.5, np.inf]), st.floats(0.2, 5))
def test_kernels_are_semidefinite_and_their_samplers_agree(seed, frame, nu, lengthscale):
    mesh = transform_mesh(make_dirty_mesh(seed), seed, *frame)[0]
    lengthscale *= frame[0]
    for kernel in (
        mk.Matern(mesh, nu, lengthscale),
        mk.Matern(mesh, nu, lengthscale, modes=20),
        mk.GeodesicMatern(mesh, nu, lengthscale, landmarks=30),
        mk.Euclidean(mesh, nu=nu, lengthscale=lengthscale),
        mk.Matern(mk.Mesh(mesh.vertices, mesh.faces, "dirichlet"), nu, lengthscale),
    ):
        sites = kernel.space.locate(np.flatnonzero(mesh.used))
        matrix = kernel(sites)
        sampler = kernel.make_sampler(sites)
        assert np.linalg.eigvalsh(matrix)[0] > -1e-8 * matrix.max()
        root = sampler.apply(np.eye(sampler.noise_size))
        assert_close(root @ root.T, matrix, 2e-4)
        np.testing.assert_array_equal(np.isfinite(kernel.sample(1)[0]), mesh.used)


@settings(max_examples=10)
@given(SEEDS, FRAMES, st.integers(1, 60), st.sampled_from([0.5, 2.5]), st.floats(1e-3, 1))
def test_more_observations_never_increase_variance(seed, frame, count, nu, noise):
    mesh = transform_mesh(make_dirty_mesh(seed), seed, *frame)[0]
    rng = np.random.default_rng(seed)
    rows = rng.choice(np.flatnonzero(mesh.used), count + 20)
    values = rng.normal(size=count + 20)
    process = mk.GaussianProcess(mk.Matern(mesh, nu, 0.8 * frame[0], 1), noise)
    std_before, std_after = (
        process.fit(rows[:n], values[:n]).predict(return_std=True)[1] for n in (count, count + 20)
    )
    np.testing.assert_array_equal(np.isfinite(std_after), mesh.used)
    assert (std_after <= std_before * (1 + 1e-4))[mesh.used].all()


@pytest.mark.parametrize("frame", [(1e-9, 0), (1, 1e6)])
def test_plot_bounds_exclude_unused_vertices(tmp_path, frame):
    mesh = transform_mesh(make_dirty_mesh(0), 0, *frame)[0]
    mk.plot(mesh, mk.Matern(mesh, 1.5, frame[0]).sample(rng=0), picture=tmp_path / "a.png")
    assert (np.ptp(imread(tmp_path / "a.png")[..., :3], axis=2) > 0.15).mean() > 0.1


def test_learning_labels_every_used_vertex_with_dirichlet_boundary():
    dirty = make_dirty_mesh(1)
    mesh = mk.Mesh(dirty.vertices, dirty.faces, "dirichlet")
    expected = (mesh.vertices[:, 0] > 0).astype(int)
    labels = np.full(mesh.size, -1)
    labels[:40] = expected[:40]
    for space in (dirty, mesh):
        actual = mk.PoissonLearning().fit(space, labels).predict()
        np.testing.assert_array_equal(actual >= 0, space.used)
        assert (actual == expected)[:162].mean() > 0.85

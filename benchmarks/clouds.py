"""Compare the point cloud Laplacian with robust_laplacian's, and with each mesh's Laplacian."""

import argparse

import numpy as np
from harness import measure_min_time, run_peer

import meshkernels as mk


def compute_relative_errors(actual, expected):
    """Return the relative error of each eigenvalue after the first, which is zero."""
    return np.abs(actual[1:] / expected[1:] - 1)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("meshes", nargs="*")
mesh_paths = parser.parse_args().meshes

for space in (mk.Sphere(), mk.Torus(2, 1)):
    expected = space.spectrum(25).values
    for point_count in (8000, 32_000):
        points = space.locate(space.sample(point_count, 0)).positions
        seconds, _ = measure_min_time(lambda points=points: mk.PointCloud(points).stiffness)
        peer = run_peer("compute_cloud_eigenvalues", points=points)
        error = compute_relative_errors(mk.PointCloud(points).spectrum(25).values, expected).mean()
        peer_error = compute_relative_errors(peer["values"], expected).mean()
        print(
            f"{space!r}, {point_count:,} points: error {error:.4f} in {seconds:.3f} s; "
            f"robust_laplacian {peer_error:.4f} in {peer['seconds']:.3f} s"
        )

for path in mesh_paths:
    mesh = mk.load(path)
    actual = mk.PointCloud(mesh.vertices).spectrum(21).values
    errors = compute_relative_errors(actual, mesh.spectrum(21).values)
    print(f"{path}: vertices as a cloud, mean error {errors.mean():.1%}, max {errors.max():.1%}")

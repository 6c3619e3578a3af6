"""Time a 3,000 × 3,000 Matérn matrix on the sphere, and check it against the Legendre series."""

import numpy as np
from harness import measure_min_time, run_peer

import meshkernels as mk

TERM_COUNT = 200_000


def sum_legendre_series(cosines, nu, lengthscale):
    """Sum the series, whose tail cancels off the diagonal and is an integral on the diagonal."""
    kappa_squared = 2 * nu / lengthscale**2
    degrees = np.arange(TERM_COUNT, dtype=float)
    weights = (2 * degrees + 1) * (kappa_squared + degrees * (degrees + 1)) ** (-nu - 1)
    tail = (kappa_squared - 0.25 + TERM_COUNT**2) ** -nu / nu
    return np.polynomial.legendre.legval(cosines, weights) / (weights.sum() + tail)


def compare_matrices(nu, lengthscale):
    seconds, matrix = measure_min_time(lambda: mk.Matern(sphere, nu, lengthscale)(points))
    peer = run_peer("compute_sphere_matrix", points=points, nu=nu, lengthscale=lengthscale)
    expected = sum_legendre_series(points[1:] @ points[0], nu, lengthscale)
    print(
        f"nu {nu}, length scale {lengthscale}: {seconds:.3f} s, "
        f"error {np.abs(matrix[0, 1:] - expected).max():.0e}; "
        f"GeometricKernels {peer['seconds']:.1f} s, {peer['seconds'] / seconds:.0f}×, "
        f"error {np.abs(peer['first_row'][1:] - expected).max():.2f}"
    )


sphere = mk.Sphere()
points = sphere.sample(3000, 0)
compare_matrices(nu=0.5, lengthscale=0.2)
compare_matrices(nu=1.5, lengthscale=0.1)

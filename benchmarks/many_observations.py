"""Fit tens of thousands of observations, against scikit-learn's Gaussian process on 5,000."""

import argparse
import time
import warnings

import numpy as np
from harness import STATIONARY, get_peak_memory
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import meshkernels as mk

PEER_OBSERVATION_COUNT = 5000


def print_scores(name, seconds, mean, std, test_values):
    residuals = test_values - mean
    print(
        f"{name}: {seconds:.1f} s, held-out error {np.sqrt(np.mean(residuals**2)):.4f}, "
        f"coverage {np.mean(np.abs(residuals) < 1.96 * std):.1%}",
        flush=True,
    )


def load_cortex_case(outer_path, inner_path, rng):
    """Observe the thickness at 50,000 vertices with noise of 0.2; every vertex is a target."""
    mesh = mk.load(outer_path)
    values = np.linalg.norm(mesh.vertices - mk.load(inner_path).vertices, axis=1)
    values += rng.normal(0, 0.2, mesh.size)
    train, test = np.split(rng.permutation(mesh.size)[:55_000], [50_000])
    return mesh, train, values[train], np.arange(mesh.size), test, values[test]


def load_ocean_case(path, rng):
    """Hold out 2,000 observations; the targets are their sites and a grid of one degree."""
    globe = mk.Sphere(radius=6371)
    table = np.genfromtxt(path, delimiter=",", names=True)
    points = globe.from_lonlat(table["lon"], table["lat"])
    values = table["temp100"]
    test, train = np.split(rng.permutation(len(values)), [2000])
    grid = globe.from_lonlat(*np.mgrid[-179.5:180, -89.5:90])
    targets = np.vstack([points[test], grid])
    return globe, points[train], values[train], targets, np.arange(2000), values[test]


def compare_solvers(fitted_process, points, values, targets):
    """Compare the iterative solver with the dense one, with fixed and estimated hyperparameters."""
    for name, (kernel, noise_std) in {
        "fixed": (fitted_process.kernel_, fitted_process.noise_std_),
        "estimated": (mk.Matern(fitted_process.kernel_.space), None),
    }.items():
        (exact_mean, exact_std), (mean, std) = (
            mk.GaussianProcess(kernel, noise_std, engine=engine, **STATIONARY)
            .fit(points[:3000], values[:3000])
            .predict(targets, return_std=True)
            for engine in ("dense", "iterative")
        )
        mean_error = np.sqrt(np.mean(((mean - exact_mean) / exact_std) ** 2))
        std_error = np.sqrt(np.mean((std / exact_std - 1) ** 2))
        print(
            f"3,000 observations, {name}: error of the mean {mean_error:.2g} std, "
            f"of the std {std_error:.2%}"
        )


parser = argparse.ArgumentParser(description=__doc__)
source = parser.add_mutually_exclusive_group(required=True)
source.add_argument("--thickness", nargs=2, metavar=("OUTER", "INNER"), help="cortical surfaces")
source.add_argument("--argo", help="a table with the columns lon, lat and temp100")
parser.add_argument("--no-peer", action="store_true")
arguments = parser.parse_args()
rng = np.random.default_rng(0)
if arguments.argo:
    case = load_ocean_case(arguments.argo, rng)
else:
    case = load_cortex_case(*arguments.thickness, rng)
space, points, values, targets, test_indices, test_values = case

start = time.perf_counter()
process = mk.GaussianProcess(mk.Matern(space), **STATIONARY).fit(points, values)
fit_seconds = time.perf_counter() - start
mean, std = process.predict(targets, return_std=True, include_noise=True)
seconds = time.perf_counter() - start
print_scores("meshkernels", seconds, mean[test_indices], std[test_indices], test_values)
print(
    f"  fit {fit_seconds:.1f} s, peak {get_peak_memory():.2f} GB: "
    f"{process.kernel_}, noise {process.noise_std_:.3g}"
)
if not arguments.no_peer:
    positions = space.locate(points[:PEER_OBSERVATION_COUNT]).positions
    kernel = 1.0 * kernels.Matern(positions.std() / 10, nu=1.5) + kernels.WhiteKernel(0.1)
    peer = GaussianProcessRegressor(kernel, normalize_y=True)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        peer.fit(positions, values[:PEER_OBSERVATION_COUNT])
    seconds = time.perf_counter() - start
    mean, std = peer.predict(space.locate(targets[test_indices]).positions, return_std=True)
    print_scores("scikit-learn, fit alone", seconds, mean, std, test_values)
    compare_solvers(process, points, values, targets)

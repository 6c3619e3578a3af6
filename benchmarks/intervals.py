"""Score the default model on fields sampled from the stationary one, which it should find."""

import argparse
from itertools import cycle, islice, product

import numpy as np
from harness import STATIONARY

import meshkernels as mk
from meshkernels.gp.diagnostics import score_predictions

# The smoothness and the length scale, on the unit sphere and with variance 1.
KERNELS = [(0.5, 0.5), (1.5, 0.5), (2.5, 0.3), (1.5, 1.0)]
NOISE_STDS = [0.01, 0.3, 3]
DESIGNS = ["spread", "clustered", "replicated"]
# The number of fits for each design and noise, by the number of observations.
FIT_COUNTS = {10: 24, 30: 16, 100: 12, 300: 8, 1000: 4}
# A cluster covers 12% of the area.
CLUSTER_RADIUS = 0.7


def select_vertices(mesh, design, count, rng):
    if design == "clustered":
        distances = np.linalg.norm(mesh.vertices - rng.choice(mesh.vertices), axis=1)
        return rng.choice(np.flatnonzero(distances < CLUSTER_RADIUS), count)
    if design == "replicated":
        return np.resize(rng.choice(mesh.size, max(count // 10, 5), replace=False), count)
    return rng.choice(mesh.size, count)


def score_field(process, field):
    marginals = process.model_.posterior.compute_marginals(process.model_.locate(None))
    return score_predictions(marginals, field[:, None])


def run_trial(mesh, field, indices, noise_std, rng):
    """Return the default's coverage and CRPS, the stationary CRPS, and whether they differ."""
    # Positive values make the log transform a candidate.
    field = field + 5 * np.hypot(1, noise_std)
    values = field[indices] + rng.normal(0, noise_std, len(indices))
    process = mk.GaussianProcess(mesh).fit(indices, values)
    has_choice = (
        not isinstance(process.kernel_, mk.Matern)
        or process.likelihood_ != "gaussian"
        or process.transform_ is not None
        or process.local_variance_ is not None
    )
    scores = stationary = score_field(process, field)
    if has_choice:
        process = mk.GaussianProcess(mk.Matern(mesh), **STATIONARY).fit(indices, values)
        stationary = score_field(process, field)
    return scores.coverage, scores.crps, stationary.crps, has_choice


def format_coverage(coverages):
    return f"{np.mean(coverages):.1%} ± {100 * np.std(coverages) / np.sqrt(np.size(coverages)):.1f}"


def measure_sphere(repeat_count, rng):
    mesh = mk.icosphere(4)
    kernels = [mk.Matern(mesh, nu, lengthscale) for nu, lengthscale in KERNELS]
    header = ["observations", "fits", "all", *DESIGNS, *(f"noise {std}" for std in NOISE_STDS)]
    print("|", " | ".join([*header, "CRPS / stationary", "no choice"]), "|")
    for count, fit_count in FIT_COUNTS.items():
        trials = [
            run_trial(
                mesh,
                kernel.sample(rng=rng)[0],
                select_vertices(mesh, design, count, rng),
                noise_std,
                rng,
            )
            for design, noise_std in product(DESIGNS, NOISE_STDS)
            for kernel in islice(cycle(kernels), repeat_count * fit_count)
        ]
        shape = 4, len(DESIGNS), len(NOISE_STDS), -1
        coverages, crps, stationary_crps, has_choice = np.transpose(trials).reshape(shape)
        cells = [f"{count:,}", f"{len(trials)}"]
        cells += map(format_coverage, [coverages, *coverages, *coverages.swapaxes(0, 1)])
        cells += [f"{np.mean(crps / stationary_crps):.3f}", f"{1 - has_choice.mean():.1%}"]
        print("|", " | ".join(cells), "|", flush=True)


def measure_plate(repeat_count, rng):
    """Compare with `Euclidean` on the boundary of a unit square, for that kernel's own fields."""
    plate = mk.rectangle(41, 41)
    results = []
    for field in mk.Euclidean(plate, nu=1.5, lengthscale=0.3).sample(12 * repeat_count, rng=rng):
        indices = rng.choice(plate.size, 150, replace=False)
        values = field[indices] + rng.normal(0, 0.01, 150)
        process = mk.GaussianProcess(plate).fit(indices, values)
        euclidean = mk.GaussianProcess(mk.Euclidean(plate)).fit(indices, values)
        errors = [
            np.mean((p.predict(plate.rim) - field[plate.rim]) ** 2) for p in (process, euclidean)
        ]
        lower, upper = process.predict_interval(plate.rim)
        gradient = process.gradient(plate.rim)
        # An exact fit to the whole field gives its gradient at the same scale.
        exact = mk.GaussianProcess(mk.Euclidean(plate, nu=0.5, lengthscale=1, variance=1), 0).fit(
            None, field
        )
        slope_errors = (gradient.mean - exact.gradient(plate.rim, gradient.scale).mean)[:, :2]
        is_covered = (lower < field[plate.rim]) & (field[plate.rim] < upper)
        is_slope_covered = np.abs(slope_errors) < 1.96 * gradient.std[:, :2]
        results.append([is_covered.mean(), is_slope_covered.mean(), *errors])
    coverages, slope_coverages, errors, euclidean_errors = np.transpose(results)
    print(f"plate: values {format_coverage(coverages)}, slopes {format_coverage(slope_coverages)}")
    print(
        f"RMSE over Euclidean's: {np.sqrt(errors.mean() / euclidean_errors.mean()):.3f}", flush=True
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--repeats", type=int, default=1, help="a factor on the number of fits")
arguments = parser.parse_args()
measure_plate(arguments.repeats, np.random.default_rng(0))
measure_sphere(arguments.repeats, np.random.default_rng(0))

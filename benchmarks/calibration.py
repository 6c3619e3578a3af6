"""Score the default model's predictive distributions on measured fields, against the peers'.

Each prediction is cached as CACHE/MODEL/FIELD-SIZE-SPLIT.npz. Delete one to compute it again.
"""

import argparse
import time
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from harness import STATIONARY, run_peer
from measured_fields import GLOBE_COLUMNS, HALVES, load_field
from peers import save_arrays
from scipy import stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import meshkernels as mk

MODELS = ["default", "stationary", "previous", "geometric_kernels", "sklearn", "gpboost"]
SIZES = ["300", "1000", "full"]
GPBOOST_SMOOTHNESS = {"gpboost_0.5": 0.5, "gpboost_1.5": 1.5}
# The first of these that is cached selects the points for every model's local coverage.
REFERENCE_MODELS = ["previous", "stationary"]
MIN_NEIGHBOR_COUNT = 20


def score_normal(mean, std, expected):
    z_scores = (expected - mean) / std
    crps = z_scores * (2 * stats.norm.cdf(z_scores) - 1) + 2 * stats.norm.pdf(z_scores)
    is_covered = np.abs(z_scores) <= stats.norm.ppf(0.975)
    return {"crps": std * (crps - np.pi**-0.5), "is_covered": is_covered}


def score_quantiles(compute_quantile, expected):
    """Integrate CRPS = 2 ∫ pinball loss d(level) on a uniform grid of Φ⁻¹(level)."""
    nodes, step = np.linspace(-4, 4, 41, retstep=True)
    crps = 0
    for level, weight in zip(stats.norm.cdf(nodes), step * stats.norm.pdf(nodes), strict=True):
        residuals = expected - compute_quantile(level)
        crps += 2 * weight * residuals * (level - (residuals < 0))
    is_covered = (compute_quantile(0.025) <= expected) & (expected <= compute_quantile(0.975))
    return {"crps": crps, "is_covered": is_covered}


def compute_nearest_spacing(positions):
    """Return the median distance from each distinct position to its nearest neighbor."""
    positions = np.unique(positions, axis=0)
    return np.median(KDTree(positions).query(positions, [2])[0])


def select_rough_points(positions, z_scores, spacing):
    """Mask the fifth of the points whose neighbors have the highest mean squared z-score.

    Neighbors are 1.5 to 3.5 times `spacing` away, since nearer points share a point's error.
    Where these are too few, they are the nearest `MIN_NEIGHBOR_COUNT` beyond 1.5 `spacing`.
    """
    distances = cdist(positions, positions)
    distances[distances < 1.5 * spacing] = np.inf
    radii = np.partition(distances, MIN_NEIGHBOR_COUNT - 1)[:, [MIN_NEIGHBOR_COUNT - 1]]
    is_neighbor = distances <= np.maximum(radii, 3.5 * spacing)
    roughness = is_neighbor @ z_scores**2 / is_neighbor.sum(axis=1)
    return roughness >= np.quantile(roughness, 0.8)


def describe_choices(process):
    parts = getattr(process.kernel_, "parts", None) or [process.kernel_]
    kernel = " + ".join(type(part).__name__ for part in parts)
    local_variance = None if process.local_variance_ is None else "local variance"
    choices = kernel, process.likelihood_, process.transform_, local_variance
    return ", ".join(str(choice) for choice in choices if choice is not None)


def predict_with_meshkernels(model, field, indices, targets):
    start = time.process_time()
    space = field.build_space()
    if model == "default":
        process = mk.GaussianProcess(space)
    else:
        process = mk.GaussianProcess(mk.Matern(space), **STATIONARY)
    process.fit(field.get_points(indices), field.values[indices])
    sites = process.model_.locate(field.get_points(targets))
    marginals = process.model_.posterior.compute_marginals(sites, include_noise=True)
    prediction = {"mean": marginals.mean[:, 0], "std": marginals.std[:, 0]}
    prediction |= {"seconds": time.process_time() - start, "choices": describe_choices(process)}
    expected = field.values[targets]
    return prediction | score_quantiles(lambda p: marginals.compute_quantile(p)[:, 0], expected)


def predict_with_peer(model, field, indices, targets, arguments):
    options = {"indices": indices, "targets": targets, **vars(field)}
    if model in GPBOOST_SMOOTHNESS:
        model, options["nu"] = "gpboost", GPBOOST_SMOOTHNESS[model]
    elif model == "geometric_kernels":
        options["cache_directory"] = str(arguments.cache)
    elif model == "previous":
        options["checkout"] = arguments.previous
    prediction = run_peer(f"predict_with_{model}", **options)
    return prediction | score_normal(prediction["mean"], prediction["std"], field.values[targets])


def predict_split(model, field, size, split, arguments):
    indices, targets = field.split_indices(size, split)
    if model in ("default", "stationary"):
        prediction = predict_with_meshkernels(model, field, indices, targets)
    else:
        prediction = predict_with_peer(model, field, indices, targets, arguments)
    residuals = field.values[targets] - prediction["mean"]
    prediction["rmse"] = np.sqrt(np.mean(residuals**2))
    if model in REFERENCE_MODELS:
        spacing = compute_nearest_spacing(field.vertices[indices])
        z_scores = residuals / prediction["std"]
        prediction["is_rough"] = select_rough_points(field.vertices[targets], z_scores, spacing)
    return prediction


def get_cache_path(arguments, model, name, size, split):
    return arguments.cache / model / f"{name}-{size}-{split}.npz"


def expand_variants(model):
    return list(GPBOOST_SMOOTHNESS) if model == "gpboost" else [model]


def run_models(arguments):
    get_field = cache(lambda name: load_field(name, vars(arguments)))
    models = [variant for model in arguments.models for variant in expand_variants(model)]
    cases = product(arguments.splits, arguments.sizes, arguments.fields, models)
    for split, size, name, model in cases:
        path = get_cache_path(arguments, model, name, size, split)
        is_unavailable = (
            (model == "previous" and not arguments.previous)
            or (model == "geometric_kernels" and name in GLOBE_COLUMNS)
            or (model == "sklearn" and size == "full")
        )
        if is_unavailable or path.exists() or not (field := get_field(name)):
            continue
        prediction = predict_split(model, field, size, split, arguments)
        save_arrays(path, prediction)
        print(f"{model}, {path.stem}: {prediction['seconds']:.1f} CPU s", flush=True)


def load_predictions(arguments, model, name, size):
    """Return the cached predictions by split. Of GPBoost's variants, select the lower CRPS."""
    variants = []
    for variant in expand_variants(model):
        paths = {i: get_cache_path(arguments, variant, name, size, i) for i in arguments.splits}
        variants.append({i: dict(np.load(path)) for i, path in paths.items() if path.exists()})
    splits = set.intersection(*map(set, variants))
    best = min(variants, key=lambda variant: sum_crps(variant, splits))
    return {split: best[split] for split in sorted(splits)}


def sum_crps(predictions, splits):
    return sum(predictions[split]["crps"].mean() for split in splits)


def format_scores(predictions, rough_masks):
    """Return one model's cells, from `splits` to `CPU s`, as means over its splits."""
    coverage, crps, rmse, seconds = (
        np.mean([prediction[key] for prediction in predictions.values()])
        for key in ("is_covered", "crps", "rmse", "seconds")
    )
    splits = predictions.keys() & rough_masks.keys()
    local_coverages = [predictions[i]["is_covered"][rough_masks[i]].mean() for i in splits]
    local_cell = f"{np.mean(local_coverages):.1%} ({len(splits)})" if splits else ""
    scores = f"{coverage:.1%}", local_cell, f"{crps:.4g}", f"{rmse:.4g}", f"{seconds:.1f}"
    return [len(predictions), *scores]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def print_summary(arguments, size):
    """Print the scores of the first of `arguments.models`, and its CRPS over each other's."""
    model = arguments.models[0]
    others = [other for other in MODELS if other != model]
    print(f"\n`{model}`, size {size}. Parentheses give the number of splits.\n")
    header = ["field", "splits", "coverage", "local coverage", "CRPS", "RMSE", "CPU s"]
    header += [*(f"CRPS / {other}" for other in others), "choices"]
    print_row(*header)
    print_row(*["---"] * len(header))
    mesh_ratios = {other: [] for other in others}
    for name in arguments.fields:
        cached = {key: load_predictions(arguments, key, name, size) for key in MODELS}
        if not (predictions := cached[model]):
            continue
        references = cached[REFERENCE_MODELS[1]] | cached[REFERENCE_MODELS[0]]
        cells = format_scores(predictions, {i: p["is_rough"] for i, p in references.items()})
        for other in others:
            if not (splits := predictions.keys() & cached[other].keys()):
                cells.append("")
                continue
            ratio = sum_crps(predictions, splits) / sum_crps(cached[other], splits)
            cells.append(f"{ratio:.3f} ({len(splits)})")
            if name not in GLOBE_COLUMNS:
                mesh_ratios[other].append(ratio)
        choices = Counter(str(p["choices"]) for p in predictions.values() if "choices" in p)
        print_row(name, *cells, "; ".join(f"{key} ({n})" for key, n in choices.most_common()))
    means = [f"{stats.gmean(r):.3f}, {len(r)} fields" if r else "" for r in mesh_ratios.values()]
    print_row("geometric mean on meshes", *[""] * 6, *means, "")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    names = [name for half in HALVES.values() for name in half]
    parser.add_argument("--cortex", nargs=2, metavar=("OUTER", "INNER"), help="cortical surfaces")
    parser.add_argument("--argo", help="a table of lon, lat, temp100, temp150 and temp200")
    parser.add_argument("--jason", help="a table of lon, lat and windspeed")
    parser.add_argument("--previous", type=Path, help="the directory of an earlier checkout")
    parser.add_argument("--cache", type=Path, default=Path("output/calibration"))
    parser.add_argument(
        "--models", nargs="+", choices=MODELS, default=MODELS, help="the first is summarized"
    )
    parser.add_argument("--half", choices=[*HALVES, "both"], default="both")
    parser.add_argument("--fields", nargs="+", choices=names, help="overrides --half")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--splits", nargs="+", type=int, default=range(10), metavar="SEED")
    parser.add_argument("--summary", action="store_true", help="only summarize the cache")
    arguments = parser.parse_args()
    arguments.fields = arguments.fields or HALVES.get(arguments.half, names)
    return arguments


if __name__ == "__main__":
    arguments = parse_arguments()
    if not arguments.summary:
        run_models(arguments)
    for size in arguments.sizes:
        print_summary(arguments, size)

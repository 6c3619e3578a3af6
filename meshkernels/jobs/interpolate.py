"""The main job: from a scan and a table of observations to fields with standard deviations."""

from pathlib import Path
from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import FileError, InputError
from meshkernels.gp.diagnostics import Scores, score_predictions
from meshkernels.gp.marginals import Marginals
from meshkernels.gp.regressor import GaussianProcess
from meshkernels.gp.summaries import compute_interval_levels, validate_thresholds
from meshkernels.io.formats.npz import check_archive
from meshkernels.io.models import save_model
from meshkernels.jobs.interpolate_fit import fit_column
from meshkernels.jobs.interpolate_inputs import (
    load_held_out_values,
    load_inputs,
    load_regions,
)
from meshkernels.jobs.interpolate_options import Options
from meshkernels.jobs.interpolate_result import ColumnResult, InterpolationResult
from meshkernels.jobs.output_domain import OutputDomain
from meshkernels.spaces.fields import transfer_sites
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_positive


def interpolate(
    source: Path, observations_path: Path, output: Path, options: Options
) -> InterpolationResult:
    """Fit a field to each value column, and write its posterior to `output`."""
    compute_interval_levels(options.level)
    if options.has_threshold:
        validate_thresholds(options.above, options.below)
    if options.gradient_scale is not None:
        as_positive(options.gradient_scale, "--gradient-scale", allow_zero=True)
    if options.model:
        check_archive(options.model, [source, observations_path, *options.map_paths])
        if options.model.resolve() == output.resolve():
            raise FileError(f"--output and --model must be different files; both are {output}")
        if len(options.value) > 1:
            raise InputError(f"--model saves the fit of one --value; got {len(options.value)}")
    space, located_tables, domain = load_inputs(source, observations_path, output, options)
    regions = load_regions(space, options.region)
    held_out_columns = load_held_out_values(space, located_tables, options)
    fits = [fit_column(space, located_table, options) for located_table in located_tables]
    if options.refined:
        fitted_spaces = [fit.process.kernel_.space for fit in fits]
        domain = domain.with_fitted_space(max(fitted_spaces, key=lambda space: space.mode_count))
    columns = []
    for seed, (fit, held_out_values) in enumerate(zip(fits, held_out_columns, strict=True)):
        fields, marginals, gradient_scale = _predict_fields(
            fit.process, domain.targets, options, seed
        )
        summaries = _summarize_posterior(fit.process, domain, regions, options)
        summaries["gradient_scale"] = gradient_scale
        scores = _score_held_out(marginals, held_out_values)
        columns.append(ColumnResult(fit, fields, summaries, scores))
    result = InterpolationResult(space, domain, columns, options.level)
    domain.write_fields(output, result.fields)
    if options.model:
        save_model(options.model, fits[0].process)
    return result


def _predict_fields(
    process: GaussianProcess, targets: Sites, options: Options, seed: int
) -> tuple[dict[str, Array], Marginals, float | None]:
    """Return the output arrays, the marginals, and the gradient's scale if it is requested."""
    if targets.space is not process.model_.space:
        # The targets may be on the refinement of another column's fit.
        targets = transfer_sites(targets, process.kernel_.space)
    # One evaluation of the marginals serves the moments, the quantiles and the probability.
    marginals = process.model_.posterior.compute_marginals(process.model_.locate(targets))
    fields = {"mean": marginals.mean[:, 0], "std": marginals.std[:, 0]}
    if options.has_threshold:
        thresholds = validate_thresholds(options.above, options.below)
        fields["probability"] = marginals.compute_probability(*thresholds)[:, 0]
    gradient_scale = None
    if options.gradient or options.gradient_scale is not None:
        gradient = process.gradient(targets, options.gradient_scale)
        gradient_scale = gradient.scale
        slope, norm = np.linalg.norm(gradient.mean, axis=1), gradient.magnitude()
        # The root mean square error of `slope`, which is below the norm's posterior mean.
        slope_std = np.hypot(norm.std, norm.mean - slope)
        fields |= {"gradient": gradient.mean, "slope": slope, "slope_std": slope_std}
    if options.samples:
        samples = process.sample(options.samples, targets, rng=seed)
        fields |= {f"sample_{index}": sample for index, sample in enumerate(samples)}
    # These come last, so that the others keep their indices in a GIFTI map.
    for name, level in zip(("lower", "upper"), compute_interval_levels(options.level), strict=True):
        fields[name] = marginals.compute_quantile(level)[:, 0]
    if process.model_.latent.scale_field.is_uncertain:
        fields["local_variance"] = process.predict_local_variance(targets)
    return fields, marginals, gradient_scale


def _score_held_out(marginals: Marginals, vertex_values: Array | None) -> Scores | None:
    if vertex_values is None:
        return None
    # The vertices that a refinement adds come last, and have no true value.
    values = np.full_like(marginals.mean, np.nan)
    values[: len(vertex_values), 0] = vertex_values
    return score_predictions(marginals, values)


def _summarize_posterior(
    process: GaussianProcess,
    domain: OutputDomain,
    regions: dict[str, Array | None],
    options: Options,
) -> dict[str, Any]:
    summaries: dict[str, Any] = {"regions": {}, "suggested": []}
    for name, region in regions.items():
        average = process.average(region, options.level)
        estimates = summaries["regions"][name] = {"average": average._asdict()}
        if options.has_threshold:
            fraction = process.share(
                region, above=options.above, below=options.below, level=options.level
            )
            estimates["share"] = fraction._asdict()
    if options.suggest:
        summaries["suggested"] = domain.suggest_points(process, options.suggest).tolist()
    return summaries

"""The text report of `meshkernels interpolate`."""

from collections.abc import Iterator, Sequence
from typing import Any

from meshkernels.cli.table_options import format_roles

Rows = Iterator[tuple[str, str]]
_MAX_LISTED_COUNT = 8
# Each kernel's description, and the prefix of each part's rows by the suffix of its parameters.
_KERNEL_LABELS = {
    "surface": ("surface", {"": ""}),
    "euclidean": ("Euclidean", {"": ""}),
    "sum": ("surface + Euclidean", {"_1": "surface ", "_2": "Euclidean "}),
    "two_scales": ("two surface scales", {"_1": "surface 1 ", "_2": "surface 2 "}),
}


def format_report_rows(report: dict[str, Any], covariates: Sequence[str], unit: str) -> Rows:
    """Yield a label and a text for each line. `unit` is appended to lengths."""
    for fit in report.get("fits", [report]):
        yield from _format_fit(report | fit, covariates, unit)
    if report["grid"]:
        yield "grid", _format_grid(report["grid"])
    names_text = _format_list(report["fields"])
    yield "wrote", f"{report['output']}: {names_text} at {report['vertices']:,} vertices"


def _format_list(items: list[Any]) -> str:
    text = ", ".join(map(str, items[:_MAX_LISTED_COUNT]))
    return f"{text}, …" if len(items) > _MAX_LISTED_COUNT else text


def _format_fit(report: dict[str, Any], covariates: Sequence[str], unit: str) -> Rows:
    counts = [f"{report['readings']:,} of {report['value']}"]
    if report["with_errors"]:
        counts.append("each with its standard error")
    if report["with_normals"]:
        counts.append("located by their normals")
    counts += [f"{report[key]:,} more {key}" for key in ("skipped", "repeated") if report[key]]
    yield "observations", ", ".join(counts)
    if report["columns"]:
        yield "columns", format_roles(report["columns"])
    if report["nodata"]:
        yield "no data", f"{report['nodata']:,} skipped, as markers or outside the valid range"
    if lines := report["far_lines"]:
        yield "too far", f"{len(lines):,} skipped, on lines {_format_list(lines)}"
    if report["refined_vertices"]:
        yield "refined", _format_refinement(report)
    yield "engine", report["engine"]
    yield from _format_model(report)
    yield from _format_hyperparameters(report, unit)
    yield from _format_trend(report, covariates)
    yield from _format_validation(report)
    yield from _format_held_out_scores(report)
    if (scale := report["gradient_scale"]) is not None:
        yield "gradient scale", f"{scale:.4g} {unit}" if scale else "0: the space's own resolution"
    yield from _format_summaries(report)


def _format_lines(lines: list[int], is_map: bool) -> str:
    singular, plural = ("vertex", "vertices") if is_map else ("line", "lines")
    return f"{singular if len(lines) == 1 else plural} {_format_list(lines)}"


def _format_model(report: dict[str, Any]) -> Rows:
    kernel_text = _KERNEL_LABELS[report["kernel"]][0]
    if len(report["log_evidence"]) > 1:
        scores = ", ".join(f"{name} {score:.1f}" for name, score in report["log_evidence"].items())
        kernel_text += f" (log evidence: {scores})"
    yield "kernel", kernel_text
    if lines := report["threshold_outlier_lines"]:
        lines_text = _format_lines(lines, report["is_map"])
        yield "likelihood", f"Gaussian, as outliers past the threshold may be real: {lines_text}"
        yield "", "if they are errors, remove them or pass --likelihood student_t"
    else:
        yield "likelihood", "Student-t" if report["likelihood"] == "student_t" else "Gaussian"
    if transform := report["transform"]:
        terms = "kernel, coefficients and noise" if report["coefficients"] else "kernel and noise"
        yield "transform", f"{transform}; the {terms} below are on its scale"
    else:
        yield "transform", "none"
    if report["local_variance"]:
        lower, upper = report["local_variance"]
        yield "local variance", f"{lower:.3g} to {upper:.3g} times the stationary model's"
    else:
        yield "local variance", "none"


def _format_refinement(report: dict[str, Any]) -> str:
    text = f"to {report['refined_vertices']:,} vertices for the fit"
    if report["is_output_refined"]:
        return f"{text} and the output, original vertices first"
    return (
        f"{text}; the output has only the {report['vertices']:,} original vertices and can miss "
        "extremes between them (a .vtp or .ply output without --no-refined has all)"
    )


def _format_grid(grid: dict[str, Any]) -> str:
    def format_ranges(ranges: list[list[float]]) -> str:
        return " and ".join(f"{lower:.10g} to {upper:.10g}" for lower, upper in ranges)

    return (
        f"longitude {format_ranges(grid['lon_ranges'])} in steps of {grid['lon_step']:g}, "
        f"latitude {format_ranges(grid['lat_ranges'])} in steps of {grid['lat_step']:g} degrees"
    )


def _format_hyperparameters(report: dict[str, Any], unit: str) -> Rows:
    def format_estimate(name: str, note: str = "") -> str:
        standard_error = report["standard_errors"].get(name)
        if standard_error is None:
            return f"{report[name]:.4g}{note}, fixed"
        return f"{report[name]:.4g} ± {float(f'{standard_error:.2g}'):g}{note}"

    for suffix, term in _KERNEL_LABELS[report["kernel"]][1].items():
        std_note = f" (standard deviation {report['variance' + suffix] ** 0.5:.4g})"
        yield f"{term}smoothness nu", format_estimate(f"nu{suffix}")
        yield f"{term}length scale", format_estimate(f"lengthscale{suffix}", f" {unit}")
        yield f"{term}variance", format_estimate(f"variance{suffix}", std_note)
    noise_note = " in addition to the standard errors" if report["with_errors"] else ""
    yield "noise std", format_estimate("noise_std", noise_note)


def _format_trend(report: dict[str, Any], covariates: Sequence[str]) -> Rows:
    yield "mean", f"{report['mean']:.4g}"
    if covariates:
        estimates = zip(report["coefficients"], report["coefficient_errors"], strict=True)
        text = ", ".join(f"{value:.4g} ± {error:.2g}" for value, error in estimates)
        yield "coefficients", f"{text} (of {', '.join(covariates)})"


def _format_validation(report: dict[str, Any]) -> Rows:
    if report["leave_one_out_rmse"] is None:
        return
    std_note = f"(the observations' standard deviation is {report['readings_std']:.4g})"
    yield "leave-one-out RMSE", f"{report['leave_one_out_rmse']:.4g} {std_note}"
    yield "leave-one-out CRPS", f"{report['leave_one_out_crps']:.4g}"
    yield "95% intervals cover", f"{report['leave_one_out_coverage']:.1%} of left-out observations"
    if (coverage := report["leave_one_out_local_coverage"]) is not None:
        yield "local coverage", f"{coverage:.1%} of the fifth with the roughest surroundings"
    if lines := report["outlier_lines"]:
        treatment = "down-weighted" if report["likelihood"] == "student_t" else "kept in the fit"
        yield "outliers", f"{len(lines):,}, {treatment}: {_format_lines(lines, report['is_map'])}"


def _format_held_out_scores(report: dict[str, Any]) -> Rows:
    if count := report.get("held_out_vertices"):
        yield "held-out RMSE", f"{report['held_out_rmse']:.4g} at {count:,} unobserved vertices"
        yield "held-out CRPS", f"{report['held_out_crps']:.4g}"
        yield "held-out coverage", f"{report['held_out_coverage']:.1%}, by 95% intervals"


def _format_summaries(report: dict[str, Any]) -> Rows:
    level = f"{100 * report['level']:.10g}%"
    for name, estimates in report["regions"].items():
        template = "{mean:.5g} ({level}: {low:.5g} to {high:.5g})"
        yield f"mean over {name}", template.format(level=level, **estimates["average"])
        if "share" in estimates:
            template = "{mean:.1%} of its area ({level}: {low:.1%} to {high:.1%}); "
            template += "the probability that any is: {anywhere:.1%}"
            yield "  past the threshold", template.format(level=level, **estimates["share"])
    for rank, point in enumerate(report["suggested"]):
        text = ", ".join(f"{x:.10g}" for x in point) if isinstance(point, list) else str(point)
        yield "" if rank else "observe next at", text

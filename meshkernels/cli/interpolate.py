"""`meshkernels interpolate`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import click

from meshkernels.cli import console
from meshkernels.cli.console import FILE_PATH
from meshkernels.cli.report import format_report_rows
from meshkernels.cli.table_options import report_scan_columns, scan_table_options, split_columns
from meshkernels.errors import FileError
from meshkernels.viz.image_path import prepare_image


@click.command()
@click.argument("scan", type=FILE_PATH, required=False)
@click.argument("readings", type=FILE_PATH, required=False)
@click.option(
    "-o",
    "--output",
    type=FILE_PATH,
    required=True,
    help=".vtp, .vtk, .ply, .gii, .csv or .npz; also .nc for a grid; a directory for a manifest.",
)
@click.option("--picture", type=FILE_PATH, help="Render the result to this PNG or JPEG.")
@click.option("--show", is_flag=True, help="Render it in a window.")
@click.option(
    "--diagnostics",
    type=FILE_PATH,
    help="Plot calibration, residuals and the variogram to this PNG, PDF or SVG.",
)
@console.json_option
@click.option(
    "--value",
    metavar="COLUMN",
    multiple=True,
    help="The column of values, by name or number from 1. Repeatable.",
)
@click.option(
    "--error",
    metavar="COLUMN",
    multiple=True,
    help="The column of standard errors, or 'none'. Once, or once for each --value.",
)
@click.option(
    "--position",
    metavar="COLUMNS",
    callback=split_columns,
    help="Three columns, as in a,b,c; two on a flat scan; one of vertices; or lon,lat.",
)
@click.option(
    "--normal",
    metavar="COLUMNS",
    callback=split_columns,
    help="Three columns of outward normals, or 'none'.",
)
@click.option(
    "--nodata",
    metavar="VALUE",
    multiple=True,
    help="Skip rows with this value; 'none' keeps markers such as -9999. Repeatable.",
)
@click.option(
    "--valid-range", type=float, nargs=2, metavar="MIN MAX", help="Skip values outside this."
)
@click.option("--sheet", metavar="NAME", help="Of an .xlsx workbook that has several tables.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if ambiguous.")
@click.option(
    "--kernel",
    type=click.Choice(["auto", "surface", "euclidean", "sum", "best"]),
    default="auto",
    show_default=True,
    help="Matérn along the surface, through space, their sum, or the best of those three. 'auto' "
    "is 'surface', plus a second part if the data need one and no option sets the kernel.",
)
@click.option(
    "--likelihood",
    type=click.Choice(["auto", "gaussian", "student_t"]),
    default="auto",
    show_default=True,
    help="The noise's distribution. Student's t down-weights outliers.",
)
@click.option(
    "--transform",
    type=click.Choice(["auto", "none", "log", "logit"]),
    default="auto",
    show_default=True,
    help="The function of the values that is modeled. Outputs are in the values' units.",
)
@click.option(
    "--local-variance",
    type=click.Choice(["auto", "on", "off"]),
    default="auto",
    show_default=True,
    help="Whether the variance varies over the scan. If so, `local_variance` is also written.",
)
@click.option("--nu", type=float, help="Fix the smoothness.")
@click.option("--lengthscale", type=float, help="Fix the length scale, in the scan's units.")
@click.option("--variance", type=float, help="Fix the field's prior variance.")
@click.option(
    "--noise-std",
    type=float,
    help="Fix the standard deviation of the noise, in addition to any column of errors.",
)
@click.option(
    "--max-distance",
    type=float,
    help="An observation's maximum distance from the scan.  [default: 2% of its diagonal]",
)
@click.option("--skip-far", is_flag=True, help="Skip and count the observations beyond that.")
@click.option(
    "--refined/--no-refined",
    default=True,
    help="If the fit refines a coarse scan, write the refined mesh (default) or the original.",
)
@click.option("--mask", metavar="ARRAY", help="Fit only where this array of the scan is 1.")
@click.option("--covariate", metavar="ARRAY", multiple=True, help="Add it to the mean. Repeatable.")
@click.option("--stretch", metavar="ARRAY", help="Multiply the length scale by it at each vertex.")
@click.option(
    "--truth",
    metavar="ARRAY",
    multiple=True,
    help="Score the fit against it at the unobserved vertices. Once for each --value.",
)
@click.option(
    "--level",
    type=float,
    default=0.95,
    show_default=True,
    help="The probability between `lower` and `upper`, and of the regions' intervals.",
)
@click.option(
    "--above",
    type=float,
    metavar="THRESHOLD",
    help="Also write the probability of being above this.",
)
@click.option(
    "--below",
    type=float,
    metavar="THRESHOLD",
    help="Also write the probability of being below this.",
)
@click.option(
    "--region",
    metavar="ARRAY",
    multiple=True,
    help="Report the mean over it, or over 'all'. Repeatable.",
)
@click.option("--gradient", is_flag=True, help="Also write the gradient and its length.")
@click.option(
    "--gradient-scale",
    type=float,
    metavar="LENGTH",
    help="Write them at this spatial scale.  [default: the observations' spacing]",
)
@click.option(
    "--samples", type=click.IntRange(0), default=0, help="Also write this many posterior samples."
)
@click.option(
    "--suggest", type=click.IntRange(0), default=0, help="List this many points to observe next."
)
@click.option("--model", type=FILE_PATH, help="Save the fitted model to this .npz.")
@click.option(
    "--grid", type=float, metavar="DEGREES", help="On the globe, the step of a regular grid."
)
@click.option(
    "--bounds",
    type=float,
    nargs=4,
    metavar="W E S N",
    help="The edges of that grid.  [default: the stations' region, or the globe]",
)
@click.option("--radius", type=float, help="Of the globe, in km.  [default: the Earth's]")
@click.option(
    "--engine",
    type=click.Choice(["auto", "dense", "iterative"]),
    default="auto",
    show_default=True,
    help="The solver for the observations' covariance matrix.",
)
@click.option(
    "--manifest", type=FILE_PATH, help="A table of inputs, in the columns scan and readings."
)
@console.jobs_option
@console.scheduler_option
@console.boundary_option
@console.extend_boundary_option
@console.dim_option
@console.solver_option
@console.quiet_option
@scan_table_options
def interpolate(
    scan: Path | None,
    readings: Path | None,
    manifest: Path | None,
    jobs: int | None,
    scheduler: str | None,
    output: Path,
    picture: Path | None,
    show: bool,
    diagnostics: Path | None,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Fit a field to READINGS on SCAN, with its posterior standard deviation.

    READINGS holds the observations: a table with columns x, y, z (or vertex, numbered from 0), a
    value, and optionally its standard error; or a FreeSurfer or GIFTI map. An ARRAY is one of the
    scan's, or such a map.

    The output holds the scan with the arrays `mean` and `std`, and the credible interval `lower` to
    `upper`. Hyperparameters that are not fixed are estimated, and each 'auto' is decided by the
    evidence.

    With `sphere` as SCAN, READINGS has the columns lon and lat, and lengths are in km.
    """
    if manifest and (scan or picture or show or diagnostics or options["model"]):
        raise click.UsageError(
            "--manifest takes no SCAN, READINGS, --picture, --show, --diagnostics or --model"
        )
    if not manifest and not readings:
        raise click.UsageError("expected SCAN and READINGS, or --manifest")
    if not manifest and (jobs or scheduler):
        raise click.UsageError("--jobs and --scheduler need --manifest; one scan uses every core")
    if picture:
        prepare_image(picture, [scan, readings])
    from meshkernels.jobs import interpolate as job
    from meshkernels.jobs.interpolate_options import GLOBE, Options
    from meshkernels.viz import plot

    parameters = {name: options.pop(name) for name in ("nu", "lengthscale", "variance")}
    settings = Options(parameters=parameters, **options)
    if manifest:
        _interpolate_all(manifest, output, settings, jobs, scheduler, as_json, quiet)
        return
    assert scan and readings
    if diagnostics:
        outputs = {"--output": output, "--picture": picture, "--model": settings.model}
        _check_diagnostics_path(diagnostics, [scan, readings, *settings.map_paths], outputs)
    with console.report_progress(quiet):
        result = job.interpolate(scan, readings, output, settings)
    report = {**result.make_report(), "output": str(output)}
    unit = "km" if str(scan) == GLOBE else "in the scan's units"
    rows = list(format_report_rows(report, options["covariate"], unit))
    report_scan_columns(result.space, report, rows)
    console.print_report(report, rows, as_json)
    if diagnostics:
        result.plot_diagnostics(diagnostics)
    if picture:
        plot.save_image(result.make_scene(), picture)
    if show:
        plot.show_scene(result.make_scene())


def _check_diagnostics_path(
    path: Path, inputs: list[Path], outputs: dict[str, Path | None]
) -> None:
    from meshkernels.viz.charts import check_chart_path

    check_chart_path(path, inputs)
    for option, output in outputs.items():
        # The file system may ignore case.
        if output and str(output.resolve()).casefold() == str(path.resolve()).casefold():
            raise FileError(f"{option} and --diagnostics must be different files; both are {path}")


def _interpolate_all(
    manifest: Path,
    output_directory: Path,
    settings: Any,
    jobs: int | None,
    scheduler: str | None,
    as_json: bool,
    quiet: bool,
) -> None:
    from meshkernels.jobs.batch import SUMMARY_FILENAME, interpolate_all
    from meshkernels.parallel.processes import Workers

    workers = Workers(-1 if jobs is None else jobs, scheduler)
    on_error = partial(console.print_message, click.get_current_context(), "error")
    with console.report_progress(quiet):
        items = interpolate_all(manifest, output_directory, settings, workers, on_error)
    status_counts = Counter(item["status"] for item in items)
    counts = {status: status_counts[status] for status in ("done", "kept", "failed")}
    rows = [(status, f"{count:,}") for status, count in counts.items()]
    rows.append(("wrote", str(output_directory / SUMMARY_FILENAME)))
    console.print_report({**counts, "items": items}, rows, as_json)
    if counts["failed"]:
        raise click.exceptions.Exit(2)

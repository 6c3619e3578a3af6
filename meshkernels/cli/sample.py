"""`meshkernels sample`."""

from pathlib import Path
from typing import Any

import click

from meshkernels.cli import console
from meshkernels.cli.console import FILE_PATH
from meshkernels.cli.table_options import report_scan_columns, scan_table_options
from meshkernels.viz.image_path import prepare_image

_MAX_RENDERED_FIELD_COUNT = 4


@click.command()
@click.argument("scan", type=FILE_PATH)
@click.option("-n", "--count", default=3, show_default=True, help="The number of fields.")
@click.option("-o", "--output", type=FILE_PATH, help=".vtp, .vtk, .ply, .gii, .csv or .npz.")
@click.option("--picture", type=FILE_PATH, help="Render the first four to this PNG or JPEG.")
@click.option("--show", is_flag=True, help="Render them in a window.")
@console.json_option
@click.option(
    "--nu", default=1.5, show_default=True, help="The smoothness; inf is the heat kernel."
)
@click.option("--lengthscale", type=float, help="In the scan's units.  [default: its size / 10]")
@click.option("--variance", default=1.0, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--refined/--no-refined",
    default=True,
    help="If the scan is too coarse for the length scale, write the refined mesh (default).",
)
@console.boundary_option
@console.extend_boundary_option
@console.dim_option
@console.solver_option
@console.quiet_option
@scan_table_options
def sample(
    scan: Path, picture: Path | None, show: bool, as_json: bool, quiet: bool, **options: Any
) -> None:
    """Sample random Matérn fields.

    SCAN is a mesh, a point cloud or an edge list, or one of circle, sphere, torus and flat-torus.
    """
    if not (options["output"] or picture or show):
        raise click.UsageError("expected at least one of --output, --picture and --show")
    from meshkernels.jobs import sample as job
    from meshkernels.viz import plot

    if picture:
        prepare_image(picture, [scan])
    with console.report_progress(quiet):
        kernel, fields = job.sample_fields(scan, **options)
    report = {"fields": len(fields), **kernel.parameters(), "seed": options["seed"]}
    rows = [(name, f"{value:.10g}") for name, value in report.items()]
    report_scan_columns(kernel.space, report, rows)
    console.print_report(report, rows, as_json)
    rendered_fields: dict[str, Any] = dict(list(fields.items())[:_MAX_RENDERED_FIELD_COUNT])
    if picture:
        plot.plot(kernel.space, picture=picture, **rendered_fields)
    if show:
        plot.plot(kernel.space, **rendered_fields)

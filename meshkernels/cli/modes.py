"""`meshkernels modes`."""

from pathlib import Path
from typing import Any

import click

from meshkernels.cli import console
from meshkernels.cli.console import FILE_PATH
from meshkernels.cli.table_options import report_scan_columns, scan_table_options
from meshkernels.viz.image_path import prepare_image


@click.command()
@click.argument("scan", type=FILE_PATH)
@click.option("-k", "--count", type=int, help="The number of eigenfunctions.  [default: 20]")
@click.option(
    "-o", "--output", type=FILE_PATH, help=".npz for the spectrum; .vtp, .ply, .gii or .csv."
)
@click.option("--picture", type=FILE_PATH, help="Render them in a grid to this PNG or JPEG.")
@click.option("--show", is_flag=True, help="Step through them in a window.")
@console.json_option
@click.option(
    "--mass",
    type=click.Choice(["lumped", "consistent"]),
    default="lumped",
    show_default=True,
    help="The mass matrix of a mesh.",
)
@console.boundary_option
@console.dim_option
@console.quiet_option
@scan_table_options
def modes(
    scan: Path, picture: Path | None, show: bool, as_json: bool, quiet: bool, **options: Any
) -> None:
    """Compute the Laplacian's first eigenvalues and eigenfunctions.

    SCAN is a mesh, a point cloud or an edge list, or one of circle, sphere, torus and flat-torus.
    """
    from meshkernels.jobs import modes as job
    from meshkernels.viz import plot

    if picture:
        prepare_image(picture, [scan])
    with console.report_progress(quiet):
        spectrum = job.compute_modes(scan, **options)
    rows = [("mode", "eigenvalue")]
    rows += [(str(index), f"{value:.8g}") for index, value in enumerate(spectrum.values)]
    report = {"eigenvalues": spectrum.values.tolist()}
    report_scan_columns(spectrum.space, report, rows)
    console.print_report(report, rows, as_json)
    if picture:
        plot.plot_spectrum(spectrum, picture=picture)
    if show:
        plot.plot_spectrum(spectrum)

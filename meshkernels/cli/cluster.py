"""`meshkernels cluster`."""

from pathlib import Path
from typing import Any

import click

from meshkernels.cli import console
from meshkernels.cli.console import FILE_PATH
from meshkernels.cli.table_options import report_scan_columns, scan_table_options
from meshkernels.viz.image_path import prepare_image


@click.command()
@click.argument("scan", type=FILE_PATH)
@click.option(
    "-k", "--count", "n_clusters", type=int, help="The number of clusters.  [default: by eigengap]"
)
@click.option("-o", "--output", type=FILE_PATH, help=".vtp, .vtk, .ply, .gii, .csv or .npz.")
@click.option("--picture", type=FILE_PATH, help="Render the clusters to this PNG or JPEG.")
@click.option("--show", is_flag=True, help="Render them in a window.")
@click.option("--scree", type=FILE_PATH, help="Plot the eigenvalues to this PNG, PDF or SVG.")
@console.json_option
@click.option(
    "--stability",
    "perturbation",
    type=float,
    metavar="FRACTION",
    help="Report the effect of perturbing the edge weights by about this fraction.",
)
@click.option(
    "--laplacian",
    type=click.Choice(["random_walk", "normalized", "unnormalized"]),
    default="random_walk",
    show_default=True,
)
@click.option(
    "--min-share",
    default=0.1,
    show_default=True,
    help="The minimum cluster size, as a fraction of the mean size.",
)
@console.dim_option
@console.quiet_option
@scan_table_options
def cluster(
    scan: Path,
    picture: Path | None,
    scree: Path | None,
    show: bool,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Segment a mesh, a point cloud or an edge list by its first eigenfunctions.

    The output holds the array `cluster`, numbered from the largest; -1 is unassigned.
    """
    from meshkernels.jobs import cluster as job
    from meshkernels.viz import charts, plot

    if picture:
        prepare_image(picture, [scan])
    if scree:
        charts.check_chart_path(scree, [scan])
    if picture and scree and picture.resolve() == scree.resolve():
        raise click.UsageError(f"--picture and --scree must be different files; both are {scree}")
    with console.report_progress(quiet):
        result = job.run_clustering(scan, **options)
    report = result.make_report()
    selection = ", by eigengap" if options["n_clusters"] is None else ""
    rows = [
        ("clusters", f"{report['clusters']}{selection}"),
        ("sizes", "  ".join(f"{size:,}" for size in report["sizes"])),
    ]
    if report["unassigned"]:
        rows.append(("unassigned", f"{report['unassigned']:,}, unused or in small components"))
    rows.append(("eigenvalues", "  ".join(f"{value:.3g}" for value in report["eigenvalues"])))
    if "gap" in report:
        bound = "2 · {change:.3g} / {gap:.3g} = {bound:.3g}".format(**report)
        rows.append(("subspace angle", f"sine {report['sine']:.3g}; Davis-Kahan bound {bound}"))
        rows.append(("unstable vertices", f"{report['fragile']:,}"))
    report_scan_columns(result.space, report, rows)
    console.print_report(report, rows, as_json)
    if scree:
        charts.plot_scree(result.clustering, scree)
    if picture:
        plot.save_image(result.make_scene(), picture)
    if show:
        plot.show_scene(result.make_scene())

"""`meshkernels converge`."""

import math
from pathlib import Path
from typing import Any

import click

from meshkernels.cli import console
from meshkernels.cli.console import FILE_PATH

_METHODS = [
    "lumped",
    "consistent",
    "cloud",
    "knn",
    "weighted_knn",
    "mutual",
    "epsilon",
    "gaussian",
    "self_tuning",
    "b_matching",
]
_MEASURES = ["eigenvalues", "eigenspaces", "pointwise", "heat", "matern"]


def _parse_sizes(context: click.Context, parameter: click.Parameter, text: str) -> list[int]:
    tokens = text.split(",")
    if not all(token.strip().isdecimal() for token in tokens):
        raise click.BadParameter(f"expected comma-separated integers, as in 500,2000; got {text!r}")
    return [int(token) for token in tokens]


@click.command()
@click.argument(
    "space", type=click.Choice(["circle", "sphere", "flat-torus", "torus"]), metavar="SPACE"
)
@click.argument(
    "methods", type=click.Choice(_METHODS), nargs=-1, required=True, metavar="METHOD..."
)
@click.option(
    "--sizes",
    default="640,2560,10240",
    show_default=True,
    callback=_parse_sizes,
    help="Comma-separated numbers of points.",
)
@click.option("--seeds", default=3, show_default=True, help="Random runs at each size.")
@click.option("-o", "--output", type=FILE_PATH, help="Write every run's errors to this .csv.")
@click.option("--picture", type=FILE_PATH, help="Plot them to this PNG, PDF or SVG.")
@console.json_option
@click.option(
    "--measure",
    "measures",
    type=click.Choice(_MEASURES),
    multiple=True,
    default=_MEASURES,
    help="Compute only this error. Repeatable.",
)
@click.option("--modes", default=20, show_default=True, help="The number of nonzero eigenvalues.")
@click.option("--nu", default=1.5, show_default=True, help="The Matérn kernel's smoothness.")
@click.option("--lengthscale", type=float, help="Of both kernels.  [default: the space's size / 6]")
@click.option("--neighbors", "n_neighbors", type=int, help="Fix a graph's number of neighbors.")
@click.option("--bandwidth", type=float, help="Fix a graph's bandwidth.")
@click.option(
    "--laplacian",
    type=click.Choice(["diffusion_map", "uniform"]),
    help="A graph's normalization.  [default: diffusion_map]",
)
@console.jobs_option
@console.scheduler_option
@console.quiet_option
def converge(
    space: str,
    methods: tuple[str, ...],
    output: Path | None,
    picture: Path | None,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Measure the rate at which discrete Laplacians converge to an exact one.

    SPACE is circle, sphere, flat-torus or torus. Each METHOD is finite elements (lumped,
    consistent), cloud, or a graph (knn, weighted_knn, mutual, epsilon, gaussian, self_tuning,
    b_matching).
    """
    from meshkernels.jobs.converge import run_studies
    from meshkernels.parallel.processes import Workers

    workers = Workers(options.pop("jobs"), options.pop("scheduler"))
    graph_options = {name: options.pop(name) for name in ("n_neighbors", "bandwidth", "laplacian")}
    graph_options = {name: value for name, value in graph_options.items() if value is not None}
    with console.report_progress(quiet):
        studies = run_studies(space, methods, output, picture, graph_options, workers, **options)
    report: dict[str, Any] = {}
    rows = [("", "last error  slope in points (95%)   theory  in edge length")]
    for study in studies:
        for measure in study.errors:
            slope = study.slope(measure)
            theory = study.theory(measure)
            error = study.means(measure)[1][-1]
            entry = {"error": error, "slope": slope.value, "low": slope.low, "high": slope.high}
            report.setdefault(study.discretisation, {})[measure] = entry | {"theory": theory}
            slope_text = "{:.2f} ({:.2f} to {:.2f})".format(*slope).removesuffix(" (nan to nan)")
            text = f"{error:<12.3g}{slope_text:<24}{theory or math.nan:<8.2f}"
            text += f"{-study.space.dim * slope.value:.2f}"
            rows.append((f"{study.discretisation}, {measure}", text.replace("nan", " - ")))
    console.print_report(report, rows, as_json)

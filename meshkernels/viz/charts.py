"""Charts, with Matplotlib."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array
from meshkernels.convergence.discretization import DISCRETISATIONS
from meshkernels.convergence.study import Study
from meshkernels.errors import InputError
from meshkernels.io.atomic import check_output, check_suffix, write_atomically
from meshkernels.learning.clustering import SpectralClustering

_SUFFIXES = (".png", ".pdf", ".svg")
# Okabe and Ito's colorblind-safe palette, and three more colors.
COLORS = (
    "#000000",
    "#0072B2",
    "#009E73",
    "#D55E00",
    "#882255",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#999933",
    "#888888",
)
_MARKERS = "osD^Xv<>Ph"
_MAX_SIZE_TICK_COUNT = 6
# The line of a theoretical slope starts this factor above the largest error.
_THEORY_OFFSET = 1.6
_MEASURE_LABELS = {
    "eigenvalues": "eigenvalue error",
    "eigenspaces": "eigenspace angle (radians)",
    "pointwise": "pointwise error of the operator",
    "heat": "heat kernel error",
    "matern": "Matérn kernel error",
}


def check_chart_path(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Raise the errors that saving a chart to `path` would raise."""
    check_suffix(path, _SUFFIXES, "a chart's")
    check_output(path, inputs)


def save_chart(figure: Figure, picture: str | os.PathLike[str] | None) -> Figure:
    """Write `figure` to the path `picture` unless that is None, and return `figure`."""
    if picture is not None:
        path = Path(picture).expanduser()
        check_chart_path(path)
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, dpi=200)
    return figure


def plot_scree(
    clustering: SpectralClustering, picture: str | os.PathLike[str] | None = None
) -> Figure:
    """Plot a clustering's eigenvalues, and shade the eigengap after those that it used.

    Parameters
    ----------
    clustering : SpectralClustering
        A fitted clustering.
    picture : path-like, optional
        A PNG, PDF or SVG file to write.

    Returns
    -------
    matplotlib.figure.Figure
        The chart, which can be modified or shown.

    Raises
    ------
    sklearn.exceptions.NotFittedError
        If `clustering` is not fitted.
    FileError
        If `picture` has another suffix, or is not writable.
    """
    check_is_fitted(clustering)
    eigenvalues = clustering.eigenvalues_
    cluster_count = clustering.n_clusters_
    figure = Figure((4.8, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="number", ylabel="eigenvalue")
    ranks = np.arange(1, len(eigenvalues) + 1)
    is_used = ranks <= cluster_count
    label = f"{cluster_count} clusters"
    axes.plot(ranks[is_used], eigenvalues[is_used], "o", color=COLORS[1], label=label)
    axes.plot(ranks[~is_used], eigenvalues[~is_used], "o", color=COLORS[-1])
    if cluster_count < len(eigenvalues):
        lower, upper = eigenvalues[cluster_count - 1 : cluster_count + 1]
        axes.axhspan(lower, upper, color=COLORS[1], alpha=0.12, label="eigengap")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return save_chart(figure, picture)


def plot_studies(*studies: Study, picture: str | os.PathLike[str] | None = None) -> Figure:
    """Plot errors against the number of points, with the theoretical slopes dashed.

    Parameters
    ----------
    *studies : Study
        Results of `converge`. Each pair of a space and a measure gets a log-log subplot.
    picture : path-like, optional
        A PNG, PDF or SVG file to write.

    Returns
    -------
    matplotlib.figure.Figure
        The chart, which can be modified or shown.

    Raises
    ------
    InputError
        If `studies` is empty.
    FileError
        If `picture` has another suffix, or is not writable.
    """
    subplots: dict[tuple[str, str], list[Study]] = {}
    for study in studies:
        for measure in study.errors:
            subplots.setdefault((repr(study.space), measure), []).append(study)
    if not subplots:
        raise InputError("studies must hold at least one study to plot; got none")
    column_count = 2 if len(subplots) == 4 else min(len(subplots), 3)
    row_count = math.ceil(len(subplots) / column_count)
    has_side_legend = len(studies) > 1
    subplot_width = 6.0 if has_side_legend else 4.2
    legend_layout = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if has_side_legend else {}
    figure = Figure((subplot_width * column_count, 3.6 * row_count), layout="constrained")
    for index, ((space_name, measure), subplot_studies) in enumerate(subplots.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index, xscale="log", yscale="log")
        axes.set(xlabel="points", ylabel=_MEASURE_LABELS[measure])
        axes.set_title(space_name, fontsize=10)
        _plot_errors(axes, measure, subplot_studies)
        axes.legend(
            title="log-log slope", title_fontsize=8, fontsize=8, frameon=False, **legend_layout
        )
    return save_chart(figure, picture)


def _plot_errors(axes: Axes, measure: str, studies: list[Study]) -> None:
    theory_lines: dict[float, tuple[Array, float]] = {}
    for study in studies:
        sizes, mean_errors = study.means(measure)
        slope = study.slope(measure)
        index = DISCRETISATIONS.index(study.discretisation)
        label = f"{study.discretisation}: {slope.value:.2f}".replace("nan", "none")
        if np.isfinite(slope.high):
            label += f" ± {slope.high - slope.value:.2f}"
        label = label.replace("-", "−")
        style = {"color": COLORS[index], "markersize": 4}
        axes.plot(sizes, mean_errors, marker=_MARKERS[index], linewidth=1.2, label=label, **style)
        axes.plot(study.sizes, study.errors[measure], ".", alpha=0.25, **style)
        exponent = study.theory(measure)
        if exponent is not None and np.isfinite(slope.value):
            _, first_error = theory_lines.get(exponent, (sizes, 0))
            theory_lines[exponent] = sizes, max(_THEORY_OFFSET * mean_errors[0], first_error)
    for exponent, line_style in zip(theory_lines, ("--", ":", "-."), strict=False):
        sizes, first_error = theory_lines[exponent]
        errors = first_error * (sizes / sizes[0]) ** exponent
        label = f"theory: {exponent:.2f}".replace("-", "−")
        axes.plot(sizes, errors, line_style, color="0.35", linewidth=1, label=label)
    ticks, _ = studies[0].means(measure)
    if len(ticks) <= _MAX_SIZE_TICK_COUNT:
        axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)

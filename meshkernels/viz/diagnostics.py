"""The figure that checks a fit against its observations, drawn with Matplotlib alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter
from scipy import special, stats

from meshkernels.arrays import Array
from meshkernels.geometry.topology import find_unique_rows
from meshkernels.gp.diagnostics import COVERAGE_LEVEL, LeaveOneOut, Variogram, compute_coverage
from meshkernels.viz.charts import COLORS
from meshkernels.viz.matplotlib_renderer import draw_panel, set_view_limits
from meshkernels.viz.scene import Panel, Scene

_LEVELS = np.linspace(0, 1, 41)[1:-1]
_MAX_SCORE = 3.0
_MAX_MARKER_COUNT = 50_000
# In square points: the markers' total area, and the bounds on that of each.
_TOTAL_MARKER_AREA = 20_000
_MARKER_AREA_BOUNDS = 1.5, 45
# A larger surface is simplified, on a grid with this many cells along its longest axis.
_MAX_ELEMENT_COUNT = 100_000
_CELL_COUNT = 160
# A logarithmic axis that spans less than these ratios gets more ticks than the powers of ten.
_MAX_LINEAR_TICK_RATIO = 10
_MAX_FINE_TICK_RATIO = 200
_RESIDUAL_LABEL = "standardized leave-one-out residual"


class FitDiagnostics(NamedTuple):
    """The diagnostics of one value column."""

    name: str
    leave_one_out: LeaveOneOut | None
    variogram: Variogram
    distance_label: str
    geometry: tuple[Array, Array, Array] | None
    """Vertices, faces and a position for each observation; None if the space has no shape."""


def plot_diagnostics(fits: Sequence[FitDiagnostics]) -> Figure:
    """Plot a row for each fit: its calibration, its residuals and its variogram."""
    figure = Figure((15, 4.2 * len(fits)), layout="constrained")
    rows = figure.subfigures(len(fits), 3, squeeze=False, width_ratios=(1, 1.9, 1.05))
    for fit, (left, middle, right) in zip(fits, rows, strict=True):
        for subfigure, title in (left, "calibration"), (middle, "residuals"), (right, "variogram"):
            subfigure.suptitle(f"{fit.name}: {title}", parse_math=False)
        if fit.leave_one_out is None:
            middle.text(0.5, 0.5, "too few observations to leave one out", ha="center")
        else:
            _plot_calibration(_add_axes(left), fit.leave_one_out)
            _plot_residuals(middle, fit.leave_one_out, fit.geometry)
        _plot_variogram(_add_axes(right), fit.variogram, fit.distance_label)
    return figure


def _add_axes(figure: SubFigure) -> Axes:
    axes = figure.add_subplot()
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _plot_calibration(axes: Axes, leave_one_out: LeaveOneOut) -> None:
    pit_values = leave_one_out.pit_values
    curves = [("all", pit_values[~np.isnan(pit_values)], COLORS[1])]
    if leave_one_out.rough_indices is not None:
        curves.append(("roughest fifth", pit_values[leave_one_out.rough_indices], COLORS[3]))
    axes.plot([0, 1], [0, 1], "--", color="0.35", linewidth=1)
    for name, values, color in curves:
        lower, upper = np.divide(stats.binom.interval(0.95, len(values), _LEVELS), len(values))
        axes.fill_between(_LEVELS, lower, upper, color=color, alpha=0.15, linewidth=0)
        label = f"{name}: {compute_coverage(values):.1%}"
        coverages = [compute_coverage(values, level) for level in _LEVELS]
        axes.plot(_LEVELS, coverages, color=color, label=label)
    axes.fill_between([], [], color="0.85", label="sampling bands")
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="nominal coverage", ylabel="leave-one-out coverage")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    title = f"at {COVERAGE_LEVEL:.0%} nominal"
    axes.legend(title=title, title_fontsize=9, fontsize=9, frameon=False, alignment="left")


def _plot_residuals(
    figure: SubFigure, leave_one_out: LeaveOneOut, geometry: tuple[Array, Array, Array] | None
) -> None:
    # Normal scores are standard normal under any correct predictive distribution.
    scores = special.ndtri(leave_one_out.pit_values.clip(1e-15, 1 - 1e-15))
    is_shown = ~np.isnan(scores)
    if geometry is not None:
        is_shown &= ~np.isnan(geometry[2][:, 0])
    # A random order keeps the table's last rows from hiding the others.
    indices = np.random.default_rng(0).permutation(np.flatnonzero(is_shown))[:_MAX_MARKER_COUNT]
    marker_area = float(np.clip(_TOTAL_MARKER_AREA / max(len(indices), 1), *_MARKER_AREA_BOUNDS))
    if geometry is None:
        axes = _add_axes(figure)
        axes.scatter(leave_one_out.means[indices], scores[indices], marker_area, COLORS[1], lw=0)
        axes.axhspan(*stats.norm.interval(COVERAGE_LEVEL), color="0.9", zorder=0)
        axes.set(xlabel="leave-one-out mean", ylabel=_RESIDUAL_LABEL)
        return
    vertices, faces, markers = geometry
    panel = Panel("", None, markers[indices], scores[indices], "RdBu_r", (-_MAX_SCORE, _MAX_SCORE))
    scene = _simplify_scene(Scene(vertices, faces, [panel]))
    views = figure.subplots(1, len(scene.sides), squeeze=False)[0]
    for axes, side in zip(views, scene.sides, strict=True):
        set_view_limits(axes, scene)
        mappable = draw_panel(axes, scene, panel, side, marker_area)
        for collection in axes.collections:
            collection.set_rasterized(True)
    figure.colorbar(
        mappable, ax=views, location="bottom", shrink=0.6, extend="both", label=_RESIDUAL_LABEL
    )


def _simplify_scene(scene: Scene) -> Scene:
    """Merge the vertices in each cell of a grid, as Matplotlib draws one face at a time."""
    if max(len(scene.vertices), len(scene.faces)) <= _MAX_ELEMENT_COUNT:
        return scene
    cells = np.floor(scene.transform_points(scene.vertices) * _CELL_COUNT / 2)
    first_indices, groups = find_unique_rows(cells)
    faces = groups[scene.faces.astype(int)]
    is_degenerate = (faces == np.roll(faces, 1, axis=1)).any(axis=1)
    return replace(scene, vertices=scene.vertices[first_indices], faces=faces[~is_degenerate])


def _plot_variogram(axes: Axes, variogram: Variogram, distance_label: str) -> None:
    distances, empirical, expected = variogram
    axes.plot(distances, expected, color=COLORS[0], linewidth=1.2, label="model")
    axes.plot(distances, empirical, "o", color=COLORS[1], markersize=5, label="observations")
    axes.set(xlabel=distance_label, ylabel="half the mean squared difference")
    if len(distances) and min(empirical.min(), expected.min()) > 0:
        axes.set(xscale="log", yscale="log")
        for axis in axes.xaxis, axes.yaxis:
            lower, upper = axis.get_view_interval()
            if upper < _MAX_LINEAR_TICK_RATIO * lower:
                axis.set_major_locator(MaxNLocator(6))
            elif upper < _MAX_FINE_TICK_RATIO * lower:
                axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, fontsize=9, loc="lower right")

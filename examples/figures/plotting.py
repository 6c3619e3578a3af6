"""Plotting helpers. Each script takes an output directory, and `--quick` for small sizes."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter


def parse_arguments():
    parser = argparse.ArgumentParser()
    parser.add_argument("output_directory", type=Path, nargs="?", default=Path())
    parser.add_argument("--quick", action="store_true")
    return parser.parse_args()


def select_size(full, quick):
    return quick if parse_arguments().quick else full


def create_subplots(column_count, **options):
    figure = Figure((4.4 * column_count, 3.5), layout="constrained")
    row = figure.subplots(1, column_count, squeeze=False, subplot_kw=options)[0]
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, row


def save_figure(figure, name):
    for axes in figure.axes:
        axes.xaxis.set_minor_formatter(NullFormatter())
        if axes.get_legend_handles_labels()[0] and not axes.get_legend():
            axes.legend(fontsize=8, frameon=False)
    figure.savefig(parse_arguments().output_directory / f"{name}.png", dpi=110)


def plot_mode(axes, mesh, values):
    limit = abs(values).max()
    x, y, _ = mesh.vertices.T
    axes.tripcolor(
        x, y, mesh.faces, values, shading="gouraud", cmap="RdBu_r", vmin=-limit, vmax=limit
    )
    axes.plot(x[mesh.rim], y[mesh.rim], "k.", markersize=1)
    axes.set_aspect("equal")
    axes.set_axis_off()


def print_slopes(label, slopes):
    """Print a Markdown table row of slopes with the half-widths of their 95% intervals."""
    cells = [f"{slope.value:.2f} ± {slope.high - slope.value:.2f}" for slope in slopes]
    print(f"| {label} | {' | '.join(cells)} |")

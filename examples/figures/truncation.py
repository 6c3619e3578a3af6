"""The fraction of a Matérn kernel's variance beyond its first k modes decays only as k^−ν."""

import numpy as np
from plotting import create_subplots, save_figure, select_size

import meshkernels as mk

sphere = mk.Sphere()
mode_counts = np.unique(np.geomspace(2, select_size(300, 30), 14).astype(int)) ** 2
figure, (axes,) = create_subplots(
    1, xscale="log", yscale="log", xlabel="modes", ylabel="truncated fraction of the variance"
)
slopes = {}
for nu in (0.5, 1.5, 2.5):
    kernels = [mk.Matern(sphere, nu, 0.2, modes=count) for count in mode_counts]
    fractions = np.array([1 - kernel.captured_variance for kernel in kernels])
    slopes[nu] = np.log(fractions[-1] / fractions[-2]) / np.log(mode_counts[-1] / mode_counts[-2])
    print(f"nu {nu}: slope {slopes[nu]:.2f} between the two largest mode counts")
    axes.plot(mode_counts, fractions, "o-", markersize=3, label=f"ν = {nu}: slope {slopes[nu]:.2f}")
    reference_line = 2 * fractions[-1] * (mode_counts[-5:] / mode_counts[-1]) ** -nu
    axes.plot(mode_counts[-5:], reference_line, "k--", linewidth=0.8)
save_figure(figure, "truncation")

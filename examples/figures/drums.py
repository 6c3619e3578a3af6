"""Two drums of different shapes with the same spectrum."""

import numpy as np
from matplotlib.figure import Figure
from plotting import plot_mode, save_figure, select_size

import meshkernels as mk

# Driscoll, "Eigenmodes of isospectral drums", SIAM Review 39 (1997).
REFERENCE_EIGENVALUES = np.array([2.53794400, 3.65550971, 5.17555936, 6.53755744, 7.24807786])

drums = mk.isospectral_drums(select_size(384, 8))
first_values, second_values = (drum.spectrum(5).values for drum in drums)
print(f"the drums differ by {np.abs(first_values - second_values).max():.1e}")
print(f"and from Driscoll's values by {np.abs(first_values - REFERENCE_EIGENVALUES).max():.1e}")

figure = Figure((12, 5), layout="constrained")
for row, drum in zip(figure.subplots(2, 5), mk.isospectral_drums(select_size(96, 8)), strict=True):
    spectrum = drum.spectrum(5)
    for axes, value, mode in zip(row, spectrum.values, spectrum.vectors.T, strict=True):
        plot_mode(axes, drum, mode)
        axes.set_title(f"{value:.9f}", fontsize=10)
save_figure(figure, "drums")

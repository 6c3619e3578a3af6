"""The L-shaped membrane, whose reentrant corner limits the first eigenvalue's order to h^(4/3)."""

import numpy as np
from plotting import create_subplots, plot_mode, save_figure, select_size

import meshkernels as mk

REFERENCE_EIGENVALUE = 9.6397238440

cell_counts = np.array(select_size([16, 32, 64, 128, 256], [8, 16]))
edge_lengths = 1 / cell_counts
figure, (mode_axes, error_axes) = create_subplots(2)
for mass in ("lumped", "consistent"):
    eigenvalues = [mk.l_shape(count).spectrum(1, mass).values[0] for count in cell_counts]
    errors = np.array(eigenvalues) - REFERENCE_EIGENVALUE
    slope = np.log2(errors[-2] / errors[-1])
    print(f"{mass}: slope {slope:.2f} between the two finest meshes")
    error_axes.loglog(edge_lengths, errors, "o-", label=f"{mass}: slope {slope:.2f} at the finest")
reference_line = 2 * errors[-1] * (edge_lengths / edge_lengths[-1]) ** (4 / 3)
error_axes.loglog(edge_lengths, reference_line, "k--", label="theory: 4/3")
error_axes.set_xticks(edge_lengths, [f"1/{count}" for count in cell_counts])
error_axes.set(xlabel="edge length", ylabel="error of the first eigenvalue")
membrane = mk.l_shape(cell_counts[-1] // 2)
plot_mode(mode_axes, membrane, membrane.spectrum(1).vectors[:, 0])
save_figure(figure, "membrane")

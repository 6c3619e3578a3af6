"""A cycle graph's eigenpairs converge to the circle's."""

import numpy as np
from plotting import create_subplots, save_figure

import meshkernels as mk

figure, (function_axes, value_axes) = create_subplots(2)
angles = np.linspace(0, 2 * np.pi, 400)
function_axes.plot(angles, np.cos(2 * angles), "k", linewidth=1, label="circle")
value_axes.plot(mk.Circle().spectrum(25).values, "k_", markersize=10, label="circle")
for node_count in (6, 12, 48):
    spectrum = mk.cycle_graph(node_count).graph.spectrum(min(node_count, 25))
    # The eigenvalue is double: take the vector of its eigenspace that has its maximum at node 0.
    basis = spectrum.vectors[:, 3:5]
    mode = basis @ basis[0] * node_count / 2
    scaled_eigenvalues = spectrum.values * (node_count / (2 * np.pi)) ** 2
    node_angles = np.linspace(0, 2 * np.pi, node_count + 1)
    label = f"{node_count} nodes"
    function_axes.plot(node_angles, [*mode, mode[0]], ".-", linewidth=0.8, label=label)
    value_axes.plot(scaled_eigenvalues, ".", label=label)
function_axes.set(xlabel="angle", ylabel="eigenfunction of eigenvalue 4", ylim=(-1.1, 1.8))
function_axes.legend(ncols=2, fontsize=8, frameon=False)
value_axes.set(xlabel="index", ylabel="eigenvalue × (nodes / 2π)²")
save_figure(figure, "cycles")

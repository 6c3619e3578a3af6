"""Under nonuniform sampling, only the diffusion-map normalization gives the circle's spectrum."""

import numpy as np
from plotting import create_subplots, save_figure, select_size

import meshkernels as mk

uniform_angles = np.random.default_rng(0).uniform(0, 2 * np.pi, select_size(6000, 500))
angles = np.sort(uniform_angles + 0.6 * np.sin(uniform_angles))
points = np.column_stack([np.cos(angles), np.sin(angles)])

figure, (density_axes, value_axes, function_axes) = create_subplots(3)
density_axes.hist(angles, 40, density=True, color="0.6")
density_axes.set(xlabel="angle", ylabel="density of the points")
value_axes.plot(mk.Circle().spectrum(9).values, "k_", markersize=22, label="exact")
spectra = {
    laplacian: mk.NeighborGraph(
        points, "gaussian", bandwidth=0.06, laplacian=laplacian, volume=2 * np.pi
    ).spectrum(9)
    for laplacian in ("uniform", "diffusion_map")
}
for laplacian, spectrum in spectra.items():
    amplitudes = np.hypot(*spectrum.vectors[:, 1:3].T) * np.sqrt(np.pi)
    value_axes.plot(spectrum.values, "o", label=laplacian)
    function_axes.plot(angles, amplitudes, label=laplacian)
value_axes.set(xlabel="index", ylabel="eigenvalue")
function_axes.axhline(1, color="black", linewidth=0.8, label="exact")
function_axes.set(xlabel="angle", ylabel="amplitude of the first pair of eigenfunctions")
save_figure(figure, "uneven_sampling")

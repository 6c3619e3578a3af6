"""A Gaussian graph's error is variance at small bandwidths, and bias at large ones."""

import numpy as np
from plotting import create_subplots, save_figure, select_size

import meshkernels as mk

sphere = mk.Sphere()
measures = ["eigenvalues", "pointwise"]
seed_count = select_size(2, 1)
figure, row = create_subplots(2, xscale="log", yscale="log", xlabel="bandwidth")
for point_count in select_size([500, 1500, 4500], [200]):
    bandwidths = np.geomspace(1.3 / np.sqrt(point_count), 0.4, select_size(9, 3))
    studies = [
        mk.converge(
            sphere, "gaussian", [point_count], seed_count, measures=measures, bandwidth=bandwidth
        )
        for bandwidth in bandwidths
    ]
    errors = {measure: [study.errors[measure].mean() for study in studies] for measure in measures}
    for axes, measure in zip(row, measures, strict=True):
        axes.plot(bandwidths, errors[measure], "o-", label=f"{point_count:,} points")
for axes in row:
    axes.set_xticks([0.02, 0.05, 0.1, 0.2, 0.4], ["0.02", "0.05", "0.1", "0.2", "0.4"])
row[0].set_ylabel("eigenvalue error")
row[1].set_ylabel("pointwise error of the operator")
save_figure(figure, "bandwidth")

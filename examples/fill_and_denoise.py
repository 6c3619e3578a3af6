"""Denoise a per-vertex attribute, and fill in a patch of missing values."""

import numpy as np

import meshkernels as mk

sphere = mk.icosphere(4)
x, y, z = sphere.vertices.T
radii = 1 + 0.25 * np.sin(4 * x) * np.cos(3 * y)
scan = mk.Mesh(sphere.vertices * radii[:, None] * [1.5, 1, 0.7], sphere.faces)

true_field = np.sin(5 * x + 2 * y) + np.cos(4 * y * z)
attribute = true_field + np.random.default_rng(0).normal(0, 0.4, scan.size)
attribute[(z > 0.9) & (x > -0.2)] = np.nan

# With `points=None` there is one observation per vertex, and NaN marks a missing one.
process = mk.GaussianProcess(mk.Matern(scan)).fit(None, attribute)
mean, std = process.predict(return_std=True)

input_error = np.nanstd(attribute - true_field)
output_error = np.std(mean - true_field)
print(f"noise {process.noise_std_:.3f} ± {process.standard_errors_['noise_std']:.3f}")
print(f"error {input_error:.3f} before, {output_error:.3f} after")
mk.plot(scan, attribute=attribute, mean=mean, std=std, picture="filled.png")

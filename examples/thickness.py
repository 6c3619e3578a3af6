"""Cortical thickness from 800 observations, scored against the true map."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import meshkernels as mk

asset_directory = Path(__file__).parent.parent / "assets"
hemisphere = mk.load(asset_directory / "cortex.ply")
scan = hemisphere.masked(hemisphere.data["cortex"])  # without the medial wall
observations = mk.load_readings(asset_directory / "thickness.csv")

process = mk.GaussianProcess(scan).fit(observations.points, observations.values)
mean = process.predict()
lower, upper = process.predict_interval()
print(process.kernel_, f"noise {process.noise_std_:.3f} mm")

is_held_out = scan.used.copy()
is_held_out[KDTree(scan.vertices).query(observations.points)[1]] = False
truth = scan.data["thickness"]
rmse = np.sqrt(np.mean((mean - truth)[is_held_out] ** 2))
coverage = np.mean(((lower < truth) & (truth < upper))[is_held_out])
print(f"RMSE {rmse:.3f} mm at {is_held_out.sum():,} unobserved vertices")
print(f"95% intervals cover {coverage:.1%} of them")

mk.save("thickness.vtp", scan, mean=mean, lower=lower, upper=upper)
mk.plot(
    hemisphere, mean=mean, width=upper - lower, points=observations.points, picture="thickness.png"
)

"""Find where a pipe's wall is too thin, from simulated observations on a coarse CAD mesh."""

import numpy as np
import trimesh

import meshkernels as mk

annulus = trimesh.creation.annulus(r_min=38, r_max=40, height=200, sections=32)
pipe = mk.Mesh(annulus.vertices, annulus.faces)
rng = np.random.default_rng(0)

# The probe's position error is about the wall's thickness, so its normal selects the side.
angles = rng.uniform(0, 2 * np.pi, 120)
heights = rng.uniform(-95, 95, 120)
normals = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(120)])
points = 40 * normals + np.outer(heights, [0, 0, 1]) + rng.normal(0, 0.8, (120, 3))
thickness = 2 - 0.6 * np.exp(-((points - [0, 40, 30]) ** 2).sum(axis=1) / 1500)
thickness += rng.normal(0, 0.02, 120)
thickness[17] = 0.2  # an outlier

sites = pipe.locate_facing(points, normals)
process = mk.GaussianProcess(pipe).fit(sites, thickness)
is_outlier = process.outliers()
# An outlier past a threshold counts as a possible pit, so remove one that is a known error.
process.fit(sites, np.where(is_outlier, np.nan, thickness))


def is_outer_surface(positions):
    return np.hypot(positions[:, 0], positions[:, 1]) > 39


average = process.average(is_outer_surface)
thin_fraction = process.share(is_outer_surface, below=1.6, draws=300)
print(f"outliers: {np.flatnonzero(is_outlier)}")
print(f"mean thickness {average.mean:.3f} mm (95%: {average.low:.3f} to {average.high:.3f})")
print(f"fraction of the area under 1.6 mm: {thin_fraction.low:.1%} to {thin_fraction.high:.1%}")
print(f"probability that any point is under 1.6 mm: {thin_fraction.anywhere:.0%}")
print(f"suggested sites:\n{process.suggest(3, region=is_outer_surface).round(1)}")

refined_mesh = process.kernel_.space
mean, std = process.predict(refined_mesh.locate(), return_std=True)
probability = process.probability(refined_mesh.locate(), below=1.6)
fields = {"mean": mean, "std": std, "probability": probability}
mk.plot(refined_mesh, points=sites.positions, picture="wall.png", **fields)

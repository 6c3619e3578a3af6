"""Weyl's law: a surface has about `area · λ / 4π` eigenvalues below λ."""

from pathlib import Path

import numpy as np
from plotting import create_subplots, save_figure, select_size

import meshkernels as mk

mode_count = select_size(400, 30)
spaces = {
    "sphere": mk.Sphere(),
    "torus": mk.Torus(),
    "cortex": mk.load(Path(__file__).parents[2] / "assets/cortex.ply"),
    "L, Dirichlet boundary": mk.l_shape(select_size(96, 8)),
}
figure, (count_axes, excess_axes) = create_subplots(2, xlabel="area · λ / 4π")
excess_counts = {}
for name, space in spaces.items():
    predicted_counts = space.spectrum(mode_count).values * space.volume / (4 * np.pi)
    counts = np.arange(mode_count) + 1
    excess_counts[name] = counts - 0.5 - predicted_counts
    count_axes.step(predicted_counts, counts, where="post", linewidth=1, label=name)
    excess_axes.plot(predicted_counts, excess_counts[name], linewidth=0.8)
area_term = np.linspace(0, predicted_counts[-1], 200)
boundary_term = -8 * np.sqrt(area_term / (12 * np.pi))
count_axes.plot(area_term, area_term, "k--", linewidth=1, label="Weyl's law")
excess_axes.plot(area_term, boundary_term, "k:", label="boundary term: −length · √λ / 4π")
count_axes.set_ylabel("eigenvalues below λ")
excess_axes.set_ylabel("their excess over the law")
save_figure(figure, "weyl")

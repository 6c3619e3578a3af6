"""All five error measures on the sphere."""

from plotting import print_slopes, save_figure, select_size

import meshkernels as mk

sizes = select_size([640, 2560, 10_240, 40_960], [160, 640])
seed_count = select_size(3, 1)
studies = [
    mk.converge(mk.Sphere(), method, sizes, seed_count)
    for method in ("lumped", "consistent", "cloud", "knn")
]
for study in studies:
    print_slopes(study.discretisation, map(study.slope, study.errors))
save_figure(mk.plot_studies(*studies), "measures")

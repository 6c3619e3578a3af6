"""The eigenvalue error of each discretization on each space. It prints the slopes as a table."""

import numpy as np
from plotting import print_slopes, save_figure, select_size

import meshkernels as mk

spaces = [mk.Circle(), mk.Sphere(), mk.FlatTorus(np.eye(2)), mk.Torus()]
sizes = select_size([640, 2560, 10_240], [160, 400])
seed_count = select_size(4, 1)

studies = []
for method in mk.DISCRETISATIONS:
    row = [
        mk.converge(space, method, sizes, seed_count, measures=["eigenvalues"]) for space in spaces
    ]
    print_slopes(method, [study.slope("eigenvalues") for study in row])
    studies += row
save_figure(mk.plot_studies(*studies), "discretisations")

"""Cheeger's dumbbell: as its neck narrows, λ₂ falls, but stays above h² / 4."""

import numpy as np
from plotting import create_subplots, save_figure, select_size

import meshkernels as mk

sphere = mk.icosphere(select_size(6, 3))
x, y, z = sphere.vertices.T


def make_dumbbell(neck_radius):
    scale = neck_radius + 1.6 * (1 - np.exp(-((x / 0.65) ** 4)))
    return mk.Mesh(np.column_stack([2.5 * x, y * scale, z * scale]), sphere.faces)


neck_radii = np.geomspace(0.01, 0.5, select_size(8, 2))
meshes = [make_dumbbell(radius) for radius in neck_radii]
eigenvalues = np.array([mesh.spectrum(2).values[1] for mesh in meshes])
# The cut around the neck has the minimum ratio of length to enclosed area.
cheeger_constants = 2 * np.pi * neck_radii / np.array([mesh.area / 2 for mesh in meshes])

figure, (mesh_axes, bound_axes) = create_subplots(2)
mesh = meshes[select_size(5, 1)]
front_faces = mesh.faces[(z[mesh.faces] >= 0).all(axis=1)]
fiedler_vector = mesh.spectrum(2).vectors[:, 1]
mesh_axes.tripcolor(
    *mesh.vertices[:, :2].T, front_faces, fiedler_vector, shading="gouraud", cmap="coolwarm"
)
mesh_axes.set_aspect("equal")
mesh_axes.set_axis_off()
lower_bounds = cheeger_constants**2 / 4
bound_axes.loglog(cheeger_constants, eigenvalues, "o-", label="λ₂")
bound_axes.loglog(cheeger_constants, lower_bounds, "k--", label="Cheeger's bound, h² / 4")
bound_axes.set(xlabel="h: the neck's length over half the area", ylabel="eigenvalue")
save_figure(figure, "dumbbell")

"""The errors of three Matérn kernels on a mesh of the sphere, against the exact kernel."""

import numpy as np
from plotting import create_subplots, save_figure, select_size

import meshkernels as mk

sphere = mk.Sphere()
mesh = mk.icosphere(select_size(5, 2))
angles = sphere.distance(mesh.vertices[0], mesh.vertices)[0]
order = np.argsort(angles)
bins = np.split(order, np.flatnonzero(np.diff(angles[order] // 0.1)) + 1)
bin_angles = [angles[indices].mean() for indices in bins]
figure, row = create_subplots(
    3, xlabel="angle", yscale="log", ylim=(1e-6, 1), ylabel="maximum error per bin"
)
for axes, (nu, lengthscale) in zip(row, [(0.5, 0.3), (1.5, 0.3), (2.5, 1.5)], strict=True):
    exact = mk.Matern(sphere, nu, lengthscale)(mesh.vertices, mesh.vertices[:1])[:, 0]
    kernels = {
        "SPDE, full spectrum": mk.Matern(mesh, nu, lengthscale),
        "spectral, 100 modes": mk.Matern(mesh, nu, lengthscale, modes=100),
        "geodesic": mk.GeodesicMatern(mesh, nu, lengthscale, landmarks=select_size(400, 30)),
    }
    errors = {name: np.abs(kernel(None, [0])[:, 0] - exact) for name, kernel in kernels.items()}
    for name in kernels:
        axes.plot(bin_angles, [errors[name][indices].max() for indices in bins], label=name)
    axes.set_title(f"ν = {nu}, ℓ = {lengthscale}", fontsize=10)
save_figure(figure, "three_materns")

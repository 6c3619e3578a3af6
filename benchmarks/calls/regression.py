"""Kernels, Gaussian processes and plots."""

from functools import cache, partial

import numpy as np
import pyvista
from harness import STATIONARY, copy_arrays, make_smooth_field, time_peer
from sklearn import gaussian_process
from sklearn.gaussian_process import kernels

import meshkernels as mk
from meshkernels.viz.viewer import Viewer


def split_vertices(mesh):
    """Split the vertices into chunks, which bounds the memory of scikit-learn's predictions."""
    return np.array_split(mesh.vertices, mesh.size // 10_000 + 1)


def generate_kernel_jobs(mesh, directory, is_selected):
    vertices, faces = copy_arrays(mesh)
    build_mesh = partial(mk.Mesh, vertices, faces)
    time_mesh_peer = partial(time_peer, vertices=vertices, faces=faces)
    lengthscale = np.sqrt(mesh.area) / 10
    indices = np.arange(0, mesh.size, mesh.size // 1000)[:1000]
    times = lengthscale**2 * np.geomspace(0.5, 10, 10)

    def compute_matrix(kernel_class):
        return kernel_class(build_mesh(), 1.5, lengthscale)(indices)

    def compute_signatures(modes):
        return mk.heat_kernel_signature(build_mesh(), times, modes=modes)

    def compute_distances():
        return mk.diffusion_distance(build_mesh(), lengthscale**2, indices[:10])

    def compute_euclidean_matrix():
        kernel = mk.Euclidean(mesh, nu=1.5, lengthscale=lengthscale)
        return kernel(indices[:100], np.arange(mesh.size))

    peer = partial(time_mesh_peer, "time_kernel_matrix", indices=indices, lengthscale=lengthscale)
    peers = {"GeometricKernels": peer}
    yield "kernel matrix, 1,000 points", partial(compute_matrix, mk.Matern), peers
    yield "prior variance", lambda: mk.Heat(build_mesh(), lengthscale, normalize=None).diag(), {}
    peers = {"LaPy": partial(time_mesh_peer, "time_lapy_signatures", times=times)}
    yield "10 heat signatures, 100 modes", partial(compute_signatures, 100), peers
    yield "10 heat signatures, all modes", partial(compute_signatures, None), peers
    yield "geodesic kernel", partial(compute_matrix, mk.GeodesicMatern), {}
    peer = partial(
        time_mesh_peer, "time_lapy_distances", indices=indices[:10], diffusion_time=lengthscale**2
    )
    yield "diffusion distances from 10 points", compute_distances, {"LaPy": peer}
    peers = {"scikit-learn": lambda: kernels.Matern(lengthscale)(vertices[indices[:100]], vertices)}
    yield "Euclidean kernel from 100 points", compute_euclidean_matrix, peers


def generate_regression_jobs(mesh, directory, is_selected):
    field = make_smooth_field(mesh)
    rng = np.random.default_rng(0)

    def fit_and_predict(points, values):
        process = mk.GaussianProcess(mk.Matern(mk.Mesh(mesh.vertices, mesh.faces)), **STATIONARY)
        return process.fit(points, values).predict(return_std=True)

    def predict_with_sklearn(points, values):
        kernel = 1.0 * kernels.Matern(mesh.diagonal / 10) + kernels.WhiteKernel(0.01)
        process = gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)
        process.fit(points, values)
        return [process.predict(chunk, return_std=True) for chunk in split_vertices(mesh)]

    # GeometricKernels gets fixed hyperparameters, and estimates none.
    fixed = {"nu": 1.5, "lengthscale": mesh.diagonal / 10, "variance": 1, "noise_std": 0.05}
    peer = partial(time_peer, "run_main_job", vertices=mesh.vertices, faces=mesh.faces, **fixed)
    for observation_count in (30, 1000, 10_000, 100_000):
        if observation_count > mesh.size:
            break
        indices = rng.choice(mesh.size, observation_count, replace=False)
        points = mesh.vertices[indices]
        values = field[indices] + rng.normal(0, 0.05, observation_count)
        peers = {}
        if observation_count <= 1000:
            peers["(no surface) scikit-learn"] = partial(predict_with_sklearn, points, values)
            if mesh.size < 10_000:
                peers["GeometricKernels"] = partial(peer, indices=indices, values=values)
        name = f"fit and predict, {observation_count:,} observations"
        yield name, partial(fit_and_predict, points, values), peers


def generate_posterior_jobs(mesh, directory, is_selected):
    field = make_smooth_field(mesh)
    rng = np.random.default_rng(0)
    indices = rng.choice(mesh.size, 300, replace=False)
    values = field[indices] + rng.normal(0, 0.05, len(indices))

    @cache
    def fit_process():
        return mk.GaussianProcess(mk.Matern(mesh), **STATIONARY).fit(indices, values)

    def save_and_load(process):
        mk.save_model(directory / "model.npz", process)
        return mk.load_model(directory / "model.npz")

    for name, function in {
        "100 posterior fields": lambda process: process.sample(100),
        "gradients with errors": lambda process: process.gradient(),
        "region mean": lambda process: process.average(field > 0),
        "fraction over a threshold": lambda process: process.share(above=1),
        "10 suggested sites": lambda process: process.suggest(10),
        "leave one out": lambda process: process.leave_one_out(),
        "save and load a model": save_and_load,
    }.items():
        if is_selected(name):
            yield name, partial(function, fit_process()), {}
    labels = np.digitize(values, [-0.5, 0.5])

    def classify_vertices():
        kernel = mk.Matern(mk.Mesh(mesh.vertices, mesh.faces))
        return mk.GaussianProcessClassifier(kernel).fit(indices, labels).predict_proba()

    def classify_with_sklearn():
        kernel = 1.0 * kernels.Matern(mesh.diagonal / 10)
        classifier = gaussian_process.GaussianProcessClassifier(kernel)
        classifier.fit(mesh.vertices[indices], labels)
        return [classifier.predict_proba(chunk) for chunk in split_vertices(mesh)]

    peers = {"(no surface) scikit-learn": classify_with_sklearn}
    yield "classify, 300 labels", classify_vertices, peers


def generate_plot_jobs(mesh, directory, is_selected):
    field = make_smooth_field(mesh)
    image_path = directory / "plot.png"

    def plot_with_pyvista():
        surface = mk.to_object(mesh, "pyvista")
        plotter = pyvista.Plotter(off_screen=True, shape=(2, 1))
        for row in range(2):
            plotter.subplot(row, 0)
            plotter.add_mesh(surface, scalars=field, smooth_shading=True)
        plotter.show(screenshot=image_path)

    yield "plot", partial(mk.plot, mesh, field, picture=image_path), {"PyVista": plot_with_pyvista}
    if not is_selected("viewer, open and 10 steps"):
        return
    spectrum = mesh.spectrum(11)

    def show_modes():
        viewer = Viewer(spectrum, mk.Matern(mesh, lengthscale=mesh.diagonal / 10), off_screen=True)
        viewer.plotter.show(auto_close=False)
        for index in range(1, 11):
            viewer.show_mode(index)

    def show_modes_with_pyvista():
        surface = mk.to_object(mesh, "pyvista")
        plotter = pyvista.Plotter(off_screen=True, window_size=[1000, 800])
        surface["mode"] = spectrum.vectors[:, 1]
        dataset = plotter.add_mesh(surface, smooth_shading=True).mapper.dataset
        plotter.show(auto_close=False)
        for mode in spectrum.vectors.T[1:]:
            dataset["mode"][:] = mode
            plotter.add_mesh(dataset.contour([0], "mode"), name="lines", render=False)
            plotter.render()

    yield "viewer, open and 10 steps", show_modes, {"PyVista": show_modes_with_pyvista}

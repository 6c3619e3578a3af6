"""The peers' side of each benchmark. It runs in their environment: see `make peers`."""

import hashlib
import logging
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import linalg, optimize

logging.disable(logging.INFO)


def save_arrays(path, arrays):
    """Write an `.npz` file atomically, so that an interrupted run leaves no partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{os.getpid()}.npz")
    np.savez(temporary_path, **arrays)
    temporary_path.replace(path)


def time_call(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def measure_min_time(function):
    times = [time_call(function)[1]]
    while sum(times) < 1 and len(times) < 5:
        times.append(time_call(function)[1])
    return min(times)


def build_mesh_kernel(vertices, faces):
    """Return GeometricKernels' Matérn kernel, and the seconds that its construction took."""
    from geometric_kernels.kernels import MaternGeometricKernel
    from geometric_kernels.spaces import Mesh

    return time_call(lambda: MaternGeometricKernel(Mesh(vertices, faces)))


def make_parameters(nu, lengthscale):
    return {"nu": np.array([float(nu)]), "lengthscale": np.array([float(lengthscale)])}


def factor_covariance(kernel, parameters, variance, noise_std, indices):
    covariance = variance * kernel.K(parameters, indices[:, None])
    return linalg.cholesky(covariance + noise_std**2 * np.eye(len(indices)), lower=True)


def compute_posterior(kernel, parameters, variance, noise_std, indices, values, targets):
    factor = factor_covariance(kernel, parameters, variance, noise_std, indices)
    whitened_covariance = linalg.solve_triangular(
        factor, variance * kernel.K(parameters, indices[:, None], targets[:, None]), lower=True
    )
    whitened_values = linalg.solve_triangular(factor, values - values.mean(), lower=True)
    mean = values.mean() + whitened_covariance.T @ whitened_values
    prior_variance = variance * kernel.K_diag(parameters, targets[:, None])
    return mean, np.sqrt(prior_variance - (whitened_covariance**2).sum(axis=0))


def run_main_job(vertices, faces, indices, values, nu, lengthscale, variance, noise_std):
    """Predict at every vertex with GeometricKernels' defaults and fixed hyperparameters."""
    start = time.perf_counter()
    kernel, eigensolver_seconds = build_mesh_kernel(vertices, faces)
    parameters = make_parameters(nu, lengthscale)
    targets = np.arange(len(vertices))
    mean, _ = compute_posterior(kernel, parameters, variance, noise_std, indices, values, targets)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "eigensolver_seconds": eigensolver_seconds, "mean": mean}


def time_prediction(predict):
    """Run `predict`, which returns a mean and a variance with noise, and measure its CPU time."""
    start = time.process_time()
    mean, variance = predict()
    return {"mean": mean, "std": np.sqrt(variance), "seconds": time.process_time() - start}


def load_mesh_kernel(vertices, faces, cache_directory):
    """Return GeometricKernels' default Matérn kernel, with its eigenpairs cached on disk."""
    from geometric_kernels.kernels import MaternGeometricKernel
    from geometric_kernels.spaces import Mesh

    mesh = Mesh(vertices, faces)
    digest = hashlib.sha256(vertices.tobytes() + faces.tobytes()).hexdigest()
    path = Path(str(cache_directory), "eigenpairs", f"{digest[:16]}.npz")
    if not path.exists():
        vectors, values = mesh.get_eigensystem(MaternGeometricKernel(mesh).num_levels)
        save_arrays(path, {"vectors": vectors, "values": values})
    vectors, values = np.load(path).values()
    mesh.cache[len(values)] = vectors, values
    return MaternGeometricKernel(mesh)


def predict_with_geometric_kernels(vertices, faces, values, indices, targets, cache_directory):
    """Predict at the maximum marginal likelihood. The time excludes the eigenpairs."""
    kernel = load_mesh_kernel(vertices, faces, cache_directory)
    offset = values[indices].mean()
    residuals = values[indices] - offset

    def predict():
        # K = Φ diag(weights) Φᵀ, so outside the range of Φ = QR the observations are only noise.
        q_factor, r_factor = linalg.qr(kernel.eigenfunctions(indices[:, None]), mode="economic")
        projection = q_factor.T @ residuals
        remainder = np.sum((residuals - q_factor @ projection) ** 2)

        def condition(log_parameters):
            nu, lengthscale, noise_ratio = np.exp(log_parameters)
            scales = np.sqrt(kernel.eigenvalues(make_parameters(nu, lengthscale)).ravel())
            features = r_factor * scales
            covariance = features @ features.T + noise_ratio * np.eye(len(features))
            factor = linalg.cholesky(covariance, lower=True)
            whitened = linalg.solve_triangular(factor, projection, lower=True)
            variance = (whitened @ whitened + remainder / noise_ratio) / len(indices)
            return scales, factor, whitened, variance

        def compute_deviance(log_parameters):
            _, factor, _, variance = condition(log_parameters)
            log_determinant = 2 * np.log(factor.diagonal()).sum()
            log_determinant += (len(indices) - len(factor)) * log_parameters[2]
            return np.log(variance) + log_determinant / len(indices)

        diagonal = np.linalg.norm(np.ptp(vertices, axis=0))
        initial = np.log([1, diagonal / 20, 0.1])
        bounds = np.log([[0.01, 20], [diagonal / 1000, 10 * diagonal], [1e-6, 1000]])
        optimum = optimize.minimize(compute_deviance, initial, bounds=bounds, tol=1e-7).x
        scales, factor, whitened, variance = condition(optimum)
        features = kernel.eigenfunctions(targets[:, None]) * scales
        cross = features @ linalg.solve_triangular(factor, r_factor * scales, lower=True).T
        unit_variance = (features**2).sum(axis=1) - (cross**2).sum(axis=1) + np.exp(optimum[2])
        return offset + cross @ whitened, variance * unit_variance

    return time_prediction(predict)


def predict_with_sklearn(vertices, values, indices, targets, **_):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    def predict():
        diagonal = np.linalg.norm(np.ptp(vertices, axis=0))
        kernel = 1.0 * kernels.Matern(diagonal / 20, nu=1.5) + kernels.WhiteKernel(0.1)
        process = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(action="ignore"):
            process.fit(vertices[indices], values[indices])
        mean, std = process.predict(vertices[targets], return_std=True)
        return mean, std**2

    return time_prediction(predict)


def predict_with_gpboost(vertices, values, indices, targets, nu, **_):
    import gpboost

    def predict():
        model = gpboost.GPModel(
            gp_coords=vertices[indices],
            cov_function="matern",
            cov_fct_shape=float(nu),
            gp_approx="vecchia" if len(indices) > 1000 else "none",
        )
        model.fit(values[indices], X=np.ones((len(indices), 1)))
        prediction = model.predict(
            gp_coords_pred=vertices[targets],
            X_pred=np.ones((len(targets), 1)),
            predict_var=True,
            predict_response=True,
        )
        return prediction["mu"], prediction["var"]

    return time_prediction(predict)


def predict_with_previous(indices, targets, **arrays):
    """Predict with the stationary model of the meshkernels checkout that `run_peer` selects."""
    from measured_fields import Field

    from meshkernels import GaussianProcess, Matern

    field = Field(**arrays)

    def predict():
        process = GaussianProcess(Matern(field.build_space()))
        process.fit(field.get_points(indices), field.values[indices])
        mean, std = process.predict(field.get_points(targets), return_std=True, include_noise=True)
        return mean, std**2

    return time_prediction(predict)


def load_fsaverage():
    """Load the surfaces and maps that are bundled with nilearn, with NaN where one is undefined."""
    import nibabel
    from nilearn import datasets, image, surface

    files = datasets.fetch_surf_fsaverage("fsaverage5")
    arrays = {}
    for name in ("pial_left", "pial_right", "white_right", "flat_right"):
        arrays[name], arrays[f"{name}_faces"] = nibabel.load(files[name]).agg_data()
    for name in ("thick_left", "curv_left", "area_left", "thick_right", "sulc_right", "curv_right"):
        arrays[name] = nibabel.load(files[name]).agg_data()
    # The flat map's faces cover the cortex without the medial wall, whose thickness is zero.
    is_cortex = np.isin(np.arange(len(arrays["flat_right"])), arrays["flat_right_faces"])
    is_cortex &= arrays["thick_right"] > 0
    arrays["thick_right"] = np.where(is_cortex, arrays["thick_right"], np.nan)
    volume = datasets.load_sample_motor_activation_image()
    mask = image.math_img("volume != 0", volume=volume)
    with warnings.catch_warnings(action="ignore"):
        arrays["motor_right"] = surface.vol_to_surf(
            volume, files["pial_right"], inner_mesh=files["white_right"], mask_img=mask
        )
    return arrays


def compute_lapy_eigenvalues(vertices, faces, pair_count):
    from lapy import Solver, TriaMesh

    (values, _), seconds = time_call(
        lambda: Solver(TriaMesh(vertices, faces), lump=True).eigs(int(pair_count))
    )
    return {"seconds": seconds, "values": values}


def compute_geometric_kernels_eigenvalues(vertices, faces, pair_count):
    from geometric_kernels.spaces import Mesh

    values, seconds = time_call(lambda: Mesh(vertices, faces).get_eigenvalues(int(pair_count)))
    return {"seconds": seconds, "values": np.ravel(values)}


def compute_sphere_matrix(points, nu, lengthscale):
    from geometric_kernels.kernels import MaternGeometricKernel
    from geometric_kernels.spaces import Hypersphere

    kernel = MaternGeometricKernel(Hypersphere(2))
    matrix, seconds = time_call(lambda: kernel.K(make_parameters(nu, lengthscale), points))
    return {"seconds": seconds, "first_row": matrix[0]}


def compute_cloud_eigenvalues(points):
    import robust_laplacian
    from scipy.sparse.linalg import eigsh

    (stiffness, mass), seconds = time_call(lambda: robust_laplacian.point_cloud_laplacian(points))
    return {"seconds": seconds, "values": np.sort(eigsh(stiffness, 25, mass, sigma=-0.01)[0])}


def time_mesh_laplacian(vertices, faces):
    import robust_laplacian

    return {"seconds": measure_min_time(lambda: robust_laplacian.mesh_laplacian(vertices, faces))}


def time_cloud_laplacian(points):
    import robust_laplacian

    return {"seconds": measure_min_time(lambda: robust_laplacian.point_cloud_laplacian(points))}


def time_lapy_eigenpairs(vertices, faces, pair_count):
    from lapy import Solver, TriaMesh

    def compute_eigenpairs():
        return Solver(TriaMesh(vertices, faces), lump=True).eigs(int(pair_count))

    return {"seconds": measure_min_time(compute_eigenpairs)}


def time_lapy_signatures(vertices, faces, times):
    from lapy import Solver, TriaMesh, heat

    def compute_signatures():
        values, vectors = Solver(TriaMesh(vertices, faces), lump=True).eigs(100)
        return heat.diagonal(times[None], np.arange(len(vertices)), vectors, values[:, None], 100)

    return {"seconds": measure_min_time(compute_signatures)}


def time_lapy_distances(vertices, faces, indices, diffusion_time):
    from lapy import Solver, TriaMesh
    from scipy.spatial.distance import cdist

    def compute_distances():
        values, vectors = Solver(TriaMesh(vertices, faces), lump=True).eigs(100)
        coordinates = vectors * np.exp(-diffusion_time * values)
        return cdist(coordinates[indices], coordinates)

    return {"seconds": measure_min_time(compute_distances)}


def time_kernel_matrix(vertices, faces, indices, lengthscale):
    kernel, eigensolver_seconds = build_mesh_kernel(vertices, faces)
    _, seconds = time_call(lambda: kernel.K(make_parameters(1.5, lengthscale), indices[:, None]))
    return {"seconds": eigensolver_seconds + seconds}


if __name__ == "__main__":
    function_name, input_path, output_path = sys.argv[1:]
    np.savez(output_path, **globals()[function_name](**np.load(input_path)))

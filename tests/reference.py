"""Test meshes, and slow dense computations that share no code with the fast ones."""

import numpy as np
from scipy import linalg, special

import meshkernels as mk

STATIONARY = {"likelihood": "gaussian", "transform": None, "local_variance": False}
CUBE_VERTICES = np.array([[x, y, z] for x in (0, 1) for y in (0, 1) for z in (0, 1)], dtype=float)
CUBE_QUADS = [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
CUBE_FACES = np.array([face for a, b, c, d in CUBE_QUADS for face in ([a, b, c], [a, c, d])])
STATIONARY_OPTIONS = "--kernel surface --likelihood gaussian --transform none --local-variance off"


def make_bumpy_sphere(subdivisions=3, seed=0):
    sphere = mk.icosphere(subdivisions)
    jitter = np.random.default_rng(seed).normal(size=(sphere.size, 3)) * 0.2 / 2**subdivisions
    return mk.Mesh(sphere.vertices * [1.4, 1, 0.7] + jitter, sphere.faces)


def make_graded_sphere(subdivisions):
    """Its edges are 16 times shorter at one pole than at the other."""
    sphere = mk.icosphere(subdivisions)
    x, y, z = sphere.vertices.T
    shift = 15 / 17
    shrink = np.sqrt(1 - shift**2)
    vertices = np.column_stack([x * shrink, y * shrink, z + shift]) / (1 + shift * z)[:, None]
    return mk.Mesh(vertices, sphere.faces)


def join_meshes(*meshes, **options):
    offsets = np.cumsum([0] + [mesh.size for mesh in meshes])
    faces = [mesh.faces + start for mesh, start in zip(meshes, offsets, strict=False)]
    return mk.Mesh(np.vstack([mesh.vertices for mesh in meshes]), np.vstack(faces), **options)


def transform_mesh(mesh, scale=1.0, shift=0.0):
    return mk.Mesh(mesh.vertices * scale + shift, mesh.faces, mesh.boundary)


def compute_dense_eigenpairs(space):
    free = np.setdiff1d(np.flatnonzero(space.mass), space.held)
    values, free_vectors = linalg.eigh(
        space.stiffness.toarray()[np.ix_(free, free)], np.diag(space.mass[free])
    )
    vectors = np.zeros((space.size, len(free)))
    vectors[free] = free_vectors
    return np.where(values < 1e-13 * values[-1], 0, values), vectors


def evaluate_density(values, nu, lengthscale, dim=2):
    if np.isinf(nu):
        return np.exp(-(lengthscale**2) * values / 2)
    return (2 * nu / lengthscale**2 + values) ** (-nu - dim / 2)


def compute_dense_kernel(space, nu, lengthscale, normalize="pointwise", pairs=None, weights=None):
    values, vectors = pairs or compute_dense_eigenpairs(space)
    spectrum = evaluate_density(values, nu, lengthscale, space.dim)
    features = vectors if weights is None else weights @ vectors
    matrix = (features * spectrum) @ features.T
    if normalize == "pointwise":
        return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    return matrix / (spectrum.sum() / space.mass.sum()) if normalize == "average" else matrix


def compute_dense_posterior(matrix, rows, values, noise, constant=True):
    """Mean, standard deviation and log likelihood, from the equations of universal kriging."""
    row_count = len(rows)
    covariance = matrix[np.ix_(rows, rows)] + np.diag(np.broadcast_to(noise, row_count) ** 2)
    system = covariance
    rhs = matrix[rows]
    padded = values
    if constant:
        system = np.block([[covariance, np.ones((row_count, 1))], [np.ones((1, row_count)), 0]])
        rhs = np.vstack([rhs, np.ones(len(matrix))])
        padded = np.append(values, 0)
    weights = np.linalg.solve(system, rhs)
    variance = matrix.diagonal() - (weights * rhs).sum(axis=0)
    quadratic_form = padded @ np.linalg.solve(system, padded)
    likelihood = (
        -(
            quadratic_form
            + np.linalg.slogdet(system)[1]
            + (row_count - constant) * np.log(2 * np.pi)
        )
        / 2
    )
    return weights.T @ padded, np.sqrt(np.maximum(variance, 0)), likelihood


def compute_legendre_kernel(cosines, nu, lengthscale, levels=2000):
    degrees = np.arange(levels)
    weights = (2 * degrees + 1) * evaluate_density(degrees * (degrees + 1.0), nu, lengthscale)
    return (
        weights @ special.eval_legendre(degrees[:, None], np.clip(cosines, -1, 1)) / weights.sum()
    )


def make_random_weights(size, seed, density=0.2):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.lognormal(size=(size, size)) * (rng.random((size, size)) < density), 1)
    return upper + upper.T

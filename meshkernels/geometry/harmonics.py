"""Real spherical harmonics on the unit sphere of any dimension."""

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.jit import jit


def compute_log_multiplicities(degrees: Array, dim: int) -> Array:
    """Return the logarithm of the number of harmonics of each degree."""
    n = np.maximum(degrees, 1)
    log_ratios = special.gammaln(n + dim - 1) - special.gammaln(n + 1) - special.gammaln(dim)
    return np.where(degrees > 0, log_ratios + np.log(2 * n + dim - 1), 0)


def list_harmonic_degrees(count: int, dim: int) -> Array:
    """Return the degree of each of the first `count` harmonics."""
    # Clamped to avoid overflow.
    log_multiplicities = np.minimum(compute_log_multiplicities(np.arange(count), dim), 40)
    offsets = np.cumsum(np.round(np.exp(log_multiplicities)))
    return np.searchsorted(offsets, np.arange(count), side="right")


def evaluate_harmonics(points: Array, count: int) -> Array:
    """Evaluate the first `count` orthonormal harmonics, by degree, at unit vectors (n, dim + 1).

    Each is a harmonic of degree m on the equator, times `sinᵐθ` and a Gegenbauer polynomial in
    `cos θ`, the last coordinate. The polynomials' orthonormal recurrence cannot overflow.
    """
    dim = points.shape[1] - 1
    degrees = list_harmonic_degrees(count, dim)
    if dim == 1:
        phases = np.outer(np.arctan2(points[:, 1], points[:, 0]), degrees)
        waves = np.where(np.arange(count) % 2 | (degrees == 0), np.cos(phases), np.sin(phases))
        return waves / np.sqrt(np.where(degrees, np.pi, 2 * np.pi))
    cosines = points[:, -1:]
    sines = np.linalg.norm(points[:, :-1], axis=1, keepdims=True)
    equator = np.where(sines > 0, points[:, :-1] / np.where(sines > 0, sines, 1), np.eye(1, dim))
    orders = list_harmonic_degrees(int(np.bincount(degrees).max()), dim - 1)
    equator_values = evaluate_harmonics(equator, len(orders))

    m = np.arange(degrees[-1] + 1)
    gegenbauer_alphas = m + (dim - 1) / 2
    sectoral_values = sines**m / np.sqrt(special.beta(0.5, gegenbauer_alphas + 0.5))
    previous, current = np.zeros((2, *sectoral_values.shape))
    # The recurrence is `bₙ pₙ = cos θ pₙ₋₁ − bₙ₋₁ pₙ₋₂`, with one column for each order m.
    previous_b = np.zeros(len(m))
    values = np.empty((len(points), count))
    offsets = np.searchsorted(degrees, np.arange(len(m) + 1))
    for degree in m:
        n = degree - m[:degree]
        alpha = gegenbauer_alphas[:degree]
        b = np.sqrt(n * (n + 2 * alpha - 1) / (4 * (n + alpha) * (n + alpha - 1)))
        previous[:, :degree] = (
            cosines * current[:, :degree] - previous_b[:degree] * previous[:, :degree]
        ) / b
        previous, current = current, previous
        previous_b[:degree] = b
        current[:, degree] = sectoral_values[:, degree]
        block = values[:, offsets[degree] : offsets[degree + 1]]
        block[:] = current[:, orders[: block.shape[1]]] * equator_values[:, : block.shape[1]]
    return values


@jit
def evaluate_zonal_series(cosines: Array, coefficients: Array, dim: int) -> Array:
    """Return `Σₗ coefficientsₗ Gₗ(cosine)`, for the Gegenbauer polynomials with `Gₗ(1) = 1`."""
    previous = np.full(len(cosines), 1.0)
    current = cosines.copy()
    sums = np.full(len(cosines), coefficients[0])
    for degree in range(1, len(coefficients)):
        # The recurrence is `Gₗ₊₁ = a x Gₗ − b Gₗ₋₁`.
        a = (2 * degree + dim - 1) / (degree + dim - 1)
        b = degree / (degree + dim - 1)
        coefficient = coefficients[degree]
        for i in range(len(cosines)):
            sums[i] += coefficient * current[i]
            previous[i], current[i] = current[i], a * cosines[i] * current[i] - b * previous[i]
    return sums

"""Lattices, each given by a basis whose rows are its periods."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import TooLargeError

_MAX_LATTICE_POINTS = 5_000_000


def reduce_basis(basis: Array) -> Array:
    """Return a basis of the same lattice in which no row is shortened by subtracting another."""
    basis = basis.copy()
    while True:
        gram = basis @ basis.T
        projections = gram / gram.diagonal() - np.eye(len(basis))
        row, pivot = np.unravel_index(np.abs(projections).argmax(), projections.shape)
        if abs(projections[row, pivot]) <= 0.5 + 1e-9:
            return basis
        basis[row] -= np.round(projections[row, pivot]) * basis[pivot]


def find_lattice_points(basis: Array, radius: float) -> Array:
    """Return the points within `radius` of the origin, nearest first (Fincke and Pohst, 1985)."""
    r_factor = np.linalg.qr(basis.T).R
    # Each row fixes the trailing integer coefficients, which leave part of the squared radius.
    coefficients = np.zeros((1, 0))
    slack = np.array([radius**2])
    for axis in reversed(range(len(basis))):
        centers = -coefficients @ r_factor[axis, axis + 1 :] / r_factor[axis, axis]
        half_widths = np.sqrt(np.maximum(slack, 0)) / abs(r_factor[axis, axis])
        lower_bounds = np.ceil(centers - half_widths)
        child_counts = np.floor(centers + half_widths) - lower_bounds + 1
        if child_counts.sum() > _MAX_LATTICE_POINTS:
            raise TooLargeError(
                f"enumerating at least {child_counts.sum():,.0f} lattice points is over the limit "
                f"of {_MAX_LATTICE_POINTS:,}; use fewer modes or dimensions"
            )
        child_counts = child_counts.astype(np.int64)
        parents = np.repeat(np.arange(len(child_counts)), child_counts)
        shifts = lower_bounds - np.cumsum(child_counts) + child_counts
        column = shifts[parents] + np.arange(len(parents))
        slack = slack[parents] - (r_factor[axis, axis] * (column - centers[parents])) ** 2
        coefficients = np.column_stack([column, coefficients[parents]])
    points = coefficients @ basis
    return points[np.argsort(((points / radius) ** 2).sum(axis=1).round(12), kind="stable")]


def select_half_lattice(points: Array, basis: Array) -> Array:
    """Return the lattice points whose first nonzero coefficient is positive: one of each ±p."""
    coefficients = np.round(points @ np.linalg.inv(basis))
    return points[coefficients[np.arange(len(points)), (coefficients != 0).argmax(axis=1)] > 0]

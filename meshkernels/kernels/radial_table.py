"""Functions of distance, tabulated so that each entry of a kernel matrix costs one cubic."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache, partial
from typing import Self

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.jit import jit, jitable
from meshkernels.parallel.threads import limit_blas_threads, make_slices, parallel_map

# A double's exponent and 7 leading mantissa bits index its knot: 128 per octave, over 28 decades.
_KNOT_SHIFT = 52 - 7
_FIRST_KNOT, _LAST_KNOT = (np.array([2.0**-93, 1.0]).view(np.int64) >> _KNOT_SHIFT).tolist()
_TILE_ROWS = 128
_TILE_COLUMNS = 1024


class RadialTable:
    """A cubic spline of `function(squared_distance)`, which is zero from `max_squared_distance` on.

    The knots are spaced geometrically toward zero, so the spline resolves a cusp of any order.
    """

    def __init__(self, function: Callable[[Array], Array], max_squared_distance: float) -> None:
        from scipy.interpolate import CubicSpline

        self._scale = (1 - 1e-14) / max_squared_distance
        knots = (np.arange(_FIRST_KNOT, _LAST_KNOT + 1) << _KNOT_SHIFT).view(float)
        values = function(max_squared_distance * np.append(0, knots))
        self.value_at_zero = float(values[0])
        self._cubics = np.zeros((len(knots), 4))
        self._cubics[1:-1] = CubicSpline(knots[1:], values[2:]).c.T
        self._cubics[0, 3] = self.value_at_zero

    def rescale(self, lengthscale: float, variance: float = 1.0) -> Self:
        """Return the table of `variance * function(squared_distance / lengthscale**2)`."""
        table = copy(self)
        table._scale /= lengthscale**2
        table._cubics = variance * self._cubics
        table.value_at_zero = variance * self.value_at_zero
        return table

    def __call__(self, squared_distances: Array) -> Array:
        values = np.array(squared_distances, dtype=float, order="C")
        _evaluate_in_place(self._cubics, self._scale, values.reshape(-1))
        return values

    def matmul(self, x: Array, y: Array, vectors: Array) -> Array:
        """Return `evaluate_pairs(x, y) @ vectors`, computed in tiles that stay in the cache."""
        x = np.ascontiguousarray(x)
        product = np.zeros((len(x), vectors.shape[1]))
        blocks = [
            (y[chunk].T.copy(), np.array(vectors[chunk], order="C"))
            for chunk in make_slices(len(y), _TILE_COLUMNS)
        ]

        def multiply_rows(rows: slice) -> None:
            row_count = rows.stop - rows.start
            workspace = np.empty(row_count * _TILE_COLUMNS)
            for y_transposed, block in blocks:
                tile = workspace[: row_count * len(block)].reshape(-1, len(block))
                _fill_pairs(self._cubics, self._scale, y_transposed, x[rows], tile)
                product[rows] += tile @ block

        with limit_blas_threads():
            parallel_map(multiply_rows, make_slices(len(x), _TILE_ROWS))
        return product

    def evaluate_pairs(
        self, x: Array, y: Array, basis: Array | None = None, images: Array | None = None
    ) -> Array:
        """Return the matrix (len(x), len(y)). On a lattice with `basis`, sum over `images`."""
        x = np.ascontiguousarray(x)
        if basis is None or images is None:
            fill_rows = partial(_fill_pairs, self._cubics, self._scale, y.T.copy())
        else:
            inverse = np.linalg.inv(basis)
            x = x @ inverse
            arguments = self._cubics, self._scale, np.array(basis), images, y @ inverse
            fill_rows = partial(_fill_periodic_pairs, *arguments)
        values = np.empty((len(x), len(y)))
        chunks = make_slices(len(x), max(2**19 // len(y), 8))
        parallel_map(lambda rows: fill_rows(x[rows], values[rows]), chunks)
        return values


def _evaluate_matern(squared_distances: Array, nu: float) -> Array:
    """Return the Euclidean Matérn correlation at unit length scale, which is Gaussian at ν = ∞."""
    if np.isinf(nu):
        return np.exp(-squared_distances / 2)
    z = np.sqrt(2 * nu * squared_distances)
    with np.errstate(all="ignore"):
        log_factors = (1 - nu) * np.log(2) - special.gammaln(nu) + nu * np.log(z) - z
        values = np.exp(log_factors + np.log(special.kve(nu, z)))
    # The Bessel function overflows only near zero, where the leading terms of its series suffice.
    expansion = np.exp(-squared_distances / 2 * nu / (nu - 1)) if nu > 1 else np.ones(z.shape)
    return np.where(np.isfinite(values), values, expansion)


# An optimizer tries many length scales for each ν, and a table takes milliseconds to fill.
@lru_cache(maxsize=8)
def make_matern_table(nu: float) -> RadialTable:
    """Tabulate the Matérn correlation at unit length scale, until it is below round-off."""
    return RadialTable(partial(_evaluate_matern, nu=nu), max(9, 45 / np.sqrt(2 * nu)) ** 2)


@jitable
def _evaluate_spline(cubics: Array, scale: float, squared_distance: float) -> float:
    fraction = np.float64(squared_distance * scale if squared_distance * scale < 1 else 1.0)
    knot = fraction.view(np.int64) >> _KNOT_SHIFT
    t = fraction - np.int64(knot << _KNOT_SHIFT).view(np.float64)
    i = np.uint64(max(knot - _FIRST_KNOT, 0))
    return float(cubics[i, 3] + t * (cubics[i, 2] + t * (cubics[i, 1] + t * cubics[i, 0])))


@jit
def _evaluate_in_place(cubics: Array, scale: float, values: Array) -> None:
    for i in range(len(values)):
        values[i] = _evaluate_spline(cubics, scale, values[i])


@jit
def _fill_pairs(cubics: Array, scale: float, y_transposed: Array, x: Array, out: Array) -> None:
    squared_distances = np.empty(_TILE_COLUMNS)
    for start in range(0, y_transposed.shape[1], _TILE_COLUMNS):
        # Unsigned indices skip Numba's check for negative ones.
        offset = np.uint64(start)
        column_count = np.uint64(min(_TILE_COLUMNS, y_transposed.shape[1] - start))
        for row in range(len(x)):
            for j in range(column_count):
                squared_distances[j] = 0
            for axis in range(len(y_transposed)):
                coordinate = x[row, axis]
                for j in range(column_count):
                    squared_distances[j] += (coordinate - y_transposed[axis, offset + j]) ** 2
            for j in range(column_count):
                out[row, offset + j] = _evaluate_spline(cubics, scale, squared_distances[j])


@jit
def _fill_periodic_pairs(
    cubics: Array, scale: float, basis: Array, images: Array, y: Array, x: Array, out: Array
) -> None:
    """Sum the spline over lattice `images`, for `x` and `y` in fractional coordinates."""
    dim = len(basis)
    offset = np.empty(dim)
    for row in range(len(x)):
        for column in range(len(y)):
            for axis in range(dim):
                offset[axis] = 0
            for period in range(dim):
                difference = x[row, period] - y[column, period]
                for axis in range(dim):
                    offset[axis] += (difference - np.rint(difference)) * basis[period, axis]
            image_sum = 0.0
            for image in range(len(images)):
                squared_distance = 0.0
                for axis in range(dim):
                    squared_distance += (offset[axis] - images[image, axis]) ** 2
                if squared_distance * scale < 1:
                    image_sum += _evaluate_spline(cubics, scale, squared_distance)
            out[row, column] = image_sum

"""Heat flow, and the descriptors that derive from it. Time is in the space's units of length²."""

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.kernels.backends.rational import RationalBackend
from meshkernels.kernels.spectral import Heat, select_backend
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.linalg.poisson import solve_laplace
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.sites import Points, evaluate_valid_sites
from meshkernels.validation import as_float_array, as_positive

# Where a smaller fraction of the heat comes from known values, round-off dominates their average.
_MIN_KNOWN_FRACTION = 1e-4


def diffuse(space: DiscreteSpace, values: ArrayLike, time: float) -> Array:
    """Smooth fields by heat flow: `exp(−time · Δ) values`.

    In the plane, this is a Gaussian blur with standard deviation `√(2 time)`. If values are
    missing, each result is a weighted average of the known ones, and regions that their heat does
    not reach are filled harmonically.

    Parameters
    ----------
    space : Mesh, PointCloud, Curve or Graph
        The domain.
    values : array_like of shape (vertex_count,) or (vertex_count, field_count)
        The fields. NaN marks a missing value.
    time : float
        The diffusion time, zero or more, in the space's units of length².

    Returns
    -------
    ndarray of the same shape as `values`
        The smoothed fields. NaN at unused vertices, and on components with no known value.

    Raises
    ------
    InputError
        If `space` is analytic, `values` is infinite or has the wrong shape, or `time` is negative.
    """
    if not isinstance(space, DiscreteSpace):
        raise InputError(f"space must have vertices; got {space!r}, so pass space.mesh()")
    array = as_float_array(space.expand_masked(values), "values")
    if array.ndim not in (1, 2) or len(array) != space.size or np.isinf(array).any():
        raise InputError(
            f"values must have {space.size} rows, finite or NaN; "
            f"got shape {array.shape} and {np.isinf(array).sum():,} infinite values"
        )
    if as_positive(time, "time", allow_zero=True) == 0:
        return np.where(space.used, array.T, np.nan).T
    pencil = space.pencil
    columns = array.reshape(space.size, -1)
    # Vertices on a seam share an unknown, which gets the mean of their known values.
    known_counts = (space.prolongation**2).T @ ~np.isnan(columns)
    is_known = known_counts > 0
    fields = space.prolongation.T @ np.nan_to_num(columns) / np.where(is_known, known_counts, 1)

    # Normalized convolution: also diffuse each incomplete field's mask, and the constant 1.
    incomplete = np.flatnonzero(~is_known.all(axis=0))
    ones = np.ones((pencil.size, 1 if len(incomplete) else 0))
    rhs = pencil.mass[:, None] * np.hstack([fields, is_known[:, incomplete], ones])
    density = SpectralDensity(np.inf, np.sqrt(2 * time), space.dim, pencil.min_eigenvalue_bound)
    diffused = RationalBackend(space, "builtin").apply_once(density, 1e-8, rhs)
    smoothed = diffused[:, : fields.shape[1]]
    total_heat = diffused[:, -1]
    for column, known_heat in zip(incomplete, diffused[:, fields.shape[1] : -1].T, strict=True):
        is_reached = known_heat > _MIN_KNOWN_FRACTION * np.maximum(total_heat, _MIN_KNOWN_FRACTION)
        averages = smoothed[:, column] / np.where(is_reached, known_heat, np.nan)
        smoothed[:, column] = total_heat * solve_laplace(pencil, averages[:, None])[:, 0]
    smoothed = space.prolongation @ smoothed * np.exp(density.log_max_density)
    smoothed[~space.used] = np.nan
    return smoothed.reshape(array.shape)


def _make_heat_kernel(space: Space, time: float, modes: int | None) -> Heat:
    return Heat(space, np.sqrt(2 * as_positive(time, "time")), modes=modes, normalize=None)


def heat_kernel_signature(
    space: Space, times: ArrayLike, points: Points | None = None, *, modes: int | None = None
) -> Array:
    """Compute the heat kernel signature, `p_t(x, x) = Σᵢ exp(−tλᵢ) φᵢ(x)²`.

    Parameters
    ----------
    space : Space
        The domain.
    times : array_like of shape (time_count,)
        The diffusion times, above zero, in the space's units of length².
    points : array_like or Sites, optional
        Vertex indices or positions; by default, every vertex.
    modes : int, optional
        The number of eigenfunctions, rounded up to a whole eigenspace; by default, all.

    Returns
    -------
    ndarray of shape (point_count, time_count)
        The signature, in units of 1 / volume. NaN at an unused vertex.

    Raises
    ------
    InputError
        If `times` is empty, a time is not positive and finite, or a point cannot be located.
    """
    sites = space.locate(points)
    kernels = [_make_heat_kernel(space, t, modes) for t in as_float_array(times, "times").ravel()]
    if not kernels:
        raise InputError("times is empty; expected at least one time")
    backend = select_backend(space, modes)
    densities = [
        SpectralDensity(np.inf, kernel.lengthscale, space.dim, backend.min_eigenvalue_bound)
        for kernel in kernels
    ]
    max_densities = np.exp([density.log_max_density for density in densities])
    return evaluate_valid_sites(
        sites, lambda x: max_densities * backend.compute_diagonals(densities, x), len(densities)
    )


def diffusion_distance(
    space: Space, time: float, x: Points, y: Points | None = None, *, modes: int | None = None
) -> Array:
    """Compute diffusion distances, `‖p_t(x, ·) − p_t(y, ·)‖`, in the L² norm of the space.

    Parameters
    ----------
    space : Space
        The domain.
    time : float
        The diffusion time t, above zero, in the space's units of length².
    x : array_like or Sites
        The rows' vertex indices or positions.
    y : array_like or Sites, optional
        The columns' points; by default every vertex, or `x` on an analytic space.
    modes : int, optional
        The number of eigenfunctions, rounded up to a whole eigenspace; by default, all.

    Returns
    -------
    ndarray of shape (len(x), len(y))
        The distances, in units of 1 / √volume. NaN at an unused vertex.

    Raises
    ------
    InputError
        If `time` is not positive and finite, or a point cannot be located.
    """
    kernel = _make_heat_kernel(space, 2 * as_positive(time, "time"), modes)
    rows, columns = space.locate_pair(x, y)
    squared = np.add.outer(kernel.diag(rows), kernel.diag(columns)) - 2 * kernel(rows, columns)
    return np.sqrt(np.maximum(squared, 0))

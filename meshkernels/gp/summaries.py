"""Summaries of a fitted field: estimates with intervals, gradients, and integrals over regions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.gp.model import Model
from meshkernels.parallel.threads import make_slices
from meshkernels.spaces.fields import Field, evaluate_field
from meshkernels.spaces.sites import Sites

# Finer quadratures are tried until the region holds this many points.
_MIN_QUADRATURE_POINTS = 2500
_MAGNITUDE_SAMPLE_COUNT = 1024
_MAGNITUDE_CHUNK_SIZE = 2048


class Estimate(NamedTuple):
    """A posterior summary. Each entry has the shape and the units of the quantity.

    Attributes
    ----------
    mean, std : float or ndarray
        The posterior mean and standard deviation.
    low, high : float or ndarray
        The ends of the central credible interval.
    """

    mean: Array
    std: Array
    low: Array
    high: Array


class Share(NamedTuple):
    """A posterior summary of the fraction of a region's area that is past a threshold.

    Attributes
    ----------
    mean, std, low, high : float or ndarray
        As for `Estimate`.
    anywhere : float or ndarray
        The probability that the fraction is above zero.
    """

    mean: Array
    std: Array
    low: Array
    high: Array
    anywhere: Array


@dataclass(frozen=True, eq=False)
class Gradient:
    """The posterior of a field's gradient, in the field's units per unit of length.

    Attributes
    ----------
    mean : ndarray of shape (point_count, dimension)
        The posterior mean. With several fields, their axis follows that of the points.
    covariance : ndarray of shape (point_count, dimension, dimension)
        The covariance of the components at each point.
    scale : float
        The geodesic radius over which the gradient is taken, in the space's units of length. Zero
        stands for the space's own resolution.
    """

    mean: Array
    covariance: Array
    scale: float = 0.0

    @property
    def std(self) -> Array:
        """The standard deviation of each component, with the shape of `mean`."""
        return np.sqrt(np.einsum("...ii->...i", self.covariance).clip(0))

    def magnitude(self, level: float = 0.95) -> Estimate:
        """Summarize the gradient's norm, by quasi-Monte Carlo.

        Parameters
        ----------
        level : float
            The probability of the credible interval.

        Returns
        -------
        Estimate
            Arrays (point_count,). For arrival times, the speed is within `1 / high` to `1 / low`.
        """
        from scipy.stats import qmc

        dimension = self.mean.shape[-1]
        means = self.mean.reshape(-1, dimension)
        covariances = self.covariance.reshape(-1, dimension, dimension)
        generator = qmc.MultivariateNormalQMC(np.zeros(dimension), rng=0)
        noise = generator.random(_MAGNITUDE_SAMPLE_COUNT).T
        summaries = np.empty((len(Estimate._fields), len(means)))
        for chunk in make_slices(len(means), _MAGNITUDE_CHUNK_SIZE):
            eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(covariances[chunk]))
            roots = eigenvectors * np.sqrt(eigenvalues.clip(0))[:, None]
            samples = means[chunk, :, None] + roots @ noise
            summaries[:, chunk] = summarize_samples(np.linalg.norm(samples, axis=1).T, level)
        return Estimate(*summaries.reshape(len(summaries), *self.mean.shape[:-1]))


def compute_interval_levels(level: float) -> tuple[float, float]:
    """Return the cumulative probabilities at the ends of a central interval."""
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, as 0.95 is; got {level!r}")
    return (1 - level) / 2, (1 + level) / 2


def summarize_samples(samples: Array, level: float) -> Estimate:
    """Summarize `samples` along their first axis."""
    low, high = np.quantile(samples, compute_interval_levels(level), axis=0)
    return Estimate(samples.mean(axis=0), samples.std(axis=0), low, high)


def validate_thresholds(above: float | None, below: float | None) -> tuple[float, float]:
    """Return the lower and the upper threshold, with an infinity for one that is None."""
    lower = -np.inf if above is None else above
    upper = np.inf if below is None else below
    if (above is None and below is None) or np.ndim(lower) or np.ndim(upper) or not lower < upper:
        raise InputError(
            "expected one number as above= or below=, or both with above less than below; "
            f"got above={above!r} and below={below!r}"
        )
    return float(lower), float(upper)


def make_quadrature(model: Model, region: Field | None) -> tuple[Sites, Array]:
    """Return valid sites that cover a region, and their weights, which sum to one."""
    for points, areas in model.kernel.space.generate_quadratures():
        sites = model.locate(points)
        if region is not None:
            weights = np.nan_to_num(evaluate_field(region, model.space, sites, "region"))
            if weights.ndim != 1 or (weights < 0).any():
                raise InputError(
                    "region must be true or false, or a weight of zero or more, at each vertex; "
                    f"got shape {weights.shape} and a minimum of {weights.min():g}"
                )
            areas = areas * weights
        is_inside = sites.valid & (areas > 0)
        if is_inside.sum() >= _MIN_QUADRATURE_POINTS:
            break
    if not is_inside.any():
        raise InputError("region holds no vertex that is in use")
    return sites[is_inside], areas[is_inside] / areas[is_inside].sum()

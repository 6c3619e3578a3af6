"""Scores of predictive distributions, and checks of a fitted model against its observations."""

from typing import NamedTuple

import numpy as np
from scipy import spatial, special

from meshkernels.arrays import Array
from meshkernels.gp.marginals import Marginals
from meshkernels.gp.model import Model
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.spacing import compute_metric_coordinates, compute_spacing

COVERAGE_LEVEL = 0.95
# The CRPS integrates over the quantiles at these normal scores, to within 0.4% of the std.
_QUADRATURE_SCORES = np.linspace(-3.5, 3.5, 29)
# In spacings. Nearer observations have correlated residuals, so a correct model would score low.
_ANNULUS_RADII = 1.5, 3.5
_ROUGH_FRACTION = 0.2
_MIN_RANKED_COUNT = 100
_MAX_RANKED_COUNT = 20_000
_MAX_NEIGHBOR_COUNT = 128
_THINNING_FACTOR = 4
# A variogram's subsample has random observations, and neighbors of each for the short distances.
_VARIOGRAM_CENTER_COUNT = 500
_VARIOGRAM_NEIGHBOR_RANKS = [1, 2, 16, 128]
_VARIOGRAM_BIN_COUNT = 16
_MIN_BIN_PAIR_COUNT = 20


class Scores(NamedTuple):
    """Averages over `value_count` values. `coverage` is that of central 95% intervals."""

    value_count: int
    rmse: float
    crps: float
    coverage: float


class LeaveOneOut(NamedTuple):
    """How well each observation of one field is predicted from the others. Arrays are (n,)."""

    scores: Scores
    means: Array
    pit_values: Array
    """The probability integral transform: the predicted probability of a lower value, or NaN."""
    rough_indices: Array | None
    """See `find_rough_observations`."""

    @property
    def local_coverage(self) -> float | None:
        """The coverage of 95% intervals at `rough_indices`."""
        if self.rough_indices is None:
            return None
        return compute_coverage(self.pit_values[self.rough_indices])


class Variogram(NamedTuple):
    """Means over the pairs of observations in each bin of distance, (bin_count,)."""

    distances: Array
    empirical: Array
    """Half the squared difference of the values less their trend."""
    expected: Array
    """Its expectation under the stationary model."""


def compute_crps(marginals: Marginals, values: Array) -> Array:
    """Return the continuous ranked probability score of each of `values`, in their units.

    It is `2 ∫ (1{y < q(τ)} − τ) (q(τ) − y) dτ` for the quantile function q, here by the trapezoidal
    rule in `Φ⁻¹(τ)`.
    """
    weights = special.softmax(-(_QUADRATURE_SCORES**2) / 2)
    crps = np.zeros(values.shape)
    for level, weight in zip(special.ndtr(_QUADRATURE_SCORES), weights, strict=True):
        differences = marginals.compute_quantile(level) - values
        crps += 2 * weight * ((differences > 0) - level) * differences
    return crps


def compute_coverage(pit_values: Array, level: float = COVERAGE_LEVEL) -> float:
    """Return the fraction of the `pit_values` other than NaN in the central `level` of (0, 1)."""
    return float(np.mean(np.abs(pit_values[~np.isnan(pit_values)] - 0.5) <= level / 2))


def score_predictions(marginals: Marginals, values: Array, field: int = 0) -> Scores | None:
    """Score one field of `values` (n, field_count). Rows with a NaN are skipped; None if all."""
    residuals = (values - marginals.mean)[:, field]
    is_scored = ~np.isnan(residuals)
    if not is_scored.any():
        return None
    return Scores(
        value_count=int(is_scored.sum()),
        rmse=float(np.sqrt(np.mean(residuals[is_scored] ** 2))),
        crps=float(compute_crps(marginals, values)[is_scored, field].mean()),
        coverage=compute_coverage(marginals.compute_probability(-np.inf, values)[is_scored, field]),
    )


def score_leave_one_out(model: Model, field: int = 0) -> LeaveOneOut | None:
    """Score each observation's prediction from the others. None if the trend needs them all."""
    process = model.posterior.process
    if process.degrees_of_freedom <= 0:
        return None
    values = model.observations.values
    marginals = model.posterior.leave_one_out()
    scores = score_predictions(marginals, values, field)
    if scores is None:
        return None
    stationary_means, stationary_variances = process.leave_one_out()
    squared_scores = (process.values - stationary_means)[:, field] ** 2 / stationary_variances
    return LeaveOneOut(
        scores,
        marginals.mean[:, field],
        marginals.compute_probability(-np.inf, values)[:, field],
        find_rough_observations(model.observations.sites, squared_scores),
    )


def find_rough_observations(sites: Sites, squared_scores: Array) -> Array | None:
    """Return the fifth of the sites with the highest mean score 1.5 to 3.5 spacings away.

    At most 20,000 random sites are ranked, and the result is None if fewer than 100 can be. Sites
    with NaN `squared_scores` (n,) are ignored.
    """
    indices = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(squared_scores)))
    if len(indices) < _MIN_RANKED_COUNT:
        return None
    points = compute_metric_coordinates(sites)[indices] / compute_spacing(sites)
    roughness = _average_over_annuli(points[:_MAX_RANKED_COUNT], points, squared_scores[indices])
    ranked_count = np.count_nonzero(~np.isnan(roughness))
    if ranked_count < _MIN_RANKED_COUNT:
        return None
    # NaN sorts last.
    return indices[np.argsort(-roughness, kind="stable")[: round(_ROUGH_FRACTION * ranked_count)]]


def _average_over_annuli(centers: Array, points: Array, values: Array) -> Array:
    """Return the mean of the `values` at the `points` in each center's annulus, or NaN if none.

    `points` are in random order. Where they are dense, a prefix of them bounds the cost.
    """
    inner_radius, outer_radius = _ANNULUS_RADII
    means = np.full(len(centers), np.nan)
    pending = np.arange(len(centers))
    while len(pending):
        distances, neighbors = _build_tree(points).query(
            centers[pending], _MAX_NEIGHBOR_COUNT, distance_upper_bound=outer_radius
        )
        is_inside = np.isfinite(distances) & (distances >= inner_radius)
        sums = np.where(is_inside, values.take(neighbors, mode="clip"), 0).sum(axis=1)
        means[pending] = sums / np.where(is_inside.any(axis=1), is_inside.sum(axis=1), np.nan)
        pending = pending[np.isfinite(distances[:, -1])]
        points = points[: len(points) // _THINNING_FACTOR]
    return means


def _build_tree(points: Array) -> spatial.KDTree:
    """Return a tree that is fast to build, as it serves few queries for its size."""
    return spatial.KDTree(points, leafsize=64, compact_nodes=False, balanced_tree=False)


def compute_variogram(model: Model, field: int = 0) -> Variogram:
    """Bin the pairs of at most 2,000 observations by their distance in search coordinates.

    Values are on the kernel's scale. Pairs at one site are left out, and so are sparse bins.
    """
    observations = model.latent.observations
    process = model.posterior.process
    points = compute_metric_coordinates(observations.sites)
    indices = _subsample_for_variogram(points)
    distances = spatial.distance.pdist(points[indices])
    is_distinct = distances > 0
    if not is_distinct.any():
        return Variogram(*np.zeros((3, 0)))
    distances = distances[is_distinct]
    rows, columns = (axis[is_distinct] for axis in np.triu_indices(len(indices), 1))

    residuals = (process.values - observations.basis @ process.coefficients)[indices, field]
    empirical = (residuals[rows] - residuals[columns]) ** 2 / 2
    covariances = model.kernel.evaluate(observations.sites[indices])
    variances = covariances.diagonal() + model.noise_std**2 + observations.errors[indices] ** 2
    expected = (variances[rows] + variances[columns]) / 2 - covariances[rows, columns]
    expected *= model.scales[field] ** 2

    # The first bin also takes every shorter distance.
    min_distance = np.quantile(distances, min(_MIN_BIN_PAIR_COUNT / len(distances), 0.5))
    edges = np.geomspace(min_distance, distances.max(), _VARIOGRAM_BIN_COUNT + 1)
    bins = np.searchsorted(edges[1:-1], distances)
    pair_counts = np.bincount(bins)
    is_filled = pair_counts >= min(_MIN_BIN_PAIR_COUNT, pair_counts.max() / 4)
    sums = np.array([np.bincount(bins, terms) for terms in (distances, empirical, expected)])
    return Variogram(*sums[:, is_filled] / pair_counts[is_filled])


def _subsample_for_variogram(points: Array) -> Array:
    if len(points) <= _VARIOGRAM_CENTER_COUNT * len(_VARIOGRAM_NEIGHBOR_RANKS):
        return np.arange(len(points))
    centers = np.random.default_rng(0).choice(points, _VARIOGRAM_CENTER_COUNT, replace=False)
    return np.unique(_build_tree(points).query(centers, _VARIOGRAM_NEIGHBOR_RANKS)[1])

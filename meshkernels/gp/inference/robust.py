"""Student-t noise, by expectation propagation.

Each observation is replaced by a Gaussian pseudo-observation that matches its posterior given all
the others. Weights from the residuals at the posterior's mode would not do: where the noise is
small, the mode passes through every outlier.

The hyperparameters' posterior is the Gaussian one without the outliers that this finds. Under
Student's own likelihood, a few far outliers would inflate the noise and smooth the field.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import spatial, special

from meshkernels.arrays import Array
from meshkernels.gp.inference.hyperparameters import HyperparameterPosterior, Mode
from meshkernels.gp.inference.marginal_likelihood import Residuals
from meshkernels.gp.inference.moment_matching import Cavities, compute_normal_log_density
from meshkernels.gp.likelihoods import Likelihood
from meshkernels.gp.observations import Observations

_LIKELIHOODS = [Likelihood(degrees_of_freedom) for degrees_of_freedom in (4.0, 8.0, 32.0)]
# The probability of flagging any observation, or any cluster of them, that is no outlier.
_SIGNIFICANCE = 0.05
_MEDIAN_ABSOLUTE_SCORE = special.ndtri(0.75)
# An outlier has this many times its residual as its error, when hyperparameters are estimated.
_OUTLIER_ERROR_RATIO = 10
_PASS_COUNT = 5
# Parallel updates oscillate between two neighbors that contradict each other, unless damped.
_STEP_FRACTION = 0.7
_MAX_ROUND_COUNT = 6
_MIN_NEWTON_INCREASE = 0.02
# The increases of later rounds add up to less than this many times that of the last one.
_MAX_REMAINING_INCREASE_RATIO = 5
_NEIGHBOR_COUNT = 4
# The standard deviation of the octile skewness of n normal values, times √n.
_SKEWNESS_STD = 1.15
_MIN_SKEWNESS = 0.1


@dataclass(frozen=True, eq=False)
class RobustFit:
    """The Gaussian approximation at `mode`. `posterior` gives its outliers next to no weight."""

    posterior: HyperparameterPosterior
    mode: Mode
    likelihood: Likelihood
    log_likelihood: float
    pseudo_observations: Observations
    pseudo_variances: Array
    cavities: Cavities
    is_supported: Array
    """Whether an observation keeps its full weight because its neighbors deviate as it does."""

    def compute_noise_variances(self, noise_variance: float) -> Array:
        """Adapt `pseudo_variances` to another noise, which outliers' errors do not follow."""
        original = self.mode.state.noise_variance
        ratios = ((self.pseudo_variances - self.cavities.errors**2) / original).clip(0, 1)
        return self.pseudo_variances + ratios * (noise_variance - original)

    @property
    def scores(self) -> Array:
        """The leave-one-out z-scores, with the variance of the noise of a new observation."""
        residuals, variances, errors = self.cavities
        return residuals / np.sqrt(variances + errors**2 + self.mode.state.noise_variance)

    @property
    def is_outlier(self) -> Array:
        """Whether each observation is down-weighted as an outlier."""
        return _exceed_bonferroni_bound(self.scores) & ~self.is_supported

    @property
    def is_symmetric(self) -> bool:
        """Whether the other observations' scores have no evident skewness, by their octiles."""
        scores = self.scores[~self.is_outlier]
        lower, median, upper = np.quantile(scores, [1 / 8, 1 / 2, 7 / 8])
        limit = max(3 * _SKEWNESS_STD / np.sqrt(len(scores)), _MIN_SKEWNESS)
        return bool(abs(upper + lower - 2 * median) <= limit * (upper - lower))


def _exceed_bonferroni_bound(scores: Array) -> Array:
    return np.abs(scores) > -special.ndtri(_SIGNIFICANCE / 2 / len(scores))


def find_suspected_outliers(residuals: Residuals) -> Array:
    """Flag the leave-one-out `residuals` that are extreme beside the median one."""
    scores = np.nan_to_num(residuals.values[:, 0] / np.sqrt(residuals.variances))
    scale = np.median(np.abs(scores)) / _MEDIAN_ABSOLUTE_SCORE
    return _exceed_bonferroni_bound(scores / max(scale, 1e-100))


def _exclude(
    posterior: HyperparameterPosterior, is_outlier: Array, residuals: Array
) -> HyperparameterPosterior:
    """Return the posterior without those outliers, whose priors are for the other values."""
    observations = posterior.observations
    inliers = replace(
        observations, values=observations.values[~is_outlier], basis=observations.basis[~is_outlier]
    )
    errors = np.where(is_outlier, _OUTLIER_ERROR_RATIO * residuals, 0)
    data_variance = inliers.residual_variance or posterior.data_variance
    return posterior.with_data_variance(data_variance, outlier_variances=errors**2)


def initialize_student_t(posterior: HyperparameterPosterior, residuals: Residuals) -> RobustFit:
    """Start without the outliers that the Gaussian fit's leave-one-out `residuals` suggest."""
    is_suspected = find_suspected_outliers(residuals)
    posterior = _exclude(posterior, is_suspected, residuals.values[:, 0])
    mode = posterior.maximize(min_increase=_MIN_NEWTON_INCREASE)
    return propagate_expectations(posterior, mode, np.zeros(len(is_suspected), bool))


def refine_student_t(fit: RobustFit, min_log_likelihood: float = -np.inf) -> RobustFit:
    """Alternate the hyperparameters and the outliers, until those no longer change.

    It stops early if it cannot reach `min_log_likelihood`.
    """
    for _ in range(_MAX_ROUND_COUNT):
        is_supported = _find_supported(fit)
        is_outlier = fit.is_outlier & ~is_supported
        is_unchanged = np.array_equal(is_outlier, np.greater(fit.posterior.outlier_variances, 0))
        if is_unchanged and np.array_equal(is_supported, fit.is_supported):
            break
        posterior = _exclude(fit.posterior, is_outlier, fit.cavities.residuals)
        previous = fit.log_likelihood
        mode = posterior.find_mode(fit.mode.state.theta, _MIN_NEWTON_INCREASE)
        fit = propagate_expectations(posterior, mode, is_supported)
        remaining_increase = _MAX_REMAINING_INCREASE_RATIO * abs(fit.log_likelihood - previous)
        if fit.log_likelihood + remaining_increase < min_log_likelihood:
            break
    return fit


def propagate_expectations(
    posterior: HyperparameterPosterior, mode: Mode, is_supported: Array
) -> RobustFit:
    """Update all pseudo-observations a few times, at the hyperparameters of `mode`."""
    observations = pseudo_observations = posterior.observations
    noise_variance = mode.state.noise_variance
    nominal = observations.errors**2 + noise_variance
    evaluate = posterior.make_complete_likelihood(mode.state)
    variances = mean_matching = posterior.compute_noise_variances(noise_variance)
    likelihood = None
    for remaining_count in reversed(range(_PASS_COUNT)):
        gaussian = evaluate(pseudo_observations, variances)
        _, pseudo_residuals, total_variances = gaussian.leave_one_out()
        pseudo_residuals = np.nan_to_num(pseudo_residuals)
        cavities = Cavities(
            (pseudo_residuals + observations.values - pseudo_observations.values)[:, 0],
            np.nan_to_num(total_variances - variances).clip(0),
            observations.errors,
        )
        # An observation that alone determines a coefficient has no residual.
        is_gaussian = is_supported | np.isnan(total_variances)
        matches = {
            option: cavities.match_noise(option, noise_variance)
            for option in (_LIKELIHOODS if likelihood is None else [likelihood])
        }
        likelihood, matched = max(
            matches.items(), key=lambda item: item[1].log_densities[~is_gaussian].sum()
        )
        if remaining_count:
            damped = mean_matching ** (1 - _STEP_FRACTION) * matched.variances**_STEP_FRACTION
            mean_matching = np.where(is_gaussian, nominal, damped)
            variances = np.where(is_gaussian, nominal, damped * matched.inflations)
            # A larger variance with a farther value leaves the field's mean as it is.
            shifts = (variances - mean_matching) / (cavities.variances + mean_matching)
            values = observations.values + (shifts * cavities.residuals)[:, None]
            pseudo_observations = replace(observations, values=values)
    assert likelihood is not None
    precisions = 1 / (cavities.variances + variances)
    corrections = matched.log_densities - compute_normal_log_density(
        pseudo_residuals[:, 0], precisions
    )
    log_likelihood = gaussian.log_likelihood + corrections[~is_gaussian].sum()
    return RobustFit(
        posterior,
        mode,
        likelihood,
        log_likelihood,
        pseudo_observations,
        variances,
        cavities,
        is_supported,
    )


def _find_supported(fit: RobustFit) -> Array:
    """Add the outliers that have more neighbors of their kind and sign than chance explains."""
    sites = fit.posterior.observations.sites
    signs = np.sign(fit.scores) * (fit.is_outlier | fit.is_supported)
    indices = np.flatnonzero(signs)
    is_supported = fit.is_supported.copy()
    if len(indices) < 2:
        return is_supported
    points = sites.space.get_search_coordinates(sites)
    neighbor_count = min(_NEIGHBOR_COUNT, len(points) - 1)
    neighbors = spatial.KDTree(points).query(points[indices], neighbor_count + 1)[1]
    agrees = (signs[neighbors] == signs[indices, None]) & (neighbors != indices[:, None])
    rate = (len(indices) - 1) / (len(points) - 1)
    chances = special.bdtrc(agrees.sum(axis=1).clip(0, neighbor_count) - 1, neighbor_count, rate)
    is_significant = len(indices) * chances < _SIGNIFICANCE
    is_supported[indices[is_significant]] = True
    is_supported[neighbors[is_significant][agrees[is_significant]]] = True
    return is_supported

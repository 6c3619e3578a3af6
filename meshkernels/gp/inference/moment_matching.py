"""Gaussian noise that stands for Student-t noise with gross errors, at each observation.

The tails of a Student's t that has a variance are too light for a slipped decimal point. So each
observation may instead be a gross error, whose variance is uniform in the logarithm.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.gp.likelihoods import Likelihood

_GROSS_ERROR_PROBABILITY = 0.05
# Relative to the noise's variance.
_GROSS_VARIANCES = np.geomspace(10, 1e20, 30)
# Where the log density is convex, a pseudo-observation keeps this fraction of its weight.
_MIN_RELATIVE_PRECISION = 0.25


class MatchedNoise(NamedTuple):
    """Arrays (n,) that describe each observation's noise, given all the others."""

    log_densities: Array
    """The true density of the observed value."""
    variances: Array
    """With these, the observed value gives the latent field its true posterior mean."""
    inflations: Array
    """With so many times `variances`, it gives the true posterior variance, as far as any can."""


def compute_normal_log_density(residuals: Array, precisions: Array) -> Array:
    """Return the log density of `residuals` under a zero-mean normal distribution."""
    return (np.log(precisions / (2 * np.pi)) - residuals**2 * precisions) / 2


class Cavities(NamedTuple):
    """The latent field at each observation, given all the others. Arrays are (n,)."""

    residuals: Array
    """The observed values less the field's means."""
    variances: Array
    errors: Array
    """Known standard deviations of further Gaussian noise."""

    def match_noise(self, likelihood: Likelihood, noise_variance: float) -> MatchedNoise:
        """Match the field's moments, once each observation is included."""
        weights, ratios = likelihood.make_mixture()
        gross_weights = np.full(
            len(_GROSS_VARIANCES), _GROSS_ERROR_PROBABILITY / len(_GROSS_VARIANCES)
        )
        weights = np.append((1 - _GROSS_ERROR_PROBABILITY) * weights, gross_weights)
        noise_variances = self.errors[:, None] ** 2 + noise_variance * np.append(
            ratios, _GROSS_VARIANCES
        )
        precisions = 1 / (self.variances[:, None] + noise_variances)
        log_terms = np.log(weights) + compute_normal_log_density(
            self.residuals[:, None], precisions
        )
        log_densities = special.logsumexp(log_terms, axis=1)
        probabilities = np.exp(log_terms - log_densities[:, None])
        precision = np.vecdot(probabilities, precisions)
        variances = np.vecdot(probabilities, noise_variances * precisions) / precision
        # The negative second derivative of the log density in the predicted mean is `precision`
        # less this deficit.
        deficit = self.residuals**2 * np.vecdot(
            probabilities, (precisions - precision[:, None]) ** 2
        )
        min_curvature = 1 / (self.variances + variances / _MIN_RELATIVE_PRECISION)
        curvature = np.maximum(precision - deficit, min_curvature)
        inflations = 1 + deficit / (precision * curvature * variances)
        inflations = inflations.clip(1, 1 / _MIN_RELATIVE_PRECISION)
        return MatchedNoise(log_densities, variances, inflations)

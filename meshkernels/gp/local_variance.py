"""The local variance: the evidence for it, and its posterior as a scale field.

Its prior and its evidence come from Cholesky innovations, which are independent under the
stationary model. Leave-one-out residuals are not, and would choose too short a length. Its values
come from those residuals, which are errors at the same density of observations as predictions'.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import spatial, special

from meshkernels.arrays import Array
from meshkernels.gp.inference.log_variance import LogVarianceModel, LogVariancePrior
from meshkernels.gp.inference.marginal_likelihood import Residuals
from meshkernels.gp.scale_field import LogFactorSampler, LogNormal, ScaleField
from meshkernels.linalg.neighbor_process import NEIGHBOR_COUNT, make_neighborhoods
from meshkernels.parallel.threads import make_slices, parallel_map
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Sites

# On a surface, and elsewhere, where a sparse factor fills in much more.
_MAX_SURFACE_CELL_COUNT = 100_000
_MAX_CELL_COUNT = 3000
_CHUNK_SIZE = 8192
# At this many lengths, the correlation is negligible.
_MAX_RELATIVE_DISTANCE = 20
_FREQUENCY_COUNT = 16


class LocalVarianceEvidence(NamedTuple):
    """The best prior of the log variance, and its log Bayes factors."""

    prior: LogVariancePrior
    scales_noise: bool
    against_stationary: float
    against_heavy_tails: float
    """Against a constant variance with Student's errors."""


def _make_model(
    space: Space, observed: Sites, residuals: Residuals, fixed_variances: Array
) -> LogVarianceModel:
    """`fixed_variances` are the parts of each observation's noise that are not local."""
    is_surface = space.has_dimension and space.dim <= 2
    return LogVarianceModel(
        space.get_search_coordinates(observed)[residuals.indices],
        residuals.values**2 / residuals.variances[:, None],
        (1 - fixed_variances[residuals.indices] / residuals.variances).clip(0),
        _MAX_SURFACE_CELL_COUNT if is_surface else _MAX_CELL_COUNT,
    )


def compute_local_variance_evidence(
    space: Space,
    observed: Sites,
    innovations: Residuals,
    noise_variances: Array,
    known_variances: Array,
) -> LocalVarianceEvidence | None:
    """Compare a local variance of the field alone with one that the noise has too.

    `known_variances` are the parts of `noise_variances` that the user gave. There is no result if
    all observations are at one site.
    """
    model = _make_model(space, observed, innovations, known_variances)
    if len(model.centers) < 2:
        return None
    prior, evidence = model.estimate_prior()
    scales_noise = bool((known_variances < noise_variances).any())
    constant_evidence = max(model.compute_constant_evidence(), 0)
    if scales_noise:
        model = _make_model(space, observed, innovations, noise_variances)
        if model.find_mode(prior).log_evidence > evidence:
            prior, evidence = model.estimate_prior(prior)
            scales_noise = False
    return LocalVarianceEvidence(prior, scales_noise, evidence, evidence - constant_evidence)


def estimate_local_variance(
    space: Space,
    observed: Sites,
    evidence: LocalVarianceEvidence,
    residuals: Residuals,
    fixed_variances: Array,
) -> LocalVariance:
    """Condition the log variance on leave-one-out `residuals`."""
    prior = evidence.prior
    model = _make_model(space, observed, residuals, fixed_variances)
    means, constant, variances = model.compute_moments(prior)
    # Student's distribution is a normal one whose log variance has these moments.
    half = prior.degrees_of_freedom / 2
    tail_mean = np.log(half) - special.digamma(half)
    tail_variance = float(special.polygamma(1, half))
    gradient, information = model.compute_derivatives(means[model.cells], prior.degrees_of_freedom)
    cavity_variances = 1 / (1 / variances[model.cells] - information)
    cavity_means = means[model.cells] - cavity_variances * gradient
    # An observation without a residual has not contributed, so it is its own cavity.
    left_out = np.full((2, len(observed)), np.nan)
    left_out[:, residuals.indices] = cavity_means + tail_mean, cavity_variances + tail_variance
    return LocalVariance(
        observed=observed,
        centers=model.centers,
        offsets=means - constant,
        stds=np.sqrt(variances),
        constant=float(constant + tail_mean),
        amplitude=prior.amplitude,
        length=prior.length,
        tail_variance=tail_variance,
        scales_noise=evidence.scales_noise,
        left_out_moments=left_out,
    )


@dataclass(frozen=True, eq=False)
class LocalVariance(ScaleField):
    """A log variance of `constant` plus a process with the posterior `offsets ± stds` at `centers`.

    Variation too fine to estimate adds `tail_variance`. Model files store these fields by name.
    """

    observed: Sites
    centers: Array
    offsets: Array
    stds: Array
    constant: float
    amplitude: float
    length: float
    tail_variance: float
    left_out_moments: Array
    """The mean and variance at each observation, given the others; NaN if it is not among them."""
    scales_noise: bool = False
    is_uncertain = True

    @cached_property
    def _tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.centers)

    @cached_property
    def _compute_path_lengths(self) -> Callable[[Sites], Array]:
        limit = _MAX_RELATIVE_DISTANCE * self.length
        return self.observed.space.make_path_length_function(self.observed, limit)

    def __call__(self, sites: Sites) -> LogNormal:
        points = sites.space.get_search_coordinates(sites)
        path_lengths = self._compute_path_lengths(sites)
        ranks = np.arange(min(NEIGHBOR_COUNT, len(self.centers))) + 1
        tree = self._tree
        # Far from all observations, errors are of the large scales that the stationary model has
        # estimated. So where nothing is known of the factor, its expectation becomes one.
        far_shift = -self.constant - (self.amplitude**2 + self.tail_variance) / 2
        moments = LogNormal.make_unit(len(sites))

        def fill_chunk(chunk: slice) -> None:
            distances, indices = tree.query(points[chunk], ranks)
            # A site whose path is over twice its chord, as behind a thin wall, is moved away along
            # a further axis.
            chords = distances[:, :1]
            detours = (path_lengths[chunk, None] - chords).clip(chords)
            squared_offsets = detours**2 - chords**2
            neighborhoods = make_neighborhoods(
                self.centers, indices, np.sqrt(distances**2 + squared_offsets)
            )
            weights, variances = neighborhoods.compute_weights(self.length)
            means = self.constant + np.vecdot(weights, self.offsets[indices])
            moments.mean[chunk] = means + variances**2 * far_shift
            # Neighboring values have nearly the same error.
            inherited = np.vecdot(weights, self.stds[indices]) ** 2
            moments.variance[chunk] = self.amplitude**2 * variances + inherited + self.tail_variance

        parallel_map(fill_chunk, make_slices(len(sites), _CHUNK_SIZE))
        return moments

    def leave_one_out(self, observed: Sites) -> LogNormal:
        moments = self.left_out_moments.copy()
        is_missing = np.isnan(moments[0])
        if is_missing.any():
            moments[:, is_missing] = self(observed[is_missing])
        return LogNormal(*moments)

    def make_sampler(self, sites: Sites) -> LogFactorSampler:
        """The error of the log variance is a smooth field of random Fourier features."""
        means, variances = self(sites)
        points = sites.space.get_search_coordinates(sites)
        frequencies = np.random.default_rng(0).standard_normal((points.shape[1], _FREQUENCY_COUNT))
        waves = np.exp(1j * ((points - self.centers[0]) @ frequencies / self.length)).view(float)
        features = waves * np.sqrt(variances / _FREQUENCY_COUNT)[:, None]

        def sample(count: int, variance: float, rng: np.random.Generator) -> Array:
            noise = rng.standard_normal((count, 1 + features.shape[1]))
            return means + np.sqrt(variance) * noise[:, :1] + noise[:, 1:] @ features.T

        return sample

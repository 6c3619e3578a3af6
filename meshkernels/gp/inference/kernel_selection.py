"""Adding a second part to a surface kernel, where the evidence is decisive."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import spatial

from meshkernels.arrays import Array
from meshkernels.gp.inference.hyperparameters import HyperparameterPosterior, Mode
from meshkernels.kernels.base import Kernel, Sum
from meshkernels.kernels.composite import add_linearizations, combine_grams
from meshkernels.kernels.euclidean import Euclidean
from meshkernels.kernels.gram import ParametrizedGram
from meshkernels.linalg.vecchia import subsample_evenly
from meshkernels.spaces.base import Space
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.spacing import compute_spacing

DECISIVE_EVIDENCE = float(np.log(100))
"""The log Bayes factor that Jeffreys (1961) calls decisive. Every automatic choice needs it."""
# The second part starts with these fractions of the observations' variance.
_INITIAL_VARIANCE_FRACTIONS = (0.03, 0.5)
_MIN_INCREASE = 0.02
# A site is hidden if its path to any observation is this many spacings, and this many chords.
_MIN_HIDDEN_SPACINGS = 3
_MIN_HIDDEN_STRETCH_FACTOR = 2
_MAX_HIDDEN_FRACTION = 0.01
_COVERING_SITE_COUNT = 5000


class KernelFit(NamedTuple):
    """One candidate kernel at its mode."""

    posterior: HyperparameterPosterior
    mode: Mode
    log_evidence: float


def select_kernel(space: Space, posterior: HyperparameterPosterior, mode: Mode) -> KernelFit:
    """Compare one surface kernel with two, and with its sum with a Euclidean one.

    Any second scale is evidence against the first kernel. So the Euclidean part, which claims to
    see through walls, has to beat the second surface kernel too.
    """
    single = best = KernelFit(posterior, mode, posterior.compute_log_evidence(mode))
    two_scales = _fit_sum(posterior, mode, posterior.gram)
    if two_scales.log_evidence > single.log_evidence + DECISIVE_EVIDENCE:
        best = two_scales
    observed = posterior.observations.sites
    # A Euclidean part would not vanish on a Dirichlet boundary.
    if (
        space.may_fold
        and not space.has_dirichlet_boundary
        and not _has_hidden_region(space, observed)
    ):
        groups = posterior.design.get_groups(posterior.design.blocks)
        gram = Euclidean(space).parametrize_gram(groups, observed, posterior.data_variance)
        euclidean = _fit_sum(posterior, mode, gram)
        surface_evidence = max(single.log_evidence, two_scales.log_evidence)
        if euclidean.log_evidence > surface_evidence + DECISIVE_EVIDENCE:
            best = euclidean
    return best


def _fit_sum(
    posterior: HyperparameterPosterior, mode: Mode, second: ParametrizedGram[Kernel]
) -> KernelFit:
    """Add the `second` part, starting from the first part's `mode`."""
    first_theta, noise_theta = np.split(mode.state.theta, [posterior.gram.vector.size])
    starts: list[Array] = [
        np.concatenate(
            [first_theta, theta + np.log(fraction) * second.vector.is_variance, noise_theta]
        )
        for theta in second.vector.list_initial_thetas()[:-1]
        for fraction in _INITIAL_VARIANCE_FRACTIONS
    ]
    posterior = replace(
        posterior, gram=combine_grams([posterior.gram, second], add_linearizations, Sum)
    )
    mode = posterior.maximize(starts, _MIN_INCREASE)
    return KernelFit(posterior, mode, posterior.compute_log_evidence(mode))


def _has_hidden_region(space: Space, observed: Sites) -> bool:
    """Whether part of the space lies unobserved behind a wall, where no evidence can reach."""
    sites = space.make_covering_sites(_COVERING_SITE_COUNT)
    sites = sites[subsample_evenly(np.flatnonzero(sites.valid), _COVERING_SITE_COUNT)]
    chords = spatial.KDTree(observed.positions).query(sites.positions)[0]
    limits = np.maximum(
        _MIN_HIDDEN_STRETCH_FACTOR * chords, _MIN_HIDDEN_SPACINGS * compute_spacing(observed)
    )
    path_lengths = space.make_path_length_function(observed, 2 * limits.max())(sites)
    return bool(np.mean(path_lengths > limits) > _MAX_HIDDEN_FRACTION)

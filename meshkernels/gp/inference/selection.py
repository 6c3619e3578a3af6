"""Choosing the transform, the likelihood, the kernel and the local variance by their evidence.

All candidates share one Gram basis, so none needs a further sparse factor.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meshkernels.arrays import Array
from meshkernels.gp.inference import robust
from meshkernels.gp.inference.blocks import build_estimation_blocks
from meshkernels.gp.inference.hyperparameters import HyperparameterPosterior, Mode
from meshkernels.gp.inference.kernel_selection import DECISIVE_EVIDENCE, select_kernel
from meshkernels.gp.inference.marginal_likelihood import MarginalLikelihood
from meshkernels.gp.local_variance import LocalVarianceEvidence, compute_local_variance_evidence
from meshkernels.gp.observations import Observations
from meshkernels.gp.settings import Settings
from meshkernels.gp.transforms import LOG, TRANSFORMS, Transform

# Fewer observations cannot give decisive evidence for a second scale or a local variance.
_MIN_OBSERVATIONS_FOR_STRUCTURE = 30
# With fewer, the variance is so uncertain that the mean under a log is astronomical.
_MIN_OBSERVATIONS_FOR_DISTRIBUTION = 10
# Values are heavily tied if one of them has this fraction of the rows.
_MIN_TIED_FRACTION = 0.2
# Counts with a larger median are as symmetric as rounded measurements.
_MAX_MEDIAN_COUNT = 30


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model at its mode. The observations of `posterior` are on the scale of `transform`."""

    settings: Settings
    posterior: HyperparameterPosterior
    mode: Mode
    transform: Transform | None = None
    robust_fit: robust.RobustFit | None = None

    @cached_property
    def local_evidence(self) -> LocalVarianceEvidence | None:
        """The evidence for a local variance, if the model is to have one."""
        posterior = self.posterior
        observations = posterior.observations
        is_auto = self.settings.local_variance == "auto"
        is_possible = (
            posterior.vector.is_variance.any()
            and len(observations.values) >= _MIN_OBSERVATIONS_FOR_STRUCTURE
        )
        if not (is_possible if is_auto else self.settings.local_variance):
            return None
        noise_variances = posterior.compute_noise_variances(self.mode.state.noise_variance)
        is_noise_fixed = isinstance(posterior.noise_std, float)
        evidence = compute_local_variance_evidence(
            self.settings.kernel.space,
            observations.sites,
            self.mode.state.likelihood.get_innovations(),
            noise_variances,
            noise_variances if is_noise_fixed else observations.errors**2,
        )
        is_rejected = evidence is None or (
            is_auto and evidence.against_heavy_tails < DECISIVE_EVIDENCE
        )
        return None if is_rejected else evidence

    @property
    def local_gain(self) -> float:
        """The increase in the log evidence from the local variance."""
        return self.local_evidence.against_stationary if self.local_evidence else 0.0


def select_model(settings: Settings, observations: Observations, is_exact: bool) -> Candidate:
    """Estimate the hyperparameters, and make each choice that `settings` leaves open."""
    kernel = settings.kernel
    transform = TRANSFORMS.get(settings.transform or "")
    latent = transform.apply(observations) if transform else observations
    design = build_estimation_blocks(kernel.space, latent.sites, is_exact)
    variance = latent.residual_variance or 1.0
    gram = kernel.parametrize_gram(design.get_groups(design.blocks), latent.sites, variance)
    count = len(latent.values)
    posterior = HyperparameterPosterior(gram, settings.noise_std, latent, design, variance)
    gaussian = best = Candidate(settings, posterior, posterior.maximize(), transform)

    log_gain = None
    if _allows_log(gaussian) and (result := _try_log(gaussian)):
        best, log_gain = result
    if settings.likelihood == "student_t" or _allows_student_t(gaussian):
        best = _try_student_t(gaussian, log_gain) or best
    if settings.selects_kernel and count >= _MIN_OBSERVATIONS_FOR_STRUCTURE:
        posterior, mode, _ = select_kernel(kernel.space, best.posterior, best.mode)
        if posterior is not best.posterior:
            best = _update_likelihood(replace(best, posterior=posterior, mode=mode), variance)
    return best


def _update_likelihood(candidate: Candidate, data_variance: float) -> Candidate:
    """Fit Student's t again for a new kernel, under which the outliers may be none."""
    if candidate.robust_fit is None:
        return candidate
    is_supported = candidate.robust_fit.is_supported
    fit = robust.propagate_expectations(candidate.posterior, candidate.mode, is_supported)
    fit = robust.refine_student_t(fit)
    if candidate.settings.likelihood == "auto":
        posterior = fit.posterior.with_data_variance(data_variance, outlier_variances=0.0)
        gaussian = Candidate(
            candidate.settings, posterior, posterior.maximize([fit.mode.state.theta])
        )
        threshold = _compute_threshold(gaussian, _evaluate_all(gaussian), gaussian.local_gain)
        if not _is_accepted(fit, threshold):
            return gaussian
    return _with_fit(candidate, fit)


def _is_heavily_tied(values: Array) -> bool:
    max_count = max(np.unique_counts(column).counts.max() for column in values.T)
    return bool(max_count > max(_MIN_TIED_FRACTION * len(values), 1))


def _allows_log(candidate: Candidate) -> bool:
    """Whether all values are positive, and nothing is given in their units."""
    settings = candidate.settings
    observations = candidate.posterior.observations
    has_only_constant = observations.basis.shape[1] == 1 and not np.ptp(observations.basis)
    return bool(
        settings.transform == "auto"
        and settings.likelihood != "student_t"
        and has_only_constant
        and len(observations.values) >= _MIN_OBSERVATIONS_FOR_DISTRIBUTION
        and (observations.values > 0).all()
        and not _is_heavily_tied(observations.values)
        and candidate.posterior.is_scale_free
    )


def _try_log(gaussian: Candidate) -> tuple[Candidate, float] | None:
    """Return the model of the logarithms and its gain in log evidence, if that is decisive."""
    observations = LOG.apply(gaussian.posterior.observations)
    posterior = gaussian.posterior.with_data_variance(
        observations.residual_variance, observations=observations
    )
    shift = np.log(posterior.data_variance / gaussian.posterior.data_variance)
    start = gaussian.mode.state.theta + shift * posterior.vector.is_variance
    mode = posterior.maximize([start, *posterior.vector.list_initial_thetas()])
    likelihood = mode.state.likelihood
    responses = observations.values[likelihood.get_innovations().indices]
    # The restricted likelihood is a density of only so many contrasts.
    log_jacobian = (
        LOG.compute_log_jacobian(responses) * likelihood.total_degrees_of_freedom / responses.size
    )
    gain = likelihood.log_likelihood + log_jacobian - gaussian.mode.state.likelihood.log_likelihood
    if gain < DECISIVE_EVIDENCE:
        return None
    candidate = Candidate(gaussian.settings, posterior, mode, LOG)
    gain += candidate.local_gain
    return (candidate, gain) if gain > gaussian.local_gain + DECISIVE_EVIDENCE else None


def _allows_student_t(candidate: Candidate) -> bool:
    """Whether the noise of one field is estimated, and the values are neither counts nor tied."""
    settings = candidate.settings
    values = candidate.posterior.observations.values
    are_counts = (values == np.abs(values).round()).all() and np.median(values) <= _MAX_MEDIAN_COUNT
    return bool(
        settings.likelihood == "auto"
        and candidate.transform is None
        and not isinstance(settings.noise_std, float)
        and values.shape[1] == 1
        and len(values) >= _MIN_OBSERVATIONS_FOR_DISTRIBUTION
        and not are_counts
        and not _is_heavily_tied(values)
    )


def _try_student_t(gaussian: Candidate, log_gain: float | None) -> Candidate | None:
    """Return the model with Student-t noise, if it was requested or beats the others decisively.

    It has to beat the local variance without having one: otherwise it would take the roughest parts
    of a field for outliers.
    """
    likelihood = _evaluate_all(gaussian)
    residuals = likelihood.leave_one_out()
    is_auto = gaussian.settings.likelihood == "auto"
    threshold = -np.inf
    if is_auto:
        if not robust.find_suspected_outliers(residuals).any():
            return None
        threshold = _compute_threshold(
            gaussian, likelihood, gaussian.local_gain if log_gain is None else log_gain
        )
    fit = robust.refine_student_t(
        robust.initialize_student_t(gaussian.posterior, residuals), threshold
    )
    return None if is_auto and not _is_accepted(fit, threshold) else _with_fit(gaussian, fit)


def _evaluate_all(candidate: Candidate) -> MarginalLikelihood:
    """Return the likelihood of all observations, even if only some gave the mode."""
    posterior = candidate.posterior
    state = candidate.mode.state
    noise_variances = posterior.compute_noise_variances(state.noise_variance)
    return posterior.make_complete_likelihood(state)(posterior.observations, noise_variances)


def _compute_threshold(gaussian: Candidate, likelihood: MarginalLikelihood, gain: float) -> float:
    """Return the log likelihood that beats `likelihood` decisively, with a `gain` on the sample."""
    fraction = gaussian.posterior.design.observed_fraction
    return likelihood.log_likelihood + gain / fraction + DECISIVE_EVIDENCE


def _is_accepted(fit: robust.RobustFit, threshold: float) -> bool:
    return bool(fit.log_likelihood > threshold and fit.is_outlier.any() and fit.is_symmetric)


def _with_fit(candidate: Candidate, fit: robust.RobustFit) -> Candidate:
    return replace(candidate, posterior=fit.posterior, mode=fit.mode, robust_fit=fit)

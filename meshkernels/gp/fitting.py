"""The pipeline from observations to a model: refine the mesh, select, average, condition."""

from dataclasses import replace

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError, TooLargeError
from meshkernels.gp.conditioning import ConditionedProcess
from meshkernels.gp.inference.averaging import make_quadrature
from meshkernels.gp.inference.marginal_likelihood import Residuals
from meshkernels.gp.inference.selection import Candidate, select_model
from meshkernels.gp.likelihoods import GAUSSIAN
from meshkernels.gp.local_variance import estimate_local_variance
from meshkernels.gp.mesh_refinement import refine_for_observations
from meshkernels.gp.mixture import Component, MixturePosterior
from meshkernels.gp.model import Model
from meshkernels.gp.observations import Observations
from meshkernels.gp.scale_field import ScaleField
from meshkernels.gp.settings import Settings
from meshkernels.gp.solvers.selection import MAX_EXACT_OBSERVATIONS, make_solver
from meshkernels.gp.transforms import TRANSFORMS, Transform
from meshkernels.gp.trend import Trend
from meshkernels.kernels.operator import MAX_DENSE_POINTS
from meshkernels.memory import require_memory
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import transfer_sites

MAX_OBSERVATIONS = 2_000_000
# Values that vary by less than this fraction of their magnitude are equal up to round-off.
_MIN_RELATIVE_VARIATION = 1e-13
# Where the noise is not local, the smoother and the local variance depend on each other.
_LOCAL_NOISE_PASS_COUNT = 2


def fit_model(settings: Settings, trend: Trend, observations: Observations) -> Model:
    """Estimate what `settings` leaves open on a fine enough mesh, and condition on the data."""
    count = len(observations.values)
    _check_size(settings, count)
    engine = settings.engine
    is_exact = engine == "dense" or (engine != "iterative" and count <= MAX_EXACT_OBSERVATIONS)
    if is_exact:
        require_memory(48 * count**2, f"a fit to {count:,} observations", "use fewer observations")

    kernel = settings.kernel
    space = refine_for_observations(kernel.space, observations.sites, kernel.min_lengthscale, True)
    settings, observations = _transfer(settings, observations, space)
    if not _needs_estimate(settings, observations):
        return _condition_fixed(settings, trend, observations)
    candidate = select_model(settings, observations, is_exact)
    lengthscale = candidate.posterior.make_kernel(candidate.mode.state.theta).min_lengthscale
    if (
        finer := refine_for_observations(space, observations.sites, lengthscale, False)
    ) is not space:
        # Free the first mesh's Gram basis before the second is computed.
        del candidate
        settings, observations = _transfer(settings, observations, finer)
        candidate = select_model(settings, observations, is_exact)
    return _condition_candidate(candidate, trend, observations)


def _check_size(settings: Settings, count: int) -> None:
    kernel = settings.kernel
    limit, hint = MAX_OBSERVATIONS, "subsample them"
    if settings.engine == "dense":
        limit, hint = MAX_DENSE_POINTS, "use engine='auto'"
    elif count > MAX_DENSE_POINTS and not kernel.space.is_factorable and not kernel.width:
        limit, hint = MAX_DENSE_POINTS, "on a graph with such high fill-in, give the kernel modes=k"
    if count > limit:
        raise TooLargeError(f"{count:,} observations are more than the limit of {limit:,}; {hint}")


def _transfer(
    settings: Settings, observations: Observations, space: Space
) -> tuple[Settings, Observations]:
    if space is settings.kernel.space:
        return settings, observations
    sites = transfer_sites(observations.sites, space)
    return replace(settings, kernel=settings.kernel.with_space(space)), replace(
        observations, sites=sites
    )


def _needs_estimate(settings: Settings, observations: Observations) -> bool:
    """Return whether anything is to be estimated. Raise an error if it cannot be."""
    values = observations.values
    term_count = observations.basis.shape[1]
    remedies = settings.free_kernel_names
    if not isinstance(settings.noise_std, float):
        remedies.append("noise_std")
    if settings.likelihood == "student_t":
        remedies.append("likelihood='gaussian'")
    if settings.local_variance is True:
        remedies.append("local_variance=False")
    variation = np.minimum(np.ptp(values, axis=0), np.sqrt(observations.field_variances))
    is_constant = (variation <= _MIN_RELATIVE_VARIATION * np.abs(values).max(axis=0)).any()
    has_too_few = len(values) < max(3, term_count + 2)
    if not (has_too_few or is_constant):
        return bool(remedies)
    # The smoothness alone has a default that needs no observations.
    if remedies in ([], ["nu"]):
        return False
    cause = f"{len(values)} observation(s)" if has_too_few else "values that are all equal"
    if term_count > 1 and not has_too_few:
        cause += " once the covariates are fitted"
    raise InputError(f"nothing can be estimated from {cause}; give {', '.join(remedies)}")


def _condition_fixed(settings: Settings, trend: Trend, observations: Observations) -> Model:
    """Return the textbook posterior."""
    assert isinstance(settings.noise_std, float)
    transform = TRANSFORMS.get(settings.transform or "")
    latent = transform.apply(observations) if transform else observations
    kernel = settings.kernel.with_defaults()
    noise_variance = settings.noise_std**2
    solver = make_solver(kernel, latent.sites, noise_variance + latent.errors**2, settings.engine)
    process = ConditionedProcess(solver, latent.values, latent.basis)
    scales = np.ones(latent.values.shape[1])
    components = [Component(1.0, process, noise_variance, scales, 0.0)]
    return Model(
        kernel=kernel,
        noise_std=settings.noise_std,
        scales=scales,
        relative_errors={},
        log_marginal_likelihood=process.compute_log_likelihood(scales)
        + _compute_log_jacobian(transform, latent),
        observations=observations,
        transform=transform,
        latent=MixturePosterior(components, latent, trend, GAUSSIAN, ScaleField()),
    )


def _compute_log_jacobian(transform: Transform | None, latent: Observations) -> float:
    return transform.compute_log_jacobian(latent.values) if transform else 0.0


def _condition_candidate(candidate: Candidate, trend: Trend, observations: Observations) -> Model:
    posterior = candidate.posterior
    state = candidate.mode.state
    robust_fit = candidate.robust_fit
    latent = posterior.observations
    values = robust_fit.pseudo_observations.values if robust_fit else latent.values
    nodes = make_quadrature(posterior, candidate.mode)
    kernels = [posterior.make_kernel(node.theta) for node in nodes]
    kernel = kernels[0]
    is_profiled = posterior.profiles_scales and robust_fit is None

    components = []
    for node, own_kernel in zip(nodes, kernel.share_factors(kernels), strict=True):
        noise_variances = (robust_fit or posterior).compute_noise_variances(node.noise_variance)
        solver = make_solver(own_kernel, latent.sites, noise_variances, candidate.settings.engine)
        process = ConditionedProcess(solver, values, latent.basis)
        scales = np.full(values.shape[1], np.exp(node.log_scale_mean / 2))
        if is_profiled:
            scales *= _profile_scales(process) * np.exp(-node.best_log_scale / 2)
        # Each field determines its own scale alone.
        log_scale_variance = node.log_scale_variance * len(scales)
        components.append(
            Component(node.weight, process, node.noise_variance, scales, log_scale_variance)
        )

    # All observations determine the scale, even if only some determined the correlation.
    process = components[0].process
    scales = _profile_scales(process) if is_profiled else np.ones(values.shape[1])
    common_scale = float(np.exp(np.log(scales).mean()))
    if is_profiled:
        kernel = posterior.make_kernel(state.theta, common_scale**2)
    log_likelihood = (
        robust_fit.log_likelihood if robust_fit else process.compute_log_likelihood(scales)
    )
    mixture = MixturePosterior(
        components, latent, trend, robust_fit.likelihood if robust_fit else GAUSSIAN, ScaleField()
    )
    free_names = (
        list(kernel.parameters())
        if candidate.settings.selects_kernel
        else candidate.settings.free_kernel_names
    )
    return Model(
        kernel=kernel,
        noise_std=common_scale * float(np.sqrt(state.noise_variance)),
        scales=scales / common_scale,
        relative_errors=posterior.compute_relative_errors(candidate.mode, free_names),
        log_marginal_likelihood=log_likelihood + _compute_log_jacobian(candidate.transform, latent),
        observations=observations,
        transform=candidate.transform,
        latent=_add_local_variance(mixture, candidate),
    )


def _profile_scales(process: ConditionedProcess) -> Array:
    return np.sqrt(process.quadratic_forms / process.degrees_of_freedom)


def _add_local_variance(stationary: MixturePosterior, candidate: Candidate) -> MixturePosterior:
    """Estimate the local variance, if there is to be one, from the heaviest component's residuals.

    Where the field's variance is multiplied by a and the noise N is not, the covariance is locally
    `a (K + N / a)`. So the components are conditioned again, with that noise divided by a.
    """
    if (evidence := candidate.local_evidence) is None:
        return stationary
    observations = stationary.observations
    known_variances = observations.errors**2
    is_used = ~np.isnan(stationary.process.leave_one_out()[1])
    if candidate.robust_fit:
        is_used &= ~candidate.robust_fit.is_outlier
    has_fixed_noise = known_variances.any() or (
        not evidence.scales_noise and candidate.settings.noise_std != 0
    )

    def recondition(component: Component, factors: Array) -> Component:
        process = component.process
        noise_variances = process.solver.noise_variances
        fixed_variances = known_variances if evidence.scales_noise else noise_variances
        solver = process.solver.with_noise(noise_variances + fixed_variances * (1 / factors - 1))
        return component._replace(
            process=ConditionedProcess(solver, process.values, observations.basis)
        )

    heaviest = component = max(stationary.components, key=lambda component: component.weight)
    noise_variances = known_variances + component.noise_variance
    fixed_variances = known_variances if evidence.scales_noise else noise_variances
    for remaining_count in reversed(range(_LOCAL_NOISE_PASS_COUNT if has_fixed_noise else 1)):
        means, variances = component.process.leave_one_out()
        variances = (variances - component.process.solver.noise_variances).clip(0) + noise_variances
        errors = (observations.values - means) / component.scales
        residuals = Residuals(np.flatnonzero(is_used), errors[is_used], variances[is_used])
        field = estimate_local_variance(
            candidate.settings.kernel.space,
            observations.sites,
            evidence,
            residuals,
            fixed_variances,
        )
        if remaining_count:
            factors = field(observations.sites).expectation
            component = recondition(heaviest, factors)
    components = stationary.components
    if has_fixed_noise:
        components = [component if c is heaviest else recondition(c, factors) for c in components]
    return replace(stationary, components=components, scale_field=field)

"""Fitting one value column with the model that the main job's options specify."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meshkernels.errors import InputError
from meshkernels.gp.diagnostics import LeaveOneOut, score_leave_one_out
from meshkernels.gp.regressor import GaussianProcess
from meshkernels.gp.summaries import validate_thresholds
from meshkernels.gp.transforms import TRANSFORMS
from meshkernels.jobs.interpolate_inputs import LocatedTable, load_array, load_covariates
from meshkernels.jobs.interpolate_options import Options
from meshkernels.kernels.base import Kernel, Sum
from meshkernels.kernels.euclidean import Euclidean
from meshkernels.kernels.spectral import Matern
from meshkernels.spaces.base import Space


@dataclass(frozen=True)
class ColumnFit:
    """The Gaussian process of one value column, and the evidence for each kernel that was tried."""

    observations: LocatedTable
    process: GaussianProcess
    log_evidence: dict[str, float]
    threshold_outlier_lines: list[int]
    """The outliers past the threshold, because of which the likelihood is Gaussian."""

    @property
    def kernel_name(self) -> str:
        """The fitted kernel: "surface", "euclidean", "sum" of those, or "two_scales"."""
        return _get_kernel_name(self.process.kernel_)

    @cached_property
    def leave_one_out(self) -> LeaveOneOut | None:
        """The scores of each observation's prediction from the others."""
        return score_leave_one_out(self.process.model_)


def fit_column(space: Space, observations: LocatedTable, options: Options) -> ColumnFit:
    """Fit each kernel that `options` ask for, and return the fit with the highest evidence."""
    _check_transform_domain(observations, options.transform)
    kernels = _make_kernels(space, options)
    fits = [_fit_kernel(space, kernel, observations, options) for kernel in kernels]
    log_evidence = {name: value for fit in fits for name, value in fit.log_evidence.items()}
    best_fit = max(fits, key=lambda fit: log_evidence[fit.kernel_name])
    return replace(best_fit, log_evidence=log_evidence)


def _check_transform_domain(observations: LocatedTable, transform_name: str) -> None:
    """Name the first invalid value by its line, where the estimator would give an array's row."""
    if transform_name not in TRANSFORMS:
        return
    table = observations.table
    lower, upper = TRANSFORMS[transform_name].domain
    is_outside = observations.sites.valid & ((table.values <= lower) | (table.values >= upper))
    if is_outside.any():
        row = is_outside.argmax()
        raise InputError(
            f"--transform {transform_name} needs values strictly between {lower:g} and {upper:g}, "
            f"but {'vertex' if table.lines is table.points else 'line'} {table.lines[row]} has "
            f"{table.values[row]:g}"
        )


def _make_kernels(space: Space, options: Options) -> list[Kernel | Space]:
    """Return the estimator's `kernel` for each candidate. A space leaves it to the estimator."""
    if options.kernel == "auto" and not options.sets_surface_kernel:
        return [space]
    if options.kernel == "euclidean":
        options.reject(["stretch"], "is for the kernel along the surface")
        return [Euclidean(space, **options.parameters)]
    surface = Matern(
        space,
        **options.parameters,
        solver=options.solver,
        stretch=None if options.stretch is None else load_array(space, options.stretch),
        extend_boundary="auto" if options.extend_boundary else False,
    )
    if options.kernel == "best":
        return [surface, Euclidean(space, **options.parameters), surface + Euclidean(space)]
    return [surface + Euclidean(space) if options.kernel == "sum" else surface]


def _fit_kernel(
    space: Space, kernel: Kernel | Space, observations: LocatedTable, options: Options
) -> ColumnFit:
    table = observations.table
    process = GaussianProcess(
        kernel,
        options.noise_std,
        covariates=load_covariates(space, options),
        engine=options.engine,
        likelihood=options.likelihood,
        transform=None if options.transform == "none" else options.transform,
        local_variance=(
            "auto" if options.local_variance == "auto" else options.local_variance == "on"
        ),
    )
    process.fit(observations.sites, table.values, table.errors)
    threshold_outlier_lines = []
    if options.has_threshold:
        thresholds = validate_thresholds(options.above, options.below)
        process, rows = process.select_threshold_fit(*thresholds)
        threshold_outlier_lines = table.lines[rows].tolist()
    if isinstance(kernel, Kernel):
        free_count = sum(value is None for value in kernel.parameters().values())
    else:
        free_count = len(process.kernel_.parameters())
    # Schwarz's approximation penalizes a sum's extra parameters.
    log_evidence = process.log_marginal_likelihood_ - free_count * np.log(process.n_readings_) / 2
    name = _get_kernel_name(process.kernel_)
    return ColumnFit(observations, process, {name: log_evidence}, threshold_outlier_lines)


def _get_kernel_name(kernel: Kernel) -> str:
    if isinstance(kernel, Sum):
        return "sum" if isinstance(kernel.parts[1], Euclidean) else "two_scales"
    return "euclidean" if isinstance(kernel, Euclidean) else "surface"

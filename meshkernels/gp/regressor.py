"""Gaussian process regression, as a scikit-learn estimator."""

import copy
import warnings
from dataclasses import replace
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array, Seed
from meshkernels.errors import InputError
from meshkernels.gp import summaries
from meshkernels.gp.experimental_design import select_candidates
from meshkernels.gp.fitting import fit_model
from meshkernels.gp.likelihoods import GAUSSIAN
from meshkernels.gp.model import Model
from meshkernels.gp.observations import select_observations
from meshkernels.gp.settings import (
    EngineName,
    LikelihoodName,
    LocalVarianceChoice,
    Settings,
    TransformName,
)
from meshkernels.gp.solvers.selection import SOLVER_CLASSES
from meshkernels.gp.summaries import Estimate, Gradient, Share
from meshkernels.gp.transforms import TRANSFORMS
from meshkernels.gp.trend import Trend
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.hyperparameters import HyperparameterSpec, Prior
from meshkernels.kernels.sampler import allocate_samples
from meshkernels.kernels.spectral import Matern
from meshkernels.memory import require_memory
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import Field
from meshkernels.spaces.sites import Points, Sites, evaluate_valid_sites
from meshkernels.spaces.spacing import compute_spacing
from meshkernels.spaces.stencil import make_gradient_stencil
from meshkernels.validation import as_count, as_positive, check_choice


class GaussianProcess(RegressorMixin, BaseEstimator):
    """Regression with the model `value = trend(x) + f(x) + noise`, where `f ~ GP(0, kernel)`.

    Intervals include the uncertainty of the trend and of the hyperparameters. A mesh that is too
    coarse for the observations is refined internally. Each "auto" needs decisive evidence to depart
    from the stationary model, `likelihood="gaussian", transform=None, local_variance=False`.

    Parameters
    ----------
    kernel : Kernel or Space
        The prior covariance. Its hyperparameters that are None or a `Prior` are estimated. For a
        space, the data choose `Matern`, the sum of two, or `Matern + Euclidean`.
    noise_std : float, Prior or None
        The noise's standard deviation, in the units of the transformed values. None estimates it.
    mean : {"constant", "zero"}
        Whether the trend has an unknown constant.
    covariates : array_like of shape (vertex_count, covariate_count) or callable, optional
        Further terms of the trend: values at the vertices, or a function of positions.
    engine : {"auto", "dense", "woodbury", "iterative"}
        The covariance solver. "auto" selects it by size.
    likelihood : {"auto", "gaussian", "student_t"}
        The noise's distribution. With Student's t, outliers are down-weighted.
    transform : {"auto", None, "log", "logit"}
        The function of the values that is modeled. Predictions are in the values' own units.
    local_variance : {"auto", True, False}
        Whether the variance varies over the space.

    Attributes
    ----------
    kernel_ : Kernel
        The kernel with its estimates. Its `space` may be a refinement of the given one.
    noise_std_ : float
        The noise's standard deviation, beyond any known errors.
    likelihood_ : str
        The likelihood that was used.
    transform_ : str or None
        The transform that was used. `kernel_`, `noise_std_` and `coefficients_` are on its scale.
    standard_errors_ : dict
        The standard error of each estimated hyperparameter, by name.
    mean_ : float
        The trend's constant, in the values' units.
    coefficients_, coefficient_errors_ : ndarray of shape (covariate_count,)
        The covariates' coefficients, and their standard errors.
    log_marginal_likelihood_ : float
        The log marginal likelihood of the values, with a constant variance; the restricted one if
        there is a trend.
    engine_ : str
        The solver that was used.
    scales_ : ndarray of shape (field_count,)
        Each field's standard deviations, relative to those of `kernel_` and `noise_std_`.
    n_readings_, n_skipped_, n_repeated_ : int
        The numbers of observations used, of rows skipped, and of copied rows.
    """

    def __init__(
        self,
        kernel: Kernel | Space,
        noise_std: HyperparameterSpec = None,
        mean: Literal["constant", "zero"] = "constant",
        *,
        covariates: Field | None = None,
        engine: EngineName = "auto",
        likelihood: LikelihoodName = "auto",
        transform: TransformName = "auto",
        local_variance: LocalVarianceChoice = "auto",
    ) -> None:
        self.kernel = kernel
        self.noise_std = noise_std
        self.mean = mean
        self.covariates = covariates
        self.engine = engine
        self.likelihood = likelihood
        self.transform = transform
        self.local_variance = local_variance

    def fit(
        self,
        points: Points | None = None,
        values: ArrayLike | None = None,
        errors: ArrayLike | None = None,
        *,
        X: Points | None = None,
        y: ArrayLike | None = None,
    ) -> Self:
        """Estimate the free hyperparameters, and condition on the observations.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.
        values : array_like of shape (n,) or (n, field_count)
            The observed values. Rows with a NaN are skipped. Several fields share one kernel, each
            at its own scale, and results then gain a last axis for them.
        errors : float or array_like of shape (n,), optional
            Known standard errors. An observation's noise variance is `errors² + noise_std²`.
        X, y : array_like, optional
            scikit-learn's names for `points` and `values`.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If an argument is invalid, or the observations cannot determine the hyperparameters.
        TooLargeError
            If the fit would exceed a size limit or the free memory.
        """
        points, values = resolve_fit_arguments(points, values, X, y, "values")
        settings = self._validate_settings()
        space = settings.kernel.space
        sites = space.locate(points)
        if points is None:
            values = space.expand_masked(values)
            errors = None if errors is None else space.expand_masked(errors)
        trend = Trend(space, self.mean == "constant", self.covariates)
        observations = select_observations(sites, values, errors, trend(sites), settings.noise_std)
        if self.likelihood == "student_t" and observations.values.shape[1] > 1:
            raise InputError(
                "likelihood='student_t' needs a fit for each field; "
                f"got values of shape {observations.values.shape}"
            )
        trend = trend.standardize(observations.basis)
        observations = replace(observations, basis=observations.basis @ trend.basis_transform)
        return self._set_fitted_model(fit_model(settings, trend, observations), settings)

    def _validate_settings(self) -> Settings:
        if not isinstance(self.kernel, Kernel | Space):
            raise InputError(
                f"kernel must be a space, or a kernel such as Matern(space); got {self.kernel!r}"
            )
        check_choice(self.mean, "mean", ("constant", "zero"))
        check_choice(self.engine, "engine", ("auto", *SOLVER_CLASSES))
        check_choice(self.likelihood, "likelihood", ("auto", "gaussian", "student_t"))
        check_choice(self.transform, "transform", ("auto", None, *TRANSFORMS))
        if not isinstance(self.local_variance, bool | np.bool_):
            check_choice(self.local_variance, "local_variance", ("auto", True, False))
        kernel = Matern(self.kernel) if isinstance(self.kernel, Space) else self.kernel
        if kernel.transform not in (None, self.transform):
            raise InputError(
                f"kernel was fitted to the {kernel.transform} of its values, so it needs "
                f"transform={kernel.transform!r}; got transform={self.transform!r}"
            )
        noise_std = self._validate_noise_std()
        if self.likelihood == "student_t" and noise_std == 0:
            raise InputError("likelihood='student_t' needs noise_std above zero, or None; got 0")
        return Settings(
            kernel=copy.deepcopy(kernel),
            noise_std=noise_std,
            engine=self.engine,
            likelihood=self.likelihood,
            transform=self.transform,
            local_variance="auto" if self.local_variance == "auto" else bool(self.local_variance),
            selects_kernel=isinstance(self.kernel, Space),
        )

    def _validate_noise_std(self) -> HyperparameterSpec:
        if self.noise_std is None or isinstance(self.noise_std, Prior):
            return self.noise_std
        if np.size(self.noise_std) > 1:
            raise InputError(
                f"noise_std must be one number; got {np.size(self.noise_std)}. "
                "Pass one for each observation as fit(errors=...)"
            )
        return as_positive(self.noise_std, "noise_std", allow_zero=True)

    def _set_fitted_model(self, model: Model, settings: Settings) -> Self:
        self.model_ = model
        self._settings = settings
        self._gaussian_fit: GaussianProcess | None = None
        self.likelihood_ = model.latent.likelihood.name
        self.transform_ = model.transform.name if model.transform else None
        self.kernel_ = model.kernel.with_transform(self.transform_)
        self.noise_std_ = model.noise_std
        self.scales_ = model.scales
        estimates = {**model.kernel.parameters(), "noise_std": model.noise_std}
        self.standard_errors_ = {
            name: error * estimates[name] for name, error in model.relative_errors.items()
        }
        coefficients = model.latent.compute_coefficients()
        constant_count = int(model.trend.has_constant)
        constant = coefficients.mean[:constant_count].sum(axis=0)
        self.mean_ = _squeeze_fields(
            model.transform.inverse(constant) if model.transform else constant
        )
        self.coefficients_ = _squeeze_fields(coefficients.mean[constant_count:])
        self.coefficient_errors_ = _squeeze_fields(coefficients.std[constant_count:])
        self.log_marginal_likelihood_ = model.log_marginal_likelihood
        self.engine_ = model.latent.process.solver.name
        row_indices = model.observations.row_indices
        self.n_readings_ = len(model.observations.values)
        self.n_skipped_ = int((row_indices < 0).sum())
        self.n_repeated_ = len(row_indices) - self.n_readings_ - self.n_skipped_
        return self

    def _get_model(self) -> Model:
        check_is_fitted(self)
        return self.model_

    @property
    def local_variance_(self) -> Array | None:
        """The variance at each vertex, relative to the stationary model's; None if it is constant.

        On an analytic space, it is given for each row of the observations.
        """
        model = self._get_model()
        if not model.latent.scale_field.is_uncertain:
            return None
        if np.isfinite(model.space.mode_count):
            return self.predict_local_variance()
        observations = model.observations
        return observations.scatter_to_rows(self.predict_local_variance(observations.sites))

    def predict_local_variance(self, points: Points | None = None) -> Array:
        """Predict the factor by which the variance differs from the stationary model's.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.

        Returns
        -------
        ndarray of shape (n,)
            The factor's posterior mean, which is 1 without a local variance.
        """
        model = self._get_model()
        scale_field = model.latent.scale_field
        return evaluate_valid_sites(model.locate(points), lambda x: scale_field(x).expectation)

    @overload
    def predict(
        self,
        points: Points | None = ...,
        return_std: Literal[False] = ...,
        include_noise: bool = ...,
    ) -> Array: ...
    @overload
    def predict(
        self, points: Points | None = ..., *, return_std: Literal[True], include_noise: bool = ...
    ) -> tuple[Array, Array]: ...
    @overload
    def predict(
        self, points: Points | None = ..., *, return_cov: Literal[True], include_noise: bool = ...
    ) -> tuple[Array, Array]: ...
    def predict(
        self,
        points: Points | None = None,
        return_std: bool = False,
        include_noise: bool = False,
        *,
        return_cov: bool = False,
    ) -> Array | tuple[Array, Array]:
        """Predict the field.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.
        return_std : bool
            Whether to return the standard deviation too.
        include_noise : bool
            Whether to predict a new observation, which has noise, instead of the field.
        return_cov : bool
            Whether to return the covariance matrix too, instead of the standard deviation.

        Returns
        -------
        mean : ndarray of shape (n,)
            The posterior mean, in the values' units. NaN at an unused vertex.
        std : ndarray of shape (n,)
            The posterior standard deviation, if `return_std` is true.
        covariance : ndarray of shape (n, n)
            The posterior covariance, if `return_cov` is true.

        Raises
        ------
        InputError
            If both `return_std` and `return_cov` are true.
        TooLargeError
            If the covariance matrix would not fit in memory.
        """
        model = self._get_model()
        if return_std and return_cov:
            raise InputError("return_std and return_cov are both true; expected at most one")
        sites = model.locate(points)
        if return_cov:
            return self._predict_covariance(sites, include_noise)
        if not return_std and not (include_noise and model.transform):
            means = evaluate_valid_sites(sites, model.posterior.compute_means, len(model.scales))
            return _squeeze_fields(means)
        marginals = model.posterior.compute_marginals(sites, include_noise)
        mean = _squeeze_fields(marginals.mean)
        return (mean, _squeeze_fields(marginals.std)) if return_std else mean

    def _predict_covariance(self, sites: Sites, include_noise: bool) -> tuple[Array, Array]:
        count = len(sites)
        field_count = len(self.scales_)
        task = f"a covariance matrix of {count:,} points"
        byte_count = 64 * count * (count * field_count + self.n_readings_)
        require_memory(byte_count, task, "use fewer points, or return_std or sample()")
        mean = np.full((count, field_count), np.nan)
        covariance = np.full((count, count, field_count), np.nan)
        if sites.valid.any():
            moments = self.model_.posterior.compute_covariance(sites[sites.valid], include_noise)
            mean[sites.valid], covariance[np.ix_(sites.valid, sites.valid)] = moments
        return _squeeze_fields(mean), _squeeze_fields(covariance)

    def predict_interval(
        self, points: Points | None = None, level: float = 0.95, include_noise: bool = False
    ) -> tuple[Array, Array]:
        """Compute the central credible interval, from the posterior's own quantiles.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.
        level : float
            The probability of the interval.
        include_noise : bool
            Whether it is of a new observation, which has noise, instead of the field.

        Returns
        -------
        lower, upper : ndarray of shape (n,)
            Its ends, in the values' units. They need not be symmetric about the mean.
        """
        model = self._get_model()
        levels = summaries.compute_interval_levels(level)
        marginals = model.posterior.compute_marginals(model.locate(points), include_noise)
        lower, upper = (_squeeze_fields(marginals.compute_quantile(end)) for end in levels)
        return lower, upper

    def sample(self, n: int = 1, points: Points | None = None, rng: Seed = None) -> Array:
        """Sample fields from the posterior.

        Parameters
        ----------
        n : int
            The number of samples.
        points : array_like, optional
            Vertex indices or positions; by default, every vertex.
        rng : int or numpy.random.Generator, optional
            The seed or the generator.

        Returns
        -------
        ndarray of shape (n, point_count)
            The samples, without noise.
        """
        model = self._get_model()
        sites = model.locate(points)
        samples = allocate_samples(n, sites, len(model.scales))
        if sites.valid.any():
            for indices, values in model.posterior.sample_chunks(n, sites[sites.valid], rng):
                samples[np.ix_(indices, sites.valid)] = values
        return _squeeze_fields(samples)

    def leave_one_out(self) -> tuple[Array, Array]:
        """Predict each observation from all the others, without estimating again.

        Returns
        -------
        mean, std : ndarray of shape (n,)
            The predictive moments, noise included, for each row given to `fit`. NaN if skipped.

        Raises
        ------
        InputError
            If there are no more observations than the trend has terms.
        """
        model = self._get_model()
        count, term_count = model.observations.basis.shape
        if count <= term_count:
            raise InputError(
                f"leave_one_out needs more observations than the trend has terms ({term_count}); "
                f"got {count}"
            )
        marginals = model.posterior.leave_one_out()
        mean = model.observations.scatter_to_rows(marginals.mean)
        std = model.observations.scatter_to_rows(marginals.std)
        return _squeeze_fields(mean), _squeeze_fields(std)

    def outliers(self, level: float = 0.95) -> Array:
        """Flag the observations that are too far from what the others predict.

        Parameters
        ----------
        level : float
            The probability that none is flagged if the model is right, by Bonferroni's bound.

        Returns
        -------
        ndarray of bool, shape (n,)
            A flag for each row given to `fit`.
        """
        model = self._get_model()
        tail_probability = summaries.compute_interval_levels(level)[0] / self.n_readings_
        is_outlier = model.latent.find_outliers(tail_probability)
        return _squeeze_fields(model.observations.scatter_to_rows(is_outlier, False))

    def gradient(self, points: Points | None = None, scale: float | None = None) -> Gradient:
        """Predict the field's gradient along the space, at a spatial scale.

        It is the slope of the plane that fits the field by least squares, with the weight
        `(1 − d² / scale²)²` at each geodesic distance d below `scale`.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices or positions; by default, every vertex.
        scale : float, optional
            In the space's units of length. By default, the observations' spacing: the median
            distance to the third-nearest. Zero gives the gradient at the space's own resolution,
            which for ν ≤ 1 has no limit under refinement.

        Returns
        -------
        Gradient
            Its mean (point_count, dimension) and covariances, in value per unit of length.

        Raises
        ------
        InputError
            If no point is valid, `scale` is negative, or the space has no positions.
        """
        model = self._get_model()
        sites = model.locate(points)
        if not sites.valid.any():
            raise InputError(f"none of the {len(sites)} points is valid on the space")
        if scale is None:
            scale = compute_spacing(model.observations.sites)
        scale = as_positive(scale, "scale", allow_zero=True)
        stencil = make_gradient_stencil(sites[sites.valid], scale, lambda x: model.locate(x).valid)
        shape = len(sites), len(model.scales), stencil.component_count
        mean = np.full(shape, np.nan)
        covariance = np.full((*shape, stencil.component_count), np.nan)
        mean[sites.valid], covariance[sites.valid] = model.posterior.compute_moments(stencil)
        return Gradient(_squeeze_fields(mean, axis=1), _squeeze_fields(covariance, axis=1), scale)

    def average(self, region: Field | None = None, level: float = 0.95) -> Estimate:
        """Estimate the field's area-weighted mean over a region.

        Parameters
        ----------
        region : array_like of shape (vertex_count,) or callable, optional
            A boolean or a weight for each vertex, or such a function of positions; by default, the
            whole space.
        level : float
            The probability of the credible interval.

        Returns
        -------
        Estimate
            In the values' units.

        Raises
        ------
        InputError
            If the region is empty or has a negative weight.
        """
        model = self._get_model()
        levels = summaries.compute_interval_levels(level)
        marginals = model.posterior.compute_functional(*summaries.make_quadrature(model, region))
        results = [marginals.mean, marginals.std, *map(marginals.compute_quantile, levels)]
        return Estimate(*map(_squeeze_fields, results))

    def probability(
        self,
        points: Points | None = None,
        *,
        above: float | None = None,
        below: float | None = None,
    ) -> Array:
        """Compute the pointwise probability that the field is past a threshold, or between two.

        If outliers were down-weighted automatically and one is past the threshold, it may be a real
        pit or peak. The Gaussian fit is then used instead, with a warning that names the rows.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.
        above, below : float, optional
            The thresholds, in the values' units. At least one is needed.

        Returns
        -------
        ndarray of shape (n,)
            `P(above < f < below)` at each point.

        Raises
        ------
        InputError
            If there is no threshold, or `above` is not less than `below`.
        """
        thresholds = summaries.validate_thresholds(above, below)
        model = self._get_threshold_model(*thresholds)
        marginals = model.posterior.compute_marginals(model.locate(points))
        return _squeeze_fields(marginals.compute_probability(*thresholds))

    def select_threshold_fit(self, lower: float, upper: float) -> tuple[GaussianProcess, Array]:
        """Return the fit to use for thresholds, and the rows of down-weighted values between them.

        One observation cannot tell an error from a narrow pit. So if there are such rows, and the
        user did not ask for Student's t, the fit is the Gaussian one.
        """
        model = self._get_model()
        if model.latent.likelihood == GAUSSIAN or self._settings.likelihood != "auto":
            return self, np.zeros(0, np.int64)
        observations = model.observations
        values = observations.scatter_to_rows(observations.values[:, 0])
        rows = np.flatnonzero(self.outliers() & (lower < values) & (values < upper))
        if not len(rows):
            return self, rows
        if self._gaussian_fit is None:
            kernel = self._settings.kernel
            if kernel.space is not model.kernel.space:
                kernel = kernel.with_space(model.kernel.space)
            settings = replace(self._settings, kernel=kernel, likelihood="gaussian")
            estimator = copy.copy(self).set_params(likelihood="gaussian")
            gaussian_model = fit_model(settings, model.trend, observations)
            self._gaussian_fit = estimator._set_fitted_model(gaussian_model, settings)
        return self._gaussian_fit, rows

    def _get_threshold_model(self, lower: float, upper: float) -> Model:
        estimator, rows = self.select_threshold_fit(lower, upper)
        if len(rows):
            warnings.warn(
                f"the outliers in rows {np.array2string(rows, threshold=20, separator=', ')} are "
                "past the threshold and may be real, so the Gaussian fit is used. If they are "
                "errors, remove them or pass likelihood='student_t'",
                stacklevel=3,
            )
        return estimator.model_

    def share(
        self,
        region: Field | None = None,
        *,
        above: float | None = None,
        below: float | None = None,
        level: float = 0.95,
        draws: int = 1000,
        rng: Seed = 0,
    ) -> Share:
        """Estimate the fraction of a region's area in which the field is past a threshold.

        Parameters
        ----------
        region : array_like of shape (vertex_count,) or callable, optional
            As for `average`.
        above, below : float, optional
            As for `probability`, which also says which fit is used.
        level : float
            The probability of the credible interval.
        draws : int
            The number of posterior samples, at least 2.
        rng : int or numpy.random.Generator, optional
            Their seed or generator.

        Returns
        -------
        Share
            The fraction's summary, and the probability that it is above zero.
        """
        lower, upper = summaries.validate_thresholds(above, below)
        summaries.compute_interval_levels(level)
        model = self._get_threshold_model(lower, upper)
        sites, weights = summaries.make_quadrature(model, region)
        chunks = model.posterior.sample_chunks(as_count(draws, "draws", 2), sites, rng)
        fractions = np.vstack([weights @ ((lower < f) & (f < upper)) for _, f in chunks])
        results = [*summaries.summarize_samples(fractions, level), np.mean(fractions > 0, axis=0)]
        return Share(*map(_squeeze_fields, results))

    def suggest(
        self, count: int = 1, candidates: Points | None = None, region: Field | None = None
    ) -> Array:
        """Choose the points at which further observations most reduce a region's mean variance.

        Parameters
        ----------
        count : int
            The number of points.
        candidates : array_like, optional
            Vertex indices or positions to choose from; by default, the region's vertices, or random
            points on an analytic space.
        region : array_like of shape (vertex_count,) or callable, optional
            As for `average`.

        Returns
        -------
        ndarray of shape (count,) or (count, dimension)
            Rows of `candidates`, best first. By default, positions; on a graph, node indices.

        Raises
        ------
        InputError
            If there are fewer than `count` valid candidates.
        """
        model = self._get_model()
        sites, weights = summaries.make_quadrature(model, region)
        if candidates is None:
            candidates = model.space.make_candidates(sites)
        if isinstance(candidates, Sites):
            raise InputError("candidates must be vertex indices or positions; got located sites")
        candidate_sites = model.locate(candidates)
        indices = select_candidates(
            model, as_count(count, "count"), candidate_sites, sites, weights
        )
        return np.asarray(candidates)[indices]


def resolve_fit_arguments(
    points: Points | None,
    targets: ArrayLike | None,
    X: Points | None,
    y: ArrayLike | None,
    name: str,
) -> tuple[Points | None, ArrayLike]:
    """Return the points and the targets, called `name`, whichever names they were passed under."""
    if points is not None and X is not None:
        raise InputError("fit got both points and X; expected one of them")
    if targets is None and y is not None:
        targets = y
    elif targets is None or y is not None:
        raise InputError(f"fit needs exactly one of {name} and y")
    return (X if points is None else points), targets


def _squeeze_fields(results: Array, axis: int = -1) -> Any:
    """Remove the axis of the fields, if there is only one."""
    return results.take(0, axis) if results.shape[axis] == 1 else results

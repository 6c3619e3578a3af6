"""Classifying vertices and nodes, with probabilities."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array
from meshkernels.gp.regressor import GaussianProcess, resolve_fit_arguments
from meshkernels.gp.settings import EngineName
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.hyperparameters import HyperparameterSpec
from meshkernels.labels import decode_labels, encode_labels, fit_inverse_temperature
from meshkernels.spaces.fields import Field
from meshkernels.spaces.sites import Points, evaluate_valid_sites


class GaussianProcessClassifier(ClassifierMixin, BaseEstimator):
    """Classification by Gaussian process regression on each class's indicator.

    Let the regression have the mean μ, the standard deviation σ and the constant trend m, and let
    ρ be its posterior variance over its prior variance. Class c then has the probability
    `softmax(s (μ_c − ρ m_c) / σ + ρ log n_c)`, where n counts its labels, plus one. The inverse
    temperature s best predicts each label from the others (Rasmussen and Williams, 2006, 6.5).

    Parameters
    ----------
    kernel : Kernel
        The prior covariance of each indicator.
    noise_std, covariates, engine : optional
        As for `GaussianProcess`.
    unlabeled : object
        The label that marks a point with no class, as NaN does.

    Attributes
    ----------
    classes_, class_counts_ : ndarray of shape (class_count,)
        The distinct labels, sorted, and how often each occurs.
    process_ : GaussianProcess
        The regression.
    sharpness_ : float
        The inverse temperature s.
    """

    def __init__(
        self,
        kernel: Kernel,
        noise_std: HyperparameterSpec = None,
        *,
        covariates: Field | None = None,
        engine: EngineName = "auto",
        unlabeled: Any = -1,
    ) -> None:
        self.kernel = kernel
        self.noise_std = noise_std
        self.covariates = covariates
        self.engine = engine
        self.unlabeled = unlabeled

    def fit(
        self,
        points: Points | None = None,
        labels: ArrayLike | None = None,
        *,
        X: Points | None = None,
        y: ArrayLike | None = None,
    ) -> Self:
        """Fit the regression and the inverse temperature.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.
        labels : array_like of shape (n,)
            Numbers or text.
        X, y : array_like, optional
            scikit-learn's names for `points` and `labels`.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If there are fewer than two classes, or the labels are continuous.
        """
        points, labels = resolve_fit_arguments(points, labels, X, y, "labels")
        self.classes_, indices = encode_labels(labels, self.unlabeled)
        indicators = np.where(indices[:, None] < 0, np.nan, np.eye(len(self.classes_))[indices])
        self.process_ = GaussianProcess(
            self.kernel,
            self.noise_std,
            covariates=self.covariates,
            engine=self.engine,
            likelihood="gaussian",
            transform=None,
            local_variance=False,
        ).fit(points, indicators)
        if points is None:
            indicators = np.asarray(self.process_.model_.space.expand_masked(indicators))
        mean, std = self.process_.leave_one_out()
        is_used = ~np.isnan(mean[:, 0])
        self.class_counts_ = indicators[is_used].sum(axis=0)
        scores, offsets = self._compute_logit_terms(points, mean, std)
        self.sharpness_ = fit_inverse_temperature(
            scores[is_used], indicators[is_used], offsets[is_used]
        )
        return self

    def _compute_logit_terms(
        self, points: Points | None, mean: Array, std: Array
    ) -> tuple[Array, Array]:
        """Return the term that the inverse temperature multiplies, and the other."""
        process = self.process_
        model = process.model_
        # Variances are those of the first field, in the units of `kernel_`.
        field_variance = process.scales_[0] ** 2
        compute_variances = model.latent.compute_prior_variances
        prior = evaluate_valid_sites(model.locate(points), compute_variances, len(model.scales))
        prior = prior[:, :1] / field_variance
        variances = std[:, :1] ** 2 / field_variance
        noise_variance = model.latent.compute_noise_variances()[0] / field_variance
        fractions = ((variances - noise_variance) / prior.clip(1e-300)).clip(0, 1)
        center = process.mean_ if self.covariates is None else 0
        scores = (mean - fractions * center) / np.sqrt(variances).clip(1e-9)
        return scores, fractions * np.log(self.class_counts_ + 1)

    def predict_proba(self, points: Points | None = None) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.

        Returns
        -------
        ndarray of shape (n, class_count)
            In the order of `classes_`. NaN at an unused vertex.
        """
        check_is_fitted(self)
        sites = self.process_.model_.locate(points)
        mean, std = self.process_.predict(sites, return_std=True, include_noise=True)
        scores, offsets = self._compute_logit_terms(sites, mean, std)
        return special.softmax(self.sharpness_ * scores + offsets, axis=1)

    def predict(self, points: Points | None = None) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        points : array_like, optional
            Vertex indices (n,) or positions (n, dimension); by default, every vertex.

        Returns
        -------
        ndarray of shape (n,)
            The labels, with `unlabeled` at an unused vertex.
        """
        return decode_labels(self.predict_proba(points), self.classes_, self.unlabeled)

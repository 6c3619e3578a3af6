"""Manifold regularization (Belkin, Niyogi and Sindhwani, 2006)."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.affinity import GraphKind
from meshkernels.geometry.neighbors import NeighborSearch
from meshkernels.geometry.repeats import group_repeated_rows
from meshkernels.geometry.weighted_affinity import MIN_RANKED_ROWS, estimate_density
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.spectral import Matern, SpectralKernel
from meshkernels.labels import check_labels, decode_labels, encode_labels, fit_inverse_temperature
from meshkernels.learning import model_selection
from meshkernels.learning.deformation import Deformation
from meshkernels.learning.gram import Gram
from meshkernels.learning.inputs import (
    get_coordinates,
    has_repeats,
    is_fitted_to_matrix,
    locate_sites,
    resolve_space,
    validate_new_rows,
)
from meshkernels.learning.penalties import Penalty, build_hessian_operator, make_laplacian_penalty
from meshkernels.parallel.threads import make_slices
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.validation import as_count, as_float_array, as_positive, check_choice

_MAX_EXACT_POINTS = 3000
_DEFAULT_CENTER_COUNT = 1000
_MAX_CHUNK_ENTRIES = 2**25


class _ManifoldRegularizer(BaseEstimator, ABC):
    """With n points in all, the fitted function f minimizes

        mean loss + ambient · ‖f‖² + intrinsic / n² · fᵀ P f.

    Parameters
    ----------
    kernel : str, callable or Kernel, optional
        The kernel whose norm is `‖f‖`: a name or a function `k(X, Y)` as in scikit-learn, or a
        `Kernel` on the fitted space. The default is "rbf" for a data matrix, and Matérn on a space.
    gamma : float, optional
        The coefficient of a named kernel. For "rbf" it is in inverse length units squared, and by
        default the bandwidth is the radius of ten neighbors among 500 of the points.
    ambient : float, optional
        The weight of the norm. None selects it by leave-one-out cross-validation.
    intrinsic : float, optional
        The weight of the penalty, which may be zero. None selects it likewise.
    penalty : {"laplacian", "hessian"}
        The matrix P: `L (D⁻¹L)^(power−1)`, or the squared second derivatives along the manifold.
    power : int
        The power of the Laplacian penalty.
    n_neighbors : int, optional
        The neighbor count for a data matrix: by default 10, or down to 6 below 200 rows.
    graph : str
        The `kind` of `NeighborGraph` for a data matrix.
    n_centers : int, optional
        The number of Nyström centers: by default all of up to 3,000 points, and otherwise 1,000.
    unlabeled : object
        The value in `y` that marks an unlabeled point for a classifier. The regressor uses NaN.

    Attributes
    ----------
    ambient_, intrinsic_ : float
        The weights that were used.
    kernel_ : str, callable or Kernel
        The kernel that was used. A `Kernel` is a copy.
    gamma_ : float or None
        The `gamma` that was used.
    model_ : estimator
        The scikit-learn linear model on the deformed features.
    space_ : DiscreteSpace
        The fitted space, or the neighbor graph of the data matrix.
    classes_ : ndarray of shape (class_count,)
        The sorted classes, in a classifier.
    offset_ : float
        The constant that is added to f, in the regressor.
    """

    # Converts the weights that are selected for the squared loss to the estimator's loss.
    _WEIGHT_SCALE: ClassVar[float] = 1

    def __init_subclass__(cls, **options: Any) -> None:
        # Each estimator's docstring ends in the shared description of the parameters.
        super().__init_subclass__(**options)
        docstrings = [cls.__doc__, _ManifoldRegularizer.__doc__]
        cls.__doc__ = "\n\n".join(inspect.cleandoc(text or "") for text in docstrings)

    def __init__(
        self,
        kernel: str | Callable[[Array, Array], Array] | Kernel | None = None,
        *,
        gamma: float | None = None,
        ambient: float | None = None,
        intrinsic: float | None = None,
        penalty: str = "laplacian",
        power: int = 4,
        n_neighbors: int | None = None,
        graph: GraphKind = "weighted_knn",
        n_centers: int | None = None,
        unlabeled: Any = -1,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.ambient = ambient
        self.intrinsic = intrinsic
        self.penalty = penalty
        self.power = power
        self.n_neighbors = n_neighbors
        self.graph = graph
        self.n_centers = n_centers
        self.unlabeled = unlabeled

    @abstractmethod
    def _encode_targets(self, labels: ArrayLike) -> Array:
        """Return the least-squares targets, (points, columns), with NaN where unlabeled."""

    @abstractmethod
    def _fit_linear_model(self, features: Array, targets: Array, ridge: float) -> Any:
        """Return a fitted linear model that minimizes the summed loss plus `ridge · ‖w‖²`."""

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit f to the labeled points, with the penalty on all points.

        Parameters
        ----------
        X : array_like of shape (n, feature_count) or (n,), or DiscreteSpace
            The data matrix, or a mesh, a cloud or a graph. If `kernel` is a `Kernel`, `X` may be
            vertex indices on its space, which cross-validation can split; the other vertices are
            then unlabeled.
        y : array_like of shape (n,)
            The label of each row or vertex, or the marker of an unlabeled point.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter or `y` is invalid, or no point is labeled.
        TooLargeError
            If the features would not fit in memory.
        """
        check_choice(self.penalty, "penalty", ("laplacian", "hessian"))
        if isinstance(self.kernel, Kernel) and np.ndim(X) == 1:
            self.space_ = space = resolve_space(self, self.kernel.space)
            unknowns = space.unknowns[_validate_vertex_indices(X, space.size)]
        else:
            self.space_ = space = resolve_space(self, X)
            unknowns = space.unknowns
        targets = self._encode_targets(check_labels(y, len(unknowns)))
        labeled_rows = np.flatnonzero(~np.isnan(targets[:, 0]) & (unknowns >= 0))
        if not len(labeled_rows):
            raise InputError("y must label at least one used point; got none")
        if has_repeats(space):
            # The solvers stop at a tolerance, and would otherwise depend on the order of the rows.
            order = np.lexsort((*targets[labeled_rows].T, unknowns[labeled_rows]))
            labeled_rows = labeled_rows[order]
        targets = targets[labeled_rows]
        labeled = unknowns[labeled_rows]
        self._set_kernel(space)
        if isinstance(self.kernel_, Kernel):
            points: Any = space.locate(space.free)
        else:
            points = get_coordinates(space)[space.free]
        penalty = None if self.intrinsic == 0 else self._build_penalty(space)
        deformation = Deformation(self._gram, points, self._select_centers(labeled), penalty)
        features = deformation.compute_features(points[labeled])
        eigenvalues = deformation.penalty_eigenvalues
        ambient, intrinsic = self._choose_weights(labeled, features, eigenvalues, targets)
        self.ambient_ = ambient / len(labeled)
        self.intrinsic_ = intrinsic * len(space.free) ** 2 / len(labeled)

        shrinkage = (1 + intrinsic / ambient * eigenvalues) ** -0.5
        deformed = features * shrinkage
        # By the representer theorem, the solution is in the span of the labeled points' features.
        basis = np.linalg.qr(deformed.T).Q * shrinkage[:, None]
        scale = np.sqrt(np.mean(deformed**2) * len(shrinkage)) or 1.0
        self._centers = deformation.centers
        self._coefficients = deformation.compute_coefficients(basis / scale)
        self.model_ = self._fit_linear_model(features @ basis / scale, targets, ambient / scale**2)
        return self

    def _choose_weights(
        self, labeled: Array, features: Array, penalty_eigenvalues: Array, targets: Array
    ) -> tuple[float, float]:
        """Return the weights of `‖f‖²` and of `fᵀPf`, relative to the summed loss."""
        unknown_count = len(self.space_.free)
        ambient = intrinsic = None
        if self.ambient is not None:
            ambient = len(labeled) * as_positive(self.ambient, "ambient")
        if self.intrinsic is not None:
            weight = as_positive(self.intrinsic, "intrinsic", allow_zero=True)
            intrinsic = len(labeled) * weight / unknown_count**2
        elif has_repeats(self.space_) and unknown_count < MIN_RANKED_ROWS:
            # So few distinct rows have no smooth mode, and the penalty would erase their labels.
            intrinsic = 0
        arguments = features, penalty_eigenvalues, targets, ambient, intrinsic
        if has_repeats(self.space_):
            ambient, intrinsic = model_selection.choose_group_weights(labeled, *arguments)
        else:
            ambient, intrinsic = model_selection.choose_weights(*arguments)
        scale = self._WEIGHT_SCALE if self.ambient is None and not self.intrinsic else 1
        return scale * ambient, scale * intrinsic

    def _set_kernel(self, space: DiscreteSpace) -> None:
        kernel = self.kernel
        if kernel is None and is_fitted_to_matrix(self):
            kernel = "rbf"
        elif kernel is None:
            kernel = Matern(space, 1.5, space.lengths[1] / 5, refine=False)
        if isinstance(kernel, Kernel):
            if kernel.space is not space:
                raise InputError(
                    f"X must be the kernel's space, {kernel.space!r}, or vertex indices on it; "
                    "for a data matrix, pass a kernel name such as 'rbf'"
                )
            kernel = copy.deepcopy(kernel)
        elif not get_coordinates(space).size:
            raise InputError(f"kernel must be a Kernel on {space!r}, which has no positions")
        self.kernel_ = kernel
        self.gamma_ = self.gamma
        if kernel == "rbf" and self.gamma is None:
            self.gamma_ = 0.5 / self._estimate_bandwidth(space) ** 2
        self._gram = Gram(kernel, self.gamma_)

    def _estimate_bandwidth(self, space: DiscreteSpace) -> float:
        """Return the radius of ten neighbors among 500 points, which the centers can resolve."""
        vertices = space.free
        if has_repeats(space):
            vertices = vertices.repeat(space.multiplicities.astype(int))
        sample_size = max(self.n_centers or 0, _DEFAULT_CENTER_COUNT) // 2
        rows = get_coordinates(space)[np.random.default_rng(0).permutation(vertices)[:sample_size]]
        distinct_rows = np.unique(rows, axis=0)
        neighbor_count = min(getattr(space, "n_neighbors", 10), 10, len(distinct_rows) - 1)
        distances, _ = NeighborSearch(distinct_rows).find_nearest(distinct_rows, neighbor_count + 1)
        radius = np.median(distances[:, -1])
        groups = group_repeated_rows(rows) if has_repeats(space) else None
        if groups is not None:
            # On a lattice, ten distinct rows can span a gap between classes, while ten rows with
            # their copies can lie within one step. Take the geometric mean of the two radii.
            search = NeighborSearch(rows[groups.first_indices])
            bandwidths = estimate_density(search, groups, neighbor_count).bandwidths
            radius = np.sqrt(radius * np.median(bandwidths[groups.group_indices]))
        return float(radius) or 1.0

    def _select_centers(self, labeled: Array) -> Array:
        """Return random unknowns, of which the first, up to a quarter, are `labeled` ones."""
        unknown_count = len(self.space_.free)
        center_count = _DEFAULT_CENTER_COUNT if unknown_count > _MAX_EXACT_POINTS else unknown_count
        if self.n_centers is not None:
            center_count = as_count(self.n_centers, "n_centers")
        order = np.random.default_rng(0).permutation(unknown_count)
        if isinstance(self.kernel_, SpectralKernel):
            # On a component with no label f is zero, and round-off would determine its class.
            components = self.space_.pencil.component_labels
            order = order[np.isin(components[order], components[labeled])]
        labeled_centers = order[np.isin(order, labeled)][: center_count // 4]
        return np.append(labeled_centers, order[~np.isin(order, labeled_centers)])[:center_count]

    def _build_penalty(self, space: DiscreteSpace) -> Penalty:
        if self.penalty == "laplacian":
            scale = space.prolongation[space.free].data
            return make_laplacian_penalty(space.pencil, as_count(self.power, "power"), scale)
        points = get_coordinates(space)
        if not points.size:
            raise InputError(f"penalty='hessian' requires positions, and {space!r} has none")
        dim = getattr(space, "manifold_dim", space.dim)
        hessian = build_hessian_operator(points[space.free], dim, self.n_neighbors or 10)
        return Penalty([], sparse.csr_array(hessian.T @ hessian))

    def _evaluate_model(self, X: Any, method_name: str) -> Array:
        """Call the linear model's method on the features at `X`, with NaN at unused vertices."""
        check_is_fitted(self)
        space = self.space_
        if is_fitted_to_matrix(self) and X is not None:
            points: Any = validate_new_rows(self, X)
            is_valid = np.ones(len(points), bool)
        else:
            sites = locate_sites(space, X)
            is_valid = sites.valid
            points = sites[is_valid]
            if not isinstance(self.kernel_, Kernel):
                points = space.get_vertex_weights(points) @ get_coordinates(space)
        if not len(points):
            raise InputError(f"X must have at least one point on a used vertex of {space!r}")
        method = getattr(self.model_, method_name)
        chunks = make_slices(len(points), 1 + _MAX_CHUNK_ENTRIES // self._coefficients.shape[1])
        chunk_outputs = [
            method(self._gram.matmul(points[rows], self._centers, self._coefficients))
            for rows in chunks
        ]
        outputs = np.full((len(is_valid), *chunk_outputs[0].shape[1:]), np.nan)
        outputs[is_valid] = np.concatenate(chunk_outputs)
        return outputs


def _validate_vertex_indices(values: ArrayLike, vertex_count: int) -> Array:
    indices = np.asarray(values)
    if indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= vertex_count)).any():
        raise InputError(f"a 1-D X must be integers in [0, {vertex_count}); got {indices!r:.60}")
    return indices


class LapRLSRegressor(RegressorMixin, _ManifoldRegularizer):
    """Laplacian regularized least squares for regression, with NaN for an unlabeled point.

    With `intrinsic=0` it is kernel ridge regression. Unless `ambient` is given, f is added to the
    labels' mean, `offset_`.
    """

    def _encode_targets(self, labels: ArrayLike) -> Array:
        values = as_float_array(labels, "y")
        if np.isinf(values).any():
            raise InputError("y contains infinity; expected finite values, or NaN if unlabeled")
        is_labeled = ~np.isnan(values)
        is_centered = self.ambient is None and is_labeled.any()
        self.offset_ = float(values[is_labeled].mean()) if is_centered else 0.0
        return values[:, None] - self.offset_

    def _fit_linear_model(self, features: Array, targets: Array, ridge: float) -> Any:
        return Ridge(ridge, fit_intercept=False, solver="svd").fit(features, targets[:, 0])

    def predict(self, X: Any = None) -> Array:
        """Predict the value, `f + offset_`.

        Parameters
        ----------
        X : array_like, optional
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.
            By default, the fitted points.

        Returns
        -------
        ndarray of shape (n,)
            The values, in the units of `y`. NaN at an unused vertex.
        """
        return self._evaluate_model(X, "predict") + self.offset_


class _Classifier(ClassifierMixin, _ManifoldRegularizer):
    def _encode_targets(self, labels: ArrayLike) -> Array:
        self.classes_, indices = encode_labels(labels, self.unlabeled)
        return np.where(indices[:, None] < 0, np.nan, 2 * np.eye(len(self.classes_))[indices] - 1)

    def decision_function(self, X: Any = None) -> Array:
        """Evaluate the score of each class.

        Parameters
        ----------
        X : array_like, optional
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.
            By default, the fitted points.

        Returns
        -------
        ndarray of shape (n, class_count) or (n,)
            The scores; with two classes, only that of the second. NaN at an unused vertex.
        """
        return self._evaluate_model(X, "decision_function")

    def _compute_class_scores(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.outer(scores, [-1, 1]) if scores.ndim == 1 else scores

    def predict(self, X: Any = None) -> Array:
        """Predict the class with the highest score.

        Parameters
        ----------
        X : array_like, optional
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.
            By default, the fitted points.

        Returns
        -------
        ndarray of shape (n,)
            The classes; `unlabeled` at an unused vertex.
        """
        return decode_labels(self._compute_class_scores(X), self.classes_, self.unlabeled)


class LapRLSClassifier(_Classifier):
    """Laplacian regularized least squares on targets of ±1, for each class against the rest."""

    def _fit_linear_model(self, features: Array, targets: Array, ridge: float) -> Any:
        scores = model_selection.predict_leave_one_out(features, targets, np.array([ridge]))[0]
        self._inverse_temperature = 2 * fit_inverse_temperature(2 * scores, (targets + 1) / 2)
        model = RidgeClassifier(ridge, fit_intercept=False, solver="svd")
        return model.fit(features, targets.argmax(axis=1))

    def predict_proba(self, X: Any = None) -> Array:
        """Predict probabilities, as a softmax with a temperature fitted to leave-one-out scores.

        Parameters
        ----------
        X : array_like, optional
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.
            By default, the fitted points.

        Returns
        -------
        ndarray of shape (n, class_count)
            The probability of each of `classes_`. NaN at an unused vertex.
        """
        return special.softmax(self._compute_class_scores(X) * self._inverse_temperature, axis=1)


class LapSVC(_Classifier):
    """The Laplacian support vector classifier, with a hinge loss for each pair of classes.

    With `intrinsic=0` it is scikit-learn's `SVC`.
    """

    def _fit_linear_model(self, features: Array, targets: Array, ridge: float) -> Any:
        model = SVC(C=1 / (2 * ridge), kernel="linear", break_ties=True)
        return model.fit(features, targets.argmax(axis=1))


class LapLogisticRegression(_Classifier):
    """Manifold regularization with the multinomial logistic loss.

    With `intrinsic=0` it is kernel logistic regression.
    """

    _WEIGHT_SCALE = 0.02

    def _fit_linear_model(self, features: Array, targets: Array, ridge: float) -> Any:
        model = LogisticRegression(alpha=2 * ridge, solver="newton-cg", tol=1e-7, max_iter=500)
        return model.fit(features, targets.argmax(axis=1))

    def predict_proba(self, X: Any = None) -> Array:
        """Predict the class probabilities of the logistic model.

        Parameters
        ----------
        X : array_like, optional
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.
            By default, the fitted points.

        Returns
        -------
        ndarray of shape (n, class_count)
            The probability of each of `classes_`. NaN at an unused vertex.
        """
        return self._evaluate_model(X, "predict_proba")

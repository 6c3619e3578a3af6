"""Label propagation by Poisson's equation."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array
from meshkernels.geometry.affinity import GraphKind
from meshkernels.labels import check_labels, decode_labels, encode_labels
from meshkernels.learning.inputs import (
    extend_to_rows,
    has_repeats,
    is_fitted_to_matrix,
    locate_sites,
    resolve_space,
    validate_new_rows,
)
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.poisson import solve_laplace
from meshkernels.spaces.fields import evaluate_field
from meshkernels.spaces.neighbor_graph import NeighborGraph

# The mean difference between a node's highest and lowest logit, in each component.
_MEAN_LOGIT_RANGE = 4


class PoissonLearning(ClassifierMixin, BaseEstimator):
    """Label propagation that stays accurate with one label per class (Calder et al., 2020).

    In Poisson's equation, each labeled node is a source of its class and a sink of the others.
    Fixing its value instead would give a spike there, and a constant elsewhere.

    Parameters
    ----------
    n_neighbors : int, optional
        The neighbor count for a data matrix: by default 10, or down to 6 below 200 rows.
    graph : str
        The `kind` of `NeighborGraph` for a data matrix.
    unlabeled : object
        The value in `y` that marks an unlabeled point.

    Attributes
    ----------
    classes_ : ndarray of shape (class_count,)
        The sorted classes.
    label_distributions_ : ndarray of shape (n, class_count)
        The class scores of the fitted rows or vertices. A component with no labels has the class
        frequencies, and an unused vertex has NaN.
    transduction_ : ndarray of shape (n,)
        Their predicted classes.
    space_ : DiscreteSpace
        The fitted space, or the neighbor graph of the data matrix.
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        graph: GraphKind = "weighted_knn",
        unlabeled: Any = -1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.graph = graph
        self.unlabeled = unlabeled

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Propagate the labels to every row or vertex.

        Parameters
        ----------
        X : array_like of shape (n, feature_count) or DiscreteSpace
            The data matrix, or a mesh, a cloud or a graph.
        y : array_like of shape (n,)
            The class of each row or vertex, or `unlabeled`.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If `y` has the wrong shape, is continuous, or has fewer than two classes.
        """
        space = resolve_space(self, X)
        self.classes_, class_indices = encode_labels(check_labels(y, space.size), self.unlabeled)
        # A Dirichlet boundary would absorb the sources, and its vertices would get no label.
        neumann_space = space.with_free_rim()
        unknowns = neumann_space.unknowns
        is_labeled = (class_indices >= 0) & (unknowns >= 0)
        class_counts = np.zeros((neumann_space.pencil.size, len(self.classes_)))
        np.add.at(class_counts, (unknowns[is_labeled], class_indices[is_labeled]), 1)
        if has_repeats(space):
            # A source is no stronger than the number of rows that its node counts as.
            label_counts = class_counts.sum(axis=1).clip(1)
            class_counts *= np.minimum(space.multiplicities / label_counts, 1)[:, None]
        scores = _propagate_labels(neumann_space.pencil, class_counts)
        self.space_ = space
        unused_row = np.full(len(self.classes_), np.nan)
        self.label_distributions_ = np.vstack([scores, unused_row])[unknowns]
        self.transduction_ = decode_labels(self.label_distributions_, self.classes_, self.unlabeled)
        return self

    def predict_proba(self, X: Any = None) -> Array:
        """Predict class scores that sum to one. They are not calibrated probabilities.

        Parameters
        ----------
        X : array_like, optional
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.
            By default, the fitted points.

        Returns
        -------
        ndarray of shape (n, class_count)
            The score of each of `classes_`. NaN at an unused vertex.
        """
        check_is_fitted(self)
        space = self.space_
        if X is None or X is space:
            return self.label_distributions_.copy()
        if is_fitted_to_matrix(self):
            assert isinstance(space, NeighborGraph)
            return extend_to_rows(space, self.label_distributions_, validate_new_rows(self, X))
        return evaluate_field(self.label_distributions_, space, locate_sites(space, X), "scores")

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
        return decode_labels(self.predict_proba(X), self.classes_, self.unlabeled)


def _propagate_labels(pencil: Pencil, class_counts: Array) -> Array:
    """Return normalized class scores from the labels' `class_counts`, both (unknowns, classes)."""
    components = pencil.component_labels
    component_counts = np.zeros((components.max() + 1, class_counts.shape[1]))
    np.add.at(component_counts, components, class_counts)
    component_counts[~component_counts.any(axis=1)] = class_counts.sum(axis=0)
    frequencies = (component_counts / component_counts.sum(axis=1, keepdims=True))[components]
    label_counts = class_counts.sum(axis=1, keepdims=True)
    loads = class_counts - frequencies * label_counts
    potentials = solve_laplace(pencil, np.full(loads.shape, np.nan), loads)
    mean_ranges = np.bincount(components, np.ptp(potentials, axis=1)) / np.bincount(components)
    scales = mean_ranges[components, None]
    logits = _MEAN_LOGIT_RANGE * potentials / np.where(scales > 0, scales, 1)
    scores = special.softmax(np.where(frequencies > 0, logits, -np.inf), axis=1)
    scores = np.where(scales > 0, scores, frequencies)
    return np.divide(class_counts, label_counts, out=scores, where=label_counts > 0)

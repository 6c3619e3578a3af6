"""Spectral embeddings, with an out-of-sample extension."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.adjacency import scale_weights
from meshkernels.geometry.affinity import GraphKind
from meshkernels.learning.inputs import (
    extend_to_rows,
    is_fitted_to_matrix,
    locate_sites,
    resolve_space,
    validate_new_rows,
)
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.fields import evaluate_field
from meshkernels.spaces.graph import make_unchecked_graph
from meshkernels.spaces.neighbor_graph import NeighborGraph
from meshkernels.validation import as_count, as_positive

# Nyström's extension divides a mode by 1 − λ, which is clipped here to bound the amplification.
_MIN_TRANSITION_EIGENVALUE = 0.1
_MIN_NEIGHBOR_WEIGHT = 0.05


class _Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_components: int

    def _reweight_graph(self, graph: NeighborGraph) -> tuple[DiscreteSpace, Array | None]:
        """Return the graph to embed, and the factor on each node's edge weights, if any."""
        return graph, None

    def _compute_mode_scales(self, eigenvalues: Array) -> Array:
        return np.ones(len(eigenvalues))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows of a matrix, or the vertices of a space.

        Parameters
        ----------
        X : array_like of shape (n, feature_count) or DiscreteSpace
            The data matrix, or a mesh, a cloud or a graph.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If a parameter is invalid, or there are at most `n_components` distinct points.
        """
        self.space_ = space = resolve_space(self, X)
        self._node_scales = None
        if isinstance(space, NeighborGraph) and is_fitted_to_matrix(self):
            space, self._node_scales = self._reweight_graph(space)
        node_indices = np.arange(space.size) if space is self.space_ else self.space_.unknowns
        if as_count(self.n_components, "n_components") >= space.mode_count:
            raise InputError(
                f"n_components is {self.n_components}; expected less than the number of "
                f"distinct points, n_samples = {space.mode_count}"
            )
        spectrum = space.spectrum(self.n_components + 1)
        self.eigenvalues_ = spectrum.values[1:]
        self._n_features_out = self.n_components
        modes = spectrum.vectors[node_indices, 1:] * np.sqrt(space.volume)
        self.embedding_ = modes * self._compute_mode_scales(self.eigenvalues_)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the coordinates of the fitted points.

        Parameters
        ----------
        X : array_like of shape (n, feature_count) or DiscreteSpace
            The data matrix, or a mesh, a cloud or a graph.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n, n_components)
            A copy of `embedding_`.
        """
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Array:
        """Embed new rows by Nyström's extension, or points of the fitted space by interpolation.

        Parameters
        ----------
        X : array_like
            Rows (n, feature_count) after a fit to a matrix; otherwise vertex indices or positions.

        Returns
        -------
        ndarray of shape (n, n_components)
            The coordinates.
        """
        check_is_fitted(self)
        space = self.space_
        if is_fitted_to_matrix(self):
            assert isinstance(space, NeighborGraph)
            rows = validate_new_rows(self, X)
            mode_scales = 1 / np.maximum(1 - self.eigenvalues_, _MIN_TRANSITION_EIGENVALUE)
            return extend_to_rows(space, self.embedding_, rows, mode_scales, self._node_scales)
        return evaluate_field(self.embedding_, space, locate_sites(space, X), "the embedding")


class LaplacianEigenmaps(_Embedding):
    """Embed by the first nonconstant eigenfunctions, each with a mean square of one.

    Parameters
    ----------
    n_components : int
        The number of coordinates.
    n_neighbors : int, optional
        The neighbor count for a data matrix: by default 10, or down to 6 below 200 rows.
    graph : str
        The `kind` of `NeighborGraph` for a data matrix. Its random-walk Laplacian is used.

    Attributes
    ----------
    embedding_ : ndarray of shape (n, n_components)
        The coordinates of the fitted rows or vertices.
    eigenvalues_ : ndarray of shape (n_components,)
        The Laplacian's eigenvalue for each coordinate.
    space_ : DiscreteSpace
        The fitted space, or the neighbor graph of the data matrix.
    """

    def __init__(
        self, n_components: int = 2, n_neighbors: int | None = None, *, graph: GraphKind = "knn"
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.graph = graph


class DiffusionMap(_Embedding):
    """Embed so that Euclidean distance is diffusion distance, truncated to `n_components` modes.

    Each mode is scaled by `|1 − λ|^time` for a data matrix, and by `exp(−λ time)` for a space.

    Parameters
    ----------
    n_components : int
        The number of coordinates.
    n_neighbors : int, optional
        The neighbor count for a data matrix: by default 10, or down to 6 below 200 rows.
    time : float, optional
        For a data matrix, the number of random-walk steps, by default 1. For a space, the diffusion
        time in length units squared, by default the reciprocal of the last eigenvalue.
    alpha : float
        For a data matrix, each edge weight is divided by both endpoints' degrees to this power.
        1 removes the effect of the sampling density.
    graph : str
        The `kind` of `NeighborGraph` for a data matrix.

    Attributes
    ----------
    embedding_ : ndarray of shape (n, n_components)
        The coordinates of the fitted rows or vertices.
    eigenvalues_ : ndarray of shape (n_components,)
        The Laplacian's eigenvalue λ for each coordinate.
    space_ : DiscreteSpace
        The fitted space, or the neighbor graph of the data matrix.
    """

    def __init__(
        self,
        n_components: int = 2,
        n_neighbors: int | None = None,
        *,
        time: float | None = None,
        alpha: float = 1.0,
        graph: GraphKind = "gaussian",
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.time = time
        self.alpha = alpha
        self.graph = graph

    def _reweight_graph(self, graph: NeighborGraph) -> tuple[DiscreteSpace, Array | None]:
        # Outliers beyond the bandwidth keep weak edges to their neighbors, or each of them would
        # get a localized eigenvector.
        knn_graph = NeighborGraph(graph.points, "knn", graph.n_neighbors, laplacian="unnormalized")
        self_loops = sparse.eye_array(len(graph.free), format="csr")
        weights = graph.affinities.maximum(_MIN_NEIGHBOR_WEIGHT * knn_graph.affinities + self_loops)
        if graph.has_repeats:
            weights = scale_weights(weights, graph.edge_scales)
        degrees = weights.sum(axis=1) / graph.multiplicities
        node_scales = degrees ** -as_positive(self.alpha, "alpha", allow_zero=True)
        reweighted = make_unchecked_graph(scale_weights(weights, node_scales), "random_walk")
        return reweighted, node_scales[graph.unknowns]

    def _compute_mode_scales(self, eigenvalues: Array) -> Array:
        time = None if self.time is None else as_positive(self.time, "time", allow_zero=True)
        if is_fitted_to_matrix(self):
            return np.abs(1 - eigenvalues) ** (1 if time is None else time)
        return np.exp(-eigenvalues * (1 / (eigenvalues[-1] or 1) if time is None else time))

"""scikit-learn's Isomap and locally linear embedding, fitted to the distinct rows of a matrix."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from sklearn import manifold
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.neighbors import NeighborSearch
from meshkernels.geometry.repeats import group_repeated_rows

_FLOAT_DTYPES = (np.float64, np.float32)


class _DistinctRowsMixin(TransformerMixin, BaseEstimator):
    """Keeps the copies of a row from filling its neighborhood."""

    def _fit_distinct_rows(self, rows: Array, parameters: dict[str, Any]) -> Any:
        """Return scikit-learn's estimator with these `parameters`, fitted to distinct `rows`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Embed the rows of a matrix, so that equal rows have equal coordinates.

        Parameters
        ----------
        X : array_like of shape (n, feature_count)
            The data matrix.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        InputError
            If rows repeat, and at most `n_components` are distinct.
        """
        self._distinct_model = groups = None
        if not sparse.issparse(X) and getattr(self, "metric", None) != "precomputed":
            rows = check_array(X, dtype=_FLOAT_DTYPES, ensure_all_finite=False, estimator=self)
            groups = group_repeated_rows(rows)
        if groups is None:
            super().fit(X)
            return self
        self._validate_params()
        distinct_count = len(groups.first_indices)
        if self.n_components >= distinct_count:
            raise InputError(
                f"n_components is {self.n_components}; expected less than the number of "
                f"distinct rows, {distinct_count}"
            )
        parameters = self.get_params()
        if self.n_neighbors is not None:
            parameters["n_neighbors"] = min(self.n_neighbors, distinct_count - 1)
        self._distinct_rows = rows[groups.first_indices]
        model = self._fit_distinct_rows(rows[groups.first_indices], parameters)
        for name, value in vars(model).items():
            if name.endswith("_"):
                setattr(self, name, value)
        validate_data(self, X, skip_check_array=True)
        self._distinct_model = model
        self.embedding_ = model.embedding_[groups.group_indices]
        self._n_features_out = self.embedding_.shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the coordinates of the fitted rows.

        Parameters
        ----------
        X : array_like of shape (n, feature_count)
            The data matrix.
        y : None
            Ignored.

        Returns
        -------
        ndarray of shape (n, n_components)
            The attribute `embedding_`.
        """
        return self.fit(X).embedding_

    def transform(self, X: Any) -> Array:
        """Embed new rows.

        Parameters
        ----------
        X : array_like of shape (n, feature_count)
            The data matrix.

        Returns
        -------
        ndarray of shape (n, n_components)
            The coordinates.
        """
        check_is_fitted(self)
        model = self._distinct_model
        if model is None:
            return super().transform(X)
        rows = validate_data(self, X, dtype=_FLOAT_DTYPES, accept_sparse="csr", reset=False)
        rows = rows.toarray() if sparse.issparse(rows) else rows
        nearest_indices = model.nbrs_.kneighbors(rows, 1, return_distance=False)[:, 0]
        is_new = (self._distinct_rows[nearest_indices] != rows).any(axis=1)
        coordinates = model.embedding_[nearest_indices]
        if is_new.any():
            coordinates[is_new] = model.transform(rows[is_new])
        return coordinates


class Isomap(_DistinctRowsMixin, manifold.Isomap):
    """Embed by `sklearn.manifold.Isomap`, with equal rows counted once.

    If rows repeat, `nbrs_` and `dist_matrix_` cover the distinct rows, and under the Euclidean
    metric a row is joined to every other that is as near as its last neighbor.

    Parameters
    ----------
    n_neighbors : int or None
        The number of neighbors of each row, or None to use `radius`.
    radius : float, optional
        The distance within which rows are neighbors, in the units of the data.
    n_components : int
        The number of coordinates.
    eigen_solver, tol, max_iter : optional
        The eigensolver and its stopping rule, as in scikit-learn.
    path_method, neighbors_algorithm, n_jobs : optional
        The shortest-path method, the neighbor search and its job count, as in scikit-learn.
    metric, p, metric_params : optional
        The distance between rows, as in scikit-learn.

    Attributes
    ----------
    embedding_ : ndarray of shape (n, n_components)
        The coordinates of the fitted rows. scikit-learn's other attributes are set too.
    """

    def _fit_distinct_rows(self, rows: Array, parameters: dict[str, Any]) -> Any:
        model = manifold.Isomap(**parameters).fit(rows)
        if model.n_neighbors is None or model.nbrs_.effective_metric_ != "euclidean":
            return model
        neighbors = NeighborSearch(rows.astype(float)).find_tied_neighbors(None, model.n_neighbors)
        if (neighbors.fractions == 1).all():
            return model
        edges = neighbors.distances, (neighbors.rows, neighbors.columns)
        graph = sparse.csr_array(edges, model.dist_matrix_.shape)
        distances = csgraph.shortest_path(graph, directed=False)
        # Between components, the paths that scikit-learn completed the graph with remain.
        np.copyto(model.dist_matrix_, distances, where=np.isfinite(distances))
        model.embedding_ = model.kernel_pca_.fit_transform(-0.5 * model.dist_matrix_**2)
        return model


class LocallyLinearEmbedding(_DistinctRowsMixin, manifold.LocallyLinearEmbedding):
    """Embed by `sklearn.manifold.LocallyLinearEmbedding`, with equal rows counted once.

    Parameters
    ----------
    n_neighbors : int
        The number of neighbors of each row.
    n_components : int
        The number of coordinates.
    reg : float
        The regularization, relative to the trace of each local covariance matrix.
    eigen_solver, tol, max_iter : optional
        The eigensolver and its stopping rule, as in scikit-learn.
    method, hessian_tol, modified_tol : optional
        The variant of the algorithm and its tolerances, as in scikit-learn.
    neighbors_algorithm, random_state, n_jobs : optional
        The neighbor search, the eigensolver's seed and the job count, as in scikit-learn.

    Attributes
    ----------
    embedding_ : ndarray of shape (n, n_components)
        The coordinates of the fitted rows. scikit-learn's other attributes are set too.
    """

    def _fit_distinct_rows(self, rows: Array, parameters: dict[str, Any]) -> Any:
        return manifold.LocallyLinearEmbedding(**parameters).fit(rows)

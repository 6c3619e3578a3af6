"""Spectral clustering."""

from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from meshkernels.arrays import Array, Seed
from meshkernels.errors import InputError
from meshkernels.geometry.affinity import GraphKind
from meshkernels.geometry.neighbors import NeighborSearch
from meshkernels.geometry.weighted_affinity import MIN_RANKED_ROWS
from meshkernels.learning.inputs import get_coordinates, has_repeats, resolve_space
from meshkernels.learning.stability import Stability, compare_eigenspaces, perturb_pencil
from meshkernels.linalg.eigen.driver import compute_lowest_eigenpairs
from meshkernels.linalg.eigen.multilevel import approximate_eigenpairs
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.poisson import solve_laplace
from meshkernels.linalg.sparse import make_selection_matrix
from meshkernels.parallel.threads import guard_openmp
from meshkernels.spaces.graph import LAPLACIANS, Graph, Laplacian
from meshkernels.validation import as_count, check_choice

_MAX_EXACT_NODES = 20_000
_MAX_K_MEANS_ROWS = 20_000
_MIN_CLEAR_GAP_RATIO = 10
_MIN_STABLE_MARGIN = 0.1


class SpectralClustering(ClusterMixin, BaseEstimator):
    """Cluster by k-means on the first eigenvectors of a space, or of a matrix's neighbor graph.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters. By default, the eigengap selects it, from 2 to `max_clusters`.
    laplacian : {"random_walk", "normalized", "unnormalized"}
        The graph Laplacian. "normalized" scales each row of eigenvectors to unit length.
    n_neighbors : int, optional
        The neighbor count for a data matrix: by default 10, or down to 6 below 200 rows.
    graph : str
        The `kind` of `NeighborGraph` for a data matrix.
    max_clusters : int
        The largest number of clusters that the eigengap may select.
    min_share : float
        The smallest cluster, as a fraction in [0, 1) of the mean cluster size. Smaller components
        take the label of the nearest clustered point, or −1 on a graph without positions.
        Eigenvectors that are localized on fewer nodes, as on a pendant path, are skipped.
    random_state : int, numpy.random.RandomState or None
        The seed of k-means.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        The cluster of each row or vertex, numbered from the largest; −1 if it has none.
    n_clusters_ : int
        The number of clusters.
    eigenvalues_ : ndarray
        The eigenvalues that were considered, ascending, without those of localized eigenvectors.
    space_ : DiscreteSpace
        The fitted space, or the neighbor graph of the data matrix.
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        laplacian: Laplacian = "random_walk",
        n_neighbors: int | None = None,
        graph: GraphKind = "knn",
        max_clusters: int = 20,
        min_share: float = 0.1,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.laplacian = laplacian
        self.n_neighbors = n_neighbors
        self.graph = graph
        self.max_clusters = max_clusters
        self.min_share = min_share
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of a matrix, or the vertices of a space.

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
            If a parameter is invalid, or `n_clusters` exceeds the number of distinct points.
        """
        check_choice(self.laplacian, "laplacian", LAPLACIANS)
        if not 0 <= self.min_share < 1:
            raise InputError(f"min_share must be in [0, 1); got {self.min_share!r}")
        if self.n_clusters is None:
            max_count = as_count(self.max_clusters, "max_clusters", 2)
        else:
            max_count = as_count(self.n_clusters, "n_clusters")
        # The normalized Laplacian has the random walk's eigenvectors, up to a scaling of the rows.
        self._kind: Laplacian = "random_walk" if self.laplacian == "normalized" else self.laplacian
        self.space_ = space = resolve_space(self, X, self._kind)
        if isinstance(space, Graph) and space.laplacian != self._kind:
            pencil = space.build_pencil(self._kind)
        else:
            pencil = space.pencil
        if self.n_clusters is not None and max_count > pencil.size:
            noun = "distinct points" if has_repeats(space) else "points"
            raise InputError(f"n_clusters is {max_count}, but there are only {pencil.size} {noun}")
        # A graph caps the multiplicity of a row with very many copies, so that the other clusters
        # stay large beside it. Such a row may itself be a cluster: either measure of size counts.
        size_measures = np.ones((1, pencil.size))
        if has_repeats(space):
            size_measures = np.array([space.multiplicities, np.bincount(space.unknowns)])
        self._is_clustered = self._select_large_components(pencil, size_measures, max_count)
        self._size_measures = size_measures[:, self._is_clustered]
        self._pencil = pencil if self._is_clustered.all() else pencil.restrict(self._is_clustered)

        values, vectors, delocalized = self._compute_eigenpairs(max_count)
        self.eigenvalues_ = values[delocalized]
        self.n_clusters_ = max_count
        if self.n_clusters is None:
            self.n_clusters_ = self._choose_cluster_count(self.eigenvalues_)
        selected = delocalized[: self.n_clusters_]
        self._vectors = vectors[:, selected]
        self._mode_count = int(selected[-1]) + 1
        skipped_vectors = np.delete(vectors[:, : self._mode_count], selected, axis=1)
        skipped_mass = self._pencil.mass * (skipped_vectors**2).sum(axis=1)
        fractions = self._size_measures[0] / self._size_measures[0].sum()
        self._is_localized = skipped_mass > 5 * self._mode_count * fractions
        labels = self._label_small_components(self._run_k_means(self.n_clusters_))
        self.labels_ = self._map_to_vertices(labels, -1)
        return self

    def _select_large_components(
        self, pencil: Pencil, size_measures: Array, cluster_count: int
    ) -> Array:
        """Return the mask of unknowns whose component is large by any of `size_measures`."""
        is_large = np.zeros(pencil.size, bool)
        for measure in size_measures:
            sizes = np.bincount(pencil.component_labels, measure)
            mean_size = np.inf if self.n_clusters is None else measure.sum() / cluster_count
            min_size = self.min_share * min(sizes.max() / 2, mean_size)
            is_large |= (sizes >= min_size)[pencil.component_labels]
        has_too_few_rows = size_measures[-1, is_large].sum() <= cluster_count
        if has_too_few_rows or is_large.sum() < (self.n_clusters or 0):
            is_large[:] = True
        return is_large

    def _choose_cluster_count(self, values: Array) -> int:
        """Return the number of clusters for ascending eigenvalues `values`."""
        distinct_count = self._pencil.size
        if has_repeats(self.space_) and len(values) == distinct_count < MIN_RANKED_ROWS:
            # The eigengap after the last distinct row is not among `values`.
            has_clear_gap = (values[2:] > _MIN_CLEAR_GAP_RATIO * values[1:-1]).any()
            is_all_copies = self._size_measures[-1].min() >= MIN_RANKED_ROWS
            if is_all_copies and (distinct_count <= 3 or not has_clear_gap):
                return distinct_count
        return find_eigengap(values)

    def _compute_eigenpairs(self, cluster_count: int) -> tuple[Array, Array, Array]:
        """Return eigenpairs, and the indices of the first `cluster_count + 1` delocalized ones."""
        pencil = self._pencil
        mode_count = min(cluster_count + 1, pencil.size)
        is_graph = isinstance(self.space_, Graph)
        is_approximate = is_graph and pencil.size > _MAX_EXACT_NODES
        solve = approximate_eigenpairs if is_approximate else compute_lowest_eigenpairs
        min_participation = self.min_share / cluster_count if is_graph else 0
        fractions = self._size_measures / self._size_measures.sum(axis=1, keepdims=True)
        for oversampling in (1, 3, 9):
            values, vectors = solve(pencil, min(oversampling * mode_count, pencil.size))
            squares = vectors**2
            # The participation ratio of a set's indicator is the set's fraction of the nodes.
            participation = ((fractions @ squares) ** 2 / (fractions @ squares**2)).max(axis=0)
            is_delocalized = (participation >= min_participation) | (values == 0)
            if is_delocalized.sum() >= mode_count:
                break
        return values, vectors, np.sort(np.argsort(~is_delocalized, kind="stable")[:mode_count])

    def _normalize_rows(self, vectors: Array) -> Array:
        if self._is_localized.any():
            # Higher eigenvectors oscillate on a localized one's support: extend them harmonically.
            fixed_values = np.where(self._is_localized[:, None], np.nan, vectors)
            vectors = np.nan_to_num(solve_laplace(self._pencil, fixed_values))
        norms = np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
        if self.laplacian == "normalized":
            return vectors / norms
        # Clip the largest norms, or each outlier would attract a centroid.
        row_norms = norms[:, 0].repeat(self._size_measures[0].astype(int))
        max_norm = np.quantile(row_norms, 1 - self.min_share / vectors.shape[1])
        return vectors / np.maximum(norms, max_norm)

    def _run_k_means(self, cluster_count: int) -> Array:
        random_state = check_random_state(self.random_state)
        rows = self._normalize_rows(self._vectors)
        # Sorting first makes the initialization independent of the order of the nodes.
        order = np.argsort(np.linalg.norm(self._vectors, axis=1), kind="stable")
        subsample = random_state.permutation(order)[: max(_MAX_K_MEANS_ROWS, 100 * cluster_count)]
        weights = None
        if has_repeats(self.space_):
            weights = self._size_measures[0, subsample]
        elif not isinstance(self.space_, Graph):
            weights = self._pencil.mass[subsample] / self._pencil.mass.mean()
        k_means = KMeans(cluster_count, n_init=10, random_state=random_state)
        with guard_openmp():
            labels = k_means.fit(rows[subsample], sample_weight=weights).predict(rows)
        cluster_sizes = np.bincount(labels, self._size_measures[-1], cluster_count)
        cluster_order = np.argsort(-cluster_sizes, kind="stable")
        self._centroids = k_means.cluster_centers_[cluster_order]
        return np.argsort(cluster_order)[labels]

    def _label_small_components(self, labels: Array) -> Array:
        """Extend `labels` to all unknowns, from the nearest clustered point or else with -1."""
        is_clustered = self._is_clustered
        all_labels = np.full(len(is_clustered), -1)
        all_labels[is_clustered] = labels
        points = get_coordinates(self.space_)[self.space_.free]
        if points.size and not is_clustered.all():
            _, nearest = NeighborSearch(points[is_clustered]).find_nearest(points[~is_clustered], 1)
            all_labels[~is_clustered] = labels[nearest[:, 0]]
        return all_labels

    def _map_to_vertices(self, values: Array, fill_value: float) -> Array:
        return np.append(values, fill_value)[self.space_.unknowns]

    def _build_perturbed_pencil(self, perturbation: Any, rng: Seed) -> Pencil:
        space = self.space_
        if np.isscalar(perturbation):
            mass_is_degree = isinstance(space, Graph) and self._kind == "random_walk"
            return perturb_pencil(self._pencil, perturbation, mass_is_degree, rng)
        graph = Graph(perturbation.adjacency if isinstance(perturbation, Graph) else perturbation)
        if not isinstance(space, Graph) or graph.size != space.size:
            raise InputError(
                "a graph as perturbation requires a fit to a data matrix or a graph of its size; "
                f"got {graph.size:,} nodes after a fit to {space!r}"
            )
        membership = make_selection_matrix(space.unknowns, len(self._is_clustered))
        membership = membership[:, self._is_clustered]
        pencil = Graph(membership.T @ graph.adjacency @ membership, self._kind).pencil
        if self._kind == "unnormalized":
            return Pencil(pencil.stiffness, self._pencil.mass)
        return pencil

    def stability(self, perturbation: Any = 0.1, rng: Seed = 0) -> Stability:
        """Measure how a perturbation of the edge weights changes the eigenvectors and clusters.

        Parameters
        ----------
        perturbation : float, Graph or array_like of shape (n, n)
            The standard deviation of a random change in each weight's logarithm; or the perturbed
            graph, or its adjacency matrix.
        rng : int or numpy.random.Generator, optional
            The seed or the generator of a random perturbation.

        Returns
        -------
        Stability
            The Davis–Kahan bound, the true angle, and each vertex's margin.

        Raises
        ------
        InputError
            If `perturbation` is negative, or is a graph that does not match the fitted one.
        """
        check_is_fitted(self)
        perturbed_pencil = self._build_perturbed_pencil(perturbation, rng)
        gap, change, sine, perturbed_vectors = compare_eigenspaces(
            self._pencil, perturbed_pencil, self._vectors, self._mode_count
        )
        distances = cdist(self._normalize_rows(self._vectors), self._centroids)
        perturbed_distances = cdist(self._normalize_rows(perturbed_vectors), self._centroids)
        # The padding gives a single cluster a margin of 1.
        padded_distances = np.pad(distances, ((0, 0), (0, 1)), constant_values=1e300)
        nearest, second_nearest = np.sort(padded_distances)[:, :2].T
        margins = np.full(len(self._is_clustered), np.nan)
        margins[self._is_clustered] = (second_nearest - nearest) / (second_nearest + nearest)
        is_fragile = margins < _MIN_STABLE_MARGIN
        is_fragile[self._is_clustered] |= distances.argmin(1) != perturbed_distances.argmin(1)
        fragile = np.flatnonzero(self._map_to_vertices(is_fragile, 0))
        bound = 2 * change / gap if gap > 0 else np.inf
        return Stability(gap, change, bound, sine, self._map_to_vertices(margins, np.nan), fragile)


def find_eigengap(values: Array) -> int:
    """Return the number of clusters that ascending eigenvalues `values` indicate.

    It is the last k with `λₖ₊₁ / λₖ ≥ 10`, as after the zero eigenvalues of separate components;
    or else the k ≥ 2 at which that ratio most exceeds a surface's `k / (k − 1)` by Weyl's law.
    """
    if len(values) < 3:
        return len(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.nan_to_num(values[2:] / values[1:-1], nan=0)
    if not ratios.any():
        return len(values) - 1
    clear_gaps = np.flatnonzero(ratios >= _MIN_CLEAR_GAP_RATIO)
    counts = np.arange(2, len(values))
    return int(counts[clear_gaps[-1] if len(clear_gaps) else (ratios * (1 - 1 / counts)).argmax()])

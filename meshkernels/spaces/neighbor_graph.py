"""Graphs that join nearby data points, with Laplacians that approach the manifold's."""

from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry.adjacency import replace_data, scale_weights
from meshkernels.geometry.affinity import GRAPH_KINDS, AffinityRule, GraphKind
from meshkernels.geometry.neighbors import NeighborSearch, compute_ball_volume, estimate_volume
from meshkernels.geometry.repeats import (
    TIE_TOLERANCE,
    RowGroups,
    expand_matrix,
    group_repeated_rows,
)
from meshkernels.geometry.shortest_paths import compute_path_lengths
from meshkernels.geometry.weighted_affinity import TiedRule, estimate_density, limit_neighbor_count
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import build_laplacian, make_selection_matrix
from meshkernels.spaces.graph import LAPLACIANS, Graph, Laplacian
from meshkernels.validation import as_coordinates, as_count, as_positive, check_choice

type ScaledLaplacian = Literal["diffusion_map", "uniform"]
_SCALED_LAPLACIANS = get_args(ScaledLaplacian.__value__)
_BANDWIDTH_KINDS = ("epsilon", "gaussian")
# Relative. It keeps the pairs of a lattice that are exactly one bandwidth apart.
_BANDWIDTH_TOLERANCE = 1e-12
# The quantile of the kth neighbor distances that gives the default bandwidth.
_BANDWIDTH_QUANTILE = 0.6


class NeighborGraph(Graph):
    """A graph that connects nearby points.

    With r the distance, k `n_neighbors`, and σ a point's distance to its kth neighbor, `kind`
    connects:

    - "knn": points of which either is among the other's k nearest; "mutual": both are;
    - "epsilon": points within `bandwidth`;
    - "gaussian": with weight `exp(−r² / 2 bandwidth²)`, where that is at least `tolerance`;
    - "self_tuning": likewise with `exp(−r² / σᵢσⱼ)`;
    - "weighted_knn": as "knn", with `exp(−4r² / σᵢσⱼ)`, and half that if they are not mutual;
    - "b_matching": each point to exactly k others, with nearly the minimum total length.

    Parameters
    ----------
    points : array_like of shape (point_count, axis_count)
        Coordinates, in any one unit of length.
    kind : str, default "knn"
        One of the rules above.
    n_neighbors : int, optional
        The k above, below `point_count`. The default grows as the fourth root of `point_count`.
    bandwidth : float, optional
        For "epsilon" and "gaussian", a length to use instead of the one that k implies.
    laplacian : str, default "diffusion_map"
        One of the Laplacians of `Graph`, or one that converges to the Laplace–Beltrami operator:
        "diffusion_map" for any sampling density, or "uniform", which is `constant · (D − W)`, for
        uniform sampling.
    dim : int, optional
        The manifold's dimension. By default it is estimated.
    volume : float, optional
        The manifold's volume, in units of length to the power `dim`. By default it is estimated.
    tolerance : float, default 1e-3
        The smallest Gaussian weight, strictly between 0 and 1.
    merge_repeats : bool, default True
        Whether equal rows share one unknown, whose edges are weighted by their multiplicity.
        Otherwise each row is a separate node.

    Attributes
    ----------
    points : ndarray of shape (point_count, axis_count)
        The coordinates.
    n_neighbors : int
        The neighbor count in use.
    bandwidth : float or None
        The bandwidth in use, or None if each point has its own.
    affinities : scipy.sparse.csr_array of shape (unknown_count, unknown_count)
        The weights between the unknowns, before their multiplicities are applied.
    edge_scales : ndarray of shape (unknown_count,)
        The factor by which each unknown's multiplicity scales the weights of its edges.

    Raises
    ------
    InputError
        If a parameter is out of range, or `bandwidth` conflicts with `kind` or `n_neighbors`.
    TooLargeError
        If the edges would not fit in memory.
    """

    _stored_name = "NeighborGraph"
    affinities: Sparse
    """The weights between the unknowns, before their multiplicities are applied."""
    edge_scales: Array
    """The factor by which each unknown's multiplicity scales the weights of its edges."""

    def __init__(
        self,
        points: ArrayLike,
        kind: GraphKind = "knn",
        n_neighbors: int | None = None,
        bandwidth: float | None = None,
        *,
        laplacian: Laplacian | ScaledLaplacian = "diffusion_map",
        dim: int | None = None,
        volume: float | None = None,
        tolerance: float = 1e-3,
        merge_repeats: bool = True,
    ) -> None:
        check_choice(kind, "kind", GRAPH_KINDS)
        check_choice(laplacian, "laplacian", _SCALED_LAPLACIANS + LAPLACIANS)
        self.points = freeze_array(as_coordinates(points, "point"))
        self.size = size = len(self.points)
        if size < 2:
            raise InputError(f"points has {size} row; expected at least 2")
        if not 0 < tolerance < 1:
            raise InputError(f"tolerance is {tolerance}; expected a value strictly between 0 and 1")
        if bandwidth is not None and (kind not in _BANDWIDTH_KINDS or n_neighbors is not None):
            raise InputError(
                "bandwidth is for kind='epsilon' or 'gaussian' with n_neighbors=None; "
                f"got kind={kind!r} and n_neighbors={n_neighbors}"
            )
        if n_neighbors is not None and as_count(n_neighbors, "n_neighbors") >= size:
            raise InputError(f"n_neighbors is {n_neighbors}; expected fewer than the {size} points")
        self._groups = groups = group_repeated_rows(self.points) if merge_repeats else None
        self._search = NeighborSearch(
            self.points if groups is None else self.points[groups.first_indices]
        )
        self._merge_repeats = merge_repeats
        self._requested_neighborhood = {"n_neighbors": n_neighbors, "bandwidth": bandwidth}
        self._requested_dim = None if dim is None else as_count(dim, "dim")
        self._requested_volume = None if volume is None else as_positive(volume, "volume")
        self.kind = kind
        self.laplacian = laplacian
        self.nodes = range(size)
        self.data = {}
        self.source = None
        n_neighbors = n_neighbors or min(self._choose_neighbor_count(), size - 1)
        bandwidth = None if bandwidth is None else as_positive(bandwidth, "bandwidth")
        if groups is None:
            self._connect_rows(n_neighbors, bandwidth, tolerance)
        else:
            self._connect_groups(groups, n_neighbors, bandwidth, tolerance)
        freeze_array(self._reduced_weights.data)
        self.dim = self.manifold_dim if laplacian in _SCALED_LAPLACIANS else 0

    def _connect_rows(self, n_neighbors: int, bandwidth: float | None, tolerance: float) -> None:
        """Build the graph with a node for each row."""
        self.n_neighbors = n_neighbors
        if self.kind in _BANDWIDTH_KINDS and bandwidth is None:
            bandwidth = self._choose_bandwidth(self._search.sample_distances(n_neighbors)[:, -1])
        self.bandwidth = bandwidth
        self._rule = AffinityRule(self._search, self.kind, n_neighbors, bandwidth, tolerance)
        self.affinities, self._bandwidths = self._rule.connect_points()
        self._reduced_weights = self.affinities
        self.edge_scales = self._multiplicities = np.ones(self.size)
        self._used_mask = np.ones(self.size, bool)

    def _connect_groups(
        self, groups: RowGroups, n_neighbors: int, bandwidth: float | None, tolerance: float
    ) -> None:
        """Build the graph with an unknown for each group of equal rows."""
        self.n_neighbors = limit_neighbor_count(n_neighbors, groups)
        self.density = density = estimate_density(self._search, groups, self.n_neighbors)
        # A given bandwidth defines the weight between any two rows, so every row counts in full.
        multiplicities = density.multiplicities if bandwidth is None else 1.0 * groups.row_counts
        if self.kind in _BANDWIDTH_KINDS and bandwidth is None:
            radii = density.bandwidths
            # The constants of the scaled Laplacians need several distinct rows in each direction.
            if self.laplacian in _SCALED_LAPLACIANS or len(radii) == 1:
                radii = self._search.sample_distances(min(self.n_neighbors, len(radii) - 1))
                radii = radii.max(axis=1, initial=0)
            bandwidth = self._choose_bandwidth(radii) * (1 + TIE_TOLERANCE)
        self.bandwidth = bandwidth
        radius = None if bandwidth is None else bandwidth * (1 + _BANDWIDTH_TOLERANCE)
        self._rule = rule = TiedRule(self._search, self.kind, self.n_neighbors, radius, tolerance)
        if bandwidth is None and len(multiplicities) > 1:
            self.affinities = rule.compute_affinities(density.bandwidths)
        else:
            self.affinities = rule.connect_points()[0]
        # Within a bandwidth every pair of rows has an edge. Under a neighbor count each row has a
        # fixed degree, so a group's degree is linear in its multiplicity.
        self.edge_scales = np.sqrt(multiplicities) if bandwidth is None else multiplicities
        self._multiplicities = multiplicities
        loops = sparse.diags_array(rule.copy_affinity * (1 - 1 / multiplicities))
        self._reduced_weights = scale_weights(
            sparse.csr_array(self.affinities + loops), self.edge_scales
        )
        self._used_mask = self.representatives == np.arange(self.size)

    def get_arguments(self) -> dict[str, Any]:
        requested_bandwidth = self._requested_neighborhood["bandwidth"]
        bandwidth = requested_bandwidth if self.has_repeats else self.bandwidth
        return {
            "points": self.points,
            "kind": self.kind,
            "n_neighbors": None if bandwidth else self.n_neighbors,
            "bandwidth": bandwidth,
            "laplacian": self.laplacian,
            "dim": self.manifold_dim,
            "volume": self._requested_volume,
            "tolerance": self._rule.tolerance,
            "merge_repeats": self._merge_repeats,
        }

    def split_repeats(self) -> NeighborGraph:
        """Build the graph that the same arguments give with `merge_repeats=False`.

        Returns
        -------
        NeighborGraph
            A graph with a separate node for each row of `points`.
        """
        arguments: dict[str, Any] = self.get_arguments() | self._requested_neighborhood
        arguments.update(dim=self._requested_dim, merge_repeats=False)
        return NeighborGraph(**arguments)

    @property
    def has_repeats(self) -> bool:
        """Whether some rows are equal, and so share an unknown."""
        return self._groups is not None

    @cached_property
    def adjacency(self) -> Sparse:
        """The weights between the rows. Those of equal rows add up to `reduced_adjacency`."""
        adjacency = self._expand_matrix(self._reduced_weights)
        freeze_array(adjacency.data)
        return adjacency

    @cached_property
    def reduced_adjacency(self) -> Sparse:
        return self._reduced_weights

    def _expand_matrix(self, matrix: Sparse) -> Sparse:
        return matrix if self._groups is None else expand_matrix(matrix, self._groups)

    @property
    def multiplicities(self) -> Array:
        return self._multiplicities

    @property
    def representatives(self) -> Array:
        if self._groups is None:
            return super().representatives
        return self._groups.first_indices[self._groups.group_indices]

    @cached_property
    def free(self) -> Array:
        # In the groups' order, no result depends on the order of the rows.
        return freeze_array(
            np.arange(self.size) if self._groups is None else self._groups.first_indices
        )

    def describe(self) -> dict[str, float]:
        return super().describe() | {"repeated_points": self.size - len(self.free)}

    @cached_property
    def manifold_dim(self) -> int:
        """The manifold's dimension, as given or as estimated."""
        return self._requested_dim or self._search.estimate_dim(self.has_repeats)

    def _choose_neighbor_count(self) -> int:
        """Grow k without bound, as convergence requires. A curve needs more to stay connected."""
        neighbor_count = 2.2 * len(self._search.points) ** 0.25
        if self.manifold_dim == 1:
            neighbor_count *= 2
        if self.kind == "self_tuning":
            neighbor_count /= 3
        return int(np.ceil(neighbor_count))

    def _choose_bandwidth(self, radii: Array) -> float:
        """Return a typical neighborhood radius, or the Gaussian bandwidth of similar variance."""
        radius = float(np.quantile(radii, _BANDWIDTH_QUANTILE))
        if not radius:
            raise InputError("most points are repeats, so the default bandwidth is 0; pass one")
        return radius if self.kind == "epsilon" else radius / np.sqrt(min(self.manifold_dim, 2) + 2)

    @cached_property
    def manifold_volume(self) -> float:
        """The manifold's volume, as given or as estimated, in units of length^`manifold_dim`."""
        return self._requested_volume or estimate_volume(self.points, self.manifold_dim)

    @cached_property
    def constant(self) -> float:
        """The c with which `c (D − W)` approaches Laplace–Beltrami, if the points are uniform.

        It is `2 volume / (n h^(d+2) ∫ η z₁²)`, for weights `η(r / h)`. No theory covers
        "b_matching", which uses the constant of "knn".
        """
        dim = self.manifold_dim
        cell_volume = self.manifold_volume / len(self.free)
        neighborhood_volume = self.n_neighbors * cell_volume
        bandwidth = self.bandwidth or (neighborhood_volume / compute_ball_volume(dim)) ** (1 / dim)
        second_moment = self._rule.compute_moments(dim)[1]
        return float(2 * cell_volume / (bandwidth ** (dim + 2) * second_moment))

    @cached_property
    def pencil(self) -> Pencil:
        if self.laplacian not in _SCALED_LAPLACIANS:
            return self.build_pencil(self.laplacian)
        weights, bandwidths = self._compute_geometric_weights()
        if self.laplacian == "uniform":
            mass = np.full(len(self.free), self.manifold_volume / len(self.free))
            return Pencil(build_laplacian(weights) * (self.constant * mass[0]), mass)
        return self._build_diffusion_map_pencil(weights, bandwidths)

    def _build_diffusion_map_pencil(self, weights: Sparse, bandwidths: Array) -> Pencil:
        """Divide the sampling density out of `weights`, in units of the median bandwidth."""
        dim = self.dim
        unit = np.median(bandwidths)
        bandwidths = bandwidths / unit
        zeroth_moment, second_moment = self._rule.compute_moments(dim)
        if self.bandwidth:
            cell_volumes = zeroth_moment / (weights.sum(axis=1) + 1)
        else:
            cell_volumes = compute_ball_volume(dim) * bandwidths**dim / self.n_neighbors
        row_lengths = np.diff(weights.indptr)
        edge_bandwidths = self._rule.combine_bandwidths(
            bandwidths.repeat(row_lengths), bandwidths[weights.indices]
        )
        data = weights.data * cell_volumes.repeat(row_lengths) * cell_volumes[weights.indices]
        conductances = replace_data(weights, data / edge_bandwidths**dim)
        mass = (conductances.sum(axis=1) + cell_volumes**2 / bandwidths**dim) / zeroth_moment
        mass *= unit**dim
        conductances.data *= 2 / (second_moment * edge_bandwidths**2)
        if not 1e-280 < mass.min() <= mass.max() < 1e280:
            raise InputError(
                f"with dim={dim}, the masses range from {mass.min():.3g} to {mass.max():.3g}; "
                "expected 1e-280 to 1e280, so rescale the points"
            )
        return Pencil(build_laplacian(conductances) * unit ** (dim - 2), mass)

    def _compute_geometric_weights(self) -> tuple[Sparse, Array]:
        """Return the weights and bandwidths of the distinct rows, whatever their density."""
        if not self.has_repeats:
            return self.adjacency, self._bandwidths
        weights, bandwidths = self._rule.connect_points()
        components = csgraph.connected_components(self.affinities, directed=False)[1]
        rows, columns = weights.nonzero()
        weights.data[components[rows] != components[columns]] = 0
        weights.eliminate_zeros()
        return weights, bandwidths

    def weights_to(self, points: ArrayLike) -> Sparse:
        """Compute the edge weights that would connect new points to the graph.

        Parameters
        ----------
        points : array_like of shape (query_count, axis_count)
            Coordinates, in the units of the graph's points.

        Returns
        -------
        scipy.sparse.csr_array of shape (query_count, size)
            The weights. A point with no neighbor in range has weight 1 to its nearest node.

        Raises
        ------
        InputError
            If a coordinate is not finite, or `points` has the wrong number of columns.
        """
        queries = as_coordinates(points, "point")
        axis_count = self.points.shape[1]
        if queries.shape[1] != axis_count:
            raise InputError(f"points must have {axis_count} columns, not {queries.shape[1]}")
        if isinstance(self._rule, TiedRule):
            selection = make_selection_matrix(self.free, self.size)
            scatter = sparse.diags_array(self.edge_scales) @ selection
            weights = self._rule.compute_query_affinities(queries, self.density) @ scatter
        else:
            weights = self._rule.connect_queries(queries, self._bandwidths)
        isolated_rows = np.flatnonzero(weights.sum(axis=1) == 0)
        coordinates = isolated_rows, self.nearest(queries[isolated_rows])
        return weights + sparse.csr_array((np.ones(len(isolated_rows)), coordinates), weights.shape)

    def nearest(self, points: Array) -> Array:
        """Find the nearest node to each point.

        Parameters
        ----------
        points : ndarray of shape (query_count, axis_count)
            Coordinates, in the units of the graph's points.

        Returns
        -------
        ndarray of int, shape (query_count,)
            The node indices.
        """
        if not len(points):
            return np.zeros(0, np.int64)
        return self.free[self._search.find_nearest(points, 1)[1].ravel()]

    def _get_fingerprint_arrays(self) -> list[Array]:
        settings = np.array([self.dim, self._requested_volume or 0], float)
        return [*super()._get_fingerprint_arrays(), self.points, settings]

    @cached_property
    def _edge_lengths(self) -> Sparse:
        rows, columns = self.free[np.array(self.reduced_adjacency.nonzero())]
        lengths = np.linalg.norm(self.points[rows] - self.points[columns], axis=1)
        return sparse.csr_array((lengths, (rows, columns)), (self.size, self.size))

    def _compute_vertex_distances(self, vertices: Array) -> Array:
        return compute_path_lengths(self._edge_lengths, vertices)

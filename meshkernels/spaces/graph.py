"""Weighted undirected graphs."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse, freeze_array
from meshkernels.errors import InputError
from meshkernels.geometry.adjacency import (
    build_adjacency,
    replace_data,
    scatter_matrix,
    symmetrize_weights,
)
from meshkernels.geometry.shortest_paths import compute_landmark_hops, compute_path_lengths
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import build_laplacian, make_selection_matrix
from meshkernels.memory import require_memory
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.node_labels import (
    UnresolvedIndices,
    check_not_labels,
    contains_text,
    index_text_labels,
    replace_labels,
    validate_labels,
)
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_count, as_float_array, check_choice

type Laplacian = Literal["unnormalized", "normalized", "random_walk"]
LAPLACIANS = get_args(Laplacian.__value__)
_BYTES_PER_NODE = 100


class Graph(DiscreteSpace):
    """A weighted undirected graph.

    With weights W and degrees D, the Laplacian is "unnormalized", `D − W`; "normalized",
    `I − D^(−1/2) W D^(−1/2)`; or "random_walk", `I − D⁻¹W`. A node with no edges has the eigenvalue
    zero under each.

    Parameters
    ----------
    adjacency : array_like or sparse array of shape (size, size), or networkx.Graph
        The symmetric, nonnegative weights W. An edge's length is one over its weight.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
        The Laplacian that spectra and kernels use.
    dim : int, default 0
        The d in the Matérn kernel's exponent, `ν + d/2`.
    source : Path, optional
        The file that the graph came from, which `save` will not overwrite.
    nodes : sequence, optional
        A distinct label for each node index. `locate` accepts the text ones. A NetworkX graph
        supplies its own by default.
    used : array_like of bool, shape (size,), optional
        False at each index that is not part of the graph, where every result is NaN. By default
        every node is used, and one with no edges is an isolated component.

    Attributes
    ----------
    adjacency : scipy.sparse.csr_array of shape (size, size)
        The weights W.
    nodes : sequence
        The label of each node index, or `range(size)` if the nodes have no labels.

    Raises
    ------
    InputError
        If `adjacency` is not square and symmetric, or has a negative or non-finite weight.
    """

    _stored_name = "Graph"
    laplacian: str
    nodes: Sequence[Hashable]
    """The label of each node index, or `range(size)` if the nodes have no labels."""

    def __init__(
        self,
        adjacency: Any,
        laplacian: Laplacian = "unnormalized",
        dim: int = 0,
        *,
        source: Path | None = None,
        nodes: Sequence[Hashable] | None = None,
        used: ArrayLike | None = None,
    ) -> None:
        if hasattr(adjacency, "adjacency") and hasattr(adjacency, "is_directed"):
            import networkx

            nodes = list(adjacency) if nodes is None else nodes
            adjacency = networkx.to_scipy_sparse_array(adjacency) if len(adjacency) else []
        self._initialize(_validate_adjacency(adjacency), laplacian, dim, source, nodes, used)

    def _initialize(
        self,
        adjacency: Sparse,
        laplacian: str,
        dim: int,
        source: Path | None,
        nodes: Sequence[Hashable] | None,
        used: ArrayLike | None,
    ) -> None:
        check_choice(laplacian, "laplacian", LAPLACIANS)
        freeze_array(adjacency.data)
        self.adjacency = adjacency
        self.size = adjacency.shape[0]
        self.laplacian = laplacian
        self.dim = as_count(dim, "dim", 0)
        self.nodes = range(self.size) if nodes is None else validate_labels(nodes, self.size)
        self._used_mask = _validate_used(used, adjacency)
        self.data = {}
        self.source = source

    @staticmethod
    def from_edges(
        edges: ArrayLike,
        weights: ArrayLike | None = None,
        size: int | None = None,
        laplacian: Laplacian = "unnormalized",
        dim: int = 0,
        *,
        source: Path | None = None,
        nodes: Sequence[Hashable] | None = None,
        used: ArrayLike | None = None,
    ) -> Graph:
        """Build a graph from pairs of node indices.

        An edge that is listed again, in either direction, counts once, at its largest weight.

        Parameters
        ----------
        edges : array_like of shape (edge_count, 2)
            The node indices of each edge's endpoints.
        weights : array_like of shape (edge_count,), optional
            Nonnegative edge weights, by default 1.
        size : int, optional
            The node count. The default is the length of `nodes` or `used`, or else the largest
            index plus one.
        laplacian : {"unnormalized", "normalized", "random_walk"}, default "unnormalized"
            The Laplacian that spectra and kernels use; see `Graph`.
        dim : int, default 0
            The d in the Matérn kernel's exponent, `ν + d/2`.
        source : Path, optional
            The file that the edges came from, which `save` will not overwrite.
        nodes : sequence, optional
            A distinct label for each node index. `locate` accepts the text ones.
        used : array_like of bool, shape (size,), optional
            False at each index that is not part of the graph, where every result is NaN. By
            default every node is used, and one with no edges is an isolated component.

        Returns
        -------
        Graph
            The graph, with `size` nodes.

        Raises
        ------
        InputError
            If a node index is out of range, or a weight is negative or not finite.
        """
        if size is None and nodes is not None:
            size = len(nodes)
        elif size is None and used is not None:
            size = np.size(used)
        endpoints, size = _validate_edges(edges, size)
        require_memory(
            _BYTES_PER_NODE * size, f"a graph of {size:,} nodes", "number the nodes from zero"
        )
        edge_weights = None if weights is None else _validate_weights(weights, len(endpoints))
        adjacency = build_adjacency(endpoints, edge_weights, size)
        return make_unchecked_graph(adjacency, laplacian, dim, source, nodes=nodes, used=used)

    def __repr__(self) -> str:
        return f"Graph({self.size:,} nodes, {sparse.triu(self.reduced_adjacency).nnz:,} edges)"

    def get_arguments(self) -> dict[str, Any]:
        return {
            "adjacency": self.adjacency,
            "laplacian": self.laplacian,
            "dim": self.dim,
            "nodes": None if isinstance(self.nodes, range) else self.nodes,
            "used": None if self.used.all() else self.used,
        }

    @property
    def multiplicities(self) -> Array:
        """The number of nodes that each unknown counts as in the unnormalized Laplacian."""
        return np.ones(len(self.free))

    def _get_mass_mask(self) -> Array:
        return self._used_mask.copy()

    @cached_property
    def _label_indices(self) -> dict[str, int]:
        return index_text_labels(self.nodes)

    def _locate(self, points: ArrayLike | None, max_distance: float | None) -> Sites:
        if isinstance(points, UnresolvedIndices) and self._label_indices:
            check_not_labels(points, self._label_indices)
        if contains_text(points):
            points = replace_labels(points, self._label_indices)
        return super()._locate(points, max_distance)

    @cached_property
    def degrees(self) -> Array:
        """The sum of each node's edge weights, (size,)."""
        return freeze_array(self.adjacency.sum(axis=1))

    @cached_property
    def reduced_adjacency(self) -> Sparse:
        """The weights between the unknowns."""
        return self._restrict_to_unknowns(self.adjacency)

    @cached_property
    def pencil(self) -> Pencil:
        return self.build_pencil(self.laplacian)

    @property
    def is_factorable(self) -> bool:
        return self.pencil.is_factorable

    def build_pencil(self, laplacian: str) -> Pencil:
        """Build the pencil of any of the graph's Laplacians, on the unknowns.

        Parameters
        ----------
        laplacian : {"unnormalized", "normalized", "random_walk"}
            The last two have the same pencil, and eigenvectors that differ by the factor `√D`.

        Returns
        -------
        Pencil
            The stiffness `D − W`, with mass `multiplicities` if unnormalized and D otherwise.
        """
        stiffness = build_laplacian(self.reduced_adjacency)
        return Pencil(stiffness, self._compute_mass(laplacian))

    def _compute_mass(self, laplacian: str) -> Array:
        """Return the mass of each unknown in the pencil of `laplacian`."""
        if laplacian == "unnormalized":
            return self.multiplicities
        return np.where(self._reduced_degrees == 0, 1.0, self._reduced_degrees)

    @cached_property
    def _reduced_degrees(self) -> Array:
        return self.reduced_adjacency.sum(axis=1)

    def _expand_matrix(self, matrix: Sparse) -> Sparse:
        """Return the (size, size) form of a `matrix` on the unknowns."""
        return scatter_matrix(matrix, self.free, self.size)

    @cached_property
    def prolongation(self) -> Sparse:
        matrix = make_selection_matrix(self.unknowns, len(self.free))
        if self.laplacian == "normalized":
            degrees = self._compute_mass("normalized") / self.multiplicities
            matrix.data = np.sqrt(degrees)[matrix.indices]
        return matrix

    @cached_property
    def stiffness(self) -> Sparse:
        """The normalized Laplacian if `laplacian` is "normalized", else `D − W`."""
        stiffness = self.pencil.stiffness
        if self.laplacian == "normalized":
            inverse_scale = sparse.diags_array(1 / self.prolongation[self.free].data)
            stiffness = sparse.csr_array(inverse_scale @ stiffness @ inverse_scale)
        return self._expand_matrix(stiffness)

    @cached_property
    def mass(self) -> Array:
        """The degrees for the random-walk Laplacian, else ones; zero at an unused node."""
        is_uniform = self.laplacian in ("unnormalized", "normalized")
        reduced_mass = self.multiplicities if is_uniform else self.pencil.mass
        unknowns = self.unknowns[self.used]
        mass = np.zeros(self.size)
        mass[self.used] = (reduced_mass / np.bincount(unknowns))[unknowns]
        return freeze_array(mass)

    @cached_property
    def _hop_coordinates(self) -> Array:
        return compute_landmark_hops(self.pencil.stiffness != 0)[self.unknowns]

    @cached_property
    def lengths(self) -> tuple[float, float]:
        rates = self.pencil.stiffness.diagonal() / self.pencil.mass
        resolution = float(np.median(rates[rates > 0]) ** -0.5) if rates.any() else 1.0
        # A double sweep from the node of maximum degree approximates the diameter.
        source = self._reduced_degrees.argmax()
        for _ in range(2):
            distances = csgraph.dijkstra(self.reduced_adjacency, indices=source, unweighted=True)
            distances[np.isinf(distances)] = 0
            source = distances.argmax()
        return resolution, resolution * max(4 * distances.max(), 60)

    def describe(self) -> dict[str, float]:
        return {
            "nodes": self.size,
            "edges": int(sparse.triu(self.reduced_adjacency).nnz),
            "components": int(self.pencil.component_labels.max()) + 1,
            "isolated_nodes": int((self._reduced_degrees == 0).sum()),
            "unused_nodes": int((~self.used).sum()),
            "loops": int(np.count_nonzero(self.reduced_adjacency.diagonal())),
        }

    def _get_fingerprint_arrays(self) -> list[Array]:
        matrix = self.reduced_adjacency
        arrays = [matrix.indptr.astype("<i8"), matrix.indices.astype("<i8"), matrix.data]
        arrays.append(np.array(self.laplacian.encode()))
        # Stored fingerprints of graphs with no unused node do not include the mask.
        return arrays if self.used.all() else [*arrays, self.used]

    def _compute_vertex_distances(self, vertices: Array) -> Array:
        """An edge's length is one over its weight."""
        weights = self.adjacency
        return compute_path_lengths(replace_data(weights, 1 / weights.data), vertices)


def make_unchecked_graph(
    adjacency: Sparse,
    laplacian: Laplacian = "unnormalized",
    dim: int = 0,
    source: Path | None = None,
    *,
    nodes: Sequence[Hashable] | None = None,
    used: ArrayLike | None = None,
) -> Graph:
    """Wrap a symmetric, canonical, positive `adjacency` without validating or copying it."""
    graph = Graph.__new__(Graph)
    graph._initialize(adjacency, laplacian, dim, source, nodes, used)
    return graph


def _validate_used(used: ArrayLike | None, adjacency: Sparse) -> Array:
    """Return `used` as a boolean mask that includes every node with an edge."""
    node_count = adjacency.shape[0]
    if used is None:
        return np.ones(node_count, bool)
    mask = np.array(used)
    if mask.dtype != bool or mask.shape != (node_count,):
        raise InputError(
            f"used has dtype {mask.dtype} and shape {mask.shape}; "
            f"expected booleans with shape ({node_count},)"
        )
    if not mask.any():
        raise InputError("used is false at every node; expected at least one used node")
    conflicts = np.flatnonzero(~mask & (np.diff(adjacency.indptr) > 0))
    if len(conflicts):
        raise InputError(f"used is false at node {conflicts[0]}, which has an edge; expected true")
    return mask


def _find_invalid_weight(weights: Array) -> int | None:
    """Return the index of the first negative or non-finite weight, if there is one."""
    if weights.min(initial=0) >= 0 and weights.max(initial=0) < np.inf:
        return None
    return int(np.argmin(np.isfinite(weights) & (weights >= 0)))


def _validate_weights(weights: ArrayLike, edge_count: int) -> Array:
    values = as_float_array(weights, "weights", copy=False)
    if values.shape != (edge_count,):
        raise InputError(
            f"weights has shape {values.shape}; expected ({edge_count},), one per edge"
        )
    if (edge := _find_invalid_weight(values)) is not None:
        raise InputError(
            f"weights[{edge}] is {values[edge]:g}; expected a finite, nonnegative value"
        )
    return values


def _validate_edges(edges: ArrayLike, size: int | None) -> tuple[Array, int]:
    """Return `edges` as node indices (edge_count, 2), and the node count."""
    is_integer = type(edges) is np.ndarray and edges.dtype.kind in "iu"
    values = np.asarray(edges) if is_integer else as_float_array(edges, "edges", copy=False)
    if values.size and (values.ndim != 2 or values.shape[1] != 2):
        raise InputError(f"edges has shape {values.shape}; expected (edge_count, 2)")
    values = values.reshape(-1, 2)
    limit = as_count(size, "size") if size else 2**63
    with np.errstate(invalid="ignore"):
        indices = values.astype(np.int64, copy=False)
    # As an unsigned integer, a negative index exceeds any limit.
    max_index = int(indices.view(np.uint64).max(initial=0))
    if max_index >= limit or not (is_integer or (indices == values).all()):
        edge, endpoint = np.argwhere((indices < 0) | (indices >= limit) | (indices != values))[0]
        raise InputError(
            f"edge {edge} names node {values[edge, endpoint]:.15g}; "
            f"expected a nonnegative integer below {size or '2**63'}"
        )
    return indices, limit if size else max_index + 1


def _validate_adjacency(adjacency: Any) -> Sparse:
    """Return a symmetric copy of `adjacency` in canonical CSR format, without explicit zeros."""
    matrix = adjacency if sparse.issparse(adjacency) else as_float_array(adjacency, "adjacency")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise InputError(
            f"adjacency has shape {matrix.shape}; expected a nonempty square matrix "
            "(for an edge list, use Graph.from_edges)"
        )
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    if (entry := _find_invalid_weight(matrix.data)) is not None:
        entries = matrix.tocoo()
        raise InputError(
            f"adjacency has weight {entries.data[entry]:g} from node {entries.row[entry]} "
            f"to node {entries.col[entry]}; expected a finite, nonnegative value"
        )
    matrix.sum_duplicates()
    if not matrix.data.all():
        matrix.eliminate_zeros()
    row, column = symmetrize_weights(matrix)
    if row >= 0:
        raise InputError(
            f"the weights between {row} and {column} differ by direction; "
            "expected a symmetric adjacency, such as W.maximum(W.T), or an undirected graph"
        )
    return matrix

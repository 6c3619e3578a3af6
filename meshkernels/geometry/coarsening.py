"""Graded coarsening of a pencil: unchanged near selected unknowns, and coarser with distance."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.adjacency import replace_data
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.geometry.shortest_paths import compute_landmark_hops
from meshkernels.jit import jit
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import build_laplacian, invert_permutation


class Coarsening:
    """Aggregates the unknowns of `pencil`, at `positions` on a manifold of dimension `dim`."""

    def __init__(
        self, pencil: Pencil, positions: Array, dim: int, hop_distances: Array | None = None
    ) -> None:
        self._dim = dim
        edges = sparse.triu(pencil.analysis.pattern, 1, format="coo")
        spacing = np.median(np.linalg.norm(positions[edges.row] - positions[edges.col], axis=1))
        # Hop distances separate the two sheets of a fold, and positions break their ties.
        if hop_distances is None:
            hop_distances = compute_landmark_hops(pencil.analysis.pattern)
        self._tree = ClusterTree(np.hstack([hop_distances, (positions - positions[0]) / spacing]))
        self._ranks = invert_permutation(self._tree.order)
        endpoints = np.sort(self._ranks[[edges.row, edges.col]], axis=0)
        order = np.argsort(endpoints[0])
        self._edges = np.array(endpoints[:, order].T, np.uint32, order="C")
        self._weights = -pencil.stiffness[edges.row, edges.col][order]
        self._mass = pencil.mass[self._tree.order]
        self._dirichlet_row_sums = pencil.dirichlet_row_sums[self._tree.order]

    def coarsen_outside(
        self, unknowns: Array, resolution: float
    ) -> tuple[Pencil, Callable[[Sparse], Sparse]]:
        """Return the coarse pencil, and a function that restricts sparse rows to its unknowns."""
        offsets = self._tree.find_cut(self._tree.points[unknowns], resolution)
        cluster_count = len(offsets)
        cluster_sizes = np.diff(offsets, append=len(self._mass))

        def restrict_rows(rows: Sparse) -> Sparse:
            columns = np.searchsorted(offsets, self._ranks[rows.indices], side="right") - 1
            shape = rows.shape[0], cluster_count
            return sparse.csr_array((rows.data, columns, rows.indptr), shape)

        labels = np.repeat(np.arange(cluster_count, dtype=np.uint32), cluster_sizes)
        endpoints, weights = _contract_edges(self._edges, self._weights, labels)
        # Finite volumes: the interface is the same, but the centers are a cluster's width apart.
        weights /= (cluster_sizes ** (1 / self._dim))[endpoints].mean(axis=0)
        coordinates = endpoints.ravel(), endpoints[::-1].ravel()
        adjacency = sparse.csr_array((np.tile(weights, 2), coordinates), (cluster_count,) * 2)
        dirichlet_row_sums = np.add.reduceat(self._dirichlet_row_sums, offsets)
        stiffness = build_laplacian(adjacency) + sparse.diags_array(dirichlet_row_sums)
        # The sum drops edges of zero weight, which interpolation still needs in the pattern.
        pattern = replace_data(adjacency, np.ones(adjacency.nnz))
        return Pencil(stiffness, np.add.reduceat(self._mass, offsets), pattern), restrict_rows


@jit
def _contract_edges(edges: Array, weights: Array, labels: Array) -> tuple[Array, Array]:
    """Return the label pairs (2, pair_count) that sorted `edges` join, and their total weights."""
    pairs = np.empty((2, len(edges)), np.int32)
    pair_weights = np.empty(len(edges))
    last_pairs = np.full(labels[-1] + 1, -1)
    pair_count = 0
    for edge in range(len(edges)):
        lower, upper = labels[edges[edge, 0]], labels[edges[edge, 1]]
        if lower != upper:
            if last_pairs[upper] < 0 or pairs[0, last_pairs[upper]] != lower:
                pairs[0, pair_count] = lower
                pairs[1, pair_count] = upper
                pair_weights[pair_count] = 0
                last_pairs[upper] = pair_count
                pair_count += 1
            pair_weights[last_pairs[upper]] += weights[edge]
    return pairs[:, :pair_count], pair_weights[:pair_count]

"""Graph coarsening by aggregation of strongly connected neighbors."""

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array
from meshkernels.jit import jit
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import build_laplacian, make_selection_matrix


def aggregate_nodes(pencil: Pencil, threshold: float) -> Array:
    """Return each unknown's aggregate, numbered from zero.

    An aggregate is a node and its unassigned neighbors with at least `threshold` times its largest
    edge weight. A node without such a neighbor joins the aggregate of its strongest neighbor.
    """
    stiffness = pencil.stiffness
    return _assign_aggregates(stiffness.indptr, stiffness.indices, stiffness.data, threshold)


def coarsen_pencil(pencil: Pencil, labels: Array) -> Pencil:
    """Return the Galerkin pencil of the aggregates `labels`. Requires no Dirichlet boundary."""
    selection = make_selection_matrix(labels, labels.max() + 1)
    # With wider indices than its own, SciPy would copy the stiffness.
    arrays = selection.data, selection.indices.astype(np.int32), selection.indptr.astype(np.int32)
    prolongation = sparse.csr_array(arrays, selection.shape)
    weights = -(prolongation.T.tocsr() @ pencil.stiffness @ prolongation)
    # The product's own diagonal is unusable: the rounding error of internal edges can dominate it.
    return Pencil(build_laplacian(weights), pencil.mass @ prolongation)


@jit
def _assign_aggregates(indptr: Array, indices: Array, data: Array, threshold: float) -> Array:
    labels = np.full(len(indptr) - 1, -1)
    aggregate_count = 0
    for node in range(len(labels)):
        if labels[node] >= 0:
            continue
        strongest_neighbor = node
        max_weight = 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            if -data[entry] > max_weight:
                strongest_neighbor = indices[entry]
                max_weight = -data[entry]
        has_members = False
        for entry in range(indptr[node], indptr[node + 1]):
            if labels[indices[entry]] < 0 and -data[entry] >= threshold * max_weight > 0:
                labels[indices[entry]] = aggregate_count
                has_members = True
        if has_members or strongest_neighbor == node:
            labels[node] = aggregate_count
            aggregate_count += 1
        else:
            labels[node] = labels[strongest_neighbor]
    return labels

"""Posterior covariances from nearby observations, and from ever larger clusters of the others."""

import numpy as np
from scipy import spatial
from scipy.linalg import lapack

from meshkernels.arrays import Array
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.gp.solvers.base import (
    CovarianceSolver,
    allocate_covariances,
    compute_prior_covariances,
    multiply_by_transpose,
)
from meshkernels.linalg.sparse import invert_permutation
from meshkernels.linalg.vecchia import factor_covariance
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import (
    get_thread_count,
    limit_blas_threads,
    make_slices,
    parallel_map,
)
from meshkernels.spaces.stencil import Stencil

# A block of targets lies among at most this many observations, and has at most this many targets.
_MAX_BLOCK_OBSERVATIONS = 512
_MAX_BLOCK_TARGETS = 8192
_NEIGHBORS_PER_RESOLUTION = 6
_PANEL_WIDTH = 192
_MIN_NOISE_VARIANCE = 1e-290


def compute_local_covariances(
    solver: CovarianceSolver,
    tree: ClusterTree,
    stencil: Stencil,
    resolution: float,
    coarsening_radius: float | None,
) -> Array:
    """Approximate `solver.compute_covariances(stencil)`, one spatial block of targets at a time.

    `tree` clusters the observations, and `resolution` sets how finely it is cut. With a
    `coarsening_radius`, in edges, the mesh is coarsened beyond that distance from each block.
    """
    coordinates = stencil.centers.space.get_search_coordinates(stencil.centers)
    neighbor_count = min(int(_NEIGHBORS_PER_RESOLUTION * resolution), len(solver.sites))
    neighbors = spatial.KDTree(tree.points).query(
        coordinates, np.arange(1, neighbor_count + 1), workers=get_thread_count()
    )[1]
    precisions = 1 / np.maximum(solver.noise_variances[tree.order], _MIN_NOISE_VARIANCE)
    covariances = allocate_covariances(stencil)

    def fill_block(indices: Array) -> None:
        anchors = np.vstack([coordinates[indices], tree.points[np.unique(neighbors[indices])]])
        local = stencil[indices]
        if local.weights is not None:
            # A wide stencil reads the field far from its centers.
            anchors = np.vstack([anchors, local.sites.space.get_search_coordinates(local.sites)])
        offsets = tree.find_cut(anchors, resolution)
        cluster_count = len(offsets)
        representatives = solver.sites[tree.find_representatives(offsets)]
        sites = representatives.concatenate(local.sites)
        hint = "use a kernel with modes=k"
        require_memory(24 * cluster_count * len(sites), "the posterior variances", hint)
        kernel = solver.kernel
        if coarsening_radius is not None:
            kernel = kernel.coarsen_outside(sites, coarsening_radius)
        gram, cross = np.split(kernel.evaluate(sites, representatives), [cluster_count])
        # A cluster counts as one observation with the summed precision of its members.
        lower = factor_covariance(gram, 1 / np.add.reduceat(precisions, offsets))
        whitener = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
        covariances[indices] = compute_prior_covariances(kernel, local)
        # Panels skip most of the triangle's zeros.
        for panel in make_slices(cluster_count, _PANEL_WIDTH):
            whitened = cross[:, : panel.stop] @ whitener[: panel.stop, panel]
            covariances[indices] -= multiply_by_transpose(local.apply(whitened))

    with limit_blas_threads():
        parallel_map(fill_block, _group_targets(tree, neighbors[:, 0]), "Variances")
    return covariances


def _group_targets(tree: ClusterTree, nearest_observations: Array) -> list[Array]:
    """Group the targets by the cluster of their nearest observation."""
    clusters = tree.assign_clusters(_MAX_BLOCK_OBSERVATIONS)[nearest_observations]
    # In the tree's order, any chunk of targets is compact.
    order = np.argsort(invert_permutation(tree.order)[nearest_observations], kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(clusters[order])) + 1)
    return [
        group[chunk] for group in groups for chunk in make_slices(len(group), _MAX_BLOCK_TARGETS)
    ]

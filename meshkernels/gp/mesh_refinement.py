"""Refining a mesh that is too coarse for its observations.

Fields are linear on each triangle. Variation within triangles that are as large as the spacing of
the observations, or as the length scale, would be fitted as noise, with far too narrow intervals.
"""

import math

import numpy as np
from scipy import spatial

from meshkernels.geometry.refinement import VERTICES_PER_SQUARE
from meshkernels.kernels.backends.refined import refine_for_lengthscale
from meshkernels.spaces.base import Space
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.sites import Sites

# As fractions of the observations' spacing: the edge that triggers refinement, and the new edge.
_MAX_RELATIVE_EDGE = 0.75
_TARGET_RELATIVE_EDGE = 0.2
_EDGES_PER_LENGTHSCALE = 3
# This fraction of the observations may lie in larger triangles.
_MAX_UNRESOLVED_FRACTION = 0.2
_MIN_VERTEX_COUNT = 3000
_MAX_NEW_VERTEX_COUNT = 200_000
# How much longer than the target an edge may be, if that saves halving every thin face again.
_MAX_EDGE_RATIO = 1.25


def refine_for_observations(
    space: Space, sites: Sites, lengthscale: float, is_fixed: bool
) -> Space:
    """Return `space`, or a refinement if it is a mesh too coarse for `sites` or `lengthscale`.

    `is_fixed` says whether the user gave the length scale, or it was estimated.
    """
    if not isinstance(space, Mesh) or not space.positions.size:
        return space
    weights = space.get_vertex_weights(sites).tocoo()
    # A site at a vertex is resolved. Inside a face, it is about half an edge from each corner.
    distances = np.linalg.norm(space.vertices[weights.col] - sites.positions[weights.row], axis=1)
    local_edges = 2 * np.bincount(weights.row, weights.data * distances)
    edge = np.quantile(local_edges, 1 - _MAX_UNRESOLVED_FRACTION)
    spacing = np.sqrt(space.area / len(sites))
    if not is_fixed and lengthscale < _EDGES_PER_LENGTHSCALE * edge:
        # So short an estimate comes from observations that are closer together than on average.
        positions = np.unique(sites.positions, axis=0)
        spacing = min(spacing, np.median(spatial.KDTree(positions).query(positions, [5])[0]))
    if edge > min(_MAX_RELATIVE_EDGE * spacing, lengthscale):
        target = min(_TARGET_RELATIVE_EDGE * spacing, lengthscale / _EDGES_PER_LENGTHSCALE)
        max_edge = _choose_max_edge(space, target)
        if max_edge < edge:
            space = space.refined(max_edge)
    return refine_for_lengthscale(space, lengthscale) if is_fixed else space


def _choose_max_edge(mesh: Mesh, target_edge: float) -> float:
    """Return an edge length near `target_edge` that keeps the vertex count within its limits."""
    coarsest = mesh.edge_for(_MIN_VERTEX_COUNT)
    finest = mesh.edge_for(_MAX_NEW_VERTEX_COUNT)
    if target_edge <= finest:
        return finest
    target_count = math.ceil(VERTICES_PER_SQUARE * mesh.area / target_edge**2)
    max_edge = np.clip(mesh.edge_for(target_count), target_edge, _MAX_EDGE_RATIO * target_edge)
    return float(np.clip(max_edge, finest, coarsest))

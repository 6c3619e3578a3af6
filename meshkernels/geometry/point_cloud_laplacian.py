"""A point cloud's Laplacian, from each point's Voronoi cell in its tangent plane.

A neighbor's weight is the area of the shared facet over its distance, and the mass is the cell's
volume. That is the cotangent Laplacian wherever the surface is flat, so it converges as a mesh's.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, spatial

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError
from meshkernels.geometry.tangent_planes import (
    estimate_noise,
    fit_tangent_planes,
    project_to_tangent_planes,
)
from meshkernels.geometry.voronoi import compute_voronoi_cells
from meshkernels.linalg.sparse import build_laplacian
from meshkernels.parallel.threads import get_thread_count, make_slices, parallel_map

# An outlier's neighborhood radius is more than this multiple of its neighbors' radii.
_OUTLIER_RADIUS_RATIO = 5.0
# The mass of a point whose cell is degenerate, relative to the median.
_DEGENERATE_RELATIVE_MASS = 1e-4
_COORDINATES_PER_CHUNK = 2**21


class CloudOperators(NamedTuple):
    """The operators of a point cloud. An outlier has zero mass and an empty row."""

    stiffness: Sparse
    mass: Array
    boundary_vertices: Array
    """The points whose Voronoi cells are not closed by their neighbors."""
    planes: Array | None = None
    """On a surface, each tangent plane's basis, (n, axis_count, 2)."""


def build_cloud_operators(points: Array, dim: int) -> CloudOperators:
    """Return the operators of distinct `points` (n, axis_count) on a `dim`-dimensional manifold."""
    point_count = len(points)
    if point_count < dim + 2:
        raise InputError(f"dim={dim} needs at least {dim + 2} distinct points; got {point_count}")
    inlier_indices = np.flatnonzero(~_detect_outliers(points, dim))
    inliers = points[inlier_indices]
    tree = spatial.KDTree(inliers)
    noise_std, noise_neighbor_count = estimate_noise(tree, dim)
    neighbor_count = max(noise_neighbor_count, 12 * 2 ** (dim - 1))
    retry_neighbor_count = max(2 * noise_neighbor_count, 48 * 2 ** (dim - 1))

    all_rows = np.arange(len(inliers))
    neighbors = _find_neighbors(tree, all_rows, neighbor_count)
    planes, is_degenerate = _fit_planes(inliers, all_rows, neighbors, dim, noise_std)
    # Along a scan line, or next to denser sampling, the nearest points do not surround a point.
    rows = np.flatnonzero(is_degenerate)
    if len(rows):
        retry_neighbors = _find_neighbors(tree, rows, retry_neighbor_count)
        planes[rows] = _fit_planes(inliers, rows, retry_neighbors, dim, noise_std)[0]
    weights, volumes, is_open = _measure_cells(inliers, planes, all_rows, neighbors, noise_std)
    rows = np.flatnonzero(is_open | is_degenerate)
    if len(rows):
        retry_neighbors = _find_neighbors(tree, rows, retry_neighbor_count)
        retry_cells = _measure_cells(inliers, planes, rows, retry_neighbors, noise_std)
        retry_weights, retry_volumes, is_still_open = retry_cells
        is_improved = is_degenerate[rows] | ~is_still_open
        rows = rows[is_improved]
        source_rows = all_rows.copy()
        source_rows[rows] = len(inliers) + np.flatnonzero(is_improved)
        weights = sparse.vstack([weights, retry_weights], format="csr")[source_rows]
        volumes[rows] = retry_volumes[is_improved]
        is_open[rows] = is_still_open[is_improved]
    if not volumes.any():
        raise InputError(f"the points span fewer than {dim} dimensions; pass a smaller dim")

    entries = sparse.coo_array(weights + weights.T)
    coordinates = inlier_indices[entries.row], inlier_indices[entries.col]
    weights = sparse.csr_array((entries.data / 2, coordinates), (point_count, point_count))
    volumes[volumes == 0] = _DEGENERATE_RELATIVE_MASS * np.median(volumes[volumes > 0])
    mass = np.zeros(point_count)
    mass[inlier_indices] = volumes
    all_planes = None
    if dim == 2:
        all_planes = np.zeros((*points.shape, dim))
        all_planes[inlier_indices] = planes
    return CloudOperators(build_laplacian(weights), mass, inlier_indices[is_open], all_planes)


def _detect_outliers(points: Array, dim: int) -> Array:
    query_size = min(4 * dim + 1, len(points))
    tree = spatial.KDTree(points)
    distances, neighbors = tree.query(points, query_size, workers=get_thread_count())
    radii = distances[:, -1]
    # The second largest: on the border of a sparse region, several neighbors have large radii too.
    reference_radii = np.sort(radii[neighbors[:, 1:]])[:, -min(2, query_size - 1)]
    return radii > _OUTLIER_RADIUS_RATIO * reference_radii


def _find_neighbors(tree: spatial.KDTree, rows: Array, neighbor_count: int) -> Array:
    ranks = np.arange(2, min(neighbor_count + 1, tree.n) + 1)
    return tree.query(tree.data[rows], ranks, workers=get_thread_count())[1]


def _make_chunks(points: Array, neighbors: Array) -> list[slice]:
    rows_per_chunk = _COORDINATES_PER_CHUNK // (neighbors.shape[1] * points.shape[1])
    return make_slices(len(neighbors), max(16, min(2048, rows_per_chunk)))


def _fit_planes(
    points: Array, rows: Array, neighbors: Array, dim: int, noise_std: float
) -> tuple[Array, Array]:
    def fit_chunk(chunk: slice) -> tuple[Array, Array]:
        offsets = points[neighbors[chunk]] - points[rows[chunk], None]
        return fit_tangent_planes(offsets, dim, noise_std)

    results = parallel_map(fit_chunk, _make_chunks(points, neighbors))
    planes, is_degenerate = map(np.concatenate, zip(*results, strict=True))
    return np.ascontiguousarray(planes), is_degenerate


def _measure_cells(
    points: Array, planes: Array, rows: Array, neighbors: Array, noise_std: float
) -> tuple[Sparse, Array, Array]:
    """Return the weights (len(rows), len(points)), the cell volumes, and the open cells' mask."""

    def measure_chunk(chunk: slice) -> tuple[Array, Array, Array]:
        projections = project_to_tangent_planes(
            points, planes, rows[chunk], neighbors[chunk], noise_std
        )
        return compute_voronoi_cells(*projections)

    results = parallel_map(measure_chunk, _make_chunks(points, neighbors))
    weights, volumes, is_open = map(np.concatenate, zip(*results, strict=True))
    indptr = np.arange(0, weights.size + 1, weights.shape[1])
    shape = len(rows), len(points)
    matrix = sparse.csr_array((weights.ravel(), neighbors.flatten(), indptr), shape)
    matrix.eliminate_zeros()
    return matrix, volumes, is_open


def find_graph_triangles(adjacency: Sparse) -> Array:
    """Return the triples (triangle_count, 3) of mutually adjacent nodes."""
    upper_triangle = sparse.csr_array(sparse.triu(adjacency != 0, 1))
    first, second = upper_triangle.nonzero()
    edges, third = upper_triangle[first].multiply(upper_triangle[second]).nonzero()
    return np.column_stack([first[edges], second[edges], third]).astype(np.int64)

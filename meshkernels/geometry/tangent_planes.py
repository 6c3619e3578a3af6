"""Robust tangent planes of a point cloud, and the level of its measurement noise."""

from itertools import combinations, islice

import numpy as np
from scipy import spatial, special

from meshkernels.arrays import Array
from meshkernels.jit import jit

_NOISE_SAMPLE_SIZE = 1000
# A low quantile of the residuals, so that creases and thin walls do not count as noise.
_NOISE_QUANTILE = 0.03
# The neighborhood doubles until noise over radius is below this, up to the maximum count.
_MAX_RELATIVE_NOISE = 0.2
_MAX_NEIGHBOR_COUNT = 400
# A plane with less than this fraction of the neighbors' weight is refitted from trial planes.
_MIN_INLIER_FRACTION = 0.8
_MAX_TRIAL_PLANES = 15
# A neighborhood is degenerate below this ratio of its smallest to its largest tangent variance.
_MIN_VARIANCE_RATIO = 0.02


def _compute_principal_axes(offsets: Array, weights: Array, dim: int) -> tuple[Array, Array]:
    """Return the top `dim` weighted variances, descending, and their axes (n, axis_count, dim)."""
    weights = (weights / weights.sum(axis=1, keepdims=True))[:, None]
    centered = np.sqrt(weights.mT) * (offsets - weights @ offsets)
    if centered.shape[2] > centered.shape[1]:
        _, singular_values, axes = np.linalg.svd(centered, full_matrices=False)
        return singular_values[:, :dim] ** 2, axes[:, :dim].mT
    variances, axes = np.linalg.eigh(centered.mT @ centered)
    return variances[:, : -dim - 1 : -1], np.ascontiguousarray(axes[:, :, : -dim - 1 : -1])


def _compute_squared_norms(vectors: Array) -> Array:
    return np.einsum("nkd,nkd->nk", vectors, vectors)


def estimate_noise(tree: spatial.KDTree, dim: int) -> tuple[float, int]:
    """Return the noise about local quadratic fits, and the neighbor count that averages it out."""
    first_axes, second_axes = np.triu_indices(dim)
    term_count = 1 + dim + len(first_axes)
    neighbor_count = 2 * term_count
    order = np.random.default_rng(0).permutation(np.lexsort(tree.data.T))
    sample = tree.data[order[:_NOISE_SAMPLE_SIZE]]
    noise_std = 0.0
    while dim < tree.m and neighbor_count <= min(tree.n, _MAX_NEIGHBOR_COUNT):
        distances, neighbors = tree.query(sample, neighbor_count)
        radii = distances[:, -1]
        offsets = (tree.data[neighbors] - sample[:, None]) / radii[:, None, None]
        axes = _compute_principal_axes(offsets, np.ones(distances.shape), dim)[1]
        tangents = offsets @ axes
        normal_offsets = offsets - tangents @ axes.mT
        quadratic_terms = tangents[..., first_axes] * tangents[..., second_axes]
        design = np.dstack([np.ones(distances.shape), tangents, quadratic_terms])
        # The ridge regularizes the terms that collinear points leave undetermined.
        gram = design.mT @ design + 1e-12 * np.eye(term_count)
        residuals = normal_offsets - design @ np.linalg.solve(gram, design.mT @ normal_offsets)
        chi_squared = special.chdtri(neighbor_count - term_count, 1 - _NOISE_QUANTILE)
        relative_noise = np.sqrt((residuals**2).sum(axis=(1, 2)) / chi_squared)
        noise_std = float(np.quantile(relative_noise * radii, _NOISE_QUANTILE))
        if np.quantile(relative_noise, _NOISE_QUANTILE) < _MAX_RELATIVE_NOISE:
            break
        neighbor_count *= 2
    return noise_std, neighbor_count


def fit_tangent_planes(offsets: Array, dim: int, noise_std: float) -> tuple[Array, Array]:
    """Fit bases (n, axis_count, dim) to the origin and neighbors at `offsets`, nearest first.

    Also return whether the neighbors span fewer than `dim` directions, as along a scan line.
    """
    offsets = np.pad(offsets, ((0, 0), (1, 0), (0, 0)))
    squared_norms = _compute_squared_norms(offsets)
    bandwidth_rank = max(offsets.shape[1] // 3, 2)
    squared_bandwidths = np.maximum(squared_norms[:, [bandwidth_rank]], (4 * noise_std) ** 2)
    distance_weights = np.exp(-squared_norms / squared_bandwidths)
    squared_tolerances = (3 * noise_std) ** 2 + 0.05 * squared_norms + 1e-300

    def compute_inlier_weights(rows: Array, axes: Array) -> Array:
        # Points across a thin wall have large normal offsets, and so get small weights.
        squared_tangents = _compute_squared_norms(offsets[rows] @ axes)
        squared_residuals = np.maximum(squared_norms[rows] - squared_tangents, 0)
        return distance_weights[rows] / (1 + squared_residuals / squared_tolerances[rows]) ** 2

    variances, axes = _compute_principal_axes(offsets, distance_weights, dim)
    weights = compute_inlier_weights(np.arange(len(offsets)), axes)
    rows = np.flatnonzero(weights.sum(axis=1) < _MIN_INLIER_FRACTION * distance_weights.sum(axis=1))
    if len(rows) and offsets.shape[1] > 3 * dim:
        # Each trial plane passes through the point and `dim` of its nearest neighbors.
        best_weights = weights[rows]
        for subset in islice(combinations(range(1, 3 * dim + 1), dim), _MAX_TRIAL_PLANES):
            trial_axes = np.linalg.qr(offsets[rows][:, subset].mT).Q
            trial_weights = compute_inlier_weights(rows, trial_axes)
            is_better = trial_weights.sum(axis=1) > best_weights.sum(axis=1)
            best_weights[is_better] = trial_weights[is_better]
        axes[rows] = _compute_principal_axes(offsets[rows], best_weights, dim)[1]
    return axes, variances[:, -1] < _MIN_VARIANCE_RATIO * variances[:, 0]


@jit
def project_to_tangent_planes(
    points: Array, planes: Array, rows: Array, neighbors: Array, noise_std: float
) -> tuple[Array, Array]:
    """Return the neighbors' tangent coordinates (n, k, dim) and normal offsets (n, k).

    A chord has a normal component at each endpoint. On a smooth surface or over a crease the two
    are opposite, and a sharp crease is unfolded. Across a thin wall they are equal, and the whole
    chord counts as normal offset, so that the neighbor cannot bound the Voronoi cell.
    """
    _, axis_count, dim = planes.shape
    neighbor_count = neighbors.shape[1]
    tangents = np.zeros((len(rows), neighbor_count, dim))
    normal_offsets = np.zeros((len(rows), neighbor_count))
    chord = np.empty(axis_count)
    far_tangent = np.empty(dim)
    for row in range(len(rows)):
        for rank in range(neighbor_count):
            point = rows[row]
            neighbor = neighbors[row, rank]
            tangent = tangents[row, rank]
            squared_bend = squared_offset = squared_length = 0.0
            for axis in range(axis_count):
                chord[axis] = points[neighbor, axis] - points[point, axis]
                squared_length += chord[axis] ** 2
            for direction in range(dim):
                far_tangent[direction] = 0
                for axis in range(axis_count):
                    tangent[direction] += chord[axis] * planes[point, axis, direction]
                    far_tangent[direction] += chord[axis] * planes[neighbor, axis, direction]
            for axis in range(axis_count):
                normal = far_normal = chord[axis]
                for direction in range(dim):
                    normal -= tangent[direction] * planes[point, axis, direction]
                    far_normal -= far_tangent[direction] * planes[neighbor, axis, direction]
                squared_bend += (normal - far_normal) ** 2 / 4
                squared_offset += (normal + far_normal) ** 2 / 4
            offset = max(np.sqrt(squared_offset) - 5 * noise_std, 0)
            if offset**2 > 0.04 * squared_length and squared_bend < 0.25 * squared_offset:
                scale = 0.0
                offset = np.sqrt(squared_length)
            else:
                crease = max(squared_bend - 0.02 * squared_length - (5 * noise_std) ** 2, 0)
                squared_projection = max(squared_length - crease, 0.05 * squared_length)
                scale = np.sqrt(squared_length / squared_projection)
            for direction in range(dim):
                tangent[direction] *= scale
            normal_offsets[row, rank] = offset
    return tangents, normal_offsets

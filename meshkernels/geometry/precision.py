"""Testing whether rounding to single precision distorts a mesh or point cloud."""

import numpy as np
from scipy import spatial

from meshkernels.arrays import Array
from meshkernels.geometry.face_values import compute_face_areas

# An edge is distorted if rounding changes its vector by more than this fraction of its length.
MAX_RELATIVE_EDGE_ERROR = 0.01
# Slivers may be distorted, as they are few and have little area.
MAX_DISTORTED_AREA_FRACTION = 0.01
MAX_DISTORTED_COUNT_FRACTION = 0.25
MAX_SAMPLE_SIZE = 50_000


def fits_single_precision(vertices: Array, faces: Array) -> bool:
    """Return whether float32 `vertices` preserve edges, or a cloud's nearest-neighbor offsets."""
    with np.errstate(over="ignore"):
        errors = vertices.astype(np.float32) - vertices
    if not np.isfinite(errors).all():
        return False
    if not errors.any():
        return True
    if len(faces):
        elements = _subsample(faces)
        weights = compute_face_areas(vertices, elements)
    else:
        tree = spatial.KDTree(vertices, balanced_tree=False)
        elements = tree.query(_subsample(vertices), [1, min(2, len(vertices))])[1]
        weights = np.zeros(len(elements))
    next_corners = np.roll(elements, 1, axis=1)
    edge_lengths = np.linalg.norm(vertices[elements] - vertices[next_corners], axis=2)
    edge_errors = np.linalg.norm(errors[elements] - errors[next_corners], axis=2)
    is_distorted = (edge_errors > MAX_RELATIVE_EDGE_ERROR * edge_lengths).any(axis=1)
    if is_distorted.mean() > MAX_DISTORTED_COUNT_FRACTION:
        return False
    return bool(weights[is_distorted].sum() <= MAX_DISTORTED_AREA_FRACTION * weights.sum())


def _subsample(rows: Array) -> Array:
    if len(rows) <= MAX_SAMPLE_SIZE:
        return rows
    return rows[np.random.default_rng(0).integers(len(rows), size=MAX_SAMPLE_SIZE)]

"""A collar: virtual elements that continue a surface or a curve past its boundary.

Each boundary path gets its own rings of triangles, defined by edge lengths alone. The rings never
narrow or close, so the collar has no shortcut across a slit or a hole. Added vertices are numbered
after the space's own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.geometry.boundary_paths import BoundaryPath
from meshkernels.geometry.halfedges import find_twins
from meshkernels.geometry.notches import fill_notches
from meshkernels.geometry.triangulation import Triangulation, build_intrinsic_delaunay
from meshkernels.linalg.sparse import build_laplacian, pad_matrix

# The ratio of the depths of consecutive rings.
_GROWTH = 1.5
# In extents of the space. An estimated length scale is at most 3.
_MAX_DEPTH = 4
# In radii of a convex path, so that a small component gets a small collar.
_CONVEX_DEPTH = 10
# A path with fewer edges, and shorter than this fraction of the extent, is a defect of the scan.
_MIN_EDGE_COUNT = 12
_MIN_RELATIVE_LENGTH = 0.25
# The first ring's depth is at least this fraction of the mean edge, which bounds its vertex count.
_MIN_RELATIVE_STEP = 0.1
_MIN_RING_EDGE_COUNT = 8
# The largest angle, in radians, between the rays that leave one vertex.
_MAX_FAN_ANGLE = 0.6


class Collar(NamedTuple):
    """Added vertices, and the operators on the space's vertices followed by them."""

    stiffness: Sparse
    mass: Array
    sources: Array
    """The boundary vertex that each added vertex continues."""
    depths: Array
    """Each added vertex's distance from the boundary."""

    def add_operators(self, stiffness: Sparse, mass: Array) -> Collar:
        """Return the collar with the space's own `stiffness` and `mass` added."""
        return self._replace(
            stiffness=self.stiffness + pad_matrix(stiffness, self.stiffness.shape),
            mass=self.mass + np.pad(mass, (0, len(self.sources))),
        )


def build_curve_collar(endpoints: Array, spacings: Array, lengths: Array, size: int) -> Collar:
    """Continue curves with these `spacings` and `lengths` past `endpoints`, of `size` vertices."""
    steps = list(map(_make_steps, spacings, _MAX_DEPTH * lengths, strict=True))
    counts = np.array(list(map(len, steps)))
    heads = size + np.arange(counts.sum())
    tails = heads - 1
    tails[np.cumsum(counts) - counts] = endpoints
    forward = sparse.csr_array((np.concatenate(steps), (tails, heads)), (heads[-1] + 1,) * 2)
    segments = forward + forward.T
    return Collar(
        build_laplacian(segments.power(-1)),
        segments.sum(axis=1) / 2,
        endpoints.repeat(counts),
        np.concatenate(list(map(np.cumsum, steps))),
    )


def build_surface_collar(
    paths: Sequence[BoundaryPath], spacings: Array, extent: float, mesh: Triangulation | None = None
) -> Collar | None:
    """Continue a surface of diameter `extent` past `paths`, or return None if none needs it.

    `spacings` is the surface's resolution at each vertex. The operators include those of `mesh`,
    so that intrinsic Delaunay flips can replace a long boundary edge.
    """
    faces = [] if mesh is None else [mesh.faces]
    edge_lengths = [] if mesh is None else [mesh.edge_lengths]
    sources, depths = [], []
    vertex_count = len(spacings)
    for path in paths:
        spacing = float(np.median(spacings[path.vertices]))
        steps = _choose_steps(path, spacing, extent)
        if not len(steps):
            continue
        path, notch_faces, notch_lengths = fill_notches(path, spacing)
        faces.append(notch_faces)
        edge_lengths.append(notch_lengths)
        ring = path._replace(turning_angles=_compute_convex_turning(path))
        inner_vertices = path.vertices
        for step, depth in zip(steps, np.cumsum(steps), strict=True):
            ring, strip_faces, strip_lengths = _offset_ring(ring, step)
            ring_size = len(ring.vertices) - int(ring.is_closed)
            outer_vertices = vertex_count + np.arange(len(ring.vertices)) % ring_size
            faces.append(np.append(inner_vertices, outer_vertices)[strip_faces])
            edge_lengths.append(strip_lengths)
            sources.append(ring.vertices[:ring_size])
            depths.append(np.full(ring_size, depth))
            vertex_count += ring_size
            inner_vertices = outer_vertices
    if not sources:
        return None
    union = Triangulation(np.vstack(faces), np.vstack(edge_lengths), vertex_count)
    union = build_intrinsic_delaunay(union, find_twins(union.faces))
    operators = union.assemble_stiffness(), union.compute_lumped_mass()
    return Collar(*operators, np.concatenate(sources), np.concatenate(depths))


def _choose_steps(path: BoundaryPath, spacing: float, extent: float) -> Array:
    """Return the depth of each ring on `path`, or none if it needs no collar."""
    length = path.edge_lengths.sum()
    if len(path.edge_lengths) < _MIN_EDGE_COUNT and length < _MIN_RELATIVE_LENGTH * extent:
        return np.zeros(0)
    # A hole in a plane turns by −2π. A path that turns further is crumpled, and no smaller.
    turning = max(path.turning_angles.sum(), -2 * np.pi)
    radius = length / max(abs(turning), 1e-9)
    # Around a hole, a cylinder of half the radius has the area of the missing disk or cone.
    depth = min(_CONVEX_DEPTH * radius if turning > 0 else radius / 2, _MAX_DEPTH * extent)
    step = min(spacing, np.median(path.edge_lengths))
    step = max(step, _MIN_RELATIVE_STEP * path.edge_lengths.mean())
    return _make_steps(step, depth) if depth > spacing else np.zeros(0)


def _make_steps(max_first_step: float, depth: float) -> Array:
    """Return a geometric sequence that sums to `depth`."""
    count = np.ceil(np.log1p(depth / max_first_step * (_GROWTH - 1)) / np.log(_GROWTH))
    steps = _GROWTH ** np.arange(count)
    return steps * depth / steps.sum()


def _compute_convex_turning(path: BoundaryPath) -> Array:
    """Return nonnegative turning angles: those of the isotonic regression of the path's heading.

    They are about those of its convex hull, and exactly those of a convex path. Widening at every
    convex vertex, and at no reflex one, would add far more area than a plane has.
    """
    from scipy.optimize import isotonic_regression

    edge_count = len(path.edge_lengths)
    if path.is_closed and path.turning_angles.sum() <= 0:
        return np.zeros(edge_count)
    # A closed path is periodic, so its angles are taken from the middle one of three periods.
    period_count = 3 if path.is_closed else 1
    angles = np.tile(path.turning_angles, period_count)
    weights = np.tile(path.edge_lengths + 1e-9 * path.edge_lengths.mean(), period_count)
    headings = isotonic_regression(np.cumsum(angles) - angles, weights=weights).x
    convex_angles = np.diff(headings, append=headings[-1]).reshape(period_count, edge_count)
    return convex_angles[period_count // 2]


def _offset_ring(ring: BoundaryPath, step: float) -> tuple[BoundaryPath, Array, Array]:
    """Return the ring at distance `step` from a convex `ring`, and the strip between the two.

    The strip is cut at the first vertex and laid out in the complex plane. Its faces index the
    vertices of `ring` followed by those of the new ring, and come with their halfedge lengths.
    """
    angles = np.append(ring.turning_angles[-1], ring.turning_angles)
    angles[[0, -1]] /= 2
    headings = np.cumsum(angles)
    inner = np.append(0, np.cumsum(ring.edge_lengths * np.exp(1j * headings[:-1])))
    origins, directions = _make_rays(angles, ring.edge_lengths / step)
    candidates = np.interp(origins, np.arange(len(inner)), inner) + step * directions
    selected = _subsample_polyline(candidates, step)
    outer, origins = candidates[selected], origins[selected]

    # Each face has an edge on one ring, and the faces are in the order of those edges' midpoints.
    midpoints = np.append(np.arange(len(inner) - 1) + 0.5, (origins[:-1] + origins[1:]) / 2)
    is_outer = np.argsort(midpoints, stable=True) >= len(inner) - 1
    inner_corners = np.cumsum(~is_outer) - ~is_outer
    outer_corners = len(inner) + np.cumsum(is_outer) - is_outer
    next_corners = np.where(is_outer, outer_corners, inner_corners) + 1
    faces = np.column_stack([inner_corners, outer_corners, next_corners])
    corners = np.append(inner, outer)[faces]

    chords = np.diff(outer)
    turning_angles = np.angle(chords[1:] / chords[:-1])
    # The closing angle keeps the total turning, which is that between the two sides of the cut.
    closing_angle = headings[-1] - turning_angles.sum() if ring.is_closed else 0
    turning_angles = np.append(turning_angles, closing_angle).clip(0)
    sources = ring.vertices[origins.round().astype(np.int64)]
    outer_ring = BoundaryPath(sources, abs(chords), turning_angles, ring.is_closed)
    return outer_ring, faces, abs(np.roll(corners, -1, axis=1) - corners)


def _make_rays(angles: Array, relative_lengths: Array) -> tuple[Array, Array]:
    """Return the outward rays of a polyline: fractional vertex indices, and complex directions.

    A vertex has a fan of rays across its turning angle, and an edge one for each unit of length.
    """
    headings = np.cumsum(angles)
    fan_sizes = np.ceil(angles / _MAX_FAN_ANGLE).clip(1)
    # The first and the last vertex are the halves of one, and each has a ray along the cut.
    fan_sizes[[0, -1]] = np.round(angles[[0, -1]] / _MAX_FAN_ANGLE) + 0.5
    vertices, ranks = _enumerate_groups(np.ceil(fan_sizes))
    fractions = (ranks + 0.5 * (vertices > 0)) / fan_sizes[vertices]
    fan_headings = headings[vertices] - (1 - fractions) * angles[vertices]
    segment_counts = np.floor(relative_lengths).clip(1)
    edges, ranks = _enumerate_groups(segment_counts - 1)
    origins = np.append(vertices, edges + (ranks + 1) / segment_counts[edges])
    order = np.argsort(origins, stable=True)
    return origins[order], -1j * np.exp(1j * np.append(fan_headings, headings[edges])[order])


def _enumerate_groups(sizes: Array) -> tuple[Array, Array]:
    """Return the group and the rank within it of each member of groups of these `sizes`."""
    groups = np.arange(len(sizes)).repeat(sizes.astype(np.int64))
    return groups, np.arange(len(groups)) - np.searchsorted(groups, groups)


def _subsample_polyline(points: Array, spacing: float) -> Array:
    """Return the indices of the first and last complex `points`, and others `spacing` apart."""
    lengths = abs(np.diff(points))
    spacing = min(spacing, lengths.sum() / _MIN_RING_EDGE_COUNT)
    positions = np.append(0, np.cumsum(np.minimum(lengths / spacing, 1)))
    # The tolerances keep every point of a polyline whose edges are all long enough.
    bins = np.floor(positions * np.ceil(positions[-1] - 1e-6) / positions[-1] + 1e-6)
    indices = np.flatnonzero(np.diff(bins, prepend=-1))
    indices[-1] = len(points) - 1
    return indices

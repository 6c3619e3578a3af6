"""The Voronoi cell of the origin among its neighbors, clipped to their convex hull."""

from functools import cache

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.jit import jit, jitable

_RAY_COUNT = 1024
# A polygon's vertex holds x, y, and the neighbor whose bisector contains the outgoing edge.
_NEIGHBOR_COLUMN = 2
_HULL_EDGE = -1


def compute_voronoi_cells(tangents: Array, normal_offsets: Array) -> tuple[Array, Array, Array]:
    """Return the weights (n, k), the cell volumes (n,), and whether each cell touches its hull.

    Neighbors have tangent coordinates (n, k, dim) and `normal_offsets` (n, k). Bisectors are taken
    in the ambient space, so a neighbor far from the tangent plane does not bound the cell.
    """
    point_count, neighbor_count, dim = tangents.shape
    squared_norms = np.einsum("nkd,nkd->nk", tangents, tangents) + normal_offsets**2
    squared_norms = np.maximum(squared_norms, 1e-12 * squared_norms.max(axis=1, keepdims=True))
    facet_areas = np.zeros((point_count, neighbor_count))
    volumes = np.zeros(point_count)
    is_open = np.zeros(point_count, bool)
    tangents = np.ascontiguousarray(tangents)
    if dim == 2:
        _clip_polygons(tangents, squared_norms, facet_areas, volumes, is_open)
    else:
        rays = _make_rays(dim)
        _cast_rays(tangents, squared_norms, rays, facet_areas, volumes, is_open)
        solid_angle = 2 * np.pi ** (dim / 2) / special.gamma(dim / 2) / len(rays)
        facet_areas *= solid_angle
        volumes *= solid_angle
    return facet_areas / np.sqrt(squared_norms), volumes, is_open


@cache
def _make_rays(dim: int) -> Array:
    """Return quasi-uniform unit vectors, in antipodal pairs."""
    if dim == 1:
        return np.array([[1.0], [-1.0]])
    from scipy.stats import qmc

    rays = special.ndtri(qmc.Sobol(dim, rng=0).random(_RAY_COUNT // 2))
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    return np.vstack([rays, -rays])


@jit
def _cast_rays(
    tangents: Array, squared_norms: Array, rays: Array, areas: Array, volumes: Array, is_open: Array
) -> None:
    """Integrate facet `areas` and `volumes` from each ray's distance to a bisector or the hull."""
    dim = rays.shape[1]
    for point in range(len(tangents)):
        for ray in range(len(rays)):
            radius = np.inf
            hit = -1
            hit_dot = hull_radius = 0.0
            for neighbor in range(tangents.shape[1]):
                dot = 0.0
                for axis in range(dim):
                    dot += rays[ray, axis] * tangents[point, neighbor, axis]
                hull_radius = max(hull_radius, dot)
                if squared_norms[point, neighbor] < 2 * dot * radius:
                    radius = squared_norms[point, neighbor] / (2 * dot)
                    hit = neighbor
                    hit_dot = dot
            if radius > hull_radius:
                radius = hull_radius
                is_open[point] = True
            else:
                hit_distance = np.sqrt(squared_norms[point, hit])
                areas[point, hit] += radius ** (dim - 1) * hit_distance / hit_dot
            volumes[point] += radius**dim / dim


@jitable
def _compute_convex_hull(points: Array, polygon: Array) -> int:
    """Gift-wrap `points` and the origin counterclockwise into `polygon`; return its length."""
    # The farthest point is a hull vertex, even where round-off perturbs collinear points.
    x = y = 0.0
    for index in range(len(points)):
        if points[index, 0] ** 2 + points[index, 1] ** 2 > x**2 + y**2:
            x, y = points[index, 0], points[index, 1]
    for vertex in range(len(points) + 1):
        polygon[vertex, 0], polygon[vertex, 1] = x, y
        polygon[vertex, _NEIGHBOR_COLUMN] = _HULL_EDGE
        next_x = next_y = 0.0
        for index in range(len(points)):
            edge_x, edge_y = next_x - x, next_y - y
            trial_x, trial_y = points[index, 0] - x, points[index, 1] - y
            cross_product = edge_x * trial_y - edge_y * trial_x
            squared_edge = edge_x**2 + edge_y**2
            squared_trial = trial_x**2 + trial_y**2
            is_collinear = cross_product**2 <= 1e-20 * (squared_trial + squared_edge) ** 2
            if (squared_trial > squared_edge) if is_collinear else (cross_product < 0):
                next_x, next_y = points[index, 0], points[index, 1]
        x, y = next_x, next_y
        if (x - polygon[0, 0]) ** 2 + (y - polygon[0, 1]) ** 2 <= 1e-16 * (x**2 + y**2):
            return vertex + 1
    return 0


@jit
def _clip_polygons(
    tangents: Array, squared_norms: Array, edge_lengths: Array, areas: Array, is_open: Array
) -> None:
    """Clip each convex hull by every bisector (Sutherland–Hodgman), and measure the result."""
    capacity = 2 * tangents.shape[1] + 4
    polygon = np.empty((capacity, 3))
    clipped = np.empty((capacity, 3))
    for point in range(len(tangents)):
        vertex_count = _compute_convex_hull(tangents[point], polygon)
        for neighbor in range(tangents.shape[1]):
            x, y = tangents[point, neighbor, 0], tangents[point, neighbor, 1]
            offset = squared_norms[point, neighbor] / 2
            clipped_count = 0
            for tail in range(vertex_count):
                head = tail + 1 if tail + 1 < vertex_count else 0
                # The bisector's level-set function, which is positive outside the cell.
                tail_level = x * polygon[tail, 0] + y * polygon[tail, 1] - offset
                head_level = x * polygon[head, 0] + y * polygon[head, 1] - offset
                if tail_level <= 0 and clipped_count < capacity:
                    for column in range(3):
                        clipped[clipped_count, column] = polygon[tail, column]
                    clipped_count += 1
                if (tail_level <= 0) != (head_level <= 0) and clipped_count < capacity:
                    for axis in range(2):
                        edge = polygon[head, axis] - polygon[tail, axis]
                        step = edge * tail_level / (tail_level - head_level)
                        clipped[clipped_count, axis] = polygon[tail, axis] + step
                    label = neighbor if tail_level <= 0 else polygon[tail, _NEIGHBOR_COLUMN]
                    clipped[clipped_count, _NEIGHBOR_COLUMN] = label
                    clipped_count += 1
            polygon, clipped = clipped, polygon
            vertex_count = clipped_count
        for tail in range(vertex_count):
            head = tail + 1 if tail + 1 < vertex_count else 0
            x, y = polygon[tail, 0], polygon[tail, 1]
            neighbor = int(polygon[tail, _NEIGHBOR_COLUMN])
            areas[point] += (x * polygon[head, 1] - y * polygon[head, 0]) / 2
            length = np.hypot(polygon[head, 0] - x, polygon[head, 1] - y)
            if neighbor == _HULL_EDGE:
                is_open[point] = True
            elif length**2 > 1e-18 * squared_norms[point, neighbor]:
                edge_lengths[point, neighbor] += length
        if not areas[point] > 1e-10 * squared_norms[point, 0]:
            areas[point] = 0
            is_open[point] = True

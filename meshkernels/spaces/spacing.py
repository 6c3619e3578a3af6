"""The typical distance between neighboring sites."""

import numpy as np
from scipy import spatial

from meshkernels.arrays import Array
from meshkernels.geometry.topology import find_unique_rows
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.sites import Sites

_NEIGHBOR_RANK = 3
_MAX_QUERY_COUNT = 20_000


def compute_metric_coordinates(sites: Sites) -> Array:
    """Return the search coordinates of `sites`, in the units of `compute_spacing`."""
    coordinates = sites.space.get_search_coordinates(sites)
    # A flat torus's are on circles whose radii, not circumferences, are the periods.
    return coordinates / (2 * np.pi) if isinstance(sites.space, FlatTorus) else coordinates


def compute_spacing(sites: Sites) -> float:
    """Return the median distance from each distinct valid site to its third-nearest.

    Distances are chords in search coordinates, in the space's units if it has positions or is
    analytic. With two or three distinct sites the farthest counts as the third-nearest, and with
    fewer the spacing is the extent of the space.
    """
    coordinates = compute_metric_coordinates(sites)[sites.valid]
    points = coordinates[find_unique_rows(coordinates)[0]]
    if len(points) < 2:
        return sites.space.lengths[1]
    queries = points
    if len(points) > _MAX_QUERY_COUNT:
        # Ranks along a generic direction depend on neither the row order nor the units.
        rng = np.random.default_rng(0)
        order = np.argsort(points @ rng.standard_normal(points.shape[1]))
        points = points[order]
        queries = points[rng.choice(len(points), _MAX_QUERY_COUNT, replace=False)]
    tree = spatial.KDTree(points, leafsize=64, compact_nodes=False, balanced_tree=False)
    rank = min(_NEIGHBOR_RANK, len(points) - 1)
    return float(np.median(tree.query(queries, [rank + 1])[0]))

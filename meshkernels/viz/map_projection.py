"""Flat maps of longitude-latitude grids."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.geometry.lonlat_grid import GridAxis, LonLatGrid

# The displayed gap between an axis's ranges, as a fraction of their total length.
_GAP_FRACTION = 0.05


def project_to_map(grid: LonLatGrid, lon: Array, lat: Array) -> Array:
    """Return map positions (n, 3) in the plane z = 0. Points outside `grid` are NaN.

    The projection is equirectangular, true to scale at the grid's mean latitude, or azimuthal
    equidistant around a pole.
    """
    west = grid.lon.ranges[0, 0]
    mean_lat = grid.lat.centers.mean()
    x = _close_gaps(grid.lon, (lon - west) % 360 + west) * np.cos(np.radians(mean_lat))
    y = _close_gaps(grid.lat, lat)
    is_outside = np.isnan(x + y)
    if grid.is_polar:
        radii = 90 - np.abs(lat)
        x = radii * np.sin(np.radians(lon))
        y = -np.sign(mean_lat) * radii * np.cos(np.radians(lon))
    positions = np.column_stack([x, y, np.zeros(len(x))])
    positions[is_outside] = np.nan
    return positions


def _close_gaps(axis: GridAxis, degrees: Array) -> Array:
    """Return offsets along `axis` with its ranges drawn side by side. NaN outside the ranges."""
    gap = _GAP_FRACTION * axis.step * len(axis.centers)
    offsets = np.full(len(degrees), np.nan)
    range_offset = 0.0
    for lower, upper in axis.ranges:
        is_inside = (lower <= degrees) & (degrees <= upper)
        offsets[is_inside] = range_offset + degrees[is_inside] - lower
        range_offset += upper - lower + gap
    return offsets

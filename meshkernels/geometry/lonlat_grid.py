"""Longitude-latitude grids whose bounds and step suit a set of stations. Angles are in degrees."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import spatial, special

from meshkernels.arrays import Array
from meshkernels.errors import InputError, TooLargeError
from meshkernels.validation import as_positive

GLOBAL_BOUNDS = (-180, 180, -90, 90)
MAX_GRID_POINTS = 10_000_000
_MAX_DEFAULT_POINTS = 200_000
_MAX_REGIONAL_AREA_FRACTION = 0.25
_MIN_CELLS_ALONG_REGION = 100
_MIN_CELLS_PER_SPACING = 3
_MARGIN_FRACTION = 0.1
# Stations form separate clusters across a gap of this many spacings, on an axis with few such gaps.
_MIN_CLUSTER_GAP = 20
_MAX_CLUSTER_COUNT = 6
# An irregular grid is used only if it has at most this fraction of the regular one's cells.
_MAX_CLUSTER_CELL_FRACTION = 0.05
_MIN_POLAR_LATITUDE = 45
# Ascending, up to the step of the default global grid.
_ROUND_STEPS = np.array([float(f"{m}e{e}") for e in range(-8, 0) for m in (1, 2, 5)] + [1.0])
_DECIMAL_COUNT = 10


@dataclass(frozen=True)
class GridAxis:
    """Cells of width `step` that fill ascending, disjoint `ranges` of shape (range_count, 2)."""

    ranges: Array
    step: float

    @property
    def cell_counts(self) -> Array:
        """The number of cells in each range."""
        return np.rint((self.ranges[:, 1] - self.ranges[:, 0]) / self.step)

    @property
    def range_starts(self) -> Array:
        """The index of each range's first cell."""
        return (np.cumsum(self.cell_counts) - self.cell_counts).astype(np.int64)

    @cached_property
    def centers(self) -> Array:
        """The center of each cell."""
        centers = [
            lower + self.step * (np.arange(cell_count) + 0.5)
            for lower, cell_count in zip(self.ranges[:, 0], self.cell_counts, strict=True)
        ]
        return np.concatenate(centers).round(_DECIMAL_COUNT)


@dataclass(frozen=True)
class LonLatGrid:
    """The product of two axes. It is regular unless an axis skips a gap between clusters."""

    lon: GridAxis
    lat: GridAxis

    @property
    def point_count(self) -> float:
        """The number of cells."""
        return float(self.lon.cell_counts.sum() * self.lat.cell_counts.sum())

    @cached_property
    def points(self) -> Array:
        """The cell centers (point_count, 2), west to east and then south to north."""
        return np.stack(np.meshgrid(self.lon.centers, self.lat.centers), axis=-1).reshape(-1, 2)

    @property
    def has_all_longitudes(self) -> bool:
        """Whether the rows circle the globe."""
        return bool(np.isclose(np.diff(self.lon.ranges[0])[0], 360))

    @property
    def is_polar(self) -> bool:
        """Whether the rows circle one pole, at high latitudes."""
        south = self.lat.ranges.min()
        north = self.lat.ranges.max()
        return self.has_all_longitudes and max(south, -north) >= _MIN_POLAR_LATITUDE

    @property
    def is_regional(self) -> bool:
        """Whether the grid covers a small part of the globe."""
        return _is_regional(self.lon.ranges, self.lat.ranges)

    def describe(self) -> dict[str, Any]:
        """Return the bounds (west, east, south, north), and each axis's ranges and step."""
        lon_ranges = self.lon.ranges.round(_DECIMAL_COUNT).tolist()
        lat_ranges = self.lat.ranges.round(_DECIMAL_COUNT).tolist()
        return {
            "bounds": [lon_ranges[0][0], lon_ranges[-1][1], lat_ranges[0][0], lat_ranges[-1][1]],
            "lon_ranges": lon_ranges,
            "lat_ranges": lat_ranges,
            "lon_step": self.lon.step,
            "lat_step": self.lat.step,
        }


def make_bounded_grid(stations: Array, bounds: tuple[float, ...], step: float | None) -> LonLatGrid:
    """Return the grid that starts at the southwest corner of `bounds` and stays within them.

    Parameters
    ----------
    stations : ndarray of shape (station_count, 2)
        Longitudes and latitudes, whose spacing sets the default step.
    bounds : tuple of float
        West, east, south and north.
    step : float or None
        The cell width on both axes.
    """
    west, east, south, north = bounds
    if east < west:
        east += 360
    if not (west < east <= west + 360 and -90 <= south < north <= 90):
        raise InputError(f"--bounds must be west, east, south and north, in degrees; got {bounds}")
    lon_ranges = np.array([[west, east]], float)
    lat_ranges = np.array([[south, north]], float)
    if step is None:
        lon_step, lat_step = _choose_steps(lon_ranges, lat_ranges, _estimate_spacing(stations))
        lon_step = min(lon_step, _round_step_down((east - west) / 2))
        lat_step = min(lat_step, _round_step_down((north - south) / 2))
    else:
        lon_step = lat_step = as_positive(step, "--grid")
    grid = LonLatGrid(_fill_range(west, east, lon_step), _fill_range(south, north, lat_step))
    return _check_size(grid)


def make_regional_grid(stations: Array, step: float | None) -> LonLatGrid | None:
    """Return a grid over `stations` and a margin, or None if they span the globe or coincide.

    Where one box would need too many cells, the axes skip the gaps between distant clusters.
    """
    if step is not None:
        step = as_positive(step, "--grid")
    spacing = _estimate_spacing(stations)
    if np.isinf(spacing):
        return None
    lon = _unwrap_longitudes(stations[:, 0])
    lat = np.sort(stations[:, 1])
    region = _find_region(lon, lat, spacing, np.inf)
    # Clusters are separated only if the box has too many cells at one for each spacing.
    max_point_count = _MAX_DEFAULT_POINTS if step is None else MAX_GRID_POINTS
    box_step = spacing if step is None else step
    if _count_points(*region, *_get_steps(region[1], box_step)) > max_point_count:
        clusters = _find_region(lon, lat, spacing, _MIN_CLUSTER_GAP * spacing)
        cluster_count = max(len(ranges) for ranges in clusters)
        cell_fraction = _count_points(*clusters, 1, 1) / _count_points(*region, 1, 1)
        if cluster_count <= _MAX_CLUSTER_COUNT and cell_fraction <= _MAX_CLUSTER_CELL_FRACTION:
            region = clusters
    lon_ranges, lat_ranges = region
    if not _is_regional(lon_ranges, lat_ranges):
        return None
    if step is None:
        lon_step, lat_step = _choose_steps(lon_ranges, lat_ranges, spacing)
    elif _count_points(lon_ranges, lat_ranges, step, step) > MAX_GRID_POINTS:
        lon_step, lat_step = _get_steps(lat_ranges, step)
    else:
        lon_step = lat_step = step
    lon_axis = _cover_ranges(lon_ranges, lon_step, -np.inf, np.inf)
    if np.ptp(lon_axis.ranges) >= 360:
        lon_axis = _fill_range(-180, 180, lon_step)
    return _check_size(LonLatGrid(lon_axis, _cover_ranges(lat_ranges, lat_step, -90, 90)))


def _check_size(grid: LonLatGrid) -> LonLatGrid:
    if min(grid.lon.cell_counts.min(), grid.lat.cell_counts.min()) < 2:
        raise InputError(
            f"--grid {grid.lat.step:g} gives an axis fewer than 2 cells; use a smaller step"
        )
    if grid.point_count > MAX_GRID_POINTS:
        raise TooLargeError(
            f"a grid of {grid.point_count:,.0f} points is over the limit of {MAX_GRID_POINTS:,}; "
            "use a larger --grid step, or smaller --bounds"
        )
    return grid


def _estimate_spacing(stations: Array) -> float:
    """Return the typical angle between neighboring stations, or infinity if they all coincide.

    Half the distance to the fourth neighbor is about the distance to the first, both on a transect
    and over an area, and is unaffected by close pairs.
    """
    lon, lat = stations.T
    axis_distances = special.cosdg(lat)
    directions = np.column_stack(
        [
            axis_distances * special.cosdg(lon),
            axis_distances * special.sindg(lon),
            special.sindg(lat),
        ]
    )
    directions = np.unique(directions.round(12), axis=0)
    if len(directions) < 2:
        return np.inf
    neighbor_rank = min(4, len(directions) - 1)
    chords = spatial.KDTree(directions).query(directions, [neighbor_rank + 1])[0]
    return float(np.degrees(np.median(chords)) / 2)


def _unwrap_longitudes(lon: Array) -> Array:
    """Return `lon` sorted eastward from its widest gap, in the stations' own convention."""
    unwrapped = np.sort((lon + 180) % 360 - 180)
    gaps = np.diff(unwrapped, prepend=unwrapped[-1] - 360)
    first_index = gaps.argmax()
    unwrapped = np.concatenate([unwrapped[first_index:], unwrapped[:first_index] + 360])
    if (lon > 180).any() and unwrapped[-1] < 0:
        return unwrapped + 360
    return unwrapped


def _find_region(lon: Array, lat: Array, spacing: float, max_gap: float) -> tuple[Array, Array]:
    """Return the ranges, with margins, of sorted `lon` and `lat`, split at gaps over `max_gap`."""
    lon_scale = _get_longitude_scale(lat)
    lon_ranges = _split_at_gaps(lon, max_gap / lon_scale)
    lat_ranges = _split_at_gaps(lat, max_gap)
    extent = max(lon_scale * np.diff(lon_ranges).max(), np.diff(lat_ranges).max())
    # Stations around a pole are no farther apart than the diameter of the cap that holds them.
    extent = min(extent, 2 * (90 - lat[0]), 2 * (90 + lat[-1]))
    margin = max(_MARGIN_FRACTION * extent, spacing)
    lat_ranges = _merge_ranges((lat_ranges + np.array([-margin, margin])).clip(-90, 90))
    if np.abs(lat_ranges).max() == 90:
        return np.array([[-180.0, 180.0]]), lat_ranges
    lon_margin = margin / special.cosdg(np.abs(lat).max())
    lon_ranges = _merge_ranges(lon_ranges + np.array([-lon_margin, lon_margin]))
    if np.ptp(lon_ranges) >= 360:
        return np.array([[-180.0, 180.0]]), lat_ranges
    return lon_ranges, lat_ranges


def _get_longitude_scale(lat: Array) -> float:
    """Return the length of a degree of longitude over one of latitude, where it is greatest."""
    return float(special.cosdg(np.clip(0, lat.min(), lat.max())))


def _split_at_gaps(sorted_values: Array, max_gap: float) -> Array:
    gap_indices = np.flatnonzero(np.diff(sorted_values) > max_gap)
    lower = sorted_values[np.append(0, gap_indices + 1)]
    upper = sorted_values[np.append(gap_indices, -1)]
    return np.column_stack([lower, upper])


def _merge_ranges(ranges: Array) -> Array:
    """Return ascending `ranges` with those that touch or overlap joined."""
    is_gap = ranges[1:, 0] > ranges[:-1, 1]
    return np.column_stack([ranges[np.append(True, is_gap), 0], ranges[np.append(is_gap, True), 1]])


def _is_regional(lon_ranges: Array, lat_ranges: Array) -> bool:
    area_fraction = np.diff(lon_ranges).sum() / 360 * np.diff(special.sindg(lat_ranges)).sum() / 2
    return bool(area_fraction <= _MAX_REGIONAL_AREA_FRACTION)


def _count_points(lon_ranges: Array, lat_ranges: Array, lon_step: float, lat_step: float) -> float:
    return float(np.diff(lon_ranges).sum() / lon_step * np.diff(lat_ranges).sum() / lat_step)


def _round_step_down(step: float) -> float:
    return float(_ROUND_STEPS.max(where=step >= _ROUND_STEPS, initial=_ROUND_STEPS[0]))


def _get_steps(lat_ranges: Array, lat_step: float) -> tuple[float, float]:
    """Return the longitude step and `lat_step`. They are equal unless meridians are much closer."""
    lon_step = _round_step_down(lat_step / _get_longitude_scale(lat_ranges))
    return max(lon_step, lat_step), lat_step


def _choose_steps(lon_ranges: Array, lat_ranges: Array, spacing: float) -> tuple[float, float]:
    """Return round steps that resolve the region and `spacing`, within the default point count."""
    width = _get_longitude_scale(lat_ranges) * np.diff(lon_ranges).sum()
    extent = max(width, np.diff(lat_ranges).sum())
    finest_step = min(extent / _MIN_CELLS_ALONG_REGION, spacing / _MIN_CELLS_PER_SPACING)
    for lat_step in _ROUND_STEPS[_round_step_down(finest_step) <= _ROUND_STEPS]:
        steps = _get_steps(lat_ranges, float(lat_step))
        if _count_points(lon_ranges, lat_ranges, *steps) <= _MAX_DEFAULT_POINTS:
            break
    return steps


def _fill_range(lower: float, upper: float, step: float) -> GridAxis:
    """Return the whole cells from `lower` that fit below `upper`."""
    cell_count = np.floor(np.round((upper - lower) / step, 6))
    return GridAxis(np.array([[lower, lower + cell_count * step]], float), step)


def _cover_ranges(ranges: Array, step: float, min_edge: float, max_edge: float) -> GridAxis:
    """Return cells that cover `ranges`, with edges at multiples of `step` where possible."""
    origin = 0.0
    if ranges.min() < min_edge + step:
        origin = min_edge
    elif ranges.max() > max_edge - step:
        origin = max_edge
    elif len(ranges) == 1 and np.ptp(ranges) < 2 * step:
        # At so coarse a step, aligned cell centers could all miss the stations.
        resolution = _round_step_down(np.ptp(ranges) / _MIN_CELLS_ALONG_REGION)
        center = resolution * np.rint(ranges.mean() / resolution)
        origin = center - step / 2
        ranges = center + np.array([[-step, step]])
    lower = np.floor(((ranges[:, 0] - origin) / step).round(6))
    upper = np.ceil(((ranges[:, 1] - origin) / step).round(6))
    min_index = np.ceil(np.round((min_edge - origin) / step, 6))
    max_index = np.floor(np.round((max_edge - origin) / step, 6))
    lower = np.minimum(lower, max_index - 2).clip(min_index)
    upper = np.maximum(upper, lower + 2).clip(None, max_index)
    edges = origin + step * _merge_ranges(np.column_stack([lower, upper]))
    return GridAxis(edges.round(_DECIMAL_COUNT), step)

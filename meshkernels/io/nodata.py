"""No-data markers: numbers such as -9999 that stand for a missing value."""

from collections.abc import Sequence

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.validation import as_float_array

type NoData = float | str | Sequence[float | str] | None

# Runs of nines, the limits of 16- and 32-bit integers, and those of CARTO and of well logs.
_NINES = [99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999]
_MARKERS = [-99, -999.25, -10000, -32768, -32767, 32767, 65535, -(2**31), 2**31 - 1]
_MARKERS += [*_NINES, *(-marker for marker in _NINES)]
# Fill values of floating-point formats, such as 1e20, 9.96921e36 and 3.4e38, start here.
_MIN_FILL_VALUE = 1e19
# The gap between a marker and the other values, over their range: above the first the marker is
# certainly no value, and below the second it may well be one.
_MIN_CERTAIN_GAP, _MIN_SUSPECT_GAP = 10.0, 0.1


def find_nodata(
    values: Array, name: str, nodata: NoData = None, valid_range: Sequence[float] | None = None
) -> Array:
    """Return a mask of the `values` that equal one of `nodata`, or are outside `valid_range`.

    The usual markers count too where they lie far from the other values, unless `nodata` holds
    "none" or `valid_range` is finite. `name` is for the error on a marker that may be a value.
    """
    markers = _list_markers(nodata)
    numbers = as_float_array([marker for marker in markers if marker != "none"], "nodata")
    bounds = as_float_array(
        (-np.inf, np.inf) if valid_range is None else valid_range, "valid_range"
    )
    if bounds.shape != (2,) or not bounds[0] <= bounds[1]:
        raise InputError(f"valid_range must be a minimum and a maximum; got {valid_range}")
    is_nodata = _match_markers(values, numbers) | (values < bounds[0]) | (values > bounds[1])
    if "none" in markers or np.isfinite(bounds).all():
        return is_nodata
    return is_nodata | _detect_markers(np.where(is_nodata, np.nan, values), name)


def select_usual_markers(nodata: NoData) -> NoData:
    """Return those of `nodata` that are "none" or among the usual markers."""
    return [m for m in _list_markers(nodata) if m == "none" or float(m) in _MARKERS]


def _list_markers(nodata: NoData) -> list[float | str]:
    return [] if nodata is None else np.array(nodata, object).ravel().tolist()


def _match_markers(values: Array, markers: Array | list[float]) -> Array:
    """A marker may have been rounded to single precision."""
    with np.errstate(over="ignore"):
        return np.isin(values, np.append(markers, np.array(markers, np.float32)))


def _detect_markers(values: Array, name: str) -> Array:
    is_candidate = _match_markers(values, _MARKERS)
    is_huge = np.abs(values) >= _MIN_FILL_VALUE
    # Many distinct huge values are a quantity in small units.
    if len(np.unique(np.abs(values[is_huge]))) <= 2:
        is_candidate |= is_huge
    others = values[~is_candidate & ~np.isnan(values)]
    if not is_candidate.any() or not len(others):
        return np.zeros(values.shape, bool)
    minimum, maximum = float(others.min()), float(others.max())
    max_count = np.unique_counts(others).counts.max()
    markers, counts = np.unique_counts(values[is_candidate])
    for marker, count in zip(markers.tolist(), counts, strict=True):
        gap = max(minimum - marker, marker - maximum)
        if gap > max(_MIN_CERTAIN_GAP * (maximum - minimum), abs(marker) / 2):
            continue
        is_isolated = gap > _MIN_SUSPECT_GAP * max(maximum - minimum, abs(marker))
        if is_isolated or count > 3 * max_count:
            raise InputError(
                f"{marker:.10g} occurs {count:,} time(s) in {name!r}, whose other values run from "
                f"{minimum:.4g} to {maximum:.4g}; if it marks missing data, pass --nodata "
                f"{marker:.17g} (nodata=), and if it is a value, --nodata none"
            )
        is_candidate &= values != marker
    return is_candidate

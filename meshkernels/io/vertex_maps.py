"""Maps: files with a value at each vertex of a surface that is stored elsewhere."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io.files import FileName, wrap_read_errors
from meshkernels.io.nodata import NoData, find_nodata
from meshkernels.io.observations import ObservationTable
from meshkernels.spaces.discrete import DiscreteSpace

_GIFTI_SUFFIXES = (".gii", ".gii.gz")
_FREESURFER_SUFFIXES = (".mgh", ".mgz", ".annot", ".label")
_MORPHOMETRY_MAGIC = b"\xff\xff\xff"


def is_map(path: Path) -> bool:
    """Test the suffix, then the magic number: maps such as lh.curv have no fixed suffix."""
    if path.name.lower().endswith(_GIFTI_SUFFIXES + _FREESURFER_SUFFIXES):
        return True
    if not path.is_file():
        return False
    with wrap_read_errors(path), path.open("rb") as stream:
        return stream.read(3) == _MORPHOMETRY_MAGIC


def load_map(path: FileName, scan: DiscreteSpace) -> Array:
    """Read a FreeSurfer or GIFTI file of per-vertex values.

    A `.label` file gives booleans. A parcellation, as in `.annot` or `.label.gii`, gives the name
    of each vertex's parcel, or "" where it has none. For a masked scan, the file may have values
    for only the vertices in `scan.mask`; the others are then NaN, or "".

    Parameters
    ----------
    path : path-like
        The file.
    scan : Mesh, PointCloud or Graph
        The space whose vertices the file describes.

    Returns
    -------
    ndarray of shape (vertex_count,) or (vertex_count, map_count)
        The values, with a column for each map if there are several.

    Raises
    ------
    FileError
        If the file is not a map, or has another number of vertices than `scan`.
    """
    from meshkernels.io.formats import freesurfer, gifti

    path = Path(path).expanduser()
    with wrap_read_errors(path):
        if not isinstance(scan, DiscreteSpace):
            raise InputError(f"a map needs a scan with vertices, not {scan!r:.60}")
        if not is_map(path):
            suffixes = ", ".join(_GIFTI_SUFFIXES + _FREESURFER_SUFFIXES)
            raise InputError(f"a map is a file like FreeSurfer's lh.curv, or one of {suffixes}")
        if path.name.lower().endswith(_GIFTI_SUFFIXES):
            values = gifti.read_map(path, scan.size)
        else:
            values = freesurfer.read_map(path, scan.size)
        values = values.astype(float) if values.dtype.kind in "iuf" else values
        mask = getattr(scan, "mask", None)
        if mask is not None and len(values) == mask.sum() < scan.size:
            values = values[np.cumsum(mask) - 1]
            values[~mask] = np.nan if values.dtype == float else ""
        if len(values) != scan.size:
            mask_note = "" if mask is None else f" ({mask.sum():,} in its mask)"
            raise InputError(
                f"the map has {len(values):,} values and the scan {scan.size:,} vertices"
                f"{mask_note}; check that they have the same subject and hemisphere"
            )
    return values[:, 0] if values.shape[1:] == (1,) else values


def read_map_observations(
    path: Path,
    scan: DiscreteSpace,
    selectors: Sequence[str],
    nodata: NoData,
    valid_range: Sequence[float] | None,
) -> list[ObservationTable]:
    """Return the vertices that have a value in each selected map. Their "lines" are the indices."""
    maps = load_map(path, scan).reshape(scan.size, -1)
    numbers = [str(index + 1) for index in range(maps.shape[1])]
    tables = []
    with wrap_read_errors(path):
        if maps.dtype != float:
            raise InputError("the map holds labels, not values; give it to --mask or --region")
        if not set(selectors) <= set(numbers) or (not selectors and len(numbers) > 1):
            raise InputError(f"choose a map with --value, by its number from 1 to {len(numbers)}")
        for number in selectors or numbers:
            name = f"map_{number}" if len(selectors) > 1 else path.name
            values = maps[:, int(number) - 1]
            is_nodata = find_nodata(values, name, nodata, valid_range)
            rows = np.flatnonzero(~np.isnan(values) & ~is_nodata)
            table = ObservationTable(rows, values[rows], None, name, rows, scan.size - len(rows))
            tables.append(table._replace(nodata_count=int(is_nodata.sum())))
    return tables

"""Loading the main job's space, observations and per-vertex arrays."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import FileError, InputError
from meshkernels.io.files import check_destination, check_format, load, stores_geometry
from meshkernels.io.nodata import find_nodata, select_usual_markers
from meshkernels.io.observations import ObservationTable, read_observations
from meshkernels.io.vertex_maps import is_map, load_map, read_map_observations
from meshkernels.jobs.interpolate_options import GLOBE, Options
from meshkernels.jobs.output_domain import (
    OutputDomain,
    ScanDomain,
    check_globe_output,
    make_globe_domain,
)
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.sphere import Sphere
from meshkernels.validation import as_float_array

EARTH_RADIUS = 6371.0088
"""The mean radius, in kilometers."""
# An observation is at a vertex with this interpolation weight, which allows for rounded positions.
_MIN_OBSERVED_WEIGHT = 0.99


@dataclass(frozen=True)
class LocatedTable:
    """One value column's observations, with a site for each row."""

    table: ObservationTable
    sites: Sites
    far_lines: list[int]
    """The line numbers of the rows that were skipped for their distance from the scan."""


type Inputs = tuple[Space, list[LocatedTable], OutputDomain]


def load_inputs(source: Path, observations_path: Path, output: Path, options: Options) -> Inputs:
    """Check `output`, and then load the space and the observations of each value column."""
    if str(source) == GLOBE:
        return _load_globe(observations_path, output, options)
    options.reject(["radius", "grid", "bounds"], f"is for the globe: give {GLOBE} as the scan")
    check_destination(output, True, [source, observations_path, *options.map_paths])
    scan: DiscreteSpace = load(source, options.boundary, dim=options.dim, **options.load_options)
    check_format(output, scan)
    space = scan
    if options.mask is not None:
        mask = load_array(scan, options.mask)
        if not isinstance(scan, EmbeddedSpace):
            raise InputError(f"--mask needs a mesh or a cloud; got {scan!r}")
        space = scan.masked(mask)
    if is_map(observations_path):
        options.reject(["error", "position", "normal"], "needs a table, not a map")
        tables = read_map_observations(
            observations_path, space, options.value, options.nodata, options.valid_range
        )
    else:
        tables = _read_tables(observations_path, space, options)
    try:
        located_tables = [_locate_table(space, table, options) for table in tables]
    except InputError as error:
        raise FileError(f"{observations_path} does not fit {source}: {error}") from error
    return space, located_tables, ScanDomain(space, space, stores_geometry(output))


def _load_globe(observations_path: Path, output: Path, options: Options) -> Inputs:
    options.reject(["mask", "truth", "max_distance", "skip_far", "boundary", "dim"], "needs a scan")
    check_globe_output(output, [observations_path])
    globe = Sphere(radius=EARTH_RADIUS if options.radius is None else options.radius)
    tables = _read_tables(observations_path, globe, options)
    located_tables = [
        LocatedTable(table, globe.locate(globe.from_lonlat(*table.points.T)), [])
        for table in tables
    ]
    stations = np.vstack([table.points for table in tables])
    domain = make_globe_domain(globe, stations, output, options.grid, options.bounds)
    return globe, located_tables, domain


def _read_tables(path: Path, space: Space, options: Options) -> list[ObservationTable]:
    selection = options.make_selection(lonlat=isinstance(space, Sphere))
    return read_observations(
        path, selection, space, options.decimal, options.sheet, options.nodata, options.valid_range
    )


def _locate_table(space: DiscreteSpace, table: ObservationTable, options: Options) -> LocatedTable:
    points = table.points
    far_lines = []
    if options.skip_far and isinstance(space, EmbeddedSpace) and points.ndim == 2:
        is_far = space.find_far(points, options.max_distance)
        points = np.where(is_far[:, None], np.nan, points)
        far_lines = table.lines[is_far].tolist()
    if table.normals is None:
        sites = space.locate(points, options.max_distance)
    elif isinstance(space, Mesh):
        sites = space.locate_facing(points, table.normals, options.max_distance)
    else:
        raise InputError(f"normals need a mesh; got {space!r}. Ignore them with --normal none")
    return LocatedTable(table, sites, far_lines)


def load_array(space: Space, name: str) -> Array:
    """Return the space's per-vertex array of that name, or else the map in that file."""
    arrays = space.data if isinstance(space, DiscreteSpace) else {}
    if name in arrays:
        return arrays[name]
    if isinstance(space, DiscreteSpace) and Path(name).is_file():
        return load_map(name, space)
    raise InputError(
        f"{name!r} is no file, and {space!r} has no array {name!r}; "
        f"its arrays are {', '.join(map(repr, arrays)) or 'none'}"
    )


def load_covariates(space: Space, options: Options) -> Array | None:
    """Return the covariates as columns, with NaN for their no-data markers."""
    columns = []
    for name in options.covariate:
        values = as_float_array(load_array(space, name), f"the covariate {name!r}")
        # A marker of the observations, such as 0, may be an ordinary value of a covariate.
        values[find_nodata(values, name, select_usual_markers(options.nodata))] = np.nan
        columns.append(values)
    return np.column_stack(columns) if columns else None


def load_held_out_values(
    space: Space, located_tables: list[LocatedTable], options: Options
) -> list[Array | None]:
    """Return each value column's `--truth`, with NaN at the vertices that it observes."""
    if not options.truth:
        return [None] * len(located_tables)
    if len(options.truth) != len(located_tables):
        raise InputError(
            f"--truth is needed once for each value column; got {len(options.truth)} "
            f"for {len(located_tables)}"
        )
    assert isinstance(space, DiscreteSpace)
    columns: list[Array | None] = []
    for name, located_table in zip(options.truth, located_tables, strict=True):
        values = as_float_array(load_array(space, name), f"--truth {name!r}")
        if values.ndim != 1 or np.isinf(values).any():
            raise InputError(
                f"--truth {name!r} must have one number, finite or NaN, at each vertex; "
                f"got shape {values.shape} and {np.isinf(values).sum():,} infinite values"
            )
        values[find_nodata(values, name, options.nodata, options.valid_range)] = np.nan
        sites = located_table.sites
        weights = space.get_vertex_weights(sites[sites.valid])
        values[weights.indices[weights.data > _MIN_OBSERVED_WEIGHT]] = np.nan
        if np.isnan(values[space.locate().valid]).all():
            raise InputError(f"--truth {name!r} has no value at any unobserved vertex")
        columns.append(values)
    return columns


def load_regions(space: Space, names: tuple[str, ...]) -> dict[str, Array | None]:
    """Return each region's weights, or None for "all". A parcellation gives one for each parcel."""
    regions: dict[str, Array | None] = {}
    for name in names:
        values = None if name == "all" else load_array(space, name)
        if values is None or values.dtype.kind != "U":
            regions[name] = values
            continue
        for parcel in filter(None, np.unique(values[space.locate().valid]).tolist()):
            regions[f"{parcel} of {name}" if parcel in regions else parcel] = values == parcel
    return regions

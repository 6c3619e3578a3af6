"""Fields on a regular grid of longitudes and latitudes."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.io.atomic import write_atomically
from meshkernels.io.formats.csv import write_columns
from meshkernels.io.formats.npz import write_arrays
from meshkernels.io.mesh_data import MeshData

GRID_SUFFIXES = (".nc", ".csv", ".npz")


def save_grid(path: Path, lon: Array, lat: Array, fields: Mapping[str, Array]) -> None:
    """Write `fields`, which have a row for each cell, west to east and then south to north."""
    columns = MeshData(np.zeros((0, 0)), data=fields).columns(["lon", "lat"], str)
    maps = {name: values.reshape(len(lat), len(lon)) for name, values in columns.items()}
    with write_atomically(path) as temporary_path:
        if temporary_path.suffix == ".csv":
            write_columns(
                temporary_path,
                {"lon": np.tile(lon, len(lat)), "lat": lat.repeat(len(lon)), **columns},
            )
        elif temporary_path.suffix == ".npz":
            write_arrays(temporary_path, {"lon": lon, "lat": lat, **maps})
        else:
            from scipy.io import netcdf_file

            with netcdf_file(temporary_path, "w", version=2) as file:
                for name, degrees, units in (
                    ("lat", lat, "degrees_north"),
                    ("lon", lon, "degrees_east"),
                ):
                    file.createDimension(name, len(degrees))
                    axis = file.createVariable(name, "d", (name,))
                    axis[:] = degrees
                    axis.units = units
                for name, values in maps.items():
                    file.createVariable(name, "d", ("lat", "lon"))[:] = values

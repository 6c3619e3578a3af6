"""NumPy archives: `vertices`, `faces` and an array for each field. Nothing is pickled."""

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io.atomic import check_output, check_suffix, write_atomically
from meshkernels.io.decompression import check_zip
from meshkernels.io.mesh_data import MeshData, make_unique_name


def read_arrays(path: Path) -> dict[str, Array]:
    """Return every array in the archive."""
    check_zip(path, 1)
    with zipfile.ZipFile(path) as archive:
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(
                archive.open(name), allow_pickle=False
            )
            for name in archive.namelist()
        }


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Write entry by entry, since `numpy.savez` would take some names for its own options."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, values, allow_pickle=False)


def check_archive(path: Path, inputs: Iterable[Path | None]) -> None:
    """Raise the errors that `write_versioned` would raise for `path`."""
    check_suffix(path, [".npz"])
    check_output(path, inputs)


def write_versioned(
    path: Path, kind: str, version: int, arrays: Mapping[str, Array], source: Path | None
) -> None:
    """Atomically write `arrays` with a format name and version, never over `source`."""
    check_archive(path, [source])
    labels = {"format": np.array(f"meshkernels {kind}"), "version": np.array(version)}
    with write_atomically(path) as temporary_path:
        write_arrays(temporary_path, {**labels, **arrays})


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Array]:
    """Return the arrays that `write_versioned` wrote, at this `version` or an earlier one."""
    arrays = read_arrays(path)
    if str(arrays.get("format")) != f"meshkernels {kind}":
        raise InputError(f"the file is not a {kind} that save_{kind} wrote")
    if arrays["version"].item() not in range(1, version + 1):
        raise InputError(f"the format is version {arrays['version']}; upgrade meshkernels")
    return arrays


def read(path: Path) -> MeshData:
    """Arrays that do not have a row for each vertex are ignored."""
    arrays = read_arrays(path)
    if "vertices" not in arrays:
        raise InputError("the archive has no array named 'vertices'")
    vertices = arrays.pop("vertices")
    faces = arrays.pop("faces", np.zeros((0, 3)))
    data = {
        name: values for name, values in arrays.items() if values.shape[:1] == vertices.shape[:1]
    }
    return MeshData(vertices, faces, data)


def write(path: Path, contents: MeshData) -> None:
    """Write an uncompressed archive."""
    arrays = {"vertices": contents.vertices, "faces": contents.faces}
    if contents.nodes is not None:
        arrays["nodes"] = contents.nodes
    for name, values in contents.data.items():
        arrays[make_unique_name(name, arrays)] = values
    write_arrays(path, arrays)

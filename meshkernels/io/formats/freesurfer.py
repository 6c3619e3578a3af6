"""FreeSurfer's surfaces and maps."""

import io
import math
import struct
import warnings
from pathlib import Path

import numpy as np
from nibabel.freesurfer import MGHImage
from nibabel.freesurfer.io import read_geometry, read_morph_data

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io.decompression import check_decompressed_size, decompress
from meshkernels.io.mesh_data import MeshData
from meshkernels.io.text import read_text

_SURFACE_MAGIC_NUMBERS = (b"\xff\xff\xfe", b"\xff\xff\xfd")


def _is_surface(path: Path) -> bool:
    with path.open("rb") as stream:
        header = stream.read(9)
    if header[:3] != b"\xff\xff\xff":
        return header[:3] in _SURFACE_MAGIC_NUMBERS
    # Quad surfaces share this magic number with maps, so the declared sizes tell them apart.
    vertex_count = int.from_bytes(header[3:6])
    quad_count = int.from_bytes(header[6:9])
    surface_size = 9 + 6 * vertex_count + 12 * quad_count
    map_size = 15 + 4 * int.from_bytes(header[3:7])
    return quad_count > 0 and surface_size <= path.stat().st_size < map_size


def read(path: Path) -> MeshData:
    """Read coordinates as stored, with no shift to the scanner's frame."""
    if not _is_surface(path):
        raise InputError("the file is not a FreeSurfer surface, such as lh.pial, or is truncated")
    # The counts are 32-bit integers, which a damaged header overflows.
    with np.errstate(over="raise"):
        return MeshData(*read_geometry(path))


def read_map(path: Path, vertex_count: int) -> Array:
    """Read a label, annotation, MGH or morphometry file, according to its suffix."""
    suffix = path.suffix.lower()
    if suffix == ".label":
        return _read_label(path, vertex_count)
    if suffix == ".annot":
        return _read_annotation(path)
    if _is_surface(path):
        raise InputError("the file is a FreeSurfer surface; expected a map, such as lh.thickness")
    if suffix not in (".mgh", ".mgz"):
        return read_morph_data(path)
    raw = path.read_bytes()
    image = MGHImage.from_bytes(decompress(raw, len(raw)) if suffix == ".mgz" else raw)
    shape = [*map(int, image.shape)]
    check_decompressed_size(len(raw), math.prod(shape), 16)
    # A long map is reshaped to a volume, in Fortran order.
    return np.asarray(image.dataobj).reshape(math.prod(shape[:3]), -1, order="F")


def _read_annotation(path: Path) -> Array:
    """Return each vertex's parcel name. NiBabel does not say which table entry has which name."""
    stream = io.BytesIO(path.read_bytes())

    def read_integer() -> int:
        return int(struct.unpack(">i", stream.read(4))[0])

    vertex_indices, colors = np.frombuffer(stream.read(8 * read_integer()), ">i4").reshape(-1, 2).T
    if not read_integer():
        raise InputError("the annotation has no color table")
    entry_count = read_integer()
    is_version_2 = entry_count == -2
    stream.read(4 if is_version_2 else 0)  # the largest index
    stream.read(read_integer())  # the table's file name
    names_by_color: dict[int, list[str]] = {}
    for _ in range(read_integer() if is_version_2 else entry_count):
        stream.read(4 if is_version_2 else 0)  # the entry's index
        name = stream.read(read_integer()).partition(b"\0")[0].decode(errors="replace")
        red, green, blue, _alpha = struct.unpack(">4i", stream.read(16))
        if name.lower() not in ("unknown", "???") or red or green or blue:
            names_by_color.setdefault(red + (green << 8) + (blue << 16), []).append(name)

    used_colors, color_indices = np.unique(colors[vertex_indices.argsort()], return_inverse=True)
    parcel_names = []
    for color in used_colors.tolist():
        names = list(dict.fromkeys(names_by_color.get(color, [])))
        # Black also marks the vertices that have no parcel.
        parcel_names.append("+".join(names) if color else "")
        if len(names) > (1 if color else 0):
            warnings.warn(
                f"{path}: the parcels {names if color else ['', *names]} share a color, which is "
                f"all that a vertex stores; their vertices are named {parcel_names[-1]!r}",
                stacklevel=4,
            )
    return np.array(parcel_names)[color_indices]


def _read_label(path: Path, vertex_count: int) -> Array:
    _, count_line, *lines = read_text(path).split("\n")
    indices = np.array([int(row[0]) for row in map(str.split, lines) if row])
    if len(indices) != int(count_line):
        raise InputError(
            f"the label declares {int(count_line):,} vertices and has {len(indices):,}"
        )
    if len(invalid := indices[(indices < 0) | (indices >= vertex_count)]):
        raise InputError(f"the label names vertex {invalid[0]}; expected 0 to {vertex_count - 1}")
    return np.isin(np.arange(vertex_count), indices)

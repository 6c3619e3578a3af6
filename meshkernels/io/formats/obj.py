"""Wavefront OBJ. Vertices are the `v` lines in order, whatever the textures and groups."""

import re
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.polygons import triangulate_polygons
from meshkernels.io.formats import lines
from meshkernels.io.mesh_data import MeshData
from meshkernels.io.text import write_rows
from meshkernels.parallel.threads import make_slices

_UNSUPPORTED = dict.fromkeys(
    b"cstype curv curv2 surf bsp bzp cdc cdp".split(), "free-form geometry"
)
_UNSUPPORTED |= {b"call": "including a file", b"fo": "the obsolete face outline"}
_LOWERCASE_BIT = 0x20
_CHUNK_LINE_COUNT = 5000


def read(path: Path) -> MeshData:
    """Read an OBJ file. Colors after the coordinates become the array "color"."""
    codes, offsets = _index_lines(_join_continuations(lines.normalize_text(path.read_bytes())))
    initials = codes[offsets[:-1]] | _LOWERCASE_BIT
    is_one_letter = codes.take(offsets[:-1] + 1, mode="clip") <= lines.SPACE
    for line in np.flatnonzero(np.isin(initials, list(b"bcfs")) & ~is_one_letter):
        keyword = codes[offsets[line] : offsets[line + 1]].tobytes().lower().split()[0]
        if keyword in _UNSUPPORTED:
            raise InputError(
                f"line {line + 1}: {_UNSUPPORTED[keyword]} ({keyword.decode()}) is not supported; "
                "export the model as a single polygon mesh"
            )
    points = _parse_arguments(codes, offsets, is_one_letter & (initials == ord("v")), False)
    faces = _parse_arguments(codes, offsets, is_one_letter & (initials == ord("f")), True)
    vertices = points.get_columns(3)
    weighted = np.flatnonzero(points.lengths == 4)
    for row in weighted[points.values[points.starts[weighted] + 3] != 1][:1]:
        raise InputError(
            f"line {points.line_numbers[row]}: the homogeneous coordinate w is "
            f"{points.values[points.starts[row] + 3]:g}, expected 1"
        )
    data = {}
    if len(vertices) and points.lengths.min() >= 6:
        data["color"] = points.get_columns(6)[:, 3:]
    if not len(faces.lengths):
        return MeshData.from_points(vertices, data)

    faces.check_lengths(3)
    indices = faces.values - 1
    if faces.values.min() < 0:  # relative to the last vertex before the face
        preceding = np.searchsorted(points.line_numbers, faces.line_numbers).repeat(faces.lengths)
        indices = np.where(faces.values < 0, faces.values + preceding, indices)
    for corner in np.flatnonzero((indices < 0) | (indices >= len(vertices)))[:1]:
        raise InputError(
            f"line {faces.line_numbers.repeat(faces.lengths)[corner]} names vertex "
            f"{faces.values[corner]:.15g}, but the vertices are numbered 1 to {len(vertices)}"
        )
    return MeshData(vertices, triangulate_polygons(vertices, faces.lengths, indices), data)


def _join_continuations(text: bytes) -> bytes:
    """Join lines that end in a backslash. Empty lines replace them, to keep the line numbers."""
    if b"\\" not in text or not re.search(rb"\\[ \t]*\n", text):
        return text
    return re.sub(
        rb"(?im)^[ \t]*[vf][ \t](?:[^#\n]*\\[ \t]*\n)+.*",
        lambda match: re.sub(rb"\\[ \t]*\n", b" ", match[0]) + b"\n" * match[0].count(b"\n"),
        text,
    )


def _index_lines(text: bytes) -> tuple[Array, Array]:
    """Return the bytes without indentation, and the offset of each line and of the end."""
    codes = np.frombuffer(text if text.endswith(b"\n") else text + b"\n", np.uint8)
    offsets = np.append(0, np.flatnonzero(codes == lines.NEWLINE) + 1)
    if np.isin(codes[offsets[:-1]], list(b" \t")).any():
        return _index_lines(re.sub(rb"\n[ \t]+", b"\n", text.lstrip(b" \t")))
    return codes, offsets


def _parse_arguments(
    codes: Array, offsets: Array, is_selected: Array, has_slashes: bool
) -> lines.Rows:
    """Parse what follows the one-letter keyword on the selected lines."""

    def blank_other_lines(chunk: slice) -> bytes:
        if not is_selected[chunk].any():
            return b"\n" * (chunk.stop - chunk.start)
        bounds = offsets[chunk.start : chunk.stop + 1] - offsets[chunk.start]
        mask = is_selected[chunk].repeat(np.diff(bounds))
        mask[bounds[:-1]] = False
        mask[bounds[1:] - 1] = True
        return codes[offsets[chunk.start] : offsets[chunk.stop]][mask].tobytes()

    chunks = map(blank_other_lines, make_slices(len(is_selected), _CHUNK_LINE_COUNT))
    rows = lines.parse_rows(chunks, has_slashes=has_slashes)
    if len(rows.lengths) < is_selected.sum():
        line_number = np.setdiff1d(np.flatnonzero(is_selected) + 1, rows.line_numbers)[0]
        raise InputError(f"line {line_number} has 0 numbers, expected 3")
    return rows


def write(path: Path, contents: MeshData) -> None:
    """Write the geometry, and of the data only "color"."""
    color = contents.data.get("color", np.zeros(0))
    channels = list(color.T) if color.shape == contents.vertices.shape else []
    with path.open("wb") as stream:
        write_rows(stream, [*contents.vertices.T, *channels], b"v ")
        write_rows(stream, list(contents.faces.T + 1), b"f ")

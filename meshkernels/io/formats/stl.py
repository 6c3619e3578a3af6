"""STL. The format has no vertex indices, so equal corners are merged."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.topology import find_unique_rows
from meshkernels.io.formats import lines
from meshkernels.io.mesh_data import MeshData

_COUNT_OFFSET = 80
_FACET_OFFSET = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_MAX_PLAUSIBLE_FACET_COUNT = 2**27
_MAX_PLAUSIBLE_COORDINATE = 1e9
# A malformed loop matches too, with empty groups.
_LOOP = re.compile(
    rb"loop(?:\s+vertex([^v]*+)vertex([^v]*+)vertex([^l]*)endloop|(?<=endloop)|(?=\s+vertex\s))"
)
# The last facet, then perhaps endsolid and anything but an unfinished solid.
_ENDING = re.compile(
    rb"(?is)(endloop)\s+endfacet\s*(end\s*solid((?![\r\n]\s*solid(?!.*endsolid)|endloop).)*+)?\Z"
)
_JOIN_LINES = bytes.maketrans(b"\r\n", b"  ")


def read(path: Path) -> MeshData:
    """Read an STL file. Vertices are numbered in the order of their first appearance."""
    content = path.read_bytes()
    declared_count = int.from_bytes(content[_COUNT_OFFSET:_FACET_OFFSET], "little")
    # A binary file may start with "solid" too, but has its declared size or NUL bytes.
    has_declared_size = len(content) == _FACET_OFFSET + declared_count * _FACET.itemsize
    if has_declared_size or b"\0" in content[:1000].rstrip(lines.PADDING):
        return _merge_corners(_read_binary(content, declared_count))
    return _read_text(content)


def _merge_corners(points: Array, indices: Array | slice = slice(None)) -> MeshData:
    points = points.reshape(-1, 3)
    first_indices, inverse = find_unique_rows(points)
    return MeshData(points.take(first_indices, axis=0), inverse[indices].reshape(-1, 3))


def _read_binary(content: bytes, declared_count: int) -> Array:
    """Return the corners (facet_count, 3, 3). Many writers declare a wrong count."""
    stored_count, remainder = divmod(max(len(content) - _FACET_OFFSET, 0), _FACET.itemsize)
    corners = np.frombuffer(memoryview(content)[_FACET_OFFSET:], _FACET, stored_count)["corners"]
    is_whole = remainder == 0 or not content[-remainder:].strip(lines.PADDING)
    if declared_count <= stored_count:
        # What follows is padding (three equal corners), undeclared facets, or other data.
        extra = corners[declared_count:]
        extra = extra[(extra.view("u4") != extra.view("u4")[:, :1]).any(axis=(1, 2))]
        is_facet = (np.abs(extra) < _MAX_PLAUSIBLE_COORDINATE).all(axis=(1, 2))
        if not is_facet[:1].any():
            return corners[:declared_count]
        if is_facet.all() and is_whole:
            return np.concatenate([corners[:declared_count], extra])
    elif remainder == 0 and stored_count:
        # Truncation between two facets looks the same, but opens the surface.
        faces = _merge_corners(corners).faces
        edges = np.sort([faces.ravel(), np.roll(faces, 1, axis=1).ravel()], axis=0)
        _, face_counts = np.unique(edges[0] * faces.size + edges[1], return_counts=True)
        if declared_count > _MAX_PLAUSIBLE_FACET_COUNT or face_counts.min() > 1:
            return corners
    raise InputError(
        f"the binary header declares {declared_count:,} triangles, but the file holds "
        f"{stored_count:,} and {remainder} more bytes; the file is truncated or not STL"
    )


def _read_text(text: bytes) -> MeshData:
    ending = _ENDING.search(text[-(2**16) :].rstrip(lines.PADDING))
    if ending is None:
        raise InputError("expected endfacet or endsolid last; the file is truncated or not STL")
    points, indices = [], []
    point_count = offset = 0
    for chunk in map(bytes.lower, lines.split_chunks(text, ending[1])):
        corners = map(bytes.strip, itertools.chain.from_iterable(_LOOP.findall(chunk)))
        # A vertex is usually repeated in nearby facets, and is parsed only once for those.
        distinct: dict[bytes, int] = defaultdict(itertools.count(point_count).__next__)
        indices.append(np.fromiter(map(distinct.__getitem__, corners), np.int64))
        if (table := _parse_points(distinct)) is None:
            loop = next(m for m in _LOOP.finditer(chunk) if _parse_points(m.groups(b"")) is None)
            line_number = len(text[: offset + loop.start() + 1].splitlines())
            raise InputError(f"the facet at line {line_number} is not 3 vertices of 3 numbers")
        points.append(table)
        point_count += len(table)
        offset += len(chunk)
    return _merge_corners(np.concatenate(points), np.concatenate(indices))


def _parse_points(texts: Collection[bytes]) -> Array | None:
    """Return (len(texts), 3) coordinates, or None unless each text is three numbers."""
    rows = [b"0 0 0", *(text.translate(_JOIN_LINES) for text in texts)]  # row 0 sets the length
    try:
        table = np.loadtxt(rows, comments=None, ndmin=2)
    except ValueError:
        return None
    return table[1:] if len(table) == len(rows) else None


def write(path: Path, contents: MeshData) -> None:
    """Write binary STL, which has single precision."""
    facets = np.zeros(len(contents.faces), _FACET)
    corners = contents.vertices.take(contents.faces, axis=0)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    facets["normal"] = normals / np.where(lengths, lengths, 1)
    facets["corners"] = corners
    with path.open("wb") as stream:
        stream.writelines([bytes(_COUNT_OFFSET), len(facets).to_bytes(4, "little"), facets.data])

"""Geomview's OFF, with its variants that add normals and colors to the vertices."""

import re
from pathlib import Path

from meshkernels.errors import InputError
from meshkernels.geometry.polygons import expand_ranges, triangulate_faces
from meshkernels.io.formats import lines
from meshkernels.io.mesh_data import MeshData
from meshkernels.io.text import write_rows


def read(path: Path) -> MeshData:
    """Read an OFF file. Normals and colors become the arrays "normal" and "color"."""
    text = path.read_bytes()
    if re.match(rb"(?i)\s*\w*OFF\s+BINARY", text):
        raise InputError("binary OFF is not supported; export the mesh as text OFF or PLY")
    text = lines.remove_footer(lines.normalize_text(text))
    header = re.match(rb"(?:\s|#.*+)*+(?i:((?:ST|[CN4])*)OFF|(?=\d))", text)
    if header is None:
        raise InputError(f"expected OFF at the start, found {lines.quote_text(text[:60])}")
    prefix = (header[1] or b"").upper()
    text = b"\n" * header[0].count(b"\n") + text[header.end() :]
    # In nOFF, the dimension precedes the counts. Lowercase "noff" is NOFF, with normals.
    if header[0].endswith(b"nOFF"):
        prefix = prefix[:-1]
        text, match_count = re.subn(rb"\A((?:\s|#.*+)*+)3\b", rb"\1", text)
        if not match_count:
            raise InputError("nOFF is supported only with dimension 3")
    rows = lines.parse_rows(lines.split_chunks(text))
    vertex_rows, face_rows = _split_sections(rows)

    coordinate_count = 4 if b"4" in prefix else 3
    min_length = coordinate_count + (3 if b"N" in prefix else 0)
    table = vertex_rows.get_columns(max(min_length, int(vertex_rows.lengths.min(initial=13))))
    vertices = table[:, :3]
    if b"4" in prefix:
        if not table[:, 3].all():
            raise InputError("a 4OFF vertex has the homogeneous coordinate 0, expected nonzero")
        vertices = vertices / table[:, 3:4]
    data = {"normal": table[:, coordinate_count:min_length]} if b"N" in prefix else {}
    colors = table[:, min_length : -2 if b"ST" in prefix else None]
    if b"C" in prefix and colors.size:
        data["color"] = colors
    if not len(face_rows.lengths):
        return MeshData.from_points(vertices, data)

    sizes = face_rows.read_list_lengths(face_rows.starts)
    corners = rows.values[expand_ranges(face_rows.starts + 1, sizes)]
    return MeshData(vertices, triangulate_faces(vertices, sizes, corners)[0], data)


def _split_sections(rows: lines.Rows) -> tuple[lines.Rows, lines.Rows]:
    """Return the rows of the vertices and of the faces. Rows of edges may follow them."""
    counts = rows.values[: rows.lengths[:1].sum()].tolist()
    if len(counts) < 2 or not all(count >= 0 and count % 1 == 0 for count in counts):
        raise InputError(f"expected the counts of vertices and faces, found {counts[:3]}")
    vertex_end = 1 + int(counts[0])
    face_end = vertex_end + int(counts[1])
    has_edges = counts[2:] == [len(rows.lengths) - face_end] and all(rows.lengths[face_end:] == 2)
    if len(rows.lengths) != face_end and not has_edges:
        raise InputError(
            f"the header declares {counts[0]:,.0f} vertices and {counts[1]:,.0f} faces, but "
            f"{len(rows.lengths) - 1:,} lines follow; the file is truncated or the counts are wrong"
        )
    return rows.select(slice(1, vertex_end)), rows.select(slice(vertex_end, face_end))


def write(path: Path, contents: MeshData) -> None:
    """Write the geometry only."""
    with path.open("wb") as stream:
        stream.write(f"OFF\n{len(contents.vertices)} {len(contents.faces)} 0\n".encode())
        write_rows(stream, list(contents.vertices.T))
        write_rows(stream, list(contents.faces.T), b"3 ")

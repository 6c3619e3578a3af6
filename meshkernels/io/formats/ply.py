"""The Stanford PLY format, as text or in either byte order."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from meshkernels.arrays import Array, as_read_only
from meshkernels.errors import InputError
from meshkernels.geometry.polygons import expand_ranges, triangulate_faces, triangulate_strips
from meshkernels.io.formats import lines
from meshkernels.io.mesh_data import MeshData, make_unique_name
from meshkernels.jit import jit

_TYPE_NAMES = {"int8": "char", "int16": "short", "int32": "int"}
_TYPE_NAMES |= {f"u{dtype}": f"u{name}" for dtype, name in _TYPE_NAMES.items()}
_TYPE_NAMES |= {"float32": "float", "float64": "double"}
_DTYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()}
_DTYPES |= {dtype: dtype for dtype in (*_TYPE_NAMES, "int64", "uint64", "float16")}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TRIANGLE = np.dtype([("length", "u1"), ("corners", "<i4", 3)])


class _Property(NamedTuple):
    name: str
    dtype: str
    length_dtype: str | None = None  # of a list


class _Element(NamedTuple):
    name: str
    row_count: int
    properties: list[_Property]


type _Table = dict[_Property, tuple[Array, Array]]  # values per row, and all values concatenated


def read(path: Path) -> MeshData:
    """Read a PLY file. Scalar properties of vertices and faces become arrays of the same names."""
    content = path.read_bytes()
    if not re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply\s", content):
        raise InputError(f"expected 'ply' at the start, found {lines.quote_text(content[:60])}")
    end = re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r|\Z)", content[:1_000_000])
    if end is None:
        raise InputError("the header has no end_header line; the file may be truncated")
    header = lines.split_header(content[: end.end()])
    byte_order, elements = _parse_header(header)
    if byte_order:
        tables = _read_stream(np.frombuffer(content, np.uint8)[end.end() :], elements, byte_order)
    else:
        tables = _read_text(content[end.end() :], elements, len(header) + 1)

    data = _get_scalars(tables.get("vertex", {}))
    vertices = lines.pop_coordinates(data)
    faces = np.zeros((0, 3), np.int64)
    face_data = {}
    if table := tables.get("face") or tables.get("faces") or tables.get("polygon"):
        faces, polygon_indices = triangulate_faces(vertices, *_get_index_list(table))
        face_data = {name: values[polygon_indices] for name, values in _get_scalars(table).items()}
    if table := tables.get("tristrips"):
        strips = triangulate_strips(*_get_index_list(table))
        faces = np.vstack([faces, strips])
        missing = np.full(len(strips), np.nan)
        face_data = {name: np.append(values, missing) for name, values in face_data.items()}
    if not len(faces):
        return MeshData.from_points(vertices, data)
    return MeshData(vertices, faces, data, face_data=face_data)


def _parse_header(header: list[list[str]]) -> tuple[str, list[_Element]]:
    """Return the byte order, empty for text, and the elements that have data."""
    byte_order = None
    elements: list[_Element] = []
    for line_number, words in enumerate(header, 1):
        has_types = all(word.lower() in _DTYPES for word in words[2:4])
        match [word.lower() for word in words]:
            case ["format", name, *_] if name in _BYTE_ORDERS:
                byte_order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdecimal():
                name = make_unique_name(name, [element.name for element in elements])
                elements.append(_Element(name, int(count), []))
            case ["property", "list", length, item, name, *_] if elements and has_types:
                elements[-1].properties.append(_Property(name, _DTYPES[item], _DTYPES[length]))
            case ["property", item, _, *_] if elements and item in _DTYPES:
                properties = elements[-1].properties
                name = make_unique_name(" ".join(words[2:]), [other.name for other in properties])
                properties.append(_Property(name, _DTYPES[item]))
            case ["format" | "element" | "property", *_]:
                raise InputError(f"line {line_number} is not valid: {' '.join(words)[:80]!r}")
    if byte_order is None:
        raise InputError("the header has no format line")
    return byte_order, [element for element in elements if element.row_count and element.properties]


def _get_scalars(table: _Table) -> dict[str, Array]:
    scalars = {}
    for (name, dtype, length_dtype), (_, values) in table.items():
        if length_dtype is None:
            with np.errstate(all="ignore"):
                declared = values.astype(dtype)
            # Numbers in text keep all their digits, unless the declared integer type holds them.
            if "int" not in dtype or (declared != values).any():
                declared = values if values.dtype.kind == "f" else values.astype(float)
            scalars[name] = declared
    return scalars


def _get_index_list(table: _Table) -> tuple[Array, Array]:
    lists = [key for key in table if key.length_dtype]
    candidates = [key for key in lists if key.name in ("vertex_indices", "vertex_index")]
    candidates = candidates[:1] or [key for key in lists if "int" in key.dtype]
    if len(candidates) != 1:
        names = [key.name for key in table]
        raise InputError(f"expected a list named vertex_indices in the faces, found {names}")
    return table[candidates[0]]


def _read_text(body: bytes, elements: list[_Element], first_line: int) -> dict[str, _Table]:
    text = lines.remove_footer(lines.normalize_text(body))
    remaining = lines.parse_rows(lines.split_chunks(text), first_line)
    if len(remaining.lengths) != sum(element.row_count for element in elements):
        # Rows may be wrapped over lines, or share them.
        return _read_stream(remaining.values.astype(float), elements, "")
    tables: dict[str, _Table] = {}
    for name, row_count, properties in elements:
        rows = remaining.select(slice(row_count))
        remaining = remaining.select(slice(row_count, None))
        tables[name] = {}
        positions = rows.starts
        for key in properties:
            lengths = np.ones(row_count, np.int64)
            if key.length_dtype:
                lengths = rows.read_list_lengths(positions)
                positions = positions + 1
            rows.check_lengths(positions + lengths - rows.starts)
            tables[name][key] = lengths, rows.values[expand_ranges(positions, lengths)]
            positions = positions + lengths
        # Undeclared values are ignored only if every row has equally many.
        expected_lengths = positions - rows.starts + (rows.starts + rows.lengths - positions).min()
        rows.check_lengths(expected_lengths, expected_lengths)
    return tables


def _read_stream(stream: Array, elements: list[_Element], byte_order: str) -> dict[str, _Table]:
    """Read the elements from bytes, or from the numbers of a text file if `byte_order` is empty."""
    tables: dict[str, _Table] = {}
    for element in elements:
        tables[element.name], end = _read_element(stream, element, byte_order)
        stream = stream[end:]
    if elements and len(stream):
        row_size = end // element.row_count
        is_polygon = len(stream) >= row_size and stream[0] in (3, 4)
        sizes = [row_size, element.row_count] if element.name == "vertex" else [row_size]
        if not byte_order or is_polygon or lines.has_extra_rows(stream.tobytes(), sizes):
            raise InputError(
                f"more data follows the {element.row_count:,} {element.name} rows; "
                "the counts or types in the header are wrong"
            )
    return tables


def _read_element(stream: Array, element: _Element, byte_order: str) -> tuple[_Table, int]:
    """Return the table at the start of `stream`, and the index at which it ends."""
    name, row_count, properties = element
    dtypes = [np.dtype(byte_order + np.dtype(key.dtype).char) for key in properties]
    prefix_sizes = [np.dtype(key.length_dtype or "V0").itemsize for key in properties]
    sizes = np.column_stack([prefix_sizes, [dtype.itemsize for dtype in dtypes]])
    if not byte_order:
        sizes = np.minimum(sizes, 1)
        dtypes = [stream.dtype] * len(properties)
    truncation_error = InputError(
        f"the data ends before the declared {row_count:,} {name} rows; the file may be truncated"
    )
    offsets, lengths, row_size = _locate_values(stream, sizes, byte_order == ">", 1)
    if row_size < 0 or row_count * len(properties) > len(stream):
        raise truncation_error

    # Usually every row has the layout of the first, and the properties are columns of one array.
    end = row_count * row_size
    rows = stream[: min(row_count, len(stream) // row_size) * row_size].reshape(-1, row_size)
    prefixes = rows[:, expand_ranges(offsets[:, 0] - sizes[:, 0], sizes[:, 0])]
    is_uniform = end <= len(stream) and (prefixes == prefixes[0]).all()
    if not is_uniform:
        offsets, lengths, end = _locate_values_compiled(
            as_read_only(stream), sizes, byte_order == ">", row_count
        )
        if end < 0:
            raise truncation_error
    table = {}
    for key, dtype, starts, counts, size in zip(
        properties, dtypes, offsets, lengths, sizes[:, 1], strict=True
    ):
        if is_uniform:
            cells = rows[:, starts[0] : starts[0] + counts[0] * size]
        else:
            cells = sliding_window_view(stream, size)[expand_ranges(starts, counts, size)]
        values = cells.view(dtype).astype(dtype.name).ravel()
        table[key] = np.broadcast_to(counts, row_count), values
    return table, end


def _locate_values(
    stream: Array, sizes: Array, is_big_endian: bool, row_count: int
) -> tuple[Array, Array, int]:
    """Return the offsets and value counts (property_count, row_count), and the end or -1.

    `sizes` holds, for each property, the size of its list length (0 for a scalar) and of a value.
    """
    offsets = np.empty((len(sizes), row_count), np.int64)
    lengths = np.empty_like(offsets)
    position = 0
    for row in range(row_count):
        for index in range(len(sizes)):
            digits = stream[position : position + sizes[index, 0]]
            length = 0.0 if sizes[index, 0] else 1.0
            for digit in digits if is_big_endian else digits[::-1]:
                length = 256 * length + float(digit)
            position += sizes[index, 0]
            if not 0 <= length * sizes[index, 1] <= len(stream) - position or length % 1:
                return offsets, lengths, -1
            offsets[index, row] = position
            lengths[index, row] = int(length)
            position += int(length) * sizes[index, 1]
    return offsets, lengths, int(position)


_locate_values_compiled = jit(_locate_values)


def write(path: Path, contents: MeshData) -> None:
    """Write binary PLY, with the coordinates in double precision."""

    def clean_name(name: str) -> str:
        return re.sub(r"\s", "_", name) or "_"

    columns = dict(zip("xyz", contents.vertices.T, strict=True))
    columns |= contents.columns("xyz", clean_name)
    properties, vertices = _pack_columns(columns, len(contents.vertices))
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n{properties}"
    columns = replace(contents, data=contents.face_data).columns(["vertex_indices"], clean_name)
    properties, faces = _pack_columns(columns, len(contents.faces), ("vertex_indices", _TRIANGLE))
    faces["vertex_indices"]["length"] = 3
    faces["vertex_indices"]["corners"] = contents.faces
    if len(faces):
        header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n{properties}"
    with path.open("wb") as stream:
        stream.writelines([f"{header}end_header\n".encode(), vertices.data, faces.data])


def _pack_columns(columns: dict[str, Array], row_count: int, *leading: Any) -> tuple[str, Array]:
    """Return the property lines of `columns`, and records with them after the `leading` fields."""
    types = {name: _TYPE_NAMES.get(values.dtype.name, "double") for name, values in columns.items()}
    fields = [(name, np.dtype(_DTYPES[item]).newbyteorder("<")) for name, item in types.items()]
    records = np.empty(row_count, [*leading, *fields])
    for name, values in columns.items():
        records[name] = values
    return "".join(f"property {item} {name}\n" for name, item in types.items()), records

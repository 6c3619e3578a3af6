"""The Point Cloud Library's PCD format: text, binary, or compressed with LZF."""

import math
import re
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io.formats import lines
from meshkernels.io.mesh_data import MeshData, make_unique_name
from meshkernels.jit import jit
from meshkernels.memory import require_memory

_CHANNEL_SHIFTS = {"red": 16, "green": 8, "blue": 0, "alpha": 24}


def read(path: Path) -> MeshData:
    """Read a PCD file. Fields other than x, y and z become arrays."""
    content = path.read_bytes()
    end = re.search(
        rb"(?i)[\r\n]\s*DATA[ \t]+(ascii|binary|binary_compressed)[ \t]*(\r\n|\n|\r)",
        content[:100_000],
    )
    if end is None:
        raise InputError(
            "expected a line DATA ascii, binary or binary_compressed; check the suffix"
        )
    header_lines = lines.split_header(content[: end.end()])
    header = {words[0].upper(): words[1:] for words in header_lines if words}
    names = header.get("FIELDS") or header.get("COLUMNS", [])
    dtypes, point_count = _parse_header(header, len(names))
    columns = _read_columns(
        content[end.end() :], end[1].lower(), dtypes, point_count, len(header_lines) + 1
    )

    data: dict[str, Array] = {}
    for name, dtype, column in zip(names, dtypes, columns, strict=True):
        if name.lower() in ("rgb", "rgba") and dtype.itemsize == 4:
            for channel, values in _unpack_colors(column[:, 0], len(name)).items():
                data[make_unique_name(channel, [*names, *data])] = values
        elif name != "_":  # padding
            data[make_unique_name(name, data)] = column[:, 0] if column.shape[1] == 1 else column
    return MeshData.from_points(lines.pop_coordinates(data), data)


def _parse_header(header: dict[str, list[str]], field_count: int) -> tuple[list[np.dtype], int]:
    """Return each field's dtype and the point count. Older versions omit some of the lines."""
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}
    entries = [header.get(key, [default] * field_count) for key, default in defaults.items()]
    try:
        dtypes = [
            np.dtype((f"<{code.lower()}{size}", (int(count),)))
            for code, size, count, _ in zip(*entries, range(field_count), strict=True)
        ]
    except TypeError, ValueError:
        raise InputError(
            f"expected a TYPE, SIZE and COUNT for each of {field_count} FIELDS, found {entries}"
        ) from None
    factors = header.get("POINTS") or header.get("WIDTH", [""]) + header.get("HEIGHT", [])
    if not all(map(str.isdecimal, factors)):
        raise InputError(f"expected a count after POINTS, or WIDTH and HEIGHT, found {factors}")
    return dtypes, math.prod(map(int, factors))


def _read_columns(
    body: bytes, encoding: bytes, dtypes: list[np.dtype], point_count: int, first_line: int
) -> list[Array]:
    """Return an array (point_count, COUNT) for each field."""
    count_error = InputError(
        f"the data does not hold the declared {point_count:,} points; "
        "the file is truncated or the header is wrong"
    )
    if encoding == b"ascii":
        text = lines.remove_footer(lines.normalize_text(body))
        rows = lines.parse_rows(lines.split_chunks(text), first_line)
        if len(rows.lengths) != point_count:
            raise count_error
        ends = np.cumsum([dtype.shape[0] for dtype in dtypes])
        return np.split(rows.get_columns(ends[-1]), ends[:-1], axis=1)

    record = np.dtype([("", dtype) for dtype in dtypes])
    byte_count = point_count * record.itemsize
    if encoding == b"binary":
        if byte_count > len(body) or lines.has_extra_rows(body[byte_count:], [record.itemsize]):
            raise count_error
        records = np.frombuffer(body, record, point_count)
        return [records[name] for name in record.names or ()]

    if int.from_bytes(body[4:8], "little") != byte_count:
        raise count_error
    require_memory(byte_count, f"decompressing {point_count:,} points", "subsample the cloud")
    source = np.frombuffer(body, np.uint8)[8 : 8 + int.from_bytes(body[:4], "little")]
    output = np.empty(byte_count, np.uint8)
    if _decompress_lzf(source.copy(), output) != byte_count:
        raise InputError("the compressed data is truncated or damaged")
    # Compressed files store one field after another, not one point after another.
    blocks = np.split(output, np.cumsum([point_count * dtype.itemsize for dtype in dtypes]))
    return [np.frombuffer(block, dtype) for block, dtype in zip(blocks, dtypes, strict=False)]


def _unpack_colors(column: Array, channel_count: int) -> dict[str, Array]:
    """Split 32-bit ARGB. Text holds the bits as an integer or as the float that they encode."""
    is_missing = np.zeros(len(column), bool)
    if column.itemsize == 4:
        bits = column.view("<u4")
    else:
        is_missing = np.isnan(column)
        is_integer = (column == np.floor(column)) & (np.abs(column) < 2**32)
        integers = np.where(is_integer, column, 0).astype(np.int64)
        bits = np.where(is_integer, integers, column.astype("<f4").view("<u4"))
    channels = {}
    for name, shift in list(_CHANNEL_SHIFTS.items())[:channel_count]:
        values = (bits >> shift).astype(np.uint8)
        channels[name] = np.where(is_missing, np.nan, values) if is_missing.any() else values
    return channels


@jit
def _decompress_lzf(source: Array, output: Array) -> int:
    """Fill `output` and return the number of bytes written, or -1 if `source` is invalid."""
    position = written = 0
    while position + 1 < len(source) and written < len(output):
        length, low_bits = divmod(int(source[position]), 32)
        position += 1
        if length == 0:  # a literal run
            origin, start, length = source, position, low_bits + 1
            position += length
        else:  # a back reference
            if length == 7 and position + 1 < len(source):
                length += source[position]
                position += 1
            origin, start, length = (
                output,
                written - 256 * low_bits - source[position] - 1,
                length + 2,
            )
            position += 1
        if start < 0 or position > len(source) or written + length > len(output):
            return -1
        for step in range(length):
            output[written + step] = origin[start + step]
        written += length
    return written

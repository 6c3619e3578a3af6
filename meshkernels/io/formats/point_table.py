"""Text tables that list a cloud's points or a graph's edges, and telling the two apart."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from meshkernels.errors import InputError
from meshkernels.io import columns
from meshkernels.io.columns import format_names, match_columns, select_columns
from meshkernels.io.formats.edge_list import EdgeList, parse_edges, replace_attributes
from meshkernels.io.mesh_data import MeshData, make_unique_name
from meshkernels.io.table import Table
from meshkernels.io.table_layout import read_table
from meshkernels.io.text import read_text
from meshkernels.validation import check_choice

_CLOUD_SUFFIXES = (".xyz", ".pts")
_EDGE_SUFFIXES = (".edges", ".edgelist")
_COUNT_LINE = re.compile(r"(?m)^[ \t]*(\d+)[ \t\r]*$")
_CLOUD_HINT = "for points, name three columns with --coordinates (coordinates=)"
_EDGE_HINT = "for edges, name two with --endpoints (endpoints=), as in 1,2"


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `load` of the same names, with columns as lists."""

    coordinates: list[str]
    endpoints: list[str]
    weight: str | None
    decimal: str | None

    def __post_init__(self) -> None:
        check_choice(self.decimal, "decimal", (None, ".", ","))
        if (len(self.coordinates), len(self.endpoints)) not in ((0, 0), (3, 0), (0, 2)):
            raise InputError(
                "expected either three coordinates or two endpoints; "
                f"got coordinates={self.coordinates} and endpoints={self.endpoints}"
            )

    def is_header(self, names: list[str]) -> bool:
        """Whether a row names the coordinates or the endpoints."""
        selectors = self.coordinates + self.endpoints
        if selectors and not selectors[0].isdecimal():
            return columns.are_named(names, selectors)
        endpoints = match_columns(names, columns.ENDPOINTS)
        if selectors and any(len(names[column]) == 1 for column in endpoints):
            # Columns were selected by number to say that "u" and "v" are nodes.
            return False
        return bool(endpoints or match_columns(names, columns.AXES))


def read_point_table(
    path: Path, options: TableOptions
) -> tuple[MeshData | EdgeList, dict[str, list[str]]]:
    """Return the points or the edges, and the names of the columns in each role."""
    text, suffix = read_text(path), path.suffix.lower()
    declared_count = 0
    if suffix == ".pts":
        # A line before each scan declares how many points follow.
        declared_count = sum(map(int, _COUNT_LINE.findall(text)))
        text = _COUNT_LINE.sub("", text)
    weight = options.weight
    has_attributes = re.search(r"(?m)[\s,;]\{('.*)?\}\s*$", text[-1000:]) is not None
    if has_attributes:
        text, weight = replace_attributes(text, weight), None
    table = read_table(text, options.is_header)
    if declared_count not in (0, len(table.line_numbers)):
        raise InputError(
            f"the file declares {declared_count:,} points but has {len(table.line_numbers):,}; "
            "is it truncated?"
        )
    is_graph = has_attributes or suffix in _EDGE_SUFFIXES or bool(options.endpoints or weight)
    coordinates = select_columns(table.names, options.coordinates)
    if not coordinates and not is_graph:
        coordinates = _infer_coordinates(table, suffix in _CLOUD_SUFFIXES)
    contents: MeshData | EdgeList
    if coordinates:
        contents, roles = _parse_points(table, coordinates, options.decimal)
    else:
        contents, roles = parse_edges(table, options.endpoints, weight, options.decimal)
    roles["ignored"] = sorted(set(range(len(table.names))).difference(*roles.values()))
    return contents, {role: [table.names[i] for i in indices] for role, indices in roles.items()}


def _infer_coordinates(table: Table, has_cloud_suffix: bool) -> list[int]:
    """Return the columns of x, y and z, or none if the table lists edges."""
    width = len(table.names)
    if table.header:
        coordinates = match_columns(table.header, columns.AXES)
        endpoints = match_columns(table.header, columns.ENDPOINTS)
        # Beside x, y and z, the columns u and v are a texture's or a velocity's.
        if coordinates and endpoints and len(table.header[endpoints[0]]) == 1:
            return coordinates
        if bool(coordinates) != bool(endpoints):
            return coordinates
        cause = f"the columns {format_names(table.header)} show neither points nor edges alone"
    elif width <= 2 or not (table.has_numbers(0) or table.has_numbers(1) or width > 3):
        return []
    elif not has_cloud_suffix and all(table.parse_integers(i) is not None for i in (0, 1)):
        cause = "the first two unnamed columns may be coordinates or nodes"
    elif width > 3 and (table.has_identifiers(0) or not table.has_numbers(0)):
        cause = "the first unnamed column may be x or an identifier"
    else:
        return [0, 1, 2]
    raise InputError(f"{cause}; {_CLOUD_HINT}, and {_EDGE_HINT}")


def _parse_points(
    table: Table, coordinates: list[int], decimal: str | None
) -> tuple[MeshData, dict[str, list[int]]]:
    """Each other column that has only numbers becomes an array."""
    names = table.names
    others = [i for i, name in enumerate(names) if name and i not in coordinates]
    others = [column for column in others if table.has_numbers(column)]
    decimal = decimal or table.detect_decimal_mark(coordinates + others)
    points = np.column_stack([table.parse_numbers(column, decimal) for column in coordinates])
    data: dict[str, np.ndarray] = {}
    roles = {"coordinates": coordinates, "data": []}
    for column in others:
        with suppress(InputError):
            data[make_unique_name(names[column], data)] = table.parse_numbers(column, decimal)
            roles["data"].append(column)
    return MeshData.from_points(points, data), roles

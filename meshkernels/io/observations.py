"""Reading a table of observations."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io.columns import list_selectors
from meshkernels.io.files import FileName, wrap_read_errors
from meshkernels.io.nodata import NoData, find_nodata
from meshkernels.io.observation_columns import Roles, Selection, assign_roles, is_header
from meshkernels.io.table import MISSING_CELLS, Table
from meshkernels.io.table_layout import read_table
from meshkernels.io.text import read_text
from meshkernels.spaces.base import Space
from meshkernels.spaces.graph import Graph
from meshkernels.spaces.node_labels import UnresolvedIndices
from meshkernels.validation import check_choice


class ObservationTable(NamedTuple):
    """The rows of a table that have a position, a value and, if there is such a column, an error.

    Attributes
    ----------
    points : ndarray of shape (row_count, 3), (row_count, 2) or (row_count,)
        Coordinates, or vertex indices or node labels.
    values : ndarray of shape (row_count,)
        The observed values.
    errors : ndarray of shape (row_count,) or None
        Their standard errors.
    name : str
        The name of the value column.
    lines : ndarray of shape (row_count,)
        The line number of each row.
    skipped : int
        The number of rows that were left out, for a missing cell or a no-data value.
    normals : ndarray of shape (row_count, 3) or None
        The outward normal of the surface at each observation.
    nodata_count : int
        How many of the `skipped` rows had a no-data value, or one outside the valid range.
    columns : mapping of str to list of str
        The names of the columns in each role: position, value, error, normal and ignored.
    """

    points: Array
    values: Array
    errors: Array | None
    name: str
    lines: Array
    skipped: int
    normals: Array | None = None
    nodata_count: int = 0
    columns: Mapping[str, list[str]] = {}


def load_readings(
    path: FileName,
    value: str | None = None,
    error: str | None = None,
    position: Sequence[str] | None = None,
    decimal: str | None = None,
    *,
    normal: Sequence[str] | None = None,
    lonlat: bool = False,
    sheet: str | None = None,
    nodata: NoData = None,
    valid_range: Sequence[float] | None = None,
    space: Space | None = None,
) -> ObservationTable:
    """Read observations from a text table or an `.xlsx` workbook.

    Columns are recognized by name. To select one, give its name, or its number from 1.

    Parameters
    ----------
    path : path-like
        A table with positions or vertex indices, values, and optionally standard errors.
    value, error : str, optional
        The columns of values and of their standard errors. `error="none"` takes no errors.
    position : sequence of str, optional
        Three columns of coordinates, two on a flat scan or the globe, or one of vertices.
    decimal : {".", ","}, optional
        The decimal mark, for a table in which it is ambiguous.
    normal : sequence of str, optional
        Three columns of outward normals, or "none".
    lonlat : bool
        Whether positions are longitudes and latitudes, in degrees.
    sheet : str, optional
        The worksheet, if several hold a table.
    nodata : float, sequence of float or "none", optional
        Values that mark missing data. The usual ones, such as -9999, are skipped where they lie
        far from the other values; "none" reads them as values.
    valid_range : (float, float), optional
        Rows whose value is outside this closed interval are skipped.
    space : Space, optional
        The space that was observed. A graph's node labels are then converted to indices.

    Returns
    -------
    ObservationTable
        With `points`, `values` (n,), `errors` (n,) or None, and the names of the `columns`.

    Raises
    ------
    FileError
        If the table cannot be read, or a column's role or the decimal mark is ambiguous.
    """
    selection = Selection(
        list_selectors(value),
        list_selectors(error),
        list_selectors(position),
        list_selectors(normal),
        lonlat,
    )
    if len(selection.value) > 1:
        raise InputError(f"value must be one column; got {value}. Load each in turn")
    path = Path(path).expanduser()
    return read_observations(path, selection, space, decimal, sheet, nodata, valid_range)[0]


def read_observations(
    path: Path,
    selection: Selection,
    space: Space | None,
    decimal: str | None,
    sheet: str | None,
    nodata: NoData,
    valid_range: Sequence[float] | None,
) -> list[ObservationTable]:
    """Read a table as `load_readings` does, with a result for each selected value column."""
    check_choice(decimal, "decimal", (None, ".", ","))
    with wrap_read_errors(path):
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            from meshkernels.io.workbook import read_workbook

            table = read_workbook(path, partial(is_header, selection), sheet)
        else:
            table = read_table(read_text(path), partial(is_header, selection))
        return [
            _parse_rows(table, roles, selection.lonlat, space, decimal, nodata, valid_range)
            for roles in assign_roles(table, selection, space)
        ]


def _parse_rows(
    table: Table,
    roles: Roles,
    lonlat: bool,
    space: Space | None,
    decimal: str | None,
    nodata: NoData,
    valid_range: Sequence[float] | None,
) -> ObservationTable:
    position, [value] = roles["position"], roles["value"]
    labels = _read_labels(table, position[0], space) if len(position) == 1 else None
    columns = [value, *roles["error"], *roles["normal"], *(position if labels is None else [])]
    decimal = decimal or table.detect_decimal_mark(columns)
    numbers = {column: table.parse_numbers(column, decimal) for column in columns}
    is_nodata = find_nodata(numbers[value], table.names[value], nodata, valid_range)
    is_skipped = is_nodata | np.isnan(list(numbers.values())).any(axis=0)
    if labels is not None:
        is_skipped |= labels == ""
    if is_skipped.all():
        names = ", ".join(repr(table.names[column]) for column in columns)
        raise InputError(f"every row has a no-data value, or lacks one of {names}")

    def check_rows(is_valid: Array, column: int, expectation: str) -> None:
        table.check_rows(is_valid | is_skipped, column, expectation)

    def stack_columns(role: str) -> Array | None:
        arrays = [numbers[column][~is_skipped] for column in roles[role]]
        return np.column_stack(arrays) if len(arrays) > 1 else next(iter(arrays), None)

    for column in roles["error"]:
        check_rows(numbers[column] >= 0, column, "an error cannot be negative")
    if lonlat:
        for column, noun, limit in zip(position, ("longitude", "latitude"), (720, 90), strict=True):
            if re.search(r"(?i)\b(w|west|s|south|rad|radians)\b", table.names[column]):
                raise InputError(f"convert {table.names[column]!r} to degrees east or north")
            check_rows(abs(numbers[column]) <= limit, column, f"a {noun} must be within ±{limit}°")
    if labels is not None and isinstance(space, Graph):
        indices = {str(node): index for index, node in enumerate(space.nodes)}
        points = np.array([indices.get(label, -1) for label in labels.tolist()])
        check_rows(points >= 0, position[0], "expected one of the graph's nodes")
        points = points[~is_skipped]
    elif labels is not None:
        points = labels[~is_skipped].astype(str)
    elif len(position) == 1:
        vertices = numbers[position[0]]
        is_index = (vertices == np.floor(vertices)) & (vertices >= 0) & (vertices < 2**53)
        check_rows(is_index, position[0], "a vertex number must be an integer, from 0")
        points = vertices[~is_skipped].astype(np.int64)
        if space is None:
            points = points.view(UnresolvedIndices)
    else:
        points = np.column_stack([numbers[column][~is_skipped] for column in position])
    return ObservationTable(
        points=points,
        values=numbers[value][~is_skipped],
        errors=stack_columns("error"),
        name=table.names[value],
        lines=table.line_numbers[~is_skipped],
        skipped=int(is_skipped.sum()),
        normals=stack_columns("normal"),
        nodata_count=int(is_nodata.sum()),
        columns={role: [table.names[i] for i in indices] for role, indices in roles.items()},
    )


def _read_labels(table: Table, column: int, space: Space | None) -> Array | None:
    """Return a column of node labels as text, with "" where missing; or None if it has indices."""
    nodes = space.nodes if isinstance(space, Graph) else range(0)
    if isinstance(nodes, range) and (space is not None or table.has_numbers(column)):
        return None
    labels = table.get_labels(column)
    if nodes and isinstance(nodes[0], int):
        labels = ["" if label.lower() in MISSING_CELLS else label for label in labels]
        labels = [re.sub(r"^0*(\d+)(?:[.,]0*)?$", r"\1", label) for label in labels]
    return np.array(labels, object)

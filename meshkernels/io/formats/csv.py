"""Writing tables for spreadsheets."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.io.atomic import write_atomically
from meshkernels.io.mesh_data import MeshData
from meshkernels.parallel.threads import make_slices

_CHUNK_ROW_COUNT = 20_000


def write(path: Path, mesh_data: MeshData) -> None:
    """Write the columns vertex (or node, for labels), x, y and z, and then the data."""
    columns = {"vertex": np.arange(len(mesh_data.vertices))}
    if mesh_data.nodes is not None:
        columns = {"node": mesh_data.nodes}
    columns |= dict(zip("xyz", mesh_data.vertices.T, strict=False))
    write_columns(path, columns | mesh_data.columns(list(columns), _escape_formula))


def write_columns(path: Path, columns: Mapping[str, Array]) -> None:
    """Write equally long columns under their names."""
    arrays = [
        np.array(_escape_row(array.tolist())) if array.dtype.kind == "U" else array
        for array in columns.values()
    ]
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(_escape_row(columns))
        for chunk in make_slices(len(arrays[0]), _CHUNK_ROW_COUNT):
            writer.writerows(zip(*(array[chunk].tolist() for array in arrays), strict=True))


def save_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Atomically write a column for each name that any row has."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: np.array(_escape_row(row.get(name) for row in rows), object) for name in names}
    with write_atomically(path) as temporary_path:
        write_columns(temporary_path, columns)


def _escape_row(cells: Iterable[object]) -> list[object]:
    return [_escape_formula(cell) if isinstance(cell, str) else cell for cell in cells]


def _escape_formula(text: str) -> str:
    """Spreadsheets would evaluate a cell that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

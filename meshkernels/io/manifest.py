"""Manifests: tables that name a scan and its observations on each row."""

from pathlib import Path

from meshkernels.errors import InputError
from meshkernels.io.columns import split_name
from meshkernels.io.files import wrap_read_errors
from meshkernels.io.table_layout import DELIMITERS, drop_blank_rows, split_rows
from meshkernels.io.text import read_text


def read_manifest(path: Path) -> dict[int, dict[str, list[str]]]:
    """Map each line number to its filled cells, by lower-case column name. Names may repeat."""
    with wrap_read_errors(path):
        names, rows = _split_at_header(read_text(path))
        entries: dict[int, dict[str, list[str]]] = {}
        for line_number, cells in rows:
            if cells[0].startswith("#") and not any(cells[1:]):
                continue
            if any(cells[len(names) :]):
                raise InputError(
                    f"line {line_number} has more cells than the header; put its paths in quotes"
                )
            entry = entries[line_number] = {}
            for name, cell in zip(names, cells, strict=False):
                if cell:
                    entry.setdefault(name, []).append(cell)
            if len(entry.get("scan", ())) != 1 or len(entry.get("readings", ())) != 1:
                raise InputError(f"line {line_number} needs one scan and one file of observations")
        if not entries:
            raise InputError("the manifest lists no scans")
    return entries


def _split_at_header(text: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    for delimiter in DELIMITERS:
        rows = drop_blank_rows(split_rows(text, delimiter))
        for _, cells in rows:
            names = [" ".join(split_name(cell)) for cell in cells]
            if {"scan", "readings"} <= set(names):
                return names, [row for row in rows if row[1] != cells]
    raise InputError("a manifest needs a header with the columns scan and readings")

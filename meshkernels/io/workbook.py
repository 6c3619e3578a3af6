"""Tables in Excel workbooks, through openpyxl."""

import warnings
from decimal import Decimal
from pathlib import Path

import openpyxl

from meshkernels.errors import InputError
from meshkernels.io.decompression import check_zip
from meshkernels.io.table import Table
from meshkernels.io.table_layout import SAMPLE_ROW_COUNT, HeaderTest, extract_table


def read_workbook(path: Path, is_header: HeaderTest, sheet: str | None) -> Table:
    """Read the named `sheet`; or else the only one with a header, or the only one with cells.

    A formula gives the value that it had when the file was saved.
    """
    check_zip(path, 10)
    sheets = {}
    # openpyxl warns of styles and extensions that it would lose on saving.
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        for worksheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            # Some programs record a sheet's size wrongly, and rows would then be lost.
            worksheet.reset_dimensions()
            rows = enumerate((list(map(_format_cell, row)) for row in worksheet.values), 1)
            if filled_rows := [(number, cells) for number, cells in rows if any(cells)]:
                sheets[worksheet.title] = filled_rows
    titles = [
        title
        for title, sheet_rows in sheets.items()
        if any(is_header(cells) for _, cells in sheet_rows[:SAMPLE_ROW_COUNT])
    ] or list(sheets)
    if sheet is not None:
        titles = [title for title in sheets if title == sheet]
    if len(titles) != 1:
        listed = ", ".join(map(repr, titles or sheets)) or "none"
        raise InputError(f"name one sheet with --sheet (sheet=); those with a table are {listed}")
    selected_rows = sheets[titles[0]]
    width = max(len(cells) for _, cells in selected_rows)
    # The table may start to the right of the first column.
    offset = min(list(map(bool, cells)).index(True) for _, cells in selected_rows)
    padded_rows = ((n, (cells + [""] * width)[offset:width]) for n, cells in selected_rows)
    return extract_table(padded_rows, is_header)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        # 1.234 becomes "1234e-3", which reads the same under either decimal mark.
        number = Decimal(repr(value)).normalize()
        exponent = min(int(number.as_tuple().exponent), 0)
        return f"{number.scaleb(-exponent):f}e{exponent}".removesuffix("e0")
    return "" if value is None else str(value).strip()

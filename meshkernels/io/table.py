"""A table of text cells, and their conversion to numbers."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError

MISSING_CELLS = {
    "",
    "-",
    "--",
    "?",
    ".",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "-nan",
    "null",
    "none",
}
MISSING_CELLS.add("\\n")  # as databases export NULL
# For each decimal mark: an integer with thousands separators, and any number.
_GROUPED = {
    mark: rf"[1-9]\d{{0,2}}(?:[{separator}'’ \xa0\u202f]\d{{3}})+(?!\d)"
    for mark, separator in (".,", ",.")
}
_NUMBERS = {
    mark: rf"[-+−]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eEdD][-+−]?\d+)?"
    for mark, grouped in _GROUPED.items()
}
NUMBER = re.compile("|".join(_NUMBERS.values()))
# These search the text of a whole column.
_POINT_CELL, _COMMA_CELL = (rf"{_NUMBERS[mark]}\s*\0" for mark in ".,")
_UNAMBIGUOUS_CELL = re.compile(
    rf"\0(?:(?!{_COMMA_CELL})(?P<point>{_POINT_CELL})|(?!{_POINT_CELL}){_COMMA_CELL})"
)
_QUANTITY_CELL = re.compile(rf"\0[<>~(]?(?:{NUMBER.pattern})\s*[^\d\0]{{0,4}}\0")
# Fewer distinct integers than this are as likely to be measurements as identifiers.
_MIN_IDENTIFIER_COUNT = 8


@dataclass(frozen=True)
class Table:
    """The header if any, the data cells, and the line number of each row."""

    header: list[str] | None
    column_texts: list[str]
    """Each column's cells, with a NUL before and after each. One string is quick to search."""
    line_numbers: Array

    @property
    def names(self) -> list[str]:
        """The header, or else "column_1", "column_2", and so on."""
        return self.header or [f"column_{index + 1}" for index in range(len(self.column_texts))]

    def get_cells(self, column: int) -> list[str]:
        """Return a column's cells, as they were typed."""
        return _split_cells(self.column_texts[column])

    def get_labels(self, column: int) -> list[str]:
        """Return a column's cells, stripped and in Unicode's composed form."""
        text = unicodedata.normalize("NFC", self.column_texts[column])
        return list(map(str.strip, _split_cells(text)))

    def has_numbers(self, column: int) -> bool:
        """Whether any cell is a number, perhaps with a unit or a bound, as in "<0.1 mm"."""
        return _QUANTITY_CELL.search(self.column_texts[column]) is not None

    def parse_integers(self, column: int) -> Array | None:
        """Return a column as exact int64, or None unless all cells are integers from zero."""
        # Python would read "1_0" as 10.
        text = self.column_texts[column].replace("_", "!").replace(",", ".")
        with suppress(ValueError, OverflowError):
            # Most columns that hold other numbers show it in the first cell.
            if not float(text[1 : text.index("\0", 1)]).is_integer():
                return None
            try:
                integers = np.array(_split_cells(text), np.int64)
            except ValueError:
                numbers = np.array(_split_cells(text), float)
                if not ((np.abs(numbers) < 2**53) & (numbers == numbers.round())).all():
                    return None
                integers = numbers.astype(np.int64)
            return integers if integers.min() >= 0 else None
        return None

    def has_identifiers(self, column: int) -> bool:
        """Whether a column could number the rows: consecutive integers, or many distinct ones."""
        integers = self.parse_integers(column)
        if integers is None or len(integers) < 2:
            return False
        is_consecutive = bool((np.diff(integers) == 1).all())
        return is_consecutive or len(np.unique(integers)) == len(integers) >= _MIN_IDENTIFIER_COUNT

    def detect_decimal_mark(self, columns: list[int]) -> str:
        """Return the decimal mark of the first cell that is a number under only one of them."""
        texts = [self.column_texts[column] for column in columns]
        if not any("," in text for text in texts):
            return "."
        for text in texts:
            if ("," in text or "." in text) and (match := _UNAMBIGUOUS_CELL.search(text)):
                return "." if match["point"] else ","
        for column in columns:
            for line_number, cell in zip(self.line_numbers, self.get_labels(column), strict=True):
                if "," in cell and NUMBER.fullmatch(cell):
                    raise InputError(
                        f"line {line_number}: the comma in {cell!r} may mark decimals or "
                        "thousands; give the decimal mark with decimal= (--decimal for "
                        "observations, --scan-decimal for a scan)"
                    )
        return "."

    def parse_numbers(self, column: int, decimal_mark: str) -> Array:
        """Return a column as finite floats, with NaN where a cell is missing."""
        tokens = _split_cells(_normalize_numbers(self.column_texts[column], decimal_mark))
        with suppress(ValueError):
            try:
                numbers = np.array(tokens, float)
            except ValueError:
                tokens = ["nan" if _is_missing(token) else token for token in tokens]
                numbers = np.array(tokens, float)
            if not np.isinf(numbers).any():
                return numbers
        row = next(row for row, token in enumerate(tokens) if not _is_valid_token(token))
        raise InputError(
            f"line {self.line_numbers[row]}: {self.get_cells(column)[row][:40]!r} in column "
            f"{self.names[column]!r} is not a finite number with the decimal mark "
            f"{decimal_mark!r}; correct the cell, or leave it empty"
        )

    def check_rows(self, is_valid: Array, column: int, expectation: str) -> None:
        """Raise an error that names the first row where `is_valid` is false."""
        if not is_valid.all():
            row = is_valid.argmin()
            raise InputError(
                f"line {self.line_numbers[row]}: {expectation}; "
                f"got {self.get_cells(column)[row][:40]!r} in column {self.names[column]!r}"
            )


def _split_cells(text: str) -> list[str]:
    return text[1:-1].split("\0")


def _normalize_numbers(text: str, decimal_mark: str) -> str:
    """Respell a column as Python spells floats. "!" keeps a cell that is no number invalid."""
    text = text.lower().replace("−", "-").replace("d", "e").replace("_", "!")
    separators = "'’ \xa0\u202f" + ("," if decimal_mark == "." else ".")
    if any(separator in text for separator in separators):
        grouped = rf"(\0[-+]?)({_GROUPED[decimal_mark]})"
        text = re.sub(grouped, lambda match: match[1] + re.sub(r"\D", "", match[2]), text)
    return text if decimal_mark == "." else text.replace(".", "!").replace(",", ".")


def _is_missing(token: str) -> bool:
    return token.strip().replace("!", ".") in MISSING_CELLS


def _is_valid_token(token: str) -> bool:
    try:
        return abs(float(token)) != np.inf
    except ValueError:
        return False

"""Lines of whitespace-separated numbers, as in PLY, OBJ, OFF, STL and PCD. NumPy parses them."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError

PADDING = b"\0\x1a \t\r\n"
NEWLINE, SPACE, SLASH = b"\n /"
_CHUNK_BYTES = 2**18


class Rows(NamedTuple):
    """Non-empty lines: row i is `values[starts[i] : starts[i] + lengths[i]]`."""

    line_numbers: Array
    lengths: Array
    starts: Array
    values: Array

    def select(self, rows: slice) -> Rows:
        """Return a range of the rows."""
        return Rows(self.line_numbers[rows], self.lengths[rows], self.starts[rows], self.values)

    def check_lengths(self, min_lengths: Array | int, max_lengths: Array | float = np.inf) -> None:
        """Raise for the first row with too few or too many numbers."""
        expected = np.clip(self.lengths, min_lengths, np.maximum(min_lengths, max_lengths))
        for row in np.flatnonzero(self.lengths != expected)[:1]:
            raise InputError(
                f"line {self.line_numbers[row]} has {self.lengths[row]} numbers, expected "
                f"{expected[row]:.15g}; the file may be truncated or damaged"
            )

    def get_columns(self, column_count: int) -> Array:
        """Return the first `column_count` numbers of each row."""
        self.check_lengths(column_count)
        return self.values[self.starts[:, None] + np.arange(column_count)].astype(float, copy=False)

    def read_list_lengths(self, positions: Array) -> Array:
        """Return the length of the list that starts at `values[positions[i]]` in each row i."""
        self.check_lengths(positions - self.starts + 1)
        lengths = self.values[positions]
        for row in np.flatnonzero(~(lengths >= 0) | (lengths != np.floor(lengths)))[:1]:
            raise InputError(f"line {self.line_numbers[row]}: {lengths[row]:g} is not a length")
        self.check_lengths(positions - self.starts + 1 + lengths)
        return lengths.astype(np.int64)


def normalize_text(text: bytes) -> bytes:
    """Return `text` with LF line ends, and without byte-order marks or trailing padding."""
    if not text.isascii():
        text = text.replace(BOM_UTF8, b"").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = text.rstrip(PADDING) if b"\0" in text or b"\x1a" in text else text
    if b"\0" in text:
        raise InputError("found NUL bytes, expected ASCII or UTF-8 text; check suffix and encoding")
    return text


def remove_footer(text: bytes) -> bytes:
    """Remove trailing lines that start with a word, for formats that declare their row count."""
    tail = text[-1000:]
    footer = re.search(rb"(?i)(?:\n[ \t]*+(?!nan|inf)(?:[a-z].*+)?+)++\Z", tail)
    return text[: -len(footer[0])] if footer and footer[0].strip() else text


def split_chunks(text: bytes, terminator: bytes = b"\n") -> Iterator[bytes]:
    """Yield cache-sized chunks of `text` that end after a `terminator`, and then the remainder."""
    start = 0
    while (index := text.find(terminator, start + _CHUNK_BYTES)) >= 0:
        yield text[start : index + len(terminator)]
        start = index + len(terminator)
    yield text[start:] + b"\n"


def parse_rows(chunks: Iterable[bytes], first_line: int = 1, has_slashes: bool = False) -> Rows:
    """Parse the numbers before any `#` on each line. With `has_slashes`, `1/2/3` is read as 1."""
    parts = []
    for chunk in chunks:
        if b"#" in chunk:
            chunk = re.sub(rb"#(?<!\.#).*", b"", chunk)  # 1.#INF is not 1 and a comment
        codes = np.frombuffer(b" " + chunk, np.uint8)
        is_separator = codes <= SPACE
        if has_slashes:
            is_separator |= codes == SLASH
            chunk = chunk.replace(b"/", b" ")
        offsets = np.flatnonzero(is_separator[:-1] > is_separator[1:])
        values = _parse_numbers(chunk, len(offsets), first_line)
        if has_slashes:
            leading = np.flatnonzero(codes[offsets] != SLASH)
            offsets, values = offsets[leading], values[leading]
        lengths = np.diff(np.searchsorted(offsets, np.flatnonzero(codes == NEWLINE)), prepend=0)
        non_empty = np.flatnonzero(lengths)
        parts.append((first_line + non_empty, lengths[non_empty], values))
        first_line += len(lengths)
    line_numbers, lengths, values = map(np.concatenate, zip(*parts, strict=True))
    return Rows(line_numbers, lengths, np.cumsum(lengths) - lengths, values)


def _parse_numbers(text: bytes, expected_count: int, first_line: int) -> Array:
    if expected_count == 0:
        return np.zeros(0, np.int64)
    # NumPy parses integers several times faster, but saturates, and reads a final "-" as 0.
    is_integer = b"." not in text and not text.translate(None, b"0123456789- \t\n")
    for dtype in (np.int64, float) if is_integer and text.rstrip()[-1:] != b"-" else (float,):
        with suppress(ValueError):
            values = np.fromstring(text, dtype, sep=" ")
            if len(values) == expected_count and (dtype is float or values.max() < 2**53):
                return values
    token = next(match for match in re.finditer(rb"\S+", text) if not _is_number(match[0]))
    line_number = first_line + text.count(b"\n", 0, token.start())
    raise InputError(f"line {line_number}: {quote_text(token[0])} is not a number")


def _is_number(token: bytes) -> bool:
    try:
        return len(np.fromstring(token, sep=" ")) == 1
    except ValueError:
        return False


def quote_text(text: bytes) -> str:
    """Return the start of `text`, quoted for an error message."""
    return repr(text.strip()[:60].decode(errors="replace"))


def split_header(header: bytes) -> list[list[str]]:
    """Return the words of each line. Bytes that are not UTF-8 become U+FFFD."""
    return [line.decode("utf-8-sig", errors="replace").split() for line in header.splitlines()]


def has_extra_rows(trailer: bytes, row_sizes: list[int]) -> bool:
    """Return whether the bytes after binary data look like undeclared rows, not like padding."""
    is_text = re.fullmatch(rb"[\s!-~]*", trailer.strip(PADDING))
    return not is_text and any(len(trailer) % size == 0 for size in row_sizes)


def pop_coordinates(columns: dict[str, Array]) -> Array:
    """Remove the columns x, y and z, or else X, Y and Z, and return them as (n, 3)."""
    names = [axis if axis in columns else axis.upper() for axis in "xyz"]
    if not all(name in columns and columns[name].ndim == 1 for name in names):
        raise InputError(f"expected the coordinates x, y and z, found {list(columns)}")
    return np.column_stack([columns.pop(name) for name in names]).astype(float, copy=False)

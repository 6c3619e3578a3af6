"""Finding a table in exported text or a worksheet: its delimiter, its header and its data rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np

from meshkernels.errors import InputError
from meshkernels.io.table import MISSING_CELLS, NUMBER, Table
from meshkernels.memory import require_memory

type Rows = Iterator[tuple[int, list[str]]]
"""The line number and the cells of each row."""
type HeaderTest = Callable[[list[str]], bool]

DELIMITERS = ";\t,| "
# The header is looked for in this many rows, and the delimiter in this many characters.
SAMPLE_ROW_COUNT = 1000
_SAMPLE_LENGTH = 5000
# Cells are joined into columns after this many rows, while they are still in the cache.
_CHUNK_ROW_COUNT = 2000
_BYTES_PER_CHARACTER = 10
# A spreadsheet's "#N/A" or "#DIV/0!" is no comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])|%|//")
_SUMMARY_LABEL = re.compile(r"(?i)((grand )?totals?|sum|average|mean):?")


def read_table(text: str, is_header: HeaderTest) -> Table:
    """Split delimited text into a table. See `extract_table`."""
    require_memory(_BYTES_PER_CHARACTER * len(text), "reading the table", "use a smaller file")
    sample = text
    if len(text) > 2 * _SAMPLE_LENGTH:
        # The middle of a file is far from any title or footnote.
        lines = text[len(text) // 2 :][:_SAMPLE_LENGTH].splitlines()
        sample = "\n".join(lines[1:-1] or lines)
    delimiter = max(DELIMITERS, key=lambda delimiter: _score_delimiter(sample, delimiter))
    return extract_table(split_rows(text, delimiter), is_header)


def split_rows(text: str, delimiter: str) -> Rows:
    """Split text into rows. The delimiter " " stands for any run of spaces and tabs."""
    if delimiter == " ":
        text = text.replace("\t", " ")
        if "(" in text or "[" in text:
            # A unit in brackets belongs to the name before it.
            text = re.sub(r" +(?=[(\[])", "", text)
    stream = io.StringIO(text, newline=None)
    lines = map(str.strip, stream) if delimiter == " " else stream
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number = 1
    for cells in reader:
        if reader.line_num > line_number:
            _check_quotes(cells, delimiter, line_number)
        yield line_number, cells
        line_number = reader.line_num + 1


def _check_quotes(cells: list[str], delimiter: str, line_number: int) -> None:
    """A quoted cell may span lines, but one that holds whole rows lacks its closing quote."""
    lines = [line for cell in cells for line in cell.split("\n")[1:]]
    if delimiter == " " or any(line.count(delimiter) >= max(len(cells) - 1, 1) for line in lines):
        raise InputError(f"line {line_number} opens a quote that encloses the rows below; close it")


def drop_blank_rows(rows: Rows) -> Rows:
    """Strip each cell, and drop the rows that are then empty."""
    for line_number, cells in rows:
        if any(cells := list(map(str.strip, cells))):
            yield line_number, cells


def _score_delimiter(sample: str, delimiter: str) -> int:
    """One point for each line that `delimiter` splits, and one for each number that it isolates."""
    score = 0
    for line in sample.splitlines():
        if _COMMENT.match(line) or delimiter not in line.replace("\t", " \t"):
            continue
        cells = line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter))
        number_count = _count_numbers([cell.strip() for cell in cells])
        if delimiter == " ":
            # Numbers in labels between other delimiters, such as "site 3", do not count.
            fields = map(str.split, re.split(r"[\t;|]|,(?!\d)|(?<!\d),", line))
            counts = [n for words in fields if (n := _count_numbers(words)) >= min(len(words), 3)]
            number_count = min(number_count, sum(counts))
        if len(cells) > 1:
            score += 1 + number_count
    return score


def _count_numbers(cells: list[str]) -> int:
    return sum(NUMBER.fullmatch(cell) is not None for cell in cells)


def _compute_signature(cells: list[str]) -> str:
    """For each cell up to the last filled one, "t" if it is text, else "n"."""
    length = max(index for index, cell in enumerate(cells) if cell) + 1
    is_numeric = (
        NUMBER.fullmatch(cell) or cell.lower() in MISSING_CELLS for cell in cells[:length]
    )
    return "".join("n" if flag else "t" for flag in is_numeric)


def extract_table(rows: Rows, is_header: HeaderTest) -> Table:
    """Collect the data rows, without titles, units, comments, repeated headers and totals.

    The header is the row that satisfies `is_header`, or else the text directly above the data.
    """
    sample = list(islice(drop_blank_rows(rows), SAMPLE_ROW_COUNT))
    if not sample:
        raise InputError("the table has no rows")
    signatures = [_compute_signature(cells) for _, cells in sample]
    counts = Counter(s for s, (_, cells) in zip(signatures, sample, strict=True) if cells[0] != "#")
    signature = max(counts, key=lambda s: counts[s] * (len(s) + 2 * s.count("n")), default="")
    header, start = _find_header([cells for _, cells in sample], signature, is_header)
    width = len(_compute_signature(header)) if header else len(signature)
    if not header:
        is_data = [not _is_comment(cells, signature) for _, cells in sample]
        width = max(
            (len(signatures[i]) for i in range(start, len(sample)) if is_data[i]), default=0
        )

    pending_cells: list[str] = []
    chunks: list[list[str]] = []
    line_numbers: list[int] = []
    first_name = header[0] if header else None
    for line_number, cells in chain(sample[start:], rows):
        first = cells[0].strip() if cells else ""
        if first[:1] in "#%/" or first == first_name or len(cells) < width or any(cells[width:]):
            stripped = list(map(str.strip, cells))
            if not any(stripped) or stripped == header or _is_comment(stripped, signature):
                continue
            if len(cells) < width and _SUMMARY_LABEL.fullmatch(first):
                continue
            if len(cells) < width or any(stripped[width:]):
                raise InputError(
                    f"line {line_number} has {len(cells)} cells; expected {width}. Is the file "
                    "truncated, or does it use the same mark for decimals and between cells?"
                )
        if len(line_numbers) % _CHUNK_ROW_COUNT == 0:
            chunks.append(_join_columns(pending_cells, width))
            pending_cells.clear()
        pending_cells += cells[:width]
        line_numbers.append(line_number)
    if not line_numbers:
        raise InputError("the table has no rows of data")
    chunks.append(_join_columns(pending_cells, width))
    texts = ["".join(["\0", *parts]) for parts in zip(*chunks, strict=True)]
    while len(line_numbers) > 1 and _ends_with_summary(texts):
        texts = [text[: text.rindex("\0", 0, -1) + 1] for text in texts]
        line_numbers.pop()
    return Table(header and header[:width], texts, np.array(line_numbers))


def _join_columns(cells: list[str], width: int) -> list[str]:
    return ["\0".join([*cells[column::width], ""]) for column in range(width)]


def _find_header(
    rows: list[list[str]], signature: str, is_header: HeaderTest
) -> tuple[list[str] | None, int]:
    """Return the header, if any, and the index of the first data row, which has `signature`."""
    candidates = []
    start = len(rows)
    for index, cells in enumerate(rows):
        has_marker = _COMMENT.fullmatch(cells[0]) and len(cells) > len(signature)
        names = cells[1:] if has_marker else cells
        if any(names) and is_header(names):
            candidates.append((len(_compute_signature(names)) != len(signature), index, names))
        elif not _is_comment(cells, signature):
            row_signature = _compute_signature(cells)
            number_count = _count_numbers(cells)
            is_numeric = number_count >= 2 and row_signature.count("t") <= 1
            has_width = len(row_signature) == len(signature)
            # A label may look like a number, but no text stands in a column of numbers.
            is_data = has_width and ("n", "t") not in zip(signature, row_signature, strict=True)
            if is_data or is_numeric or (has_width and 2 * number_count >= len(signature)):
                start = min(start, index)
            if is_data:
                break
    if candidates:
        _, index, names = min(candidates)
        has_units = index + 1 < len(rows) and _is_units_row(rows[index + 1], signature)
        return names, index + 1 + int(has_units)
    above = rows[start - 1] if 0 < start < len(rows) else [""]
    if sum(map(bool, above)) >= max(2, len(signature) - 1) and len(above) == len(rows[start]):
        return (None if _COMMENT.fullmatch(above[0]) else above), start
    # pandas writes the header "0,1,2" above an array of floats.
    is_range = rows[0] == [str(index) for index in range(len(signature))]
    return None, 1 if is_range and all("." in cells[0] for cells in rows[1:]) else start


def _is_units_row(cells: list[str], signature: str) -> bool:
    """A label beside one cell of text is rather a data row with an invalid number."""
    kinds = list(zip(signature, _compute_signature(cells), strict=False))
    min_unit_count = 2 if ("t", "t") in kinds else 1
    has_units = kinds.count(("n", "t")) >= min_unit_count
    return not _count_numbers(cells) and (has_units or set(cells) <= {"", "-"})


def _is_comment(cells: list[str], signature: str) -> bool:
    """Labels may start with a comment marker too, as "#12" does, in rows of the usual shape."""
    if not _COMMENT.match(cells[0]):
        return False
    label = cells[0].lstrip("#%/")
    return not label[:1].isalnum() or _compute_signature(cells) != signature


def _ends_with_summary(column_texts: list[str]) -> bool:
    """Whether the last row holds totals, under a label that no other row has."""
    last_row = [text[text.rindex("\0", 0, -1) + 1 : -1].strip() for text in column_texts]
    column, label = next((index, cell) for index, cell in enumerate(last_row) if cell)
    if not _SUMMARY_LABEL.fullmatch(label) or _compute_signature(last_row).count("t") > 1:
        return False
    return column_texts[column].count(f"\0{label}") == 1

"""Decoding text files, and writing rows of numbers."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.parallel.threads import make_slices

# From the strictest: nearly any bytes are valid Windows-1252. UTF-16 needs its byte-order mark.
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
_CHUNK_ROW_COUNT = 20_000


def read_text(path: Path) -> str:
    """Decode a file with the first of UTF-16, UTF-8 and Windows-1252 in which it is valid."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False
    )
    # The library's own ranking takes a UTF-8 "ΔT" for Windows-1252.
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default="\0 ")
    text = str(match).rstrip("\0\x1a")
    if "\0" in text:
        raise InputError(
            "the file is not UTF-8, UTF-16 or Windows-1252 text; check its suffix, "
            "or save it again as UTF-8"
        )
    return text


def write_rows(
    stream: IO[bytes], columns: Sequence[Array], prefix: bytes = b"", separator: bytes = b" "
) -> None:
    """Write a line for each row, with the shortest digits that read back as the same numbers."""
    template = prefix + separator.join([b"%r"] * len(columns)) + b"\n"
    for chunk in make_slices(len(columns[0]), _CHUNK_ROW_COUNT):
        rows = zip(*(column[chunk].tolist() for column in columns), strict=True)
        stream.writelines(map(template.__mod__, rows))

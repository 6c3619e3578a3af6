"""Limits on the size of decompressed data."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path

from meshkernels.errors import TooLargeError
from meshkernels.memory import require_memory

# Real geometry compresses about tenfold. The ratio is unlimited up to `_MAX_UNCHECKED_BYTES` bytes.
_MAX_COMPRESSION_RATIO = 100
_MAX_UNCHECKED_BYTES = 2e8
_CHUNK_BYTES = 2**24


def check_decompressed_size(file_size: int, decompressed_size: float, copies: float = 1) -> None:
    """Raise `TooLargeError` if the ratio of the sizes is excessive or `copies` exceed memory."""
    if decompressed_size > max(_MAX_UNCHECKED_BYTES, _MAX_COMPRESSION_RATIO * file_size):
        raise TooLargeError(
            f"{file_size:,} bytes expand to at least {decompressed_size:,.0f}, over "
            f"{_MAX_COMPRESSION_RATIO} times as many; save the file without compression"
        )
    require_memory(copies * decompressed_size, "decompressing the file", "use a smaller file")


def check_zip(path: Path, factor: float) -> None:
    """Check the sizes that a ZIP archive declares. `zipfile` never reads past them."""
    with zipfile.ZipFile(path) as archive:
        decompressed_size = sum(entry.file_size for entry in archive.infolist())
    check_decompressed_size(path.stat().st_size, decompressed_size, factor)


def decompress(data: bytes, file_size: int, previous_size: int = 0) -> bytes:
    """Decompress gzip or zlib `data` from a file that has already yielded `previous_size` bytes."""
    output = io.BytesIO()
    gzip_stream = gzip.GzipFile(fileobj=io.BytesIO(data)) if data[:2] == b"\x1f\x8b" else None
    decompressor = zlib.decompressobj()
    while not decompressor.eof:
        if gzip_stream:
            chunk = gzip_stream.read(_CHUNK_BYTES)
        else:
            chunk = decompressor.decompress(data, _CHUNK_BYTES)
            data = decompressor.unconsumed_tail
        if not output.write(chunk):
            break
        check_decompressed_size(file_size, previous_size + output.tell())
    if not (gzip_stream or decompressor.eof):
        raise EOFError("the compressed data is truncated")
    return output.getvalue()

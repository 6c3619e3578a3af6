"""VTK's readers in a subprocess, as they crash on some damaged files."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from io import BufferedReader
from pathlib import Path
from typing import cast

import numpy as np

from meshkernels.arrays import Array


class _Reader:
    """A running `vtk_arrays.py`."""

    def __init__(self) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self.process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("vtk_arrays.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
        )

    def read(self, request: str) -> dict[str, Array]:
        assert self.process.stdin and self.process.stdout
        with suppress(OSError, json.JSONDecodeError):
            os.write(self.process.stdin.fileno(), f"{request}\n".encode())
            response = cast(BufferedReader, self.process.stdout)
            header = json.loads(response.readline())
            arrays = {name: np.empty(shape, dtype) for name, (dtype, shape) in header.items()}
            if all(response.readinto(a.ravel().data) == a.nbytes for a in arrays.values()):
                return arrays
        self.process.stdin.close()
        self.process.stdout.close()
        if self.process.wait() != 1:
            raise ValueError("VTK's reader crashed")
        self._stderr.seek(0)
        raise ValueError(self._stderr.read().decode(errors="replace").splitlines()[-1][:200])

    def close(self) -> None:
        with self._stderr, self.process:
            self.process.kill()


@cache
def _get_idle_readers(process_id: int) -> list[_Reader]:
    """Readers are reused, as starting one takes longer than most reads."""
    return []


@atexit.register
def _close_idle_readers() -> None:
    while idle_readers := _get_idle_readers(os.getpid()):
        idle_readers.pop().close()


def read_arrays(path: Path, xml_type: str, has_pieces: bool) -> dict[str, Array]:
    """Return `vtk_surface.extract_arrays` of a file. `xml_type` is "" for the legacy format."""
    try:
        while (reader := _get_idle_readers(os.getpid()).pop()).process.poll() is not None:
            reader.close()
    except IndexError:
        reader = _Reader()
    try:
        arrays = reader.read(json.dumps([str(path.absolute()), xml_type, has_pieces]))
    except BaseException:
        reader.close()
        raise
    _get_idle_readers(os.getpid()).append(reader)
    return arrays

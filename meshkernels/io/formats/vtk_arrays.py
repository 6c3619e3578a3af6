"""The subprocess that `vtk_process` starts.

It answers each request on standard input with a file's arrays, and exits at the first error.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

from vtkmodules import vtkIOXML
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkIOLegacy import vtkDataSetReader

from meshkernels.io.formats.vtk_surface import Arrays, decode_text, extract_arrays


def _read_arrays(path: str, xml_type: str, has_pieces: bool) -> Arrays:
    # VTK only logs an error, and continues with partial data.
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkOutputWindow.SetInstance(log := vtkStringOutputWindow())
    reader = getattr(vtkIOXML, f"vtkXML{xml_type}Reader")() if xml_type else vtkDataSetReader()
    reader.SetFileName(path)
    if not xml_type:
        _configure_legacy_reader(reader, Path(path).read_bytes())
    reader.Update()
    _raise_logged_error(log)
    arrays = extract_arrays(reader.GetOutput(), has_pieces)
    _raise_logged_error(log)
    return arrays


def _configure_legacy_reader(reader: Any, raw: bytes) -> None:
    for method_name in dir(reader):
        if re.fullmatch(r"ReadAll\w+On", method_name):
            getattr(reader, method_name)()
    if re.match(rb"(?i).*\n.*\n\s*ASCII", raw):
        # VTK leaves the rest of an array uninitialized if the text ends within it. It does report
        # a keyword there, so an empty section is appended.
        raw += b"\n\nFIELD end 0\n"
        reader.SetBinaryInputString(raw, len(raw))
        reader.ReadFromInputStringOn()


def _raise_logged_error(log: Any) -> None:
    """Ignore warnings, such as for unknown metadata, except those that report truncated data."""
    pattern = r"(?m)^(ERROR|.*Warning): In .*\n(?:\w+ \(\w+\): )?(.*)"
    for level, message in re.findall(pattern, decode_text(log.GetOutput())):
        if level == "ERROR" or re.match("Error|Unexpected|Premature", message):
            raise ValueError(message)


def _send_arrays(arrays: Arrays) -> None:
    """Write a line of JSON with each array's dtype and shape, then the arrays' bytes."""
    header = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    sys.stdout.buffer.writelines([json.dumps(header).encode(), b"\n"])
    sys.stdout.buffer.writelines(array.ravel().data for array in arrays.values())
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    for request in sys.stdin:
        try:
            _send_arrays(_read_arrays(*json.loads(request)))
        except ValueError as error:
            sys.exit(str(error))

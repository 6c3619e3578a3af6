"""VTK's legacy and XML formats, and PyVista's objects."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.face_values import transfer_values
from meshkernels.geometry.polygons import triangulate_polygons
from meshkernels.io.decompression import check_decompressed_size
from meshkernels.io.formats.vtk_process import read_arrays
from meshkernels.io.mesh_data import MeshData

_XML_TYPE = rb"<VTKFile[^>]*\stype\s*=\s*[\"'](PolyData|ImageData|[RSU]\w+Grid)"
_XML_COUNT = rb"NumberOf\w+=[\"']\s*(\d+)"
_LEGACY_COUNT = rb"\n(?i:POINTS|POLYGONS|TRIANGLE_STRIPS|CELLS|POINT_DATA|CELL_DATA) +(\d+)"
_XML_EXTENT = rb"Extent=[\"']([-\d\s]+)"
_LEGACY_DIMENSIONS = rb"\n(?i:DIMENSIONS)\s+(\d+)\s+(\d+)\s+(\d+)"
_BYTES_PER_GRID_POINT = 400
_XML_ENTITIES = {'"': "&quot;", "\n": "&#10;", "\r": "&#13;", "\t": "&#9;"}


def read(path: Path) -> MeshData:
    """Read the legacy or an XML format, according to the file's header."""
    raw = path.read_bytes()
    xml_match = re.search(_XML_TYPE, raw[:10_000])
    counts = re.findall(_XML_COUNT if xml_match else _LEGACY_COUNT, raw)
    if (max_count := max(map(int, counts), default=0)) > 100 * len(raw):
        raise InputError(f"the file declares {max_count:,} points or cells in {len(raw):,} bytes")
    check_decompressed_size(len(raw), max_count, 50)
    if xml_match:
        extents = [np.array(extent.split(), float) for extent in re.findall(_XML_EXTENT, raw)]
        grid_shapes = [extent[1::2] - extent[::2] + 1 for extent in extents]
    else:
        grid_shapes = re.findall(_LEGACY_DIMENSIONS, raw)
    for shape in grid_shapes:
        check_decompressed_size(len(raw), math.prod(map(int, shape)), _BYTES_PER_GRID_POINT)
    has_pieces = raw.count(b"<Piece") > 1
    del raw
    return _build_mesh_data(
        read_arrays(path, xml_match[1].decode() if xml_match else "", has_pieces)
    )


def to_mesh_data(dataset: Any) -> MeshData:
    """Return the surface of `dataset`. A volume's interior points become unused vertices."""
    from meshkernels.io.formats.vtk_surface import extract_arrays

    if not hasattr(dataset, "GetPointData"):
        raise InputError(f"a {type(dataset).__name__} holds no single data set")
    try:
        return _build_mesh_data(extract_arrays(dataset))
    except ValueError as error:
        raise InputError(str(error)) from error


def _build_mesh_data(arrays: dict[str, Array]) -> MeshData:
    points = arrays["points"]
    data = {name[6:]: values for name, values in arrays.items() if name.startswith("point ")}
    cell_data = {name[5:]: values for name, values in arrays.items() if name.startswith("cell ")}
    sizes = arrays.get("sizes", np.zeros(0, int))
    if not len(sizes):
        return MeshData.from_points(points, data)
    corners = arrays["corners"]
    dimension = arrays["dimension"].item()
    if dimension < 2:
        columns = arrays["cell_indices"].repeat(sizes)
        shape = len(points), len(sizes)
        weights = sparse.csr_array((np.ones(len(corners)), (corners, columns)), shape)
        for name, values in cell_data.items():
            data.setdefault(name, transfer_values(weights, values))
        return replace(MeshData.from_points(points, data), is_curve=dimension == 1)
    is_polygon = sizes > 2
    faces = triangulate_polygons(points, sizes[is_polygon], corners[is_polygon.repeat(sizes)])
    cell_indices = arrays["cell_indices"][is_polygon].repeat(sizes[is_polygon] - 2)
    if (is_strip := arrays.get("is_strip")) is not None and is_strip.any():
        # A strip repeats a corner to turn or restart.
        is_degenerate = (faces == np.roll(faces, 1, axis=1)).any(axis=1)
        is_face = ~(is_degenerate & is_strip[is_polygon].repeat(sizes[is_polygon] - 2))
        faces = faces[is_face]
        cell_indices = cell_indices[is_face]
    face_data = {name: values[cell_indices] for name, values in cell_data.items()}
    return MeshData(points, faces, data, face_data=face_data)


def _build_poly_data(contents: MeshData, encode_name: Callable[[str], str] = str) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    surface = vtkPolyData()
    surface.SetPoints(vtkPoints())
    surface.GetPoints().SetData(numpy_to_vtk(contents.vertices, deep=True))
    rows = contents.faces if len(contents.faces) else np.arange(len(contents.vertices))[:, None]
    offsets = np.arange(0, rows.size + 1, rows.shape[1])
    cells = vtkCellArray()
    cells.SetData(*(numpy_to_vtkIdTypeArray(a, deep=True) for a in (offsets, rows.ravel())))
    (surface.SetPolys if len(contents.faces) else surface.SetVerts)(cells)
    for name, values in contents.face_data.items():
        surface.GetCellData().AddArray(_build_array(encode_name(name), values))
    for index, (name, values) in enumerate(contents.data.items()):
        array = _build_array(encode_name(name), values)
        # Viewers color by the active scalars.
        is_active = index == 0 and values.ndim == 1 and array.IsNumeric()
        (surface.GetPointData().SetScalars if is_active else surface.GetPointData().AddArray)(array)
    return surface


def _build_array(name: str, values: Array) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkStringArray

    if values.dtype.kind == "U":
        array = vtkStringArray()
        for text in values.tolist():
            array.InsertNextValue(text)
    else:
        dtype = np.uint8 if values.dtype == bool else values.dtype.newbyteorder("=")
        array = numpy_to_vtk(values.astype(dtype).reshape(len(values), -1), deep=True)
    array.SetName(name or "_")
    return array


def from_mesh_data(contents: MeshData) -> Any:
    """Return a `pyvista.PolyData`, in double precision."""
    import pyvista

    return pyvista.PolyData(_build_poly_data(contents))


def write(path: Path, contents: MeshData) -> None:
    """Write a binary file. It is encoded in memory, as VTK crashes if the disk fills."""
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    if is_xml := path.suffix == ".vtp":
        writer = vtkXMLPolyDataWriter()
        writer.SetDataModeToBinary()
        writer.SetCompressionLevel(1)
        # VTK does not escape array names.
        writer.SetInputData(_build_poly_data(contents, lambda name: escape(name, _XML_ENTITIES)))
    else:
        writer = vtkPolyDataWriter()
        writer.SetFileTypeToBinary()
        writer.SetFileVersion(writer.VTK_LEGACY_READER_VERSION_4_2)
        writer.SetInputData(_build_poly_data(contents))
    writer.WriteToOutputStringOn()
    if not writer.Write():
        raise OSError("VTK could not encode the mesh")
    text = writer.GetOutputString() if is_xml else writer.GetOutputStdString()
    path.write_bytes(text.encode() if isinstance(text, str) else text)

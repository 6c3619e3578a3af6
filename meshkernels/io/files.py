"""Loading and saving scans. A file's suffix picks its format."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import FileError, InputError
from meshkernels.geometry.face_values import transfer_to_vertices
from meshkernels.geometry.precision import fits_single_precision
from meshkernels.io.atomic import check_output, write_atomically
from meshkernels.io.columns import list_selectors
from meshkernels.io.formats.edge_list import EdgeList
from meshkernels.io.formats.point_table import TableOptions, read_point_table
from meshkernels.io.mesh_data import STRUCTURE_KEY, MeshData, cast_field
from meshkernels.memory import require_memory
from meshkernels.spaces.cloud import PointCloud
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.embedded import Boundary, EmbeddedSpace
from meshkernels.spaces.graph import Graph, Laplacian
from meshkernels.spaces.mesh import Mesh
from meshkernels.validation import as_faces, as_float_array, as_vertices

type FileName = str | os.PathLike[str]

# Each format's module is imported when it is needed: some take longer to import than to run.
_READ_WRITE_FORMATS = {
    ".ply": "ply",
    ".obj": "obj",
    ".stl": "stl",
    ".off": "off",
    ".vtk": "vtk",
    ".vtp": "vtk",
    ".gii": "gifti",
    ".npz": "npz",
}
_READERS = _READ_WRITE_FORMATS | {".gii.gz": "gifti", ".pcd": "pcd"}
_READERS |= dict.fromkeys([".vtu", ".vts", ".vtr", ".vti"], "vtk")
_READERS |= dict.fromkeys(
    [".xyz", ".pts", ".csv", ".tsv", ".txt", ".edges", ".edgelist"], "point_table"
)
_READERS |= dict.fromkeys([".glb", ".gltf", ".3mf"], "scenes")
_READERS |= dict.fromkeys([".pial", ".white", ".inflated", ".sphere", ".surf"], "freesurfer")
_WRITERS = _READ_WRITE_FORMATS | {".csv": "csv"}
_FORMATS_WITHOUT_FIELDS = ("obj", "stl", "off")
_SINGLE_PRECISION_FORMATS = ("stl", "gifti")
_MAP_SUFFIXES = (".func.gii", ".shape.gii", ".label.gii")
_HEMISPHERES = {"lh.": "CortexLeft", "rh.": "CortexRight"}


def _get_format(path: Path, formats: dict[str, str], verb: str) -> str:
    for suffix, format_name in formats.items():
        if path.name.lower().endswith(suffix):
            return format_name
    # A FreeSurfer surface has a hemisphere prefix and an arbitrary suffix.
    if formats is _READERS and path.name[:3] in _HEMISPHERES:
        return "freesurfer"
    raise FileError(f"{path}: the suffix must be one that can be {verb}: {', '.join(formats)}")


def import_format(format_name: str) -> ModuleType:
    """Return the module of `io.formats` that has this name."""
    return import_module(f"meshkernels.io.formats.{format_name}")


@contextmanager
def wrap_read_errors(path: Path) -> Iterator[None]:
    """Re-raise every exception in this block as a `FileError` that names `path`."""
    try:
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty")
        with path.open("rb"):
            require_memory(3 * path.stat().st_size, "reading the file", "use a smaller file")
            yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise FileError(f"{path}: the file is damaged or exceeds memory ({error})") from error
    except Exception as error:
        # The format libraries raise exceptions of every type on a damaged file.
        raise FileError(f"{path}: the file is damaged or has the wrong suffix ({error})") from error


def load(
    path: FileName,
    boundary: Boundary = "neumann",
    *,
    dim: int = 2,
    laplacian: Laplacian = "unnormalized",
    coordinates: Sequence[str] | None = None,
    endpoints: Sequence[str] | None = None,
    weight: str | None = None,
    decimal: str | None = None,
) -> Mesh | PointCloud | Graph:
    """Read a mesh; a point cloud, where the file has no faces; or a graph, from a list of edges.

    The file's vertex indices are kept, and polygons are triangulated. Per-vertex arrays become
    `.data`. Per-face arrays become `.face_data`, and have a per-vertex version in `.data`.

    Parameters
    ----------
    path : path-like
        The file. Its suffix selects the format.
    boundary : {"neumann", "dirichlet"}, default="neumann"
        The boundary condition of a mesh or a cloud.
    dim : int, default=2
        A point cloud's intrinsic dimension.
    laplacian : {"unnormalized", "normalized", "random_walk"}, default="unnormalized"
        A graph's Laplacian.
    coordinates, endpoints : sequence of str, optional
        In a text table, the three columns of a cloud's points or the two of a graph's edges, by
        name or by number from 1. The space's `source_columns` lists the columns that were used.
    weight : str, optional
        The column or NetworkX attribute of the edges' weights, or "none".
    decimal : {".", ","}, optional
        The decimal mark, for a table in which it is ambiguous.

    Returns
    -------
    Mesh, PointCloud or Graph
        The space, in the file's units.

    Raises
    ------
    FileError
        If the file is missing, damaged or ambiguous, or has an unsupported feature.
    """
    path = Path(path).expanduser()
    options = TableOptions(list_selectors(coordinates), list_selectors(endpoints), weight, decimal)
    with wrap_read_errors(path):
        format_name = _get_format(path, _READERS, "read")
        source = path.resolve()
        if format_name == "point_table":
            contents, source_columns = read_point_table(path, options)
        elif coordinates or endpoints or weight:
            raise InputError("coordinates, endpoints and weight apply to text tables only")
        else:
            contents, source_columns = import_format(format_name).read(path), {}
        space: Mesh | PointCloud | Graph
        if isinstance(contents, EdgeList):
            space = Graph.from_edges(**contents._asdict(), laplacian=laplacian, source=source)
        else:
            if hemisphere := _HEMISPHERES.get(path.name[:3]):
                metadata = {STRUCTURE_KEY: hemisphere, **contents.metadata}
                contents = replace(contents, metadata=metadata)
            space = build_scan(contents, boundary, dim, source)
    vars(space).update(source_columns=source_columns)
    return space


def build_scan(
    contents: MeshData, boundary: Boundary, dim: int, source: Path | None
) -> Mesh | PointCloud:
    """Return a mesh, or a cloud if `contents` has no faces."""
    if not len(contents.vertices):
        raise InputError("the input has no vertices")
    if not len(contents.faces):
        dim = 1 if contents.is_curve else dim
        return PointCloud(contents.vertices, dim, boundary, data=contents.data, source=source)
    vertices = as_vertices(contents.vertices, copy=False)
    faces = as_faces(contents.faces, len(vertices), copy=False)
    face_only = {
        name: rows for name, rows in contents.face_data.items() if name not in contents.data
    }
    return Mesh(
        vertices,
        faces,
        boundary,
        data={**contents.data, **transfer_to_vertices(vertices, faces, face_only)},
        face_data=contents.face_data,
        metadata=contents.metadata,
        source=source,
    )


def stores_geometry(path: Path) -> bool:
    """Return false for GIFTI metric and label files, whose values index another file's vertices."""
    return not path.name.lower().endswith(_MAP_SUFFIXES)


def check_destination(path: Path, with_fields: bool, inputs: Iterable[Path | None]) -> str:
    """Raise the errors of `save` that do not depend on the space. Return the format's name."""
    format_name = _get_format(path, _WRITERS, "written")
    if with_fields and format_name in _FORMATS_WITHOUT_FIELDS:
        suffixes = [key for key, name in _WRITERS.items() if name not in _FORMATS_WITHOUT_FIELDS]
        raise FileError(
            f"{path}: {format_name.upper()} cannot hold fields; use one of {', '.join(suffixes)}"
        )
    if not with_fields and not stores_geometry(path):
        raise FileError(f"{path}: this format holds only fields; pass one, or use .surf.gii")
    check_output(path, inputs)
    return format_name


def check_format(path: Path, space: DiscreteSpace) -> None:
    """Raise `FileError` if the format of `path` cannot represent `space` or its data."""
    format_name = _get_format(path, _WRITERS, "written")
    dimension = space.positions.shape[1]
    if not stores_geometry(path):
        return
    if dimension == 0 and format_name not in ("npz", "csv"):
        raise FileError(f"{path}: {space!r} has no shape in 3-D; use .npz or .csv")
    if dimension > 3 and format_name != "npz":
        raise FileError(f"{path}: {space!r} has no shape in 3-D; use .npz")
    if format_name == "stl" and not isinstance(space, Mesh):
        raise FileError(f"{path}: STL holds faces only; use .ply")
    with _wrap_write_errors(path):
        check_precision(format_name, space, space.data if _stores_space_data(path) else {})


def check_precision(format_name: str, space: DiscreteSpace, arrays: Mapping[str, Array]) -> None:
    """Raise `InputError` if the format would distort `space`, or round integers in `arrays`."""
    is_single_precision = format_name in _SINGLE_PRECISION_FORMATS and isinstance(
        space, EmbeddedSpace
    )
    if is_single_precision and not fits_single_precision(space.positions, _get_faces(space)):
        raise InputError(
            f"{format_name.upper()} stores coordinates in single precision, which cannot resolve "
            f"the vertex spacing at coordinates up to {np.abs(space.positions).max():.7g}; "
            "use .ply, .vtp, .vtk or .npz, or translate the vertices to the origin"
        )
    if format_name in ("ply", "gifti"):
        for name, values in arrays.items():
            cast_field(name, values, np.int32, np.float64 if format_name == "ply" else np.float32)


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FileError(f"{path}: {error}") from error


def _get_faces(space: DiscreteSpace) -> Array:
    return space.faces if isinstance(space, EmbeddedSpace) else np.zeros((0, 3), np.int64)


def _stores_space_data(path: Path) -> bool:
    # Connectome Workbench rejects a .surf.gii file that has any array besides the surface's two.
    return not path.name.lower().endswith((*_MAP_SUFFIXES, ".surf.gii"))


def save(path: FileName, space: DiscreteSpace, /, **fields: ArrayLike) -> None:
    """Write a mesh or a cloud with its `.data` and `fields`.

    The write is atomic, and never replaces the file that `space` was loaded from. Only `fields`
    are written for a graph, and to `.func.gii`, `.shape.gii` and `.label.gii` files.

    Parameters
    ----------
    path : path-like
        The file. Its suffix selects the format.
    space : Mesh, PointCloud or Graph
        The space.
    **fields : array-like of shape (vertex_count,) or (vertex_count, column_count)
        Per-vertex arrays, by name.

    Raises
    ------
    InputError
        If a field has the wrong shape.
    FileError
        If `path` cannot be written, or its format cannot represent the space or the fields.
    """
    path = Path(path).expanduser()
    if not isinstance(space, DiscreteSpace):
        raise InputError(
            f"save(path, space, **fields) needs a space with vertices, not {space!r:.60}"
        )
    format_name = check_destination(path, bool(fields), [space.source])
    check_format(path, space)
    contents = collect_mesh_data(space, fields, format_name)
    if not _stores_space_data(path):
        contents = replace(contents, data={name: contents.data[name] for name in fields})
    module = import_format(format_name)
    with write_atomically(path) as temporary_path, _wrap_write_errors(path):
        if stores_geometry(path):
            check_precision(format_name, space, contents.data)
            module.write(temporary_path, contents)
        else:
            module.write_map(temporary_path, contents, path.suffixes[-2].lower())


def collect_mesh_data(
    space: DiscreteSpace, fields: Mapping[str, ArrayLike], format_name: str
) -> MeshData:
    """Return the geometry of `space`, then `fields`, then the arrays that the format can hold."""
    space_data = dict(space.data)
    face_data: dict[str, Array] = {}
    parent = getattr(space, "parent", None) or space
    if format_name in ("vtk", "ply") and isinstance(parent, Mesh) and parent.face_data:
        is_selected = np.ones(len(parent.faces), bool)
        if isinstance(space, Mesh) and space.mask is not None:
            is_selected = space.mask[parent.faces].all(axis=1)
        face_data = {
            name: values[is_selected]
            for name, values in parent.face_data.items()
            if values.dtype.kind != "U" or format_name == "vtk"
        }
        # Per-vertex versions are omitted, as `load` derives them again.
        derived = transfer_to_vertices(parent.vertices, parent.faces, parent.face_data)
        for name in derived.keys() & space_data.keys():
            if derived[name].tobytes() == space_data[name].tobytes():
                del space_data[name]
    data = {
        name: _convert_field(name, space.expand_masked(values), space.size)
        for name, values in fields.items()
    }
    for name, values in space_data.items():
        if values.dtype.kind != "U":
            data.setdefault(name, _convert_field(name, values, space.size))
        elif format_name in ("vtk", "npz"):
            data.setdefault(name, values)
    metadata = getattr(parent, "metadata", {})
    nodes = None
    if isinstance(space, Graph) and not isinstance(space.nodes, range):
        is_integer = all(isinstance(node, int) and abs(node) < 2**63 for node in space.nodes)
        nodes = np.array(space.nodes if is_integer else list(map(str, space.nodes)))
    return MeshData(space.positions, _get_faces(space), data, face_data, metadata, nodes)


def _convert_field(name: str, values: ArrayLike, vertex_count: int) -> Array:
    array = as_float_array(values, name, copy=False)
    if array.ndim not in (1, 2) or len(array) != vertex_count:
        raise InputError(
            f"{name} needs a row for each of {vertex_count} vertices; its shape is {array.shape}"
        )
    if np.ma.is_masked(values) or np.asarray(values).dtype.kind not in "biuf":
        return array
    array = np.asarray(values)
    return array.astype(np.uint8) if array.dtype == bool else array

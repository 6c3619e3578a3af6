"""Conversion to and from the objects of trimesh, PyVista and NiBabel."""

from typing import Any, Literal

from numpy.typing import ArrayLike

from meshkernels.errors import InputError
from meshkernels.io.files import build_scan, check_precision, collect_mesh_data, import_format
from meshkernels.spaces.cloud import PointCloud
from meshkernels.spaces.embedded import Boundary, EmbeddedSpace
from meshkernels.spaces.mesh import Mesh
from meshkernels.validation import check_choice

_MODULES = {"trimesh": "scenes", "pyvista": "vtk", "nibabel": "gifti"}


def from_object(shape: Any, boundary: Boundary = "neumann", *, dim: int = 2) -> Mesh | PointCloud:
    """Convert another library's object as `load` converts a file.

    Parameters
    ----------
    shape : object
        A trimesh mesh, cloud or scene, a PyVista data set, or a NiBabel GIFTI image.
    boundary : {"neumann", "dirichlet"}, default="neumann"
        The boundary condition.
    dim : int, default=2
        A point cloud's intrinsic dimension.

    Returns
    -------
    Mesh or PointCloud
        A point cloud if `shape` has no faces.

    Raises
    ------
    InputError
        If `shape` is from another library, or its geometry is invalid.
    """
    libraries = [base.__module__.partition(".")[0] for base in type(shape).__mro__]
    library = next((name for name in libraries if name in _MODULES), None)
    if library is None:
        raise InputError(f"a {type(shape).__name__} is not from {', '.join(_MODULES)}")
    return build_scan(import_format(_MODULES[library]).to_mesh_data(shape), boundary, dim, None)


def to_object(
    scan: EmbeddedSpace, library: Literal["trimesh", "pyvista", "nibabel"], /, **fields: ArrayLike
) -> Any:
    """Copy a mesh or a cloud, with its `.data`, into another library's type.

    Parameters
    ----------
    scan : Mesh or PointCloud
        A space with positions in 3-D.
    library : {"trimesh", "pyvista", "nibabel"}
        The library.
    **fields : array-like of shape (vertex_count,) or (vertex_count, column_count)
        Further per-vertex arrays.

    Returns
    -------
    object
        A trimesh mesh or cloud, a `pyvista.PolyData`, or a GIFTI image.

    Raises
    ------
    InputError
        If `scan` has no positions in 3-D, a field has the wrong shape, or GIFTI's single
        precision would distort the geometry.
    """
    check_choice(library, "library", tuple(_MODULES))
    if not isinstance(scan, EmbeddedSpace) or scan.positions.shape[1] != 3:
        raise InputError(f"{scan!r:.60} has no shape in 3-D")
    format_name = _MODULES[library]
    check_precision(format_name, scan, {})
    return import_format(format_name).from_mesh_data(collect_mesh_data(scan, fields, format_name))

"""Reducing the cells of a VTK data set to surface polygons on the same points."""

from typing import Any

import numpy as np
from vtkmodules import vtkCommonDataModel as data_model
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkAppendFilter, vtkStaticCleanUnstructuredGrid
from vtkmodules.vtkFiltersGeometry import vtkDataSetSurfaceFilter

type Arrays = dict[str, np.ndarray]

_GHOST_ARRAY = "vtkGhostType"
_FLAGS = data_model.vtkDataSetAttributes
_EXCLUDED_CELL_FLAGS = _FLAGS.DUPLICATECELL | _FLAGS.REFINEDCELL | _FLAGS.HIDDENCELL
_BEZIER_TYPES = range(data_model.VTK_BEZIER_CURVE, data_model.VTK_BEZIER_PYRAMID)
_BEZIER_TO_LAGRANGE = data_model.VTK_LAGRANGE_CURVE - data_model.VTK_BEZIER_CURVE


def extract_arrays(dataset: Any, has_pieces: bool = False) -> Arrays:
    """Return the points, "point NAME" and "cell NAME" arrays, and the surface's polygons.

    Polygon i has the next `sizes[i]` `corners`, and comes from cell `cell_indices[i]`. If
    "dimension" is below 2, these arrays describe the vertex and line cells instead. `has_pieces`
    means that the data set was joined from parts that repeat their common points.
    """
    arrays = _extract_attributes(dataset.GetPointData(), "point", dataset.GetNumberOfPoints())
    arrays |= _extract_attributes(dataset.GetCellData(), "cell", dataset.GetNumberOfCells())
    if not dataset.GetNumberOfPoints():
        return {"points": np.zeros((0, 3))}
    has_ghosts = f"point {_GHOST_ARRAY}" in arrays or f"cell {_GHOST_ARRAY}" in arrays
    is_poly_data = dataset.IsA("vtkPolyData")
    if is_poly_data and not has_ghosts and dataset.GetNumberOfPolys() == dataset.GetNumberOfCells():
        arrays["points"] = vtk_to_numpy(dataset.GetPoints().GetData())
        return arrays | _describe_cells(dataset.GetPolys(), 2)
    grid = _copy_structure(dataset)
    arrays["points"] = vtk_to_numpy(grid.GetPoints().GetData())
    if not grid.GetNumberOfCells():
        return arrays
    cells = _describe_cells(grid.GetCells(), 0)
    corners = cells["corners"]
    if len(invalid := corners[(corners < 0) | (corners >= len(arrays["points"]))]):
        raise ValueError(f"a cell names point {invalid[0]} of {len(arrays['points']):,}")
    cell_types = np.array(vtk_to_numpy(grid.GetCellTypes()))
    dimensions = _get_dimensions(cell_types, cells["sizes"])
    if not grid.GetCellData().GetHigherOrderDegrees():
        _check_uniform_degrees(cell_types, cells["sizes"])
    if np.isin(cell_types, _BEZIER_TYPES).any():
        _convert_bezier_cells(grid, dataset, cell_types, cells, arrays)

    is_excluded = arrays.pop(f"cell {_GHOST_ARRAY}", np.uint8(0)) & _EXCLUDED_CELL_FLAGS > 0
    if (point_flags := arrays.pop(f"point {_GHOST_ARRAY}", None)) is not None:
        is_excluded |= _build_incidence(cells, grid) @ (point_flags & _FLAGS.HIDDENPOINT > 0) > 0
    dimensions[np.broadcast_to(is_excluded, dimensions.shape)] = 0
    if dimensions.max() < 2:
        return arrays | _describe_cells(grid.GetCells(), dimensions.max())
    # Volume cells that share no point, or lie in separate pieces, would have inner walls.
    is_disconnected = has_pieces or np.bincount(corners).max() == 1
    merge_points = is_disconnected and dimensions.max() == 3
    return arrays | _extract_surface(grid, cells, cell_types, dimensions, merge_points)


def _extract_attributes(attributes: Any, prefix: str, row_count: int) -> Arrays:
    arrays = {}
    for array in map(attributes.GetAbstractArray, range(attributes.GetNumberOfArrays())):
        name = f"{prefix} {decode_text(array.GetName() or '')}"
        if array.GetNumberOfTuples() != row_count:
            continue
        if array.IsNumeric():
            arrays[name] = vtk_to_numpy(array)
        elif array.IsA("vtkStringArray") and array.GetNumberOfComponents() == 1:
            arrays[name] = np.array([decode_text(array.GetValue(i)) for i in range(row_count)], str)
    return arrays


def decode_text(text: str | bytes) -> str:
    """Decode a string that VTK returned as bytes because it is not UTF-8."""
    return text if isinstance(text, str) else text.decode("cp1252", "replace")


def _describe_cells(cell_array: Any, dimension: int) -> Arrays:
    sizes = np.diff(vtk_to_numpy(cell_array.GetOffsetsArray()))
    return {
        "sizes": sizes,
        "corners": vtk_to_numpy(cell_array.GetConnectivityArray()),
        "cell_indices": np.arange(len(sizes)),
        "dimension": np.array([dimension]),
    }


def _get_attribute(attributes: Any, name: str) -> Any:
    """Return the array that has this role, or else this name: legacy files store no such roles."""
    return getattr(attributes, f"Get{name}")() or attributes.GetArray(name)


def _run_filter(vtk_filter: Any, dataset: Any) -> Any:
    vtk_filter.SetInputData(dataset)
    vtk_filter.Update()
    return vtk_filter.GetOutput()


def _copy_structure(dataset: Any) -> Any:
    """Return an unstructured grid with the same points and cells, and no data arrays."""
    grid = dataset.NewInstance()
    grid.CopyStructure(dataset)
    if not grid.IsA("vtkUnstructuredGrid"):
        converter = vtkAppendFilter()
        converter.SetOutputPointsPrecision(converter.DOUBLE_PRECISION)
        grid = _run_filter(converter, grid)
    if degrees := _get_attribute(dataset.GetCellData(), "HigherOrderDegrees"):
        grid.GetCellData().SetHigherOrderDegrees(degrees)
    return grid


def _get_dimensions(cell_types: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each cell's dimension, after checking its type and its number of points."""
    dimension_by_type = np.zeros(256, np.int8)
    for cell_type in np.flatnonzero(np.bincount(cell_types)).tolist():
        cell = data_model.vtkGenericCell.InstantiateCell(cell_type)
        if cell is None:
            raise ValueError(f"VTK does not implement cell type {cell_type}")
        expected = cell.GetNumberOfPoints() if cell_type < data_model.VTK_CONVEX_POINT_SET else 0
        if expected and len(invalid := sizes[(cell_types == cell_type) & (sizes != expected)]):
            raise ValueError(
                f"a {cell.GetClassName()} has {invalid[0]} points; expected {expected}"
            )
        dimension_by_type[cell_type] = cell.GetCellDimension()
    return dimension_by_type[cell_types]


def _check_uniform_degrees(cell_types: np.ndarray, sizes: np.ndarray) -> None:
    """Check that one degree fits each higher-order cell's size. VTK reads past one that differs."""
    edge_sizes = np.arange(2, 100)
    triangle_sizes = edge_sizes * (edge_sizes + 1) // 2
    valid_sizes = {
        data_model.VTK_LAGRANGE_TRIANGLE: np.append(triangle_sizes, 7),
        data_model.VTK_LAGRANGE_QUADRILATERAL: edge_sizes**2,
        data_model.VTK_LAGRANGE_TETRAHEDRON: np.append(triangle_sizes * (edge_sizes + 2) // 3, 15),
        data_model.VTK_LAGRANGE_HEXAHEDRON: edge_sizes**3,
        data_model.VTK_LAGRANGE_WEDGE: np.append(triangle_sizes * edge_sizes, 21),
    }
    for lagrange_type, expected in valid_sizes.items():
        is_of_type = np.isin(cell_types, (lagrange_type, lagrange_type - _BEZIER_TO_LAGRANGE))
        if len(invalid := np.setdiff1d(sizes[is_of_type], expected)):
            raise ValueError(
                f"a Lagrange or Bezier cell has {invalid[0]} points, which fits no single degree, "
                "and there is no cell array named HigherOrderDegrees"
            )


def _convert_bezier_cells(
    grid: Any, dataset: Any, cell_types: np.ndarray, cells: Arrays, arrays: Arrays
) -> None:
    """Replace control points and float coefficients by values at the nodes of Lagrange cells."""
    weights = np.ones(grid.GetNumberOfPoints())
    if rational_weights := _get_attribute(dataset.GetPointData(), "RationalWeights"):
        weights = vtk_to_numpy(rational_weights).astype(float)
    degrees = grid.GetCellData().GetHigherOrderDegrees()
    keys = np.column_stack(
        [cell_types, cells["sizes"], *([vtk_to_numpy(degrees)] if degrees else [])]
    )
    coefficients = {
        n: v for n, v in arrays.items() if n.startswith("point") and v.dtype.kind == "f"
    }
    arrays |= {name: values.astype(float) for name, values in coefficients.items()}
    is_bezier = np.isin(cell_types, _BEZIER_TYPES)
    offsets = np.cumsum(cells["sizes"]) - cells["sizes"]
    for key in np.unique(keys[is_bezier], axis=0):
        indices = np.flatnonzero((keys == key).all(axis=1))
        cell = grid.GetCell(indices[0])
        basis = np.zeros((cell.GetNumberOfPoints(),) * 2)
        for row, node in zip(basis, np.reshape(cell.GetParametricCoords(), (-1, 3)), strict=True):
            cell.InterpolateFunctions(node, row)
        nodes = cells["corners"][offsets[indices, None] + np.arange(len(basis))]
        cell_bases = basis * weights[nodes][:, None]
        cell_bases /= cell_bases.sum(axis=2, keepdims=True)
        for name, values in coefficients.items():
            arrays[name][nodes] = np.einsum("cij,cj...->ci...", cell_bases, values[nodes])
    cell_types[is_bezier] = cell_types[is_bezier].astype(int) + _BEZIER_TO_LAGRANGE


def _build_incidence(cells: Arrays, grid: Any) -> Any:
    """Return the sparse (cell_count, point_count) matrix of how often a cell names a point."""
    from scipy import sparse  # Imported late, as the reader's subprocess must start quickly.

    indptr = np.append(0, np.cumsum(cells["sizes"]))
    shape = len(cells["sizes"]), grid.GetNumberOfPoints()
    return sparse.csr_array((np.ones(indptr[-1]), np.array(cells["corners"]), indptr), shape)


def _find_containers(inner: Any, outer: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of incidence `inner` whose points are all in a row of `outer`, and those."""
    overlaps = (inner @ (outer > 0).T).tocoo()
    is_contained = overlaps.data == inner.sum(axis=1)[overlaps.row]
    return overlaps.row[is_contained], overlaps.col[is_contained]


def _extract_surface(
    grid: Any, cells: Arrays, cell_types: np.ndarray, dimensions: np.ndarray, merge_points: bool
) -> Arrays:
    """Return the 2-D cells and the outer faces of the 3-D cells, subdivided at their nodes."""
    surface_cells = np.flatnonzero(dimensions == 2)
    is_mixed = len(surface_cells) > 0 and dimensions.max() == 3
    is_excluded = dimensions < 2
    if is_mixed:
        # Mesh generators repeat faces of the volume cells as 2-D cells, to tag them.
        incidence = _build_incidence(cells, grid)
        repeated = _find_containers(incidence[surface_cells], incidence[dimensions == 3])[0]
        is_excluded[surface_cells[repeated]] = True
    cell_types = np.where(is_excluded, data_model.VTK_EMPTY_CELL, cell_types).astype(np.uint8)
    faces = grid.GetPolyhedronFaceLocations(), grid.GetPolyhedronFaces()
    grid.SetPolyhedralCells(numpy_to_vtk(cell_types, deep=True), grid.GetCells(), *faces)
    # vtkOriginalPointIds is wrong for nonlinear cells. A field of indices is exact at their nodes.
    for attributes, row_count in (
        (grid.GetPointData(), grid.GetNumberOfPoints()),
        (grid.GetCellData(), grid.GetNumberOfCells()),
    ):
        indices = numpy_to_vtk(np.arange(row_count, dtype=float), deep=True)
        indices.SetName("index")
        attributes.AddArray(indices)
    if merge_points:
        grid = _run_filter(vtkStaticCleanUnstructuredGrid(), grid)
    surface = _run_filter(vtkDataSetSurfaceFilter(), grid)
    polygons = _describe_cells(surface.GetPolys(), 2)
    point_indices = vtk_to_numpy(surface.GetPointData().GetArray("index")).round().astype(int)
    polygons["corners"] = point_indices[polygons["corners"]]
    polygons["cell_indices"] = vtk_to_numpy(surface.GetCellData().GetArray("index")).astype(int)
    if is_mixed:
        # A 2-D cell tags the polygons that contain it, and those that it contains.
        polygon_incidence = _build_incidence(polygons, grid)
        tags, tagged = _find_containers(incidence[surface_cells], polygon_incidence)
        polygons["cell_indices"][tagged] = surface_cells[tags]
        tagged, tags = _find_containers(polygon_incidence, incidence[surface_cells])
        polygons["cell_indices"][tagged] = surface_cells[tags]
    polygons["is_strip"] = cell_types[polygons["cell_indices"]] == data_model.VTK_TRIANGLE_STRIP
    return polygons

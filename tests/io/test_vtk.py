"""VTK's cell types, data set types and cell arrays."""

import json
import re

import numpy as np
import pytest
import pyvista
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pyvista import CellType
from scipy.spatial import ConvexHull
from vtkmodules import vtkCommonDataModel as data_model
from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.geometry.face_values import transfer_to_vertices

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
UNIT_CUBE = np.vstack([SQUARE, SQUARE + np.array([0, 0, 1])])
LEGACY_HEADER = "# vtk DataFile Version 4.2\ntitle\nASCII\nDATASET "
LEGACY_SQUARE = (
    LEGACY_HEADER + "POLYDATA\nPOINTS 4 float\n0 0 0 1 0 0 1 1 0 0 1 0\nPOLYGONS 1 5\n4 0 1 2 3\n"
)
# Node counts at several orders, and at order 2 with the optional face and body nodes.
NODE_COUNTS = {
    "CURVE": [4],
    "TRIANGLE": [3, 6, 7, 10, 15],
    "QUADRILATERAL": [4, 9, 16],
    "TETRAHEDRON": [4, 10, 15, 20],
    "HEXAHEDRON": [8, 27, 64],
    "WEDGE": [6, 18, 21, 40],
}
OPTIONAL_NODE_CELLS = {("TRIANGLE", 7), ("TETRAHEDRON", 15), ("WEDGE", 21)}
# VTK does not orient these cells' faces consistently.
UNORIENTED_TYPES = {CellType.PENTAGONAL_PRISM, CellType.HEXAGONAL_PRISM, CellType.CONVEX_POINT_SET}
EXPLICIT_NODES = {
    CellType.POLY_VERTEX: SQUARE,
    CellType.POLY_LINE: SQUARE,
    CellType.POLYGON: SQUARE,
    CellType.TRIANGLE_STRIP: SQUARE[[0, 1, 3, 2]],
    CellType.QUADRATIC_POLYGON: np.vstack([SQUARE, (SQUARE + np.roll(SQUARE, -1, axis=0)) / 2]),
    CellType.CONVEX_POINT_SET: UNIT_CUBE,
}


def make_single_cell(cell_type, points):
    return pyvista.UnstructuredGrid([len(points), *range(len(points))], [cell_type], points)


def get_parametric_nodes(cell_type, node_count):
    grid = make_single_cell(cell_type, np.zeros((node_count, 3)))
    return np.reshape(grid.GetCell(0).GetParametricCoords(), (-1, 3))


def list_reference_cells():
    """Yield a name, a type and the nodes of an undeformed cell, for every type in VTK."""
    for cell_type in range(1, data_model.VTK_NUMBER_OF_CELL_TYPES):
        class_name = data_model.vtkCellTypeUtilities.GetClassNameFromTypeId(cell_type)
        if not hasattr(data_model, class_name) or "HigherOrder" in class_name:
            continue
        name = CellType(cell_type).name
        family, _, shape = name.partition("_")
        if cell_type in EXPLICIT_NODES:
            yield name, cell_type, EXPLICIT_NODES[cell_type]
        elif family in ("LAGRANGE", "BEZIER"):
            for node_count in NODE_COUNTS[shape]:
                # Only Lagrange cells have the optional nodes.
                if family == "LAGRANGE" or (shape, node_count) not in OPTIONAL_NODE_CELLS:
                    nodes = get_parametric_nodes(CellType[f"LAGRANGE_{shape}"], node_count)
                    yield f"{name}-{node_count}", cell_type, nodes
        elif cell_type != CellType.POLYHEDRON:
            node_count = getattr(data_model, class_name)().GetNumberOfPoints()
            nodes = get_parametric_nodes(cell_type, node_count)
            if "PYRAMID" in name:
                nodes = get_pyramid_nodes(node_count)
            yield name, cell_type, nodes


def get_pyramid_nodes(node_count):
    corners = np.vstack([SQUARE, [0.5, 0.5, 1]])
    base_edges = [[i, (i + 1) % 4] for i in range(4)]
    groups = [*base_edges, *([i, 4] for i in range(4)), [0, 1, 2, 3]]
    groups += [*([*edge, 4] for edge in base_edges), [0, 1, 2, 3, 4]]
    return np.vstack([corners, *(corners[group].mean(axis=0) for group in groups)])[:node_count]


def load_saved(dataset, path):
    dataset.save(path)
    return mk.load(path)


def load_text(text, tmp_path):
    (tmp_path / "a.vtk").write_text(text)
    return mk.load(tmp_path / "a.vtk")


@pytest.mark.parametrize(
    ("cell_type", "nodes"), [pytest.param(*cell, id=name) for name, *cell in list_reference_cells()]
)
def test_every_cell_type_gives_its_convex_hull(tmp_path, cell_type, nodes):
    dimension = np.linalg.matrix_rank(nodes - nodes[0])
    if cell_type in (CellType.POLY_VERTEX, CellType.POLY_LINE):
        dimension = 1
    # The file's points are shuffled, and the first is in no cell.
    order = 1 + np.random.default_rng(0).permutation(len(nodes))
    points = np.full((len(nodes) + 1, 3), 9.0)
    points[order] = nodes
    grid = pyvista.UnstructuredGrid([len(nodes), *order], [cell_type], points)
    grid.cell_data["tag"] = [7]
    scans = [load_saved(grid, tmp_path / name) for name in ("a.vtu", "a.vtk")]
    for scan in [*scans, mk.from_object(grid)]:
        np.testing.assert_allclose(scan.vertices, points, atol=1e-12)
        if dimension < 2:
            assert isinstance(scan, mk.PointCloud)
            assert (scan.data["tag"][order] == 7).all()
            continue
        hull = ConvexHull(nodes[:, :dimension])
        assert scan.area == pytest.approx(hull.area if dimension == 3 else hull.volume)
        heights = nodes[:, :dimension] @ hull.equations[:, :-1].T + hull.equations[:, -1]
        is_on_surface = (heights.max(axis=1) > -1e-6) | (dimension == 2)
        assert np.flatnonzero(scan.used).tolist() == sorted(order[is_on_surface])
        assert scan.face_data["tag"].tolist() == [7] * len(scan.faces)
        report = scan.describe()
        assert report["rims"] == (1 if dimension == 2 else 0)
        assert report["repeated_faces"] == 0
        assert report["flipped_edges"] == 0 or cell_type in UNORIENTED_TYPES


@pytest.mark.parametrize("cell_type", [CellType.QUADRATIC_TRIANGLE, CellType.LAGRANGE_TRIANGLE])
def test_curved_triangles_use_their_midside_nodes(tmp_path, cell_type):
    sphere = mk.icosphere(1)
    endpoints = np.sort(np.stack([sphere.faces, np.roll(sphere.faces, -1, axis=1)], axis=2))
    edges, edge_indices = np.unique(endpoints.reshape(-1, 2), axis=0, return_inverse=True)
    points = np.vstack([sphere.vertices, sphere.vertices[edges].mean(axis=1)])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    cells = np.hstack([np.full((80, 1), 6), sphere.faces, 42 + edge_indices.reshape(-1, 3)])
    grid = pyvista.UnstructuredGrid(cells.ravel(), [cell_type] * 80, points)
    assert load_saved(grid, tmp_path / "a.vtu").area == pytest.approx(mk.icosphere(2).area)


def test_rational_bezier_cell_lies_on_its_cylinder(tmp_path):
    arc = [[1, 0], [0, 1], [1, 1]]
    nodes = [(0, 0), (1, 0), (1, 1), (0, 1), (2, 0), (2, 1)]
    points = np.array([[*arc[index], height] for index, height in nodes], float)
    grid = make_single_cell(CellType.BEZIER_QUADRILATERAL, points)
    grid.point_data["RationalWeights"] = [1, 1, 1, 1, 0.5**0.5, 0.5**0.5]
    grid.point_data["x"] = points[:, 0].copy()
    grid.cell_data["HigherOrderDegrees"] = [[2, 1, 0]]
    grid.GetPointData().SetActiveRationalWeights("RationalWeights")
    grid.GetCellData().SetActiveHigherOrderDegrees("HigherOrderDegrees")
    meshes = [load_saved(grid, tmp_path / name) for name in ("a.vtu", "a.vtk")]
    for mesh in [*meshes, mk.from_object(grid)]:
        np.testing.assert_allclose(np.hypot(*mesh.vertices[:, :2].T), 1)
        np.testing.assert_allclose(mesh.data["x"], mesh.vertices[:, 0])
        assert mesh.area == pytest.approx(4 * np.sin(np.pi / 8))
    np.testing.assert_array_equal(grid.points, points)
    assert grid.celltypes.tolist() == [CellType.BEZIER_QUADRILATERAL]


def test_concave_polyhedron_keeps_its_area(tmp_path):
    outline = [[2, 0], [2, 1], [1, 1], [1, 2], [0, 2], [0, 0]]
    points = np.array([[x, y, z] for z in (0, 1) for x, y in outline], float)
    faces = [[5, 4, 3, 2, 1, 0], [*range(6, 12)]]
    faces += [[i, (i + 1) % 6, (i + 1) % 6 + 6, i + 6] for i in range(6)]
    stream = [len(faces), *(entry for face in faces for entry in [len(face), *face])]
    grid = pyvista.UnstructuredGrid([len(stream), *stream], [CellType.POLYHEDRON], points)
    for name in ("a.vtu", "a.vtk"):
        assert load_saved(grid, tmp_path / name).area == pytest.approx(14)


def test_lines_give_a_curve(tmp_path):
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    points = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(100)])
    curve = load_saved(pyvista.lines_from_points(points, close=True), tmp_path / "a.vtp")
    assert (curve.dim, curve.volume) == (1, pytest.approx(2 * np.pi, rel=0.01))


@pytest.mark.parametrize(
    ("cell_type", "message"), [(74, "cell type 74"), (10, "expected 4"), (72, "HigherOrderDegrees")]
)
def test_invalid_cell_is_refused(tmp_path, cell_type, message):
    text = LEGACY_HEADER + "UNSTRUCTURED_GRID\nPOINTS 3 float\n0 0 0 1 0 0 0 1 0\n"
    with pytest.raises(mk.FileError, match=message):
        load_text(text + f"CELLS 1 4\n3 0 1 2\nCELL_TYPES 1\n{cell_type}\n", tmp_path)


def test_surface_cells_tag_the_faces_of_volume_cells(tmp_path):
    cells = [2, 0, 1, 4, 1, 2, 3, 0, 3, 4, 5, 6, 3, 4, 6, 7, 8, *range(8), 1, 0]
    types = [CellType.LINE, CellType.QUAD, *[CellType.TRIANGLE] * 2, CellType.HEXAHEDRON]
    grid = pyvista.UnstructuredGrid(cells, [*types, CellType.VERTEX], UNIT_CUBE)
    grid.cell_data["tag"] = [1, 2, 3, 3, 4, 5]
    mesh = load_saved(grid, tmp_path / "a.vtu")
    assert (len(mesh.faces), mesh.area) == (12, pytest.approx(6))
    heights = mesh.vertices[mesh.faces, 2].mean(axis=1)
    expected = np.select([heights == 0, heights == 1], [2, 3], 4)
    np.testing.assert_array_equal(mesh.face_data["tag"], expected)


def test_cell_arrays_skip_vertex_and_line_cells(tmp_path):
    surface = pyvista.PolyData(
        UNIT_CUBE,
        verts=[1, 0],
        lines=[3, 0, 4, 5],
        faces=[4, 0, 1, 2, 3],
        strips=[5, 4, 5, 7, 6, 6],
    )
    surface.cell_data["tag"] = [1, 2, 3, 4]
    surface.cell_data["part"] = ["point", "line", "floor", "top side"]
    for name in ("a.vtp", "a.vtk"):
        mesh = load_saved(surface, tmp_path / name)
        assert mesh.face_data["tag"].tolist() == [3, 3, 4, 4]
        assert mesh.data["part"].tolist() == ["floor"] * 4 + ["top side"] * 4
        for output_name in ("b.ply", "b.gii", "b.csv", "b.npz", "b.vtk"):
            mk.save(tmp_path / output_name, mesh)
        assert mk.load(tmp_path / "b.vtk").face_data["part"][-1] == "top side"


@pytest.mark.parametrize("suffix", ["vti", "vtr", "vts"])
@pytest.mark.parametrize(("dimensions", "area"), [((3, 3, 3), 88), ((3, 1, 3), 12)])
def test_structured_data_sets_are_read(tmp_path, suffix, dimensions, area):
    grid = pyvista.ImageData(dimensions=dimensions, spacing=(1, 2, 3), origin=(1e7, 0, 0.1))
    if suffix != "vti":
        grid = (
            grid.cast_to_rectilinear_grid() if suffix == "vtr" else grid.cast_to_structured_grid()
        )
    grid.cell_data["z"] = grid.cell_centers().points[:, 2]
    for mesh in (load_saved(grid, tmp_path / f"a.{suffix}"), load_saved(grid, tmp_path / "a.vtk")):
        np.testing.assert_allclose(mesh.vertices, grid.points, rtol=1e-12)
        assert mesh.area == pytest.approx(area)
        centers = mesh.vertices[mesh.faces, 2].mean(axis=1)
        assert np.abs(mesh.face_data["z"] - centers).max() < 1.51


def test_grid_that_declares_billions_of_points_is_refused(tmp_path):
    with pytest.raises(mk.FileError, match="8,000,000,000"):
        load_text(LEGACY_HEADER + "STRUCTURED_POINTS\nDIMENSIONS 2000 2000 2000\n", tmp_path)


@pytest.mark.parametrize(("dimensions", "area"), [((4, 2, 2), 10), ((4, 2, 1), 2)])
@pytest.mark.parametrize("blanking", ["hidden cell", "hidden point", "ghost cell"])
def test_blanked_and_ghost_cells_are_excluded(tmp_path, dimensions, area, blanking):
    grid = pyvista.ImageData(dimensions=dimensions).cast_to_structured_grid()
    if blanking == "hidden point":
        grid.BlankPoint(0)
    elif blanking == "hidden cell":
        grid.BlankCell(0)
    else:
        grid.cell_data["vtkGhostType"] = np.array([1, 0, 0], np.uint8)
    mesh = load_saved(grid, tmp_path / "a.vts")
    assert (mesh.area, list(mesh.data)) == (pytest.approx(area), [])


def test_volume_pieces_have_no_inner_walls(tmp_path):
    texts = []
    for offset in (0, 2):
        grid = pyvista.ImageData(dimensions=(3, 2, 2), origin=(offset, 0, 0))
        writer = vtkXMLUnstructuredGridWriter()
        writer.SetInputData(grid.cast_to_unstructured_grid())
        writer.SetDataModeToAscii()
        writer.WriteToOutputStringOn()
        writer.Write()
        texts.append(writer.GetOutputString())
    second_piece = re.search(r"(?s)<Piece.*</Piece>", texts[1])[0]
    (tmp_path / "a.vtu").write_text(texts[0].replace("</Piece>", f"</Piece>{second_piece}"))
    mesh = mk.load(tmp_path / "a.vtu")
    assert (mesh.size, mesh.area, mesh.describe()["components"]) == (24, pytest.approx(18), 1)
    separate_cells = mk.from_object(grid.cast_to_unstructured_grid().separate_cells())
    assert separate_cells.area == pytest.approx(10)


@pytest.mark.parametrize(
    "text",
    [
        LEGACY_SQUARE.replace("4.2", "4.9"),
        LEGACY_SQUARE.replace("\n", "\r\n"),
        LEGACY_SQUARE[:27] + LEGACY_SQUARE[27:].lower(),
        LEGACY_SQUARE.replace("1 5\n", "2 8\n2 0 1\n"),
        LEGACY_SQUARE.replace("POINTS", "FIELD FieldData 1\nTIME 1 1 double\n0.5\nPOINTS"),
        LEGACY_SQUARE.replace(
            "POLYGONS", "METADATA\nINFORMATION 1\nNAME UNITS LOCATION Vendor\nDATA 1\n\nPOLYGONS"
        ),
        LEGACY_SQUARE + "POINT_DATA 4\nSCALARS flag bit\nLOOKUP_TABLE default\n0 1 0 1\n",
    ],
)
def test_legacy_variants_are_read(tmp_path, text):
    mesh = load_text(text, tmp_path)
    assert mesh.area == 1
    assert "flag" not in text or mesh.data["flag"].tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("binary", [True, False])
def test_truncated_array_is_refused(tmp_path, binary):
    surface = mk.to_object(mk.icosphere(1), "pyvista", height=np.arange(42.0))
    surface.save(path := tmp_path / "a.vtk", binary=binary)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(mk.FileError, match="damaged"):
        mk.load(path)


@pytest.mark.parametrize("suffix", ["vtk", "vtp"])
def test_cell_arrays_survive_a_round_trip(tmp_path, suffix):
    surface = mk.to_object(mk.icosphere(1), "pyvista")
    surface.point_data["both"] = np.arange(42.0)
    surface.cell_data["both"] = np.arange(80.0)
    surface.cell_data["id"] = 2**60 + np.arange(80)
    mesh = mk.from_object(surface)
    np.testing.assert_array_equal(mesh.data["both"], np.arange(42))
    mk.save(path := tmp_path / f"a.{suffix}", mesh)
    assert suffix != "vtk" or path.read_bytes().startswith(b"# vtk DataFile Version 4.2")
    for actual in (pyvista.read(path), mk.to_object(mk.load(path), "pyvista")):
        assert (actual.point_data.keys(), actual.cell_data.keys()) == (["both"], ["both", "id"])
        np.testing.assert_array_equal(actual.cell_data["id"], surface.cell_data["id"])
    mask = mesh.vertices[:, 2] > 0
    part = mk.to_object(mesh.masked(mask), "pyvista")
    assert part.cell_data["both"].tolist() == np.flatnonzero(mask[mesh.faces].all(axis=1)).tolist()


def test_command_lists_and_uses_cell_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    surface = mk.to_object(mk.icosphere(2), "pyvista")
    surface.cell_data["upper"] = (surface.cell_centers().points[:, 2] > 0).astype(float)
    surface.save("a.vtk")
    report = json.loads(CliRunner().invoke(main, "info a.vtk --json").stdout)
    assert report["data"] == report["face_data"] == ["upper"]
    mesh = mk.load("a.vtk")
    part = mesh.masked(mesh.data["upper"])
    assert part.used[mesh.vertices[:, 2] > 0.2].all()
    assert not part.used[mesh.vertices[:, 2] < -0.2].any()


def test_face_values_are_weighted_by_area():
    # Vertex 0 is in one face of area 3 and two of area 1/2. Vertex 5 is unused.
    vertices = np.array([[0, 0, 0], [6, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [9, 9, 9.0]])
    faces = np.array([[0, 1, 2], [0, 2, 3], [0, 3, 4]])
    face_data = {
        "value": np.array([0.5, 2.5, 4.5]),
        "partial": np.array([np.nan, 2.5, 4.5]),
        "label": np.array([10, 30, 30]),
        "mask": np.array([1.0, 0.0, 0.0]),
        "fiber": np.array([[0, 1.0, 0], [0, -1, 0], [0, -1, 0]]),
        "flow": np.array([[0, 2.0, 0], [0, -2, 0], [0, -2, 0]]),
    }
    actual = transfer_to_vertices(vertices, faces, face_data)
    expected = [1.25, 3.5, 10, 1, [0, 1, 0], [0, 1, 0]]
    assert [values[0].tolist() for values in actual.values()] == expected
    assert np.isnan(actual["value"][5])


@settings(max_examples=25, derandomize=True)
@given(st.lists(st.integers(-3, 3), min_size=20, max_size=20))
def test_vertex_label_is_a_mode_on_equal_faces(labels):
    mesh = mk.icosphere(0)
    actual = transfer_to_vertices(mesh.vertices, mesh.faces, {"label": np.array(labels)})["label"]
    for vertex, label in enumerate(actual):
        adjacent = np.array(labels)[(mesh.faces == vertex).any(axis=1)].tolist()
        assert adjacent.count(label) == max(map(adjacent.count, adjacent))

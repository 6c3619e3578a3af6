import struct

import nibabel
import numpy as np
import pytest
import pyvista
import trimesh
from reference import CUBE_FACES, CUBE_QUADS, CUBE_VERTICES, make_bumpy_sphere

import meshkernels as mk

SHAPE = make_bumpy_sphere(1)
MESH = mk.Mesh(
    np.vstack([SHAPE.vertices, [7, 8, 9]]), SHAPE.faces, data={"label": np.arange(43, dtype="u1")}
)
FIELD = np.append(np.sin(np.arange(42)), np.nan)
CUBE_LINES = "".join(f"v {x} {y} {z}\n" for x, y, z in CUBE_VERTICES)
WRITABLE_SUFFIXES = ["ply", "obj", "stl", "off", "vtk", "vtp", "gii", "npz"]


def load_content(directory, name, content):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return mk.load(directory / name)


@pytest.mark.parametrize("suffix", ["ply", "vtk", "vtp", "gii", "npz", "PLY", "VTP", "GII"])
def test_round_trip_preserves_numbering_and_data(tmp_path, suffix):
    path = tmp_path / f"größe 1.{suffix}"
    mk.save(path, MESH, mean=FIELD, file=FIELD)
    actual, tolerance = mk.load(path), 1e-6 * (suffix.lower() == "gii")
    np.testing.assert_allclose(actual.vertices, MESH.vertices, rtol=tolerance)
    np.testing.assert_array_equal(actual.faces, MESH.faces)
    np.testing.assert_allclose(actual.data["mean"], FIELD, rtol=tolerance)
    np.testing.assert_array_equal(actual.data["label"], MESH.data["label"])
    assert [entry.name for entry in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("suffix", ["obj", "off"])
def test_text_formats_preserve_precision_and_reject_fields(tmp_path, suffix):
    mk.save(tmp_path / f"a.{suffix}", MESH)
    actual = mk.load(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(actual.vertices, MESH.vertices)
    np.testing.assert_array_equal(actual.faces, MESH.faces)
    with pytest.raises(mk.FileError, match="cannot hold fields"):
        mk.save(tmp_path / f"b.{suffix}", MESH, mean=FIELD)


def test_other_libraries_read_what_is_written(tmp_path):
    for suffix in ("ply", "vtp", "gii", "csv"):
        mk.save(tmp_path / f"a.{suffix}", MESH, mean=FIELD)
    other = trimesh.load(tmp_path / "a.ply", process=False)
    np.testing.assert_array_equal(other.vertices, MESH.vertices)
    np.testing.assert_array_equal(other.metadata["_ply_raw"]["vertex"]["data"]["mean"], FIELD)
    np.testing.assert_array_equal(pyvista.read(tmp_path / "a.ply").regular_faces, MESH.faces)
    np.testing.assert_array_equal(pyvista.read(tmp_path / "a.vtp")["mean"], FIELD)
    np.testing.assert_allclose(nibabel.load(tmp_path / "a.gii").darrays[2].data, FIELD, rtol=1e-6)
    np.testing.assert_array_equal(
        np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)["mean"], FIELD
    )


@pytest.mark.parametrize("encoding", ["stl", "stl_ascii"])
def test_stl_merges_equal_corners(tmp_path, encoding):
    cube = load_content(
        tmp_path, "a.stl", trimesh.Trimesh(CUBE_VERTICES, CUBE_FACES).export(file_type=encoding)
    )
    assert (cube.size, cube.describe()["components"], cube.area) == (8, 1, pytest.approx(6))


def test_stl_is_written_with_its_normals(tmp_path):
    mk.save(tmp_path / "a.stl", MESH)
    with (tmp_path / "a.stl").open("rb") as stream:
        other = trimesh.exchange.stl.load_stl_binary(stream)
    np.testing.assert_allclose(other["vertices"], MESH.vertices[MESH.faces.ravel()], rtol=1e-6)
    normals = trimesh.Trimesh(MESH.vertices, MESH.faces).face_normals
    np.testing.assert_allclose(other["face_normals"], normals, atol=1e-6)


def test_text_stl_accepts_several_solids_and_rejects_malformed_facets(tmp_path):
    text = trimesh.Trimesh(CUBE_VERTICES, CUBE_FACES).export(file_type="stl_ascii").strip()
    other = trimesh.Trimesh(np.add(CUBE_VERTICES, 5), CUBE_FACES).export(file_type="stl_ascii")
    both = f"{text} vertex model\n{other.upper()}"
    assert load_content(tmp_path, "a.stl", both.replace("\n", "\r")).area == pytest.approx(12)
    with pytest.raises(mk.FileError, match="truncated"):
        load_content(tmp_path, "a.stl", both[:-60])
    with pytest.raises(mk.FileError, match="the facet at line"):
        load_content(tmp_path, "a.stl", text.replace("loop\nvertex", "loop\n", 3))


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_obj_ignores_seams_and_materials(tmp_path, start, newline):
    text = CUBE_LINES + "vt 0 0\nvn 0 0 1 # é\n"
    for i, quad in enumerate(CUBE_QUADS):
        text += (
            f"usemtl m{i % 2}\n f\t" + " \\\n".join(f"{v + 1}/{i + 1}/{i + 1}" for v in quad) + "\n"
        )
    cube = load_content(tmp_path, "a.obj", start + text.replace("\n", newline))
    np.testing.assert_array_equal(cube.vertices, CUBE_VERTICES)
    np.testing.assert_array_equal(cube.faces, CUBE_FACES)


def test_obj_negative_indices_and_unused_vertices(tmp_path):
    text = "v 9 9 9\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf -3 -2 -1\nv 1 1 0\nf -1 -2 -3\nv 8 8 8\n"
    mesh = load_content(tmp_path, "a.obj", text)
    assert (mesh.size, mesh.faces.tolist()) == (6, [[1, 2, 3], [4, 3, 2]])


@pytest.mark.parametrize("shift", range(6))
def test_a_concave_polygon_keeps_its_area(tmp_path, shift):
    ring = np.roll([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]], shift, axis=0)
    mesh = load_content(
        tmp_path, "a.obj", "".join(f"v {x} 0 {y}\n" for x, y in ring) + "f 1 2 3 4 5 6"
    )
    assert mesh.area == pytest.approx(3)


@pytest.mark.parametrize("order", ["<", ">", ""])
def test_ply_with_mixed_polygons(tmp_path, order):
    encoding = {"<": "binary_little_endian", ">": "binary_big_endian", "": "ascii"}[order]
    faces = [*CUBE_FACES[:2].tolist(), *CUBE_QUADS[1:]]
    content = (
        f"ply\nformat {encoding} 1.0\nelement vertex 8\nproperty float x\nproperty float y\n"
        "property float z\nproperty uchar red\nelement face 7\n"
        "property list uchar int vertex_index\nproperty short flag\nend_header\n"
    ).encode()
    rows = [("fffB", [*vertex, i]) for i, vertex in enumerate(CUBE_VERTICES)]
    for layout, row in rows + [(f"B{len(face)}ih", [len(face), *face, -1]) for face in faces]:
        content += (
            struct.pack(order + layout, *row) if order else f"{' '.join(map(str, row))}\n".encode()
        )
    cube = load_content(tmp_path, "a.ply", content)
    np.testing.assert_array_equal(cube.faces, CUBE_FACES)
    assert cube.data["red"].tolist() == list(range(8))


@pytest.mark.parametrize("encoding", ["ASCII", "B64BIN", "B64GZ"])
def test_gifti_in_any_encoding_and_order(tmp_path, encoding):
    arrays = [(MESH.vertices.astype("f4"), "pointset"), (MESH.faces.astype("i4"), "triangle")]
    order = "C" if encoding == "ASCII" else "F"
    parts = [nibabel.gifti.GiftiDataArray(*a, encoding=encoding, ordering=order) for a in arrays]
    mesh = load_content(tmp_path, "a.gii", nibabel.GiftiImage(darrays=parts).to_bytes())
    np.testing.assert_allclose(mesh.vertices, MESH.vertices, atol=1e-6)
    np.testing.assert_array_equal(mesh.faces, MESH.faces)


def test_gifti_external_data_must_be_in_the_same_directory(tmp_path):
    def load_with_external_file(other):
        array = '<DataArray DataType="NIFTI_TYPE_UINT8" Dimensionality="1" Dim0="43" '
        array += f'Encoding="ExternalFileBinary" ExternalFileName="{other}"><Data/></DataArray>'
        text = mk.to_object(mk.Mesh(MESH.vertices, MESH.faces), "nibabel").to_bytes().decode()
        text = text.replace('Arrays="2"', 'Arrays="3"').replace("</GIFTI>", f"{array}</GIFTI>")
        return load_content(tmp_path / "scans", "a.gii", text)

    (tmp_path / "scans").mkdir()
    for path in (tmp_path / "private", tmp_path / "scans/sibling"):
        path.write_bytes(bytes(range(43)))
    assert [values.tolist() for values in load_with_external_file("sibling").data.values()] == [
        [*range(43)]
    ]
    for other in ("../private", tmp_path / "private"):
        with pytest.raises(mk.FileError, match="outside its own directory"):
            load_with_external_file(other)
    with pytest.raises(mk.FileError, match="broken by the element"):
        load_content(tmp_path, "a.gii", '<GIFTI><DataArray Encoding="B64GZ"><Data><DataArray/>')


def test_off_with_comments_and_colors(tmp_path):
    text = "# title\nCOFF\n3 1 0\n\n0 0 0 1 0 0 1\n"
    text += "1 0 0 0 1 0 1 # green\n0 1 0 0 0 1 1\n3 0 1 2 255 0 0\n"
    mesh = load_content(tmp_path, "a.off", text)
    assert (mesh.faces.tolist(), mesh.data["color"][1].tolist()) == ([[0, 1, 2]], [0, 1, 0, 1])


def test_vtk_strips_and_volumes(tmp_path):
    pyvista.PolyData(
        MESH.vertices.copy(), pyvista.CellArray.from_regular_cells(MESH.faces)
    ).strip().save(tmp_path / "a.vtp")
    strips = mk.load(tmp_path / "a.vtp")
    assert (strips.area, strips.describe()["flipped_edges"]) == (pytest.approx(MESH.area), 0)
    pyvista.ImageData(dimensions=(3, 3, 3)).cast_to_unstructured_grid().save(tmp_path / "a.vtk")
    box = mk.load(tmp_path / "a.vtk")
    assert (box.area, np.flatnonzero(~box.used).tolist()) == (pytest.approx(24), [13])


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
@pytest.mark.parametrize("damage", ["empty", "truncated", "wrong_format", "missing"])
def test_error_names_the_damaged_file(tmp_path, suffix, damage):
    path = tmp_path / f"scan.{suffix}"
    mk.save(path, MESH)
    content = path.read_bytes()
    truncated = (
        content[: content.rindex(b" ")]
        if suffix in ("obj", "off")
        else content[: len(content) * 3 // 5]
    )
    path.write_bytes(
        {"truncated": truncated, "wrong_format": b"<html>\nNot found\n</html>\n"}.get(damage, b"")
    )
    if damage == "missing":
        path.unlink()
    with pytest.raises(mk.FileError, match=f"scan.{suffix}: "):
        mk.load(path)


def test_the_source_is_never_overwritten(tmp_path):
    mk.save(tmp_path / "a.ply", MESH)
    (tmp_path / "link.ply").symlink_to("a.ply")
    with pytest.raises(mk.FileError, match="is an input"):
        mk.save(tmp_path / "link.ply", mk.load(tmp_path / "a.ply"), mean=FIELD)


def test_field_names_are_escaped(tmp_path):
    fields = {"=cmd()": FIELD, "x": FIELD, 'a "b" <c>,\nd': FIELD}
    for suffix in ("csv", "ply", "vtp", "gii"):
        mk.save(tmp_path / f"a.{suffix}", MESH, **fields)
    assert (tmp_path / "a.csv").read_text().startswith("vertex,x,y,z,'=cmd(),x_,")
    assert len(mk.load(tmp_path / "a.ply").data) == 4
    for suffix in ("vtp", "gii"):
        assert list(mk.load(tmp_path / f"a.{suffix}").data) == [*fields, "label"]

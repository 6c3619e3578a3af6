"""PLY, OBJ, OFF, STL and PCD files as other programs write them."""

import struct

import numpy as np
import pytest
import pyvista
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import CUBE_FACES, CUBE_QUADS, CUBE_VERTICES

import meshkernels as mk
from meshkernels.io.formats import lines, obj, ply


def format_rows(rows, prefix=""):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in rows).encode()


VERTICES = CUBE_VERTICES + 0.25
CUBE = trimesh.Trimesh(VERTICES, CUBE_FACES, process=False)
POINT_ROWS = format_rows(VERTICES)
QUAD_ROWS = format_rows(CUBE_QUADS, "4 ")
PLY_CLOUD = b"ply\nformat ascii 1.0\nelement vertex 8\n" + format_rows("xyz", "property float ")
PLY_FACES = b"element face 6\nproperty list uchar int vertex_indices\n"
PCD_HEADER = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 4\nHEIGHT 2\nPOINTS 8\n"
FILES = {
    "text.ply": PLY_CLOUD + PLY_FACES + b"end_header\n" + POINT_ROWS + QUAD_ROWS,
    "text.obj": format_rows(VERTICES, "v ") + format_rows(np.add(CUBE_QUADS, 1), "f "),
    "text.off": b"OFF\n8 6 12\n" + POINT_ROWS + QUAD_ROWS,
    "text.stl": CUBE.export(file_type="stl_ascii").encode(),
    "text.pcd": PCD_HEADER + b"DATA ascii\n" + POINT_ROWS,
    "binary.ply": CUBE.export(file_type="ply"),
    "binary.stl": CUBE.export(file_type="stl"),
    "binary.pcd": PCD_HEADER + b"DATA binary\n" + VERTICES.astype("<f4").tobytes(),
}
TEXT_NAMES = [name for name in FILES if name.startswith("text")]


@pytest.fixture
def load_content(tmp_path):
    def load_content(name, content):
        (tmp_path / name).write_bytes(content)
        return mk.load(tmp_path / name)

    return load_content


def assert_is_cube(space):
    if isinstance(space, mk.Mesh):
        assert space.size == 8
        np.testing.assert_array_equal(space.vertices[space.faces], VERTICES[CUBE_FACES])
    else:
        assert space.source.suffix == ".pcd"
        np.testing.assert_array_equal(space.positions, VERTICES)


TEXT_CHANGES = {
    "bom_crlf": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "uppercase": bytes.upper,
    "lowercase": bytes.lower,
    "whitespace": lambda text: text.replace(b" ", b" \t").replace(b"\n", b" \n\n\t "),
    "no_final_newline": bytes.rstrip,
    "padding": lambda text: text + b"\x1a" + bytes(100),
    "footer": lambda text: text + "\nend of file, Größe\n".encode("cp1252"),
}


@pytest.mark.parametrize("name", TEXT_NAMES)
@pytest.mark.parametrize("change", TEXT_CHANGES)
def test_text_layout_does_not_change_the_geometry(load_content, monkeypatch, name, change):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 20)
    monkeypatch.setattr(obj, "_CHUNK_LINE_COUNT", 3)
    assert_is_cube(load_content(name, TEXT_CHANGES[change](FILES[name])))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("text.ply", b"vertex_indices", b"face corners"),
        ("text.ply", b"uchar int", b"UINT8 Int64"),
        ("text.ply", b"element vertex", b"Made by \xe9\x85\nelement empty 0\nelement vertex"),
        ("text.ply", POINT_ROWS, POINT_ROWS.replace(b"\n", b" 255\n")),
        ("text.ply", QUAD_ROWS, QUAD_ROWS.replace(b" ", b"\n")),
        ("text.obj", b"25\n", b"25 1.0 # \xe9\\\n"),
        ("text.obj", b"f ", b"s off\nl 1 2\nF "),
        ("text.off", b"OFF\n", b"OFF"),
        ("text.off", b"OFF\n", b""),
        ("text.off", b"OFF\n", b"nOFF\n3\n"),
        (
            "text.off",
            b"OFF\n8 6 12\n" + POINT_ROWS,
            b"4OFF 8 6 0\n" + format_rows(np.c_[2 * VERTICES, [2] * 8]),
        ),
        ("text.off", b"6 12\n" + POINT_ROWS, b"8 0\n" + POINT_ROWS + b"1 0\n2 0 1\n"),
        ("text.stl", b"endsolid", b""),
        ("text.stl", b"\n", b" "),
        ("text.stl", b" ", b"\n"),
        ("text.stl", b"solid", b"solid outer loop of a vertex_1"),
        ("text.pcd", b"POINTS 8\n", b""),
        ("text.pcd", PCD_HEADER, b"# .PCD v.5\nCOLUMNS x y z\nPOINTS 8\n"),
        ("binary.pcd", b"COUNT 1 1 1\n", b"VIEWPOINT 1 2 3 1 0 0 0\n"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_valid_variant_is_read(load_content, name, old, new):
    assert old in FILES[name]
    assert_is_cube(load_content(name, FILES[name].replace(old, new)))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("text.ply", b"0.25 0.25 0.25", b"0.25 0,25 0.25", "line 10: '0,25' is not a number"),
        ("text.ply", b"0.25 0.25 0.25", b"0.25 0.25", "line 10 has 2 numbers, expected 3"),
        ("text.ply", b"0.25 0.25 0.25", b"1 000.25 0.25 0.25", "line 10 has 4 numbers"),
        ("text.ply", b"face 6", b"face 5", "more data follows the 5 face rows"),
        ("binary.ply", b"face 12", b"face 11", "more data follows the 11 face rows"),
        ("binary.pcd", b"POINTS 8", b"POINTS 7", "declared 7 points"),
        ("text.pcd", b"SIZE 4 4 4", b"SIZE 4 4", "SIZE and COUNT for each of 3 FIELDS"),
        ("text.obj", b"v 0.25 0.25 0.25", b"v 0.25 0.25 1.#INF", "line 1: '1.#INF'"),
        ("text.obj", b"v 0.25 0.25 0.25", b"v 1 1 1 4", "line 1: the homogeneous coordinate"),
        ("text.obj", b"\nf", b"\nf 9/1", "line 9 names vertex 9"),
        ("text.obj", b"\nf", b"\nf 0", "line 9 names vertex 0"),
        ("text.obj", b"\nf", b"\n  surf 0 1 0 1", r"line 9: free-form geometry \(surf\)"),
        ("text.obj", b"\nf", b"\ncall part.obj\nf", r"line 9: .*\(call\)"),
        ("text.off", b"OFF", b"OFF BINARY\n\0\0", "binary OFF"),
        ("text.obj", b"\nv", b"\nv\nv", "line 2 has 0 numbers"),
        ("text.off", b"OFF", b"nOFF 4", "nOFF"),
        ("text.off", b"\n4 ", b"\n5 ", "line 11 has 5 numbers, expected 6"),
        ("text.stl", b"endloop", b"vertex 1 2 3\nendloop", "the facet at line 3"),
        ("text.stl", b"vertex 0.25", b"vertex 0,25", "the facet at line 3"),
    ],
)
def test_error_names_the_cause(load_content, name, old, new, message):
    with pytest.raises(mk.FileError, match=message):
        load_content(name, FILES[name].replace(old, new, 1))


@pytest.mark.parametrize("name", ["binary.ply", "binary.stl", "binary.pcd"])
@pytest.mark.parametrize(
    "trailer",
    [b"\r\n", bytes(600), b" " * 600, b"exported by a scanner\n" * 50, b"\xff" * 7],
    ids=len,
)
def test_trailing_bytes_are_ignored(load_content, name, trailer):
    assert_is_cube(load_content(name, FILES[name] + trailer))


@pytest.mark.parametrize("name", [name for name in FILES if name != "text.obj"])
def test_truncated_file_is_rejected(load_content, name):
    content = FILES[name]
    # Undetectable: a cut within the last number, or between two facets of text STL.
    for length in range(1, len(content) - 6, 1 + len(content) // 300):
        if not content[:length].removesuffix(b"endsolid").rstrip().endswith(b"endfacet"):
            with pytest.raises(mk.FileError):
                load_content(name, content[:length])


@pytest.mark.parametrize("count", [0, 5, 12, 13, 2**32 - 1])
def test_binary_stl_with_any_declared_count(load_content, count):
    header = b"solid cube".ljust(80) + struct.pack("<I", count)
    assert_is_cube(load_content("a.stl", header + FILES["binary.stl"][84:]))


def test_binary_stl_truncated_between_facets_is_rejected(load_content):
    with pytest.raises(mk.FileError, match="declares 12 triangles, but the file holds 11"):
        load_content("a.stl", FILES["binary.stl"][:-50])


@pytest.mark.parametrize(
    ("name", "header", "prefix"),
    [
        ("a.ply", PLY_CLOUD + b"end_header\n", ""),
        ("a.off", b"OFF 8 0 0\n", ""),
        ("a.obj", b"", "v "),
    ],
)
def test_cloud_omits_nan_points(load_content, name, header, prefix):
    points = VERTICES.copy()
    points[2, 1] = np.nan
    cloud = load_content(name, header + format_rows(points, prefix))
    assert cloud.data["row"].tolist() == [0, 1, 3, 4, 5, 6, 7]
    np.testing.assert_array_equal(cloud.positions, np.delete(VERTICES, 2, axis=0))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    ("field", "type_code", "stored_dtype", "alpha"),
    [
        ("rgb", "F", "<f4", 0),
        ("rgb", "F", "<u4", 255),
        ("rgba", "U", "<u4", 200),
        ("rgb", "I", "<i4", 255),
    ],
)
def test_pcd_packed_colors(load_content, encoding, field, type_code, stored_dtype, alpha):
    bgra = np.random.default_rng(0).integers(0, 256, (8, 4), np.uint8)
    bgra[:, 3] = alpha
    columns = [*VERTICES.T.astype("<f4"), bgra.view(stored_dtype).ravel()]
    bodies = {
        "ascii": format_rows(zip(*columns, strict=True)),
        "binary": np.rec.fromarrays(columns).tobytes(),
        "binary_compressed": struct.pack("<II", 132, 128)
        + b"".join(b"\x1f" + column.tobytes() for column in columns),
    }
    header = (
        f"FIELDS x y z {field}\nSIZE 4 4 4 4\nTYPE F F F {type_code}\nPOINTS 8\nDATA {encoding}\n"
    )
    cloud = load_content("a.pcd", header.encode() + bodies[encoding])
    assert list(cloud.data) == ["red", "green", "blue", "alpha"][: len(field)]
    np.testing.assert_array_equal([*cloud.data.values()], bgra.T[[2, 1, 0, 3]][: len(field)])


def test_pcd_lzf_back_references(load_content):
    # x and y as literals, then z as a short and a long overlapping copy of the last y.
    x, y, _ = VERTICES.T.astype("<f4")
    data = b"\x1f" + x.tobytes() + b"\x1f" + y.tobytes() + b"\x40\x03" + b"\xe0\x13\x03"
    body = b"DATA binary_compressed\n" + struct.pack("<II", len(data), 96) + data
    cloud = load_content("a.pcd", PCD_HEADER + body)
    np.testing.assert_array_equal(cloud.positions.T, [x, y, np.full(8, y[-1])])


def test_ply_face_properties_have_a_row_for_each_triangle(tmp_path):
    path = tmp_path / "a.ply"
    rows = b"4 0 1 3 2 7\n2 0 1 8\n3 4 5 6 9\n"
    header = PLY_CLOUD + PLY_FACES.replace(b"6", b"3") + b"property short region\nend_header\n"
    path.write_bytes(header + POINT_ROWS + rows)
    assert ply.read(path).face_data["region"].tolist() == [7, 7, 9]

    mk.save(path, mk.Mesh(VERTICES, CUBE_FACES, face_data={"a b": np.arange(12) / 7}))
    written = trimesh.load(path, process=False).metadata["_ply_raw"]["face"]["data"]
    np.testing.assert_array_equal(written["a_b"], np.arange(12) / 7)
    np.testing.assert_array_equal(ply.read(path).face_data["a_b"], np.arange(12) / 7)
    np.testing.assert_array_equal(pyvista.read(path).regular_faces, CUBE_FACES)


@settings(max_examples=100)
@given(st.lists(st.lists(st.floats() | st.integers(-(10**25), 10**25), max_size=4), max_size=6))
def test_parsed_rows_equal_python_floats(rows):
    actual = lines.parse_rows(lines.split_chunks(format_rows(rows)))
    assert actual.line_numbers.tolist() == [index + 1 for index, row in enumerate(rows) if row]
    assert actual.lengths.tolist() == [len(row) for row in rows if row]
    expected = [float(value) for row in rows for value in row]
    np.testing.assert_array_equal(actual.values.astype(float), expected)

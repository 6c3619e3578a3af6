"""GIFTI and FreeSurfer variants, and formats that store single precision."""

import re
import struct

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from nibabel import gifti
from nibabel.freesurfer import io as freesurfer

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.io.files import check_format, stores_geometry

STRUCTURE_KEY = "AnatomicalStructurePrimary"
SPHERE = mk.icosphere(1)
HEIGHTS = SPHERE.vertices[:, 2]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_surface_image(**options):
    arrays = [(SPHERE.vertices.astype("f4"), "pointset"), (SPHERE.faces.astype("i4"), "triangle")]
    return gifti.GiftiImage(darrays=[gifti.GiftiDataArray(*array, **options) for array in arrays])


def make_grid(spacing, origin):
    square = mk.rectangle(20, 20)
    vertices = square.vertices * spacing / np.diff(np.unique(square.vertices[:, 0]))[0]
    return mk.Mesh(vertices + np.array([*origin, 0]), square.faces)


@pytest.mark.parametrize("line_length", [1, 3, 5, "column", "array", "nibabel"])
def test_column_major_text_is_read_in_any_line_layout(tmp_path, line_length):
    image = make_surface_image(encoding="ASCII", ordering="F")
    arrays = iter(image.darrays)

    def format_data(_match):
        values = next(arrays).data
        length = {"column": len(values), "array": values.size}.get(line_length, line_length)
        lines = np.split(values.ravel("F"), range(length, values.size, length))
        return "<Data>" + "\n".join(" ".join(map(str, line)) for line in lines)

    text = image.to_bytes().decode()
    if line_length != "nibabel":
        text = re.sub("<Data>[^<]*", format_data, text)
    (tmp_path / "a.gii").write_text(text.replace("NIFTI_XFORM_UNKNOWN", "VendorSpace"))
    mesh = mk.load("a.gii")
    np.testing.assert_allclose(mesh.vertices, SPHERE.vertices, atol=1e-6)
    np.testing.assert_array_equal(mesh.faces, SPHERE.faces)


def test_ambiguous_column_major_map_is_refused():
    array = gifti.GiftiDataArray(SPHERE.vertices.astype("f4"), encoding="ASCII", ordering="F")
    gifti.GiftiImage(darrays=[array]).to_filename("a.func.gii")
    with pytest.raises(mk.FileError, match="ColumnMajorOrder"):
        mk.load_map("a.func.gii", SPHERE)


def test_sparse_map_is_nan_at_unlisted_vertices():
    indices = gifti.GiftiDataArray(np.array([5, 2], "i4"), "node index")
    values = gifti.GiftiDataArray(np.array([0.5, 0.25], "f4"))
    gifti.GiftiImage(darrays=[indices, values]).to_filename("a.func.gii")
    expected = np.full(42, np.nan)
    expected[[5, 2]] = 0.5, 0.25
    np.testing.assert_array_equal(mk.load_map("a.func.gii", SPHERE), expected)


@pytest.mark.parametrize("source", ["rh.pial", "a.surf.gii"])
@pytest.mark.parametrize("output", ["b.func.gii", "b.SHAPE.gii"])
def test_metric_file_holds_only_fields_and_the_hemisphere(tmp_path, source, output):
    freesurfer.write_geometry("rh.pial", SPHERE.vertices, SPHERE.faces)
    image = make_surface_image()
    image.darrays[0].meta[STRUCTURE_KEY] = "CortexRight"
    image.darrays.append(gifti.GiftiDataArray(HEIGHTS.astype("f4")))
    image.to_filename("a.surf.gii")
    part = mk.load(source).masked(HEIGHTS > 0)
    mk.save(output, part, index=np.arange(42), xy=SPHERE.vertices[:, :2])
    metric = nibabel.load(output)
    assert metric.meta[STRUCTURE_KEY] == "CortexRight"
    assert [array.meta["Name"] for array in metric.darrays] == ["index", "xy_0", "xy_1"]
    assert {(a.data.dtype.name, a.data.shape) for a in metric.darrays} == {("float32", (42,))}
    assert not stores_geometry(tmp_path / output)
    mk.save("b.surf.gii", part)
    points, _triangles = nibabel.load("b.surf.gii").darrays
    assert points.meta[STRUCTURE_KEY] == "CortexRight"
    with pytest.raises(mk.FileError, match="only fields"):
        mk.save(output, part)


def test_label_file_names_each_key():
    mk.save("a.label.gii", SPHERE, cluster=np.resize([0, 3, -1], 42))
    assert mk.load_map("a.label.gii", SPHERE).tolist() == ["0", "3", ""] * 14
    with pytest.raises(mk.FileError, match=r"'height'.*\.func\.gii"):
        mk.save("a.label.gii", SPHERE, height=HEIGHTS)


@pytest.mark.parametrize(
    ("magic", "dtype", "scale"), [(0xFFFFFF, ">i2", 100), (0xFFFFFD, ">f4", 1)]
)
def test_quad_surface_is_read(tmp_path, magic, dtype, scale):
    vertices = np.array([[x, y, 0] for y in (0, 1) for x in (0, 1, 2)])
    header = b"".join(value.to_bytes(3) for value in (magic, 6, 2))
    quads = b"".join(index.to_bytes(3) for index in (0, 1, 4, 3, 1, 2, 5, 4))
    (tmp_path / "lh.orig").write_bytes(header + (scale * vertices).astype(dtype).tobytes() + quads)
    mesh = mk.load("lh.orig")
    assert mesh.area == 2
    np.testing.assert_array_equal(mesh.faces, freesurfer.read_geometry("lh.orig")[1])
    with pytest.raises(mk.FileError):
        mk.load_map("lh.orig", mesh)


@pytest.mark.parametrize("vertex_count", [256, 257, 163_842, 262_145])
def test_morphometry_file_is_not_a_quad_surface(vertex_count):
    freesurfer.write_morph_data("lh.thickness", np.zeros(vertex_count))
    with pytest.raises(mk.FileError, match="not a FreeSurfer surface"):
        mk.load("lh.thickness")


def write_annotation(path, entries, colors):
    """Write a version 2 table of (index, name, red) `entries`."""
    content = struct.pack(">i", 42) + np.column_stack([range(42), colors]).astype(">i4").tobytes()
    content += struct.pack(">4i2si", 1, -2, 8, 2, b"t", len(entries))
    for index, name, red in entries:
        content += struct.pack(">2i2s4i", index, 2, name.encode(), red, 0, 0, 0)
    path.write_bytes(content)


@pytest.mark.parametrize("indices", [(0, 2, 3, 7), (7, 0, 3, 2)])
def test_annotation_names_follow_their_entries(tmp_path, indices):
    colors = np.resize([10, 20, 30, 40, 0, 99], 42)
    write_annotation(tmp_path / "a.annot", [*zip(indices, "abcd", colors, strict=False)], colors)
    assert mk.load_map("a.annot", SPHERE).tolist() == [*"abcd", "", ""] * 7


def test_parcels_that_share_a_color_are_reported(tmp_path):
    write_annotation(tmp_path / "a.annot", [(0, "a", 5), (1, "b", 6), (2, "c", 5)], [5, 6] * 21)
    with pytest.warns(UserWarning, match=r"\['a', 'c'\] share a color"):
        assert mk.load_map("a.annot", SPHERE).tolist() == ["a+c", "b"] * 21


def test_map_may_cover_only_the_masked_vertices():
    mask = HEIGHTS > 0
    freesurfer.write_morph_data("lh.height", HEIGHTS[mask])
    actual = mk.load_map("lh.height", SPHERE.masked(mask))
    np.testing.assert_allclose(actual, np.where(mask, HEIGHTS, np.nan), rtol=1e-6)


@pytest.mark.parametrize("name", ["a.stl", "a.gii", "a.surf.gii"])
def test_geometry_that_needs_double_precision_is_refused(tmp_path, name):
    grid = make_grid(0.1, (512_000, 5_412_000))
    with pytest.raises(mk.FileError, match=r"single precision.*\.ply"):
        check_format(tmp_path / name, grid)
    with pytest.raises(mk.FileError, match="single precision"):
        mk.save(name, grid)
    assert not any(tmp_path.iterdir())
    mk.save(name, make_grid(100.1, (512_000, 5_412_000)))


def test_precision_check_covers_clouds_objects_and_the_command():
    grid = make_grid(0.1, (512_000, 5_412_000))
    for scan in (grid, mk.PointCloud(grid.vertices)):
        with pytest.raises(mk.InputError, match="single precision"):
            mk.to_object(scan, "nibabel")
    mk.save("a.func.gii", grid, zero=np.zeros(grid.size))
    for name in ("a.ply", "a.obj", "a.off", "a.vtk", "a.vtp", "a.npz"):
        mk.save(name, grid)
        np.testing.assert_array_equal(mk.load(name).vertices, grid.vertices)
    result = CliRunner().invoke(main, "sample a.ply -o b.gii")
    assert (result.exit_code, "single precision" in result.stderr) == (2, True)


def test_slivers_do_not_prevent_saving():
    vertices = SPHERE.vertices.copy()
    for first, second, _ in SPHERE.faces[[0, 30, 60]]:
        vertices[first] = vertices[second] + 1e-9
    mk.save("a.stl", mk.Mesh(vertices, SPHERE.faces))


@pytest.mark.parametrize(
    ("name", "largest"), [("a.func.gii", 2**24), ("a.gii", 2**31 - 1), ("a.ply", 2**53)]
)
def test_integers_are_exact_or_refused(name, largest):
    identifiers = largest - np.arange(42)
    mk.save(name, SPHERE, id=identifiers)
    actual = mk.load(name).data["id"] if name == "a.ply" else mk.load_map(name, SPHERE)
    assert actual.tolist() == identifiers.tolist()
    with pytest.raises(mk.FileError, match=r"'id'.*cannot represent"):
        mk.save(name, SPHERE, id=(identifiers + 10).tolist())

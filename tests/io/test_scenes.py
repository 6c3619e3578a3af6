import base64
import json
import zipfile

import numpy as np
import pytest
import pyvista
import trimesh
from nibabel.freesurfer.io import write_geometry, write_morph_data
from reference import CUBE_FACES, CUBE_VERTICES

import meshkernels as mk


@pytest.mark.parametrize("suffix", ["glb", "3mf"])
def test_node_transforms_are_applied(tmp_path, suffix):
    unmerged = trimesh.Trimesh(
        CUBE_VERTICES[CUBE_FACES.ravel()], np.arange(36).reshape(-1, 3), process=False
    )
    scene = trimesh.Scene()
    scene.add_geometry(unmerged, node_name="first")
    scene.add_geometry(
        unmerged.copy(), transform=trimesh.transformations.scale_and_translate(2, [5, 0, 0])
    )
    path = tmp_path / f"würfel.{suffix.upper()}"
    path.write_bytes(scene.export(file_type=suffix))
    mesh = mk.load(path)
    assert (mesh.area, mesh.describe()["components"], len(mesh.rim)) == (30, 2, 0)
    assert mesh.vertices.max(axis=0).tolist() == [7, 2, 2]
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(mk.FileError, match="würfel"):
        mk.load(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "without compression"),
        ({"accessors": [{"count": 10**12}]}, "GB of memory"),
    ],
)
def test_undecodable_gltf_is_rejected(tmp_path, header, message):
    (tmp_path / "scan.gltf").write_text(json.dumps({"asset": {"version": "2.0"}, **header}))
    with pytest.raises(mk.FileError, match=message):
        mk.load(tmp_path / "scan.gltf")


def test_freesurfer_surface_is_read_and_vertex_map_is_rejected(tmp_path):
    write_geometry(tmp_path / "lh.midthickness", CUBE_VERTICES, CUBE_FACES)
    mesh = mk.load(tmp_path / "lh.midthickness")
    assert (mesh.vertices.tolist(), mesh.faces.tolist()) == (
        CUBE_VERTICES.tolist(),
        CUBE_FACES.tolist(),
    )
    write_morph_data(tmp_path / "lh.thickness", np.ones(8))
    with pytest.raises(mk.FileError, match="not a FreeSurfer surface"):
        mk.load(tmp_path / "lh.thickness")


@pytest.mark.parametrize("library", ["trimesh", "pyvista", "nibabel"])
def test_object_round_trip_preserves_numbering_and_data(library):
    mesh = mk.Mesh(
        np.vstack([CUBE_VERTICES, CUBE_VERTICES[:1]]), CUBE_FACES, data={"a & b": np.arange(9)}
    )
    actual = mk.from_object(mk.to_object(mesh, library, mean=np.arange(9) / 4))
    assert (actual.vertices.tolist(), actual.faces.tolist()) == (
        mesh.vertices.tolist(),
        mesh.faces.tolist(),
    )
    assert {name: values[8] for name, values in actual.data.items()} == {"mean": 2, "a & b": 8}
    assert isinstance(
        mk.from_object(mk.to_object(mk.PointCloud(CUBE_VERTICES), library)), mk.PointCloud
    )


def test_volume_gives_its_surface_and_is_not_modified():
    grid = pyvista.ImageData(dimensions=(3, 3, 3)).cast_to_unstructured_grid()
    grid["height"] = grid.points[:, 2]
    mesh = mk.from_object(grid)
    assert (mesh.area, mesh.used.sum(), list(mesh.data), grid.array_names) == (
        24,
        26,
        ["height"],
        ["height"],
    )
    with pytest.raises(mk.InputError, match="not from trimesh"):
        mk.from_object(CUBE_VERTICES)


SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])


def load_gltf(directory, points=SQUARE, *, primitive=(), accessor=(), mesh=(), node=(), **header):
    """Load one mesh, by default the unit square as a non-indexed fan, with entries overridden."""
    accessor = {"bufferView": 0, "componentType": 5126, "type": "VEC3", **dict(accessor)}
    data = np.array(points, {5126: "<f4", 5123: "<u2"}[accessor["componentType"]]).tobytes()
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    primitive = {"attributes": {"POSITION": 0}, "mode": 6, **dict(primitive)}
    defaults = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": uri, "byteLength": len(data)}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": [{"count": len(points), **accessor}],
        "meshes": [{"primitives": [primitive], **dict(mesh)}],
        "nodes": [{"mesh": 0, **dict(node)}],
        "scenes": [{"nodes": [0]}],
    }
    (directory / "a.gltf").write_text(json.dumps(defaults | header))
    return mk.load(directory / "a.gltf")


def compute_vector_area(mesh):
    a, b, c = mesh.vertices[mesh.faces.T]
    return np.cross(b - a, c - a).sum(axis=0) / 2


CAMERAS = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1, "aspectRatio": 1}}]
MORPH_TARGETS = {"targets": [{"POSITION": 0}]}


@pytest.mark.parametrize(
    ("options", "area"),
    [
        ({}, 1),
        ({"points": SQUARE[[0, 1, 3, 2]], "primitive": {"mode": 5}}, 1),
        ({"points": SQUARE[[0, 1, 2, 0, 2, 3]], "primitive": {"mode": 4}}, 1),
        ({"node": {"scale": [-2, 1, 1]}}, 2),
        ({"node": {"scale": [1.000002, 1, 1]}}, 1.000002),
        ({"primitive": MORPH_TARGETS, "mesh": {"weights": [1]}, "node": {"weights": [0]}}, 1),
        ({"extensionsRequired": ["KHR_texture_transform", "KHR_materials_unlit"]}, 1),
        (
            {
                "points": SQUARE * 65535,
                "accessor": {"componentType": 5123, "normalized": True},
                "extensionsRequired": ["KHR_mesh_quantization"],
            },
            1,
        ),
        (
            {
                "nodes": [{"mesh": 0}, {"mesh": 0, "scale": [3, 1, 1]}],
                "scenes": [{"nodes": [0]}, {"nodes": [1]}],
                "scene": 1,
            },
            3,
        ),
        (
            {
                "nodes": [
                    {"mesh": 0, "camera": 0, "scale": [2, 1, 1], "children": [1]},
                    {"mesh": 0},
                ],
                "cameras": CAMERAS,
            },
            4,
        ),
    ],
)
def test_gltf_feature_is_applied(tmp_path, options, area):
    actual = compute_vector_area(load_gltf(tmp_path, **options))
    np.testing.assert_allclose(actual, [0, 0, area], rtol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"primitive": MORPH_TARGETS, "mesh": {"weights": [0.5]}}, "morph"),
        ({"primitive": MORPH_TARGETS, "node": {"weights": [0.5]}}, "morph"),
        ({"node": {"skin": 0}}, "skin"),
        ({"node": {"extensions": {"EXT_mesh_gpu_instancing": {}}}}, "EXT_mesh_gpu_instancing"),
        ({"extensionsRequired": ["VENDOR_displacement"]}, "VENDOR_displacement"),
        ({"accessor": {"sparse": {"count": 1}}}, "sparse"),
    ],
)
def test_unsupported_gltf_feature_is_named(tmp_path, options, message):
    with pytest.raises(mk.FileError, match=message):
        load_gltf(tmp_path, **options)


def make_3mf_mesh(object_id, size=1, attributes="", extra=""):
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in size * SQUARE)
    triangles = '<triangle v1="0" v2="1" v3="2"/><triangle v1="0" v2="2" v3="3"/>'
    return (
        f'<object id="{object_id}" {attributes}><mesh><vertices>{vertices}</vertices>'
        f"<triangles>{triangles}</triangles>{extra}</mesh></object>"
    )


def make_3mf_assembly(object_id, *components):
    children = "".join(f"<component {attributes}/>" for attributes in components)
    return f'<object id="{object_id}"><components>{children}</components></object>'


def load_3mf(directory, objects, item='objectid="1"', required="p"):
    """Load a build of one item. The part other.model has a square of area 9 as object 1."""
    base = "http://schemas.microsoft.com/3dmanufacturing"
    start = (
        f'<model xmlns="{base}/core/2015/02" xmlns:p="{base}/production/2015/06" '
        f'xmlns:s="{base}/slice/2015/07" xmlns:b="{base}/beamlattice/2017/02" '
        f'requiredextensions="{required}"><resources>'
    )
    with zipfile.ZipFile(directory / "a.3mf", "w") as archive:
        build = f"<build><item {item}/></build>"
        archive.writestr("3D/3dmodel.model", f"{start}{objects}</resources>{build}</model>")
        archive.writestr("3D/other.model", f"{start}{make_3mf_mesh(1, 3)}</resources></model>")
    return mk.load(directory / "a.3mf")


def test_3mf_applies_nested_mirrored_transforms_and_omits_unbuilt_objects(tmp_path):
    component = 'objectid="1" p:path="/3D/other.model" transform="-1 0 0 0 1 0 0 0 1 5 0 0"'
    objects = make_3mf_mesh(1) + make_3mf_assembly(2, component)
    mesh = load_3mf(tmp_path, objects, 'objectid="2" transform="2 0 0 0 1 0 0 0 1 0 0 7"')
    np.testing.assert_array_equal(mesh.vertices, SQUARE * [-6, 3, 0] + [10, 0, 7])
    np.testing.assert_array_equal(compute_vector_area(mesh), [0, 0, 18])


@pytest.mark.parametrize(
    ("objects", "options", "message"),
    [
        (make_3mf_mesh(1), {"item": 'objectid="1" p:path="/3D/other.model"'}, "p:path"),
        (make_3mf_mesh(1), {"required": "p s"}, "slice"),
        (make_3mf_mesh(1, extra="<b:beamlattice/>"), {}, "beamlattice"),
        (make_3mf_mesh(1, attributes='type="other"'), {}, '"other"'),
        (make_3mf_mesh(2) + make_3mf_assembly(1, 'objectid="2"', 'objectid="3"'), {}, "object 3"),
        (make_3mf_assembly(1, 'objectid="1" p:path="/3D/none.model"'), {}, "none.model"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_unsupported_3mf_feature_is_named(tmp_path, objects, options, message):
    with pytest.raises(mk.FileError, match=message):
        load_3mf(tmp_path, objects, **options)


def test_3mf_with_many_nested_instances_is_never_read_in_part(tmp_path):
    objects = make_3mf_mesh(4)
    for object_id in (3, 2, 1):
        objects += make_3mf_assembly(object_id, *[f'objectid="{object_id + 1}"'] * 5)
    with pytest.raises(mk.FileError, match="125 instances"):
        load_3mf(tmp_path, objects)

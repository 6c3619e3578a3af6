"""glTF and 3MF, through trimesh. A feature that trimesh would silently ignore is an error."""

import io
import json
import re
import struct
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from lxml import etree

from meshkernels.errors import InputError
from meshkernels.io.decompression import check_zip
from meshkernels.io.mesh_data import MeshData
from meshkernels.memory import require_memory
from meshkernels.validation import as_vertex_indices

# The extensions that trimesh applies, or that do not affect the geometry.
_GLTF_EXTENSIONS = r"[A-Z]+_(materials?|texture|lights|xmp)_\w+|KHR_mesh_quantization"
_3MF_EXTENSIONS = r".*/3dmanufacturing/(core|material|production|trianglesets)/.*"
_3MF_SHAPES = ("beamlattice", "booleanshape", "displacementmesh", "levelset", "mirrormesh")
_3MF_PATH = "{http://schemas.microsoft.com/3dmanufacturing/production/2015/06}path"


def read(path: Path) -> MeshData:
    """Read the default scene or the build, without materials and textures."""
    options = {"process": False, "skip_materials": True, "allow_remote": False}
    if path.suffix.lower() == ".3mf":
        check_zip(path, 10)
        instance_count = _check_3mf(path)
        scene = trimesh.load_scene(path, "3mf", **options)
        if len(scene.graph.nodes_geometry) != instance_count:
            _reject_features([f"this nesting of components ({instance_count:,} instances)"])
    else:
        content = path.read_bytes()
        is_binary = content.startswith(b"glTF")
        header = (
            content[20 : 20 + struct.unpack_from("<I", content, 12)[0]] if is_binary else content
        )
        _check_gltf(json.loads(header))
        # trimesh drops the mesh and the children of a node that has a camera.
        stream = io.BytesIO(content.replace(b'"camera"', b'"unused"', header.count(b'"camera"')))
        resolver = trimesh.resolvers.FilePathResolver(str(path))
        scene = trimesh.load_scene(stream, "glb" if is_binary else "gltf", resolver, **options)
    scene.graph.repair_rigid = None  # it would round a scale near 1 to 1
    return to_mesh_data(scene)


def _reject_features(features: list[str]) -> None:
    if features:
        raise InputError(
            f"{features[0]} is not supported; export a plain triangle mesh without compression"
        )


def _check_gltf(header: dict[str, Any]) -> None:
    required = header.get("extensionsRequired", [])
    _reject_features([name for name in required if not re.fullmatch(_GLTF_EXTENSIONS, name)])
    accessors = header.get("accessors", [])
    # trimesh allocates the declared count even for an accessor without data.
    value_count = sum(accessor["count"] for accessor in accessors)
    require_memory(100 * value_count, "reading the accessors", "check their counts")
    for node in (node for node in header.get("nodes", []) if "mesh" in node):
        mesh = header["meshes"][node["mesh"]]
        primitives = mesh["primitives"]
        indices = [p.get("indices") for p in primitives] + [
            p["attributes"]["POSITION"] for p in primitives
        ]
        geometry = [accessors[index] for index in indices if index is not None]
        is_used = {
            "a skin": "skin" in node,
            "a nonzero morph target weight": any(node.get("weights", mesh.get("weights", []))),
            "EXT_mesh_gpu_instancing": "EXT_mesh_gpu_instancing" in node.get("extensions", {}),
            "a sparse accessor": any("sparse" in accessor for accessor in geometry),
            "an accessor without a bufferView": not all("bufferView" in a for a in geometry),
        }
        _reject_features([feature for feature in is_used if is_used[feature]])


def _check_3mf(path: Path) -> int:
    """Return the number of mesh instances in the build."""
    with zipfile.ZipFile(path) as archive:
        parts = {name.lower(): archive.read(name) for name in archive.namelist()}

    @cache
    def parse_part(name: str) -> Any:
        if name not in parts:
            raise InputError(f"the model part {name} is missing")
        outline = re.sub(rb"(?s)<(vertices|triangles)>.*?</\1>", b"", parts[name])
        model = etree.fromstring(outline, etree.XMLParser(resolve_entities=False))
        required = [
            model.nsmap.get(key, key) for key in model.get("requiredextensions", "").split()
        ]
        _reject_features(
            [f"the extension {uri}" for uri in required if not re.fullmatch(_3MF_EXTENSIONS, uri)]
        )
        return model

    @cache
    def count_instances(part: str, object_id: str) -> int:
        shape = parse_part(part).find(f"{{*}}resources/{{*}}object[@id='{object_id}']")
        if shape is None:
            raise InputError(f"object {object_id} is not defined in {part}")
        _reject_features([tag for tag in _3MF_SHAPES if shape.find(f".//{{*}}{tag}") is not None])
        if shape.get("type") == "other":  # as slicers mark modifiers and negative volumes
            _reject_features([f'building object {object_id}, of type "other",'])
        return len(shape.findall("{*}mesh")) + sum(
            count_instances(child.get(_3MF_PATH, part).strip("/").lower(), child.get("objectid"))
            for child in shape.iter("{*}component")
        )

    root = trimesh.exchange.threemf.root_model_path(
        {name: io.BytesIO(parts[name]) for name in parts}
    )
    items = parse_part(root).findall("{*}build/{*}item")
    if any(item.get(_3MF_PATH, root).strip("/").lower() != root for item in items):
        _reject_features(["a build item with p:path (production extension)"])
    instance_count = sum(count_instances(root, item.get("objectid")) for item in items)
    require_memory(1e4 * instance_count, f"placing {instance_count:,} meshes", "export fewer")
    return instance_count


def to_mesh_data(scene: Any) -> MeshData:
    """Convert a trimesh object. A scene gives its transformed instances in turn, without data."""
    if isinstance(scene, trimesh.Trimesh):
        data = {name: np.asarray(values) for name, values in scene.vertex_attributes.items()}
        return MeshData(np.asarray(scene.vertices), np.asarray(scene.faces), data)
    if isinstance(scene, trimesh.PointCloud):
        return MeshData.from_points(np.asarray(scene.vertices), {})
    if not isinstance(scene, trimesh.Scene):
        raise InputError(f"expected a mesh, cloud or scene, got a {type(scene).__name__}")
    instances = [scene.graph[node] for node in scene.graph.nodes_geometry]
    vertex_count = sum(len(scene.geometry[name].vertices) for _, name in instances)
    require_memory(200 * vertex_count, f"placing {vertex_count:,} vertices", "export fewer copies")
    vertices, faces = [np.zeros((0, 3))], [np.zeros((0, 3), np.int64)]
    offset = 0
    for transform, name in instances:
        shape = scene.geometry[name]
        if isinstance(shape, trimesh.Trimesh):
            # An index past the end would name a vertex of the next instance.
            corners = as_vertex_indices(np.ravel(shape.faces), 3, len(shape.vertices)).reshape(
                -1, 3
            )
            is_mirrored = np.linalg.det(transform[:3, :3]) < 0
            faces.append(offset + (corners[:, ::-1] if is_mirrored else corners))
        elif not isinstance(shape, trimesh.PointCloud):
            continue
        vertices.append(np.asarray(shape.vertices) @ transform[:3, :3].T + transform[:3, 3])
        offset += len(shape.vertices)
    if len(faces) == 1:
        return MeshData.from_points(np.vstack(vertices), {})
    return MeshData(np.vstack(vertices), np.vstack(faces))


def from_mesh_data(contents: MeshData) -> Any:
    """Return a mesh with the data as `vertex_attributes`, or a cloud with them as `metadata`."""
    vertices = np.array(contents.vertices)
    data = {name: np.array(values) for name, values in contents.data.items()}
    if len(contents.faces):
        faces = np.array(contents.faces)
        return trimesh.Trimesh(vertices, faces, vertex_attributes=data, process=False)
    return trimesh.PointCloud(vertices, metadata=data)

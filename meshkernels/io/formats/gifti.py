"""GIFTI surfaces and maps, through NiBabel."""

import binascii
import colorsys
import io
from pathlib import Path

import numpy as np
from nibabel.gifti.gifti import GiftiDataArray, GiftiImage, GiftiLabel, GiftiMetaData
from nibabel.gifti.parse_gifti_fast import GiftiImageParser
from nibabel.gifti.util import array_index_order_codes, gifti_encoding_codes, gifti_endian_codes
from nibabel.nifti1 import data_type_codes, intent_codes

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.plausibility import select_plausible_surface
from meshkernels.io.decompression import decompress
from meshkernels.io.mesh_data import STRUCTURE_KEY, MeshData, cast_field, make_unique_name

_METADATA_KEYS = (STRUCTURE_KEY, "AnatomicalStructureSecondary", "GeometricType")
_SURFACE_INTENTS = (intent_codes.code["pointset"], intent_codes.code["triangle"])
_UNASSIGNED_LABEL = "???"


class _Parser(GiftiImageParser):
    """NiBabel's parser trusts a file's sizes and paths, and misreads column-major text."""

    def __init__(self, file_size: int) -> None:
        super().__init__(buffer_size=2**20, mmap=False)
        self._file_size = file_size
        self._decompressed_size = 0
        self._chunks: list[str] | None = None
        self.row_major_alternatives: dict[GiftiDataArray, Array] = {}

    def StartElementHandler(self, name: str, attrs: dict[str, str]) -> None:
        if self.write_to == "Data" or self._chunks is not None:
            raise InputError(f"an array's data is broken by the element {name[:40]!r}")
        if name == "DataArray" and int(attrs.get("Dimensionality", 0)) > 6:
            raise InputError("an array declares more than the six dimensions that GIFTI allows")
        encoding = gifti_encoding_codes.label[self.da.encoding] if name == "Data" else None
        external_path = Path(self.da.ext_fname if encoding == "External" else "")
        if external_path.anchor or ".." in external_path.parts:
            raise InputError(
                f"the file takes data from {str(external_path)[:80]!r}, outside its own directory; "
                "move the data beside the file, and correct ExternalFileName"
            )
        if encoding in ("B64GZ", "ASCII"):
            self._chunks = []
        elif name not in ("DataSpace", "TransformedSpace", "MatrixData"):  # unused; often invalid
            super().StartElementHandler(name, attrs)

    def CharacterDataHandler(self, data: str) -> None:
        (super().CharacterDataHandler if self._chunks is None else self._chunks.append)(data)

    def EndElementHandler(self, name: str) -> None:
        if self._chunks is None:
            return super().EndElementHandler(name)
        array = self.da
        text = "".join(self._chunks).strip()
        self._chunks = None
        dtype = data_type_codes.dtype[array.datatype]
        order = array_index_order_codes.npcode[array.ind_ord]
        if gifti_encoding_codes.label[array.encoding] == "ASCII":
            values = np.fromstring(text, dtype, sep=" ")
            # NiBabel writes a row on each line even where it declares ColumnMajorOrder.
            is_matrix = len(array.dims) == 2 and min(array.dims) > 1
            if order == "F" and is_matrix and text.count("\n") + 1 == array.dims[0]:
                self.row_major_alternatives[array] = values.reshape(array.dims)
        else:
            raw = decompress(binascii.a2b_base64(text), self._file_size, self._decompressed_size)
            self._decompressed_size += len(raw)
            byte_order = gifti_endian_codes.byteorder[array.endian]
            values = np.frombuffer(raw, dtype.newbyteorder(byte_order))
        array.data = values.reshape(array.dims, order=order)


def _read_image(path: Path) -> GiftiImage:
    raw = path.read_bytes()
    stream = io.BytesIO(decompress(raw, len(raw)) if path.suffix.lower() == ".gz" else raw)
    stream.name = str(path)  # External data files are relative to this path.
    parser = _Parser(len(raw))
    parser.parse(fptr=stream)
    if parser.img is None:
        raise InputError("the file has no GIFTI element; check its suffix")
    if alternatives := parser.row_major_alternatives:
        surface = [a for i in _SURFACE_INTENTS for a in parser.img.get_arrays_from_intent(i)[:1]]
        declared = [array.data for array in surface]
        by_rows = [alternatives.get(array, array.data) for array in surface]
        selected = select_plausible_surface(declared, by_rows) if len(surface) == 2 else None
        if selected is None:
            raise InputError(
                "an ASCII array declares ColumnMajorOrder but has a line for each row, so its "
                "order is ambiguous; save the file with a binary encoding or RowMajorOrder"
            )
        if selected is by_rows:
            for array, values in alternatives.items():
                array.data = values
    return parser.img


def read_map(path: Path, vertex_count: int) -> Array:
    """Return the arrays other than the surface's, as columns. Label keys become their names."""
    image = _read_image(path)
    index_arrays = image.get_arrays_from_intent("node index")
    arrays = [
        a for a in image.darrays if a.intent not in _SURFACE_INTENTS and a not in index_arrays
    ]
    if not arrays:
        raise InputError("the file holds a surface but no values")
    values = np.column_stack([array.data for array in arrays])
    if index_arrays:
        indices = index_arrays[0].data.ravel()
        if len(invalid := indices[(indices < 0) | (indices >= vertex_count)]):
            raise InputError(f"the map names vertex {invalid[0]}; expected 0 to {vertex_count - 1}")
        sparse_values = values
        values = np.full((vertex_count, values.shape[1]), np.nan)
        values[indices] = sparse_values
    if not image.labeltable.labels or arrays[0].intent != intent_codes.code["label"]:
        return values
    names = {label.key: getattr(label, "label", "") for label in image.labeltable.labels}
    keys, key_indices = np.unique(values, return_inverse=True)
    key_names = np.array([names.get(key, "") for key in keys.tolist()])
    key_names[key_names == _UNASSIGNED_LABEL] = ""
    return key_names[key_indices.reshape(values.shape)]


def read(path: Path) -> MeshData:
    """Read coordinates as stored, with no transform applied."""
    return to_mesh_data(_read_image(path))


def to_mesh_data(image: GiftiImage) -> MeshData:
    """Return the first surface of `image`, and the arrays that have a row for each vertex."""
    if not isinstance(image, GiftiImage):
        raise InputError(f"a {type(image).__name__} holds no surface; give a GiftiImage")
    point_arrays, triangle_arrays = map(image.get_arrays_from_intent, _SURFACE_INTENTS)
    if not point_arrays:
        raise InputError("the input is a map, with no surface; give the surface's own GIFTI file")
    vertices = np.asarray(point_arrays[0].data)
    faces = triangle_arrays[0].data if triangle_arrays else np.zeros((0, 3))
    data: dict[str, Array] = {}
    for array in image.darrays:
        if array.intent not in _SURFACE_INTENTS and np.shape(array.data)[:1] == vertices.shape[:1]:
            name = array.meta.get("Name") or intent_codes.label[array.intent]
            data[make_unique_name(name, data)] = np.asarray(array.data)
    all_metadata = {**image.meta, **point_arrays[0].meta}
    metadata = {key: all_metadata[key] for key in _METADATA_KEYS if all_metadata.get(key)}
    return MeshData(vertices, faces, data, metadata=metadata)


def write(path: Path, contents: MeshData) -> None:
    """Write the image that `from_mesh_data` returns."""
    from_mesh_data(contents).to_filename(path)


def from_mesh_data(contents: MeshData) -> GiftiImage:
    """Return the surface, then a named array for each field. GIFTI has no 64-bit types."""
    image = _create_image(contents)
    vertices = contents.vertices.astype(np.float32)
    image.darrays.append(GiftiDataArray(vertices, "pointset", meta=dict(contents.metadata)))
    if len(contents.faces):
        image.darrays.append(GiftiDataArray(contents.faces.astype(np.int32), "triangle"))
    for name, values in contents.data.items():
        cast = cast_field(name, values, np.int32, np.float32)
        image.darrays.append(GiftiDataArray(cast, meta={"Name": name}))
    return image


def _create_image(contents: MeshData) -> GiftiImage:
    structure = contents.metadata.get(STRUCTURE_KEY)
    return GiftiImage(meta=GiftiMetaData({STRUCTURE_KEY: structure} if structure else {}))


def write_map(path: Path, contents: MeshData, map_type: str) -> None:
    """Write one array for each column. `map_type` is ".func", ".shape" or ".label"."""
    image = _create_image(contents)
    intent = {".func": "none", ".shape": "shape", ".label": "label"}[map_type]
    for name, values in contents.columns([], str).items():
        cast = (
            _cast_labels(name, values)
            if intent == "label"
            else cast_field(name, values, np.float32)
        )
        image.darrays.append(GiftiDataArray(cast, intent, meta={"Name": name}))
    if intent == "label":
        keys = np.unique([array.data for array in image.darrays])
        # Key -1 marks unlabeled vertices. Workbench would merge an entry "???" for it with key 0.
        for key in keys[keys != -1].tolist():
            # Steps of the golden ratio give consecutive keys distant hues.
            label = GiftiLabel(key, *colorsys.hsv_to_rgb(0.618034 * key % 1, 0.7, 0.9), 1.0)
            label.label = str(key)
            image.labeltable.labels.append(label)
    image.to_filename(path)


def _cast_labels(name: str, values: Array) -> Array:
    keys = np.where(np.isnan(values), -1, values.astype(float))
    if len(invalid := keys[(keys != keys.round()) | (np.abs(keys) >= 2**31)]):
        raise InputError(
            f"array {name!r} has the value {invalid[0]:g}; a label file holds 32-bit integers "
            "only, so use .func.gii"
        )
    return keys.astype(np.int32)

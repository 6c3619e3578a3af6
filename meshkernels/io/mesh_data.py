"""The arrays that every geometry format reads and writes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError

STRUCTURE_KEY = "AnatomicalStructurePrimary"


@dataclass(frozen=True)
class MeshData:
    """`vertices` (n, 3), `faces` (faces, 3) with perhaps no rows, and named per-vertex arrays."""

    vertices: Array
    faces: Array = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    data: Mapping[str, Array] = field(default_factory=dict)
    face_data: Mapping[str, Array] = field(default_factory=dict)
    """Named arrays with a row for each of `faces`."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    nodes: Array | None = None
    """The labels of a graph's nodes, if they have any."""
    is_curve: bool = False
    """Whether the file joins the vertices by lines, and by no faces."""

    @classmethod
    def from_points(cls, points: Array, data: Mapping[str, Array]) -> MeshData:
        """Drop points with NaN coordinates, and store the others' indices in the array "row"."""
        if not np.isnan(points).any():
            return cls(points, data=data)
        rows = np.flatnonzero(~np.isnan(points).any(axis=1))
        data = {name: values[rows] for name, values in data.items()}
        data[make_unique_name("row", data)] = rows
        return cls(points[rows], data=data)

    def columns(
        self, reserved_names: Iterable[str], clean: Callable[[str], str]
    ) -> dict[str, Array]:
        """The data as 1-D arrays, for formats that hold no others: `name_0`, `name_1`, ….

        Names are passed through `clean`, and made distinct from each other and `reserved_names`.
        """
        columns: dict[str, Array] = {}
        for name, values in self.data.items():
            for index, column in enumerate(values.reshape(len(values), -1).T):
                label = clean(name if values.ndim == 1 else f"{name}_{index}")
                columns[make_unique_name(label, [*reserved_names, *columns])] = column
        return columns


def make_unique_name(name: str, reserved_names: Iterable[str]) -> str:
    """Append underscores to `name` until it is not in `reserved_names`."""
    reserved_names = set(reserved_names)
    while name in reserved_names:
        name += "_"
    return name


def cast_field(name: str, values: Array, *dtypes: type[np.number]) -> Array:
    """Cast to the first of `dtypes` that keeps integers exact, or that keeps floats finite."""
    if values.dtype.kind not in "biuf":
        return values
    for dtype in dtypes:
        with np.errstate(over="ignore", invalid="ignore"):
            cast = values.astype(dtype)
            if values.dtype.kind == "f":
                is_lost = (cast.dtype.kind != "f") | (np.isinf(cast) & np.isfinite(values))
            else:
                is_lost = (cast.astype(values.dtype) != values) | ((cast < 0) != (values < 0))
        if not is_lost.any():
            return cast
    raise InputError(
        f"array {name!r} has the value {values[is_lost][0]}, which the format's {cast.dtype} "
        "cannot represent; use .vtp, .vtk or .npz"
    )

"""The measured fields of `calibration.py`, and their random splits."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from harness import run_peer

import meshkernels as mk

# The defaults are chosen with only the development half in view.
HALVES = {
    "development": ["thickness_left", "curvature_left", "area_left", "argo_temp100", "jason_wind"],
    "held-out": [
        "sulcal_depth_right",
        "thickness_right_masked",
        "curvature_right_white",
        "motor_activation",
        "cortex_thickness",
        "argo_temp150",
        "argo_temp200",
    ],
}
FSAVERAGE_KEYS = {
    "thickness_left": ("pial_left", "thick_left"),
    "curvature_left": ("pial_left", "curv_left"),
    "area_left": ("pial_left", "area_left"),
    "sulcal_depth_right": ("pial_right", "sulc_right"),
    "thickness_right_masked": ("pial_right", "thick_right"),
    "curvature_right_white": ("white_right", "curv_right"),
    "motor_activation": ("pial_right", "motor_right"),
}
# The option that names each table, and the column.
GLOBE_COLUMNS = {
    "argo_temp100": ("argo", "temp100"),
    "argo_temp150": ("argo", "temp150"),
    "argo_temp200": ("argo", "temp200"),
    "jason_wind": ("jason", "windspeed"),
}
MIN_TARGET_COUNT = 2000
MAX_TARGET_COUNT = 5000
MAX_OBSERVATION_COUNT = 50_000


@dataclass
class Field:
    """`values` at `vertices`, NaN where masked. On the globe, `faces` is empty."""

    vertices: np.ndarray
    faces: np.ndarray
    values: np.ndarray

    def build_space(self):
        if not len(self.faces):
            return mk.Sphere()
        mesh = mk.Mesh(self.vertices, self.faces)
        is_defined = np.isfinite(self.values)
        return mesh if is_defined.all() else mesh.masked(is_defined)

    def get_points(self, indices):
        return indices if len(self.faces) else self.vertices[indices]

    def split_indices(self, size, seed):
        """Return the observed and the held-out indices. `size` is a number or "full"."""
        is_used = self.build_space().used if len(self.faces) else np.isfinite(self.values)
        indices = np.random.default_rng(seed).permutation(np.arange(len(self.values))[is_used])
        if size != "full":
            return indices[-int(size) :], indices[:MAX_TARGET_COUNT]
        target_count = np.clip(len(indices) // 5, MIN_TARGET_COUNT, MAX_TARGET_COUNT)
        return indices[target_count:][:MAX_OBSERVATION_COUNT], indices[:target_count]


@cache
def load_fsaverage():
    return run_peer("load_fsaverage")


def load_field(name, paths):
    """Load a field. Return None if `paths`, a mapping from options, lacks its file."""
    if name in FSAVERAGE_KEYS:
        surface_key, map_key = FSAVERAGE_KEYS[name]
        arrays = load_fsaverage()
        vertices, values = arrays[surface_key].astype(float), arrays[map_key].astype(float)
        return Field(vertices, arrays[f"{surface_key}_faces"], values)
    if name in GLOBE_COLUMNS:
        option, column = GLOBE_COLUMNS[name]
        if not paths[option]:
            return None
        table = np.genfromtxt(paths[option], delimiter=",", names=True)
        vertices = mk.Sphere().from_lonlat(table["lon"], table["lat"])
        return Field(vertices, np.empty((0, 3), int), table[column])
    if not paths["cortex"]:
        return None
    outer, inner = map(mk.load, paths["cortex"])
    thickness = np.linalg.norm(outer.vertices - inner.vertices, axis=1)
    return Field(outer.vertices, outer.faces, thickness)

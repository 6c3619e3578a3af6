"""The points at which the main job predicts, and how its fields are written and displayed."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from meshkernels.arrays import Array
from meshkernels.geometry.lonlat_grid import (
    GLOBAL_BOUNDS,
    LonLatGrid,
    make_bounded_grid,
    make_regional_grid,
)
from meshkernels.gp.experimental_design import select_candidates
from meshkernels.gp.regressor import GaussianProcess
from meshkernels.io.atomic import check_output, check_suffix
from meshkernels.io.files import check_destination, save
from meshkernels.io.grids import GRID_SUFFIXES, save_grid
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.fields import locate_refined_vertices
from meshkernels.spaces.graph import Graph
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.shapes import triangulate_grid
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.sphere import Sphere
from meshkernels.viz.display_mesh import make_display_mesh
from meshkernels.viz.map_projection import project_to_map

_GLOBE_VERTEX_COUNT = 40_962
_GLOBAL_STEP = 1.0
_MAP_STEP = 2.0
_MAX_CANDIDATE_COUNT = 10_000


class OutputDomain(ABC):
    """The points at which fields are predicted, with their file layout and display geometry."""

    @property
    def grid(self) -> LonLatGrid | None:
        """The grid whose cell centers are the targets, if they form one."""
        return None

    @property
    @abstractmethod
    def targets(self) -> Sites:
        """The prediction points. Each field has a row for each."""

    @property
    def output_count(self) -> int:
        """The number of points in the output file."""
        return len(self.targets)

    def with_fitted_space(self, fitted_space: Space) -> OutputDomain:
        """Return the domain on `fitted_space`, if the fit refined the user's space to that."""
        return self

    @abstractmethod
    def write_fields(self, path: Path, fields: Mapping[str, Array]) -> None:
        """Write `fields` and the geometry that they refer to."""

    @abstractmethod
    def make_display_geometry(self, observations: Sites) -> tuple[Array, Array, Array]:
        """Return a vertex for each target, faces, and a marker position for each observation."""

    def make_map_geometry(self, observations: Sites) -> tuple[Array, Array, Array] | None:
        """Return a display geometry for `observations` alone, or None if the space has no shape."""
        return self.make_display_geometry(observations)

    @property
    def distance_label(self) -> str:
        """What the distance between search coordinates measures."""
        return "chord distance (km)"

    def suggest_points(self, process: GaussianProcess, count: int) -> Array:
        """Return the best `count` points to observe next, in the coordinates of the input table."""
        return process.suggest(count)


def _get_unmasked_space(space: DiscreteSpace) -> DiscreteSpace:
    return space.parent if isinstance(space, EmbeddedSpace) and space.parent is not None else space


@dataclass(frozen=True)
class ScanDomain(OutputDomain):
    """The vertices of a mesh, cloud or graph. Outside a masked part, fields are NaN.

    `prediction_space` is `space` or a refinement of it. A file that stores no geometry must match
    the user's own surface, so it gets only the rows of the original vertices.
    """

    space: DiscreteSpace
    prediction_space: DiscreteSpace
    stores_geometry: bool

    @cached_property
    def targets(self) -> Sites:
        if self.prediction_space is self.space:
            return self.space.locate()
        return locate_refined_vertices(self.space, self.prediction_space)

    @property
    def _output_space(self) -> DiscreteSpace:
        return _get_unmasked_space(self.prediction_space if self.stores_geometry else self.space)

    @property
    def output_count(self) -> int:
        return self._output_space.size

    def with_fitted_space(self, fitted_space: Space) -> OutputDomain:
        assert isinstance(fitted_space, DiscreteSpace)
        return replace(self, prediction_space=fitted_space)

    def write_fields(self, path: Path, fields: Mapping[str, Array]) -> None:
        output_fields = {name: values[: self.output_count] for name, values in fields.items()}
        save(path, self._output_space, **output_fields)

    def suggest_points(self, process: GaussianProcess, count: int) -> Array:
        points = process.suggest(count)
        if isinstance(self.space, Graph):
            return np.array([self.space.nodes[index] for index in points], object)
        return points

    def make_display_geometry(self, observations: Sites) -> tuple[Array, Array, Array]:
        display_mesh = make_display_mesh(_get_unmasked_space(self.prediction_space))
        return display_mesh.vertices, display_mesh.faces, observations.positions

    @property
    def _has_shape(self) -> bool:
        return isinstance(self.space, EmbeddedSpace) and bool(self.space.vertices.any())

    def make_map_geometry(self, observations: Sites) -> tuple[Array, Array, Array] | None:
        return self.make_display_geometry(observations) if self._has_shape else None

    @property
    def distance_label(self) -> str:
        return "straight-line distance" if self._has_shape else "distance in landmark hop counts"


@dataclass(frozen=True)
class GlobeDomain(OutputDomain):
    """A mesh of the whole globe, whose vertices are about a degree apart."""

    globe: Sphere

    @cached_property
    def _mesh(self) -> EmbeddedSpace:
        return self.globe.mesh(_GLOBE_VERTEX_COUNT)

    @cached_property
    def targets(self) -> Sites:
        return self.globe.locate(self._mesh.vertices)

    def write_fields(self, path: Path, fields: Mapping[str, Array]) -> None:
        _save_globe_mesh(path, self.globe, self.targets, self._mesh.faces, fields)

    def make_display_geometry(self, observations: Sites) -> tuple[Array, Array, Array]:
        return self._mesh.vertices, self._mesh.faces, observations.positions

    def make_map_geometry(self, observations: Sites) -> tuple[Array, Array, Array]:
        stations = np.column_stack(self.globe.to_lonlat(observations))
        grid = make_bounded_grid(stations, GLOBAL_BOUNDS, _MAP_STEP)
        return GridDomain(self.globe, grid, False).make_display_geometry(observations)

    def suggest_points(self, process: GaussianProcess, count: int) -> Array:
        return np.column_stack(self.globe.to_lonlat(process.suggest(count)))


@dataclass(frozen=True)
class GridDomain(OutputDomain):
    """The cell centers of a longitude-latitude grid, written as a grid or as a mesh."""

    globe: Sphere
    lonlat_grid: LonLatGrid
    is_mesh_output: bool

    @property
    def grid(self) -> LonLatGrid:
        return self.lonlat_grid

    @cached_property
    def targets(self) -> Sites:
        return self.globe.locate(self.globe.from_lonlat(*self.grid.points.T))

    def _make_faces(self, closes_longitude: bool) -> Array:
        """Triangulate each block of adjacent cells."""
        row_count = len(self.grid.lat.centers)
        indices = np.arange(len(self.targets)).reshape(row_count, -1).T
        if closes_longitude:
            indices = np.vstack([indices, indices[:1]])
        blocks = [
            block
            for columns in np.split(indices, self.grid.lon.range_starts[1:], axis=0)
            for block in np.split(columns, self.grid.lat.range_starts[1:], axis=1)
        ]
        return np.vstack([triangulate_grid(block) for block in blocks])

    def write_fields(self, path: Path, fields: Mapping[str, Array]) -> None:
        if self.is_mesh_output:
            faces = self._make_faces(self.grid.has_all_longitudes)
            _save_globe_mesh(path, self.globe, self.targets, faces, fields)
        else:
            save_grid(path, self.grid.lon.centers, self.grid.lat.centers, fields)

    def make_display_geometry(self, observations: Sites) -> tuple[Array, Array, Array]:
        vertices = project_to_map(self.grid, *self.grid.points.T)
        markers = project_to_map(self.grid, *self.globe.to_lonlat(observations))
        return vertices, self._make_faces(self.grid.is_polar), markers

    def suggest_points(self, process: GaussianProcess, count: int) -> Array:
        if not self.grid.is_regional:
            return GlobeDomain(self.globe).suggest_points(process, count)
        point_count = len(self.targets)
        sample_count = min(point_count, max(_MAX_CANDIDATE_COUNT, count))
        indices = np.random.default_rng(0).choice(point_count, sample_count, replace=False)
        points = self.grid.points[indices]
        sites = self.targets[indices]
        areas = np.cos(np.radians(points[:, 1]))
        return points[select_candidates(process.model_, count, sites, sites, areas / areas.sum())]


def _save_globe_mesh(
    path: Path, globe: Sphere, sites: Sites, faces: Array, fields: Mapping[str, Array]
) -> None:
    lon, lat = globe.to_lonlat(sites)
    save(path, Mesh(sites.positions, faces, data={"lon": lon, "lat": lat}), **fields)


def check_globe_output(path: Path, inputs: Iterable[Path]) -> None:
    """Raise now if `path` can hold neither a grid nor a mesh with fields."""
    if path.suffix.lower() in GRID_SUFFIXES:
        check_output(path, inputs)
    else:
        check_destination(path, True, inputs)


def make_globe_domain(
    globe: Sphere, stations: Array, path: Path, step: float | None, bounds: tuple[float, ...] | None
) -> OutputDomain:
    """Choose the output points for `stations`, rows of longitude and latitude in degrees.

    `step` and `bounds` are `--grid` and `--bounds`. The layout of a file depends only on these and
    on the suffix of `path`, never on the stations.
    """
    suffix = path.suffix.lower()
    is_grid_requested = step is not None or bool(bounds) or suffix == ".nc"
    is_mesh_output = not (is_grid_requested and suffix in GRID_SUFFIXES)
    if bounds and bounds != GLOBAL_BOUNDS:
        return GridDomain(globe, make_bounded_grid(stations, bounds, step), is_mesh_output)
    if not bounds and (grid := make_regional_grid(stations, step)):
        return GridDomain(globe, grid, is_mesh_output)
    if is_mesh_output and step is None:
        return GlobeDomain(globe)
    check_suffix(path, GRID_SUFFIXES, "a grid's")
    grid = make_bounded_grid(stations, GLOBAL_BOUNDS, _GLOBAL_STEP if step is None else step)
    return GridDomain(globe, grid, is_mesh_output=False)

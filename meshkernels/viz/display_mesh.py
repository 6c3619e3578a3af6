"""The vertices and faces with which a space is rendered."""

from dataclasses import dataclass

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.topology import compute_edge_lengths
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.base import Space
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.sites import Points, Sites

# On an unwrapped torus, a face with an edge of this many median lengths crosses the cut.
_MAX_RELATIVE_EDGE_LENGTH = 1.5
# Keeps round-off from wrapping a point on the cut to the opposite side.
_CUT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class DisplayMesh:
    """Vertex i represents `points[i]` of the space. Without faces, it is rendered as points."""

    vertices: Array
    faces: Array
    points: Array
    sites: Sites

    def get_positions(self, points: Points) -> Array:
        """Return the display positions of the valid ones among `points`."""
        space = self.sites.space
        sites = space.locate(points)
        sites = sites[sites.valid]
        if isinstance(space, FlatTorus):
            return _unwrap_torus(space, sites)
        return _pad_to_3d(sites.positions)


def make_display_mesh(space: object) -> DisplayMesh:
    """Return a scan's own geometry, or an analytic space's `mesh()`. A flat torus is unwrapped."""
    if isinstance(space, EmbeddedSpace) and space.vertices.any():
        return DisplayMesh(space.vertices, space.faces, np.arange(space.size), space.locate())
    if not isinstance(space, AnalyticSpace) or (isinstance(space, FlatTorus) and space.dim == 1):
        name = repr(space) if isinstance(space, Space) else f"a {type(space).__name__}"
        raise InputError(
            f"{name} has no shape to render; expected a mesh, a cloud, a sphere or a torus"
        )
    mesh = space.mesh()
    points = mesh.data["points"]
    sites = space.locate(points)
    if not isinstance(space, FlatTorus):
        return DisplayMesh(mesh.vertices, mesh.faces, points, sites)
    vertices = _unwrap_torus(space, sites)
    longest_edges = compute_edge_lengths(vertices, mesh.faces).max(axis=1)
    is_uncut = longest_edges < _MAX_RELATIVE_EDGE_LENGTH * np.median(longest_edges)
    return DisplayMesh(vertices, mesh.faces[is_uncut], points, sites)


def _unwrap_torus(torus: FlatTorus, sites: Sites) -> Array:
    """Return the positions of `sites` in the fundamental domain."""
    lattice_coordinates = sites.coordinates @ np.linalg.inv(torus.basis)
    return _pad_to_3d((lattice_coordinates + _CUT_TOLERANCE) % 1 @ torus.basis)


def _pad_to_3d(points: Array) -> Array:
    return np.pad(points, ((0, 0), (0, max(0, 3 - points.shape[1]))))

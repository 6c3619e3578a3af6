"""Linear combinations of a field's values at neighboring sites, such as its gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError
from meshkernels.geometry.operators import fit_gradient_operator
from meshkernels.geometry.scaled_gradient import ScaledGradient, make_ball_rule
from meshkernels.linalg.sparse import build_block_diagonal
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.sites import Sites


@dataclass(frozen=True, eq=False)
class Stencil:
    """For each of the `centers`, `component_count` combinations of the values at valid `sites`."""

    centers: Sites
    sites: Sites
    weights: Sparse | None = None
    """(len(centers) · component_count, len(sites)). None is the identity."""
    component_count: int = 1

    def __len__(self) -> int:
        return len(self.centers)

    def __getitem__(self, indices: Array) -> Stencil:
        if self.weights is None:
            return make_value_stencil(self.centers[indices])
        stride = self.component_count
        rows = self.weights[(stride * indices[:, None] + np.arange(stride)).ravel()]
        support, weights = _drop_empty_columns(rows)
        return Stencil(self.centers[indices], self.sites[support], weights, self.component_count)

    def get_row_slices(self, chunk: slice) -> list[slice]:
        """Return each component's rows of `weights` for a `chunk` of the centers."""
        stride = self.component_count
        return [slice(stride * chunk.start + i, stride * chunk.stop, stride) for i in range(stride)]

    def apply(self, values: Array) -> Array:
        """Map `values` (len(sites), columns) to (len(centers), component_count, columns)."""
        combined = values if self.weights is None else self.weights @ values
        return combined.reshape(len(self), self.component_count, values.shape[1])


def make_value_stencil(sites: Sites) -> Stencil:
    """Return the identity stencil, which gives the field's values at `sites`."""
    return Stencil(sites, sites)


def make_gradient_stencil(
    sites: Sites, scale: float, find_valid: Callable[[Sites], Array] = attrgetter("valid")
) -> Stencil:
    """Return the stencil of the tangential gradient, with a component for each ambient axis.

    It is the slope of a plane fitted within the geodesic distance `scale`, or to the adjacent
    vertices if `scale` is zero. `find_valid` masks the vertices at which the field has a value.
    """
    space = sites.space
    if isinstance(space, AnalyticSpace):
        if scale:
            return _make_ball_stencil(space, sites, scale)
        return _make_difference_stencil(space, sites)
    if not isinstance(space, EmbeddedSpace) or not space.positions.size:
        raise InputError(f"a gradient needs positions, and {space!r} has none")
    vertex_sites = space.locate()
    axis_count = space.vertices.shape[1]
    vertices, interpolation = _drop_empty_columns(space.get_vertex_weights(sites))
    mass = space.mass * find_valid(vertex_sites)
    faces = space.outward_faces if isinstance(space, Mesh) else space.faces
    builder = ScaledGradient(space.vertices, space.edges, faces, mass, space.dim)
    support, gradient = _drop_empty_columns(builder.build(vertices, scale))
    weights = sparse.kron(interpolation, sparse.eye_array(axis_count), "csr") @ gradient
    return Stencil(sites, vertex_sites[support], sparse.csr_array(weights), axis_count)


def _make_difference_stencil(space: AnalyticSpace, sites: Sites) -> Stencil:
    neighbors, offsets = space.make_offset_sites(sites)
    center_indices = np.repeat(np.arange(len(sites)), len(neighbors) // len(sites))
    edges = np.column_stack([center_indices, len(sites) + np.arange(len(neighbors))])
    gradient = fit_gradient_operator(edges, offsets, len(sites) + len(neighbors), space.dim)
    axis_count = offsets.shape[1]
    weights = gradient[: axis_count * len(sites)]
    return Stencil(sites, sites.concatenate(neighbors), weights, axis_count)


def _make_ball_stencil(space: AnalyticSpace, sites: Sites, scale: float) -> Stencil:
    offsets, coefficients = make_ball_rule(space.dim)
    neighbors, frames = space.follow_geodesics(sites, scale * offsets)
    weights = build_block_diagonal(frames @ coefficients.T / scale)
    return Stencil(sites, neighbors, weights, frames.shape[1])


def _drop_empty_columns(matrix: Sparse) -> tuple[Array, Sparse]:
    """Return the indices of the columns that have an entry, and `matrix` with only those."""
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[matrix.indices] = True
    support = np.flatnonzero(is_used)
    new_indices = np.empty(matrix.shape[1], matrix.indices.dtype)
    new_indices[support] = np.arange(len(support))
    csr_arrays = matrix.data, new_indices[matrix.indices], matrix.indptr
    return support, sparse.csr_array(csr_arrays, (matrix.shape[0], len(support)))

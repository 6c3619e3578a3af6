"""Laplace's and Poisson's equations, and Tutte's embedding."""

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.geometry.adjacency import scatter_matrix
from meshkernels.learning.inputs import require_discrete
from meshkernels.linalg.poisson import solve_laplace
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.graph import Graph, make_unchecked_graph
from meshkernels.spaces.mesh import Mesh
from meshkernels.validation import as_float_array


def harmonic(space: DiscreteSpace, vertices: ArrayLike, values: ArrayLike) -> Array:
    """Solve Laplace's equation, `Δu = 0`, with `u = values` at `vertices`.

    Parameters
    ----------
    space : DiscreteSpace
        A mesh, a cloud or a graph.
    vertices : array_like of shape (n,)
        The indices of the fixed vertices.
    values : float or array_like of shape (n,) or (n, field_count)
        The values at those vertices.

    Returns
    -------
    ndarray of shape (vertex_count,) or (vertex_count, field_count)
        The field of minimum Dirichlet energy. NaN on a component with no fixed or Dirichlet vertex.

    Raises
    ------
    InputError
        If `values` has the wrong shape or is not finite, or one of `vertices` is unused, is on a
        Dirichlet boundary, or has two different values.
    """
    return _solve_dirichlet_problem(space, None, vertices, values)


def solve_poisson(
    space: DiscreteSpace, sources: ArrayLike, vertices: ArrayLike = (), values: ArrayLike = 0
) -> Array:
    """Solve Poisson's equation, `−Δu = sources`, with `u = values` at `vertices`.

    On a component with no fixed or Dirichlet vertex, the mean of `sources` is subtracted, and the
    mean of u is zero.

    Parameters
    ----------
    space : DiscreteSpace
        A mesh, a cloud or a graph.
    sources : array_like of shape (vertex_count,) or (vertex_count, field_count)
        The right-hand side, in the units of u per length squared.
    vertices : array_like of shape (n,)
        The indices of the fixed vertices.
    values : float or array_like of shape (n,) or (n, field_count)
        The values at those vertices.

    Returns
    -------
    ndarray
        The field u, with the shape of `sources`. NaN at an unused vertex.

    Raises
    ------
    InputError
        If `sources` or `values` has the wrong shape or is not finite, or one of `vertices` is
        unused, is on a Dirichlet boundary, or has two different values.
    """
    return _solve_dirichlet_problem(space, as_float_array(sources, "sources"), vertices, values)


def _solve_dirichlet_problem(
    space: DiscreteSpace, sources: Array | None, vertices: ArrayLike, values: ArrayLike
) -> Array:
    require_discrete(space)
    if np.ndim(vertices) != 1:
        raise InputError(f"vertices must be indices of shape (n,); got shape {np.shape(vertices)}")
    weights = space.locate(vertices).coordinates
    values = as_float_array(values, "values")
    field_shape = (values if sources is None else sources).shape[1:2]
    field_count = field_shape[0] if field_shape else 1
    loads = None
    if sources is not None:
        shape = (space.size, *field_shape)
        if sources.shape != shape or not np.isfinite(sources[space.used]).all():
            raise InputError(f"sources must be finite, of shape {shape}; got shape {sources.shape}")
        vertex_loads = space.mass[:, None] * np.nan_to_num(sources).reshape(-1, field_count)
        loads = space.prolongation.T @ vertex_loads
    shape = (weights.shape[0], *field_shape)
    if values.shape not in ((), shape) or not np.isfinite(values).all():
        raise InputError(f"values must be finite, of shape {shape}; got shape {values.shape}")
    if weights.nnz < weights.shape[0]:
        vertex = np.asarray(vertices)[np.diff(weights.indptr).argmin()]
        raise InputError(f"vertex {vertex} is unused or on a Dirichlet boundary; cannot fix it")
    fixed_rows = np.broadcast_to(values, shape).reshape(-1, field_count) / weights.data[:, None]
    fixed_values = np.full((space.pencil.size, field_count), np.nan)
    fixed_values[weights.indices] = fixed_rows
    has_conflict = (fixed_values[weights.indices] != fixed_rows).any(axis=1)
    if has_conflict.any():
        vertex = np.asarray(vertices)[has_conflict][0]
        raise InputError(f"vertex {vertex} is given two different values; expected one")
    field = space.prolongation @ solve_laplace(space.pencil, fixed_values, loads)
    field[~space.used] = np.nan
    return field.reshape(space.size, *field_shape)


def tutte_embedding(space: Mesh | Graph, outer: ArrayLike | None = None) -> Array:
    """Embed a mesh or a graph in the unit disk, with each inner vertex at its neighbors' mean.

    No face of a mesh with disk topology is flipped, and no edges of a 3-connected planar graph
    cross.

    Parameters
    ----------
    space : Mesh or Graph
        The mesh, whose edges get equal weights, or the graph.
    outer : array_like of shape (n,), optional
        The indices of the vertices to fix on the unit circle: those of one face, in order. By
        default, a mesh's longest boundary loop.

    Returns
    -------
    ndarray of shape (vertex_count, 2)
        The coordinates. NaN on a component with no `outer` vertex.

    Raises
    ------
    InputError
        If `space` is no mesh or graph, `outer` is omitted and there is no boundary, or `outer` has
        fewer than three vertices or repeats one.
    """
    if not isinstance(space, Mesh | Graph):
        raise InputError(f"space must be a mesh or a graph; got {space!r:.60}")
    if outer is None:
        if not isinstance(space, Mesh) or not len(space.rim):
            raise InputError(f"{space!r} has no boundary; pass the vertices of one face as outer=")
        outer = space.longest_rim
    sites = space.locate(outer)
    if isinstance(space, Graph):
        loop = space.get_vertex_weights(sites).indices
        graph = make_unchecked_graph(
            scatter_matrix(space.reduced_adjacency, space.free, space.size)
        )
    else:
        loop = space.representatives[np.asarray(outer)[sites.valid]]
        graph = Graph.from_edges(space.edges, size=space.size)
    if len(np.unique(loop)) < max(len(loop), 3):
        raise InputError(f"outer must list at least 3 vertices, each once; got {outer!r:.60}")
    lengths = np.ones(len(loop))
    if space.positions.size:
        lengths = np.linalg.norm(space.positions[loop] - space.positions[np.roll(loop, 1)], axis=1)
    angles = 2 * np.pi * np.cumsum(lengths) / lengths.sum()
    coordinates = harmonic(graph, loop, np.column_stack([np.cos(angles), np.sin(angles)]))
    return coordinates[space.representatives]

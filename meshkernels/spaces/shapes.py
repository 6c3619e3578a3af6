"""Meshes of simple shapes."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.memory import require_space_memory
from meshkernels.spaces.embedded import Boundary
from meshkernels.spaces.mesh import Mesh
from meshkernels.validation import as_count, as_positive


def icosphere(subdivisions: int = 3, radius: float = 1.0) -> Mesh:
    """Create a sphere by subdividing an icosahedron.

    Parameters
    ----------
    subdivisions : int, default 3
        The number of times that each face is split into four.
    radius : float, default 1.0
        The radius of the sphere, which is centered at the origin.

    Returns
    -------
    Mesh
        With `10 · 4^subdivisions + 2` nearly evenly spaced vertices.

    Raises
    ------
    InputError
        If `subdivisions` is negative, or `radius` is not positive.
    """
    # Imported lazily, as it takes 0.2 s and few jobs need it.
    import trimesh

    subdivisions = as_count(subdivisions, "subdivisions", 0)
    require_space_memory(10 * 4.0 ** min(subdivisions, 100) + 2)
    sphere = trimesh.creation.icosphere(subdivisions, as_positive(radius, "radius"))
    return Mesh(sphere.vertices, sphere.faces)


def rectangle(
    columns: int, rows: int, width: float = 1.0, height: float = 1.0, boundary: Boundary = "neumann"
) -> Mesh:
    """Create a regular grid in the plane z = 0, with a corner at the origin.

    Parameters
    ----------
    columns, rows : int
        The number of vertices along x and along y.
    width, height : float, default 1.0
        The extent along x and along y.
    boundary : {"neumann", "dirichlet"}, default "neumann"
        The boundary condition.

    Returns
    -------
    Mesh
        Vertex `i * rows + j` is in column i and row j.

    Raises
    ------
    InputError
        If `columns` or `rows` is less than 2.
    """
    require_space_memory(as_count(columns, "columns", 2) * as_count(rows, "rows", 2))
    x, y = np.linspace(0, width, columns), np.linspace(0, height, rows)
    vertices = np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)
    faces = triangulate_grid(np.arange(len(vertices)).reshape(columns, rows))
    return Mesh(vertices, faces, boundary)


def triangulate_grid(indices: Array) -> Array:
    """Return two triangles for each cell of a 2-D array of vertex indices."""
    a, b, c, d = indices[:-1, :-1], indices[1:, :-1], indices[1:, 1:], indices[:-1, 1:]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def l_shape(cells: int = 32, boundary: Boundary = "dirichlet") -> Mesh:
    """Create the L-shaped domain of three unit squares.

    Parameters
    ----------
    cells : int, default 32
        The number of grid cells along an edge of each square.
    boundary : {"neumann", "dirichlet"}, default "dirichlet"
        The boundary condition.

    Returns
    -------
    Mesh
        Its first Dirichlet eigenvalue converges to 9.6397….

    Raises
    ------
    InputError
        If `cells` is odd, or less than 2.
    """
    return _mesh_polygon([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)], cells, 1, boundary)


def isospectral_drums(cells: int = 32, boundary: Boundary = "dirichlet") -> tuple[Mesh, Mesh]:
    """Create the two isospectral domains of Gordon, Webb and Wolpert.

    Each consists of seven right triangles with legs of length 2.

    Parameters
    ----------
    cells : int, default 32
        The number of grid cells along each leg.
    boundary : {"neumann", "dirichlet"}, default "dirichlet"
        The boundary condition.

    Returns
    -------
    tuple of Mesh
        Two meshes whose discrete spectra are also equal.

    Raises
    ------
    InputError
        If `cells` is odd, or less than 2.
    """
    first = [(0, 0), (0, 1), (2, 3), (2, 2), (3, 2), (2, 1), (1, 1), (1, 0)]
    second = [(1, 0), (0, 1), (0, 2), (2, 2), (2, 3), (3, 2), (2, 1), (1, 1)]
    return _mesh_polygon(first, cells, 2, boundary), _mesh_polygon(second, cells, 2, boundary)


def _mesh_polygon(
    corners: list[tuple[int, int]], cells: int, scale: float, boundary: Boundary
) -> Mesh:
    """Triangulate a polygon on a square grid, whose diagonals alternate to follow its edges."""
    from matplotlib.path import Path

    if as_count(cells, "cells", 2) % 2:
        raise InputError(f"cells must be even, not {cells}")
    grid_size = cells * np.max(corners) + 1
    require_space_memory(float(grid_size) ** 2)
    grid_points = np.indices((grid_size, grid_size)).reshape(2, -1).T
    indices = np.arange(grid_size**2).reshape(grid_size, grid_size)
    faces = np.vstack([triangulate_grid(indices), triangulate_grid(indices[::-1])])
    # Of the two diagonals of each cell, select the one whose endpoints have an even x + y.
    faces = faces[(grid_points[faces].sum(axis=2) % 2).sum(axis=1) == 1]
    faces = faces[Path(corners).contains_points(grid_points[faces].mean(axis=1) / cells)]
    is_clockwise = np.linalg.det(grid_points[faces[:, 1:]] - grid_points[faces[:, :1]]) < 0
    faces[is_clockwise] = faces[is_clockwise, ::-1]
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(grid_points[used] * scale / cells, faces.reshape(-1, 3), boundary)

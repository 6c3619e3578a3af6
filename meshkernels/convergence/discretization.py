"""Discretizations of an analytic space."""

from typing import Any, NamedTuple

import numpy as np

from meshkernels.arrays import Sparse
from meshkernels.errors import InputError
from meshkernels.geometry.affinity import GRAPH_KINDS
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.cloud import PointCloud
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.neighbor_graph import NeighborGraph
from meshkernels.spaces.sites import Sites

FEM_METHODS = ("lumped", "consistent")
DISCRETISATIONS = (*FEM_METHODS, "cloud", *GRAPH_KINDS)


class DiscretizedSpace(NamedTuple):
    """A discrete space, its vertices' sites on the analytic one, and any consistent mass matrix."""

    space: DiscreteSpace
    sites: Sites
    consistent_mass: Sparse | None = None


def discretize_space(
    space: AnalyticSpace, method: str, size: int, seed: int, **options: Any
) -> DiscretizedSpace:
    """Return a mesh of about `size` vertices, or a cloud or a graph on `size` random points."""
    if method in FEM_METHODS:
        mesh = space.mesh(size)
        consistent_mass = mesh.consistent_mass if method == "consistent" else None
        return DiscretizedSpace(mesh, space.locate(mesh.data["points"]), consistent_mass)
    sites = space.locate(space.sample(size, np.random.default_rng([seed, size])))
    positions = sites.positions
    if isinstance(space, FlatTorus):
        basis_gram = space.basis @ space.basis.T
        if not np.allclose(basis_gram / basis_gram.diagonal(), np.eye(space.dim)):
            raise InputError(
                f"{method!r} requires a FlatTorus with orthogonal periods; "
                f"got {space.basis.tolist()}"
            )
        # The Clifford torus, a product of one circle per period, is an isometric embedding.
        positions = space.get_search_coordinates(sites) / (2 * np.pi)
    if method == "cloud":
        return DiscretizedSpace(PointCloud(positions, space.dim), sites)
    options = {name: value(size) if callable(value) else value for name, value in options.items()}
    defaults: dict[str, Any] = {"kind": method, "dim": space.dim, "volume": space.volume}
    return DiscretizedSpace(NeighborGraph(positions, **(defaults | options)), sites)

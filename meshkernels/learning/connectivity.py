"""Algebraic connectivity: the Fiedler pair, the sweep cut, and bounds on the eigenvalues."""

from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.learning.inputs import as_graph, require_discrete
from meshkernels.linalg.sparse import invert_permutation
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.validation import check_choice


class Fiedler(NamedTuple):
    """The second eigenpair of a Laplacian.

    Attributes
    ----------
    value : float
        The eigenvalue λ₂, which is zero if the space is disconnected.
    vector : ndarray of shape (vertex_count,)
        The eigenvector, with unit norm in the space's mass. NaN at an unused vertex.
    """

    value: float
    vector: Array


class Cut(NamedTuple):
    """A partition of the vertices into two sets, with Cheeger's bounds.

    Attributes
    ----------
    members : ndarray of bool, of shape (vertex_count,)
        The mask of the smaller set.
    conductance : float
        The total weight of the cut edges, divided by the volume or the size of that set.
    lower, upper : float
        Bounds on both `conductance` and the minimum conductance of any cut.
    """

    members: Array
    conductance: float
    lower: float
    upper: float


class Bounds(NamedTuple):
    """Bounds on the eigenvalues of `D − W`, from the degrees d of its n nodes.

    Attributes
    ----------
    second_at_most : float
        Fiedler's upper bound on the second eigenvalue, `n min(d) / (n − 1)`.
    largest_at_least : float
        Fiedler's lower bound on the largest eigenvalue, `n max(d) / (n − 1)`.
    anderson_morley : float
        An upper bound on the largest eigenvalue: the maximum of `dᵢ + dⱼ` over the edges.
    merris : float
        A tighter one: the maximum of `dᵢ` plus the weighted mean degree of its neighbors.
    """

    second_at_most: float
    largest_at_least: float
    anderson_morley: float
    merris: float


def fiedler(space: DiscreteSpace) -> Fiedler:
    """Compute the second eigenpair of a space's Laplacian.

    Parameters
    ----------
    space : DiscreteSpace
        A mesh, a cloud or a graph.

    Returns
    -------
    Fiedler
        The eigenvalue and its vector. On a disconnected space too, the vector is orthogonal to
        the constant mode of the entire space.

    Raises
    ------
    InputError
        If `space` is not discrete.
    """
    require_discrete(space)
    spectrum = space.spectrum(2)
    if spectrum.values[1] > 0:
        return Fiedler(float(spectrum.values[1]), spectrum.vectors[:, 1])
    constant_mode = space.prolongation.sum(axis=1)
    first, second = np.nan_to_num(spectrum.vectors).T @ (space.mass * constant_mode)
    return Fiedler(0.0, spectrum.vectors @ [-second, first] / np.hypot(first, second))


def sweep_cut(space: DiscreteSpace, by: Literal["volume", "size"] = "volume") -> Cut:
    """Find the threshold on the Fiedler vector whose cut has the minimum conductance.

    Parameters
    ----------
    space : DiscreteSpace
        A graph; or a mesh or a cloud, as the graph of its stiffness weights.
    by : {"volume", "size"}
        The measure of a set. "volume" sums the degrees, and `λ₂/2 ≤ φ ≤ √(2λ₂)` for the normalized
        Laplacian. "size" counts the nodes, and `λ₂/2 ≤ h ≤ √(2 max(d) λ₂)` for `D − W`.

    Returns
    -------
    Cut
        The smaller set, its conductance, and the bounds.

    Raises
    ------
    InputError
        If `space` is not discrete, or `by` is unknown.
    """
    check_choice(by, "by", ("volume", "size"))
    graph, node_indices = as_graph(space, "random_walk" if by == "volume" else "unnormalized")
    value, vector = fiedler(graph)
    order = np.argsort(vector, kind="stable")
    ranks = invert_permutation(order)
    edges = sparse.triu(graph.adjacency, 1, format="coo")
    # An edge is in the cut from the rank of its first endpoint until that of its second.
    entry_ranks, exit_ranks = np.sort(ranks[[edges.row, edges.col]], axis=0)
    entering_weights = np.bincount(entry_ranks, edges.data, graph.size)
    exiting_weights = np.bincount(exit_ranks, edges.data, graph.size)
    cut_weights = np.cumsum(entering_weights - exiting_weights)[:-1].clip(0)
    prefix_volumes = np.cumsum(graph.mass[order])[:-1]
    conductances = cut_weights / np.minimum(prefix_volumes, graph.volume - prefix_volumes)
    best_rank = conductances.argmin()
    is_prefix = ranks <= best_rank
    is_member = is_prefix if prefix_volumes[best_rank] <= graph.volume / 2 else ~is_prefix
    members = (node_indices >= 0) & is_member[node_indices]
    upper_bound = np.sqrt(2 * (graph.degrees / graph.mass).max() * value)
    return Cut(members, float(conductances[best_rank]), value / 2, float(upper_bound))


def eigenvalue_bounds(space: DiscreteSpace) -> Bounds:
    """Bound the second and the largest eigenvalue of `D − W` by the degrees, for any weights.

    Parameters
    ----------
    space : DiscreteSpace
        A graph; or a mesh or a cloud, as the graph of its stiffness weights.

    Returns
    -------
    Bounds
        The bounds of Fiedler, of Anderson and Morley, and of Merris.

    Raises
    ------
    InputError
        If `space` is not discrete, or has fewer than two nodes.
    """
    graph = as_graph(space, "unnormalized")[0]
    if graph.size < 2:
        raise InputError(f"space must have at least 2 nodes; got {graph.size}")
    degrees = graph.stiffness.diagonal()
    edges = sparse.coo_array(sparse.diags_array(degrees) - graph.stiffness)
    size_ratio = graph.size / (graph.size - 1)
    mean_neighbor_degrees = (edges @ degrees) / np.where(degrees > 0, degrees, 1)
    edge_degrees = (degrees[edges.row] + degrees[edges.col])[edges.data > 0]
    return Bounds(
        second_at_most=float(size_ratio * degrees.min()),
        largest_at_least=float(size_ratio * degrees.max()),
        anderson_morley=float(edge_degrees.max(initial=0)),
        merris=float((degrees + mean_neighbor_degrees).max()),
    )

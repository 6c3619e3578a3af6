"""Manifold regularization's penalties `fᵀ P f`, for the values f at a space's unknowns."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError
from meshkernels.geometry.adjacency import scale_weights
from meshkernels.geometry.neighbors import NeighborSearch
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import multiply_block
from meshkernels.parallel.threads import make_slices
from meshkernels.progress import track_progress

_MAX_TANGENT_DIMENSION = 6
_MAX_CHUNK_ENTRIES = 2**22


class Penalty:
    """`P = Aᵀ metric A`, where A applies `factors` in order. The default `metric` is I."""

    def __init__(self, factors: Sequence[Sparse], metric: Sparse | None = None) -> None:
        # A bandwidth-reducing order makes each product several times faster.
        pattern = factors[0] if metric is None else metric
        self.order = order = csgraph.reverse_cuthill_mckee(pattern, symmetric_mode=True)
        self._factors = [factor[order][:, order] for factor in factors]
        self._metric = None if metric is None else metric[order][:, order]

    def compute_energies(self, fields: Array) -> Array:
        """Return the lower triangle of `fieldsᵀ P fields`, overwriting `fields` (in `order`)."""
        chunks = make_slices(fields.shape[1], 64)
        for columns in track_progress(chunks, "Penalty"):
            block = fields[:, columns]
            for factor in self._factors:
                block = multiply_block(factor, block)
            fields[:, columns] = block
        if self._metric is None:
            return fields.T @ fields
        energies = np.zeros((fields.shape[1],) * 2)
        for columns in chunks:
            product = multiply_block(self._metric, fields[:, columns])
            energies[columns.start :, columns] = fields[:, columns.start :].T @ product
        return energies


def make_laplacian_penalty(pencil: Pencil, power: int, scale: Array) -> Penalty:
    """Return `L (S⁻¹L)^(power−1)`, for the stiffness L, on values `scale` times the unknowns.

    S is the mass, scaled so that its mean is that of L's diagonal: on a graph of data, the degrees.
    """
    mass = pencil.mass * (pencil.stiffness.diagonal().mean() or 1) / pencil.mass.mean() / scale**2
    stiffness = scale_weights(pencil.stiffness, 1 / scale)
    # An even power is a sum of squares, and its last factor has only the square root of S.
    exponents = np.minimum((power - 1) / 2 - np.arange(power // 2), 1)
    factors = [
        sparse.diags_array(mass**-exponent, format="csr") @ stiffness for exponent in exponents
    ]
    return Penalty(factors, stiffness if power % 2 else None)


def build_hessian_operator(points: Array, dim: int, neighbor_count: int) -> Sparse:
    """Return the matrix H whose rows estimate the tangential second derivatives at each point.

    A quadratic is fitted to each point's neighbors in their tangent space, so `‖H f‖²` vanishes for
    functions that are linear along the manifold. The unit of length is the median neighbor radius.
    """
    dim = min(dim, _MAX_TANGENT_DIMENSION)
    first_axes, second_axes = np.triu_indices(dim)
    term_count = len(first_axes)
    neighbor_count = max(neighbor_count, 2 * (1 + dim + term_count))
    if neighbor_count > len(points):
        raise InputError(
            f"penalty='hessian' in {dim} dimensions requires at least {neighbor_count} points; "
            f"got {len(points)}"
        )
    distances, neighbor_indices = NeighborSearch(points).find_nearest(points, neighbor_count)
    radius = np.median(distances[:, -1]) or 1.0
    # With these, the norm of the quadratic's coefficients is the Hessian's Frobenius norm.
    divisors = np.where(first_axes == second_axes, 2, np.sqrt(2))
    stencils = np.empty((len(points), term_count, neighbor_count))
    chunk_size = 1 + _MAX_CHUNK_ENTRIES // (neighbor_count * max(points.shape[1], term_count))
    for chunk in make_slices(len(points), chunk_size):
        offsets = (points[neighbor_indices[chunk]] - points[chunk, None]) / radius
        offsets -= offsets.mean(axis=1, keepdims=True)
        left_vectors, singular_values, _ = np.linalg.svd(offsets, full_matrices=False)
        tangent = left_vectors[:, :, :dim] * singular_values[:, None, :dim]
        quadratic = tangent[:, :, first_axes] * tangent[:, :, second_axes] / divisors
        affine_basis = np.linalg.qr(np.dstack([np.ones((*tangent.shape[:2], 1)), tangent])).Q
        quadratic -= affine_basis @ (affine_basis.mT @ quadratic)
        normal_matrices = quadratic.mT @ quadratic + 1e-6 * np.eye(term_count)
        stencils[chunk] = np.linalg.solve(normal_matrices, quadratic.mT)
    indices = np.broadcast_to(neighbor_indices[:, None], stencils.shape).ravel()
    indptr = np.arange(0, stencils.size + 1, neighbor_count)
    return sparse.csr_array((stencils.ravel(), indices, indptr), (len(indptr) - 1, len(points)))

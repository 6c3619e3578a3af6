"""Solves with the covariance matrix of the observations, `Σ = K + diag(noise_variances)`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Seed, Sparse
from meshkernels.jit import jit_fastmath
from meshkernels.kernels.operator import CovarianceOperator
from meshkernels.kernels.sampler import Sampler, add_samplers
from meshkernels.linalg.sparse import make_identity_columns
from meshkernels.parallel.threads import make_slices, parallel_map, parallel_map_after_first
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.sites import Sites
from meshkernels.spaces.stencil import Stencil

MAX_CHUNK_ENTRIES = 2**23
"""The size of the temporary arrays for a chunk of targets: 64 MB."""
# Stencil centers in a chunk whose covariance is a dense matrix, or is read from a sparse one.
_MAX_DENSE_CHUNK_SIZE = 2**17
_SPARSE_CHUNK_SIZE = 16_384
# Sites in that dense matrix. On an analytic space its cost is per entry, and centers share no site.
_MAX_DISCRETE_CHUNK_SITES = 1024
_MAX_ANALYTIC_CHUNK_SITES = 192


class CovarianceSolver(ABC):
    """One method to solve with Σ, for observations at `sites`."""

    name: ClassVar[str]
    """The value of `engine` that selects it. Saved models store it."""
    log_determinant: float

    def __init__(self, kernel: CovarianceOperator, sites: Sites, noise_variances: Array) -> None:
        self.kernel = kernel
        self.sites = sites
        self.noise_variances = noise_variances
        self._prepare()
        self._factor()

    @abstractmethod
    def _prepare(self) -> None:
        """Compute what depends on the kernel and the sites alone."""

    @abstractmethod
    def _factor(self) -> None:
        """Compute what depends on the noise, and `log_determinant`."""

    def with_noise(self, noise_variances: Array) -> Self:
        """Return the solver for other noise variances, which reuses the kernel's entries."""
        solver = copy.copy(self)
        solver.noise_variances = noise_variances
        solver._factor()
        return solver

    @abstractmethod
    def solve(self, rhs: Array) -> Array:
        """Return `Σ⁻¹ rhs`, for `rhs` (observation_count, column_count)."""

    def compute_quadratic_form(self, columns: Array) -> Array:
        """Return `columnsᵀ Σ⁻¹ columns`."""
        return columns.T @ self.solve(columns)

    @abstractmethod
    def compute_inverse_diagonal(self) -> Array:
        """Return the diagonal of `Σ⁻¹`."""

    def compute_inverse_columns(self, indices: Array) -> Array:
        """Return those columns of `Σ⁻¹`, as accurately as its diagonal."""
        return self.solve(make_identity_columns(indices, len(self.sites)))

    @abstractmethod
    def compute_covariances(self, stencil: Stencil) -> Array:
        """Return `k(x, x) − k(x, X) Σ⁻¹ k(X, x)` for the functionals x at each stencil center."""

    def sample_prior(
        self, targets: Sites, count: int, rng: Seed, field_count: int = 1
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Yield chunks of joint prior samples of the observations and the field at `targets`."""
        observation_count = len(self.sites)
        field = self.kernel.make_sampler(self.sites.concatenate(targets))
        shape = field.site_count, observation_count
        noise_root = sparse.diags_array(np.sqrt(self.noise_variances), shape=shape)
        sampler = add_samplers([field, Sampler(*shape, noise_root.dot)])
        for chunk, samples in sampler.sample_chunks(count, np.random.default_rng(rng), field_count):
            yield chunk, samples[:observation_count], samples[observation_count:]


def split_centers(stencil: Stencil, max_chunk_size: int) -> list[Array]:
    """Return the indices of the stencil's centers, in chunks that are close on the space."""
    order = stencil.centers.space.get_traversal_order(stencil.centers)
    return [order[chunk] for chunk in make_slices(len(order), max(max_chunk_size, 1))]


def allocate_covariances(stencil: Stencil) -> Array:
    """Return zeros of shape (center_count, component_count, component_count)."""
    return np.zeros((len(stencil), stencil.component_count, stencil.component_count))


def compute_prior_covariances(kernel: CovarianceOperator, stencil: Stencil) -> Array:
    """Return `k(x, x)` for the functionals x at each stencil center."""
    weights = stencil.weights
    if weights is None:
        return kernel.diagonal(stencil.sites)[:, None, None]
    covariances = allocate_covariances(stencil)

    def fill_from_dense(indices: Array) -> None:
        local = stencil[indices]
        assert local.weights is not None
        csr_arrays = local.weights.indptr.astype(int), local.weights.indices.astype(int)
        block = allocate_covariances(local)
        gram = np.ascontiguousarray(kernel.evaluate(local.sites))
        _project_gram(gram, *csr_arrays, local.weights.data, block)
        covariances[indices] = block

    def fill_from_sparse(entries: Sparse, chunk: slice) -> None:
        components = [weights[rows] for rows in stencil.get_row_slices(chunk)]
        for index, component in enumerate(components):
            product = component @ entries
            sums = [product.multiply(other).sum(axis=1) for other in components]
            covariances[chunk, index] = np.column_stack(sums)

    # Each dense matrix traverses the factor to its root, which does not scale to a large mesh.
    row_slices = stencil.get_row_slices(slice(0, len(stencil)))
    pattern: Sparse = sum(abs(weights[rows]) for rows in row_slices)
    entries = kernel.selected(stencil.sites, pattern)
    if entries is None:
        parallel_map_after_first(fill_from_dense, _split_by_site_count(stencil))
    else:
        chunks = make_slices(len(stencil), _SPARSE_CHUNK_SIZE)
        parallel_map(partial(fill_from_sparse, entries), chunks)
    return covariances


def _split_by_site_count(stencil: Stencil) -> list[Array]:
    """Return chunks of nearby centers that each read a bounded number of sites."""
    is_analytic = isinstance(stencil.centers.space, AnalyticSpace)
    max_site_count = _MAX_ANALYTIC_CHUNK_SITES if is_analytic else _MAX_DISCRETE_CHUNK_SITES
    pending = split_centers(stencil, _MAX_DENSE_CHUNK_SIZE)
    chunks = []
    while pending:
        indices = pending.pop()
        site_count = len(stencil[indices].sites)
        if site_count <= max_site_count or len(indices) == 1:
            chunks.append(indices)
        else:
            pending += np.array_split(indices, min(site_count // max_site_count + 1, len(indices)))
    return chunks


@jit_fastmath
def _project_gram(gram: Array, indptr: Array, indices: Array, data: Array, out: Array) -> None:
    """Write the diagonal blocks of `W gram Wᵀ` to `out`, for the CSR arrays of W."""
    center_count, component_count, _ = out.shape
    for center in range(center_count):
        for first in range(component_count):
            for second in range(first + 1):
                row, column = center * component_count + first, center * component_count + second
                total = 0.0
                for left in range(indptr[row], indptr[row + 1]):
                    gram_row = gram[indices[left]]
                    product = 0.0
                    for right in range(indptr[column], indptr[column + 1]):
                        # Unsigned indices skip Numba's checks for negative ones.
                        entry = np.uint64(right)
                        product += gram_row[np.uint64(indices[entry])] * data[entry]
                    total += data[left] * product
                out[center, first, second] = out[center, second, first] = total


def multiply_by_transpose(factors: Array) -> Array:
    """Return `A Aᵀ` for each matrix A in a stack."""
    return np.einsum("nic,njc->nij", factors, factors)

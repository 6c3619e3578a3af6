"""The products with a covariance function k that inference needs, at sites that are all valid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import InputError
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.kernels.sampler import Sampler, make_dense_sampler, make_vecchia_sampler
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import make_slices, parallel_map_after_first
from meshkernels.spaces.sites import Sites

MAX_DENSE_POINTS = 12_000
"""The largest Gram matrix that is factored whole: 1.2 GB."""
_MAX_CHUNK_ENTRIES = 2**24
_DIAGONAL_CHUNK_SIZE = 128
# The response points in a block of a Vecchia sampler, and its conditioning depth in spacings.
_SAMPLER_BLOCK_SIZE = 400
_SAMPLER_DEPTH = 5


class CovarianceOperator(ABC):
    """A subclass implements `evaluate`, and overrides any product that it can compute faster."""

    @abstractmethod
    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        """Evaluate the covariance between valid sites.

        Parameters
        ----------
        x : Sites
            The rows' sites. Their coordinates are `x.positions`.
        y : Sites, optional
            The columns' sites; by default, `x`.

        Returns
        -------
        ndarray of shape (len(x), len(y))
            `k(x, y)`, as a new array.
        """

    def diagonal(self, x: Sites) -> Array:
        """Evaluate the variance at valid sites.

        Parameters
        ----------
        x : Sites
            The sites.

        Returns
        -------
        ndarray of shape (len(x),)
            `k(xᵢ, xᵢ)` for each site.
        """
        chunks = make_slices(len(x), _DIAGONAL_CHUNK_SIZE)
        return np.concatenate([self.evaluate(x[chunk]).diagonal() for chunk in chunks])

    @property
    def width(self) -> int:
        """The feature count, if the kernel has the form `F(x) F(y)ᵀ`; otherwise zero."""
        return 0

    def features(self, x: Sites) -> Array:
        """Evaluate the feature map F of a kernel of the form `F(x) F(y)ᵀ`.

        Parameters
        ----------
        x : Sites
            Valid sites.

        Returns
        -------
        ndarray of shape (len(x), width)
            `F(x)`.

        Raises
        ------
        InputError
            If the kernel has no feature map.
        """
        raise InputError("this kernel has no feature matrix; give it modes=k, or use Inducing")

    def coarsen_outside(self, x: Sites, radius: float) -> CovarianceOperator:
        """Return a cheaper approximation at `x`, whose errors are smooth enough to cancel there.

        The mesh keeps its resolution within about `radius` edges of each site.
        """
        return self

    def selected(self, x: Sites, reach: Sparse) -> Sparse | None:
        """Evaluate the covariance on a sparsity pattern, where that is faster than in blocks.

        Parameters
        ----------
        x : Sites
            Valid sites.
        reach : sparse array of shape (row_count, len(x))
            Two sites are in the pattern if some row has an entry for both.

        Returns
        -------
        sparse array of shape (len(x), len(x)) or None
            Those entries of `k(x, x)`, or None if the kernel has no such method.
        """
        return None

    def compute_gram_matrices(self, groups: Sequence[Sites]) -> Array:
        """Return the Gram matrix of each of several equally large groups, (group_count, n, n)."""
        return np.array(parallel_map_after_first(self.evaluate, groups))

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        """Return `k(x, y) @ vectors`, for `vectors` (len(y), column_count)."""
        order = x.space.get_traversal_order(x)
        product = np.empty((len(x), vectors.shape[1]))
        for chunk in _split_rows(x, len(y)):
            product[order[chunk]] = self.evaluate(x[order[chunk]], y) @ vectors
        return product

    def compute_explained_variance(self, x: Sites, y: Sites, whitener: Array) -> Array:
        """Return the squared norm of each row of `k(x, y) @ whitener`."""
        order = x.space.get_traversal_order(x)
        variances = np.empty(len(x))
        for chunk in _split_rows(x, len(y)):
            whitened = self.matmul(x[order[chunk]], y, whitener)
            variances[order[chunk]] = np.einsum("ij,ij->i", whitened, whitened)
        return variances

    def make_sampler(self, x: Sites) -> Sampler:
        """Return a linear map from white noise to samples at `x`."""
        if len(x) > MAX_DENSE_POINTS:
            tree = ClusterTree(x.space.get_search_coordinates(x))
            blocks = tree.build_blocks(_SAMPLER_BLOCK_SIZE, _SAMPLER_DEPTH)
            return make_vecchia_sampler(lambda indices: self.evaluate(x[indices]), blocks)
        require_memory(32 * len(x) ** 2, f"sampling at {len(x):,} points", "use fewer points")
        return make_dense_sampler(self.evaluate(x))


class FeatureOperator(CovarianceOperator):
    """`k(x, y) = F(x) F(y)ᵀ`. A subclass implements `width` and `features`."""

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        features = self.features(x)
        return features @ (features if y is None else self.features(y)).T

    def diagonal(self, x: Sites) -> Array:
        chunks = _split_rows(x, self.width)
        return np.concatenate([(self.features(x[chunk]) ** 2).sum(axis=1) for chunk in chunks])

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        chunks = _split_rows(y, self.width)
        coefficients = sum(self.features(y[chunk]).T @ vectors[chunk] for chunk in chunks)
        return self._combine_features(x, np.asarray(coefficients))

    def make_sampler(self, x: Sites) -> Sampler:
        return Sampler(len(x), self.width, lambda noise: self._combine_features(x, noise))

    def _combine_features(self, x: Sites, coefficients: Array) -> Array:
        chunks = _split_rows(x, self.width)
        return np.vstack([self.features(x[chunk]) @ coefficients for chunk in chunks])


def _split_rows(x: Sites, column_count: int) -> list[slice]:
    return make_slices(len(x), max(1, _MAX_CHUNK_ENTRIES // column_count))

"""Kernels on a mesh whose triangles are too large for the length scale."""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import TooLargeError
from meshkernels.kernels.backends.base import SpectralSum
from meshkernels.kernels.sampler import Sampler
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import transfer_sites
from meshkernels.spaces.mesh import Mesh
from meshkernels.spaces.sites import Sites

_MAX_VERTEX_COUNT = 1_000_000
_MAX_LENGTHSCALES_PER_EDGE = 5


def refine_for_lengthscale(space: Space, lengthscale: float) -> Space:
    """Return `space`, or a refinement if it is a mesh that is too coarse for `lengthscale`."""
    if np.isinf(lengthscale) or not isinstance(space, Mesh) or not space.positions.size:
        return space
    if space.typical_edge <= _MAX_LENGTHSCALES_PER_EDGE * lengthscale:
        return space
    min_edge_length = space.edge_for(_MAX_VERTEX_COUNT)
    if lengthscale < min_edge_length:
        raise TooLargeError(
            f"lengthscale={lengthscale:.4g} is shorter than the mesh's edges, "
            f"{space.typical_edge:.4g}, and resolving it would exceed the limit of "
            f"{_MAX_VERTEX_COUNT:,} vertices; increase it, check its units, or pass refine=False"
        )
    return space.refined(max(lengthscale / 3, min_edge_length))


class RefinedSum(SpectralSum):
    """A spectral sum on `refined_space`, evaluated at sites of the mesh that it refines."""

    def __init__(self, spectral_sum: SpectralSum, refined_space: Space) -> None:
        self._sum = spectral_sum
        self._refined_space = refined_space

    def _transfer_sites(self, x: Sites) -> Sites:
        return transfer_sites(x, self._refined_space)

    @property
    def mean_variance(self) -> float:
        return self._sum.mean_variance

    def evaluate(self, x: Sites, y: Sites | None = None) -> Array:
        columns = None if y is None else self._transfer_sites(y)
        return self._sum.evaluate(self._transfer_sites(x), columns)

    def diagonal(self, x: Sites) -> Array:
        return self._sum.diagonal(self._transfer_sites(x))

    def matmul(self, x: Sites, y: Sites, vectors: Array) -> Array:
        return self._sum.matmul(self._transfer_sites(x), self._transfer_sites(y), vectors)

    def make_sampler(self, x: Sites) -> Sampler:
        return self._sum.make_sampler(self._transfer_sites(x))

"""Gram matrices and their products, for a `Kernel` on sites or a scikit-learn kernel on rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from meshkernels.arrays import Array
from meshkernels.kernels.base import Kernel
from meshkernels.parallel.threads import limit_blas_threads, make_slices, parallel_map
from meshkernels.progress import track_progress
from meshkernels.validation import as_float_array

COLUMN_BLOCK_SIZE = 128
_MAX_CHUNK_ENTRIES = 2**20


@dataclass(frozen=True)
class Gram:
    """A `Kernel`, a function `k(X, Y)`, or a scikit-learn kernel's name with its `gamma`."""

    kernel: str | Callable[[Array, Array], Array] | Kernel
    gamma: float | None

    def evaluate(self, x: Any, y: Any) -> Array:
        """Return the matrix `k(x, y)`."""
        if isinstance(self.kernel, Kernel):
            return self.kernel.evaluate(x, y)
        if callable(self.kernel):
            return as_float_array(self.kernel(x, y), "the kernel's values")
        if self.kernel == "rbf":
            # Distances come from inner products, which cancel when the data have a large offset.
            x = x - y[0]
            y = y - y[0]
        return pairwise_kernels(x, y, self.kernel, filter_params=True, gamma=self.gamma)

    def matmul(self, x: Any, y: Any, vectors: Array, progress_label: str | None = None) -> Array:
        """Return `k(x, y) @ vectors`, skipping the trailing zeros of triangular `vectors`."""
        product = np.empty((len(x), vectors.shape[1]))
        blocks = [
            (slice(np.flatnonzero(vectors[:, columns].any(axis=1)).max(initial=0) + 1), columns)
            for columns in make_slices(vectors.shape[1], COLUMN_BLOCK_SIZE)
        ]
        if isinstance(self.kernel, Kernel):
            for support, columns in track_progress(blocks, progress_label):
                product[:, columns] = self.kernel.matmul(x, y[support], vectors[support, columns])
            return product

        def multiply_chunk(rows: slice) -> None:
            matrix = self.evaluate(x[rows], y)
            for support, columns in blocks:
                np.matmul(matrix[:, support], vectors[support, columns], out=product[rows, columns])

        chunks = make_slices(len(x), 1 + _MAX_CHUNK_ENTRIES // len(y))
        if callable(self.kernel):
            # A user's function need not be thread-safe.
            for rows in track_progress(chunks, progress_label):
                multiply_chunk(rows)
        else:
            with limit_blas_threads(len(chunks) > 1):
                parallel_map(multiply_chunk, chunks, progress_label)
        return product

"""Linear maps from white noise to samples of a field."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from meshkernels.arrays import Array
from meshkernels.linalg.vecchia import VecchiaBlocks, VecchiaFactor, factor_covariance
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import make_slices, prefetch_map
from meshkernels.progress import track_progress
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_count

_MAX_CHUNK_ENTRIES = 2**21
_MIN_CHUNK_COLUMNS = 32
# Repeated points and very smooth fields make a block singular without this relative jitter.
_JITTER = 1e-9


class Sampler(NamedTuple):
    """A matrix X (site_count, noise_size) with `X Xᵀ = K`. `apply` returns a new `X @ noise`."""

    site_count: int
    noise_size: int
    apply: Callable[[Array], Array]

    def scale_rows(self, factors: Array) -> Sampler:
        """Return the sampler of the field times `factors`, (site_count,) or (1,)."""

        def apply(noise: Array) -> Array:
            samples = self.apply(noise)
            samples *= factors[:, None]
            return samples

        return self._replace(apply=apply)

    def sample_chunks(
        self, count: int, rng: np.random.Generator, field_count: int = 1
    ) -> Iterator[tuple[slice, Array]]:
        """Yield slices of `range(count)`, each with `field_count` columns for each sample.

        The first samples are the same for any `count`.
        """
        column_count = _MAX_CHUNK_ENTRIES // max(self.noise_size, self.site_count)
        chunks = make_slices(count, math.ceil(max(column_count, _MIN_CHUNK_COLUMNS) / field_count))
        shapes = [(field_count * (chunk.stop - chunk.start), self.noise_size) for chunk in chunks]
        noises = prefetch_map(rng.standard_normal, shapes)
        for chunk, noise in zip(track_progress(chunks, "Sampling"), noises, strict=True):
            yield chunk, self.apply(noise.T)


def allocate_samples(count: int, sites: Sites, *field_shape: int) -> Array:
    """Return an array (count, len(sites), *field_shape) that is NaN at the invalid sites."""
    shape = as_count(count, "n"), len(sites), *field_shape
    hint = "request fewer at a time, with one rng"
    require_memory(8 * math.prod(shape), f"{count:,} samples", hint)
    samples = np.empty(shape)
    samples[:, ~sites.valid] = np.nan
    return samples


def make_dense_sampler(gram: Array) -> Sampler:
    """Sample by a pivoted Cholesky factor, which a singular `gram` has too. It is overwritten."""
    lower, pivots, rank, _ = lapack.dpstrf(gram.T, lower=True, overwrite_a=True)
    root = np.tril(lower[:, :rank])[np.argsort(pivots)]
    return Sampler(len(root), rank, lambda noise: root @ noise)


def make_vecchia_sampler(compute_gram: Callable[[Array], Array], blocks: VecchiaBlocks) -> Sampler:
    """Sample each block given its conditioning set. `compute_gram` takes point indices."""
    point_count = int(blocks.point_indices.max()) + 1
    byte_count = 10 * point_count * blocks.point_indices.shape[1]
    require_memory(byte_count, f"sampling at {point_count:,} points", "use fewer points")

    def factor_block(block: int) -> Array:
        gram = compute_gram(blocks.point_indices[block])
        return factor_covariance(gram, np.full(len(gram), _JITTER * (gram.diagonal().max() or 1)))

    return Sampler(point_count, point_count, VecchiaFactor(blocks, factor_block).unwhiten)


def add_samplers(samplers: list[Sampler]) -> Sampler:
    """Return the sampler of a sum of independent fields."""
    offsets = np.cumsum([sampler.noise_size for sampler in samplers])

    def apply(noise: Array) -> Array:
        terms = zip(samplers, np.split(noise, offsets[:-1]), strict=True)
        return np.asarray(sum(sampler.apply(term_noise) for sampler, term_noise in terms))

    return Sampler(samplers[0].site_count, int(offsets[-1]), apply)

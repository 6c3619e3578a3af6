"""Matrix functions of a pencil by Chebyshev series, with a single factor in memory."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import fft

from meshkernels.arrays import Array, Sparse
from meshkernels.linalg.eigen.spectral_transforms import factor_shifted, make_mass_operator
from meshkernels.linalg.pencil import Pencil

_NODE_COUNT = 4096
_TRUNCATION_TOLERANCE = 1e-9


def apply_spectral_functions(
    pencil: Pencil,
    consistent_mass: Sparse | None,
    functions: Sequence[Callable[[Array], Array]],
    scale: float,
    block: Array,
) -> list[Array]:
    """Return `Φ f(Λ) Φᵀ block` for each of `functions`, which vary over eigenvalues near `scale`.

    Each is `s` times a Chebyshev series in `s = 1 / (λ + σ)`. With σ the geometric mean of `scale`
    and the largest eigenvalue, the degree grows only as the fourth root of their ratio.
    """
    # A consistent mass is at least a quarter of the barycentric one.
    max_eigenvalue = max(pencil.max_eigenvalue_bound * (1 if consistent_mass is None else 8), scale)
    shift = float(np.sqrt(scale * max_eigenvalue))
    lower = 1 / (max_eigenvalue + shift)
    upper = 1 / shift
    center = (upper + lower) / 2
    radius = (upper - lower) / 2
    nodes = center + radius * np.cos(np.pi * (np.arange(_NODE_COUNT) + 0.5) / _NODE_COUNT)
    series = fft.dct([function(1 / nodes - shift) / nodes for function in functions]) / _NODE_COUNT
    series[:, 0] /= 2
    thresholds = _TRUNCATION_TOLERANCE * np.abs(series).max(axis=1, keepdims=True)
    max_degree = np.flatnonzero((np.abs(series) > thresholds).any(axis=0))[-1]

    factor = factor_shifted(pencil, consistent_mass, shift)
    apply_mass = make_mass_operator(pencil, consistent_mass)
    previous = np.zeros(block.shape)
    current = factor.solve(block)
    results = [coefficient * current for coefficient in series[:, 0]]
    for degree in range(1, max_degree + 1):
        # T₁ = x T₀, and then Tₖ = 2x Tₖ₋₁ − Tₖ₋₂.
        product = (factor.solve(apply_mass(current)) - center * current) * (min(degree, 2) / radius)
        previous, current = current, product - previous
        for result, coefficient in zip(results, series[:, degree], strict=True):
            result += coefficient * current
    return results

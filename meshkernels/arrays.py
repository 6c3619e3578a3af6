"""Array type aliases, and read-only views."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

type Array = NDArray[Any]
type Sparse = sparse.csr_array
type Seed = int | np.random.Generator | None


def as_read_only(array: Array) -> Array:
    """Return a contiguous read-only view, so that Numba compiles only one specialization."""
    return freeze_array(np.ascontiguousarray(array).view())


def freeze_array(array: Array) -> Array:
    """Make `array` read-only, so that cached results derived from it stay valid."""
    array.flags.writeable = False
    return array

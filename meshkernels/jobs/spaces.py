"""The spaces that a job can be given: a file, or the name of an analytic one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.io.files import load
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.embedded import Boundary
from meshkernels.spaces.flat_torus import FlatTorus
from meshkernels.spaces.sphere import Circle, Sphere
from meshkernels.spaces.torus import Torus

NAMED_SPACES: dict[str, Callable[[], AnalyticSpace]] = {
    "circle": Circle,
    "sphere": Sphere,
    "torus": Torus,
    "flat-torus": lambda: FlatTorus(np.eye(2)),
}


def open_space(
    source: Path, boundary: Boundary, dim: int, load_options: dict[str, Any]
) -> AnalyticSpace | DiscreteSpace:
    """Return the analytic space of that name, or else load that file with `load_options`."""
    if str(source) in NAMED_SPACES:
        return NAMED_SPACES[str(source)]()
    return load(source, boundary, dim=dim, **load_options)


def get_output_space(space: AnalyticSpace | DiscreteSpace) -> tuple[DiscreteSpace, Array | None]:
    """Return the space on which results are saved, and its vertices as points of `space`."""
    if isinstance(space, DiscreteSpace):
        return space, None
    mesh = space.mesh()
    return mesh, mesh.data["points"]

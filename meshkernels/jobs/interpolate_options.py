"""The options of the main job."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from meshkernels.errors import InputError
from meshkernels.gp.settings import EngineName, LikelihoodName
from meshkernels.io.observation_columns import Selection
from meshkernels.linalg.cholesky.factor import Solver
from meshkernels.spaces.embedded import Boundary

GLOBE = "sphere"


@dataclass(frozen=True)
class Options:
    """The command's options of the same names. An array is one of the scan's, or a map's file."""

    load_options: dict[str, Any] = field(default_factory=dict)
    """Passed to `load`."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Passed to the kernel; in a sum, to its surface part."""
    value: tuple[str, ...] = ()
    error: tuple[str, ...] = ()
    position: tuple[str, ...] = ()
    normal: tuple[str, ...] = ()
    decimal: str | None = None
    sheet: str | None = None
    nodata: tuple[str, ...] = ()
    valid_range: tuple[float, float] | None = None
    kernel: Literal["auto", "surface", "euclidean", "sum", "best"] = "auto"
    likelihood: LikelihoodName = "auto"
    transform: Literal["auto", "none", "log", "logit"] = "auto"
    local_variance: Literal["auto", "on", "off"] = "auto"
    noise_std: float | None = None
    engine: EngineName = "auto"
    solver: Solver = "builtin"
    max_distance: float | None = None
    skip_far: bool = False
    boundary: Boundary = "neumann"
    extend_boundary: bool = True
    dim: int = 2
    refined: bool = True
    mask: str | None = None
    stretch: str | None = None
    covariate: tuple[str, ...] = ()
    region: tuple[str, ...] = ()
    truth: tuple[str, ...] = ()
    level: float = 0.95
    above: float | None = None
    below: float | None = None
    gradient: bool = False
    gradient_scale: float | None = None
    samples: int = 0
    suggest: int = 0
    model: Path | None = None
    radius: float | None = None
    grid: float | None = None
    bounds: tuple[float, ...] | None = None

    @property
    def map_paths(self) -> list[Path]:
        """The arrays' names, as paths that may exist."""
        names = self.mask, self.stretch, *self.covariate, *self.region, *self.truth
        return [Path(name) for name in names if name]

    @property
    def has_threshold(self) -> bool:
        """Whether a probability is requested."""
        return (self.above, self.below) != (None, None)

    @property
    def sets_surface_kernel(self) -> bool:
        """Whether any argument of the Matérn kernel along the surface is given."""
        return (
            any(value is not None for value in (*self.parameters.values(), self.stretch))
            or self.solver != Options.solver
            or not self.extend_boundary
        )

    def make_selection(self, lonlat: bool) -> Selection:
        """Return the selected columns of the observations."""
        return Selection(self.value, self.error, self.position, self.normal, lonlat)

    def reject(self, names: list[str], reason: str) -> None:
        """Raise an error that ends in `reason` if one of these options is not at its default."""
        for name in names:
            if getattr(self, name) != getattr(Options, name):
                raise InputError(f"--{name.replace('_', '-')} {reason}")

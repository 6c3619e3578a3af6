"""From a scan, or the name of an analytic space, to its eigenfunctions."""

from pathlib import Path
from typing import Any

from meshkernels.io.files import check_destination, check_format, save
from meshkernels.io.spectra import save_spectrum
from meshkernels.jobs.spaces import get_output_space, open_space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.embedded import Boundary
from meshkernels.spaces.spectrum import Mass, Spectrum

_DEFAULT_MODE_COUNT = 20


def compute_modes(
    source: Path,
    count: int | None,
    output: Path | None,
    mass: Mass,
    boundary: Boundary,
    dim: int,
    load_options: dict[str, Any],
) -> Spectrum:
    """Return the first `count` eigenpairs; by default 20, or all if the space has fewer.

    An `.npz` output of a discrete space is a spectrum that `load_spectrum` reads. Any other holds
    the geometry with the arrays `mode_0`, `mode_1`, ….
    """
    if output:
        check_destination(output, True, [source])
    space = open_space(source, boundary, dim, load_options)
    if output and isinstance(space, DiscreteSpace):
        check_format(output, space)
    if count is None:
        count = int(min(_DEFAULT_MODE_COUNT, space.mode_count))
    spectrum = space.spectrum(count, mass)
    if output is None:
        return spectrum
    if isinstance(space, DiscreteSpace) and output.suffix.lower() == ".npz":
        save_spectrum(output, spectrum)
        return spectrum
    output_space, points = get_output_space(space)
    fields = {f"mode_{index}": values for index, values in enumerate(spectrum(points).T)}
    save(output, output_space, **fields)
    return spectrum

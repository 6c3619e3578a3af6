"""From a scan, or the name of an analytic space, to random fields on it."""

from pathlib import Path
from typing import Any

from meshkernels.arrays import Array
from meshkernels.io.files import check_destination, check_format, save, stores_geometry
from meshkernels.jobs.output_domain import ScanDomain
from meshkernels.jobs.spaces import get_output_space, open_space
from meshkernels.kernels.backends.refined import refine_for_lengthscale
from meshkernels.kernels.spectral import Matern
from meshkernels.spaces.embedded import Boundary
from meshkernels.spaces.mesh import Mesh


def _name_samples(samples: Array) -> dict[str, Array]:
    return {f"sample_{index}": values for index, values in enumerate(samples)}


def sample_fields(
    source: Path,
    count: int,
    output: Path | None,
    seed: int,
    boundary: Boundary,
    extend_boundary: bool,
    dim: int,
    refined: bool,
    load_options: dict[str, Any],
    **settings: Any,
) -> tuple[Matern, dict[str, Array]]:
    """Sample Matérn fields, named `sample_0`, `sample_1`, …. `settings` go to the kernel.

    The default length scale is a tenth of the space's extent. If `refined`, a mesh that is too
    coarse for the length scale is replaced by the refinement that the kernel uses.
    """
    if output:
        check_destination(output, True, [source])
    space = open_space(source, boundary, dim, load_options)
    output_space, points = get_output_space(space)
    if output:
        check_format(output, output_space)
    if settings["lengthscale"] is None:
        settings["lengthscale"] = space.lengths[1] / 10
    settings["extend_boundary"] = "auto" if extend_boundary else False
    kernel = Matern(space, **settings)
    if refined and isinstance(space, Mesh):
        domain = ScanDomain(space, space, output is None or stores_geometry(output))
        refined_space = refine_for_lengthscale(space, settings["lengthscale"])
        if refined_space is not space:
            refined_domain = domain.with_fitted_space(refined_space)
            kernel = Matern(refined_space, **settings, refine=False)
            samples = kernel.sample(count, refined_domain.targets, seed)
            fields = _name_samples(samples)
            if output:
                refined_domain.write_fields(output, fields)
            return kernel, fields
    fields = _name_samples(kernel.sample(count, points, seed))
    if output:
        save(output, output_space, **fields)
    return kernel, fields

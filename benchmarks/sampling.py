"""Time 100 Matérn samples at ν = 1 against scikit-sparse, and check the sample variances."""

import numpy as np
from harness import make_mesh_parser, measure_min_time
from scipy import sparse
from sksparse.cholmod import cho_factor

import meshkernels as mk

TIMED_SAMPLE_COUNT = 100
VARIANCE_SAMPLE_COUNT = 400


def sample_with_cholmod(pencil, lengthscale):
    """Factor the precision matrix, and back-substitute white noise."""
    shifted = pencil.build_shifted_matrix(2 / lengthscale**2)
    factor = cho_factor(sparse.csc_array(shifted @ sparse.diags_array(1 / pencil.mass) @ shifted))
    noise = np.random.default_rng(0).standard_normal((TIMED_SAMPLE_COUNT, pencil.size)).T
    return factor.solve(noise, system="Lt")[np.argsort(factor.perm)]


def assemble_copy(mesh):
    """Return a copy of `mesh` with no cached factor. Neither sampler's time includes assembly."""
    copy = mk.Mesh(mesh.vertices, mesh.faces)
    _ = copy.pencil
    return copy


def time_samplers(name, mesh):
    lengthscale = np.sqrt(mesh.area) / 10
    kernels = [mk.Matern(assemble_copy(mesh), 1, lengthscale, normalize=None) for _ in range(3)]
    seconds, _ = measure_min_time(lambda: kernels.pop().sample(TIMED_SAMPLE_COUNT, rng=0))
    peer_seconds, _ = measure_min_time(lambda: sample_with_cholmod(mesh.pencil, lengthscale))
    ratio = peer_seconds / seconds
    print(f"{name}: {seconds:.2f} s; scikit-sparse {peer_seconds:.2f} s, {ratio:.1f}×")


for path in make_mesh_parser(__doc__).parse_args().meshes:
    mesh = mk.load(path)
    time_samplers(path.name, mesh)
    for nu in (0.5, 1, 1.5, 2.5):
        for relative_lengthscale in (0.03, 0.5):
            lengthscale = relative_lengthscale * np.sqrt(mesh.area)
            kernel = mk.Matern(mesh, nu, lengthscale, normalize="average")
            samples = kernel.sample(VARIANCE_SAMPLE_COUNT, rng=0)
            ratios = np.nanmean(samples**2 / kernel.diag(), axis=1)
            standard_error = ratios.std() / np.sqrt(VARIANCE_SAMPLE_COUNT)
            print(
                f"  nu {nu}, length scale {relative_lengthscale} √area: "
                f"variance ratio {ratios.mean():.3f} ± {standard_error:.3f}"
            )

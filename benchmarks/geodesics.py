"""Compare distances from one vertex with potpourri3d's, and with libigl's exact polyhedral ones."""

import igl
import numpy as np
import potpourri3d
from harness import copy_arrays, make_mesh_parser, measure_min_time, subdivide_mesh

import meshkernels as mk


def compare_distances(mesh, expected):
    arrays = copy_arrays(mesh)
    for name, compute_distances in {
        "meshkernels": lambda: mk.Mesh(*arrays).distance([0])[0],
        "potpourri3d": lambda: potpourri3d.compute_distance(*arrays, 0),
    }.items():
        seconds, actual = measure_min_time(compute_distances, 1 if mesh.size > 200_000 else 3)
        errors = np.abs(actual[: len(expected)] - expected) / expected.max()
        print(f"  {mesh.size:,} vertices, {name}: {seconds:.3g} s, ", end="")
        print(f"mean error {errors.mean():.2%} of the maximum distance, max {errors.max():.2%}")


parser = make_mesh_parser(__doc__)
parser.add_argument("--million", action="store_true", help="also subdivide each to that size")
arguments = parser.parse_args()
for path in arguments.meshes:
    print(path.name)
    scan = mk.load(path)
    expected = igl.exact_geodesic(*copy_arrays(scan), VS=np.array([0]), VT=np.arange(scan.size))
    compare_distances(scan, expected)
    if arguments.million:
        compare_distances(subdivide_mesh(scan, 1_000_000), expected)

"""Operators, and the equations that one factorization solves."""

from functools import partial

import igl
import numpy as np
import potpourri3d
import trimesh
from harness import copy_arrays, make_smooth_field, time_peer
from scipy import sparse
from scipy.sparse import csgraph
from sksparse import cholmod

import meshkernels as mk


def generate_operator_jobs(mesh, directory, is_selected):
    arrays = vertices, faces = copy_arrays(mesh)
    cases = [
        ("plain cotangents", mk.cotangent_stiffness, igl.cotmatrix, ()),
        ("plain lumped mass", mk.lumped_mass, igl.massmatrix, (igl.MASSMATRIX_TYPE_VORONOI,)),
        ("plain consistent mass", mk.consistent_mass, igl.massmatrix, (igl.MASSMATRIX_TYPE_FULL,)),
    ]
    for name, function, peer_function, peer_options in cases:
        peers = {"libigl": partial(peer_function, *arrays, *peer_options)}
        yield name, partial(function, *arrays, robust=False), peers
    yield "gradient", partial(mk.gradient, *arrays), {"libigl": partial(igl.grad, *arrays)}
    call_peer = partial(time_peer, "time_mesh_laplacian", vertices=vertices, faces=faces)
    peers = {
        "robust_laplacian": call_peer,
        "libigl": partial(igl.intrinsic_delaunay_cotmatrix, *arrays),
    }
    yield "robust operators", lambda: mk.Mesh(*arrays).pencil, peers
    peers = {"robust_laplacian": partial(time_peer, "time_cloud_laplacian", points=vertices)}
    yield "cloud operators", lambda: mk.PointCloud(vertices).pencil, peers
    points = vertices[np.random.default_rng(0).integers(len(vertices), size=1000)]
    peers = {"libigl": partial(igl.point_mesh_squared_distance, points, *arrays)}
    yield "locate 1,000 positions", lambda: mk.Mesh(*arrays).locate(points), peers
    peers = {"potpourri3d": partial(potpourri3d.compute_distance, *arrays, 0)}
    yield "geodesic distance", lambda: mk.Mesh(*arrays).distance([0]), peers


def generate_solver_jobs(mesh, directory, is_selected):
    arrays = vertices, faces = copy_arrays(mesh)
    lengthscale = np.sqrt(mesh.area) / 10
    field = make_smooth_field(mesh)
    matrix = sparse.csc_array(mesh.pencil.build_shifted_matrix(2 / lengthscale**2))

    def sample_fields():
        return mk.Matern(mk.Mesh(*arrays), 1, lengthscale, normalize=None).sample(100)

    def sample_with_cholmod():
        mass = igl.massmatrix(*arrays).diagonal()
        shifted = sparse.diags_array(2 / lengthscale**2 * mass) - igl.cotmatrix(*arrays)
        factor = cholmod.cho_factor(sparse.csc_array(shifted))
        return factor.solve(
            np.sqrt(mass)[:, None] * np.random.default_rng(0).standard_normal((len(mass), 100))
        )

    def compute_spectrum(pair_count):
        return mk.Mesh(*arrays).spectrum(pair_count)

    peers = {
        "scikit-sparse": lambda: cholmod.cho_factor(matrix).solve(field),
        "(lower bound) its analysis alone": partial(cholmod.CholeskyFactor, matrix),
    }
    yield "analyse, factor, solve", lambda: mk.Cholesky(matrix).factor(matrix).solve(field), peers
    indices = np.arange(0, mesh.size, 100)
    peers = {"libigl": partial(igl.harmonic, *arrays, indices, field[indices, None], 1)}
    yield "harmonic field", lambda: mk.harmonic(mk.Mesh(*arrays), indices, field[indices]), peers
    sample_noise = partial(np.random.default_rng(0).standard_normal, (100, mesh.size))
    peers = {"scikit-sparse": sample_with_cholmod, "(lower bound) the noise alone": sample_noise}
    yield "100 random fields", sample_fields, peers
    yield "heat flow", lambda: mk.diffuse(mk.Mesh(*arrays), field, lengthscale**2 / 100), {}
    time_lapy = partial(time_peer, "time_lapy_eigenpairs", vertices=vertices, faces=faces)
    for pair_count in (10, 50):
        peers = {"LaPy": partial(time_lapy, pair_count=pair_count)}
        yield f"{pair_count} eigenpairs", partial(compute_spectrum, pair_count), peers


def generate_shape_jobs(mesh, directory, is_selected):
    arrays = vertices, faces = copy_arrays(mesh)

    def describe_with_trimesh():
        surface = trimesh.Trimesh(*arrays, process=False)
        return (
            surface.area,
            surface.body_count,
            surface.is_watertight,
            surface.is_winding_consistent,
            surface.unique_faces(),
            surface.nondegenerate_faces(),
        )

    yield "describe", lambda: mk.Mesh(*arrays).describe(), {"trimesh": describe_with_trimesh}
    max_edge_length = 0.7 * mesh.typical_edge
    peers = {"trimesh": partial(trimesh.remesh.subdivide_to_size, *arrays, max_edge_length, 30)}
    yield "refine", lambda: mk.Mesh(*arrays).refined(max_edge_length), peers
    field = make_smooth_field(mesh)

    def solve_poisson_with_cholmod():
        stiffness = -igl.cotmatrix(*arrays)[1:, 1:]
        mass = igl.massmatrix(*arrays).diagonal()
        rhs = mass * (field - mass @ field / mass.sum())
        return cholmod.cho_factor(sparse.csc_array(stiffness)).solve(rhs[1:])

    peers = {"libigl and scikit-sparse": solve_poisson_with_cholmod}
    yield "Poisson's equation", lambda: mk.solve_poisson(mk.Mesh(*arrays), field), peers
    # Removing one vertex gives the surface a boundary loop.
    removed_vertex = faces[0, 0]
    open_vertices = np.delete(vertices, removed_vertex, axis=0)
    open_faces = faces[(faces != removed_vertex).all(axis=1)]
    open_faces[open_faces > removed_vertex] -= 1

    def embed_with_cholmod():
        boundary = igl.boundary_loop(open_faces)
        adjacency = igl.adjacency_matrix(open_faces).astype(float)
        laplacian = sparse.csc_array(csgraph.laplacian(adjacency))
        positions = np.zeros((len(open_vertices), 2))
        positions[boundary] = igl.map_vertices_to_circle(open_vertices, boundary)
        interior = np.setdiff1d(np.arange(len(positions)), boundary, assume_unique=True)
        factor = cholmod.cho_factor(laplacian[:, interior][interior])
        positions[interior] = factor.solve(-(laplacian @ positions)[interior])
        return positions

    peers = {"libigl and scikit-sparse": embed_with_cholmod}
    yield "Tutte's embedding", lambda: mk.tutte_embedding(mk.Mesh(open_vertices, open_faces)), peers

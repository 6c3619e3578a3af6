"""Graphs, embeddings and semi-supervised learning."""

from functools import partial

import numpy as np
from harness import make_smooth_field
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse import linalg as sparse_linalg
from sklearn import (
    cluster,
    kernel_approximation,
    linear_model,
    manifold,
    neighbors,
    semi_supervised,
)
from sksparse import cholmod

import meshkernels as mk


def make_embedding_peers(build_adjacency):
    def embed_graph(solver, tolerance):
        return manifold.spectral_embedding(
            build_adjacency(), n_components=2, eigen_solver=solver, eigen_tol=tolerance
        )

    # At its default tolerance, `amg` has an error of a tenth of a radian.
    return {
        "scikit-learn, arpack": partial(embed_graph, "arpack", "auto"),
        "scikit-learn, amg": partial(embed_graph, "amg", 1e-7),
    }


def generate_learning_jobs(mesh, directory, is_selected):
    points = np.array(mesh.vertices)

    def build_knn_adjacency():
        graph = neighbors.kneighbors_graph(points, 10, n_jobs=-1)
        return graph.maximum(graph.T)

    def build_gaussian_adjacency(bandwidth):
        graph = neighbors.radius_neighbors_graph(
            points, 3.7 * bandwidth, mode="distance", n_jobs=-1
        )
        graph.data = np.exp(-((graph.data / bandwidth) ** 2) / 2)
        return graph.maximum(0.05 * build_knn_adjacency())

    build_graph = partial(mk.NeighborGraph, points, "knn", 10, laplacian="unnormalized")
    yield "neighbour graph", build_graph, {"scikit-learn": build_knn_adjacency}
    peers = make_embedding_peers(build_knn_adjacency)
    peers["(approximate) scikit-learn, amg"] = lambda: manifold.spectral_embedding(
        build_knn_adjacency(), n_components=2, eigen_solver="amg"
    )
    yield "Laplacian eigenmaps", partial(mk.LaplacianEigenmaps().fit_transform, points), peers
    if is_selected("diffusion map"):
        bandwidth = mk.NeighborGraph(points, "gaussian", 10).bandwidth
        peers = make_embedding_peers(partial(build_gaussian_adjacency, bandwidth))
        yield "diffusion map", partial(mk.DiffusionMap().fit_transform, points), peers
    adjacency = mk.Graph.from_edges(mesh.edges).adjacency

    def compute_fiedler_with_scipy():
        laplacian = sparse.csc_array(csgraph.laplacian(adjacency))
        solve = cholmod.cho_factor(laplacian, beta=1e-8).solve
        inverse = sparse_linalg.LinearOperator(laplacian.shape, solve)
        return sparse_linalg.eigsh(laplacian, 2, sigma=-1e-8, OPinv=inverse, tol=1e-7)

    peers = {"SciPy on scikit-sparse": compute_fiedler_with_scipy}
    yield "Fiedler vector", lambda: mk.fiedler(mk.Graph(adjacency)), peers
    yield "sweep cut", lambda: mk.sweep_cut(mk.Graph(adjacency)), {}
    labels = np.full(mesh.size, -1)
    labels[:: mesh.size // 50] = make_smooth_field(mesh)[:: mesh.size // 50] > 0
    model = semi_supervised.LabelSpreading("knn", n_neighbors=10, alpha=0.99, max_iter=1000)
    peers = {"scikit-learn, LabelSpreading": partial(model.fit, points, labels)}
    yield "Poisson learning", partial(mk.PoissonLearning().fit, points, labels), peers


def generate_graph_jobs(mesh, directory, is_selected):
    points = np.array(mesh.vertices)
    edges = np.array(mesh.edges[np.less(*mesh.edges.T)])

    def build_adjacency():
        upper_triangle = sparse.csr_array((np.ones(len(edges)), edges.T), (mesh.size, mesh.size))
        return upper_triangle.maximum(upper_triangle.T)

    def find_neighbors(neighbor_count):
        search = neighbors.NearestNeighbors(n_neighbors=neighbor_count, n_jobs=-1)
        return search.fit(points).kneighbors()

    def cluster_with_sklearn(solver):
        options = {"affinity": "nearest_neighbors", "n_jobs": -1}
        return cluster.SpectralClustering(8, eigen_solver=solver, **options).fit(points)

    yield "graph from edges", partial(mk.Graph.from_edges, edges), {"SciPy": build_adjacency}
    adjacency = build_adjacency()
    peers = {"SciPy": partial(csgraph.dijkstra, adjacency, indices=[0])}
    yield "graph distance", lambda: mk.Graph(adjacency).distance([0]), peers
    yield "eigenvalue bounds", lambda: mk.eigenvalue_bounds(mk.Graph(adjacency)), {}
    peers = {"scikit-learn's neighbors alone": partial(find_neighbors, 20)}
    yield "estimate the dimension", partial(mk.estimate_dimension, points), peers
    peers = {"scikit-learn's neighbors alone": partial(find_neighbors, 10)}
    yield "estimate the volume", partial(mk.estimate_volume, points), peers
    peers = {
        f"scikit-learn, {solver}": partial(cluster_with_sklearn, solver)
        for solver in ("arpack", "amg")
    }
    yield "8 clusters", partial(mk.SpectralClustering(8).fit, points), peers


def generate_semi_supervised_jobs(mesh, directory, is_selected):
    points = np.array(mesh.vertices)
    field = make_smooth_field(mesh)
    labeled = slice(0, None, mesh.size // 50)
    labels = np.full(mesh.size, -1)
    labels[labeled] = field[labeled] > 0
    values = np.full(mesh.size, np.nan)
    values[labeled] = field[labeled]

    def classify_with_sklearn():
        features = kernel_approximation.Nystroem(n_components=1000).fit(points)
        model = linear_model.RidgeClassifier()
        model.fit(features.transform(points[labeled]), labels[labeled])
        chunks = np.array_split(points, mesh.size // 10_000 + 1)
        return [model.predict(features.transform(chunk)) for chunk in chunks]

    def classify_points(estimator_class):
        return estimator_class().fit(points, labels).predict()

    def classify_mesh():
        return mk.LapRLSClassifier().fit(mk.Mesh(points, mesh.faces), labels).predict()

    peers = {"(no penalty) scikit-learn": classify_with_sklearn}
    for estimator_class in (mk.LapRLSClassifier, mk.LapSVC, mk.LapLogisticRegression):
        yield estimator_class.__name__, partial(classify_points, estimator_class), peers
    yield "LapRLSRegressor", lambda: mk.LapRLSRegressor().fit(points, values).predict(), {}
    yield "LapRLSClassifier on the mesh", classify_mesh, {}

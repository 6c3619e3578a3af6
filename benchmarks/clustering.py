"""Time 10 clusters of 200,000 points against scikit-learn, whose "amg" solver needs pyamg."""

import argparse
import multiprocessing
import time
import warnings

import numpy as np
from sklearn import cluster, datasets, metrics

import meshkernels as mk

TIMEOUT_SECONDS = 30


def make_overlapping_blobs(point_count, dimension, cluster_std):
    """Return ten blobs that overlap, so that their neighbor graph is connected."""
    if dimension >= 10:
        centers = np.eye(10, dimension)
    else:
        circle_points = np.exp(2j * np.pi * np.arange(10) / 10).view(float).reshape(-1, 2)
        centers = np.pad(circle_points, ((0, 0), (0, dimension - 2)))
    return datasets.make_blobs(
        point_count, centers=centers, cluster_std=cluster_std, random_state=0
    )


def time_clustering(solver, point_count, dimension, cluster_std):
    warnings.simplefilter("ignore")
    if solver == "meshkernels":
        model = mk.SpectralClustering(10)
        warmup_count = 25_000
    else:
        options = {"affinity": "nearest_neighbors", "random_state": 0, "n_jobs": -1}
        model = cluster.SpectralClustering(10, eigen_solver=solver, **options)
        warmup_count = 500
    points, true_labels = make_overlapping_blobs(point_count, dimension, cluster_std)
    model.fit(points[:warmup_count])
    start = time.perf_counter()
    labels = model.fit_predict(points)
    return time.perf_counter() - start, metrics.adjusted_rand_score(true_labels, labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200_000)
    parser.add_argument("--solvers", nargs="*", default=["meshkernels", "amg", "lobpcg", "arpack"])
    arguments = parser.parse_args()
    for dimension, cluster_std in ((2, 0.1), (3, 0.1), (10, 0.2)):
        for solver in arguments.solvers:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                job = pool.apply_async(
                    time_clustering, (solver, arguments.size, dimension, cluster_std)
                )
                try:
                    seconds, rand_index = job.get(TIMEOUT_SECONDS)
                    summary = f"{seconds:.2f} s, adjusted Rand index {rand_index:.4f}"
                except multiprocessing.TimeoutError:
                    summary = f"over {TIMEOUT_SECONDS} s"
            print(f"{dimension} dimensions, {solver}: {summary}", flush=True)

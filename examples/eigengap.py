"""Choose the number of clusters by the eigengap, which shrinks as the noise grows."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

import meshkernels as mk

centers = [[0, 0], [1, 0], [0, 1], [1, 1]]
figure = Figure((11, 5.5), layout="constrained")
cluster_counts = []
eigengaps = []
for (point_axes, scree_axes), noise_std in zip(
    figure.subplots(2, 4, sharey="row").T, [0.12, 0.18, 0.24, 0.4], strict=True
):
    points, _ = make_blobs(800, centers=centers, cluster_std=noise_std, random_state=0)
    clustering = mk.SpectralClustering(max_clusters=9).fit(points)
    stability = mk.SpectralClustering(4).fit(points).stability(0.05)
    cluster_counts.append(clustering.n_clusters_)
    eigengaps.append(stability.gap)
    print(f"noise {noise_std}: sine {stability.sine:.3f}, {len(stability.fragile)} fragile points")
    point_axes.scatter(*points.T, c=clustering.labels_, s=5, cmap="tab10", vmin=0, vmax=10)
    point_axes.set_title(f"noise {noise_std}: {clustering.n_clusters_} clusters")
    scree_axes.plot(np.arange(1, 11), clustering.eigenvalues_, "o")
    scree_axes.set(xlabel="index", ylabel="eigenvalue")
print(f"cluster counts {cluster_counts}, eigengaps at four clusters {np.round(eigengaps, 4)}")
figure.savefig("eigengap.png")

"""Spectral clustering of a mesh, a point cloud or an edge list."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from meshkernels.errors import FileError
from meshkernels.geometry.weighted_affinity import is_quantized
from meshkernels.io.files import check_destination, check_format, load, save
from meshkernels.learning.clustering import SpectralClustering
from meshkernels.learning.stability import Stability
from meshkernels.spaces.cloud import PointCloud
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.spaces.graph import Graph
from meshkernels.viz.display_mesh import make_display_mesh
from meshkernels.viz.scene import Panel, Scene

_MAX_RENDERED_EDGE_COUNT = 200_000


@dataclass(frozen=True)
class Segmentation:
    """A finished job."""

    space: DiscreteSpace
    clustering: SpectralClustering
    stability: Stability | None

    def make_report(self) -> dict[str, Any]:
        """Return the clusters' sizes, the eigenvalues, and the stability if it was computed."""
        labels = self.clustering.labels_
        cluster_count = self.clustering.n_clusters_
        report = {
            "clusters": cluster_count,
            "sizes": np.bincount(labels[labels >= 0], minlength=cluster_count).tolist(),
            "unassigned": int((labels < 0).sum()),
            "eigenvalues": self.clustering.eigenvalues_.tolist(),
        }
        if self.stability is not None:
            for name in ("gap", "change", "bound", "sine"):
                report[name] = getattr(self.stability, name)
            report["fragile"] = len(self.stability.fragile)
        return report

    def make_scene(self) -> Scene:
        """Color the scan by cluster; or for a graph, its adjacency matrix, sorted by cluster."""
        labels = self.clustering.labels_
        values = np.where(labels < 0, np.nan, labels)
        title = f"{self.clustering.n_clusters_} clusters"
        if isinstance(self.space, Graph):
            # Unused nodes sort last, so that they leave no empty rows.
            ranks = np.argsort(np.lexsort((values, ~self.space.used)))
            edges = np.transpose(self.space.adjacency.nonzero())
            rows, columns = edges[:: len(edges) // _MAX_RENDERED_EDGE_COUNT + 1].T
            vertices = np.column_stack([ranks[columns], -ranks[rows], np.zeros(len(rows))])
            faces = np.zeros((0, 3), int)
            values = np.where(labels[rows] == labels[columns], values[rows], np.nan)
            title = f"edges within {title}, and in gray the others"
        else:
            space = self.space
            mesh = space if isinstance(space, PointCloud) else make_display_mesh(space)
            vertices = mesh.vertices
            faces = mesh.faces
        return Scene(vertices, faces, [Panel(title, values, is_categorical=True)])


def run_clustering(
    source: Path,
    output: Path | None,
    dim: int,
    perturbation: float | None,
    load_options: dict[str, Any],
    **settings: Any,
) -> Segmentation:
    """Write each vertex's `cluster` to `output`, and with a `perturbation`, its `margin`."""
    if output:
        check_destination(output, True, [source])
        if perturbation is not None and output.name.lower().endswith(".label.gii"):
            raise FileError(
                f"{output}: a label file holds only integers, but --stability adds the real array "
                "'margin'; use .func.gii, or omit --stability"
            )
    space = load(source, dim=dim, laplacian="random_walk", **load_options)
    if output:
        check_format(output, space)
    # A cloud's Laplacian ignores multiplicity, which is all that shows the density on a lattice.
    uses_neighbor_graph = isinstance(space, PointCloud) and is_quantized(space.vertices)
    data = space.positions if uses_neighbor_graph else space
    clustering = SpectralClustering(**settings).fit(data)
    stability = None if perturbation is None else clustering.stability(perturbation)
    if output:
        margins = {} if stability is None else {"margin": stability.margins}
        save(output, space, cluster=clustering.labels_.astype(np.int32), **margins)
    return Segmentation(space, clustering, stability)

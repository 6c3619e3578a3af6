"""Geodesic distances by the heat method (Crane, Weischedel and Wardetzky, 2013).

potpourri3d implements it too, but its heat underflows and its Poisson solve is damped, so it
underestimates distances of more than a few hundred edges.
"""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.geometry.halfedges import assemble_edge_matrix
from meshkernels.geometry.shortest_paths import compute_path_lengths, find_farthest_per_label
from meshkernels.geometry.topology import build_vertex_adjacency
from meshkernels.geometry.triangulation import Triangulation
from meshkernels.jit import jit
from meshkernels.linalg.pencil import Pencil

# Heat decays as exp(−distance / √time), and a product of two such factors must not underflow.
_MAX_DECAY_EXPONENT = 300
# The last pivots are computed exactly, so the shift that makes G definite can be negligible.
_POISSON_SHIFT = 1e-14


class HeatGeodesics:
    """Distances between the unknowns of a triangulation's `pencil`, with a Neumann boundary."""

    def __init__(self, mesh: Triangulation, pencil: Pencil, unknowns: Array) -> None:
        self._faces = unknowns[mesh.faces]
        self._labels = pencil.component_labels
        self._areas = mesh.areas / mesh.layer_count**2
        self._cotangents = mesh.cotangents
        diffusion_lengths = self._compute_diffusion_lengths(mesh.edge_lengths)[self._labels]
        scaled_pencil = pencil.with_mass(pencil.mass / diffusion_lengths**2)
        self._heat_factor = scaled_pencil.factor(1.0)
        self._poisson_factor = scaled_pencil.factor(_POISSON_SHIFT)

    def _compute_diffusion_lengths(self, lengths: Array) -> Array:
        """Return each component's √time: its mean edge length, or more to prevent underflow."""
        labels = self._labels
        face_labels = labels[self._faces[:, 0]]
        mean_lengths = np.bincount(face_labels, sum(lengths.T)) / (3 * np.bincount(face_labels))
        graph = assemble_edge_matrix(self._faces, lengths, len(labels))
        graph.data /= build_vertex_adjacency(self._faces, len(labels)).data
        # A double sweep estimates each component's diameter.
        distances = np.zeros(len(labels))
        for _ in range(2):
            sources = find_farthest_per_label(distances, labels)
            distances = compute_path_lengths(graph, sources, from_nearest=True)
        diameters = distances[find_farthest_per_label(distances, labels)]
        return np.maximum(mean_lengths, diameters / _MAX_DECAY_EXPONENT)

    def __call__(self, sources: Array) -> Array:
        """Return the distances, (unknown_count, source_count); infinite between components."""
        columns = np.arange(len(sources))
        impulses = np.zeros((len(self._labels), len(sources)))
        impulses[sources, columns] = 1
        heat = self._heat_factor.solve(impulses)
        divergence = np.zeros(impulses.shape)
        _add_divergence(self._faces, self._areas, self._cotangents, heat, divergence)
        distances = self._poisson_factor.solve(divergence)
        distances -= distances[sources, columns]
        distances[self._labels[:, None] != self._labels[sources]] = np.inf
        return distances


@jit
def _add_divergence(faces: Array, areas: Array, cotangents: Array, heat: Array, rhs: Array) -> None:
    """Add to `rhs` the integrated divergence of `∇u / |∇u|`, for each column u of `heat`."""
    for face in range(len(faces)):
        a, b, c = np.uint64(faces[face, 0]), np.uint64(faces[face, 1]), np.uint64(faces[face, 2])
        cot_c, cot_a, cot_b = cotangents[face, 0], cotangents[face, 1], cotangents[face, 2]
        for column in range(heat.shape[1]):
            ab = heat[b, column] - heat[a, column]
            bc = heat[c, column] - heat[b, column]
            ca = -ab - bc
            energy = cot_c * ab**2 + cot_a * bc**2 + cot_b * ca**2
            scale = np.sqrt(areas[face] / 2) / np.sqrt(energy) if energy > 0 else 0.0
            rhs[a, column] += scale * (cot_c * ab - cot_b * ca)
            rhs[b, column] += scale * (cot_a * bc - cot_c * ab)
            rhs[c, column] += scale * (cot_b * ca - cot_a * bc)

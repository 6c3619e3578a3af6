"""Make `cortex.ply` and `thickness.csv` from pycortex's sample subject.

    python assets/make_assets.py pia_lh.gii wm_lh.gii

Both files are in the pycortex source package, under `filestore/db/S1/surfaces`. They are the outer
and inner surfaces of one hemisphere, vertex for vertex, so their distance is the thickness.
"""

import sys
from pathlib import Path

import numpy as np
import pyvista
import trimesh
from scipy.sparse import csgraph

import meshkernels as mk

VERTEX_COUNT = 25_000
OBSERVATION_COUNT = 800
# In millimeters. On the medial wall there is no cortex, and the two surfaces nearly coincide.
MAX_WALL_THICKNESS = 1.0


def select_largest_component(adjacency, is_selected):
    indices = np.flatnonzero(is_selected)
    labels = csgraph.connected_components(adjacency[indices][:, indices])[1]
    return np.isin(np.arange(len(is_selected)), indices[labels == np.bincount(labels).argmax()])


outer, inner = (mk.load(path) for path in sys.argv[1:3])
directory = Path(__file__).parent

surface = pyvista.PolyData.from_regular_faces(np.array(outer.vertices), np.array(outer.faces))
decimated = surface.decimate(1 - VERTEX_COUNT / outer.size, volume_preservation=True)
reduced = trimesh.Trimesh(decimated.points, decimated.regular_faces, process=False)

# The two banks of a sulcus touch, so the normals select the bank.
sites = outer.locate_facing(reduced.vertices, reduced.copy().vertex_normals)
full_thickness = np.linalg.norm(outer.vertices - inner.vertices, axis=1)
thickness = (outer.get_vertex_weights(sites) @ full_thickness).astype(np.float32)
adjacency = reduced.edges_sparse.tocsr()
is_wall = select_largest_component(adjacency, thickness < MAX_WALL_THICKNESS)
# One more ring of vertices closes the gaps in the wall's ragged edge.
is_wall |= adjacency @ is_wall
is_cortex = select_largest_component(adjacency, ~is_wall)
reduced.vertex_attributes.update(thickness=thickness, cortex=is_cortex.astype(np.uint8))
reduced.export(directory / "cortex.ply")

cortex = mk.load(directory / "cortex.ply").masked(is_cortex)
areas = np.where(cortex.used, cortex.mass, 0)
# Rounding could move a boundary vertex out of the mask.
areas[cortex.rim] = 0
rng = np.random.default_rng(0)
indices = rng.choice(cortex.size, OBSERVATION_COUNT, replace=False, p=areas / areas.sum())
table = np.column_stack([cortex.vertices, thickness])[indices]
np.savetxt(directory / "thickness.csv", table, "%.3f", ",", header="x,y,z,thickness", comments="")

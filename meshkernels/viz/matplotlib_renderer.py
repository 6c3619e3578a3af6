"""Rendering without OpenGL: Matplotlib draws the faces in order of depth."""

from itertools import chain
from pathlib import Path

import numpy as np
from matplotlib import cm, collections, colors
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import spatial

from meshkernels.arrays import Array
from meshkernels.parallel.threads import make_slices
from meshkernels.viz.scene import SURFACE_COLOR, VIEW_RADIUS, Panel, Scene

_FACE_CHUNK_SIZE = 256
# A marker this far behind a face, in view coordinates, is still drawn.
_MAX_DEPTH = 0.02


def render_matplotlib(scene: Scene, path: Path) -> None:
    """Write an image with the same layout as PyVista's."""
    row_count = len(scene.views)
    column_count = len(scene.views[0])
    panel_width = 3 if scene.is_grid else 5.6
    panel_height = panel_width * scene.aspect_ratio + 0.4
    figure = Figure((panel_width * column_count, panel_height * row_count), layout="constrained")
    grid = figure.subplots(row_count, column_count, squeeze=False)
    for axes in grid.flat:
        set_view_limits(axes, scene)
    for row, views in enumerate(scene.views):
        for column, (panel, side) in enumerate(views):
            mappable = draw_panel(grid[row, column], scene, panel, side)
            if scene.is_grid:
                grid[row, column].set_title(panel.title)
            elif row == 0 and panel.has_colorbar:
                colorbar = figure.colorbar(
                    mappable, ax=grid[:, column], location="bottom", shrink=0.7, pad=0.01
                )
                if panel.is_logarithmic:
                    colorbar.set_ticks(np.geomspace(*panel.color_range, 5).tolist())
                    colorbar.ax.xaxis.set_major_formatter("{x:.3g}")
                    colorbar.minorticks_off()
                colorbar.set_label(panel.title, fontsize=13, parse_math=False)
    figure.savefig(path, dpi=100)


def set_view_limits(axes: Axes, scene: Scene) -> None:
    """Fit `axes` to one view of `scene`, and hide its frame."""
    half_height = VIEW_RADIUS * scene.aspect_ratio
    axes.set(xlim=(-VIEW_RADIUS, VIEW_RADIUS), ylim=(-half_height, half_height), aspect="equal")
    axes.set_axis_off()


def draw_panel(
    axes: Axes, scene: Scene, panel: Panel, side: int, marker_area: float = 40
) -> cm.ScalarMappable:
    """Draw `panel` from one of `scene.sides`, and return its color scale."""
    norm = (colors.LogNorm if panel.is_logarithmic else colors.Normalize)(*panel.color_range)
    mappable = cm.ScalarMappable(norm, panel.colormap_name)
    points = scene.transform_points(scene.vertices) * [side, 1, side]
    faces = scene.faces if len(scene.faces) else np.arange(len(points))[:, None]
    faces = faces[np.argsort(points[faces, 2].sum(axis=1))]
    rgb = np.tile(colors.to_rgb(SURFACE_COLOR), (len(faces), 1))
    if panel.color_values is not None:
        corner_values = panel.color_values[faces]
        values = corner_values[:, 0] if panel.is_categorical else corner_values.mean(axis=1)
        rgb[np.isfinite(values)] = mappable.to_rgba(values[np.isfinite(values)])[:, :3]
    if len(scene.faces):
        rgb *= _compute_shading(points[faces])[:, None]
        axes.add_collection(collections.PolyCollection(points[faces, :2], color=rgb, lw=0.3))
    else:
        axes.scatter(*points[faces[:, 0], :2].T, s=6, c=rgb)
    if panel.markers is not None:
        markers = scene.transform_points(panel.markers) * [side, 1, side]
        if len(scene.faces):
            is_visible = markers[:, 2] >= _compute_front_depths(markers, points[faces]) - _MAX_DEPTH
        else:
            is_visible = _is_visible(markers, points)
        marker_values = panel.marker_values
        color = "black" if marker_values is None else mappable.to_rgba(marker_values[is_visible])
        axes.scatter(*markers[is_visible, :2].T, s=marker_area, c=color, linewidths=0)
    return mappable


def _compute_shading(corners: Array) -> Array:
    """Return each face's ambient plus diffuse intensity, for a light at the camera."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return 0.45 + 0.55 * np.abs(normals[:, 2]) / np.maximum(np.linalg.norm(normals, axis=1), 1e-300)


def _compute_front_depths(markers: Array, corners: Array) -> Array:
    """Return the depth coordinate of the foremost face in each marker's line of sight."""
    tree = spatial.KDTree(markers[:, :2])
    depths = np.full(len(markers), -np.inf)
    for chunk in make_slices(len(corners), _FACE_CHUNK_SIZE):
        triangles = corners[chunk, :, :2]
        centers = triangles.mean(axis=1)
        radii = np.linalg.norm(triangles - centers[:, None], axis=2).max(axis=1)
        candidates = tree.query_ball_point(centers, radii)
        face_indices = np.repeat(np.arange(len(centers)), [len(row) for row in candidates])
        marker_indices = np.fromiter(chain.from_iterable(candidates), int)
        x, y = (triangles[face_indices] - markers[marker_indices, None, :2]).T
        # Barycentric coordinates, times twice the face's signed area.
        weights = x[[1, 2, 0]] * y[[2, 0, 1]] - x[[2, 0, 1]] * y[[1, 2, 0]]
        is_inside = (weights > 0).all(axis=0) | (weights < 0).all(axis=0)
        corner_depths = corners[chunk][face_indices[is_inside], :, 2].T
        weights = weights[:, is_inside]
        face_depths = (weights * corner_depths).sum(axis=0) / weights.sum(axis=0)
        np.maximum.at(depths, marker_indices[is_inside], face_depths)
    return depths


def _is_visible(markers: Array, points: Array) -> Array:
    """Return whether each marker is occluded by no point of a cloud near its line of sight."""
    distances, indices = spatial.KDTree(points[:, :2]).query(markers[:, :2], k=min(8, len(points)))
    depth_tolerances = 4 * distances[:, -1]
    return markers[:, 2] >= points[indices, 2].max(axis=1) - depth_tolerances

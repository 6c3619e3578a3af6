"""Rendering a scene with PyVista."""

from pathlib import Path

import numpy as np
import pyvista

from meshkernels.viz import display
from meshkernels.viz.scene import SURFACE_COLOR, VIEW_RADIUS, Panel, Scene

_PANEL_PIXELS = 560
_GRID_PANEL_PIXELS = 300
_CAPTION_PIXELS = 84
# A coarse mesh, such as a CAD part, looks right with flat shading.
_MAX_FLAT_SHADED_FACE_COUNT = 2000
_MIN_COUNT_FOR_SMALL_MARKERS = 2000


def build_surface(scene: Scene) -> pyvista.PolyData:
    """Return the scene's surface in view coordinates, with normals if it is smoothly shaded."""
    points = scene.transform_points(scene.vertices)
    if not len(scene.faces):
        return pyvista.PolyData(points)
    surface = pyvista.PolyData.from_regular_faces(points, np.array(scene.faces))
    if len(scene.faces) <= _MAX_FLAT_SHADED_FACE_COUNT:
        return surface
    return surface.compute_normals(cell_normals=False)


def build_plotter(scene: Scene, off_screen: bool) -> pyvista.Plotter:
    """Lay out the scene's views, above a row of captions unless `scene.is_grid`."""
    column_count = len(scene.views[0])
    width = _GRID_PANEL_PIXELS if scene.is_grid else _PANEL_PIXELS
    margin = 0.2 if scene.is_grid else 0.0
    heights = [round(width * (scene.aspect_ratio + margin))] * len(scene.views)
    if not scene.is_grid:
        heights.append(_CAPTION_PIXELS)
    plotter = pyvista.Plotter(
        shape=(len(heights), column_count),
        row_weights=heights,
        window_size=[width * column_count, sum(heights)],
        off_screen=off_screen or None,
        border=False,
        title="meshkernels",
    )
    plotter.set_background("white")
    surface = build_surface(scene)
    for row, views in enumerate(scene.views):
        for column, (panel, side) in enumerate(views):
            plotter.subplot(row, column)
            mapper = add_panel(plotter, scene, surface, panel)
            set_camera(plotter, VIEW_RADIUS * (scene.aspect_ratio + margin), side)
            if scene.is_grid:
                plotter.add_text(panel.title, position=(8, 2), font_size=8, color="black")
            elif row == 0:
                plotter.subplot(len(scene.views), column)
                _add_caption(plotter, panel, mapper, column)
        plotter.link_views(range(row * column_count, row * column_count + len(views)))
    return plotter


def render_pyvista(scene: Scene, path: Path) -> None:
    """Render off screen, to `path`."""
    with display.suppress_vtk_warnings():
        plotter = build_plotter(scene, off_screen=True)
        plotter.screenshot(path)
        plotter.close()


def set_camera(plotter: pyvista.Plotter, half_height: float, side: int = 1) -> None:
    """Point the current view at the front (1) or the back (-1)."""
    plotter.enable_parallel_projection()
    plotter.camera_position = [(0, 0, 5 * side), (0, 0, 0), (0, 1, 0)]
    plotter.camera.parallel_scale = half_height
    plotter.camera.clipping_range = (2, 8)


def add_panel(
    plotter: pyvista.Plotter, scene: Scene, surface: pyvista.PolyData, panel: Panel
) -> object:
    """Replace the current view's panel, and return the mapper for its colorbar."""
    plotter.renderer.remove_actor(["markers", "nodal lines"], render=False)
    color_style = {"cmap": panel.colormap_name, "clim": panel.color_range, "show_scalar_bar": False}
    actor = plotter.add_mesh(
        surface.copy(deep=False),
        scalars=None if panel.values is None else np.array(panel.color_values),
        log_scale=panel.is_logarithmic,
        interpolate_before_map=not panel.is_categorical,
        color=SURFACE_COLOR if panel.values is None else None,
        nan_color=SURFACE_COLOR,
        ambient=0.25,
        diffuse=0.8,
        name="surface",
        reset_camera=False,
        point_size=3 if scene.is_grid else 6,
        render_points_as_spheres=True,
        **color_style,
    )
    if "Normals" in surface.point_data:
        actor.prop.interpolation = "phong"
    if panel.has_nodal_lines and panel.values is not None and len(scene.faces):
        lines = surface.contour([0.0], scalars=np.nan_to_num(panel.values))
        if lines.n_points:
            plotter.add_mesh(
                lines,
                color="black",
                line_width=2 if scene.is_grid else 3,
                render_lines_as_tubes=True,
                name="nodal lines",
                reset_camera=False,
            )
    if panel.markers is not None and len(panel.markers):
        marker_actor = plotter.add_points(
            scene.transform_points(panel.markers),
            scalars=panel.marker_values,
            color="black" if panel.marker_values is None else None,
            point_size=10 if len(panel.markers) < _MIN_COUNT_FOR_SMALL_MARKERS else 5,
            render_points_as_spheres=True,
            ambient=0.4,
            name="markers",
            reset_camera=False,
            **color_style,
        )
        if panel.values is None:
            return marker_actor.mapper
    return actor.mapper


def _add_caption(plotter: pyvista.Plotter, panel: Panel, mapper: object, column: int) -> None:
    """Fill the current view with the panel's title and colorbar."""
    # VTK parses `$…$` as mathematics and `|` as a column break.
    text = panel.title.replace("$", "＄").replace("|", "¦")
    title = plotter.add_text(text, position=(0.5, 0.92), font_size=10, color="black", viewport=True)
    title.prop.justification_horizontal = "center"
    title.prop.justification_vertical = "top"
    if not panel.has_colorbar:
        return
    lower, upper = panel.color_range
    digit_count = 3 + max(0, int(np.log10(max(abs(lower), abs(upper)) / (upper - lower))))
    plotter.add_scalar_bar(
        # PyVista merges colorbars with equal titles, so each has a blank title of another length.
        " " * (column + 1),
        mapper=mapper,
        color="black",
        position_x=0.15,
        position_y=0.1,
        width=0.7,
        height=0.55,
        vertical=False,
        n_labels=5 if digit_count < 6 else 2,
        label_font_size=15,
        fmt=f"%.{digit_count}g",
    )

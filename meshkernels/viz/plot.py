"""Fields and eigenfunctions on a space, in a window or an image file."""

import importlib.util
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io.atomic import write_atomically
from meshkernels.kernels.base import Kernel
from meshkernels.kernels.spectral import Matern
from meshkernels.spaces.base import Space
from meshkernels.spaces.fields import Field
from meshkernels.spaces.sites import Points
from meshkernels.spaces.spectrum import Spectrum
from meshkernels.validation import as_float_array
from meshkernels.viz import display
from meshkernels.viz.display_mesh import DisplayMesh, make_display_mesh
from meshkernels.viz.image_path import check_image_path
from meshkernels.viz.scene import Panel, Scene, make_mode_panel

_MAX_GRID_PANEL_COUNT = 60


def plot(
    space: Space,
    values: Field | None = None,
    /,
    *,
    points: Points | None = None,
    picture: str | os.PathLike[str] | None = None,
    colormap: str = "viridis",
    **fields: Field,
) -> None:
    """Render scalar fields on a space, side by side, in a window or to an image file.

    Parameters
    ----------
    space : Space
        A mesh, a point cloud or an analytic space, whose vertices are those of its `mesh()`.
    values : array_like of shape (vertex_count,) or callable, optional
        A field without a title: a value for each vertex, or a function of points, such as
        `process.predict`.
    points : array_like, optional
        Points of `space`, which are marked in every panel.
    picture : path-like, optional
        A PNG or JPEG file to write. By default a window opens.
    colormap : str
        The name of a Matplotlib colormap.
    **fields : array_like of shape (vertex_count,) or callable
        Further fields, each in a panel with its name as the title.

    Raises
    ------
    InputError
        If `space` has no geometry to render, or a field has another shape.
    FileError
        If `picture` has another suffix, or is not writable.
    DisplayError
        If `picture` is None and no window can open.
    """
    mesh = make_display_mesh(space)
    markers = None if points is None else mesh.get_positions(points)
    named_fields = fields if values is None else {"": values, **fields}
    panels = [
        Panel(name, _evaluate_field(field, name or "values", mesh), markers, colormap=colormap)
        for name, field in named_fields.items()
    ]
    scene = Scene(mesh.vertices, mesh.faces, panels or [Panel("", markers=markers)])
    if picture is None:
        show_scene(scene)
    else:
        save_image(scene, Path(picture).expanduser(), [getattr(space, "source", None)])


def plot_spectrum(
    spectrum: Spectrum,
    *,
    picture: str | os.PathLike[str] | None = None,
    kernel: Kernel | None = None,
) -> None:
    """Browse eigenfunctions in a window, or write a grid of the first 60 to an image file.

    Parameters
    ----------
    spectrum : Spectrum
        Eigenpairs of a mesh, a point cloud or an analytic space.
    picture : path-like, optional
        A PNG or JPEG file to write. By default a window opens.
    kernel : Kernel, optional
        The kernel that the window shows around a clicked point. The default is Matérn, with a
        tenth of the space's extent as its length scale.

    Raises
    ------
    InputError
        If the space has no geometry to render.
    FileError
        If `picture` has another suffix, or is not writable.
    DisplayError
        If `picture` is None and no window can open.
    """
    space = spectrum.space
    assert isinstance(space, Space)
    if picture is not None:
        scene = _make_grid_scene(spectrum)
        save_image(scene, Path(picture).expanduser(), [getattr(space, "source", None)])
    elif display.is_in_notebook() and not importlib.util.find_spec("trame"):
        # Without trame, a notebook shows only a static image.
        show_scene(_make_grid_scene(spectrum))
    else:
        from meshkernels.viz.viewer import Viewer

        display.require_window()
        Viewer(spectrum, kernel or Matern(space, lengthscale=space.lengths[1] / 10)).plotter.show()


def _make_grid_scene(spectrum: Spectrum) -> Scene:
    mesh = make_display_mesh(spectrum.space)
    spectrum = spectrum.first(min(len(spectrum), _MAX_GRID_PANEL_COUNT))
    panels = [
        make_mode_panel(f"{index}:  {spectrum.values[index]:.5g}", values)
        for index, values in enumerate(spectrum(mesh.sites).T)
    ]
    return Scene(mesh.vertices, mesh.faces, panels, is_grid=True)


def _evaluate_field(field: Field, name: str, mesh: DisplayMesh) -> Array:
    values = as_float_array(field(mesh.points) if callable(field) else field, name).squeeze()
    if values.shape != (len(mesh.vertices),):
        raise InputError(f"{name} must have shape ({len(mesh.vertices)},); got {values.shape}")
    return values


def save_image(scene: Scene, path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Render `scene` to `path` with PyVista, or with Matplotlib if there is no OpenGL."""
    check_image_path(path, inputs)
    with write_atomically(path) as temporary_path:
        if display.detect_renderer() is None:
            from meshkernels.viz.matplotlib_renderer import render_matplotlib

            warnings.warn(f"rendered with Matplotlib, as {display.NO_OPENGL_MESSAGE}", stacklevel=3)
            render_matplotlib(scene, temporary_path)
        else:
            from meshkernels.viz.pyvista_renderer import render_pyvista

            render_pyvista(scene, temporary_path)


def show_scene(scene: Scene) -> None:
    """Open a window, and wait until it is closed."""
    from meshkernels.viz.pyvista_renderer import build_plotter

    display.require_window()
    build_plotter(scene, off_screen=False).show()

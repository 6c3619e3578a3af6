"""A window for stepping through eigenfunctions."""

import math

import numpy as np
import pyvista
from vtkmodules.vtkRenderingCore import vtkCellPicker

from meshkernels.kernels.base import Kernel
from meshkernels.spaces.spectrum import Spectrum
from meshkernels.viz import pyvista_renderer
from meshkernels.viz.display_mesh import make_display_mesh
from meshkernels.viz.scene import Panel, Scene, make_mode_panel

_HELP = "Left, Right: step    Home, End: jump    n: nodal lines    click: kernel there    q: quit"
_MAX_CLICK_MOVEMENT_PIXELS = 3


class Viewer:
    """Shows one function of `spectrum` at a time, or `kernel` around the point that was clicked.

    The window's title repeats the caption.
    """

    def __init__(self, spectrum: Spectrum, kernel: Kernel, off_screen: bool = False) -> None:
        self._spectrum = spectrum
        self._kernel = kernel
        self._mesh = make_display_mesh(spectrum.space)
        self._eigenfunctions = spectrum(self._mesh.sites)
        self._scene = Scene(self._mesh.vertices, self._mesh.faces, [])
        self._surface = pyvista_renderer.build_surface(self._scene)
        self._index = min(1, len(spectrum) - 1)
        self._has_nodal_lines = True
        self._press_position = (0, 0)

        plotter = pyvista.Plotter(window_size=[1000, 800], off_screen=off_screen or None)
        self.plotter = plotter
        plotter.set_background("white")
        plotter.add_text(_HELP, position="lower_edge", font_size=8, color="dimgray")
        self._slider = plotter.add_slider_widget(
            lambda value: self.show_mode(round(value)),
            [0, max(len(spectrum) - 1, 1)],
            value=self._index,
            pointa=(0.1, 0.1),
            pointb=(0.9, 0.1),
            color="black",
            fmt="%.0f",
            slider_width=0.025,
            tube_width=0.005,
            interaction_event="always",
        )
        pyvista_renderer.set_camera(plotter, max(1.45 * self._scene.aspect_ratio, 1.1))
        actions = {
            "Right": lambda: self.show_mode(self._index + 1),
            "Left": lambda: self.show_mode(self._index - 1),
            "Home": lambda: self.show_mode(0),
            "End": lambda: self.show_mode(len(spectrum) - 1),
            "n": self.toggle_nodal_lines,
        }
        for key, action in actions.items():
            plotter.add_key_event(key, action)
        plotter.iren.add_observer("LeftButtonPressEvent", self._on_press)
        plotter.iren.add_observer("LeftButtonReleaseEvent", self._on_release)

    def show_mode(self, index: int) -> None:
        """Show the eigenfunction with this index, clipped to the spectrum."""
        index = int(np.clip(index, 0, len(self._spectrum) - 1))
        self._index = index
        title = f"Eigenfunction {index}, eigenvalue {self._spectrum.values[index]:.6g}"
        # PyVista calls this method while it constructs the slider.
        if hasattr(self, "_slider"):
            self._slider.GetRepresentation().SetValue(index)
        values = self._eigenfunctions[:, index]
        self._show_panel(make_mode_panel(title, values, self._has_nodal_lines))

    def show_kernel(self, vertex: int) -> None:
        """Show the kernel between one vertex and all the others."""
        sites = self._mesh.sites
        values = self._kernel(sites, sites[vertex : vertex + 1])[:, 0]
        markers = self._mesh.vertices[[vertex]]
        self._show_panel(Panel(f"Kernel around vertex {vertex}", values, markers))

    def toggle_nodal_lines(self) -> None:
        """Show or hide the lines where the eigenfunction is zero."""
        self._has_nodal_lines = not self._has_nodal_lines
        self.show_mode(self._index)

    def _show_panel(self, panel: Panel) -> None:
        plotter = self.plotter
        plotter.suppress_rendering = True
        mapper = pyvista_renderer.add_panel(plotter, self._scene, self._surface, panel)
        for title in list(plotter.scalar_bars.keys()):
            plotter.remove_scalar_bar(title)
        layout = {"position_x": 0.88, "position_y": 0.3, "width": 0.05, "height": 0.45}
        label_style = {"color": "black", "fmt": "%.3g", "label_font_size": 14}
        plotter.add_scalar_bar(" ", mapper=mapper, vertical=True, **layout, **label_style)
        plotter.add_text(
            panel.title, position="upper_edge", font_size=12, color="black", name="caption"
        )
        plotter.title = panel.title
        plotter.render_window.SetWindowName(panel.title)
        plotter.suppress_rendering = False
        plotter.render()

    def _on_press(self, *_: object) -> None:
        self._press_position = self.plotter.iren.get_event_position()

    def _on_release(self, *_: object) -> None:
        x, y = self.plotter.iren.get_event_position()
        # A drag rotates the view, and selects no vertex.
        if math.dist((x, y), self._press_position) > _MAX_CLICK_MOVEMENT_PIXELS:
            return
        picker = vtkCellPicker()
        picker.SetTolerance(1e-4 if len(self._mesh.faces) else 5e-3)
        if picker.Pick(x, y, 0, self.plotter.renderer):
            self.show_kernel(int(self._surface.find_closest_point(picker.GetPickPosition())))

"""Detection of the OpenGL support that VTK needs."""

import subprocess
import sys
import threading
from contextlib import AbstractContextManager
from functools import cache
from typing import Literal

from meshkernels.errors import DisplayError

NO_OPENGL_MESSAGE = (
    "PyVista found no OpenGL to render with; on Debian or Ubuntu, run "
    "`apt install libegl1 libgl1-mesa-dri` (elsewhere, install Mesa's EGL or OSMesa)"
)
_DETECTION_LOCK = threading.Lock()
_DETECTION_TIMEOUT_SECONDS = 60
_DETECTION_SCRIPT = """
import vtkmodules.vtkRenderingOpenGL2
from vtkmodules.vtkRenderingCore import vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
if not window.SupportsOpenGL():
    raise SystemExit(1)
print(window.GetClassName())
"""


def detect_renderer() -> Literal["window", "offscreen"] | None:
    """Return what VTK can render to, or wait for the thread that is detecting it."""
    with _DETECTION_LOCK:
        return _run_detection()


@cache
def _run_detection() -> Literal["window", "offscreen"] | None:
    """Test in a subprocess, since VTK may crash without OpenGL."""
    command = [sys.executable, "-P", "-c", _DETECTION_SCRIPT]
    try:
        result = subprocess.run(command, capture_output=True, timeout=_DETECTION_TIMEOUT_SECONDS)
    except OSError, subprocess.TimeoutExpired:
        return None
    if result.returncode or b"RenderWindow" not in result.stdout:
        return None
    return "offscreen" if b"EGL" in result.stdout or b"OSOpenGL" in result.stdout else "window"


def require_window() -> None:
    """Raise `DisplayError` if no window can open. A notebook needs no display."""
    import pyvista

    if detect_renderer() is None:
        raise DisplayError(NO_OPENGL_MESSAGE)
    if detect_renderer() == "offscreen" and not (pyvista.OFF_SCREEN or is_in_notebook()):
        raise DisplayError(
            "there is no display to open a window on; write an image with --picture (picture=)"
        )


def suppress_vtk_warnings() -> AbstractContextManager[object]:
    """Hide the warnings that VTK prints as it tries each OpenGL backend."""
    import pyvista

    return pyvista.vtk_verbosity("error")


def is_in_notebook() -> bool:
    """Return whether the code runs in a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")

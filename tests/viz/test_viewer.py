import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from matplotlib.image import imread

import meshkernels as mk
from meshkernels.viz import display

SPACES = [
    mk.icosphere(2),
    mk.PointCloud(mk.Sphere().sample(2000, 0)),
    mk.Sphere(),
    mk.Torus(),
    mk.FlatTorus([[1, 0], [0.5, 1]]),
]


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_eigenfunction_grid_shows_both_signs(tmp_path, space):
    mk.plot_spectrum(space.spectrum(5), picture=tmp_path / "a.png")
    red, _, blue = imread(tmp_path / "a.png")[..., :3].T
    assert min((red > blue + 0.2).mean(), (blue > red + 0.2).mean()) > 0.01


@pytest.mark.parametrize("has_opengl", [True, False])
def test_plot_accepts_a_callable_field(tmp_path, monkeypatch, has_opengl, recwarn):
    if not has_opengl:
        monkeypatch.setattr(display, "detect_renderer", lambda: None)
    mk.plot(
        mk.Torus(), lambda points: np.sin(points[:, 1]), points=[[0, 1]], picture=tmp_path / "a.png"
    )
    assert (np.ptp(imread(tmp_path / "a.png")[..., :3], axis=2) > 0.15).mean() > 0.2


def test_points_are_marked_in_every_panel(tmp_path):
    plate = mk.rectangle(3, 3)
    mk.plot(plate, a=np.ones(9), b=np.ones(9), points=[4], picture=tmp_path / "a.png")
    is_black = imread(tmp_path / "a.png")[:400, :, :3].max(axis=2) < 0.1
    assert all(half.sum() > 20 for half in np.hsplit(is_black, 2))


def test_plot_rejects_a_graph_and_a_field_of_the_wrong_shape():
    with pytest.raises(mk.InputError, match="no shape"):
        mk.plot(mk.path_graph(3).graph, [1, 2, 3])
    with pytest.raises(mk.InputError, match=r"shape \(162,\)"):
        mk.plot(SPACES[0], [1, 2, 3])


@pytest.fixture
def display_environment():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1100x900x24", "-nolisten", "tcp"]
    # Otherwise Xvfb resets whenever xdotool disconnects, and may refuse the viewer's connection.
    command.append("-noreset")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield os.environ | {"DISPLAY": f":{server.stdout.readline().strip()}"}
        server.terminate()


def test_viewer_responds_to_keys_slider_and_clicks(display_environment):
    def run_xdotool(arguments):
        return subprocess.run(
            ["xdotool", *arguments], env=display_environment, capture_output=True, text=True
        ).stdout

    def wait_for_window(title, retry_action=""):
        deadline = time.monotonic() + 90
        while not (window := run_xdotool(["search", "--onlyvisible", "--name", title]).split()):
            assert viewer.poll() is None and time.monotonic() < deadline, (
                f"no window titled {title!r}"
            )
            run_xdotool(retry_action.split())
            time.sleep(0.05)
        return window[0]

    viewer = subprocess.Popen(
        [sys.executable, "-m", "meshkernels", "modes", "sphere", "--show"], env=display_environment
    )
    try:
        window = wait_for_window("Eigenfunction 1, eigenvalue 2$")
        # The window is visible before it handles events.
        wait_for_window(
            "Eigenfunction 0,", retry_action=f"mousemove --window {window} 500 400 key Home"
        )
        for action, title in [
            ("key Right Right Right Right", "Eigenfunction 4, eigenvalue 6$"),
            ("key End", "Eigenfunction 19, eigenvalue 20$"),
            ("key n Left", "Eigenfunction 18,"),
            ("click 1", "Kernel around vertex"),
            ("key Home", "Eigenfunction 0, eigenvalue 0$"),
            ("mousemove --window {} 520 720 click 1", "Eigenfunction 10, eigenvalue 12$"),
        ]:
            run_xdotool(action.format(window).split())
            wait_for_window(title)
        run_xdotool(["key", "q"])
        assert viewer.wait(30) == 0
    finally:
        viewer.kill()

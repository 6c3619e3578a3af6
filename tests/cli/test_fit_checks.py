import csv
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from reference import make_bumpy_sphere
from scipy import stats

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.viz import charts, display
from meshkernels.viz.matplotlib_renderer import _compute_front_depths

MESH = make_bumpy_sphere()
FIELDS = np.sin(3 * MESH.vertices[:, :2])
FIXED = "-q --nu 1.5 --lengthscale 0.5 --variance 0.01 --noise-std 0.01"
COMMAND = f"interpolate scan.ply readings.csv -o out.npz {FIXED}"


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    partial = np.where(np.arange(MESH.size) < 600, FIELDS[:, 0], np.nan)
    mk.save("scan.ply", MESH, a=partial, b=FIELDS[:, 1], empty=np.nan * partial)
    rows = np.column_stack([MESH.vertices, FIELDS])[:160]
    np.savetxt("readings.csv", rows, "%.5f", ",", header="x,y,z,a,b", comments="")


@pytest.fixture
def figures(monkeypatch):
    """The figures that the command would write."""
    figures = []
    monkeypatch.setattr(charts, "save_chart", lambda figure, _: figures.append(figure))
    return figures


def run_command(arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_level_sets_the_intervals():
    text = run_command(f"{COMMAND} --value a --level 0.8 --region all").stdout
    output = np.load("out.npz")
    expected = stats.norm.interval(0.8, output["mean"], output["std"])
    np.testing.assert_allclose([output["lower"], output["upper"]], expected)
    assert "(80%: " in text and "leave-one-out CRPS" in text and "local coverage" in text


def test_truth_is_scored_at_unobserved_vertices():
    arguments = f"{COMMAND} --value a --value b --truth a --truth b"
    report = json.loads(run_command(f"{arguments} --json").stdout)
    output = np.load("out.npz")
    for fit, name, rows in zip(report["fits"], "ab", np.s_[160:600, 160:642], strict=True):
        keys = name, f"{name}_mean", f"{name}_lower", f"{name}_upper"
        truth, mean, lower, upper = (output[key][rows] for key in keys)
        assert fit["held_out_vertices"] == len(truth)
        assert fit["held_out_rmse"] == pytest.approx(np.sqrt(np.mean((truth - mean) ** 2)))
        assert fit["held_out_coverage"] == np.mean((lower <= truth) & (truth <= upper))
    assert "at 440 unobserved vertices" in run_command(arguments).stdout
    assert "no value at any" in run_command(f"{COMMAND} --value a --truth empty").stderr


def test_manifest_summary_has_scores():
    Path("scans.csv").write_text("scan,readings,truth\nscan.ply,readings.csv,b\n")
    arguments = f"interpolate --manifest scans.csv -o results --value b --jobs 1 {FIXED}"
    run_command(arguments)
    [row] = csv.DictReader(Path("results/summary.csv").read_text().splitlines())
    assert 0 < float(row["held_out_crps"]) < float(row["held_out_rmse"]) < 0.1
    assert 0 < float(row["leave_one_out_crps"]) < float(row["leave_one_out_rmse"])
    assert {"lower", "upper"} <= set(mk.load("results/readings.vtp").data)
    assert "--manifest takes no" in run_command(f"{arguments} --diagnostics a.png").stderr


def test_diagnostics_are_written_without_opengl(monkeypatch):
    monkeypatch.setattr(display, "detect_renderer", lambda: None)
    result = run_command(f"{COMMAND} --value a --value b --diagnostics out.svg")
    assert (result.exit_code, result.stderr) == (0, "")
    text = Path("out.svg").read_text("utf-8")
    assert "a: calibration" in text and "b: variogram" in text


def test_diagnostics_never_replace_an_input_or_an_output():
    Path("input.png").symlink_to("readings.csv")
    Path("output.png").symlink_to("out.npz")
    assert "is an input" in run_command(f"{COMMAND} --diagnostics input.png").stderr
    assert "must be different" in run_command(f"{COMMAND} --diagnostics output.png").stderr
    assert not Path("out.npz").exists()


def test_globe_residuals_are_on_one_map(figures):
    Path("sea.csv").write_text("lon,lat,t\n0,0,1\n120,50,0\n-120,-50,0\n180,0,0\n60,-70,0\n")
    run_command(
        f"interpolate sphere sea.csv -o out.ply --diagnostics a.png {FIXED} --lengthscale 900"
    )
    map_axes, _ = figures[0].subfigs[1].axes
    markers = map_axes.collections[-1]
    is_red = markers.get_facecolors()[:, 0] > markers.get_facecolors()[:, 2]
    assert len(is_red) == 5
    np.testing.assert_allclose(markers.get_offsets()[is_red], [[0, 0]], atol=1e-9)


@pytest.mark.parametrize("count", [1, 4])
def test_graph_residuals_are_plotted_against_predictions(count, figures):
    Path("path.csv").write_text("source,target\n" + "".join(f"{i},{i + 1}\n" for i in range(9)))
    Path("nodes.csv").write_text("node,level\n" + "".join(f"{i},{i / 7}\n" for i in range(count)))
    run_command(f"interpolate path.csv nodes.csv -o out.csv --diagnostics a.png {FIXED}")
    marker_counts = [len(axes.collections[0].get_offsets()) for axes in figures[0].subfigs[1].axes]
    assert marker_counts == ([] if count == 1 else [count])


def test_front_depths_are_those_of_the_foremost_face():
    corners = np.array([[[0, 0, 0], [9, 0, 9], [0, 9, 0]], [[0, 0, 2], [0, 5, 2], [5, 0, 2]]])
    markers = np.array([[1, 1, 0], [3, 1, 0], [1, 7, 0], [6, 6, 0]])
    np.testing.assert_allclose(_compute_front_depths(markers, corners), [2, 3, 1, -np.inf])

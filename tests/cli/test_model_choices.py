"""The model that `meshkernels interpolate` selects, and what it reports of it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.jobs.interpolate_fit import _make_kernels
from meshkernels.jobs.interpolate_options import Options
from meshkernels.viz import plot

MESH = mk.icosphere(3)
X, Y, Z = MESH.vertices.T
ROWS = np.arange(162)
CORRELATION = "--nu 1.5 --lengthscale 0.7"


@pytest.fixture(autouse=True)
def write_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mk.save("scan.ply", MESH)


def write_table(vertex_indices, values):
    rows = np.column_stack([vertex_indices, values])
    np.savetxt("table.csv", rows, ["%d", "%.17g"], ",", header="vertex,wall", comments="")


def run_command(options=""):
    arguments = f"interpolate scan.ply table.csv -o out.npz -q {options}"
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def read_report(options=""):
    """Return the text of each row of the printed report, by its label."""
    result = run_command(options)
    assert (result.exit_code, result.stderr) == (0, "")
    rows = (line.partition("  ") for line in result.stdout.splitlines())
    return {label: text.strip() for label, _, text in rows}


@pytest.mark.parametrize(
    "options",
    [
        {"parameters": {"nu": 1}},
        {"stretch": "scale"},
        {"solver": "cholmod"},
        {"extend_boundary": False},
    ],
)
def test_kernel_option_selects_the_surface_kernel(options):
    if "solver" in options:
        pytest.importorskip("sksparse.cholmod")
    mk.save("scan.ply", MESH, scale=np.exp(X))
    scan = mk.load("scan.ply")
    assert _make_kernels(scan, Options(parameters={"nu": None}, noise_std=0.1)) == [scan]
    assert [type(kernel) for kernel in _make_kernels(scan, Options(**options))] == [mk.Matern]


def test_two_scales_are_selected_and_labeled(rng):
    rows = np.arange(200)
    kernel = mk.Matern(MESH, 3, 2, 25) + mk.Matern(MESH, 1, 0.1, 0.04)
    write_table(rows, kernel.sample(1, rows, rng)[0])
    report = read_report("--noise-std 0.01 --model model.npz")
    assert report["kernel"] == "two surface scales"
    for number, part in enumerate(mk.load_model("model.npz").kernel_.parts, 1):
        assert report[f"surface {number} length scale"].startswith(f"{part.lengthscale:.4g} ±")


def test_log_transform_is_selected_and_can_be_disabled(rng):
    write_table(ROWS, np.exp(2 * X + np.sin(3 * Y) + rng.normal(0, 0.2, MESH.size))[ROWS])
    assert read_report(CORRELATION)["transform"].startswith("log; the kernel and noise")
    assert mk.load("out.npz").data["lower"].min() > 0
    report = read_report(f"{CORRELATION} --transform none --local-variance off")
    assert (report["transform"], report["local variance"]) == ("none", "none")
    assert mk.load("out.npz").data["lower"].min() < 0


def test_value_outside_the_domain_of_the_transform_is_named_by_its_line():
    write_table([0, 1, 2, 3], [0.5, np.nan, 1, 0.2])
    assert "between 0 and 1, but line 4 has 1\n" in run_command("--transform logit").stderr


def test_local_variance_is_written_rendered_and_saved(rng, monkeypatch):
    scenes = []
    monkeypatch.setattr(plot, "show_scene", scenes.append)
    field = mk.Matern(MESH, 1.5, 0.2, 1).sample(1, rng=rng)[0] * np.exp(2 * Z)
    write_table(ROWS, field[ROWS])
    options = "--nu 1.5 --lengthscale 0.2 --noise-std 0.01 --model model.npz --show --json"
    report = json.loads(run_command(options).stdout)
    output = mk.load("out.npz").data
    factors = output["local_variance"]
    assert report["local_variance"] == [factors.min(), factors.max()]
    assert np.corrcoef(np.log(factors), Z)[0, 1] > 0.9
    process = mk.load_model("model.npz")
    np.testing.assert_allclose(process.local_variance_, factors)
    np.testing.assert_allclose(process.predict_interval(), [output["lower"], output["upper"]])
    panel = scenes[0].panels[-1]
    assert panel.is_logarithmic and np.prod(panel.color_range) == pytest.approx(1)


def test_pit_that_one_probe_hit_is_kept_only_past_a_threshold(rng):
    rows = np.arange(42)
    values = 2 + 0.1 * X[rows] + rng.normal(0, 0.01, len(rows))
    values[7] = 1
    write_table(rows, values)
    report = read_report(f"{CORRELATION} --below 0.5")
    assert (report["likelihood"], report["outliers"]) == ("Student-t", "1, down-weighted: line 9")
    assert mk.load("out.npz").data["mean"][7] == pytest.approx(2 + 0.1 * X[7], abs=0.03)

    report = read_report(f"{CORRELATION} --below 1.6 --region all --model model.npz")
    assert report["likelihood"] == "Gaussian, as outliers past the threshold may be real: line 9"
    output = mk.load("out.npz").data
    expected = mk.GaussianProcess(mk.Matern(MESH, 1.5, 0.7), likelihood="gaussian").fit(
        rows, values
    )
    np.testing.assert_allclose(output["mean"], expected.predict(), atol=1e-4)
    np.testing.assert_allclose(output["probability"], expected.probability(below=1.6), atol=1e-4)
    np.testing.assert_allclose(mk.load_model("model.npz").predict(), output["mean"])

    options = f"{CORRELATION} --below 1.6"
    assert read_report(f"{options} --likelihood student_t")["likelihood"] == "Student-t"
    run_command(f"{options} --noise-std 0.01")
    assert mk.load("out.npz").data["probability"][7] > 0.99


def test_manifest_reruns_rows_whose_model_options_changed(rng):
    write_table(ROWS[:42], 2 + X[:42] + rng.normal(0, 0.1, 42))
    Path("scans.csv").write_text("scan,readings\nscan.ply,table.csv\n")
    command = f"interpolate --manifest scans.csv -o results -j 1 -q {CORRELATION}"
    for options, expected in [
        ("--transform log", {"transform": "log", "kernel": "surface", "status": "done"}),
        ("--transform log", {"transform": "log", "status": "kept"}),
        ("--likelihood student_t", {"transform": "", "likelihood": "student_t", "status": "done"}),
    ]:
        CliRunner().invoke(main, f"{command} {options}", catch_exceptions=False)
        [row] = csv.DictReader(Path("results/summary.csv").read_text().splitlines())
        assert expected.items() <= row.items()


@pytest.mark.parametrize("observed_side_count", [1, 2])
@pytest.mark.parametrize("shape", ["folded_sheet", "thin_wall"])
def test_nothing_leaks_to_the_other_side(shape, observed_side_count, rng):
    if shape == "thin_wall":
        mesh = mk.Mesh(MESH.vertices * [1, 1, 0.01], MESH.faces)
        coordinate = np.sign(Z) * (1 - np.hypot(X, Y))
    else:
        sheet = mk.rectangle(61, 11, 2.0, 0.3)
        x, y, _ = sheet.vertices.T
        coordinate = x - 1
        vertices = np.column_stack([np.abs(coordinate), y, 0.01 * np.sign(coordinate)])
        mesh = mk.Mesh(vertices, sheet.faces)
    mk.save("scan.ply", mesh)
    x, y, _ = mesh.vertices.T
    # `coordinate` is the signed distance from the fold, so the two sides have opposite values.
    field = coordinate * (np.sin(4 * x + 1) + np.cos(5 * y))
    is_observed = coordinate > 0 if observed_side_count == 1 else coordinate != 0
    rows = rng.choice(np.flatnonzero(is_observed), 80, replace=False)
    write_table(rows, field[rows] + rng.normal(0, 0.02, len(rows)))
    assert "Euclidean" not in read_report("--no-refined")["kernel"]
    output = mk.load("out.npz").data
    is_back = coordinate < -0.3
    coverage = ((output["lower"] < field) & (field < output["upper"]))[is_back].mean()
    if observed_side_count == 1:
        # An unobserved side has only a few independent errors, so its coverage varies widely.
        assert coverage > 0.7
        assert output["std"][is_back].mean() > 0.5 * field[rows].std()
    else:
        assert coverage > 0.85
        assert np.corrcoef(output["mean"][is_back], field[is_back])[0, 1] > 0.9

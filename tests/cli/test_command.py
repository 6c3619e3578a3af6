import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread
from reference import make_bumpy_sphere

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.viz import display

MESH = make_bumpy_sphere()
FIELD = np.sin(3 * MESH.vertices[:, 0])
COMMAND = "interpolate scan.ply readings.csv -o out.npz"
FIXED = "--nu 2 --lengthscale 1 --variance 1 --noise-std 0.01"


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mk.save("scan.ply", MESH)
    rows = np.column_stack([MESH.vertices, FIELD])[:160]
    np.savetxt("readings.csv", rows, delimiter=",", header="x,y,z,depth", comments="")


def run_command(arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def compute_colored_fraction(path):
    return (np.ptp(imread(path)[..., :3], axis=2) > 0.15).mean()


def test_interpolate_matches_the_library(rng):
    # Coverage is nominal only for random errors, which exact values of a smooth function lack.
    values = FIELD[:160] + rng.normal(0, 0.03, 160)
    np.savetxt("readings.csv", np.column_stack([MESH.vertices[:160], values]), delimiter=",")
    result = run_command(f"{COMMAND} --json")
    report = json.loads(result.stdout)
    output = np.load("out.npz")
    process = mk.GaussianProcess(MESH).fit(np.arange(160), values)
    np.testing.assert_allclose(
        [output["mean"], output["std"]], process.predict(return_std=True), atol=1e-6
    )
    np.testing.assert_allclose(
        [output["lower"], output["upper"]], process.predict_interval(), atol=1e-6
    )
    parameters = process.kernel_.parameters()
    assert {name: report[name] for name in parameters} == pytest.approx(parameters, rel=1e-3)
    assert (report["kernel"], report["lengthscale"]) == ("sum", report["lengthscale_1"])
    marginals = process.model_.posterior.leave_one_out()
    residuals = values - marginals.mean[:, 0]
    lower, upper = (marginals.compute_quantile(level)[:, 0] for level in (0.025, 0.975))
    is_covered = (lower <= values) & (values <= upper)
    assert report["leave_one_out_rmse"] == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=1e-3)
    assert report["leave_one_out_rmse"] < 0.1
    assert report["leave_one_out_coverage"] == is_covered.mean()
    assert report["leave_one_out_coverage"] == pytest.approx(0.95, abs=0.03)
    assert "Estimating" in result.stderr


def test_fixed_hyperparameters_and_skipped_rows_are_reported():
    Path("readings.csv").write_text("vertex;depth;error\n3;1,5;0,1\n4;;0,1\n")
    result = run_command(f"{COMMAND} --nu 1 --lengthscale 0.5 --variance 2 --noise-std 0 -q")
    assert "1 of depth, each with its standard error, 1 more skipped" in result.stdout
    assert "0.5 in the scan's units, fixed" in result.stdout
    assert np.load("out.npz")["std"][3] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("interpolate scan.ply readings.csv -o scan.ply", "scan.ply is an input"),
        ("interpolate scan.ply readings.csv -o readings.csv", "readings.csv is an input"),
        ("interpolate scan.ply readings.csv -o no/out.vtp", "cannot be written"),
        ("interpolate scan.ply readings.csv -o out.stl", "cannot hold fields"),
        ("interpolate absent.ply readings.csv -o out.vtp", "absent.ply: No such file"),
        (f"{COMMAND} --picture out.doc", "suffix"),
        (f"{COMMAND} --diagnostics out.doc", "suffix"),
        (f"{COMMAND} --diagnostics no/out.png", "cannot be written"),
        (f"{COMMAND} --diagnostics a.png --picture ./a.png", "--picture and --diagnostics must"),
        (f"{COMMAND} --level 95", "error: --level must"),
        (f"{COMMAND} --level nan", "error: --level must"),
        (f"{COMMAND} --truth absent", "no array 'absent'"),
        (f"{COMMAND} --truth a --truth b", "once for each value column"),
        (f"{COMMAND} --nu -1", "error: --nu must"),
        (f"{COMMAND} --noise-std -1", "error: --noise-std "),
        ("modes scan.ply -k 0", "error: --count must"),
        ("cluster scan.ply -o out.label.gii --stability 0.1", "omit --stability"),
        (f"{COMMAND} --position y,z,x", "--max-distance"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(arguments, message):
    result = run_command(f"{arguments} -q")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert "=" not in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["readings.csv", "scan.ply"]


def test_image_is_rendered():
    assert run_command(f"{COMMAND} {FIXED} --picture out.png").exit_code == 0
    assert compute_colored_fraction("out.png") > 0.2


@pytest.mark.filterwarnings("default")
def test_image_falls_back_to_matplotlib_without_opengl(monkeypatch):
    monkeypatch.setattr(display, "detect_renderer", lambda: None)
    result = run_command(f"{COMMAND} {FIXED} --picture out.png --show -q")
    note, error = result.stderr.splitlines()
    assert note.startswith("note: rendered with Matplotlib") and "apt install" in note
    assert error.startswith("error: ") and "apt install" in error
    assert result.exit_code == 2
    assert Path("out.npz").exists()
    assert compute_colored_fraction("out.png") > 0.2


def test_plot_raises_without_a_display(monkeypatch):
    monkeypatch.setattr(display, "detect_renderer", lambda: "offscreen")
    with pytest.raises(RuntimeError, match="no display"):
        mk.plot(MESH, FIELD)


def test_info_describes_the_mesh():
    report = json.loads(run_command("info scan.ply --json").stdout)
    assert (report["vertices"], report["components"], report["rims"]) == (642, 1, 0)
    lines = [" ".join(line.split()) for line in run_command("info scan.ply").stdout.splitlines()]
    assert {"non manifold edges 0", "boundary loops 0"} <= set(lines)


def test_help_imports_neither_numpy_nor_scipy():
    command = [sys.executable, "-X", "importtime", "-m", "meshkernels", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "interpolate" in result.stdout
    assert "numpy" not in result.stderr
    assert "scipy" not in result.stderr


def test_interpolate_imports_no_unused_libraries():
    code = "import sys, meshkernels.jobs.interpolate, meshkernels.viz.plot; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.stats", "pyvista", "matplotlib", "trimesh"} & set(module_names)


def test_quiet_process_writes_nothing_to_stderr():
    command = [sys.executable, "-m", "meshkernels", *f"{COMMAND} {FIXED} --quiet".split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr, "wrote" in result.stdout) == (0, "", True)


def test_best_kernel_is_selected_by_evidence():
    command = f"{COMMAND} --nu 4 --noise-std 0.01 --local-variance off"
    report = json.loads(run_command(f"{command} --kernel best --json").stdout)
    log_evidence = report["log_evidence"]
    assert report["kernel"] == max(log_evidence, key=log_evidence.get) == "euclidean"
    assert (
        "Euclidean length scale"
        in run_command(f"{command} --lengthscale 1 --variance 1 --kernel sum").stdout
    )


def test_interpolate_accepts_clouds_and_graphs():
    np.savetxt("scan.xyz", MESH.vertices)
    arguments = f"interpolate scan.xyz readings.csv -o cloud.vtp --picture cloud.png {FIXED}"
    assert run_command(arguments).exit_code == 0
    assert np.std(mk.load("cloud.vtp").data["mean"] - FIELD) < 0.05
    Path("ring.csv").write_text(
        "source,target\n" + "".join(f"{i},{(i + 1) % 60}\n" for i in range(60))
    )
    wave = np.sin(np.arange(60) * np.pi / 30)
    Path("nodes.csv").write_text(
        "node,level\n" + "".join(f"{i},{wave[i]}\n" for i in range(0, 60, 4))
    )
    assert "no shape" in run_command("interpolate ring.csv nodes.csv -o out.ply").stderr
    run_command("interpolate ring.csv nodes.csv -o out.csv")
    np.testing.assert_allclose(
        np.genfromtxt("out.csv", delimiter=",", names=True)["mean"], wave, atol=0.02
    )


def test_modes_are_printed_and_exported():
    values = json.loads(run_command("modes scan.ply -k 7 -o modes.npz --json").stdout)[
        "eigenvalues"
    ]
    spectrum = mk.load_spectrum("modes.npz", MESH)
    assert (
        values == spectrum.values.tolist() == pytest.approx(make_bumpy_sphere().spectrum(7).values)
    )
    run_command("modes scan.ply -k 7 -o modes.vtp")
    np.testing.assert_array_equal(mk.load("modes.vtp").data["mode_6"], spectrum.vectors[:, 6])
    assert "0.24936806" in run_command("modes torus -o torus.ply").stdout
    assert len(mk.load("torus.ply").data) == 22


def test_sample_matches_the_library():
    arguments = "sample scan.ply -n 2 --lengthscale 0.4 --seed 7 -o out.npz --picture out.png"
    assert run_command(arguments).exit_code == 0
    np.testing.assert_allclose(
        np.load("out.npz")["sample_1"], mk.Matern(MESH, 1.5, 0.4).sample(2, rng=7)[1]
    )
    assert compute_colored_fraction("out.png") > 0.2


def test_coarse_scan_is_refined_for_the_fit():
    mk.save("scan.ply", mk.Mesh([[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 1, 2], [0, 2, 3]]))
    x, y = np.random.default_rng(0).random((2, 40))
    np.savetxt("readings.csv", np.column_stack([x, y, 0 * x, np.sin(6 * x)]))
    command = f"{COMMAND} {FIXED} --lengthscale 0.5"
    assert "can miss extremes" in run_command(f"{command} --no-refined").stdout
    assert len(np.load("out.npz")["mean"]) == 4
    assert "for the fit and the output" in run_command(f"{command} --refined").stdout
    output = np.load("out.npz")
    assert np.std(output["mean"] - np.sin(6 * output["vertices"][:, 0])) < 0.2


def test_slope_is_the_length_of_the_gradient_at_the_reported_scale():
    command = f"{COMMAND} --nu 0.5 --lengthscale 0.5 --variance 1 --noise-std 0.1"
    report = json.loads(run_command(f"{command} --gradient --model model.npz --json").stdout)
    process = mk.load_model("model.npz")
    assert report["gradient_scale"] == pytest.approx(process.gradient([0]).scale)
    assert "0.6 in the scan's units" in run_command(f"{command} --gradient-scale 0.6").stdout
    output, gradient = np.load("out.npz"), process.gradient([7], 0.6)
    samples = np.random.default_rng(0).multivariate_normal(
        gradient.mean[0], gradient.covariance[0], 20_000
    )
    errors = np.linalg.norm(samples, axis=1) - output["slope"][7]
    assert output["slope"][7] == pytest.approx(np.linalg.norm(gradient.mean))
    assert output["slope_std"][7] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.03)
    assert "--gradient-scale must be" in run_command(f"{command} --gradient-scale -1").stderr


def test_study_options_match_the_library():
    x, y, z = MESH.vertices.T
    mk.save("scan.ply", MESH, keep=z < 0.5, height=y, east=x > 0, scale=np.exp(y / 4))
    options = "--mask keep --covariate height --stretch scale --region east --above 0.5 --gradient"
    arguments = f"{COMMAND} {options} --samples 2 --suggest 2 --model model.npz --noise-std 0.01"
    report = json.loads(run_command(f"{arguments} --json").stdout)
    output = np.load("out.npz")
    masked_mesh = MESH.masked(z < 0.5)
    process = mk.GaussianProcess(mk.Matern(masked_mesh, stretch=np.exp(y / 4)), 0.01, covariates=y)
    process.fit(np.arange(160), FIELD[:160])
    assert report["skipped"] == (~masked_mesh.used[:160]).sum() > 0
    assert len(output["faces"]) == len(MESH.faces)
    np.testing.assert_allclose(output["probability"], process.probability(above=0.5), atol=1e-3)
    np.testing.assert_allclose(output["gradient"], process.gradient().mean, atol=1e-3)
    np.testing.assert_allclose(mk.load_model("model.npz").predict(), output["mean"], atol=1e-8)
    assert report["regions"]["east"]["average"]["std"] == pytest.approx(
        process.average(x > 0).std, 1e-3
    )
    assert "past the threshold" in run_command(arguments).stdout


def test_normals_and_outliers_are_read_and_reported():
    plate = mk.Mesh(mk.icosphere(3).vertices * [1, 1, 0.005], MESH.faces)
    mk.save("scan.ply", plate)
    points = plate.vertices[np.abs(plate.vertices[:, 2]) > 0.002]
    sides = np.sign(points[:, 2])
    values = 200 * points[:, 2] + 3 * (np.arange(len(points)) == 7)
    rows = np.column_stack([points * [1, 1, 0], np.outer(sides, [0, 0, 1]), values])
    np.savetxt("readings.csv", rows, delimiter=",", header="x,y,z,Nx,Ny,Nz,wall", comments="")
    text = run_command(f"{COMMAND} --nu 1.5").stdout
    assert "located by their normals" in text and "1, down-weighted: line 9\n" in text
    assert np.corrcoef(np.load("out.npz")["mean"], plate.vertices[:, 2])[0, 1] > 0.95
    assert "kept in the fit: line 9\n" in run_command(f"{COMMAND} {FIXED} --noise-std 0.1").stdout
    assert "normals" not in run_command(f"{COMMAND} --normal none {FIXED}").stdout


@pytest.mark.parametrize("is_extended", [True, False])
def test_extend_boundary_option_reaches_the_kernel(is_extended):
    mk.save(
        "scan.ply", mk.Mesh(MESH.vertices, MESH.faces[MESH.vertices[MESH.faces[:, 0], 2] < 0.5])
    )
    options = "--nu 1 --lengthscale 1 --variance 1" + (
        "" if is_extended else " --no-extend-boundary"
    )
    kernel = mk.Matern(mk.load("scan.ply"), 1, 1, 1, extend_boundary=is_extended)
    run_command(f"sample scan.ply -n 1 -o out.npz {options}")
    np.testing.assert_allclose(np.load("out.npz")["sample_0"], kernel.sample(rng=0)[0], atol=1e-6)
    run_command(f"{COMMAND} --skip-far --noise-std 0.1 --model model.npz {options}")
    rim = kernel.space.rim
    np.testing.assert_allclose(mk.load_model("model.npz").kernel_(rim), kernel(rim), atol=1e-6)

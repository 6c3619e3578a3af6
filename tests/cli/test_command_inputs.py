"""Which columns and rows the main command uses."""

import json

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

import meshkernels as mk
from meshkernels.cli.main import main

MESH = mk.icosphere(2)
X, Y, Z = MESH.vertices.T
ROWS = np.arange(0, 160, 2)
FIXED = "--nu 2 --lengthscale 1 --variance 1 --noise-std 0.01"


@pytest.fixture(autouse=True)
def write_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mk.save("scan.ply", MESH)


def write_table(**columns):
    rows = np.column_stack(list(columns.values()))
    np.savetxt("table.csv", rows, delimiter=",", header=",".join(columns), comments="")


def run_command(options="", inputs="scan.ply table.csv"):
    return CliRunner().invoke(main, f"interpolate {inputs} -o out.npz -q {options}")


def predict_expected(rows, values, space=MESH, **options):
    kernel = mk.Matern(space, nu=2, lengthscale=1, variance=1)
    return mk.GaussianProcess(kernel, 0.01, **options).fit(rows, values).predict()


def assert_output(name, expected):
    np.testing.assert_allclose(np.load("out.npz")[name], expected, atol=1e-4)


def test_each_value_column_is_fitted_on_its_own_rows():
    second = np.where(ROWS < 20, np.nan, Y[ROWS])
    write_table(vertex=ROWS, a=X[ROWS], b=second, c=Z[ROWS])
    report = json.loads(run_command(f"{FIXED} --value a --value b --json").stdout)
    assert [(fit["value"], fit["readings"]) for fit in report["fits"]] == [("a", 80), ("b", 70)]
    assert report["fields"] == [
        f"{c}_{name}" for c in "ab" for name in ("mean", "std", "lower", "upper")
    ]
    assert_output("a_mean", predict_expected(ROWS, X[ROWS]))
    assert_output("b_mean", predict_expected(ROWS, second))
    text = run_command(f"{FIXED} --value a --value b").stdout
    assert "position: vertex; value: b; ignored: c" in text


def test_value_columns_share_the_finest_refinement(rng):
    mk.save("plate.ply", mk.rectangle(2, 2))
    x, y = rng.random((2, 200))
    write_table(x=x, y=y, sparse=np.where(np.arange(200) < 20, x, np.nan), dense=y)
    assert (
        run_command(f"{FIXED} --value sparse --value dense", "plate.ply table.csv").exit_code == 0
    )
    output = np.load("out.npz")
    assert len(output["vertices"]) > 3000
    assert np.abs(output["dense_mean"] - output["vertices"][:, 1]).mean() < 0.01
    assert np.abs(output["sparse_mean"] - output["vertices"][:, 0]).mean() < 0.05


@pytest.mark.parametrize(
    "options", ["--mask a --mask b", "--below 1 --below 2", "--position a --position b"]
)
def test_repeated_single_option_is_rejected(options):
    result = run_command(options)
    assert (result.exit_code, "given 2 times" in result.stderr) == (2, True)


@pytest.mark.parametrize("options", ["", "--nodata -9999", "--valid-range -2 2"])
def test_nodata_rows_are_skipped_and_counted(options):
    write_table(vertex=ROWS, depth=np.where(ROWS < 16, -9999, X[ROWS]))
    report = json.loads(run_command(f"{FIXED} {options} --json").stdout)
    assert (report["readings"], report["skipped"], report["nodata"]) == (72, 8, 8)
    assert_output("mean", predict_expected(ROWS[8:], X[ROWS[8:]]))


def test_nodata_in_a_covariate_is_missing():
    covariate = np.where(Z > 0.8, -9999, Y)
    mk.save("scan.ply", MESH, height=covariate)
    write_table(vertex=ROWS, depth=X[ROWS])
    run_command(f"{FIXED} --covariate height")
    expected = predict_expected(ROWS, X[ROWS], covariates=np.where(Z > 0.8, np.nan, Y))
    assert_output("mean", expected)


def test_far_points_are_skipped_on_request():
    points = MESH.vertices[ROWS] * np.where(ROWS < 10, 1.5, 1)[:, None]
    write_table(x=points[:, 0], y=points[:, 1], z=points[:, 2], depth=X[ROWS])
    assert "--skip-far" in run_command(FIXED).stderr
    report = json.loads(run_command(f"{FIXED} --skip-far --json").stdout)
    assert (report["skipped"], report["far_lines"]) == (5, [2, 3, 4, 5, 6])
    assert_output("mean", predict_expected(ROWS[5:], X[ROWS[5:]]))
    assert MESH.locate(points, skip_far=True).valid.tolist() == (ROWS >= 10).tolist()
    with pytest.raises(mk.InputError, match=r"multiplied by 0\.001"):
        MESH.locate(1000 * points, skip_far=True)


def test_two_coordinates_are_fitted_on_a_raised_plate(rng):
    plate = mk.rectangle(30, 30)
    mk.save("plate.ply", mk.Mesh(np.add(plate.vertices, [0, 0, 5]), plate.faces))
    rows = rng.choice(plate.size, 50, replace=False)
    x, y, _ = plate.vertices[rows].T
    write_table(x=x, y=y, zinc=x * y)
    run_command(FIXED, "plate.ply table.csv")
    assert_output("mean", predict_expected(rows, x * y, plate))


def test_values_for_only_the_masked_vertices_are_accepted():
    mask = Z > -0.5
    masked_mesh = MESH.masked(mask)
    expected = predict_expected(None, X, masked_mesh, covariates=Y)
    np.testing.assert_array_equal(
        predict_expected(None, X[mask], masked_mesh, covariates=Y[mask]), expected
    )
    np.testing.assert_array_equal(
        mk.diffuse(masked_mesh, X[mask], 0.1), mk.diffuse(masked_mesh, X, 0.1)
    )
    mk.save("scan.ply", MESH, cortex=mask)
    nibabel.freesurfer.write_morph_data("lh.depth", X[mask])
    run_command(f"{FIXED} --mask cortex", "scan.ply lh.depth")
    assert_output("mean", predict_expected(None, X, masked_mesh))

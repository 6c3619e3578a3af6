import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import netcdf_file

import meshkernels as mk
from meshkernels.cli.main import main

LON, LAT = mk.Sphere().to_lonlat(mk.Sphere().sample(150, 0))
COMMAND = "interpolate sphere sea.csv -q --nu 2"
FIXED = "--lengthscale 9000 --variance 100 --noise-std 0.01"


def evaluate_field(lon, lat):
    return np.cos(np.radians(lat)) * (20 + 5 * np.sin(np.radians(lon)))


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.column_stack([LAT, LON % 360 + 360 * (LON % 360 < 20), evaluate_field(LON, LAT)])
    np.savetxt(
        "sea.csv",
        rows,
        delimiter=",",
        header="Latitude (°N),lon_deg,temp",
        comments="",
        encoding="utf-8",
    )


def run_command(arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_mesh_output_has_lengths_in_kilometers(disable_model_selection):
    disable_model_selection()
    # An estimated noise would reach its lower bound, where round-off moves the length scale by 1%.
    arguments = f"{COMMAND} -o sea.ply --json --region all --suggest 2 --noise-std 0.1"
    report = json.loads(run_command(arguments).stdout)
    unit_sphere_process = mk.GaussianProcess(mk.Matern(mk.Sphere(), 2), 0.1).fit(
        mk.Sphere().from_lonlat(LON, LAT), evaluate_field(LON, LAT)
    )
    assert report["lengthscale"] == pytest.approx(
        6371 * unit_sphere_process.kernel_.lengthscale, rel=1e-3
    )
    assert report["regions"]["all"]["average"]["mean"] == pytest.approx(5 * np.pi, rel=0.01)
    assert np.shape(report["suggested"]) == (2, 2)
    data = mk.load("sea.ply").data
    assert np.std(data["mean"] - evaluate_field(data["lon"], data["lat"])) < 0.5


def test_grid_values_agree_across_formats():
    for suffix in ("nc", "npz", "csv"):
        options = f"-o grid.{suffix} --grid 10 --bounds 150 -120 -30 30"
        result = run_command(f"{COMMAND} {options} {FIXED}")
        assert " km" in result.stdout
    arrays = np.load("grid.npz")
    table = np.genfromtxt("grid.csv", delimiter=",", names=True)
    assert arrays["lon"].tolist() == list(range(155, 240, 10))
    np.testing.assert_allclose(table["mean"], evaluate_field(table["lon"], table["lat"]), atol=0.2)
    np.testing.assert_allclose(
        arrays["mean"], evaluate_field(arrays["lon"], arrays["lat"][:, None]), atol=0.2
    )
    with netcdf_file("grid.nc", mmap=False) as file:
        np.testing.assert_array_equal(file.variables["std"][:], arrays["std"])


def test_observations_a_few_meters_apart_are_resolved(rng, disable_model_selection):
    lon, lat = 8 + rng.uniform(0, 0.01, (2, 100))
    points = mk.Sphere(radius=6371).from_lonlat(lon, lat)
    values = np.sin(1500 * lon) + np.cos(1000 * lat)
    disable_model_selection()
    process = mk.GaussianProcess(mk.Matern(mk.Sphere(radius=6371), 2.5)).fit(points, values)
    assert process.kernel_.lengthscale < 2
    assert np.std(process.leave_one_out()[0] - values) < 0.25


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("10,20,3\n11,21,4\n", "-o a.ply", "lon and lat.*--position"),
        ("lon,lat,t\n10,20,3\n10,120,3\n", "-o a.ply", "line 3.*latitude"),
        ("lon,lat,t\n-999,20,3\n", "-o a.ply", "line 2.*longitude"),
        (None, "-o a.ply --grid 1", "a grid's suffix"),
        (None, "-o a.nc --grid 0.001", "over the limit"),
        (None, "-o a.nc --bounds 0 10 50 40", "west, east, south and north"),
        (None, "-o sea.csv --grid 5", "is an input"),
        (None, "-o a.ply --mask land", "--mask needs a scan"),
    ],
)
def test_invalid_input_is_named_in_the_error(table, options, message):
    if table:
        Path("sea.csv").write_text(table)
    result = run_command(f"{COMMAND} {options}")
    assert result.exit_code == 2
    assert re.search(message, result.stderr)

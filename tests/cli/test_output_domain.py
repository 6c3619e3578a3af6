"""The default output of `meshkernels interpolate` holds the result."""

import json

import nibabel
import numpy as np
import pytest
import trimesh
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from reference import CUBE_FACES, CUBE_VERTICES
from scipy import spatial
from scipy.io import netcdf_file

import meshkernels as mk
from meshkernels.cli.main import main
from meshkernels.geometry.lonlat_grid import make_regional_grid
from meshkernels.viz.map_projection import project_to_map

EARTH = mk.Sphere(radius=6371)
FIXED_PARAMETERS = "--nu 1 --variance 1 --noise-std 0.01"
GLOBE_COMMAND = f"sphere stations.csv --lengthscale 10 {FIXED_PARAMETERS}"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_interpolate(arguments):
    result = CliRunner().invoke(main, f"interpolate {arguments} -q --json", catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def write_table(path, header, *columns):
    np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")


def sample_stations(lon, lat, station_count=60):
    """Return rows of longitude and latitude in a square 20 km wide."""
    center = EARTH.from_lonlat(lon, lat)
    tangents = np.linalg.svd(center)[2][1:]
    offsets = np.random.default_rng(0).uniform(-10, 10, (station_count, 2))
    return np.column_stack(EARTH.to_lonlat(center + offsets @ tangents))


def compute_max_distance(stations, lon, lat):
    """Return the largest distance in km from a station to its nearest output point."""
    tree = spatial.KDTree(EARTH.from_lonlat(lon, lat))
    return tree.query(EARTH.from_lonlat(*stations.T))[0].max()


def test_default_output_holds_a_minimum_between_original_vertices(rng):
    trimesh.creation.cylinder(radius=40, height=200, sections=32).export("pipe.stl")
    angles = rng.uniform(0, 2 * np.pi, 100)
    heights = rng.uniform(-100, 100, 100)
    points = np.column_stack([40 * np.cos(angles), 40 * np.sin(angles), heights])
    wall = 2 - 0.6 * np.exp(-((points - [0, 40, 30]) ** 2).sum(axis=1) / 1500)
    write_table("probe.csv", "x,y,z,wall", points, wall)
    parameters = "--nu 2 --lengthscale 60 --variance 0.02 --noise-std 0.02"
    report = run_interpolate(f"pipe.stl probe.csv -o wall.npz --below 1.6 {parameters}")
    output = np.load("wall.npz")
    assert report["is_output_refined"]
    assert output["mean"].min() == pytest.approx(1.4, abs=0.1)
    assert output["probability"].max() > 0.99
    np.testing.assert_array_equal(output["vertices"][:66], mk.load("pipe.stl").vertices)


@pytest.mark.parametrize("has_seams", [False, True])
def test_refined_output_keeps_the_masked_scan_its_arrays_and_its_results(has_seams, rng):
    cube = mk.Mesh(CUBE_VERTICES, CUBE_FACES)
    if has_seams:
        cube = mk.Mesh(CUBE_VERTICES[CUBE_FACES.ravel()], np.arange(36).reshape(-1, 3))
    mk.save("cube.npz", cube, keep=cube.vertices[:, 2] == 0, height=cube.vertices @ [1, 2, 3.5])
    x, y = rng.random((2, 30))
    write_table("values.csv", "x,y,z,value", x, y, 0 * x, np.sin(6 * x))
    command = f"cube.npz values.csv --mask keep --gradient --lengthscale 0.5 {FIXED_PARAMETERS}"
    run_interpolate(f"{command} -o refined.npz --model model.npz")
    run_interpolate(f"{command} -o original.npz --no-refined")
    refined = mk.load("refined.npz")
    for name, expected in mk.load("original.npz").data.items():
        np.testing.assert_allclose(refined.data[name][: cube.size], expected, atol=1e-9)
    assert refined.size > 1000
    assert refined.area == pytest.approx(6)
    assert has_seams or refined.describe()["rims"] == 0
    np.testing.assert_allclose(refined.data["height"], refined.vertices @ [1, 2, 3.5])
    assert np.isnan(refined.data["mean"][refined.vertices[:, 2] > 0]).all()
    process = mk.load_model("model.npz")
    expected = process.predict(refined.vertices[cube.size :])
    np.testing.assert_allclose(refined.data["mean"][cube.size :], expected, atol=1e-8)
    assert np.isfinite(expected).all()


def test_metric_file_matches_the_original_surface(rng):
    mk.save("plate.ply", mk.rectangle(2, 2))
    x, y = rng.random((2, 30))
    write_table("values.csv", "x,y,z,value", x, y, 0 * x, np.sin(6 * x))
    command = f"plate.ply values.csv --lengthscale 0.5 {FIXED_PARAMETERS}"
    report = run_interpolate(f"{command} -o result.func.gii")
    assert not report["is_output_refined"]
    assert report["vertices"] == 4
    assert [array.data.shape for array in nibabel.load("result.func.gii").darrays] == [(4,)] * 4


@pytest.mark.parametrize(
    "options", ["-o map.ply", "-o map.csv", "-o map.nc", "-o map.nc --grid 0.004"]
)
def test_regional_stations_are_resolved(options):
    stations = sample_stations(8, 47, 20)
    write_table("stations.csv", "lon,lat,value", stations, 10 * (stations[:, 1] - 47))
    report = run_interpolate(f"{GLOBE_COMMAND} {options} --suggest 2")
    if ".nc" in options:
        with netcdf_file("map.nc", mmap=False) as file:
            output = {name: variable[:] for name, variable in file.variables.items()}
        output["lon"], output["lat"] = np.meshgrid(output["lon"], output["lat"])
    elif ".csv" in options:
        output = np.genfromtxt("map.csv", delimiter=",", names=True)
    else:
        output = mk.load("map.ply").data
    assert compute_max_distance(stations, output["lon"], output["lat"]) < 0.3
    is_near = output["std"] < 0.1
    assert is_near.any()
    np.testing.assert_allclose(
        output["mean"][is_near], 10 * (output["lat"][is_near] - 47), atol=0.1
    )
    np.testing.assert_allclose(report["grid"]["bounds"], [7.85, 8.15, 46.9, 47.1], atol=0.1)
    np.testing.assert_allclose(report["suggested"], [[8, 47], [8, 47]], atol=0.25)


def test_bounds_alone_get_a_step_that_suits_them():
    stations = sample_stations(8, 47, 20)
    write_table("stations.csv", "lon,lat,value", stations, stations[:, 1])
    report = run_interpolate(f"{GLOBE_COMMAND} -o map.npz --bounds 7.9 8.1 46.95 47.05")
    assert report["grid"]["bounds"] == [7.9, 8.1, 46.95, 47.05]
    assert np.load("map.npz")["mean"].shape == (100, 200)


@given(
    st.floats(-180, 180) | st.sampled_from([0, 180]),
    st.floats(-90, 90),
    st.sampled_from([-180, 0]),
    st.sampled_from([None, 0.004, 4]),
)
def test_regional_grid_covers_stations_anywhere(lon, lat, min_lon, step):
    stations = sample_stations(lon, lat)
    stations[:, 0] = (stations[:, 0] - min_lon) % 360 + min_lon
    grid = make_regional_grid(stations, step)
    assert np.isfinite(project_to_map(grid, *stations.T)).all()
    assert np.abs(grid.lat.centers).max() < 90
    assert (np.diff(grid.lon.centers) > 0).all()
    if step is None:
        assert grid.point_count < 210_000
        assert compute_max_distance(stations, *grid.points.T) < 0.5


@pytest.mark.parametrize(
    "stations",
    [
        np.linspace([10, 45], [10.3, 45], 40),
        np.linspace([10, 45], [10, 45.3], 40),
        np.vstack([sample_stations(0, 51), sample_stations(151, -34)]),
        np.vstack([sample_stations(8, 47), [-70, -30]]),
    ],
    ids=["zonal_transect", "meridional_transect", "distant_clusters", "distant_station"],
)
def test_regional_grid_resolves_transects_and_clusters(stations):
    grid = make_regional_grid(stations, None)
    assert grid.point_count < 210_000
    assert compute_max_distance(stations, *grid.points.T) < 0.5


@pytest.mark.parametrize("station_count", [12, 300, 200_000])
def test_global_stations_get_no_regional_grid(station_count):
    stations = np.column_stack(EARTH.to_lonlat(EARTH.sample(station_count, rng=0)))
    assert make_regional_grid(stations, None) is None


def test_sample_writes_the_refined_mesh_by_default():
    mk.save("plate.ply", mk.rectangle(2, 2))
    for options in ("-o refined.npz", "-o original.npz --no-refined"):
        command = f"sample plate.ply --lengthscale 0.1 -q {options}"
        assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    refined_sample = np.load("refined.npz")["sample_0"]
    assert len(refined_sample) > 1000
    np.testing.assert_allclose(refined_sample[:4], np.load("original.npz")["sample_0"])

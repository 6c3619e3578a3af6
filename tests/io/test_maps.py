import json

import nibabel
import numpy as np
import pytest
from click.testing import CliRunner
from nibabel import gifti
from nibabel.freesurfer import io as freesurfer
from reference import make_bumpy_sphere

import meshkernels as mk
from meshkernels.cli.main import main

MESH = make_bumpy_sphere(2)
X, Y, Z = MESH.vertices.T
FIELD = (2 + np.sin(3 * X) + 0.1 * np.random.default_rng(0).normal(size=MESH.size)).astype("f4")
PARCELS = np.where(Z < -0.8, "", np.where(Y > 0, "front", "back"))
KEYS = np.searchsorted(["", "back", "front"], PARCELS).astype("i4")


@pytest.fixture(autouse=True)
def write_map_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    freesurfer.write_geometry("lh.pial", MESH.vertices, MESH.faces)
    freesurfer.write_morph_data("lh.thickness", FIELD)
    colors = np.array([[10, 20, 30, 0], [5, 0, 0, 0]])
    freesurfer.write_annot("lh.aparc.annot", KEYS - 1, colors, ["back", "front"])
    rows = [f"{vertex} 0 0 0 0" for vertex in np.flatnonzero(KEYS)]
    (tmp_path / "lh.cortex.label").write_text("\n".join(["#!ascii label", str(len(rows)), *rows]))
    for name, shape in (("a.mgh", (-1, 1, 1)), ("folded.mgz", (27, 1, 6))):
        nibabel.MGHImage(FIELD.reshape(shape, order="F"), np.eye(4)).to_filename(name)
    for name in ("a.shape.gii", "a.gii.gz"):
        gifti.GiftiImage(darrays=[gifti.GiftiDataArray(FIELD, "shape")]).to_filename(name)


@pytest.mark.parametrize("name", ["lh.thickness", "a.mgh", "folded.mgz", "a.shape.gii", "a.gii.gz"])
def test_load_map_checks_vertex_count_and_truncation(tmp_path, name):
    np.testing.assert_array_equal(mk.load_map(name, MESH), FIELD)
    with pytest.raises(mk.FileError, match="162 values and the scan 42 vertices"):
        mk.load_map(name, mk.icosphere(1))
    contents = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(contents[: len(contents) // 2])
    with pytest.raises(mk.FileError, match=name):
        mk.load_map(name, MESH)


def test_labels_load_as_masks_and_parcels_as_names():
    np.testing.assert_array_equal(mk.load_map("lh.cortex.label", MESH), KEYS > 0)
    np.testing.assert_array_equal(mk.load_map("lh.aparc.annot", MESH), PARCELS)
    image = gifti.GiftiImage(darrays=[gifti.GiftiDataArray(KEYS, "label")])
    for key, name in ((2, "front"), (1, "back")):
        image.labeltable.labels.append(gifti.GiftiLabel(key))
        image.labeltable.labels[-1].label = name
    image.to_filename("a.label.gii")
    np.testing.assert_array_equal(mk.load_map("a.label.gii", MESH), PARCELS)
    with pytest.raises(mk.FileError, match="names vertex"):
        mk.load_map("lh.cortex.label", mk.icosphere(1))


def test_command_smooths_masked_map_and_averages_parcels():
    line = "interpolate lh.pial lh.thickness -o out.gii --json -q --nu 1.5"
    result = CliRunner().invoke(main, f"{line} --mask lh.cortex.label --region lh.aparc.annot")
    kernel = mk.Matern(mk.load("lh.pial").masked(KEYS > 0), 1.5)
    process = mk.GaussianProcess(kernel).fit(None, FIELD)
    np.testing.assert_allclose(mk.load("out.gii").data["mean"], process.predict(), rtol=1e-5)
    regions = json.loads(result.stdout)["regions"]
    assert list(regions) == ["back", "front"]
    assert regions["front"]["average"]["mean"] == pytest.approx(process.average(KEYS == 2).mean)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lh.aparc.annot -o out.gii", "holds labels"),
        ("two.gii -o out.gii", "--value, by its number from 1 to 2"),
        ("lh.thickness --covariate a.shape.gii -o a.shape.gii", "is an input"),
        ("lh.thickness --mask lh.absent -o out.gii", "is no file"),
    ],
)
def test_command_rejects_unsuitable_maps(line, message):
    mk.save("two.gii", MESH, first=FIELD, second=-FIELD)
    result = CliRunner().invoke(main, f"interpolate lh.pial {line}")
    assert (result.exit_code, message in result.stderr) == (2, True)

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner
from reference import evaluate_density, make_bumpy_sphere
from scipy import linalg

import meshkernels as mk
from meshkernels.cli import converge as converge_command
from meshkernels.cli.main import main
from meshkernels.convergence.discretization import DISCRETISATIONS
from meshkernels.convergence.errors import MEASURES
from meshkernels.linalg.chebyshev import apply_spectral_functions

SPACES = [mk.Circle(), mk.Sphere(), mk.FlatTorus(np.eye(2)), mk.Torus()]


@pytest.mark.parametrize("mass", ["lumped", "consistent"])
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_finite_element_eigenvalues_have_slope_two(space, mass):
    study = mk.converge(space, mass, [640, 2560], measures=["eigenvalues"])
    assert -space.dim * study.slope("eigenvalues").value == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("kind", ["gaussian", "epsilon", "knn"])
@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_graph_eigenvalues_converge_at_the_proven_rate_or_better(space, kind):
    study = mk.converge(space, kind, [300, 2400], 2, measures=["eigenvalues"])
    assert study.slope("eigenvalues").value < study.theory("eigenvalues")
    assert study.means("eigenvalues")[1][-1] < 0.25


@pytest.mark.parametrize(("nu", "order"), [(0.5, 1), (2.5, 2)])
def test_kernels_converge_at_the_order_of_their_smoothness(nu, order):
    measures = ["heat", "matern", "eigenspaces"]
    study = mk.converge(mk.Sphere(), "consistent", [640, 2560, 10_240], nu=nu, measures=measures)
    assert -2 * study.slope("matern").value == pytest.approx(order, abs=0.25)
    assert -2 * study.theory("matern") == order
    assert -2 * study.slope("heat").value == pytest.approx(2, abs=0.15)
    assert study.errors["eigenspaces"][-1] < 1e-3


def test_operator_converges_pointwise_at_the_belkin_niyogi_bandwidth():
    options = {"laplacian": "uniform", "bandwidth": lambda n: 0.4 * n ** (-1 / 7)}
    study = mk.converge(mk.Circle(), "gaussian", [200, 3200], measures=["pointwise"], **options)
    assert study.slope("pointwise").value < -0.25


def test_regular_polygon_errors_match_closed_form():
    study = mk.converge(mk.Circle(), "lumped", [200, 400])
    edge_length = 2 * np.sin(np.pi / 200)
    k = np.arange(1, 11)
    expected = np.abs((2 * np.sin(np.pi * k / 200) / edge_length / k) ** 2 - 1).mean()
    assert study.errors["eigenvalues"][0] == pytest.approx(expected, rel=1e-6)
    assert np.isnan(study.slope("eigenvalues").low)


@pytest.mark.parametrize("is_consistent", [False, True])
def test_spectral_functions_match_dense_eigendecomposition(is_consistent):
    mesh = make_bumpy_sphere(2)
    mass = mesh.consistent_mass.toarray() if is_consistent else np.diag(mesh.mass)
    values, vectors = linalg.eigh(mesh.stiffness.toarray(), mass)
    functions = [lambda x, nu=nu: evaluate_density(x, nu, 0.5) for nu in (0.5, np.inf)]
    matrices = apply_spectral_functions(
        mesh.pencil, mesh.consistent_mass if is_consistent else None, functions, 8, np.eye(162)
    )
    for matrix, function in zip(matrices, functions, strict=True):
        np.testing.assert_allclose(matrix, vectors * function(values) @ vectors.T, atol=1e-7)


def test_isospectral_drums_match_each_other_and_driscoll_eigenvalues():
    first, second = (drum.spectrum(5).values for drum in mk.isospectral_drums(96))
    np.testing.assert_allclose(first, second, rtol=0, atol=1e-8)
    np.testing.assert_allclose(
        first, [2.53794400, 3.65550971, 5.17555936, 6.53755744, 7.24807786], rtol=1e-3
    )
    assert [drum.area for drum in mk.isospectral_drums(2)] == pytest.approx([14, 14])


def test_l_shape_eigenvalue_converges_at_order_four_thirds():
    coarse, fine = (mk.l_shape(cells).spectrum(1).values[0] - 9.6397238440 for cells in (64, 128))
    assert np.log2(coarse / fine) == pytest.approx(4 / 3, abs=0.1)


def test_command_output_matches_converge(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = "converge sphere lumped knn --sizes 160,640 --seeds 2 --neighbors 12"
    command += " -o runs.csv --picture runs.pdf"
    result = CliRunner().invoke(main, f"{command} --json", catch_exceptions=False)
    report = json.loads(result.stdout)
    study = mk.converge(mk.Sphere(), "knn", [160, 640], 2, n_neighbors=12)
    assert report["knn"]["heat"]["high"] == pytest.approx(study.slope("heat").high)
    assert report["lumped"]["heat"]["low"] is None
    rows = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    assert [float(row["matern"]) for row in rows[2:]] == pytest.approx(study.errors["matern"])
    assert (tmp_path / "runs.pdf").read_bytes().startswith(b"%PDF")
    assert "knn, eigenvalues" in CliRunner().invoke(main, command).stdout
    assert tuple(converge_command._METHODS) == DISCRETISATIONS
    assert tuple(converge_command._MEASURES) == MEASURES


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.converge(mk.icosphere(1), "knn"), "exact spectrum"),
        (lambda: mk.converge(mk.Sphere(), "knn", [30]), "each size"),
        (lambda: mk.converge(mk.Sphere(), "knn", [10**9]), "over the limit"),
        (lambda: mk.converge(mk.Sphere(), "cloud", bandwidth=1), "only graphs"),
        (lambda: mk.converge(mk.FlatTorus([[1, 0], [0.4, 1]]), "knn"), "orthogonal periods"),
    ],
)
def test_invalid_input_raises_input_error(call, message):
    with pytest.raises(mk.InputError, match=message):
        call()

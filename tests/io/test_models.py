import pickle
from pathlib import Path

import numpy as np
import pytest
from reference import CUBE_FACES, CUBE_VERTICES, make_bumpy_sphere

import meshkernels as mk

MESH = make_bumpy_sphere(2)
X = MESH.vertices[:, 0]
CUBE = mk.Mesh(CUBE_VERTICES, CUBE_FACES, data={"side": np.arange(8)})
CUBE_POINTS = np.random.default_rng(0).random((40, 3)) * [1, 1, 0]
CUBE_POINTS[:, 1].sort()  # Values in no order would look like noise, and call for a very fine mesh.
ROWS = np.arange(0, 80, 2)
VALUES = np.sin(ROWS / 9) + np.random.default_rng(0).normal(0, 0.1, 40)


def make_analytic_case(space, kernel_class=mk.Matern):
    return mk.GaussianProcess(kernel_class(space, lengthscale=1)), space.sample(40, 0)


def make_vertex_case(kernel, **options):
    return mk.GaussianProcess(kernel, **options), ROWS


CASES = {
    "priors, sum and covariates": lambda: make_vertex_case(
        mk.Matern(MESH, mk.Prior((1, 2)), stretch=np.exp(X / 3))
        + 2 * mk.Euclidean(MESH, "polynomial", degree=3),
        noise_std=mk.Prior(bounds=(0.01, 1)),
        covariates=X.tolist(),
    ),
    "refined": lambda: (
        mk.GaussianProcess(mk.Matern(CUBE), covariates=CUBE_VERTICES[:, 0]),
        CUBE_POINTS,
    ),
    "one patch": lambda: make_vertex_case(mk.Matern(mk.rectangle(30, 10, 3, 1))),
    "dirichlet": lambda: make_vertex_case(
        mk.Matern(mk.rectangle(10, 10, boundary="dirichlet")), mean="zero"
    ),
    "masked cloud": lambda: make_vertex_case(
        mk.Heat(mk.PointCloud(MESH.vertices).masked(X < 1), modes=12)
    ),
    "curve": lambda: make_vertex_case(mk.Inducing(mk.Matern(mk.Circle().mesh(100)), ROWS[::3])),
    "intrinsic mesh": lambda: make_vertex_case(
        mk.Matern(mk.FlatTorus(np.eye(2)).mesh(100), np.inf), engine="iterative"
    ),
    "graph": lambda: make_vertex_case(
        mk.Matern(mk.path_graph(90, "normalized").graph, normalize=None)
    ),
    "circle": lambda: make_analytic_case(mk.Circle(2), mk.GeodesicMatern),
    "sphere": lambda: make_analytic_case(mk.Sphere(3, 2)),
    "flat torus": lambda: make_analytic_case(mk.FlatTorus([[2, 0], [1, 3]])),
    "torus": lambda: make_analytic_case(mk.Torus(3, 1), mk.Euclidean),
}


@pytest.mark.parametrize("name", CASES)
def test_model_round_trip_preserves_predictions(name, tmp_path):
    process, points = CASES[name]()
    process.fit(points, np.where(ROWS == 4, np.nan, VALUES), errors=0.01)
    mk.save_model(tmp_path / "model.npz", process)
    loaded = mk.load_model(tmp_path / "model.npz")
    for compute_result in (lambda p: p.predict(points, True, True), lambda p: p.leave_one_out()):
        np.testing.assert_allclose(
            compute_result(loaded), compute_result(process), rtol=1e-6, atol=1e-9
        )
    assert loaded.standard_errors_ == process.standard_errors_
    assert (loaded.engine_, loaded.n_skipped_) == (process.engine_, process.n_skipped_)
    assert loaded.kernel.parameters() == process.kernel.parameters()


def make_chosen_case(choice, rng):
    """Return values on a mesh that call for one of the automatic choices."""
    field = mk.Matern(MESH, 2.5, 0.8).sample(rng=rng)[0]
    noise = rng.normal(0, 0.03, MESH.size)
    return {
        "log": np.exp(2 * field + noise),
        "student_t": field + noise + 20 * (np.arange(MESH.size) % 50 == 0),
        "local_variance": field + noise * np.where(X > 0, 30, 1),
    }[choice]


@pytest.mark.parametrize("choice", ["log", "student_t", "local_variance"])
def test_round_trip_preserves_automatic_choices(choice, rng, tmp_path):
    process = mk.GaussianProcess(MESH).fit(None, make_chosen_case(choice, rng))
    mk.save_model(tmp_path / "model.npz", process)
    for loaded in (mk.load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(process))):
        has_local_variance = loaded.local_variance_ is not None
        assert choice in (loaded.transform_, loaded.likelihood_, has_local_variance and choice)
        assert isinstance(loaded.kernel, mk.Mesh)
        assert loaded.log_marginal_likelihood_ == process.log_marginal_likelihood_
        for compute_result in (
            lambda p: p.predict_interval(include_noise=True),
            lambda p: p.leave_one_out(),
            lambda p: p.sample(2, rng=0),
            lambda p: p.outliers(),
        ):
            np.testing.assert_allclose(compute_result(loaded), compute_result(process), 1e-5, 1e-7)


def test_classifier_round_trip_preserves_classes(tmp_path):
    labels = np.where(X > 0, "=1+1", "ñ").astype(object)
    classifier = mk.GaussianProcessClassifier(mk.Matern(MESH)).fit(ROWS, labels[ROWS])
    mk.save_model(tmp_path / "model.npz", classifier)
    loaded = mk.load_model(tmp_path / "model.npz")
    assert loaded.predict().tolist() == classifier.predict().tolist()
    np.testing.assert_allclose(loaded.predict_proba(), classifier.predict_proba(), atol=1e-6)


def test_functions_are_not_serialized(tmp_path):
    path = tmp_path / "model.npz"
    process = mk.GaussianProcess(mk.Custom(MESH, lambda x, y: x @ y.T)).fit(ROWS, VALUES)
    with pytest.raises(mk.InputError, match="your own code"):
        mk.save_model(path, process)
    assert not path.exists()
    process = mk.GaussianProcess(mk.Matern(MESH), covariates=np.sin).fit(ROWS, VALUES)
    mk.save_model(path, process)
    for covariates, message in ((None, "pass it as covariates="), (np.cos, "not the covariates")):
        with pytest.raises(mk.FileError, match=message):
            mk.load_model(path, covariates)
    np.testing.assert_allclose(mk.load_model(path, np.sin).predict(), process.predict())


def test_load_rejects_other_files_and_later_versions(tmp_path):
    mk.save(tmp_path / "mesh.npz", MESH)
    np.savez(tmp_path / "later.npz", format="meshkernels model", version=99)
    for name, message in (("mesh.npz", "not a model"), ("later.npz", "upgrade")):
        with pytest.raises(mk.FileError, match=message):
            mk.load_model(tmp_path / name)


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_stored_versions_reproduce_their_predictions(version):
    directory = Path(__file__).parents[1] / "stored"
    stored = mk.load_model(directory / f"model-{version}.npz")
    expected = np.load(directory / f"model-{version}-prediction.npy")
    np.testing.assert_allclose(stored.predict(None, True), expected, atol=1e-4)

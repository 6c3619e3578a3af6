"""The parametrized Gram matrix, the parameter protocol and the covariance solver."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import meshkernels as mk
from meshkernels.gp.solvers.dense import DenseSolver
from meshkernels.gp.solvers.iterative import IterativeSolver
from meshkernels.gp.solvers.woodbury import WoodburySolver
from meshkernels.spaces.stencil import make_value_stencil

MESH = mk.icosphere(3)
ROWS = np.random.default_rng(0).permutation(MESH.size)[:120]
SITES = MESH.locate(ROWS)
VALUES = np.sin(3 * MESH.vertices[ROWS, 0]) + np.random.default_rng(1).normal(0, 0.05, 120)


class Exponential(mk.Kernel):
    def __init__(self, space, lengthscale=None, variance=None):
        super().__init__(space, lengthscale=lengthscale, variance=variance)

    def evaluate(self, x, y=None):
        distances = cdist(x.positions, (x if y is None else y).positions)
        return self.get_value("variance") * np.exp(-distances / self.get_value("lengthscale"))


class AxisGaussian(mk.Kernel):
    def __init__(self, space, scales=None, variance=None):
        super().__init__(space, scales=scales, variance=variance)

    def evaluate(self, x, y=None):
        y = x if y is None else y
        squares = cdist(x.positions / self.scales, y.positions / self.scales, "sqeuclidean")
        return self.variance * np.exp(-squares / 2)

    def describe_hyperparameters(self, observed):
        return [mk.Hyperparameter("scales", (1.0,), (0.01, 100), (0.1, 30), shape=(3,))]


@pytest.mark.parametrize(
    "make_kernel",
    [
        lambda: mk.Matern(MESH),
        lambda: mk.Heat(MESH, modes=16) * AxisGaussian(MESH),
        lambda: Exponential(MESH) + mk.Inducing(mk.Euclidean(MESH), ROWS[:20]),
    ],
)
def test_vjp_matches_finite_differences(make_kernel, rng):
    gram = make_kernel().parametrize_gram([SITES[:30], SITES[30:60]], SITES, 1.0)
    theta = gram.vector.list_initial_thetas()[-1]
    cotangent = rng.normal(size=(2, 30, 30))
    cotangent += cotangent.mT
    expected = [
        np.sum(cotangent * (gram.evaluate(theta + step) - gram.evaluate(theta - step))) / 2e-3
        for step in 1e-3 * np.eye(len(theta))
    ]
    np.testing.assert_allclose(gram.compute_vjp(theta, cotangent), expected, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(
        gram.evaluate(theta)[0], gram.make_kernel(theta)(ROWS[:30]), atol=1e-3
    )


def test_kernel_with_one_method_matches_the_built_in_one():
    actual = mk.GaussianProcess(Exponential(MESH)).fit(ROWS, VALUES)
    expected = mk.GaussianProcess(mk.Euclidean(MESH, "exponential")).fit(ROWS, VALUES)
    assert actual.kernel_.parameters() == pytest.approx(expected.kernel_.parameters(), rel=1e-3)
    np.testing.assert_allclose(actual.predict(None, True), expected.predict(None, True), atol=1e-3)


def test_array_hyperparameter_is_estimated():
    process = mk.GaussianProcess(AxisGaussian(MESH)).fit(ROWS, VALUES)
    x_scale, y_scale, z_scale = process.kernel_.scales
    assert 10 * x_scale < min(y_scale, z_scale)
    assert process.standard_errors_["scales"].shape == (3,)
    assert process.noise_std_ == pytest.approx(0.05, rel=0.2)
    refitted = mk.GaussianProcess(AxisGaussian(**process.kernel_.get_params()), process.noise_std_)
    np.testing.assert_allclose(refitted.fit(ROWS, VALUES).predict(), process.predict(), atol=0.01)


def test_grid_search_reaches_kernel_parameters():
    process = mk.GaussianProcess(mk.Matern(MESH, 1, 1, 1), 0.05)
    search = GridSearchCV(process, {"kernel__nu": [0.3, 3]}, cv=2).fit(X=ROWS, y=VALUES)
    assert search.best_estimator_.kernel_.nu == 3
    assert process.kernel.nu == 1


def test_set_params_changes_neither_fitted_models_nor_copies():
    kernel = mk.Matern(MESH, 1, 1, 1)
    total = kernel + mk.Constant(MESH, 2)
    process = mk.GaussianProcess(kernel, 0.05).fit(points=ROWS, values=VALUES)
    expected = process.predict(return_std=True)
    kernel.set_params(lengthscale=0.3)
    process.kernel_.set_params(nu=2)
    np.testing.assert_array_equal(kernel(ROWS), mk.Matern(MESH, 1, 0.3, 1)(ROWS))
    np.testing.assert_array_equal(process.predict(return_std=True), expected)
    changed = clone(total).set_params(k2__variance=5)
    assert (total.get_params()["k1__lengthscale"], total.diag([0])) == (1, pytest.approx(3))
    assert changed.diag([0]) == pytest.approx(6)
    with pytest.raises(mk.InputError, match="'length'"):
        kernel.set_params(length=1)


@pytest.mark.parametrize(
    "kernel",
    [
        mk.Heat(MESH, mk.Prior((1, 2)), modes=4, solver="cholmod"),
        mk.Euclidean(MESH, "periodic", period=2),
        mk.GeodesicMatern(MESH, landmarks=9),
        mk.Custom(MESH, np.minimum, learn={"a": 2}),
        mk.Inducing(2 * mk.Matern(MESH), ROWS),
    ],
)
def test_set_params_round_trips(kernel):
    rebuilt = clone(kernel).set_params(**kernel.get_params(deep=False))
    assert repr(rebuilt) == repr(kernel)
    assert rebuilt.parameters() == kernel.parameters()


def test_classifier_accepts_scikit_learn_keywords():
    classifier = mk.GaussianProcessClassifier(mk.Matern(MESH, 1, 1))
    assert classifier.fit(X=ROWS, y=VALUES > 0).score(ROWS, VALUES > 0) > 0.95
    with pytest.raises(mk.InputError, match="exactly one of labels and y"):
        classifier.fit(ROWS)


@pytest.mark.parametrize("solver_class", [DenseSolver, WoodburySolver, IterativeSolver])
def test_solver_takes_new_noise_without_recomputing_the_gram_matrix(solver_class, rng, monkeypatch):
    kernel = mk.Matern(MESH, 1.5, 0.5, 1, modes=36)
    solver = solver_class(kernel, SITES, np.full(120, 0.01)).with_noise(np.full(120, 0.5))
    solver.compute_inverse_diagonal()
    noise_variances = rng.uniform(0.01, 1, 120)
    with monkeypatch.context() as patch:
        patch.setattr(mk.Matern, "evaluate", None)
        patch.setattr(mk.Matern, "features", None)
        updated = solver.with_noise(noise_variances)
    gram = kernel(ROWS)
    for actual, diagonal in ((updated, noise_variances), (solver, np.full(120, 0.5))):
        inverse = np.linalg.inv(gram + np.diag(diagonal))
        np.testing.assert_allclose(actual.solve(VALUES[:, None])[:, 0], inverse @ VALUES, atol=1e-6)
        np.testing.assert_allclose(actual.compute_inverse_diagonal(), inverse.diagonal())
        assert actual.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])
        variances = actual.compute_covariances(make_value_stencil(SITES[:5])).ravel()
        np.testing.assert_allclose(variances, (gram - gram @ inverse @ gram).diagonal()[:5])

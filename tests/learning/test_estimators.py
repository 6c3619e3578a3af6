import numpy as np
import pytest
from reference import make_bumpy_sphere
from scipy import optimize, spatial, special
from sklearn import datasets
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import meshkernels as mk

POINTS, CLASSES = datasets.make_blobs(150, centers=3, cluster_std=2, random_state=0)
NEW_POINTS = np.random.default_rng(0).normal(0, 3, (20, 2))
LABELS = np.where(np.arange(150) < 30, CLASSES, -1)
VALUES = np.where(LABELS < 0, np.nan, np.sin(POINTS[:, 0]))
CLASSIFIERS = [mk.LapRLSClassifier, mk.LapSVC, mk.LapLogisticRegression, mk.PoissonLearning]
ESTIMATORS = [
    *CLASSIFIERS,
    mk.LapRLSRegressor,
    mk.SpectralClustering,
    mk.LaplacianEigenmaps,
    mk.DiffusionMap,
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learn_estimator_checks_pass(estimator):
    results = check_estimator(estimator(), on_fail=None)
    failed_checks = {result["check_name"] for result in results if result["status"] == "failed"}
    if estimator in CLASSIFIERS:
        # This check uses -1 as a class, and exempts scikit-learn's semi-supervised models by name.
        failed_checks.discard("check_classifiers_classes")
    assert not failed_checks


def build_laplacian(model):
    weights = model.space_.adjacency.toarray()
    return np.diag(weights.sum(axis=1)) - weights


@pytest.mark.parametrize("power", [1, 2, 3, 4])
@pytest.mark.parametrize("kernel", [rbf_kernel, laplacian_kernel])
def test_laprls_equals_its_closed_form(kernel, power):
    model = mk.LapRLSRegressor(kernel, ambient=1e-3, intrinsic=20, power=power).fit(POINTS, VALUES)
    gram = kernel(POINTS)
    laplacian = build_laplacian(model)
    random_walk_laplacian = laplacian / laplacian.diagonal()[:, None]
    penalty = laplacian @ np.linalg.matrix_power(random_walk_laplacian, power - 1)
    system = (LABELS >= 0)[:, None] * gram + 30 * (
        1e-3 * np.eye(150) + 20 / 150**2 * penalty @ gram
    )
    expected = kernel(NEW_POINTS, POINTS) @ np.linalg.solve(system, np.nan_to_num(VALUES))
    np.testing.assert_allclose(model.predict(NEW_POINTS), expected, atol=1e-5)


def test_unlabeled_component_has_zero_scores():
    graph = mk.NeighborGraph(np.vstack([POINTS, NEW_POINTS + 1000]))
    model = mk.LapRLSClassifier().fit(graph, np.append(LABELS, np.full(20, -1)))
    assert np.mean(model.predict()[:150] == CLASSES) > 0.6
    assert not model.decision_function()[150:].any()
    np.testing.assert_allclose(model.predict_proba()[150:], 1 / 3)


def test_logistic_model_minimizes_its_objective():
    labels = np.minimum(LABELS, 1)
    model = mk.LapLogisticRegression(gamma=0.5, ambient=1e-2, intrinsic=5, power=1)
    model.fit(POINTS, labels)
    values, vectors = np.linalg.eigh(rbf_kernel(POINTS, gamma=0.5))
    features = vectors * np.sqrt(values.clip(0))
    signs = 2 * labels[:30] - 1
    penalty = build_laplacian(model)

    def compute_objective(weights):
        field = features @ weights[1:]
        loss = -special.log_expit(signs * (field[:30] + weights[0])).mean()
        return loss + 1e-2 * weights[1:] @ weights[1:] + 5 / 150**2 * field @ penalty @ field

    optimum = optimize.minimize(compute_objective, np.zeros(151), tol=1e-8).x
    expected = features @ optimum[1:] + optimum[0]
    np.testing.assert_allclose(model.decision_function(POINTS), expected, atol=1e-3)


def test_zero_intrinsic_weight_matches_scikit_learn():
    options = {"gamma": 0.2, "ambient": 1e-3, "intrinsic": 0}
    labeled_points = POINTS[:30]
    ridge = KernelRidge(0.03, kernel="rbf", gamma=0.2).fit(labeled_points, VALUES[:30])
    actual = mk.LapRLSRegressor(**options).fit(POINTS, VALUES).predict(NEW_POINTS)
    np.testing.assert_allclose(actual, ridge.predict(NEW_POINTS), atol=1e-5)

    svc = SVC(C=1 / 0.06, gamma=0.2).fit(labeled_points, CLASSES[:30])
    actual = mk.LapSVC(**options).fit(POINTS, LABELS).decision_function(NEW_POINTS)
    np.testing.assert_allclose(actual, svc.decision_function(NEW_POINTS), atol=2e-3)

    factor = np.linalg.cholesky(rbf_kernel(labeled_points, gamma=0.2))
    logistic = LogisticRegression(alpha=0.06, tol=1e-10, max_iter=1000).fit(factor, CLASSES[:30])
    new_features = np.linalg.solve(factor, rbf_kernel(labeled_points, NEW_POINTS, gamma=0.2)).T
    actual = mk.LapLogisticRegression(**options).fit(POINTS, LABELS).predict_proba(NEW_POINTS)
    np.testing.assert_allclose(actual, logistic.predict_proba(new_features), atol=1e-4)


@pytest.mark.parametrize("size", [200, 4000])
@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_one_label_per_class_separates_two_moons(estimator, size):
    points, expected = datasets.make_moons(size + 100, noise=0.06, random_state=size)
    labeled_rows = [expected.argmin(), expected.argmax()]
    labels = np.full(size, -1)
    labels[labeled_rows] = expected[labeled_rows]
    assert estimator().fit(1e6 + points[:size], labels).score(1e6 + points, expected) >= 0.99


@pytest.mark.filterwarnings("ignore:invalid value encountered in divide")
def test_defaults_outperform_supervised_model_and_label_spreading_on_digits():
    points, classes = datasets.load_digits(return_X_y=True)
    masks = [np.random.default_rng(seed).permutation(len(classes)) < 50 for seed in range(4)]

    def compute_accuracy(model):
        splits = [np.where(is_labeled, classes, -1) for is_labeled in masks]
        return np.mean([model.fit(points, labels).score(points, classes) for labels in splits])

    accuracy = compute_accuracy(mk.LapRLSClassifier())
    assert accuracy > compute_accuracy(mk.LapRLSClassifier(intrinsic=0))
    assert accuracy > compute_accuracy(LabelSpreading("knn"))


def test_hessian_penalty_extrapolates_linearly_and_laplacian_penalty_by_a_constant():
    angles = np.sqrt(np.linspace(4, 120, 500))
    points = angles[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    arc_lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    arc_lengths /= arc_lengths[-1]
    values = np.where(np.isin(np.arange(500), [200, 300]), arc_lengths, np.nan)
    options = {"power": 1, "ambient": 1e-12, "intrinsic": 10}
    actual = mk.LapRLSRegressor(penalty="hessian", **options).fit(points, values).predict(points)
    np.testing.assert_allclose(actual, arc_lengths, atol=0.03)
    actual = mk.LapRLSRegressor(penalty="laplacian", **options).fit(points, values).predict(points)
    np.testing.assert_allclose(actual[[0, -1]], arc_lengths[[200, 300]], atol=0.03)


def test_default_regressor_fits_a_swiss_roll_with_a_large_offset(rng):
    points, angles = datasets.make_swiss_roll(1200, random_state=0)
    expected = 1e4 + angles
    values = np.where(np.arange(1000) < 60, expected[:1000] + rng.normal(0, 0.05, 1000), np.nan)
    score = mk.LapRLSRegressor().fit(points[:1000], values).score(points, expected)
    supervised_model = mk.LapRLSRegressor(intrinsic=0).fit(points[:1000], values)
    assert score > 0.98
    assert score > supervised_model.score(points, expected)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_classifiers_accept_meshes_clouds_and_graphs(estimator):
    mesh = make_bumpy_sphere()
    expected = np.where(mesh.vertices[:, 0] > 0, "east", "west")
    labels = np.where(np.arange(mesh.size) < 42, expected, "?")
    for space in (
        mesh,
        mk.PointCloud(mesh.vertices),
        mk.Graph.from_edges(mesh.edges, laplacian="normalized"),
    ):
        model = estimator(unlabeled="?").fit(space, labels)
        assert np.mean(model.predict() == expected) > 0.93
    actual = estimator(unlabeled="?").fit(mesh, labels).predict(1.01 * mesh.vertices[:5])
    assert actual.tolist() == expected[:5].tolist()


@pytest.mark.parametrize(
    "estimator", [mk.LapRLSClassifier, mk.LapLogisticRegression, mk.PoissonLearning]
)
def test_isolated_node_and_unlabeled_component_have_probabilities(estimator):
    graph = mk.Graph.from_edges([(0, 1), (1, 2), (2, 3), (4, 5)], size=7)
    model = estimator().fit(graph, [0, -1, -1, 1, -1, -1, -1])
    np.testing.assert_allclose(model.predict_proba().sum(axis=1), 1)
    assert model.predict([0, 1, 2, 3]).tolist() == [0, 0, 1, 1]
    with pytest.raises(mk.InputError, match="unlabeled="):
        estimator().fit(graph, [1, -1, -1, 1, -1, -1, -1])


def test_estimators_work_in_pipelines_and_grid_searches():
    pipeline = make_pipeline(StandardScaler(), mk.DiffusionMap(4), mk.LapRLSClassifier())
    points, expected = datasets.make_circles(300, noise=0.05, factor=0.4, random_state=0)
    search = GridSearchCV(pipeline, {"laprlsclassifier__power": [1, 2]}, cv=2)
    assert search.fit(points, expected).best_score_ > 0.95


def test_fitted_estimator_keeps_a_copy_of_its_kernel():
    mesh = make_bumpy_sphere(1)
    model = mk.LapRLSRegressor(mk.Matern(mesh, 1, 1.0, refine=False))
    expected = model.fit(mesh, mesh.vertices[:, 0]).predict()
    model.set_params(kernel__nu=3)
    assert (model.kernel.nu, model.kernel_.nu) == (3, 1)
    np.testing.assert_array_equal(model.predict(), expected)


def test_grid_search_over_vertex_indices_sets_kernel_parameters():
    mesh = make_bumpy_sphere(1)
    values = np.where(np.arange(mesh.size) % 3, mesh.vertices[:, 0], np.nan)
    vertices = np.flatnonzero(~np.isnan(values))
    model = mk.LapRLSRegressor(mk.Matern(mesh, 2, 1.0, refine=False), intrinsic=0)
    search = GridSearchCV(model, {"kernel__nu": [1, 3]}, cv=2).fit(vertices, values[vertices])
    assert search.best_estimator_.kernel_.nu == 3
    expected = model.set_params(kernel__nu=3).fit(mesh, values).predict()
    np.testing.assert_allclose(search.predict(np.arange(mesh.size)), expected)
    for invalid_vertices in ([0, -1], [0, 42], [0, 0.5]):
        with pytest.raises(mk.InputError, match=r"integers in \[0, 42\)"):
            model.fit(invalid_vertices, [1, 2])


@pytest.mark.parametrize("estimator", [mk.LaplacianEigenmaps, mk.DiffusionMap, mk.Isomap])
def test_embeddings_unroll_a_helix_and_transform_new_points(estimator, rng):
    angles = np.append(np.linspace(0, 15, 600) + rng.normal(0, 0.01, 600), rng.uniform(0, 15, 100))
    points = np.column_stack([np.cos(angles), np.sin(angles), angles / 8])
    model = estimator(n_components=1)
    embedding = model.fit_transform(points[:600])[:, 0]
    assert abs(np.corrcoef(embedding, angles[:600])[0, 1]) > 0.98
    expected = np.interp(angles[600:], np.sort(angles[:600]), embedding[np.argsort(angles[:600])])
    np.testing.assert_allclose(
        model.transform(points[600:])[:, 0], expected, atol=0.02 * np.ptp(embedding)
    )


def test_diffusion_map_distances_equal_diffusion_distances():
    mesh = make_bumpy_sphere(2)
    embedding = mk.DiffusionMap(100, time=0.3).fit_transform(mesh)
    expected = mk.diffusion_distance(mesh, 0.3, [0]) * np.sqrt(mesh.area)
    np.testing.assert_allclose(
        spatial.distance.cdist(embedding[:1], embedding), expected, atol=1e-3
    )

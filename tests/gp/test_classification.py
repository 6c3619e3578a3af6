import numpy as np
import pytest
from reference import make_bumpy_sphere
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

import meshkernels as mk

MESH = make_bumpy_sphere(4)
ROWS = np.random.default_rng(0).permutation(MESH.size)[:250]


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("flipped", [0, 0.15])
def test_probabilities_are_calibrated(count, flipped, rng):
    labels = mk.Matern(MESH, 2, 0.7).sample(count, rng=rng).argmax(axis=0)
    labels = np.where(rng.random(MESH.size) < flipped, rng.integers(0, count, MESH.size), labels)
    classifier = mk.GaussianProcessClassifier(mk.Matern(MESH)).fit(ROWS, labels[ROWS])
    probabilities = classifier.predict_proba()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    accuracy = np.mean(classifier.predict() == labels)
    assert accuracy > 0.83 - flipped
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)
    assert log_loss(labels, probabilities) < 0.7 * np.log(count)


def test_unlabeled_components_get_the_class_frequencies():
    edges = [(i, j) for start in (0, 20) for i in range(start, start + 20) for j in range(start, i)]
    graph = mk.Graph.from_edges([*edges, (0, 20), (40, 41)], size=43)
    labels = np.full(43, -1)
    labels[:8], labels[20:23] = 5, 7
    classifier = mk.GaussianProcessClassifier(mk.Matern(graph)).fit(None, labels)
    assert classifier.predict()[:40].tolist() == [5] * 20 + [7] * 20
    np.testing.assert_allclose(classifier.predict_proba()[40:, 0], 9 / 13)


def test_text_labels_and_unused_vertices_work_with_scikit_learn():
    mesh = mk.Mesh(np.vstack([MESH.vertices, [9, 9, 9]]), MESH.faces)
    labels = np.where(MESH.vertices[ROWS, 0] > 0, "east", "west")
    classifier = mk.GaussianProcessClassifier(mk.Matern(mesh, 1, 1))
    assert cross_val_score(clone(classifier), MESH.vertices[ROWS], labels, cv=2).min() > 0.9
    assert classifier.fit(ROWS, labels).predict([ROWS[0], MESH.size]).tolist() == [labels[0], -1]


def test_minus_one_is_unlabeled_by_default():
    labels = np.sign(MESH.vertices[ROWS, 0])
    with pytest.raises(mk.InputError, match="unlabeled="):
        mk.GaussianProcessClassifier(mk.Matern(MESH)).fit(ROWS, labels)
    classifier = mk.GaussianProcessClassifier(mk.Matern(MESH, 1, 1), unlabeled=None)
    assert classifier.fit(ROWS, labels).score(ROWS, labels) == 1


def test_rare_class_keeps_its_area():
    labels = (MESH.vertices[:, 0] > 1.05).astype(int)
    classifier = mk.GaussianProcessClassifier(mk.Matern(MESH)).fit(ROWS, labels[ROWS])
    assert classifier.predict().mean() == pytest.approx(labels.mean(), rel=0.15)

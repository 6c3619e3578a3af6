"""Measure accuracy on unlabeled points with 50 labels, over ten splits, and time LapRLS."""

import argparse
import time
import warnings

import numpy as np
from harness import get_peak_memory
from scipy.io import loadmat
from sklearn import datasets
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

import meshkernels as mk

MODELS = {
    "LapRLS": mk.LapRLSClassifier(),
    "LapSVC": mk.LapSVC(),
    "logistic": mk.LapLogisticRegression(),
    "Poisson": mk.PoissonLearning(),
    "RLS alone": mk.LapRLSClassifier(intrinsic=0),
}


def compute_unlabeled_accuracy(predicted, classes, labeled_indices):
    return np.delete(predicted == classes, labeled_indices).mean()


def mask_labels(classes, labeled_indices):
    return np.where(np.isin(np.arange(len(classes)), labeled_indices), classes, -1)


def sample_splits(classes, rng):
    """Return ten sets of 50 indices, each of which includes every class."""
    splits = (rng.permutation(len(classes))[:50] for _ in range(1000))
    return [indices for indices in splits if set(classes[indices]) == set(classes)][:10]


def make_imbalanced(points, classes, rng):
    """Subsample the upper half of the classes to a quarter of their points."""
    mask = (classes <= classes.max() / 2) | (rng.permutation(len(classes)) % 4 == 0)
    return points[mask], classes[mask], sample_splits(classes[mask], rng)


def compare_models(name, points, classes, splits):
    accuracies = []
    for indices in splits:
        labels = mask_labels(classes, indices)
        predictions = [model.fit(points, labels).predict(points) for model in MODELS.values()]
        predictions.append(SVC(C=10).fit(points[indices], classes[indices]).predict(points))
        for options in ({}, {"n_neighbors": 10, "alpha": 0.9, "max_iter": 200}):
            label_spreading = LabelSpreading("knn", **options).fit(points, labels)
            predictions += [label_spreading.transduction_, label_spreading.predict(points)]
        accuracies.append([compute_unlabeled_accuracy(p, classes, indices) for p in predictions])
    means = np.mean(accuracies, axis=0)
    # LabelSpreading gets the maximum over its two settings and two prediction methods.
    cells = [f"{100 * accuracy:.1f}" for accuracy in [*means[:-4], means[-4:].max()]]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def classify_citation_graph(edges_path, nodes_path):
    table = np.genfromtxt(nodes_path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    graph = mk.load(edges_path, laplacian="random_walk")
    labels = np.where(table["split"] == "train", table["label"], -1)
    predictions = {name: model.fit(graph, labels).predict() for name, model in MODELS.items()}
    classifier = mk.GaussianProcessClassifier(mk.Matern(graph))
    predictions["Gaussian process"] = classifier.fit(None, labels).predict()
    is_test = table["split"] == "test"
    for name, predicted in predictions.items():
        print(f"{name}: accuracy {np.mean((predicted == table['label'])[is_test]):.1%}")


def measure_scaling():
    for point_count in (25_000, 50_000, 100_000, 200_000):
        points, roll_angles = datasets.make_swiss_roll(point_count, noise=0.2, random_state=0)
        classes = (roll_angles // 2 % 2).astype(int)
        start = time.perf_counter()
        model = mk.LapRLSClassifier().fit(points, mask_labels(classes, np.arange(200)))
        accuracy = np.mean(model.predict(points) == classes)
        seconds = time.perf_counter() - start
        memory = get_peak_memory()
        print(f"{point_count:,} points: {seconds:.1f} s, {memory:.2f} GB, accuracy {accuracy:.1%}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--g50c", help="g50c.mat")
parser.add_argument("--cora", nargs=2, metavar=("EDGES", "NODES"))
arguments = parser.parse_args()
rng = np.random.default_rng(1)
warnings.simplefilter("ignore")
measure_scaling()
print("| |", " | ".join([*MODELS, "SVC", "LabelSpreading"]), "|")
points, classes = datasets.load_digits(return_X_y=True)
compare_models("digits", points, classes, sample_splits(classes, rng))
compare_models("digits, 4 to 1", *make_imbalanced(points, classes, rng))
if arguments.g50c:
    arrays = loadmat(arguments.g50c)
    points = arrays["X"]
    classes = (arrays["y"].ravel() > 0).astype(int)
    compare_models("g50c", points, classes, arrays["idxLabs"].astype(int) - 1)
    compare_models("g50c, 4 to 1", *make_imbalanced(points, classes, rng))
if arguments.cora:
    classify_citation_graph(*arguments.cora)

"""Classify two moons from one label each, with and without manifold regularization."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import meshkernels as mk

points, classes = make_moons(400, noise=0.07, random_state=0)
labeled = [classes.argmin(), classes.argmax()]
labels = np.full(400, -1)
labels[labeled] = classes[labeled]

models = {
    "supervised": mk.LapRLSClassifier(intrinsic=0, gamma=1).fit(points, labels),
    "LapRLS": mk.LapRLSClassifier().fit(points, labels),
}
accuracies = {name: model.score(points, classes) for name, model in models.items()}

x, y = np.mgrid[-1.4:2.4:150j, -0.9:1.4:100j]
figure = Figure((9, 3.2), layout="constrained")
for axes, (name, model) in zip(figure.subplots(1, 2), models.items(), strict=True):
    predicted = model.predict(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    axes.contourf(x, y, predicted, [-1, 0.5, 2], colors=["#f6ddb0", "#b9d9ee"])
    axes.plot(*points.T, ".", color="0.3", markersize=3)
    axes.scatter(*points[labeled].T, c=["#D55E00", "#0072B2"], s=90, edgecolors="black", zorder=3)
    axes.set(title=f"{name}: accuracy {accuracies[name]:.0%}", aspect="equal")
figure.savefig("moons.png")

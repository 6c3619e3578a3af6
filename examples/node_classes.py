"""Classify a graph's nodes, with probabilities, from five labels per class."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.neighbors import kneighbors_graph

import meshkernels as mk

positions, classes = make_blobs(600, centers=[[0, 0], [4, 0], [2, 3.5]], random_state=0)
adjacency = kneighbors_graph(positions, 8)
graph = mk.Graph(adjacency.maximum(adjacency.T))

labeled = np.concatenate([np.flatnonzero(classes == label)[:5] for label in range(3)])
classifier = mk.GaussianProcessClassifier(mk.Matern(graph)).fit(labeled, classes[labeled])
probabilities = classifier.predict_proba()
accuracy = np.mean(classifier.predict() == classes)
mean_confidence = probabilities.max(axis=1).mean()
print(f"accuracy {accuracy:.1%}, mean confidence {mean_confidence:.1%}")

class_colors = [[0.9, 0.6, 0], [0, 0.45, 0.7], [0, 0.6, 0.45]]
figure = Figure(figsize=(5, 4.5), layout="constrained")
axes = figure.subplots(subplot_kw={"aspect": "equal", "xticks": [], "yticks": []})
axes.scatter(*positions.T, c=probabilities @ class_colors, s=14)
axes.scatter(*positions[labeled].T, facecolors="none", edgecolors="black", s=60, label="labeled")
axes.legend()
figure.savefig("classes.png")

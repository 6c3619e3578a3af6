"""A Gaussian process on the exact sphere and torus, from 60 noisy observations of a known field."""

import numpy as np

import meshkernels as mk

rng = np.random.default_rng(0)
scores = {}

for name, space in {"sphere": mk.Sphere(), "torus": mk.Torus(2, 1)}.items():
    grid = space.mesh().data["points"]
    points = space.sample(60, rng)
    spectrum = space.spectrum(16)
    coefficients = rng.normal(size=16) * np.sqrt(space.volume / 16)
    values = spectrum(points) @ coefficients + rng.normal(0, 0.05, 60)

    process = mk.GaussianProcess(space).fit(points, values)
    mean = process.predict(grid)
    lower, upper = process.predict_interval(grid)

    truth = spectrum(grid) @ coefficients
    relative_error = np.sqrt(np.mean((mean - truth) ** 2)) / truth.std()
    coverage = np.mean((lower < truth) & (truth < upper))
    scores[name] = relative_error, coverage
    fields = {"truth": truth, "mean": mean, "interval width": upper - lower}
    mk.plot(space, points=points, picture=f"process-{name}.png", **fields)

for name, (relative_error, coverage) in scores.items():
    print(f"{name}: relative error {relative_error:.1%}; 95% intervals cover {coverage:.0%}")

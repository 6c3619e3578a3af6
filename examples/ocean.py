"""Ocean temperature on the globe, with a function of latitude as a covariate.

The optional argument is a table with the columns lon, lat and temp100, such as Argo's.
Without it, the observations are simulated.
"""

import sys

import numpy as np

import meshkernels as mk

globe = mk.Sphere(radius=6371)


def compute_latitude_covariate(positions):
    """Return cos²(latitude)."""
    return 1 - (positions[:, 2] / globe.radius) ** 2


if len(sys.argv) > 1:
    table = mk.load_readings(sys.argv[1], value="temp100", lonlat=True)
    points = globe.from_lonlat(*table.points.T)
    temperatures = table.values
else:
    points = globe.sample(800, rng=0)
    anomalies = mk.Matern(globe, nu=1, lengthscale=2000, variance=6).sample(1, points, rng=1)[0]
    noise = np.random.default_rng(2).normal(0, 0.5, 800)
    temperatures = 25 * compute_latitude_covariate(points) + anomalies + noise

process = mk.GaussianProcess(mk.Matern(globe), covariates=compute_latitude_covariate)
process.fit(points, temperatures)
print(f"{process.engine_} solver; length scale {process.kernel_.lengthscale:,.0f} km")
print(
    f"equator minus pole: {process.coefficients_[0]:.1f} ± {process.coefficient_errors_[0]:.1f} °C"
)

mean, std = process.predict(globe.mesh().vertices, return_std=True)
mk.plot(globe, mean=mean, std=std, picture="ocean.png")

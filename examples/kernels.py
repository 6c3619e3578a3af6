"""Matérn and heat kernels around one point of a sphere, a torus and a scan."""

from functools import partial
from pathlib import Path

import meshkernels as mk

cortex = mk.load(Path(__file__).parent.parent / "assets/cortex.ply")
cases = {
    "sphere": (mk.Sphere(), [[0.6, 0.2, 0.8]], 0.5),
    "torus": (mk.Torus(2, 1), [[1.2, 0.5]], 1.2),
    "cortex": (cortex, [cortex.vertices[:, 0].argmin()], 30.0),
}

for name, (space, center, lengthscale) in cases.items():
    kernels = {
        "Matérn 1/2": mk.Matern(space, 0.5, lengthscale),
        "Matérn 5/2": mk.Matern(space, 2.5, lengthscale),
        "heat": mk.Heat(space, lengthscale),
    }
    fields = {title: partial(kernel, y=center) for title, kernel in kernels.items()}
    mk.plot(space, points=center, picture=f"kernels-{name}.png", **fields)

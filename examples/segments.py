"""Segment a scan by spectral clustering, and plot each vertex's margin."""

from pathlib import Path

import meshkernels as mk

scan = mk.load(Path(__file__).parent.parent / "assets/cortex.ply")
clustering = mk.SpectralClustering(6).fit(scan)
stability = clustering.stability(0.1)

print(f"10% noise in the weights rotates the eigenspace by a sine of {stability.sine:.3f}")
mk.plot(scan, cluster=clustering.labels_, margin=stability.margins, picture="segments.png")

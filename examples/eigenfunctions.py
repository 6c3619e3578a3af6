"""A scan's first eigenfunctions. Omit `picture` to open the interactive viewer."""

from pathlib import Path

import meshkernels as mk

scan = mk.load(Path(__file__).parent.parent / "assets/cortex.ply")
spectrum = scan.spectrum(12)

print(spectrum.values)
mk.plot_spectrum(spectrum, picture="eigenfunctions.png")

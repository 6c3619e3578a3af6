"""The example scan and its readings, which install as `meshkernels.assets`."""

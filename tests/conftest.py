import os
from dataclasses import replace

# The matrices here are small, and test workers already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# The workers keep the memory that they free, as a virtual machine is slow to hand it out again.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def disable_model_selection(monkeypatch):
    """Return a function after whose call every fit is of the stationary model, which is faster."""
    from meshkernels.gp.fitting import fit_model

    def fit_stationary_model(settings, *arguments):
        choices = {"likelihood": "gaussian", "transform": None, "local_variance": False}
        return fit_model(replace(settings, selects_kernel=False, **choices), *arguments)

    return lambda: monkeypatch.setattr("meshkernels.gp.regressor.fit_model", fit_stationary_model)


@pytest.fixture(autouse=True)
def reduce_importance_samples(request, monkeypatch):
    """Average over a quarter as many hyperparameters, unless a test is marked."""
    if not request.node.get_closest_marker("full_averaging"):
        monkeypatch.setattr("meshkernels.gp.inference.averaging._STAGE_SAMPLE_COUNT", 12)


@pytest.fixture(params=["builtin", "cholmod"])
def solver(request):
    if request.param == "cholmod":
        pytest.importorskip("sksparse.cholmod")
    return request.param

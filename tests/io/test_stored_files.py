"""Models and spectra that the release at commit 4b7523f wrote, one for each space and kernel.

The archives were only recompressed. `expected.npz` holds what that release predicted.
"""

from pathlib import Path

import numpy as np
import pytest

import meshkernels as mk

DIRECTORY = Path(__file__).parents[1] / "stored" / "4b7523f"
EXPECTED = dict(np.load(DIRECTORY / "expected.npz"))
MODEL_NAMES = [key.split()[0] for key in EXPECTED if key.endswith("prediction")]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_stored_model_predicts_as_before(name, tmp_path):
    process = mk.load_model(DIRECTORY / f"{name}.npz")
    mk.save_model(tmp_path / "copy.npz", process)
    for model in (process, mk.load_model(tmp_path / "copy.npz")):
        actual = model.predict(EXPECTED[f"{name} points"], return_std=True)
        np.testing.assert_allclose(actual, EXPECTED[f"{name} prediction"], atol=1e-4)
        actual = model.leave_one_out()
        np.testing.assert_allclose(actual, EXPECTED[f"{name} leave-one-out"], atol=1e-4)


def test_stored_classifier_predicts_as_before():
    classifier = mk.load_model(DIRECTORY / "classifier.npz")
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    expected = EXPECTED["classifier probabilities"]
    np.testing.assert_allclose(classifier.predict_proba(), expected, atol=1e-4)


@pytest.mark.parametrize("path", sorted(DIRECTORY.glob("*-spectrum.npz")), ids=lambda p: p.stem)
def test_stored_spectrum_matches_its_space(path):
    space = mk.load_model(str(path).replace("-spectrum.npz", ".npz")).kernel.space
    expected = space.spectrum(3).values
    np.testing.assert_allclose(mk.load_spectrum(path, space).values, expected, atol=1e-8)

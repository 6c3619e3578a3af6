import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import meshkernels as mk

ROOT = Path(__file__).parent.parent


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    """Return a function that runs an example, checks its images, and returns its globals."""

    def run_script(name, *expected_images):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("sys.argv", [name])
        variables = runpy.run_path(str(ROOT / f"examples/{name}.py"))
        assert {path.stem for path in tmp_path.glob("*.png")} == set(expected_images)
        return SimpleNamespace(**variables)

    return run_script


@pytest.fixture
def run_figure(tmp_path, monkeypatch):
    """Return a function that runs a figure's script with `--quick`, and returns its globals."""

    def run_script(name):
        monkeypatch.syspath_prepend(ROOT / "examples/figures")
        monkeypatch.setattr("sys.argv", [name, str(tmp_path), "--quick"])
        variables = runpy.run_path(str(ROOT / f"examples/figures/{name}.py"))
        assert [path.name for path in tmp_path.iterdir()] == [f"{name}.png"]
        assert (ROOT / f"docs/figures/{name}.png").exists()
        return SimpleNamespace(**variables)

    return run_script


def test_every_script_has_a_test():
    scripts = {path.stem for path in ROOT.glob("examples/**/*.py")} - {"plotting"}
    for script in scripts:
        assert any(name.startswith(f"test_{script}_") for name in globals()), script


def test_eigenfunctions_follow_weyl_law(run_example):
    example = run_example("eigenfunctions", "eigenfunctions")
    eigenvalues = example.spectrum.values
    assert eigenvalues[0] == pytest.approx(0, abs=1e-12)
    assert eigenvalues[1] == pytest.approx(1.2309e-4, rel=1e-3)
    assert eigenvalues[-1] * example.scan.area / (4 * np.pi) == pytest.approx(11.5, rel=0.15)


def test_eigengap_finds_four_clusters_and_shrinks_with_noise(run_example):
    example = run_example("eigengap", "eigengap")
    assert example.cluster_counts[:3] == [4, 4, 4]
    assert_allclose(example.eigengaps, [0.0286, 0.0242, 0.0193, 0.0058], rtol=0.05)


def test_fill_and_denoise_recovers_field_and_noise(run_example, disable_model_selection):
    disable_model_selection()
    example = run_example("fill_and_denoise", "filled")
    errors = example.mean - example.true_field
    assert example.process.noise_std_ == pytest.approx(0.4, abs=0.02)
    assert example.output_error < example.input_error / 4
    assert np.sqrt(np.mean(errors[np.isnan(example.attribute)] ** 2)) < 0.2
    # With 2,500 observations and a stationary model, the posterior is normal.
    assert 0.93 < np.mean(np.abs(errors) < 1.96 * example.std) < 0.99


def test_kernels_have_unit_maximum_at_center(run_example):
    example = run_example("kernels", "kernels-sphere", "kernels-torus", "kernels-cortex")
    for kernel in example.kernels.values():
        covariances = kernel(None, example.center)[:, 0]
        assert covariances.argmax() == example.center[0]
        assert covariances.max() == pytest.approx(1)
        assert covariances.min() == pytest.approx(0, abs=1e-3)


def test_node_classes_are_accurate_and_calibrated(run_example):
    example = run_example("node_classes", "classes")
    assert example.accuracy > 0.93
    assert example.mean_confidence == pytest.approx(example.accuracy, abs=0.03)


def test_ocean_recovers_simulated_parameters(run_example, disable_model_selection):
    disable_model_selection()
    process = run_example("ocean", "ocean").process
    assert process.coefficient_errors_[0] < 1.5
    assert process.coefficients_[0] == pytest.approx(25, abs=2 * process.coefficient_errors_[0])
    assert process.kernel_.lengthscale == pytest.approx(2000, rel=0.25)
    assert process.noise_std_ == pytest.approx(0.5, rel=0.15)


def test_segments_are_balanced_and_stable(run_example):
    example = run_example("segments", "segments")
    cluster_sizes = np.bincount(example.clustering.labels_)
    assert_allclose(cluster_sizes, np.full(6, example.scan.size / 6), rtol=0.15)
    assert 0.001 < example.stability.sine < 0.01


@pytest.mark.full_averaging
def test_sphere_and_torus_recover_field(run_example, disable_model_selection):
    disable_model_selection()
    example = run_example("sphere_and_torus", "process-sphere", "process-torus")
    for name, max_error in {"sphere": 0.11, "torus": 0.06}.items():
        relative_error, coverage = example.scores[name]
        assert relative_error < max_error
        assert coverage > 0.93


def test_thickness_is_calibrated_and_saved(run_example, disable_model_selection):
    # The README's command tests the default model on these observations.
    disable_model_selection()
    example = run_example("thickness", "thickness")
    assert example.rmse < 0.85 * example.scan.data["thickness"][example.is_held_out].std()
    assert np.nanmin(example.lower) > 0
    assert example.coverage == pytest.approx(0.95, abs=0.02)
    assert Path("thickness.vtp").exists()


def test_two_moons_need_unlabeled_points(run_example):
    accuracies = run_example("two_moons", "moons").accuracies
    assert accuracies == pytest.approx({"supervised": 0.785, "LapRLS": 1}, abs=0.01)


def test_wall_thickness_finds_outlier_and_thin_region(run_example):
    example = run_example("wall_thickness", "wall")
    # The simulated thickness, on a grid over the outer surface.
    angles, heights = np.mgrid[-np.pi : np.pi : 400j, -100:100:400j]
    squared_distances = 2 * 40**2 * (1 - np.cos(angles)) + (heights - 30) ** 2
    expected = 2 - 0.6 * np.exp(-squared_distances / 1500)
    assert np.flatnonzero(example.is_outlier).tolist() == [17]
    assert example.average.mean == pytest.approx(expected.mean(), abs=0.01)
    assert example.thin_fraction.low < np.mean(expected < 1.6) < example.thin_fraction.high
    # The local variance widens the intervals at the worn spot, where the field is steepest.
    assert example.process.predict_local_variance([[0, 40, 30]]) > 1
    assert example.thin_fraction.high - example.thin_fraction.low < 0.03
    assert example.thin_fraction.anywhere > 0.99
    assert example.mean.min() == pytest.approx(1.4, abs=0.1)
    assert example.probability.max() > 0.99


def test_bandwidth_reduces_errors_from_smallest_value(run_figure):
    errors = run_figure("bandwidth").errors
    assert_allclose(errors["eigenvalues"], [0.96, 0.37, 0.30], rtol=0.05)
    assert_allclose(errors["pointwise"], [2.03, 0.88, 0.25], rtol=0.05)


def test_cycles_converge_to_circle(run_figure):
    figure = run_figure("cycles")
    assert_allclose(figure.scaled_eigenvalues[1:5], [1, 1, 4, 4], rtol=0.01)
    assert_allclose(figure.mode, np.cos(2 * figure.node_angles[:-1]), atol=1e-6)


def test_discretisations_have_finite_element_order(run_figure):
    studies = run_figure("discretisations").studies
    assert len(studies) == 4 * len(mk.DISCRETISATIONS)
    for method in ("lumped", "consistent"):
        actual = [s.slope("eigenvalues").value for s in studies if s.discretisation == method]
        assert_allclose(actual, [-2, -1, -1, -1], atol=0.15)


def test_drums_are_isospectral(run_figure):
    figure = run_figure("drums")
    assert_allclose(figure.first_values, figure.second_values, rtol=1e-9)
    assert_allclose(figure.first_values, figure.REFERENCE_EIGENVALUES, rtol=0.03)


def test_dumbbell_satisfies_cheeger_inequality(run_figure):
    figure = run_figure("dumbbell")
    assert (figure.eigenvalues > figure.lower_bounds).all()
    assert_allclose(figure.eigenvalues, [0.0259, 0.1744], rtol=0.01)


def test_measures_have_finite_element_order(run_figure):
    for study in run_figure("measures").studies[:2]:
        for measure in ("eigenvalues", "eigenspaces", "heat", "matern"):
            assert study.slope(measure).value == pytest.approx(-1, abs=0.2)


def test_membrane_converges_from_above_with_consistent_mass(run_figure):
    figure = run_figure("membrane")
    assert 0 < figure.errors[-1] < 0.01 * figure.REFERENCE_EIGENVALUE
    assert 4 / 3 < figure.slope < 2


def test_three_materns_geodesic_kernel_fails_at_long_lengthscale(run_figure):
    errors = run_figure("three_materns").errors
    assert errors["SPDE, full spectrum"].max() < 0.01
    assert errors["spectral, 100 modes"].max() < 0.01
    assert errors["geodesic"].max() > 0.1


def test_truncation_slope_approaches_minus_nu(run_figure):
    slopes = run_figure("truncation").slopes
    assert slopes == pytest.approx({0.5: -0.5, 1.5: -1.5, 2.5: -2.5}, rel=0.2)


def test_uneven_sampling_needs_diffusion_map(run_figure):
    expected = mk.Circle().spectrum(9).values[1:]
    errors = {
        laplacian: np.abs(spectrum.values[1:] / expected - 1).mean()
        for laplacian, spectrum in run_figure("uneven_sampling").spectra.items()
    }
    assert errors["diffusion_map"] < 0.2
    assert errors["uniform"] > 2 * errors["diffusion_map"]


def test_weyl_law_needs_boundary_term_for_dirichlet_boundary(run_figure):
    figure = run_figure("weyl")
    for name in ("sphere", "torus", "cortex"):
        assert figure.excess_counts[name].mean() == pytest.approx(0, abs=0.6)
    actual = figure.excess_counts["L, Dirichlet boundary"].mean()
    assert actual == pytest.approx(figure.boundary_term.mean(), rel=0.35)

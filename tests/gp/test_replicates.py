import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import meshkernels as mk
from meshkernels.gp.replicates import find_originals

MESH = mk.icosphere(2)


def count_observations(sites, values):
    sites, values = np.reshape(sites, (-1, 1)), np.reshape(values, (-1, 1))
    return len(np.unique(find_originals(sites, values, np.zeros(len(sites), bool))))


def test_equal_replicates_keep_their_rate():
    vertices = np.repeat(np.arange(0, 150, 10), 10)
    values = np.tile([1.0] * 9 + [0.0], 15)
    process = mk.GaussianProcess(mk.Matern(MESH)).fit(vertices, values)
    assert (process.n_readings_, process.n_repeated_) == (150, 0)
    np.testing.assert_allclose(process.predict(), 0.9, atol=1e-6)


@pytest.mark.parametrize("rate", [0.5, 0.9, 0.99])
@pytest.mark.parametrize("replicate_count", [2, 10])
def test_binary_replicates_are_all_kept(rng, rate, replicate_count):
    sites = np.repeat(np.arange(300), replicate_count)
    assert count_observations(sites, rng.random(len(sites)) < rate) == len(sites)


@pytest.mark.parametrize("noise_std", [0.01, 0.1, 0.5])
def test_rounded_replicates_are_all_kept(rng, noise_std):
    sites = np.repeat(np.arange(200), 3)
    values = rng.normal(0, 20, 200)[sites] + rng.normal(0, noise_std, 600)
    assert count_observations(sites, values.round(1)) == 600


def test_replicated_zeros_are_kept_among_continuous_values(rng):
    sites = np.repeat(np.arange(100), 3)
    assert count_observations(sites, rng.normal(-0.5, 1, 300).clip(0)) == 300


@pytest.mark.parametrize("decimals", [3, 15])
@pytest.mark.parametrize("copied_rows", [slice(None), slice(10, 90)])
def test_copied_rows_do_not_outvote_true_replicates(rng, decimals, copied_rows):
    sites = np.append(np.arange(100), [0, 1])
    values = (np.sin(sites) + rng.normal(0, 0.1, 102)).round(decimals)
    rows = np.append(np.arange(102), np.arange(102)[copied_rows])
    assert count_observations(sites[rows], values[rows]) == 102
    assert count_observations(sites[np.sort(rows)], values[np.sort(rows)]) == 102


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2)), min_size=1), st.integers(2, 4))
def test_pasting_a_table_again_adds_no_observations(rows, copy_count):
    rows = [*rows, (6, 0)]
    expected = count_observations(*np.transpose(rows))
    assert count_observations(*np.transpose(rows * copy_count)) == expected


def test_pasted_table_with_errors_gives_the_same_noise(rng):
    vertices = np.arange(0, 160, 2)
    values = MESH.vertices[vertices, 0] + rng.normal(0, 0.2, 80)
    process = mk.GaussianProcess(mk.Matern(MESH, nu=2))
    expected = process.fit(vertices, values, 0.01).noise_std_
    assert process.fit(np.tile(vertices, 2), np.tile(values, 2), 0.01).noise_std_ == expected
    assert expected == pytest.approx(0.2, rel=0.3)

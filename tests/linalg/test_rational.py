import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from meshkernels.linalg.rational import evaluate_density, fit_minimal_poles


@given(st.floats(1.05, 12) | st.just(np.inf), st.floats(-4, 14))
def test_approximation_is_positive_and_relatively_accurate_between_nodes(power, decades):
    poles, weights = fit_minimal_poles(power, 10**decades, 2)
    x = np.concatenate(
        [[0], np.geomspace(1e-6, 1, 3001) * 10**decades, np.geomspace(1e-9, 10**decades, 999)]
    )
    actual = (weights / (x[:, None] + poles)).real.sum(axis=1)
    expected = evaluate_density(x, power)
    assert (actual > -1e-11 / (1 + x)).all()
    assert (np.abs(actual - expected) <= 1.3e-3 * expected + 4e-10 / (1 + x)).all()
    assert len(poles) <= 22

"""A bound-constrained trust-region Newton method."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy import linalg, optimize

from meshkernels.arrays import Array
from meshkernels.errors import NotPositiveDefiniteError
from meshkernels.progress import track_progress

MIN_INCREASE = 1e-3
"""The optimizer stops when its model predicts a smaller increase of the log density."""
# The trust region is a box of at most this half-width in θ.
_MAX_RADIUS = 1.5
_MAX_ITERATIONS = 100
# The radius shrinks at a poor ratio of actual to predicted increase, and grows at a good one.
_POOR_RATIO = 0.25
_GOOD_RATIO = 0.6


class _State(Protocol):
    @property
    def theta(self) -> Array: ...

    @property
    def objective(self) -> float: ...


def maximize_objective[State: _State](
    evaluate: Callable[[Array], State],
    compute_derivatives: Callable[[State], tuple[Array, Array]],
    state: State,
    bounds: Array,
    min_increase: float = MIN_INCREASE,
) -> tuple[State, Array]:
    """Maximize an objective within bounds.

    Parameters
    ----------
    evaluate : callable
        Maps θ to a state with `theta` and `objective`.
    compute_derivatives : callable
        Maps a state to its gradient and a positive definite approximation of the negative Hessian.
    state : State
        The starting point.
    bounds : ndarray of shape (2, parameter_count)
        Lower and upper bounds on θ.
    min_increase : float
        The predicted increase below which it stops.

    Returns
    -------
    state : State
        The local maximum.
    information : ndarray of shape (parameter_count, parameter_count)
        The approximate negative Hessian at `state`.
    """
    radius = _MAX_RADIUS
    gradient, information = compute_derivatives(state)
    for _ in track_progress(iter(range(_MAX_ITERATIONS)), "Estimating"):
        # Maximizing the quadratic model within a box is a bounded least-squares problem.
        upper = linalg.cholesky(information)
        target = linalg.solve_triangular(upper, gradient, trans="T")
        box = tuple((bounds - state.theta).clip(-radius, radius))
        step = optimize.lsq_linear(upper, target, box, method="bvls").x
        predicted_increase = gradient @ step - step @ information @ step / 2
        if predicted_increase < min_increase:
            break
        try:
            trial = evaluate(state.theta + step)
        except NotPositiveDefiniteError:
            trial = state
        actual_increase = trial.objective - state.objective
        if actual_increase < _POOR_RATIO * predicted_increase:
            radius = np.abs(step).max() / 3
        elif actual_increase > _GOOD_RATIO * predicted_increase:
            radius = min(2 * radius, _MAX_RADIUS)
        if actual_increase > 0:
            state = trial
            gradient, information = compute_derivatives(state)
    return state, information

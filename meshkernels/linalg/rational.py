"""Rational approximation of a spectral density: `Re Σⱼ wⱼ / (x + pⱼ) ≈ (1 + x/α)^(−α)`.

A posterior variance depends on the high-frequency modes as much as on the dominant ones, so the
error is bounded relative to the function, down to a floor ten digits below the variance.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import linalg, optimize

from meshkernels.arrays import Array, freeze_array
from meshkernels.errors import InputError

MAX_REAL_POLE_POWER = 5.5
"""The largest power α that real poles can approximate down to the error floor."""
_NODE_COUNT = 240
# Damps combinations of poles that cancel beyond double precision.
_RIDGE = 1e-14
# Bounds the terms relative to their sum, so that rounding errors stay below the error floor.
_MAX_CANCELLATION = 3e4
# In units of the tolerance. Optimizing the poles reduces the error by some hundreds at most.
_MAX_INITIAL_ERROR = 1e3
# The search order. A complex pole costs about as much as three real ones.
_POLE_COUNTS = (
    (float, range(1, 15)),
    (complex, range(2, 9)),
    (float, range(15, 41)),
    (complex, range(9, 25)),
)


def evaluate_density(x: Array, power: float) -> Array:
    """Return `(1 + x / power) ** -power`, which is `exp(-x)` at infinite `power`."""
    return np.exp(-x if np.isinf(power) else -power * np.log1p(x / power))


class RationalApproximation:
    """The weighted least-squares problem for `evaluate_density` on `[0, upper]`.

    In `dim` dimensions the number of modes below x grows as `x^(dim/2)` (Weyl's law), which gives
    the contribution of an error at x to the variance. A `relative` tolerance replaces that
    weighting. `least_pole`, the smallest magnitude of a pole, is required if it is far below one.
    """

    def __init__(
        self,
        power: float,
        upper: float,
        dim: float,
        relative: float | None = None,
        min_pole: float = 1,
    ) -> None:
        self.nodes = np.expm1(np.linspace(0, 1, _NODE_COUNT) ** 1.5 * np.log1p(upper))
        if min_pole < 1:
            # Each pole needs nodes around it, or the fit can oscillate between the nodes.
            self.nodes = np.append(np.geomspace(min_pole / 10, 0.3, _NODE_COUNT // 3), self.nodes)
        self.values = evaluate_density(self.nodes, power)
        mode_counts = self.nodes ** (dim / 2 if dim else 1)
        error_scales = 1 / (1 + mode_counts / (self.values * mode_counts).max())
        floor = 1e-10 * error_scales
        if relative:
            self.tolerance = relative * self.values + floor
        elif dim:
            self.tolerance = np.minimum(1e-3 * self.values, 2e-5 * error_scales) + floor
        else:
            self.tolerance = 5e-5 * self.values + floor
        # Adding the floor keeps the approximation positive, and so the kernel semidefinite.
        self.target = self.values + floor

    def fit_weights(self, poles: Array, target: Array) -> Array:
        """Return the weights of `poles` that best fit the values `target` at the nodes."""
        q_factor, r_factor = self._factor_basis(poles)
        projected = q_factor[: len(target)].T @ (target / self.tolerance)
        return linalg.solve_triangular(r_factor, projected, check_finite=False).view(poles.dtype)

    def compute_error(self, poles: Array) -> float:
        """Return the maximum error of the best fit with `poles`, in units of the tolerance."""
        return float(np.abs(self._compute_residual(poles)[: len(self.nodes)]).max())

    def optimize_poles(self, poles: Array) -> Array:
        """Return improved `poles`, by variable projection with Kaufman's Jacobian."""
        # The parameters are log |p|, and for a complex pole also arg p.
        max_log_magnitude = np.log(1e3 * (1 + self.nodes[-1]))
        if poles.dtype == float:
            bounds = np.tile([[-3.0], [max_log_magnitude]], len(poles))
        else:
            bounds = np.tile([[-3.0, 0.01], [max_log_magnitude, 2.8]], len(poles))

        def unpack_poles(log_poles: Array) -> Array:
            return np.exp(np.ascontiguousarray(log_poles).view(poles.dtype))

        def compute_residual(log_poles: Array) -> Array:
            return self._compute_residual(unpack_poles(log_poles))

        def compute_jacobian(log_poles: Array) -> Array:
            trial_poles = unpack_poles(log_poles)
            q_factor = self._factor_basis(trial_poles)[0]
            weights = self.fit_weights(trial_poles, self.target)
            derivatives = -weights * trial_poles / (self.nodes[:, None] + trial_poles) ** 2
            jacobian = self._make_real_columns(derivatives)
            jacobian = np.vstack([jacobian, np.zeros((jacobian.shape[1],) * 2)])
            return jacobian - q_factor @ (q_factor.T @ jacobian)

        initial = np.clip(np.log(poles).view(float), *bounds)
        with np.errstate(all="ignore"):
            result = optimize.least_squares(
                compute_residual, initial, compute_jacobian, bounds, ftol=1e-2, max_nfev=25
            )
        return unpack_poles(result.x)

    def _make_real_columns(self, terms: Array) -> Array:
        # Re(w z) = Re w · Re z − Im w · Im z, so a complex pole gives two real columns.
        return np.conj(terms).view(float) / self.tolerance[:, None]

    def _factor_basis(self, poles: Array) -> tuple[Array, Array]:
        basis = self._make_real_columns(1 / (self.nodes[:, None] + poles))
        regularized = np.vstack([basis, np.diag(_RIDGE * np.linalg.norm(basis, axis=0))])
        return linalg.qr(regularized, mode="economic", check_finite=False)

    def _compute_residual(self, poles: Array) -> Array:
        q_factor = self._factor_basis(poles)[0]
        scaled_target = self.target / self.tolerance
        residual = q_factor @ (q_factor[: len(scaled_target)].T @ scaled_target)
        residual[: len(scaled_target)] -= scaled_target
        return residual


def fit_minimal_poles(
    power: float, upper: float, dim: float, relative: float | None = None
) -> tuple[Array, Array]:
    """Return the lowest-cost poles, and their weights, that solve a `RationalApproximation`."""
    # Rounded up, so that the same problem in other units gets identical poles.
    rounded_upper = 2.0 ** np.ceil(np.log2(max(upper, 1e-3)) + 0.01)
    return _search_poles(power, rounded_upper, dim, relative)


@lru_cache(maxsize=256)
def _search_poles(
    power: float, upper: float, dim: float, relative: float | None
) -> tuple[Array, Array]:
    problem = RationalApproximation(power, upper, dim, relative)
    for poles in _generate_candidates(problem, power):
        weights = problem.fit_weights(poles, problem.target)
        if problem.compute_error(poles) < 1 and np.abs(weights / poles).sum() < _MAX_CANCELLATION:
            return freeze_array(poles), freeze_array(weights)
    raise InputError(
        f"lengthscale is about {np.sqrt(upper):.0e} times the resolution of the space, "
        "too long to compute accurately; decrease it, or remove the smallest faces"
    )


def _generate_candidates(problem: RationalApproximation, power: float) -> Iterator[Array]:
    """Yield optimized sets of poles, in order of increasing cost."""
    support_end = problem.nodes[problem.values > 0.1 * problem.tolerance][-1]
    best_poles = {float: np.ones(1), complex: np.array([1 + 1j])}
    for dtype, pole_counts in _POLE_COUNTS:
        if dtype is float and power > MAX_REAL_POLE_POWER:
            continue
        for pole_count in pole_counts:
            grid = np.linspace(0, 1, pole_count)
            previous = np.log(np.sort(best_poles[dtype]) if dtype is float else best_poles[dtype])
            guesses = [np.exp(np.interp(grid, np.linspace(0, 1, len(previous)), previous))]
            if dtype is float:
                guesses += [
                    first_pole * (1 + support_end * scale / first_pole) ** (grid**exponent)
                    for first_pole in (1.0, 3.0)
                    for scale in (0.1, 1, 10)
                    for exponent in (1, 2)
                ]
            else:
                # Parabolic contours: Trefethen, Weideman and Schmelzer, BIT 46 (2006).
                angles = np.pi * (np.arange(pole_count) + 0.5) / pole_count
                guesses += [
                    scale * pole_count * (0.1309 - 0.1194 * curvature * angles**2 + 0.25j * angles)
                    for scale in (0.5, 1, 2)
                    for curvature in (0, 0.5, 1)
                ]
            best_poles[dtype] = min(guesses, key=problem.compute_error)
            if problem.compute_error(best_poles[dtype]) < _MAX_INITIAL_ERROR:
                best_poles[dtype] = problem.optimize_poles(best_poles[dtype])
                yield best_poles[dtype]


def make_log_spaced_poles(
    min_scale: float, max_scale: float, upper: float, needs_complex_poles: bool
) -> Array:
    """Return fixed poles for every density whose scale is between `min_scale` and `max_scale`.

    There are four per decade in that range, and fewer from there to the spectrum's end, `upper`.
    Powers above `MAX_REAL_POLE_POWER` need complex poles, which lie on a ray.
    """
    decades = np.log10(max_scale / min_scale)
    poles = min_scale * 10 ** (np.arange(np.ceil(4 * decades) + 1) / 4)
    tail_decades = max(np.log10(10 * upper / poles[-1]), 1)
    poles = np.concatenate([poles, poles[-1] * 10 ** np.arange(0.5, tail_decades + 0.7, 0.7)])
    return poles * np.exp(1.6j) if needs_complex_poles else poles

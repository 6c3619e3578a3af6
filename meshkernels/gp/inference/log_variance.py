"""A Gaussian process for the logarithm of the local variance, from prediction errors.

A standardized error has the squared scale `1 − r + r exp(g)`, where r is the fraction of its
variance that is local. It has Student's distribution, for variation finer than g resolves and so
that no single error moves g far. The posterior of g is Laplace's approximation, with Fisher's
weights.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, spatial, special

from meshkernels.arrays import Array
from meshkernels.geometry.cluster_tree import ClusterTree
from meshkernels.geometry.neighbors import compute_diameter
from meshkernels.geometry.topology import find_unique_rows
from meshkernels.gp.inference.blocks import shuffle_points
from meshkernels.gp.marginals import make_normal_quadrature
from meshkernels.linalg.cholesky.factor import Cholesky, Factor
from meshkernels.linalg.neighbor_process import find_earlier_neighbors
from meshkernels.linalg.sparse import invert_permutation

_AMPLITUDE_BOUNDS = (0.1, 3.0)
_DEGREES_OF_FREEDOM_BOUNDS = (3.0, 150.0)
# The search starts from this length in spacings, this amplitude and these degrees of freedom.
_INITIAL_VALUES = (4.0, 0.7, 12.0)
_INITIAL_LOG_STEPS = (1.0, 0.5, 1.0)
_SEARCH_TOLERANCES = {"xatol": 0.4, "fatol": 0.3}
# A length is at most this fraction of the points' diameter, so that the amplitude is identified.
_MAX_RELATIVE_LENGTH = 0.25
# The prior of g's constant has a standard deviation of 2.
_CONSTANT_PRECISION = 0.25
_MIN_INCREASE = 0.01
_MAX_STEP = 1.5
_MAX_ITERATIONS = 50
_GRADIENT_NODE_COUNT = 5
# The system is factored again if the sum of Fisher's weights changes by this fraction.
_MAX_WEIGHT_CHANGE = 0.1


class LogVariancePrior(NamedTuple):
    """g has the covariance `amplitude² exp(−distance / length)`, about an unknown constant."""

    length: float
    amplitude: float
    degrees_of_freedom: float


class _NewtonSystem:
    """The posterior precision of g, which the constant borders and is eliminated from."""

    def __init__(self, factor: Factor, weights: Array) -> None:
        self.factor = factor
        self.weights = weights
        self._border = factor.solve(weights)
        self.complement = weights @ (1 - self._border) + _CONSTANT_PRECISION

    def solve(self, residual: Array, constant_residual: float) -> tuple[Array, float]:
        """Return the steps of g, with its constant, and of the constant."""
        solution = self.factor.solve(residual)
        constant_step = (constant_residual - self.weights @ solution) / self.complement
        return solution + (1 - self._border) * constant_step, constant_step


class LogVarianceMode(NamedTuple):
    """The mode of g at each cell, with its constant."""

    values: Array
    constant: float
    system: _NewtonSystem
    log_evidence: float


class LogVarianceModel:
    """The model of squared standardized errors (n, field_count) at `points`, with fractions r.

    g has a value in each cell: a distinct point, or a cluster if those exceed `max_cell_count`.
    """

    def __init__(
        self, points: Array, squares: Array, fractions: Array, max_cell_count: int
    ) -> None:
        self._squares = squares
        self._fractions = fractions
        first_rows, cells = find_unique_rows(points)
        centers = points[first_rows]
        if len(centers) > max_cell_count:
            clusters = ClusterTree(centers).assign_clusters(2 * len(centers) / max_cell_count)
            sums = np.column_stack([np.bincount(clusters, axis) for axis in centers.T])
            centers = sums / np.bincount(clusters)[:, None]
            cells = clusters[cells]
        order = shuffle_points(centers)
        self.centers = centers[order]
        self.cells = invert_permutation(order)[cells]
        self._neighborhoods = find_earlier_neighbors(self.centers)

    @cached_property
    def _analysis(self) -> Cholesky:
        pattern = self._neighborhoods.build_root(1.0)
        pattern.data[:] = 1
        return Cholesky(pattern.T @ pattern)

    def _compute_scales(self, log_variances: Array) -> Array:
        return 1 - self._fractions + self._fractions * np.exp(log_variances)

    def compute_log_likelihood(self, log_variances: Array, degrees_of_freedom: float) -> float:
        """Return the log likelihood of g at each error, less that of the stationary model."""
        scales = self._compute_scales(log_variances)[:, None]
        half = degrees_of_freedom / 2
        constant = special.gammaln(half + 0.5) - special.gammaln(half) - np.log(half) / 2
        tails = (half + 0.5) * np.log1p(self._squares / (degrees_of_freedom * scales))
        return float((constant - np.log(scales) / 2 - tails + self._squares / 2).mean(axis=1).sum())

    def compute_derivatives(self, log_variances: Array, degrees_of_freedom: float) -> Array:
        """Return the rows of each error's derivative in g, and of its Fisher information."""
        scales = self._compute_scales(log_variances)
        rates = 1 - (1 - self._fractions) / scales
        squares = self._squares / scales[:, None]
        weighted = ((degrees_of_freedom + 1) * squares / (degrees_of_freedom + squares)).mean(
            axis=1
        )
        information = degrees_of_freedom / (degrees_of_freedom + 3) * rates**2
        return np.array([rates * (weighted - 1), information]) / 2

    def find_mode(
        self, prior: LogVariancePrior, start: LogVarianceMode | None = None
    ) -> LogVarianceMode:
        """Maximize the posterior of g by Fisher scoring."""
        root = self._neighborhoods.build_root(prior.length) / prior.amplitude
        precision = sparse.csr_array(root.T @ root)

        def compute_objective(values: Array, constant: float) -> float:
            penalty = np.sum((root @ (values - constant)) ** 2) + _CONSTANT_PRECISION * constant**2
            return (
                self.compute_log_likelihood(values[self.cells], prior.degrees_of_freedom)
                - penalty / 2
            )

        values, constant = (np.zeros(len(self.centers)), 0.0) if start is None else start[:2]
        objective = compute_objective(values, constant)
        system = None
        for _ in range(_MAX_ITERATIONS):
            derivatives = self.compute_derivatives(values[self.cells], prior.degrees_of_freedom)
            gradient, weights = (np.bincount(self.cells, row) for row in derivatives)
            max_change = _MAX_WEIGHT_CHANGE * weights.sum()
            if system is None or np.abs(weights - system.weights).sum() > max_change:
                factor = self._analysis.factor(precision + sparse.diags_array(weights))
                system = _NewtonSystem(factor, weights)
            residual = gradient - precision @ (values - constant)
            constant_residual = gradient.sum() - _CONSTANT_PRECISION * constant
            step, constant_step = system.solve(residual, constant_residual)
            increase = residual @ (step - constant_step) + constant_residual * constant_step
            fraction = _MAX_STEP / max(np.abs(step).max(), _MAX_STEP)
            while fraction * increase > _MIN_INCREASE:
                trial = values + fraction * step, constant + fraction * constant_step
                if (trial_objective := compute_objective(*trial)) > objective:
                    break
                fraction /= 2
            else:
                break
            values, constant = trial
            objective = trial_objective
        assert system is not None
        log_determinant = system.factor.log_determinant() + np.log(
            system.complement / _CONSTANT_PRECISION
        )
        log_evidence = objective + np.log(root.diagonal()).sum() - log_determinant / 2
        return LogVarianceMode(values, constant, system, float(log_evidence))

    def compute_moments(self, prior: LogVariancePrior) -> tuple[Array, float, Array]:
        """Return the posterior means of g and of its constant, and the variances of g.

        The posterior is skewed. One step with the expected gradient moves its mode to its mean.
        """
        mode = self.find_mode(prior)
        variances = mode.system.factor.selected_inverse().diagonal()

        def compute_gradient(score: float) -> Array:
            values = (mode.values + score * np.sqrt(variances))[self.cells]
            return np.bincount(
                self.cells, self.compute_derivatives(values, prior.degrees_of_freedom)[0]
            )

        scores, weights = make_normal_quadrature(_GRADIENT_NODE_COUNT)
        excess = weights @ list(map(compute_gradient, scores)) - compute_gradient(0)
        step, constant_step = mode.system.solve(excess, excess.sum())
        return mode.values + step, mode.constant + constant_step, variances

    def estimate_prior(
        self, start: LogVariancePrior | None = None
    ) -> tuple[LogVariancePrior, float]:
        """Return the prior with the highest evidence, and its gain over the stationary model."""
        distances = spatial.KDTree(self.centers).query(self.centers, [min(4, len(self.centers))])[0]
        spacing = float(np.median(distances))
        max_length = max(_MAX_RELATIVE_LENGTH * compute_diameter(self.centers), 2 * spacing)
        bounds = np.log([(spacing, max_length), _AMPLITUDE_BOUNDS, _DEGREES_OF_FREEDOM_BOUNDS])
        initial = np.clip(np.log(start or np.multiply(_INITIAL_VALUES, (spacing, 1, 1))), *bounds.T)
        # Each step goes toward the farther bound.
        steps = np.where(initial < bounds.mean(axis=1), 1, -1) * _INITIAL_LOG_STEPS
        mode = None

        def compute_loss(log_values: Array) -> float:
            nonlocal mode
            mode = self.find_mode(LogVariancePrior(*np.exp(log_values)), mode)
            return -mode.log_evidence

        options = {
            "initial_simplex": np.vstack([initial, initial + np.diag(steps)]),
            **_SEARCH_TOLERANCES,
        }
        result = optimize.minimize(
            compute_loss, initial, method="Nelder-Mead", bounds=bounds, options=options
        )
        return LogVariancePrior(*np.exp(result.x).tolist()), -result.fun

    def compute_constant_evidence(self) -> float:
        """Return the evidence for the best heavy tails with a constant g, on the same scale."""

        def compute_loss(point: Array) -> float:
            log_likelihood = self.compute_log_likelihood(point[0], np.exp(point[1]))
            return _CONSTANT_PRECISION * point[0] ** 2 / 2 - log_likelihood

        bounds = [(-20, 20), np.log(_DEGREES_OF_FREEDOM_BOUNDS)]
        result = optimize.minimize(compute_loss, [0, np.log(_INITIAL_VALUES[2])], bounds=bounds)
        information = self.compute_derivatives(result.x[0], np.exp(result.x[1]))[1].sum()
        return float(-result.fun - np.log1p(information / _CONSTANT_PRECISION) / 2)

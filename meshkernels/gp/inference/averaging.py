"""A quadrature rule for the hyperparameters' posterior, with as few nodes as predictions need.

Each node costs a whole prediction. So the average is first taken at a few test sites, by importance
sampling, and nodes are then chosen among the samples until they reproduce its quantiles. The
overall scale, where nothing fixes it, is integrated out at each node at no cost.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from meshkernels.arrays import Array
from meshkernels.errors import NotPositiveDefiniteError
from meshkernels.gp.inference.hyperparameters import HyperparameterPosterior, Mode, State
from meshkernels.gp.marginals import MixtureMarginals, make_normal_quadrature
from meshkernels.progress import track_progress

QUANTILE_TOLERANCE = 0.05
"""The root mean square error that the rule may have in quantiles, in standard deviations."""
_SCORES = np.arange(-2.0, 3)
_LEVELS = special.ndtr(_SCORES)
_MAX_NODE_COUNT = 8
_MIN_NODE_LIMIT = 3
# Beyond this product of nodes and observations, the limit on the nodes falls to `_MIN_NODE_LIMIT`.
_MAX_TOTAL_OBSERVATIONS = 4000
_STAGE_SAMPLE_COUNT = 48
# The posterior has heavier tails than Laplace's approximation.
_PROPOSAL_DEGREES_OF_FREEDOM = 5
# A local maximum counts if it is this many deviations from the others, and this little lower.
_MIN_MODE_DISTANCE = 2
_MAX_MODE_DEFICIT = 4
# In posterior standard deviations of the overall log variance.
_SCALE_GRID = np.linspace(-6, 10, 49)
# A variance below this fraction of the prior's is round-off.
_MIN_RELATIVE_VARIANCE = 1e-12
_SUM_CONSTRAINT_WEIGHT = 1e3


@dataclass(frozen=True)
class Node:
    """One θ. The logarithm of a further factor on all its variances is taken to be normal."""

    theta: Array
    noise_variance: float
    log_density: float
    test_means: Array
    test_variances: Array
    log_scale_mean: float = 0.0
    log_scale_variance: float = 0.0
    best_log_scale: float = 0.0
    """The logarithm of the factor with the highest likelihood."""
    weight: float = 1.0


class _Proposal(NamedTuple):
    """A multivariate Student's t, with the Cholesky factor `root` of its scale matrix."""

    mean: Array
    root: Array

    def compute_density(self, points: Array) -> Array:
        """Return the density, up to a factor that all proposals share."""
        squares = (linalg.solve_triangular(self.root, (points - self.mean).T, lower=True) ** 2).sum(
            axis=0
        )
        exponent = -(_PROPOSAL_DEGREES_OF_FREEDOM + len(self.mean)) / 2
        return (
            1 + squares / _PROPOSAL_DEGREES_OF_FREEDOM
        ) ** exponent / self.root.diagonal().prod()


def _make_scores(count: int, dimension: int) -> Array:
    """Return a Latin hypercube sample of the standard proposal, (count, dimension)."""
    levels = np.tile((np.arange(count) + 0.5) / count, (dimension + 1, 1))
    levels = np.random.default_rng(0).permuted(levels, axis=1).T
    squares = special.chdtri(_PROPOSAL_DEGREES_OF_FREEDOM, levels[:, :1])
    return special.ndtri(levels[:, 1:]) * np.sqrt(_PROPOSAL_DEGREES_OF_FREEDOM / squares)


def make_quadrature(posterior: HyperparameterPosterior, mode: Mode) -> list[Node]:
    """Return weighted nodes, of which the first is the mode. That alone may have no weight."""
    sampler = _Sampler(posterior, mode)
    center = sampler.center
    if not sampler.is_free.any() or not sampler.is_informative.any():
        return [center]
    proposals = sampler.make_initial_proposals()
    if len(proposals) == 1 and sampler.estimate_quantile_error() < QUANTILE_TOLERANCE:
        return [center]
    samples, weights = sampler.sample(proposals)
    node_limit = _MAX_TOTAL_OBSERVATIONS // len(posterior.observations.values)
    return _select_nodes(
        center, samples, weights, np.clip(node_limit, _MIN_NODE_LIMIT, _MAX_NODE_COUNT)
    )


class _Sampler:
    """Adaptive multiple importance sampling of the entries of θ that `is_free` selects."""

    def __init__(self, posterior: HyperparameterPosterior, mode: Mode) -> None:
        self._posterior = posterior
        self._mode = mode
        vector = posterior.vector
        self.is_free = np.ones(vector.size, bool)
        self._projection = np.eye(vector.size)
        if posterior.is_scale_free:
            # One variance stays at the mode's value, and the others are sampled relative to it.
            index = vector.is_variance.argmax()
            self.is_free[index] = False
            self._projection[:, index] -= vector.is_variance
        variances = posterior.predict_test_sites(mode.state)[1]
        self.is_informative = variances > _MIN_RELATIVE_VARIANCE * mode.state.prior_variance
        self.center = self._make_node(mode.state)
        # Narrow bounds constrain a hyperparameter as a narrow prior does.
        information = mode.information + np.diag((np.ptp(vector.bounds, axis=0) / 3) ** -2.0)
        projection = self._projection[self.is_free]
        self._covariance = projection @ np.linalg.inv(information) @ projection.T

    def _make_node(self, state: State) -> Node:
        means, variances = self._posterior.predict_test_sites(state)[:, self.is_informative]
        variances = variances.clip(_MIN_RELATIVE_VARIANCE * state.prior_variance)
        node = Node(state.theta, state.noise_variance, state.objective, means, variances)
        if not self._posterior.is_scale_free:
            return node
        best = np.log(state.likelihood.best_variance_factor)
        grid = best + np.sqrt(2 / state.likelihood.total_degrees_of_freedom) * _SCALE_GRID
        log_densities = self._posterior.evaluate_rescaled(state, grid)
        weights = special.softmax(log_densities)
        mean = weights @ grid
        return replace(
            node,
            log_density=special.logsumexp(log_densities),
            log_scale_mean=mean,
            log_scale_variance=weights @ (grid - mean) ** 2,
            best_log_scale=best,
        )

    def _evaluate(self, point: Array) -> Node | None:
        """Return the node with the free entries `point`, or None if its density is zero."""
        theta = self.center.theta.copy()
        theta[self.is_free] = point
        lower, upper = self._posterior.vector.bounds
        if (theta < lower - 1e-9).any() or (theta > upper + 1e-9).any():
            return None
        try:
            return self._make_node(self._posterior.evaluate(theta))
        except NotPositiveDefiniteError:
            return None

    def make_initial_proposals(self) -> list[_Proposal]:
        """Return Laplace's approximation with heavier tails, at each mode that matters."""
        centers = [self.center.theta[self.is_free]]
        precision = np.linalg.inv(self._covariance)
        for theta in self._mode.other_thetas:
            point = centers[0] + (self._projection @ (theta - self.center.theta))[self.is_free]
            offsets = centers - point
            if np.vecdot(offsets @ precision, offsets).min() > _MIN_MODE_DISTANCE**2:
                node = self._evaluate(point)
                if node and node.log_density > self.center.log_density - _MAX_MODE_DEFICIT:
                    centers.append(point)
        return [_Proposal(center, np.linalg.cholesky(self._covariance)) for center in centers]

    def estimate_quantile_error(self) -> float:
        """Estimate the mode's error, from one deviation along each principal axis of θ."""
        center = self.center
        eigenvalues, eigenvectors = np.linalg.eigh(self._covariance)
        variances = center.test_variances * np.exp(center.log_scale_mean)
        error = 0.0
        for step in (eigenvectors * np.sqrt(eigenvalues.clip(0))).T:
            # The sign of an eigenvector is arbitrary.
            step = step * np.sign(step[np.abs(step).argmax()])
            point = center.theta[self.is_free]
            bounds = self._posterior.vector.bounds[:, self.is_free]
            clipped = [np.clip(point + sign * step, *bounds) for sign in (1, -1)]
            node = self._evaluate(
                max(clipped, key=lambda end: np.linalg.norm(end - point).round(6))
            )
            if node is None:
                return np.inf
            log_ratios = np.log(node.test_variances / variances) + node.log_scale_mean
            # To second order, a quantile two deviations out moves by the sum of these terms.
            error += np.mean((node.test_means - center.test_means) ** 2 / variances + log_ratios**2)
        return error

    def sample(self, proposals: list[_Proposal]) -> tuple[list[Node], Array]:
        """Sample from `proposals`, and then from one with the moments of those samples."""
        dimension = len(self._covariance)
        scores = _make_scores(2 * _STAGE_SAMPLE_COUNT, dimension)
        samples: list[Node] = []
        sources: list[tuple[_Proposal, int]] = []
        for stage_scores in track_progress(np.split(scores, 2), "Averaging"):
            for proposal, own_scores in zip(
                proposals, np.array_split(stage_scores, len(proposals)), strict=True
            ):
                points = proposal.mean + own_scores @ proposal.root.T
                samples += filter(None, map(self._evaluate, points))
                sources.append((proposal, len(points)))
            samples = samples or [self.center]
            points = np.array([node.theta[self.is_free] for node in samples])
            densities = sum(count * proposal.compute_density(points) for proposal, count in sources)
            weights = special.softmax([node.log_density for node in samples] - np.log(densities))
            # Truncation trades a little bias for much less variance (Ionides, 2008).
            weights = weights.clip(None, len(weights) ** -0.5)
            weights /= weights.sum()
            mean = weights @ points
            covariance = weights * (points - mean).T @ (points - mean)
            shrinkage = min(dimension * weights @ weights, 1)
            proposals = [
                _Proposal(mean, np.linalg.cholesky(covariance + shrinkage * self._covariance))
            ]
        return samples, weights


def _mix(nodes: Sequence[Node], weights: Array) -> MixtureMarginals:
    scores, score_weights = make_normal_quadrature(3)
    log_scales = np.array(
        [n.log_scale_mean + np.sqrt(n.log_scale_variance) * scores for n in nodes]
    )
    variances = np.array([node.test_variances for node in nodes]).repeat(len(scores), axis=0)
    means = np.array([node.test_means for node in nodes]).repeat(len(scores), axis=0)
    stds = np.sqrt(variances * np.exp(log_scales).reshape(-1, 1))
    return MixtureMarginals(np.outer(weights, score_weights).ravel(), means, stds)


def _select_nodes(center: Node, samples: list[Node], weights: Array, max_count: int) -> list[Node]:
    """Add the node that most reduces the error in the average's quantiles, until that is small."""
    average = _mix(samples, weights)
    quantiles = np.array([average.compute_quantile(level) for level in _LEVELS])
    # An error in probability, over the normal density, is that of the quantile in deviations.
    densities = np.exp(-(_SCORES[:, None] ** 2) / 2) * np.sqrt(quantiles.size / (2 * np.pi))
    is_plausible = weights > 0.1 / len(weights)
    candidates = [center, *(node for node, flag in zip(samples, is_plausible, strict=True) if flag)]
    probabilities = [
        _mix([n], np.ones(1)).compute_probability(-np.inf, quantiles) for n in candidates
    ]
    errors = ((np.array(probabilities) - _LEVELS[:, None]) / densities).reshape(len(candidates), -1)
    system = np.vstack([errors.T, np.full(len(candidates), _SUM_CONSTRAINT_WEIGHT)])
    target = np.append(np.zeros(quantiles.size), _SUM_CONSTRAINT_WEIGHT)
    selected = [0]
    node_weights, error = optimize.nnls(system[:, selected], target)
    for _ in range(2 * max_count):
        if error < QUANTILE_TOLERANCE or np.count_nonzero(node_weights) >= max_count:
            break
        fits = [
            optimize.nnls(system[:, [*selected, index]], target) for index in range(len(candidates))
        ]
        best = int(np.argmin([fit[1] for fit in fits]))
        selected.append(best)
        node_weights, error = fits[best]
    totals = np.bincount(selected, node_weights / node_weights.sum())
    return [
        replace(candidates[i], weight=weight) for i, weight in enumerate(totals) if weight or not i
    ]

"""A convergence study: errors at several sizes and seeds, and their rates of convergence."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from meshkernels.arrays import Array
from meshkernels.convergence.discretization import DISCRETISATIONS, FEM_METHODS, discretize_space
from meshkernels.convergence.errors import MEASURES, ErrorMeasures, ExactSolution
from meshkernels.errors import InputError, TooLargeError
from meshkernels.geometry.affinity import GRAPH_KINDS
from meshkernels.parallel.processes import Workers
from meshkernels.spaces.analytic import AnalyticSpace
from meshkernels.validation import as_count, as_positive, check_choice

_MAX_SIZE = 5_000_000
_MAX_ROUND_OFF_ERROR = 1e-9


class Slope(NamedTuple):
    """A fitted rate of convergence.

    Attributes
    ----------
    value : float
        The exponent in `error ∝ size^value`. NaN with fewer than two distinct sizes.
    low, high : float
        The 95% confidence interval of `value`. NaN with fewer than three runs.
    """

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Study:
    """The results of `converge`. Each parameter is also an attribute.

    Parameters
    ----------
    space : AnalyticSpace
        The space that was discretized.
    discretisation : str
        The method, one of `DISCRETISATIONS`.
    nu : float
        The smoothness of the Matérn kernel.
    sizes : ndarray of shape (run_count,)
        The number of vertices in each run.
    seeds : ndarray of shape (run_count,)
        The seed of each run.
    errors : dict of ndarray of shape (run_count,)
        The relative error of each run, by measure.

    Attributes
    ----------
    spacings : ndarray of shape (run_count,)
        The mean distance between vertices in each run, up to a constant, in length units.
    """

    space: AnalyticSpace
    discretisation: str
    nu: float
    sizes: Array
    seeds: Array
    errors: dict[str, Array]

    @property
    def spacings(self) -> Array:
        """The spacing `(volume / size)^(1/dim)`, to which edge lengths are proportional."""
        return (self.space.volume / self.sizes) ** (1 / self.space.dim)

    def means(self, measure: str) -> tuple[Array, Array]:
        """Average the errors over the seeds.

        Parameters
        ----------
        measure : str
            A key of `errors`.

        Returns
        -------
        sizes : ndarray of shape (size_count,)
            The distinct sizes, ascending.
        errors : ndarray of shape (size_count,)
            The mean error at each size.
        """
        sizes, groups, counts = np.unique(self.sizes, return_inverse=True, return_counts=True)
        return sizes, np.bincount(groups, self.errors[measure]) / counts

    def slope(self, measure: str) -> Slope:
        """Fit a line to the logarithms of the errors and the sizes, by least squares.

        Errors up to 1e-9 are excluded as round-off, as where symmetry makes a mesh exact.

        Parameters
        ----------
        measure : str
            A key of `errors`.

        Returns
        -------
        Slope
            The slope and its confidence interval. Multiply by `−dim` for the slope in the spacing.
        """
        is_significant = self.errors[measure] > _MAX_ROUND_OFF_ERROR
        sizes = self.sizes[is_significant]
        errors = self.errors[measure][is_significant]
        if len(np.unique(sizes)) < 2:
            return Slope(np.nan, np.nan, np.nan)
        line = stats.linregress(np.log(sizes), np.log(errors))
        margin = line.stderr * stats.t.ppf(0.975, len(sizes) - 2)
        return Slope(*map(float, (line.slope, line.slope - margin, line.slope + margin)))

    def theory(self, measure: str) -> float | None:
        """Return the theoretical slope of the error in the size.

        Parameters
        ----------
        measure : str
            A key of `errors`.

        Returns
        -------
        float or None
            The slope, or None if none is known. For graphs it is a bound, at the best bandwidth.
        """
        dim = self.space.dim
        if self.discretisation in FEM_METHODS and measure != "pointwise":
            return -(min(2 * self.nu, 2) if measure == "matern" else 2) / dim
        is_proven = self.discretisation in ("knn", "epsilon", "gaussian")
        return -1 / (dim + 4) if is_proven and measure in ("eigenvalues", "eigenspaces") else None


class RunResult(NamedTuple):
    """A run's actual vertex count, its seed, and its error by each measure."""

    size: int
    seed: int
    errors: list[float]


@dataclass(frozen=True, eq=False)
class StudyPlan:
    """The validated arguments of a study. `grid` has the size and the seed of each run."""

    space: AnalyticSpace
    discretisation: str
    grid: list[tuple[int, int]]
    measures: list[str]
    modes: int
    nu: float
    lengthscale: float
    options: dict[str, Any]

    @staticmethod
    def from_arguments(
        space: AnalyticSpace,
        discretisation: str,
        sizes: Sequence[int],
        seeds: int | Sequence[int],
        measures: Sequence[str],
        modes: int,
        nu: float,
        lengthscale: float | None,
        options: dict[str, Any],
    ) -> StudyPlan:
        """Validate the arguments of `converge`, and return their plan."""
        if not isinstance(space, AnalyticSpace):
            raise InputError(
                f"space must have an exact spectrum, as Sphere() does; got {space!r:.60}"
            )
        check_choice(discretisation, "discretisation", DISCRETISATIONS)
        measures = [measures] if isinstance(measures, str) else measures
        for measure in measures:
            check_choice(measure, "each measure", MEASURES)
        if options and discretisation not in GRAPH_KINDS:
            raise InputError(
                f"{', '.join(options)}: only graphs take options; got {discretisation!r}"
            )
        min_size = 4 * as_count(modes, "modes") + 20
        sizes = sorted({as_count(size, "each size", min_size) for size in np.ravel(sizes).tolist()})
        if sizes and sizes[-1] > _MAX_SIZE:
            raise TooLargeError(f"a size of {sizes[-1]:,} is over the limit of {_MAX_SIZE:,}")
        if isinstance(seeds, int | np.integer):
            seeds = range(as_count(seeds, "seeds"))
        seeds = sorted({as_count(seed, "each seed", 0) for seed in seeds})
        for name, values in {"sizes": sizes, "seeds": seeds, "measures": measures}.items():
            if not len(values):
                raise InputError(f"{name} is empty; expected at least one value")
        if lengthscale is None:
            lengthscale = space.volume ** (1 / space.dim) / 6
        grid = list(itertools.product(sizes, [0] if discretisation in FEM_METHODS else seeds))
        nu = as_positive(nu, "nu")
        lengthscale = as_positive(lengthscale, "lengthscale")
        return StudyPlan(space, discretisation, grid, [*measures], modes, nu, lengthscale, options)

    @cached_property
    def _exact_solution(self) -> ExactSolution:
        return ExactSolution(self.space, self.modes, self.nu, self.lengthscale)

    def run_case(self, size: int, seed: int) -> RunResult:
        """Discretize the space at one `size` and `seed`, and measure the errors."""
        discretized = discretize_space(self.space, self.discretisation, size, seed, **self.options)
        error_measures = ErrorMeasures(self._exact_solution, discretized)
        errors = [getattr(error_measures, name) for name in self.measures]
        return RunResult(discretized.space.size, seed, errors)

    def run_all(
        self, workers: Workers, run: Callable[[StudyPlan, int, int], RunResult] = run_case
    ) -> Study:
        """Run every case, and only then raise the first exception, if any."""
        tasks = [partial(run, self, size, seed) for size, seed in self.grid]
        outcomes = dict(workers.run(tasks, f"Studying {self.discretisation}"))
        runs = {}
        for _, outcome in sorted(outcomes.items()):
            if isinstance(outcome, Exception):
                raise outcome
            runs[outcome.size, outcome.seed] = outcome.errors
        errors = dict(zip(self.measures, np.array(list(runs.values())).T, strict=True))
        sizes, seeds = np.array(list(runs)).T
        return Study(self.space, self.discretisation, self.nu, sizes, seeds, errors)


def converge(
    space: AnalyticSpace,
    discretisation: str,
    sizes: Sequence[int] = (640, 2560, 10_240),
    seeds: int | Sequence[int] = 3,
    *,
    measures: Sequence[str] = MEASURES,
    modes: int = 20,
    nu: float = 1.5,
    lengthscale: float | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Study:
    """Measure how a discretization converges to an analytic space as its size grows.

    Parameters
    ----------
    space : AnalyticSpace
        A space with an exact spectrum, such as `Sphere()`.
    discretisation : str
        One of `DISCRETISATIONS`: finite elements with "lumped" or "consistent" mass, "cloud", or a
        `kind` of `NeighborGraph`.
    sizes : sequence of int
        The numbers of vertices, from `4 modes + 20` to 5,000,000. A mesh has about that many.
    seeds : int or sequence of int
        The seeds, or their number, counted from zero. Meshes are deterministic, and run once.
    measures : sequence of str
        The relative errors to compute: "eigenvalues", "eigenspaces", "pointwise", "heat", "matern".
    modes : int
        The number of nonzero eigenvalues to compare.
    nu : float
        The smoothness of the Matérn kernel.
    lengthscale : float, optional
        The kernels' length scale, in length units; by default `volume^(1/dim) / 6`.
    n_jobs : int, optional
        The number of worker processes, or -1 for one per core. By default, runs are sequential.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used instead.
    **options
        Arguments of `NeighborGraph`, each a value or a function of the size.

    Returns
    -------
    Study
        The errors of every run.

    Raises
    ------
    InputError
        If an argument is invalid, or `options` are given for a method that is not a graph.
    TooLargeError
        If a size exceeds the limit.
    """
    plan = StudyPlan.from_arguments(
        space, discretisation, sizes, seeds, measures, modes, nu, lengthscale, options
    )
    return plan.run_all(Workers(n_jobs, scheduler))

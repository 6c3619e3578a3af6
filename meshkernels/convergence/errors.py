"""The relative errors of one discretization against its analytic space."""

from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import cg

from meshkernels.arrays import Array
from meshkernels.convergence.discretization import DiscretizedSpace
from meshkernels.kernels.backends.truncated import compute_complete_eigenspaces
from meshkernels.kernels.spectral import Matern
from meshkernels.kernels.spectral_density import SpectralDensity
from meshkernels.linalg.chebyshev import apply_spectral_functions
from meshkernels.linalg.eigen.driver import group_repeated_eigenvalues
from meshkernels.linalg.sparse import make_identity_columns
from meshkernels.spaces.analytic import AnalyticSpace

MEASURES = ("eigenvalues", "eigenspaces", "pointwise", "heat", "matern")
_POINTWISE_MODE_COUNT = 9
_KERNEL_ROW_COUNT = 1000
_KERNEL_COLUMN_COUNT = 8


class ExactSolution:
    """The exact spectrum and kernels, which every run of a study shares."""

    def __init__(
        self, space: AnalyticSpace, mode_count: int, nu: float, lengthscale: float
    ) -> None:
        self.mode_count = mode_count
        self.spectrum = compute_complete_eigenspaces(space, mode_count + 1)
        self.densities = {}
        self.kernels = {}
        for name, smoothness in {"heat": np.inf, "matern": nu}.items():
            self.densities[name] = SpectralDensity(smoothness, lengthscale, space.dim)
            self.kernels[name] = Matern(space, smoothness, lengthscale, normalize=None)


class ErrorMeasures:
    """A lazily computed property for each of the `MEASURES`."""

    def __init__(self, exact: ExactSolution, discretized: DiscretizedSpace) -> None:
        self._exact = exact
        self._space, sites, self._consistent_mass = discretized
        self._sites = sites[self._space.free]
        self._pencil = self._space.pencil

    @cached_property
    def _eigenpairs(self) -> tuple[Array, Array]:
        mass = "lumped" if self._consistent_mass is None else "consistent"
        spectrum = self._space.spectrum(len(self._exact.spectrum), mass)  # type: ignore[arg-type]
        return spectrum.values, spectrum.vectors[self._space.free]

    @cached_property
    def _exact_modes(self) -> Array:
        return self._exact.spectrum(self._sites)

    @property
    def eigenvalues(self) -> float:
        """The mean error of the first nonzero eigenvalues."""
        modes = slice(1, self._exact.mode_count + 1)
        ratios = self._eigenpairs[0][modes] / self._exact.spectrum.values[modes]
        return float(np.abs(ratios - 1).mean())

    @property
    def eigenspaces(self) -> float:
        """The mean, over the eigenspaces, of the largest principal angle to the exact one."""
        sqrt_mass = np.sqrt(self._pencil.mass)[:, None]
        angles = []
        for group in group_repeated_eigenvalues(self._exact.spectrum.values, 1e-6)[1:]:
            basis = sqrt_mass * self._eigenpairs[1][:, group]
            angles.append(linalg.subspace_angles(basis, sqrt_mass * self._exact_modes[:, group])[0])
        return float(np.mean(angles))

    @property
    def pointwise(self) -> float:
        """The root mean square error of `M⁻¹G f`, where f sums the first eigenfunctions."""
        modes = self._exact_modes[:, :_POINTWISE_MODE_COUNT]
        expected = modes @ self._exact.spectrum.values[:_POINTWISE_MODE_COUNT]
        product = self._pencil.stiffness @ modes.sum(axis=1)
        if self._consistent_mass is None:
            actual = product / self._pencil.mass
        else:
            actual = cg(self._consistent_mass, product, rtol=1e-12)[0]
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))

    @cached_property
    def _kernel_errors(self) -> dict[str, float]:
        """The maximum error in a random block of each unnormalized kernel, over its variance."""
        rows = np.random.default_rng(0).permutation(self._pencil.size)[:_KERNEL_ROW_COUNT]
        columns = rows[:_KERNEL_COLUMN_COUNT]
        densities = self._exact.densities
        rhs = make_identity_columns(columns, self._pencil.size)
        scale = densities["heat"].scale
        blocks = apply_spectral_functions(
            self._pencil, self._consistent_mass, list(densities.values()), scale, rhs
        )
        errors = {}
        for (name, density), block in zip(densities.items(), blocks, strict=True):
            expected = self._exact.kernels[name](self._sites[rows], self._sites[columns])
            actual = block[rows] * np.exp(density.log_max_density)
            errors[name] = float(np.abs(actual - expected).max() / expected.max())
        return errors

    @property
    def heat(self) -> float:
        """The error of the heat kernel."""
        return self._kernel_errors["heat"]

    @property
    def matern(self) -> float:
        """The error of the Matérn kernel."""
        return self._kernel_errors["matern"]

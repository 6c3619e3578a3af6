"""The spectral densities of the Matérn and heat kernels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from meshkernels.arrays import Array
from meshkernels.linalg.rational import evaluate_density


@dataclass(frozen=True)
class SpectralDensity:
    """`f(λ) = (2ν/ℓ² + λ)^(−ν−dim/2)`, or `exp(−ℓ²λ/2)` at infinite ν.

    Values are relative to the maximum, `f(min_eigenvalue_bound)`, which may overflow or underflow.
    """

    nu: float
    lengthscale: float
    dim: float
    min_eigenvalue_bound: float = 0.0
    family: tuple[SpectralDensity, ...] = ()
    """The densities with which this one shares its poles."""

    @property
    def power(self) -> float:
        """α = ν + dim/2."""
        return self.nu + self.dim / 2

    @property
    def _kappa_squared(self) -> float:
        return 2 * self.nu / self.lengthscale**2

    @property
    def scale(self) -> float:
        """The increase in λ that is one unit of the argument of `evaluate_density`."""
        if np.isinf(self.nu):
            return 2 / self.lengthscale**2
        return (self._kappa_squared + self.min_eigenvalue_bound) / self.power

    @property
    def log_max_density(self) -> float:
        """`log f(min_eigenvalue_bound)`."""
        if np.isinf(self.nu):
            return -self.min_eigenvalue_bound / self.scale
        return -self.power * float(np.log(self._kappa_squared + self.min_eigenvalue_bound))

    def sqrt(self) -> SpectralDensity:
        """Return the density √f, which has half the power and the same κ."""
        lengthscale = self.lengthscale / np.sqrt(2)
        family = tuple(density.sqrt() for density in self.family)
        return replace(
            self, nu=self.nu / 2, lengthscale=lengthscale, dim=self.dim / 2, family=family
        )

    def compute_heat_mixture(self) -> tuple[Array, Array]:
        """Return times t and log weights with `f(λ) / f(0) = Σ exp(log weight − tλ)`, to 1e-12.

        This is the trapezoid rule, in log t, for `∫ t^(α−1) exp(−κ²t) exp(−tλ) dt`.
        """
        if self.nu > 1e7:
            return np.array([self.lengthscale**2 / 2]), np.zeros(1)
        # The variance from times below t is proportional to t^ν.
        min_log_time = np.log(max(special.gammaincinv(self.nu, 1e-12), 1e-250))
        max_log_time = np.log(special.gammainccinv(self.power, 1e-16))
        log_times = np.arange(max_log_time, min_log_time, -0.6 / np.sqrt(self.power + 4))
        log_weights = self.power * log_times - np.exp(log_times)
        return np.exp(log_times) / self._kappa_squared, log_weights - special.logsumexp(log_weights)

    def compute_log_derivative(self, eigenvalues: Array, name: str) -> Array:
        """Return the derivative of `log f` in the logarithm of `name`: "nu" or "lengthscale"."""
        if np.isinf(self.nu):
            return -(self.lengthscale**2) * eigenvalues
        shifted = self._kappa_squared + eigenvalues
        kappa_term = self.power * self._kappa_squared / shifted  # −∂ log f / ∂ log κ²
        return 2 * kappa_term if name == "lengthscale" else -kappa_term - self.nu * np.log(shifted)

    def __call__(self, eigenvalues: Array, name: str | None = None) -> Array:
        """Return f relative to its maximum, or that ratio's derivative in the log of `name`."""
        bound = self.min_eigenvalue_bound
        values = evaluate_density((eigenvalues - bound) / self.scale, self.power)
        if name is None:
            return values
        log_derivatives = self.compute_log_derivative(eigenvalues, name)
        return values * (log_derivatives - self.compute_log_derivative(np.array(bound), name))

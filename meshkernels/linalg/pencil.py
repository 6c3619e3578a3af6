"""The matrix pencil `G + shift · M` of a stiffness matrix and a lumped mass."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from meshkernels.arrays import Array, Sparse
from meshkernels.errors import TooLargeError
from meshkernels.linalg.cholesky.factor import Cholesky, Factor, Solver

# Factoring a surface takes thousands of operations per entry, and a social network millions.
_MAX_OPERATIONS_PER_ENTRY = 3e4
_MIN_OPERATION_BUDGET = 2e10


class Pencil:
    """A semidefinite `stiffness` G with no positive off-diagonal entry, and a positive `mass`.

    `extra_pattern` marks more pairs of unknowns whose entries a selected inverse must contain.
    """

    def __init__(self, stiffness: Sparse, mass: Array, extra_pattern: Sparse | None = None) -> None:
        self.stiffness = stiffness
        self.mass = mass
        self.size = len(mass)
        self._extra_pattern = extra_pattern

    @cached_property
    def _low_cost_analysis(self) -> Cholesky | None:
        """The symbolic analysis, or None if a factorization would exceed the operation budget."""
        budget = max(_MIN_OPERATION_BUDGET, _MAX_OPERATIONS_PER_ENTRY * self.stiffness.nnz)
        try:
            return Cholesky(self._build_pattern(), most_work=budget)
        except TooLargeError:
            return None

    def with_mass(self, mass: Array) -> Pencil:
        """Return a pencil with another `mass` that shares this one's stiffness and analysis."""
        pencil = Pencil(self.stiffness, mass, self._extra_pattern)
        pencil._low_cost_analysis = self._low_cost_analysis
        return pencil

    def restrict(self, unknowns: Array) -> Pencil:
        """Return the pencil of `unknowns` (indices or a mask), with all others fixed at zero."""
        return Pencil(self.stiffness[unknowns][:, unknowns], self.mass[unknowns])

    def _build_pattern(self) -> Sparse:
        if self._extra_pattern is None:
            return self.stiffness
        return abs(self.stiffness) + self._extra_pattern

    @property
    def is_factorable(self) -> bool:
        """Whether a Cholesky factorization costs less than an iterative solver."""
        return self._low_cost_analysis is not None

    @cached_property
    def analysis(self) -> Cholesky:
        """The ordering and elimination tree that every shift shares."""
        return self._low_cost_analysis or Cholesky(self._build_pattern())

    def build_shifted_matrix(self, shift: complex) -> Sparse:
        """Return `G + shift · M`."""
        return sparse.csr_array(self.stiffness + sparse.diags_array(shift * self.mass))

    @cached_property
    def dirichlet_row_sums(self) -> Array:
        """The row sums of G without rounding errors: zero, except next to a Dirichlet boundary."""
        sums = self.stiffness.sum(axis=1)
        return np.where(sums > 1e-12 * self.stiffness.diagonal(), sums, 0)

    @cached_property
    def component_labels(self) -> Array:
        """The connected component of each unknown, numbered from zero by first occurrence."""
        adjacency = self.stiffness if self.stiffness.data.all() else self.stiffness != 0
        # On a symmetric matrix the strong components are the same, and need no transpose.
        labels = csgraph.connected_components(adjacency, connection="strong")[1]
        first_indices = np.unique(labels, return_index=True)[1]
        return np.argsort(np.argsort(first_indices))[labels]

    @cached_property
    def max_eigenvalue_bound(self) -> float:
        """Gershgorin's upper bound on the eigenvalues of `G φ = λ M φ`."""
        return float((abs(self.stiffness).sum(axis=1) / self.mass).max())

    @cached_property
    def min_eigenvalue_bound(self) -> float:
        """A tight lower bound on the eigenvalues: zero if a component has no Dirichlet boundary.

        It is `σ + min(u / v)` for any positive `v = (G − σM)⁻¹ M u` (Noda, 1971). With a loose
        bound, a long heat kernel would lie entirely below the error floor of its approximation.
        """
        row_sums = self.dirichlet_row_sums
        if not row_sums.any() or not np.bincount(self.component_labels, row_sums).all():
            return 0.0
        bound = 0.0
        increment = np.inf
        vector = np.ones(self.size)
        while increment > 1e-3 * bound:
            factor = self.factor(-bound)
            for _ in range(4):
                solution = factor.solve(self.mass * vector)
                increment = (vector / solution).min()
                vector = (solution / solution.max()).clip(1e-200)
            # The margin keeps every shifted matrix nonsingular.
            bound = (bound + increment) * (1 - 1e-6)
        return float(bound)

    @cached_property
    def _stiffness_values(self) -> Array:
        return self.analysis.values(self.stiffness)

    def factor(
        self, shift: complex, solver: Solver = "builtin", out: Array | None = None
    ) -> Factor:
        """Return the Cholesky factor of `G + shift · M`, stored in `out` if that is given."""
        analysis = self.analysis
        values = self._stiffness_values.astype(np.result_type(shift, float))
        values[analysis.diagonal_indices] += shift * self.mass
        row_sums = self.dirichlet_row_sums + shift * self.mass
        return analysis.factor(analysis.build_matrix(values), solver, row_sums=row_sums, out=out)

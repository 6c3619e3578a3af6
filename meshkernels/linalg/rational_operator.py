"""Weighted sums of the shifted inverses of a pencil, by Cholesky factors or conjugate gradients."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from meshkernels.arrays import Array, Sparse
from meshkernels.linalg.cholesky.factor import Factor, Solver, symmetrize_triangle
from meshkernels.linalg.cholesky.pruned_solve import SparseFunctionals, unpack_symmetric
from meshkernels.linalg.conjugate_gradients import solve_cg
from meshkernels.linalg.pencil import Pencil
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import get_thread_count, make_slices, parallel_map
from meshkernels.progress import track_progress

DIAGONAL_TOLERANCE = 0.01
"""The root mean square relative error at which the estimate of a diagonal stops."""
_MAX_EXACT_DIAGONAL_ENTRIES = 512
_CG_TOLERANCE = 1e-11
_MAX_COLUMNS_FOR_POLE_THREADS = 16


class ResolventSum(ABC):
    """`C = Re Σⱼ weightsⱼ (G + shiftsⱼ M)⁻¹` for the stiffness G and the mass M of `pencil`.

    `targets` T, and `sources` or `rows` A, are sparse matrices with a linear functional per row.
    """

    _block_size: int
    """The number of right-hand sides that a thread solves for at once."""

    def __init__(self, pencil: Pencil, shifts: Array, weights: Array) -> None:
        self.pencil = pencil
        self.shifts = shifts
        self.weights = weights

    @property
    @abstractmethod
    def trace(self) -> complex:
        """`tr(MC)`."""

    @abstractmethod
    def apply(self, block: Array) -> Array:
        """Return `C block`."""

    @abstractmethod
    def diagonal(self, rows: Sparse) -> Array:
        """Return the diagonal of `A C Aᵀ`."""

    @abstractmethod
    def compute_covariance(self, rows: Sparse) -> Array:
        """Return `A C Aᵀ`."""

    @abstractmethod
    def compute_cross_covariance(self, targets: Sparse, sources: Sparse) -> Array:
        """Return `T C Aᵀ`."""

    @abstractmethod
    def _make_product(
        self, targets: Sparse, sources: Sparse, squared: bool
    ) -> Callable[[Array], Array]:
        """Return a function that computes `matmul` for one block of coefficients."""

    def matmul(self, targets: Sparse, sources: Sparse, coefficients: Array, squared: bool) -> Array:
        """Return `T C Aᵀ coefficients`, or, if `squared`, only the sum of squares of each row."""
        multiply = self._make_product(targets, sources, squared)
        products = parallel_map(
            lambda columns: multiply(coefficients[:, columns]),
            make_slices(coefficients.shape[1], self._block_size),
            "Posterior variance" if squared else None,
        )
        return np.sum(products, axis=0) if squared else np.hstack(products)


class RationalOperator(ResolventSum):
    """The sum by a Cholesky factor per shift, which is kept for later products."""

    _block_size = 64

    def __init__(self, pencil: Pencil, shifts: Array, weights: Array, solver: Solver) -> None:
        super().__init__(pencil, shifts, weights)
        self.analysis = pencil.analysis
        shape = (len(shifts), self.analysis.entries)
        require_memory(math.prod(shape) * shifts.itemsize, "the kernel", "use a coarser mesh")
        self.panels = np.empty(shape, shifts.dtype)
        self.factors = parallel_map(
            lambda pole: pencil.factor(shifts[pole], solver, self.panels[pole]),
            range(len(shifts)),
            "Factoring",
        )

    def _compute_inverse_triangles(self) -> list[Array]:
        return parallel_map(Factor.compute_inverse_triangle, self.factors, "Prior variance")

    @cached_property
    def inverse_triangles(self) -> list[Array]:
        """Each pole's selected inverse, for the operators that share these factors."""
        return self._compute_inverse_triangles()

    @cached_property
    def selected_inverse(self) -> Sparse:
        """The entries of C on the sparsity pattern of the pencil."""
        terms = zip(self.weights, self._compute_inverse_triangles(), strict=True)
        weighted_sum = sum((weight * triangle).real for weight, triangle in terms)
        return symmetrize_triangle(self.analysis, np.asarray(weighted_sum))

    @property
    def trace(self) -> complex:
        return (self.selected_inverse.diagonal() * self.pencil.mass).sum()

    def _split_poles(self) -> list[Array]:
        """Return the indices of the poles, in one chunk per thread."""
        pole_count = len(self.factors)
        return np.array_split(np.arange(pole_count), min(get_thread_count(), pole_count))

    def _sum_solutions(self, poles: Array, permuted_rhs: Array) -> Array:
        """Return the terms of `poles` times `permuted_rhs`, which may be overwritten."""
        if len(poles) == 1 and self.panels.dtype == float:
            permuted_rhs *= self.weights[poles[0]]
            return self.factors[poles[0]].solve_permuted(permuted_rhs)
        solution = np.zeros(permuted_rhs.shape)
        workspace = np.empty(permuted_rhs.shape, self.panels.dtype)
        for pole in poles:
            np.multiply(permuted_rhs, self.weights[pole], out=workspace)
            solution += self.factors[pole].solve_permuted(workspace).real
        return solution

    def apply(self, block: Array) -> Array:
        def apply_poles(poles: Array) -> Array:
            solve = partial(self._sum_solutions, poles)
            return self.analysis.map_column_blocks(solve, np.asarray(block, float))

        # Threads divide the columns if there are enough of them, and otherwise the poles.
        if block.shape[1] > _MAX_COLUMNS_FOR_POLE_THREADS:
            return apply_poles(np.arange(len(self.factors)))
        return reduce(np.add, parallel_map(apply_poles, self._split_poles()))

    def diagonal(self, rows: Sparse) -> Array:
        return compute_projected_diagonal(self.selected_inverse, rows)

    def compute_covariance(self, rows: Sparse) -> Array:
        functionals = SparseFunctionals(self.analysis, rows)

        def sum_terms(poles: Array) -> Array:
            terms = (
                self.weights[pole] * functionals.compute_packed_covariance(self.panels[pole])
                for pole in poles
            )
            return np.real(sum(terms))

        return unpack_symmetric(np.sum(parallel_map(sum_terms, self._split_poles()), axis=0))

    def compute_cross_covariance(self, targets: Sparse, sources: Sparse) -> Array:
        outputs = SparseFunctionals(self.analysis, targets)
        covariance = np.empty((targets.shape[0], sources.shape[0]))

        def fill_columns(columns: slice) -> None:
            inputs = SparseFunctionals(self.analysis, sources[columns])
            forward_solution = inputs.solve_forward(self.panels, self.weights)
            identity = np.eye(inputs.row_count)
            block = np.empty((outputs.row_count, inputs.row_count))
            inputs.back_substitute(self.panels, forward_solution, identity, outputs, block)
            covariance[:, columns] = block

        parallel_map(fill_columns, make_slices(sources.shape[0], self._block_size))
        return covariance

    def _make_product(
        self, targets: Sparse, sources: Sparse, squared: bool
    ) -> Callable[[Array], Array]:
        outputs = SparseFunctionals(self.analysis, targets)
        inputs = SparseFunctionals(self.analysis, sources)
        forward_solution = inputs.solve_forward(self.panels, self.weights)

        def multiply(block: Array) -> Array:
            out = np.empty(outputs.row_count if squared else (outputs.row_count, block.shape[1]))
            inputs.back_substitute(self.panels, forward_solution, block, outputs, out)
            return out

        return multiply

    def matmul(self, targets: Sparse, sources: Sparse, coefficients: Array, squared: bool) -> Array:
        column_count = coefficients.shape[1]
        if squared or sources.shape[0] <= max(2000, 20 * column_count):
            return super().matmul(targets, sources, coefficients, squared)
        # With this many sources, their paths in the elimination tree cost more than a full solve.
        blocks = (coefficients[:, chunk] for chunk in make_slices(column_count, self._block_size))
        return np.hstack([targets @ self.apply(sources.T @ block) for block in blocks])


class ReweightedOperator(RationalOperator):
    """The sum with other `weights`, by the factors of `source`."""

    def __init__(self, source: RationalOperator, weights: Array) -> None:
        ResolventSum.__init__(self, source.pencil, source.shifts, weights)
        self.analysis = source.analysis
        self.panels = source.panels
        self.factors = source.factors
        self._source = source

    def _compute_inverse_triangles(self) -> list[Array]:
        return self._source.inverse_triangles


class IterativeOperator(ResolventSum):
    """The sum by conjugate gradients, where a factor would fill in; complex if `is_complex`.

    Each functional must read one unknown, and the pencil must have no Dirichlet boundary.
    """

    _block_size = 16

    def __init__(
        self, pencil: Pencil, shifts: Array, weights: Array, is_complex: bool = False
    ) -> None:
        super().__init__(pencil, shifts, weights)
        self._cast = np.asarray if is_complex else np.real
        labels = pencil.component_labels
        volumes = np.bincount(labels, pencil.mass)
        self._null_basis = sparse.csr_array(
            (volumes[labels] ** -0.5, (np.arange(pencil.size), labels))
        )
        self._value_at_zero = self._cast((weights / shifts).sum())
        self._exact_diagonal = np.full(pencil.size, np.nan)

    def _apply_null_projector(self, block: Array) -> Array:
        """Return `Z Zᵀ block` for the M-orthonormal basis Z of the null space of G."""
        return self._null_basis @ (self._null_basis.T @ block)

    def _apply_deflated(self, block: Array) -> Array:
        """Return `C block` without its null space term, which would slow the solves."""
        mass = self.pencil.mass[:, None]
        rhs = block - mass * self._apply_null_projector(block)
        solution = sum(
            weight * solve_cg(self.pencil.build_shifted_matrix(shift), rhs, _CG_TOLERANCE)
            for shift, weight in zip(self.shifts, self.weights, strict=True)
        )
        return self._cast(solution - self._apply_null_projector(mass * solution))

    def apply(self, block: Array) -> Array:
        return self._apply_deflated(block) + self._value_at_zero * self._apply_null_projector(block)

    def compute_cross_covariance(self, targets: Sparse, sources: Sparse) -> Array:
        def compute_columns(columns: slice) -> Array:
            return targets @ self.apply(sources[columns].T.toarray())

        chunks = make_slices(sources.shape[0], self._block_size)
        return np.hstack(parallel_map(compute_columns, chunks))

    def compute_covariance(self, rows: Sparse) -> Array:
        covariance = self.compute_cross_covariance(rows, rows)
        self._exact_diagonal[rows.indices] = covariance.diagonal().real / rows.data**2
        return (covariance + covariance.T) / 2

    def _make_product(
        self, targets: Sparse, sources: Sparse, squared: bool
    ) -> Callable[[Array], Array]:
        def multiply(block: Array) -> Array:
            product = targets @ self.apply(sources.T @ block)
            return (product**2).sum(axis=1) if squared else product

        return multiply

    def diagonal(self, rows: Sparse) -> Array:
        """Return the diagonal of `A C Aᵀ`: exact for few or cached rows, otherwise estimated."""
        missing = np.unique(rows.indices[np.isnan(self._exact_diagonal[rows.indices])])
        if 0 < len(missing) <= _MAX_EXACT_DIAGONAL_ENTRIES:
            self.compute_covariance(sparse.eye_array(self.pencil.size, format="csr")[missing])
        variances = self._exact_diagonal[rows.indices]
        is_missing = np.isnan(variances)
        if is_missing.any():
            variances = np.where(is_missing, self._estimated_diagonal[rows.indices], variances)
        return variances * rows.data**2

    @cached_property
    def trace(self) -> complex:
        """An estimate of `tr(MC)`. The errors of the diagonal average out over the unknowns."""
        return self.pencil.mass @ (self._sample_diagonal(0) + self._sample_diagonal(1)) / 2

    def _sample_diagonal(self, seed: int) -> Array:
        """Estimate the diagonal of C from Rademacher probes (Bekas, Kokiopoulou and Saad, 2007)."""
        rng = np.random.default_rng(seed)
        probes = rng.choice([-1.0, 1.0], (self.pencil.size, self._block_size))
        null_space_term = self._value_at_zero * self._null_basis.data**2
        return (probes * self._apply_deflated(probes)).mean(axis=1) + null_space_term

    @cached_property
    def _estimated_diagonal(self) -> Array:
        size = self.pencil.size
        sums, squared_sums = np.zeros((2, size))
        batch_size = max(4, get_thread_count())
        sample_counts = iter(range(batch_size, size // self._block_size, batch_size))
        for sample_count in track_progress(sample_counts, "Prior variance"):
            seeds = range(sample_count - batch_size, sample_count)
            samples = np.array(parallel_map(self._sample_diagonal, seeds))
            sums += samples.sum(axis=0)
            squared_sums += (samples**2).sum(axis=0)
            relative_variances = (sample_count * squared_sums / sums**2 - 1) / (sample_count - 1)
            if sums.min() > 0 and relative_variances.mean() < DIAGONAL_TOLERANCE**2:
                return sums / sample_count
        # One probe per unknown was not enough, so the exact diagonal costs no more.
        identity = sparse.eye_array(size, format="csr")

        def compute_entries(rows: slice) -> Array:
            return self.compute_cross_covariance(identity[rows], identity[rows]).diagonal()

        return np.concatenate(parallel_map(compute_entries, make_slices(size, self._block_size)))


def compute_projected_diagonal(selected_inverse: Sparse, rows: Sparse) -> Array:
    """Return the diagonal of `A C Aᵀ` for `rows` A, from the entries of C between neighbors."""
    row_lengths = np.diff(rows.indptr)
    columns = np.array(rows.indices)
    terms = selected_inverse[columns, columns] * rows.data**2 if rows.nnz else np.zeros(0)
    row_indices = np.repeat(np.arange(len(row_lengths)), row_lengths)
    # Each entry is paired with the one `offset` positions later in its row.
    for offset in range(1, row_lengths.max(initial=0)):
        first = np.flatnonzero(row_indices[offset:] == row_indices[:-offset])
        second = first + offset
        covariances = selected_inverse[columns[first], columns[second]]
        terms[first] += 2 * covariances * rows.data[first] * rows.data[second]
    diagonal = np.zeros(len(row_lengths), selected_inverse.dtype)
    np.add.at(diagonal, row_indices, terms)
    return diagonal


def _iterate_factors(
    pencil: Pencil, shifts: Array, weights: Array
) -> Iterator[tuple[complex, Factor]]:
    """Yield each weight with its factor, which the next iteration overwrites."""
    require_memory(pencil.analysis.entries * shifts.itemsize, "a factor", "use a coarser mesh")
    panels = np.empty(pencil.analysis.entries, shifts.dtype)
    for shift, weight in track_progress(list(zip(shifts, weights, strict=True)), "Solving"):
        yield weight, pencil.factor(shift, out=panels)


def apply_sequentially(pencil: Pencil, shifts: Array, weights: Array, block: Array) -> Array:
    """Return `RationalOperator.apply(block)`, with one factor in memory at a time."""
    product = np.zeros(block.shape)
    for weight, factor in _iterate_factors(pencil, shifts, weights):
        product += (weight * factor.solve(block)).real
    return product


def compute_selected_inverse(pencil: Pencil, shifts: Array, weights: Array) -> Sparse:
    """Return `RationalOperator.selected_inverse`, with one factor in memory at a time."""
    terms = (
        weight * factor.compute_inverse_triangle()
        for weight, factor in _iterate_factors(pencil, shifts, weights)
    )
    return symmetrize_triangle(pencil.analysis, np.real(sum(terms)))

"""The lowest eigenpairs of `G φ = λ M φ`: solver selection and a reproducible basis."""

from itertools import pairwise

import numpy as np
from scipy import linalg

from meshkernels.arrays import Array, Sparse
from meshkernels.linalg.eigen.aggregation import aggregate_nodes, coarsen_pencil
from meshkernels.linalg.eigen.lanczos import (
    InnerProduct,
    compute_leading_eigenvectors,
    get_basis_capacity,
)
from meshkernels.linalg.eigen.lobpcg import refine_eigenvectors
from meshkernels.linalg.eigen.spectral_transforms import (
    make_mass_inner_product,
    make_polynomial_filter,
    make_shift_invert_filter,
)
from meshkernels.linalg.pencil import Pencil
from meshkernels.linalg.sparse import multiply_block
from meshkernels.linalg.tall_skinny import subtract_product, transform_columns
from meshkernels.memory import require_memory
from meshkernels.parallel.threads import make_slices

_MAX_DENSE_UNKNOWNS = 300
_SMALL_BLOCK_SIZE = 4
# Above both, two-level LOBPCG computes a few eigenpairs in less time than a factorization takes.
_MIN_LOBPCG_ENTRIES_PER_ROW = 24
_MIN_LOBPCG_ENTRIES = 500_000


def compute_lowest_eigenpairs(
    pencil: Pencil, count: int, consistent_mass: Sparse | None = None
) -> tuple[Array, Array]:
    """Return ascending eigenvalues (count,) and M-orthonormal eigenvectors (n, count).

    M is the lumped mass unless `consistent_mass` is given. The result is deterministic, and each
    eigenvector is supported on one connected component.
    """
    require_memory(16 * pencil.size * count, f"computing {count:,} eigenfunctions", "request fewer")
    labels = pencil.component_labels
    volumes = np.bincount(labels, pencil.mass)
    if len(volumes) == 1:
        return _solve_connected(pencil, consistent_mass, count)
    singular_labels = np.flatnonzero(np.bincount(labels, pencil.dirichlet_row_sums) == 0)
    if len(singular_labels) >= count:
        largest = singular_labels[np.argsort(-volumes[singular_labels], kind="stable")[:count]]
        return np.zeros(count), (labels[:, None] == largest) / np.sqrt(volumes[largest])

    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    members.sort(key=lambda rows: -pencil.mass[rows].sum())
    components = [pencil.restrict(rows) for rows in members]
    # Weyl's law gives each component's initial count, which doubles until it passes the cutoff.
    counts = [int(1.1 * count * part.mass.sum() / volumes.sum()) + 4 for part in components]
    eigenpairs: dict[int, tuple[Array, Array]] = {}
    pending = list(range(len(components)))
    while pending:
        for i in pending:
            mass = None if consistent_mass is None else consistent_mass[members[i]][:, members[i]]
            component_count = min(counts[i], count, components[i].size)
            eigenpairs[i] = _solve_connected(components[i], mass, component_count)
            counts[i] *= 2
        spectra = [values for values, _ in eigenpairs.values()]
        values = np.concatenate(spectra)
        cutoff = np.sort(values)[count - 1] if len(values) >= count else np.inf
        pending = [
            i
            for i, spectrum in enumerate(spectra)
            if spectrum[-1] < cutoff and len(spectrum) < min(count, components[i].size)
        ]

    selected = np.argsort(values, kind="stable")[:count]
    column_components = np.repeat(list(eigenpairs), list(map(len, spectra)))[selected]
    vectors = np.zeros((pencil.size, count))
    for i, (_, component_vectors) in eigenpairs.items():
        columns = np.flatnonzero(column_components == i)
        vectors[np.ix_(members[i], columns)] = component_vectors[:, : len(columns)]
    return values[selected], vectors


def are_eigenpairs(pencil: Pencil, values: Array, vectors: Array) -> bool:
    """Return whether `vectors` are normalized and solve the lumped problem to a relative 1e-5."""
    mass = pencil.mass
    tolerances = 1e-5 * values + 1e-12 * pencil.max_eigenvalue_bound
    residuals = multiply_block(pencil.stiffness, vectors) / mass[:, None] - vectors * values
    is_solved = (mass @ (residuals / tolerances.clip(1e-300)) ** 2 <= 1).all()
    return bool(is_solved and np.allclose(mass @ vectors**2, 1, rtol=1e-8, atol=0))


def group_repeated_eigenvalues(values: Array, tolerance: float) -> list[slice]:
    """Return the slices of ascending `values` that are equal within a relative `tolerance`."""
    boundaries = np.flatnonzero(np.diff(values) > tolerance * values[1:]) + 1
    return [slice(start, stop) for start, stop in pairwise([0, *boundaries.tolist(), len(values)])]


def _solve_connected(
    pencil: Pencil, consistent_mass: Sparse | None, count: int
) -> tuple[Array, Array]:
    inner_product = make_mass_inner_product(pencil, consistent_mass)
    is_singular = not pencil.dirichlet_row_sums.any()
    block_size = _SMALL_BLOCK_SIZE if count <= 12 else 16
    while True:
        is_basis_too_large = pencil.size <= 2 * get_basis_capacity(count, block_size)
        if is_basis_too_large or pencil.size <= _MAX_DENSE_UNKNOWNS:
            vectors = _solve_dense(pencil, consistent_mass, count)
        else:
            vectors = _solve_iteratively(pencil, consistent_mass, count, block_size)
        if is_singular:
            _separate_constant(vectors, inner_product, pencil.mass.sum())
        values = _compute_rayleigh_quotients(pencil, vectors)
        if is_singular:
            values[0] = 0
        order = np.argsort(values, kind="stable")
        values = values[order]
        permuted_columns = np.flatnonzero(order != np.arange(count))
        for rows in make_slices(len(vectors), 4096):
            vectors[rows, permuted_columns] = vectors[rows, order[permuted_columns]]
        # A multiplicity that reaches the block size may be truncated, and needs a larger block.
        groups = group_repeated_eigenvalues(values, 1e-5)[:-1]
        max_multiplicity = max((group.stop - group.start for group in groups), default=0)
        if max_multiplicity < block_size or is_basis_too_large:
            break
        block_size = max(2 * block_size, max_multiplicity + 8)
    _canonicalize_basis(values, vectors, inner_product, pencil.mass)
    return values, vectors


def _solve_dense(pencil: Pencil, consistent_mass: Sparse | None, count: int) -> Array:
    """Use the shifted inverse, so that a sliver's huge eigenvalue cannot perturb the low ones."""
    task = f"computing {count:,} of {pencil.size:,} eigenfunctions"
    require_memory(48 * pencil.size**2, task, "request fewer")
    mass = np.diag(pencil.mass) if consistent_mass is None else consistent_mass.toarray()
    shift = np.median(pencil.stiffness.diagonal() / pencil.mass) or 1.0
    shifted = pencil.stiffness.toarray() + shift * mass
    vectors = linalg.eigh(mass, shifted, overwrite_b=True)[1][:, ::-1][:, :count]
    return np.ascontiguousarray(vectors / np.sqrt((vectors * (mass @ vectors)).sum(axis=0)))


def _solve_iteratively(
    pencil: Pencil, consistent_mass: Sparse | None, count: int, block_size: int
) -> Array:
    if (
        pencil.stiffness.nnz > max(_MIN_LOBPCG_ENTRIES_PER_ROW * pencil.size, _MIN_LOBPCG_ENTRIES)
        and block_size == _SMALL_BLOCK_SIZE
        and consistent_mass is None
        and not pencil.dirichlet_row_sums.any()
        and (vectors := _solve_two_level(pencil, count)) is not None
    ):
        return vectors
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((pencil.size, block_size)) / np.sqrt(pencil.mass)[:, None]
    if pencil.is_factorable or consistent_mass is not None:
        operator, tolerance = make_shift_invert_filter(pencil, consistent_mass, count, noise)
    else:
        operator, tolerance = make_polynomial_filter(pencil, count, block_size)
    inner_product = make_mass_inner_product(pencil, consistent_mass)
    return compute_leading_eigenvectors(operator, inner_product, operator(noise), count, tolerance)


def _solve_two_level(pencil: Pencil, count: int) -> Array | None:
    """Return the eigenvectors by LOBPCG from a coarse graph, or None if that is unsuitable."""
    labels = aggregate_nodes(pencil, threshold=0.3)
    if not 100 < labels.max() < pencil.size / 2:
        return None
    coarse = coarsen_pencil(pencil, labels)
    if not coarse.is_factorable:
        return None
    # With less oversampling, clustered eigenvalues would slow the convergence.
    values, vectors = _solve_connected(coarse, None, 1 + max(4, 2 * (count - 1)))
    # Rounding errors would keep the residual of so small an eigenvalue above the tolerance.
    if values[1] < 1e-8 * (pencil.stiffness.diagonal() / pencil.mass).max():
        return None
    coarse_factor = coarse.factor(values[1] / 10)
    return refine_eigenvectors(pencil, labels, coarse_factor, vectors[labels, 1:], count)


def _separate_constant(vectors: Array, inner_product: InnerProduct, volume: float) -> None:
    """Make the first vector constant. Solvers mix it with the modes of weakly connected parts."""
    constant = np.full((len(vectors), 1), volume**-0.5)
    reflector = inner_product(vectors, constant)
    if np.abs(reflector[1:]).max(initial=0) > 1e-12:
        # This Householder reflection makes all other vectors orthogonal to the constant.
        reflector[0] += np.copysign(np.linalg.norm(reflector), reflector[0])
        reflector /= np.linalg.norm(reflector)
        subtract_product(vectors, np.einsum("ij,jk->ik", vectors, reflector), 2 * reflector.T)
    vectors[:, :1] = constant


def _compute_rayleigh_quotients(pencil: Pencil, vectors: Array) -> Array:
    blocks = (vectors[:, columns] for columns in make_slices(vectors.shape[1], 32))
    energies = [
        np.einsum("ij,ij->j", block, multiply_block(pencil.stiffness, block)) for block in blocks
    ]
    return np.maximum(np.concatenate(energies), 0)


def _canonicalize_basis(
    values: Array, vectors: Array, inner_product: InnerProduct, lumped_mass: Array
) -> None:
    """Choose each sign, and the basis of each eigenspace, by seeded random vectors."""
    # The first eigenvalue is simple, although rounding errors may make it seem repeated.
    groups = group_repeated_eigenvalues(np.append(-1, values[1:]), 1e-9)
    max_multiplicity = max(group.stop - group.start for group in groups)
    probes = np.random.default_rng(2).standard_normal((max_multiplicity, len(vectors)))
    scaled_probes = np.ascontiguousarray(probes.T) / np.sqrt(lumped_mass)[:, None]
    overlaps = inner_product(vectors, scaled_probes)
    signs = np.ones(len(values))
    for group in groups:
        rotation, r_factor = np.linalg.qr(overlaps[group, : group.stop - group.start])
        signs[group] = np.copysign(1, r_factor.diagonal())
        if len(rotation) > 1:
            transform_columns(vectors[:, group], rotation)
    signs[0] = np.copysign(1, vectors[:, 0].sum())
    vectors *= signs

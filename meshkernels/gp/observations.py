"""Validating observations, and selecting those that a fit can use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.gp.replicates import find_originals
from meshkernels.kernels.hyperparameters import HyperparameterSpec
from meshkernels.spaces.sites import Sites
from meshkernels.validation import as_float_array


@dataclass(frozen=True, eq=False)
class Observations:
    """Finite `values` (n, field_count) at valid `sites`, with known standard `errors` (n,)."""

    sites: Sites
    values: Array
    errors: Array
    basis: Array
    """The terms of the prior mean at each site, (n, term_count)."""
    row_indices: Array
    """For each input row, the index of its observation, or -1 if it was skipped."""

    @cached_property
    def residuals(self) -> Array:
        """The values less their least-squares trend."""
        return self.values - self.basis @ np.linalg.lstsq(self.basis, self.values)[0]

    @cached_property
    def field_variances(self) -> Array:
        """Each field's mean squared residual."""
        return np.mean(self.residuals**2, axis=0)

    @cached_property
    def residual_variance(self) -> float:
        """The geometric mean of `field_variances`."""
        return float(np.exp(np.log(self.field_variances).mean()))

    def scatter_to_rows(self, results: Array, fill_value: float = np.nan) -> Array:
        """Return a result for each input row, from one for each observation."""
        return np.concatenate([results, np.full_like(results[:1], fill_value)])[self.row_indices]


def select_observations(
    sites: Sites,
    values: ArrayLike,
    errors: ArrayLike | None,
    basis: Array,
    noise_std: HyperparameterSpec,
) -> Observations:
    """Skip rows that hold a NaN or lie at an unused vertex.

    Unless `noise_std` and `errors` fix the noise above zero, copied rows count once.
    """
    values = _validate_columns(values, "values", len(sites))
    errors = _validate_columns(0.0 if errors is None else errors, "errors", len(sites))[:, 0]
    if (errors < 0).any():
        row = np.argmax(errors < 0)
        raise InputError(f"errors are standard deviations, but row {row} has {errors[row]:g}")
    is_missing = np.isnan(values)
    is_partial = sites.valid & is_missing.any(axis=1) & ~is_missing.all(axis=1)
    if is_partial.any():
        raise InputError(
            f"row {is_partial.argmax()} of values is NaN in only some of the fields; "
            "fields that are missing at different points need a fit each"
        )
    rows = np.flatnonzero(sites.valid & ~np.isnan(values[:, 0] + errors + basis.sum(axis=1)))
    if not len(rows):
        raise InputError(f"none of the {len(sites)} rows has both a value and a point on the space")
    originals = np.arange(len(rows))
    if not (isinstance(noise_std, float) and (noise_std > 0 or errors[rows].all())):
        # A weighted mean of the unknowns' indices tells sites apart where there are no positions.
        mean_indices = sites.coordinates @ np.arange(sites.coordinates.shape[1], dtype=float)
        site_keys = np.column_stack([sites.positions, mean_indices, errors])[rows]
        originals = find_originals(site_keys, values[rows], errors[rows] > 0)
    row_indices = np.full(len(sites), -1)
    selected, row_indices[rows] = np.unique(rows[originals], return_inverse=True)
    return Observations(
        sites[selected], values[selected], errors[selected], basis[selected], row_indices
    )


def _validate_columns(numbers: ArrayLike, name: str, row_count: int) -> Array:
    """Return `numbers` as (row_count, column_count). Errors have one column, or are one number."""
    array = as_float_array(numbers, name)
    if array.ndim == 0 and (name == "errors" or row_count == 1):
        array = np.full(row_count, array)
    columns = array[:, None] if array.ndim == 1 else array
    max_column_count = 1 if name == "errors" else np.inf
    is_matrix = columns.ndim == 2 and 1 <= columns.shape[1] <= max_column_count
    if not is_matrix or len(columns) != row_count:
        raise InputError(f"{row_count} points need {row_count} {name}; got shape {array.shape}")
    if np.isinf(columns).any():
        row = np.isinf(columns).any(axis=1).argmax()
        raise InputError(f"row {row} of {name} is infinite; expected a number, or NaN to skip it")
    return columns

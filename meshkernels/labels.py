"""Class labels, with a marker for unlabeled points."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from sklearn.utils.validation import column_or_1d

from meshkernels.arrays import Array
from meshkernels.errors import InputError


def check_labels(labels: ArrayLike | None, point_count: int) -> ArrayLike:
    """Return `labels` as a 1-D array, after checking that it has `point_count` entries."""
    if labels is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    column = labels if np.ma.isMaskedArray(labels) else column_or_1d(labels, warn=True)
    if np.shape(column) != (point_count,):
        raise InputError(
            f"y must have shape ({point_count},), with a label or the unlabeled marker for each "
            f"point; got {np.shape(column)}"
        )
    return column


def encode_labels(labels: ArrayLike, unlabeled: Any) -> tuple[Array, Array]:
    """Return the sorted classes, and the class index of each label, or -1 where unlabeled."""
    values = np.asarray(labels)
    if values.ndim != 1:
        raise InputError(f"labels must have shape (n,); got {values.shape}")
    # NumPy converts the number -1 to a string in a list of strings.
    marker = str(unlabeled) if values.dtype.kind == "U" else unlabeled
    is_marker = np.asarray(values == marker)
    is_labeled = ~is_marker & (values == values) & ~np.ma.getmaskarray(np.ma.asarray(labels))
    class_indices = np.full(len(values), -1)
    try:
        classes, class_indices[is_labeled] = np.unique(values[is_labeled], return_inverse=True)
    except TypeError as error:
        raise InputError(
            f"labels must be all numbers or all strings, apart from unlabeled={unlabeled!r}"
        ) from error
    if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and (classes % 1 == 0).all()):
        raise InputError("Unknown label type: continuous; expected classes. Use a regressor")
    if len(classes) < 2:
        message = f"labels must have at least 2 classes; got {len(classes)} class"
        if is_marker.any():
            message += f". {unlabeled!r} marks unlabeled points; for a class, set unlabeled=None"
        raise InputError(message)
    return classes, class_indices


def decode_labels(scores: Array, classes: Array, unlabeled: Any) -> Array:
    """Return the class with the highest score in each row, or `unlabeled` for a row of NaN."""
    labels = classes[scores.argmax(axis=1)]
    is_unused = np.isnan(scores[:, 0])
    if not is_unused.any():
        return labels
    is_numeric = labels.dtype.kind in "iuf" and isinstance(unlabeled, int | float)
    return np.where(is_unused, np.array(unlabeled, None if is_numeric else object), labels)


def fit_inverse_temperature(scores: Array, indicators: Array, offsets: Array | float = 0) -> float:
    """Return the s for which `softmax(s · scores + offsets)` best predicts one-hot `indicators`."""
    label_count, class_count = indicators.shape
    # Smoothing by one uniform pseudo-label keeps s finite when the classes are separable.
    targets = (label_count * indicators + 1 / class_count) / (label_count + 1)

    def compute_loss(log_scale: float) -> float:
        logits = np.exp(log_scale) * scores + offsets
        # The normal prior on log s dominates when there are few labels.
        return float(2 * log_scale**2 - (targets * special.log_softmax(logits, axis=1)).sum())

    return float(np.exp(optimize.minimize_scalar(compute_loss, bounds=(-5, 5)).x))

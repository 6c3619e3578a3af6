"""Selection of manifold regularization's two weights by leave-one-out cross-validation."""

import numpy as np

from meshkernels.arrays import Array

_MAX_VALIDATED_LABELS = 400
_MIN_VALIDATED_LABELS = 10
# A strength is the ratio of the two weights, times the penalty's largest eigenvalue.
_STRENGTHS = 10.0 ** np.arange(0, 11)
_DEFAULT_STRENGTH = 1e7
# Ambient weights are relative to the total variance of the labeled points' deformed features.
_RELATIVE_RIDGES = 10.0 ** np.arange(-7, 0.6, 0.5)
_DEFAULT_RELATIVE_RIDGE = 1e-2


def predict_leave_one_out(features: Array, targets: Array, ridges: Array) -> Array:
    """Return ridge regression's leave-one-out predictions, (ridges, labels, columns)."""
    basis, singular_values, _ = np.linalg.svd(features, full_matrices=False)
    shrinkage = singular_values**2 / np.add.outer(ridges, singular_values**2)
    residuals = targets - basis @ (shrinkage[:, :, None] * (basis.T @ targets))
    leverages = shrinkage @ basis.T**2
    return targets - residuals / (1 - leverages).clip(1e-12)[:, :, None]


def choose_weights(
    features: Array,
    penalty_eigenvalues: Array,
    targets: Array,
    ambient: float | None,
    intrinsic: float | None,
) -> tuple[float, float]:
    """Return the `ambient` and `intrinsic` weights for a summed squared loss, choosing any None.

    They minimize the leave-one-out error under a log-normal prior centered on the defaults. With
    too few labels, they are the defaults.
    """
    rows = np.random.default_rng(0).permutation(len(targets))[:_MAX_VALIDATED_LABELS]
    features = features[rows]
    targets = targets[rows]
    max_eigenvalue = penalty_eigenvalues.max() or 1.0
    strengths = _STRENGTHS
    relative_ridges = _RELATIVE_RIDGES
    if len(rows) < max(_MIN_VALIDATED_LABELS, 2 * targets.shape[1]):
        strengths = np.array([_DEFAULT_STRENGTH])
        relative_ridges = np.array([_DEFAULT_RELATIVE_RIDGE])
    if intrinsic == 0 or (ambient and intrinsic):
        strengths = np.array([(intrinsic or 0) * max_eigenvalue / (ambient or 1)])
    candidates = []
    for strength in strengths:
        deformed = features / np.sqrt(1 + strength / max_eigenvalue * penalty_eigenvalues)
        variance_floor = 1e-6 * np.mean(deformed**2) * len(penalty_eigenvalues)
        variance = deformed.var(axis=0).sum() + variance_floor or 1.0
        ridges = variance * relative_ridges
        if ambient or intrinsic:
            ridges = np.array([ambient or (intrinsic or 0) * max_eigenvalue / strength])
        residuals = predict_leave_one_out(deformed, targets, ridges) - targets
        log_errors = np.log(np.mean(residuals**2, axis=(1, 2)) + 1e-300)
        ridge_decades = np.log10(ridges / variance / _DEFAULT_RELATIVE_RIDGE)
        strength_decades = np.log10((strength or 1) / _DEFAULT_STRENGTH)
        # The negative log posterior, for a prior standard deviation of two decades.
        losses = len(rows) / 2 * log_errors + (ridge_decades**2 + strength_decades**2) / 8
        candidates.append((losses.min(), ridges[losses.argmin()], strength / max_eigenvalue))
    _, ridge, weight_ratio = min(candidates)
    return float(ridge), float(ridge * weight_ratio)


def choose_group_weights(
    groups: Array,
    features: Array,
    penalty_eigenvalues: Array,
    targets: Array,
    ambient: float | None,
    intrinsic: float | None,
) -> tuple[float, float]:
    """Apply `choose_weights` to labels of which those in the same one of `groups` share a row.

    A label is trivial to predict from its own copy, so each group is left out as a whole, unless
    labels differ within a group, which shows that they are independent, or groups are too few.
    """
    _, first_indices, group_indices, label_counts = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    group_targets = targets[first_indices]
    has_conflicts = (targets != group_targets[group_indices]).any()
    if has_conflicts or len(group_targets) < _MIN_VALIDATED_LABELS:
        return choose_weights(features, penalty_eigenvalues, targets, ambient, intrinsic)
    # The summed loss counts a typical group this many times.
    scale = float(np.median(label_counts))
    group_ambient, group_intrinsic = choose_weights(
        features[first_indices],
        penalty_eigenvalues,
        group_targets,
        None if ambient is None else ambient / scale,
        None if intrinsic is None else intrinsic / scale,
    )
    return scale * group_ambient, scale * group_intrinsic

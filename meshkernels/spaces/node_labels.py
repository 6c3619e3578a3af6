"""Validation and lookup of a graph's node labels."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from meshkernels.errors import InputError


class UnresolvedIndices(np.ndarray):
    """Integers from a table that was read without its space, so they may be a graph's labels."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # Slices keep this type. The results of arithmetic are the caller's own indices.
        return np.asarray(array)[()]


def check_not_labels(indices: UnresolvedIndices, label_indices: Mapping[str, int]) -> None:
    """Raise `InputError` if any of `indices` is also the label of another node."""
    for index in indices.ravel().tolist():
        if label_indices.get(str(index), index) != index:
            raise InputError(
                f"points has {index} from a table, which may be an index or the label of node "
                f"{label_indices[str(index)]}; for labels, use load_readings(path, space=graph), "
                "and for indices, pass np.asarray(points)"
            )


def validate_labels(nodes: Iterable[Hashable], node_count: int) -> list[Hashable]:
    """Return `nodes` as a list of `node_count` distinct labels, without NumPy scalar types."""
    labels = [label.item() if isinstance(label, np.generic) else label for label in nodes]
    if len(labels) != node_count:
        raise InputError(
            f"nodes has {len(labels):,} labels; expected {node_count:,}, one for each node"
        )
    try:
        label, occurrence_count = Counter(labels).most_common(1)[0]
    except TypeError as error:
        raise InputError(f"nodes must hold hashable labels: {error}") from error
    if occurrence_count > 1:
        raise InputError(
            f"nodes has the label {label!r} {occurrence_count} times; expected distinct labels"
        )
    return labels


def index_text_labels(nodes: Sequence[Hashable]) -> dict[str, int]:
    """Map each text label, and the decimal form of each integer label, to its node index."""
    if isinstance(nodes, range):
        return {}
    indices = {str(label): index for index, label in enumerate(nodes) if isinstance(label, int)}
    return indices | {label: index for index, label in enumerate(nodes) if isinstance(label, str)}


def contains_text(points: ArrayLike | None) -> bool:
    """Return whether any element of `points` is a string."""
    if isinstance(points, np.ndarray) and points.dtype.kind not in "OUT":
        return False
    return any(isinstance(point, str) for point in np.asarray(points, dtype=object).flat)


def replace_labels(points: ArrayLike | None, label_indices: Mapping[str, int]) -> ArrayLike:
    """Replace each string in `points` by its node index, and keep the other elements."""
    # The object dtype keeps an integer among strings from becoming a string.
    elements = np.array(points, dtype=object)
    for position, element in enumerate(elements.flat):
        if not isinstance(element, str):
            continue
        if element not in label_indices:
            expected = "a label in graph.nodes" if label_indices else "an integer node index"
            raise InputError(f"no node has the label {str(element)!r}; expected {expected}")
        elements.flat[position] = label_indices[element]
    return np.array(elements.tolist())

"""Detecting whether the arrays of a surface were read in the wrong storage order."""

import numpy as np

from meshkernels.arrays import Array

# Misordered coordinates join distant points. A smaller ratio than this is inconclusive.
MIN_EDGE_LENGTH_RATIO = 1.5


def select_plausible_surface(first: list[Array], second: list[Array]) -> list[Array] | None:
    """Return the `[vertices, faces]` with more twin halfedges, or else much shorter edges.

    Return None if neither test distinguishes the two.
    """
    twin_difference = _count_twin_halfedges(first[1]) - _count_twin_halfedges(second[1])
    if twin_difference:
        return first if twin_difference > 0 else second
    first_length = _sum_edge_lengths(*first)
    second_length = _sum_edge_lengths(*second)
    if MIN_EDGE_LENGTH_RATIO * first_length < second_length:
        return first
    return second if MIN_EDGE_LENGTH_RATIO * second_length < first_length else None


def _count_twin_halfedges(faces: Array) -> int:
    tails = faces.astype(np.int64)
    heads = np.roll(tails, 1, axis=1)
    has_distinct_corners = (tails != heads).all(axis=1)
    tails = tails[has_distinct_corners]
    heads = heads[has_distinct_corners]
    return len(np.intersect1d((tails << 32) + heads, (heads << 32) + tails))


def _sum_edge_lengths(vertices: Array, faces: Array) -> float:
    corners = vertices[faces]
    return float(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).sum())

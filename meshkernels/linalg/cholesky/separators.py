"""Small vertex separators, refined by greedy moves to each side in turn.

A `Graph` holds CSR row pointers and indices, then each vertex's label, side and scratch integer.
The labels come from a recursive bisection, so their leading bits give the initial sides.
"""

import numpy as np

from meshkernels.arrays import Array
from meshkernels.jit import jit, jitable

type Graph = tuple[Array, Array, Array, Array, Array]
type Cut = tuple[int, int, float]
"""The size of side 0, the separator's size, and the ratio (that + 1) / (product of side sizes)."""

# Besides sides 0 and 1, a vertex may be in the current separator or in an earlier one.
_SEPARATOR = 2
_ORDERED = 3
# Rows of `lists`. The first are FIFO buckets of separator vertices, by the number of vertices that
# moving one would add to the separator. Then come logs of the vertices that entered and left it.
_BUCKET_COUNT = 4
_ENTERED = _BUCKET_COUNT
_MOVED = _BUCKET_COUNT + 1
_MAX_LEAF_SIZE = 64  # the bits in an int64 bitset
_MAX_PASSES = 30
_MAX_RATIO_TO_CONTINUE = 0.99  # a pass must reduce the cut's ratio by this factor
# Once the growing side has this fraction of the vertices, only so many moves may stall.
_UNBALANCED_FRACTION = 0.7
_MAX_LATE_MOVES = 8
_HASH_MULTIPLIER = 2654435761  # about 2³² divided by the golden ratio
_ELIMINATED_KEY = 1 << 30


def allocate_workspace(size: int) -> tuple[Array, Array]:
    """Return the `lists` and `scratch` that `dissect_graph` needs for `size` vertices."""
    lists = np.empty((_MOVED + 1, size + 1), np.uint32)
    return lists, np.empty((4, max(size + 1, _MAX_LEAF_SIZE)), np.int64)


@jit
def dissect_graph(
    graph: Graph, order: Array, start: int, stop: int, recursive: bool, lists: Array, scratch: Array
) -> Array:
    """Reorder `order[start:stop]` as side 0, side 1 and the separator.

    If `recursive`, dissect the sides too. Return the (start, stop) ranges that remain unordered.
    """
    stack = np.empty((stop - start + 2, 2), np.int64)
    stack[0, 0] = start
    stack[0, 1] = stop
    stack_size = 1
    while stack_size:
        stack_size -= 1
        start = stack[stack_size, 0]
        stop = stack[stack_size, 1]
        if stop - start <= _MAX_LEAF_SIZE:
            _order_by_minimum_degree(graph, order[start:stop], scratch)
        else:
            side_0_size, side_1_size = _bisect_subgraph(graph, order[start:stop], lists, scratch)
            stack[stack_size, 1] = stack[stack_size + 1, 0] = start + side_0_size
            stack[stack_size + 1, 1] = start + side_0_size + side_1_size
            stack_size += 2
        if not recursive:
            break
    return stack[:stack_size]


@jitable
def _bisect_subgraph(
    graph: Graph, vertices: Array, lists: Array, scratch: Array
) -> tuple[int, int]:
    """Reorder `vertices`, all on side 1, by their new sides. Return the sizes of sides 0 and 1."""
    indptr, indices, labels, sides, _ = graph
    size = len(vertices)
    min_label = split_label = np.int64(labels[vertices[0]])
    for index in range(size):
        min_label = min(min_label, labels[vertices[index]])
        split_label = max(split_label, labels[vertices[index]])
    # Clear the maximum label's bits after the first one that differs from the minimum label.
    while split_label & (split_label - 1) > min_label:
        split_label &= split_label - 1
    has_initial_cut = min_label < split_label
    initial_size = separator_size = 0
    if has_initial_cut:
        for index in range(size):
            vertex = vertices[index]
            if labels[vertex] < split_label:
                # The counts and the append to the separator are branch-free.
                cut_degree = 0
                for entry in range(indptr[vertex], indptr[vertex + 1]):
                    neighbor = indices[entry]
                    cut_degree += (labels[neighbor] >= split_label) & (sides[neighbor] != _ORDERED)
                sides[vertex] = _SEPARATOR if cut_degree else 0
                lists[_ENTERED, separator_size] = vertex
                initial_size += cut_degree == 0
                separator_size += cut_degree > 0
    size_product = initial_size * (size - initial_size - separator_size)
    cut = initial_size, separator_size, (separator_size + 1) / (size_product + 1e-9)
    for pass_index in range(_MAX_PASSES):
        side = pass_index % 2
        _, separator_size, previous_ratio = cut
        if initial_size:
            max_stalled_moves = 5 * separator_size
        elif pass_index:
            max_stalled_moves = 2 * separator_size
        else:
            max_stalled_moves = size
        cut, move_count = _refine_cut(graph, vertices, side, cut, max_stalled_moves, lists, scratch)
        if has_initial_cut:
            # A moved vertex takes a label from its new side, for the later initial cuts.
            for index in range(move_count):
                vertex = lists[_MOVED, index]
                label = split_label - 1 + side
                for entry in range(indptr[vertex], indptr[vertex + 1]):
                    neighbor = indices[entry]
                    if sides[neighbor] == side and (labels[neighbor] >= split_label) == side:
                        label = labels[neighbor]
                labels[vertex] = label
        if pass_index and cut[2] > _MAX_RATIO_TO_CONTINUE * previous_ratio:
            break
    side_0_size, separator_size, _ = cut
    if side_0_size + separator_size == 0:
        # The first vertex is adjacent to nearly all the others, so it is the separator.
        sides[vertices[0]] = _SEPARATOR
        separator_size = 1
    # Counting sort by side.
    cursors = scratch[0]
    cursors[0] = 0
    cursors[1] = side_0_size
    cursors[_SEPARATOR] = size - separator_size
    for index in range(size):
        lists[0, cursors[sides[vertices[index]]]] = vertices[index]
        cursors[sides[vertices[index]]] += 1
    for index in range(size):
        vertices[index] = lists[0, index]
        sides[vertices[index]] = 1 if index < size - separator_size else _ORDERED
    return side_0_size, size - side_0_size - separator_size


@jitable
def _refine_cut(
    graph: Graph,
    vertices: Array,
    side: int,
    cut: Cut,
    max_stalled_moves: int,
    lists: Array,
    scratch: Array,
) -> tuple[Cut, int]:
    """Move separator vertices to `side` until `max_stalled_moves` in a row do not improve `cut`.

    Roll back to the best cut, and return it with its number of moves.
    """
    indptr, indices, _, sides, move_costs = graph
    size = len(vertices)
    opposite_side = 1 - side
    side_0_size, entered_count, best_ratio = cut
    initial_size = size - side_0_size - entered_count if side else side_0_size
    heads = scratch[0]
    tails = scratch[1]
    for bucket in range(_BUCKET_COUNT):
        heads[bucket] = tails[bucket] = 0
    move_count = best_move_count = queued_count = seed_index = 0
    best_entered_count = entered_count
    unbalanced_size = _UNBALANCED_FRACTION * size
    # A `break` in this loop would stop Numba from pruning the function's reference counting.
    while (
        move_count - best_move_count
        < (max_stalled_moves if initial_size + move_count < unbalanced_size else _MAX_LATE_MOVES)
        and initial_size + entered_count < size
    ):
        if entered_count == move_count:
            # The separator is empty, so continue from a seed in another connected component.
            while sides[vertices[seed_index]] != opposite_side:
                seed_index += 1
            seed = vertices[seed_index]
            sides[seed] = _SEPARATOR
            lists[_ENTERED, entered_count] = seed
            entered_count += 1
        while queued_count < entered_count:
            vertex = lists[_ENTERED, queued_count]
            cost = 0
            for entry in range(indptr[vertex], indptr[vertex + 1]):
                cost += sides[indices[entry]] == opposite_side  # branch-free
            move_costs[vertex] = cost
            bucket = min(cost, _BUCKET_COUNT - 1)
            lists[bucket, tails[bucket]] = vertex
            tails[bucket] += 1
            queued_count += 1
        bucket = 0
        while heads[bucket] == tails[bucket]:
            bucket += 1
        vertex = lists[bucket, heads[bucket]]
        heads[bucket] += 1
        if sides[vertex] != _SEPARATOR:
            continue
        sides[vertex] = side
        lists[_MOVED, move_count] = vertex
        move_count += 1
        for entry in range(indptr[vertex], indptr[vertex + 1]):
            added = indices[entry]
            if sides[added] == opposite_side:
                sides[added] = _SEPARATOR
                move_costs[added] = 2 * size  # too large for a bucket until it is computed
                lists[_ENTERED, entered_count] = added
                entered_count += 1
                for added_entry in range(indptr[added], indptr[added + 1]):
                    neighbor = indices[added_entry]
                    if sides[neighbor] == _SEPARATOR:
                        move_costs[neighbor] -= 1
                        if move_costs[neighbor] < _BUCKET_COUNT - 1:
                            lists[move_costs[neighbor], tails[move_costs[neighbor]]] = neighbor
                            tails[move_costs[neighbor]] += 1
        size_product = float(initial_size + move_count) * (size - initial_size - entered_count)
        if entered_count - move_count + 1 < best_ratio * size_product:
            best_ratio = (entered_count - move_count + 1) / size_product
            best_move_count = move_count
            best_entered_count = entered_count
    for index in range(best_move_count, move_count):
        sides[lists[_MOVED, index]] = _SEPARATOR
    separator_size = 0
    for index in range(entered_count):
        vertex = lists[_ENTERED, index]
        if index >= best_entered_count:
            sides[vertex] = opposite_side
        elif sides[vertex] == _SEPARATOR:
            lists[_ENTERED, separator_size] = vertex
            separator_size += 1
    opposite_size = size - initial_size - best_entered_count
    side_0_size = opposite_size if side else initial_size + best_move_count
    return (side_0_size, separator_size, best_ratio), best_move_count


@jitable
def _count_bits(word: int) -> int:
    """Return the population count of `word`. LLVM compiles this to one instruction."""
    word -= (word >> 1) & 0x5555555555555555
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    return (((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56


@jitable
def _order_by_minimum_degree(graph: Graph, vertices: Array, scratch: Array) -> None:
    """Reorder a leaf's `vertices`, with adjacency bitsets: exact in the leaf, hashed in a halo."""
    indptr, indices, _, sides, local_indices = graph
    leaf_bits = scratch[0]
    halo_bits = scratch[1]
    keys = scratch[2]  # the degree, with the local index to break ties
    original_vertices = scratch[3]
    for index in range(len(vertices)):
        vertex = vertices[index]
        local_indices[vertex] = index
        original_vertices[index] = vertex
        leaf_bits[index] = halo_bits[index] = 0
    for index in range(len(vertices)):
        for entry in range(indptr[vertices[index]], indptr[vertices[index] + 1]):
            neighbor = np.int64(indices[entry])
            if sides[neighbor] == _ORDERED:
                halo_bits[index] |= 1 << ((neighbor * _HASH_MULTIPLIER >> 26) & 63)
            else:
                leaf_bits[index] |= 1 << local_indices[neighbor]
        degree = _count_bits(leaf_bits[index]) + _count_bits(halo_bits[index])
        keys[index] = degree * _MAX_LEAF_SIZE + index
    for step in range(len(vertices)):
        min_key = _ELIMINATED_KEY
        for index in range(len(vertices)):
            min_key = min(min_key, keys[index])
        pivot = min_key % _MAX_LEAF_SIZE
        vertices[step] = original_vertices[pivot]
        keys[pivot] = _ELIMINATED_KEY
        remaining = clique = leaf_bits[pivot] & ~(1 << pivot)
        while remaining:
            index = _count_bits((remaining & -remaining) - 1)  # the lowest set bit
            remaining &= remaining - 1
            leaf_bits[index] = (leaf_bits[index] | clique) & ~(1 << pivot)
            halo_bits[index] |= halo_bits[pivot]
            degree = _count_bits(leaf_bits[index]) + _count_bits(halo_bits[index])
            keys[index] = degree * _MAX_LEAF_SIZE + index

"""Edge lists: which columns hold the nodes and the weights, and whether nodes are indices."""

import re
import unicodedata
from collections import defaultdict
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from meshkernels.arrays import Array
from meshkernels.errors import InputError
from meshkernels.io import columns
from meshkernels.io.columns import format_names, match_columns, matches_pattern, select_columns
from meshkernels.io.table import NUMBER, Table

# Integers are labels where, as indices, they would need more nodes than both of these limits.
_MAX_INDICES_PER_NODE, _MAX_SPARSE_INDEX = 10, 100_000
_NUMERIC_ATTRIBUTE = r"'({})': (?:np\.\w+\()?([-+]?(?:\d|nan|inf)[^,}})]*)"


class EdgeList(NamedTuple):
    """The arguments of `Graph.from_edges` of the same names."""

    edges: Array
    weights: Array | None
    nodes: list[str] | list[int] | None
    used: Array | None


def replace_attributes(text: str, weight: str | None) -> str:
    """Replace NetworkX's dictionaries, as in `0 1 {'weight': 2}`, with a column of weights."""
    keys = sorted({key for key, _ in re.findall(_NUMERIC_ATTRIBUTE.format("[^']*"), text)})
    key = weight or ("weight" if "weight" in keys or not keys else None)
    if key is None or weight not in (None, "none", *keys):
        raise InputError(
            f"the edges' numeric attributes are {format_names(keys) or 'none'}; "
            "choose the weight among them, or none, with --weight (weight=)"
        )
    if key not in keys:
        return re.sub(r"[ \t,;]\{.*\}", "", text)
    text = re.sub(rf"\{{.*?{_NUMERIC_ATTRIBUTE.format(re.escape(key))}.*\}}", r"\2", text)
    # As in NetworkX, an edge without the attribute has weight 1.
    return re.sub(r"\{.*\}", "1", text)


def parse_edges(
    table: Table, selectors: list[str], weight: str | None, decimal: str | None
) -> tuple[EdgeList, dict[str, list[int]]]:
    """Return the edges, and the indices of the columns in each role."""
    names = table.names
    endpoints = select_columns(names, selectors) or match_columns(names, columns.ENDPOINTS)
    if not endpoints and (len(names) < 2 or (len(names) > 2 and not table.has_numbers(2))):
        raise InputError(
            f"expected two nodes and perhaps a weight on each line, but got {format_names(names)}; "
            "name the nodes' columns with --endpoints (endpoints=)"
        )
    endpoints = endpoints or [0, 1]
    weight_columns = _select_weight(table, endpoints, weight)
    weights = None
    for column in weight_columns:
        weights = table.parse_numbers(column, decimal or table.detect_decimal_mark([column]))
        table.check_rows(weights >= 0, column, "a weight must be a number, zero or more")
    roles = {"endpoints": endpoints, "weight": weight_columns}

    sources, targets = map(table.parse_integers, endpoints)
    if sources is None or targets is None:
        edges, labels = _index_labels(table, endpoints)
        if not selectors:
            _check_labels(table, endpoints, edges, labels)
        return EdgeList(edges, weights, labels, None), roles
    integers = np.column_stack([sources, targets])
    size = int(integers.max()) + 1
    if size <= max(_MAX_SPARSE_INDEX, _MAX_INDICES_PER_NODE * integers.size):
        used = np.bincount(integers.ravel()) > 0
        if size <= max(_MAX_SPARSE_INDEX, _MAX_INDICES_PER_NODE * int(used.sum())):
            return EdgeList(integers, weights, None, used), roles
    nodes, edges = np.unique(integers, return_inverse=True)
    return EdgeList(edges, weights, nodes.tolist(), None), roles


def _select_weight(table: Table, endpoints: list[int], weight: str | None) -> list[int]:
    names = table.names
    if weight is not None:
        return [] if weight == "none" else select_columns(names, [str(weight)])
    numeric = [i for i in range(len(names)) if i not in endpoints and table.has_numbers(i)]
    if table.header is None and len(names) == 3 and endpoints == [0, 1]:
        return numeric
    named = [i for i, name in enumerate(names) if matches_pattern(name, columns.WEIGHT)]
    if len(named) == 1:
        return named
    candidates = [
        i
        for i in numeric
        if not (matches_pattern(names[i], columns.ROW_NUMBER) and table.has_identifiers(i))
    ]
    if candidates:
        raise InputError(
            f"{format_names([names[i] for i in candidates])} may or may not hold the edges' "
            "weights; choose a column, or none, with --weight (weight=)"
        )
    return []


def _index_labels(table: Table, endpoints: list[int]) -> tuple[Array, list[str]]:
    """Number the labels in order of first appearance."""
    cells = chain.from_iterable(zip(*map(table.get_labels, endpoints), strict=True))
    label_indices: dict[str, int] = defaultdict(count().__next__)
    edges = np.fromiter(map(label_indices.__getitem__, cells), np.int64).reshape(-1, 2)
    for column, indices in zip(endpoints, edges.T, strict=True):
        table.check_rows(indices != label_indices.get("", -1), column, "expected a node")
    return edges, list(label_indices)


def _check_labels(table: Table, endpoints: list[int], edges: Array, labels: list[str]) -> None:
    """Reject labels that may be mistyped, or be coordinates or an unknown header."""
    text = "\0".join(["", *labels, ""])
    if 2 * len(re.findall(rf"\0(?:{NUMBER.pattern})(?=\0)", text)) > len(labels):
        is_integer = np.array([label.isdecimal() for label in labels])
        expectation = "expected a node index from 0 (--endpoints, or endpoints=, allows any label)"
        for column, indices in zip(endpoints, edges.T, strict=True):
            table.check_rows(is_integer[indices], column, expectation)
    folded_text = unicodedata.normalize("NFKC", text).casefold().replace(".\0", "\0")
    if folded_text != text:
        spellings: dict[str, str] = {}
        for label, key in zip(labels, folded_text[1:-1].split("\0"), strict=True):
            if len(key) > 1 and spellings.setdefault(key, label) != label:
                raise InputError(
                    f"the nodes {spellings[key]!r} and {label!r} may be one; spell them alike, or "
                    "keep them apart by naming the nodes' columns with --endpoints (endpoints=)"
                )
    if table.header is None:
        first_row = [labels[index] for index in edges[0]]
        is_ambiguous = len(edges) > 1 and not np.isin(edges[1:], edges[0]).any()
    else:
        first_row = [table.header[column] for column in endpoints]
        is_ambiguous = any(len(name) == 1 and name in labels for name in first_row)
    if is_ambiguous:
        raise InputError(
            f"the first row, {format_names(first_row)}, may be a header or an edge; pass "
            "--endpoints (endpoints=) with these names if it is a header, or with 1,2 if not"
        )

"""Which columns of a table of observations hold the positions, the values and their errors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from meshkernels.errors import InputError
from meshkernels.io import columns
from meshkernels.io.columns import format_names, match_columns, matches_pattern, select_columns
from meshkernels.io.table import Table
from meshkernels.spaces.base import Space
from meshkernels.spaces.embedded import EmbeddedSpace
from meshkernels.spaces.graph import Graph

type Roles = dict[str, list[int]]
"""The indices of the columns in each role."""


@dataclass(frozen=True)
class Selection:
    """The columns that a user selected for each role, by name or by number from 1."""

    value: Sequence[str] = ()
    error: Sequence[str] = ()
    position: Sequence[str] = ()
    normal: Sequence[str] = ()
    lonlat: bool = False

    def __post_init__(self) -> None:
        if len(self.position) not in ((0, 2) if self.lonlat else (0, 1, 2, 3)):
            expected = "longitude and latitude" if self.lonlat else "one, two or three columns"
            raise InputError(f"position must name {expected}; got {self.position}")
        if len(self.normal) not in (0, 3) and "none" not in self.normal:
            raise InputError(f"normal must name three columns, or be 'none'; got {self.normal}")
        if len(self.error) not in (0, 1, len(self.value)):
            raise InputError(f"error must name one column, or one for each value; got {self.error}")


def is_header(selection: Selection, names: list[str]) -> bool:
    """Whether a row names the position columns."""
    if selection.position and not selection.position[0].isdecimal():
        return columns.are_named(names, selection.position)
    return sum(map(bool, names)) > 1 and bool(_match_position(names, selection.lonlat))


def _match_position(names: list[str], lonlat: bool) -> list[int]:
    choices = [columns.LONLAT] if lonlat else [columns.AXES, columns.VERTEX, columns.AXES[:2]]
    return next(filter(None, (match_columns(names, patterns) for patterns in choices)), [])


def assign_roles(table: Table, selection: Selection, space: Space | None) -> list[Roles]:
    """Return the roles for each value column. An ambiguous table is an error."""
    names = table.names
    values = select_columns(names, selection.value)
    errors = [[] if name == "none" else select_columns(names, [name]) for name in selection.error]
    if table.header is None and not (selection.position or selection.lonlat):
        names = _infer_names(table, space)
    position = select_columns(table.names, selection.position)
    position = position or _match_position(names, selection.lonlat)
    is_planar = isinstance(space, EmbeddedSpace) and space.is_planar
    if is_planar and len(position) == 3 and position[2] in values:
        position.pop()
    if not position:
        expected = "lon and lat" if selection.lonlat else "x, y and z, nor one named vertex,"
        raise InputError(
            f"the table has no columns {expected} among {format_names(names)}; "
            "name them with --position (position=)"
        )
    if len(position) == 2 and isinstance(space, EmbeddedSpace) and not is_planar:
        raise InputError(
            f"the position has two columns, {format_names([names[i] for i in position])}, but the "
            "scan is not flat; name three columns, or one of vertices, with --position"
        )
    normal = match_columns(names, columns.NORMALS)
    if len(selection.normal) == 3:
        normal = select_columns(names, selection.normal)
    excluded = {*position, *normal, *match_columns(names, columns.AXES[:2])}
    excluded.update(match_columns(names, columns.VERTEX), *errors)
    numeric = [i for i in range(len(names)) if i not in excluded and table.has_numbers(i)]
    values = values or [_infer_value(table, names, numeric, position)]
    if len(position) != 3 or "none" in selection.normal or set(normal) & set(values):
        normal = []
    if not errors:
        errors = [_infer_error(names, numeric, value, values) for value in values]
    if len(errors) == 1:
        errors *= len(values)
    used = {*position, *normal, *values}.union(*errors)
    ignored = sorted(set(range(len(names))) - used)
    return [
        {
            "position": position,
            "value": [value],
            "error": error,
            "normal": normal,
            "ignored": ignored,
        }
        for value, error in zip(values, errors, strict=True)
    ]


def _infer_names(table: Table, space: Space | None) -> list[str]:
    """Without a header, the order is position, value, error, if the cells allow only one split."""
    width = len(table.names)
    has_indices = table.parse_integers(0) is not None
    if width == 2 or (width == 3 and isinstance(space, Graph)):
        return ["vertex", "value", "error"][:width]
    if width == 3 and not has_indices:
        return ["x", "y", "value"]
    if width == 3 and isinstance(space, EmbeddedSpace) and not space.is_planar:
        has_repeats = len(set(table.get_cells(0))) < len(table.line_numbers)
        if not has_repeats and table.parse_integers(1) is None:
            return ["vertex", "value", "error"]
    if (width == 4 and not table.has_identifiers(0)) or (width == 5 and not has_indices):
        return ["x", "y", "z", "value", "error"][:width]
    cause = ", and the first may hold coordinates or indices" if has_indices else ""
    raise InputError(
        f"the table's {width} columns have no names{cause}; add a header such as x,y,z,value, "
        "or give their numbers with --position and --value (position=, value=)"
    )


def _find_error_subject(names: list[str], column: int) -> list[str] | None:
    """The words that remain of a name such as "depth_error" or "sd_depth"; None for other names."""
    name = " ".join(columns.split_name(names[column]))
    match = re.fullmatch(rf"(?P<before>.*? )??({columns.ERROR})(?P<after> .*)?", name)
    if match is None:
        return None
    words = columns.split_name(f"{match['before'] or ''} {match['after'] or ''}")
    return [] if matches_pattern(" ".join(words), columns.VALUE) else words


def _infer_value(table: Table, names: list[str], numeric: list[int], position: list[int]) -> int:
    all_words = [columns.split_name(name) for name in names]
    row_numbers = [
        i
        for i in numeric
        if (all_words[i][-1:] == ["id"] and table.parse_integers(i) is not None)
        or (matches_pattern(names[i], columns.ROW_NUMBER) and table.has_identifiers(i))
    ]
    errors = [i for i in numeric if _find_error_subject(names, i) in [[], *all_words]]
    candidates = [i for i in numeric if i not in row_numbers + errors]
    generic_errors = [i for i in errors if _find_error_subject(names, i) == []]
    named = [i for i in candidates if matches_pattern(names[i], columns.VALUE)]
    if len(named) == 1:
        return named[0]
    if len(candidates) == 1:
        # Row numbers under an unknown name come first, or stand beside a field named "error".
        is_suspect = bool(generic_errors) or candidates[0] < min(position)
        if not (is_suspect and table.has_identifiers(candidates[0])):
            return candidates[0]
        candidates += generic_errors
    # A lone column named "error" is the field itself, such as a deviation from a CAD model,
    # unless it follows a column that may have been meant for the values.
    if not candidates and len(generic_errors) == 1 and generic_errors[0] <= max(position) + 1:
        return generic_errors[0]
    listed = format_names([names[i] for i in candidates] or names)
    cause = "several columns could" if len(candidates) > 1 else "no column of numbers is certain to"
    raise InputError(f"{cause} hold the values ({listed}); choose one with --value (value=)")


def _infer_error(names: list[str], numeric: list[int], value: int, values: list[int]) -> list[int]:
    all_words = [columns.split_name(name) for name in names]
    subjects = {i: _find_error_subject(names, i) for i in numeric if i not in values}
    specific = [i for i, words in subjects.items() if words == all_words[value] != []]
    generic = [i for i, words in subjects.items() if words == []]
    # "form_error" may belong to the values, or be a field of its own.
    unmatched = [i for i, words in subjects.items() if words and words not in all_words]
    candidates = specific or generic or unmatched
    is_relative = any("%" in names[i] and "%" not in names[value] for i in candidates)
    is_certain = len(candidates) == 1 and bool(specific or (generic and len(values) == 1))
    if not candidates or (is_certain and not is_relative):
        return candidates
    raise InputError(
        f"{format_names([names[i] for i in candidates])} may or may not hold the standard errors "
        f"of {names[value]!r}, in its units; choose a column, or none, with --error (error=)"
    )

"""Matching column names. A name matches as a whole, apart from its case, unit and punctuation."""

import re
import unicodedata
from collections.abc import Sequence

from meshkernels.errors import InputError

_UNITS = {"mm", "cm", "m", "km", "um", "μm", "nm", "in", "inch", "ft"}
_POSITION = "(?:pos|position|coords?|coordinate|points?|loc)"
_DEGREES = rf"(?:{_POSITION}|deg|degrees?|decimal|dd|east|north|e|n)"
_NUMBERING = "(?:id|index|idx|number|no|nr|num)"
_NODE = "(?:vertex|vertices|vert|vtx|vid|node)"
_RECORD = rf"(?:{_NODE}|row|point|pt|site|station|sample|probe|sensor|reading|measurement|edge)"

# For each role, a pattern for each of its columns, over the name's words with spaces between them.
AXES = [rf"({_POSITION} )?{a}( {_POSITION})?|points {i}" for i, a in enumerate("xyz")]
LONLAT = [
    rf"({_DEGREES} )*({name})( {_DEGREES})*" for name in ("lon|long|lng|longitude", "lat|latitude")
]
NORMALS = [rf"n(ormals?)? ?{a}|{a} normal|normals {i}" for i, a in enumerate("xyz")]
VERTEX = [rf"{_NODE}( ?{_NUMBERING}| name| label)?"]
ENDPOINTS = [
    rf"({words})( ?node)?( ?{_NUMBERING})?|(node|vertex|id) ?{number}"
    for number, words in ((1, "source|src|from|u"), (2, "target|dst|to|v"))
]
WEIGHT = "(edge )?weights?|w"
VALUE = "values?|val|readings?|measurement"
ERROR = "(standard |std )?(errors?|err)|(standard|std|st) ?(deviation|dev)|std|sd|se|sem|stderr"
ERROR += "|sigma|uncertainty"
ROW_NUMBER = rf"|unnamed( \d+)?|{_NUMBERING}|{_RECORD}( ?{_NUMBERING})?"


def split_name(name: str) -> list[str]:
    """Return the lower-case words of a column's name, without its unit."""
    name = re.sub(r"[(\[].*", "", unicodedata.normalize("NFKC", name), flags=re.DOTALL)
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    while len(words) > 1 and words[-1] in _UNITS:
        words.pop()
    return words


def matches_pattern(name: str, pattern: str) -> bool:
    """Whether the whole of `name` matches one of the patterns above."""
    return re.fullmatch(pattern, " ".join(split_name(name))) is not None


def match_columns(names: list[str], patterns: list[str]) -> list[int]:
    """Return the index of each pattern's column, or no indices unless each has exactly one."""
    matches = [[i for i, name in enumerate(names) if matches_pattern(name, p)] for p in patterns]
    return [indices[0] for indices in matches] if all(len(m) == 1 for m in matches) else []


def list_selectors(selectors: str | Sequence[str] | None) -> list[str]:
    """Return one name or number, or several, or none, as a list of strings."""
    if isinstance(selectors, str | int):
        return [str(selectors)]
    return [] if selectors is None else [str(selector) for selector in selectors]


def are_named(names: list[str], selectors: Sequence[str]) -> bool:
    """Whether the `selectors` are names, not numbers, and all of them are among `names`."""
    return bool(selectors) and all(not s.isdecimal() and _search(names, s) for s in selectors)


def select_columns(names: list[str], selectors: Sequence[str]) -> list[int]:
    """Return the index of each column that a user gave by name, or by number from 1."""
    columns = []
    for selector in map(str.strip, selectors):
        indices = _search(names, selector)
        if not indices and selector.isdecimal() and 1 <= int(selector) <= len(names):
            indices = [int(selector) - 1]
        if len(indices) != 1:
            raise InputError(
                f"{len(indices)} columns are named {selector!r}, among {format_names(names)}"
            )
        if indices[0] in columns:
            raise InputError(f"the column {selector!r} is selected twice")
        columns += indices
    return columns


def _search(names: list[str], selector: str) -> list[int]:
    exact = [index for index, name in enumerate(names) if name == selector]
    words = split_name(selector)
    return exact or [index for index, name in enumerate(names) if split_name(name) == words != []]


def format_names(names: list[str]) -> str:
    """Quote the first few `names` for an error message."""
    return ", ".join(repr(name[:40]) for name in names[:20])

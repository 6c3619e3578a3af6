"""The options for a SCAN that is a text table, and the report of each column's role."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import click


def split_columns(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    """Convert an option's "a,b,c" to a tuple."""
    return tuple(value.split(",")) if value else ()


def scan_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass them as `load_options`, keyed by the parameters of `load`."""

    @click.option(
        "--coordinates",
        metavar="COLUMNS",
        callback=split_columns,
        help="If SCAN is a table of points, their three columns, as in 2,3,4.",
    )
    @click.option(
        "--endpoints",
        metavar="COLUMNS",
        callback=split_columns,
        help="If SCAN is a table of edges, their two columns of nodes.",
    )
    @click.option("--weight", metavar="COLUMN", help="The column of edge weights, or 'none'.")
    @click.option(
        "--scan-decimal", type=click.Choice([".", ","]), help="SCAN's decimal mark, if ambiguous."
    )
    @wraps(command)
    def run_command(**options: Any) -> None:
        load_options = {name: options.pop(name) for name in ("coordinates", "endpoints", "weight")}
        load_options["decimal"] = options.pop("scan_decimal")
        command(load_options=load_options, **options)

    return run_command


def format_roles(columns: Mapping[str, list[str]]) -> str:
    """Format the names of the columns in each role as one line."""
    return "; ".join(
        f"{role}: {', '.join(name or '(unnamed)' for name in names)}"
        for role, names in columns.items()
        if names
    )


def report_scan_columns(space: Any, report: dict[str, Any], rows: list[tuple[str, str]]) -> None:
    """Add the columns' roles to a `report` and its `rows`, if `space` was read from a table."""
    if columns := getattr(space, "source_columns", None):
        report["scan_columns"] = columns
        rows.insert(0, ("scan columns", format_roles(columns)))

"""`meshkernels info`."""

from pathlib import Path
from typing import Any

import click

from meshkernels.cli.console import FILE_PATH, json_option, print_report, report_progress
from meshkernels.cli.table_options import report_scan_columns, scan_table_options

# For the keys of `describe()` that are not standard terms.
_LABELS = {
    "diagonal": "bounding box diagonal",
    "rims": "boundary loops",
    "rim_points": "boundary points",
}


@click.command()
@click.argument("scan", type=FILE_PATH)
@json_option
@scan_table_options
def info(scan: Path, as_json: bool, load_options: dict[str, Any]) -> None:
    """Report the size, area and defects of SCAN.

    Lengths are in the scan's own units. None of the defects needs repair before a fit.
    """
    from meshkernels.io.files import load

    with report_progress(quiet=False):
        space = load(scan, **load_options)
        description = space.describe()
    rows = []
    for name, value in description.items():
        label = _LABELS.get(name, name.replace("_", " "))
        rows.append((label, f"{value:,}" if isinstance(value, int) else f"{value:,.6g}"))
    rows.append(("data", ", ".join(space.data) or "none"))
    report = {**description, "data": list(space.data)}
    if face_array_names := list(getattr(space, "face_data", {})):
        rows.append(("face data", ", ".join(face_array_names)))
        report["face_data"] = face_array_names
    report_scan_columns(space, report, rows)
    print_report(report, rows, as_json)

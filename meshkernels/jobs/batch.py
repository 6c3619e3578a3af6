"""The main job for each row of a manifest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from meshkernels.errors import FileError, InputError
from meshkernels.io.atomic import check_output, make_directory
from meshkernels.io.formats.csv import save_rows
from meshkernels.io.manifest import read_manifest
from meshkernels.jobs.interpolate import interpolate
from meshkernels.jobs.interpolate_options import GLOBE, Options
from meshkernels.jobs.result_cache import run_cached
from meshkernels.parallel.processes import Workers

SUMMARY_FILENAME = "summary.csv"
_SUMMARY_KEYS = re.compile(
    r"skipped|kernel|likelihood|transform|(nu|lengthscale|variance)(_\d)?|noise_std|mean"
    r"|(leave_one_out|held_out)_\w+"
)


@dataclass(frozen=True)
class Task:
    """One row of a manifest. Its paths are absolute, as a worker may run in another directory."""

    scan_path: Path
    observations_path: Path
    output_path: Path
    options: Options

    @property
    def input_paths(self) -> list[Path]:
        """The files that the task may read."""
        return [self.scan_path, self.observations_path, *self.options.map_paths]

    @property
    def output_paths(self) -> list[Path]:
        """The cached report, and then the results."""
        report_path = self.output_path.with_name(f"{self.output_path.name}.json")
        return [report_path, self.output_path, *filter(None, [self.options.model])]

    def __call__(self) -> tuple[dict[str, Any], bool]:
        """Return the report, and whether it came from the cache."""
        report_path, *result_paths = self.output_paths
        for path in result_paths:
            make_directory(path.parent)
        settings = repr(self.options)
        return run_cached(report_path, self._run_job, settings, self.input_paths, result_paths)

    def _run_job(self) -> dict[str, Any]:
        result = interpolate(self.scan_path, self.observations_path, self.output_path, self.options)
        return result.make_report()


def interpolate_all(
    manifest: Path,
    output_directory: Path,
    options: Options,
    workers: Workers,
    on_error: Callable[[str, list[Path]], None],
) -> list[dict[str, Any]]:
    """Write each row's result and a summary to `output_directory`, and return the summary's rows.

    If a row fails, `on_error` gets the message and the row's paths, and the other rows still run.
    """
    rows = read_manifest(manifest)
    line_numbers = list(rows)
    tasks = [_make_task(row, manifest.parent, output_directory, options) for row in rows.values()]
    summary_path = output_directory / SUMMARY_FILENAME
    _check_path_conflicts(manifest, summary_path, dict(zip(line_numbers, tasks, strict=True)))
    make_directory(output_directory)
    check_output(summary_path)
    summary = [
        {"scan": row["scan"][0], "readings": row["readings"][0], "output": str(task.output_path)}
        for row, task in zip(rows.values(), tasks, strict=True)
    ]
    for index, outcome in workers.run(tasks, "Scans"):
        if isinstance(outcome, Exception):
            cause = str(outcome) if isinstance(outcome, InputError) else repr(outcome)
            summary[index] |= {"status": "failed", "error": cause}
            paths = tasks[index].input_paths + tasks[index].output_paths
            on_error(f"{manifest}, line {line_numbers[index]}: {cause}", paths)
        else:
            report, is_cached = outcome
            summary[index] |= {"status": "kept" if is_cached else "done", **_summarize_fit(report)}
    save_rows(summary_path, summary)
    return summary


def _resolve_path(name: str, directory: Path) -> Path:
    return (directory / Path(name).expanduser()).absolute()


def _make_task(
    row: dict[str, list[str]], input_directory: Path, output_directory: Path, options: Options
) -> Task:
    def resolve_arrays(column: str) -> tuple[str, ...]:
        """Return the row's arrays, or else the option's. A name that is no file is unchanged."""
        names = row.get(column, getattr(options, column) or ())
        if isinstance(names, str):
            names = [names]
        directory = input_directory if column in row else Path()
        paths = [_resolve_path(name, directory) for name in names]
        return tuple(
            str(path) if path.is_file() else name for name, path in zip(names, paths, strict=True)
        )

    [scan_name] = row["scan"]
    [observations_name] = row["readings"]
    stem = re.sub(r"(?i)\.(csv|tsv|txt|xlsx)$", "", observations_name)
    default_output_name = re.sub(r"[/\\:]+", "_", stem).strip("._") + ".vtp"
    row_options = replace(
        options,
        mask=next(iter(resolve_arrays("mask")), None),
        stretch=next(iter(resolve_arrays("stretch")), None),
        covariate=resolve_arrays("covariate"),
        region=resolve_arrays("region"),
        truth=resolve_arrays("truth"),
        model=_resolve_path(row["model"][0], output_directory) if "model" in row else None,
    )
    return Task(
        Path(GLOBE) if scan_name == GLOBE else _resolve_path(scan_name, input_directory),
        _resolve_path(observations_name, input_directory),
        _resolve_path(row.get("output", [default_output_name])[0], output_directory),
        row_options,
    )


def _check_path_conflicts(manifest: Path, summary_path: Path, tasks: dict[int, Task]) -> None:
    """Raise if an output is also an input or another output, on a case-insensitive file system."""

    def normalize_path(path: Path) -> str:
        return str(path.resolve()).casefold()

    roles = {
        normalize_path(path): "an input" for task in tasks.values() for path in task.input_paths
    }
    roles[normalize_path(manifest)] = "the manifest"
    if role := roles.get(normalize_path(summary_path)):
        raise FileError(f"{summary_path} is {role}; pass another directory as --output")
    roles[normalize_path(summary_path)] = "the summary"
    for line_number, task in tasks.items():
        for path in reversed(task.output_paths):
            if role := roles.get(normalize_path(path)):
                raise FileError(
                    f"{manifest}, line {line_number}: {path} is {role}; "
                    "give the row another file name in the column 'output'"
                )
            roles[normalize_path(path)] = f"also written by line {line_number}"


def _summarize_fit(report: dict[str, Any]) -> dict[str, Any]:
    """Return the columns of the summary that come from a row's `report`."""
    if "fits" in report:
        return {
            f"{fit['value']} {name}": value
            for fit in report["fits"]
            for name, value in _summarize_fit(fit).items()
        }
    columns = {"used": report["readings"]}
    columns |= {name: value for name, value in report.items() if _SUMMARY_KEYS.fullmatch(name)}
    if factor_range := report["local_variance"]:
        columns["min_local_variance"], columns["max_local_variance"] = factor_range
    if lines := report["threshold_outlier_lines"]:
        columns["threshold_outlier_lines"] = " ".join(map(str, lines))
    for region, estimates in report["regions"].items():
        name = Path(region).name if Path(region).is_absolute() else region
        columns |= {f"{name} {key}": estimates["average"][key] for key in ("mean", "std")}
    return columns

"""The result of the main job, as output arrays, a report and a scene."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from meshkernels.arrays import Array
from meshkernels.gp.diagnostics import Scores, compute_variogram
from meshkernels.io.mesh_data import make_unique_name
from meshkernels.jobs.interpolate_fit import ColumnFit
from meshkernels.jobs.output_domain import OutputDomain
from meshkernels.spaces.base import Space
from meshkernels.spaces.discrete import DiscreteSpace
from meshkernels.viz.scene import Panel, Scene, compute_value_range, make_ratio_panel


@dataclass(frozen=True)
class ColumnResult:
    """A fit, its per-target `fields`, region means and suggested points, and held-out scores."""

    fit: ColumnFit
    fields: dict[str, Array]
    summaries: dict[str, Any]
    held_out_scores: Scores | None


@dataclass(frozen=True)
class InterpolationResult:
    """A finished job."""

    space: Space
    domain: OutputDomain
    columns: list[ColumnResult]
    level: float
    """The probability of the credible intervals."""

    @property
    def fields(self) -> dict[str, Array]:
        """The output arrays. With several value columns, each name starts with the column's."""
        if len(self.columns) == 1:
            return self.columns[0].fields
        fields: dict[str, Array] = {}
        for column in self.columns:
            prefix = column.fit.observations.table.name
            for name, values in column.fields.items():
                fields[make_unique_name(f"{prefix}_{name}", fields)] = values
        return fields

    def make_report(self) -> dict[str, Any]:
        """Describe the output and the fit; or with several value columns, each of the `fits`."""
        report = {
            "vertices": self.domain.output_count,
            "grid": self.domain.grid.describe() if self.domain.grid else None,
            "fields": list(self.fields),
            "level": self.level,
        }
        fits = [
            self._describe_fit(column.fit) | _describe_column(column) for column in self.columns
        ]
        return fits[0] | report if len(fits) == 1 else {"fits": fits, **report}

    def _describe_fit(self, fit: ColumnFit) -> dict[str, Any]:
        process = fit.process
        table = fit.observations.table
        fitted_space = process.kernel_.space
        is_used = process.model_.observations.row_indices >= 0
        is_refined = isinstance(fitted_space, DiscreteSpace) and fitted_space is not self.space
        refined_count = len(fitted_space.locate()) if is_refined else 0
        report = {
            "value": table.name,
            "columns": table.columns,
            "refined_vertices": refined_count or None,
            "is_output_refined": 0 < refined_count <= self.domain.output_count,
            "readings": process.n_readings_,
            "skipped": table.skipped + process.n_skipped_,
            "nodata": table.nodata_count,
            "far_lines": fit.observations.far_lines,
            "repeated": process.n_repeated_,
            "with_errors": table.errors is not None,
            "with_normals": table.normals is not None,
            "largest_distance": float(np.nanmax(fit.observations.sites.distances)),
            "engine": process.engine_,
            "kernel": fit.kernel_name,
            "log_evidence": fit.log_evidence,
            "likelihood": process.likelihood_,
            "transform": process.transform_,
            **_add_first_part_aliases(process.kernel_.parameters()),
            "noise_std": process.noise_std_,
            "standard_errors": _add_first_part_aliases(process.standard_errors_),
            "mean": process.mean_,
            "coefficients": process.coefficients_.tolist(),
            "coefficient_errors": process.coefficient_errors_.tolist(),
            "log_marginal_likelihood": process.log_marginal_likelihood_,
            "readings_std": float(np.std(table.values[is_used])),
            "outlier_lines": [],
            "threshold_outlier_lines": fit.threshold_outlier_lines,
            "is_map": table.lines is table.points,
        }
        leave_one_out = fit.leave_one_out
        report |= _describe_scores("leave_one_out", leave_one_out.scores if leave_one_out else None)
        report["leave_one_out_local_coverage"] = leave_one_out and leave_one_out.local_coverage
        if leave_one_out:
            report["outlier_lines"] = table.lines[process.outliers()].tolist()
        return report

    def plot_diagnostics(self, path: Path) -> None:
        """Write the figure of each column's calibration, residuals and variogram."""
        from meshkernels.viz.charts import save_chart
        from meshkernels.viz.diagnostics import FitDiagnostics, plot_diagnostics

        fits = []
        for column in self.columns:
            model = column.fit.process.model_
            fits.append(
                FitDiagnostics(
                    column.fit.observations.table.name,
                    column.fit.leave_one_out,
                    compute_variogram(model),
                    self.domain.distance_label,
                    self.domain.make_map_geometry(model.observations.sites),
                )
            )
        save_chart(plot_diagnostics(fits), path)

    def make_scene(self) -> Scene:
        """Show each column's observations, its mean on the same color scale, and its `std`."""
        panels = []
        for column in self.columns:
            table = column.fit.observations.table
            sites = column.fit.observations.sites
            vertices, faces, markers = self.domain.make_display_geometry(sites)
            is_shown = sites.valid & ~np.isnan(markers[:, 0])
            values = table.values[is_shown]
            fields = column.fields
            limits = compute_value_range(np.concatenate([values, fields["mean"]]))
            title = f"{table.name}: {len(values):,} observations"
            prefix = f"{table.name}: " if len(self.columns) > 1 else ""
            panels += [
                Panel(title, None, markers[is_shown], values, limits=limits),
                Panel(f"{prefix}mean", fields["mean"], limits=limits),
                Panel(f"{prefix}standard deviation", fields["std"], colormap="magma"),
            ]
            if "probability" in fields:
                title = f"{prefix}probability"
                panels.append(
                    Panel(title, fields["probability"], colormap="cividis", limits=(0, 1))
                )
            if "local_variance" in fields:
                panels.append(make_ratio_panel(f"{prefix}local variance", fields["local_variance"]))
        return Scene(vertices, faces, panels)


def _add_first_part_aliases(values: dict[str, Any]) -> dict[str, Any]:
    """Give a sum's `nu_1` as `nu` too, and so on, so that every fit's report has those keys."""
    return {name.removesuffix("_1"): value for name, value in values.items()} | values


def _describe_column(column: ColumnResult) -> dict[str, Any]:
    factors = column.fields.get("local_variance")
    report = {
        "local_variance": None if factors is None else list(compute_value_range(factors)),
        **column.summaries,
    }
    if scores := column.held_out_scores:
        report |= {"held_out_vertices": scores.value_count, **_describe_scores("held_out", scores)}
    return report


def _describe_scores(prefix: str, scores: Scores | None) -> dict[str, float | None]:
    names = "rmse", "crps", "coverage"
    return {f"{prefix}_{name}": getattr(scores, name) if scores else None for name in names}

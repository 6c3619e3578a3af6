"""The contents of an image, independent of the renderer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from meshkernels.arrays import Array

SURFACE_COLOR = "#d9d9d9"
VIEW_RADIUS = 1.06
"""Half the width of a view, in coordinates in which the surface spans ±1."""


@dataclass(frozen=True)
class Panel:
    """One view of the surface, colored by `values`, with `markers` of shape (n, 3)."""

    title: str
    values: Array | None = None
    markers: Array | None = None
    marker_values: Array | None = None
    colormap: str = "viridis"
    limits: tuple[float, float] | None = None
    has_nodal_lines: bool = False
    is_categorical: bool = False
    """Whether the values are class indices, which get distinct colors."""
    is_logarithmic: bool = False
    """Whether the color scale is logarithmic, which needs positive `limits`."""

    @property
    def colormap_name(self) -> str:
        """The name of the Matplotlib colormap."""
        return "tab20" if self.is_categorical else self.colormap

    @property
    def color_values(self) -> Array | None:
        """The colormap's input. Classes get the ten saturated colors before the ten pale ones."""
        if self.values is None or not self.is_categorical:
            return self.values
        return 2 * (self.values % 10) + self.values // 10 % 2

    @property
    def has_colorbar(self) -> bool:
        """Whether the panel needs a colorbar."""
        has_values = self.values is not None or self.marker_values is not None
        return has_values and not self.is_categorical

    @property
    def color_range(self) -> tuple[float, float]:
        """The limits of the colorbar, which differ even for a constant field."""
        if self.is_categorical:
            return -0.5, 19.5
        values = self.marker_values if self.values is None else self.values
        lower, upper = self.limits or compute_value_range(values)
        is_constant = upper - lower <= 1e-9 * abs(upper)
        margin = 0.05 * (abs(upper) or 1) if is_constant else 0
        return lower - margin, upper + margin


def make_mode_panel(title: str, values: Array, has_nodal_lines: bool = True) -> Panel:
    """Return the panel of an eigenfunction, with a diverging colormap centered on zero."""
    max_magnitude = compute_value_range(np.abs(values))[1] or 1.0
    limits = (-max_magnitude, max_magnitude)
    return Panel(title, values, colormap="RdBu_r", limits=limits, has_nodal_lines=has_nodal_lines)


def make_ratio_panel(title: str, ratios: Array) -> Panel:
    """Return the panel of positive `ratios`, with a logarithmic color scale centered on 1."""
    lower, upper = compute_value_range(ratios)
    limit = max(1 / lower, upper, 2.0)
    return Panel(title, ratios, colormap="PuOr_r", limits=(1 / limit, limit), is_logarithmic=True)


def compute_value_range(values: Array | None) -> tuple[float, float]:
    """Return the minimum and maximum of the finite values, or (0, 1) if there are none."""
    finite = np.zeros(0) if values is None else values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)


@dataclass(frozen=True)
class Scene:
    """Panels of one surface, which is rotated so that its two principal axes face the camera."""

    vertices: Array
    faces: Array
    panels: list[Panel]
    is_grid: bool = False
    """Whether the panels form a grid of small views, of the front only."""

    @cached_property
    def _used_vertices(self) -> Array:
        if not len(self.faces):
            return self.vertices
        face_counts = np.bincount(self.faces.ravel(), minlength=len(self.vertices))
        return self.vertices.compress(face_counts > 0, axis=0)

    @cached_property
    def _view_transform(self) -> tuple[Array, Array]:
        """The center of the view, and its scaled axes as rows."""
        vertices = self._used_vertices
        variances, principal_axes = np.linalg.eigh(np.cov(vertices.T))
        if not np.ptp(vertices[:, 2:], axis=0).any():
            axes = np.eye(3, vertices.shape[1])
        elif len(variances) == 3 and variances[1] > 0.95 * variances[2]:
            # A round shape has no unique principal axis, so it is viewed obliquely from above.
            axes = np.array([[0, 1, 0], [-0.8, 0, 0.6], [0.6, 0, 0.8]])
        else:
            axes = principal_axes.T[::-1][:3]
            axes *= np.sign(axes[np.arange(3), np.abs(axes).argmax(axis=1)])[:, None]
            axes[2] *= np.sign(np.linalg.det(axes[:, :3])) or 1
        rotated = (vertices - vertices[0]) @ axes.T
        center = vertices[0] + (rotated.min(axis=0) + rotated.max(axis=0)) / 2 @ axes
        return center, axes * 2 / np.ptp(rotated, axis=0).max()

    def transform_points(self, points: Array) -> Array:
        """Return view coordinates (right, up, toward the camera), within ±1 on the surface."""
        center, axes = self._view_transform
        return (points - center) @ axes.T

    @property
    def sides(self) -> tuple[int, ...]:
        """The front (1) and the back (-1), or only the front of a planar surface."""
        return (1, -1) if np.ptp(self.transform_points(self.vertices)[:, 2]) > 1e-6 else (1,)

    @cached_property
    def views(self) -> list[list[tuple[Panel, int]]]:
        """Rows of panels, each with the side that it is viewed from."""
        if not self.is_grid:
            return [[(panel, side) for panel in self.panels] for side in self.sides]
        column_count = int(np.ceil(np.sqrt(1.2 * self.aspect_ratio * len(self.panels))))
        return [
            [(panel, 1) for panel in self.panels[start : start + column_count]]
            for start in range(0, len(self.panels), column_count)
        ]

    @cached_property
    def aspect_ratio(self) -> float:
        """The height of a panel over its width."""
        half_height = np.abs(self.transform_points(self._used_vertices)[:, 1]).max()
        return float(np.clip(half_height, 0.35, 1))

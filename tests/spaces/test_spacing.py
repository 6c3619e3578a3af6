"""The typical distance between neighboring sites."""

import numpy as np
import pytest

import meshkernels as mk
from meshkernels.spaces.spacing import compute_spacing

PLANE = mk.FlatTorus(np.diag([40.0, 40.0]))


@pytest.mark.parametrize("side_count", [20, 150])
def test_spacing_of_a_grid_is_its_step(side_count):
    points = 0.1 * np.indices((side_count, side_count)).reshape(2, -1).T
    rows = np.vstack([points, points, [[np.nan, np.nan]]])
    assert compute_spacing(PLANE.locate(rows)) == pytest.approx(0.1, rel=1e-4)


def test_spacing_ignores_row_order_and_scales_with_units():
    points = mk.Sphere().sample(21_000, 0)
    expected = 1000 * compute_spacing(mk.Sphere().locate(points))
    assert compute_spacing(mk.Sphere(radius=1000).locate(points[::-1])) == pytest.approx(expected)


def test_spacing_of_fewer_than_four_sites():
    sphere = mk.Sphere()
    assert compute_spacing(sphere.locate(np.eye(3))) == pytest.approx(np.sqrt(2))
    assert compute_spacing(sphere.locate([[0, 0, 1], [0, 0, 1]])) == pytest.approx(np.pi)

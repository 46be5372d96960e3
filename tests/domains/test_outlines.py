import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from shapely import box

from pymc_mrf.domains.outlines import Outlines
from pymc_mrf.domains.windows import Window

SHAPES = gpd.GeoSeries([box(0, 0, 1, 1), box(1, 0, 2, 1), box(5, 0, 6, 1)], index=list("abc"))
HOLED = shapely.Polygon([(0, 0), (0, 4), (5, 0)], [[(1, 1), (1, 2), (2, 1)]]) | box(4, 3, 5, 4)


@pytest.mark.parametrize(
    "form", [SHAPES[::-1], SHAPES[::-1].to_frame(), SHAPES[::-1].__geo_interface__, list(SHAPES)]
)
def test_polygons_are_matched_by_index_by_id_or_by_position(form):
    paths = Outlines.read(form, SHAPES.index).paths(3)
    assert [path.get_extents().x0 for path in paths] == [0, 1, 5]


def test_borders_are_shared_sides_or_else_bars():
    sides, edge = Outlines.read(SHAPES).borders(np.array([[0, 1], [1, 2]]))
    assert edge.tolist() == [0, 1]
    np.testing.assert_allclose(sides.mean(axis=1), [[1, 0.5], [3.5, 0.5]])


def test_a_window_with_a_hole_and_two_parts_agrees_with_shapely():
    window, points = Window(HOLED), np.random.default_rng(0).uniform(-1, 6, (2000, 2))
    points = np.vstack([points, shapely.get_coordinates(HOLED)])
    assert np.array_equal(window.contains(points), shapely.intersects_xy(HOLED, points))
    grid = window.grid((10, 8))
    cells = shapely.box(*(grid.centres - 0.25).T, *(grid.centres + 0.25).T)
    exact = shapely.area(shapely.intersection(cells, HOLED)) / grid.areas
    np.testing.assert_allclose(window.shares(grid), exact, atol=0.07)
    assert window.shares(grid) @ grid.areas == pytest.approx(HOLED.area, rel=0.01)


def test_a_triangle_on_a_rectangles_corners_is_no_rectangle():
    triangle = shapely.Polygon([(0, 0), (0, 0), (1, 0), (0, 1)])
    assert not Window(triangle).contains(np.array([[0.9, 0.9]]))[0]


def test_what_is_no_polygon_is_refused():
    with pytest.raises(TypeError, match="read_file"):
        Outlines.read("map.geojson")
    with pytest.raises(ValueError, match="holds a Point"):
        Outlines.read([shapely.Point(0, 0)])
    with pytest.raises(ValueError, match="a row for each of 2 regions"):
        Outlines.read(list(SHAPES), pd.RangeIndex(2))
    with pytest.raises(ValueError, match="x0 < x1"):
        Window((0, 0, 1, 1))

import matplotlib.pyplot as plt
import numpy as np
import pytest
import shapely

import pymc_mrf as mrf

pytestmark = pytest.mark.filterwarnings("ignore:The chains may not")
QUICK = {"cells": (20, 12), "chains": 1, "draws": 300, "tune": 100, "random_seed": 1}
RECTANGLE = ((0, 2), (0, 1))


def truth(points):
    return 1500 * np.exp(np.sin(3 * points[..., 0]) * points[..., 1] - 1)


def events():
    rng = np.random.default_rng(0)
    points = rng.random((rng.poisson(3000), 2)) * [2, 1]
    return points[1500 * rng.random(len(points)) < truth(points)]


@pytest.fixture(scope="module")
def fit():
    return mrf.fit_intensity(events(), RECTANGLE, **QUICK)


def test_the_band_holds_the_intensity_and_the_count_is_the_datas(fit):
    band, exact = fit.band(fit.cells.centres, ci_prob=0.99), truth(fit.cells.centres)
    assert np.mean((band["lower"] < exact) & (exact < band["upper"])) > 0.9
    count, n = fit.draws.count(), len(events())
    assert count.mean() == pytest.approx(n, abs=np.sqrt(n) / 2)
    assert count.std() == pytest.approx(np.sqrt(n), rel=0.25)
    halves = [fit.draws.count((limits, (-5, 5))) for limits in ((0, 0.73), (0.73, 2))]
    np.testing.assert_allclose(sum(halves), count)
    assert fit.intensity(fit.cells.centres) @ fit.cells.areas == pytest.approx(count.mean())


def test_units_do_not_matter(fit):
    window = 1e6 * np.array(RECTANGLE) + 1e9
    other = mrf.fit_intensity(1e6 * events() + 1e9, window, **QUICK)
    probes = fit.cells.centres
    np.testing.assert_allclose(
        1e12 * other.intensity(1e6 * probes + 1e9), fit.intensity(probes), rtol=0.1
    )


def test_a_polygon_has_no_dip_at_its_border_and_loads(tmp_path):
    window = shapely.Polygon([(0, 0), (2, 0), (0, 1)])
    inside = events()[shapely.contains_xy(window, events())]
    mrf.fit_intensity(inside, window, **QUICK).save(tmp_path / "fit.nc")
    fit, border = mrf.load(tmp_path / "fit.nc"), np.linspace([0, 1], [2, 0], 21)
    assert np.mean(fit.intensity(border) / truth(border)) == pytest.approx(1, abs=0.2)
    assert np.isnan(fit.intensity([1.9, 0.9]))
    np.testing.assert_allclose(fit.draws.count(window), fit.draws.count())
    assert fit.plot().get_viz("figure").axes[0].collections[0].get_array().mask.mean() > 0.45
    plt.close("all")


def test_no_events_give_a_small_count():
    fit = mrf.fit_intensity(np.empty((0, 2)), RECTANGLE, **QUICK)
    assert fit.draws.count().median() < 1
    assert "n = 0" in repr(fit)


def test_events_outside_are_refused():
    with pytest.raises(ValueError, match=r"1 of 2 events lie outside.*\(3.0, 0.0\) at position 1"):
        mrf.fit_intensity([[2, 1], [3, 0]], RECTANGLE)

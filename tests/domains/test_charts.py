import numpy as np
import pytest

from pymc_mrf.domains import hats
from pymc_mrf.domains.charts import CircleChart
from pymc_mrf.fit.charting import circle_chart, plane_chart

OPEN = [-np.inf, np.inf]
SUPPORTS = {"open": [OPEN, OPEN], "x": [[0, 40], OPEN], "y": [OPEN, [0, np.inf]]}
SUPPORTS["both"] = [[0, np.inf], [0, np.inf]]


def skewed_points(sign=1):
    z = np.random.default_rng(0).multivariate_normal(
        [0, 0], [[1, 0.7 * sign], [0.7 * sign, 1]], 500
    )
    return np.exp(z * [0.8, 0.3])


@pytest.mark.parametrize("periodic", [False, True])
def test_hats_keep_each_mass_and_integrate_to_their_shares(periodic):
    heights = hats.heights(hats.midpoints((1000,)), (5,), periodic).toarray()
    shares = hats.shares_below(np.arange(1, 1001) / 1000, 5, periodic)
    np.testing.assert_allclose(heights.cumsum(axis=0) / 1000, shares, atol=1e-12)
    np.testing.assert_allclose(shares[-1], 1)


@pytest.mark.parametrize("support", SUPPORTS)
def test_the_plane_chart_has_its_inverse_and_its_jacobian(support):
    x = skewed_points()
    chart = plane_chart(x, np.transpose(SUPPORTS[support]))
    t, log_jacobian = chart.to_unit(x)
    np.testing.assert_allclose(chart.from_unit(t), x, rtol=1e-8)
    slopes = [(chart.to_unit(x + h)[0] - chart.to_unit(x - h)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(np.linalg.det(np.dstack(slopes)), np.exp(log_jacobian), rtol=1e-5)


@pytest.mark.parametrize("support", SUPPORTS)
@pytest.mark.parametrize("sign", [-1, 1])
def test_shares_below_agree_with_draws(support, sign):
    rng, shape, size = np.random.default_rng(1), (8, 11), 100_000
    chart = plane_chart(skewed_points(sign), np.transpose(SUPPORTS[support]))
    masses = rng.dirichlet(np.ones(88))
    draws = chart.from_unit(hats.draw(masses, shape, size, rng, False))
    limits = np.array([[1, 1], [3, 0.8], [0.5, np.inf], [np.inf, 1.2], [-np.inf, 1], [np.inf] * 2])
    seen = np.all(draws[:, None] <= limits, axis=2).mean(axis=0)
    for inner in (0, 1):
        exact = chart.shares_below(limits, shape, inner) @ masses
        np.testing.assert_allclose(exact, seen, atol=5 * 0.5 / np.sqrt(size))


def test_units_do_not_move_the_points_on_the_chart():
    x, support = skewed_points(), np.transpose(SUPPORTS["open"])
    other = x * [1e-6, 1e6] + [0, 1e9]
    first, second = (plane_chart(v, support).to_unit(v)[0] for v in (x, other))
    np.testing.assert_allclose(first, second, atol=1e-7)


@pytest.mark.parametrize("kind", ["outlier", "cauchy", "lognormal", "ridge"])
def test_the_bulk_stays_resolved(kind):
    rng = np.random.default_rng(2)
    z = rng.normal(size=(1000, 2))
    x = {
        "outlier": np.vstack([z, [1e9, 0]]),
        "cauchy": rng.standard_cauchy((1000, 2)),
        "lognormal": np.exp(2 * z),
        "ridge": z @ [[1, 1], [0, 1e-3]],
    }[kind]
    t, log_jacobian = plane_chart(x, np.transpose(SUPPORTS["open"])).to_unit(x)
    assert np.bincount(hats.cell_of(t, (40, 40))).max() < 50
    assert np.isfinite(log_jacobian).all()


def test_the_circle_chart_has_its_inverse_and_its_slope():
    chart, x = CircleChart(24, -12, 11, 5), np.linspace(-11.9, 11.9, 50)
    t, log_slope = chart.to_unit(x)
    np.testing.assert_allclose(chart.from_unit(t), x)
    slope = (chart.to_unit(x + 1e-6)[0] - chart.to_unit(x - 1e-6)[0]) / 2e-6
    np.testing.assert_allclose(slope[:, 0], np.exp(log_slope), rtol=1e-6)


def test_a_narrow_arc_across_zero_is_spread_out():
    x = np.random.default_rng(3).normal(0, 0.1, 500) % 360
    assert np.bincount(hats.cell_of(circle_chart(x, 360, 0).to_unit(x)[0], (100,))).max() < 30

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from pymc_mrf.domains import curves_summaries as summaries
from pymc_mrf.domains.curves import Curves
from pymc_mrf.domains.curves_mixture import Mixture
from pymc_mrf.domains.curves_shapes import flat_curves, smooth_curves, with_atoms
from pymc_mrf.domains.partition import Partition

INF = np.inf
EDGES = [
    [-INF, -1, 0, 0.5, 3, 4, INF],
    [0, 1, 5, 10, 20],
    [0, 1, 2, INF],
    [-INF, 2, INF],
    [-INF, 0, 1],
    [2, 3],
]
SHAPES = [flat_curves, smooth_curves]


def vector(*values):
    return np.array(values, float)


def random_curves(edges, shape, size=3):
    cells = Partition(edges, tails=(0.7, 1.5))
    return shape(cells, np.random.default_rng(len(edges)).normal(size=(size, len(cells))))


def integral(curves, function, lower=-INF, upper=INF):
    """Return the integral of `function` times the density, by quadrature on each piece."""
    knots = np.unique(np.clip(curves.knots, lower, upper))

    def integrand(x):
        return function(x) * np.exp(curves.logpdf(vector(x))[0])

    return sum(integrate.quad_vec(integrand, a, b)[0] for a, b in itertools.pairwise(knots))


def cdf(curves, x):
    return np.exp(curves.log_probability(np.full(len(x), -INF), np.asarray(x, float)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("edges", EDGES)
class TestAgainstQuadrature:
    def test_probabilities(self, edges, shape):
        curves = random_curves(edges, shape)
        points = [-INF, -7, 0, 0.2, 2.5, 2.6, 4, 30, INF]
        lower, upper = np.array(list(itertools.combinations_with_replacement(points, 2))).T
        below = {x: integral(curves, lambda _: 1, upper=x) + np.zeros(3) for x in points}
        expected = [below[b] - below[a] for a, b in zip(lower, upper, strict=True)]
        assert_allclose(below[INF], 1)
        assert_allclose(np.exp(curves.log_probability(lower, upper)), expected, atol=1e-9)

    def test_moments(self, edges, shape):
        curves = random_curves(edges, shape)
        mean = integral(curves, lambda x: x)
        difference = integral(curves, lambda x: 2 * x * (2 * cdf(curves, [x])[0] - 1))
        assert_allclose(summaries.mean(curves), mean, rtol=1e-7)
        assert_allclose(summaries.variance(curves), integral(curves, lambda x: (x - mean) ** 2))
        assert_allclose(summaries.mean_difference(curves), difference, rtol=1e-7)

    def test_quantiles_invert_the_cdf(self, edges, shape):
        curves, q = random_curves(edges, shape), np.linspace(0, 1, 41)
        x = curves.quantile(q[:, None], 1 - q[:, None], np.arange(3))
        for curve in range(3):
            assert_allclose(cdf(curves, x[:, curve])[:, curve], q, atol=1e-12)
        assert (x[0, 0], x[-1, 0]) == (edges[0], edges[-1])

    def test_the_mixture_is_the_average(self, edges, shape):
        curves, q = random_curves(edges, shape), np.linspace(0, 1, 41)
        mixture = Mixture(curves)
        x = mixture.quantile(q, 1 - q)
        assert_allclose(cdf(curves, x).mean(axis=1), q, atol=1e-12)
        assert_allclose(np.exp(mixture.log_tails(x)), [q, 1 - q], atol=1e-12)
        assert_allclose(np.exp(mixture.logpdf(x)), np.exp(curves.logpdf(x)).mean(axis=1))


@pytest.mark.parametrize("closed", ["left", "right"])
def test_flat_curves_have_the_shape_of_the_likelihood(closed):
    cells = Partition(EDGES[0], closed=closed, tails=(0.7, 1.5))
    p, x = vector(1, 2, 3, 4, 5, 5) / 20, vector(-9, -1, -0.5, 0, 0.5, 3, 4, 40)
    cell = cells.locate(x)
    expected = np.log(p[cell]) + cells.geometry.log_shape(cell, x)
    assert_allclose(flat_curves(cells, np.log(p)[None] + 700).logpdf(x)[:, 0], expected)


@pytest.mark.parametrize("shape", SHAPES)
def test_flat_data_on_unequal_cells_are_flat(shape):
    cells = Partition([0, 1, 5, 10, 20])
    curves = shape(cells, np.log(cells.widths)[None])
    assert_allclose(
        np.exp(curves.logpdf(vector(-1, 0, 0.3, 5, 20, 21))[:, 0]) * 20, [0, 1, 1, 1, 1, 0]
    )
    x, density = summaries.outline(curves)
    assert_allclose(summaries.prominent_modes(x, density[:, 0], 0.05), [10])


@pytest.mark.parametrize("slope", [1e-12, 1e-4, 0.049, 0.051, 3, 900])
def test_one_piece_keeps_its_digits_at_any_slope(slope):
    curves = Curves(vector(0, 1), np.zeros((1, 1)), np.array([[-slope]]))
    nodes, weights = np.polynomial.legendre.leggauss(200)
    x = (nodes + 1) / 2
    p = weights * np.exp(-slope * x)
    p /= p.sum()
    below = np.expm1(-slope * x) / np.expm1(-slope)
    assert_allclose(summaries.mean(curves), p @ x, rtol=1e-9)
    assert_allclose(summaries.variance(curves), p @ (x - p @ x) ** 2, rtol=1e-9)
    assert_allclose(summaries.mean_difference(curves), p @ (2 * x * (2 * below - 1)), rtol=1e-9)


def test_smoothing_recovers_an_exponential_and_its_far_tail():
    cells = Partition([*np.geomspace(1, 9, 40) - 1, INF])
    nu = np.append(np.log(cells.widths[:-1]) - cells.centres[:-1], -8)
    mixture, x = Mixture(smooth_curves(cells, nu[None])), vector(1e-12, 1, 8, 600, 1e6)
    assert_allclose(mixture.logpdf(x), -x, atol=1e-12)
    assert_allclose(mixture.log_tails(x), [stats.expon.logcdf(x), -x], rtol=1e-9)
    tiny = vector(1e-300, 1e-20)
    assert_allclose(mixture.quantile(tiny, 1 - tiny), tiny)
    assert_allclose(mixture.quantile(1 - tiny, tiny), -np.log(tiny))


def test_a_tail_has_its_own_mass_unless_that_would_flatten_it():
    cells = Partition([0, 1, 2, INF])
    curves = smooth_curves(cells, np.array([[0, -1, -4], [0, -1, 3]], float))
    assert_allclose(curves.slope[-1], [-np.exp(2.5), -1])
    assert_allclose(*curves.logpdf(vector(2 - 1e-12, 2 + 1e-12)))


def test_smoothing_keeps_log_concavity_and_monotonicity():
    rng = np.random.default_rng(0)
    cells = Partition([0, *np.cumsum(rng.exponential(size=30)), INF])
    slopes = -np.cumsum(rng.exponential(size=(50, 30)) ** 3, axis=1) / 100
    height = np.cumsum(slopes * np.diff(cells.centres[:-1], prepend=0), axis=1)
    nu = np.column_stack([height + np.log(cells.widths[:-1]), rng.normal(-30, 30, size=50)])
    curves = smooth_curves(cells, nu)
    assert np.all(curves.slope < 0)
    assert np.all(np.diff(curves.slope, axis=0) < 1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_widths_over_twelve_orders_of_magnitude(shape):
    cells = Partition([0, *np.geomspace(1e-6, 1e6, 600), INF])
    truth = stats.lognorm(2)
    mass = np.maximum(np.diff(truth.cdf(cells.edges)), 1e-300)
    mixture, q = Mixture(shape(cells, np.log(mass)[None])), vector(1e-6, 0.01, 0.5, 0.999)
    assert_allclose(mixture.quantile(q, 1 - q), truth.ppf(q), rtol=2e-3)
    assert_allclose(summaries.mean(mixture.curves), truth.mean(), rtol=2e-3)


def test_a_deep_valley_keeps_its_probability():
    curves = flat_curves(Partition(np.arange(6)), np.array([[0, -900, -900, -900, 0.0]]))
    assert_allclose(curves.log_probability(vector(1.5), vector(3.5)), -900, rtol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_wild_draws_stay_finite_and_normalised(shape):
    cells = Partition([-INF, *np.linspace(0, 1, 12) ** 3, INF])
    curves = shape(cells, np.random.default_rng(0).normal(0, 300, (200, len(cells))))
    q = vector(1e-9, 0.1, 0.5, 0.9)
    assert np.isfinite(curves.logpdf(vector(-1e9, 0.5, 1e9))).all()
    assert np.isfinite([summaries.variance(curves), summaries.mean_difference(curves)]).all()
    assert_allclose(cdf(curves, [INF]), 1)
    assert np.all(np.diff(Mixture(curves).quantile(q, 1 - q)) > 0)


@pytest.mark.parametrize("shape", SHAPES)
def test_atoms_outside_on_a_bound_and_inside(shape):
    plain = random_curves([0, 1, 2, INF], shape, size=1)
    places, chance = vector(1.25, -2, 0), vector(0.1, 0.2, 0.3)
    curves, x = with_atoms(plain, places, chance[None]), vector(-3, -2, -1, 0, 1, 1.25, 9)
    expected = 0.4 * cdf(plain, x)[:, 0] + (x[:, None] >= places) @ chance
    assert_allclose(cdf(curves, x)[:, 0], expected)
    assert_allclose(np.exp(Mixture(curves).log_tails(x)), [expected, 1 - expected])
    assert_allclose(curves.logpdf(x), plain.logpdf(x) + np.log(0.4))
    assert_allclose(np.exp(curves.log_probability(places, places, "both"))[:, 0], chance)
    assert np.all(curves.log_probability(vector(-2), vector(0), "neither") == -INF)
    assert_allclose(Mixture(curves).quantile(vector(0.1, 0.3), vector(0.9, 0.7)), [-2, 0])
    assert_allclose(summaries.mean(curves), 0.4 * summaries.mean(plain) + chance @ places)

    to_atoms = sum(
        p
        * (
            integral(plain, lambda v, a=a: a - v, upper=a)
            + integral(plain, lambda v, a=a: v - a, a)
        )
        for a, p in zip(places, chance, strict=True)
    )
    among_atoms = chance @ np.abs(places[:, None] - places) @ chance
    expected = 0.16 * summaries.mean_difference(plain) + 0.8 * to_atoms + among_atoms
    assert_allclose(summaries.mean_difference(curves), expected)


def test_a_large_grid_needs_little_memory():
    mixture = Mixture(random_curves(EDGES[0], smooth_curves, size=2000))
    tracemalloc.start()
    density = mixture.logpdf(np.linspace(-5, 5, 20_000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.isfinite(density).all()
    assert peak < 20e6  # all the values at once would take 320 MB

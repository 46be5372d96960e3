import numpy as np
import pytest
from scipy import stats

INF = np.inf
POSITIVE = stats.gamma(3)


@pytest.fixture
def incomes(rng):
    return POSITIVE.rvs(1000, random_state=rng) * (rng.random(1000) < 0.7)


def assert_beta(fit, inside, outside):
    drawn, exact = fit.idata["posterior"]["atom_probability"], stats.beta(1 + inside, 1 + outside)
    assert drawn.mean() == pytest.approx(exact.mean(), abs=4 * exact.std() / np.sqrt(400))
    assert drawn.std() == pytest.approx(exact.std(), rel=4 / np.sqrt(2 * 400))


def test_zeros_carry_into_every_summary(converged, assert_covers, incomes):
    fit = converged(incomes, support=(0, None), point_masses=[0])
    assert_beta(fit, np.sum(incomes == 0), np.sum(incomes > 0))
    assert fit.ppf(0.2) == 0
    assert np.mean(fit.rvs(5000, random_state=0) == 0) == pytest.approx(fit.cdf(0), abs=0.03)
    assert_covers(fit.draws.cdf([0, 3]), 0.3 + 0.7 * POSITIVE.cdf([0, 3]))
    # A gamma of shape 3 has a Gini of 5/16.
    assert_covers(fit.draws.gini(), 0.3 + 0.7 * 5 / 16)


def test_a_repeated_edge_is_a_point_mass(converged):
    fit = converged(brackets=[0, 0, 1, 3, 6, INF], counts=[30, 6, 35, 25, 4])
    assert_beta(fit, 30, 70)


def test_truncation_does_not_inflate_a_point_mass(converged, assert_covers, incomes, rng):
    limit = np.where(rng.random(incomes.size) < 0.7, 2.0, INF)
    seen = incomes < limit
    fit = converged(incomes[seen], truncated=(None, limit[seen]), support=(0, None), point_masses=0)
    assert np.mean(incomes[seen] == 0) > 0.4
    assert_covers(fit.draws.cdf([0, 2, 4]), 0.3 + 0.7 * POSITIVE.cdf([0, 2, 4]))
    assert fit.draws.cdf(0).std() < 0.025


def test_an_interval_may_hide_a_point_mass(converged, assert_covers, incomes, rng):
    hidden = (incomes < 1) & (rng.random(incomes.size) < 0.6)
    ends = np.where(hidden, -INF, incomes), np.where(hidden, 1, incomes)
    fit = converged(intervals=ends, support=(0, None), point_masses=[0])
    assert_covers(fit.draws.cdf([0, 1, 4]), 0.3 + 0.7 * POSITIVE.cdf([0, 1, 4]))
    assert fit.draws.cdf(0).std() < 0.025


def test_a_known_mean_counts_the_point_mass(converged):
    fit = converged(brackets=[0, 0, 1, 3, 6, INF], counts=[30, 6, 35, 25, 4], mean=2.1)
    assert fit.mean() == pytest.approx(2.1, rel=0.02)
    assert fit.cdf(0) == pytest.approx(0.3, abs=0.05)

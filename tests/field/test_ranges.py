import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

from pymc_mrf import PoissonRanges
from tests.checks import INTERPRETED

RANGES = np.array([[1, 4], [0, np.inf], [3, 3], [5, np.inf], [0, 4], [0, 0], [40, 60]])


def exact(log_mean):
    counts = np.arange(2000)
    inside = (counts >= RANGES[:, :1]) & (counts <= RANGES[:, 1:])
    return np.log(inside @ stats.poisson(np.exp(log_mean)).pmf(counts))


def test_logp_and_its_gradient_are_those_of_summed_counts():
    x = pt.scalar()
    logp = pm.logp(PoissonRanges.dist(pt.exp(x), shape=RANGES.shape), RANGES)
    function = pytensor.function([x], [logp, pt.grad(logp.sum(), x)], **INTERPRETED)
    for log_mean in (-9, 0.5, 3.7, 5.5):
        terms, slope = function(log_mean)
        np.testing.assert_allclose(terms, exact(log_mean), rtol=1e-9, atol=1e-11)
        difference = exact(log_mean + 1e-5) - exact(log_mean - 1e-5)
        assert slope == pytest.approx(difference.sum() / 2e-5, rel=1e-6)
    assert np.isfinite(np.hstack([*function(-40), *function(12)])).all()


def test_a_mean_of_zero_allows_only_zero():
    logp = pm.logp(PoissonRanges.dist(np.zeros(2)), [[0, 4], [1, 4]]).eval(**INTERPRETED)
    assert logp.tolist() == [pytest.approx(0), -np.inf]


def test_draws_are_exact_poisson_counts():
    least, most = pm.draw(PoissonRanges.dist(3.0, size=4000), random_seed=1, **INTERPRETED).T
    assert np.array_equal(least, most)
    assert least.mean() == pytest.approx(3, abs=5 * np.sqrt(3 / 4000))


@pytest.mark.parametrize("bad", [[1, 2, 3], [[4, 1]], [[0.5, 1]], [[-1, 1]], [[np.nan, 1]]])
def test_bad_ranges_are_refused(bad):
    with pm.Model(), pytest.raises(ValueError, match="observed"):
        PoissonRanges("y", 1, observed=bad)

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.special import logsumexp

from pymc_mrf.domains import curves_summaries as summaries
from pymc_mrf.domains.curves_mixture import average
from pymc_mrf.domains.curves_normal import NormalCurves
from tests.checks import assert_follows

WEIGHT = np.array([[0.2, 0.8, 0], [0.5, 0.3, 0.2]])
MEAN = np.array([[-30.0, 2, 0], [0, 5, 9]])
SIGMA = np.array([[0.01, 3, 1], [1, 0.5, 2]])
CURVES, LAW = NormalCurves(WEIGHT, MEAN, SIGMA), stats.norm(MEAN, SIGMA)
X = np.array([-1e4, -200, -30.001, -12, 0, 4.9, 20, 75, 1e4])


def mixed(log_terms):
    return logsumexp(log_terms, b=WEIGHT, axis=-1)


def test_densities_and_tails_keep_their_digits_far_out():
    far, x = np.full(X.size, np.inf), X[:, None, None]
    assert_allclose(CURVES.logpdf(X), mixed(LAW.logpdf(x)), rtol=1e-10)
    assert_allclose(CURVES.log_probability(-far, X), mixed(LAW.logcdf(x)), rtol=1e-10, atol=1e-15)
    assert_allclose(CURVES.log_probability(X, far), mixed(LAW.logsf(x)), rtol=1e-10, atol=1e-15)
    assert np.all(CURVES.log_probability(X, X) == -np.inf)
    assert np.all(CURVES.logpdf(np.array([-np.inf, np.inf])) == -np.inf)


def test_quantiles_invert_the_cdf():
    q = np.array([1e-200, 1e-9, 0.1, 0.2, 0.21, 0.5, 0.9])[:, None]
    for x, tail in (
        (CURVES.quantile(q, 1 - q, [0, 1]), LAW.logcdf),
        (
            CURVES.quantile(1 - q, q, [0, 1]),
            LAW.logsf,
        ),
    ):
        assert_allclose(mixed(tail(x[..., None])), np.log(q * [1, 1]), rtol=1e-8)
    assert CURVES.quantile(np.array([0.0, 1]), np.array([1.0, 0]), 0).tolist() == [-np.inf, np.inf]


def test_moments_and_modes_match_quadrature():
    def cdf(x):
        return LAW.cdf(x)[1] @ WEIGHT[1]

    assert_allclose(summaries.mean(CURVES), [-4.4, 3.3])
    assert_allclose(summaries.variance(CURVES)[1], WEIGHT[1] @ LAW.moment(2)[1] - 3.3**2)
    spread = 2 * quad(lambda x: cdf(x) * (1 - cdf(x)), -20, 40)[0]
    assert_allclose(summaries.mean_difference(CURVES)[1], spread)
    x, density = summaries.outline(CURVES)
    assert_allclose(summaries.prominent_modes(x, density[:, 1], 0.05), [0, 5, 9], atol=0.1)


def test_the_average_is_the_mean_of_the_curves():
    pooled = average(CURVES)
    assert_allclose(np.exp(pooled.logpdf(X)), np.exp(CURVES.logpdf(X)).mean(axis=1))
    below, above = np.exp(pooled.log_tails(X))
    assert_allclose(below, np.exp(mixed(LAW.logcdf(X[:, None, None]))).mean(axis=1))
    assert_allclose(below + above, 1)
    ranks = np.exp(pooled.log_tails(pooled.sample(2000, np.random.default_rng(1)))[0])
    assert_follows(ranks[:, None], stats.uniform())

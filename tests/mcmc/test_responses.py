import numpy as np
import pytest
from scipy import special, stats

from pymc_mrf.mcmc.compiled import pack
from pymc_mrf.mcmc.responses import BINOMIAL, NORMAL, POISSON, Responses, log_responses

VALUE, SIZE = np.array([1.0, 3, 7]), np.array([2.0, 5, 9])


def suppressed(eta):
    law = stats.poisson(SIZE * np.exp(eta))
    return np.append(np.log(law.cdf(4) - law.cdf(0))[0], law.logpmf(VALUE)[1:])


CASES = [
    (Responses.of(POISSON, VALUE, SIZE), lambda e: stats.poisson.logpmf(VALUE, SIZE * np.exp(e))),
    (
        Responses.of(BINOMIAL, VALUE, SIZE),
        lambda e: stats.binom.logpmf(VALUE, SIZE, special.expit(e)),
    ),
    (Responses.of(NORMAL, VALUE, SIZE), lambda e: stats.norm.logpdf(VALUE, e, SIZE**-0.5)),
    (Responses.of(POISSON, VALUE, SIZE, [3, 0, 0]), suppressed),
]


@pytest.mark.parametrize(("responses", "exact"), CASES)
def test_value_slope_and_curvature_match_scipy(responses, exact):
    handle, score, information, h = pack(responses), np.zeros(3), np.zeros(3), 1e-4
    base = log_responses(handle, np.zeros(3), score, information)
    eta = np.array([0.4, -1.2, 0.7])
    value = log_responses(handle, eta, score, information)
    assert value - base == pytest.approx(exact(eta).sum() - exact(0 * eta).sum())
    np.testing.assert_allclose(score, (exact(eta + h) - exact(eta - h)) / (2 * h), rtol=1e-6)
    bend = (exact(eta + h) - 2 * exact(eta) + exact(eta - h)) / h**2
    np.testing.assert_allclose(information, -bend, rtol=1e-4)

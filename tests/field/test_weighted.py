import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import digamma, log_softmax, softmax

import pymc_mrf as mrf

NU = np.log([[1.0, 2, 5], [3, 3, 1]])


def test_whole_weights_are_multinomial_counts():
    counts = np.array([[2, 0, 7], [1, 1, 1]])
    found = pm.logp(mrf.WeightedCounts.dist(NU, n=[9, 3]), counts).eval()
    np.testing.assert_allclose(found, stats.multinomial([9, 3], softmax(NU, 1)).logpmf(counts))


@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
def test_draws_are_samples_scaled_to_the_total(mode):
    totals = np.array([20.4, 0.3])
    drawn = pm.draw(mrf.WeightedCounts.dist(NU, n=totals), 2000, random_seed=0, mode=mode)
    np.testing.assert_allclose(drawn.sum(axis=-1), np.tile(totals, (2000, 1)))
    errors = drawn.std(axis=0) / np.sqrt(2000)
    assert np.all(abs(drawn.mean(axis=0) - totals[:, None] * softmax(NU, 1)) < 4 * errors)


def test_fractional_weights_give_the_dirichlet_posterior():
    weights = np.array([0.4, 2.7, 0.0])
    with pm.Model():
        nu = mrf.MRFLogIntensity("nu", mrf.Partition([0, 1, 2, 3]), alpha=1, beta=1)
        mrf.WeightedCounts("y", nu, observed=weights)
        idata = pm.sample(
            3000, chains=1, random_seed=0, quiet=True, compute_convergence_checks=False
        )
    log_p = log_softmax(idata["posterior/nu"].values[0], axis=-1)
    errors = log_p.reshape(30, 100, 3).mean(axis=1).std(axis=0) / np.sqrt(30)
    expected = digamma(1 + weights) - digamma(3 + weights.sum())
    assert np.all(abs(log_p.mean(axis=0) - expected) < 4 * errors)


@pytest.mark.parametrize(("weights", "message"), [([1, -1, 1], "negative"), ([1, 1], "needs 3")])
def test_bad_weights_are_named(weights, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        mrf.WeightedCounts("y", NU[0], observed=weights)

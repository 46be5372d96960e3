import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.mixtures.laws import weights_of
from pymc_mrf.mixtures.normal import concentration_for
from pymc_mrf.mixtures.rounding import resolution
from tests.checks import INTERPRETED, Z_LIMIT, assert_follows, evaluator
from tests.mixtures.cases import SIX, assert_frequencies

MEANS, SIGMAS = np.array([-1.0, 2.0, 0.3, 7.0]), np.array([0.5, 1.5, 2.0, 0.2])


def log_sigmas(sigmas, rate):
    return np.sum(stats.gamma.logpdf(sigmas**-2, 2, scale=1 / rate) + np.log(2 / sigmas**3))


def test_the_finite_logp_is_the_joint_density_with_richardson_and_greens_constants():
    masses, extent = np.array([0.4, 1.1, 2.0, 0.3]), np.ptp(SIX)
    with pm.Model() as model:
        mixture = mrf.NormalMixturePrior("m", SIX, k=stats.poisson(2), max_components=4, delta=1.5)
        mrf.MixtureValues("x", mixture, observed=SIX)
    exact = np.log(stats.poisson.pmf(2, 2) / stats.poisson.pmf([1, 2, 3, 4], 2).sum())
    exact += stats.gamma.logpdf(masses, [1.5, 1.5, 1, 1]).sum()
    exact += stats.gamma.logpdf(0.8, 0.2, scale=extent**2 / 10)
    exact += stats.norm.logpdf(MEANS, [0.65, 0.65, 0, 0], [extent, extent, 1, 1]).sum()
    exact += log_sigmas(SIGMAS[:2], 0.8) - SIGMAS[2:].sum()
    exact += np.log(stats.norm.pdf(SIX[:, None], MEANS[:2], SIGMAS[:2]) @ masses[:2] / 1.5).sum()
    point = {"m_masses": masses, "m_rate": 0.8, "m_means": MEANS, "m_sigmas": SIGMAS}
    logp = evaluator(model, model.logp())
    assert_allclose(logp(m_k=2, **point), exact)
    assert logp(m_k=5, **point) == -np.inf


def test_the_process_logp_scores_rounded_values_and_their_frequencies():
    sticks, widths = np.array([0.7, 0.2, 1.3]), np.array([0, 0.5, 0.5, 3, 1e-9, 0.5])
    copies = np.arange(6)
    with pm.Model() as model:
        mixture = mrf.DirichletProcessMixture(
            "m", SIX, max_components=4, mean_prior=(1, 3), precision_rate=0.8
        )
        mrf.MixtureValues("x", mixture, observed=SIX, rounding=widths, frequencies=copies)
    breaks = np.append(1 - np.exp(-sticks), 1)
    weights = breaks * np.append(1, np.cumprod(1 - breaks[:-1]))
    law, x, h = stats.norm(MEANS, SIGMAS), SIX[:, None], np.maximum(widths, 1e-5)[:, None]
    exact = copies @ np.log((law.cdf(x + h / 2) - law.cdf(x - h / 2)) / h @ weights)
    exact += stats.gamma.logpdf(1.7, 2, scale=0.5) + stats.expon.logpdf(sticks, 0, 1 / 1.7).sum()
    exact += stats.norm.logpdf(MEANS, 1, 3).sum() + log_sigmas(SIGMAS, 0.8)
    point = {"m_concentration": 1.7, "m_sticks": sticks, "m_means": MEANS, "m_sigmas": SIGMAS}
    assert_allclose(evaluator(model, model.logp())(**point), exact)


def test_the_process_gives_ties_with_probability_one_over_c_plus_one():
    with pm.Model():
        mixture = mrf.DirichletProcessMixture("m", (0, 1), concentration=3, max_components=80)
    sticks = pm.draw(mixture.shares, 3000, random_seed=1, **INTERPRETED)
    ties = np.array([np.sum(weights_of(s, xp=np) ** 2) for s in sticks])
    assert abs(ties.mean() - 1 / 4) < Z_LIMIT * ties.std() / np.sqrt(ties.size)


def test_prior_draws_follow_the_prior():
    with pm.Model(coords={"row": range(3)}):
        mixture = mrf.NormalMixturePrior("m", (0, 4), k=[1, 0, 3], precision_rate=0.5)
        x = mrf.MixtureValues("x", mixture, dims="row")
    variables = [mixture.k, mixture.weights, mixture.means, mixture.sigmas, x]
    k, weights, means, sigmas, x = pm.draw(variables, 1200, random_seed=1, **INTERPRETED)
    assert_frequencies(k[:, None] == [1, 2, 3], np.array([0.25, 0, 0.75]))
    assert_follows(weights[k == 3], stats.beta(1, 2))
    assert_follows(means[k == 3], stats.norm(2, 4))
    assert_follows(sigmas[k == 3] ** -2, stats.gamma(2, scale=2))
    ranks = np.sum(weights * stats.norm.cdf(x[:, :1], means, sigmas), axis=1)
    assert_follows(ranks[:, None], stats.uniform())


def test_the_expected_number_of_clusters_sets_the_concentration():
    c = concentration_for(5.5, 82)
    assert_allclose(np.sum(c / (c + np.arange(82))), 5.5)


@pytest.mark.parametrize(
    ("x", "step"),
    [
        ([1.0, 2.5, 7.3], 0),
        ([4.6] * 10 + [5.7, 6.2, 7.4], 0.1),
        (np.float32([0.061, 0.061, 0.062, 0.075, 0.131]), 0.001),
        (1e9 + np.array([0, 0, 30, 50]), 10),
        ([0.3, 0.1 + 0.2, 0.7, 0.9], 0.2),
    ],
)
def test_ties_show_the_rounding(x, step):
    assert_allclose(resolution(np.array(x, float), np.ones(len(x))), step, rtol=1e-4)


@pytest.mark.parametrize(
    ("block", "options", "message"),
    [
        (mrf.NormalMixturePrior, {"span": [2, 2]}, r"span=\(lower, upper\)"),
        (mrf.NormalMixturePrior, {"span": [0, np.nan]}, "span are missing"),
        (mrf.NormalMixturePrior, {"max_components": 10**6}, "from 1 to 1,000"),
        (mrf.NormalMixturePrior, {"k": 2.5}, "k must be a whole number"),
        (mrf.NormalMixturePrior, {"k": [0, 0]}, "must give weight"),
        (mrf.NormalMixturePrior, {"k": [1, -1]}, "negative"),
        (mrf.NormalMixturePrior, {"delta": 0}, "delta must be positive"),
        (mrf.NormalMixturePrior, {"mean_prior": 3}, "must be a pair"),
        (mrf.NormalMixturePrior, {"precision_rate": 1, "rate_prior": (1, 1)}, "only one of"),
        (mrf.DirichletProcessMixture, {"expected_clusters": 3}, "go together"),
        (mrf.DirichletProcessMixture, {"expected_clusters": 9, "n": 5}, "between 1 and n = 5"),
        (mrf.DirichletProcessMixture, {"concentration": [1, 2]}, "single number"),
    ],
)
def test_a_bad_prior_is_refused(block, options, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        block("m", **{"span": (0, 1)} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs observed"),
        ({"shape": (2, 3)}, "is a vector"),
        ({"shape": 3, "rounding": 1}, "describe observed"),
        ({"observed": [1, np.nan]}, "position 1"),
        ({"observed": [1, 2], "shape": 3}, "has 2 values"),
        ({"observed": [1, 2], "frequencies": [1, 0.5]}, "not whole"),
        ({"observed": [1, 2], "rounding": [1, 1, 1]}, "one for each of 2"),
        ({"observed": [2.0] * 5}, "All the values equal 2"),
    ],
)
def test_a_bad_sample_is_refused(options, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        mrf.MixtureValues("x", mrf.NormalMixturePrior("m", (0, 1)), **options)

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_mrf as mrf
from tests.checks import INTERPRETED, assert_follows, evaluator, sample
from tests.invariance import assert_frequencies

NORMAL = {"mean_prior": (1, 2), "precision_prior": (3, 2)}
POINT = {"k": 2, "transition": [[0.9, 0.1, 0.5], [0.3, 0.7, 0.5], [0.5] * 3], "path": [1, 0, 0]}
# Of k, the rows with a stickiness of two, the order of two states, and the path.
CHAIN = np.log(2 / 5 * (3 * 0.9**2) * (3 * 0.7**2) * 2 * (0.25 * 0.3 * 0.9))


def test_logp_of_counts():
    with pm.Model() as model:
        chain = mrf.HiddenChain("", 3, max_states=3, stickiness=2, rate_prior=(2, 0.5))
        mrf.ChainCounts("y", chain, exposure=[1, 0, 2], observed=[4, 0, 1])
    logp, point = evaluator(model, model.logp()), POINT | {"rates": [1, 5, 0.2]}
    rest = stats.gamma(2, scale=2).logpdf([1, 5]) + stats.poisson([5, 2]).logpmf([4, 1])
    assert logp(**point) == pytest.approx(CHAIN + rest.sum())
    for wrong in ({"rates": [5, 1, 0.2]}, {"rates": [1, 5, 7]}, {"path": [2, 0, 0]}):
        assert logp(**point | wrong) == -np.inf


@pytest.mark.parametrize("rounding", [0, 0.5])
def test_logp_of_values(rounding):
    with pm.Model() as model:
        chain = mrf.HiddenChain("", 3, max_states=3, stickiness=2, **NORMAL)
        options = {"offset": 1, "rounding": rounding, "unobserved": [1]}
        mrf.ChainValues("y", chain, observed=[4, np.nan, 1], **options)
    sigmas, y, law = np.array([2, 0.5]), np.array([4, 1]), stats.norm([3, 0], [0.5, 2])
    rest = stats.norm(1, 2).logpdf([-1, 2]) + stats.invgamma(3, scale=2).logpdf(sigmas**2)
    rest += np.log(2 * sigmas * (law.cdf(y + 0.25) - law.cdf(y - 0.25) if rounding else law.pdf(y)))
    found = evaluator(model, model.logp())(**POINT, means=[-1, 2, 0.3], sigmas=[2, 0.5, 0.1])
    assert found == pytest.approx(CHAIN + rest.sum())


@pytest.mark.parametrize("source", ["draws", "step"])
def test_the_prior_returns(source):
    with pm.Model() as model:
        mrf.HiddenChain("", 5, max_states=3, stickiness=2, **NORMAL)
    if source == "step":
        with pytest.warns(UserWarning, match="at the cap max_states=3"):
            draws = sample(model, 2500, tune=0)
    else:
        drawn = pm.draw(model.free_RVs, 2500, random_seed=1, **INTERPRETED)
        draws = {rv.name: values for rv, values in zip(model.free_RVs, drawn, strict=True)}
    assert_frequencies(draws["k"], [1, 2, 3], np.array([1, 2, 2]) / 5)
    assert_follows(draws["transition"][draws["k"] == 3, 1, 1], stats.beta(3, 2))
    assert_follows(draws["means"][np.arange(2500), draws["path"][:, 2]], stats.norm(1, 2))
    assert_follows(draws["sigmas"][:, 0] ** -2, stats.gamma(3, scale=1 / 2))


def test_k_and_a_random_exposure_match_a_sum_over_paths():
    """Two periods share a state with a chance that depends on k alone."""
    with pm.Model() as model:
        double = pm.Bernoulli("double", 0.5)
        chain = mrf.HiddenChain("", 2, max_states=2, rate_prior=(2, 1))
        mrf.ChainCounts("y", chain, exposure=1 + double, observed=[0, 6])
    options = {"forward_backward": {"warn_at_cap": False}, "compile_kwargs": INTERPRETED}
    draws = sample(model, 1200, tune=0, **options)
    a, b = np.meshgrid(*[(np.arange(500) + 0.5) / 500] * 2)
    switch, size = np.mean(2 * a * b / (a + b)), np.array([1, 2])
    apart = stats.nbinom(2, 1 / (1 + size)).pmf([[0], [6]]).prod(axis=0)
    together = stats.nbinom(2, 1 / (1 + 2 * size)).pmf(6) / 2**6
    evidence = np.r_[together, 2 * ((1 - switch) * together + switch * apart)]
    assert_frequencies(2 * draws["k"] + draws["double"], [2, 3, 4, 5], evidence / evidence.sum())


def test_what_cannot_be_handled_is_refused():
    with pm.Model():
        with pytest.raises(ValueError, match="Give rate_prior for counts"):
            mrf.HiddenChain("", 3)
        chain = mrf.HiddenChain("", 3, states=2, rate_prior=(1, 1))
        with pytest.raises(ValueError, match="observed has 2 values, but chain has 3"):
            mrf.ChainCounts("y", chain, observed=[1, 2])
        with pytest.raises(ValueError, match="Build it with mean_prior"):
            mrf.ChainValues("y", chain, observed=[1, 2, 3])
        pm.Poisson("other", chain.rates[chain.path], observed=[1, 2, 3])
        with pytest.raises(ValueError, match="other depends on a HiddenChain"):
            mrf.ForwardBackward()

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import factorial, softmax

import pymc_mrf as mrf
from tests.checks import INTERPRETED, advance, assert_follows, evaluator, sample, warm_up
from tests.invariance import assert_frequencies

COAL = Path(__file__).parents[2] / "examples" / "data" / "coal.csv"
K = np.arange(4)
PRIOR = softmax(stats.poisson(2).logpmf(K))
SMALL = {"mean_changes": 2, "max_changes": 3}


def test_logp_is_the_density_of_the_slides():
    with pm.Model() as model:
        steps = mrf.StepIntensity("", (1, 5), typical_rate=2, **SMALL)
        mrf.EventTimes("times", steps, observed=[4.5, 1.0, 2.2, 5.0])
        mrf.PeriodCounts(
            "counts", steps, [1.5, 2.5, 2.6, 5], exposure=[1, 0, 2], observed=[3, 0, 4]
        )
    logp = evaluator(model, model.logp())
    point = {"k": 2, "positions": [2, 3.5, 7], "heights": [1, 2, 3, 0.4], "shape": 1.5, "rate": 0.7}
    expected = [
        stats.gamma(2, scale=1 / 2).logpdf(1.5) + stats.expon(scale=1 / 2).logpdf(0.7),
        np.log(PRIOR[2] * factorial(5) / 4**5 * 1 * 1.5 * 1.5 / 4),
        stats.gamma(1.5, scale=1 / 0.7).logpdf([1, 2, 3]).sum(),
        np.log(3 * 1 * 2 * 3) - (1 + 3 + 4.5),
        stats.poisson([0.5 + 1, 2 * (1.8 + 4.5)]).logpmf([3, 4]).sum(),
    ]
    assert logp(**point) == pytest.approx(sum(expected))
    for wrong in ({"positions": [3.5, 2, 7]}, {"positions": [2, 3.5, 4]}, {"k": 4}, {"k": -1}):
        assert logp(**point | wrong) == -np.inf


def test_prior_and_predictive_draws():
    with pm.Model():
        steps = mrf.StepIntensity("", (0, 4), height_prior=(3, 2), **SMALL)
        times = mrf.EventTimes("times", steps, observed=[1, 2])
        counts = mrf.PeriodCounts("counts", steps, [0, 1, 4], exposure=[2, 0], observed=[1, 0])
    variables = [steps.k, steps.positions, steps.at(1.0), times, counts]
    k, positions, height, times, counts = pm.draw(variables, 2000, random_seed=1, **INTERPRETED)
    assert_frequencies(k, K, PRIOR)
    assert_follows(positions[k == 1, 0], stats.beta(2, 2, scale=4))
    assert_follows(height, stats.gamma(3, scale=1 / 2))
    assert abs(times.mean() - 2) < 5 * times.std() / np.sqrt(2000)
    assert abs(counts[:, 0].mean() - 3) < 5 * counts[:, 0].std() / np.sqrt(2000)
    assert not counts[:, 1].any()


def test_with_no_likelihood_the_prior_returns_and_the_cap_warns():
    with pm.Model() as model:
        mrf.StepIntensity("a", (0, 4), typical_rate=5, **SMALL)
    with pytest.warns(UserWarning, match="at the cap max_changes=3"):
        draws = sample(model)
    assert_frequencies(draws["a_k"], K, PRIOR)
    assert_follows(draws["a_shape"], stats.gamma(2, scale=1 / 2))
    assert_follows(draws["a_rate"], stats.expon(scale=1 / 5))
    assert_follows(draws["a_positions"][draws["a_k"] == 2, 1], stats.beta(4, 2, scale=4))


@pytest.mark.parametrize("moves", ["collapsed", "plain"])
def test_coal_matches_greens_posterior(moves):
    """The figures are Green's (2003), as quoted in Hastie's (2005) thesis."""
    with pm.Model() as model:
        steps = mrf.StepIntensity("", (0, 40907), height_prior=(1, 200))
        mrf.EventTimes("disasters", steps, observed=(pd.read_csv(COAL)["date"] - 1851) * 365.25)
    counts = np.bincount(sample(model, 60_000, changepoint_jump={"moves": moves})["k"])[1:7]
    published = [0.058, 0.251, 0.294, 0.236, 0.117, 0.044]
    np.testing.assert_allclose(counts / counts.sum(), published, atol=0.015)


def test_other_terms_are_not_dropped():
    with pm.Model() as model:
        steps = mrf.StepIntensity("", (0, 4), height_prior=(3, 2), **SMALL)
        pm.Potential("pull", -1.0 * steps.k)
        pm.Poisson("first", steps.heights[0], observed=7)
    draws = sample(model, 1500, tune=0, changepoint_jump={"warn_at_cap": False})
    assert_frequencies(draws["k"], K, softmax(np.log(PRIOR) - K))
    assert_follows(draws["heights"][:, 0], stats.gamma(10, scale=1 / 3), least=50)


def test_random_parameters_are_read_from_other_steps():
    with pm.Model() as model:
        busy = pm.Bernoulli("busy", 0.5)
        steps = mrf.StepIntensity("", (0, 1), mean_changes=1e-9, height_prior=(2 + busy, 1))
        mrf.PeriodCounts("counts", steps, [0, 1], exposure=1 + busy, observed=[4])
    evidence = stats.nbinom([2, 3], [1 / 2, 1 / 3]).pmf(4)
    draws = sample(model, 1500, tune=20, compile_kwargs=INTERPRETED)
    assert_frequencies(draws["busy"], [0, 1], evidence / evidence.sum())
    assert_follows(draws["heights"][draws["busy"] == 1, 0], stats.gamma(7, scale=1 / 3), least=100)


def test_new_data_are_read_and_a_pickled_step_goes_on():
    with pm.Model() as model:
        steps = mrf.StepIntensity("", (0, 1), height_prior=(1, 0.001))
        mrf.EventTimes("times", steps, observed=pm.Data("data", [0.5]))
        step = mrf.ChangepointJump()
        point = warm_up(step, model.initial_point(), 60, 1)
        pm.set_data({"data": np.linspace(0, 1, 2000)})
    point = advance(step, point, 50)
    assert 1500 < point["heights"][: point["k"] + 1].max() < 3000
    learnt = pickle.loads(pickle.dumps(step.sampling_state))
    step.sampling_state = learnt
    first = advance(step, point, 3)
    step.sampling_state = learnt
    np.testing.assert_array_equal(advance(step, point, 3)["heights"], first["heights"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give either height_prior"),
        ({"height_prior": 2}, "must be a pair"),
        ({"height_prior": (1, 0)}, "height_prior must be positive; got 0"),
        ({"typical_rate": 1, "mean_changes": -1}, "mean_changes must be positive"),
        ({"typical_rate": 1, "max_changes": 10**6}, "max_changes must be a whole number"),
    ],
)
def test_bad_priors_are_refused(options, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        mrf.StepIntensity("", (0, 1), **options)


def test_bad_data_and_starts_are_refused():
    with pm.Model():
        steps = mrf.StepIntensity("", (0, 1), typical_rate=1)
        with pytest.raises(ValueError, match="improper"):
            mrf.EventTimes("a", steps, observed=[0.5] * 3)
        with pytest.raises(ValueError, match="outside the window"):
            mrf.EventTimes("a", steps, observed=[1.5])
        with pytest.raises(ValueError, match="edges must have 3 values"):
            mrf.PeriodCounts("a", steps, [0, 1], observed=[1, 2])
        step = mrf.ChangepointJump()
        with pytest.raises(ValueError, match="Correct the initial values"):
            step.step(pm.modelcontext(None).initial_point() | {"k": np.array(20)})

"""Each move alone must keep exact draws exact, and the check must notice a broken one."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_softmax, logsumexp

import pymc_mrf as mrf
from pymc_mrf.field.reading import Smoothing
from pymc_mrf.mcmc.proposals import Proposal
from tests.checks import advance, assert_matches, warm_step
from tests.field import cases
from tests.field.cases import multinomial, poisson

QUIET = {"quiet": True, "compute_convergence_checks": False}


def moved_draws(model, case, exact, move, count=2500):
    """Return exact draws, and where three steps take each. A last column is the log precision."""
    prior, name = cases.exact_prior(case), model.rvs_to_values[model["nu"]].name
    step, _ = warm_step(model, model.free_RVs, moves=move)
    starts, ends = exact.resample(count, np.random.default_rng(2)), []
    for start in starts:
        point = {name: start[: prior.size]}
        if "tau" in model:
            point["tau_log__"] = np.array(start[-1])
        ends.append(np.hstack(list(advance(step, point, 3).values())))
    ends = np.array(ends)
    nu = ends[:, : prior.size]
    nu -= prior.pinned * ((nu - np.log(prior.w)) @ prior.level_weights)[:, None]
    return starts, ends


def share_moved(before, after):
    return np.mean(np.abs(after - before).max(axis=-1) > 1e-3)


@pytest.mark.parametrize("likelihood", [multinomial, poisson])
@pytest.mark.parametrize("move", ["hamiltonian", "segment", "gibbs"])
@pytest.mark.parametrize(
    "case",
    [
        "gammas",
        "all terms",
        "infinite cells",
        "patches",
        "free slope",
        "gaussian soft",
        "unimodal",
        "up then down",
        "concave and decreasing",
    ],
)
def test_a_move_of_the_shape_keeps_its_target(case, move, likelihood):
    exact = cases.exact_posterior(case, likelihood)
    starts, ends = moved_draws(cases.counted_model(case, likelihood), case, exact, move)
    assert share_moved(log_softmax(starts, axis=-1), log_softmax(ends, axis=-1)) > 0.5
    assert_matches(ends, exact, least=1000)


@pytest.mark.parametrize("likelihood", [multinomial, poisson])
@pytest.mark.parametrize("case", ["all terms", "normal level"])
def test_the_level_move_keeps_its_target_and_the_shape(case, likelihood):
    exact = cases.exact_posterior(case, likelihood)
    starts, ends = moved_draws(cases.counted_model(case, likelihood), case, exact, "level")
    assert share_moved(*(logsumexp(x, axis=-1, keepdims=True) for x in (starts, ends))) > 0.5
    np.testing.assert_allclose(np.diff(ends), np.diff(starts), atol=1e-9)
    assert_matches(ends, exact, least=1000)


def check_smoothing_move(case, likelihood):
    exact = cases.exact_learned(case, likelihood)
    starts, ends = moved_draws(cases.learned_model(case, likelihood), case, exact, "smoothing")
    assert share_moved(starts[:, -1:], ends[:, -1:]) > 0.5
    assert share_moved(np.diff(starts[:, :-1]), np.diff(ends[:, :-1])) > 0.3
    assert_matches(ends, exact, least=1000)


@pytest.mark.parametrize("likelihood", [multinomial, poisson])
@pytest.mark.parametrize("case", ["gamma", "free slope", "gaussian heavy tails", "down then up"])
def test_the_joint_move_of_precision_and_field_keeps_its_target(case, likelihood):
    check_smoothing_move(case, likelihood)


def test_dropping_the_normaliser_is_noticed(monkeypatch):
    monkeypatch.setattr(Smoothing, "log_z", lambda self, point: 0.0)
    with pytest.raises(AssertionError, match="wrong distribution"):
        check_smoothing_move("gamma", multinomial)


def test_dropping_a_hastings_ratio_is_noticed(monkeypatch):
    change = Proposal.change
    monkeypatch.setattr(Proposal, "change", lambda *given: 0 * change(*given))
    with pytest.raises(AssertionError, match="wrong distribution"):
        check_smoothing_move("gamma", multinomial)


@pytest.mark.parametrize(
    "given",
    [
        {"gamma": 0.1, "curvature": [8.0, 3.0, 20.0], "constraints": []},
        {"gamma": 0.1, "curvature": [8.0, 3.0, 20.0], "constraints": [mrf.LogConcave()]},
        {"gamma": [9.0, 30.0, 4.0, 15.0], "constraints": [mrf.Decreasing()]},
    ],
)
def test_swapping_increments_keeps_its_target(given):
    terms = given | {"df": 0.5}
    exact = cases.exact_prior("unimodal", **terms).posterior(multinomial)
    model = cases.counted_model("unimodal", **terms)
    starts, ends = moved_draws(model, "unimodal", exact, "smoothing")
    assert share_moved(np.diff(starts), np.diff(ends)) > 0.3
    assert_matches(ends, exact, least=1000)


def test_swapping_keeps_many_increments_student_t():
    """The chance of picking a pair hardly varies among the few increments above."""
    with pm.Model():
        mrf.MRFLogIntensity("nu", mrf.Partition(np.arange(16)), gamma=1, df=0.8, level=(0, 1))
        step = mrf.SegmentRescaleMetropolis(moves="smoothing")
        idata = pm.sample(15_000, tune=0, chains=1, step=step, random_seed=0, **QUIET)
    # A run redraws each increment about once a sweep, so every tenth draw is independent.
    sizes = np.abs(np.diff(idata["posterior/nu"].values[0, 100::10])).ravel()
    assert stats.kstest(2 * stats.t(0.8).cdf(sizes) - 1, "uniform").pvalue > 1e-3

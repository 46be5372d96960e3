import numpy as np
import pytest

import pymc_mrf as mrf
from pymc_mrf.fit.prior import kinked, monotone
from pymc_mrf.fit.selection import with_best_prior

QUICK = {"draws": 200, "tune": 100, "chains": 2, "cores": 1, "progressbar": False}


def test_a_staircase_gets_the_kinked_prior(posed, rng):
    x = rng.uniform(0, rng.choice([1, 2, 4], 2000))
    problem = posed(x, support=(0, 4), constraints=[mrf.Decreasing()], random_seed=rng)
    assert problem.prior.func is kinked and problem.rival is None


def test_a_smooth_density_keeps_the_smooth_prior(posed, rng):
    x = np.abs(rng.normal(size=20_000))
    problem = posed(x, support=(0, None), constraints=[mrf.Decreasing()], random_seed=rng)
    assert problem.prior is monotone and problem.rival is None


def test_a_few_values_leave_both_priors_in_play(posed, rng):
    problem = posed(rng.normal(size=10), constraints=[mrf.LogConcave()], random_seed=rng)
    assert problem.rival[0] is not problem.prior and problem.rival[1] <= 0.5


def test_a_rival_gets_its_share_of_the_draws(posed, rng):
    def flat(canvas):
        return {"gamma": 1e12, "centre": None}

    problem = posed(rng.beta(1, 3, 200), support=(0, 1))._replace(rival=(flat, 0.25))
    with pytest.warns(UserWarning, match="may not have converged") as caught:
        fit = problem.fit("x", QUICK | {"random_seed": rng})
    is_flat = np.abs(fit.draws.cdf(0.5).values - 0.5) < 1e-3
    np.testing.assert_array_equal(is_flat.reshape(2, 2, 100).mean(axis=-1), 0.25)
    assert len(caught) == 1


@pytest.mark.parametrize("constraints", [[], [mrf.Unimodal()]])
def test_there_is_no_trial_without_an_edge_to_lie_on(posed, rng, constraints):
    problem = posed(rng.normal(size=100), constraints=constraints)
    assert with_best_prior(problem, rng) is problem


def test_a_uniform_stays_flat_under_log_concavity(converged, rng):
    fit = converged(rng.random(1000), support=(0, 1), constraints=[mrf.LogConcave()])
    grid = np.linspace(0.05, 0.95, 19)
    # A straight log density has a standard error of sqrt(12 / n) in its slope.
    assert np.ptp(fit.logpdf(grid)) < 4 * np.sqrt(12 / 1000)
    assert np.diff(fit.draws.logpdf(grid), 2).max() < 1e-9

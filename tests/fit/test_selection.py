import numpy as np
import pytest

import pymc_mrf as mrf
from pymc_mrf.fit.prior import kinked, monotone
from pymc_mrf.fit.selection import with_best_prior


def test_a_staircase_gets_the_kinked_prior(posed, rng):
    x = rng.uniform(0, rng.choice([1, 2, 4], 2000))
    problem = posed(x, support=(0, 4), constraints=[mrf.Decreasing()], random_seed=rng)
    assert problem.prior.func is kinked


def test_a_smooth_density_keeps_the_smooth_prior(posed, rng):
    x = np.abs(rng.normal(size=20_000))
    problem = posed(x, support=(0, None), constraints=[mrf.Decreasing()], random_seed=rng)
    assert problem.prior is monotone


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

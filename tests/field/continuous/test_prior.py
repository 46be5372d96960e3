from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

import pymc_mrf as mrf
from pymc_mrf.field.continuous.prior import CELLS, GUESS
from pymc_mrf.field.distribution import layout_of
from pymc_mrf.fit.diagnostics import worst_rhat_and_ess
from tests.checks import QUIET
from tests.field.continuous.cases import AS_WRITTEN

RNG = np.random.default_rng(0)
X = RNG.standard_normal(500)
Y = 1 + 2 * X + RNG.exponential(3, 500) - 3


def regression(nu, y=Y):
    loc = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * X
    mrf.FieldDistribution("y", nu, loc=loc, scale=pm.HalfNormal("sigma", 10), observed=y)


def fit(kind=mrf.StandardField, y=Y):
    with pm.Model() as model:
        regression(kind("nu"), y)
        step = mrf.SegmentRescaleMetropolis(model.free_RVs)
        posterior = pm.sample(step=step, chains=2, cores=1, random_seed=1, **QUIET).posterior
    for name, truth in {"a": 1, "b": 2}.items():
        assert abs(posterior[name].mean() - truth) < 4 * posterior[name].std()
    return posterior


def assert_converged(posterior):
    rhat, ess = worst_rhat_and_ess(np.dstack([v.values for v in posterior.data_vars.values()]))
    # Two chains, and the worst of 46 series.
    assert rhat < 1.02
    assert ess > 400


def test_skewed_errors_converge_and_sharpen_the_slope():
    posterior = fit()
    assert_converged(posterior)
    assert abs(posterior["sigma"].mean() - 3) < 4 * posterior["sigma"].std()
    assert posterior["b"].std() < 0.5 * 3 / np.sqrt(X.size)
    assert abs(softmax(posterior["nu"], axis=-1) @ CELLS.centres).mean() < 0.3


def test_log_concavity_finds_an_exponential_spread_and_its_sharp_edge():
    posterior = fit(kind=partial(mrf.StandardField, constraints=mrf.LogConcave()))
    assert_converged(posterior)
    low, high = posterior["sigma"].quantile([0.05, 0.95])
    assert low < np.std(Y - 2 * X) < high
    slopes = np.diff(posterior["nu"][0] - np.log(CELLS.geometry.scale)) / np.diff(CELLS.centres)
    rise, first, last = np.median(slopes[:, [10, 16, 33]], axis=0)
    # The exact density jumps, and then keeps one slope over these four standard deviations.
    assert rise > 100
    assert last / first < 1.4


def test_terms_of_your_own_replace_the_default_ones():
    with pm.Model() as model:
        nu = mrf.StandardField("nu", mrf.Partition(np.linspace(-4, 4, 9)), gamma=2)
        mrf.StandardField("fixed", precision=3)
    assert [rv.name for rv in model.free_RVs] == ["nu", "fixed"]
    assert list(layout_of(nu).terms) == ["gamma"]


@pytest.mark.parametrize("edges", [np.linspace(0, 9, 30), np.linspace(-500, 500, 30)])
def test_cells_in_other_units_are_refused(edges):
    with pm.Model(), pytest.raises(ValueError, match="in standard deviations"):
        mrf.StandardField("nu", mrf.Partition(edges))


@pytest.mark.parametrize("is_learned", [False, True])
@pytest.mark.parametrize("centre", [None, GUESS])
def test_a_field_that_nothing_holds_in_place_is_refused(centre, is_learned):
    with pm.Model():
        precision = pm.LogNormal("tau", 0, 2) if is_learned else 1
        regression(mrf.MRFLogIntensity("nu", CELLS, gamma=1, centre=centre, precision=precision))
        with pytest.raises(ValueError, match=r"nu on its cells are not .* mrf\.StandardField"):
            mrf.SegmentRescaleMetropolis(compile_kwargs=AS_WRITTEN)


def test_a_plain_field_that_its_prior_holds_converges():
    kind = partial(mrf.MRFLogIntensity, domain=CELLS, gamma=300, centre=GUESS)
    assert_converged(fit(kind, 1 + 2 * X + GUESS.rvs(X.size, 0)))

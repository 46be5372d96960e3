import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

import pymc_mrf as mrf
from pymc_mrf.field.continuous.prior import CELLS
from pymc_mrf.field.distribution import layout_of
from pymc_mrf.fit.diagnostics import worst_rhat_and_ess
from tests.checks import QUIET
from tests.field.continuous.cases import AS_WRITTEN

RNG = np.random.default_rng(0)
X = RNG.standard_normal(500)
Y = 1 + 2 * X + RNG.exponential(3, 500) - 3


def regression(nu):
    loc = pm.Normal("a", 0, 10) + pm.Normal("b", 0, 10) * X
    mrf.FieldDistribution("y", nu, loc=loc, scale=pm.HalfNormal("sigma", 10), observed=Y)


def fit(*options, constraints=(), **sampling):
    with pm.Model() as model:
        regression(mrf.StandardField("nu", constraints=constraints))
        step = mrf.SegmentRescaleMetropolis(model.free_RVs)
        posterior = pm.sample(*options, step=step, random_seed=1, **sampling, **QUIET).posterior
    for name, truth in {"a": 1, "b": 2}.items():
        assert abs(posterior[name].mean() - truth) < 4 * posterior[name].std()
    return posterior


def test_skewed_errors_converge_and_sharpen_the_slope():
    posterior = fit(chains=2, cores=1)
    rhat, ess = worst_rhat_and_ess(np.dstack([v.values for v in posterior.data_vars.values()]))
    # Two chains, and the worst of 46 series.
    assert rhat < 1.02
    assert ess > 400
    assert abs(posterior["sigma"].mean() - 3) < 4 * posterior["sigma"].std()
    assert posterior["b"].std() < 0.5 * 3 / np.sqrt(X.size)
    assert abs(softmax(posterior["nu"], axis=-1) @ CELLS.centres).mean() < 0.3


def test_log_concavity_shrinks_an_exponential_spread_by_no_more_than_is_documented():
    posterior = fit(150, constraints=mrf.LogConcave(), tune=150, chains=1)
    # It loses 10%, where half-normal increments would lose 16%.
    assert posterior["sigma"].mean() > 0.87 * np.std(Y - 2 * X)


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


def test_a_field_that_nothing_holds_in_place_is_pointed_out():
    with pm.Model():
        regression(mrf.MRFLogIntensity("nu", CELLS, curvature=1))
        with pytest.warns(UserWarning, match=r"Write mrf\.StandardField"):
            mrf.SegmentRescaleMetropolis(compile_kwargs=AS_WRITTEN)

"""Fields on partitions that meet in one term, and so move as a sparse block."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import linalg, special, stats

import pymc_mrf as mrf
from pymc_mrf.field.sparse.runs import BlockPlan
from tests.checks import assert_follows, assert_matches, sample
from tests.field import cases
from tests.reference import importance_sample

CELLS, TABLE = mrf.Partition([0, 1, 3, 4]), np.array([[5, 1, 0], [2, 6, 9]])


def draws_of(model, draws=4000):
    step = mrf.SegmentRescaleMetropolis(model.free_RVs, model=model)
    assert [type(plan) for plan in step.plans] == [BlockPlan]
    return sample(model, draws, step=step)


@pytest.mark.parametrize("likelihood", [cases.multinomial, cases.poisson])
@pytest.mark.parametrize(
    "case",
    ["all terms", "infinite cells", "patches", "free slope", "gaussian soft", "normal level"],
)
def test_every_kind_of_term_keeps_its_meaning_in_a_block(case, likelihood):
    with cases.counted_model(case, likelihood) as model:
        other = mrf.MRFLogIntensity("other", CELLS, gamma=1)
        pm.Normal("meeting", other[0] + 0 * model["nu"][0], observed=0)
    assert_matches(draws_of(model)["nu"], cases.exact_posterior(case, likelihood))


@pytest.fixture(scope="module")
def pooled():
    """Return the first group's log density, less its mean, and the log precision of pooling."""
    log_w, basis = np.log(CELLS.widths), linalg.null_space(np.ones((1, 3))).T

    def log_density(x):
        shared, deviations, t = x[:, :3], x[:, 3:9].reshape(-1, 2, 3), x[:, 9]
        total = -(np.diff(shared) ** 2).sum(axis=1) / 2 - t**2 / 2 + 2 * t
        total -= np.exp(t) * (np.diff(deviations) ** 2).sum(axis=(1, 2)) / 2
        log_p = special.log_softmax(log_w + shared[:, None] + deviations, axis=-1)
        return total + (TABLE * log_p).sum(axis=(1, 2))

    exact = importance_sample(log_density, np.zeros(10), linalg.block_diag(*[basis] * 3, 1))
    exact.points = np.column_stack([exact.points[:, :3] + exact.points[:, 3:6], exact.points[:, 9]])
    return exact


@pytest.mark.parametrize("form", ["added", "scaled", "centred"])
def test_groups_pooled_in_any_form_match_quadrature(pooled, form):
    log_w = np.log(CELLS.widths)
    with pm.Model() as model:
        tau, shared = pm.LogNormal("tau"), mrf.MRFLogIntensity("shared", CELLS, gamma=1)
        options = {"precision": 1 if form == "scaled" else tau, "shape": (2, 3), "gamma": 1}
        if form == "centred":
            nu = mrf.MRFLogIntensity("own", CELLS, centre=pt.special.softmax(shared), **options)
        else:
            own = mrf.MRFLogIntensity("own", CELLS, **options) - log_w
            nu = shared + (own / pt.sqrt(tau) if form == "scaled" else own)
        mrf.CellCounts("y", pm.Deterministic("nu", nu), observed=TABLE)
    draws = draws_of(model)
    assert_matches(np.column_stack([draws["nu"][:, 0] - log_w, np.log(draws["tau"])]), pooled)


def test_with_no_data_heavy_tails_leave_the_precision_its_prior():
    with pm.Model() as model:
        tau, cells = pm.LogNormal("tau"), mrf.Partition(np.arange(9))
        nu = mrf.MRFLogIntensity("nu", cells, gamma=1, df=3, precision=tau)
        pm.Normal(
            "meeting", 0 * nu + mrf.MRFLogIntensity("other", cells, gamma=1), observed=np.ones(8)
        )
    draws = draws_of(model)
    assert_follows(draws["tau"], stats.lognorm(1))
    assert_follows(np.diff(draws["nu"]) * np.sqrt(draws["tau"])[:, None], stats.t(3))

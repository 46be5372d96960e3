"""Huge counts in brackets confine the field to a thin, curved ridge."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_mrf as mrf
from tests import reference
from tests.checks import assert_follows, assert_matches, sample
from tests.field import cases

SHAPES = np.linspace(1, 3, 12)
TWELVE = mrf.Partition(np.linspace(1, 3, 13) ** 1.5)


def bent_draws(model):
    step = mrf.SegmentRescaleMetropolis(model=model)
    draws = sample(model, step=step, tune=500)["nu"]
    assert len(step.learnt[1]["expansion"].bends.weights) > 0
    return draws


@pytest.mark.parametrize("n", [10**4, 10**8])
@pytest.mark.parametrize("likelihood", [mrf.BracketCounts, mrf.PoissonCounts])
def test_brackets_of_a_dirichlet_leave_the_shares_within_them_as_they_were(likelihood, n):
    counts = np.array([0.2, 0.5, 0.3]) * n
    with pm.Model() as model:
        nu = mrf.MRFLogIntensity("nu", TWELVE, alpha=SHAPES, beta=1)
        likelihood("y", nu, TWELVE, TWELVE.edges[::4], observed=counts)
    p, shapes = softmax(bent_draws(model), axis=-1).reshape(-1, 3, 4), SHAPES.reshape(3, 4)
    totals = shapes.sum(axis=1) + counts
    assert_follows(p.sum(axis=-1), stats.beta(totals, totals.sum() - totals))
    within = stats.beta(shapes, shapes.sum(axis=1, keepdims=True) - shapes)
    assert_follows(p / p.sum(axis=-1, keepdims=True), within)


@pytest.mark.parametrize("case", ["all terms", "normal level", "log-concave"])
def test_a_sharp_mean_matches_importance_sampling(case):
    with cases.counted_model(case) as model:
        mrf.CellMean("mean", model["nu"], cases.CELLS, sigma=0.08, observed=3.2)

    def likelihood(nu):
        mean = softmax(nu, axis=-1) @ cases.CELLS.centres
        return cases.multinomial(nu) + stats.norm.logpdf(3.2, mean, 0.08)

    assert_matches(sample(model)["nu"], cases.exact_prior(case).posterior(likelihood))


def test_a_learned_precision_on_a_ridge_matches_importance_sampling():
    brackets, counts = np.array([1, 3.4, 6.5]), np.array([130, 70])
    with pm.Model() as model:
        nu = cases.field("pinned", precision=pm.LogNormal("tau", 0, 0.8))
        mrf.BracketCounts("y", nu, cases.CELLS, brackets, observed=counts)

    def likelihood(nu):
        return np.log(reference.mass(cases.EDGES, nu, brackets[:-1], brackets[1:])) @ counts

    draws = sample(model, own=model.free_RVs)
    exact = cases.exact_learned("pinned", likelihood)
    assert_matches(np.column_stack([draws["nu"], np.log(draws["tau"])]), exact)


@pytest.mark.real_data
@pytest.mark.parametrize("year", [1980, 2014])
def test_single_year_deaths_are_recovered_from_age_groups(data_folder, year):
    groups = pd.read_csv(data_folder / "deaths_grouped.csv").query("year == @year")
    truth = pd.read_csv(data_folder / "deaths_by_age.csv").query("year == @year")
    ages = mrf.Partition(np.arange(112), closed="left")
    with pm.Model() as model:
        # Infant mortality is a thing apart, hence the break after the first year.
        log_rate = mrf.MRFLogIntensity(
            "log_rate",
            ages,
            curvature=1,
            precision=pm.HalfNormal("sigma", 1) ** -2,
            level=(-5, 5),
            breaks=[1],
        )
        brackets = [*groups["age_min"], 111]
        mrf.PoissonCounts(
            "deaths",
            log_rate,
            ages,
            brackets,
            exposure=truth["exposure"],
            observed=groups["deaths"],
        )
    draws = sample(model, 1000, own=model.free_RVs, chains=2, tune=500)["log_rate"]
    deaths = truth["deaths"].to_numpy()
    errors = abs(np.exp(draws).mean(axis=0) * truth["exposure"].to_numpy() - deaths)
    shares = [errors[span].sum() / deaths[span].sum() for span in (slice(5, 85), slice(85, None))]
    print(f"{year}: {shares[0]:.2%} of deaths at ages 5-84, {shares[1]:.2%} at 85 and over")
    assert max(shares) < 0.05

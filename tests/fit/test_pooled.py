from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_mrf as mrf
from pymc_mrf.field.sparse.runs import BlockPlan
from pymc_mrf.fit.pooled import Pool

EDUCATION = Path(__file__).parents[2] / "examples" / "data" / "cps1988_education.csv"
SHORT = {"chains": 1, "draws": 200, "tune": 200, "random_seed": 0}
short_chains = pytest.mark.filterwarnings("ignore:The chains may not have converged")


@pytest.fixture
def pose(monkeypatch):
    """`fit_density` up to the point of sampling."""
    monkeypatch.setattr(Pool, "fit", lambda pool, *_, **__: pool)
    return mrf.fit_density


def test_the_defaults_converge_and_cover_the_contrasts(assert_covers, rng):
    by = np.repeat(["a", "b", "c", "lone"], [400, 300, 30, 1])
    sigma = np.where(by == "b", 0.7, 0.5)
    fit = mrf.fit_density(
        rng.lognormal(0.4 * (by == "c"), sigma), by=by, support=(0, None), random_seed=0
    )
    assert isinstance(fit, mrf.PooledFit)
    assert not fit.notes
    truths = stats.lognorm([0.7, 0.5, 0.5], scale=np.exp([0, 0.4, 0]))
    base = stats.lognorm(0.5)
    assert_covers(fit.contrast("mean", "a"), truths.mean() - base.mean())
    assert_covers(fit.contrast("quantile", q=0.9, ratio=True), truths.ppf(0.9) / base.ppf(0.9))
    ginis = 2 * stats.norm.cdf(np.array([0.5, 0.7, 0.5, 0.5]) / np.sqrt(2)) - 1
    assert_covers(fit.contrast("gini"), ginis[1:] - ginis[0])
    assert fit["c"].observed.weight.sum() == 30
    assert np.isfinite(fit["a"].loo().elpd)
    with pytest.raises(ValueError, match="no covariate 'age'"):
        fit.at(age=40)


@short_chains
def test_the_pooling_is_learned(rng):
    by, noise = np.repeat(np.arange(12), 30), rng.normal(size=360)
    alike = mrf.fit_density(noise, by=by, **SHORT)
    shifts = np.linspace(-2, 2, 12)
    unlike = mrf.fit_density(noise + shifts[by], by=by, **SHORT)
    own = noise.reshape(12, 30).mean(axis=1)
    assert np.std([fit.mean() for fit in alike.values()]) < 0.6 * own.std()
    assert np.std([fit.mean() for fit in unlike.values()]) > 0.9 * np.std(own + shifts)


@short_chains
def test_heaped_wages_make_no_comb_in_any_group():
    wages = pd.read_csv(EDUCATION)
    fit = mrf.fit_density(wages["wage"], by=wages["education"], support=(0, None), **SHORT)
    assert isinstance(fit, mrf.PooledFit)
    # Part-time work makes a shoulder just above the least wage, which may count as a mode.
    assert max(np.sum(own.modes() > 120) for own in fit.values()) == 1
    medians = wages.groupby("education")["wage"].median()
    for years in (12, 16):
        assert fit[years].median() == pytest.approx(medians[years], rel=0.03)


@short_chains
def test_truncation_and_point_masses_are_allowed_for(assert_covers, rng):
    by = np.arange(2000) % 2
    x = stats.truncexpon(2 / (1 + by), scale=1 + by).rvs(random_state=rng)
    fit = mrf.fit_density(x, by=by, support=(0, 2.2), truncated=(None, 2), **SHORT)
    assert isinstance(fit, mrf.PooledFit)
    for group, own in fit.items():
        truth = stats.expon(scale=1 + group).cdf
        assert_covers(own.draws.cdf(1.9) / own.draws.cdf(2), truth(1.9) / truth(2))
        assert own.sf(2) > 0.01
    x *= rng.random(2000) > 0.1 + 0.3 * by
    fit = mrf.fit_density(x, by=by, support=(0, 2), point_masses=[0], **SHORT)
    assert isinstance(fit, mrf.PooledFit)
    assert_covers(fit.draws.cdf(0), [0.1, 0.4])


@short_chains
def test_a_group_that_the_model_cannot_follow_is_not_pooled(rng):
    by, x = np.arange(12_000) % 12, 4 * rng.random(12_000)
    x[:3600:12] = rng.normal(1.5, 0.003, 300)
    options = SHORT | {"support": (0, 4), "cells": 60, "draws": 40, "tune": 60}
    fit = mrf.fit_density(x, by=by, **options)
    assert isinstance(fit, mrf.SeparateFit)
    assert "the group 0 has sharp features" in fit.notes[0]
    with pytest.warns(UserWarning, match="misses part of the data"):
        mrf.fit_density(x, by=by, pool=True, **options)


@short_chains
def test_covariates_change_place_and_spread_smoothly(assert_covers, rng):
    z, kind = rng.uniform(-1, 1, 3000), rng.choice(["p", "q"], 3000)
    # A shift in proportion to the variance adds to the log density, with no interaction.
    x = rng.normal(z**2 + 0.5 * (kind == "q") * np.exp(0.6 * z), np.exp(0.3 * z))
    fit = mrf.fit_density(x, covariates={"z": z, "kind": kind}, cells=40, **SHORT)
    places = np.array([-0.8, 0, 0.8])
    along = fit.at(z=places, kind="p")
    assert_covers(along.draws.mean(), places**2)
    assert_covers(along.draws.std(), np.exp(0.3 * places))
    assert_covers(fit.at(z=0, kind=["p", "q"]).contrast(), 0.5)
    assert float(along.draws.mean().std(("chain", "draw")).max()) < 0.1
    assert_covers(fit.marginal.draws.mean(), x.mean())


@short_chains
def test_covariates_adjust_the_contrast_between_groups(assert_covers, rng):
    by = np.arange(2000) % 2
    z = rng.binomial(4, 0.3 + 0.4 * by)
    fit = mrf.fit_density(rng.normal(0.5 * z), by=by, covariates={"z": z}, **SHORT)
    assert_covers(fit.contrast(), 0.8)
    assert_covers(fit.at(z=2).contrast(), 0)
    assert float(fit.at(z=2).contrast().std()) < 0.1


def test_units_order_and_repeats_do_not_matter(pose, rng):
    x, by, z = rng.gamma(3, size=300), rng.integers(3, size=300), rng.normal(size=300)
    repeats, order = rng.integers(3, size=300), rng.permutation(300)
    first = pose(x, by=by, covariates=z, frequencies=repeats, rounding=0)
    x, by, z = (np.repeat(column[order], repeats[order]) for column in (x, by, z))
    second = pose(
        pd.Series(1e6 * x + 5),
        by=list(by),
        covariates=pd.DataFrame({"z": 3 + 1e-4 * z}),
        rounding=0,
    )
    np.testing.assert_allclose(second.tally.counts, first.tally.counts)
    np.testing.assert_allclose(second.splines.basis, first.splines.basis, atol=1e-6)
    np.testing.assert_allclose(second.strata.designs, first.strata.designs, atol=1e-6)


def test_each_group_counts_as_its_own_effective_size(pose, rng):
    x, by, weights = rng.normal(size=300), np.arange(300) % 2, rng.random(300)
    weights[by == 1] = 1000
    tally = pose(x, by=by, survey_weights=weights).tally
    own = weights[by == 0]
    expected = tally.canvas.cells.count(x[by == 0], own * own.sum() / (own @ own))
    np.testing.assert_allclose(tally.counts[0], expected)
    assert tally.counts[1].sum() == pytest.approx(150)


@pytest.mark.parametrize("step", [0.02, 0.1, 0.3])
def test_rounded_values_each_lie_within_one_cell(pose, rng, step):
    x, by = step * np.round(rng.normal(size=3000) / step), np.arange(3000) % 2
    tally = pose(x, by=by, rounding=step).tally
    cells = tally.canvas.cells
    np.testing.assert_array_equal(cells.locate(x - 0.49 * step), cells.locate(x + 0.49 * step))
    np.testing.assert_array_equal(tally.counts[1], cells.count(x[by == 1]))


def test_censoring_at_an_edge_of_the_cells_is_pooled(pose, rng):
    x, by = rng.exponential(size=300), np.arange(300) % 2
    cells = mrf.Partition([0, 0.5, 1, 1.5, 2, np.inf])
    tally = pose(x.clip(max=2), by=by, censored=(None, 2), cells=cells).tally
    np.testing.assert_array_equal(tally.counts[0], cells.count(x[by == 0]))


def test_heaps_are_spread_alike_in_groups_too_small_to_show_them(pose, posed):
    wages = pd.read_csv(EDUCATION)
    whole = posed(wages["wage"], support=(0, None))
    pool = pose(wages["wage"], by=wages["education"], cells=whole.canvas.cells)
    counts = pool.tally.counts
    np.testing.assert_allclose(counts.sum(axis=1), wages.groupby("education").size())
    expected = whole.canvas.cells.count(whole.rows.lower, whole.rows.weight)
    np.testing.assert_allclose(counts.sum(axis=0), expected * pool.tally.dispersion, atol=1e-6)
    model = pool.model()
    (plan,) = mrf.SegmentRescaleMetropolis(model.free_RVs, model=model).plans
    assert isinstance(plan, BlockPlan)

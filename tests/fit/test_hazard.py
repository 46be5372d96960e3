"""`fit_hazard` and its result."""

from pathlib import Path

import lifelines
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from scipy import integrate, stats

import pymc_mrf as mrf
from pymc_mrf.fit.lifetimes import Subjects
from tests.checks import INTERPRETED, assert_follows

LUNG = pd.read_csv(Path(__file__).parents[2] / "examples" / "data" / "lung.csv")
COMPLETE, NAMES = LUNG.dropna(), ["age", "sex", "ph_ecog"]
TYPED = "cost ($) <b>a_b$"


@pytest.fixture(scope="module")
def plain():
    return mrf.fit_hazard(LUNG["time"], LUNG["event"], label=TYPED, random_seed=1)


@pytest.fixture(scope="module")
def cox():
    covariates = COMPLETE[NAMES]
    return mrf.fit_hazard(COMPLETE["time"], COMPLETE["event"], covariates=covariates, random_seed=1)


def test_survival_agrees_with_kaplan_meier(plain):
    peer = lifelines.KaplanMeierFitter(alpha=0.3173).fit(LUNG["time"], LUNG["event"])
    times = np.arange(50, 851, 50)
    rows = np.searchsorted(peer.timeline, times, side="right") - 1
    error = np.diff(peer.confidence_interval_.to_numpy()[rows]).ravel() / 2
    gap = np.abs(plain.survival(times) - peer.predict(times))
    print(f"largest gap {gap.max():.3f}, or {(gap / error).max():.2f} standard errors")
    assert np.all(gap < 1.96 * error)
    ratio = plain.draws.survival(times).std(["chain", "draw"]) / error
    assert 0.6 < ratio.min() < ratio.max() < 1.1
    restricted = lifelines.utils.restricted_mean_survival_time(peer, t=800)
    drawn = plain.draws.life_expectancy(horizon=800)
    assert abs(drawn.mean() - restricted) < drawn.std() / 3


@pytest.mark.filterwarnings("ignore::DeprecationWarning:lifelines")
def test_coefficients_agree_with_cox(cox):
    peer = lifelines.CoxPHFitter().fit(COMPLETE, "time", "event")
    slope, error = cox.idata.posterior["slope"], peer.standard_errors_[NAMES].to_numpy()
    mean, sd = slope.mean(["chain", "draw"]).values, slope.std(["chain", "draw"]).values
    print(mean, sd, peer.params_[NAMES].to_numpy(), error)
    assert np.all(np.abs(mean - peer.params_[NAMES]) < 0.2 * error)
    np.testing.assert_allclose(sd, error, rtol=0.08)
    assert "hazard ratio[sex]" in cox.summary().index


def test_the_curves_are_consistent_with_one_another(cox):
    t, profile = np.linspace(200, 6000, 3000), {"sex": 2, "ph_ecog": 0, "age": 50}
    few = mrf.HazardFit(cox.idata.isel(draw=slice(5), missing_dims="ignore")).draws
    hazard, total = few.hazard(t, profile), few.cumulative_hazard(t, profile)
    np.testing.assert_allclose(integrate.trapezoid(hazard, t), np.ptp(total.values, -1), rtol=1e-3)
    alive = few.survival(t, profile)
    np.testing.assert_allclose(alive, np.exp(-total))
    lived = few.life_expectancy([200, 7000], profile, horizon=6000).values
    np.testing.assert_allclose(
        lived[..., 0], integrate.trapezoid(alive, t) / alive[..., 0], rtol=1e-4
    )
    assert not lived[..., 1].any()
    assert few.survival(float(few.median(profile)[0, 0]), profile)[0, 0] == pytest.approx(0.5)
    assert few.life_expectancy(2000, profile).values == pytest.approx(1 / hazard.values[..., -1])


def test_covariates_may_be_named_ordered_or_one_for_each_time(cox):
    rows = COMPLETE.iloc[:3]
    each = [cox.life_expectancy(100, row) for _, row in rows.iterrows()]
    for given in (rows, rows[NAMES].to_numpy(), pl.DataFrame(rows.to_dict("list"))):
        np.testing.assert_allclose(cox.life_expectancy(100, given), each)
    assert cox.survival(300) == pytest.approx(cox.survival(300, COMPLETE.mean()))
    with pytest.raises(ValueError, match=r"lacks \['age'\]"):
        cox.survival(300, {"sex": 1, "ph_ecog": 0})


def test_bands_hold_their_share_of_the_draws(plain):
    t = np.linspace(10, 900, 30)
    drawn = plain.draws.hazard(t)
    for simultaneous in (False, True):
        band = plain.band(t, kind="hazard", ci_prob=0.8, simultaneous=simultaneous)
        inside = (drawn >= band["lower"]) & (drawn <= band["upper"])
        assert (inside.all("time") if simultaneous else inside).mean() == pytest.approx(
            0.8, abs=0.01
        )


def test_delayed_entry_and_a_constraint_recover_a_gompertz_hazard():
    rng = np.random.default_rng(1)
    entry = rng.uniform(60, 80, 1000)
    death = 10 * np.log(np.exp(entry / 10) + 5000 * rng.exponential(size=1000))
    rows = np.minimum(death, entry + 15), death < entry + 15
    fit = mrf.fit_hazard(*rows, entry=entry, constraints=mrf.Increasing(), random_seed=1)
    ages = np.linspace(61, 94, 12)
    logs = np.log(fit.draws.hazard(ages)).values[0]
    assert np.all(np.diff(logs) >= 0)
    assert np.all(np.abs(logs.mean(axis=0) - np.log(2e-5) - ages / 10) < 4 * logs.std(axis=0))
    with pytest.raises(ValueError, match="before the first entry"):
        fit.life_expectancy(0)


def test_durations_in_whole_years_give_no_comb():
    years = np.ceil(np.random.default_rng(1).exponential(3, 5000))
    fit = mrf.fit_hazard(np.minimum(years, 10), years <= 10, random_seed=1)
    band = fit.band(np.linspace(0.05, 9.95, 100), kind="hazard", ci_prob=0.999)
    assert np.all((band["lower"] < 1 / 3) & (band["upper"] > 1 / 3) & (band["upper"] < 0.45))


def test_the_gamma_process_has_its_closed_form():
    guess, rows = (
        stats.weibull_min(2, scale=4),
        {"entry": [0, 0, 1, 1, 2, 2], "cells": [0, 2, 4, 6]},
    )
    fit = mrf.fit_hazard(
        [2, 3, 3, 4, 5, 6], **rows, prior="gamma-process", guess=guess, strength=2, random_seed=1
    )
    shapes = 2 * np.array([0.25, 0.75, 1.25]) + [1, 3, 2]
    exact = stats.gamma(shapes, scale=1 / (2 * 2 + np.array([6, 8, 3])))
    assert_follows(fit.draws.hazard([1, 3, 5]).values[0], exact)
    assert fit.hazard(100) == pytest.approx(fit.cumulative_hazard(6) / 6)


def test_a_table_recovers_its_life_expectancy():
    ages, hazard = np.arange(0, 90, 5), lambda t: 1e-3 + 3e-5 * np.exp(t / 10)
    t = np.linspace(0, 130, 13001)
    alive = 1e4 * np.exp(-integrate.cumulative_trapezoid(hazard(t), t, initial=0))
    exposure, expected = (np.add.reduceat(v, 100 * ages) / 100 for v in (alive, alive * hazard(t)))
    deaths = np.random.default_rng(1).poisson(expected)
    fit = mrf.fit_hazard(brackets=[*ages, np.inf], deaths=deaths, exposure=exposure, random_seed=1)
    drawn = fit.draws.life_expectancy()
    assert abs(drawn.mean() - integrate.trapezoid(alive, t) / 1e4) < 4 * drawn.std() < 1


@pytest.mark.real_data
def test_grouped_deaths_give_the_life_expectancy_of_single_years(data_folder):
    single, grouped = (
        pd.read_csv(data_folder / f"deaths_{name}.csv").query("year == 2014")
        for name in ("by_age", "grouped")
    )
    rate = (single["deaths"] / single["exposure"]).fillna(1).clip(1e-9).to_numpy()
    exact = np.exp(rate - rate.cumsum()) @ (-np.expm1(-rate) / rate)
    table = {"brackets": [*grouped["age_min"], 111], "deaths": grouped["deaths"]}
    fit = mrf.fit_hazard(**table, exposure=single["exposure"], cells=np.arange(112), random_seed=1)
    drawn = fit.draws.life_expectancy()
    print(f"{float(drawn.mean()):.2f} (sd {float(drawn.std()):.2f}) for {exact:.2f}")
    assert abs(drawn.mean() - exact) < 2 * drawn.std()


@pytest.mark.parametrize(
    ("change", "unit"),
    [
        (lambda t: t.sample(frac=1, random_state=1), 1),
        (lambda t: t.astype("Int64"), 1),
        (lambda t: t.assign(time=pd.to_timedelta(t["time"], "D")), 1),
        (lambda t: t.assign(time=t["time"] * 1e-6), 1e-6),
    ],
    ids=["shuffled", "nullable", "time spans", "units"],
)
def test_other_forms_of_the_data_give_the_same_problem(change, unit):
    clean, other = (
        Subjects.read(t["time"], t["event"], None, None, None, False) for t in (LUNG, change(LUNG))
    )
    np.testing.assert_allclose(other.cells.edges, unit * clean.cells.edges)
    np.testing.assert_allclose(np.sort(other.exit), unit * np.sort(clean.exit))
    assert other.axis(unit * 100.0) == pytest.approx(clean.axis(100.0))


def test_the_model_gives_pointwise_log_likelihoods(cox):
    few = cox.idata.isel(draw=slice(5), missing_dims="ignore")
    options = {"model": cox.model, "progressbar": False, "compile_kwargs": INTERPRETED}
    terms = pm.compute_log_likelihood(few, **options).log_likelihood["durations"]
    assert terms.shape == (4, 5, 227)
    censored = COMPLETE.query("event == 0")
    expected = -mrf.HazardFit(few).draws.cumulative_hazard(censored["time"], censored)
    np.testing.assert_allclose(terms[..., COMPLETE["event"].to_numpy() == 0], expected)


@pytest.mark.parametrize("kind", ["survival", "hazard", "cumulative_hazard", "life_expectancy"])
def test_plots_show_the_curve_and_the_label_as_typed(plain, kind):
    (axes,) = plain.plot(kind).get_viz("figure").axes
    x, y = axes.lines[-1].get_data()
    np.testing.assert_allclose(y[:3], getattr(plain, kind)(x[:3]))
    assert (axes.get_xlabel(), axes.xaxis.label.get_parse_math()) == (TYPED, False)
    assert "&lt;b&gt;" in plain._repr_html_()
    plt.close("all")


TABLE = {"brackets": [0, 1, 2, 3], "deaths": [1, 2, 3], "exposure": [9, 9, 9], "durations": None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": [1, np.nan, 3]}, "1 of 3 values of durations are missing"),
        ({"durations": [1, -2, 3]}, "durations are negative"),
        ({"durations": []}, "durations is empty"),
        ({"durations": pd.date_range("2020", periods=3)}, "Subtract from each"),
        ({"event_observed": [1, 2, 2]}, "neither 0 nor 1"),
        ({"event_observed": [1, 0]}, "each of the 3 rows; got 2"),
        ({"entry": [0, 5, 0]}, "before their entry"),
        ({"entry": [1, 2, 3]}, "No row was at risk"),
        ({"covariates": {"dose": [1, 1, 1]}}, "'dose': it is constant"),
        ({"covariates": {"arm": ["a", "b", "a"]}}, "'arm' are not numbers"),
        ({"durations": pd.Series([1, 2]), "entry": pd.Series([0, 1], [1, 0])}, "different orders"),
        ({"cells": [0, 1, 2]}, "outside the partition"),
        ({"cells": 10**9}, "from 4 to 10,000"),
        ({"strength": 2}, "Add prior="),
        ({"prior": "gamma-process", "constraints": mrf.Increasing()}, "independent"),
        ({"prior": "gamma-process", "guess": stats.uniform(0, 2)}, "support must cover"),
        ({"deaths": [1]}, "or else brackets"),
        (TABLE | {"exposure": [9, 0, 9]}, "deaths are positive with no exposure"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mrf.fit_hazard(**{"durations": [1, 2, 3]} | options)

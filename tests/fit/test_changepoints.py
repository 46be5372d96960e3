from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_mrf as mrf
from pymc_mrf.domains.times import Clock
from pymc_mrf.fit.periods import read_periods, resolution, rounded_periods

SAVED = Path(__file__).parents[1] / "report" / "saved" / "changepoints_1.nc"
LABEL = "cost ($) <b>a_b$"
RNG = np.random.default_rng(1)
EVENTS = np.r_[RNG.uniform(0, 40, 200), RNG.uniform(40, 100, 30)]
START = pd.Timestamp("2020-01-01", tz="Europe/Paris")


@pytest.fixture(scope="module")
def fit():
    return mrf.fit_changepoints(EVENTS, (0, 100), label=LABEL, random_seed=1)


@pytest.fixture(scope="module")
def dated():
    dates = START + pd.to_timedelta(np.floor(EVENTS), "D")
    return mrf.fit_changepoints(dates, ("2020-01-01", "2020-04-11"), random_seed=1)


def test_a_drop_is_found(fit):
    assert fit.k_probabilities().idxmax() == 1
    assert fit.change_probability(37, 43) > 0.95 > 0.3 > fit.change_probability(10, 20)
    band = fit.band([20, 70], ci_prob=0.99)
    assert np.all((band["lower"] < [5, 0.5]) & (band["upper"] > [5, 0.5]))
    np.testing.assert_allclose(band["mean"], fit.intensity([20, 70]))
    np.testing.assert_allclose(fit.intensity_draws([20, 70]).mean(("chain", "draw")), band["mean"])
    assert fit.summary().loc[1, "start"] == pytest.approx(fit.positions()[1].median())
    assert not fit.notes


def test_units_order_and_form_do_not_matter(fit):
    column = pd.Series(1e6 * EVENTS + 1e9).sample(frac=1, random_state=1)
    other = mrf.fit_changepoints(column, (1e9, 1.1e9), random_seed=1)
    at = np.array([20, 70])
    error = fit.intensity_draws(at).std(("chain", "draw")) * np.sqrt(2 / 1000)
    assert np.all(abs(1e6 * other.intensity(1e6 * at + 1e9) - fit.intensity(at)) < 5 * error)


def test_tied_dates_are_rounded_and_come_back(dated):
    assert dated.notes == ("Some times are tied, so all are taken as rounded to 1 day.",)
    assert dated.k_probabilities().idxmax() == 1
    assert abs(dated.summary().loc[1, "start"] - START - pd.Timedelta(days=40)).days < 3
    assert dated.positions()[1].dt.tz == START.tz
    assert dated.intensity("2020-01-20") == pytest.approx(5, rel=0.2)


@pytest.mark.parametrize("events", [[], [5, 5], [0, 10]])
def test_few_events_allow_no_change(events):
    fit = mrf.fit_changepoints(events, (0, 10), random_seed=1)
    assert fit.k_probabilities()[0] > 0.005
    assert fit.summary(0).shape == (1, 6)
    assert fit.positions(0).shape[1] == 0
    plt.close(fit.plot().get_viz("figure"))


def huge_counts():
    exposure = np.linspace(1, 2, 20)
    rates = np.r_[np.full(8, 1e6), 1.7e6, np.full(11, 2e6)]
    counts = np.random.default_rng(1).poisson(rates * exposure)
    return {"times": np.arange(1990, 2010), "counts": counts, "exposure": exposure}


def test_huge_counts_place_a_change_inside_its_period():
    fit = mrf.fit_changepoints(**huge_counts(), random_seed=1)
    assert fit.change_probability(1998.29, 1998.31) > 0.99
    np.testing.assert_allclose(fit.intensity([1992, 2005]), [1e6, 2e6], rtol=0.002)


@pytest.mark.filterwarnings("ignore:The chains may not")
def test_no_chain_keeps_several_changes_inside_one_period_of_huge_counts():
    """Such changes die only if their latent counts are proposed as widely as the prior has them."""
    fit = mrf.fit_changepoints(**huge_counts(), chains=20, tune=100, draws=20, random_seed=1)
    assert fit.idata["posterior/k"].min("draw").max() < 3


def test_a_brief_burst_among_many_events_is_found():
    rng = np.random.default_rng(1)
    events = np.r_[rng.random(100_000), 0.3 + 1e-4 * rng.random(100)]
    fit = mrf.fit_changepoints(events, (0, 1), random_seed=1)
    assert fit.intensity(0.30005) > 5 * fit.intensity(0.6)


def test_the_cap_warns_only_where_it_matters(fit):
    with pytest.warns(UserWarning, match="at the cap max_changes=2"):
        assert mrf.fit_changepoints(EVENTS, (0, 100), max_changes=2, random_seed=1).notes
    wide = mrf.fit_changepoints(EVENTS, (0, 100), max_changes=60, random_seed=2)
    assert abs(wide.k_probabilities()[1] - fit.k_probabilities()[1]) < 5 * np.sqrt(0.5 / 1000)


def test_processes_give_the_same_draws(fit):
    np.random.seed(7)
    other = mrf.fit_changepoints(EVENTS, (0, 100), cores=2, random_seed=1)
    xr.testing.assert_equal(other.idata["posterior"].dataset, fit.idata["posterior"].dataset)
    assert not np.array_equal(*fit.idata["posterior"]["k"][:2])


@pytest.mark.parametrize("kind", ["intensity", "k", "positions", "changes"])
def test_plots(fit, dated, kind):
    for each in (dated, fit):
        figure = each.plot(kind).get_viz("figure")
        figure.canvas.draw()
        plt.close(figure)
    assert figure.axes[0].get_xlabel() == ("Number of changes" if kind == "k" else LABEL)


def test_saving_keeps_every_answer(dated, tmp_path):
    dated.save(tmp_path / "fit.nc")
    loaded = mrf.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), dated.summary())
    assert repr(loaded) == repr(dated)


def test_a_saved_file_still_loads():
    assert mrf.load(SAVED).intensity("2020-01-03") == pytest.approx(1.754357974606021)


@pytest.mark.parametrize(
    ("values", "window", "edges"),
    [
        ([0, 1, 2, 3], (0, 4), [0, 1, 2, 3, 4]),
        ([1, 2, 3, 4], (0, 4), [0, 1, 2, 3, 4]),
        ([0, 1, 2, 3], (0, 3), [-0.5, 0.5, 1.5, 2.5, 3.5]),
        ([1, 2, 3, 6], (0, 8), [0, 0.5, 1.5, 2.5, 3.5, 5.5, 6.5, 8]),
        ([0, 31, 59, 90], (0, 120), [0, 31, 59, 90, 120]),
    ],
)
def test_tied_times_fill_their_periods(values, window, edges):
    events = np.repeat(values, 10).astype(float)
    periods = rounded_periods(Clock(), events, window, resolution(Clock(), events, window, None))
    np.testing.assert_allclose(periods.edges, edges)
    assert sorted(periods.counts[periods.counts > 0]) == [10] * 4


def test_a_stray_time_does_not_set_the_resolution():
    events = np.r_[np.repeat([0.0, 1, 2, 3], 10), 1.01]
    step = resolution(Clock(), events, (0, 4), None)
    assert rounded_periods(Clock(), events, (0, 4), step).counts.tolist() == [10, 11, 10, 10]


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2021-01-01", periods=3, freq="MS"),
        pd.date_range("2021-01-01", periods=3, freq="ME"),
        pd.period_range("2021-01", periods=3, freq="M"),
    ],
)
def test_months_have_their_own_lengths(index):
    clock, periods = read_periods(None, None, pd.Series([1, 2, 3], index).iloc[[2, 0, 1]], None)
    assert np.diff(periods.edges).tolist() == [31, 28, 31]
    assert periods.counts.tolist() == [1, 2, 3]
    assert clock.times(periods.edges[0]) == pd.Timestamp("2021-01-01")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": [1, 2]}, "the window="),
        ({"times": [1, np.nan], "window": (0, 3)}, "1 of 2 values of times are missing"),
        ({"times": [1, 4], "window": (0, 3)}, "outside the window"),
        ({"times": [1], "window": (0, 3), "rounding": 5}, "shorter than the window"),
        ({"counts": [1, 2.5]}, "not whole numbers"),
        ({"counts": [1, 2], "exposure": [1, 0]}, "where exposure is zero"),
        ({"counts": [1, 2, 3], "times": [1, 2, 5]}, "not evenly spaced"),
        ({"counts": [1, 2, 3], "times": [1, 2, 2]}, "one row for each period"),
        ({"counts": [1, 2, 3], "times": [1, 2]}, "there are 3 periods"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_changepoints(**options)


def test_bad_questions_are_refused(fit):
    with pytest.raises(ValueError, match="outside the window"):
        fit.intensity(101)
    with pytest.raises(ValueError, match="No draw has k = 25"):
        fit.plot("positions", k=25)


def test_the_default_cap_rises_to_hold_the_posterior():
    counts = np.random.default_rng(0).poisson(np.tile(np.repeat([20, 200], 3), 20))
    fit = mrf.fit_changepoints(counts=counts, random_seed=1)
    assert fit.k_probabilities().idxmax() == 39
    assert fit.idata["posterior/positions"].shape[-1] == 90
    assert fit.notes == ()

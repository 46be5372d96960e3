"""`fit_intensity` for event times, and its result."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymc_mrf as mrf


def test_a_wave_is_recovered():
    rng = np.random.default_rng(1)
    times = rng.uniform(0, 10, rng.poisson(100 * np.e * 10))
    times = times[rng.random(times.size) < np.exp(np.sin(times) - 1)]
    fit, grid = mrf.fit_intensity(times, (0, 10), random_seed=1), np.linspace(0, 10, 21)
    logs = np.log(fit.draws.intensity(grid).values[0])
    assert np.all(np.abs(logs.mean(axis=0) - np.log(100) - np.sin(grid)) < 4 * logs.std(axis=0))
    total = fit.draws.cumulative(10)
    assert total.mean() == pytest.approx(times.size, abs=5 * np.sqrt(times.size / 400))
    assert total.std() == pytest.approx(np.sqrt(times.size), rel=0.15)
    with pytest.raises(ValueError, match="outside the fitted range"):
        fit.intensity(11)


def test_dates_give_a_rate_per_day_and_come_back_as_dates():
    days = pd.date_range("2021-03-01", periods=50, tz="Europe/Paris")
    events = pd.Series(days.repeat(np.random.default_rng(1).poisson(30, 50)), name="admitted")
    fit = mrf.fit_intensity(events, ("2021-03-01", "2021-04-20"), random_seed=1)
    hours = pd.date_range(days[0], days[-1], freq="7h")
    band = fit.band(hours, ci_prob=0.999)
    assert np.all((band["lower"] < 30) & (band["upper"] > 30) & (band["upper"] < 40))
    assert band.indexes["time"].equals(hours)
    assert fit.intensity("2021-03-08") == fit.intensity(days[7])
    assert "2021-03-01" in repr(fit)
    for kind in ("intensity", "cumulative"):
        assert fit.plot(kind).get_viz("figure").axes[0].get_xlabel() == "admitted"
    plt.close("all")


@pytest.mark.parametrize("events", [[], [0.4, 0.4]], ids=["none", "two at one time"])
def test_hardly_any_events_give_a_low_finite_rate(events):
    fit = mrf.fit_intensity(events, (0, 1), random_seed=1)
    assert 0 < fit.cumulative(1) < len(events) + 1


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([1, 11], {}, "outside the window"),
        ([1, np.nan], {}, "missing"),
        ([1, 2], {"cells": [0, 1, 2, 5]}, "span the window"),
        ([[1, 2], [3, 4]], {"adaptive": True}, "not planar points"),
    ],
)
def test_bad_input_is_refused(events, options, message):
    with pytest.raises(ValueError, match=message):
        mrf.fit_intensity(events, (0, 10), **options)

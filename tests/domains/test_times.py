import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

from pymc_mrf.domains.times import Clock, read_events

DATES = pd.to_datetime(["2020-01-05", "2020-01-02"])
WINDOW = ("2020-01-01", "2020-02-01")
FORMS = [
    DATES,
    pd.Series(DATES, index=[7, 3]),
    DATES.to_period("D"),
    DATES.values.astype("datetime64[D]"),
    DATES.values[:, None],
    list(DATES),
    list(DATES.date),
    pl.Series(list(DATES.date)),
    xr.DataArray(DATES.values),
]


@pytest.mark.parametrize("dates", FORMS)
def test_dates_in_any_form_are_days_and_come_back(dates):
    clock, events, (start, end) = read_events(dates, WINDOW)
    np.testing.assert_array_equal([*events - start, end - start], [4, 1, 31])
    np.testing.assert_array_equal(Clock(*json.loads(json.dumps(clock))).times(events), DATES)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", datetime.timezone(datetime.timedelta(hours=-5))])
def test_a_time_zone_is_kept(zone):
    dates = DATES.tz_localize(zone)
    clock, events, (start, _) = read_events(dates, WINDOW)
    np.testing.assert_array_equal(events - start, [4, 1])
    assert list(clock.times(events)) == list(dates)
    assert clock.times(events[0]) == dates[0]


def test_durations_old_dates_and_no_events():
    clock, events, window = read_events(pd.to_timedelta(["12h"]), ("0D", "2D"))
    assert (events[0], window, clock.times(0.5)) == (0.5, (0, 2), pd.Timedelta("12h"))
    old = np.array(["1200-01-01", "2000-01-01"], "datetime64[D]")
    clock, events, _ = read_events(old, old)
    np.testing.assert_array_equal(clock.times(events), old)
    clock, events, window = read_events([], DATES[::-1])
    assert (clock.kind, events.size, window) == ("date", 0, (0, 3))


@pytest.mark.parametrize(
    ("times", "window", "message"),
    [
        ([1, 7], (0, 5), "1 of 2 values of times are outside the window"),
        ([1, np.nan], (0, 5), "missing"),
        (["a"], (0, 5), "not numbers"),
        ([1], (0, np.inf), "window"),
        ([1], (5, 0), "start before"),
        ([1], None, "pair"),
        ([DATES[0], pd.NaT], WINDOW, "missing"),
        (np.ma.array(DATES.values, mask=[0, 1]), WINDOW, "missing"),
        (DATES, (0, 5), "window must hold dates"),
        (DATES, ("01/02/2020", "2021"), "window must hold dates"),
        (DATES, pd.to_datetime(WINDOW, utc=True), "the data have none"),
    ],
)
def test_bad_events_are_refused(times, window, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_events(times, window)

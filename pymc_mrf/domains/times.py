"""Times as users hold them (numbers, dates or durations), and as the numbers that models use."""

import datetime
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pymc_mrf.domains.inputs import as_bounds, as_finite, as_vector, refuse

DAY = pd.Timedelta(days=1)
MICROSECONDS_A_DAY = 86_400e6


class Clock(NamedTuple):
    """Reads dates as days since `origin`, durations as days, and numbers as they are.

    Its fields are text, so `Clock(*stored)` rebuilds one that went through JSON.

    >>> clock = Clock.of(np.array(["2020-01-03", "2020-01-01"], "datetime64[D]"))
    >>> clock.numbers(["2020-01-02 12:00"], "t")
    array([1.5])
    >>> print(clock.times(2.0))
    2020-01-03T00:00:00.000000
    """

    kind: str = "number"
    """Or "date", or "duration"."""
    origin: str = ""
    zone: str = ""
    """Dates with no time zone are read in this one, and come back in it."""

    @classmethod
    def of(cls, *data: Any) -> Self:
        """Return the clock of the first of `data` that holds anything. Text is not a date."""
        for flat in (_flat(values) for values in data if values is not None):
            known = flat.dropna()
            if not known.size:
                continue
            if isinstance(known[0], datetime.timedelta):
                return cls("duration")
            if not isinstance(known[0], datetime.date | pd.Period | np.datetime64):
                break
            zone = getattr(known[0], "tzinfo", None)
            first = _dates(known, "the dates", zone).min()
            return cls("date", first.isoformat(), str(zone or ""))
        return cls()

    @property
    def unit(self) -> str:
        """What rates are per."""
        return "unit of time" if self.kind == "number" else "day"

    def numbers(self, data: Any, name: str) -> np.ndarray:
        """Return `data` as finite floats of the same shape. A clock of dates reads ISO text too."""
        if self.kind == "number":
            return as_finite(data, name)
        flat = _flat(data)
        refuse(np.asarray(flat.isna()), np.asarray(flat), name, "missing")
        if flat.size and flat.inferred_type in ("integer", "floating", "mixed-integer-float"):
            raise TypeError(f"{name} must hold {self.kind}s, as the data do; got {flat[0]}.")
        if self.kind == "duration":
            days = pd.to_timedelta(flat) / DAY
        else:
            days = (_dates(flat, name, self.zone) - pd.Timestamp(self.origin)) / DAY
        return np.asarray(days, float).reshape(np.shape(data))

    def times(self, numbers: Any) -> Any:
        """Return numbers in the form of the data: with a time zone, as a pandas object."""
        numbers = np.asarray(numbers, float)
        if self.kind == "number":
            return numbers[()]
        spans = np.round(numbers * MICROSECONDS_A_DAY).astype("timedelta64[us]")
        if self.kind == "duration":
            return spans
        dates = pd.Timestamp(self.origin).as_unit("us").to_datetime64() + spans
        if not self.zone:
            return dates
        zoned = pd.DatetimeIndex(np.ravel(dates), tz="UTC").tz_convert(self.zone)
        if numbers.ndim == 1:
            return zoned
        return np.asarray(zoned, object).reshape(numbers.shape)[()]

    def window(self, pair: Any, name: str = "window") -> tuple[float, float]:
        """Return a finite `(start, end)` as numbers."""
        if isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise ValueError(f"{name} must be a pair (start, end); got {pair!r}.")
        start, end = (float(self.numbers(bound, name)) for bound in pair)
        if not start < end:
            raise ValueError(f"{name} must start before it ends; got {pair!r}.")
        return as_bounds((start, end), name)


def _flat(data: Any) -> pd.Index:
    if isinstance(data, pd.Series | pd.Index):
        return pd.Index(data)
    flat = pd.Index(np.ma.filled(np.ravel(data), None) if np.ma.is_masked(data) else np.ravel(data))
    # polars hands NumPy its dates in UTC.
    zone = getattr(getattr(data, "dtype", None), "time_zone", None)
    return flat.tz_localize("UTC").tz_convert(zone) if zone else flat


def _dates(flat: pd.Index, name: str, zone: Any) -> pd.DatetimeIndex:
    if isinstance(flat, pd.PeriodIndex):
        flat = flat.to_timestamp()
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(flat, format="ISO8601"))
        if dates.tz is None:
            return dates.tz_localize(zone or None)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must hold dates, in one time zone: {error}") from None
    if not zone:
        raise ValueError(f"{name} has the time zone {dates.tz}, but the data have none. Remove it.")
    return dates


def read_events(
    times: Any, window: Any, name: str = "times"
) -> tuple[Clock, np.ndarray, tuple[float, float]]:
    """Return the clock, the events in their own order, and the window, which includes its ends.

    >>> read_events([3, 1], (0, 5))[1:]
    (array([3., 1.]), (0.0, 5.0))
    """
    times = list(times) if isinstance(times, Iterator) else times
    clock = Clock.of(times, window)
    events = as_vector(clock.numbers(times if np.size(times) else [], name), name)
    start, end = clock.window(window)
    outside = (events < start) | (events > end)
    if outside.any():
        fault = f"outside the window ({window[0]}, {window[1]})"
        refuse(outside, np.asarray(clock.times(events)), name, fault, "Widen the window.")
    return clock, events, (start, end)

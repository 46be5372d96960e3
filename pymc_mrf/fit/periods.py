"""Events as counts in periods: those that the user gives, or those that tied times imply."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pymc_mrf.domains.inputs import as_non_negative, as_vector, refuse
from pymc_mrf.domains.times import Clock
from pymc_mrf.mcmc.arguments import as_counts, as_exposure

# Gaps up to this multiple of the least are one step, as months of any length are.
SAME_STEP = 1.5
# With too few distinct times to show their resolution, it is at most this share of the window.
COARSEST_GUESS = 0.01


class Periods(NamedTuple):
    window: tuple[float, float]
    edges: np.ndarray
    counts: np.ndarray
    exposure: np.ndarray


def dates_in_index(values: Any) -> Any:
    index = getattr(values, "index", None)
    return index if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) else None


def in_time_order(clock: Clock, times: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of `size` periods as sorted numbers, and the order of the rows."""
    numbers = as_vector(clock.numbers(times, "times"), "times")
    if numbers.size != size:
        raise ValueError(f"times has {numbers.size} values, but there are {size} periods.")
    order = np.argsort(numbers)
    repeated = np.diff(numbers[order], prepend=-np.inf) == 0
    shown = np.asarray(clock.times(numbers[order]))
    refuse(repeated, shown, "times, once sorted,", "repeats", "Give one row for each period.")
    return numbers[order], order


def read_periods(times: Any, window: Any, counts: Any, exposure: Any) -> tuple[Clock, Periods]:
    """`times` holds the periods' edges or their starts, or is None for equal periods."""
    times = dates_in_index(counts) if times is None else times
    clock, counts = Clock.of(times, window), as_counts(counts, "counts")
    exposure = as_exposure(1 if exposure is None else exposure, counts)
    if not counts.size:
        raise ValueError("counts is empty. Give a count for at least one period.")
    span = None if window is None else clock.window(window)
    if times is None:
        start, end = span or (0, counts.size)
        edges = given = np.linspace(start, end, counts.size + 1)
    elif np.size(times) == counts.size + 1:
        edges = given = as_vector(clock.numbers(times, "times"), "times")
        late = np.diff(edges, prepend=-np.inf) <= 0
        refuse(late, np.ravel(times), "times", "not after the edge before", "Sort the periods.")
    else:
        given, order = in_time_order(clock, times, counts.size)
        edges, counts, exposure = _edges_from_starts(clock, given), counts[order], exposure[order]
    start, end = span or edges[[0, -1]]
    outside, shown = (given < start) | (given > end), np.asarray(clock.times(given))
    refuse(outside, shown, "times", "outside the window", "Widen it, or leave it out.")
    return clock, Periods((min(start, edges[0]), max(end, edges[-1])), edges, counts, exposure)


def _edges_from_starts(clock: Clock, starts: np.ndarray) -> np.ndarray:
    gaps = np.diff(starts)
    if not gaps.size or gaps.max() > SAME_STEP * gaps.min():
        raise ValueError(
            "times are not evenly spaced, so the periods' lengths are unclear. Give all "
            f"{starts.size + 1} edges, or add the missing periods with a count of zero (and an "
            "exposure of zero, if they were not watched)."
        )
    if clock.kind == "date" and gaps.min() > 27:
        dates = pd.DatetimeIndex(clock.times(starts))
        months = pd.DateOffset(months=round(gaps.mean() / 30.44))
        if dates.is_month_start.all():
            return np.append(starts, clock.numbers(dates[-1] + months, "times"))
        # pandas labels months, quarters and years by their last day.
        if dates.is_month_end.all():
            ends = dates + pd.DateOffset(days=1)
            return clock.numbers(ends.insert(0, ends[0] - months), "times")
    return np.append(starts, starts[-1] + np.median(gaps))


def resolution(clock: Clock, events: np.ndarray, window: Any, rounding: Any) -> float:
    """Return the step that the times were recorded to, or zero if they are exact."""
    if rounding is not None:
        is_span = clock.kind != "number" and not isinstance(rounding, int | float | np.number)
        step = Clock("duration").numbers(rounding, "rounding") if is_span else rounding
        return float(as_non_negative(step, "rounding"))
    values, ties = _distinct(events)
    if values.size == events.size:
        return 0.0
    # Where most are tied, a few times that were recorded more finely say nothing of the rest.
    gaps = np.diff(values[ties > 1] if 2 * ties[ties > 1].sum() > events.size else values)
    shortest = gaps[gaps < SAME_STEP * gaps.min(initial=np.inf)]
    if shortest.size > 1:
        return float(np.median(shortest))
    guess = COARSEST_GUESS * (window[1] - window[0])
    if clock.kind != "number" and not np.any(values % 1):
        guess = 1.0
    return float(np.diff(values).min(initial=guess))


def _distinct(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct times and their counts. 0.1 + 0.2 is tied with 0.3."""
    events = np.sort(events)
    noise = 4 * np.spacing(np.abs(events).max(initial=0))
    first = np.flatnonzero(np.diff(events, prepend=-np.inf) > noise)
    return events[first], np.diff(first, append=events.size)


def rounded_periods(clock: Clock, events: np.ndarray, window: Any, step: float) -> Periods:
    """Count the events in periods of length `step` around their times, with none in between."""
    values, ties = _distinct(events)
    if np.diff(values).min(initial=step) < step / SAME_STEP:
        anchor = values[ties.argmax()]
        snapped = anchor + step * np.round((events - anchor) / step)
        snapped += step * ((snapped < window[0]) * 1.0 - (snapped > window[1]))
        values, ties = _distinct(snapped)
    before, (start, end) = _placing(clock, values, ties, window, step)
    gaps = np.diff(values)
    lower, upper = values - before * step, values + (1 - before) * step
    joined = np.flatnonzero(gaps < SAME_STEP * step)
    lower[joined + 1] = upper[joined] = values[joined + 1] - before * gaps[joined]
    lower[0] = start if lower[0] < start + step / 4 else lower[0]
    upper[-1] = end if upper[-1] > end - step / 4 else upper[-1]
    edges = np.unique(np.concatenate([[start, end], lower, upper]))
    counts = np.bincount(np.searchsorted(edges[:-1], lower, "right") - 1, ties, edges.size - 1)
    return Periods((start, end), edges, counts.astype(np.int64), np.ones(counts.size))


def _placing(
    clock: Clock, values: np.ndarray, ties: np.ndarray, window: Any, step: float
) -> tuple[float, tuple[float, float]]:
    """Return the share of a period that precedes its recorded time, and the window to use.

    Events on the window's ends tell times that were rounded down, up or to the nearest apart. If
    both ends are as full as their neighbours, the window names its first and last whole period.
    """
    start, end = window
    on_start, on_end = values[0] < start + step / 4, values[-1] > end - step / 4
    if clock.kind == "date" and (step < SAME_STEP or on_start or not on_end):
        return 0.0, (start, values[-1] + step if on_end else end)
    if on_start != on_end:
        return float(on_end), window
    if on_start and (values.size < 3 or ties[[0, -1]].sum() > ties[[1, -2]].sum() / np.sqrt(2)):
        return 0.5, (start - step / 2, end + step / 2)
    return 0.5, window

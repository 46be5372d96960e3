"""`fit_changepoints`: when did the rate of events change, and how often?"""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike
from xarray import DataTree

from pymc_mrf.changepoints import ChangepointJump, EventTimes, PeriodCounts, StepIntensity
from pymc_mrf.changepoints.distribution import MAX_CAP
from pymc_mrf.domains.columns import MAX_ROWS, check_columns, name_of
from pymc_mrf.domains.steps import StepFunctions
from pymc_mrf.domains.times import Clock, read_events
from pymc_mrf.fit.caps import Capped, converge_under_cap
from pymc_mrf.fit.periods import Periods, read_periods, resolution, rounded_periods
from pymc_mrf.fit.sampling import read_options
from pymc_mrf.report.changepoints import ChangepointFit

CHECKED_TIMES = 16


def fit_changepoints(
    times: Any = None,
    window: tuple[Any, Any] | None = None,
    mean_changes: float = 3,
    *,
    counts: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    max_changes: int | None = None,
    height_prior: tuple[float, float] | None = None,
    rounding: Any = None,
    label: str | None = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> ChangepointFit:
    """Fit a Poisson process whose rate is a step function, with an unknown number of changes.

    Parameters
    ----------
    times : array_like
        The events, as numbers, dates or durations, in any order. With `counts`, the start of each
        period or all their edges; by default, the dates that index `counts`, or equal periods.
    window : (start, end)
        When events were watched for. It is optional with `counts`.
    mean_changes : float
        The Poisson prior mean of k, the number of changes.
    counts : array_like, optional
        The number of events in each period.
    exposure : array_like, optional
        With `counts`: multiplies the rate in each period, as the population at risk does. Zero
        marks a period that was not watched.
    max_changes : int, optional
        The cap on k: by default 30, or more if the prior or the posterior reaches that.
    height_prior : (shape, rate), optional
        Fixes the gamma prior of the steps' heights, which is otherwise learned. With dates, the
        heights are events per day.
    rounding : float or duration, optional
        The resolution that the times were recorded to. By default it is read from their ties.
        Zero takes them as exact.
    label : str, optional
        The time axis's name in plots, by default that of `times`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.

    Examples
    --------
    >>> fit = fit_changepoints(counts=[2, 1, 3, 2, 2, 40, 45, 38, 41, 44], random_seed=1)
    >>> print(f"{fit.change_probability(4.5, 5.5):.1f}")
    1.0
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_columns(MAX_ROWS, times=times, counts=counts, exposure=exposure)
    clock, window, data, notes = _read(times, window, counts, exposure, rounding)
    prior: dict[str, Any] = {"mean_changes": mean_changes, "height_prior": height_prior}
    prior["typical_rate"] = _typical_rate(data, window) if height_prior is None else None
    pose = partial(_pose, data, window, prior, max_changes is None)
    idata, model, warned = converge_under_cap(
        pose, max_changes, "max_changes", options, partial(_series, window)
    )
    name = name_of(times, label, "Date" if clock.kind == "date" else "Time")
    settings: dict[str, Any] = {"clock": clock, "window": Clock().window(window), "label": name}
    settings |= {"mean_changes": float(mean_changes), "counted": counts is not None}
    arrays = {}
    if isinstance(data, Periods):
        arrays = {"edges": ("edge", data.edges), "exposure": ("period", data.exposure)}
    return ChangepointFit._assemble(idata, model, arrays, settings, notes + warned)


def _pose(
    data: np.ndarray | Periods,
    window: tuple[float, float],
    prior: dict[str, Any],
    may_rise: bool,
    max_changes: int | None,
) -> Capped:
    with pm.Model(model=None) as model:
        steps = StepIntensity("", window, max_changes=max_changes, **prior)
        if isinstance(data, Periods):
            PeriodCounts("counts", steps, data.edges, exposure=data.exposure, observed=data.counts)
        else:
            EventTimes("events", steps, observed=data)
        step, cap = ChangepointJump(warn_at_cap=False), steps.positions.type.shape[0]
    most = MAX_CAP if may_rise else cap
    return Capped(model, step, cap, most, lambda idata: np.mean(idata.posterior["k"].values == cap))


def _read(
    times: Any, window: Any, counts: Any, exposure: Any, rounding: Any
) -> tuple[Clock, tuple[float, float], np.ndarray | Periods, list[str]]:
    if counts is not None:
        if rounding is not None:
            raise ValueError("rounding applies to the times of events. Leave it out with counts.")
        clock, periods = read_periods(times, window, counts, exposure)
        return clock, periods.window, periods, []
    if times is None or window is None or exposure is not None:
        raise ValueError(
            "Give times and the window=(start, end) in which they were watched for, or else "
            "counts=, which alone may have an exposure."
        )
    clock, events, window = read_events(times, window)
    step = resolution(clock, events, window, rounding)
    if step > window[1] - window[0]:
        raise ValueError(f"rounding must be shorter than the window; got {rounding}.")
    if not (step and events.size):
        return clock, window, np.sort(events), []
    periods = rounded_periods(clock, events, window, step)
    unit = "" if clock.kind == "number" else " day" + "s" * (step != 1)
    notes = [f"Some times are tied, so all are taken as rounded to {step:.3g}{unit}."]
    notes *= rounding is None
    if periods.window != window:
        notes += ["Events lie on the window's end, so it was widened to hold their whole period."]
    return clock, periods.window, periods, notes


def _typical_rate(data: np.ndarray | Periods, window: tuple[float, float]) -> float:
    if not isinstance(data, Periods):
        return max(data.size, 1) / (window[1] - window[0])
    if not data.exposure.any():
        raise ValueError("Every exposure is zero. Give some, or a height_prior to see the prior.")
    return float(max(data.counts.sum(), 1) / (data.exposure @ np.diff(data.edges)))


def _series(window: tuple[float, float], idata: DataTree) -> list[Any]:
    posterior = idata["posterior"].to_dataset()
    k, positions, heights = (posterior[name].values for name in ("k", "positions", "heights"))
    times = np.linspace(*window, 2 * CHECKED_TIMES + 1)[1::2]
    intensity = StepFunctions.of(window, k, positions, heights).at(times).reshape(*k.shape, -1)
    learned = [posterior[name] for name in ("shape", "rate") if name in posterior]
    return [k, intensity, *learned]

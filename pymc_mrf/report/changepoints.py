"""`ChangepointFit`, the result of `fit_changepoints`."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import gammaln, softmax

from pymc_mrf.domains.inputs import refuse
from pymc_mrf.domains.steps import StepFunctions
from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.sheet import Sheet
from pymc_mrf.report.timeline import BLOCK, DATA_COLOUR, TimelineFit, interval

GRID_POINTS = 600
CHANGE_BINS = 100
MOST_BARS = 200


class ChangepointFit(TimelineFit):
    """The posterior of a step intensity.

    Times are taken and returned in the form of the data. With dates, rates are per day. Methods
    that take `k` condition on that number of changes, by default the most probable.

    Attributes
    ----------
    idata : DataTree
        Its posterior has `k`, `positions` and `heights`, and `shape` and `rate` if they were
        learned. Only the first k positions and k + 1 heights of a draw count. Positions there are
        numbers: for dates, days since the first in the data.
    """

    @cached_property
    def _steps(self) -> StepFunctions:
        variables = self._k, self._draws("positions"), self._draws("heights")
        return StepFunctions.of(tuple(self._settings["window"]), *variables)

    @property
    def window(self) -> tuple[Any, Any]:
        return self._clock.times(self._steps.window[0]), self._clock.times(self._steps.window[1])

    def intensity(self, times: Any) -> Any:
        """Return the posterior mean rate, averaged over k."""
        numbers = self._numbers(times, "times")
        blocks = np.array_split(numbers.ravel(), numbers.size * self._k.size // BLOCK + 1)
        means = np.concatenate([self._steps.at(block).mean(axis=0) for block in blocks])
        return means.reshape(numbers.shape)[()]

    def intensity_draws(self, times: Any) -> xr.DataArray:
        """Return the rate in each draw, with dimensions (chain, draw, time)."""
        numbers, k = self._numbers(times, "times").ravel(), self.idata["posterior"]["k"]
        values = self._steps.at(numbers).reshape(*k.shape, numbers.size)
        coords = {**k.coords, "time": self._clock.times(numbers)}
        return xr.DataArray(values, coords, (*k.dims, "time"), "intensity")

    def band(self, times: Any = None, *, ci_prob: float | None = None) -> xr.Dataset:
        """Return the rate's `mean`, and its pointwise `lower` and `upper` limits."""
        numbers = self._grid() if times is None else self._numbers(times, "times").ravel()
        return self._band(lambda block: self._steps.at(numbers[block]), numbers, ci_prob)

    def change_probability(self, start: Any, end: Any) -> Any:
        """Return the probability of at least one change between each `start` and its `end`."""
        lower, upper = np.broadcast_arrays(self._numbers(start, "start"), self._numbers(end, "end"))
        refuse(upper < lower, np.asarray(self._clock.times(upper)), "end", "before their start")
        return self._chance(lower.ravel(), upper.ravel()).reshape(lower.shape)[()]

    def positions(self, k: int | None = None) -> pd.DataFrame:
        """Return the draws that have k changes, with a column for each change."""
        k, chosen = self._given(k)
        columns = self._steps.positions[chosen, :k].T
        table = {j: self._clock.times(column) for j, column in enumerate(columns, 1)}
        return pd.DataFrame(table, pd.RangeIndex(chosen.sum())).rename_axis(columns="change")

    def summary(self, k: int | None = None, *, ci_prob: float | None = None) -> pd.DataFrame:
        """Return a row for each of the k + 1 steps: its median start and mean rate, with limits."""
        k, chosen = self._given(k)
        tail = (1 - resolve_ci_prob(ci_prob)) / 2
        changes = np.quantile(self._steps.positions[chosen, :k], [0.5, tail, 1 - tail], axis=0)
        starts = [self._clock.times(np.r_[self._steps.window[0], row]) for row in changes]
        rates = interval(self._steps.heights[chosen, : k + 1], ci_prob).values()
        names = [f"{name}{end}" for name in ("start", "rate") for end in ("", "_lower", "_upper")]
        return pd.DataFrame(dict(zip(names, [*starts, *rates], strict=True))).rename_axis("step")

    def plot(
        self, kind: str = "intensity", *, k: int | None = None, ci_prob: float | None = None
    ) -> Any:
        """Draw with Matplotlib, and return ArviZ's `PlotCollection`.

        Parameters
        ----------
        kind : {"intensity", "k", "positions", "changes"}
            The rate with its band and the data; the posterior and prior of k; the density of each
            change given `k`; or the probability of a change in each hundredth of the window.
        """
        kinds: dict[str, Any] = {
            "intensity": partial(self._draw_intensity, ci_prob=ci_prob),
            "k": partial(self._draw_k, name="Number of changes", prior=self._prior_of_k),
            "positions": partial(self._draw_positions, k=k),
            "changes": self._draw_changes,
        }
        return self._plot(kind, kinds)

    def _numbers(self, times: Any, name: str) -> np.ndarray:
        numbers, (start, end) = self._clock.numbers(times, name), self._steps.window
        slack = 1e-9 * (end - start)
        outside = (numbers < start - slack) | (numbers > end + slack)
        fault = "outside the window from {} to {}".format(*self.window)
        refuse(outside, np.asarray(self._clock.times(numbers)), name, fault)
        return numbers

    def _grid(self) -> np.ndarray:
        """Return even times, and more where changes are likely, so that no short step is missed."""
        changes = np.sort(self._steps.positions[np.isfinite(self._steps.positions)])
        even = np.linspace(*self._steps.window, GRID_POINTS)
        return np.union1d(even, changes[:: changes.size // GRID_POINTS + 1])

    def _chance(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        before = self._steps.changes_before
        return np.asarray(np.mean(before(upper) > before(lower), axis=0))

    def _prior_of_k(self, k: np.ndarray) -> np.ndarray:
        every = np.arange(self.idata["posterior"].sizes["step"])
        chances = softmax(every * np.log(self._settings["mean_changes"]) - gammaln(every + 1))
        return np.append(chances, 0)[k]

    def _events(self) -> int:
        data = self.idata["observed_data"]
        return int(data["counts"].sum()) if "counts" in data else data["events"].size

    def _bars(self) -> tuple[np.ndarray, np.ndarray]:
        """Return edges, and the observed rate between them. No period is cut."""
        data = self.idata["observed_data"]
        count = MOST_BARS if self._settings["counted"] else 4 * np.sqrt(self._events() + 1)
        edges = np.linspace(*self._steps.window, int(min(count, MOST_BARS)) + 1)
        if "events" in data:
            return edges, np.histogram(data["events"], edges)[0] / np.diff(edges)
        own, counts = self._stored["edges"].values, np.asarray(data["counts"])
        totals = (
            np.r_[0, counts.cumsum()],
            np.r_[0, np.cumsum(np.diff(own) * self._stored.exposure)],
        )
        period = np.searchsorted(own[1:-1], edges[:-1], "right")
        is_empty = (counts[period] == 0) & (not self._settings["counted"])
        edges = np.unique(np.r_[np.where(is_empty, edges[:-1], own[period]), own[-1]])
        events, exposure = (np.diff(np.interp(edges, own, total)) for total in totals)
        return edges, events / np.where(exposure > 0, exposure, np.nan)

    def _draw_intensity(self, sheet: Sheet, ci_prob: float | None) -> None:
        edges, rates = self._bars()
        middles = self._axis((edges[1:] + edges[:-1]) / 2)
        sheet.axes.plot(middles, rates, ".", color=DATA_COLOUR, label="Observed rate")
        self._draw_band(sheet, self._grid(), self.band(ci_prob=ci_prob))
        exposed = not np.isin(self._stored.get("exposure", 1), (0, 1)).all()
        quantity = f"Events per {self._clock.unit}" + " and exposure" * exposed
        self._name_axes(sheet, self._settings["label"], quantity)

    def _draw_positions(self, sheet: Sheet, k: int | None) -> None:
        k, chosen = self._given(k)
        edges = np.linspace(*self._steps.window, CHANGE_BINS + 1)
        for j, column in enumerate(self._steps.positions[chosen, :k].T, 1):
            density = np.histogram(column, edges, density=True)[0]
            self._draw_steps(sheet, edges, density, alpha=0.6, label=f"Change {j}" * (k <= 6))
        self._name_axes(sheet, self._settings["label"], f"Density of the position, given k = {k}")

    def _draw_changes(self, sheet: Sheet) -> None:
        edges = np.linspace(*self._steps.window, CHANGE_BINS + 1)
        self._draw_steps(sheet, edges, self._chance(edges[:-1], edges[1:]))
        width = f"{edges[1] - edges[0]:.3g}" + " days" * (self._clock.kind != "number")
        self._name_axes(sheet, self._settings["label"], f"P(a change in a span of {width})")

    def _draw_steps(
        self, sheet: Sheet, edges: np.ndarray, levels: np.ndarray, **style: Any
    ) -> None:
        heights = np.append(levels, levels[-1])
        area = sheet.axes.fill_between(self._axis(edges), heights, step="post", lw=0, **style)
        area.sticky_edges.y.append(0)

    def _title(self) -> str:
        return "Change points in the rate of events"

    def _facts(self) -> dict[str, str]:
        k, chosen = self._given(None)
        (start, end), medians = self._steps.window, np.median(self._steps.positions[chosen, :k], 0)

        def shown(number: float) -> str:
            if self._clock.kind != "date":
                return f"{round(number, 3 - int(np.log10(end - start) // 1)):.15g}"
            date = pd.Timestamp(self._clock.times(number))
            return str(date.date() if end - start > 60 else date.tz_localize(None).round("s"))

        facts = {"data": f"{self._events():,} events from {shown(start)} to {shown(end)}"}
        facts |= self._k_facts("changes")
        return facts | ({f"given {k}, at": ", ".join(map(shown, medians))} if k else {})

"""What the results for change points and hidden chains share: a count k, and curves in time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_mrf.domains.times import Clock
from pymc_mrf.report.bands import resolve_ci_prob
from pymc_mrf.report.base import Fit
from pymc_mrf.report.counts import shares_of_k
from pymc_mrf.report.sheet import Sheet

BLOCK = 2_000_000
SHEET = (8, 3.6)
DATA_COLOUR = "0.6"
LISTED_ABOVE = 0.02


def interval(draws: np.ndarray, ci_prob: float | None) -> dict[str, np.ndarray]:
    """Return the mean and the equal-tailed limits of each column."""
    tail = (1 - resolve_ci_prob(ci_prob)) / 2
    lower, upper = np.quantile(draws, [tail, 1 - tail], axis=0)
    return {"mean": draws.mean(axis=0), "lower": lower, "upper": upper}


class TimelineFit(Fit):
    def __init__(self, idata: xr.DataTree, model: Any = None) -> None:
        super().__init__(idata, model)
        self._clock = Clock(*self._settings["clock"])
        self._k = self._draws("k")

    def k_probabilities(self) -> pd.Series:
        """Return the posterior of k, from the least value that was drawn to the greatest."""
        return shares_of_k(self._k)

    def _draws(self, name: str) -> np.ndarray:
        values = np.asarray(self.idata["posterior"][name])
        return values.reshape(-1, *values.shape[2:])

    def _given(self, k: int | None) -> tuple[int, np.ndarray]:
        """Return k, by default the most probable, and the mask of the draws that have it."""
        k = int(np.bincount(self._k).argmax()) if k is None else k
        if np.ndim(k) or not np.any(self._k == k):
            raise ValueError(f"No draw has k = {k}. Choose one of {np.unique(self._k).tolist()}.")
        return int(k), self._k == k

    def _band(
        self, values_at: Callable[[Any], np.ndarray], times: np.ndarray, ci_prob: float | None
    ) -> xr.Dataset:
        """`values_at` takes a slice of `times`, and returns an array (draw, time)."""
        size = max(BLOCK // self._k.size, 1)
        parts = [
            interval(values_at(slice(i, i + size)), ci_prob)
            for i in range(0, times.size or 1, size)
        ]
        columns = {name: ("time", np.hstack([part[name] for part in parts])) for name in parts[0]}
        attrs = {"ci_prob": resolve_ci_prob(ci_prob)}
        return xr.Dataset(columns, {"time": self._clock.times(times)}, attrs)

    def _k_facts(self, name: str) -> dict[str, str]:
        shares, sizes = self.k_probabilities(), self.idata["posterior"].sizes
        listed = ", ".join(f"{k} ({p:.0%})" for k, p in shares[shares >= LISTED_ABOVE].items())
        return {"draws": f"{sizes['chain']} x {sizes['draw']}", name: listed}

    def _plot(self, kind: str, kinds: Mapping[str, Callable[[Sheet], None]]) -> Any:
        if kind not in kinds:
            raise ValueError(f"kind must be one of {list(kinds)}; got {kind!r}.")
        sheet = Sheet(*SHEET)
        try:
            kinds[kind](sheet)
        except ValueError:
            from matplotlib.pyplot import close

            close(sheet.figure)
            raise
        if sheet.axes.get_legend_handles_labels()[0]:
            sheet.figure.legend(loc="outside upper right", ncols=6, frameon=False)
        return sheet.collection

    def _axis(self, numbers: np.ndarray) -> Any:
        """Return times as Matplotlib takes them: local dates, and durations in days."""
        if self._clock.kind != "date":
            return numbers
        return pd.DatetimeIndex(self._clock.times(numbers)).tz_localize(None).to_numpy()

    def _name_axes(self, sheet: Sheet, time: str, quantity: str) -> None:
        if self._clock.kind == "date":
            from matplotlib.dates import ConciseDateFormatter

            axis = sheet.axes.xaxis
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
        sheet.axes.margins(x=0)
        sheet.name_axes(time + " (days)" * (self._clock.kind == "duration"), quantity)

    def _draw_band(self, sheet: Sheet, times: np.ndarray, band: xr.Dataset) -> None:
        x, name = self._axis(times), f"{100 * band.attrs['ci_prob']:g}% band"
        sheet.axes.fill_between(x, band["lower"], band["upper"], alpha=0.3, lw=0, label=name)
        sheet.axes.plot(x, band["mean"], color="C0", lw=1.8, label="Posterior mean")

    def _draw_k(self, sheet: Sheet, name: str, prior: Callable[[np.ndarray], Any]) -> None:
        shares = self.k_probabilities()
        shown = np.arange(shares.index[-1] + 2)
        sheet.axes.bar(shares.index, shares.to_numpy(), label="Posterior")
        chances = np.where(prior(shown) > 0, prior(shown), np.nan)
        sheet.axes.plot(shown, chances, "o", color="C1", label="Prior")
        sheet.axes.xaxis.get_major_locator().set_params(integer=True)
        sheet.name_axes(name, "Probability")

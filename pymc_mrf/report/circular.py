"""The result of fitting a density on a circle."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains import hats
from pymc_mrf.domains.charts import CircleChart
from pymc_mrf.domains.inputs import as_finite
from pymc_mrf.report.interpolated import ChartedFit, blocks
from pymc_mrf.report.sheet import Sheet


class CircularFit(ChartedFit):
    """A distribution of periodic densities. Its `pdf`, `cdf` and `rvs` are the predictive's.

    Any angle may be passed in. Angles come back between 0 and `period`, or around zero if some of
    the data were negative.
    """

    periodic: ClassVar[bool] = True

    @property
    def period(self) -> float:
        return self._chart.period

    @cached_property
    def draws(self) -> "CircularDraws":
        """The density and moments in each draw."""
        return CircularDraws(self)

    def support(self) -> tuple[float, float]:
        """Return the ends of the turn on which angles are reported."""
        return self._chart.start, self._chart.start + self.period

    def cdf(self, x: ArrayLike) -> Any:
        """Return the probability from the start of `support` to `x`, plus one for each turn.

        So `cdf(b) - cdf(a)` is the probability of the arc from a to b, even across the start.
        """
        rows, shape = self._rows(x)
        angles, chart = np.append(rows, self._chart.start), self._chart
        t, below = chart.to_unit(angles)[0][:, 0], np.empty(angles.size)
        for block in blocks(t.size, self.shape[0]):
            below[block] = hats.shares_below(t[block], self.shape[0], True) @ self._mean_masses
        below += ((angles - chart.centre) / self.period + 0.5) // 1
        return (below[:-1] - below[-1]).reshape(shape)[()]

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the mean direction, the resultant length and the precision."""
        rows = {"mean direction": self.draws.mean(), "resultant length": self.draws.resultant()}
        return self._summary(rows, options)

    def plot(self, *, polar: bool = False, ci_prob: float | None = None, **style: Any) -> Any:
        """Draw the density with its band over the data, and return a `PlotCollection`.

        With `polar`, they go clockwise from the top, as on a compass. `style` goes to the line.
        """
        (start, end), cells = self.support(), hats.midpoints((2 * self.shape[0],))
        x = np.union1d(np.linspace(start, end, 361), self._chart.from_unit(cells))
        band, scale = self.band(x, ci_prob=ci_prob), 2 * np.pi / self.period if polar else 1
        sheet = Sheet(5, 5, polar=True) if polar else Sheet(7.5, 4.2)
        if self.observed.size:
            left, width, height = self._histogram()
            if not polar:  # the first bar may straddle the start
                left, height = np.append(left, left[0] + self.period), np.append(height, height[0])
            sheet.axes.bar(scale * left, height, scale * width, align="edge", color="0.85")
        (line,) = sheet.axes.plot(scale * x, band["mean"], **style)
        shade = {"color": line.get_color(), "alpha": 0.3, "linewidth": 0}
        sheet.axes.fill_between(scale * x, band["lower"], band["upper"], **shade)
        ticks = np.linspace(start, end, 9)
        labels = [f"{tick:.3g}" if end < 100 else f"{tick:.0f}" for tick in ticks]
        if polar:
            sheet.axes.set(theta_zero_location="N", theta_direction=-1, yticklabels=[])
            sheet.axes.set_xticks(scale * ticks[:-1] % (2 * np.pi), labels[:-1])
            sheet.name_axes(self.names[0], "")
        else:
            sheet.axes.set(xlim=(start, end), ylim=(0, None))
            sheet.axes.set_xticks(ticks, labels)
            sheet.name_axes(self.names[0], f"Density, {100 * band.attrs['ci_prob']:g}% band")
        return sheet.collection

    def _histogram(self) -> tuple[np.ndarray, float, np.ndarray]:
        """Return the bars' left ends, width and heights. Each spans whole steps of rounded data."""
        angles, start = self.observed[:, 0], self._chart.start
        bars = int(np.clip(4 * angles.size ** (1 / 3) * self._chart.zoom, 8, 360))
        gap = np.diff(np.unique(angles)).min(initial=self.period)
        steps = round(self.period / gap) if gap > self.period / 1500 else 0
        if steps >= 4 and np.isclose(steps * gap, self.period):
            divisors = np.flatnonzero(steps % np.arange(1, steps + 1) == 0) + 1
            bars = divisors[np.abs(divisors - bars).argmin()]
            start += (angles[0] - start + gap / 4) % gap - 3 * gap / 4
        width = self.period / bars
        counts = np.bincount(((angles - start) // width % bars).astype(int), minlength=bars)
        return start + width * np.arange(bars), width, counts / angles.size / width

    @cached_property
    def _chart(self) -> CircleChart:  # type: ignore[override]
        return CircleChart(*self._settings["chart"])

    def _title(self) -> str:
        return f"Posterior density of {self.names[0]}, with period {self.period:.6g}"

    def _facts(self) -> dict[str, str]:
        direction, length = self.draws._direction(), self.draws.resultant().values.mean()
        return self._sizes() | {"direction": f"{direction:.4g}, with resultant length {length:.3f}"}


class CircularDraws:
    """Every method returns a `DataArray` over `chain` and `draw`."""

    def __init__(self, fit: CircularFit) -> None:
        self._fit, self._radians = fit, 2 * np.pi / fit.period
        angle = self._radians * fit._chart.from_unit(hats.midpoints(fit.shape))
        self._vector = np.cos(angle) @ fit._masses + 1j * (np.sin(angle) @ fit._masses)

    def pdf(self, x: ArrayLike) -> xr.DataArray:
        """Return the density at one angle, or along `x` at each of several."""
        return self._fit._draws_at(as_finite(x, "x"), "pdf")

    def mean(self) -> xr.DataArray:
        """Return the mean direction, within half a turn of the predictive's so that none jumps."""
        turned = np.angle(self._vector / self._vector.mean()) / self._radians
        return self._fit._labelled(self._direction() + turned, "mean")

    def resultant(self) -> xr.DataArray:
        """Return the mean resultant length: zero for a uniform density, and one for a point."""
        return self._fit._labelled(np.abs(self._vector), "resultant")

    def _direction(self) -> float:
        return float(self._fit._chart.wrapped(np.angle(self._vector.mean()) / self._radians))

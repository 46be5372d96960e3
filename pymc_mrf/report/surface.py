"""The result of fitting a density to two columns."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains import hats
from pymc_mrf.domains.charts import NODES_PER_CELL, PlaneChart
from pymc_mrf.domains.partition import Partition
from pymc_mrf.report.interpolated import ChartedFit, blocks
from pymc_mrf.report.predictive import as_probabilities
from pymc_mrf.report.result import DensityFit
from pymc_mrf.report.sheet import Sheet

MESH = 250


class SurfaceFit(ChartedFit):
    """A distribution of densities in the plane. Its `pdf`, `cdf` and `rvs` are the predictive's."""

    @cached_property
    def draws(self) -> "SurfaceDraws":
        """The density and moments in each draw."""
        return SurfaceDraws(self)

    def cdf(self, x: ArrayLike) -> Any:
        """Return the probability that both columns are at most those of each point."""
        rows, shape = self._rows(x)
        chance = np.empty(len(rows))
        for block in blocks(len(rows), NODES_PER_CELL * self._mean_masses.size):
            chance[block] = self._chart.shares_below(rows[block], self.shape, 1) @ self._mean_masses
        return np.clip(chance, 0, 1).reshape(shape)[()]

    def marginal(self, column: int | str) -> DensityFit:
        """Return the fit of one column, by position or name, with its own bands and plots."""
        axis = self.names.index(column) if column in self.names else column
        if not isinstance(axis, int | np.integer) or axis not in (0, 1):
            raise ValueError(f"column must be 0, 1 or one of {self.names}; got {column!r}.")
        chart = self._chart
        lower, upper = chart.tamed(chart.bulk)
        inner = chart.untamed(np.linspace(lower, upper, 3 * self.shape[axis] + 1))
        open_ends = chart.bulk[:, axis] != chart.support[:, axis]
        inner = inner[1 - int(open_ends[0]) : len(inner) - 1 + int(open_ends[1]), axis]
        edges = np.concatenate([chart.support[:1, axis], inner, chart.support[1:, axis]])
        limits = np.where(np.arange(2) == axis, edges[:, None], np.inf)
        shares = np.diff(chart.shares_below(limits, self.shape, int(axis)), axis=0)
        masses = np.maximum(np.maximum(shares, 0) @ self._masses, 1e-300)
        draws = self._labelled(np.log(masses.T), "nu", "cell").to_dataset()
        return DensityFit.from_idata(
            xr.DataTree.from_dict({"posterior": draws}),
            Partition(edges),
            observed=self.observed[:, axis],
            smooth=True,
            label=self.names[axis],
        )

    def contour_levels(self, probabilities: ArrayLike) -> Any:
        """Return the densities above which the predictive has each of these probabilities."""
        chances = as_probabilities(probabilities, "probabilities")
        t = hats.midpoints(tuple(6 * k for k in self.shape))
        masses = hats.heights(t, self.shape) @ self._mean_masses
        density = self.pdf(self._chart.from_unit(t))
        return np.quantile(density, 1 - chances, weights=masses, method="inverted_cdf")

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the moments and the precision. `options` go to it."""
        draws = self.draws
        rows = {"mean": draws.mean(), "sd": draws.std(), "correlation": draws.correlation()}
        return self._summary(rows, options)

    def plot(
        self,
        probabilities: ArrayLike = (0.25, 0.5, 0.75, 0.95),
        *,
        points: bool = True,
        **style: Any,
    ) -> Any:
        """Draw the smallest regions with these probabilities; return a `PlotCollection`.

        `points` adds the data, and `style` goes to Matplotlib's `contourf`.
        """
        chances = np.unique(as_probabilities(probabilities, "probabilities"))[::-1]
        x, y = self._mesh().T
        density = self.pdf(np.stack(np.meshgrid(x, y), axis=-1))
        levels = self.contour_levels(chances)
        levels = np.append(levels, 2 * max(density.max(), levels[-1]))
        sheet = Sheet(6.5, 5)
        shades = {} if "cmap" in style else {"colors": _blues(chances.size)}
        regions = sheet.axes.contourf(x, y, density, levels, **(shades | style))
        bar = sheet.key(regions, "Probability within")
        bar.set_ticks(levels[:-1], labels=[f"{100 * chance:g}%" for chance in chances])
        if points:
            sheet.dots(self.observed)
        sheet.axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
        sheet.name_axes(*self.names)
        return sheet.collection

    def _mesh(self) -> np.ndarray:
        """Return the two axes of a plot, which leave out tails that would crush the rest."""
        least, low, high, most = np.quantile(self.observed, [0, 0.1, 0.9, 1], axis=0)
        reach = 1.5 * np.where(high > low, high - low, most - least)
        lower, upper = self._chart.tamed(np.clip(self._chart.bulk, low - reach, high + reach))
        return np.clip(self._chart.untamed(np.linspace(lower, upper, MESH)), *self._chart.support)

    @cached_property
    def _chart(self) -> PlaneChart:  # type: ignore[override]
        return PlaneChart(*map(np.array, self._settings["chart"]))

    def _title(self) -> str:
        return "Posterior density of {} and {}".format(*self.names)

    def _facts(self) -> dict[str, str]:
        moments = {"means": self.draws.mean(), "sds": self.draws.std()}
        facts = {
            k: "{:.6g}, {:.6g}".format(*v.mean(("chain", "draw")).values)
            for k, v in moments.items()
        }
        return (
            self._sizes() | facts | {"correlation": f"{self.draws.correlation().values.mean():.3f}"}
        )


class SurfaceDraws:
    """Every method returns a `DataArray` over `chain` and `draw`."""

    def __init__(self, fit: SurfaceFit) -> None:
        self._fit = fit
        self._middle = np.median(fit.observed, axis=0)
        # Moments about the middle keep their digits when the data lie far from zero.
        x, y = (fit._chart.from_unit(hats.midpoints(fit.shape)) - self._middle).T
        moments = fit._masses.T @ np.column_stack([x, y, x * x, y * y, x * y])
        self._mean = moments[:, :2]
        self._sd = np.sqrt(moments[:, 2:4] - self._mean**2)
        self._covariance = moments[:, 4] - self._mean.prod(axis=1)

    def pdf(self, x: ArrayLike) -> xr.DataArray:
        """Return the density at one point (x, y), or along `point` at each row."""
        return self._fit._draws_at(x, "pdf")

    def mean(self) -> xr.DataArray:
        """Return the mean of each `column`."""
        return self._by_column(self._mean + self._middle, "mean")

    def std(self) -> xr.DataArray:
        """Return the standard deviation of each `column`."""
        return self._by_column(self._sd, "sd")

    def correlation(self) -> xr.DataArray:
        """Return Pearson's correlation."""
        return self._fit._labelled(self._covariance / self._sd.prod(axis=1), "correlation")

    def _by_column(self, values: np.ndarray, name: str) -> xr.DataArray:
        return self._fit._labelled(values, name, "column").assign_coords(
            column=list(self._fit.names)
        )


def _blues(count: int) -> Any:
    from matplotlib import colormaps

    return colormaps["Blues"](np.linspace(0.15, 0.75, count))

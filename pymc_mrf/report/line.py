"""What the results of a hazard, a regression and an intensity share: a curve with bands."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock
from pymc_mrf.report import bands
from pymc_mrf.report.base import Fit
from pymc_mrf.report.line_draws import Curve, LineDraws, named
from pymc_mrf.report.sheet import Sheet

GRID_POINTS = 400
Shown = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""For each kind of curve, the places and heights of the data that its plot shows."""


class LineFit(Fit):
    """A posterior curve over cells on a line.

    Attributes
    ----------
    draws
        The same curves in each draw, as arrays that ArviZ can summarise.
    cells : Partition
        With dates, its edges are days since the earliest one.
    """

    _draws_type: ClassVar[type[LineDraws]]

    @classmethod
    def _of(
        cls,
        idata: xr.DataTree,
        model: Any,
        cells: Partition,
        clock: Clock,
        shown: Shown,
        notes: Iterable[str],
        covariates: Mapping[str, float],
        **settings: Any,
    ) -> Self:
        """`covariates` maps names to means. `settings` has the axis's `label` and the `data`."""
        arrays: dict[str, Any] = {"edges": ("edge", cells.edges)}
        for kind, (x, y) in shown.items():
            arrays |= {f"{kind}_x": (f"{kind}_place", x), f"{kind}_y": (f"{kind}_height", y)}
        settings |= {"closed": cells.closed, "tail": cells.tails[1], "clock": clock}
        settings |= {"covariates": list(covariates), "covariate_means": list(covariates.values())}
        return cls._assemble(idata, model, arrays, settings, notes)

    @cached_property
    def draws(self) -> Any:
        return self._draws_type(self.idata["posterior"].to_dataset(), self._stored, self._settings)

    @property
    def cells(self) -> Partition:
        return self.draws.cells  # type: ignore[no-any-return]

    def band(
        self,
        grid: Any,
        *,
        kind: str | None = None,
        covariates: Any = None,
        ci_prob: float | None = None,
        simultaneous: bool = False,
    ) -> xr.Dataset:
        """Return the `mean` curve on `grid`, with `lower` and `upper` credible limits.

        The limits hold the curve with probability `ci_prob` (by default ArviZ's) at each point,
        or at all the points at once if `simultaneous`. `kind` is as in `plot`.
        """
        draws, prob = self.draws, bands.resolve_ci_prob(ci_prob)
        kind, curve, _ = self._kind(kind)
        rows, tail = np.atleast_2d(draws.pose(grid, covariates)), (1 - prob) / 2
        if simultaneous:
            places = np.arange(len(rows))
            tail = min(
                tail,
                bands.simultaneous_tail(
                    draws, lambda i: draws.values(curve, rows[i]), places, prob
                ),
            )
        limits = draws.reduce(curve, rows, partial(_mean_and_limits, tail))
        return xr.Dataset(
            {name: (draws.axis, limits[:, i]) for i, name in enumerate(("mean", "lower", "upper"))},
            {draws.axis: draws.clock.times(rows[:, 0])},
            {"ci_prob": prob, "simultaneous": int(simultaneous), "kind": kind},
        )

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the main quantities and parameters. `options` go to it."""
        from arviz_stats import summary

        parameters = self.idata["posterior"].to_dataset().drop_dims("cell")
        return summary(xr.Dataset({**self._quantities(), **parameters.data_vars}), **options)

    def plot(
        self,
        kind: str | None = None,
        *,
        covariates: Any = None,
        ci_prob: float | None = None,
        simultaneous: bool = False,
    ) -> Any:
        """Plot a curve with its band over the data, and return ArviZ's `PlotCollection`.

        `kind` names one of the fit's curves, by default the first in its description.
        `covariates` holds one value for each, by default its mean.
        """
        (kind, _, quantity), times = self._kind(kind), self.draws.clock.times
        place = self._on_axis(x := self._grid())
        options = {"covariates": covariates, "ci_prob": ci_prob, "simultaneous": simultaneous}
        band = self.band(times(x), kind=kind, **options)  # type: ignore[arg-type]
        sheet = Sheet(7.5, 4.2)
        axes = sheet.axes
        self._plot_data(axes, kind)
        axes.fill_between(place, band["lower"], band["upper"], alpha=0.3, color="C0", linewidth=0)
        axes.plot(place, band["mean"], color="C0", linewidth=1.8)
        self._scale_axis(axes, kind, band)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.015)
        quantity += f", {100 * band.attrs['ci_prob']:g}% {'simultaneous ' * simultaneous}band"
        days = " (days)" * (self.draws.clock.kind == "duration")
        sheet.name_axes(self._settings["label"] + days, quantity)
        if self.draws.names:
            stated = "the given covariates" if covariates is not None else "the covariates' means"
            axes.set_title(f"At {stated}", fontsize="medium")
        if self.draws.clock.kind == "date":
            from matplotlib.dates import ConciseDateFormatter

            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        return sheet.collection

    def _curves(self) -> dict[str, tuple[Curve, str]]:
        """Return each kind of curve and its name on an axis, the default first."""
        raise NotImplementedError

    def _quantities(self) -> dict[str, xr.DataArray]:
        return {}

    def _scale_axis(self, axes: Any, kind: str, band: xr.Dataset) -> None:
        """Choose the scale and the range of the vertical axis."""

    def _kind(self, kind: str | None) -> tuple[str, Curve, str]:
        curves = self._curves()
        kind = next(iter(curves)) if kind is None else kind
        if kind not in curves:
            raise ValueError(f"kind must be one of {list(curves)}; got {kind!r}.")
        return kind, *curves[kind]

    def _mean(self, curve: Curve, points: Any, covariates: Any = None) -> Any:
        rows = self.draws.pose(points, covariates)
        return self.draws.reduce(curve, rows, partial(np.mean, axis=1))[()]

    def _grid(self) -> np.ndarray:
        """Return the cells' centres or, where the cells are few, points that show their steps."""
        cells = self.cells
        first, last = cells.edges[0], cells.geometry.lower[-1] + cells.geometry.scale[-1]
        last = min(last, cells.edges[-1])
        if len(cells) < GRID_POINTS / 4:
            return np.linspace(first, last, GRID_POINTS)
        return np.concatenate([[first], cells.centres[:: len(cells) // GRID_POINTS + 1], [last]])

    def _on_axis(self, x: np.ndarray) -> Any:
        return self.draws.clock.times(x) if self.draws.clock.kind == "date" else x

    def _plot_data(self, axes: Any, kind: str) -> None:
        """Show heights between edges as steps, and heights at places as dots."""
        if f"{kind}_x" not in self._stored:
            return
        x, y = self._stored[f"{kind}_x"].values, self._stored[f"{kind}_y"].values
        if x.size > y.size:
            axes.step(self._on_axis(x), [*y, y[-1]], where="post", color="0.4", linewidth=0.9)
        else:
            axes.plot(self._on_axis(x), y, ".", color="0.4", alpha=min(1, 20 / np.sqrt(y.size + 1)))

    def _facts(self) -> dict[str, str]:
        sizes, clock = self.idata["posterior"].sizes, self.draws.clock
        first, last = (named(clock, edge) for edge in self.cells.edges[[0, -1]])
        facts = {
            "data": self._settings["data"],
            "cells": f"{len(self.cells)}, from {first} to {last}",
            "draws": f"{sizes['chain']} x {sizes['draw']}",
        }
        rows = {name: q for name, q in self._quantities().items() if q.ndim == 2}
        for i, name in enumerate(self.draws.names):
            rows[f"slope of {name}"] = self.idata["posterior"].to_dataset()["slope"][..., i]
        for name, values in rows.items():
            middle, lower, upper = np.quantile(values, [0.5, 0.05, 0.95], method="nearest")
            facts[name] = f"{middle:.4g} (90% from {lower:.4g} to {upper:.4g})"
        return facts


def _mean_and_limits(tail: float, values: np.ndarray) -> np.ndarray:
    return np.column_stack([values.mean(axis=1), *np.quantile(values, [tail, 1 - tail], axis=1)])

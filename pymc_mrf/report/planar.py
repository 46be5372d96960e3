"""The result of fitting an intensity to points in the plane."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from pymc_mrf.domains.grid import Grid
from pymc_mrf.domains.outlines import Outlines
from pymc_mrf.domains.windows import Window
from pymc_mrf.report.interpolated import InterpolatedFit
from pymc_mrf.report.sheet import Sheet

MESH = 300


class PlanarIntensityFit(InterpolatedFit):
    """A distribution of intensities, in events per unit of area. Outside the window they are NaN.

    `idata.posterior["nu"]` is the log of the expected count in each of the `cells`.
    """

    @classmethod
    def _of(
        cls,
        idata: xr.DataTree,
        model: Any,
        window: Window,
        shape: tuple[int, ...],
        shares: np.ndarray,
        points: np.ndarray,
        names: list[str],
        notes: Iterable[str],
    ) -> Self:
        arrays = window.outlines.arrays() | {
            "shares": ("cell", shares),
            "points": (("point", "axis"), points),
        }
        return cls._assemble(idata, model, arrays, {"shape": shape, "names": names}, notes)

    @cached_property
    def cells(self) -> Grid:
        return self._window.grid(self.shape)

    @cached_property
    def draws(self) -> "PlanarDraws":
        """The intensity and expected counts in each draw."""
        return PlanarDraws(self)

    def intensity(self, x: ArrayLike) -> Any:
        """Return the posterior mean at points, whose last axis holds (x, y)."""
        return np.exp(self._log_mean(x, shaped=True))

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return ArviZ's table for the expected count, the mean intensity and the precision."""
        count = self.draws.count()
        return self._summary({"count": count, "mean intensity": count / self._area}, options)

    def plot(self, *, points: bool = True, **style: Any) -> Any:
        """Draw the mean intensity on a square-root scale, and return a `PlotCollection`.

        `points` adds the events, and `style` goes to Matplotlib's `pcolormesh`.
        """
        from matplotlib.colors import PowerNorm
        from matplotlib.patches import PathPatch

        window = self._window
        x, y = np.linspace(window.lower, window.upper, MESH).T
        values = self.intensity(np.stack(np.meshgrid(x, y), axis=-1))
        aspect = window.outlines.aspect
        sheet = Sheet.with_shape(aspect * window.sides[1] / window.sides[0])
        defaults = {"cmap": "YlGnBu", "rasterized": True}
        if not style.keys() & {"norm", "vmin", "vmax"}:
            defaults["norm"] = PowerNorm(0.5, vmin=0)
        sheet.key(sheet.axes.pcolormesh(x, y, values, **(defaults | style)), "Intensity")
        sheet.axes.add_patch(PathPatch(window.outlines.path(), fill=False, color="0.5", lw=0.5))
        if points:
            sheet.dots(self.observed)
        sheet.axes.set_aspect(aspect)
        sheet.name_axes(*self.names)
        return sheet.collection

    @cached_property
    def _window(self) -> Window:
        return Window(Outlines.from_arrays(self._stored))

    @cached_property
    def _area(self) -> float:
        return float(self.cells.areas @ self._stored["shares"].values)

    @cached_property
    def _masses(self) -> np.ndarray:  # type: ignore[override]
        nu = self.idata["posterior"].to_dataset()["nu"].values
        return np.exp(nu.reshape(-1, len(self.cells)).T, order="C")

    def _to_unit(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        window = self._window
        t = np.clip((rows - window.lower) / window.sides, 0, 1)
        return t, np.where(window.contains(rows), -np.log(window.sides.prod()), np.nan)

    def _title(self) -> str:
        return "Posterior intensity over {} and {}".format(*self.names)

    def _facts(self) -> dict[str, str]:
        rates = (self._mean_masses / self.cells.areas)[self._stored["shares"].values > 0]
        extent = f"from {rates.min():.3g} to {rates.max():.3g}, on an area of {self._area:.4g}"
        return self._sizes() | {"intensity": extent}


class PlanarDraws:
    """Every method returns a `DataArray` over `chain` and `draw`."""

    def __init__(self, fit: PlanarIntensityFit) -> None:
        self._fit = fit

    def intensity(self, x: ArrayLike) -> xr.DataArray:
        """Return the intensity at one point (x, y), or along `point` at each row."""
        return self._fit._draws_at(x, "intensity")

    def count(self, window: Any = None) -> xr.DataArray:
        """Return the expected number of events in the window, or in its overlap with another."""
        shares = self._fit._stored["shares"].values
        if window is not None:
            shares = np.minimum(shares, Window(window).shares(self._fit.cells))
        return self._fit._labelled(shares @ self._fit._masses, "count")

"""The result of `fit_intensity` for event times."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_mrf.report.line import LineFit
from pymc_mrf.report.line_draws import Curve, RateDraws

REMEDY = "The fit knows only its window."


class IntensityDraws(RateDraws):
    """The methods of `IntensityFit`, for each draw."""

    def intensity(self, t: Any) -> xr.DataArray:
        return self._at("intensity", self._intensity, t, None)

    def cumulative(self, t: Any) -> xr.DataArray:
        return self._at("cumulative", self._expected, t, None)

    def _intensity(self, t: np.ndarray, effect: np.ndarray) -> np.ndarray:
        self._require_inside(t, REMEDY)
        return self._rate(t, effect)

    def _expected(self, t: np.ndarray, effect: np.ndarray) -> np.ndarray:
        self._require_inside(t, REMEDY)
        return self._cumulative(t, effect)


class IntensityFit(LineFit):
    """A posterior rate of events. Its methods return posterior means; `draws` has each draw's.

    The kinds of `band` and `plot` are "intensity" and "cumulative". If the events were dates,
    so are all times, and rates are per day.
    """

    draws: IntensityDraws
    _draws_type = IntensityDraws

    def intensity(self, t: Any) -> Any:
        """Return the rate of events at `t`."""
        return self._mean(self.draws._intensity, t)

    def cumulative(self, t: Any) -> Any:
        """Return the expected number of events from the start of the window up to `t`."""
        return self._mean(self.draws._expected, t)

    def _curves(self) -> dict[str, tuple[Curve, str]]:
        return {
            "intensity": (self.draws._intensity, f"Events per {self.draws.clock.unit}"),
            "cumulative": (self.draws._expected, "Expected events"),
        }

    def _quantities(self) -> dict[str, xr.DataArray]:
        total = self.draws._labelled("total", self.draws._totals[-1], {})
        return {"expected events": total, "mean intensity": total / np.ptp(self.cells.edges)}

    def _scale_axis(self, axes: Any, kind: str, band: xr.Dataset) -> None:
        axes.set_ylim(bottom=0)

    def _title(self) -> str:
        return f"Intensity of events over {self._settings['label']}"

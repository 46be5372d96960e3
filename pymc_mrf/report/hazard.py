"""The result of `fit_hazard`."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from pymc_mrf.domains.inputs import refuse
from pymc_mrf.report.line import LineFit
from pymc_mrf.report.line_draws import Curve, RateDraws


class HazardDraws(RateDraws):
    """The methods of `HazardFit`, for each draw."""

    def hazard(self, t: Any, covariates: Any = None) -> xr.DataArray:
        return self._at("hazard", self._rate, t, covariates)

    def cumulative_hazard(self, t: Any, covariates: Any = None) -> xr.DataArray:
        return self._at("cumulative_hazard", self._cumulative, t, covariates)

    def survival(self, t: Any, covariates: Any = None) -> xr.DataArray:
        return self._at("survival", self._survival, t, covariates)

    def life_expectancy(
        self, age: Any = None, covariates: Any = None, *, horizon: Any = None
    ) -> xr.DataArray:
        return self._at("life_expectancy", *self._expectancy_at(age, horizon), covariates)

    def median(self, covariates: Any = None) -> xr.DataArray:
        """Return the time at which survival falls to a half."""
        return self._at("median", self._median, self.clock.times(self.cells.edges[0]), covariates)

    def _survival(self, t: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(-self._cumulative(t, effect)))

    def _median(self, start: np.ndarray, effect: np.ndarray) -> np.ndarray:
        goal, draw = np.log(2) * np.exp(-effect), np.arange(self.size)
        piece = sum(total < goal for total in self._totals[1:])
        rest = (goal - self._totals[piece, draw]) / self._rates[piece, draw]
        return np.asarray(self.cells.edges[piece] + rest)

    def _expectancy_at(self, age: Any, horizon: Any) -> tuple[Curve, Any]:
        end = np.inf if horizon is None else float(self.clock.numbers(horizon, "horizon"))
        start = self.clock.times(self.cells.edges[0])
        return partial(self._expectancy, horizon=end), start if age is None else age

    def _expectancy(self, age: np.ndarray, effect: np.ndarray, horizon: float = np.inf) -> Any:
        """Work back from the last cell, once for each distinct effect of the covariates."""
        edges = self.cells.edges
        remedy = f"No one was observed before {edges[0]:g}."
        refuse(age < edges[0], age, "age", "before the first entry", remedy)
        ends = np.minimum([*edges[np.isfinite(edges)], np.inf], horizon)
        piece, result = self._piece(age), np.empty(effect.shape)
        for rows in [slice(None)] if np.all(effect == effect[:1]) else np.arange(age.size)[:, None]:
            rates = self._rates[: ends.size - 1] * np.exp(effect[rows][:1].sum(axis=0))
            later = np.zeros((ends.size, self.size))
            for i in range(ends.size - 2, 0, -1):
                later[i] = _lived(rates[i], ends[i + 1] - ends[i], later[i + 1])
            at = piece[rows]
            length = np.maximum(ends[at + 1] - age[rows], 0)[:, None]
            result[rows] = _lived(rates[at], length, later[at + 1])
        return result


def _lived(rate: np.ndarray, length: Any, later: np.ndarray) -> np.ndarray:
    """Return the mean time lived in a stretch of constant hazard, plus `later` if it is passed."""
    rate = np.maximum(rate, 1e-200)
    return np.asarray(-np.expm1(-rate * length) / rate + np.exp(-rate * length) * later)


class HazardFit(LineFit):
    """A posterior hazard. Its methods return posterior means; `draws` has each draw's.

    The kinds of `band` and `plot` are "survival", "hazard", "cumulative_hazard" and
    "life_expectancy". All is conditional on survival to the first entry. Past the last cell,
    the hazard stays at its mean over the stretch of the last ten events or, under constraints, at
    its last value. Durations given as time spans are counted in days.

    `covariates` are at their means in the data unless given: by name, or in their order, with one
    value each or one for each time.
    """

    draws: HazardDraws
    _draws_type = HazardDraws

    def hazard(self, t: Any, covariates: Any = None) -> Any:
        """Return the rate of events at `t`, among those still at risk."""
        return self._mean(self.draws._rate, t, covariates)

    def cumulative_hazard(self, t: Any, covariates: Any = None) -> Any:
        """Return the integral of the hazard up to `t`."""
        return self._mean(self.draws._cumulative, t, covariates)

    def survival(self, t: Any, covariates: Any = None) -> Any:
        """Return the probability of no event up to `t`."""
        return self._mean(self.draws._survival, t, covariates)

    def life_expectancy(
        self, age: Any = None, covariates: Any = None, *, horizon: Any = None
    ) -> Any:
        """Return the mean further time to the event from `age`, by default the first entry.

        Only time before `horizon` counts, which gives the restricted mean.
        """
        return self._mean(*self.draws._expectancy_at(age, horizon), covariates)

    def _curves(self) -> dict[str, tuple[Curve, str]]:
        draws = self.draws
        return {
            "survival": (draws._survival, "Survival"),
            "hazard": (draws._rate, f"Hazard per {draws.clock.unit}"),
            "cumulative_hazard": (draws._cumulative, "Cumulative hazard"),
            "life_expectancy": (draws._expectancy, "Life expectancy"),
        }

    def _quantities(self) -> dict[str, xr.DataArray]:
        rows = {
            "median survival": self.draws.median(),
            "life expectancy": self.draws.life_expectancy(),
        }
        if self.draws.names:
            rows["hazard ratio"] = np.exp(self.idata["posterior"]["slope"])  # type: ignore[assignment]
        return rows

    def _scale_axis(self, axes: Any, kind: str, band: xr.Dataset) -> None:
        mean = band["mean"].values
        if kind == "hazard" and mean.max() > 50 * mean.min() > 0:
            axes.set_yscale("log")
        else:
            top = min(axes.get_ylim()[1], 2.5 * mean.max())
            axes.set_ylim(0, 1.02 if kind == "survival" else top)

    def _title(self) -> str:
        return f"Hazard over {self._settings['label']}"

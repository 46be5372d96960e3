"""The result of `fit_regression`."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from pymc_mrf.report.line import LineFit
from pymc_mrf.report.line_draws import Curve, LineDraws, named

INVERSE_LINKS = {"normal": np.asarray, "binomial": expit, "poisson": np.exp}
QUANTITIES = {"normal": "Mean of", "binomial": "Probability of", "poisson": "Rate of"}
LINKS = {"normal": "Mean of", "binomial": "Log odds of", "poisson": "Log rate of"}


class RegressionDraws(LineDraws):
    """The methods of `RegressionFit`, for each draw."""

    axis = "x"

    def predict(self, x: Any, covariates: Any = None) -> xr.DataArray:
        return self._at("mean", self._mean, x, covariates)

    def link(self, x: Any, covariates: Any = None) -> xr.DataArray:
        return self._at("link", self._link, x, covariates)

    def _mean(self, x: np.ndarray, effect: np.ndarray) -> np.ndarray:
        return INVERSE_LINKS[self.settings["family"]](self._link(x, effect))  # type: ignore

    def _link(self, x: np.ndarray, effect: np.ndarray) -> np.ndarray:
        """Join the cells' centres by straight lines, which keeps every shape that they have."""
        self._require_inside(x, "To extrapolate, fit again with a wider x_range.")
        centres, heights = self.cells.centres, self.heights
        if self.settings["steps"]:
            curve = heights[self.cells.geometry.locate(x)]
        else:
            left = np.searchsorted(centres[1:-1], x)
            share = ((x - centres[left]) / (centres[left + 1] - centres[left]))[:, None]
            curve = heights[left] + share * (heights[left + 1] - heights[left])
        return np.asarray(self.settings["location"] + self.settings["scale"] * curve + effect)


class RegressionFit(LineFit):
    """A posterior regression curve. Its methods return posterior means; `draws` has each draw's.

    The kinds of `band` and `plot` are "mean" and "link". `covariates` are at their means in the
    data unless given: by name, or in their order, with one value each or one for each `x`.
    """

    draws: RegressionDraws
    _draws_type = RegressionDraws

    def predict(self, x: Any, covariates: Any = None) -> Any:
        """Return the mean response, the probability in one trial, or the rate per exposure."""
        return self._mean(self.draws._mean, x, covariates)

    def link(self, x: Any, covariates: Any = None) -> Any:
        """Return the linear predictor: the mean response, the log odds or the log rate."""
        return self._mean(self.draws._link, x, covariates)

    def _curves(self) -> dict[str, tuple[Curve, str]]:
        family, response = self._settings["family"], self._settings["response"]
        return {
            "mean": (self.draws._mean, f"{QUANTITIES[family]} {response}"),
            "link": (self.draws._link, f"{LINKS[family]} {response}"),
        }

    def _quantities(self) -> dict[str, xr.DataArray]:
        clock, places = self.draws.clock, np.unique(self._settings["landmarks"])
        # Places far from zero need more digits to be told apart.
        digits = 3 + int(np.log10(np.abs(places).max() / np.diff(places).min()))
        rows = {
            f"mean at {named(clock, x, digits)}": self.draws.predict(clock.times(x)) for x in places
        }
        posterior = self.idata["posterior"].to_dataset()
        return rows | ({"sigma": posterior["sigma"]} if "sigma" in posterior else {})

    def _title(self) -> str:
        family, y, x = (self._settings[key] for key in ("family", "response", "label"))
        return f"{family.title()} regression of {y} on {x}"

"""`HMMFit`, the result of `fit_hmm`."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from pymc_mrf.domains.inputs import as_finite, as_non_negative
from pymc_mrf.domains.markov import log_weights_of_k, stationary
from pymc_mrf.report.sheet import Sheet
from pymc_mrf.report.timeline import DATA_COLOUR, TimelineFit, interval

MAX_FORECAST = 10_000


class _Regimes(NamedTuple):
    """The draws with one k, whose states have been given the same meaning in each."""

    rows: np.ndarray
    order: np.ndarray
    """For each draw, the states as the posterior numbers them."""
    parameters: dict[str, np.ndarray]
    transition: np.ndarray


class HMMFit(TimelineFit):
    """The posterior of a hidden Markov chain.

    Methods that take `k` condition on that number of states, by default the most probable. States
    are numbered from zero by their rate or mean, or by their standard deviation if that tells them
    apart better.

    Attributes
    ----------
    idata : DataTree
        Its posterior has `k`, `transition`, `path`, and `rates` or `means` and `sigmas`, always in
        order of rate or mean. Only the first k states of a draw count.
    """

    def summary(self, k: int | None = None, *, ci_prob: float | None = None) -> pd.DataFrame:
        """Return each state's parameters with their limits.

        `stay` is the chance of staying for the next period, and `share` the long-run share of time.
        """
        regimes = self._regimes(k)
        quantities = regimes.parameters | {"stay": np.diagonal(regimes.transition, 0, 1, 2)}
        quantities["share"] = stationary(regimes.transition)
        columns = {
            name + f"_{part}" * (part != "mean"): values
            for name, draws in quantities.items()
            for part, values in interval(draws, ci_prob).items()
        }
        return pd.DataFrame(columns).rename_axis("state")

    def transition(self, k: int | None = None) -> pd.DataFrame:
        """Return the posterior mean chance of going from each state to each."""
        matrix = self._regimes(k).transition.mean(axis=0)
        return pd.DataFrame(matrix).rename_axis(index="from", columns="to")

    def state_probabilities(self, k: int | None = None) -> pd.DataFrame:
        """Return a row for each period, and a column for each state."""
        regimes, paths = self._regimes(k), self._draws("path")
        totals, periods = (
            np.zeros((paths.shape[1], regimes.order.shape[1])),
            np.arange(paths.shape[1]),
        )
        for row, renumbered in zip(regimes.rows, regimes.order.argsort(axis=1), strict=True):
            totals[periods, renumbered[paths[row]]] += 1
        index = pd.Index(self._clock.times(self._times), name=self._settings["time_label"])
        return pd.DataFrame(totals / regimes.rows.size, index).rename_axis(columns="state")

    def states(self, k: int | None = None) -> pd.Series:
        """Return the most probable state of each period, taken one at a time."""
        return self.state_probabilities(k).idxmax(axis=1).rename("state")

    def band(self, *, ci_prob: float | None = None) -> xr.Dataset:
        """Return the rate or mean in force in each period, averaged over k, with its limits."""
        levels, paths = next(iter(self._parameters().values())), self._draws("path")
        return self._band(
            lambda block: np.take_along_axis(levels, paths[:, block], axis=1), self._times, ci_prob
        )

    def forecast(self, periods: int, *, exposure: Any = 1, random_seed: Any = None) -> xr.DataArray:
        """Return predictive draws of the next periods, with dimensions (chain, draw, ahead)."""
        if as_finite(periods, "periods") not in range(1, MAX_FORECAST + 1):
            raise ValueError(f"periods must be from 1 to {MAX_FORECAST:,}; got {periods}.")
        sizes = as_non_negative(exposure, "exposure")
        if sizes.shape not in ((), (periods,)):
            raise ValueError(f"exposure must have 1 or {periods} values; got {sizes.size}.")
        rng, rows = np.random.default_rng(random_seed), np.arange(self._k.size)
        limits, path = self._draws("transition").cumsum(axis=2), [self._draws("path")[:, -1]]
        for _ in range(int(periods)):
            passed = (limits[rows, path[-1]] < rng.random((rows.size, 1))).sum(axis=1)
            path.append(np.minimum(passed, self._k - 1))
        own = [values[rows, np.array(path[1:])].T for values in self._parameters().values()]
        drawn = rng.normal(*own) if len(own) == 2 else rng.poisson(own[0] * sizes)
        k = self.idata["posterior"]["k"]
        coords = {**k.coords, "ahead": np.arange(1, len(path))}
        return xr.DataArray(drawn.reshape(*k.shape, -1), coords, (*k.dims, "ahead"), "forecast")

    def plot(
        self, kind: str = "level", *, k: int | None = None, ci_prob: float | None = None
    ) -> Any:
        """Draw with Matplotlib, and return ArviZ's `PlotCollection`.

        Parameters
        ----------
        kind : {"level", "states", "k"}
            The rate or mean with its band and the data; the probability of each state over time,
            given `k`; or the posterior and prior of k.
        """
        kinds: dict[str, Any] = {
            "level": partial(self._draw_level, ci_prob=ci_prob),
            "states": partial(self._draw_states, k=k),
            "k": partial(self._draw_k, name="Number of states", prior=self._prior_of_k),
        }
        return self._plot(kind, kinds)

    @property
    def _times(self) -> np.ndarray:
        return self._stored["times"].values

    def _parameters(self) -> dict[str, np.ndarray]:
        names = ["rate"] if self._settings["family"] == "poisson" else ["mean", "sigma"]
        return {name: self._draws(f"{name}s") for name in names}

    def _regimes(self, k: int | None) -> _Regimes:
        k, chosen = self._given(k)
        rows = np.flatnonzero(chosen)
        own = {name: values[rows, :k] for name, values in self._parameters().items()}
        orders = [values.argsort(axis=1) for values in own.values()]
        order = min(orders, key=partial(_scatter, own)) if "sigma" in own else orders[0]
        matrix = self._draws("transition")[rows[:, None, None], order[..., None], order[:, None]]
        ordered = {name: np.take_along_axis(values, order, 1) for name, values in own.items()}
        return _Regimes(rows, order, ordered, matrix)

    def _prior_of_k(self, k: np.ndarray) -> np.ndarray:
        cap = self.idata["posterior"].sizes["state"]
        if (mean := self._settings["mean_states"]) is None:
            return 1.0 * (k == cap)
        return np.pad(softmax(log_weights_of_k(mean, cap)), 1)[k]

    def _draw_level(self, sheet: Sheet, ci_prob: float | None) -> None:
        exposure = self._stored["exposure"].values
        seen = self.idata["observed_data"]["counts"].values / np.where(exposure, exposure, np.nan)
        sheet.axes.plot(self._axis(self._times), seen, ".", color=DATA_COLOUR, label="Observed")
        self._draw_band(sheet, self._times, self.band(ci_prob=ci_prob))
        per = " per unit of exposure" * (not np.isin(exposure, (0, 1)).all())
        self._name_axes(sheet, self._settings["time_label"], self._settings["label"] + per)

    def _draw_states(self, sheet: Sheet, k: int | None) -> None:
        chances = self.state_probabilities(k)
        names = [f"State {state}" for state in chances]
        sheet.axes.stackplot(
            self._axis(self._times), chances.to_numpy().T, labels=names, step="mid"
        )
        sheet.axes.set_ylim(0, 1)
        self._name_axes(sheet, self._settings["time_label"], f"Probability, given k = {len(names)}")

    def _title(self) -> str:
        return f"Hidden Markov chain for {self._settings['label']}"

    def _facts(self) -> dict[str, str]:
        facts = {"data": f"{self._times.size:,} periods, {self._settings['family']}"}
        facts |= self._k_facts("states")
        for name, draws in self._regimes(None).parameters.items():
            listed = ", ".join(f"{value:.4g}" for value in draws.mean(axis=0))
            facts[f"given {draws.shape[1]}, {name}s"] = listed
        return facts


def _scatter(parameters: dict[str, np.ndarray], order: np.ndarray) -> float:
    """Return how far the states so numbered wander between draws, in Fisher's metric."""
    mean, sigma = (np.take_along_axis(parameters[name], order, 1) for name in ("mean", "sigma"))
    spread = mean.var(axis=0) / np.median(sigma, axis=0) ** 2 + 2 * np.log(sigma).var(axis=0)
    return float(spread.sum())

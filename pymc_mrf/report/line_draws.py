"""The drawn curves of a hazard, a regression or an intensity, at any points."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from pymc_mrf.domains.inputs import as_finite, as_vector, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock

BLOCK_ENTRIES = 2_000_000
MAX_ENTRIES = 1_000_000_000
Curve = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes points and the covariates' effect at each; returns a row of draws for each point."""


def named(clock: Clock, x: float, digits: int = 6) -> str:
    """Return a place on the axis as text."""
    if clock.kind == "date":
        return str(pd.Timestamp(clock.times(x)).round("s")).replace(" 00:00:00", "")
    return f"{x:.{digits}g}" + " days" * (clock.kind == "duration")


class LineDraws:
    """Every public method returns a `DataArray` over `chain` and `draw`.

    A scalar argument adds no dimension, and a vector adds one. `covariates` are at their means in
    the data unless given: by name, or in their order, with one value each or one for each point.
    """

    axis: ClassVar[str] = "time"

    def __init__(
        self, posterior: xr.Dataset, stored: xr.Dataset, settings: Mapping[str, Any]
    ) -> None:
        self.cells = Partition(
            stored["edges"].values, closed=settings["closed"], tails=settings["tail"]
        )
        self.clock, self.settings = Clock(*settings["clock"]), settings
        self.names, self._means = settings["covariates"], np.array(settings["covariate_means"])
        self._coords = {name: posterior[name].values for name in ("chain", "draw")}
        self.size = posterior.sizes["chain"] * posterior.sizes["draw"]
        nu = posterior["nu"].values.reshape(self.size, -1).T
        #: The field per unit of width, with a row for each cell.
        self.heights = nu - np.log(self.cells.geometry.scale)[:, None]
        slopes = posterior["slope"].values if self.names else np.zeros(0)
        self._slopes = slopes.reshape(self.size, len(self.names)).T

    def blocks(self, count: int) -> Iterator[slice]:
        """Split `count` points into runs whose values in all draws take little memory."""
        step = max(BLOCK_ENTRIES // self.size, 1)
        return (slice(start, start + step) for start in range(0, count, step))

    def pose(self, points: Any, covariates: Any) -> np.ndarray:
        """Return a row for each point, with its place and then its centred covariates."""
        x = self.clock.numbers(points, self.axis)
        x = as_vector(x, self.axis) if x.ndim else x
        columns = [x, *self._profile(covariates)]
        if len({column.size for column in columns if column.size != 1}) > 1:
            raise ValueError(
                f"Each covariate needs one value, or one for each point; got {x.size} points and "
                f"{[column.size for column in columns[1:]]} values."
            )
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def values(self, curve: Curve, rows: np.ndarray) -> np.ndarray:
        """Return the curve in every draw, at some `rows` of `pose`."""
        with np.errstate(over="ignore", divide="ignore"):
            return curve(rows[:, 0], rows[:, 1:] @ self._slopes)

    def reduce(self, curve: Curve, rows: np.ndarray, summary: Callable[..., Any]) -> np.ndarray:
        """Return a `summary` of the draws at each of the `rows`, a block at a time."""
        flat = rows.reshape(-1, rows.shape[-1])
        parts = [summary(self.values(curve, flat[block])) for block in self.blocks(len(flat) or 1)]
        return np.concatenate(parts).reshape(rows.shape[:-1] + parts[0].shape[1:])

    def _at(self, name: str, curve: Curve, points: Any, covariates: Any) -> xr.DataArray:
        rows = self.pose(points, covariates)
        if rows[..., 0].size * self.size > MAX_ENTRIES:
            raise ValueError(
                f"{len(rows):,} points for each of {self.size:,} draws are over {MAX_ENTRIES:,} "
                "values. Ask for fewer points, or use fit.band."
            )
        axis = {self.axis: self.clock.times(rows[:, 0])} if rows.ndim > 1 else {}
        return self._labelled(name, self.reduce(curve, rows, np.asarray).T, axis)

    def _labelled(self, name: str, values: np.ndarray, axis: Mapping[str, Any]) -> xr.DataArray:
        coords = {**self._coords, **axis}
        shape = [len(labels) for labels in coords.values()]
        return xr.DataArray(values.reshape(shape), coords, tuple(coords), name=name)

    def _profile(self, given: Any) -> list[np.ndarray]:
        if given is None:
            return list(np.zeros(len(self.names)))
        if not self.names:
            raise ValueError("covariates were given, but the fit has none. Leave them out.")
        labels = getattr(given, "columns", None)
        if isinstance(given, Mapping) or (
            isinstance(given, pd.Series) and given.index.inferred_type == "string"
        ):
            labels = given.keys()
        if labels is None:
            table = as_finite(given, "covariates")
            table = table[..., None] if len(self.names) == 1 and table.ndim < 2 else table
            if table.shape[-1:] != (len(self.names),) or table.ndim > 2:
                raise ValueError(f"covariates needs {self.names}; got shape {table.shape}.")
            return list((table - self._means).T)
        known = {str(label): label for label in labels}
        if missing := [name for name in self.names if name not in known]:
            raise ValueError(f"covariates lacks {missing}. Give a value for each of {self.names}.")
        columns = [as_finite(given[known[name]], f"the covariate {name!r}") for name in self.names]
        return [
            np.squeeze(column - mean) for column, mean in zip(columns, self._means, strict=True)
        ]

    def _require_inside(self, x: np.ndarray, remedy: str) -> None:
        ends = self.cells.edges[[0, -1]]
        if np.any(outside := (x < ends[0]) | (x > ends[1])):
            fault = "outside the fitted range, from {} to {}".format(
                *(named(self.clock, end) for end in ends)
            )
            refuse(outside, np.asarray(self.clock.times(x)), self.axis, fault, remedy)


class RateDraws(LineDraws):
    """Curves of a rate that is constant within each cell."""

    @cached_property
    def _rates(self) -> np.ndarray:
        """A row for each cell, and a last one for all times beyond them."""
        rates, tail = np.exp(self.heights), slice(self.settings.get("tail_from", -1), None)
        return np.vstack([rates, np.average(rates[tail], 0, self.cells.geometry.scale[tail])])

    @cached_property
    def _totals(self) -> np.ndarray:
        """The integral of the rate up to each edge."""
        masses = self._rates[:-1] * self.cells.widths[:, None]
        return np.vstack([np.zeros(self.size), masses.cumsum(axis=0)])

    def _piece(self, t: np.ndarray) -> np.ndarray:
        return np.where(t > self.cells.edges[-1], len(self.cells), self.cells.geometry.locate(t))

    def _rate(self, t: np.ndarray, effect: np.ndarray) -> np.ndarray:
        begun = (t >= self.cells.edges[0])[:, None]
        return np.asarray(begun * self._rates[self._piece(t)] * np.exp(effect))

    def _cumulative(self, t: np.ndarray, effect: np.ndarray) -> np.ndarray:
        piece = self._piece(t)
        within = np.maximum(t - self.cells.edges[piece], 0)[:, None] * self._rates[piece]
        return np.asarray((self._totals[piece] + within) * np.exp(effect))

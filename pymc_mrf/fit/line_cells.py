"""Cells for a curve on a line: fine where the data are, and in step with how they were recorded."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock

CELLS = 200
# Heavy-tailed bends mix far more slowly, the more of them there are.
ADAPTIVE_CELLS = 80
MAX_CELLS = 10_000
Axis = Callable[[np.ndarray], np.ndarray]
"""An increasing function, on whose scale a curve is taken to be smooth."""


def read_cells(given: Any, clock: Clock, adaptive: bool) -> Partition | int:
    """Return the user's cells, or how many to choose."""
    if given is None:
        return ADAPTIVE_CELLS if adaptive else CELLS
    if isinstance(given, Partition):
        if clock.kind == "date":
            raise TypeError("With dates, give cells as a number, or as the dates of their edges.")
        return given
    if np.ndim(given):
        edges = given if clock.kind == "number" else clock.numbers(given, "cells")
        return Partition(edges, closed="left" if clock.kind == "date" else "right")
    if not isinstance(given, int | np.integer) or not 4 <= given <= MAX_CELLS:
        raise ValueError(
            f"cells must be a Partition, its edges, or a number from 4 to {MAX_CELLS:,}; "
            f"got {given!r}."
        )
    return int(given)


def spread_edges(
    first: float, last: float, count: int, values: np.ndarray, axis: Axis = np.asarray
) -> np.ndarray:
    """Return edges that are half even along the axis, and half even among the `values`."""
    distinct = np.unique(values)
    knots = np.array([first, last])
    if distinct.size >= 20:
        knots = np.array([first, *np.quantile(distinct, np.arange(1, 10) / 10), last])
    # These points follow an axis that is logarithmic towards either end of any stretch.
    steps = np.geomspace(1e-12, 0.5, 400)
    shares = np.concatenate([[0], steps, 1 - steps])[:, None]
    x = np.unique([*(knots[:-1] + shares * np.diff(knots)).ravel(), last])
    along = axis(x) - axis(x[:1])
    place = along / along[-1] + np.interp(x, knots, np.linspace(0, 1, knots.size))
    return np.interp(np.linspace(0, 2, count + 1), place, x)


def fenced_axis(values: np.ndarray) -> Axis:
    """Return an axis that is even over the bulk of the values, and logarithmic far beyond it."""
    lower, upper = np.quantile(np.unique(values), [0.25, 0.75])
    middle, spread = (lower + upper) / 2, upper - lower

    def axis(x: np.ndarray) -> np.ndarray:
        z = (x - middle) / spread
        inner = np.clip(z, -4, 4)
        return np.asarray(inner + np.sign(z) * np.log1p(np.abs(z - inner)))

    return axis


def centred_on(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return `edges`, altered so that each of the values is at the centre of its own cell."""
    width = np.diff(edges)[np.searchsorted(edges[1:-1], values := np.unique(values))]
    apart = np.diff(values, prepend=-np.inf) > width / 100
    values, width = values[apart], width[apart]
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    half = np.minimum(width, np.minimum(gaps[:-1], gaps[1:])) / 2
    lower, upper = values - half, values + half
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, edges)
    margin = np.pad(width[nearest[1:-1]] / 2, 1)
    near = np.abs(edges - values[nearest]) < half[nearest] + margin
    # Neighbours whose cells nearly meet share an edge.
    parted = lower[1:] - upper[:-1] > width[1:] / 1000
    return np.unique([*edges[~near], lower[0], *lower[1:][parted], *upper])


class Steps(NamedTuple):
    """The stretches that tied times stand for, each ending at its time."""

    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def before(cls, times: np.ndarray, start: float) -> Self:
        """Reach back to the time before, but no further than twice the gap to the next."""
        values, counts = np.unique(times, return_counts=True)
        gaps = np.diff(values, append=np.inf)
        lower = np.maximum(np.concatenate([[start], values])[:-1], values - 2 * gaps)
        return cls(lower[counts > 1], values[counts > 1])

    def middles(self, times: np.ndarray) -> np.ndarray:
        """Return the times, with each tied one moved to the middle of its stretch."""
        step, inside = self._find(times)
        return np.where(inside, (self._ends[0, step] + self._ends[1, step]) / 2, times)

    def snap(self, edges: np.ndarray) -> np.ndarray:
        """Move each edge out of any stretch, so that no cell sees a comb of ties and gaps."""
        step, inside = self._find(edges)
        lower, upper = self._ends[:, step]
        nearer = np.where(edges - lower < 0.501 * (upper - lower), lower, upper)
        moved = np.unique(np.where(inside, nearer, edges))
        # An edge that rounding has left just outside a stretch would make a sliver.
        sliver = np.diff(moved, prepend=-np.inf) < 1e-6 * np.diff(edges).min()
        return np.append(moved[~sliver][:-1], moved[-1])

    @property
    def _ends(self) -> np.ndarray:
        return np.pad(
            [self.lower, self.upper], [(0, 0), (0, 1)], constant_values=np.finfo(float).max / 4
        )

    def _find(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        step = np.searchsorted(self.upper, x)
        return step, x > self._ends[0, step]

"""Choose the cells of a fit, and the scale on which its density is smooth, free of units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.sketch import Sketch, log_vanishing, sketch
from pymc_mrf.fit.warp import Warp, reach

TYPICAL_N = 300
"""The sample size that the prior suits when the cells are not chosen from data."""
TUNED_SIZES = (10, 30, 200, 2_000, 100_000)
MAX_DROP = 600
"""Of the log of the guess, which must not underflow."""


class Canvas(NamedTuple):
    cells: Partition
    axis: Warp | None
    guess: np.ndarray
    """Rough masses for the cells, which decay towards an open end."""
    unit: float
    """About one standard deviation of the data, on the axis."""
    n: float
    depth: np.ndarray
    """How many units each cell lies from the middle of the data."""
    uniform: float = 0.0
    """The probability that the density is flat."""
    powers: Sequence[float] = (0, 0)
    """Near each bound, the guess goes as the distance to this power."""

    @property
    def cells_per_unit(self) -> float:
        ends = self.cells.edges[np.isfinite(self.cells.edges)][[0, -1]]
        length = np.ptp(ends if self.axis is None else self.axis(ends))
        return float(self.cells.finite.sum() * self.unit / length)


def for_size(n: float, *tuned: float) -> float:
    """Interpolate a setting, on log scales, between its values at the `TUNED_SIZES`."""
    return float(np.exp(np.interp(np.log(max(n, 1)), np.log(TUNED_SIZES), np.log(tuned))))


def default_cells(n: float) -> int:
    """Return a number of finite cells that is well past what `n` values can resolve."""
    return int(np.clip(26 * n**0.2, 48, 400))


def choose_canvas(
    values: np.ndarray,
    weights: np.ndarray,
    support: tuple[float, float],
    n_cells: int | None = None,
    may_vanish: tuple[bool, bool] = (True, True),
) -> Canvas:
    """Return cells that resolve the data and reach past them.

    `values` stand for the data: sorted, not all equal unless `support` is finite, including the
    extremes, and a few thousand at most. `weights` add up to the effective sample size.
    Unless the density `may_vanish` at a bound, the guess does not.
    """
    shape = sketch(values, weights, support, may_vanish)
    n, warp = float(weights.sum()), shape.axis
    t, bounds = warp(values), warp(np.array(support))
    ends, is_open = reach(t, weights, bounds), np.isinf(support)
    mean = weights @ t / n
    unit = max(np.sqrt(weights @ (t - mean) ** 2 / n), np.ptp(ends) / 50)
    # Outliers stretch the range, and must not take the cells away from the bulk.
    count = n_cells or int(default_cells(n) * np.clip(np.ptp(ends) / unit / 10, 1, 4))
    grid = np.linspace(ends[0], ends[1], count + 1)
    edges = warp.inverse(grid)
    edges[[0, -1]] = np.where(is_open, edges[[0, -1]], support)
    tails = np.abs(warp.inverse(ends + np.array([-unit, unit]) / 3) - edges[[0, -1]])
    padding = (int(is_open[0]), int(is_open[1]))
    cells = Partition(np.pad(edges, padding, constant_values=(-np.inf, np.inf)), tails=tuple(tails))

    depth = (np.pad((grid[:-1] + grid[1:]) / 2, padding, mode="edge") - mean) / unit
    density = _guess(depth, (bounds - mean) / unit, n, shape)
    guess = density * np.where(cells.finite, np.ptp(ends) / count, unit / 3)
    uniform = 0.0 if any(shape.powers) else shape.flat
    return Canvas(cells, warp, guess, float(unit), n, np.abs(depth), uniform, shape.powers)


def _guess(z: np.ndarray, bounds: np.ndarray, n: float, shape: Sketch) -> np.ndarray:
    """Return a density at the standardised places `z`: a normal, unless the sketch knows better.

    It is wider than the data, so that the bands do not take their own fit to it for certain. A
    bound that cuts it off draws it near and widens it. Between two bounds it flattens as n grows.
    """
    near = np.exp(-(bounds**2) / 2)
    sd = max(for_size(n, 1.65, 1.45, 1.7, 1.25, 1.25) * (1 + 0.6 * near.max()), np.ptp(z) / 12)
    log_density = -(1 - shape.flat - shape.straight) * ((z - near @ [-2, 2]) / sd) ** 2 / 2
    known = bounds[np.isfinite(bounds)]
    if known.size == 2:
        log_density *= 6 / max(n, 10)
    elif known.size == 1:
        log_density += 0.8 * shape.straight * (1 + max(shape.powers)) * z / known
    log_density += log_vanishing(z, np.array(shape.powers), tuple(bounds))
    return np.asarray(np.exp(np.maximum(log_density - log_density.max(), -MAX_DROP)))


def canvas_on(cells: Partition) -> Canvas:
    """Return the canvas for cells that the user has chosen."""
    span = cells.widths[cells.finite].sum()
    first = cells.edges[np.isfinite(cells.edges)][0]
    open_below, open_above = np.isinf(cells.edges[[0, -1]])
    peak = first + span * (0.5 if open_below == open_above else float(open_below))
    depth = np.minimum(np.abs(cells.centres - peak) / span, 1) * (open_below or open_above)
    guess = cells.geometry.scale * np.exp(-4 * depth**2)
    # Such cells do not say where the data lie, so none counts as further out than another.
    return Canvas(cells, None, guess, span / 6, TYPICAL_N, np.ones(len(cells)))

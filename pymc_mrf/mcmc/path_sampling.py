"""Tabulate a log normalising constant by integrating Monte Carlo estimates of its slope."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

MAX_NODES = 80
SLOPE_ERROR = 0.01
MAX_BATCHES = 8
BLOCKS = 20
FAR = 1000.0


class Table(NamedTuple):
    """log Z against a parameter, for linear interpolation."""

    grid: np.ndarray
    log_z: np.ndarray
    error: float
    """The Monte Carlo standard error of the change in log Z over a unit step, at its worst."""

    @classmethod
    def line(cls, slope: float) -> "Table":
        grid = np.array([-FAR, FAR])
        return cls(grid, slope * grid, 0.0)

    def at(self, value: float) -> float:
        if self.grid.size == 2:
            return value * self.log_z.item(1) / FAR
        return float(np.interp(value, self.grid, self.log_z))


def estimate_mean(sample: Callable[[], np.ndarray]) -> tuple[float, float]:
    """Return the mean of column 0 of repeated batches, and its standard error.

    The other columns have mean zero, and serve as control variates.
    """
    batches = []
    for _ in range(MAX_BATCHES):
        batches.append(sample())
        rows = np.vstack(batches)
        centred = rows - rows.mean(axis=0)
        weights = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
        blocks = (rows[:, 0] - rows[:, 1:] @ weights).reshape(BLOCKS, -1).mean(axis=1)
        error = blocks.std(ddof=1) / np.sqrt(BLOCKS)
        if error < SLOPE_ERROR:
            break
    return float(blocks.mean()), float(error)


def tabulate(slope: Callable[[float], tuple[float, float]], lower: float, upper: float) -> Table:
    """Integrate `slope`, which also returns its error, over the whole line.

    Nodes are a unit apart. They cover `(lower, upper)` and go on until the slope has settled.
    """
    nodes = {node: slope(node) for node in range(int(np.floor(lower)), int(np.ceil(upper)) + 1)}
    limits = []
    for side, pick in ((-1, min), (1, max)):
        while (limit := _limit([nodes.get(pick(nodes) - side * i) for i in range(3)])) is None:
            if len(nodes) > MAX_NODES + upper - lower:
                raise ValueError("The slope of the normalising constant does not settle.")
            nodes[pick(nodes) + side] = slope(pick(nodes) + side)
        limits.append(limit)
    slopes, errors = np.array([nodes[node] for node in sorted(nodes)]).T
    grid = np.linspace(min(nodes), max(nodes), 50 * len(nodes))
    log_z = CubicSpline(sorted(nodes), slopes).antiderivative()(grid)
    ends = log_z[[0, -1]] + np.array(limits) * [-FAR, FAR]
    return Table(
        np.concatenate([[grid[0] - FAR], grid, [grid[-1] + FAR]]),
        np.concatenate([ends[:1], log_z, ends[1:]]),
        float(errors.max()),
    )


def _limit(outermost: list[tuple[float, float] | None]) -> float | None:
    """Return the slope beyond the last three nodes, if they agree."""
    if None in outermost:
        return None
    slopes, errors = np.array(outermost).T
    tolerance = SLOPE_ERROR + 3 * errors.max()
    if np.ptp(slopes) > tolerance:
        return None
    # Each direction that still feels the parameter adds one half to the slope.
    nearest = np.round(2 * slopes[0]) / 2
    return float(nearest if abs(nearest - slopes[0]) < tolerance else slopes.mean())

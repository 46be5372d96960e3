"""Tabulate a log normalising constant by integrating Monte Carlo estimates of its slope.

`tabulate` follows one path. `integrate_network` pools many, which cross in several parameters.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from scipy import sparse
from scipy.sparse.linalg import splu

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
    log_z = scipy.interpolate.CubicSpline(sorted(nodes), slopes).antiderivative()(grid)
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


class Moments(NamedTuple):
    """Of one quantity in a chain's draws, in each of `BLOCKS` parts."""

    mean: np.ndarray
    variance: np.ndarray
    """About the mean of all the parts."""
    draws: int

    @classmethod
    def of(cls, draws: np.ndarray, controls: np.ndarray) -> list["Moments"]:
        """Take each column in turn. Those of `controls` have mean zero, and cancel some noise."""
        halves, noise = (
            rows[len(rows) % (2 * BLOCKS) :].T.reshape(rows.shape[1], 2 * BLOCKS, -1)
            for rows in (draws, controls)
        )
        means, noise = halves.mean(axis=2).T, noise.mean(axis=2).T
        variances = halves.var(axis=2).T + (centred := means - means.mean(axis=0)) ** 2
        means -= noise @ np.linalg.lstsq(noise, centred)[0]
        pairs = ((rows[::2] + rows[1::2]).T / 2 for rows in (means, variances))
        return [cls(mean, variance, len(draws)) for mean, variance in zip(*pairs, strict=True)]

    def times(self, factor: float) -> "Moments":
        return Moments(factor * self.mean, factor**2 * self.variance, self.draws)


class Link(NamedTuple):
    """An estimate of log Z at the node `end` minus log Z at the node `start`."""

    start: int
    end: int
    blocks: np.ndarray
    """The estimates from `BLOCKS` parts of the draws, which are close to independent."""
    doubt: float
    """How far it may be out in ways that the blocks do not show."""

    @classmethod
    def between(cls, start: int, end: int, before: Moments, after: Moments) -> "Link":
        """Integrate along the geometric path, by the trapezium rule with its end correction.

        `before` and `after` are of the log of the end's unnormalised density over the start's, in
        draws from the start and from the end. Its mean is the slope of log Z along the path, and
        its variance is the curvature.
        """
        (first, bend, _), (last, last_bend, _) = before, after
        unexplained = np.mean(last - first - (bend + last_bend) / 2)
        # Draws that hardly vary may have missed a rare event.
        doubt = np.hypot(unexplained / 4, 2 / min(before.draws, after.draws))
        return cls(start, end, (first + last) / 2 + (bend - last_bend) / 12, doubt)


class Solution(NamedTuple):
    log_z: np.ndarray
    errors: np.ndarray
    """Standard errors. Links that share a node share its noise, so each block is solved apart."""
    influence: np.ndarray
    """The slope of each node's log Z in each link's estimate."""


def integrate_network(links: Sequence[Link], known: np.ndarray) -> Solution:
    """Find log Z at every node by weighted least squares. `known` is NaN where it is not exact."""
    starts, ends, blocks, doubts = map(np.array, zip(*links, strict=True))
    nodes = sparse.eye_array(known.size, format="csr")
    differences, free, exact = nodes[ends] - nodes[starts], np.isnan(known), np.nan_to_num(known)
    variances = blocks.var(axis=1, ddof=1) / BLOCKS + doubts**2
    weighted = differences[:, free].T @ sparse.diags_array(1 / variances)
    influence = np.zeros((known.size, len(links)))
    influence[free] = splu((weighted @ differences[:, free]).tocsc()).solve(weighted.toarray())
    solutions = influence @ (blocks - (differences @ exact)[:, None])
    errors = solutions.std(axis=1, ddof=1) / np.sqrt(BLOCKS)
    return Solution(exact + solutions.mean(axis=1), errors, influence)


def interpolate_convex(
    nodes: np.ndarray, values: np.ndarray, slopes: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """Return a convex function on `grid`, along its last tangent beyond the last node.

    A cubic would overshoot where the slope jumps, so it is kept between the chord and tangents.
    """
    inside = np.minimum(grid, nodes[-1])
    right = np.clip(np.searchsorted(nodes, inside), 1, nodes.size - 1)
    tangents = [values[i] + slopes[i] * (inside - nodes[i]) for i in (right - 1, right)]
    cubic = np.maximum(
        scipy.interpolate.CubicHermiteSpline(nodes, values, slopes)(inside), np.maximum(*tangents)
    )
    return np.minimum(cubic, np.interp(inside, nodes, values)) + slopes[-1] * (grid - inside)

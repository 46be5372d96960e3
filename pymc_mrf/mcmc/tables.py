"""Jumps of a few numbers from a tabulated approximation to their marginal posterior."""

import math
from bisect import bisect

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtr, softmax

# A place u lies 2 sinh(u) standard deviations from the centre: the nodes reach 7, the edges 33.
NODES, EDGES = np.linspace(-2, 2, 15), np.linspace(-3.5, 3.5, 257)
LARGEST_TABLE = 2
"""More numbers than this get a table for each axis, since a grid would have too many nodes."""
FLOOR = 1e-3
"""The share of the mass that is spread evenly between the edges."""
DEEPEST = 1e4
SCORE_STEP, SCORE_REACH = 0.1, 4.0
STRETCHES = round(2 * SCORE_REACH / SCORE_STEP)


def nodes(centre: np.ndarray, root: np.ndarray, state: np.ndarray) -> np.ndarray:
    """Return where `tabulate` needs densities, as an array whose last axis holds the numbers.

    `centre + root @ v` should put a standard normal `v` in about the right place. Lines along
    the axes pass through `state`, so that those of several states give the marginal densities.
    """
    line = 2 * np.sinh(NODES)
    if centre.size > LARGEST_TABLE:
        own = centre + line[:, None] * np.linalg.norm(root, axis=1)
        return np.where(np.eye(centre.size, dtype=bool)[:, None], own, state)
    grid = np.meshgrid(*[line] * centre.size, indexing="ij")
    return np.asarray(centre + np.stack(grid, axis=-1) @ root.T)


def tabulate(logs: np.ndarray, centre: np.ndarray, root: np.ndarray) -> "Table | AxisTables":
    """Follow an even mixture of densities, whose logs at the `nodes` lie along the last axis.

    They need no normalising. `root` is lower triangular.
    """
    return (AxisTables if centre.size > LARGEST_TABLE else Table)(logs, centre, root)


class Table:
    """A piecewise linear map from standard normal scores to the numbers, one after the other."""

    def __init__(self, logs: np.ndarray, centre: np.ndarray, root: np.ndarray) -> None:
        masses = _log_masses(logs)
        first = _quantiles(logsumexp(masses.reshape(len(masses), -1), axis=1))
        self.first: list[float] = (centre[0] + root[0, 0] * first).tolist()
        self.second: list[list[float]] = []
        """Its knots, for each stretch between the knots of the first."""
        for middle in (first[1:] + first[:-1]) / 2 if centre.size > 1 else ():
            second = _quantiles(masses[EDGES.searchsorted(np.arcsinh(middle / 2)) - 1])
            self.second.append((centre[1] + root[1, 0] * middle + root[1, 1] * second).tolist())

    def jump(
        self, old: list[float], overshoot: float, rng: np.random.Generator
    ) -> tuple[list[float], float]:
        """Return a proposal and its log Hastings ratio.

        Its normal scores are those of `old` times minus `overshoot`, plus noise.
        """
        before = after = self.first
        new, log_ratio, spread = [], 0.0, math.sqrt(1 - overshoot * overshoot)
        for value in old:
            i = bisect(before, value, 1, STRETCHES) - 1
            width = before[i + 1] - before[i]
            score = (i + (value - before[i]) / width) * SCORE_STEP - SCORE_REACH
            new_score = spread * rng.standard_normal() - overshoot * score
            place = (new_score + SCORE_REACH) / SCORE_STEP
            j = 0 if place < 0 else int(place) if place < STRETCHES else STRETCHES - 1
            new_width = after[j + 1] - after[j]
            new.append(after[j] + (place - j) * new_width)
            log_ratio += (new_score * new_score - score * score) / 2 + math.log(new_width / width)
            if self.second:
                before, after = self.second[i], self.second[j]
        return new, log_ratio


class AxisTables:
    """Independent jumps, each number by a table of its own.

    Axes that were turned to follow a correlation would cut off the long tail of a small scale.
    """

    def __init__(self, logs: np.ndarray, centre: np.ndarray, root: np.ndarray) -> None:
        spreads = np.linalg.norm(root, axis=1)
        self.tables = [*map(Table, logs, centre[:, None], spreads[:, None, None])]

    def jump(
        self, old: list[float], overshoot: float, rng: np.random.Generator
    ) -> tuple[list[float], float]:
        each = [t.jump([value], overshoot, rng) for t, value in zip(self.tables, old, strict=True)]
        return [new for (new,), _ in each], sum(log_ratio for _, log_ratio in each)


def _log_masses(logs: np.ndarray) -> np.ndarray:
    """Return the mixture's log masses between the `EDGES`, up to a constant."""
    from scipy.interpolate import pchip_interpolate

    axes = tuple(range(logs.ndim - 1))
    widths = sum(np.meshgrid(*[np.log(np.cosh(NODES))] * len(axes), indexing="ij"))
    logs = np.where(np.isfinite(logs), logs, -1e300) + np.expand_dims(widths, -1)
    mixture = logsumexp(log_softmax(logs, axis=axes), axis=-1).clip(-DEEPEST)
    middles = (EDGES[1:] + EDGES[:-1]) / 2
    inside = middles.clip(NODES[0], NODES[-1])
    for axis in axes:
        # An empty cell makes a cliff in the log density, at which a spline would ring.
        mixture = pchip_interpolate(NODES, mixture, inside, axis=axis)
    return np.asarray(mixture)


def _quantiles(log_masses: np.ndarray) -> np.ndarray:
    """Return the quantiles at even steps of the normal score, in standard deviations."""
    masses = (1 - FLOOR) * softmax(log_masses) + FLOOR / log_masses.size
    ranks = ndtr(np.linspace(-SCORE_REACH, SCORE_REACH, STRETCHES + 1))
    return 2 * np.sinh(np.interp(ranks, np.append(0, masses.cumsum()), EDGES))

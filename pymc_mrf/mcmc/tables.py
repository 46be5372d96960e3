"""Jumps of one or two numbers from a tabulated approximation to their marginal posterior."""

import math
from bisect import bisect
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

NODES, CELLS = 17, 96
REACH = 9.0
"""Of the nodes, in standard deviations."""
SQUEEZE = 3.0
"""v standard deviations lie at v / hypot(v, SQUEEZE), so that the cells cover the whole line."""
DEEPEST = 40.0
FLOOR = 1e-3
_NORMAL = NormalDist()


class TableProposal:
    """A density that is flat within each cell, drawn one coordinate after the other."""

    def __init__(
        self, log_densities: Callable[[np.ndarray], Any], centre: np.ndarray, root: np.ndarray
    ) -> None:
        """Tabulate an even mixture of the densities, which need no normalising.

        `centre + root @ v` should put a standard normal `v` in about the right place.
        """
        self.centre, self.root, self.inverse = centre, root, np.linalg.inv(root)
        size, nodes = centre.size, np.linspace(-1, 1, NODES) * np.arcsinh(REACH / 2)
        axes = tuple(range(size))
        grid = np.stack(np.meshgrid(*[2 * np.sinh(nodes)] * size, indexing="ij"), axis=-1)
        logs = np.apply_along_axis(log_densities, -1, centre + grid @ root.T)
        logs = np.where(np.isfinite(logs), logs, -1e300)
        # The far corners lie so deep that a spline through them would ring.
        depths = np.log1p(np.minimum(logs.max(axis=axes) - logs, 1e4) / DEEPEST)
        middles = (np.arange(CELLS) + 0.5) * 2 / CELLS - 1
        places = np.arcsinh(SQUEEZE * middles / np.sqrt(1 - middles**2) / 2)
        for axis in axes:
            spline = make_interp_spline(nodes, depths, 3, axis=axis)
            depths = spline(np.clip(places, nodes[0], nodes[-1]))
        widths = np.prod(np.meshgrid(*[(1 - middles**2) ** -1.5] * size), axis=0)
        masses = np.exp(-DEEPEST * np.expm1(depths)) * widths[..., None]
        masses = (masses / masses.sum(axis=axes)).sum(axis=-1)
        masses = masses + FLOOR * masses.mean()
        marginal = masses.reshape(CELLS, -1).sum(axis=1)
        self.first = _cumulative(marginal)
        self.second = [_cumulative(row) for row in masses] if size > 1 else []

    def jump(
        self, value: np.ndarray, overshoot: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return a proposal and its log Hastings ratio.

        Its normal scores are those of `value` times minus `overshoot`, plus noise.
        """
        before = after = self.first
        new, log_ratio, spread = [], 0.0, math.sqrt(1 - overshoot**2)
        for v in self.inverse.dot(value - self.centre).tolist():
            place = (v / math.hypot(v, SQUEEZE) + 1) * CELLS / 2
            cell = min(int(place), CELLS - 1)
            mass = before[cell + 1] - before[cell]
            rank = _inside(before[cell] + (place - cell) * mass)
            score = spread * rng.standard_normal() - overshoot * _NORMAL.inv_cdf(rank)
            rank = _inside(_NORMAL.cdf(score))
            new_cell = bisect(after, rank) - 1
            new_mass = after[new_cell + 1] - after[new_cell]
            squeezed = (new_cell + (rank - after[new_cell]) / new_mass) * 2 / CELLS - 1
            new.append(SQUEEZE * squeezed / math.sqrt(max(1 - squeezed**2, 1e-30)))
            stretch = math.hypot(new[-1], SQUEEZE) / math.hypot(v, SQUEEZE)
            log_ratio += math.log(mass / new_mass * stretch**3)
            if self.second:
                before, after = self.second[cell], self.second[new_cell]
        return self.centre + self.root.dot(new), log_ratio


def _cumulative(masses: np.ndarray) -> list[float]:
    totals = np.cumsum(masses)
    return [0.0, *(totals / totals[-1]).tolist()]


def _inside(rank: float) -> float:
    return min(max(rank, 1e-15), 1 - 1e-15)

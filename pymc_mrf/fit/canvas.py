"""Choose the cells of a fit, and the axis on which its density is smooth, free of units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pymc_mrf.domains.partition import Partition

CELLS = 160
# The log likelihood that a warp must gain over the plain axis, for its two parameters.
WARP_PENALTY = 4.0
NODES = 96


@dataclass(frozen=True)
class Warp:
    """`asinh((x - origin) / scale)`: linear near `origin`, and logarithmic far from it."""

    origin: float
    scale: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.arcsinh((x - self.origin) / self.scale))

    def inverse(self, t: np.ndarray) -> np.ndarray:
        return np.asarray(self.origin + self.scale * np.sinh(t))


class Canvas(NamedTuple):
    cells: Partition
    axis: Warp | None
    guess: np.ndarray
    """Rough masses for the cells, which decay towards an open end."""


def choose_canvas(
    values: np.ndarray,
    weights: np.ndarray,
    support: tuple[float, float],
    n_cells: int | None = None,
) -> Canvas:
    """Return cells that resolve the data and reach past them.

    `values` stand for the data: sorted, not all equal unless `support` is finite, including the
    extremes, and a few thousand at most. `weights` add up to the effective sample size.
    """
    share = weights / weights.sum()
    warp = _choose_warp(values, share, weights.sum(), support)
    t = warp(values)
    first, last = _reach(t, share, weights.sum(), *warp(np.array(support)))
    grid = np.linspace(first, last, (n_cells or CELLS) + 1)
    edges = warp.inverse(grid)
    at_bound = np.array([first, last]) == warp(np.array(support))
    edges[[0, -1]] = np.where(at_bound, support, edges[[0, -1]])
    margins = np.abs(
        warp.inverse(grid[[0, -1]] + np.array([-1, 1]) * (last - first) / 20) - edges[[0, -1]]
    )
    before = [support[0]] if np.isinf(support[0]) else []
    after = [support[1]] if np.isinf(support[1]) else []
    cells = Partition([*before, *edges, *after], tails=tuple(margins))
    mean = share @ t
    sd = max(np.sqrt(share @ (t - mean) ** 2), (last - first) / 12)
    middles = np.pad((grid[:-1] + grid[1:]) / 2, (len(before), len(after)), mode="edge")
    guess = np.exp(-(((middles - mean) / sd) ** 2) / 2 * (not at_bound.all()))
    return Canvas(cells, warp, guess * np.where(cells.finite, 1, grid.size / 20))


def canvas_on(cells: Partition) -> Canvas:
    """Return the canvas for cells that the user has chosen."""
    span = cells.widths[cells.finite].sum() or 1.0
    edges = cells.edges[np.isfinite(cells.edges)]
    open_below, open_above = np.isinf(cells.edges[[0, -1]])
    peak = edges[0] + span * (0.5 if open_below == open_above else float(open_below))
    depth = np.minimum(np.abs(cells.centres - peak) / span, 1) * (open_below or open_above)
    return Canvas(cells, None, cells.geometry.scale * np.exp(-8 * depth**2))


def _reach(
    t: np.ndarray, share: np.ndarray, n: float, lower: float, upper: float
) -> tuple[float, float]:
    """Return the ends of the finite cells on the axis: past the data, or at a bound."""
    sd = np.sqrt(share @ (t - share @ t) ** 2)
    margin = max(sd * (0.5 + 4 / np.sqrt(n)), 0.08 * np.ptp(t))
    return (
        lower if np.isfinite(lower) else t[0] - margin,
        upper if np.isfinite(upper) else t[-1] + margin,
    )


def _choose_warp(
    values: np.ndarray, share: np.ndarray, n: float, support: tuple[float, float]
) -> Warp:
    """Return the warp on which a truncated normal, the prior's smoothest shape, fits best."""
    known = [bound for bound in support if np.isfinite(bound)]
    span = np.ptp([values[0], values[-1], *known])
    best = Warp(values[0], 1e3 * span)
    if values[0] == values[-1]:
        return best
    quantiles = np.interp(np.linspace(0, 1, 21), np.cumsum(share) - share / 2, values)
    spread = (quantiles[15] - quantiles[5]) or span
    gap = np.diff(values)[np.diff(values) > 0].min()
    score = _normal_fit(best, values, share, n, support) + WARP_PENALTY
    for origin in [*known, *quantiles[[0, 1, 2, 4, 6, 8, 10, 12, 14, 16, 18, 19, 20]]]:
        for scale in spread * 3.0 ** np.arange(-5 if origin in known else -2, 2):
            warp = Warp(origin, max(scale, gap))
            if (fit := _normal_fit(warp, values, share, n, support)) > score:
                best, score = warp, fit
    return best


def _normal_fit(
    warp: Warp, values: np.ndarray, share: np.ndarray, n: float, support: tuple[float, float]
) -> float:
    """Return the greatest log likelihood of a density that is log-quadratic on the axis."""
    t = warp(values)
    first, last = _reach(t, share, n, *warp(np.array(support)))
    mean = share @ t
    sd = np.sqrt(share @ (t - mean) ** 2)
    first, last = max(first, mean - 12 * sd), min(last, mean + 12 * sd)
    nodes = (first + (last - first) * (np.arange(NODES) + 0.5) / NODES - mean) / sd
    basis, coefficients = np.array([nodes, nodes**2 - 1]), np.array([0, -0.5])
    for _ in range(6):
        density = np.exp(coefficients @ basis)
        p = density / density.sum()
        centred = basis - (basis @ p)[:, None]
        step = np.linalg.solve((centred * p) @ centred.T + 1e-3 * np.eye(2), basis @ p)
        coefficients -= step / max(1, 2 * np.abs(step).max())
    log_norm = np.logaddexp.reduce(coefficients @ basis) + np.log((last - first) / NODES)
    return float(n * (-log_norm - share @ np.log(np.hypot(values - warp.origin, warp.scale))))

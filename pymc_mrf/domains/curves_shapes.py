"""Turn draws of a field into densities. `nu` has a row for each draw and a column for each cell."""

import numpy as np

from pymc_mrf.domains.curves import Curves, log_extent, log_sum, quietly
from pymc_mrf.domains.partition import Partition

# Keeps a tail's rate, and its square, within floating point for even the wildest prior draw.
MAX_LOG_RATE = 200.0


def flat_curves(cells: Partition, nu: np.ndarray) -> Curves:
    """Return the partition's own shape: flat in finite cells and exponential in infinite ones."""
    log_mass = np.ascontiguousarray(nu.T)
    lower, upper, _, scale = cells.geometry
    slope = (np.isinf(lower) * 1.0 - np.isinf(upper)) / scale
    slopes = np.broadcast_to(slope[:, None], log_mass.shape)
    return Curves(cells.edges, log_mass - log_sum(log_mass, axis=0), slopes, cells.closed)


def smooth_curves(cells: Partition, nu: np.ndarray) -> Curves:
    """Return continuous densities whose log is linear between the finite cells' midpoints.

    The outer lines run on to the last finite edges, which keeps a draw monotone, log-concave or
    unimodal. An infinite cell continues from there with an exponential tail.
    """
    if np.count_nonzero(cells.finite) < 2:
        return flat_curves(cells, nu)
    widths, edges = cells.widths[cells.finite, None], cells.edges[np.isfinite(cells.edges)]
    height = np.ascontiguousarray(nu.T[cells.finite]) - np.log(widths)
    slope = np.diff(height, axis=0) / ((widths[:-1] + widths[1:]) / 2)
    slope = np.vstack([slope[0], slope, slope[-1]])
    ends = height[0] - slope[0] * widths[0] / 2, height[-1] + slope[-1] * widths[-1] / 2
    height = np.vstack([ends[0], height, ends[1]])
    knots = np.concatenate([edges[:1], cells.centres[cells.finite], edges[-1:]])
    if np.isinf(cells.edges[0]):
        rate = _tail_rate(height[0] - nu[:, 0], slope[0], cells.tails[0])
        knots, slope = np.append(-np.inf, knots), np.vstack([rate, slope])
        height = np.vstack([height[0], height])
    if np.isinf(cells.edges[-1]):
        rate = _tail_rate(height[-1] - nu[:, -1], -slope[-1], cells.tails[1])
        knots, slope = np.append(knots, np.inf), np.vstack([slope, -rate])
        height = np.vstack([height, height[-1]])
    length = np.diff(knots)[:, None]
    rates = np.maximum(np.abs(slope), 1e-30 / np.maximum(length, widths.min()))
    log_mass = np.maximum(height[:-1], height[1:]) + log_extent(rates, length)
    return Curves(knots, log_mass - log_sum(log_mass, axis=0), slope, cells.closed)


@quietly
def with_atoms(curves: Curves, places: np.ndarray, probability: np.ndarray) -> Curves:
    """Add point masses at distinct `places`; `probability` has a column for each."""
    if not places.size:
        return curves
    knots = np.sort(np.concatenate([np.union1d(curves.knots, places), places]))
    lower, upper = knots[:-1], knots[1:]
    parent = np.clip(np.searchsorted(curves.knots, lower, "right") - 1, 0, curves.width.size - 1)
    rest = np.log1p(-np.minimum(probability.sum(axis=1), 1))
    log_mass = curves.log_part(parent, lower, upper) + rest
    log_mass[np.searchsorted(knots, places)] = np.log(probability.T)
    return Curves(knots, log_mass, curves.slope[parent], curves.closed)


def _tail_rate(log_height_per_mass: np.ndarray, decay: np.ndarray, scale: float) -> np.ndarray:
    """Return the rate that gives a tail its cell's mass, or the `decay` before it if steeper."""
    relative = np.clip(log_height_per_mass + np.log(scale), -MAX_LOG_RATE, MAX_LOG_RATE)
    return np.asarray(np.maximum(np.exp(relative) / scale, decay))

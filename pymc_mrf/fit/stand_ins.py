"""Plausible values for coarse data, from which the cells are chosen. They never enter the fit."""

import numpy as np

from pymc_mrf.fit.records import Bounds, Records

MOST = 2_000
TAIL_INDEX = 3.0
RAREST = 1_000


def stand_ins(
    records: Records, support: Bounds, mean: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted values that include the extremes, and weights with the total of `records`."""
    rows = records.within(support)
    rows = rows.take(np.isfinite(rows.lower) | np.isfinite(rows.upper))
    ends = np.concatenate([rows.lower, rows.upper, support])
    ends = ends[np.isfinite(ends)]
    if not rows.weight.size or not np.ptp(ends):
        return ends[: min(1, rows.weight.size)], rows.weight.sum(keepdims=True)
    pieces = np.ceil(rows.weight / rows.weight.sum() * MOST / 2).astype(int)
    pieces = np.where(rows.exact, 1, np.maximum(pieces, 2))
    row = np.repeat(np.arange(pieces.size), pieces)
    rank = np.arange(row.size) - (pieces.cumsum() - pieces)[row]
    rows, place = rows._replace(weight=rows.weight / pieces).take(row), (rank + 0.5) / pieces[row]
    above, below = np.isinf(rows.upper), np.isinf(rows.lower)
    start, end = np.where(below, rows.upper, rows.lower), np.where(above, rows.lower, rows.upper)
    values, excess = start + place * (end - start), np.zeros(row.size)
    for is_open, origin in ((above, ends.min()), (below, ends.max())):
        if is_open.any():
            scale = values[is_open] - origin
            scale[scale == 0] = np.ptp(ends) * (1 if origin == ends.min() else -1)
            excess[is_open] = scale * _pareto_excess(place[is_open], rows.weight[is_open].sum())
    if mean is not None and above.any():
        wanted = mean * rows.weight.sum() - rows.weight @ (values + excess * below)
        excess[above] *= np.clip(wanted / (rows.weight @ (excess * above)), 0.3, 30)
    return _thinned(values + excess, rows.weight)


def _pareto_excess(place: np.ndarray, count: float) -> np.ndarray:
    """Return quantiles of a Pareto tail, the last being as far out as `count` values would go."""
    beyond = 1 - place
    beyond[beyond.argmin()] = min(beyond.min(), 1 / min(count + 1, RAREST))
    return np.asarray(beyond ** (-1 / TAIL_INDEX) - 1)


def _thinned(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the values and, if they are many, pool neighbours, more sparingly in the tails."""
    values, which = np.unique(values, return_inverse=True)
    weights = np.bincount(which, weights)
    if values.size <= MOST:
        return values, weights
    share = (weights.cumsum() - weights / 2) / weights.sum()
    pool = np.floor(np.arccos(np.clip(1 - 2 * share, -1, 1)) / np.pi * MOST)
    pool[[0, -1]] = -1, MOST + 1
    _, first, size = np.unique(pool, return_index=True, return_counts=True)
    return values[first + size // 2], np.add.reduceat(weights, first)

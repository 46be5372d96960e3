"""Reduce records to the few rows that some cells can tell apart."""

import numpy as np

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.records import Records

MAX_INTERVALS = 2_000
# Grids for the ends of intervals, in cells, from the finest.
STEPS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2)


def binned(records: Records, cells: Partition) -> Records:
    """Return rows with the same likelihood, or nearly so if the intervals are very many."""
    support = cells.edges[0], cells.edges[-1]
    rows = _truncation_coarsened(records.within(support), cells).within(support)
    first, last = cells.geometry.ends(rows.lower, rows.upper)
    cell = np.where(rows.exact, cells.geometry.locate(rows.lower), first)
    single = rows.exact | (first == last)
    # Within one cell the place does not matter, so that rows can share a place.
    point = np.clip(cells.centres[cell], rows.least, rows.most)
    points = rows._replace(lower=point, upper=point).take(single).merged()
    return points.join(coarsened(rows.take(~single), cells))


def coarsened(rows: Records, cells: Partition) -> Records:
    """Return the distinct intervals, with their ends on a grid if they are very many."""
    lower, upper = _on_grid(rows.lower, rows.upper, cells, STEPS)
    return rows._replace(lower=lower, upper=upper).merged()


def _truncation_coarsened(rows: Records, cells: Partition) -> Records:
    """Coarsen the truncation limits of all rows but those that this would shut out."""
    least, most = _on_grid(rows.least, rows.most, cells, STEPS[:3])
    keep = (least >= rows.upper) | (most <= rows.lower)
    return rows._replace(
        least=np.where(keep, rows.least, least), most=np.where(keep, rows.most, most)
    )


def _on_grid(
    lower: np.ndarray, upper: np.ndarray, cells: Partition, steps: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Move the ends to the finest grid that leaves few intervals, by an eighth of each at most."""
    edges = cells.edges[np.isfinite(cells.edges)]
    index = np.arange(edges.size)
    given = ends = np.array([lower, upper])
    if _distinct(given) <= MAX_INTERVALS:
        return lower, upper
    places = np.interp(given, edges, index)
    coarsest = 2 ** np.floor(np.log2(np.maximum(places[1] - places[0], 1e-9) / 4))
    movable = (given > edges[0]) & (given < edges[-1]) & (places[1] - places[0] > 1e-6)
    for step in steps:
        grid = np.minimum(step, coarsest)
        ends = np.where(movable, np.interp(np.round(places / grid) * grid, index, edges), given)
        if _distinct(ends) <= MAX_INTERVALS:
            break
    return ends[0], ends[1]


def _distinct(ends: np.ndarray) -> int:
    return np.unique(np.ascontiguousarray(ends.T).view(complex)).size

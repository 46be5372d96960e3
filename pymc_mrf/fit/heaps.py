"""Spread heaped values back over the stretches that they were rounded from."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.records import Records
from pymc_mrf.fit.ties import LEAST_RATIO, Ties

NEIGHBOURS = 3
# A gap of more than this many typical ones separates clusters, and is not reached across.
WIDEST_GAP = 3.0


class Heaps(NamedTuple):
    """Observations whose true values lie under a triangle on each row's interval.

    The triangles of evenly spaced heaps add up to a line through them, which has no comb.
    """

    rows: Records

    def spread(self, cells: Partition) -> Records:
        """Return rows of exact values, one for each heap and each cell that it reaches."""
        cut = self.rows.within((cells.edges[0], cells.edges[-1]))
        row, cell = cells.shares(cut.lower, cut.upper).tocoo().coords
        lower = np.maximum(cut.lower[row], cells.edges[cell])
        upper = np.minimum(cut.upper[row], cells.edges[cell + 1])
        area = np.maximum(self._area_below(row, upper) - self._area_below(row, lower), 0)
        weight = cut.weight[row] * area / np.bincount(row, area)[row]
        middle = (lower + upper) / 2
        return cut.take(row)._replace(lower=middle, upper=middle, weight=weight)

    def _area_below(self, row: np.ndarray, x: np.ndarray) -> np.ndarray:
        lower, upper = self.rows.lower[row], self.rows.upper[row]
        offset = 2 * (x - lower) / (upper - lower) - 1
        return np.asarray(offset * (2 - np.abs(offset)))


def peel(
    records: Records, ties: Ties, lattice: bool, lone_reach: float, layers: int
) -> tuple[Heaps, Records]:
    """Return the heaps, and the rows that are left.

    What a value has in excess of its neighbours moves to a layer of heaps, and so on: fives above
    units, tens above fives. Each part reaches as far as its neighbours in its own layer, and
    `lone_reach` at most. A part that its row's rounding already covers stays where it is.
    """
    exact = np.flatnonzero(records.exact)
    farthest = np.maximum(lone_reach, _reaches(ties.values) if ties.values.size > 1 else [0.0])
    excess = _excess(ties.counts) if lattice else ties.counts - 1
    weight, parts = records.weight.copy(), []
    for layer in range(layers):
        members = np.flatnonzero(excess)
        staying, excess, reach = excess, np.zeros_like(excess), np.zeros_like(excess)
        if layer < layers - 1:
            excess[members] = _excess(staying[members])
        reach[members] = np.minimum(_reaches(ties.values[members]), farthest[members])
        chosen = reach[ties.which] > 1.01 * records.rounding[exact]
        rows, value = records.take(exact[chosen]), ties.which[chosen]
        moved = rows.weight * ((staying - excess) / ties.counts)[value]
        lower, upper = rows.lower - reach[value], rows.lower + reach[value]
        parts.append(rows._replace(lower=lower, upper=upper, weight=moved))
        weight[exact[chosen]] -= moved
    left = records._replace(weight=weight).take(weight > 0)
    return Heaps(Records(*np.concatenate(parts, axis=1))), left


def _excess(counts: np.ndarray) -> np.ndarray:
    """Return what each count has above the mean of its neighbours, where that is not just noise."""
    if counts.size < 2:
        return np.zeros_like(counts)
    around = np.pad(counts, 1, mode="reflect")
    expected = (around[:-2] + around[2:]) / 2
    return np.where(counts > LEAST_RATIO * expected + np.sqrt(expected), counts - expected, 0)


def _reaches(values: np.ndarray) -> np.ndarray:
    """Return the widest gap near each value, since two kinds of heap may fall close together."""
    if values.size < 2:
        return np.full(values.size, np.inf)
    gaps = sliding_window_view(np.pad(np.diff(values), NEIGHBOURS, "symmetric"), 2 * NEIGHBOURS)
    return np.asarray(np.minimum(gaps.max(axis=1), WIDEST_GAP * np.median(gaps, axis=1)))

"""Tell how values were written down from how they are distributed.

Ties say that values were rounded, and a value tied far more than its neighbours that many were
rounded further. Taken at face value, either makes a comb of the density.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, betainc

from pymc_mrf.domains.partition import Partition
from pymc_mrf.fit.records import Records

FALSE_ALARM = 0.005
# A heap must exceed the curve through its neighbours by this factor, however large the sample.
LEAST_RATIO = 1.05
# Values off any lattice count as heaped once this share of them repeats an earlier one.
LEAST_TIED = 0.05
LAYERS = 6
LOPSIDED = 2.0
FARTHEST = 0.5
NOISE = 1.0


class Heaps(NamedTuple):
    """Observations whose true values lie under a triangle on each row's interval."""

    rows: Records
    peak: np.ndarray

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
        offset = x - self.peak[row]
        reach = np.where(offset < 0, self.rows.lower[row], self.rows.upper[row]) - self.peak[row]
        return np.asarray(offset * (1 - offset / reach / 2))


class Ties(NamedTuple):
    """The distinct exact values among some records."""

    values: np.ndarray
    counts: np.ndarray
    which: np.ndarray
    """The index into `values` of each exact row."""

    @classmethod
    def among(cls, records: Records) -> "Ties":
        exact = records.take(records.exact)
        values, which = np.unique(exact.lower, return_inverse=True)
        # 0.1 + 0.2 is tied with 0.3.
        new = np.diff(values, prepend=-np.inf) > 1e-14 * np.abs(values)
        which = (new.cumsum() - 1)[which]
        return cls(values[new], np.bincount(which, exact.ties), which)

    def resolution(self) -> float:
        """Return the step of a lattice that tied values fill for the most part, or else zero."""
        gaps = np.diff(self.values)
        if gaps.size < 2 or self.counts.max() < 2:
            return 0.0
        between = np.minimum(self.counts[1:], self.counts[:-1])
        shortest = gaps < 1.5 * gaps.min()
        if between[shortest].sum() < between.sum() / 2:
            return 0.0
        step = float(gaps[shortest].mean())
        return (
            step
            if on_lattice(self.values[[0, *np.flatnonzero(gaps < 50 * step) + 1]], step)
            else 0.0
        )

    def has_heaps(self) -> bool:
        """Whether some values are tied more than chance and a smooth density allow."""
        counts, expected = self.counts, LEAST_RATIO * _background(self.counts)
        around = np.pad(counts, 1)
        peaks = counts > np.maximum(around[:-2], around[2:])
        # Given the total with both neighbours, a count is binomial with probability a third.
        chance = betainc(counts[peaks], 2 * expected[peaks] + 1, 1 / 3)
        if not chance.size:
            return False
        several = bdtrc(np.count_nonzero(chance < 0.02) - 1, counts.size, 0.02)
        return bool(min(chance.min() * counts.size, several) < FALSE_ALARM)


def on_lattice(values: np.ndarray, step: float) -> bool:
    """Whether the gaps between values are multiples of `step`, up to the digits of a float32."""
    steps = np.diff(values) / step
    return bool(np.all(np.abs(steps - np.round(steps)) < 0.02 + 1e-3 * steps))


def read_ties(
    records: Records, rounding: float | None, cells: Partition | None
) -> tuple[Records, Records, Heaps | None, list[str]]:
    """Return the rows with their rounding, the part of them not in heaps, the heaps, and notes.

    `rounding` is what the user stated, and `cells` are those that the user chose.
    """
    ties, notes = Ties.among(records), []
    if ties.counts.size < 2 or ties.counts.max() < 2 or rounding == 0:
        return records, records, None, notes
    step = ties.resolution()
    if step and rounding is None and not _follow_lattice(cells, ties.values[0], step):
        records = records._replace(rounding=np.full(records.weight.size, step))
        notes.append(f"The values lie {step:.6g} apart, and are taken as rounded to that.")
    repeats = (ties.counts - 1).sum() / records.ties.sum()
    if not (ties.has_heaps() or (not step and repeats > LEAST_TIED)):
        return records, records, None, notes
    heaps, left = _peel(records, ties, bool(step), rounding or 0.0)
    if not heaps.peak.size:
        return records, records, None, notes
    share, top = heaps.rows.weight.sum() / records.weight.sum(), ties.counts.argmax()
    notes.append(
        f"The data are heaped: {ties.values[top]:.6g} occurs {ties.counts[top]:,.0f} times. "
        f"{share:.0%} of the values are taken as rounded, and spread towards neighbouring heaps."
    )
    return records, left, heaps, notes + _end_notes(ties, records.ties.sum())


def _follow_lattice(cells: Partition | None, value: float, step: float) -> bool:
    """Whether all edges are possible values, so that the cells say how values are to be read."""
    if cells is None:
        return False
    return on_lattice(np.union1d(cells.edges[np.isfinite(cells.edges)], value), step)


def _end_notes(ties: Ties, total: float) -> list[str]:
    """Name the options that a large heap on the least or the greatest value may call for."""
    large = ties.counts > np.maximum(3 * _background(ties.counts), max(4, total / 200))
    return [
        f"{ties.counts[end] / total:.1%} of the values equal the {name}, {ties.values[end]:.6g}. "
        f"If they are exact, give point_masses=[{ties.values[end]:.12g}]; if it stands for "
        f"anything beyond, give censored={limits.format(ties.values[end])}."
        for end, name, limits in (
            (0, "least", "({:.12g}, None)"),
            (-1, "greatest", "(None, {:.12g})"),
        )
        if large[end]
    ]


def _background(counts: np.ndarray) -> np.ndarray:
    """Return the most that a smooth density through its neighbours would give each value."""
    if counts.size < 3:
        return counts
    logs = np.pad(np.log(counts), 2, mode="reflect", reflect_type="odd")
    cubic = np.exp((4 * (logs[1:-3] + logs[3:-1]) - logs[:-4] - logs[4:]) / 6)
    around = np.pad(counts, 1)
    expected = np.maximum((around[:-2] + around[2:]) / 2, cubic)
    next_in, beyond = counts[[1, -2]], counts[[2, -3]]
    expected[[0, -1]] = next_in * np.clip(2 * next_in / beyond, 2, None)
    return np.asarray(expected)


def _peel(records: Records, ties: Ties, lattice: bool, rounding: float) -> tuple[Heaps, Records]:
    """Return the heaps, and the rows that are left.

    What a value has in excess of its neighbours moves to a layer of heaps, and so on: fives
    above units, tens above fives. Each part reaches as far as its neighbours in its own layer.
    """
    exact = np.flatnonzero(records.exact)
    farthest = np.maximum(FARTHEST * _spread_of(ties), _reaches(ties.values).max(axis=0))
    excess = _excess(ties.counts) if lattice else ties.counts - 1
    weight, parts, peaks = records.weight.copy(), [], []
    for layer in range(LAYERS):
        members = np.flatnonzero(excess)
        staying, excess = excess, np.zeros_like(excess)
        if layer < LAYERS - 1:
            excess[members] = _excess(staying[members])
        reach = np.zeros((2, excess.size))
        reach[:, members] = np.minimum(_reaches(ties.values[members]), farthest[members])
        share = (staying - excess) / ties.counts * (reach.min(axis=0) > 1.01 * rounding)
        chosen = share[ties.which] > 0
        rows, value = records.take(exact[chosen]), ties.which[chosen]
        lower, upper = rows.lower - reach[0, value], rows.lower + reach[1, value]
        parts.append(rows._replace(lower=lower, upper=upper, weight=rows.weight * share[value]))
        peaks.append(rows.lower)
        weight[exact[chosen]] -= parts[-1].weight
    heaps = Heaps(Records(*np.concatenate(parts, axis=1)), np.concatenate(peaks))
    return heaps, records._replace(weight=weight)


def _excess(counts: np.ndarray) -> np.ndarray:
    """Return what each count has above the mean of its neighbours, where that is not just noise."""
    if counts.size < 2:
        return np.zeros_like(counts)
    around = np.pad(counts, 1, mode="reflect")
    expected = (around[:-2] + around[2:]) / 2
    clear = counts > LEAST_RATIO * expected + NOISE * np.sqrt(expected)
    return np.where(clear, counts - expected, 0)


def _reaches(values: np.ndarray) -> np.ndarray:
    """Return how far each value reaches down and up: to its neighbours, but not across a gap."""
    gaps = np.pad(np.diff(values), 1, constant_values=np.inf)
    sides = np.array([gaps[:-1], gaps[1:]])[:, : values.size]
    nearer = sides.min(axis=0)
    return np.where(np.isinf(sides), nearer, np.minimum(sides, LOPSIDED * nearer))


def _spread_of(ties: Ties) -> float:
    """Return an interquartile range that no single heap can shrink to nothing."""
    weights = np.minimum(ties.counts, ties.counts.sum() / 10)
    low, high = np.interp(
        [0.25, 0.75], (weights.cumsum() - weights / 2) / weights.sum(), ties.values
    )
    return float(high - low)

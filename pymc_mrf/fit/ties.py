"""What tied values say about how the data were written down."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import bdtrc, betainc

from pymc_mrf.fit.records import Records

FALSE_ALARM = 0.005
# A heap must exceed the curve through its neighbours by this factor, however large the sample.
LEAST_RATIO = 1.05
# Each of these is a chance below which a value counts towards there being several heaps.
SUSPICIOUS = (0.02, 0.1)


class Ties(NamedTuple):
    """The distinct exact values among some records."""

    values: np.ndarray
    counts: np.ndarray
    which: np.ndarray
    """The index into `values` of each exact row."""

    @classmethod
    def among(cls, records: Records) -> Self:
        exact = records.take(records.exact)
        values, which = np.unique(exact.lower, return_inverse=True)
        # 0.1 + 0.2 is tied with 0.3.
        new = np.diff(values, prepend=-np.inf) > 4 * np.spacing(np.abs(values))
        which = (new.cumsum() - 1)[which]
        return cls(values[new], np.bincount(which, exact.ties), which)

    def resolution(self) -> float:
        """Return the step of a lattice that the bulk of the values fill, or else zero."""
        gaps = np.diff(self.values)
        if gaps.size < 2:
            return 0.0
        between = np.minimum(self.counts[1:], self.counts[:-1])
        shortest = gaps < 1.5 * gaps.min()
        if between[shortest].sum() < between.sum() / 2:
            return 0.0
        step = float(gaps[shortest].mean())
        return step if are_multiples(gaps, step) else 0.0

    def has_heaps(self) -> bool:
        """Whether some values are tied more than chance and a smooth density allow."""
        counts, expected = self.counts, LEAST_RATIO * self.background()
        around = np.pad(counts, 1)
        peaks = counts > np.maximum(around[:-2], around[2:])
        # Given the total with both neighbours, a count is binomial with probability a third.
        chance = betainc(counts[peaks], 2 * expected[peaks] + 1, 1 / 3)
        several = [bdtrc(np.sum(chance < level) - 1, counts.size, level) for level in SUSPICIOUS]
        return bool(min(chance.min(initial=1) * counts.size, *several) < FALSE_ALARM)

    def background(self) -> np.ndarray:
        """Return the most that a smooth density through its neighbours would give each value."""
        counts = self.counts
        if counts.size < 3:
            return counts
        logs = np.pad(np.log(counts), 2, mode="reflect", reflect_type="odd")
        cubic = np.exp((4 * (logs[1:-3] + logs[3:-1]) - logs[:-4] - logs[4:]) / 6)
        around = np.pad(counts, 1)
        expected = np.maximum((around[:-2] + around[2:]) / 2, cubic)
        # An end has neighbours on one side only, so it gets twice their trend.
        next_in, beyond = counts[[1, -2]], counts[[2, -3]]
        expected[[0, -1]] = 2 * next_in * np.maximum(next_in / beyond, 1)
        if counts.size > 4:
            # A bound may have cut an end's count short, so the next value follows the trend too.
            trend = beyond * np.maximum(beyond / counts[[3, -4]], 1)
            expected[[1, -2]] = np.maximum(expected[[1, -2]], trend)
        return np.asarray(expected)

    def interquartile_range(self) -> float:
        """Return it with the largest heaps cut down, so that none can shrink it to nothing."""
        weights = np.minimum(self.counts, self.counts.sum() / 10)
        ranks = (weights.cumsum() - weights / 2) / weights.sum()
        return float(np.ptp(np.interp([0.25, 0.75], ranks, self.values)))


def are_multiples(lengths: np.ndarray, step: float) -> bool:
    """Whether all are whole multiples of `step`, up to the digits of a float32."""
    steps = np.abs(lengths / step)
    return bool(np.all(np.abs(steps - np.round(steps)) < 0.02 + 1e-3 * steps))

"""Reduce any number of values to a bounded table, in one pass and without sorting them all."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from pymc_mrf.fit.records import Records

CHUNK = 2**20
MAX_DISTINCT = 50_000
QUANTILES = 4_000
MOST_TIED = 10_000


def tally(
    x: np.ndarray, ties: np.ndarray | None, weight: np.ndarray | None, marks: Sequence[float]
) -> Records:
    """Count the values that equal each of some knots, and those in each gap between knots.

    The knots are all the distinct values, unless they are too many. They always include `marks`,
    among which must be the extremes of `x`. `ties` and `weight` default to one for each value.
    """
    knots = np.union1d(_knots(x, ties), marks)
    lower = np.column_stack([knots, np.nextafter(knots, np.inf)]).ravel()[:-1]
    upper = np.column_stack([np.nextafter(knots, -np.inf), knots]).ravel()[1:]
    totals = np.zeros((2, lower.size))
    for start in range(0, x.size, CHUNK):
        part = slice(start, start + CHUNK)
        values = x[part].astype(float)
        order = None if ties is None and weight is None else np.argsort(values)
        starts = np.searchsorted(np.sort(values) if order is None else values[order], lower)
        sizes = np.diff(starts, append=values.size)
        for total, column in zip(totals, (ties, weight), strict=True):
            if column is None:
                total += sizes
            else:
                row = np.repeat(np.arange(lower.size), sizes)
                total += np.bincount(row, column[part][order], lower.size)
    return Records.of(lower, upper, ties=totals[0], weight=totals[1]).take(totals[1] > 0)


def _knots(x: np.ndarray, ties: np.ndarray | None) -> np.ndarray:
    """Return the distinct values of a pilot sample, or its heaps and some of its quantiles."""
    # The pilot only decides where to count, so it need not be a random sample.
    pilot = np.linspace(0, x.size - 1, min(x.size, CHUNK)).round().astype(int)
    values, which = np.unique(x[pilot].astype(float), return_inverse=True)
    if values.size <= MAX_DISTINCT:
        return values
    counts = np.bincount(which, None if ties is None else ties[pilot])
    heaps = np.argsort(counts, kind="stable")[-MOST_TIED:]
    # Even steps in log odds follow the tails as closely as the bulk.
    ranks = expit(np.linspace(-1, 1, QUANTILES) * np.log(values.size)) * values.size
    return np.asarray(values[np.union1d(ranks.astype(int), heaps[counts[heaps] > 1])])

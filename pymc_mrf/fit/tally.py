"""Reduce any number of values to a bounded table, a chunk at a time and where they lie."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from pymc_mrf.domains.columns import is_lazy
from pymc_mrf.fit.records import Records

CHUNK = 2**20
MAX_DISTINCT = 50_000
QUANTILES = 4_000
MOST_TIED = 10_000


def scan(x: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the extremes of `x`, and a pilot sample."""
    parts = x.min(), x.max(), x[_pilot_rows(x.size)]
    if is_lazy(x):
        from dask import compute

        parts = compute(*parts)
    return np.array(parts[:2], float), parts[2].astype(float)


def tally(
    x: Any,
    ties: np.ndarray | None,
    weight: np.ndarray | None,
    pilot: np.ndarray,
    marks: Sequence[float],
) -> Records:
    """Count the values that equal each of some knots, and those in each gap between knots.

    The knots are the pilot's distinct values, unless they are too many. They always include
    `marks`, among which must be the extremes of `x`. `ties` and `weight` default to one.
    """
    knots = np.union1d(_knots(pilot, None if ties is None else ties[_pilot_rows(x.size)]), marks)
    lower = np.column_stack([knots, np.nextafter(knots, np.inf)]).ravel()[:-1]
    upper = np.column_stack([np.nextafter(knots, -np.inf), knots]).ravel()[1:]
    if is_lazy(x) and weight is None:
        count = partial(_totals, lower=lower)
        sizes = {"new_axis": 1, "chunks": (2, lower.size), "meta": np.zeros((0, 0))}
        totals = x.map_blocks(count, **sizes).reshape(-1, 2, lower.size).sum(axis=0).compute()
    else:
        totals = _totals(np.asarray(x), lower, ties, weight)
    return Records.of(lower, upper, ties=totals[0], weight=totals[1]).take(totals[1] > 0)


def _totals(
    x: np.ndarray,
    lower: np.ndarray,
    ties: np.ndarray | None = None,
    weight: np.ndarray | None = None,
) -> np.ndarray:
    """Return the ties and the weight from each `lower` end to the next."""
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
    return totals


def _pilot_rows(size: int) -> np.ndarray:
    # The pilot only decides where to count, so it need not be a random sample.
    return np.linspace(0, size - 1, min(size, CHUNK)).round().astype(int)


def _knots(pilot: np.ndarray, ties: np.ndarray | None) -> np.ndarray:
    """Return the pilot's distinct values, or its heaps and some of its quantiles."""
    values, which = np.unique(pilot, return_inverse=True)
    if values.size <= MAX_DISTINCT:
        return values
    counts = np.bincount(which, ties)
    heaps = np.argsort(counts, kind="stable")[-MOST_TIED:]
    # Even steps in log odds follow the tails as closely as the bulk.
    ranks = expit(np.linspace(-1, 1, QUANTILES) * np.log(values.size)) * values.size
    return np.asarray(values[np.union1d(ranks.astype(int), heaps[counts[heaps] > 1])])

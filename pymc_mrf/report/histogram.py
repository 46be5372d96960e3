"""Show the data on the scale of the fitted distribution, whatever their form.

An interval's weight is spread over it in proportion to the fitted density, and truncation is
undone by dividing by the fitted chance of being recorded. For exact, untruncated values the fit
plays no part, and the results are the ordinary histogram and empirical distribution function.
"""

from collections.abc import Callable

import numpy as np

from pymc_mrf.domains.curves import quietly
from pymc_mrf.report.observations import Observations, distinct_intervals

MAX_BINS = 80
Cdf = Callable[[np.ndarray], np.ndarray]


def bracket_edges(rows: Observations) -> np.ndarray | None:
    """Return the finite edges, if the rows are a short table of intervals that do not overlap."""
    if np.any(rows.lower == rows.upper):
        return None
    lower, upper, _ = distinct_intervals(rows.lower, rows.upper)
    # Rounded values' intervals meet only to within floating point.
    slack = 1e-6 * np.min(upper - lower, initial=np.inf)
    if lower.size > MAX_BINS or np.any(upper[:-1] - lower[1:] > slack):
        return None
    edges = np.union1d(lower, upper)
    edges = edges[np.isfinite(edges)]
    edges = edges[np.diff(edges, prepend=-np.inf) > slack]
    return edges if edges.size > 1 else None


def are_rounded(rows: Observations) -> bool:
    """Return whether the rows are many intervals of one width, which wider bins show better."""
    widths = rows.upper - rows.lower
    return np.unique(rows.lower).size > MAX_BINS // 4 and np.allclose(widths, widths[0], atol=0)


def bin_edges(rows: Observations, first: float, last: float) -> np.ndarray:
    """Return equal bins for the data between `first` and `last`, in step with any rounding."""
    ends = np.unique([rows.lower, rows.upper])
    ends = ends[np.isfinite(ends)]
    if ends.size < 2 or not rows.weight.any() or max(first, ends[0]) >= min(last, ends[-1]):
        return np.linspace(first, last, MAX_BINS // 4)
    lowest, highest = max(first, ends[0]), min(last, ends[-1])
    low, high = np.quantile(rows.lower, [0.25, 0.75], weights=rows.weight, method="inverted_cdf")
    # Freedman and Diaconis' rule, where it gives more bins than a normal sample would get.
    stretch = (highest - lowest) / (high - low) / 2 if np.isfinite(low) and high > low else 0
    count = int(np.clip(max(stretch, 3) * rows.weight.sum() ** (1 / 3), 5, MAX_BINS))
    width, gaps = (highest - lowest) / count, np.diff(ends)
    step = gaps.min()
    on_lattice = np.allclose(gaps / step, np.round(gaps / step), rtol=0, atol=0.01)
    if not on_lattice or not width / 20 < step < 3 * width:
        return np.linspace(lowest, highest, count + 1)
    width = step * max(round(width / step), 1)
    start = ends[np.searchsorted(ends, lowest)] - step / 2 * np.all(rows.lower == rows.upper)
    return np.asarray(start + width * np.arange(int((highest - start) / width - 1e-6) + 2))


@quietly
def masses(rows: Observations, edges: np.ndarray, cdf: Cdf, shown: np.ndarray) -> np.ndarray:
    """Return the probability that the `shown` rows give to each bin, or NaN if none could."""
    exact = rows.lower == rows.upper
    values, vague = rows.take(exact & shown), rows.take(~exact & shown)
    lower, upper = np.maximum(vague.lower, vague.least), np.minimum(vague.upper, vague.most)
    at_edges = cdf(edges)
    count = np.histogram(values.lower, edges, weights=values.weight)[0]
    count = count + _spread(cdf(lower), cdf(upper), vague.weight, at_edges)
    least, most, which = distinct_intervals(rows.least, rows.most)
    before = cdf(np.nextafter(least, -np.inf))
    expected = _spread(before, cdf(most), np.bincount(which, rows.weight), at_edges)
    fitted = np.diff(at_edges)
    per_value = np.where(fitted > 1e-9, fitted / expected, 1 / rows.weight.sum())
    return np.where(per_value < 20 / rows.weight.sum(), count * per_value, np.nan)


def _spread(start: np.ndarray, stop: np.ndarray, weight: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return the weight between the points `at`, when each is spread evenly over its interval."""
    length = np.maximum(stop - start, 1e-300)
    return np.diff([weight @ np.clip((point - start) / length, 0, 1) for point in at])

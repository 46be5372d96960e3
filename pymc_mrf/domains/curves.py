"""Densities whose logarithm is linear on each piece, many at a time and in closed form.

Arrays hold one row per piece or point and one column per curve. Probabilities are kept as
logarithms, and summed from the nearer end, so that the far tails keep their digits.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np

BLOCK_ENTRIES = 2**17
MAX_CANCELLATION = np.log(1e5)
LEAST_EXPONENT = -700.0
Closed = Literal["right", "both", "neither"]

# Empty and infinite pieces pass through log(0) and inf - inf on branches that are then discarded.
quietly = np.errstate(divide="ignore", invalid="ignore", over="ignore")


class Distributions:
    """Many distributions on the line, as results and plots read them."""

    size: int
    knots: np.ndarray
    """Where the densities may have corners, from one end of their support to the other."""

    def take(self, curves: Any) -> "Distributions":
        raise NotImplementedError

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def log_probability(
        self, lower: np.ndarray, upper: np.ndarray, closed: Closed = "right"
    ) -> np.ndarray:
        raise NotImplementedError

    @cached_property
    def mirrored(self) -> "Distributions":
        raise NotImplementedError

    def _lower_quantile(self, probability: np.ndarray, curve: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def quantile(self, below: np.ndarray, above: np.ndarray, curve: np.ndarray) -> np.ndarray:
        """Return the value on each `curve` that has these probabilities on its two sides."""
        below, above, curve = np.broadcast_arrays(below, above, curve)
        result, low = np.empty(below.shape), below <= above
        result[low] = self._lower_quantile(below[low], curve[low])
        result[~low] = 0 - self.mirrored._lower_quantile(above[~low], curve[~low])
        return result

    def blocks(self, count: int) -> Iterator[slice]:
        """Split `count` points into runs whose values on all curves take little memory."""
        step = max(BLOCK_ENTRIES // self.size, 1)
        return (slice(start, start + step) for start in range(0, count, step))

    def blockwise(
        self, function: Callable[..., np.ndarray], *points: np.ndarray, row: tuple[int, ...] = ()
    ) -> np.ndarray:
        """Return `function(*points)`, whose rows have shape `row`, a block at a time."""
        result = np.empty((points[0].size, *row))
        for block in self.blocks(points[0].size):
            result[block] = function(*(values[block] for values in points))
        return result


class Curves(Distributions):
    """Distributions that share their knots.

    Parameters
    ----------
    knots : ndarray, shape (m + 1,)
        The ends of the pieces. The outer ones may be infinite. A piece of no width is a point mass.
    log_mass, slope : ndarray, shape (m, curves)
        Each piece's log probability, and the slope of the log density on it.
    closed : {"right", "left"}
        The side on which a piece owns its knot, where the density jumps.

    Examples
    --------
    >>> exponential = Curves(np.array([0, np.inf]), np.zeros((1, 1)), np.array([[-2.0]]))
    >>> exponential.log_probability(np.array([1000.0]), np.array([np.inf]))
    array([[-2000.]])
    """

    @quietly
    def __init__(
        self, knots: np.ndarray, log_mass: np.ndarray, slope: np.ndarray, closed: str = "right"
    ) -> None:
        self.knots, self.log_mass, self.slope, self.closed = knots, log_mass, slope, closed
        self.lower, self.upper, self.width = knots[:-1], knots[1:], np.diff(knots)
        self.size = log_mass.shape[1]
        is_point = self.width == 0
        length = np.where(is_point, 1, self.width)[:, None]
        #: How fast the log density falls from the piece's higher end. A flat piece gets a rate
        #: too small to matter, so that one formula serves all.
        self.rate = np.maximum(np.abs(slope), 1e-30 / length)
        self.log_peak = log_mass - log_extent(self.rate, length)
        self.log_peak[is_point] = -np.inf
        #: The pieces that have a density.
        self.solid = np.flatnonzero((self.log_peak > -np.inf).any(axis=1))

    @cached_property
    @quietly
    def log_below(self) -> np.ndarray:
        """The log probability of the pieces before each knot."""
        if self.log_mass.min() > LEAST_EXPONENT:
            running = np.log(np.exp(self.log_mass).cumsum(axis=0))  # several times faster
        else:
            running = np.logaddexp.accumulate(self.log_mass, axis=0)
        return np.vstack([np.full(self.size, -np.inf), np.minimum(running, 0)])

    @cached_property
    def mirrored(self) -> "Curves":
        """The distributions of minus the value, whose lower tails are these upper tails."""
        closed = "left" if self.closed == "right" else "right"
        return Curves(-self.knots[::-1], self.log_mass[::-1], -self.slope[::-1], closed)

    def take(self, curves: Any) -> "Curves":
        """Return some of the curves."""
        return Curves(self.knots, self.log_mass[:, curves], self.slope[:, curves], self.closed)

    def locate(self, x: np.ndarray) -> np.ndarray:
        """Return the solid piece that holds each value, or else the nearest one."""
        side: Any = "left" if self.closed == "right" else "right"
        return np.asarray(self.solid[np.searchsorted(self.upper[self.solid[:-1]], x, side=side)])

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        """Return the log density, in which point masses play no part."""
        piece = self.locate(x)
        result = self.log_height(piece, x, x)
        result[(x < self.lower[piece]) | (x > self.upper[piece])] = -np.inf
        return result

    @quietly
    def log_height(self, piece: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Return the greatest log density between `lower` and `upper`, which lie in `piece`."""
        after, before = (self.upper[piece] - upper)[:, None], (lower - self.lower[piece])[:, None]
        depth = np.where(self.slope[piece] > 0, after, before)
        return np.asarray(self.log_peak[piece] - self.rate[piece] * depth)

    @quietly
    def log_part(self, piece: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Return the log of the density's integral over the part of `piece` in an interval."""
        lower, upper = np.maximum(lower, self.lower[piece]), np.minimum(upper, self.upper[piece])
        result = np.full((piece.size, self.size), -np.inf)
        some = upper > lower
        piece, lower, upper = piece[some], lower[some], upper[some]
        extent = log_extent(self.rate[piece], (upper - lower)[:, None])
        result[some] = self.log_height(piece, lower, upper) + extent
        return result

    @quietly
    def log_probability(
        self, lower: np.ndarray, upper: np.ndarray, closed: Closed = "right"
    ) -> np.ndarray:
        """Return the log probability of each interval. `closed` settles atoms at its ends."""
        start = np.searchsorted(self.knots, lower, side="left" if closed == "both" else "right")
        stop = np.searchsorted(self.knots, upper, side="left" if closed == "neither" else "right")
        first, last = (np.clip(knot - 1, 0, self.width.size - 1) for knot in (start, stop))
        head = self.log_part(first, lower, np.where(start > 0, upper, lower))
        has_tail = (stop > start) & (stop < self.knots.size)
        tail = self.log_part(last, lower, np.where(has_tail, upper, lower))
        total = np.logaddexp(np.logaddexp(head, tail), self._log_pieces(start, stop - 1))
        return np.asarray(np.minimum(total, 0))

    @quietly
    def place(self, piece: np.ndarray, curve: np.ndarray, log_share: np.ndarray) -> np.ndarray:
        """Return the value below which lies the given share of the mass of `piece`."""
        lower, upper, rate = self.lower[piece], self.upper[piece], self.rate[piece, curve]
        fall = rate * self.width[piece]
        log_part = np.minimum(log_share, 0) + np.log(-np.expm1(-fall))
        rising = self.slope[piece, curve] > 0
        climb = np.where(rising, np.logaddexp(0, log_part + fall), -np.log1p(-np.exp(log_part)))
        x = np.where(np.isinf(lower), upper + log_part / rate, lower + climb / rate)
        return np.asarray(np.clip(x, lower, upper))

    @quietly
    def _lower_quantile(self, probability: np.ndarray, curve: np.ndarray) -> np.ndarray:
        log_q, piece = np.log(probability), np.zeros(curve.shape, int)
        for power in reversed(range(self.width.size.bit_length())):
            further = np.minimum(piece + 2**power, self.width.size - 1)
            piece = np.where(self.log_below[further, curve] < log_q, further, piece)
        log_rest = log_difference(log_q, self.log_below[piece, curve])
        x = self.place(piece, curve, log_rest - self.log_mass[piece, curve])
        return np.where(probability == 0, self.knots[0], x)

    def _log_pieces(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the log probability of the whole pieces from `start` up to `stop`."""
        size = self.width.size + 1
        start, stop = np.minimum(start, size - 1), np.maximum(stop, 0)
        runs, which = np.unique(start * size + np.maximum(stop, start), return_inverse=True)
        first, last = np.divmod(runs, size)
        below, above = self.log_below, self.mirrored.log_below[::-1]
        total = np.minimum(below[last], above[first])
        result = log_difference(total, np.where(total == below[last], below[first], above[last]))
        # Deep in a valley both running sums cancel, so add up the pieces themselves.
        cancelled = (last > first) & np.any(result < total - MAX_CANCELLATION, axis=1)
        for row in np.flatnonzero(cancelled):
            result[row] = log_sum(self.log_mass[first[row] : last[row]], axis=0)
        return np.asarray(result[which])


@quietly
def log_extent(rate: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Return the log of the integral of `exp(-rate * t)` from 0 to `length`."""
    return np.asarray(np.log(-np.expm1(-rate * length) / rate))


@quietly
def log_difference(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """Return `log(exp(larger) - exp(smaller))`."""
    return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -np.inf)


@quietly
def log_sum(values: np.ndarray, axis: int) -> np.ndarray:
    """Return `log(sum(exp(values)))`, several times faster than SciPy's general routine."""
    top = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0)
    return np.asarray(np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis))


def log_mean(values: np.ndarray) -> np.ndarray:
    """Return the log of the mean over curves of `exp(values)`."""
    return np.asarray(log_sum(values, axis=-1) - np.log(values.shape[-1]))

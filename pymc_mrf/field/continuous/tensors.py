"""A field's continuous density, its probabilities and its quantiles, in PyTensor."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from pymc_mrf.field.continuous.outline import NORMAL_IQR, SERIES_BELOW, WALL, Outline

TINY = np.float64(1e-300)


class Curve:
    """The density on the cells' own axis. Its pieces are a tail, the finite ones, and a tail."""

    def __init__(self, outline: Outline, nu: Any) -> None:
        self.outline, self.knots, self.widths = outline, outline.knots, np.diff(outline.knots)
        cell, weight = outline.cell, outline.weight
        heights = (1 - weight) * nu[cell] + weight * nu[cell + 1] + outline.offset
        self.rises = heights[1:] - heights[:-1]
        slopes, ends = self.rises / self.widths, np.array([0, -1])
        # A tail holds its cell's mass, or less: it never falls more slowly than the piece before.
        fall = pt.maximum(slopes[ends] * np.array([1.0, -1.0]), 0)
        rates = pt.sqrt(fall**2 + pt.exp(2 * pt.minimum(heights[ends] - nu[ends], 300)))
        self.rates = pt.where(outline.open_ends, rates, np.float64(WALL))
        inner = heights[:-1] + _log_integral(slopes, self.widths)
        log_masses = _between(heights[ends] - pt.log(self.rates), inner)
        log_total = pt.logsumexp(log_masses)
        self.masses = pt.exp(log_masses - log_total)
        self.slopes = _between(self.rates * np.array([1.0, -1.0]), slopes)
        #: Each piece's lower knot, or its only one, and the log density there.
        self.starts = pt.as_tensor(np.r_[self.knots[0], self.knots])
        self.heights = pt.concatenate([heights[:1], heights]) - log_total

    def standard(self) -> tuple[Any, Any]:
        """Return the location and the spread that are taken off."""
        if self.outline.by_median:
            quartiles = self.quantile(pt.as_tensor(np.array([0.25, 0.5, 0.75])))
            return quartiles[1], (quartiles[2] - quartiles[0]) / NORMAL_IQR
        tilt, variance = _langevin(self.rises / 2)
        inner = self.knots[:-1] + self.widths * (1 + tilt) / 2
        means = _between(self.knots[[0, -1]] + np.array([-1.0, 1.0]) / self.rates, inner)
        variances = _between(self.rates**-2, self.widths**2 * variance / 4)
        mean = pt.sum(self.masses * means)
        return mean, pt.sqrt(pt.sum(self.masses * (variances + (means - mean) ** 2)))

    def log_density(self, u: Any) -> Any:
        return pt.where(self._beyond(u, 0) | self._beyond(u, -1), -np.inf, self._locate(u)[1])

    def log_side(self, u: Any, end: int) -> Any:
        """Return the log probability between `u` and the lower (0) or the upper (-1) end."""
        piece, height = self._locate(u)
        in_tail = pt.eq(piece, self.knots.size if end else 0)
        if end:
            whole = pt.concatenate([pt.cumsum(self.masses[:0:-1])[::-1], np.zeros(1)])
            length, slope = self.starts[pt.minimum(piece + 1, self.knots.size)] - u, self.slopes
        else:
            whole = pt.concatenate([np.zeros(1), pt.cumsum(self.masses[:-1])])
            length, slope = u - self.starts[piece], -self.slopes
        part = _log_integral(slope[piece], pt.maximum(length, TINY))
        part = height + pt.where(in_tail, -pt.log(self.rates[end]), part)
        log_whole = pt.where(whole > TINY, pt.log(pt.maximum(whole, TINY)), -1 / TINY)[piece]
        total = pt.where(self._beyond(u, -1 - end), 0, pt.logaddexp(log_whole, part))
        return pt.where(self._beyond(u, end), -np.inf, pt.minimum(total, 0))

    def quantile(self, p: Any) -> Any:
        below, open_ends, last = pt.cumsum(self.masses), self.outline.open_ends, self.knots.size
        piece = pt.searchsorted(disconnected_grad(below[:-1]), disconnected_grad(p))
        inner = pt.clip(piece - 1, 0, last - 2)
        share = pt.clip((p - below[inner]) / pt.maximum(self.masses[inner + 1], 1e-150), 0, 1)
        rising, fall = self.rises[inner] > 0, pt.maximum(abs(self.rises[inner]), 1e-8)
        from_top = pt.minimum(pt.where(rising, 1 - share, share), 1 - 1e-16)
        along = -pt.log1p(from_top * pt.expm1(-fall)) / fall
        u = self.starts[inner + 1] + pt.as_tensor(self.widths)[inner] * pt.where(
            rising, 1 - along, along
        )
        for end, own, rest, sign in ((0, 0, p, 1), (-1, last, 1 - p, -1)):
            if open_ends[end]:
                log_mass = self.heights[own] - pt.log(self.rates[end])
                tail = self.knots[end] + sign * (pt.log(rest) - log_mass) / self.rates[end]
                u = pt.where(pt.eq(piece, own) | pt.eq(rest, 0), tail, u)
        return u

    def _locate(self, u: Any) -> tuple[Any, Any]:
        """Return the piece that holds each value, and the log density there."""
        piece = pt.searchsorted(self.knots, disconnected_grad(u))
        return piece, self.heights[piece] + self.slopes[piece] * (u - self.starts[piece])

    def _beyond(self, u: Any, end: int) -> Any:
        past = u > self.knots[-1] if end else u < self.knots[0]
        return past & ~self.outline.open_ends[end]


def _between(ends: Any, inner: Any) -> Any:
    return pt.concatenate([ends[:1], inner, ends[1:]])


def _log_integral(slope: Any, length: Any) -> Any:
    """Return the log of the integral of `exp(slope * t)` from 0 to `length`."""
    half = slope * length / 2
    x = pt.maximum(abs(half), SERIES_BELOW)
    closed = x + pt.log(-pt.expm1(-2 * x) / (2 * x))
    series = half**2 / 6 - half**4 / 180
    return pt.log(length) + half + pt.where(abs(half) <= SERIES_BELOW, series, closed)


def _langevin(half: Any) -> tuple[Any, Any]:
    """Return the mean and the variance of the density `exp(half * t)` between -1 and 1."""
    small = abs(half) <= SERIES_BELOW
    x = pt.where(small, 1, half)
    coth = 1 / pt.tanh(x)
    mean = pt.where(small, half / 3 - half**3 / 45 + 2 * half**5 / 945, coth - 1 / x)
    third = np.float64(1 / 3)
    return mean, pt.where(small, third - half**2 / 15 + 2 * half**4 / 189, x**-2 + 1 - coth**2)

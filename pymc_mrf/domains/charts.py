"""Smooth maps of the plane onto the unit square, and of a circle onto the unit interval.

A lattice of equal cells on the image has its cells where the data are, and still covers everything.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from pymc_mrf.domains import hats

STEEPNESS = 6.0
NODES_PER_CELL = 16


def squash(w: np.ndarray) -> np.ndarray:
    """Map the line onto (0, 1): almost linearly on (-1, 1), with exponential tails beyond."""
    near = -np.abs(w)
    ramp = np.logaddexp(0, STEEPNESS * (near + 1)) - np.logaddexp(0, STEEPNESS * (near - 1))
    return np.where(w > 0, 1 - ramp / (2 * STEEPNESS), ramp / (2 * STEEPNESS))


def unsquash(q: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        low, high = (np.log(np.expm1(2 * STEEPNESS * side)) for side in (q, 1 - q))
    return np.asarray((low - high) / STEEPNESS + 1 - 2 * q)


def log_squash_slope(w: np.ndarray) -> np.ndarray:
    flat = np.log(-np.expm1(-2 * STEEPNESS) / 2)
    return np.asarray(flat + log_expit(STEEPNESS * (1 + w)) + log_expit(STEEPNESS * (1 - w)))


class PlaneChart(NamedTuple):
    """Pulls in each column's tails, takes out their correlation, and squashes the result.

    y = asinh((x - origin) / scale), then w = matrix @ y - shift, and t is squash(w) rescaled to
    fill [0, 1] between the bounds. A bounded column keeps an axis of w to itself.
    """

    origin: np.ndarray
    scale: np.ndarray
    matrix: np.ndarray
    shift: np.ndarray
    support: np.ndarray
    """Rows of the lower and of the upper bounds."""
    bulk: np.ndarray
    """Likewise for the data, with a margin and without far outliers."""

    def tamed(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.arcsinh((x - self.origin) / self.scale))

    def untamed(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(self.origin + self.scale * np.sinh(np.clip(y, -300, 300)))

    def whitened(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.tamed(x) @ self.matrix.T - self.shift)

    @property
    def ends(self) -> np.ndarray:
        """The squashed values of the bounds."""
        return squash(self.tamed(self.support) * np.diag(self.matrix) - self.shift)

    def whitened_at(self, t: np.ndarray) -> np.ndarray:
        lower, upper = self.ends
        return unsquash(lower + t * (upper - lower))

    def to_unit(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return t, and the log of its Jacobian, which is minus infinity outside the support."""
        inside = np.all((x >= self.support[0]) & (x <= self.support[1]) & np.isfinite(x), axis=1)
        x = np.where(inside[:, None], x, self.origin)
        w, (lower, upper) = self.whitened(x), self.ends
        stretch = np.hypot(self.scale, x - self.origin) * (upper - lower)
        log_jacobian = (log_squash_slope(w) - np.log(stretch)).sum(axis=1)
        log_jacobian += np.linalg.slogdet(self.matrix)[1]
        return self._unit(w), np.where(inside, log_jacobian, -np.inf)

    def from_unit(self, t: np.ndarray) -> np.ndarray:
        y = (self.whitened_at(t) + self.shift) @ np.linalg.inv(self.matrix).T
        return np.clip(self.untamed(y), *self.support)

    def shares_below(self, limits: np.ndarray, shape: tuple[int, ...], inner: int) -> np.ndarray:
        """Return the part of each cell's mass (columns) that is at most each row of `limits`.

        The integral is exact along the lattice's axis `inner`, and a midpoint sum along the other.
        """
        outer, mixing = 1 - inner, np.linalg.inv(self.matrix)
        nodes = hats.midpoints((NODES_PER_CELL * shape[outer],))
        w = self.whitened_at(np.tile(nodes, 2))[:, outer] + self.shift[outer]
        # Each column asks that mixing[column, inner] * (w + shift)[inner] be at most its room.
        room = self.tamed(limits)[:, None] - w[:, None] * mixing[:, outer]
        rate = mixing[:, inner]
        with np.errstate(divide="ignore", invalid="ignore"):
            bound = np.where(rate == 0, np.copysign(np.inf, room), room / rate) - self.shift[inner]
        least = np.where(rate < 0, bound, -np.inf).max(axis=-1, keepdims=True)
        most = np.maximum(np.where(rate < 0, np.inf, bound).min(axis=-1, keepdims=True), least)
        low, high = (
            hats.shares_below(self._unit(v)[..., inner], shape[inner]) for v in (least, most)
        )
        across = hats.heights(nodes, (shape[outer],)).toarray().T / len(nodes)
        shares = across @ (high - low)
        return np.asarray((shares if inner else shares.swapaxes(1, 2)).reshape(len(limits), -1))

    def _unit(self, w: np.ndarray) -> np.ndarray:
        lower, upper = self.ends
        return np.clip((squash(w) - lower) / (upper - lower), 0, 1)


class CircleChart(NamedTuple):
    """A Möbius map, which magnifies the arc around `centre` by `zoom` and sends it to t = 1/2."""

    period: float
    start: float
    """Angles are reported from here to one period on."""
    centre: float
    zoom: float

    def to_unit(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return t as a column, and the log of its slope."""
        half = np.pi * (((x - self.centre) / self.period + 0.5) % 1 - 0.5)
        rise, run = self.zoom * np.sin(half), np.cos(half)
        slope = self.zoom / (rise**2 + run**2) / self.period
        return (np.arctan2(rise, run) / np.pi + 0.5).reshape(-1, 1), np.log(slope).ravel()

    def from_unit(self, t: np.ndarray) -> np.ndarray:
        half = np.pi * (t[:, 0] - 0.5)
        turns = np.arctan2(np.sin(half), self.zoom * np.cos(half)) / np.pi
        return self.wrapped(self.centre + self.period * turns)

    def wrapped(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.start + (x - self.start) % self.period)

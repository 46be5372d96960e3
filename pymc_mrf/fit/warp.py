"""The axes on which a density may be smooth: plain, or stretched around one place."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np


@dataclass(frozen=True)
class Warp:
    """`asinh((x - origin) / scale)`: linear near `origin`, and logarithmic far from it."""

    origin: float
    scale: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(np.arcsinh((x - self.origin) / self.scale))

    def inverse(self, t: np.ndarray) -> np.ndarray:
        return np.asarray(self.origin + self.scale * np.sinh(t))


def reach(t: np.ndarray, weights: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return the ends of the finite cells on the axis: past the data, or at a bound."""
    n = weights.sum()
    sd = np.sqrt(weights @ (t - weights @ t / n) ** 2 / n)
    margin = max(sd * (0.65 + 5 / np.sqrt(max(n, 1))), 0.1 * np.ptp(t))
    return np.where(np.isfinite(bounds), bounds, [t[0] - margin, t[-1] + margin])


def candidate_warps(
    values: np.ndarray, weights: np.ndarray, support: tuple[float, float]
) -> Iterator[tuple[Warp, float]]:
    """Yield the plain axis and then others, each with the log evidence that it must gain."""
    known = [bound for bound in support if np.isfinite(bound)]
    span = np.ptp([values[0], values[-1], *known])
    yield Warp(values[0], 1e3 * span), 0.0
    if values[0] == values[-1]:
        return
    below = (np.cumsum(weights) - weights / 2) / weights.sum()
    spread = np.ptp(np.interp([0.25, 0.75], below, values)) or span
    least = float(np.interp(weights.sum(), (30, 200), (4, 2)))
    for origin, power in product(known, range(-5, 2)):
        yield Warp(origin, spread * 3.0**power), least
    for origin, power in product(np.interp(np.linspace(0, 1, 11), below, values), range(-2, 2)):
        # A narrow warp has more places at which to fit by chance.
        yield Warp(origin, spread * 3.0**power), least + 1.5 + 1.3 * (1 - power)

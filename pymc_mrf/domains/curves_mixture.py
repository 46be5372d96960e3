"""The average of a set of curves: the predictive distribution, when they are posterior draws."""

from functools import cached_property, singledispatch
from typing import Any

import numpy as np

from pymc_mrf.domains.curves import Curves, log_difference, log_mean, quietly


@singledispatch
def average(curves: Any) -> Any:
    """Return the equal mixture of any kind of `Distributions`, with the methods of `Mixture`."""
    return Mixture(curves)


class Mixture:
    """An equal mixture of curves. Its methods take vectors of any length in bounded memory."""

    def __init__(self, curves: Curves) -> None:
        if np.all(curves.slope == curves.slope[:, :1]):
            # Curves of one shape within each piece average to a single curve.
            log_mass = log_mean(curves.log_mass)[:, None]
            curves = Curves(curves.knots, log_mass, curves.slope[:, :1], curves.closed)
        self.curves = curves
        self.log_mass = log_mean(curves.log_mass)
        with np.errstate(invalid="ignore"):
            self.log_below = np.append(-np.inf, np.logaddexp.accumulate(self.log_mass))

    @cached_property
    def mirrored(self) -> "Mixture":
        return Mixture(self.curves.mirrored)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self.curves.blockwise(lambda block: log_mean(self.curves.logpdf(block)), x)

    @quietly
    def log_tails(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log probabilities of a value at most `x`, and of one above it."""
        knots = self.curves.knots
        middle = int(np.searchsorted(self.log_below, np.log(0.5)))
        low, high = x < knots[middle - 1], x >= knots[middle]
        below, above = np.empty(x.size), np.empty(x.size)
        below[~high] = self._log_below(x[~high], inclusive=True)
        above[~low] = self.mirrored._log_below(-x[~low], inclusive=False)
        # Near one, the log of a probability has more digits as the complement of the other.
        from_above = high | (~low & (above < below))
        below[from_above] = np.log1p(-np.exp(above[from_above]))
        above[~from_above] = np.log1p(-np.exp(below[~from_above]))
        return below, above

    def quantile(self, below: np.ndarray, above: np.ndarray) -> np.ndarray:
        """Return the values that have these probabilities on their two sides."""
        result, low = np.empty(below.size), below <= above
        result[low] = self.curves.blockwise(self._lower_quantile, below[low])
        result[~low] = 0 - self.curves.blockwise(self.mirrored._lower_quantile, above[~low])
        return result

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        def values(u: np.ndarray, curve: np.ndarray) -> np.ndarray:
            return self.curves.quantile(u, 1 - u, curve)

        pieces = np.array_split(np.arange(count), count // 2**16 + 1)
        return np.concatenate(
            [
                values(rng.random(p.size), rng.integers(self.curves.size, size=p.size))
                for p in pieces
            ]
        )

    def _log_below(self, x: np.ndarray, inclusive: bool) -> np.ndarray:
        knots = self.curves.knots
        knot = np.searchsorted(knots, x, side="right" if inclusive else "left") - 1
        piece = np.clip(knot, 0, knots.size - 2)
        part = self.curves.blockwise(self._log_part, x, piece)
        total = np.minimum(np.logaddexp(self.log_below[piece], part), 0)
        return np.where(knot == knots.size - 1, 0, total)

    def _log_part(self, x: np.ndarray, piece: np.ndarray) -> np.ndarray:
        return log_mean(self.curves.log_part(piece, self.curves.lower[piece], x))

    @quietly
    def _lower_quantile(self, probability: np.ndarray) -> np.ndarray:
        from scipy.optimize.elementwise import find_root

        log_q = np.log(probability)
        piece = np.clip(np.searchsorted(self.log_below, log_q) - 1, 0, self.log_mass.size - 1)
        log_rest = log_difference(log_q, self.log_below[piece])
        # The mixture's quantile within a piece lies among those of its curves.
        log_share = (log_rest - self.log_mass[piece])[:, None]
        places = self.curves.place(piece[:, None], np.arange(self.curves.size), log_share)
        x, highest = places.min(axis=1), places.max(axis=1)
        apart = x < highest
        if apart.any():
            ends, args = (x[apart], highest[apart]), (piece[apart], log_rest[apart])
            root = find_root(self._excess, ends, args=args)
            nearer_end = np.where(np.abs(root.f_bracket[0]) < np.abs(root.f_bracket[1]), *ends)
            x[apart] = np.where(root.success, root.x, nearer_end)
        return np.where(probability == 0, self.curves.knots[0], x)

    def _excess(self, x: np.ndarray, piece: np.ndarray, log_rest: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(self._log_part(x, piece.astype(int)) - log_rest, -1e3, 1e3))

"""The directions that a field's interactions leave free, and the priors that hold them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pymc_mrf.field.contrasts import pad

TAIL_SD = 1.0
"""Of the jump in log density into an infinite cell."""
JUMP_SD = 3.0
"""Of the jump across a break, or wherever no term links two cells."""
TREND_SD = 10.0
"""Of the rise along a stretch, and the sag at its middle, of the best-fitting polynomial."""


class Stretch(NamedTuple):
    """A run of cells that the interactions link."""

    start: int
    stop: int
    order: int
    """The lowest order of contrast present all along it, or 0 if each has a gap."""
    lowest: bool
    """No contrast of a lower order, or of a second one if `order` is 0, is present."""


class Anchors(NamedTuple):
    """Normal priors for a Gaussian field's free directions. The precision does not scale them."""

    jumps: np.ndarray
    """The precision of each drop d between neighbours; zero where a term holds it."""
    trends: np.ndarray
    """Dense rows with unit normal priors."""
    shapes: np.ndarray
    """For each trend, the free direction that changes it by one and the others not at all."""

    @classmethod
    def none(cls, size: int) -> "Anchors":
        return cls(np.zeros(size), np.zeros((0, size)), np.zeros((0, size)))


def stretches(present: dict[int, np.ndarray], size: int) -> Iterator[Stretch]:
    """Split the cells where no contrast spans an edge. `present` marks the starts, by order."""
    linked = np.zeros(size, bool)
    for order, starts in present.items():
        linked |= np.convolve(starts, np.ones(order))[:size] > 0
    stops = (np.flatnonzero(~linked) + 1).tolist()
    for start, stop in zip([0, *stops[:-1]], stops, strict=True):
        used = [order for order in sorted(present) if present[order][start:stop].any()]
        order = next((order for order in used if present[order][start : stop - order].all()), 0)
        yield Stretch(start, stop, order, order == used[0] if order else len(used) <= 1)


def find_anchors(present: dict[int, np.ndarray], widths: np.ndarray, finite: np.ndarray) -> Anchors:
    """Return priors for exactly the directions that the `present` contrasts do not see."""
    size = widths.size
    ends = np.any([np.roll(starts, order - 1) for order, starts in present.items()], axis=0)
    free = ~ends & (np.arange(size) < size - 1)
    trends: list[np.ndarray] = []
    shapes: list[np.ndarray] = []
    for start, stop, order, _ in stretches(present, size):
        if order > 1:
            free[start : stop - 1] = False
            share = widths[start:stop] / widths[start:stop].sum()
            place = 2 * np.cumsum(share) - share - 1
            basis = np.array([place**0, place / 2, place**2][: min(order, 3)]) * TREND_SD
            fit = np.linalg.pinv((basis * np.sqrt(share)).T) * np.sqrt(share)
            trends.extend(np.pad(fit[1:], [(0, 0), (start, size - stop)]))
            shapes.extend(np.pad(basis[1:], [(0, 0), (start, size - stop)], mode="edge"))
    sd = np.where(pad(finite[:-1] & finite[1:], size), JUMP_SD, TAIL_SD)
    return Anchors(free / sd**2, np.reshape(trends, (-1, size)), np.reshape(shapes, (-1, size)))


def require_proper(present: dict[int, np.ndarray], alpha: np.ndarray, beta: np.ndarray) -> None:
    """Raise a `ValueError` unless the gamma terms hold every direction that the others free."""
    both = (alpha > 0) & (beta > 0)
    if both.all():
        return
    for start, stop, order, _ in stretches(present, alpha.size):
        if order == 1:
            held = alpha[start:stop].any() and beta[start:stop].any()
        else:
            held = both[start:stop].sum() >= (order or stop - start)
        if not held:
            cell = start + np.argmin(both[start:stop])
            raise ValueError(
                f"The prior is improper: cell {cell} has alpha = {alpha[cell]:g} and beta = "
                f"{beta[cell]:g}, and no interaction ties it to enough cells where both are "
                "positive. Make both positive, or leave both out for a Gaussian field."
            )

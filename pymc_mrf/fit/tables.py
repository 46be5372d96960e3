"""What a table of brackets needs that single values do not."""

from typing import NamedTuple, Self

import numpy as np

from pymc_mrf.fit.canvas import Canvas
from pymc_mrf.fit.dispersion import dispersion
from pymc_mrf.fit.records import Bounds, Records
from pymc_mrf.fit.stand_ins import stand_ins

# Dispersions. Brackets are wide enough for real features to pass as lumps, so both are generous.
LUMPY, MOST_DISPERSION = 3.0, 20.0
# How many of a lumpy table's values are placed within each bracket, and at most what share.
PLACED, PLACED_IF_OPEN, PLACED_SHARE = 300, 20, 1 / 3
INTERPOLATIONS = 5


class Table(NamedTuple):
    """Published counts are often survey estimates of heaped values, and so are lumpy.

    A density rough enough to follow every lump could do anything within a bracket. So a lumpy
    table counts for less than its total, and some of its values are placed by interpolation.
    """

    recorded: Records
    tail: Records | None = None
    """For a lumpy table, the values placed in its open brackets."""
    worth: float = 1.0
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: Records, support: Bounds, mean: float | None, size_is_stated: bool) -> Self:
        closed = rows.take(np.isfinite(rows.upper - rows.lower))
        found = dispersion(closed.lower, closed.upper, closed.weight)
        if found <= LUMPY:
            return cls(rows)
        worth = 1.0 if size_is_stated else min(1.0, MOST_DISPERSION / found)
        note = (
            f"The counts vary about a smooth curve {found:,.0f} times as much as a random sample's "
            f"would. They are taken as a sample of {worth * rows.weight.sum():,.0f}, and the shape "
            "within brackets leans on interpolation. If they are survey estimates, the bands are "
            "too narrow: give the survey's size as effective_n."
        )
        return cls(rows, _tail(rows.scaled(worth), support, mean), worth, (note,))

    @property
    def outline(self) -> Records:
        """The rows to choose cells from."""
        return self.recorded

    def on(self, canvas: Canvas) -> Records:
        """Return the rows for the likelihood. Every bracket keeps its share of the total."""
        rows, cells = self.recorded.scaled(self.worth), canvas.cells
        if self.tail is None:
            return rows
        closed = np.isfinite(rows.upper - rows.lower)
        placed = _placed(rows)
        brackets = rows.take(closed)
        shapes = _interpolated(brackets, canvas) * placed[closed, None]
        row, cell = shapes.nonzero()
        places = np.clip(cells.centres[cell], brackets.lower[row], brackets.upper[row])
        points = brackets.take(row)._replace(lower=places, upper=places, weight=shapes[row, cell])
        return rows._replace(weight=rows.weight - placed).join(points).join(self.tail)


def _placed(rows: Records) -> np.ndarray:
    most = np.where(np.isfinite(rows.upper - rows.lower), PLACED, PLACED_IF_OPEN)
    return np.asarray(np.minimum(most, PLACED_SHARE * rows.weight))


def _tail(rows: Records, support: Bounds, mean: float | None) -> Records:
    """Return the values placed in open brackets: a Pareto tail, stretched to any known mean."""
    values, weights = stand_ins(rows, support, mean)
    inside = (values > rows.lower[:, None]) & (values <= rows.upper[:, None])
    row, value = np.nonzero(inside & np.isinf(rows.upper - rows.lower)[:, None])
    weight = _placed(rows)[row] * weights[value] / (inside @ weights)[row]
    return rows.take(row)._replace(lower=values[value], upper=values[value], weight=weight)


def _interpolated(brackets: Records, canvas: Canvas) -> np.ndarray:
    """Return each bracket's division among the cells, under a smooth density with its counts."""
    shares = canvas.cells.shares(brackets.lower, brackets.upper).toarray()
    masses, index = canvas.guess, np.arange(len(canvas.cells))
    middles = (shares * masses) @ index / (shares @ masses)
    for _ in range(INTERPOLATIONS):
        shortfall = np.log(brackets.weight / (shares @ masses))
        masses = masses * np.exp(np.interp(index, middles, shortfall))
    return np.asarray(shares * masses / (shares @ masses)[:, None])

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
# About the least precision that the curvature is left with beyond the closed brackets.
TAIL_PRECISION = 5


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

    def stiffness(self, canvas: Canvas) -> np.ndarray:
        """Return a factor on each cell's smoothness, which is large in a rough table's open ends.

        No count holds the density there, so at the table's own precision it could do anything.
        A lumpy table has values placed there instead.
        """
        cells, rows = canvas.cells, self.recorded
        closed = rows.take(np.isfinite(rows.upper - rows.lower))
        if self.tail is not None or closed.weight.size < 3:
            return np.ones(len(cells))
        beyond = (cells.edges[:-1] >= closed.upper.max()) | (cells.edges[1:] <= closed.lower.min())
        return np.where(beyond, max(1, TAIL_PRECISION * _roughness(closed, canvas)), 1.0)


def _roughness(brackets: Records, canvas: Canvas) -> float:
    """Return about one over the precision that the counts call for, leaving out their noise."""
    cells, counts = canvas.cells, brackets.weight + 0.5
    shares = cells.shares(brackets.lower, brackets.upper).toarray() * canvas.guess
    middles = shares @ np.arange(len(cells)) / shares.sum(axis=1)
    gaps = np.maximum(np.diff(middles), 1) / canvas.cells_per_unit
    bends = np.diff(np.diff(np.eye(counts.size), axis=0) / gaps[:, None], axis=0)
    squares = (bends @ np.log(counts / shares.sum(axis=1))) ** 2
    beyond_noise = np.maximum(squares - 4**2 * bends**2 @ (1 / counts), 0)
    return float(np.mean(beyond_noise * 2 / (gaps[:-1] + gaps[1:])))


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

"""Where a field's continuous log density bends, and which cells decide its height there."""

from typing import NamedTuple, Self

import numpy as np

from pymc_mrf.domains.partition import Partition

NORMAL_IQR = 1.3489795003921634
"""With a median for `loc`, `scale` is the interquartile range over this, as for a normal."""
WALL = 1e30
"""The rate of decay past a finite edge, which leaves no mass there."""
SERIES_BELOW = 0.05
"""Where half the rise along a piece is less, its closed forms cancel and series take over."""


class Outline(NamedTuple):
    """The knots: the centres of the finite cells, and their two outer edges.

    The log density is linear between knots. At one, it is
    `(1 - weight) * nu[cell] + weight * nu[cell + 1] + offset`.
    """

    knots: np.ndarray
    cell: np.ndarray
    weight: np.ndarray
    offset: np.ndarray
    open_ends: np.ndarray
    """Whether the first and the last cell are infinite."""
    by_median: bool

    @classmethod
    def of(cls, cells: Partition, identify: str) -> Self:
        if identify not in ("mean", "median"):
            raise ValueError(f'identify must be "mean" or "median"; got {identify!r}.')
        finite = np.flatnonzero(cells.finite)
        if finite.size < 2:
            raise ValueError(f"A continuous density needs 2 or more finite cells; got {cells}.")
        centres, log_widths = cells.centres, np.log(cells.geometry.scale)
        knots = np.r_[cells.edges[finite[0]], centres[finite], cells.edges[finite[-1] + 1]]
        cell = np.r_[finite[0], finite[:-1], finite[-2], finite[-2]]
        weight = (knots - centres[cell]) / (centres[cell + 1] - centres[cell])
        offset = -(1 - weight) * log_widths[cell] - weight * log_widths[cell + 1]
        return cls(knots, cell, weight, offset, ~cells.finite[[0, -1]], identify == "median")

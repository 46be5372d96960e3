"""The cells of a one-dimensional field."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pymc_mrf.domains.geometry import Geometry
from pymc_mrf.domains.inputs import (
    as_finite,
    as_floats,
    as_non_negative,
    as_sample,
    as_vector,
    refuse,
)

MAX_CELLS = 1_000_000


class Partition:
    """Consecutive cells `(a, b]` on the real line.

    Parameters
    ----------
    edges : array_like
        The k + 1 increasing edges of k cells. The outer ones may be infinite.
    closed : {"right", "left"}
        The side on which a cell owns its edge. Both outer edges always belong to the partition.
    tails : float or (float, float), optional
        The density is flat within a finite cell and decays exponentially in an infinite one.
        This is the mean distance past the finite edge, by default a tenth of the finite range.

    Examples
    --------
    >>> cells = Partition([0, 1, 5, np.inf])
    >>> len(cells), cells.count([0, 1, 2, 70])
    (3, array([2, 1, 1]))
    """

    def __init__(
        self,
        edges: ArrayLike,
        *,
        closed: Literal["right", "left"] = "right",
        tails: float | tuple[float, float] | None = None,
    ) -> None:
        if closed not in ("right", "left"):
            raise ValueError(f'closed must be "right" or "left"; got {closed!r}.')
        self.closed = closed
        self.edges = _checked_edges(edges)
        self.widths = np.diff(self.edges)
        self.finite = np.isfinite(self.widths)
        self.tails = _checked_tails(tails, self.edges)

        lower, upper = self.edges[:-1], self.edges[1:]
        scale = np.where(np.isinf(lower), self.tails[0], self.widths)
        scale = np.where(np.isinf(upper), self.tails[1], scale)
        last_value = upper if closed == "right" else np.nextafter(upper, -np.inf)
        self.geometry = Geometry(lower, upper, last_value, scale)

        #: The mean of each cell: its midpoint, or one tail scale past its finite edge.
        self.centres = np.where(self.finite, lower + scale / 2, lower + scale)
        self.centres = np.where(np.isinf(lower), upper - scale, self.centres)
        for array in (self.edges, self.widths, self.finite, self.centres):
            array.flags.writeable = False

    def __len__(self) -> int:
        return self.widths.size

    def __repr__(self) -> str:
        return f"<Partition of {self._span()} into {len(self)} cells, closed on the {self.closed}>"

    def locate(self, x: ArrayLike, name: str = "x") -> np.ndarray:
        """Return the index of the cell that holds each value."""
        values = as_sample(x, name)
        self.require_inside(values, name)
        return self.geometry.locate(values)

    def count(self, x: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """Return the number of values in each cell, or the sum of their `weights`."""
        cell = self.locate(x)
        if weights is None:
            return np.bincount(cell, minlength=len(self))
        weights = as_vector(as_non_negative(weights, "weights"), "weights")
        if weights.size != cell.size:
            raise ValueError(f"There are {weights.size} weights for {cell.size} values of x.")
        return np.bincount(cell, weights, minlength=len(self))

    def require_inside(self, values: np.ndarray, name: str) -> None:
        """Raise a `ValueError` if any of `values` lies outside the cells."""
        outside = (values < self.edges[0]) | (values > self.edges[-1])
        remedy = "Widen the edges, or end them with np.inf."
        refuse(outside, values, name, f"outside the partition {self._span()}", remedy)

    def shares(self, lower: ArrayLike, upper: ArrayLike) -> sparse.csr_array:
        """Return the part of each cell's mass (columns) that lies in each interval (rows)."""
        return interval_shares(self.geometry, np.atleast_1d(lower), np.atleast_1d(upper))

    def _span(self) -> str:
        first, last = self.edges[[0, -1]]
        return (
            f"{'(' if np.isinf(first) else '['}{first:g}, {last:g}{')' if np.isinf(last) else ']'}"
        )


def interval_shares(geometry: Geometry, lower: np.ndarray, upper: np.ndarray) -> sparse.csr_array:
    """Return a matrix whose product with cell masses is the mass of each interval."""
    first, last = geometry.ends(lower, upper)
    length = last - first + 1
    offsets = np.concatenate([[0], np.cumsum(length)])
    row = np.repeat(np.arange(lower.size), length)
    cell = first[row] + np.arange(row.size) - offsets[row]
    share = geometry.share(cell, lower[row], upper[row])
    return sparse.csr_array((share, cell, offsets), shape=(lower.size, geometry.scale.size))


def require_partition(cells: Any, name: str = "cells") -> None:
    """Raise a `TypeError` unless `cells` is a `Partition`."""
    if not isinstance(cells, Partition):
        raise TypeError(
            f"{name} must be a Partition, not {type(cells).__name__}. Write mrf.Partition(edges)."
        )


def _checked_edges(given: ArrayLike) -> np.ndarray:
    edges = as_vector(as_floats(given, "edges"), "edges").copy()
    if not 2 <= edges.size <= MAX_CELLS + 1:
        raise ValueError(f"A partition needs 2 to {MAX_CELLS + 1:,} edges; got {edges.size:,}.")
    refuse(np.isnan(edges), edges, "edges", "missing")
    unsorted = np.concatenate([[False], edges[1:] <= edges[:-1]])
    refuse(unsorted, edges, "edges", "not above the one before", "Edges must be increasing.")
    if np.isinf(edges).all():
        raise ValueError("A partition needs at least one finite edge.")
    return edges


def _checked_tails(given: Any, edges: np.ndarray) -> tuple[float, float]:
    if given is None:
        given = np.ptp(edges[np.isfinite(edges)]) / 10 or 1.0
    tails = as_finite(given, "tails")
    refuse(tails <= 0, tails, "tails", "zero or negative")
    if tails.shape not in ((), (2,)):
        raise ValueError(f"tails must be one scale or a pair (left, right); got {given!r}.")
    left, right = np.broadcast_to(tails, 2)
    return float(left), float(right)

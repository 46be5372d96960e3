"""The part of the plane in which points were looked for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pymc_mrf.domains import hats
from pymc_mrf.domains.grid import Grid
from pymc_mrf.domains.inputs import as_finite
from pymc_mrf.domains.outlines import Outlines

PROBES = 8


class Window:
    """A rectangle `((x0, x1), (y0, y1))`, or polygons, which may have holes."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, Mapping) or hasattr(given, "__geo_interface__"):
            given = Outlines.read(given, name="window")
        self.outlines = given if isinstance(given, Outlines) else _rectangle(given)
        corners = self.outlines.vertices
        self.lower, self.upper = corners.min(axis=0), corners.max(axis=0)
        self.sides = self.upper - self.lower
        self.is_rectangle = (
            len(corners) == 5
            and len(np.unique(corners, axis=0)) == 4
            and bool(np.all((corners == self.lower) | (corners == self.upper)))
        )

    def grid(self, shape: tuple[int, ...]) -> Grid:
        """Return equal cells on the bounding rectangle."""
        return Grid(*(np.linspace(self.lower[a], self.upper[a], shape[a] + 1) for a in (0, 1)))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return whether each point lies inside, or on the border."""
        inside = np.all((points >= self.lower) & (points <= self.upper), axis=1)
        if not self.is_rectangle:
            inside[inside] = self._covers(points[inside])
        return np.asarray(inside)

    def shares(self, grid: Grid) -> np.ndarray:
        """Return the part of each cell that lies inside: exactly, or for polygons to about 1%."""
        axes = grid.x_cells, grid.y_cells
        if self.is_rectangle:
            x, y = (axes[a].shares(self.lower[a], self.upper[a]).toarray() for a in (0, 1))
            return np.outer(x, y).ravel()
        # A sheared lattice gives every probe a row and a column of its own.
        probes = hats.midpoints((PROBES, PROBES))
        probes += (probes[:, ::-1] - 0.5) * [1, -1] / PROBES
        widths = np.stack(np.meshgrid(axes[0].widths, axes[1].widths, indexing="ij"), axis=-1)
        points = grid.centres + (probes[:, None] - 0.5) * widths.reshape(-1, 2)
        inside = self._covers(points.reshape(-1, 2))
        return np.asarray(inside.reshape(len(probes), -1).mean(axis=0))

    def _covers(self, points: np.ndarray) -> np.ndarray:
        """Return whether each point lies on a side, or the rings wind around it."""
        order, slack = np.argsort(points[:, 1]), 1e-9 * self.sides
        (x, y), sides = points[order].T, self.outlines.segments()[0]
        turns, touches = np.zeros(len(points), int), np.zeros(len(points), bool)
        for (x0, y0), (x1, y1) in sides:
            rows = slice(*np.searchsorted(y, [min(y0, y1) - slack[1], max(y0, y1) + slack[1]]))
            cross = (x1 - x0) * (y[rows] - y0) - (y1 - y0) * (x[rows] - x0)
            upwards = (y[rows] >= y0).astype(int) - (y[rows] >= y1)
            turns[rows] += upwards * (upwards * cross > 0)
            beside = np.abs(2 * x[rows] - x0 - x1) <= abs(x1 - x0) + slack[0]
            touches[rows] |= beside & (np.abs(cross) <= slack @ np.abs([y1 - y0, x1 - x0]))
        return np.asarray(((turns > 0) | touches)[np.argsort(order)])


def _rectangle(given: Any) -> Outlines:
    limits = None if given is None else as_finite(given, "window")
    if limits is None or limits.shape != (2, 2) or np.any(limits[:, 0] >= limits[:, 1]):
        raise ValueError(
            "For points in the plane, window must be ((x0, x1), (y0, y1)) with x0 < x1 and "
            f"y0 < y1, or polygons with __geo_interface__; got {given!r}."
        )
    corners = np.column_stack([limits[0, [0, 1, 1, 0, 0]], limits[1, [0, 0, 1, 1, 0]]])
    return Outlines(corners, np.zeros(5, int), np.zeros(5, int), 1.0)

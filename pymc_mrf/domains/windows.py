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
        self.is_rectangle = len(corners) == 5 and bool(
            np.all((corners == self.lower) | (corners == self.upper))
        )

    def grid(self, shape: tuple[int, ...]) -> Grid:
        """Return equal cells on the bounding rectangle."""
        return Grid(*(np.linspace(self.lower[a], self.upper[a], shape[a] + 1) for a in (0, 1)))

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Return whether each point lies inside, or on the border."""
        inside = np.all((points >= self.lower) & (points <= self.upper), axis=1)
        if self.is_rectangle:
            return np.asarray(inside)
        found = np.zeros(len(points), bool)
        for nudge in 1e-9 * self.sides * np.array([[2, 1], [-1, 2], [-2, -1], [1, -2]]):
            left = inside & ~found
            found[left] = self._winding(points[left] + nudge) > 0
        return found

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
        inside = self._winding(points.reshape(-1, 2)) > 0
        return np.asarray(inside.reshape(len(probes), -1).mean(axis=0))

    def _winding(self, points: np.ndarray) -> np.ndarray:
        """Count the sides that cross the ray to the right of each point, upwards less downwards."""
        order = np.argsort(points[:, 1])
        (x, y), sides = points[order].T, self.outlines.segments()[0]
        spans, turns = np.sort(np.searchsorted(y, sides[..., 1])), np.zeros(len(points), int)
        crossing = spans[:, 0] < spans[:, 1]
        for ((x0, y0), (x1, y1)), span in zip(sides[crossing], spans[crossing], strict=True):
            rows = slice(*span)
            to_the_left = x[rows] < x0 + (y[rows] - y0) * (x1 - x0) / (y1 - y0)
            turns[order[rows]] += to_the_left * (1 if y1 > y0 else -1)
        return turns


def _rectangle(given: Any) -> Outlines:
    limits = None if given is None else as_finite(given, "window")
    if limits is None or limits.shape != (2, 2) or np.any(limits[:, 0] >= limits[:, 1]):
        raise ValueError(
            "For points in the plane, window must be ((x0, x1), (y0, y1)) with x0 < x1 and "
            f"y0 < y1, or polygons with __geo_interface__; got {given!r}."
        )
    corners = np.column_stack([limits[0, [0, 1, 1, 0, 0]], limits[1, [0, 0, 1, 1, 0]]])
    return Outlines(corners, np.zeros(5, int), np.zeros(5, int), 1.0)

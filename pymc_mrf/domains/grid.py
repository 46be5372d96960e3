"""The cells of a two-dimensional field."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pymc_mrf.domains.graph import Graph
from pymc_mrf.domains.inputs import as_finite, as_non_negative, as_vector, refuse
from pymc_mrf.domains.partition import MAX_CELLS, Partition


class Grid(Graph):
    """A lattice of rectangles. Cell `(i, j)`, the ith along x, is region `i * ny + j`.

    An edge weighs the length of the shared border over the distance between the centres, so that
    the weighted sum of squared differences approximates the integral of the squared gradient.

    Parameters
    ----------
    x_cells, y_cells : Partition or array_like
        The cells along each axis, or their edges. They must be finite.

    Examples
    --------
    >>> grid = Grid([0, 1, 3], [0, 1, 2, 3])
    >>> grid.count([[0.5, 2.5], [2, 0], [3, 1]]).reshape(grid.shape)
    array([[0, 0, 1],
           [2, 0, 0]])
    """

    def __init__(self, x_cells: Partition | ArrayLike, y_cells: Partition | ArrayLike) -> None:
        x, y = self.x_cells, self.y_cells = _axis(x_cells, "x_cells"), _axis(y_cells, "y_cells")
        self.shape = len(x), len(y)
        if len(x) * len(y) > MAX_CELLS:
            raise ValueError(f"A grid may have {MAX_CELLS:,} cells; got {len(x)} x {len(y)}.")
        along_x = sparse.kron(_steps(x), sparse.diags_array(y.widths), "csr")
        along_y = sparse.kron(sparse.diags_array(x.widths), _steps(y), "csr")
        super().__init__(along_x + along_y, areas=np.outer(x.widths, y.widths).ravel())

    def __repr__(self) -> str:
        spans = (f"[{c.edges[0]:g}, {c.edges[-1]:g}]" for c in (self.x_cells, self.y_cells))
        return f"<Grid of {self.shape[0]} x {self.shape[1]} cells on {' x '.join(spans)}>"

    @property
    def centres(self) -> np.ndarray:
        """A row (x, y) for each cell."""
        axes = np.meshgrid(self.x_cells.centres, self.y_cells.centres, indexing="ij")
        return np.stack(axes, axis=-1).reshape(-1, 2)

    def locate(self, points: ArrayLike, name: str = "points") -> np.ndarray:
        """Return the index of the cell that holds each row (x, y)."""
        cell = []
        axes = zip(as_points(points, name).T, (self.x_cells, self.y_cells), "xy", strict=True)
        for values, cells, axis in axes:
            outside = (values < cells.edges[0]) | (values > cells.edges[-1])
            refuse(outside, values, f"{axis} in {name}", f"outside {self}", "Widen its limits.")
            cell.append(cells.geometry.locate(values))
        return np.asarray(cell[0] * self.shape[1] + cell[1])

    def count(self, points: ArrayLike, weights: ArrayLike | None = None) -> np.ndarray:
        """Return the number of points in each cell, or the sum of their `weights`, as a vector."""
        cell = self.locate(points)
        if weights is not None:
            weights = as_vector(as_non_negative(weights, "weights"), "weights")
            if weights.size != cell.size:
                raise ValueError(f"There are {weights.size} weights for {cell.size} points.")
        return np.bincount(cell, weights, minlength=len(self))


def as_points(data: Any, name: str = "points") -> np.ndarray:
    """Return finite points as rows (x, y)."""
    points = as_finite(data, name)
    if points.size and (points.ndim != 2 or points.shape[1] != 2):
        raise ValueError(
            f"{name} needs a row (x, y) for each point; got shape {points.shape}. "
            "Write np.column_stack([x, y])."
        )
    return points.reshape(-1, 2)


def _axis(given: Partition | ArrayLike, name: str) -> Partition:
    cells = given if isinstance(given, Partition) else Partition(given)
    refuse(np.isinf(cells.edges), cells.edges, name, "infinite", "A grid has finite cells only.")
    return cells


def _steps(cells: Partition) -> Any:
    return sparse.diags_array(1 / np.diff(cells.centres), offsets=1, shape=(len(cells),) * 2)

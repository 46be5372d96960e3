"""The shape of a density within its cells: flat, or an exponential tail in an infinite cell.

The formulas take their array library as `xp`, so NumPy and PyTensor run the same ones.
"""

from typing import Any, NamedTuple

import numpy as np


class Geometry(NamedTuple):
    """One entry per cell in each field."""

    lower: Any
    upper: Any
    last_value: Any
    """The greatest float that belongs to the cell, which settles who owns an edge."""
    scale: Any
    """The width, or the mean distance into the tail for an infinite cell."""

    @classmethod
    def unpack(cls, matrix: Any) -> "Geometry":
        """Return the geometry whose fields are the rows of an array or tensor."""
        return cls(*(matrix[row] for row in range(len(cls._fields))))

    def locate(self, x: Any, xp: Any = np) -> Any:
        """Return the cell of each value, or the nearer end cell for one outside."""
        return xp.searchsorted(self.last_value[:-1], x)

    def ends(self, lower: Any, upper: Any, xp: Any = np) -> tuple[Any, Any]:
        """Return the first and last cells that each interval overlaps."""
        first = xp.searchsorted(self.upper[:-1], lower, side="right")
        return first, xp.maximum(xp.searchsorted(self.upper[:-1], upper), first)

    def log_shape(self, cell: Any, x: Any, xp: Any = np) -> Any:
        """Return the log density at `x`, given that the value lies in `cell`."""
        return -self._depth(cell, x, x, xp) - xp.log(self.scale[cell])

    def share(self, cell: Any, lower: Any, upper: Any, xp: Any = np) -> Any:
        """Return the part of the mass of `cell` that lies between `lower` and `upper`."""
        lower = xp.maximum(lower, self.lower[cell])
        upper = xp.minimum(upper, self.upper[cell])
        length = xp.maximum(upper - lower, 0) / self.scale[cell]
        in_tail = xp.exp(-self._depth(cell, lower, upper, xp)) * -xp.expm1(-length)
        return xp.where(xp.isinf(self.upper[cell] - self.lower[cell]), in_tail, length)

    def quantile(self, cell: Any, lower: Any, upper: Any, u: Any, xp: Any = np) -> Any:
        """Map uniform `u` to values in the part of `cell` between `lower` and `upper`."""
        lower = xp.maximum(lower, self.lower[cell])
        upper = xp.minimum(upper, self.upper[cell])
        scale = self.scale[cell]
        excess = -scale * xp.log1p(u * xp.expm1((lower - upper) / scale))
        flat = u * xp.minimum(upper - lower, scale)
        inner = lower + xp.where(xp.isinf(self.upper[cell]), excess, flat)
        return xp.where(xp.isinf(self.lower[cell]), upper - excess, inner)

    def _depth(self, cell: Any, lower: Any, upper: Any, xp: Any) -> Any:
        """How many tail scales into an infinite cell an interval begins."""
        edge = xp.where(xp.isinf(self.lower[cell]), self.upper[cell], self.lower[cell])
        left = xp.where(xp.isinf(self.lower[cell]), edge - upper, 0)
        right = xp.where(xp.isinf(self.upper[cell]), lower - edge, 0)
        return (left + right) / self.scale[cell]

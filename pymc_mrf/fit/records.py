"""Data of every kind, as weighted rows."""

from typing import Any, NamedTuple

import numpy as np

from pymc_mrf.report.observations import Observations

Bounds = tuple[float, float]


class Records(NamedTuple):
    """Each row says that a value lies in `(lower, upper]`, or equals both."""

    lower: np.ndarray
    upper: np.ndarray
    least: np.ndarray
    most: np.ndarray
    """Values outside `(least, most)` would not have been recorded."""
    rounding: np.ndarray
    """The step to which an exact value was rounded, until `unrounded` applies it."""
    weight: np.ndarray
    """What the row counts for in the likelihood."""
    ties: np.ndarray
    """How many observations the row stands for, whatever their survey weights."""

    @classmethod
    def of(cls, lower: Any, upper: Any, **columns: Any) -> "Records":
        """Return rows from columns that may be scalars or left out."""
        defaults = {"least": -np.inf, "most": np.inf, "rounding": 0, "weight": 1, "ties": 1}
        table = np.broadcast_arrays(lower, upper, *(defaults | columns).values())
        return cls(*np.array(table, dtype=float))

    @property
    def exact(self) -> np.ndarray:
        return np.asarray(self.lower == self.upper)

    def observations(self) -> Observations:
        return Observations(self.lower, self.upper, self.weight, self.least, self.most)

    def take(self, rows: np.ndarray) -> "Records":
        return Records(*(column[rows] for column in self))

    def join(self, other: "Records") -> "Records":
        return Records(*map(np.concatenate, zip(self, other, strict=True)))

    def scaled(self, factor: float) -> "Records":
        return self._replace(weight=self.weight * factor)

    def merged(self) -> "Records":
        """Return the distinct rows that have any weight, in order."""
        used = self.take(self.weight > 0)
        *keys, weight, ties = used.take(np.lexsort(used[4::-1]))
        first = np.arange(weight.size) == 0
        for key in keys:
            first[1:] |= key[1:] != key[:-1]
        totals = [np.bincount(first.cumsum() - 1, column) * 1.0 for column in (weight, ties)]
        return Records(*(key[first] for key in keys), *totals)

    def unrounded(self) -> "Records":
        """Replace each rounded value by the interval that it stands for."""
        half = np.where(self.exact, self.rounding / 2, 0)
        return self._replace(lower=self.lower - half, upper=self.upper + half, rounding=0 * half)

    def within(self, support: Bounds) -> "Records":
        """Cut each interval down to where a value could have been recorded."""
        least, most = np.maximum(self.least, support[0]), np.minimum(self.most, support[1])
        return self._replace(
            lower=np.maximum(self.lower, least), upper=np.minimum(self.upper, most)
        )

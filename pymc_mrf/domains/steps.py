"""Many step functions on one window."""

from typing import Any, NamedTuple, Self

import numpy as np


class StepFunctions(NamedTuple):
    """A row for each function. A step includes its right end."""

    window: tuple[float, float]
    k: np.ndarray
    positions: np.ndarray
    """Infinite after the first k."""
    heights: np.ndarray

    @classmethod
    def of(cls, window: tuple[float, float], k: Any, positions: Any, heights: Any) -> Self:
        """Flatten padded arrays with any leading dimensions."""
        k = np.ravel(k)
        positions = np.reshape(positions, (k.size, -1))[:, : k.max()]
        positions = np.where(np.arange(k.max()) < k[:, None], positions, np.inf)
        return cls(window, k, positions, np.reshape(heights, (k.size, -1)))

    def changes_before(self, times: np.ndarray) -> np.ndarray:
        """Return how many changes precede each time, as an array (function, time)."""
        index = np.zeros((self.k.size, times.size), np.int16)
        for column in self.positions.T:
            index += column[:, None] < times
        return index

    def at(self, times: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.heights, self.changes_before(times), axis=1)

    def cumulative(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of one function's steps, and its integral up to each."""
        k = self.k[row]
        ends = np.r_[self.window[0], self.positions[row, :k], self.window[1]]
        return ends, np.r_[0, np.cumsum(np.diff(ends) * self.heights[row, : k + 1])]

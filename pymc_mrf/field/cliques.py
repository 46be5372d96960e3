"""Users' own terms in the Hammersley-Clifford form of the prior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs


@dataclass(frozen=True)
class Clique:
    """A term added to the log prior for every window of `size` neighbouring finite cells.

    Parameters
    ----------
    potential : callable
        Takes the log densities g of the window's cells, left to right, and returns the term,
        in elementwise PyTensor operations.
    size : int
        The number of cells in a window.

    Examples
    --------
    >>> total_variation = Clique(lambda left, right: -5 * abs(right - left), size=2)
    """

    potential: Callable[..., Any]
    size: int

    def __post_init__(self) -> None:
        if not isinstance(self.size, int | np.integer) or self.size < 1:
            raise ValueError(f"A clique's size must be a positive integer; got {self.size!r}.")
        window = [pt.vector() for _ in range(self.size)]
        term = pt.as_tensor(self.potential(*window))
        if term.ndim != 1:
            raise ValueError(
                "A clique's potential must work elementwise, giving one value for each window; "
                f"it turned vectors into {term.ndim} dimensions."
            )
        if any(v not in window and not isinstance(v, Constant) for v in graph_inputs([term])):
            raise ValueError(
                "A clique's potential may hold fixed numbers only. A random variable or pm.Data "
                "in it would change the prior's normalising constant, which is not known."
            )

    def total(self, log_density: Any, starts: np.ndarray) -> Any:
        """Sum the potential over the windows that begin at the cells marked in `starts`."""
        first = np.flatnonzero(starts)
        return pt.sum(self.potential(*(log_density[..., first + j] for j in range(self.size))), -1)

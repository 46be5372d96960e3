"""The support and the cells of a fit, from whichever of its arguments imply them."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from pymc_mrf.domains.inputs import as_bounds, as_sample, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.field.constraints import Constraint, Decreasing, Increasing
from pymc_mrf.fit.canvas import Canvas, canvas_on, choose_canvas
from pymc_mrf.fit.reading import bracket_edges
from pymc_mrf.fit.records import Bounds, Records
from pymc_mrf.fit.stand_ins import stand_ins

FEWEST_CELLS, MOST_CELLS = 4, 20_000


class Setting(NamedTuple):
    """What is known without the data."""

    support: Bounds
    cells: Partition | None
    n_cells: int | None
    guess: Any
    constraints: tuple[Constraint, ...]
    atoms: np.ndarray

    @classmethod
    def read(
        cls,
        support: Any,
        cells: Any,
        guess: Any,
        constraints: tuple[Constraint, ...],
        point_masses: Any,
        brackets: Any,
    ) -> Self:
        partition, n_cells = _read_cells(cells)
        bounds = _read_support(support, partition, brackets, guess)
        atoms = _read_atoms(point_masses, brackets, bounds)
        return cls(bounds, partition, n_cells, guess, constraints, atoms)

    def breadth(self) -> float:
        """Return the length of the stretch in which values are expected, or zero if unknown."""
        if self.cells is not None:
            return float(self.cells.widths[self.cells.finite].sum())
        ends = self.support if self.guess is None else self._guessed_values()
        return float(np.nan_to_num(np.ptp(ends), posinf=0))

    def _guessed_values(self) -> np.ndarray:
        quantile = self.guess.ppf if hasattr(self.guess, "ppf") else self.guess.icdf
        lower, upper = self.guess.cdf(np.array(self.support))
        return np.asarray(quantile(np.linspace(lower, upper, 202)[1:-1]))

    def canvas(self, records: Records, mean: float | None) -> Canvas:
        """Return the user's cells, or cells that suit the data, the guess or a finite support."""
        if self.cells is not None:
            return canvas_on(self.cells)
        values, weights = stand_ins(records, self.support, mean)
        if values.size < 2 and self.guess is not None:
            values = np.union1d(values, self._guessed_values())
            weights = np.ones(values.size)
        if values.size < 2 and not np.isfinite(self.support).all():
            found = f"All the values equal {values[0]:g}" if values.size else "There are no data"
            raise ValueError(
                f"{found}, so the density has no scale. Give a support with two finite ends, "
                "cells, or a guess."
            )
        if values.size < 2:
            values, weights = np.linspace(*self.support, 5)[1:-1], np.ones(3)
        return choose_canvas(values, weights, self.support, self.n_cells, self._may_vanish())

    def _may_vanish(self) -> tuple[bool, bool]:
        """Return whether the constraints let the density fall to zero at each end."""
        (first, last), below, above = self.support, True, True
        for shape in self.constraints:
            lower, upper = as_bounds((shape.lower, shape.upper), "interval")
            below &= not (isinstance(shape, Decreasing) and lower <= first)
            above &= not (isinstance(shape, Increasing) and upper >= last)
        return below, above


def _read_cells(cells: Any) -> tuple[Partition | None, int | None]:
    """Return the partition or else the number of cells, if the user has chosen either."""
    if cells is None:
        return None, None
    if np.ndim(cells) == 0 and not isinstance(cells, Partition):
        if not (isinstance(cells, Integral) and FEWEST_CELLS <= int(cells) <= MOST_CELLS):
            raise ValueError(
                f"cells must be a Partition, its edges, or a whole number from {FEWEST_CELLS} to "
                f"{MOST_CELLS:,}; got {cells!r}."
            )
        return None, int(cells)
    partition = cells if isinstance(cells, Partition) else Partition(cells)
    if not 3 <= partition.finite.sum() <= MOST_CELLS:
        raise ValueError(f"cells must have 3 to {MOST_CELLS:,} finite cells; got {partition}.")
    return partition, None


def _read_support(support: Any, cells: Partition | None, brackets: Any, guess: Any) -> Bounds:
    """Return the support as stated, or else that of the cells, the brackets or the guess."""
    stated = as_bounds(support, "support")
    if cells is not None:
        ends = as_bounds(cells.edges[[0, -1]], "cells")
        if support is not None and stated != ends:
            raise ValueError(f"support is {stated}, but the cells span {ends}. Give only cells.")
        return ends
    if guess is not None and not hasattr(guess, "cdf"):
        raise ValueError("guess must be a SciPy distribution, unless cells gives the edges.")
    if support is None and brackets is not None:
        stated = as_bounds(bracket_edges(brackets)[[0, -1]], "brackets")
    if guess is None:
        return stated
    lower, upper = as_bounds(guess.support(), "the support of guess")
    if support is None:
        return max(lower, stated[0]), min(upper, stated[1])
    if lower > stated[0] or upper < stated[1]:
        raise ValueError(
            f"guess has no mass outside {lower, upper}, but support is {stated}. Narrow the "
            "support, or widen the guess."
        )
    return stated


def _read_atoms(point_masses: Any, brackets: Any, support: Bounds) -> np.ndarray:
    places = as_sample(() if point_masses is None else point_masses, "point_masses")
    outside = (places < support[0]) | (places > support[1])
    refuse(outside, places, "point_masses", f"outside the support {support}")
    edges = np.zeros(1) if brackets is None else bracket_edges(brackets)
    return np.union1d(places, edges[1:][edges[1:] == edges[:-1]])

"""Hard constraints on the shape of the density."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pymc_mrf.domains.inputs import as_bounds
from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock
from pymc_mrf.field.contrasts import apply, apply_padded, difference, windows
from pymc_mrf.field.moves.state import Stencil
from pymc_mrf.mcmc.banded import WIDTH


@dataclass(frozen=True)
class Constraint:
    """A shape that the density has on the finite cells that overlap `(lower, upper)`.

    In a fit to dates or time spans, the ends are such as well.
    """

    lower: Any = None
    upper: Any = None

    def __post_init__(self) -> None:
        clock, ends = Clock.of([self.lower, self.upper]), (self.lower, self.upper)
        numbers = ends if clock.kind == "number" else self._ends_on(clock)
        as_bounds(numbers, f"The interval of {type(self).__name__}")

    def on(self, clock: Clock) -> Self:
        """Return the constraint with its ends as the clock's numbers."""
        lower, upper = self._ends_on(clock)
        return self if lower is upper is None else replace(self, lower=lower, upper=upper)

    def _ends_on(self, clock: Clock) -> list[float | None]:
        ends, name = (self.lower, self.upper), f"The interval of {type(self).__name__}"
        return [None if end is None else float(clock.numbers(end, name)) for end in ends]

    def binds(self, cells: Partition, order: int) -> np.ndarray:
        """Return the cells at which a constrained contrast of this order starts."""
        lower, upper = as_bounds((self.lower, self.upper), "interval")
        # The tolerance keeps an edge such as 20.000000000000004 from pulling in one more cell.
        inside = cells.geometry.share(np.arange(len(cells)), lower, upper) > 1e-9
        starts = windows(inside & cells.finite, order + 1)
        if not starts.any():
            raise ValueError(
                f"{self} covers fewer than {order + 1} finite cells of {cells}, so it would "
                "have no effect. Widen it, or refine the cells."
            )
        return starts


class Increasing(Constraint):
    """The density does not fall, everywhere or between `lower` and `upper`."""


class Decreasing(Constraint):
    """The density does not rise, everywhere or between `lower` and `upper`."""


class LogConcave(Constraint):
    """The log density is concave, everywhere or between `lower` and `upper`."""


@dataclass(frozen=True, init=False, repr=False)
class Unimodal(Constraint):
    """The density rises to a single mode, whose place is unknown, and then falls."""

    def __init__(self) -> None:
        super().__init__()

    def __repr__(self) -> str:
        return "Unimodal()"


def as_constraints(given: Any, clock: Clock | None = None) -> tuple[Constraint, ...]:
    """Return one constraint, or several, as a tuple."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    constraints = tuple(given) if several else () if given is None else (given,)
    for constraint in constraints:
        if not isinstance(constraint, Increasing | Decreasing | LogConcave | Unimodal):
            raise TypeError(
                "A constraint must be one of Increasing(), Decreasing(), LogConcave() and "
                f"Unimodal(), with its parentheses; got {constraint!r}."
            )
    if clock is None or clock.kind == "number":
        return constraints
    return tuple(constraint.on(clock) for constraint in constraints)


class Walls:
    """Constraints, as contrasts of the log intensity that must not be negative."""

    def __init__(self, cells: Partition, constraints: tuple[Constraint, ...]) -> None:
        self.cells, self.constraints = cells, constraints
        self.rising, self.falling = self._union(Increasing, 1), self._union(Decreasing, 1)
        self.concave, self.single_peak = self._union(LogConcave, 2), self._union(Unimodal, 1)
        self.unimodal = bool(self.single_peak.any())
        widths = cells.geometry.scale
        signs = [(1, self.rising * 1.0 - self.falling), (2, self.concave), (1, self.single_peak)]
        signs = [(order, sign) for order, sign in signs if sign.any()]
        self.orders = [order for order, _ in signs]
        rows = np.array([-difference(widths, order) * sign for order, sign in signs])
        rows = rows.reshape(-1, WIDTH, len(cells))
        self.stencil = Stencil(rows, -apply_padded(rows, np.log(widths)), rows.any(axis=1) * 1.0)
        if constraints:
            self.interior()

    def __bool__(self) -> bool:
        return bool(self.constraints)

    def slack(self, nu: np.ndarray) -> np.ndarray:
        return apply_padded(self.stencil.rows, nu) + self.stencil.offset

    def hold(self, nu: Any, xp: Any) -> Any:
        """Return whether the field satisfies every constraint, up to rounding error."""
        holds = np.array(True)
        for t, order in enumerate(self.orders):
            slack = apply(self.stencil.rows[t], nu, order) + self.stencil.offset[t, :-order]
            broken = slack < -1e-12
            if self.unimodal and t == len(self.orders) - 1:
                broken = (xp.cumsum(broken, axis=-1) > 0) & (slack > 1e-12)
            holds = holds & ~xp.any(broken, axis=-1)
        return holds

    def interior(self, peak: int | None = None) -> np.ndarray:
        """Return a log intensity strictly within the walls, highest near the cell `peak`.

        Along a log-concave run the slopes fall, so its rising ones must come before its falling
        ones. A parabola that turns between the two then satisfies all of them.
        """
        widths = self.cells.geometry.scale
        gaps = (widths[:-1] + widths[1:]) / 2
        rising, falling, index = self.rising[:-1], self.falling[:-1], np.arange(gaps.size)
        turn = (widths.size // 2 if peak is None else peak) - 0.5
        if self.unimodal:
            turn = self._turning_point(index, rising, falling, turn)
            rising, falling = index < turn, index > turn
        steps = np.zeros(gaps.size)
        for run in np.split(index, np.flatnonzero(~self.concave[: gaps.size - 1]) + 1):
            place = np.cumsum(gaps[run]) / gaps[run].sum()
            turns = self._turning_point(run, rising, falling, turn)
            top = np.interp(turns, [run[0] - 1, *run, run[-1] + 1], [0, *place, 2])
            steps[run] = (top - place) * gaps[run] / gaps[run].sum()
        shape = np.concatenate([[0], np.cumsum(steps)])
        return np.log(widths) + shape / np.ptp(shape)

    def _turning_point(
        self, run: np.ndarray, rising: np.ndarray, falling: np.ndarray, wanted: float
    ) -> float:
        last_rise = run[rising[run]].max(initial=run[0] - 1)
        first_fall = run[falling[run]].min(initial=run[-1] + 1)
        if last_rise >= first_fall:
            edges = self.cells.edges
            raise ValueError(
                f"The constraints {list(self.constraints)} are contradictory: only a flat density "
                f"obeys them if it falls at {edges[first_fall + 1]:g} and rises at "
                f"{edges[last_rise + 1]:g}."
            )
        return float(np.clip(wanted, last_rise + 0.5, first_fall - 0.5))

    def _union(self, kind: type[Constraint], order: int) -> np.ndarray:
        starts = [c.binds(self.cells, order) for c in self.constraints if isinstance(c, kind)]
        return np.any([np.zeros(len(self.cells), bool), *starts], axis=0)

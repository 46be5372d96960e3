"""The two forms of survival data: a row for each subject, and a table of deaths and exposures."""

from typing import Any, NamedTuple, Self

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_mrf.domains.inputs import as_sample, as_vector, refuse
from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock
from pymc_mrf.field.counts import PoissonCounts
from pymc_mrf.field.hazards import CellHazard, as_event_flags
from pymc_mrf.fit.line_cells import Axis, Steps, read_cells, spread_edges
from pymc_mrf.fit.line_model import Covariates, column
from pymc_mrf.report.line import Shown

CRUDE_BINS = 12
TAIL_EVENTS = 10
MAX_SHOWN = 1000


class Subjects(NamedTuple):
    """Spells at risk, each ending in an event or in censoring."""

    clock: Clock
    cells: Partition
    axis: Axis
    entry: np.ndarray
    exit: np.ndarray
    events: np.ndarray
    covariates: Covariates
    shown: Shown
    notes: tuple[str, ...]
    breaks: tuple[float, ...] = ()

    @classmethod
    def read(
        cls,
        durations: Any,
        event_observed: Any,
        entry: Any,
        covariates: Any,
        cells: Any,
        adaptive: bool,
    ) -> Self:
        clock, start, end, events = _read_spells(durations, event_observed, entry)
        named, cells = Covariates.read(covariates, end.size), read_cells(cells, clock, adaptive)
        end, notes = _from_completed_units(start, end, events)
        died = end[events & (end > 0)]
        # Hazards change fastest near time zero, where a Weibull's is a power of the time.
        offset = float(np.quantile(died, 0.2)) if died.size else end.max()

        def axis(t: np.ndarray) -> np.ndarray:
            return np.asarray(np.log1p(t / offset))

        shown = {} if named.means else _kaplan_meier(start, end, events)
        if isinstance(cells, Partition):
            cells.require_inside(end, "durations")
            cells.require_inside(start, "entry")
            refuse(cells.edges < 0, cells.edges, "the edges of cells", "negative")
        else:
            steps = Steps.before(end[events], start.min())
            edges = spread_edges(start.min(), end.max(), cells, end[events], axis)
            if (snapped := steps.snap(edges)).size > 3:
                edges = snapped
                end = np.where(events, np.maximum(steps.middles(end), (start + end) / 2), end)
            cells = Partition(edges)
        if not named.means:
            shown["hazard"] = _crude_rates(cells, start, end, events)
        return cls(clock, cells, axis, start, end, events, named, shown, notes)

    @property
    def rate(self) -> float:
        return float((self.events.sum() + 0.5) / np.sum(self.exit - self.entry))

    @property
    def last_events(self) -> float:
        """When the stretch begins that holds the last few events."""
        return float(np.sort([self.entry.min(), *self.exit[self.events]])[-TAIL_EVENTS:][0])

    def describe(self) -> str:
        return f"{self.exit.size:,} rows, {self.events.sum():,} events"

    def observe(self, nu: TensorVariable) -> None:
        rows = {"event_observed": self.events, "entry": self.entry, "observed": self.exit}
        CellHazard("durations", nu, self.cells, log_risk=self.covariates.effect(), **rows)


class LifeTable(NamedTuple):
    """Deaths in brackets of age, with the time at risk in each cell."""

    cells: Partition
    brackets: Partition
    deaths: np.ndarray
    exposure: np.ndarray
    shown: Shown
    notes: tuple[str, ...]
    clock: Clock = Clock()
    axis: Axis = np.asarray
    covariates: Covariates = Covariates(np.zeros((0, 0)), {})

    @classmethod
    def read(cls, brackets: Any, deaths: Any, exposure: Any, cells: Any) -> Self:
        brackets = _as_partition(brackets)
        if cells is not None and not (isinstance(cells, Partition) or np.ndim(cells)):
            raise ValueError(f"With brackets, cells must be the edges of exposure; got {cells!r}.")
        cells = brackets if cells is None else _as_partition(cells)
        deaths = column(deaths, "deaths", len(brackets))
        exposure = column(exposure, "exposure", len(cells))
        for name, values in (("deaths", deaths), ("exposure", exposure)):
            refuse(values < 0, values, name, "negative")
        if np.isinf(cells.edges[0]) or not exposure.any():
            raise ValueError("A table needs a finite first edge, and some positive exposure.")
        at_risk = cells.shares(brackets.edges[:-1], brackets.edges[1:]) @ exposure
        refuse((deaths > 0) & (at_risk == 0), deaths, "deaths", "positive with no exposure")
        notes = ("Fractional deaths were rounded to whole ones.",) * bool(np.any(deaths % 1))
        seen = at_risk > 0
        shown = {"hazard": (brackets.centres[seen], deaths[seen] / at_risk[seen])}
        return cls(cells, brackets, np.round(deaths), exposure, shown, notes)

    @property
    def rate(self) -> float:
        return float((self.deaths.sum() + 0.5) / self.exposure.sum())

    @property
    def last_events(self) -> float:
        enough = int(np.sum(self.deaths[::-1].cumsum() >= TAIL_EVENTS))
        return float(self.brackets.edges[max(enough - 1, 0)])

    @property
    def breaks(self) -> tuple[float, ...]:
        """Set infancy apart: smoothing over so sharp a fall would roughen all other ages."""
        edges, rates = self.cells.edges, self.shown["hazard"][1]
        begins = edges.size > 5 and edges[0] == 0 and edges[1] == self.brackets.edges[1]
        return (edges[1],) if begins and rates.size > 1 and rates[0] > 3 * rates[1] else ()

    def describe(self) -> str:
        return f"{self.deaths.sum():,.0f} deaths in {len(self.brackets)} brackets"

    def observe(self, nu: TensorVariable) -> None:
        brackets = None if self.brackets is self.cells else self.brackets
        exposure = self.exposure / self.cells.geometry.scale
        PoissonCounts("deaths", nu, self.cells, brackets, exposure=exposure, observed=self.deaths)


def _as_partition(given: Any) -> Partition:
    return given if isinstance(given, Partition) else Partition(given, closed="left")


def _read_spells(
    durations: Any, event_observed: Any, entry: Any
) -> tuple[Clock, np.ndarray, np.ndarray, np.ndarray]:
    clock = Clock.of(durations)
    if clock.kind == "date":
        raise TypeError("durations holds dates. Subtract from each the date on which it began.")
    end = as_vector(clock.numbers(durations, "durations"), "durations")
    if not end.size:
        raise ValueError("durations is empty.")
    events = as_event_flags(column(event_observed, "event_observed", end.size, 1)) > 0
    start = column(None if entry is None else clock.numbers(entry, "entry"), "entry", end.size, 0)
    refuse(end < 0, end, "durations", "negative")
    refuse(start < 0, start, "entry", "negative")
    remedy = "Measure both from the same origin."
    refuse(end < start, as_sample(end), "durations", "before their entry", remedy)
    if np.all(end == start):
        raise ValueError("No row was at risk for any time: all durations equal their entry.")
    return clock, start, end, events


def _from_completed_units(
    start: np.ndarray, end: np.ndarray, events: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Several events with no time at risk show that the times were rounded down."""
    distinct = np.unique([*start[end == start], *end])
    if np.sum(events & (end == start)) < 2 or distinct.size < 2:
        return end, ()
    step = np.diff(distinct).min()
    note = f"Some events took no time, so durations were read as completed steps of {step:g}."
    return end + np.where(events, step, step / 2), (note,)


def _kaplan_meier(start: np.ndarray, end: np.ndarray, events: np.ndarray) -> dict[str, Any]:
    """Return the product-limit and Nelson-Aalen estimates, as steps."""
    times, deaths = np.unique(end[events], return_counts=True)
    at_risk = np.searchsorted(np.sort(start), times) - np.searchsorted(np.sort(end), times)
    shares = np.append(0, deaths / np.maximum(at_risk, deaths))
    kept = slice(None, None, times.size // MAX_SHOWN + 1)
    edges = np.append(np.append(start.min(), times)[kept], end.max())
    return {
        "survival": (edges, np.cumprod(1 - shares)[kept]),
        "cumulative_hazard": (edges, np.cumsum(shares)[kept]),
    }


def _crude_rates(
    cells: Partition, start: np.ndarray, end: np.ndarray, events: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.linspace(0, len(cells), CRUDE_BINS + 1).astype(int)
    bins = Partition(np.unique(np.minimum(cells.edges[chosen], end.max())), closed=cells.closed)
    lived = np.diff([np.sum(np.clip(edge, start, end)) for edge in bins.edges])
    return bins.edges, bins.count(end[events]) / np.where(lived > 0, lived, np.nan)

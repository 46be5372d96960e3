"""`fit_intensity`: the rate of events in time, or of points in the plane."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_mrf.domains.columns import MAX_ROWS, check_columns, name_of
from pymc_mrf.domains.partition import Partition
from pymc_mrf.domains.times import Clock, read_events
from pymc_mrf.field.constraints import Constraint, as_constraints
from pymc_mrf.field.counts import PoissonCounts
from pymc_mrf.fit.line_cells import Steps, read_cells, spread_edges
from pymc_mrf.fit.line_model import Covariates, curve_series, smooth_field
from pymc_mrf.fit.sampling import converge, read_options
from pymc_mrf.report.intensity import IntensityFit
from pymc_mrf.report.line import Shown
from pymc_mrf.report.line_draws import named

if TYPE_CHECKING:
    from pymc_mrf.report.planar import PlanarIntensityFit

MAX_SHOWN = 1000


def fit_intensity(
    events: Any,
    window: Any,
    *,
    constraints: Sequence[Constraint] | Constraint = (),
    adaptive: bool | None = None,
    cells: Any = None,
    label: Any = None,
    draws: int = 1000,
    tune: int | None = None,
    chains: int = 4,
    cores: int = 1,
    random_seed: Any = None,
    progressbar: bool = False,
) -> "IntensityFit | PlanarIntensityFit":
    """Estimate the intensity of a Poisson process, with its uncertainty.

    Parameters
    ----------
    events : array_like
        Times, as numbers, dates or time spans; or two columns for points in the plane.
    window : (start, end), or a pair of such for the plane
        Where events would have been recorded, ends included.
    constraints : sequence of Increasing, Decreasing, LogConcave and Unimodal
        Shapes that an intensity in time is known to have.
    adaptive : bool, optional
        Let an intensity bend sharply in a few places. By default it may under constraints.
    cells : optional
        How many cells to choose. In time it may also be a `Partition` of the window or its edges,
        and in the plane a `Grid`.
    label : optional
        The name of the axis, or a pair of names, by default those of `events`.
    draws, tune, chains, cores, random_seed, progressbar
        Passed to `pm.sample`.

    Examples
    --------
    >>> times = np.random.default_rng(1).uniform(0, 100, size=400)
    >>> print(f"{fit_intensity(times, (0, 100), random_seed=1).intensity(50):.0f}")
    4
    """
    options = read_options(draws, tune, chains, cores, random_seed, progressbar)
    check_columns(MAX_ROWS, events=events)
    if np.shape(events)[1:] == (2,) or np.shape(window) == (2, 2):
        if as_constraints(constraints) or adaptive:
            raise ValueError("constraints and adaptive are for event times, not planar points.")
        from pymc_mrf.fit.planar import fit_planar_intensity

        return fit_planar_intensity(events, window, cells=cells, label=label, options=options)

    adaptive = bool(constraints) if adaptive is None else adaptive
    clock, times, ends = read_events(events, window, "events")
    cells, counts, notes = _count(times, ends, read_cells(cells, clock, adaptive), clock)
    level = np.log((times.size + 0.5) / np.ptp(cells.edges))
    with Covariates.read(None, 1).model(cells) as model:
        nu = smooth_field(cells, level, as_constraints(constraints, clock), adaptive)
        PoissonCounts("counts", nu, observed=counts, dims="cell")
    idata, warned = converge(model, options, curve_series)
    parts = idata, model, cells, clock, _shown(times, cells, counts), notes + warned
    name = name_of(events, label, "date" if clock.kind == "date" else "time")
    return IntensityFit._of(*parts, {}, label=name, data=f"{times.size:,} events")


def _count(
    times: np.ndarray, window: tuple[float, float], cells: Partition | int, clock: Clock
) -> tuple[Partition, np.ndarray, list[str]]:
    """Return the cells, the events in each, and notes.

    Tied times stand for the steps that they begin, as dates do, unless the window's ends show
    that they close them. If both its ends are such times, the last step is added to it.
    """
    (start, end), notes = window, list[str]()
    if isinstance(cells, Partition):
        if not np.allclose(cells.edges[[0, -1]], window, rtol=0, atol=1e-9 * (end - start)):
            raise ValueError(f"cells must span the window exactly; got {cells} for {window}.")
        return cells, cells.count(np.clip(times, *cells.edges[[0, -1]])), notes
    distinct, ends_in_tie = np.unique(times), np.sum(times == end) > 1
    sign = 1 if ends_in_tie and start not in distinct and clock.kind != "date" else -1
    if ends_in_tie and sign < 0 and distinct.size > 1:
        end += np.diff(distinct).min()
        notes = [
            f"The window's last step holds events, so it counts whole, to {named(clock, end)}."
        ]
    first, last = sorted([sign * start, sign * end])
    steps = Steps.before(sign * times, first)
    edges = spread_edges(first, last, cells, sign * times)
    if (snapped := steps.snap(edges)).size > 3:
        edges, times = snapped, sign * steps.middles(sign * times)
    cells = Partition(np.sort(sign * edges) + 0.0, closed="left" if sign < 0 else "right")
    return cells, cells.count(times), notes


def _shown(times: np.ndarray, cells: Partition, counts: np.ndarray) -> Shown:
    """Return a histogram of the events, and their running number."""
    bins = int(np.clip(2 * times.size ** (1 / 3), 4, 60))
    chosen = np.unique(np.linspace(0, len(cells), bins + 1).astype(int))
    edges, kept = cells.edges[chosen], slice(None, None, times.size // MAX_SHOWN + 1)
    places = np.append(np.append(edges[0], np.sort(times))[kept], edges[-1])
    return {
        "intensity": (edges, np.add.reduceat(counts, chosen[:-1]) / np.diff(edges)),
        "cumulative": (places, np.arange(times.size + 1.0)[kept]),
    }

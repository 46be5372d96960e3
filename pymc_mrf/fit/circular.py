"""`fit_density` on a circle."""

from typing import Any

import numpy as np

from pymc_mrf.domains import hats
from pymc_mrf.domains.columns import name_of
from pymc_mrf.domains.graph import Graph
from pymc_mrf.domains.inputs import as_finite, as_sample
from pymc_mrf.fit.charting import circle_chart
from pymc_mrf.fit.lattice import TrendPrior, lattice_shape
from pymc_mrf.fit.unrounding import in_sorted_rows, rounding_notes, steps_of, unrounded
from pymc_mrf.report.circular import CircularFit

SHAPE = (192,)
LOG_PRECISION = (0.0, 3.0)
TREND_SD = 2.0


def fit_circular(
    x: Any,
    period: Any,
    *,
    cells: Any,
    frequencies: Any,
    rounding: Any,
    label: Any,
    options: dict[str, Any],
) -> CircularFit:
    turn, angles = as_finite(period, "period"), as_sample(x, "x")
    if turn.ndim or turn <= 0 or isinstance(period, bool):
        raise ValueError(f"period must be the length of one turn, such as 360; got {period!r}.")
    period, shape = float(turn), lattice_shape(cells, SHAPE)
    names = [name_of(x, label, "x")]
    start = -period / 2 if np.any(angles < 0) else 0.0
    rows = in_sorted_rows(start + (angles[:, None] - start) % period, frequencies)
    steps = steps_of(rows, rounding)
    if len(rows) > 1 and not (np.ptp(rows) or steps[0]):
        raise ValueError(
            f"All {len(rows)} values of x are {rows[0, 0]:g}, so they have no density. If they "
            "were rounded, give the step as rounding=."
        )
    spread = unrounded(rows[:, 0], steps[0], options["random_seed"], period)
    chart = circle_chart(spread, period, start)
    cell = hats.cell_of(chart.to_unit(spread)[0], shape)
    counts, prior = np.bincount(cell, minlength=shape[0]), circular_prior(shape)
    idata, model, warned = prior.sample(counts, options)
    notes = rounding_notes(steps * (rounding is None), names) + warned
    return CircularFit._of(idata, model, chart, shape, prior.arrays(), rows, cell, names, notes)


def circular_prior(shape: tuple[int, ...]) -> TrendPrior:
    """Return a von Mises trend on the chart, and a residual with a penalty on its curvature."""
    angle = 2 * np.pi * hats.midpoints(shape)[:, 0]
    design = TREND_SD * np.column_stack([np.cos(angle), np.sin(angle)])
    return TrendPrior(Graph.circle(*shape), np.zeros(shape), design, LOG_PRECISION)

"""`fit_density` on two columns."""

from typing import Any

import numpy as np

from pymc_mrf.domains import hats
from pymc_mrf.domains.charts import PlaneChart, log_squash_slope
from pymc_mrf.domains.grid import Grid, as_points
from pymc_mrf.domains.inputs import as_bounds, refuse
from pymc_mrf.fit.charting import plane_chart
from pymc_mrf.fit.lattice import TrendPrior, lattice_shape
from pymc_mrf.fit.unrounding import in_sorted_rows, rounding_notes, steps_of, unrounded
from pymc_mrf.report.surface import SurfaceFit

LEAST_SIDE, MOST_SIDE = 40, 64
# How many cells the bulk of the data should be spread over, and below how many the fit is blurred.
WANTED_CELLS, TOO_FEW_CELLS = 80, 25
LOG_PRECISION = (0.0, 2.5)


def fit_surface(
    x: Any,
    *,
    support: Any,
    cells: Any,
    frequencies: Any,
    rounding: Any,
    label: Any,
    options: dict[str, Any],
) -> SurfaceFit:
    names, points = column_names(x, label), as_points(x, "x")
    if isinstance(cells, Grid):
        support, cells = _from_grid(cells, support)
    bounds = _bounds(support)
    outside = (points < bounds[0]) | (points > bounds[1])
    refuse(outside, points, "x", f"outside the support {support}", "Widen it.")
    points = in_sorted_rows(points, frequencies)
    if len(points) < 3 or not np.ptp(points, axis=0).all():
        raise ValueError(
            f"A density in the plane needs 3 or more points, and both columns must vary; x has "
            f"{len(points)} points, {len(np.unique(points, axis=0))} of them distinct."
        )
    steps = steps_of(points, rounding)
    spread = _spread(points, steps, bounds, options["random_seed"])
    chart = plane_chart(spread, bounds)
    t = chart.to_unit(spread)[0]
    shape = lattice_shape(cells, _default_shape(t))
    cell = hats.cell_of(t, shape)
    counts, prior = np.bincount(cell, minlength=np.prod(shape)), surface_prior(chart, shape, cell)
    idata, model, warned = prior.sample(counts, options)
    notes = rounding_notes(steps * (rounding is None), names) + warned
    if (occupied := _occupied(cell)) < TOO_FEW_CELLS:
        notes.append(
            f"Most points lie in about {occupied:.0f} cells. Raise cells for finer detail."
        )
    return SurfaceFit._of(idata, model, chart, shape, prior.arrays(), points, cell, names, notes)


def _default_shape(t: np.ndarray) -> tuple[int, int]:
    """Return more cells for more points, and for points that crowd into a few."""
    crowding = WANTED_CELLS / _occupied(hats.cell_of(t, (LEAST_SIDE, LEAST_SIDE)))
    side = max(11 * len(t) ** (1 / 6), LEAST_SIDE * np.sqrt(crowding))
    return (round(np.clip(side, LEAST_SIDE, MOST_SIDE)),) * 2


def _occupied(cell: np.ndarray) -> float:
    """Return one over the chance that two points share a cell."""
    counts = np.bincount(cell)
    shared = float(counts @ (counts - 1.0))
    return cell.size * (cell.size - 1) / shared if shared > 2 else np.inf


def surface_prior(chart: PlaneChart, shape: tuple[int, ...], cell: np.ndarray) -> TrendPrior:
    """Return a normal trend and a thin-plate residual, in standard deviations of the data."""
    w, (lower, upper) = chart.whitened_at(hats.midpoints(shape)), chart.ends
    sd = np.maximum(w[cell].std(axis=0), 1 / np.array(shape))
    u, v = ((w - w[cell].mean(axis=0)) / sd).T
    offset = -log_squash_slope(w).sum(axis=1) - (u**2 + v**2) / 2
    design = np.column_stack([u, v, u**2 / 2, v**2 / 2, u * v])
    sides = 2 * (upper - lower) / sd
    grid = Grid(*(np.linspace(0, side, k + 1) for side, k in zip(sides, shape, strict=True)))
    return TrendPrior(grid, offset, design, LOG_PRECISION)


def column_names(x: Any, label: Any) -> list[str]:
    """Return the names of two columns, from `label` or from the table."""
    names: Any = getattr(x, "columns", None) if label is None else label
    if label is None and (names is None or list(names) == [0, 1]):
        return ["x", "y"]
    if isinstance(names, str) or not hasattr(names, "__len__") or len(set(map(str, names))) != 2:
        raise ValueError(
            f"Two columns need two different names: pass label=('x', 'y'), not {names!r}."
        )
    return [str(name) for name in names]


def _bounds(support: Any) -> np.ndarray:
    pairs = (None, None) if support is None else support
    if not hasattr(pairs, "__len__") or len(pairs) != 2 or any(map(np.isscalar, pairs)):
        raise ValueError(
            "For two columns, support needs bounds for each, as in ((0, 1), (0, None)) or "
            f"((0, 1), None); got {support!r}."
        )
    return np.transpose([as_bounds(pair, "support") for pair in pairs])


def _from_grid(grid: Grid, support: Any) -> tuple[Any, tuple[int, int]]:
    axes = grid.x_cells, grid.y_cells
    if support is not None or not all(np.allclose(a.widths / a.widths[0], 1) for a in axes):
        raise ValueError(
            f"As cells, {grid} must be even, and is itself the support. For uneven cells, write "
            "the model with MRFLogIntensity and CellCounts."
        )
    return [tuple(axis.edges[[0, -1]].tolist()) for axis in axes], grid.shape


def _spread(points: np.ndarray, steps: np.ndarray, bounds: np.ndarray, rng: Any) -> np.ndarray:
    spread = np.column_stack([unrounded(points[:, a], steps[a], rng) for a in (0, 1)])
    mirrored = 2 * np.clip(spread, *bounds) - spread
    return np.clip(mirrored, *bounds)
